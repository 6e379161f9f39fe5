package compare

import (
	"maps"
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
			if !slices.Contains(tests[i], test.OwnName()) {
				continue
			}
			name := strings.Replace(test.Name, " "+option.Key()+"="+value, "", 1)
			for _, point := range points[test.Name] {
				part.Points = append(part.Points, *point)
				part.Points[len(part.Points)-1].Test = name
			}
			test.Name = name
			test.Swept = maps.Clone(test.Swept)
			delete(test.Swept, option.Key())
			part.Tests = append(part.Tests, test)
		}
		sides[i] = Side{option.Key() + " " + value, []*result.Run{part}}
	}
	return sides
}
