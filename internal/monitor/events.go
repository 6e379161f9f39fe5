package monitor

import (
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"stride/internal/report"
	"stride/internal/result"
)

// EventSchema names the format of an Event in JSON.
const EventSchema = "stride.monitor/1"

// Change is what an event tells of a fault.
type Change string

// The changes.
const (
	Began Change = "begin"
	Ended Change = "end"
)

// Reason says why a fault ended.
type Reason string

const (
	// Cleared faults have stopped showing.
	Cleared Reason = "cleared"
	// Replaced faults have given way to another that explains what they did.
	Replaced Reason = "replaced"
)

// Event is the beginning or the end of a fault.
type Event struct {
	Schema string    `json:"schema"`
	Time   time.Time `json:"time"`
	Change Change    `json:"event"`
	// ID counts a run's faults from 1, and is the same in both events of one.
	ID int `json:"id"`
	// Fault is as it was when it began.
	Fault result.Fault `json:"fault"`
	// Reason and Seconds, the time that the fault lasted, come with its end.
	Reason  Reason  `json:"reason,omitempty"`
	Seconds float64 `json:"seconds,omitempty"`
}

// String is the event as a line of text.
func (e Event) String() string {
	detail := e.Fault.Message
	if e.Change == Ended {
		detail = fmt.Sprintf("%s after %v", e.Reason, time.Duration(e.Seconds)*time.Second)
	}
	return report.Clean(fmt.Sprintf("%s %s fault %d: %s %s (%s): %s",
		e.Time.Format(time.RFC3339), e.Change, e.ID, e.Fault.Scope, e.Fault.Blames.Name, e.Fault.Kind, detail))
}

// spoolLines holds the loss and the return of every host of the largest cluster.
const spoolLines = 1 << 14

// Spool writes lines on a goroutine of its own, so that a reader that stalls holds nobody up.
type Spool struct {
	lines   chan string
	done    chan error
	dropped atomic.Uint64
}

// NewSpool must be closed.
func NewSpool(w io.Writer) *Spool {
	s := &Spool{lines: make(chan string, spoolLines), done: make(chan error, 1)}
	go func() {
		var failure error
		for line := range s.lines {
			if _, err := io.WriteString(w, line+"\n"); err != nil {
				s.dropped.Add(1)
				failure = err
			}
		}
		s.done <- failure
	}()
	return s
}

// Add drops the line if too many are waiting.
func (s *Spool) Add(line string) {
	select {
	case s.lines <- line:
	default:
		s.dropped.Add(1)
	}
}

// Dropped counts the lines that were not written.
func (s *Spool) Dropped() uint64 { return s.dropped.Load() }

// Close waits for the lines to be written, and fails if any was not.
func (s *Spool) Close() error {
	close(s.lines)
	if err := <-s.done; err != nil {
		return fmt.Errorf("%d lines were not written: %w", s.Dropped(), err)
	}
	if s.Dropped() > 0 {
		return fmt.Errorf("%d lines were not written, since their reader had stalled", s.Dropped())
	}
	return nil
}
