package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"stride/test/duet"
	"stride/test/mlx5sim"
)

// emulated is a job on mlx5sim.
type emulated struct {
	job
	// settings are those of the client's emulator, and serverSettings of the server's.
	settings, serverSettings string
}

// watch runs a job until look, which is given the running client, has its figure. Ending it there spares
// what a tool does after its traffic, which is slow under valgrind and never ends if a sink took the messages.
func (b *rig) watch(e emulated, look func(ctx context.Context, client *exec.Cmd, dir string) (float64, error)) (
	float64, error,
) {
	port, err := duet.FreePort()
	if err != nil {
		return 0, err
	}
	dir, err := os.MkdirTemp(b.dir, "mlx5sim-")
	if err != nil {
		return 0, err
	}
	fabric, err := mlx5sim.Open(dir)
	if err != nil {
		return 0, err
	}
	output, err := os.Create(filepath.Join(dir, "output"))
	if err != nil {
		return 0, err
	}
	defer func() { _ = output.Close() }()
	results, err := os.Create(filepath.Join(dir, "results"))
	if err != nil {
		return 0, err
	}
	defer func() { _ = results.Close() }()
	ctx, cancel := context.WithTimeout(b.ctx, 2*time.Minute)
	defer cancel()
	var commands []*exec.Cmd
	if e.server != "" { // a fabric run starts its own
		server := b.command(ctx, e.server, port)
		server.Env = append(server.Env, fabric.Env(strings.Fields(e.serverSettings)...)...)
		commands = append(commands, server)
	}
	client := b.command(ctx, e.client, port)
	client.Env = append(append(client.Env, "GODEBUG=asyncpreemptoff=1"), fabric.Env(strings.Fields(e.settings)...)...)
	client.Dir = dir
	client.Stdout = results
	for _, cmd := range append(commands, client) {
		cmd.Stderr = output
		if err := cmd.Start(); err != nil {
			return 0, err
		}
		defer func() { cancel(); _ = cmd.Wait() }()
		for !duet.Listening(port) && cmd != client && ctx.Err() == nil {
			time.Sleep(5 * time.Millisecond)
		}
	}
	value, err := look(ctx, client, dir)
	printed, _ := os.ReadFile(output.Name()) // only to explain a failure
	if err = errors.Join(err, fabric.Violations()); err != nil {
		return 0, fmt.Errorf("%s: %w\n%s", e.client, err, printed)
	}
	return value, nil
}

// timed is the nanoseconds that a stream's client takes for each message, where the NIC is a sink that runs
// on the other core.
func timed(j job, readRate func(duet.Outcome) (float64, error)) side {
	look := func(ctx context.Context, client *exec.Cmd, dir string) (float64, error) {
		var err error
		for err == nil {
			err = pause(ctx, client)
		}
		if !errors.Is(err, errEnded) {
			return 0, err
		}
		printed, err := os.ReadFile(filepath.Join(dir, "results"))
		if err != nil {
			return 0, err
		}
		millions, err := readRate(duet.Outcome{Client: duet.End{Stdout: string(printed)}})
		return 1e3 / millions, err
	}
	return func(b *rig) (float64, error) {
		var allowed unix.CPUSet
		if err := unix.SchedGetaffinity(0, &allowed); err != nil || allowed.Count() < 2 {
			return 0, errors.Join(errors.New("the client and its NIC need a CPU each"), err)
		}
		var cpus []int
		for cpu := 0; len(cpus) < 2; cpu++ {
			if allowed.IsSet(cpu) {
				cpus = append(cpus, cpu)
			}
		}
		pinned := job{server: j.server, client: fmt.Sprintf("taskset -c %d %s", cpus[0], j.client)}
		// The server's NIC has nothing to do, so it gets no thread.
		return b.watch(emulated{pinned, fmt.Sprintf("SINK=1 CPU=%d", cpus[1]), "ON_DOORBELL=1"}, look)
	}
}

// counted remembers a side's figure for all rounds and rows, since counts of instructions repeat.
func counted(e emulated, look func(context.Context, *exec.Cmd, string) (float64, error)) side {
	return func(b *rig) (float64, error) {
		if value, known := b.counts[e]; known {
			return value, nil
		}
		value, err := b.watch(e, look)
		if err != nil {
			return 0, err
		}
		if b.counts == nil {
			b.counts = map[emulated]float64{}
		}
		b.counts[e] = value
		return value, nil
	}
}

// callgrind writes a numbered dump for each thread whenever the emulator prints a mark. The emulator's own
// work is left out.
const callgrind = "valgrind -q --tool=callgrind --separate-threads=yes --fair-sched=yes " +
	"--px-default=allregs-at-mem-access --px-file-backed=allregs-at-mem-access " +
	"--toggle-collect=mlx5sim_catch_up --collect-atstart=yes --dump-before=mlx5sim_mark --callgrind-out-file=dump "

// perMessage counts a stream's client's instructions.
func perMessage(j job, settings string) side {
	j.client = callgrind + j.client
	if strings.Contains(settings, "ON_DOORBELL") {
		j.client = strings.Replace(j.client, "mlx5sim_catch_up", "mlx5sim_fault", 1)
	}
	return counted(emulated{job: j, settings: settings + " MARK=16384"}, readDumps)
}

var (
	markLine   = regexp.MustCompile(`mark after (\d+) WQEs`)
	totalsLine = regexp.MustCompile(`(?m)^totals: (\d+)`)
)

// readDumps gives the least of some stretches between marks: a thread that had to wait only adds to one.
// The first stretch has the set-up in it.
func readDumps(ctx context.Context, client *exec.Cmd, dir string) (float64, error) {
	const stretches = 4
	var marks [][][]byte
	// A dump is whole once the next mark has been printed.
	for len(marks) <= stretches {
		if err := pause(ctx, client); err != nil {
			return 0, fmt.Errorf("%d marks came: %w", len(marks), err)
		}
		printed, _ := os.ReadFile(filepath.Join(dir, "output")) // read again until it has them
		marks = markLine.FindAllSubmatch(printed, -1)
	}
	least := math.Inf(1)
	for number := 2; number <= stretches; number++ {
		dumps, _ := filepath.Glob(filepath.Join(dir, fmt.Sprintf("dump.%d-*", number))) // the pattern is valid
		instructions := 0.0
		for _, dump := range dumps {
			text, err := os.ReadFile(dump)
			if err != nil {
				return 0, err
			}
			if totals := totalsLine.FindSubmatch(text); totals != nil {
				count, _ := strconv.ParseFloat(string(totals[1]), 64) // digits
				instructions += count
			}
		}
		messages, _ := strconv.ParseFloat(string(marks[number-1][1]), 64) // digits
		least = min(least, instructions/messages)
	}
	return least, nil
}

var errEnded = errors.New("the client has ended")

// pause fails once the client has ended. Waiting for it instead would take the stops of a thread that is traced.
func pause(ctx context.Context, client *exec.Cmd) error {
	time.Sleep(20 * time.Millisecond)
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", client.Process.Pid))
	if strings.Contains(string(stat), ") Z ") {
		return errEnded
	}
	return errors.Join(err, ctx.Err())
}
