package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/inventory"
	"stride/internal/launch"
	"stride/internal/spec"
)

// Config says which hosts to gather, and how.
type Config struct {
	// Launch.Agent is the program; Gather adds its arguments. With launch.Manual a host may be
	// nameless, and is then called what its agent says.
	Launch launch.Config
	// Listen is the coordinator's address and port. Either may be left out.
	Listen netip.AddrPort
	// Wait is how long agents get to join.
	Wait time.Duration
	// NeedAll ends the wait once it is clear that a host cannot come, and that this is no typo.
	NeedAll bool
	// Spec holds the hosts' local options, and those of the traffic.
	Spec   spec.Spec
	Doctor bool
	// Baseline is what every host should have, or nil.
	Baseline *inventory.Baseline
}

// Gather launches the agents, waits for them and surveys their hosts. Hosts that did not come are in
// the cluster as lost. Close the cluster unless there is an error.
func Gather(ctx context.Context, config Config) (*Cluster, error) {
	if config.Launch.Method == launch.Local && !config.Listen.Addr().IsValid() {
		config.Listen = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), config.Listen.Port())
	}
	address := fmt.Sprintf(":%d", config.Listen.Port())
	if config.Listen.Addr().IsValid() {
		address = config.Listen.String()
	}
	options := control.ListenOptions{Token: config.Launch.Token}
	if config.Launch.Method == launch.Manual {
		// A launcher would pass on the agent's own account.
		options.Refused = func(err error) {
			if errors.Is(err, control.ErrVersion) {
				config.Launch.Notice("turned away: " + err.Error())
			}
		}
	}
	listener, err := control.Listen(address, options)
	if err != nil {
		return nil, err
	}
	defer func() { _ = listener.Close() }()

	start := &config.Launch
	start.Agent = append(slices.Clone(start.Agent), "fabric", "agent", "--coordinator", advertise(ctx, listener.Addr(), start.Hosts[0]))
	if start.Method == launch.Manual {
		start.Notice(fmt.Sprintf("waiting for %d agents; with the token in %s or --token-file, start each as:", len(start.Hosts), control.TokenVariable))
		start.Notice("  " + shellescape.QuoteCommand(start.Agent) + " --rank N")
	} else {
		// The coordinator already listens, so a refusal means that it has gone.
		start.Agent = append(start.Agent, "--wait", "2s")
	}
	c := new(Cluster)
	for _, name := range start.Hosts {
		c.Nodes = append(c.Nodes, &Node{Name: shortName(name)})
	}
	if c.fleet, err = launch.Start(ctx, *start); err != nil {
		return nil, err
	}
	if err = c.admit(ctx, listener, config); err == nil {
		err = c.Survey(ctx, config)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// advertise lists the addresses at which agents may reach the listener, the one that faces a host first.
func advertise(ctx context.Context, listener netip.AddrPort, host string) string {
	const most = 8
	if !listener.Addr().IsUnspecified() {
		return listener.String()
	}
	var addresses []netip.Addr
	// Connecting a UDP socket only asks the routing table.
	dialer := net.Dialer{Timeout: 2 * time.Second}
	if socket, err := dialer.DialContext(ctx, "udp", net.JoinHostPort(shortName(host), "9")); err == nil {
		addresses = append(addresses, socket.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap())
		_ = socket.Close()
	}
	own, _ := net.InterfaceAddrs() // without them, loopback is left
	for _, one := range own {
		if prefix, err := netip.ParsePrefix(one.String()); err == nil && !slices.Contains(addresses, prefix.Addr()) {
			addresses = append(addresses, prefix.Addr())
		}
	}
	var words []string
	for _, address := range addresses {
		if address.IsGlobalUnicast() && len(words) < most {
			words = append(words, netip.AddrPortFrom(address, listener.Port()).String())
		}
	}
	return cmp.Or(strings.Join(words, ","), fmt.Sprintf("127.0.0.1:%d", listener.Port()))
}

// shortName drops the user of ssh's user@host.
func shortName(host string) string { return host[strings.LastIndexByte(host, '@')+1:] }

type arrival struct {
	conn  *control.Conn
	hello protocol.Hello
}

func greet(ctx context.Context, listener *control.Listener, arrivals chan<- arrival) {
	for {
		conn, err := listener.Accept(ctx)
		if err != nil {
			return
		}
		go func() {
			var hello protocol.Hello
			if message, err := conn.Receive(ctx); err == nil && message.Kind == protocol.HelloKind && message.Decode(&hello) == nil {
				select {
				case arrivals <- arrival{conn, hello}:
					return
				case <-ctx.Done():
				}
			}
			_ = conn.Close()
		}()
	}
}

// admit waits until every host has joined, failed or run out of time.
func (c *Cluster) admit(ctx context.Context, listener *control.Listener, config Config) error {
	greeting, stop := context.WithCancel(ctx)
	defer stop()
	arrivals := make(chan arrival)
	go greet(greeting, listener, arrivals)

	// Where a queue or a person starts the agents, the time runs from the first one's arrival.
	var deadline <-chan time.Time
	if !c.fleet.Queues && config.Launch.Method != launch.Manual {
		deadline = time.After(config.Wait)
	}
	reminder := time.After(10 * time.Second)
	var joined, failed bool
	for pending := len(c.Nodes); pending > 0; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-reminder:
			config.Launch.Notice(fmt.Sprintf("still waiting for %d of %d hosts", pending, len(c.Nodes)))
		case <-deadline:
			pending -= c.giveUp(launch.Everyone, fmt.Errorf("its agent did not join within %v; check that the host is up and can reach "+
				"this one (--listen picks the address), or raise --wait", config.Wait))
		case exit := <-c.fleet.Exits():
			cause := control.Usage
			if exit.Unreachable {
				cause = control.HostLost
			}
			pending -= c.giveUp(exit.Rank, control.WithCause(cause, exit.Err))
			failed = true
			if config.NeedAll && exit.Unreachable {
				return c.Missing()
			}
		case agent := <-arrivals:
			if err := c.seat(agent); err != nil {
				config.Launch.Notice(err.Error())
				go func() { _ = agent.conn.Close() }()
				continue
			}
			pending--
			joined = true
			if deadline == nil {
				deadline = time.After(config.Wait)
			}
		}
		// Until some host joins, a command that failed may have failed on them all.
		if config.NeedAll && failed && joined {
			return cmp.Or(c.Deserted(), c.Missing())
		}
	}
	return nil
}

func (c *Cluster) seat(agent arrival) error {
	rank := agent.hello.Rank
	if c.fleet.ByName {
		rank = slices.IndexFunc(c.Nodes, func(n *Node) bool { return strings.EqualFold(n.Name, agent.hello.Name) })
	}
	if rank < 0 || rank >= len(c.Nodes) || c.Nodes[rank].conn != nil || c.Nodes[rank].absent != nil {
		return fmt.Errorf("turned away an agent on %q as rank %d: the run has ranks 0 to %d, one agent each", agent.hello.Name, agent.hello.Rank, len(c.Nodes)-1)
	}
	c.Nodes[rank].Join(agent.conn, agent.hello.Name)
	return nil
}

// giveUp marks a host, or everyone, as absent unless it has joined, and counts those that it marked.
func (c *Cluster) giveUp(rank int, cause error) (count int) {
	nodes := c.Nodes
	if rank != launch.Everyone {
		nodes = nodes[rank : rank+1]
	}
	for i, n := range nodes {
		if n.conn == nil && n.absent == nil {
			n.absent, n.Name = cause, cmp.Or(n.Name, fmt.Sprint("rank", i))
			count++
		}
	}
	return count
}
