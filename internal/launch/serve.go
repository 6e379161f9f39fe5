package launch

import (
	"context"
	"errors"
	"net"

	"stride/internal/control"
	"stride/internal/spec"
)

// serve starts nothing. It dials the `stride serve` that already runs on each host, with the user's token.
type serve struct{ Options }

func (serve) DefaultHosts(context.Context) ([]string, error) { return allocatedHosts() }

// Start does not wait for a server that is down, since nothing is about to start it.
func (s serve) Start(ctx context.Context, hosts []string) (*Job, error) {
	token, err := control.ClientToken(s.TokenFile)
	if err != nil {
		return nil, &spec.Error{Reason: err.Error()}
	}
	options := control.DialOptions{Token: token.Secret, AllowOpen: !token.Named, ServiceFirst: true}
	const advice = "check the hosts' names, and that each serves with this release and your token, not with --open"
	job := newJob(ctx, len(hosts), advice)
	job.Shared = true
	job.reachEach(func(ctx context.Context, host int) (*control.Conn, error) {
		conn, err := control.DialHost(ctx, HostName(hosts[host]), s.Port, options)
		return conn, withDialCause(err)
	})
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
