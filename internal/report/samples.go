package report

import (
	"encoding/csv"
	"io"
	"strconv"

	"stride/internal/result"
)

// SampleWriter is the watcher that writes every latency sample as a row of CSV, point by point.
type SampleWriter struct {
	result.Ignore
	csv *csv.Writer
}

// NewSampleWriter begins with the heading.
func NewSampleWriter(w io.Writer) *SampleWriter {
	s := &SampleWriter{csv: csv.NewWriter(w)}
	// The writer keeps its first error, for Err.
	_ = s.csv.Write([]string{"test", "repeat", "size_bytes", "part", "start_seconds", "latency_ns"})
	s.csv.Flush()
	return s
}

// PointEnded writes the point's samples and lets go of them, so that a long sweep needs no more memory than one point.
func (s *SampleWriter) PointEnded(_ *result.Run, point *result.Point) {
	if point.Samples == nil {
		return
	}
	const nanosecondDigits = 9
	test := csvText(point.Test)
	repeat := strconv.Itoa(point.Repeat)
	size := strconv.FormatUint(point.SizeBytes, 10)
	for _, sample := range *point.Samples {
		start := strconv.FormatFloat(sample.Start, 'f', nanosecondDigits, 64)
		_ = s.csv.Write([]string{test, repeat, size, csvText(sample.Part), start, exact(sample.Nanoseconds)})
	}
	s.csv.Flush()
	*point.Samples = nil
}

// Err is the first error in writing.
func (s *SampleWriter) Err() error { return s.csv.Error() }
