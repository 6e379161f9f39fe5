package fabric

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/control"
	"stride/internal/diagnose"
	"stride/internal/engine"
	"stride/internal/flow"
	"stride/internal/rdma"
	"stride/internal/spec"
)

const (
	// roundTrips is enough for one to find both threads awake.
	roundTrips = 5
	// FullPacketBytes is more than one packet of any MTU, so that a quick probe finds a switch whose MTU is too small.
	FullPacketBytes = 16 << 10
	// warmUpBytes bounds the message that goes before a stream.
	warmUpBytes = 1 << 20
)

// Without --timeout, a probe gives a path up after these times. A scan meets a dead path many times.
const (
	// answerTimeout outlasts two of TCP's resends, and all seven of a QP's by default.
	answerTimeout = time.Second
	// managerTimeout lets rdma_cm ask the subnet manager, or send a second ARP request.
	managerTimeout = 2 * time.Second
	// streamTimeout is for a path that has just answered.
	streamTimeout = 2 * time.Second
	// timeoutPerProbe allows for a coordinator and hosts that are busy with the round's other probes.
	timeoutPerProbe = 2 * time.Millisecond
)

// probeRun is one key's part in a round. Each has a goroutine that writes only to it.
type probeRun struct {
	flow.Sample
	// job is nil where the key could not be planned, and opened is set once both its ends have QPs.
	job      *job
	opened   bool
	report   rdma.QPReport
	byPort   bool
	messages uint64
}

func (r *probeRun) fail(cause flow.Cause, err error) { r.Err = &flow.Error{Cause: cause, Err: err} }

// Probe runs the keys at once.
func (p *Prober) Probe(ctx context.Context, kind flow.Kind, keys []flow.Key) ([]flow.Sample, error) {
	return p.round(ctx, kind, keys, make([]float64, len(keys)))
}

// Paced streams the keys at once, each at no more than its rate in Gb/s. A rate of 0 sets no limit.
func (p *Prober) Paced(ctx context.Context, keys []flow.Key, gbps []float64) ([]flow.Sample, error) {
	return p.round(ctx, flow.Stream, keys, gbps)
}

// round connects every key and times its round trips while the fabric is idle. Only then do the streams start.
func (p *Prober) round(ctx context.Context, kind flow.Kind, keys []flow.Key, gbps []float64) ([]flow.Sample, error) {
	runs := make([]*probeRun, len(keys))
	for i, key := range keys {
		runs[i] = &probeRun{Sample: flow.Sample{Key: key, Kind: kind, Round: p.Rounds + 1, PacedGbps: gbps[i]}}
	}
	p.open(ctx, runs)
	slack := time.Duration(len(runs)) * timeoutPerProbe
	cluster.All(working(runs), func(_ int, r *probeRun) { p.reach(ctx, r, slack) })
	if kind == flow.Stream {
		streams := working(runs)
		began := time.Now()
		poll := func() { p.UnderWay = p.pollStreams(ctx, streams, began) }
		tickDuring(func() { p.Tick(poll) }, func() {
			cluster.All(streams, func(_ int, r *probeRun) { p.stream(ctx, r, slack) })
		})
	}
	markShared(runs)
	for _, r := range runs {
		p.learnFrom(r)
	}
	// Closing a failed job returns only once each host has answered or is known to be lost, which enter needs.
	closeJobs(ctx, p.keep(runs))
	if err := cmp.Or(context.Cause(ctx), p.Stopped(), p.NoneAnswer()); err != nil {
		return nil, err
	}

	samples := make([]flow.Sample, len(runs))
	for i, r := range runs {
		samples[i] = p.enter(r)
	}
	p.UnderWay = nil
	p.Rounds++
	p.Ended()
	return samples, nil
}

func working(runs []*probeRun) []*probeRun {
	return slices.DeleteFunc(slices.Clone(runs), func(r *probeRun) bool { return r.Err != nil })
}

