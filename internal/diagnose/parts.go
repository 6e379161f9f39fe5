package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"stride/internal/result"
	"stride/internal/spec"
)

// clearlyWorse is the share of its neighbours' speed below which a part or a path is slow.
const clearlyWorse = 0.75

// RailCeilings shares out the ceiling of rails that run at once, in Gb/s over all directions. A rail
// with links of its own gets their ceiling. Rails that share one link divide it in proportion to
// what each could carry alone. It is nil where there is no ceiling.
func RailCeilings(test spec.Spec, size uint64, rails []Rail) []float64 {
	return fairShares(len(rails), func(chosen ...int) float64 {
		var some []Rail
		for _, i := range chosen {
			some = append(some, rails[i])
		}
		return CeilingOf(test, size, some...).Gbps
	})
}

// capacity gives what some rails can carry together.
type capacity func(rails ...int) float64

func fairShares(count int, carried capacity) []float64 {
	var all []int
	var alone []float64
	for rail := range count {
		all = append(all, rail)
		alone = append(alone, carried(rail))
	}
	if carried(all...) == 0 {
		return nil
	}
	// Rails that hold one another back end up in one group.
	group := slices.Clone(all)
	for rail := range count {
		for _, rival := range carried.rivals(rail, all[:rail]) {
			merged := group[rival]
			for i := range group {
				if group[i] == merged {
					group[i] = group[rail]
				}
			}
		}
	}
	shares := make([]float64, count)
	for rail := range count {
		members := slices.DeleteFunc(slices.Clone(all), func(other int) bool { return group[other] != group[rail] })
		var unhindered float64
		for _, member := range members {
			unhindered += alone[member]
		}
		shares[rail] = alone[rail] * carried(members...) / unhindered
	}
	return shares
}

// rivals narrows others down to a few that still hold the rail back. It is empty if none do.
func (carried capacity) rivals(rail int, others []int) []int {
	const rounding = 1e-9
	holdBack := func(some []int) bool {
		gain := carried(append(slices.Clone(some), rail)...) - carried(some...)
		return gain < carried(rail)*(1-rounding)
	}
	if !holdBack(others) {
		return nil
	}
	needed := others
	for _, other := range others {
		fewer := slices.DeleteFunc(slices.Clone(needed), func(i int) bool { return i == other })
		if holdBack(fewer) {
			needed = fewer
		}
	}
	return needed
}

func partsHaveCeilings(point *result.Point) bool {
	lacksOne := func(part result.Part) bool { return part.CeilingGbps == 0 }
	return len(point.Parts) > 0 && !slices.ContainsFunc(point.Parts, lacksOne)
}

// shareOf is the share of its ceiling that a part reached on its own time.
func shareOf(part result.Part) float64 { return part.ActiveGbps / part.CeilingGbps }

// usual is the upper quartile of a figure. With two members of a bond, half of all paths take the
// bad one, so the median would not do.
func usual(parts []result.Part, figure func(result.Part) float64) float64 {
	figures := make([]float64, len(parts))
	for i, part := range parts {
		figures[i] = figure(part)
	}
	slices.Sort(figures)
	return figures[len(figures)*3/4]
}

// laggards lists the ports and directions that are clearly slower than those beside them, both in
// Gb/s and in the share of their ceiling. A port with a slower link is thus not among them.
func laggards(point *result.Point) []result.Part {
	if !partsHaveCeilings(point) || point.Parts[0].UDPPort != 0 {
		return nil
	}
	usualGbps := usual(point.Parts, func(part result.Part) float64 { return part.ActiveGbps })
	usualShare := usual(point.Parts, shareOf)
	var behind []result.Part
	for _, part := range point.Parts {
		if part.ActiveGbps < clearlyWorse*usualGbps && shareOf(part) < clearlyWorse*usualShare {
			behind = append(behind, part)
		}
	}
	return behind
}

func slowPartFindings(point *result.Point) []result.Finding {
	behind := laggards(point)
	var slow []string
	for _, part := range behind {
		slow = append(slow, fmt.Sprintf("%s reached %.0f%% of its ceiling", part.Name, 100*shareOf(part)))
	}
	if slow == nil {
		return nil
	}
	return []result.Finding{{
		ID: "slow-part", Severity: result.Warning,
		Message: fmt.Sprintf("%s %s, while the other ports and directions reached %.0f%%",
			at(point), listed(slow), 100*usual(point.Parts, shareOf)),
		Fix: howToMeasureAlone(point, behind[0]) + ", and run stride doctor at both ends",
	}}
}

func howToMeasureAlone(point *result.Point, slow result.Part) string {
	var flags []string
	if slices.ContainsFunc(point.Parts, func(part result.Part) bool { return part.Rail != slow.Rail }) {
		flags = append(flags, "with -d for that port")
	}
	if slices.ContainsFunc(point.Parts, func(part result.Part) bool { return part.Direction != slow.Direction }) {
		oneWay := "without -b"
		if slow.Direction == result.ServerToClient {
			oneWay = "with --reverse in place of -b"
		}
		flags = append(flags, oneWay)
	}
	return strings.TrimSpace("measure " + slow.Name + " by itself " + strings.Join(flags, " and "))
}

func at(point *result.Point) string { return "at size " + spec.FormatBytes(point.SizeBytes) }
