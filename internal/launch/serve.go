package launch

import (
	"context"
	"errors"
	"fmt"
	"net"

	"stride/internal/control"
	"stride/internal/launch/kube"
	"stride/internal/spec"
)

// serve starts nothing. It dials the `stride serve` that already runs on each host, with the user's token.
type serve struct{ Options }

func (s serve) DefaultHosts(ctx context.Context) ([]string, error) {
	if s.Kubernetes.Selector != "" {
		return kube.NewKubectl(s.Args).Select(ctx, s.Kubernetes.Selector)
	}
	return allocatedHosts()
}

// Start does not wait for a server that is down, since nothing is about to start it.
func (s serve) Start(ctx context.Context, hosts []string) (*Job, error) {
	token, err := control.ClientToken(s.TokenFile)
	if err != nil {
		return nil, &spec.Error{Reason: err.Error()}
	}
	options := control.DialOptions{Token: token.Secret, AllowOpen: !token.Named, ServiceFirst: true}
	dial := func(ctx context.Context, address string) (*control.Conn, error) {
		conn, err := control.DialHost(ctx, address, s.Port, options)
		return conn, withDialCause(err)
	}
	if s.Kubernetes.DaemonSet != "" {
		return s.reachDaemonSet(ctx, hosts, dial)
	}
	job := newServersJob(ctx, len(hosts))
	job.reachEach(func(ctx context.Context, host int) (*control.Conn, error) {
		return dial(ctx, HostName(hosts[host]))
	})
	return job, nil
}

func newServersJob(ctx context.Context, hosts int) *Job {
	const advice = "check the hosts' names, and that each serves with this release and your token, not with --open"
	job := newJob(ctx, hosts, advice)
	job.Shared = true
	return job
}

// reachDaemonSet dials the DaemonSet's pod on each node.
func (s serve) reachDaemonSet(
	ctx context.Context, hosts []string, dial func(context.Context, string) (*control.Conn, error),
) (*Job, error) {
	kubectl := kube.NewKubectl(s.Args)
	name := s.Kubernetes.DaemonSet
	nodes, err := kubectl.Nodes(ctx, hosts)
	if err != nil {
		return nil, err
	}
	addresses, err := kubectl.DaemonSetAddresses(ctx, name, "")
	if err != nil {
		return nil, err
	}
	dialPod := func(ctx context.Context, address string) (*control.Conn, error) {
		if address == "" {
			err := fmt.Errorf("no pod of the DaemonSet %s runs there; see kubectl get pods -o wide", name)
			return nil, control.WithCause(control.HostLost, err)
		}
		return dial(ctx, address)
	}
	job := newServersJob(ctx, len(hosts))
	job.Labels = labelsOf(nodes)
	job.reachEach(func(ctx context.Context, host int) (*control.Conn, error) {
		return dialPod(ctx, addresses[nodes[host].Metadata.Name])
	})
	// A new pod has a new address.
	job.restart = func(ctx context.Context, host int) (*control.Conn, error) {
		node := nodes[host].Metadata.Name
		current, err := kubectl.DaemonSetAddresses(ctx, name, node)
		if err != nil {
			return nil, err
		}
		return dialPod(ctx, current[node])
	}
	return job, nil
}

// withDialCause tells a server that is down from a wrong name, token or release.
func withDialCause(err error) error {
	if err == nil {
		return nil
	}
	lookup, failedLookup := errors.AsType[*net.DNSError](err)
	unknownName := failedLookup && lookup.IsNotFound
	if unknownName || errors.Is(err, control.ErrToken) || errors.Is(err, control.ErrVersion) {
		return control.WithCause(control.Usage, err)
	}
	return control.WithCause(control.HostLost, err)
}