// open gives each run the job that was kept for its key, or else new QPs.
func (p *Prober) open(ctx context.Context, runs []*probeRun) {
	var fresh []*probeRun
	for _, r := range runs {
		if kept := p.kept[r.Key]; kept != nil {
			r.job = kept.job
			r.opened = true
		} else {
			fresh = append(fresh, r)
		}
	}
	cluster.All(fresh, func(_ int, r *probeRun) { p.openOne(ctx, r) })
	// A host that is short of locked memory or QPs only because of those that are kept is not at fault.
	if inTheWay := p.makeRoom(runs); inTheWay != nil {
		closeJobs(ctx, inTheWay)
		cluster.All(fresh, func(_ int, r *probeRun) {
			if r.job != nil && !r.opened {
				r.job.close(ctx)
				p.openOne(ctx, r)
			}
		})
	}
	for _, r := range fresh {
		p.noteOpening(r)
	}
}

func (p *Prober) openOne(ctx context.Context, r *probeRun) {
	var err error
	r.Err = nil
	r.job, err = p.plan(r.Key)
	if err != nil {
		r.fail(flow.Unplanned, err)
		return
	}
	r.NewQP = true
	err = r.job.open(ctx, p.oversubscribed)
	switch {
	case err == nil:
		r.opened = true
	case r.job.sender().refused:
		r.fail(flow.SenderRefused, err)
	case r.job.receiver().refused:
		r.fail(flow.ReceiverRefused, err)
	default:
		r.fail(flow.HostLost, err)
	}
}

// reach connects a run's QPs if they are new, and times round trips.
func (p *Prober) reach(ctx context.Context, r *probeRun, slack time.Duration) {
	if r.NewQP {
		err := r.job.join(ctx, p.connectTimeout(r.job, slack))
		if control.CauseOf(err) == control.PortTaken {
			r.fail(flow.PortTaken, err)
			return
		}
		if err != nil {
			r.fail(flow.Unreachable, err)
			return
		}
	}
	request := protocol.ProbeRequest{RoundTrips: roundTrips, Stall: p.stall(r.job, answerTimeout+slack)}
	if r.Kind == flow.Quick {
		request.Bytes = min(p.messageBytes, FullPacketBytes)
	}
	r.call(ctx, request)
}

func (p *Prober) connectTimeout(j *job, slack time.Duration) time.Duration {
	timeout := managerTimeout
	if j.sender().Device.Kind == rdma.Builtin {
		timeout = answerTimeout
	}
	return cmp.Or(spec.Timeout.Of(p.spec), timeout+slack+time.Duration(j.qps)*connectTimeoutPerQP)
}

// stall is how long a probe may complete nothing. It outlasts a QP's retries, so that the NIC's own error comes first.
func (p *Prober) stall(j *job, usual time.Duration) time.Duration {
	if spec.QPTimeout.In(p.spec) {
		usual += 2 * engine.RetryTime(j.resolved)
	}
	return cmp.Or(spec.Timeout.Of(p.spec), usual)
}

// stream needs no common start, since the flow's rate is by its sender's clock alone.
func (p *Prober) stream(ctx context.Context, r *probeRun, slack time.Duration) {
	oneMessageEach := time.Duration(p.messageBytes*uint64(r.job.qps)/slowestBytesPerSecond) * time.Second
	r.call(ctx, protocol.ProbeRequest{
		Bytes:          min(p.messageBytes, warmUpBytes),
		Duration:       p.duration,
		BytesPerSecond: r.PacedGbps * 1e9 / 8,
		Stall:          p.stall(r.job, streamTimeout+oneMessageEach+slack),
	})
}

