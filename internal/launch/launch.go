// Package launch gets a control connection to an agent on each host of a run. It knows nothing of
// what the agents are then asked: package cluster takes the connections from here, so any launcher
// serves any command.
//
// Each launcher has a file, and the connection comes about in one of four ways:
//
//   - local and ssh start an agent for each host, and talk over its standard input and output (stdio.go).
//   - slurm, mpi and manual listen, and the agents connect back with a token (callback.go).
//   - kubernetes starts a pod on each node, and dials its agent through kubectl port-forward or directly.
//   - serve dials the servers that already run on the hosts.
//
// The agent's half of the first three is here too: JoinOverStdio, Join and JoinInPod.
package launch

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"time"

	"stride/internal/spec"
)

// The launchers, by the names that --launch takes.
const (
	Slurm      = "slurm"
	MPI        = "mpi"
	SSH        = "ssh"
	Kubernetes = "kubernetes"
	Serve      = "serve"
	Local      = "local"
	Manual     = "manual"
)

// Methods lists the launchers.
var Methods = []string{Slurm, MPI, SSH, Kubernetes, Serve, Local, Manual}

// Launcher is one way to reach an agent on each host.
type Launcher interface {
	// DefaultHosts gives the hosts of a run for which the user named none. It may be empty.
	DefaultHosts(ctx context.Context) ([]string, error)
	// Start begins to reach the hosts, and fails only where none can be tried. Stop the job unless there is an error.
	Start(ctx context.Context, hosts []string) (*Job, error)
}

// Previewer is a Launcher that can show what it would create.
type Previewer interface {
	Preview(w io.Writer, hosts []string) error
}

// Options are the user's choices. Each launcher reads those that apply to it.
type Options struct {
	// Program is the path of stride on the hosts.
	Program string
	// Args go to srun, mpirun, ssh or kubectl.
	Args       []string
	Kubernetes KubernetesOptions
	// Listen is where agents connect back to. Its address and its port may each be left out.
	Listen netip.AddrPort
	// Port is where the hosts' servers listen, or 0 to try the usual ports.
	Port int
	// TokenFile holds the token of the servers, or of agents that the user starts.
	TokenFile string
	// Wait is how long an agent gets to join.
	Wait time.Duration
	// Lasting is set for a run that may call Restart.
	Lasting bool
	// Notice receives what the user should know while the agents start, a line at a time.
	Notice func(line string)
}

// DefaultMethod is the launcher for a user who named none.
func DefaultMethod() string {
	if Allocation() != "" {
		return Slurm
	}
	return SSH
}

// New returns the launcher with one of the names in Methods.
func New(method string, options Options) (Launcher, error) {
	switch method {
	case Slurm:
		return slurm{options}, nil
	case MPI:
		return mpi{options}, nil
	case SSH:
		return ssh{options}, nil
	case Kubernetes:
		return newKubernetes(options)
	case Serve:
		return serve{options}, nil
	case Local:
		return local{options}, nil
	case Manual:
		return manual{options}, nil
	}
	reason := fmt.Sprintf("%.40q is not one of %s", method, strings.Join(Methods, ", "))
	return nil, &spec.Error{Option: "launch", Reason: reason}
}

// HostName drops the user from ssh's user@host.
func HostName(host string) string { return host[strings.LastIndexByte(host, '@')+1:] }

// agentCommand is the command line of an agent.
func (o Options) agentCommand(flags ...string) []string {
	return append([]string{o.Program, "fabric", "agent"}, flags...)
}

// notInstalled explains why a launcher's own program could not be run.
func notInstalled(method string, err error) error {
	return fmt.Errorf("cannot launch through %s: %w; install it, or choose another with --launch", method, err)
}
