package report

import (
	"fmt"

	"stride/internal/result"
)

// Each of these gives the console's line for an interval, and the heading above such lines.

func bandwidthIntervalLines(size uint64, interval result.Interval, units Units) (heading, line string) {
	heading, line = intervalSpan(size, interval)
	unit := units.Bandwidth()
	rate := "-"
	if interval.Seconds > 0 {
		rate = showMillions(float64(interval.Messages) / interval.Seconds)
	}
	const layout = " %12v %10s %10s"
	heading += fmt.Sprintf(layout, "Messages", unit.Name, "Mmsg/s")
	line += fmt.Sprintf(layout, interval.Messages, Figure(unit.Of(interval.BandwidthGbps)), rate)
	return heading, line
}

func latencyIntervalLines(size uint64, interval result.Interval, units Units) (heading, line string) {
	heading, line = intervalSpan(size, interval)
	point := &result.Point{Traffic: result.Traffic{Messages: interval.Messages, Latency: interval.Latency}}
	rows := []row{{point: point}}
	names := withAskedPercentiles([]string{"iterations", "min", "mean", "p50", "p99", "p999", "max"}, rows)
	fields, _ := pickFields(names, units.or(consoleUnits)) // the names are our own
	return withCells(heading, line, rows, fields)
}

// storageIntervalLines takes the percentiles that were asked for, since an interval without I/O has none.
func storageIntervalLines(percents []float64) func(uint64, result.Interval, Units) (heading, line string) {
	return func(size uint64, interval result.Interval, units Units) (heading, line string) {
		heading, line = intervalSpan(size, interval)
		traffic := result.Delivered(interval.Messages, size, interval.Seconds)
		traffic.Latency = interval.Latency
		names := []string{"bandwidth", "p50", "p99"}
		if percents != nil {
			names = names[:1]
		}
		for _, percent := range percents {
			names = append(names, percentileName(percent))
		}
		fields, _ := pickFields(append(names, "max"), units.or(consoleUnits)) // the names are our own
		fields = append([]field{iopsField()}, fields...)
		return withCells(heading, line, []row{{point: &result.Point{Traffic: traffic}}}, fields)
	}
}

// withCells adds the columns of one row to a heading and a line.
func withCells(heading, line string, rows []row, fields []field) (string, string) {
	for i, cell := range tableOf(rows, fields, false).Rows[0] {
		width := max(fields[i].width, columnsOf(fields[i].Title))
		heading += " " + padLeft(fields[i].Title, width)
		line += " " + padLeft(cell, width)
	}
	return heading, line
}

func intervalSpan(size uint64, interval result.Interval) (heading, line string) {
	heading = fmt.Sprintf("%10s %10s %10s", "Size (B)", "From (s)", "To (s)")
	line = fmt.Sprintf("%10d %10.2f %10.2f", size, interval.Start, interval.Start+interval.Seconds)
	return heading, line
}
