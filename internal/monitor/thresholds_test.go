package monitor

import (
	"bufio"
	"io"
	"strings"
	"testing"
	"time"

	"stride/internal/flow"
	"stride/internal/locate"
	"stride/internal/result"
)

func (f *watched) repeat(rounds int, reading flow.Reading) {
	for range rounds {
		f.count(reading)
	}
}

func TestAFlowIsBrokenAfterTwoDeadRoundsOrFiveSilentOnes(t *testing.T) {
	for dead, rounds := range map[bool]int{true: 2, false: 5} {
		var f watched
		lost := flow.Reading{Sent: 2, Lost: 2, Dead: dead}
		f.repeat(rounds-1, lost)
		before := f.broken()
		f.count(lost)
		after := f.broken()
		f.count(flow.Reading{Sent: 2, Lost: 1})
		if before || !after || f.broken() {
			t.Errorf("dead %v: broken %v, then %v, and after an arrival %v", dead, before, after, f.broken())
		}
	}
}

func TestAWindowHoldsSixtyRounds(t *testing.T) {
	var f watched
	f.count(flow.Reading{Sent: 100, Lost: 7})
	f.repeat(59, flow.Reading{Sent: 10})
	if want := (flow.Loss{Packets: 690, Resends: 7}); f.window.total != want {
		t.Errorf("got %+v", f.window.total)
	}
	f.count(flow.Reading{Sent: 10})
	if want := (flow.Loss{Packets: 600}); f.window.total != want {
		t.Errorf("got %+v", f.window.total)
	}
}

func TestOnlyANamedFaultsLossesAreForgottenEarly(t *testing.T) {
	// With 20 of 100 lost, 100 more clean ones would have lost 10 at the 10% that is left.
	for _, test := range []struct {
		faults int
		clean  uint64
		lost   uint64
	}{{1, 99, 20}, {1, 100, 0}, {0, 100, 20}} {
		f := watched{faults: test.faults}
		f.count(flow.Reading{Sent: 100, Lost: 20})
		f.count(flow.Reading{Sent: test.clean})
		if f.window.total.Resends != test.lost {
			t.Errorf("%+v: got %+v", test, f.window.total)
		}
	}
}

func TestAVerdictMustHold(t *testing.T) {
	two := make([]*locate.Flow, 2)
	port := locate.Part{Kind: locate.Port}
	for _, test := range []struct {
		found  locate.Fault
		faults int
		want   int
	}{
		{locate.Fault{Part: port, Symptom: locate.Broken, Bad: two}, 0, 3},
		{locate.Fault{Part: port, Symptom: locate.Lossy, Bad: two}, 0, 8},
		{locate.Fault{Part: port, Symptom: locate.Broken, Bad: two[:1]}, 0, 7},
		{locate.Fault{Part: port, Symptom: locate.Lossy, Bad: two, Partly: true}, 0, 20},
		{locate.Fault{Part: port, Symptom: locate.Lossy, Bad: two, Candidates: []locate.Part{port}}, 0, 20},
		{locate.Fault{Part: locate.Part{Kind: locate.PortPair}, Symptom: locate.Lossy, Bad: two}, 0, 20},
		{locate.Fault{Part: port, Symptom: locate.Broken, Bad: two}, 1, 25},
	} {
		c := &candidate{found: test.found, flows: []*watched{{faults: test.faults}}}
		if got := new(monitor).holdOf(c); got != test.want {
			t.Errorf("%+v: got %d", test, got)
		}
	}
}

func TestAStalledReaderHoldsNobodyUp(t *testing.T) {
	reader, writer := io.Pipe()
	spool := NewSpool(writer)
	const lines = spoolLines + 100
	for range lines {
		spool.Add("a line")
	}
	closed := make(chan error)
	go func() {
		err := spool.Close()
		_ = writer.Close()
		closed <- err
	}()
	read := uint64(0)
	for scanner := bufio.NewScanner(reader); scanner.Scan(); {
		read++
	}
	err := <-closed
	if read < spoolLines || read+spool.Dropped() != lines || err == nil || !strings.Contains(err.Error(), "stalled") {
		t.Errorf("%d read and %d dropped: %v", read, spool.Dropped(), err)
	}
}

func TestAnEventIsOneLine(t *testing.T) {
	event := Event{
		Time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Change: Began, ID: 7,
		Fault: result.Fault{Kind: result.Unreachable, Host: "node1", Message: "ssh said:\nno"}.Completed(),
	}
	if want := `2026-01-02T03:04:05Z begin fault 7: host node1 (unreachable): ssh said:\nno`; event.String() != want {
		t.Errorf("got %s", event)
	}
	event.Change = Ended
	event.Reason = Cleared
	event.Seconds = 61.5
	if want := "2026-01-02T03:04:05Z end fault 7: host node1 (unreachable): cleared after 1m1s"; event.String() != want {
		t.Errorf("got %s", event)
	}
}
