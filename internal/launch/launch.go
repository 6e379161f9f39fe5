// Package launch starts an agent on each host through the site's own launcher. It schedules nothing.
package launch

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"stride/internal/control"
	"stride/internal/spec"
)

// The launchers. With Manual, the user starts the agents.
const (
	Slurm  = "slurm"
	MPI    = "mpi"
	SSH    = "ssh"
	Local  = "local"
	Manual = "manual"
)

// Methods lists the launchers.
var Methods = []string{Slurm, MPI, SSH, Local, Manual}

// Config says what to start where.
type Config struct {
	Method string
	// Hosts are in rank order. With Local they are only names.
	Hosts []string
	// Agent is the agent's command line, less its rank.
	Agent []string
	// Extra goes to srun, mpirun or ssh.
	Extra []string
	// Token reaches the agents through their environment or standard input.
	Token string
	// Notice receives what a launcher of many hosts prints, a line at a time.
	Notice func(line string)
}

// Start launches the agents. It fails only where nothing could be started.
func Start(ctx context.Context, config Config) (*Fleet, error) {
	if config.Method == Local {
		if _, err := exec.LookPath(config.Agent[0]); err != nil {
			return nil, &spec.Error{Option: "agent-path", Reason: err.Error()}
		}
	}
	fleet := newFleet(len(config.Hosts))
	var err error
	switch config.Method {
	case Slurm:
		err = fleet.startSlurm(ctx, config)
	case MPI:
		err = fleet.startMPI(ctx, config)
	case SSH, Local:
		for rank := 0; rank < len(config.Hosts) && err == nil && ctx.Err() == nil; rank++ {
			err = fleet.start(rank, config.oneHost(rank), nil)
		}
	}
	if err != nil {
		fleet.Stop(0)
		return nil, fmt.Errorf("cannot launch through %s: %w; install it, or choose another with --launch", config.Method, err)
	}
	return fleet, nil
}

func (c Config) agentOf(rank int) []string {
	return append(slices.Clone(c.Agent), "--rank", strconv.Itoa(rank))
}

func (c Config) oneHost(rank int) *exec.Cmd {
	words := append(c.agentOf(rank), "--token-file", "-")
	if c.Method == SSH {
		// ssh keeps the first value of an option, so the user's come first. It has no terminal to prompt on.
		words = slices.Concat([]string{"ssh"}, c.Extra, []string{"-T", "-o", "BatchMode=yes", "--", c.Hosts[rank], "exec " + shellescape.QuoteCommand(words)})
	}
	command := exec.Command(words[0], words[1:]...)
	command.Stdin = strings.NewReader(c.Token + "\n")
	return command
}

func (c Config) withToken(program string, args []string) *exec.Cmd {
	command := exec.Command(program, args...)
	command.Env = append(os.Environ(), control.TokenVariable+"="+c.Token)
	return command
}

// startMPI names each rank's host in a clause of its own, since mpirun may reorder a host list.
func (f *Fleet) startMPI(ctx context.Context, config Config) error {
	version, err := exec.CommandContext(ctx, "mpirun", "--version").CombinedOutput()
	if err != nil {
		return fmt.Errorf("mpirun --version: %w", err)
	}
	// MPICH and Intel MPI pass the environment on unasked.
	args, export := []string{"-disable-auto-cleanup"}, []string(nil)
	if text := string(version); strings.Contains(text, "Open MPI") || strings.Contains(text, "OpenRTE") {
		args, export = []string{"--bind-to", "none", "--enable-recovery"}, []string{"-x", control.TokenVariable}
	}
	args = append(args, config.Extra...)
	for rank, host := range config.Hosts {
		if rank > 0 {
			args = append(args, ":")
		}
		args = slices.Concat(args, []string{"-host", host, "-n", "1"}, export, config.agentOf(rank))
	}
	return f.start(Everyone, config.withToken("mpirun", args), config.Notice)
}
