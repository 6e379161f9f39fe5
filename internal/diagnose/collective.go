package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"stride/internal/result"
	"stride/internal/spec"
)

// JudgedRail is a rail of a collective, with what may explain a missed limit.
type JudgedRail struct {
	result.RailSum
	// Slow holds the flows that lagged behind the others, the slowest first.
	Slow []result.SlowFlow
	// Ports holds its ports and directions, each on its own time under way.
	Ports []result.Part
}

// CollectiveLimits holds each rail of a collective against --min-bw by itself: a rate against its busbw, and a
// percentage against its Ideal and each of its ports.
func CollectiveLimits(limit spec.Rate, point *result.Point, rails []JudgedRail) []result.Check {
	worst := ruling{result.Inconclusive, NoCeiling(limit)}
	if limit.Unit != spec.PercentOfCeiling || point.CeilingGbps > 0 {
		worst = everyRail(limit, rails)
	}
	return append([]result.Check{worst.check(point, spec.MinBandwidth.Key())}, DeliveryChecks(point)...)
}

func everyRail(limit spec.Rate, rails []JudgedRail) ruling {
	slowestFirst := slices.SortedStableFunc(slices.Values(rails), func(a, b JudgedRail) int {
		return cmp.Compare(a.figure(limit), b.figure(limit))
	})
	var rulings []ruling
	for _, rail := range slowestFirst {
		rulings = append(rulings, rail.judge(limit))
	}
	worst := gravest(rulings)
	if worst.verdict == result.Pass && len(rails) > 1 {
		worst.message = fmt.Sprintf("all %d rails pass; the slowest is %s", len(rails), worst.message)
	}
	return worst
}

// figure is what the limit is held against, in the limit's unit.
func (r JudgedRail) figure(limit spec.Rate) float64 {
	if limit.Unit == spec.PercentOfCeiling {
		return r.IdealPercent
	}
	return r.BusBandwidth * 8
}

func (r JudgedRail) judge(limit spec.Rate) ruling {
	unit := " Gb/s of busbw"
	var slowPorts []string
	if limit.Unit == spec.PercentOfCeiling {
		unit = "% of the ceiling"
		for _, port := range r.Ports {
			if own := atLeast(100*shareOf(port), limit, unit); own.verdict == result.Fail {
				slowPorts = append(slowPorts, own.about(port.Name).message)
			}
		}
	}
	own := atLeast(r.figure(limit), limit, unit).about(fmt.Sprintf("%s (%s)", r.Name(), r.Device))
	switch {
	case own.verdict == result.Fail && r.Slow != nil:
		own.message += ", held back by " + describeFlows(r.Slow)
	case slowPorts != nil && own.verdict == result.Pass:
		// A port with a lower ceiling sets the rail's Ideal, and hides the others.
		return ruling{result.Fail, listed(slowPorts)}
	case slowPorts != nil && len(slowPorts) < len(r.Ports):
		own.message += "; " + listed(slowPorts)
	}
	return own
}

// slowFlowFindings names the flows that a collective waited for.
func slowFlowFindings(point *result.Point) []result.Finding {
	var flows []result.SlowFlow
	var rails []string
	for _, rail := range point.Fabric.Rails {
		if len(rail.HeldBackBy) > 0 {
			flows = append(flows, rail.HeldBackBy...)
			rails = append(rails, rail.Name())
		}
	}
	if flows == nil {
		return nil
	}
	slices.SortStableFunc(flows, func(a, b result.SlowFlow) int { return cmp.Compare(a.Gbps, b.Gbps) })
	// It is no host's finding: a slow uplink holds back the same flows as a slow port behind it.
	return []result.Finding{{
		ID: "slow-flow", Severity: result.Warning,
		Message: fmt.Sprintf("%s, %s waited for %s", at(point), strings.Join(rails, ", "), describeFlows(flows)),
		Fix:     "run stride fabric scan on these hosts to learn whether a port, a cable or a shared link is at fault",
	}}
}

// describeFlows names the first few of some slow flows, and what they have in common.
func describeFlows(flows []result.SlowFlow) string {
	const mostNamed = 4
	var names []string
	for _, flow := range flows[:min(len(flows), mostNamed)] {
		names = append(names, fmt.Sprintf("%s/%s to %s/%s at %s Gb/s",
			flow.From, flow.FromDevice, flow.To, flow.ToDevice, roundBeside(flow.Gbps, flow.UsualGbps)))
	}
	if len(flows) > mostNamed {
		names = append(names, "more")
	}
	text := "the flow " + names[0]
	if last := len(names) - 1; last > 0 {
		text = "the flows " + strings.Join(names[:last], ", ") + " and " + names[last]
	}
	text += fmt.Sprintf(", where the usual flow ran at %s Gb/s", roundBeside(flows[0].UsualGbps, flows[0].Gbps))
	switch host, device := commonEnd(flows); {
	case device != "":
		text += fmt.Sprintf("; the cause may be the port %s/%s, or any link on the way to it", host, device)
	case host != "":
		text += fmt.Sprintf("; the cause may be the host %s, or any link on the way to it", host)
	}
	return text
}

// commonEnd is the one host at which all the flows start or end, and its device if that is one too.
// A lone flow has none, since either of its ends would explain it.
func commonEnd(flows []result.SlowFlow) (host, device string) {
	isOnAll := func(name string) bool {
		return !slices.ContainsFunc(flows, func(f result.SlowFlow) bool { return f.From != name && f.To != name })
	}
	common := slices.DeleteFunc([]string{flows[0].From, flows[0].To}, func(name string) bool { return !isOnAll(name) })
	if len(common) != 1 {
		return "", ""
	}
	var devices []string
	for _, flow := range flows {
		if flow.From == common[0] {
			devices = append(devices, flow.FromDevice)
		} else {
			devices = append(devices, flow.ToDevice)
		}
	}
	if len(slices.Compact(devices)) > 1 {
		return common[0], ""
	}
	return common[0], devices[0]
}
