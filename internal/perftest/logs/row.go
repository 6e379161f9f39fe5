package logs

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"stride/internal/result"
	"stride/internal/spec"
)

// The columns, as the console names them.
const (
	size        = "#bytes"
	iterations  = "#iterations"
	average     = "BW average"
	messageRate = "MsgRate"
	minimum     = "t_min"
	maximum     = "t_max"
	typical     = "t_typical"
	mean        = "t_avg"
	deviation   = "t_stdev"
	p99         = "99% percentile"
	p999        = "99.9% percentile"
)

// gbpsIn holds Gb/s per unit. perftest's MB/sec has always been MiB/s.
var gbpsIn = map[string]float64{"Gb/sec": 1, "MB/sec": 8 << 20 / 1e9, "MiB/sec": 8 << 20 / 1e9}

// table is what a header says of the rows under it.
type table struct {
	columns []string
	// unit is that of the bandwidth. JSON names none.
	unit string
}

// newTable takes headings such as "BW average[MB/sec]".
func newTable(headings []string) *table {
	t := new(table)
	for _, heading := range headings {
		name, unit, _ := strings.Cut(strings.TrimSuffix(heading, "]"), "[")
		t.columns = append(t.columns, name)
		if name == average {
			t.unit = unit
		}
	}
	return t
}

// fits reports whether so many numbers make a row. Nothing fits a nil table.
func (t *table) fits(numbers int) bool { return t != nil && len(t.columns) == numbers }

func (t *table) isOfLatency() bool {
	return slices.Contains(t.columns, mean) || slices.Contains(t.columns, typical)
}

// row is one line of results, with a cell for each column.
type row struct {
	line  int
	table *table
	cells []string
}

func (r row) cell(column string) string {
	if i := slices.Index(r.table.columns, column); i >= 0 {
		return r.cells[i]
	}
	return ""
}

// appendTo spells the row out for a run's id. Saved runs are known by their ids, so this must stay as it is.
func (r row) appendTo(text []byte, sortedColumns []string) []byte {
	text = append(text, "map["...)
	for i, column := range sortedColumns {
		if i > 0 {
			text = append(text, ' ')
		}
		text = append(text, column+":"+r.cell(column)...)
	}
	return append(text, ']')
}

// figure is a printed number, and how far rounding may have moved it.
type figure struct{ value, rounding float64 }

func (f figure) times(factor float64) figure { return figure{f.value * factor, f.rounding * factor} }

// slack is the difference between two figures that is too small to matter: 0.1%.
func (f figure) slack() float64 { return f.value / 1000 }

func (f figure) agrees(other figure) bool {
	return math.Abs(f.value-other.value) <= f.rounding+other.rounding+f.slack()
}

// sharpened is f, unless rounding has blurred it by more than its slack and other says the same more exactly.
func (f figure) sharpened(other figure) float64 {
	blurred := f.rounding > f.slack()
	otherIsSharper := other.value > 0 && other.rounding < f.rounding
	if blurred && otherIsSharper && f.agrees(other) {
		return other.value
	}
	return f.value
}

// figure is 0 where the cell is missing or holds no finite number.
func (r row) figure(column string) figure {
	const largest = 1e18 // fits a uint64
	value, err := strconv.ParseFloat(r.cell(column), 64)
	inRange := value >= 0 && value < largest // false for NaN too
	if err != nil || !inRange {
		return figure{}
	}
	_, decimals, _ := strings.Cut(r.cell(column), ".")
	return figure{value, math.Pow10(-len(decimals)) / 2}
}

// point is nil for a row that holds no measurement.
func (r row) point(test result.Test) (*result.Point, error) {
	point := &result.Point{Test: test.Name, Repeat: 1, SizeBytes: uint64(r.figure(size).value)}
	point.Messages = uint64(r.figure(iterations).value)
	if point.SizeBytes == 0 || point.SizeBytes > spec.MaxMessageBytes || point.Messages == 0 {
		return nil, nil
	}
	if spec.Measure.Of(test.Spec) == spec.Latency {
		return r.withLatency(point, spec.Verb.Of(test.Spec)), nil
	}
	if spec.Bidirectional.Of(test.Spec) {
		point.Messages *= 2 // perftest adds up the two rates, but not the counts
	}
	return r.withBandwidth(point)
}

