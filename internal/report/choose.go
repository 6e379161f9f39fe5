package report

import (
	"slices"

	"stride/internal/result"
	"stride/internal/spec"
)

// fieldAliases are other names that --columns takes.
var fieldAliases = map[string]string{
	"bw":      "bandwidth",
	"gbps":    "bandwidth_gbps",
	"gb/s":    "bandwidth",
	"iops":    "rate",
	"mmsg/s":  "rate",
	"bytes":   "size",
	"samples": "iterations",
	"median":  "p50",
	"p99.9":   "p999",
	"avg":     "mean",
	"stddev":  "stdev",
}

// pickFields finds columns by name, in the given units, or by key, or else by an option's name.
// The rows, which may be left out, tell which options were swept, and whether the rate is that of storage.
func pickFields(names []string, units Units, rows ...row) ([]field, error) {
	inUnits := catalog(units)
	if len(rows) > 0 && !slices.ContainsFunc(rows, func(r row) bool { return !isStorage(r.point) }) {
		inUnits[slices.IndexFunc(inUnits, func(f field) bool { return f.name == "rate" })] = iopsField()
	}
	all := catalog(everyUnit)
	var picked []field
	for _, name := range names {
		wanted := columnKey(name)
		before := len(picked)
		if alias, known := fieldAliases[wanted]; known {
			wanted = alias
		}
		for _, f := range inUnits {
			// Only the bandwidth itself is repeated in each unit.
			if f.name == wanted && (wanted == "bandwidth" || len(picked) == before) {
				picked = append(picked, f)
			}
		}
		if len(picked) > before {
			continue
		}
		i := slices.IndexFunc(all, func(f field) bool { return f.Key == wanted })
		option, noOption := spec.Lookup(wanted)
		percentile, isPercentile := percentileField(wanted, units)
		switch {
		case i >= 0:
			picked = append(picked, all[i])
		case isPercentile:
			picked = append(picked, percentile)
		case wanted == sweptColumns:
			picked = append(picked, sweptFields(rows)...)
		case noOption == nil:
			picked = append(picked, optionField(option.Key()))
		default:
			return nil, unknownColumn(name, ColumnNames())
		}
	}
	return picked, nil
}

// ColumnNames lists what --columns takes for a result.
func ColumnNames() []string {
	var names []string
	for _, f := range catalog(documentUnits) {
		names = append(names, f.name)
	}
	return append(names, sweptColumns)
}

// fieldsFor chooses the columns for a person to read rows by: those asked for, or the usual ones
// for their kind of test, and those of the others that have something to say.
func fieldsFor(rows []row, style Style, repeats bool) []field {
	units := style.Units.or(consoleUnits)
	if len(style.Columns) > 0 {
		fields, _ := pickFields(style.Columns, units, rows...) // checked by CheckStyle
		return fields
	}
	if len(rows) > 0 && rows[0].point.Fabric != nil {
		fields, _ := pickFields(fabricColumns(rows, repeats), units)
		return withSwept(fields, rows)
	}
	names := []string{"size", "part", "iterations", "bandwidth", "rate", "time", "ceiling", "share"}
	timed := func(r row) bool { return r.traffic().Latency != nil }
	rated := func(r row) bool { return r.traffic().BandwidthGbps > 0 }
	switch {
	case slices.ContainsFunc(rows, timed) && slices.ContainsFunc(rows, rated):
		names = []string{"size", "part", "iterations", "bandwidth", "rate", "time", "mean", "p50", "p99", "max"}
	case slices.ContainsFunc(rows, timed):
		names = []string{"size", "part", "iterations", "min", "max", "mean", "stdev", "p50", "p99", "p999", "load"}
	}
	names = withAskedPercentiles(names, rows)
	if slices.ContainsFunc(rows, endedEarly) {
		names = slices.Insert(names, slices.Index(names, "rate"), "active")
	}
	if repeats {
		names = append([]string{"repeat"}, names...)
	}
	fields, _ := pickFields(append(names, "achieved", "lost", "cpu"), units, rows...)
	return slices.DeleteFunc(withSwept(fields, rows), func(f field) bool {
		optional := slices.Contains([]string{"part", "ceiling", "share", "load", "achieved", "lost", "cpu"}, f.name)
		return optional && !slices.ContainsFunc(rows, func(r row) bool { return f.cell(r, false) != "" })
	})
}

// endedEarly reports whether the shared window makes a part read clearly lower than it ran.
func endedEarly(r row) bool {
	const noticeable = 1.02
	return r.part != nil && r.part.ActiveGbps > noticeable*r.part.BandwidthGbps
}

func isStorage(point *result.Point) bool { return orZero(point.Latency).Kind == result.StorageIO }

// iopsField is the rate of storage, which is too low to read in millions.
func iopsField() field {
	iops := func(r row) (float64, bool) { return present(r.traffic().MessagesPerSecond) }
	return numberField("rate", "messages_per_second", "IOPS", usualWidth, Figure, iops)
}

func hasField(fields []field, name string) bool {
	return slices.ContainsFunc(fields, func(f field) bool { return f.name == name })
}

// tableOf fills a table. Rows of parts are kept only where a column says which part they are.
func tableOf(rows []row, fields []field, exactly bool) Table {
	if poolsRepeats(fields) {
		rows = pooledRows(rows)
	}
	var table Table
	for _, f := range fields {
		table.Columns = append(table.Columns, f.Column)
	}
	withParts := hasField(fields, "part")
	for _, r := range rows {
		if r.part != nil && !withParts {
			continue
		}
		cells := make([]string, len(fields))
		for i, f := range fields {
			cells[i] = f.cell(r, exactly)
			if cells[i] == "" && !exactly && r.part == nil {
				cells[i] = "-"
			}
		}
		table.Add(cells...)
	}
	return table
}
