package fabric

import (
	"fmt"
	"slices"

	"stride/internal/diagnose"
	"stride/internal/result"
	"stride/internal/spec"
)

// largeStep is the least message of a collective that can fill a port. A step waits for a round
// trip of a few microseconds, and this many bytes take about 20 at 400 Gb/s.
const largeStep = 1 << 20

// diagnosis says what a reader of a finished point should know. counted is the hosts' counters' findings.
func (a *attempt) diagnosis(point *result.Point, counted []result.Finding) []result.Finding {
	observation := diagnose.FabricObservation{
		Spec: a.resolved, Point: point, Counted: counted, HeldBack: a.heldBack(),
	}
	byHost := map[string][]*member{}
	var names []string
	for _, m := range a.active {
		if byHost[m.host()] == nil {
			names = append(names, m.host())
		}
		byHost[m.host()] = append(byHost[m.host()], m)
	}
	for _, name := range names {
		members := byHost[name]
		if members[0].Shared {
			members = members[:1] // local ranks would each count the port that they share
		}
		rails := a.rails(members)
		for i, m := range members {
			rails[i].QPs = max(m.qpsOut(), m.qpsIn())
		}
		host := diagnose.FabricHost{Rails: rails, Choices: members[0].Node.Choices}
		observation.Hosts = append(observation.Hosts, host)
	}
	observation.Loopback = len(names) == 1
	if point.CeilingGbps > 0 {
		lagging := spec.Rate{Value: 100 * diagnose.LowShare, Unit: spec.PercentOfCeiling}
		observation.Ports, _ = partsOf(a.portLoads(), lagging)
	}
	return diagnose.FabricFindings(observation)
}

// heldBack reports whether something other than the fabric keeps the attempt from filling its ports.
func (a *attempt) heldBack() bool {
	pacedByPlan := slices.ContainsFunc(a.active, func(m *member) bool {
		pacing := a.Pacing[m.number]
		return pacing.Delay > 0 || pacing.Throttles()
	})
	smallSteps := !a.point.Shape.Streams() && a.point.MessageBytes < largeStep
	return pacedByPlan || spec.Pace.In(a.Spec) || a.accompanied || a.uneven() || smallSteps
}

// caveats says where a point's figures may mislead.
func caveats(point result.Point) (findings []result.Finding) {
	const (
		leastClockErrors    = 20 // in a job's time, so that the clocks move its rate by 5% at most
		leastOverlapPercent = 50 // below this a job ran mostly alone
	)
	fabric := point.Fabric
	if fabric.ClockErrorSeconds > point.Seconds/leastClockErrors {
		findings = append(findings, result.Finding{
			ID:       "clock-doubt",
			Severity: result.Warning,
			Fix:      "run more iterations (-n), or for a time (-D)",
			Message: fmt.Sprintf(
				"at %s the job took %.3g ms, and the hosts' clocks are matched only to %.2g ms; "+
					"the flows' own times are exact",
				spec.FormatBytes(point.SizeBytes),
				point.Seconds*1e3,
				fabric.ClockErrorSeconds*1e3,
			),
		})
	}
	if fabric.OverlapPercent != nil && *fabric.OverlapPercent < leastOverlapPercent {
		findings = append(findings, result.Finding{
			ID:       "little-overlap",
			Severity: result.Info,
			Fix:      "give the other job a longer duration, or shorten the delay",
			Message: fmt.Sprintf(
				"other jobs ran beside %s for only %.0f%% of its time, so its slowdown is understated",
				point.Test, *fabric.OverlapPercent),
		})
	}
	return findings
}
