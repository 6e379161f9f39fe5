package report

import (
	"fmt"
	"slices"
	"strconv"

	"stride/internal/result"
)

// field is a column of a table of results.
type field struct {
	Column
	// name is what --columns calls it. Its key does too, and fixes the unit.
	name string
	// width is what the console keeps for it before it has seen the values.
	width int
	// cell is empty where nothing was measured. Exact cells have every digit.
	cell func(r row, exactly bool) string
}

// usualWidth has room for most figures, so that later rows of a live table still line up.
const usualWidth = 8

func textField(name, title string, text func(row) string) field {
	return field{Column{Key: name, Title: title}, name, 0, func(r row, _ bool) string { return text(r) }}
}

func numberField(name, key, title string, width int, show func(float64) string, value func(row) (float64, bool)) field {
	return field{Column{key, title, true}, name, width, func(r row, exactly bool) string {
		value, known := pooledValue(name, r, value)
		switch {
		case !known:
			return ""
		case exactly:
			return exact(value)
		default:
			return show(value)
		}
	}}
}

func countField(name, key, title string, width int, count func(row) *uint64) field {
	return field{Column{key, title, true}, name, width, func(r row, _ bool) string {
		value := count(r)
		if value == nil {
			return ""
		}
		total := *value
		for _, later := range r.repeats[min(1, len(r.repeats)):] {
			total += orZero(count(later))
		}
		return strconv.FormatUint(total, 10)
	}}
}

// present takes 0 for a value that was not measured.
func present(value float64) (float64, bool) { return value, value != 0 }

func wholePercent(value float64) string { return fmt.Sprintf("%.0f", value) }

// catalog lists every column, in the order that CSV has them.
func catalog(units Units) []field {
	fields := append(pointFields(units), repeatFields(units)...)
	return append(fields, scanFields(fields)...)
}

func pointFields(units Units) []field {
	return slices.Concat(
		identityFields(),
		bandwidthFields(units.bandwidth),
		latencyFields(units.latency),
		circumstanceFields(),
		fabricFields(),
		partAndPaceFields(units.bandwidth),
		originFields(),
		railFields(),
	)
}

func identityFields() []field {
	repeat := func(r row) (float64, bool) { return float64(r.point.Repeat), true }
	size := func(r row) (float64, bool) { return float64(r.point.SizeBytes), true }
	seconds := func(r row) (float64, bool) { return present(r.traffic().Seconds) }
	return []field{
		textField("test", "Test", func(r row) string { return r.point.Test }),
		numberField("repeat", "repeat", "Repeat", 0, exact, repeat),
		{Column: Column{Key: "part", Title: "Part"}, name: "part", cell: partCell},
		numberField("size", "size_bytes", "Size (B)", usualWidth, exact, size),
		countField("iterations", "messages", "Iterations", 10, func(r row) *uint64 { return &r.traffic().Messages }),
		numberField("time", "seconds", "Time (s)", usualWidth, Figure, seconds),
	}
}

// partCell names a part, or the row that sums a point's parts up.
func partCell(r row, exactly bool) string {
	switch {
	case r.part != nil:
		return r.part.Name
	case !exactly && severalRails(r.point) != nil:
		return wholeOfRails(r.point.Fabric)
	case exactly || len(r.point.Parts) == 0:
		return ""
	case isLatency(r.point) || r.point.Parts[0].UDPPort != 0:
		return "all" // these are pooled, not added up
	}
	return "total"
}

func bandwidthFields(units []Unit) []field {
	var fields []field
	add := func(name, key, title string, gbps func(row) (float64, bool)) {
		for _, unit := range units {
			heading := joined(" ", title, unit.Name)
			if name == "ceiling" && unit == gigabits {
				heading = title
			}
			inUnit := func(r row) (float64, bool) {
				value, known := gbps(r)
				return unit.Of(value), known
			}
			fields = append(fields, numberField(name, key+"_"+unit.suffix, heading, usualWidth, Figure, inUnit))
		}
	}
	add("bandwidth", "bandwidth", "", func(r row) (float64, bool) {
		traffic, known := r.rates()
		return traffic.BandwidthGbps, known
	})
	messageRate := func(r row) (float64, bool) {
		traffic, known := r.rates()
		return traffic.MessagesPerSecond, known
	}
	fields = append(fields, numberField("rate", "messages_per_second", "Mmsg/s", usualWidth, showMillions, messageRate))
	add("ceiling", "ceiling", "Ceiling", func(r row) (float64, bool) { return present(r.ceiling()) })
	fields = append(fields, numberField("share", "ceiling_percent", "Share", 6, showShare, row.share))
	addInterval := func(name, title string, of func(row) *result.Interval) {
		add(name, name, title, func(r row) (float64, bool) { return orZero(of(r)).BandwidthGbps, of(r) != nil })
		start := func(r row) (float64, bool) { return orZero(of(r)).Start, of(r) != nil }
		fields = append(fields, numberField(name+"_at", name+"_at_seconds", title+" at (s)", 0, Figure, start))
	}
	addInterval("best", "Best", func(r row) *result.Interval { return r.whole().BestInterval })
	addInterval("worst", "Worst", func(r row) *result.Interval { return r.whole().WorstInterval })
	add("load", "load", "Load", func(r row) (float64, bool) {
		load := r.whole().Load
		return orZero(load).BandwidthGbps, load != nil
	})
	return fields
}

