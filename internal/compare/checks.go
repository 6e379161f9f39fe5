package compare

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// checkAlpha is the chance that noise makes any check of a comparison worse. The points' own test
// errs to that side with half of alpha, so the two together stay under alpha.
const checkAlpha = 0.015

// tails are the percentiles that are checked beside a point's own figure. They are far noisier
// than that, so each has its own thresholds for a rise, in percent; see check.
var tails = []struct {
	statistic          string
	worseAt, suspectAt float64
}{
	{"p99", 25, 100},
	{"p999", 100, 900},
}

// check looks at what a point's pooled figure averages away: its tail, one of its parts, or its
// newest run. It can keep the point from passing, and never helps it to.
type check struct {
	reason Reason
	// subject is such as "p99" or "the newest run (1a2b3c4d)".
	subject string
	metric  string
	test    welch
	// testable is set where the noise of both sides is known.
	testable bool
	// A loss of worseAt percent is worse if it is significant. One of suspectAt does not pass even if it is not.
	worseAt, suspectAt float64
}

func (c check) loss() float64 { return loss(c.metric, percent(c.test.shift())) }

// worse applies Bonferroni's correction for the count of checks to a one-sided test.
func (c check) worse(count int) bool {
	if !c.testable || !exceeds(c.loss(), c.worseAt) {
		return false
	}
	oneSided := c.test.probability() / 2
	return oneSided*float64(count) < checkAlpha
}

func (c check) suspect() bool { return exceeds(c.loss(), c.suspectAt) }

func (c check) repeatsNeeded(count int) int {
	if !c.testable {
		return MinRepeats
	}
	return c.test.repeatsToTell(0, 2*checkAlpha/float64(count))
}

func (c check) String() string {
	return fmt.Sprintf("%s changed by %+.1f%%", c.subject, percent(c.test.shift()))
}

// checks lists the checks of a point whose two sides have the metric.
func (p pair) checks(metric string, options Options) []check {
	limit := options.ThresholdPercent
	base := p.base.samples(metric)
	other := p.other.samples(metric)
	var all []check
	if other.runs() > 1 {
		all = append(all, newestRunCheck(metric, base, other).heldTo(limit))
	}
	if base.runs() > 1 {
		all = append(all, newestBaselineCheck(metric, base, other, limit))
	}

	for _, c := range partChecks(metric, p.base.partSamples(metric), p.other.partSamples(metric)) {
		all = append(all, c.heldTo(limit))
	}
	for _, c := range partChecks(Bandwidth, p.base.hostSamples(), p.other.hostSamples()) {
		// Among hundreds of hosts, noise alone takes some past the limit.
		c.worseAt = limit
		c.suspectAt = intervalFactor * limit
		all = append(all, c)
	}

	if options.Latency != "" {
		return all // the user chose the one statistic that matters
	}
	for _, tail := range tails {
		metric := latencyPrefix + tail.statistic
		name := strings.Replace(tail.statistic, "p999", "p99.9", 1)
		for _, c := range figureChecks(Tail, name, metric, p.base.samples(metric), p.other.samples(metric)) {
			c.worseAt = max(tail.worseAt, intervalFactor*limit)
			c.suspectAt = max(tail.suspectAt, intervalFactor*limit)
			all = append(all, c)
		}
	}
	return all
}

// heldTo gives the check the point's own limit. With too few repeats, noise alone often passes that limit, so
// the check then needs a larger loss to be suspect.
func (c check) heldTo(limit float64) check {
	c.worseAt = limit
	c.suspectAt = limit
	if min(c.test.base.count, c.test.other.count) < MinRepeats {
		c.suspectAt = intervalFactor * limit
	}
	return c
}

// partChecks checks each part that both sides have.
func partChecks(metric string, base, other namedSamples) []check {
	var all []check
	for _, name := range slices.Sorted(maps.Keys(other)) {
		all = append(all, figureChecks(Part, name, metric, base[name], other[name])...)
	}
	return all
}

// figureChecks checks a figure over all of the candidate's runs, and in the newest alone.
func figureChecks(reason Reason, name, metric string, base, other *samples) []check {
	if base == nil || base.runs() == 0 || other.runs() == 0 {
		return nil
	}
	all := []check{{
		reason:   reason,
		subject:  name,
		metric:   metric,
		test:     welch{base.logMean(), other.logMean()},
		testable: min(len(base.values), len(other.values)) >= MinRepeats,
	}}
	if other.runs() > 1 {
		newest := newestRunCheck(metric, base, other)
		newest.reason = reason
		newest.subject = name + " in " + newest.subject
		all = append(all, newest)
	}
	return all
}

// newestRunCheck sets the candidate's newest run alone against the baseline.
func newestRunCheck(metric string, base, other *samples) check {
	newest, noiseKnown := newestRunMean(other)
	earlierRuns := append(base.runMeans(), other.runMeans()[:other.runs()-1]...)
	// The change takes in the drift of this one run, and a share of that of each of the baseline's.
	newest = newest.withDrift(earlierRuns, 1+1/float64(base.runs()))
	return check{
		reason:   NewestRun,
		subject:  fmt.Sprintf("the newest run (%.8s)", other.newest.ID),
		metric:   metric,
		test:     welch{base.logMean(), newest},
		testable: noiseKnown && len(base.values) >= MinRepeats,
	}
}

// newestBaselineCheck sets the two newest runs against each other, since stale runs under the
// baseline's label may pull it down. Two single runs are too little evidence for the verdict worse.
func newestBaselineCheck(metric string, base, other *samples, limit float64) check {
	c := check{
		reason:    NewestRun,
		subject:   fmt.Sprintf("against the baseline's newest run (%.8s), it", base.newest.ID),
		metric:    metric,
		suspectAt: intervalFactor * limit,
		test:      welch{logMeanOf(base.ofNewest()), logMeanOf(other.ofNewest())},
	}
	wholeAgainstNewest := welch{c.test.base, base.logMean()}
	pulledDown := exceeds(loss(metric, percent(wholeAgainstNewest.shift())), limit)
	if pulledDown {
		return c.heldTo(limit)
	}
	return c
}

// newestRunMean takes the run's noise from its own repeats or, if they are too few, from the earlier ones.
func newestRunMean(all *samples) (newest logMean, noiseKnown bool) {
	own := all.ofNewest()
	newest = logMeanOf(own)
	if len(own) < MinRepeats {
		earlier := logMeanOf(all.values[:len(all.values)-len(own)])
		if earlier.count < 2 {
			return newest, false
		}
		newest.scatter = earlier.scatter
		newest.freedom = earlier.freedom
	}
	return newest, true
}
