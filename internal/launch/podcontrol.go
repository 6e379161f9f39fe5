package launch

// Control for agents in pods. kubectl port-forward carries it through the API server, so this host needs no route
// to the pods, and they need none to it. Where a cluster forwards no ports, the pod's own address is dialled.

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"time"

	"stride/internal/control"
	"stride/internal/launch/kube"
)

const (
	// maxForwardsStarting bounds the kubectl processes that are logging in to the API server.
	maxForwardsStarting = 16
	// reachTimeout is how long a pod that does not answer is tried again. An agent that runs may not listen yet.
	reachTimeout = 15 * time.Second
)

// connect reaches the agent in a host's pod, and tries again for a while.
func (p *pods) connect(ctx context.Context, run *kube.Run, host int) (*control.Conn, error) {
	var giveUp time.Time
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		conn, err := p.reach(ctx, run, host)
		if err == nil {
			p.conns[host] = conn
			return conn, nil
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(min(reachTimeout, p.Wait))
		}
		if control.CauseOf(err) == control.Usage || time.Now().After(giveUp) {
			return nil, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, err
		}
	}
}

// reach tries the two ways in turn, since an agent serves only the first connection that it gets.
func (p *pods) reach(ctx context.Context, run *kube.Run, host int) (*control.Conn, error) {
	conn, forwardErr := p.forward(ctx, run, host)
	address := p.placements[host].Address
	if forwardErr == nil || address == "" {
		return conn, forwardErr
	}
	options := control.DialOptions{Token: run.Token}
	if control.CauseOf(forwardErr) == control.Usage {
		options.Wait = min(reachTimeout, p.Wait) // there will be no second try
	}
	conn, err := control.Dial(ctx, net.JoinHostPort(address, run.Port), options)
	switch {
	case errors.Is(err, control.ErrVersion):
		return nil, control.WithCause(control.Usage, err)
	case err != nil:
		return nil, fmt.Errorf("%w; nor can the pod be reached from here at its address, %s", forwardErr, address)
	}
	p.hasRoute.Store(true)
	return conn, nil
}

var forwardingLine = regexp.MustCompile(`^Forwarding from (\S+) ->`)

// forward starts a kubectl port-forward, which lasts as long as the connection through it.
func (p *pods) forward(ctx context.Context, run *kube.Run, host int) (*control.Conn, error) {
	select {
	case p.starting <- struct{}{}:
		defer func() { <-p.starting }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	argv := p.config.Kubectl.Command("port-forward", "--address="+loopback.String(),
		"pod/"+p.placements[host].Pod, ":"+run.Port)
	forwarder := p.job.newProcessFor(host, argv)
	addresses := make(chan string, 1)
	forwarder.command.Stdout = &lastLines{each: func(line string) {
		if match := forwardingLine.FindStringSubmatch(line); match != nil && len(addresses) == 0 {
			addresses <- match[1]
		}
	}}
	if err := p.job.start(forwarder); err != nil {
		return nil, err
	}

	timeout := p.Wait
	if p.hasRoute.Load() {
		// Forwards that hang would otherwise hold up a large run for minutes.
		timeout = min(timeout, longestPause)
	}
	var conn *control.Conn
	err := fmt.Errorf("kubectl port-forward did not start within %v", timeout)
	select {
	case address := <-addresses:
		conn, err = control.Dial(ctx, address, control.DialOptions{Token: run.Token})
	case <-forwarder.ended:
	case <-time.After(timeout):
	case <-ctx.Done():
	}
	if err == nil {
		context.AfterFunc(conn.Context(), forwarder.terminate)
		return conn, nil
	}
	forwarder.terminate()
	<-forwarder.ended
	return nil, whyNoForward(err, forwarder.output.String())
}

// whyNoForward prefers what kubectl printed, which says more than the connection that it dropped.
func whyNoForward(err error, printed string) error {
	if errors.Is(err, control.ErrVersion) || errors.Is(err, control.ErrToken) {
		return control.WithCause(control.Usage, err)
	}
	const task = "forward a port to its pod"
	if refusal := kube.Explain(task, printed); control.CauseOf(refusal) == control.Usage {
		return control.WithCause(control.Usage, refusal)
	}
	if printed != "" {
		err = errors.New(printed)
	}
	err = fmt.Errorf("cannot %s: %w; check that the API server reaches this node's kubelet", task, err)
	return control.WithCause(control.HostLost, err)
}

// JoinInPod is the agent's half. It returns the connection, and the pod's address if that is known.
func JoinInPod(ctx context.Context, port int, token string) (*control.Conn, netip.Addr, error) {
	address, _ := netip.ParseAddr(os.Getenv(kube.AddressVariable))
	// The port stays open, because kubectl gives up its forward once a connection through it is refused.
	listener, err := control.Listen(fmt.Sprintf(":%d", port), control.ListenOptions{Token: token})
	if err != nil {
		return nil, address, err
	}
	conn, err := listener.Accept(ctx)
	return conn, address, err
}
