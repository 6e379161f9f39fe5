package launch

// Agents in pods. Each listens on its pod's loopback, and kubectl port-forward carries control there through
// the API server. So this host needs no route to the pods, and they need none to it.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"sync"
	"time"

	"stride/internal/control"
	"stride/internal/launch/kube"
)

const (
	// maxForwardsStarting bounds the kubectl processes that are logging in to the API server.
	maxForwardsStarting = 16
	// forwardTimeout is how long a forward that fails is tried again. An agent that runs may not listen yet.
	forwardTimeout = 15 * time.Second
	// liveFor lets hosts that restart together share one look at whether their run has expired.
	liveFor = 2 * time.Second
)

// KubernetesOptions are the user's choices for a Kubernetes cluster.
type KubernetesOptions struct {
	kube.PodOptions
	// Selector picks the nodes by their labels, where the user names none.
	Selector string
	// DaemonSet is the one whose pods are the hosts' servers.
	DaemonSet string
}

// kubernetes runs a pod on each node.
type kubernetes struct {
	Options
	config kube.Config
}

func newKubernetes(options Options) (kubernetes, error) {
	template, err := kube.NewTemplate(options.Kubernetes.PodOptions)
	if err != nil {
		return kubernetes{}, err
	}
	args := options.Args
	if template.Namespace != "" {
		// kubectl keeps the last value of a flag.
		args = slices.Concat([]string{"--namespace=" + template.Namespace}, args)
	}
	return kubernetes{Options: options, config: kube.Config{
		Kubectl:  kube.NewKubectl(args),
		Template: template,
		Command:  func(port string) []string { return options.agentCommand("--pod-port", port) },
		Wait:     options.Wait,
		Notice:   options.Notice,
	}}, nil
}

func (k kubernetes) DefaultHosts(ctx context.Context) ([]string, error) {
	if k.Kubernetes.Selector == "" {
		return nil, errors.New("choose the nodes with --hosts, --hostfile or --selector")
	}
	return k.config.Kubectl.Select(ctx, k.Kubernetes.Selector)
}

// Preview writes the manifests.
func (k kubernetes) Preview(w io.Writer, hosts []string) error {
	return kube.NewRun(k.config).Print(w, hosts)
}

// Start returns once each pod runs or is known not to.
func (k kubernetes) Start(ctx context.Context, hosts []string) (*Job, error) {
	nodes, err := k.config.Kubectl.Nodes(ctx, hosts)
	if err != nil {
		return nil, err
	}
	const advice = "check the image, the pod flags and your rights in the cluster"
	p := &pods{
		kubernetes: k,
		job:        newJob(ctx, len(hosts), advice),
		run:        kube.NewRun(k.config),
		placements: make([]kube.Placement, len(hosts)),
		conns:      make([]*control.Conn, len(hosts)),
		starting:   make(chan struct{}, maxForwardsStarting),
	}
	p.job.Labels = labelsOf(nodes)
	p.job.cleanUp = sync.OnceFunc(p.remove)
	failures, err := p.startAll(ctx, nodes)
	if err != nil {
		p.job.Stop(0)
		return nil, err
	}
	run := p.run
	p.job.reachEach(func(ctx context.Context, host int) (*control.Conn, error) {
		if failures[host] != nil {
			return nil, failures[host]
		}
		return p.connect(ctx, run, host)
	})
	p.job.restart = p.restart
	return p.job, nil
}

func labelsOf(nodes []kube.Node) (labels []map[string]string) {
	for _, node := range nodes {
		labels = append(labels, node.Metadata.Labels)
	}
	return labels
}

// pods is a launch on Kubernetes. Only the goroutine that is reaching a host touches that host's entries.
type pods struct {
	kubernetes
	job *Job
	// placements and conns hold each host's last.
	placements []kube.Placement
	conns      []*control.Conn
	starting   chan struct{}

	// mu guards run, which is replaced if it expires, and when that was last ruled out.
	mu       sync.Mutex
	run      *kube.Run
	seenLive time.Time
}

