package fabric

import (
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
			rails[i].QPs = max(m.firstOut[len(m.to)], m.firstIn[len(m.from)])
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
		return pacing.Delay > 0 || pacing.Gap > 0 || pacing.Percent > 0 && pacing.Percent < 100
	})
	smallSteps := !a.point.Shape.Streams() && a.point.MessageBytes < largeStep
	return pacedByPlan || spec.Pace.In(a.Spec) || a.accompanied || a.uneven() || smallSteps
}
