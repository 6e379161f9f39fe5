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
	if metric == Bandwidth {
		return -change
	}
	return change
}

// exceeds leaves room for rounding, so that 100 to 95 is within 5%.
func exceeds(change, limit float64) bool { return change > limit+1e-9 }

// jury gives the verdicts of one comparison.
type jury struct {
	Options
	// points and checks count the tests that had a chance to raise a false alarm.
	points, checks int
}

func judge(all []evidence, options Options) {
	j := jury{Options: options}
	var probabilities []*float64
	for _, e := range all {
		if e.point.PValue != nil {
			probabilities = append(probabilities, e.point.PValue)
		}
		for _, c := range e.checks {
			if c.testable {
				j.checks++
			}
		}
	}
	j.points = len(probabilities)
	holm(probabilities)
	for _, e := range all {
		j.judge(e)
		if options.Gate && e.point.Verdict == Unclear && !e.point.Passes {
			e.point.Verdict = Inconclusive
		}
	}
}

func (j jury) judge(e evidence) {
	point := e.point
	own := j.ownVerdict(point)
	worse, isWorse := gravest(e.checks, func(c check) bool { return c.worse(j.checks) })
	doubt, inDoubt := gravest(e.checks, check.doubtful)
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
		if inDoubt {
			note += "; " + doubt.String()
		}
		point.explain(FewRepeats, note)
		point.RepeatsNeeded = MinRepeats
	case inDoubt:
		point.explain(doubt.reason, doubt.String()+", which could be noise")
		point.RepeatsNeeded = doubt.repeatsNeeded(j.checks)
	case own == Unclear:
		j.weighNoise(e)
	default:
		point.Verdict = own
		point.Passes = true
	}
}

// ownVerdict goes by the point's pooled figure alone.
func (j jury) ownVerdict(point *Point) Verdict {
	if point.Interval == nil {
		return Unclear
	}
	change := *point.ChangePercent
	moved := *point.PValue < alpha && exceeds(math.Abs(change), j.ThresholdPercent)
	switch {
	case moved && loss(point.Metric, change) > 0:
		return Worse
	case moved:
		return Better
	case !exceeds(-point.Interval.Low, j.ThresholdPercent) && !exceeds(point.Interval.High, j.ThresholdPercent):
		return Same
	}
	return Unclear
}

// weighNoise says whether a point that noise left unclear passes, and what would settle it.
func (j jury) weighNoise(e evidence) {
	point := e.point
	limit := j.ThresholdPercent
	change := *point.ChangePercent
	worstLoss := max(loss(point.Metric, point.Interval.Low), loss(point.Metric, point.Interval.High))
	adjustedAlpha := alpha / float64(j.points)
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

// gravest returns the check with the greatest loss among those that fail.
func gravest(checks []check, fails func(check) bool) (worst check, found bool) {
	for _, c := range checks {
		if fails(c) && (!found || c.loss() > worst.loss()) {
			worst = c
			found = true
		}
	}
	return worst, found
}
