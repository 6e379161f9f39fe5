package fabric

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/fabric/pattern"
	"stride/internal/flow"
	"stride/internal/latency"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
)

// flowSums adds an attempt's flows up.
type flowSums struct {
	*flow.Stats
	// sent and received hold each member's bytes.
	sent, received []uint64
	times          *latency.Histogram
}

func (a *attempt) sumFlows(failure error) flowSums {
	ranks := make([]*cluster.Rank, len(a.active))
	for i, m := range a.active {
		ranks[i] = m.Rank
	}
	sums := flowSums{
		Stats: flow.NewStats(ranks), times: latency.New(),
		sent: make([]uint64, len(a.members)), received: make([]uint64, len(a.members)),
	}
	for _, m := range a.active {
		reply := a.replies[m.number]
		for out, peer := range m.to {
			switch {
			case m.signalsOnly(out):
			case out < len(reply.Flows) && reply.Flows[out].Complete:
				done := reply.Flows[out]
				sums.Add(m.Rank, a.members[peer].Rank, a.sample(m, out, done), done.Messages)
				sums.sent[m.number] += done.Bytes
				sums.received[peer] += done.Bytes
			default:
				a.addUnfinished(sums.Stats, m, out, causeOn(m, a.members[peer], failure))
			}
		}
		var own latency.Histogram
		if json.Unmarshal(reply.Times, &own) == nil {
			sums.times.Merge(&own)
		}
	}
	return sums
}

// summarise turns an attempt into a point. After a failure the point is partial: it keeps the flows
// that finished and the rate of all that was delivered, and has none of the pattern's own figures.
func (a *attempt) summarise(counted cluster.Counts, failure error) (result.Point, []result.Flow) {
	sums := a.sumFlows(failure)
	fabric := sums.Summary(a.Pattern, a.point.MessageBytes, counted)
	fabric.Layout = a.layout()
	fabric.QPs = a.qps
	fabric.Labels = a.labels()
	if a.List != nil {
		fabric.ListedFlows = len(a.List.Flows)
	}
	point := result.Point{
		SizeBytes: a.point.Size,
		Fabric:    fabric,
		Partial:   failure != nil,
		Verified:  spec.Verify.Of(a.Spec),
	}
	if point.Partial {
		soFar := a.delivered()
		point.Traffic = soFar.traffic(a.point.MessageBytes)
		fabric.Bytes = max(fabric.Bytes, soFar.bytes)
	} else {
		a.addFigures(&point, sums)
	}
	return point, sums.Kept()
}

// addFigures gives a finished point its rates and times.
func (a *attempt) addFigures(point *result.Point, sums flowSums) {
	fabric := point.Fabric
	seconds := a.took().Seconds()
	point.Traffic = trafficOf(sums.Bytes, sums.Messages, seconds)
	point.Outages = a.outages()
	if paces := a.paces(); paces != nil {
		point.Pace = paces[0].Pace
	}
	_, iterations := a.shape()
	if a.duration == 0 {
		fabric.Iterations = iterations
		fabric.CompletionSeconds = seconds / float64(iterations)
		fabric.FlowTimes = flowTimes(sums.times)
	}
	// Outside collectives by rail, busbw is the busiest port's rate.
	busiest := max(slices.Max(sums.sent), slices.Max(sums.received))
	fabric.BusBandwidth = float64(busiest) / 1e9 / seconds
	fabric.AlgBandwidth = cmp.Or(float64(a.point.Buffer)*float64(iterations)/1e9/seconds, fabric.BusBandwidth)
	for _, m := range a.active {
		fabric.ClockErrorSeconds = max(fabric.ClockErrorSeconds, 2*float64(m.Node.Clock.Error)/1e9)
	}
	if !a.uneven() {
		fabric.Fairness = sums.Fairness()
	}
	if ideal, bound := a.idealSeconds(sums.sent, sums.received); ideal > 0 && !a.idlesByDesign() {
		fabric.IdealPercent = 100 * ideal / seconds
		point.CeilingGbps = point.BandwidthGbps * seconds / ideal
		point.CeilingBound = bound
	}
	if a.Rails != nil {
		a.addRails(point)
	}
}

func trafficOf(bytes, messages uint64, seconds float64) result.Traffic {
	return result.Traffic{
		Messages: messages, Seconds: seconds,
		BandwidthGbps: float64(bytes) * 8 / 1e9 / seconds, MessagesPerSecond: float64(messages) / seconds,
	}
}

// uneven reports whether the flows differ by design.
func (j *job) uneven() bool {
	return j.Pattern == spec.Halo3D || j.Pattern == spec.HPL || j.List != nil
}

// fellShort reports whether signs of congestion need explaining. An incast is meant to cause them.
func (a *attempt) fellShort() bool {
	point, _ := a.summarise(nil, nil)
	const nearIdealPercent = 90 // above this, congestion has cost too little to explain
	ideal := point.Fabric.IdealPercent
	return a.Pattern != spec.Incast && point.Pace == nil && ideal > 0 && ideal < nearIdealPercent
}

// causeOn is why a flow failed, or nil if it was only stopped with the rest.
func causeOn(from, to *member, failure error) error {
	failed, isOnFlow := errors.AsType[flowFailure](failure)
	if isOnFlow && failed.flow == (pattern.Flow{From: from.number, To: to.number}) {
		return failed
	}
	for _, m := range []*member{from, to} {
		if m.Node.Lost() != nil {
			return fmt.Errorf("lost %s", m.Node.Name)
		}
	}
	return nil
}

func flowTimes(times *latency.Histogram) *result.FlowTimes {
	summary := times.Summary("", 1e-9)
	if summary == nil {
		return nil
	}
	return &result.FlowTimes{
		Samples: summary.Samples, Min: summary.Min, Mean: summary.Mean, Max: summary.Max,
		P50: times.Ranked(0.5) * 1e-9, P95: times.Ranked(0.95) * 1e-9,
	}
}

// sample is a finished flow, with what is known of its packets.
func (a *attempt) sample(from *member, out int, done protocol.FlowDone) flow.Sample {
	return flow.Sample{
		Header:  a.header(from, out, done.Report),
		Bytes:   done.Bytes,
		Elapsed: done.Active,
		Loss:    flow.Loss{Packets: done.Report.Packets, Resends: done.Report.Resends},
	}
}

// addUnfinished adds a flow that failed, or with a nil cause one that was stopped.
func (a *attempt) addUnfinished(stats *flow.Stats, from *member, out int, cause error) {
	to := a.members[from.to[out]]
	if cause == nil {
		stats.Stopped(from.Rank, to.Rank)
		return
	}
	failure := &flow.Error{Cause: flow.Broken, Err: cause}
	stats.Add(from.Rank, to.Rank, flow.Sample{Header: a.header(from, out, rdma.QPReport{}), Err: failure}, 0)
}
