package result

import "math"

// GeometricMean is the one figure that stands for a point's repeats, in summaries, reports and
// comparisons alike. A repeat that delivered nothing has no logarithm, and is left out.
func GeometricMean(repeats []float64) float64 {
	var first, logSum, count float64
	for _, value := range repeats {
		if value <= 0 {
			continue
		}
		if count == 0 {
			first = value
		}
		// Ratios to the first keep equal repeats exact.
		logSum += math.Log(value / first)
		count++
	}
	if count == 0 {
		return 0
	}
	return first * math.Exp(logSum/count)
}