// call has the sender probe, and takes its reply into the sample.
func (r *probeRun) call(ctx context.Context, request protocol.ProbeRequest) {
	sender := r.job.sender()
	request.Session = sender.session
	reply, err := protocol.Probe.Call(ctx, sender.Node.Client, 0, request)
	r.report = reply.Report
	r.byPort = reply.ByPort
	r.IdleRTT = cmp.Or(r.IdleRTT, reply.RTT)
	r.Bytes = reply.Stream.Bytes
	r.Elapsed = reply.Stream.Active
	r.messages = reply.Stream.Messages
	r.Loss = flow.Loss{Packets: reply.Report.Packets, Resends: reply.Report.Resends}
	if reply.ByPort {
		r.Loss.Packets = diagnose.Packets(r.Bytes, r.messages, cmp.Or(sender.chosen.MTU, spec.MTU.Of(r.job.resolved)))
	}
	err = cmp.Or(sender.Wrap(err), r.job.explain(reply.Failure))
	if err == nil {
		return
	}
	if r.IdleRTT == 0 {
		r.fail(flow.Unreachable, err)
	} else {
		r.fail(flow.Broken, err)
	}
}

// explain words a probe's failure, or gives nil for nil.
func (j *job) explain(failure *protocol.Failure) error {
	switch {
	case failure == nil:
		return nil
	case failure.Cancelled:
		return j.sender().Wrap(errAgentStopped)
	}
	return fmt.Errorf("%s to %s: %w", j.sender(), j.receiver(), failure.Err())
}

// pollStreams asks each sender what it has delivered. One that does not answer is left out.
func (p *Prober) pollStreams(ctx context.Context, runs []*probeRun, began time.Time) []engine.FlowTotals {
	flows := make([]engine.FlowTotals, len(runs))
	cluster.All(runs, func(i int, r *probeRun) {
		m := r.job.sender()
		answer, _ := cluster.Ask(ctx, m.Node, protocol.Progress, m.session) // the round itself reports a failure
		flows[i] = engine.FlowTotals{
			Bytes:    answer.Bytes,
			Messages: answer.Bytes / p.messageBytes,
			Active:   min(time.Since(began), p.duration),
		}
	})
	return slices.DeleteFunc(flows, func(totals engine.FlowTotals) bool { return totals.Bytes == 0 })
}

// markShared marks the losses that come from counters to which several of the round's streams added.
func markShared(runs []*probeRun) {
	// A stream that broke has added to its port's counters too.
	streams := slices.DeleteFunc(slices.Clone(runs), func(r *probeRun) bool { return r.IdleRTT == 0 })
	users := map[string]int{}
	for _, r := range streams {
		users[counterOf(r.job.sender().Rank)]++
	}
	for _, r := range streams {
		r.Loss.Shared = r.byPort && users[counterOf(r.job.sender().Rank)] > 1
	}
}

// counterOf is the same for ranks whose resends are counted together.
func counterOf(r *cluster.Rank) string {
	switch {
	case r.Shared:
		return r.Name().String()
	case r.Device.Family.OverTCP():
		return r.Node.Name
	}
	return r.String()
}

// learnFrom notes what a run's ports chose, and gives it its header.
func (p *Prober) learnFrom(r *probeRun) {
	if r.job == nil {
		return
	}
	if r.IdleRTT > 0 {
		p.connected[r.From] = r.job.sender()
		p.connected[r.To] = r.job.receiver()
	}
	receiver := r.job.receiver()
	if r.opened && receiver.Device.Kind == rdma.Builtin {
		p.listeners[listenerKey{receiver.Rank, receiver.end.Address}] = receiver.opened.Listener.Port()
	}
	r.Header = p.headerOf(r.job, r.report)
}

// enter gives a run's sample, and adds it to the stats.
func (p *Prober) enter(r *probeRun) flow.Sample {
	failed := r.Err != nil
	if failed && (!p.Alive(r.From) || !p.Alive(r.To)) {
		r.Err.Cause = flow.HostLost
	}
	neverSent := failed && r.Err.Cause == flow.PortTaken
	if (failed || r.Kind == flow.Stream) && !neverSent {
		p.Stats.Add(p.Ranks[r.From], p.Ranks[r.To], r.Sample, r.messages)
	}
	return r.Sample
}