func (r row) withLatency(point *result.Point, verb string) *result.Point {
	nanoseconds := func(column string) float64 { return math.Round(r.figure(column).value * 1000) }
	latency := &result.Latency{
		Kind:    spec.RoundTrip,
		Samples: point.Messages,
		Min:     nanoseconds(minimum),
		Mean:    nanoseconds(mean),
		P50:     nanoseconds(typical),
		P99:     nanoseconds(p99),
		P999:    nanoseconds(p999),
		Max:     nanoseconds(maximum),
	}
	// perftest drops deviations below 1 µs, so its 0 means only "small".
	if stdev := nanoseconds(deviation); stdev > 0 {
		latency.Stdev = &stdev
	}
	each := latency.Mean
	if each == 0 {
		each = latency.P50
	}
	if each == 0 {
		return nil
	}
	if verb == spec.Write || verb == spec.Send {
		latency.Kind = spec.HalfRoundTrip
		each = 2 * each
	}
	point.Latency = latency
	point.Seconds = each * float64(point.Messages) / 1e9
	return point
}

func (r row) withBandwidth(point *result.Point) (*result.Point, error) {
	gigabits := float64(point.SizeBytes) * 8 / 1e9
	printed := r.figure(average)
	rate := r.figure(messageRate).times(1e6)
	fromRate := rate.times(gigabits)
	if printed.value == 0 && rate.value == 0 {
		return nil, nil
	}
	scale, err := r.gbpsPerUnit(printed, fromRate)
	if err != nil {
		return nil, err
	}
	bandwidth := printed.times(scale)
	point.BandwidthGbps = bandwidth.sharpened(fromRate)
	point.MessagesPerSecond = rate.sharpened(bandwidth.times(1 / gigabits))
	if point.MessagesPerSecond == 0 {
		point.MessagesPerSecond = point.BandwidthGbps / gigabits
	}
	if point.BandwidthGbps == 0 {
		return nil, nil
	}
	point.Seconds = float64(point.Messages) / point.MessagesPerSecond
	return point, nil
}

// gbpsPerUnit gives the scale of the printed bandwidth. fromRate is size x message rate, in Gb/s.
func (r row) gbpsPerUnit(printed, fromRate figure) (float64, error) {
	if scale, known := gbpsIn[r.table.unit]; known {
		return scale, nil
	}
	if r.table.unit != "" {
		return 0, fmt.Errorf("the bandwidth is in %.20q, not MB/sec, MiB/sec or Gb/sec", r.table.unit)
	}
	// JSON names no unit. The two are 119 times apart, so the message rate tells which it is.
	asGb := printed.agrees(fromRate)
	asMiB := printed.times(gbpsIn["MiB/sec"]).agrees(fromRate)
	switch {
	case asGb == asMiB && printed.value > 0:
		return 0, fmt.Errorf("cannot tell whether the bandwidth %s is Gb/s or MiB/s: "+
			"size x message rate gives %.4g Gb/s", r.cell(average), fromRate.value)
	case asMiB:
		return gbpsIn["MiB/sec"], nil
	}
	return 1, nil
}

// joined adds a run's rows for one size up in the first row's point. --run_infinitely prints a row
// every few seconds: those are intervals, and would overstate the evidence if they counted as repeats.
func joined(point result.Point, rows []result.Traffic) result.Point {
	if len(rows) == 1 || point.Latency != nil {
		return point
	}
	var messages uint64
	var seconds float64
	perInterval := (len(rows) + result.MaxIntervals - 1) / result.MaxIntervals
	for i, row := range rows {
		if i%perInterval == 0 {
			point.Intervals = append(point.Intervals, result.Interval{Start: seconds})
		}
		last := &point.Intervals[len(point.Intervals)-1]
		last.Messages += row.Messages
		last.Seconds += row.Seconds
		last.BandwidthGbps = result.Delivered(last.Messages, point.SizeBytes, last.Seconds).BandwidthGbps
		messages += row.Messages
		seconds += row.Seconds
	}
	point.Traffic = result.Delivered(messages, point.SizeBytes, seconds)
	return point
}
