package diagnose

import (
	"cmp"
	"slices"

	"stride/internal/result"
	"stride/internal/spec"
)

// LimitsOnEachRail is Limits for a test of every rail. How many there are depends on the hosts, so
// a limit that is a rate holds for each rail and not for their total.
func LimitsOnEachRail(test spec.Spec, point *result.Point) []result.Check {
	checks := Limits(test, point)
	rates := map[string]spec.Rate{
		spec.MinBandwidth.Key(): spec.MinBandwidth.Of(test),
		spec.MinRate.Key():      spec.MinRate.Of(test),
	}
	rails := railPoints(point)
	for i, check := range checks {
		limit, isRate := rates[check.Limit]
		if !isRate || limit.Unit == spec.PercentOfCeiling || len(rails) == 0 {
			continue
		}
		var rulings []ruling
		for _, rail := range rails {
			rulings = append(rulings, minTotal(rail, limit).about(rail.Parts[0].Rail))
		}
		worst := gravest(rulings)
		if worst.verdict == result.Pass {
			worst.message = "the slowest rail, " + worst.message
		}
		checks[i] = worst.check(point, check.Limit)
	}
	return checks
}

// railPoints gives a point for each rail, the slowest first, as if it had run alone: over its own
// time under way, which a slower neighbour does not lengthen.
func railPoints(point *result.Point) []*result.Point {
	var rails []*result.Point
	for _, part := range point.Parts {
		if part.Rail == "" {
			return nil
		}
		i := slices.IndexFunc(rails, func(rail *result.Point) bool { return rail.Parts[0].Rail == part.Rail })
		if i < 0 {
			i = len(rails)
			rails = append(rails, &result.Point{SizeBytes: point.SizeBytes})
		}
		part.Traffic = result.Delivered(part.Messages, point.SizeBytes, part.ActiveSeconds)
		rails[i].Parts = append(rails[i].Parts, part)
	}
	for _, rail := range rails {
		addUp(rail)
	}
	slices.SortStableFunc(rails, func(a, b *result.Point) int { return cmp.Compare(a.BandwidthGbps, b.BandwidthGbps) })
	return rails
}

// addUp gives a point the total of its parts. Directions run at once, and paths take turns.
func addUp(point *result.Point) {
	paths := map[int]bool{}
	for _, part := range point.Parts {
		paths[part.UDPPort] = true
	}
	turns := float64(len(paths))
	for _, part := range point.Parts {
		point.BandwidthGbps += part.BandwidthGbps / turns
		point.MessagesPerSecond += part.MessagesPerSecond / turns
		point.CeilingGbps += part.CeilingGbps / turns
	}
}
