package report

import (
	"io"

	"stride/internal/result"
	"stride/internal/spec"
)

// Stream is a watcher that writes a run as JSON lines while it grows.
type Stream struct {
	result.Ignore
	w   io.Writer
	run *result.Run
	err error
}

// NewStream writes the events of run to w.
func NewStream(w io.Writer, run *result.Run) *Stream { return &Stream{w: w, run: run} }

type event struct {
	Event string `json:"event"`
	Run   string `json:"run"`
}

// The lines of a stream.
type (
	// TestEvent is a test that has connected.
	TestEvent struct {
		event
		*result.Test
	}
	// IntervalEvent is an interval of a point that is under way.
	IntervalEvent struct {
		event
		Test      string `json:"test"`
		Repeat    int    `json:"repeat"`
		SizeBytes uint64 `json:"size_bytes"`
		result.Interval
	}
	// PointEvent is a point that has ended.
	PointEvent struct {
		event
		*result.Point
	}
	// FindingEvent is a finding.
	FindingEvent struct {
		event
		result.Finding
	}
	// EndEvent is the run, whose points its own empty list hides.
	EndEvent struct {
		event
		*result.Run
		Points []result.Point `json:"points,omitempty"`
	}
)

func (s *Stream) write(line any) {
	if s.err == nil {
		s.err = writeJSON(s.w, line, "")
	}
}

// TestStarted writes a test line.
func (s *Stream) TestStarted(_ *result.Run, test *result.Test) {
	s.write(TestEvent{event{"test", s.run.ID}, test})
}

// IntervalEnded writes an interval line.
func (s *Stream) IntervalEnded(progress result.Progress, interval result.Interval) {
	head := event{"interval", s.run.ID}
	s.write(IntervalEvent{head, progress.Test, progress.Repeat, progress.SizeBytes, interval})
}

// PointEnded writes a point line.
func (s *Stream) PointEnded(_ *result.Run, point *result.Point) {
	s.write(PointEvent{event{"point", s.run.ID}, point})
}

// Found writes a finding line.
func (s *Stream) Found(finding result.Finding) {
	s.write(FindingEvent{event{"finding", s.run.ID}, finding})
}

// Finish writes the last line, which is the run without its points, and returns the first error.
func (s *Stream) Finish() error {
	s.write(EndEvent{event: event{"end", s.run.ID}, Run: s.run})
	return s.err
}

// replay tells a watcher of a finished run, test by test.
func replay(run *result.Run, watcher result.Watcher) {
	for _, test := range testsOf(run) {
		replayTest(run, test, watcher)
	}
	for _, finding := range run.Findings {
		watcher.Found(finding)
	}
}

func replayTest(run *result.Run, test testPoints, watcher result.Watcher) {
	watcher.TestStarted(run, test.Test)
	for _, point := range test.points {
		if spec.Interval.In(test.Spec) {
			progress := result.Progress{Test: point.Test, Repeat: point.Repeat, SizeBytes: point.SizeBytes}
			for _, interval := range point.Intervals {
				watcher.IntervalEnded(progress, interval)
			}
		}
		watcher.PointEnded(run, point)
	}
}
