package compare

import (
	"slices"
	"strings"

	"stride/internal/result"
	"stride/internal/spec"
)

// Split makes a side of each set of a run's tests, named after its value of an option. Tests lose
// that value from their names, so that they line up where only a name tells them apart.
func Split(run *result.Run, option *spec.Option, values []string, tests [][]string) []Side {
	points := pointsByTest(run)
	sides := make([]Side, len(values))
	for i, value := range values {
		part := &result.Run{ID: run.ID}
		for _, test := range run.Tests {
			if !slices.Contains(tests[i], test.Name) {
				continue
			}
			name := strings.Replace(test.Name, " "+option.Key()+"="+value, "", 1)
			for _, point := range points[test.Name] {
				part.Points = append(part.Points, *point)
				part.Points[len(part.Points)-1].Test = name
			}
			test.Name = name
			part.Tests = append(part.Tests, test)
		}
		sides[i] = Side{option.Key() + " " + value, []*result.Run{part}}
	}
	return sides
}

// Spread is how a point's repeats fell.
type Spread struct {
	Test                    string
	SizeBytes               uint64
	Metric                  string
	Repeats                 int
	Lowest, Median, Highest float64
}

// Spreads gives the spread of each point of a run that has a number.
func Spreads(run *result.Run) []Spread {
	var spreads []Spread
	for _, s := range gather([]Side{{Runs: []*result.Run{run}}}, nil)[0] {
		metric := chooseMetric("", s)
		samples := s.samples(metric)
		if n := len(samples); n > 0 {
			slices.Sort(samples)
			spreads = append(spreads, Spread{s.test.Name, s.size, metric, n, samples[0], (samples[(n-1)/2] + samples[n/2]) / 2, samples[n-1]})
		}
	}
	return spreads
}
