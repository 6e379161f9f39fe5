package launch

// Agents that connect back. srun and mpirun give no task a pipe of its own, and a person gives none at
// all, so there the coordinator listens, and each agent dials it and says which host it is.

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"stride/internal/control"
)

const (
	// maxAdvertised bounds the coordinator's addresses on an agent's command line. A GPU host has dozens.
	maxAdvertised = 8
	// headStart is how long an agent tries each of those addresses before it also tries the next.
	headStart = time.Second
	// lookupTimeout bounds the lookup of a host's name, which serves only to order those addresses.
	lookupTimeout = 2 * time.Second
	// launchedWait is the --wait of a launched agent. The coordinator already listens, so a refusal
	// means that it has gone.
	launchedWait = "2s"

	helloKind = "fabric-hello"

	callbackAdvice = "check that stride is at the same path on every host (--agent-path), and --launch-arg and --listen"
)

// Hello is the first message of an agent that connects back.
type Hello struct {
	// Rank is the index of the agent's host.
	Rank int    `json:"rank"`
	Name string `json:"name"`
	// SlurmJob is the ID of the job in which the agent runs, if any.
	SlurmJob string `json:"slurm_job,omitempty"`
}

// callback is the coordinator's half.
type callback struct {
	Options
	job      *Job
	listener *control.Listener
	token    string
	// addresses is the value of the agents' --coordinator.
	addresses string
	// startTimeout starts the --wait within which all agents must join. The first to join calls it too.
	startTimeout func()
	// accepting ends when no more agents may join.
	accepting context.Context
	// returned hands restart the agents that join after their host's first arrival.
	returned []chan *control.Conn
	// commandFor gives the command that starts one host's agent again. It is nil where the user does that.
	commandFor func(ctx context.Context, host int) ([]string, error)
}

// listenForAgents starts a job whose hosts arrive by connecting. hostOf gives the index of an agent's host.
func listenForAgents(
	ctx context.Context, options Options, hosts []string, token string, hostOf func(Hello) int,
) (*callback, error) {
	address := fmt.Sprintf(":%d", options.Listen.Port())
	if options.Listen.Addr().IsValid() {
		address = options.Listen.String()
	}
	// An agent of another release gets no further than the hello. One example will do for thousands.
	var told sync.Once
	refused := func(err error) {
		if errors.Is(err, control.ErrVersion) {
			told.Do(func() { options.Notice("turned away: " + err.Error()) })
		}
	}
	listener, err := control.Listen(address, control.ListenOptions{Token: token, Refused: refused})
	if err != nil {
		return nil, err
	}
	c := &callback{
		Options:   options,
		job:       newJob(ctx, len(hosts), callbackAdvice),
		listener:  listener,
		token:     token,
		addresses: advertise(ctx, listener.Addr(), HostName(hosts[0])),
	}
	c.startTimeout = sync.OnceFunc(func() { c.job.workers.Go(c.timeOut) })
	c.job.restart = c.restart
	c.accepting = c.job.launching
	if options.Lasting {
		c.accepting = c.job.wanted
	}
	for range hosts {
		c.returned = append(c.returned, make(chan *control.Conn))
	}
	c.job.workers.Go(func() {
		defer func() { _ = listener.Close() }()
		for {
			conn, err := listener.Accept(c.accepting)
			if err != nil {
				return
			}
			c.job.workers.Go(func() { c.admit(conn, hostOf) })
		}
	})
	return c, nil
}

func byRank(hello Hello) int { return hello.Rank }

func (c *callback) admit(conn *control.Conn, hostOf func(Hello) int) {
	var hello Hello
	message, err := conn.Receive(c.accepting)
	if err != nil || message.Kind != helloKind || message.Decode(&hello) != nil {
		_ = conn.Close()
		return
	}
	host := hostOf(hello)
	if c.Lasting && c.job.hasReported(host) {
		c.holdForRestart(host, conn)
		return
	}
	if c.job.report(Arrival{Host: host, Conn: conn, Name: hello.Name}) {
		c.startTimeout()
	} else if c.accepting.Err() == nil {
		c.Notice(fmt.Sprintf("turned away an agent on %q as rank %d: the run has ranks 0 to %d, one agent each",
			hello.Name, hello.Rank, len(c.job.reported)-1))
	}
}

// holdForRestart keeps an agent until it is asked for, since the user may start it at any time.
func (c *callback) holdForRestart(host int, conn *control.Conn) {
	select {
	case c.returned[host] <- conn:
		return
	case <-conn.Context().Done():
	case <-c.accepting.Done():
	}
	_ = conn.Close()
}