// partAndPaceFields come last, so that the other columns of a CSV file keep their places.
func partAndPaceFields(units []Unit) []field {
	var fields []field
	for _, unit := range units {
		fields = append(fields, numberField("active", "active_"+unit.suffix, "Own "+unit.Name, usualWidth, Figure,
			func(r row) (float64, bool) { return present(unit.Of(orZero(r.part).ActiveGbps)) }))
	}
	return append(fields,
		numberField("asked", "asked_messages_per_second", "Asked Mmsg/s", usualWidth, showMillions,
			func(r row) (float64, bool) { return present(orZero(r.pace()).AskedMessagesPerSecond) }),
		numberField("achieved", "achieved_percent", "Of asked", usualWidth, showShare,
			func(r row) (float64, bool) { return orZero(r.pace()).AchievedPercent, r.pace() != nil }),
	)
}

func orZero[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}

// share is the percentage of its ceiling that a point reached.
func share(point *result.Point) (float64, bool) {
	if point.CeilingGbps <= 0 || point.Latency != nil {
		return 0, false
	}
	return 100 * point.BandwidthGbps / point.CeilingGbps, true
}

func latencyFields(units []Unit) []field {
	fields := []field{textField("kind", "Kind", func(r row) string { return orZero(r.traffic().Latency).Kind })}
	add := func(name, title string, ns func(result.Latency) (float64, bool)) {
		for _, unit := range units {
			inUnit := func(r row) (float64, bool) {
				value, known := ns(orZero(r.traffic().Latency))
				return unit.Of(value), known
			}
			key := name + "_" + unit.suffix
			fields = append(fields, numberField(name, key, title+" "+unit.Name, usualWidth, unit.figure, inUnit))
		}
	}
	add("min", "Min", func(l result.Latency) (float64, bool) { return present(l.Min) })
	add("max", "Max", func(l result.Latency) (float64, bool) { return present(l.Max) })
	add("mean", "Mean", func(l result.Latency) (float64, bool) { return present(l.Mean) })
	add("stdev", "Stdev", func(l result.Latency) (float64, bool) { return orZero(l.Stdev), l.Stdev != nil })
	add("p50", "p50", func(l result.Latency) (float64, bool) { return present(l.P50) })
	add("p99", "p99", func(l result.Latency) (float64, bool) { return present(l.P99) })
	add("p999", "p99.9", func(l result.Latency) (float64, bool) { return present(l.P999) })
	return fields
}

func circumstanceFields() []field {
	cpu := func(role, title string) field {
		percent := func(r row) (float64, bool) { return r.cpu(role) }
		return numberField(role+"_cpu", role+"_cpu_percent", title, 0, wholePercent, percent)
	}
	client := cpu("client", "Client CPU %")
	server := cpu("server", "Server CPU %")
	return []field{
		countField("lost", "lost", "Lost", usualWidth, func(r row) *uint64 { return r.traffic().Lost }),
		client, server,
		{Column{"cpu", "CPU %", true}, "cpu", 7, func(r row, _ bool) string {
			return joined("/", client.cell(r, false), server.cell(r, false))
		}},
		textField("bound", "Bound by", func(r row) string { return r.whole().CeilingBound }),
		textField("verified", "Verified", func(r row) string { return strconv.FormatBool(r.point.Verified) }),
		textField("partial", "Partial", func(r row) string { return strconv.FormatBool(r.point.Partial) }),
		textField("run", "Run", func(r row) string { return r.run.ID }),
		textField("label", "Label", func(r row) string { return r.run.Label }),
	}
}
