package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"stride/internal/result"
	"stride/internal/spec"
)

// LimitsOnEachRail is Limits for a test of every rail. How many there are depends on the hosts, so
// each limit holds for each rail and not for their total. A rail that was measured again by itself
// is judged on its point in alone, which goes by the rail's name.
func LimitsOnEachRail(test spec.Spec, point *result.Point, alone map[string]*result.Point) []result.Check {
	checks := Limits(test, point)
	rails := railPoints(point)
	for i, check := range checks {
		judge := railJudges(test)[check.Limit]
		if judge == nil || len(rails) == 0 {
			continue
		}
		var rulings []ruling
		for _, rail := range rails {
			if retest := alone[rail.name]; retest != nil {
				rulings = append(rulings, judge(retest).about(rail.name+" alone"))
			} else {
				rulings = append(rulings, judge(rail.point).about(rail.name))
			}
		}
		worst := gravest(rulings)
		if worst.verdict == result.Pass {
			worst.message = fmt.Sprintf("all %d rails pass, such as %s", len(rails), worst.message)
		}
		checks[i] = worst.check(point, check.Limit)
	}
	return checks
}

// RailsBelowLimits names the rails of a point that miss a limit.
func RailsBelowLimits(test spec.Spec, point *result.Point) []string {
	var names []string
	for _, rail := range railPoints(point) {
		if missesLimit(test, rail.point) {
			names = append(names, rail.name)
		}
	}
	return names
}

// TogetherFindings warns of rails that met the limits only when each was measured by itself.
func TogetherFindings(test spec.Spec, point *result.Point, alone map[string]*result.Point) []result.Finding {
	recovered := 0
	for _, retest := range alone {
		if !missesLimit(test, retest) {
			recovered++
		}
	}
	if recovered == 0 {
		return nil
	}
	return []result.Finding{{
		ID: "slow-together", Severity: result.Warning,
		Message: fmt.Sprintf("%s, %d of %d rails met the limit alone but not at the same time as the others, "+
			"so what they share holds them back: CPUs, memory or a switch",
			at(point), recovered, len(railPoints(point))),
		Fix: "to judge the rails together, list their devices with -d",
	}}
}

func missesLimit(test spec.Spec, point *result.Point) bool {
	for _, judge := range railJudges(test) {
		if judge(point).verdict == result.Fail {
			return true
		}
	}
	return false
}

// railJudges has, by its key, a judge for each limit that a test sets.
func railJudges(test spec.Spec) map[string]func(*result.Point) ruling {
	judges := map[string]func(*result.Point) ruling{}
	if spec.MinBandwidth.In(test) {
		limit := spec.MinBandwidth.Of(test)
		judges[spec.MinBandwidth.Key()] = func(p *result.Point) ruling { return minBandwidth(p, limit) }
	}
	if spec.MinRate.In(test) {
		judges[spec.MinRate.Key()] = func(p *result.Point) ruling { return minTotal(p, spec.MinRate.Of(test)) }
	}
	if spec.MaxP99.In(test) {
		judges[spec.MaxP99.Key()] = func(p *result.Point) ruling { return maxP99(p, spec.MaxP99.Of(test)) }
	}
	return judges
}

type railPoint struct {
	name  string
	point *result.Point
}

// railPoints splits a point by rail, the slowest first.
func railPoints(point *result.Point) []railPoint {
	var names []string
	parts := map[string][]result.Part{}
	for _, part := range point.Parts {
		if part.Rail != "" && parts[part.Rail] == nil {
			names = append(names, part.Rail)
		}
		parts[part.Rail] = append(parts[part.Rail], part)
	}
	var rails []railPoint
	for _, name := range names {
		rails = append(rails, railPoint{name, pointOfParts(parts[name], point.SizeBytes)})
	}
	slices.SortStableFunc(rails, func(a, b railPoint) int {
		return cmp.Compare(a.point.BandwidthGbps, b.point.BandwidthGbps)
	})
	return rails
}

// pointOfParts adds up one rail's parts, each over its own time under way, which a slower neighbour
// does not lengthen. Directions run at once, and paths take turns.
func pointOfParts(parts []result.Part, size uint64) *result.Point {
	point := &result.Point{SizeBytes: size}
	paths := map[int]bool{}
	for _, part := range parts {
		paths[part.UDPPort] = true
	}
	turns := float64(len(paths))
	for _, part := range parts {
		if part.Latency == nil {
			part.Traffic = part.Over(size, part.ActiveSeconds)
		} else {
			point.Traffic = part.Traffic // any one stands for the pool, since each part is judged too
		}
		point.BandwidthGbps += part.BandwidthGbps / turns
		point.MessagesPerSecond += part.MessagesPerSecond / turns
		point.CeilingGbps += part.CeilingGbps / turns
		if len(parts) > 1 {
			point.Parts = append(point.Parts, WithoutRail(part))
		}
	}
	return point
}

// WithoutRail names a part by its path and direction alone.
func WithoutRail(part result.Part) result.Part {
	part.Name = strings.Join(strings.Fields(strings.Replace(part.Name, part.Rail, "", 1)), " ")
	return part
}
