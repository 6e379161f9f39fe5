package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"stride/internal/result"
	"stride/internal/spec"
)

// Each value of a sweep is a test of its own. Here they come together in one table, with a column for each
// swept option.

// sweptColumns is the name by which --columns asks for a column for each option that was swept.
const sweptColumns = "swept"

// tableKey is the same for the tests whose rows share a table. They share its heading too, so they
// must have the same ends, and --explain, which lists a test's own settings, keeps them apart.
func tableKey(test *result.Test, style Style) string {
	if len(test.Swept) == 0 || style.Explain {
		return test.Name
	}
	key := test.SweepName() + "\n"
	for _, rail := range test.Rails {
		key += fmt.Sprintln(rail.Client.Host, portName(rail.Client), rail.Client.GID, rail.Server.Host,
			portName(rail.Server))
	}
	if len(test.Ports) > 0 {
		key += fmt.Sprintln(portName(test.Ports[0]), test.Ports[0].GID) // an incast has more as it grows
	}
	return key
}

// tablesOf is testsOf with the tests of each sweep as one: the first, with the points of all, repeat by repeat.
func tablesOf(run *result.Run, style Style) []testPoints {
	var tables []testPoints
	index := map[string]int{}
	for _, test := range testsOf(run) {
		key := tableKey(test.Test, style)
		at, known := index[key]
		if !known {
			index[key] = len(tables)
			tables = append(tables, test)
			continue
		}
		tables[at].points = append(tables[at].points, test.points...)
		tables[at].others = append(tables[at].others, test.Test)
	}
	for _, table := range tables {
		if table.others != nil {
			slices.SortStableFunc(table.points, func(a, b *result.Point) int { return a.Repeat - b.Repeat })
		}
	}
	return tables
}

// headingOf is a test as it stands for its table. A sweep's values are left to the rows, and its QPs differ.
func headingOf(test *result.Test, style Style) *result.Test {
	if tableKey(test, style) == test.Name {
		return test
	}
	heading := *test
	heading.Name = test.SweepName()
	isSwept := func(setting result.Setting) bool { return test.Swept[setting.Name] != nil }
	heading.Settings = slices.DeleteFunc(slices.Clone(test.Settings), isSwept)
	heading.Rails = slices.Clone(test.Rails)
	for i := range heading.Rails {
		heading.Rails[i].QPs = nil
	}
	return &heading
}

// runsBeside reports whether a fabric job runs at once with one of the other sweep, so that their rows alternate.
func runsBeside(test, other *result.Test) bool {
	sameValues := len(test.Swept) > 0 && fmt.Sprint(test.Swept) == fmt.Sprint(other.Swept)
	return sameValues && spec.Pattern.In(test.Spec) && test.SweepName() != other.SweepName()
}

// sweptFields has a column for each option that the rows' tests swept.
func sweptFields(rows []row) []field {
	var fields []field
	for _, key := range SweptKeys(rows, func(r row) spec.Swept { return r.point.Swept }) {
		f := optionField(key)
		if _, _, isNumber := rows[0].point.Swept.Number(key); isNumber {
			f.Numeric = true
			f.width = len("65536") // the first row's value is seldom the longest
		}
		fields = append(fields, f)
	}
	return fields
}

// optionField is the value that an option had at a point: swept, or else as used, or else as asked for.
func optionField(key string) field {
	f := textField(key, flagName(key), func(r row) string {
		test := r.test()
		used, _ := test.Used(key, r.point.SizeBytes)
		return cmp.Or(sweptText(test, r.point.Swept, key), used, optionAsked(test, key))
	})
	f.name = "--" + flagName(key) // apart from the figures' names, such as rate
	return f
}

// sweptText spells a swept value for a reader. A device that was left to stride is the one that it took.
func sweptText(test *result.Test, swept spec.Swept, key string) string {
	text := swept.Text(key)
	if text != spec.Unset || key != spec.Device.Key() {
		return text
	}
	var devices []string
	for _, rail := range test.Rails {
		devices = append(devices, rail.Client.Device)
	}
	for _, port := range test.Ports[:min(len(test.Ports), mostOriginEnds)] {
		devices = append(devices, port.Device)
	}
	return cmp.Or(distinctWords(devices), text)
}

func optionAsked(test *result.Test, key string) string {
	option, err := spec.Lookup(key)
	if err != nil || !option.In(test.Spec) {
		return ""
	}
	return option.Text(test.Spec)
}

// withSwept puts the swept options' columns before the figures, after the repeat if there is one.
func withSwept(fields []field, rows []row) []field {
	at := slices.IndexFunc(fields, func(f field) bool { return f.name == "repeat" }) + 1
	return slices.Insert(fields, at, sweptFields(rows)...)
}

// pointName says which of a table's points is meant, as in "64 KiB, qps 4".
func pointName(point *result.Point) string {
	return joined(", ", showSize(point.SizeBytes), sweptName(point.Swept))
}

// sweptName is such as "qps 4, rate 50%". It leaves the size to its own column, and the device to the table's heading.
func sweptName(swept spec.Swept) string {
	var words []string
	for _, key := range swept.Keys() {
		if key != spec.Size.Key() && key != spec.Device.Key() {
			words = append(words, flagName(key)+" "+swept.Text(key))
		}
	}
	return strings.Join(words, ", ")
}

// isOneSweep reports whether all of a run's points are in one table with a row for each swept value.
func isOneSweep(run *result.Run) bool {
	return len(run.Points) > 0 && !slices.ContainsFunc(run.Points, func(point result.Point) bool {
		return point.Sweep == "" || point.Sweep != run.Points[0].Sweep
	})
}

// SweptKeys lists the options that any of the items swept, but for the size, which always has a column.
func SweptKeys[T any](items []T, sweptOf func(T) spec.Swept) []string {
	all := spec.Swept{}
	for _, item := range items {
		maps.Copy(all, sweptOf(item))
	}
	delete(all, spec.Size.Key())
	return all.Keys()
}
