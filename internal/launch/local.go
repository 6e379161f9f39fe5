package launch

import (
	"context"
	"fmt"
	"os/exec"

	"stride/internal/control"
	"stride/internal/spec"
)

// defaultLocalRanks is enough agents to try every pattern.
const defaultLocalRanks = 4

// local runs every agent on this machine. The hosts are only names.
type local struct{ Options }

// LocalHosts names so many local agents.
func LocalHosts(count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprint("rank", i)
	}
	return names
}

func (local) DefaultHosts(context.Context) ([]string, error) {
	return LocalHosts(defaultLocalRanks), nil
}

func (l local) Start(ctx context.Context, hosts []string) (*Job, error) {
	if _, err := exec.LookPath(l.Program); err != nil {
		return nil, &spec.Error{Option: "agent-path", Reason: err.Error()}
	}
	job := newJob(ctx, len(hosts), "check that --agent-path names stride")
	job.reachEach(func(ctx context.Context, host int) (*control.Conn, error) {
		agent := job.newProcessFor(host, l.agentCommand("--stdio", Local))
		return job.connectOverStdio(ctx, agent, l.Wait)
	})
	return job, nil
}
