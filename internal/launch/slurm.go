package launch

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"stride/internal/control"
	"stride/internal/fabric/hostlist"
)

// sinfoTimeout is twice Slurm's default MessageTimeout, after which sinfo should have given up by itself.
const sinfoTimeout = 20 * time.Second

// slurm runs one task on each node with srun.
type slurm struct{ Options }

// Allocation is the host list of the Slurm job that this process runs in, or empty.
func Allocation() string { return os.Getenv("SLURM_JOB_NODELIST") }

func allocatedHosts() ([]string, error) {
	if Allocation() == "" {
		return nil, nil
	}
	return hostlist.Expand(Allocation())
}

func (slurm) DefaultHosts(context.Context) ([]string, error) { return allocatedHosts() }

// Start sets no timeout. A job may queue for any length of time, so --wait runs from the first agent's arrival.
func (s slurm) Start(ctx context.Context, hosts []string) (*Job, error) {
	// jobs holds, by host, the Slurm job of its last agent.
	var jobs sync.Map
	// Slurm numbers tasks its own way.
	byName := func(hello Hello) int {
		host := slices.IndexFunc(hosts, func(host string) bool { return strings.EqualFold(host, hello.Name) })
		jobs.Store(host, hello.SlurmJob)
		return host
	}
	agents, err := listenForAgents(ctx, s.Options, hosts, control.NewSecret(), byName)
	if err != nil {
		return nil, err
	}
	agents.commandFor = func(ctx context.Context, host int) ([]string, error) {
		last, _ := jobs.LoadOrStore(host, "")
		return s.restartCommand(ctx, hosts[host], last.(string), agents.launchedAgent())
	}
	var usable []string
	var lost []Arrival
	unusable := unusableNodes(ctx, hosts)
	for i, host := range hosts {
		state, found := unusable[host]
		if !found {
			usable = append(usable, host)
			continue
		}
		lost = append(lost, Arrival{Host: i, Err: stateError(state)})
	}
	agents.job.report(lost...)
	if len(usable) == 0 {
		return agents.job, nil
	}
	if err := agents.run(s.command(usable, "", agents.launchedAgent())); err != nil {
		return nil, notInstalled(Slurm, err)
	}
	return agents.job, nil
}

// stateError takes one of the states that unusableNodes gives.
func stateError(state string) error {
	cause := control.Withheld
	if isDown(state) {
		cause = control.HostLost
	}
	return control.WithCause(cause, fmt.Errorf("its state in Slurm is %s; see sinfo -R", state))
}

// restartCommand starts one node's agent again. While the other agents run, their job may still hold the
// node, and a new job would queue behind it for ever.
func (s slurm) restartCommand(ctx context.Context, node, lastJob string, agent []string) ([]string, error) {
	nodes := []string{node}
	if Allocation() == "" && holdsNode(ctx, lastJob, node) {
		return s.command(nodes, lastJob, agent), nil
	}
	if state, found := unusableNodes(ctx, nodes)[node]; found {
		return nil, stateError(state)
	}
	return s.command(nodes, "", agent), nil
}

func holdsNode(ctx context.Context, job, node string) bool {
	if job == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, sinfoTimeout)
	defer cancel()
	squeue := exec.CommandContext(ctx, "squeue", "--noheader", "--states=RUNNING", "--format=%i",
		"--jobs="+job, "--nodelist="+node)
	out, _ := squeue.Output() // it fails for a job that is long gone
	return strings.TrimSpace(string(out)) == job
}

// command runs the agents in a job, or if that is empty in this process's allocation or a new one.
func (s slurm) command(nodes []string, job string, agent []string) []string {
	count := strconv.Itoa(len(nodes))
	argv := []string{
		"srun", "--job-name=stride", "--export=ALL", "--cpu-bind=none", "--mpi=none",
		"--nodelist=" + hostlist.Compress(nodes), "--nodes=" + count, "--ntasks=" + count, "--ntasks-per-node=1",
		// One dead task or node must not take the others with it.
		"--kill-on-bad-exit=0", "--no-kill", "--wait=0",
	}
	if job != "" {
		argv = append(argv, "--jobid="+job)
	}
	// An agent needs the cores near each of the node's NICs.
	if Allocation() == "" && job == "" {
		argv = append(argv, "--exclusive")
	} else {
		argv = append(argv, "--whole", "--overlap")
	}
	return slices.Concat(argv, s.Args, agent)
}

// isDown takes a state as sinfo prints it, where a star marks a node that does not answer.
func isDown(state string) bool {
	return strings.HasPrefix(state, "down") || strings.HasSuffix(state, "*")
}

// unusableNodes gives the state of the nodes for which srun would wait for ever.
func unusableNodes(ctx context.Context, hosts []string) map[string]string {
	ctx, cancel := context.WithTimeout(ctx, sinfoTimeout)
	defer cancel()
	sinfo := exec.CommandContext(ctx, "sinfo", "--all", "--noheader", "--Node", "--format=%N %T",
		"--nodes="+hostlist.Compress(hosts))
	out, _ := sinfo.Output() // if it fails, srun will say why
	states := map[string]string{}
	for line := range strings.Lines(string(out)) {
		node, state, _ := strings.Cut(strings.TrimSpace(line), " ")
		// A node that drains still runs the job that holds it.
		drained := strings.HasPrefix(state, "drain") || strings.HasPrefix(state, "fail")
		if isDown(state) || drained && Allocation() == "" {
			states[node] = state
		}
	}
	return states
}
