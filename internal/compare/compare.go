// Package compare tells what changed between runs. docs/compare.md gives the method. It does no I/O:
// the store reads the runs, and the report packages show the Comparison.
//
// Sides gathers the repeats of each point into a series (series.go), pairs the baseline's series with
// the candidate's (lineup.go), and tests each pair (statistics.go, checks.go) for a verdict (verdict.go).
// Two scans are compared port by port and fault by fault instead (scan.go).
package compare

import (
	"cmp"
	"fmt"
	"slices"

	"stride/internal/result"
	"stride/internal/spec"
)

// Schema names the version of a Comparison's JSON.
const Schema = "stride.comparison/1"

// MinRepeats is how many repeats each side needs before a point is judged.
const MinRepeats = 3

// Side is one or more runs, oldest first, whose repeats are pooled.
type Side struct {
	Name string
	Runs []*result.Run
}

// Options shape a comparison.
type Options struct {
	// ThresholdPercent is the smallest change that matters.
	ThresholdPercent float64
	// Gate is set where the exit code rests on the comparison.
	// An unclear point that does not pass is then inconclusive.
	Gate bool
	// Latency is one of LatencyStatistics. Empty means p50, or the mean where a repeat has no p50,
	// with a check of the tail.
	Latency string
	// Ignore lists options that may differ between points that line up.
	Ignore []*spec.Option
}

// Verdict is what became of a point.
type Verdict string

// The verdicts. The last three are for points that could not be set against each other.
const (
	Better       Verdict = "better"
	Worse        Verdict = "worse"
	Same         Verdict = "same"
	Unclear      Verdict = "unclear"
	Inconclusive Verdict = "inconclusive"
	Missing      Verdict = "missing"
	Failed       Verdict = "failed"
	Refused      Verdict = "refused"
)

// Reason says in a word why a point is unclear or inconclusive, or worse although its own figure is not.
type Reason string

// The reasons.
const (
	Noise      Reason = "noise"
	FewRepeats Reason = "repeats"
	CutShort   Reason = "cut-short"
	NewestRun  Reason = "newest-run"
	Tail       Reason = "tail"
	Part       Reason = "part"
)

