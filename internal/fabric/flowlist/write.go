package flowlist

import (
	"encoding/csv"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"stride/internal/spec"
	"stride/internal/textfile"
)

// SetOptions fills the columns of the options that s sets.
func (r *Row) SetOptions(s spec.Spec) {
	for _, column := range flowColumns {
		switch {
		case !column.In(s):
			r[column.Column] = ""
		case column.Column == Class:
			r[Class] = spaced(spec.DSCP.Of(s))
		case column.Column == UDPPort:
			r[UDPPort] = spaced(spec.UDPPort.Of(s))
		default:
			r[column.Column] = column.Text(s)
		}
	}
	for _, column := range jobColumns {
		r[column.Column] = ""
		if column.In(s) {
			r[column.Column] = column.Text(s)
		}
	}
}

func spaced(numbers []int) string { return strings.Trim(fmt.Sprint(numbers), "[]") }

// SetTimes fills the start time and the pause.
func (r *Row) SetTimes(start, pause time.Duration) {
	r[Start] = formatTime(start)
	r[Pause] = formatTime(pause)
}

// Rows yields the list's flows, with a job's options where they have none of their own, and so much later.
func (l *List) Rows(job spec.Spec, delay time.Duration) iter.Seq[Row] {
	return func(yield func(Row) bool) {
		withOptions := make([]Row, len(l.OptionSets))
		for i, options := range l.OptionSets {
			withOptions[i].SetOptions(job.Merge(options))
		}
		var awaited []string
		for i, flow := range l.Flows {
			row := withOptions[flow.OptionSet]
			row[ID] = l.ids[i]
			row[From] = l.Ranks[flow.From].Text
			row[To] = l.Ranks[flow.To].Text
			row[Bytes] = strconv.FormatUint(flow.Bytes, 10)
			awaited = awaited[:0]
			for _, other := range l.Waits(i) {
				awaited = append(awaited, l.ids[other])
			}
			row[After] = strings.Join(awaited, " ")
			if len(awaited) == 0 && flow.Pause > 0 {
				row.SetTimes(flow.Start+delay, flow.Pause+delay)
			} else {
				row.SetTimes(flow.Start+delay, flow.Pause)
			}
			if !yield(row) {
				return
			}
		}
	}
}

// Table gives a header and the rows' cells, less the rarer columns where no row uses them. It goes through
// the rows once first, and refuses more than can be read back.
func Table(rows iter.Seq[Row]) (iter.Seq[[]string], error) {
	used := [columnCount]bool{ID: true, From: true, To: true, Bytes: true, Class: true, Start: true, After: true}
	var flows, waits, bytes int
	for row := range rows {
		flows++
		waits += min(len(row[After]), strings.Count(row[After], " ")+1)
		for column, cell := range row {
			used[column] = used[column] || cell != ""
			if used[column] {
				bytes += len(cell) + 1
			}
		}
		if flows > MaxFlows || waits > maxWaits || bytes > textfile.FlowList.MaxBytes {
			return nil, fmt.Errorf("a flow list holds at most %d flows, %d waits and %d MiB, "+
				"and this traffic needs more", MaxFlows, maxWaits, textfile.FlowList.MaxBytes>>20)
		}
	}
	var header Row
	for column := range columnCount {
		header[column] = column.String()
	}
	return func(yield func([]string) bool) {
		var cells []string
		yieldUsed := func(row Row) bool {
			cells = cells[:0]
			for column, cell := range row {
				if used[column] {
					cells = append(cells, cell)
				}
			}
			return yield(cells)
		}
		if yieldUsed(header) {
			rows(yieldUsed)
		}
	}, nil
}

// CSV is the list as text that Parse reads back. It is for suites and results, and not made safe for a spreadsheet.
func (l *List) CSV() string {
	table, err := Table(l.Rows(l.Options, 0))
	if err != nil {
		return "" // a list that a suite can hold is far smaller
	}
	var text strings.Builder
	writer := csv.NewWriter(&text)
	for cells := range table {
		_ = writer.Write(cells) // a Builder takes everything
	}
	writer.Flush()
	return text.String()
}
