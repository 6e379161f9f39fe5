// Package compare tells what changed between runs. docs/history.md gives the method.
package compare

import (
	"fmt"
	"slices"

	"stride/internal/result"
	"stride/internal/spec"
)

// Schema names the version of a Comparison's JSON.
const Schema = "stride.comparison/1"

// MinRepeats is how many repeats each side needs before a point is judged.
const MinRepeats = 3

// Side is a set of runs whose repeats are pooled.
type Side struct {
	Name string
	Runs []*result.Run
}

// Options shape a comparison.
type Options struct {
	// ThresholdPercent is the smallest change that matters.
	ThresholdPercent float64
	// Latency is one of LatencyStatistics. Empty means p50, or the mean where a repeat has no p50.
	Latency string
	// Ignore lists options that may differ between points that line up.
	Ignore []*spec.Option
}

// Verdict is what became of a point.
type Verdict string

// The verdicts. The last three are for points that could not be set against each other.
const (
	Better  Verdict = "better"
	Worse   Verdict = "worse"
	Same    Verdict = "same"
	Unclear Verdict = "unclear"
	Missing Verdict = "missing"
	Failed  Verdict = "failed"
	Refused Verdict = "refused"
)

// Comparison sets each of the later sides against the first.
type Comparison struct {
	Schema           string       `json:"schema"`
	ThresholdPercent float64      `json:"threshold_percent"`
	Sides            []SideRecord `json:"sides"`
	Points           []Point      `json:"points"`
	Differences      []Difference `json:"differences"`
}

// SideRecord names a side's runs by id.
type SideRecord struct {
	Name string   `json:"name"`
	Runs []string `json:"runs"`
}

// Point is one size of one test, on the baseline and on one other side.
type Point struct {
	Test      string `json:"test"`
	SizeBytes uint64 `json:"size_bytes"`
	// Side is the index of the other side, from 1.
	Side int `json:"side"`
	// Metric is Bandwidth, or "latency_ns." and a statistic.
	Metric      string    `json:"metric"`
	LatencyKind string    `json:"latency_kind,omitempty"`
	Baseline    *Estimate `json:"baseline,omitempty"`
	Candidate   *Estimate `json:"candidate,omitempty"`
	// ChangePercent is from the baseline to the candidate, and Interval its 95% confidence interval.
	ChangePercent *float64  `json:"change_percent,omitempty"`
	Interval      *Interval `json:"interval_percent,omitempty"`
	// PValue is adjusted for the number of points that were judged.
	PValue  *float64 `json:"p_value,omitempty"`
	Verdict Verdict  `json:"verdict"`
	Note    string   `json:"note,omitempty"`
}

// Estimate is the geometric mean of a point's repeats.
type Estimate struct {
	Value   float64 `json:"value"`
	Repeats int     `json:"repeats"`
}

// Interval is a range of changes.
type Interval struct {
	Low  float64 `json:"low"`
	High float64 `json:"high"`
}

// Passes reports whether the point had enough repeats on both sides, and showed no regression.
func (p Point) Passes() bool { return p.Interval != nil && p.Verdict != Worse && p.Verdict != Failed }

// Compared reports whether both sides measured the same thing.
func (p Point) Compared() bool { return p.ChangePercent != nil }

// Sides compares two or more sides.
func Sides(sides []Side, options Options) *Comparison {
	c := &Comparison{Schema: Schema, ThresholdPercent: options.ThresholdPercent, Points: []Point{}, Differences: []Difference{}}
	all := gather(sides, options.Ignore)
	for i, side := range sides {
		record := SideRecord{Name: side.Name, Runs: []string{}}
		for _, run := range side.Runs {
			record.Runs = append(record.Runs, run.ID)
		}
		c.Sides = append(c.Sides, record)
		if i == 0 {
			continue
		}
		linedUp := lineUp(all[0], all[i])
		for _, p := range linedUp {
			point := p.point(options.Latency, sides[0].Name, side.Name)
			point.Side = i
			c.Points = append(c.Points, point)
		}
		c.Differences = append(c.Differences, differences(sides[0], side, linedUp, i)...)
	}
	judge(c.Points, options.ThresholdPercent)
	return c
}

// SameRuns tells of each side that shares runs with the first, which makes the two look more alike than they are.
func SameRuns(sides []Side) (warnings []string) {
	baseline := map[string]bool{}
	for _, run := range sides[0].Runs {
		baseline[run.ID] = true
	}
	for _, side := range sides[1:] {
		if i := slices.IndexFunc(side.Runs, func(run *result.Run) bool { return baseline[run.ID] }); i >= 0 {
			warnings = append(warnings, fmt.Sprintf("run %.8s is in both %s and %s, so it is set against itself", side.Runs[i].ID, sides[0].Name, side.Name))
		}
	}
	return warnings
}

// point measures the change. judge gives the verdict later, once the number of points is known.
func (p pair) point(statistic, baseName, otherName string) Point {
	either := p.base
	if either == nil {
		either = p.other
	}
	metric := chooseMetric(statistic, p.base, p.other)
	point := Point{Test: either.test.Name, SizeBytes: either.size, Metric: metric, LatencyKind: either.latencyKind, Verdict: Unclear}
	base, other := p.base.samples(metric), p.other.samples(metric)
	point.Baseline, point.Candidate = estimate(base), estimate(other)
	switch {
	case p.base == nil:
		point.Verdict, point.Note = Missing, "only in "+otherName
	case p.other == nil:
		point.Verdict, point.Note = Missing, "only in "+baseName
	case p.base.latencyKind != p.other.latencyKind:
		point.Verdict, point.LatencyKind = Refused, ""
		point.Note = fmt.Sprintf("%s latency cannot be set against %s", p.base.latencyKind, p.other.latencyKind)
		return point
	case p.base.verified != p.other.verified:
		point.Verdict, point.Note = Refused, "a --verify run cannot be set against a plain one"
		return point
	case p.base.onGPU != p.other.onGPU:
		point.Verdict, point.Note = Refused, "GPU memory is set against host memory only with --ignore gpu"
	case len(base) == 0 || len(other) == 0:
		point.Verdict, point.Note = Missing, "a side has no "+metric
	case min(len(base), len(other)) < MinRepeats:
		point.ChangePercent = new(percent(point.Candidate.Value / point.Baseline.Value))
		point.Note = fmt.Sprintf("too few repeats; each side needs %d", MinRepeats)
	default:
		point.ChangePercent = new(percent(point.Candidate.Value / point.Baseline.Value))
		interval, probability := welch(base, other)
		point.Interval, point.PValue = &interval, &probability
	}
	names := []string{baseName, otherName}
	sides := []*series{p.base, p.other}
	if i := slices.IndexFunc(sides, func(s *series) bool { return s != nil && s.failure != "" }); i >= 0 {
		point.Verdict, point.Note = Failed, "in "+names[i]+": "+sides[i].failure
	}
	return point
}
