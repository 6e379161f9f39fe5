package launch

import (
	"context"
	"fmt"
	"os/exec"
	"strconv"
	"strings"

	"stride/internal/control"
)

// mpi starts the agents with the site's mpirun. No MPI library is linked.
type mpi struct{ Options }

func (mpi) DefaultHosts(context.Context) ([]string, error) { return allocatedHosts() }

func (m mpi) Start(ctx context.Context, hosts []string) (*Job, error) {
	version, err := exec.CommandContext(ctx, "mpirun", "--version").CombinedOutput()
	if err != nil {
		return nil, notInstalled(MPI, fmt.Errorf("mpirun --version: %w", err))
	}
	agents, err := listenForAgents(ctx, m.Options, hosts, control.NewSecret(), byRank)
	if err != nil {
		return nil, err
	}
	agents.commandFor = func(_ context.Context, host int) ([]string, error) {
		return m.command(string(version), hosts[host:host+1], host, agents.launchedAgent()), nil
	}
	agents.startTimeout()
	if err := agents.run(m.command(string(version), hosts, 0, agents.launchedAgent())); err != nil {
		return nil, notInstalled(MPI, err)
	}
	return agents.job, nil
}

// command names each rank's host in a clause of its own, since mpirun may reorder a host list.
func (m mpi) command(version string, hosts []string, firstRank int, agent []string) []string {
	// MPICH and Intel MPI pass the environment on unasked.
	argv := []string{"mpirun", "-disable-auto-cleanup"}
	var export []string
	if strings.Contains(version, "Open MPI") || strings.Contains(version, "OpenRTE") {
		argv = []string{"mpirun", "--bind-to", "none", "--enable-recovery"}
		export = []string{"-x", control.TokenVariable}
	}
	argv = append(argv, m.Args...)
	for i, host := range hosts {
		if i > 0 {
			argv = append(argv, ":")
		}
		argv = append(argv, "-host", host, "-n", "1")
		argv = append(argv, export...)
		argv = append(argv, agent...)
		argv = append(argv, "--rank", strconv.Itoa(firstRank+i))
	}
	return argv
}
