package report

import (
	"encoding/csv"
	"io"
	"strconv"

	"stride/internal/result"
	"stride/internal/spec"
)

// SampleWriter is the watcher that writes every latency sample as a row of CSV, point by point.
type SampleWriter struct {
	result.Ignore
	csv *csv.Writer
	// swept lists the options that have a column.
	swept []string
}

// NewSampleWriter begins with the heading, which ends in the options that the planned tests sweep.
func NewSampleWriter(w io.Writer, planned []result.Test) *SampleWriter {
	s := &SampleWriter{csv: csv.NewWriter(w)}
	s.swept = SweptKeys(planned, func(test result.Test) spec.Swept { return test.Swept })
	heading := []string{"test", "repeat", "size_bytes", "part", "start_seconds", "latency_ns"}
	// The writer keeps its first error, for Err.
	_ = s.csv.Write(append(heading, s.swept...))
	s.csv.Flush()
	return s
}

// PointEnded writes the point's samples and lets go of them, so that a long sweep needs no more memory than one point.
func (s *SampleWriter) PointEnded(run *result.Run, point *result.Point) {
	if point.Samples == nil {
		return
	}
	const nanosecondDigits = 9
	test := csvText(point.Test)
	repeat := strconv.Itoa(point.Repeat)
	size := strconv.FormatUint(point.SizeBytes, 10)
	var values []string
	for _, key := range s.swept {
		values = append(values, csvText(optionField(key).cell(row{run: run, point: point}, true)))
	}
	for _, sample := range *point.Samples {
		start := strconv.FormatFloat(sample.Start, 'f', nanosecondDigits, 64)
		cells := []string{test, repeat, size, csvText(sample.Part), start, exact(sample.Nanoseconds)}
		_ = s.csv.Write(append(cells, values...))
	}
	s.csv.Flush()
	*point.Samples = nil
}

// Err is the first error in writing.
func (s *SampleWriter) Err() error { return s.csv.Error() }
