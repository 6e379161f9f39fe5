package fabric

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/control"
	"stride/internal/engine"
	"stride/internal/fabric/pattern"
	"stride/internal/fabric/plan"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
)

// job is a workload with its connections.
type job struct {
	plan.Workload
	// members is by the pattern's rank. active leaves out those that have no flow.
	members, active []*member
	resolved        spec.Spec
	settings        []result.Setting
	overruled       []result.Finding
	flows, qps      int
	// depths holds the tx depth for each size of message. resolved has the deepest.
	depths map[uint64]int
	// portsClash is set where a list's source ports cannot be used.
	portsClash bool
	// classesDiffer is set where a plan or a list gives flows classes of their own.
	classesDiffer bool
	// mostPorts is how many of its ports a test lists.
	mostPorts int
	// nonce admits the job's connections.
	nonce rdma.Nonce
	// probe is set where the job is one flow of a Prober.
	probe bool
}

// member is a rank in a job.
type member struct {
	*cluster.Rank
	number  int
	session control.Session
	end     route.End
	// to and from hold its peers in rising order. In a flow list, one comes once for each group of QPs.
	to, from []int
	// optionSets holds each outgoing flow's place in the list's. schedule is the rank's part until it is sent.
	optionSets []uint32
	schedule   *engine.Schedule
	// firstOut and firstIn hold each flow's first QP, and then their number.
	firstOut, firstIn []int
	opened            protocol.OpenReply
	// refused is set where its device could not make the QPs.
	refused bool
	// chosen is what a connection manager took in place of what was asked.
	chosen rdma.Route
}

func (m *member) qpsOut() int { return m.firstOut[len(m.to)] }
func (m *member) qpsIn() int  { return m.firstIn[len(m.from)] }

// firstPeer is the first rank that an active member sends to, or else the first that it receives from.
func (m *member) firstPeer() int {
	if len(m.to) > 0 {
		return m.to[0]
	}
	return m.from[0]
}

// record is the member's port and address as a result keeps them.
func (m *member) record(s spec.Spec) result.RailEnd {
	record := m.end.Record(m.Node.Name)
	if m.end.Address.IsValid() && (spec.RDMACM.Of(s) || record.GID == "") {
		record.Address = m.end.Address.String()
	}
	return record
}

// planJob works out a workload's flows, addresses and settings. It sends nothing.
func planJob(c *cluster.Cluster, w plan.Workload) (*job, error) {
	j := &job{Workload: w}
	j.classesDiffer = w.QPs != nil || w.List != nil && w.List.Sets(spec.DSCP.Option, spec.TrafficClass.Option)
	_, _ = rand.Read(j.nonce[:]) // never fails
	for number, index := range w.Ranks {
		j.members = append(j.members, &member{Rank: c.Ranks[index], number: number, session: c.NewSession()})
	}
	j.findPeers()
	for _, m := range j.members {
		if len(m.to)+len(m.from) > 0 {
			j.active = append(j.active, m)
		}
	}
	if j.active == nil {
		return nil, &spec.Error{Reason: w.Name + " has no flows; check its rocev2 lists, skip_flows and restrict_flows"}
	}
	for _, m := range j.active {
		// A port keeps one address for all its flows: the one that suits its first peer.
		peer := j.members[m.firstPeer()]
		if m.Port.Protocol != j.active[0].Port.Protocol {
			peer = j.active[0]
		}
		choice, err := route.Choose(w.Spec, &m.Offer, &peer.Offer)
		if err != nil {
			return nil, err
		}
		m.end = choice.Rails[0].Client
	}
	if err := j.resolve(); err != nil {
		return nil, err
	}
	j.portsClash = j.listedPortsClash()
	for _, m := range j.active {
		m.firstOut = firstQPs(len(m.to), func(out int) int { return j.qpsOf(m, out) })
		m.firstIn = firstQPs(len(m.from), func(in int) int { return j.qpsOf(j.outgoingOf(m, in)) })
		needed := m.qpsOut() + m.qpsIn()
		if limit := min(spec.MaxQPs/len(m.Node.Ranks), m.Device.Limits.QPs); needed > limit {
			return nil, spec.QPs.Errorf("%s would need %d QPs, and its limit is %d; use fewer QPs or ranks",
				m, needed, limit)
		}
		for flow := range m.to {
			if !m.signalsOnly(flow) {
				j.flows++
			}
		}
		j.qps += m.qpsOut()
	}
	return j, nil
}

