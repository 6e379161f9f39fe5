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
		part := &result.Run{ID: run.ID, Prechecks: run.Prechecks}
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
		sides[i] = Side{option.Key() + " " + sideValue(option, value, part.Tests), []*result.Run{part}}
	}
	return sides
}

// sideValue calls a device that was left to stride by its name, where all of the side's tests took the same.
func sideValue(option *spec.Option, value string, tests []result.Test) string {
	if option != spec.Device.Option || value != spec.Unset {
		return value
	}
	var devices []string
	for _, test := range tests {
		for _, rail := range test.Rails {
			devices = append(devices, rail.Client.Device)
		}
	}
	if len(slices.Compact(devices)) != 1 {
		return value
	}
	return devices[0]
}