// Comparison sets each of the later sides against the first.
type Comparison struct {
	Schema           string       `json:"schema"`
	ThresholdPercent float64      `json:"threshold_percent"`
	Sides            []SideRecord `json:"sides"`
	Points           []Point      `json:"points"`
	Differences      []Difference `json:"differences"`
	Problems         []Problem    `json:"problems"`
	// Scans is present for the sides whose newest run is a scan, as the baseline's is.
	Scans []ScanChange `json:"scans,omitempty"`
	// Passes is set if there are points or scans, all of them pass, and there is no problem.
	Passes bool `json:"passes"`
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
	// Swept holds the values of a test that is part of a sweep.
	Swept spec.Swept `json:"swept,omitempty"`
	// Variant is what sets the point apart from others of the same test and size.
	Variant string `json:"variant,omitempty"`
	// Side is the index of the other side, from 1.
	Side int `json:"side"`
	// Metric is Bandwidth, BusBandwidth, Completion, or "latency_ns." and a statistic.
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
	Passes  bool     `json:"passes"`
	Reason  Reason   `json:"reason,omitempty"`
	Note    string   `json:"note,omitempty"`
	// RepeatsNeeded is about how many repeats on each side would settle the point.
	RepeatsNeeded int `json:"repeats_needed,omitempty"`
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

// Compared reports whether both sides measured the same thing.
func (p Point) Compared() bool { return p.ChangePercent != nil }

// ComparedAny reports whether any point or port is on both sides.
func (c *Comparison) ComparedAny() bool {
	inBoth := func(port PortChange) bool { return port.Baseline != nil && port.Candidate != nil }
	return slices.ContainsFunc(c.Points, Point.Compared) ||
		slices.ContainsFunc(c.Scans, func(scan ScanChange) bool { return slices.ContainsFunc(scan.Ports, inBoth) })
}

func (p *Point) explain(reason Reason, note string) {
	p.Reason = reason
	p.Note = note
}

// Sides compares two or more sides.
func Sides(sides []Side, options Options) *Comparison {
	c := &Comparison{
		Schema: Schema, ThresholdPercent: options.ThresholdPercent,
		Points: []Point{}, Differences: []Difference{}, Problems: []Problem{},
	}
	for _, side := range sides {
		record := SideRecord{Name: side.Name, Runs: make([]string, len(side.Runs))}
		for i, run := range side.Runs {
			record.Runs[i] = run.ID
		}
		c.Sides = append(c.Sides, record)
	}
	var points []*Point
	var toJudge []evidence
	all := gather(sides, options.Ignore)
	for side := 1; side < len(sides); side++ {
		pairs := lineUp(all[0], all[side])
		c.Differences = append(c.Differences, differences(sides[0], sides[side], pairs, side)...)
		c.Problems = append(c.Problems, problems(sides[0], sides[side], side)...)
		if scan := compareScans(sides[0], sides[side], options); scan != nil {
			scan.Side = side
			c.Scans = append(c.Scans, *scan)
			pairs = slices.DeleteFunc(pairs, func(p pair) bool { return !p.keepsScanPoint() })
		}
		for i, variant := range variants(pairs) {
			point := pairs[i].point(options.Latency, sides[0], sides[side])
			point.Side = side
			point.Variant = variant
			points = append(points, point)
			if point.Verdict == Unclear {
				toJudge = append(toJudge, pairs[i].evidence(point, options))
			}
		}
	}
	judge(toJudge, options)
	c.Passes = len(points)+len(c.Scans) > 0 && len(c.Problems) == 0
	for _, scan := range c.Scans {
		c.Passes = c.Passes && scan.Passes
	}
	for _, point := range points {
		c.Points = append(c.Points, *point)
		c.Passes = c.Passes && point.Passes
	}
	return c
}

// point measures the change. Its verdict stays Unclear until judge, which needs the number of points, decides it.
func (p pair) point(statistic string, baseSide, otherSide Side) *Point {
	either := p.either()
	metric := chooseMetric(statistic, p.base, p.other)
	point := &Point{Test: either.test.Name, SizeBytes: either.size, Metric: metric, LatencyKind: either.latencyKind}
	point.Swept = either.test.Swept
	base := p.base.samples(metric)
	other := p.other.samples(metric)
	point.Baseline = base.estimate()
	point.Candidate = other.estimate()
	point.Verdict, point.Note = p.mismatch(baseSide.Name, otherSide.Name)
	switch {
	case point.Verdict == Refused && p.base.latencyKind != p.other.latencyKind:
		point.LatencyKind = ""
	case point.Verdict != "":
		// There is no change to measure.
	case point.Baseline == nil || point.Candidate == nil:
		point.Verdict = Missing
		point.Note = "a side has no " + metric
	default:
		point.Verdict = Unclear
		test := welch{base.logMean(), other.logMean()}
		point.ChangePercent = new(percent(test.shift()))
		if min(len(base.values), len(other.values)) >= MinRepeats {
			point.Interval = new(test.interval())
			point.PValue = new(test.probability())
		}
	}
	failure := cmp.Or(p.base.failureAsBaseline().in(baseSide), p.other.failureAsCandidate().in(otherSide))
	if failure != "" {
		point.Verdict = Failed
		point.Note = failure
	}
	return point
}

// mismatch says why two series cannot be set against each other, or nothing if they can.
func (p pair) mismatch(baseName, otherName string) (Verdict, string) {
	switch {
	case p.base == nil:
		return Missing, p.other.onlyIn(otherName)
	case p.other == nil:
		return Missing, p.base.onlyIn(baseName)
	case p.base.mixesRails != p.other.mixesRails:
		return Refused, "a collective by rail cannot be set against one of stride 0.1.0, " +
			"which mixed the rails; measure that side again"
	case p.base.latencyKind != p.other.latencyKind:
		return Refused, fmt.Sprintf("%s latency cannot be set against %s", p.base.latencyKind, p.other.latencyKind)
	case p.base.verified != p.other.verified:
		return Refused, "a --verify run cannot be set against a plain one"
	case p.base.onGPU != p.other.onGPU:
		return Refused, "GPU memory is set against host memory only with --ignore gpu"
	case p.base.dataDirect != p.other.dataDirect:
		const without = "without Data Direct"
		return Refused, fmt.Sprintf("a run %s is set against one %s only with --ignore gpu-via",
			cmp.Or(p.other.dataDirect, without), cmp.Or(p.base.dataDirect, without))
	}
	return "", ""
}

func (s *series) onlyIn(side string) string {
	if s.mixesRails {
		return "only in " + side + ", from stride 0.1.0, which did not lay collectives out by rail"
	}
	if s.traffic != "" {
		return fmt.Sprintf("only in %s, with %.200s", side, s.traffic)
	}
	return "only in " + side
}

func (p pair) evidence(point *Point, options Options) evidence {
	e := evidence{point: point, checks: p.checks(point.Metric, options)}
	e.test = welch{p.base.samples(point.Metric).logMean(), p.other.samples(point.Metric).logMean()}
	switch {
	case p.other.cutShort != nil:
		e.cutShort = fmt.Sprintf("run %.8s did not finish; run it again", p.other.cutShort.ID)
	case len(p.base.whole) == 0:
		e.cutShort = "no repeat of the baseline ran to its end; run it again"
	}
	return e
}
