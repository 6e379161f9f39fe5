package report

import (
	"slices"
	"strconv"

	"stride/internal/result"
)

// poolsRepeats reports whether the columns ask for one row for all of a point's repeats.
func poolsRepeats(fields []field) bool {
	return hasField(fields, "repeats") && !hasField(fields, "repeat")
}

// pooledRows has one row for the repeats of each point and part.
func pooledRows(rows []row) []row {
	type identity struct {
		run        *result.Run
		test, part string
		size       uint64
	}
	var order []identity
	repeats := map[identity][]row{}
	for _, r := range rows {
		id := identity{r.run, r.point.Test, orZero(r.part).Name, r.point.SizeBytes}
		if repeats[id] == nil {
			order = append(order, id)
		}
		repeats[id] = append(repeats[id], r)
	}
	pooled := make([]row, len(order))
	for i, id := range order {
		// As in the summary, a point that was stopped early counts only where there is no other.
		all := repeats[id]
		whole := slices.DeleteFunc(slices.Clone(all), func(r row) bool { return r.point.Partial })
		if len(whole) > 0 {
			all = whole
		}
		pooled[i] = all[0]
		pooled[i].repeats = all
	}
	return pooled
}

// pool gives the one figure that stands for a column's values over a point's repeats.
func pool(column string, values []float64) float64 {
	switch column {
	case "time": // as the counts are
		sum := 0.0
		for _, value := range values {
			sum += value
		}
		return sum
	case "min", "low", "worst", "fct_min":
		return slices.Min(values)
	case "max", "high", "best", "fct_max":
		return slices.Max(values)
	}
	return result.GeometricMean(values)
}

// pooledValue is a column's value for a row, over its repeats if it stands for several.
func pooledValue(column string, r row, value func(row) (float64, bool)) (float64, bool) {
	if r.repeats == nil {
		return value(r)
	}
	var values []float64
	for _, repeat := range r.repeats {
		if number, known := value(repeat); known {
			values = append(values, number)
		}
	}
	if values == nil {
		return 0, false
	}
	return pool(column, values), true
}

// repeatFields describe the repeats that a row stands for. low and high are those of its bandwidth, or median latency.
func repeatFields(units Units) []field {
	count := field{Column: Column{"repeats", "Repeats", true}, name: "repeats"}
	count.cell = func(r row, _ bool) string { return strconv.Itoa(max(1, len(r.repeats))) }
	headline := func(r row) (float64, bool) {
		own := &result.Point{Traffic: *r.traffic()}
		return present(headlineUnit(own, units).Of(headlineValue(own)))
	}
	return []field{
		count,
		numberField("low", "low", "Low", usualWidth, Figure, headline),
		numberField("high", "high", "High", usualWidth, Figure, headline),
	}
}
