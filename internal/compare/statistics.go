package compare

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"gonum.org/v1/gonum/mathext"
)

// alpha is the chance of a false alarm over a whole comparison, and 1 less an interval's confidence.
const alpha = 0.05

// MostRepeats bounds Point.RepeatsNeeded: it stands for that many or more.
const MostRepeats = 1000

// logMean is the mean of the logarithms of some samples, and how well it is known.
type logMean struct {
	mean float64
	// scatter is the variance of one sample, estimated with so many degrees of freedom.
	scatter, freedom float64
	count            float64
}

// logMeanOf leaves scatter at 0 for a single sample.
func logMeanOf(samples []float64) logMean {
	m := logMean{count: float64(len(samples)), freedom: float64(len(samples) - 1)}
	for _, sample := range samples {
		m.mean += math.Log(sample) / m.count
	}
	for _, sample := range samples {
		deviation := math.Log(sample) - m.mean
		m.scatter += deviation * deviation / max(1, m.freedom)
	}
	return m
}

// variance is that of the mean.
func (m logMean) variance() float64 {
	// The floor stands for rounding, so that equal repeats do not divide by zero.
	const floor = 1e-18
	return m.scatter/m.count + floor
}

// withDrift allows for hosts that drift, so that whole runs scatter more than their repeats explain.
// The mean's variance is then the given share of theirs.
func (m logMean) withDrift(runMeans []float64, share float64) logMean {
	drift := logMeanOf(runMeans)
	if len(runMeans) >= MinRepeats && drift.scatter*share > m.variance() {
		m.scatter = drift.scatter * share * m.count
		m.freedom = drift.freedom
	}
	return m
}

// grownTo is what m would be with at least so many samples of the same kind.
func (m logMean) grownTo(count int) logMean {
	m.count = max(m.count, float64(count))
	m.freedom = max(m.freedom, m.count-1)
	return m
}

// largestRatio keeps a change finite, which JSON needs.
const largestRatio = 1e12

// percent turns the logarithm of a ratio into a change.
func percent(logRatio float64) float64 { return 100 * (min(math.Exp(logRatio), largestRatio) - 1) }

// welch is Welch's two-sided t-test on logarithms, so that its interval is one of ratios.
type welch struct{ base, other logMean }

func (w welch) shift() float64 { return w.other.mean - w.base.mean }

func (w welch) standardError() float64 { return math.Sqrt(w.base.variance() + w.other.variance()) }

// freedom is the Welch-Satterthwaite estimate.
func (w welch) freedom() float64 {
	a := w.base.variance()
	b := w.other.variance()
	return (a + b) * (a + b) / (a*a/w.base.freedom + b*b/w.other.freedom)
}

// beyond is P(|T| > t) for Student's t: the incomplete beta function of freedom / (freedom + t²).
func beyond(t, freedom float64) float64 {
	return mathext.RegIncBeta(freedom/2, 0.5, freedom/(freedom+t*t))
}

// probability is the p-value. Three repeats often agree by luck, and against a side with many more,
// Welch's test then raises false alarms. So Student's, which pools the two scatters, must agree.
func (w welch) probability() float64 {
	freedom := w.base.freedom + w.other.freedom
	scatter := (w.base.freedom*w.base.scatter + w.other.freedom*w.other.scatter) / freedom
	pooled := w
	pooled.base.scatter = scatter
	pooled.other.scatter = scatter
	byWelch := beyond(w.shift()/w.standardError(), w.freedom())
	byStudent := beyond(w.shift()/pooled.standardError(), freedom)
	return max(byWelch, byStudent)
}

// critical is the t at which beyond gives level.
func critical(level, freedom float64) float64 {
	return math.Sqrt(freedom * (1/mathext.InvRegIncBeta(freedom/2, 0.5, level) - 1))
}

// interval is the confidence interval of the change.
func (w welch) interval() Interval {
	margin := critical(alpha, w.freedom()) * w.standardError()
	return Interval{percent(w.shift() - margin), percent(w.shift() + margin)}
}

// repeatsToTell is how many repeats on each side would tell the estimate from a change of so many
// percent, at the given level and four times out of five, if the noise stays as it is.
func (w welch) repeatsToTell(change, level float64) int {
	const fourInFive = 0.8416 // the normal distribution's 80th percentile
	distance := math.Abs(w.shift() - math.Log1p(change/100))
	least := max(MinRepeats, int(min(w.base.count, w.other.count))+1)
	if least >= MostRepeats {
		return MostRepeats
	}
	return least + sort.Search(MostRepeats-least, func(more int) bool {
		grown := welch{w.base.grownTo(least + more), w.other.grownTo(least + more)}
		t := distance/grown.standardError() - fourInFive
		return t > 0 && beyond(t, grown.freedom()) < level
	})
}

// holm adjusts p-values for their number, since among 20 unchanged points one will usually look changed.
func holm(probabilities []*float64) {
	slices.SortFunc(probabilities, func(a, b *float64) int { return cmp.Compare(*a, *b) })
	adjusted := 0.0
	for rank, probability := range probabilities {
		adjusted = max(adjusted, min(1, *probability*float64(len(probabilities)-rank)))
		*probability = adjusted
	}
}
