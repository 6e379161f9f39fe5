package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"

	"golang.org/x/perf/benchmath"
)

const confidence = 0.95

// summarise gives the median and an interval for it that assumes no distribution.
func summarise(values []float64) benchmath.Summary {
	return benchmath.AssumeNothing.Summary(benchmath.NewSample(slices.Clone(values), &benchmath.DefaultThresholds),
		confidence)
}

func (s samples) ratio() benchmath.Summary {
	ratios := make([]float64, len(s.Subject))
	for i := range ratios {
		ratios[i] = s.Subject[i] / s.Reference[i]
	}
	return summarise(ratios)
}

func hasInterval(s benchmath.Summary) bool { return !math.IsInf(s.Lo, 0) && !math.IsInf(s.Hi, 0) }

// judge goes by the median. A miss whose interval still reaches the target says so.
func (t target) judge(ratio benchmath.Summary) string {
	switch {
	case t.low <= ratio.Center && ratio.Center <= t.high:
		return "met"
	case hasInterval(ratio) && ratio.Hi >= t.low && ratio.Lo <= t.high:
		return "missed, within noise"
	}
	return "**missed**"
}

// figure has four significant digits and no exponent.
func figure(value float64) string {
	return strconv.FormatFloat(value, 'f', max(0, 3-int(math.Floor(math.Log10(value)))), 64)
}

// printTable returns the failures of rows that could not be measured. A missed target is no error.
func printTable(w io.Writer, rows []row, results []samples) (failures error) {
	fmt.Fprintln(w, "| Measure | stride | Against | Ratio (95% interval) | Target | |\n|---|--:|---|---|---|---|")
	for i, r := range rows {
		s := results[i]
		if s.Failure != "" {
			fmt.Fprintf(w, "| %s | | %s | | %s | **failed** |\n", r.title, r.against, r.target.text)
			failures = errors.Join(failures, fmt.Errorf("%s: %s", r.name, s.Failure))
			continue
		}
		against := r.against + ": " + figure(summarise(s.Reference).Center)
		if s.Perftest > 0 {
			against += " (perftest: " + figure(s.Perftest) + ")"
		}
		ratio := s.ratio()
		interval := "too few rounds"
		if hasInterval(ratio) {
			interval = figure(ratio.Lo) + " to " + figure(ratio.Hi)
		}
		fmt.Fprintf(
			w,
			"| %s | %s %s | %s | %s (%s) | %s | %s |\n",
			r.title,
			figure(summarise(s.Subject).Center),
			r.unit,
			against,
			figure(ratio.Center),
			interval,
			r.target.text,
			r.target.judge(ratio),
		)
	}
	return failures
}