func (c *callback) restart(ctx context.Context, host int) (*control.Conn, error) {
	// Where the user starts the agent, there is no process to end.
	launcher := &process{terminate: func() {}}
	if c.commandFor != nil {
		argv, err := c.commandFor(ctx, host)
		if err != nil {
			return nil, err
		}
		launcher = c.job.newProcessFor(host, argv)
		if err := c.startWithToken(launcher); err != nil {
			return nil, err
		}
	}
	select {
	case conn := <-c.returned[host]:
		return conn, nil
	case <-launcher.ended:
		return nil, launcher.exitError()
	case <-time.After(c.Wait):
		launcher.terminate()
		return nil, c.lateError()
	case <-ctx.Done():
		launcher.terminate()
		return nil, context.Cause(ctx)
	}
}

func (c *callback) lateError() error {
	err := fmt.Errorf("its agent did not join within %v; check that the host is up and can reach this one "+
		"(--listen picks the address), or raise --wait", c.Wait)
	return control.WithCause(control.HostLost, err)
}

func (c *callback) timeOut() {
	select {
	case <-c.job.launching.Done():
	case <-time.After(c.Wait):
		c.job.failRest(c.lateError())
	}
}

// launchedAgent is the command line of an agent that srun or mpirun starts.
func (c *callback) launchedAgent() []string {
	return c.agentCommand("--coordinator", c.addresses, "--wait", launchedWait)
}

// startWithToken puts the token in the process's environment, where other users cannot see it.
func (c *callback) startWithToken(launcher *process) error {
	launcher.command.Env = append(os.Environ(), control.TokenVariable+"="+c.token)
	return c.job.start(launcher)
}

// run starts the one process that launches every agent. After an error the job is stopped.
func (c *callback) run(argv []string) error {
	launcher := c.job.newProcess(argv)
	launcher.output.each = c.Notice
	if err := c.startWithToken(launcher); err != nil {
		c.job.Stop(0)
		return err
	}
	c.job.workers.Go(func() {
		<-launcher.ended
		c.job.failRest(launcher.exitError())
	})
	return nil
}

// advertise lists the addresses at which agents may reach the listener, the one that faces host first.
func advertise(ctx context.Context, listener netip.AddrPort, host string) string {
	if !listener.Addr().IsUnspecified() {
		return listener.String()
	}
	addresses := ownAddresses()
	// Connecting a UDP socket sends nothing. It only asks the routing table.
	dialer := net.Dialer{Timeout: lookupTimeout}
	if socket, err := dialer.DialContext(ctx, "udp", net.JoinHostPort(host, "9")); err == nil {
		facing := socket.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
		_ = socket.Close()
		if i := slices.Index(addresses, facing); i > 0 {
			addresses = slices.Insert(slices.Delete(addresses, i, i+1), 0, facing)
		}
	}
	var words []string
	for _, address := range addresses[:min(len(addresses), maxAdvertised)] {
		words = append(words, netip.AddrPortFrom(address, listener.Port()).String())
	}
	return strings.Join(words, ",")
}

// ownAddresses lists the addresses by which other hosts may reach this one, or else loopback.
func ownAddresses() []netip.Addr {
	var addresses []netip.Addr
	all, _ := net.InterfaceAddrs() // without them, loopback is left
	for _, one := range all {
		prefix, err := netip.ParsePrefix(one.String())
		if err == nil && prefix.Addr().IsGlobalUnicast() && !slices.Contains(addresses, prefix.Addr()) {
			addresses = append(addresses, prefix.Addr())
		}
	}
	if addresses == nil {
		return []netip.Addr{loopback}
	}
	return addresses
}

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// Join is the agent's half. It keeps the first of the coordinator's addresses that answers.
func Join(ctx context.Context, addresses []string, options control.DialOptions, hello Hello) (*control.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	conns := make(chan *control.Conn)
	failures := make(chan error, len(addresses))
	for i, address := range addresses {
		go func() {
			select {
			case <-time.After(time.Duration(i) * headStart):
			case <-ctx.Done():
			}
			conn, err := control.Dial(ctx, address, options)
			if err != nil {
				failures <- err
				return
			}
			select {
			case conns <- conn:
			case <-ctx.Done():
				_ = conn.Close()
			}
		}()
	}
	var errs []error
	for range addresses {
		select {
		case conn := <-conns:
			if err := conn.Send(helloKind, hello); err != nil {
				return nil, errors.Join(err, conn.Close())
			}
			return conn, nil
		case err := <-failures:
			errs = append(errs, err)
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return nil, errors.Join(errs...)
}
