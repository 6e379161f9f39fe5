package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"stride/internal/result"
	"stride/internal/spec"
)

// pointNotes says what the rows of one test leave out. points must not be empty.
func pointNotes(points []*result.Point, units Units) []string {
	if points[len(points)-1].Fabric != nil {
		return fabricNotes(points, units)
	}
	var notes []string
	first := points[0]
	differs := func(p *result.Point) bool { return p.SizeBytes != first.SizeBytes || p.Test != first.Test }
	sweep := slices.ContainsFunc(points, differs)
	byBandwidth := func(a, b *result.Point) int { return cmp.Compare(a.BandwidthGbps, b.BandwidthGbps) }
	peak := slices.MaxFunc(points, byBandwidth)
	unit := units.Bandwidth()
	if sweep && peak.BandwidthGbps > 0 {
		notes = append(notes, fmt.Sprintf("Peak: %s at %s.", unit.Show(peak.BandwidthGbps), pointName(peak)))
	}
	if percent, known := share(peak); known {
		ceiling := joined(", set by ", unit.Show(peak.CeilingGbps), peak.CeilingBound)
		notes = append(notes, fmt.Sprintf("Reached %s of the ceiling of %s.", showShare(percent), ceiling))
	}
	if peak.BestInterval != nil && peak.WorstInterval != nil && *peak.BestInterval != *peak.WorstInterval {
		lead := "Intervals"
		if len(points) > 1 {
			lead += " of the fastest point"
		}
		notes = append(notes, fmt.Sprintf("%s: best %s at %s, worst %s at %s.", lead,
			unit.Show(peak.BestInterval.BandwidthGbps), elapsed(peak.BestInterval.Start),
			unit.Show(peak.WorstInterval.BandwidthGbps), elapsed(peak.WorstInterval.Start)))
	}
	if !sweep && len(points) > 1 {
		notes = append(notes, repeatNote(points, units))
	}
	if latency := first.Latency; latency != nil {
		note := "Latency: " + latency.Kind
		switch latency.Kind {
		case spec.ToCompletion:
			note += ", from post to local completion; not comparable with round trips"
		case result.StorageIO:
			note += ", one read or write call"
		}
		notes = append(notes, note+".")
	}
	notes = append(notes, paceNote(points, unit), lossNote(points), cpuNote(peak, len(points) > 1), partialNote(points))
	notes = append(notes, warmUpNote(points), idleNote(points[len(points)-1], units.Latency()))
	if first.Verified {
		notes = append(notes, "Verified: every byte was checked, which costs speed.")
	}
	return slices.DeleteFunc(notes, func(note string) bool { return note == "" })
}

func repeatNote(points []*result.Point, units Units) string {
	var values []float64
	for _, point := range points {
		if !point.Partial {
			values = append(values, headlineValue(point))
		}
	}
	if len(values) < 2 {
		return ""
	}
	unit := headlineUnit(points[0], units)
	mean := unit.Show(result.GeometricMean(values))
	low := unit.figure(unit.Of(slices.Min(values)))
	high := unit.Show(slices.Max(values))
	return fmt.Sprintf("Repeats: geometric mean %s of %d, from %s to %s.", mean, len(values), low, high)
}

// paceNote sets asked against achieved, for the point that came off worst.
func paceNote(points []*result.Point, unit Unit) string {
	paceOf := func(point *result.Point) *result.Pace { return row{point: point}.pace() }
	paced := slices.DeleteFunc(slices.Clone(points), func(point *result.Point) bool { return paceOf(point) == nil })
	if len(paced) == 0 {
		return ""
	}
	worst := slices.MinFunc(paced, func(a, b *result.Point) int {
		return cmp.Compare(paceOf(a).AchievedPercent, paceOf(b).AchievedPercent)
	})
	pace := paceOf(worst)
	asked := pace.AskedGbps
	if asked == 0 {
		asked = pace.AskedMessagesPerSecond
		unit = Unit{Name: "msg/s", base: 1}
	}
	lead := "Paced"
	if worst.Pace == nil {
		lead = "Paced load"
	}
	if len(paced) > 1 {
		lead += ", at worst (" + pointName(worst) + ")"
	}
	return fmt.Sprintf("%s: asked for %s, achieved %s (%s).",
		lead, unit.Show(asked), unit.Show(asked*pace.AchievedPercent/100), showShare(pace.AchievedPercent))
}

// idleNote sets a probe's percentiles under load against those that it had alone.
func idleNote(point *result.Point, unit Unit) string {
	if point.Idle == nil || point.Latency == nil {
		return ""
	}
	percents := []float64{50, 99, 99.9}
	for _, asked := range point.Latency.Percentiles {
		percents = append(percents, asked.Percent)
	}
	slices.Sort(percents)
	var words []string
	for _, percent := range slices.Compact(percents) {
		idle := point.Idle.At(percent)
		loaded := point.Latency.At(percent)
		if idle > 0 && loaded > 0 {
			words = append(words, fmt.Sprintf("p%s %s against %s (%s times)",
				spec.FormatPercentile(percent), unit.Show(idle), unit.Show(loaded), brief(loaded/idle)))
		}
	}
	if words == nil {
		return ""
	}
	return "Idle against loaded: " + strings.Join(words, ", ") + "."
}

func lossNote(points []*result.Point) string {
	var lost, sent uint64
	for _, point := range points {
		lost += orZero(point.Lost)
		sent += point.Messages + orZero(point.Lost)
	}
	if lost == 0 {
		return ""
	}
	return fmt.Sprintf("Loss: %d of %d messages (%s%%).", lost, sent, brief(100*float64(lost)/float64(sent)))
}

func cpuNote(point *result.Point, oneOfMany bool) string {
	var ends []string
	for _, role := range []string{"client", "server"} {
		if percent, known := (row{point: point}).cpu(role); known {
			ends = append(ends, fmt.Sprintf("%s %.0f%%", role, percent))
		}
	}
	if ends == nil {
		return ""
	}
	note := "CPU: " + strings.Join(ends, ", ") + " of one core"
	if oneOfMany {
		note += " at " + pointName(point)
	}
	return note + "."
}

func partialNote(points []*result.Point) string {
	var names []string
	for _, point := range points {
		if point.Partial {
			names = appendNew(names, pointName(point))
		}
	}
	if names == nil {
		return ""
	}
	return "Partial: the point at " + strings.Join(names, ", ") + " was stopped early."
}

// warmUpNote tells of the longest warm-up, where the rate was not steady from the start.
func warmUpNote(points []*result.Point) string {
	const usualSeconds = 0.25
	watched := slices.DeleteFunc(slices.Clone(points), func(point *result.Point) bool {
		return point.WarmUp == nil || point.WarmUp.Settled == nil
	})
	var longest result.WarmUp
	for _, point := range watched {
		if point.WarmUp.Seconds > longest.Seconds {
			longest = *point.WarmUp
		}
	}
	switch {
	case longest.Settled != nil && !*longest.Settled:
		return fmt.Sprintf("Warm-up: the rate was still changing after %.2g s.", longest.Seconds)
	case longest.Seconds > usualSeconds:
		return fmt.Sprintf("Warm-up: the rate was steady after %.2g s.", longest.Seconds)
	}
	return ""
}
