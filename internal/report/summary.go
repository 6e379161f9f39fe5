package report

import (
	"slices"
	"strconv"

	"stride/internal/result"
	"stride/internal/spec"
)

// summaryTable gathers what a suite or its repeats have scattered. It is empty where that is one row.
func summaryTable(run *result.Run, units Units) Table {
	// Fabric tests have figures of their own, and are listed only so that a mixed suite's summary is whole.
	onlyFabric := !slices.ContainsFunc(run.Points, func(point result.Point) bool { return point.Fabric == nil })
	isRepeat := func(point result.Point) bool { return point.Repeat > 1 }
	if onlyFabric || isOneSweep(run) && !slices.ContainsFunc(run.Points, isRepeat) {
		return Table{}
	}
	all := seriesOf(Group{Runs: []*result.Run{run}})
	keys := slices.DeleteFunc(sweptKeysOf(all), isSizeKey)
	titles := []string{"Test"}
	for _, key := range keys {
		titles = append(titles, flagName(key))
	}
	titles = append(titles, ">Size", ">Geomean", ">Range", ">Repeats", ">Mmsg/s", ">IOPS", ">Share", ">p99")
	table := Table{Title: "Summary", Columns: Columns(titles...)}
	hasFabric := false
	for _, s := range all {
		sizes := s.sizes()
		first := s.bySize[sizes[0]]
		hasFabric = hasFabric || first[0].Fabric != nil
		if len(first) == 1 && len(sizes) > 1 {
			sizes = []uint64{s.headlineSize()}
			table.Notes = []string{
				"A sweep that ran once is shown at its fastest size for bandwidth, and its smallest for latency.",
			}
		}
		names := []string{joined(", ", s.sweep, s.pair)}
		for _, key := range keys {
			names = append(names, sweptText(s.first, s.swept, key))
		}
		for _, size := range sizes {
			table.Add(slices.Concat(names, []string{spec.FormatBytes(size)}, summaryCells(s.bySize[size], units))...)
		}
	}
	if len(table.Rows) < 2 {
		return Table{}
	}
	if hasFabric {
		table.Notes = append(table.Notes,
			"A fabric test gives the time of an iteration, its busbw, or else the rate of all its flows together.")
	}
	return table.withoutEmptyColumns()
}

func summaryCells(samples []sample, units Units) []string {
	m := measureOf(samples[0].Point, units)
	value := spreadOf(samples, m.of)
	unit := m.unit
	if value.count == 0 {
		return nil
	}
	span := ""
	if value.count > 1 {
		span = unit.figure(unit.Of(value.low)) + " to " + unit.figure(unit.Of(value.high))
	}
	meanOf := func(measure func(*result.Point) (float64, bool), show func(float64) string) string {
		if values := spreadOf(samples, measure); values.count > 0 {
			return show(values.mean)
		}
		return ""
	}
	messages := meanOf(rateOf, showMillions)
	operations := ""
	if isStorage(samples[0].Point) {
		messages = ""
		operations = meanOf(rateOf, Figure)
	}
	return []string{
		unit.Show(value.mean), span, strconv.Itoa(value.count),
		messages, operations, meanOf(share, showShare), meanOf(p99Of, units.Latency().Show),
	}
}
