package launch

// Agents in pods: starting, replacing and removing them. podcontrol.go connects to them.

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"stride/internal/control"
	"stride/internal/launch/kube"
)

// liveFor lets hosts that restart together share one look at whether their run has expired.
const liveFor = 2 * time.Second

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
	p.job.excuses = p.excuses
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
	// hasRoute is set once a pod has answered at its own address.
	hasRoute atomic.Bool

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
	*last = placements[0]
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

// left reports whether a host's agent has left by itself.
func (p *pods) left(host int) bool {
	if p.conns[host] == nil {
		return false
	}
	cause := context.Cause(p.conns[host].Context())
	return cause != nil && !errors.Is(cause, net.ErrClosed)
}

func (p *pods) excuses(ctx context.Context) map[int]string {
	var hosts []int
	var lost []kube.Placement
	for host, placement := range p.placements {
		neverAnswered := p.conns[host] == nil && placement.Address != ""
		if neverAnswered || p.left(host) {
			hosts = append(hosts, host)
			lost = append(lost, placement)
		}
	}
	excuses := map[int]string{}
	for i, excuse := range p.run.Excuses(ctx, lost) {
		excuses[hosts[i]] = excuse
	}
	return excuses
}

func (p *pods) remove() {
	var lost []kube.Placement
	for host, placement := range p.placements {
		if p.left(host) {
			lost = append(lost, placement)
		}
	}
	p.run.ExplainLosses(lost)
	p.run.Remove()
}