func firstQPs(flows int, qpsOf func(flow int) int) []int {
	first := make([]int, flows+1)
	for flow := range flows {
		first[flow+1] = first[flow] + qpsOf(flow)
	}
	return first
}

// qpsOf counts the QPs of an outgoing flow.
func (j *job) qpsOf(m *member, out int) int {
	if own := j.ownOptions(m, out); spec.QPs.In(own) {
		return spec.QPs.Of(own)
	}
	return cmp.Or(len(j.QPs[pattern.Flow{From: m.number, To: m.to[out]}]), spec.QPs.Of(j.resolved))
}

func (j *job) messageSizes() []uint64 {
	var sizes []uint64
	for _, point := range j.Points {
		sizes = append(sizes, point.MessageBytes)
	}
	return slices.Compact(slices.Sorted(slices.Values(sizes)))
}

func (j *job) nodes() []*cluster.Node { return nodesOf(j) }

func nodesOf(jobs ...*job) []*cluster.Node {
	var nodes []*cluster.Node
	seen := map[*cluster.Node]bool{}
	for _, j := range jobs {
		for _, m := range j.active {
			if !seen[m.Node] {
				seen[m.Node] = true
				nodes = append(nodes, m.Node)
			}
		}
	}
	return nodes
}

func sizesOf(first []int) []int {
	sizes := make([]int, len(first)-1)
	for i := range sizes {
		sizes[i] = first[i+1] - first[i]
	}
	return sizes
}

// commonRefusal is one example of a failure in setting up that no one host of the job is to blame for.
type commonRefusal struct{ error }

// open has every member make its QPs. No packet has crossed the fabric yet, and devices do not all
// break at once, so where every sender fails the cause is what was asked of them.
func (j *job) open(ctx context.Context, oversubscribed map[string]bool) error {
	failures := make([]error, len(j.active))
	cluster.All(j.active, func(i int, m *member) {
		failures[i] = m.Wrap(j.openOne(ctx, m, oversubscribed[m.Machine()]))
		m.refused = failures[i] != nil && control.CauseOf(failures[i]) != control.HostLost
	})
	if j.refusedAlike() {
		return commonRefusal{cmp.Or(failures...)}
	}
	return cmp.Or(failures...)
}

// refusedAlike reports whether every sender refused, and more than one of the job's hosts if it has more.
func (j *job) refusedAlike() bool {
	refusers := map[*cluster.Node]bool{}
	for _, m := range j.active {
		if m.refused {
			refusers[m.Node] = true
		} else if len(m.to) > 0 {
			return false
		}
	}
	return len(refusers) >= min(2, len(j.nodes()))
}

func (j *job) openOne(ctx context.Context, m *member, oversubscribed bool) (err error) {
	m.opened, err = cluster.Ask(ctx, m.Node, protocol.Open, protocol.OpenRequest{
		Session: m.session, End: m.end, Spec: j.resolved, Out: sizesOf(m.firstOut), In: sizesOf(m.firstIn),
		MessageBytes: slices.Max(j.messageSizes()), Sleep: oversubscribed || spec.Events.Of(j.Spec),
		Probe: j.probe, Nonce: j.nonce, Tagged: j.List != nil,
	})
	asAsked := len(m.opened.Out) == m.qpsOut() && len(m.opened.In) == m.qpsIn() && len(m.opened.Sinks) == m.qpsIn()
	if err == nil && !asAsked {
		m.opened = protocol.OpenReply{}
		return errors.New("its agent made other QPs than were asked for; run the same release everywhere")
	}
	return err
}

// Without --timeout, connecting may take this long. rdma_cm connects QPs one by one.
const (
	connectTimeout      = 10 * time.Second
	connectTimeoutPerQP = 10 * time.Millisecond
)

