package fabric

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"stride/internal/diagnose"
	"stride/internal/flow"
	"stride/internal/result"
	"stride/internal/spec"
)

// checks holds a finished point against its pace and its limit. findings are those of the hosts' counters.
func (a *attempt) checks(point result.Point, findings []result.Finding, carried diagnose.Carried) []result.Check {
	paced := result.Point{Test: point.Test, Repeat: point.Repeat, SizeBytes: point.SizeBytes, Parts: a.paces()}
	checks := diagnose.PaceChecks(&paced)
	if !spec.MinBandwidth.In(a.Spec) {
		return checks
	}
	return slices.Concat(a.limitChecks(point), checks, diagnose.PacketLossChecks(a.Spec, &point, findings, carried))
}

// carriedBy counts the packets of attempts that ran at once, since the ports' counters are of them all.
func carriedBy(attempts ...*attempt) diagnose.Carried {
	packets := flow.Packets{}
	for _, a := range attempts {
		for number, reply := range a.replies {
			m := a.members[number]
			for flow, done := range reply.Flows {
				packets.Add(m.Rank, a.members[m.to[flow]].Rank, done.FlowTotals)
			}
		}
	}
	return packets.ByDevice()
}

// limitChecks lays a point out as diagnose judges any other. A percentage holds for each port and
// direction and for Ideal, and a rate for busbw and for any port that lags.
func (a *attempt) limitChecks(point result.Point) []result.Check {
	limit := spec.MinBandwidth.Of(a.Spec)
	if a.Rails != nil {
		return diagnose.CollectiveLimits(limit, &point, a.judgedRails(&point, limit))
	}
	parts, allPass := partsOf(a.portLoads(), limit)
	if a.List != nil { // it may give a sound port too little to fill it, or keep it waiting
		parts = nil
		allPass = true
	}
	judged := result.Point{Test: point.Test, Repeat: point.Repeat, SizeBytes: 1, Parts: parts, Outages: point.Outages}
	if limit.Unit == spec.PercentOfCeiling {
		judged.CeilingGbps = point.CeilingGbps
		if allPass {
			whole := result.Part{Name: "the whole job", ActiveGbps: point.BandwidthGbps, CeilingGbps: point.CeilingGbps}
			judged.Parts = append(judged.Parts, whole)
		}
	} else {
		judged.BandwidthGbps = point.Fabric.BusBandwidth * 8
		for _, part := range parts {
			judged.CeilingGbps = max(judged.CeilingGbps, part.CeilingGbps)
		}
	}
	checks := diagnose.Limits(spec.MinBandwidth.Set(spec.Spec{}, limit), &judged)
	for i := range checks {
		checks[i].SizeBytes = point.SizeBytes
	}
	return checks
}

// judgedRails gives a collective's rails, each with its ports and its slow flows.
func (a *attempt) judgedRails(point *result.Point, limit spec.Rate) (judged []diagnose.JudgedRail) {
	loads := a.portLoads()
	slow := a.slowFlows(point, slower)
	for i, rail := range a.railGroups(a.point.Shape) {
		first := rail.members[0].number
		isElsewhere := func(load *portLoad) bool {
			return load.number < first || load.number >= first+len(rail.members)
		}
		ports, _ := partsOf(slices.DeleteFunc(slices.Clone(loads), isElsewhere), limit)
		judged = append(judged, diagnose.JudgedRail{RailSum: point.Fabric.Rails[i], Slow: slow[i], Ports: ports})
	}
	return judged
}

// paces sets each paced rank's rate against the one asked of it, the worst first.
func (a *attempt) paces() []result.Part {
	sent := make([]uint64, len(a.members))
	for _, m := range a.active {
		for _, flow := range a.replies[m.number].Flows {
			sent[m.number] += flow.Bytes
		}
	}
	busiest := slices.Max(sent)
	size := a.point.MessageBytes
	var parts []result.Part
	for _, m := range a.senders() {
		asked, _ := a.pace(m, size) // the run has had the same answer
		// A plan's 100% is the generator's word for no pacing.
		unpaced := asked == 0 || !spec.Pace.In(a.Spec) && a.Pacing[m.number].Percent == 100
		waitsForOthers := a.uneven() && sent[m.number] < busiest
		if unpaced || waitsForOthers {
			continue
		}
		reply := a.replies[m.number]
		seconds := time.Duration(max(1, reply.Ended-reply.Started)).Seconds()
		// The last message is not waited out, which would put a short run above its pace.
		achieved := min(asked, float64(sent[m.number])/seconds)
		pace := diagnose.NewPace(asked/float64(size), achieved/float64(size), size)
		parts = append(parts, result.Part{Name: m.String(), Traffic: result.Traffic{Seconds: seconds, Pace: pace}})
	}
	slices.SortStableFunc(parts, func(x, y result.Part) int {
		return cmp.Compare(x.Pace.AchievedPercent, y.Pace.AchievedPercent)
	})
	return parts
}

// outages gathers those of the flows.
func (a *attempt) outages() []result.Outage {
	var outages []result.Outage
	for _, m := range a.active {
		for flow, done := range a.replies[m.number].Flows {
			if m.signalsOnly(flow) {
				continue
			}
			for _, outage := range done.Outages {
				outage.Part = fmt.Sprintf("%s to %s", m, a.members[m.to[flow]])
				outages = append(outages, outage)
			}
		}
	}
	return diagnose.LongestOutages(outages)
}
