package compare

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mathext"

	"stride/internal/result"
)

// alpha is the chance of a false alarm over a whole comparison, and 1 less an interval's confidence.
const alpha = 0.05

// Bandwidth is the metric of every point that has no latency.
const Bandwidth = "bandwidth_gbps"

const latencyPrefix = "latency_ns."

// LatencyStatistics lists what latency can be compared by.
var LatencyStatistics = []string{"p50", "mean", "p99", "p999", "min", "max"}

// read is 0 where the point lacks the metric.
func read(point *result.Point, metric string) float64 {
	statistic, isLatency := strings.CutPrefix(metric, latencyPrefix)
	if !isLatency {
		return point.BandwidthGbps
	}
	if l := point.Latency; l != nil {
		return []float64{l.P50, l.Mean, l.P99, l.P999, l.Min, l.Max}[slices.Index(LatencyStatistics, statistic)]
	}
	return 0
}

func chooseMetric(statistic string, sides ...*series) string {
	metric := latencyPrefix + cmp.Or(statistic, "p50")
	for _, s := range sides {
		switch {
		case s == nil:
		case s.latencyKind == "":
			return Bandwidth
		case statistic == "" && len(s.samples(metric)) < len(s.points):
			metric = latencyPrefix + "mean"
		}
	}
	return metric
}

// samples holds one number for each repeat.
func (s *series) samples(metric string) []float64 {
	if s == nil {
		return nil
	}
	var values []float64
	for _, point := range s.points {
		if value := read(point, metric); value > 0 {
			values = append(values, value)
		}
	}
	return values
}

func estimate(samples []float64) *Estimate {
	switch len(samples) {
	case 0:
		return nil
	case 1:
		return &Estimate{samples[0], 1}
	}
	mean, _ := logMean(samples)
	return &Estimate{math.Exp(mean), len(samples)}
}

// logMean returns the mean of the logarithms of two or more samples, and that mean's variance.
func logMean(samples []float64) (mean, variance float64) {
	n := float64(len(samples))
	for _, sample := range samples {
		mean += math.Log(sample) / n
	}
	for _, sample := range samples {
		variance += math.Pow(math.Log(sample)-mean, 2) / (n - 1) / n
	}
	return mean, variance
}

// percent turns a ratio into a change. The cap keeps it finite, which JSON needs.
func percent(ratio float64) float64 { return 100 * (min(ratio, 1e12) - 1) }

// welch is Welch's two-sided t-test on the logarithms, so that its interval is one of ratios.
func welch(base, other []float64) (change Interval, probability float64) {
	// The floor stands for rounding, so that equal repeats do not divide by zero.
	const floor = 1e-18
	baseMean, baseVariance := logMean(base)
	otherMean, otherVariance := logMean(other)
	baseVariance, otherVariance = baseVariance+floor, otherVariance+floor
	shift, variance := otherMean-baseMean, baseVariance+otherVariance
	freedom := variance * variance / (baseVariance*baseVariance/float64(len(base)-1) + otherVariance*otherVariance/float64(len(other)-1))

	// For Student's t, P(|T| > t) is the incomplete beta function of freedom / (freedom + t²).
	critical := math.Sqrt(freedom * (1/mathext.InvRegIncBeta(freedom/2, 0.5, alpha) - 1))
	margin := critical * math.Sqrt(variance)
	probability = mathext.RegIncBeta(freedom/2, 0.5, freedom/(freedom+shift*shift/variance))
	return Interval{percent(math.Exp(shift - margin)), percent(math.Exp(shift + margin))}, probability
}

// judge gives verdicts to the points that have an interval. Holm's method adjusts their p-values,
// since among 20 unchanged points one will usually look changed.
func judge(points []Point, threshold float64) {
	var judged []*Point
	for i := range points {
		if points[i].Interval != nil && points[i].Verdict == Unclear {
			judged = append(judged, &points[i])
		}
	}
	slices.SortFunc(judged, func(a, b *Point) int { return cmp.Compare(*a.PValue, *b.PValue) })
	adjusted := 0.0
	for rank, point := range judged {
		adjusted = max(adjusted, min(1, *point.PValue*float64(len(judged)-rank)))
		point.PValue = new(adjusted)
		moved := adjusted < alpha && math.Abs(*point.ChangePercent) >= threshold
		switch {
		case moved && (*point.ChangePercent > 0) == (point.Metric == Bandwidth):
			point.Verdict = Better
		case moved:
			point.Verdict = Worse
		case point.Interval.Low > -threshold && point.Interval.High < threshold:
			point.Verdict = Same
		}
	}
}
