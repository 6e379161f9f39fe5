package report

import (
	"slices"
	"strings"

	"stride/internal/spec"
)

// usualPercentiles names the columns of those that every latency has.
var usualPercentiles = map[float64]string{50: "p50", 99: "p99", 99.9: "p999"}

// askedPercentiles names a column for each percentile that the rows' tests asked for. It is nil where none did.
func askedPercentiles(rows []row) (names []string) {
	var percents []float64
	for _, r := range rows {
		for _, asked := range orZero(r.traffic().Latency).Percentiles {
			if !slices.Contains(percents, asked.Percent) {
				percents = append(percents, asked.Percent)
			}
		}
	}
	slices.Sort(percents)
	for _, percent := range percents {
		names = append(names, percentileName(percent))
	}
	return names
}

func percentileName(percent float64) string {
	if name, isUsual := usualPercentiles[percent]; isUsual {
		return name
	}
	return "p" + spec.FormatPercentile(percent)
}

// withAskedPercentiles puts the percentiles that the rows asked for in the place of the usual columns.
func withAskedPercentiles(names []string, rows []row) []string {
	asked := askedPercentiles(rows)
	at := slices.Index(names, "p50")
	if asked == nil || at < 0 {
		return names
	}
	isUsual := func(name string) bool { return name == "p50" || name == "p99" || name == "p999" }
	return slices.Insert(slices.DeleteFunc(names, isUsual), at, asked...)
}

// percentileField is the column of a name such as p90, or of a key such as p90_us. ok is false for any other.
func percentileField(wanted string, units Units) (f field, ok bool) {
	name, suffix, hasUnit := strings.Cut(wanted, "_")
	percent, isPercentile := spec.ParsePercentile(name)
	unit := units.Latency()
	if hasUnit {
		at := slices.IndexFunc(everyUnit.latency, func(known Unit) bool { return known.suffix == suffix })
		if at < 0 {
			return f, false
		}
		unit = everyUnit.latency[at]
	}
	inUnit := func(r row) (float64, bool) { return present(unit.Of(orZero(r.traffic().Latency).At(percent))) }
	f = numberField(name, name+"_"+unit.suffix, name+" "+unit.Name, usualWidth, unit.figure, inUnit)
	return f, isPercentile && strings.HasPrefix(name, "p")
}
