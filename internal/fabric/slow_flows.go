package fabric

import (
	"cmp"
	"slices"
	"time"

	"stride/internal/engine"
	"stride/internal/rdma"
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
	// slowerInSoftware holds where CPUs move the data, since their load alone makes flows differ by more.
	slowerInSoftware = 0.55
	// longerPath is what further switches may add to each transfer on a sound fabric.
	longerPath = 10 * time.Microsecond
	// waitForCore is what a rank that shares its cores may lose on one transfer. The quickest of n
	// transfers is allowed this over n squared.
	waitForCore = 50 * time.Millisecond
	// leastOfRail is the share of a rail's time for which a flow must be under way to have held it back.
	leastOfRail = 0.5
)

// timedFlow is a finished flow of a collective.
type timedFlow struct {
	from, to *member
	engine.FlowTotals
	// place counts the ranks from its sender to its receiver, which is the order in which an all-to-all posts.
	place int
}

// siblings counts the flows that share the sender's port, with this one.
func (f timedFlow) siblings() int { return len(f.from.to) }

func (f timedFlow) transferBits() float64 { return 8 * float64(f.Bytes) / float64(max(1, f.Transfers)) }

// gbps is the flow's rate over its time under way, and bestGbps that of its quickest transfer.
func (f timedFlow) gbps() float64     { return 8 * float64(f.Bytes) / float64(max(1, f.Active)) }
func (f timedFlow) bestGbps() float64 { return f.transferBits() / float64(max(1, f.Fastest)) }

// lags reports whether a rate is below a share of the usual one, and costs each transfer more than the allowance.
func (f timedFlow) lags(gbps, share, usualGbps float64, allowance time.Duration) bool {
	lost := time.Duration(f.transferBits()/gbps - f.transferBits()/usualGbps)
	return gbps < share*usualGbps && lost > allowance
}

func (a *attempt) timedFlows(rail railGroup) (flows []timedFlow) {
	for _, m := range rail.members {
		for i, done := range a.replies[m.number].Flows {
			flow := timedFlow{from: m, to: a.members[m.to[i]], FlowTotals: done.FlowTotals}
			flow.place = (m.to[i] - m.number + len(rail.members)) % len(rail.members)
			flows = append(flows, flow)
		}
	}
	return flows
}

// usualRates gives the upper quartile of the flows' rates, by their siblings. One slow port among three hosts
// slows two flows of three, so the median would not do. A port may serve its flows in turn, so of their
// places in that order the slowest sets the rate.
func usualRates(flows []timedFlow) map[int]float64 {
	type kind struct{ siblings, place int }
	rates := map[kind][]float64{}
	for _, flow := range flows {
		key := kind{siblings: flow.siblings(), place: flow.place}
		rates[key] = append(rates[key], flow.gbps())
	}
	usual := map[int]float64{}
	for key, alike := range rates {
		slices.Sort(alike)
		quartile := alike[len(alike)*3/4]
		usual[key.siblings] = min(cmp.Or(usual[key.siblings], quartile), quartile)
	}
	return usual
}

// yardstick is what a collective's flows are held against.
type yardstick struct {
	share float64
	// mean is the usual rate of a flow, by its sender's number of flows.
	mean map[int]float64
	// ceilingGbps is that of the fastest port, or 0.
	ceilingGbps float64
}

func (y yardstick) isSlow(f timedFlow) bool {
	fillsItsPort := y.ceilingGbps > 0 && f.gbps()*float64(f.siblings()) >= y.share*y.ceilingGbps
	if fillsItsPort || !f.lags(f.gbps(), y.share, y.mean[f.siblings()], longerPath) {
		return false
	}
	// Waiting for a core lengthens some transfers. A slow path lengthens even the quickest.
	transfers := time.Duration(max(1, f.Transfers))
	allowance := max(longerPath, waitForCore/transfers/transfers)
	switch {
	case f.from.Device.Kind != rdma.Hardware:
		return f.lags(f.bestGbps(), slowerInSoftware, y.mean[f.siblings()], allowance)
	case f.from.opened.Sleeps || f.to.opened.Sleeps:
		return f.lags(f.bestGbps(), y.share, y.mean[f.siblings()], allowance)
	}
	return true
}

// slowFlows lists for each rail the flows that held it back, the slowest first. share is of the usual rate.
func (a *attempt) slowFlows(point *result.Point, share float64) [][]result.SlowFlow {
	rails := a.railGroups(a.point.Shape)
	slow := make([][]result.SlowFlow, len(rails))
	if spec.Pace.In(a.Spec) || point.Verified || a.active[0].Shared {
		return slow // the pace, the CPUs or the one port set the flows' times
	}
	flows := make([][]timedFlow, len(rails))
	for i, rail := range rails {
		flows[i] = a.timedFlows(rail)
	}
	usual := yardstick{
		share:       share,
		mean:        usualRates(slices.Concat(flows...)),
		ceilingGbps: a.bestCeiling(point),
	}
	for i, rail := range rails {
		slices.SortStableFunc(flows[i], func(x, y timedFlow) int { return cmp.Compare(y.Active, x.Active) })
		leastSeconds := leastOfRail * a.railSeconds(rail)
		for _, flow := range flows[i] {
			if flow.Active.Seconds() >= leastSeconds && usual.isSlow(flow) {
				slow[i] = append(slow[i], flow.record(usual.mean[flow.siblings()]))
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