// connect makes the job's QPs. Ranks on oversubscribed machines will sleep rather than poll.
// Close the job whatever it returns.
func (j *job) connect(ctx context.Context, oversubscribed map[string]bool) error {
	if err := j.open(ctx, oversubscribed); err != nil {
		return err
	}
	j.recordGPUs(j.active)
	j.recordPosting(j.active)
	j.recordSleepers()
	timeout := cmp.Or(spec.Timeout.Of(j.Spec), connectTimeout+time.Duration(j.qps)*connectTimeoutPerQP)
	if err := j.join(ctx, timeout); err != nil {
		return err
	}
	return j.sendSchedules(ctx)
}

// join connects the QPs that open made.
func (j *job) join(ctx context.Context, timeout time.Duration) error {
	defer j.adoptRoutes()
	return cluster.Each(ctx, j.active, func(ctx context.Context, m *member) (err error) {
		request := protocol.ConnectRequest{Session: m.session, Nonce: j.nonce, Timeout: timeout}
		if j.probe && len(m.to) == 0 {
			request.Timeout += connectTimeout // the sender's failure says more, and cancels this call
		}
		for out := range m.to {
			_, receiver := j.ends(m, out)
			request.Out = append(request.Out, receiver)
		}
		for in := range m.from {
			sender, _ := j.ends(j.outgoingOf(m, in))
			request.In = append(request.In, sender)
		}
		m.chosen, err = protocol.Connect.Call(ctx, m.Node.Client, 0, request)
		return m.Wrap(err)
	})
}

// ends describes both ends of an outgoing flow.
func (j *job) ends(from *member, out int) (sender, receiver protocol.Peer) {
	to, in := j.incomingOf(from, out)
	first := to.firstIn[in]
	last := to.firstIn[in+1]
	listed := j.listed(from, to)
	sender = protocol.Peer{
		Rank:      from.number,
		End:       from.end,
		Endpoints: from.opened.Out[from.firstOut[out]:from.firstOut[out+1]],
		Number:    from.firstOut[out],
		QPs:       listed,
		Own:       j.ownOptions(from, out),
	}
	receiver = protocol.Peer{
		Rank: to.number, End: to.end, Endpoints: to.opened.In[first:last], Number: sender.Number, QPs: listed,
		Sinks: to.opened.Sinks[first:last], Listener: to.opened.Listener, FirstQP: first, Own: sender.Own,
	}
	return sender, receiver
}

// listed gives a plan's QPs for a flow, less the source ports where a flow label does not select one.
func (j *job) listed(from, to *member) []plan.QP {
	qps := slices.Clone(j.QPs[pattern.Flow{From: from.number, To: to.number}])
	overruled := spec.UDPPort.In(j.Spec) || spec.FlowLabel.In(j.Spec)
	if j.labelsPickPort(from) && !overruled {
		return qps
	}
	for i := range qps {
		qps[i].UDPPort = 0
	}
	return qps
}

// close releases the job's QPs. A host that cannot has a worse problem, which the next call to it shows.
func (j *job) close(ctx context.Context) {
	if ctx.Err() == nil {
		cluster.All(j.active, func(_ int, m *member) { _, _ = cluster.Ask(ctx, m.Node, protocol.Close, m.session) })
	}
}

// labels sets the plan's QP numbers and ports against those in use.
func (j *job) labels() (labels []result.QPLabel) {
	for _, m := range j.active {
		for out, peer := range m.to {
			for i, qp := range j.listed(m, j.members[peer]) {
				if len(labels) == result.MaxLabels || qp.Number+qp.AskedPort == 0 {
					continue
				}
				label := result.QPLabel{
					From: m.Node.Name, To: j.members[peer].Node.Name,
					AskedQPN: qp.Number, QPN: m.opened.Out[m.firstOut[out]+i].QPN,
					AskedUDPPort: qp.AskedPort, UDPPort: qp.UDPPort,
				}
				if m.Port.Protocol == rdma.RoCE || m.Port.Protocol == rdma.IWARP {
					label.DSCP = new(qp.TrafficClass >> 2)
				}
				labels = append(labels, label)
			}
		}
	}
	return labels
}
