package fabric

import (
	"cmp"
	"slices"
	"time"

	"stride/internal/engine"
	"stride/internal/result"
	"stride/internal/spec"
)

// In a ring every flow waits for the slowest, so over the job's time all have one rate. But a flow that
// waits has nothing under way, and over its own time under way only the slow one is slow.

const (
	// clearlySlower is the share of the usual rate below which a flow is named unasked, and
	// slower the share below which it is named as the cause of a missed limit.
	clearlySlower = 0.8
	slower        = 0.92
	// longerPath is what further switches may add to each transfer on a sound fabric.
	longerPath = 10 * time.Microsecond
	// waitForCore is what a rank that shares its cores may lose on one transfer. The quickest of n
	// transfers is allowed this over n squared.
	waitForCore = 50 * time.Millisecond
	// A flow holds a rail back if it is under way for leastOfRail of the rail's time, and for
	// leastOfLongest of the time of the rail's longest flow.
	leastOfRail    = 0.5
	leastOfLongest = 0.75
)

// timedFlow is a finished flow of a collective.
type timedFlow struct {
	from, to *member
	engine.FlowTotals
	kind flowKind
}

// flowKind is the same for flows that should run alike. An all-to-all's ranks post to their peers in
// turn, so a flow is like those that have the same place in that order.
type flowKind struct{ siblings, place int }

func (f timedFlow) transferBits() float64 { return 8 * float64(f.Bytes) / float64(max(1, f.Transfers)) }

// gbps is the flow's rate over its time under way, and bestGbps that of its quickest transfer.
func (f timedFlow) gbps() float64     { return 8 * float64(f.Bytes) / float64(max(1, f.Active)) }
func (f timedFlow) bestGbps() float64 { return f.transferBits() / float64(max(1, f.Fastest)) }

// lags reports whether a rate is below a share of the usual one, and costs each transfer more than the allowance.
func (f timedFlow) lags(gbps, usualGbps, share float64, allowance time.Duration) bool {
	lost := time.Duration(f.transferBits()/gbps - f.transferBits()/usualGbps)
	return gbps < share*usualGbps && lost > allowance
}

func (a *attempt) timedFlows(rail railGroup) (flows []timedFlow) {
	for _, m := range rail.members {
		for i, done := range a.replies[m.number].Flows {
			flow := timedFlow{from: m, to: a.members[m.to[i]], FlowTotals: done.FlowTotals}
			flow.kind.siblings = len(m.to)
			flow.kind.place = (m.to[i] - m.number + len(rail.members)) % len(rail.members)
			flows = append(flows, flow)
		}
	}
	return flows
}

// usualRates gives the upper quartile of a rate for each kind of flow. One slow port among three hosts
// slows two flows of three, so the median would not do.
func usualRates(flows []timedFlow, rate func(timedFlow) float64) map[flowKind]float64 {
	rates := map[flowKind][]float64{}
	for _, flow := range flows {
		rates[flow.kind] = append(rates[flow.kind], rate(flow))
	}
	usual := map[flowKind]float64{}
	for kind, all := range rates {
		slices.Sort(all)
		usual[kind] = all[len(all)*3/4]
	}
	return usual
}

// slowFlows lists for each rail the flows that held it back, the slowest first. share is of the usual rate.
func (a *attempt) slowFlows(point *result.Point, share float64) [][]result.SlowFlow {
	rails := a.railGroups(a.point.Shape)
	slow := make([][]result.SlowFlow, len(rails))
	if spec.Pace.In(a.Spec) || point.Verified {
		return slow // the pace or the CPUs set the flows' times
	}
	flows := make([][]timedFlow, len(rails))
	for i, rail := range rails {
		flows[i] = a.timedFlows(rail)
	}
	all := slices.Concat(flows...)
	usual := usualRates(all, timedFlow.gbps)
	usualBest := usualRates(all, timedFlow.bestGbps)
	bestCeiling := a.bestCeiling(point)
	isSlow := func(f timedFlow) bool {
		fillsItsShare := bestCeiling > 0 && f.gbps()*float64(f.kind.siblings) >= share*bestCeiling
		if fillsItsShare || !f.lags(f.gbps(), usual[f.kind], share, longerPath) {
			return false
		}
		// Waiting for a core lengthens some transfers. A slow path lengthens even the quickest.
		sharesCores := f.from.opened.Sleeps || f.to.opened.Sleeps
		transfers := time.Duration(max(1, f.Transfers))
		allowance := max(longerPath, waitForCore/transfers/transfers)
		return !sharesCores || f.lags(f.bestGbps(), usualBest[f.kind], share, allowance)
	}
	for i, rail := range rails {
		slices.SortStableFunc(flows[i], func(x, y timedFlow) int { return cmp.Compare(y.Active, x.Active) })
		leastSeconds := max(leastOfRail*a.railSeconds(rail), leastOfLongest*flows[i][0].Active.Seconds())
		for _, flow := range flows[i] {
			if flow.Active.Seconds() >= leastSeconds && isSlow(flow) {
				slow[i] = append(slow[i], flow.record(usual[flow.kind]))
			}
		}
	}
	return slow
}

// bestCeiling is that of the job's fastest port in Gb/s, or 0 if the point has none.
func (a *attempt) bestCeiling(point *result.Point) (gbps float64) {
	if point.CeilingGbps == 0 {
		return 0
	}
	for _, m := range a.active {
		gbps = max(gbps, a.ceiling(a.point.MessageBytes, m).Gbps)
	}
	return gbps
}

func (f timedFlow) record(usualGbps float64) result.SlowFlow {
	return result.SlowFlow{
		From: f.from.Node.Name, FromDevice: f.from.Name().String(),
		To: f.to.Node.Name, ToDevice: f.to.Name().String(),
		Gbps: f.gbps(), UsualGbps: usualGbps,
	}
}
