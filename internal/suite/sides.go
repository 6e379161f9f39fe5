package suite

import "slices"

// Sides lists the values of the suite's SideBySide option, and for each the names of its tests.
func (p Plan) Sides() (names []string, tests [][]string) {
	for _, test := range p {
		if test.Side == "" {
			continue
		}
		if !slices.Contains(names, test.Side) {
			names = append(names, test.Side)
			tests = append(tests, nil)
		}
		i := slices.Index(names, test.Side)
		tests[i] = append(tests[i], test.Name)
	}
	return names, tests
}
