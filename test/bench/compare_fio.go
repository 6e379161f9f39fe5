package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"

	"stride/internal/result"
)

// stride gds bench's host path against fio, on the file system of the temporary folder.
func init() {
	const (
		ours = "stride gds bench . --file-size 64M -D 1s --warm-up 100ms --no-save --format json "
		fio  = "fio --name=job --ioengine=psync --direct=1 --size=64M --overwrite=1 --unlink=1 " +
			"--norandommap --thread --group_reporting --time_based --runtime=1s --ramp_time=100ms --output-format=json "
	)
	for _, job := range []struct{ name, title, ours, fio string }{
		{"read", "1 MiB sequential reads", "-s 1M", "--rw=read --bs=1M"},
		{"write", "1 MiB sequential writes", "-s 1M --write", "--rw=write --bs=1M --end_fsync=1"},
		{"random", "4 KiB random reads, 2 threads", "-s 4K --random --threads 2", "--rw=randread --bs=4K --numjobs=2"},
	} {
		register(row{
			name: "storage/" + job.name, title: "O_DIRECT, " + job.title, unit: "IOPS", target: within(5),
			subject: alone(ours+job.ours, strideIOPS), against: "`fio`, psync", reference: alone(fio+job.fio, fioIOPS),
		})
	}
}

// alone is the side that runs one program in the rig's folder.
func alone(line string, read func(output []byte) (float64, error)) side {
	return func(b *rig) (float64, error) {
		cmd := b.command(b.ctx, line, 0)
		cmd.Dir = b.dir
		output, err := cmd.Output()
		if failed, ok := errors.AsType[*exec.ExitError](err); ok {
			err = fmt.Errorf("%w\n%s", err, failed.Stderr)
		}
		if err != nil {
			return 0, fmt.Errorf("%s: %w", line, err)
		}
		return read(output)
	}
}

func strideIOPS(output []byte) (float64, error) {
	var run result.Run
	if err := json.Unmarshal(output, &run); err != nil || len(run.Points) != 1 {
		return 0, errors.Join(err, errors.New("want one point"))
	}
	return run.Points[0].MessagesPerSecond, nil
}

func fioIOPS(output []byte) (float64, error) {
	var report struct {
		Jobs []struct{ Read, Write struct{ IOPS float64 } }
	}
	if err := json.Unmarshal(output, &report); err != nil || len(report.Jobs) != 1 {
		return 0, errors.Join(err, errors.New("want one group of jobs"))
	}
	return report.Jobs[0].Read.IOPS + report.Jobs[0].Write.IOPS, nil
}
