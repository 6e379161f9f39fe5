package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"stride/internal/cluster"
	"stride/internal/gds"
	"stride/internal/host"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/storage"
	"stride/internal/suite"
)

func gdsBenchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "bench DIR|FILE...", Short: "Measure storage, to GPU or host memory", Args: takes(1, anyNumber),
		Long: `Measure the bandwidth, IOPS and latency of storage, with one direct I/O in flight on each thread.

In a DIR, each thread has a scratch file, which never outlasts the run. A FILE, or with --existing
the files in a DIR, is only read. Several folders and GPUs pair up in order, and run at once. With
--hosts, all those hosts measure over one window, and this one only coordinates.

A limit holds for each host, folder and GPU, not for their total. A run that falls back to cuFile's
compat mode, or is served from the page cache, does not pass one.`,
		Example: examples(
			"stride gds bench /mnt/data # O_DIRECT to host memory",
			"stride gds bench /mnt/data --gpu 0 -s 4K:1M --threads 8 # cuFile",
			"stride gds bench /mnt/a /mnt/b --gpu 0,1 --write --verify",
			"stride gds bench /mnt/data/model --existing --gpu 0-3",
			"stride gds bench /mnt/data --hosts 'node[1-8]' -D 30 --min-bw 5GB/s",
		),
	}
	options := addOptionFlags(cmd, gds.Options...)
	reword(cmd, map[*spec.Option]string{
		spec.GPU.Option:          "the GPU, or a list such as 0,1 or 0-7 (default: none, or 0 if --path needs one)",
		spec.Size.Option:         "I/O size: 1M, a list, or a doubling range such as 4K:16M (default 1M)",
		spec.Threads.Option:      "threads for each pair of a folder and a GPU (default 1)",
		spec.Count.Option:        "I/Os per thread at each size",
		spec.WarmUp.Option:       "uncounted I/O before each point (default 100ms)",
		spec.HugePages.Option:    "put the host buffers on huge pages, so that an I/O has fewer segments",
		spec.Verify.Option:       "check every byte that is read or written; slower, so the run is labelled",
		spec.Interval.Option:     "report bandwidth, IOPS and latency this often during a point",
		spec.Timeout.Option:      "give up on an I/O or a flush that takes this long (default 2m)",
		spec.MinBandwidth.Option: "exit 3 if any host, folder or GPU is below this bandwidth, such as 5GB/s",
		spec.MinRate.Option:      "exit 3 if any host, folder or GPU is below this rate, such as 100kIOPS",
		spec.MaxP99.Option:       "exit 3 if any has a 99th percentile of latency above this, such as 2ms",
	})
	allowSweeps(cmd)
	cmd.Flag("all").Hidden = true // its smallest sizes are no direct I/O
	l := addLaunchFlags(cmd)
	cmd.Flag("hosts").Usage = hostsFlagHelp + " (default: this host alone)"
	putFirst(cmd, "gpu size threads write random existing file-size duration verify interval hosts min-bw")
	recording := addRecordingFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		asked, err := withTargets(*options, args)
		if err != nil {
			return err
		}
		measure, err := storageWork(asked)
		if err != nil {
			return err
		}
		if l.isAsked() {
			err = l.resolve(nil)
		} else {
			err = l.checkUnasked()
		}
		if err != nil {
			return err
		}
		return recording.run(cmd, func(ctx context.Context, rec *result.Recorder) error {
			return l.withStorageClients(ctx, host.System{}, !l.isAsked(), func(clients storage.Clients) error {
				return measure(ctx, clients, rec)
			})
		})
	}
	return cmd
}

func withTargets(options spec.Spec, targets []string) (spec.Spec, error) {
	if len(targets) > spec.MaxTargets {
		return options, badInput(fmt.Errorf("%d names pass the limit of %d; name their folder, with --existing",
			len(targets), spec.MaxTargets))
	}
	return spec.Dir.Set(options, targets), nil
}

// storageWork gives the work of running the command's one test, or its sweep.
func storageWork(asked spec.Spec) (func(context.Context, storage.Clients, *result.Recorder) error, error) {
	if len(asked.Sweeps()) == 0 {
		job := gds.NewJob("", asked)
		return func(ctx context.Context, clients storage.Clients, rec *result.Recorder) error {
			return clients.Measure(ctx, job, rec)
		}, job.Validate()
	}
	set, err := suite.Sweep(asked)
	if err != nil {
		return nil, err
	}
	return set.Storage.RunStorage, nil
}

// withStorageClients does the work on this host, or else on the resolved ones.
func (l *launcher) withStorageClients(
	ctx context.Context, system host.System, here bool, work func(storage.Clients) error,
) error {
	if here {
		clients, leave := storage.Here(system)
		defer leave()
		return work(clients)
	}
	return l.withAgents(ctx, spec.Spec{}, func(hosts *cluster.Cluster) error {
		clients, err := storage.On(hosts)
		if err != nil {
			return err
		}
		return work(clients)
	})
}
