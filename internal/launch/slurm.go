package launch

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"stride/internal/fabric/hostlist"
)

// Allocation is the host list of the Slurm job that this process runs in, or empty.
func Allocation() string { return os.Getenv("SLURM_JOB_NODELIST") }

// startSlurm runs one task on each node. Slurm orders tasks its own way, so agents are known by node name.
func (f *Fleet) startSlurm(ctx context.Context, config Config) error {
	f.ByName, f.Queues = true, true
	var usable []string
	down := unusableNodes(ctx, config.Hosts)
	for rank, host := range config.Hosts {
		if state, unusable := down[host]; unusable {
			f.exits <- Exit{Rank: rank, Err: fmt.Errorf("its state in Slurm is %s; see sinfo -R", state), Unreachable: true}
		} else {
			usable = append(usable, host)
		}
	}
	if len(usable) == 0 {
		return nil
	}
	count := strconv.Itoa(len(usable))
	args := []string{
		"--job-name=stride", "--nodelist=" + hostlist.Compress(usable), "--nodes=" + count, "--ntasks=" + count, "--ntasks-per-node=1",
		"--export=ALL", "--cpu-bind=none", "--mpi=none",
		// One dead task or node must not take the others with it.
		"--kill-on-bad-exit=0", "--no-kill", "--wait=0",
	}
	// An agent needs the cores near each of the node's NICs.
	if Allocation() == "" {
		args = append(args, "--exclusive")
	} else {
		args = append(args, "--whole", "--overlap")
	}
	return f.start(Everyone, config.withToken("srun", slices.Concat(args, config.Extra, config.Agent)), config.Notice)
}

// unusableNodes gives the state of the nodes for which srun would wait for ever. If sinfo fails,
// srun will say why.
func unusableNodes(ctx context.Context, hosts []string) map[string]string {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	out, _ := exec.CommandContext(ctx, "sinfo", "--all", "--noheader", "--Node", "--format=%N %T", "--nodes="+hostlist.Compress(hosts)).Output()
	states := map[string]string{}
	for line := range strings.Lines(string(out)) {
		node, state, _ := strings.Cut(strings.TrimSpace(line), " ")
		// A node that drains still runs the job that holds it. A star marks one that does not answer.
		drained := strings.HasPrefix(state, "drain") || strings.HasPrefix(state, "fail")
		if strings.HasPrefix(state, "down") || strings.HasSuffix(state, "*") || drained && Allocation() == "" {
			states[node] = state
		}
	}
	return states
}