// startAll starts the pods, and gives for each host nil or the reason that it has none.
func (p *pods) startAll(ctx context.Context, nodes []kube.Node) ([]error, error) {
	failures := make([]error, len(nodes))
	var ready []kube.Node
	var hostOf []int
	for host, node := range nodes {
		p.placements[host].Node = node
		failures[host] = node.NotReady()
		if failures[host] == nil {
			ready = append(ready, node)
			hostOf = append(hostOf, host)
		}
	}
	if err := p.run.Create(ctx); err != nil {
		return nil, err
	}
	placements, err := p.run.CreatePods(ctx, ready)
	if err != nil {
		return nil, err
	}
	ofPods, err := p.run.Await(ctx, placements)
	for i, failure := range ofPods {
		p.placements[hostOf[i]] = placements[i]
		failures[hostOf[i]] = failure
	}
	return failures, err
}

// restart replaces a host's pod.
func (p *pods) restart(ctx context.Context, host int) (*control.Conn, error) {
	run, err := p.liveRun(ctx)
	if err != nil {
		return nil, err
	}
	last := &p.placements[host]
	if last.Pod != "" {
		if err := run.DeletePod(ctx, last.Pod); err != nil {
			return nil, err
		}
		last.Pod = ""
		p.conns[host] = nil
	}
	nodes, err := p.config.Kubectl.Nodes(ctx, []string{last.Node.Metadata.Name})
	if err != nil {
		return nil, err
	}
	if err := nodes[0].NotReady(); err != nil {
		return nil, err
	}
	placements, err := run.CreatePods(ctx, nodes)
	*last = placements[0] // it may exist despite an error
	if err != nil {
		return nil, err
	}
	failures, err := run.Await(ctx, placements)
	if err != nil {
		return nil, err
	}
	if failures[0] != nil {
		return nil, failures[0]
	}
	return p.connect(ctx, run, host)
}

// liveRun replaces a run that has expired, as it does when the API server is out of reach for long.
func (p *pods) liveRun(ctx context.Context) (*kube.Run, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.seenLive) < liveFor {
		return p.run, nil
	}
	if !p.run.Expired(ctx) {
		p.seenLive = time.Now()
		return p.run, nil
	}
	run := kube.NewRun(p.config)
	if err := run.Create(ctx); err != nil {
		run.Remove()
		return nil, err
	}
	p.run.Remove()
	p.run = run
	p.Notice("the Job that owned the pods had gone, so another takes its place")
	return run, nil
}

func (p *pods) remove() {
	var lost []kube.Placement
	for host, conn := range p.conns {
		if conn != nil && !errors.Is(context.Cause(conn.Context()), net.ErrClosed) {
			lost = append(lost, p.placements[host])
		}
	}
	p.run.ExplainLosses(lost)
	p.run.Remove()
}

// connect reaches the agent in a host's pod, and tries again for a while.
func (p *pods) connect(ctx context.Context, run *kube.Run, host int) (*control.Conn, error) {
	var giveUp time.Time
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		conn, err := p.forward(ctx, run, host)
		if err == nil {
			p.conns[host] = conn
			return conn, nil
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(min(forwardTimeout, p.Wait))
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

	var conn *control.Conn
	err := fmt.Errorf("kubectl port-forward did not start within %v", p.Wait)
	select {
	case address := <-addresses:
		conn, err = control.Dial(ctx, address, control.DialOptions{Token: run.Token})
	case <-forwarder.ended:
	case <-time.After(p.Wait):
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
	listener, err := control.Listen(fmt.Sprintf("%s:%d", loopback, port), control.ListenOptions{Token: token})
	if err != nil {
		return nil, address, err
	}
	conn, err := listener.Accept(ctx)
	return conn, address, err
}
