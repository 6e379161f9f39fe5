package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"stride/test/calnic"
	"stride/test/duet"
)

// rig is what runs share.
type rig struct {
	ctx context.Context
	// dir is for files that go when the bench ends.
	dir    string
	stride string
	// outcomes holds this round's runs, so that rows with one run in common make it once.
	outcomes map[job]duet.Outcome
	counts   map[emulated]float64
}

// job is a server and its client. In their command lines, PORT stands for a free port and the
// program stride for the binary under test.
type job struct {
	server, client string
	// calnic holds the settings of both ends' devices. With none, calnic is not loaded.
	calnic string
}

// minimal is the calnic mode of all speed runs.
const minimal = "MODE=minimal"

func (b *rig) run(j job) (duet.Outcome, error) {
	if outcome, ok := b.outcomes[j]; ok {
		return outcome, outcome.Err()
	}
	port, err := duet.FreePort()
	if err != nil {
		return duet.Outcome{}, err
	}
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	server := b.command(ctx, j.server, port)
	client := b.command(ctx, j.client, port)
	if j.calnic != "" {
		dir, err := os.MkdirTemp(b.dir, "fabric-")
		if err != nil {
			return duet.Outcome{}, err
		}
		fabric, err := calnic.Open(dir)
		if err != nil {
			return duet.Outcome{}, err
		}
		for _, cmd := range []*exec.Cmd{server, client} {
			cmd.Env = append(cmd.Env, fabric.Host(strings.Fields(j.calnic)...).Env()...)
		}
	}
	outcome := duet.Run(server, client, port)
	if b.outcomes == nil {
		b.outcomes = map[job]duet.Outcome{}
	}
	b.outcomes[j] = outcome
	return outcome, outcome.Err()
}

// command keeps the user's history and saved tuning out of the run.
func (b *rig) command(ctx context.Context, line string, port int) *exec.Cmd {
	words := strings.Fields(strings.ReplaceAll(line, "PORT", strconv.Itoa(port)))
	if at := slices.Index(words, "stride"); at >= 0 {
		words[at] = b.stride
	}
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Env = append(os.Environ(), "XDG_DATA_HOME="+b.dir, "XDG_CONFIG_HOME="+b.dir)
	return cmd
}

// reading is the side that runs a job and reads a figure from its outcome.
func reading(j job, read func(duet.Outcome) (float64, error)) side {
	return func(b *rig) (float64, error) {
		outcome, err := b.run(j)
		if err != nil {
			return 0, err
		}
		value, err := read(outcome)
		if err != nil {
			return 0, fmt.Errorf("%s: %w\n%s", j.client, err, outcome.Client.Stdout)
		}
		return value, nil
	}
}
