package compare

import (
	"fmt"
	"math"
)

// intervalFactor is how many times the threshold a passing point's interval must rule out.
const intervalFactor = 3

// evidence is what a point that could be compared is judged by.
type evidence struct {
	point *Point
	// test holds only if the point has an interval.
	test   welch
	checks []check
	// cutShort says why the repeats cannot pass, whatever they show.
	cutShort string
}

// loss is a change in percent, counted so that more is worse.
func loss(metric string, change float64) float64 {
	if metric == Bandwidth || metric == BusBandwidth {
		return -change
	}
	return change
}

// exceeds leaves room for rounding, so that 100 to 95 is within 5%.
func exceeds(change, limit float64) bool { return change > limit+1e-9 }

// criteria hold for all the verdicts of one comparison.
type criteria struct {
	Options
	// points and checks count the tests that had a chance to raise a false alarm.
	points, checks int
}

// judge gives every point its verdict, allowing for how many tests there are.
func judge(all []evidence, options Options) {
	rules := criteria{Options: options}
	var probabilities []*float64
	for _, e := range all {
		if e.point.PValue != nil {
			probabilities = append(probabilities, e.point.PValue)
		}
		for _, c := range e.checks {
			if c.testable {
				rules.checks++
			}
		}
	}
	rules.points = len(probabilities)
	holm(probabilities)
	for _, e := range all {
		rules.decide(e)
		if options.Gate && e.point.Verdict == Unclear && !e.point.Passes {
			e.point.Verdict = Inconclusive
		}
	}
}

// decide gives one point its verdict. The most serious cause is tested first.
func (rules criteria) decide(e evidence) {
	point := e.point
	own := rules.ownVerdict(point)
	worse, isWorse := worstOf(e.checks, func(c check) bool { return c.worse(rules.checks) })
	suspect, isSuspect := worstOf(e.checks, check.suspect)
	switch {
	case own == Worse:
		point.Verdict = Worse
	case isWorse:
		point.Verdict = Worse
		point.explain(worse.reason, worse.String())
	case e.cutShort != "":
		point.explain(CutShort, e.cutShort)
	case point.Interval == nil:
		note := fmt.Sprintf("too few repeats; each side needs %d", MinRepeats)
		if isSuspect {
			note += "; " + suspect.String()
		}
		point.explain(FewRepeats, note)
		point.RepeatsNeeded = MinRepeats
	case isSuspect:
		point.explain(suspect.reason, suspect.String()+", which could be noise")
		point.RepeatsNeeded = suspect.repeatsNeeded(rules.checks)
	case own == Unclear:
		rules.judgeNoisy(e)
	default:
		point.Verdict = own
		point.Passes = true
	}
}

// ownVerdict goes by the point's pooled figure alone.
func (rules criteria) ownVerdict(point *Point) Verdict {
	if point.Interval == nil {
		return Unclear
	}
	change := *point.ChangePercent
	moved := *point.PValue < alpha && exceeds(math.Abs(change), rules.ThresholdPercent)
	switch {
	case moved && loss(point.Metric, change) > 0:
		return Worse
	case moved:
		return Better
	case !exceeds(-point.Interval.Low, rules.ThresholdPercent) && !exceeds(point.Interval.High, rules.ThresholdPercent):
		return Same
	}
	return Unclear
}

// judgeNoisy says whether a point that noise left unclear passes, and what would settle it.
func (rules criteria) judgeNoisy(e evidence) {
	point := e.point
	limit := rules.ThresholdPercent
	change := *point.ChangePercent
	worstLoss := max(loss(point.Metric, point.Interval.Low), loss(point.Metric, point.Interval.High))
	adjustedAlpha := alpha / float64(rules.points)
	switch {
	case exceeds(loss(point.Metric, change), limit):
		point.explain(Noise, fmt.Sprintf("worse by more than %.4g%%, but that could be noise", limit))
		point.RepeatsNeeded = e.test.repeatsToTell(0, adjustedAlpha)
	case worstLoss >= intervalFactor*limit:
		point.explain(Noise, fmt.Sprintf("too noisy to rule out that it is %.4g%% worse", intervalFactor*limit))
		point.RepeatsNeeded = e.test.repeatsToTell(loss(point.Metric, intervalFactor*limit), alpha)
	case exceeds(math.Abs(change), limit):
		point.explain(Noise, fmt.Sprintf("better by more than %.4g%%, but that could be noise", limit))
		point.RepeatsNeeded = e.test.repeatsToTell(0, adjustedAlpha)
		point.Passes = true
	default:
		point.explain(Noise, fmt.Sprintf("within %.4g%%, but the interval reaches past that", limit))
		point.RepeatsNeeded = e.test.repeatsToTell(math.Copysign(limit, change), alpha)
		point.Passes = true
	}
}

// worstOf returns the check with the greatest loss among those that fail.
func worstOf(checks []check, fails func(check) bool) (worst check, found bool) {
	for _, c := range checks {
		if fails(c) && (!found || c.loss() > worst.loss()) {
			worst = c
			found = true
		}
	}
	return worst, found
}
