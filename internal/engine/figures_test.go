package engine

import (
	"fmt"
	"math"
	"testing"
	"time"

	"stride/internal/latency"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec/spectest"
)

func TestStallTimeoutOutlastsRetriesAndTheNextCompletion(t *testing.T) {
	if got := RetryTime(spectest.Of(t, "write bw")); got != 536_870_912 { // 8 x 4096 ns x 2^14
		t.Errorf("a QP retries for %v", got)
	}
	for _, c := range []struct {
		test    string
		task    Task
		seconds float64
	}{
		{"write bw", Task{Size: 1e6, SignalEvery: 5}, 5 + 2},                // 10 MB at 5 MB/s
		{"write bw", Task{Size: 1e6, SignalEvery: 5, Rate: 2}, 5 + 2 + 5},   // 10 messages at 2 a second
		{"write lat", Task{Size: 1e6, SignalEvery: 5}, 5 + 0.4},             // there and back
		{"write bw qp-timeout=20 retries=0", Task{}, 2*4.294967296 + 1},     // 4096 ns x 2^20
		{"write bw", Task{Size: 1, SignalEvery: 1, Rate: 1e-9}, 7 * 86_400}, // a week at most
	} {
		if got := StallTimeout(spectest.Of(t, c.test), c.task, 2); math.Abs(got.Seconds()-c.seconds) > 1e-6 {
			t.Errorf("%s with %+v: %v, want %v s", c.test, c.task, got, c.seconds)
		}
	}
}

func TestBurstsOfAFlow(t *testing.T) {
	for _, c := range []struct {
		test    string
		task    Task
		overTCP bool
		want    string
	}{
		{"write bw", Task{Size: 1024, SignalEvery: 8, PostList: 2}, false, "32 0s"},
		{"write bw", Task{Size: 1024, SignalEvery: 1, PostList: 2}, false, "8 0s"},
		{"write bw", Task{Size: 1024, SignalEvery: 8, PostList: 2}, true, "1397 0s"}, // 32 + 4096/3
		{"send lat", Task{SignalEvery: 8}, true, "1 0s"},
		{"send lat connection=UD", Task{}, false, "1 500ms"},
	} {
		messages, grace := Burst(spectest.Of(t, c.test), c.task, 4, c.overTCP)
		if got := fmt.Sprintf("%.0f %v", messages, grace); got != c.want {
			t.Errorf("%s with %+v: %s, want %s", c.test, c.task, got, c.want)
		}
	}
}

func endedJob(loop *rdma.Loop) *Job {
	thread := &Thread{done: make(chan struct{})}
	close(thread.done)
	return &Job{runner: &runner{Loop: loop}, thread: thread}
}

func TestOutcomeOfAJob(t *testing.T) {
	// After the first batch of 20, the other 80 took 800 ns, so all 100 would have taken 1000.
	meter := &rdma.Meter{FirstArrival: 200, LastArrival: 1000, FirstBatch: 20, Turns: 8, IdleTurns: 2, LostProbes: 3}
	meter.Arrived.Store(100)
	meter.Completed.Store(70)
	if got, _ := endedJob(&rdma.Loop{Meter: meter}).Wait(); got.ArrivalSpan != 1000 || got.Completed != 0 {
		t.Errorf("a receiver has %+v", got)
	}
	if got, _ := endedJob(&rdma.Loop{Meter: meter, Posts: true}).Wait(); got.Busy != 0.75 || got.Completed != 70 {
		t.Errorf("a sender has %+v", got)
	}
	samples := latency.New()
	samples.Record(5)
	prober := endedJob(&rdma.Loop{Meter: meter, Posts: true, Samples: samples})
	final, _ := prober.Wait()
	for _, got := range []Outcome{final, *prober.SamplesSoFar()} {
		if got.Completed != 4 || got.LostProbes != 3 || got.Samples.Count() != 1 {
			t.Errorf("a prober has %+v", got)
		}
	}
}

func TestOnlyAHalfRoundTripIsHalved(t *testing.T) {
	for kind, want := range map[string]float64{"half-round-trip": 0.5, "round-trip": 1, "completion": 1} {
		if got, scale := LatencyKind(spectest.Of(t, "send lat lat-kind="+kind)); got != kind || scale != want {
			t.Errorf("%s is %s at %v", kind, got, scale)
		}
	}
}

// keyless is a region for a link that never runs.
type keyless struct{ rdma.Region }

func (keyless) LocalKey() uint32 { return 0 }

// unmapped is that link's memory.
type unmapped struct{ rdma.Memory }

func (unmapped) Addr() uint64 { return 0 }

func (unmapped) Bytes() []byte { return nil }

func TestPacingAndSequenceNumbers(t *testing.T) {
	config := LinkConfig{Spec: spectest.Of(t, "write bw"), QPs: 1}
	nowhere := buffer{unmapped{}, keyless{}}
	link := &Link{shape: shapeOf(config), config: config, data: nowhere, control: nowhere}
	job, err := link.NewJob(Task{Size: 1, Depth: 1, PostList: 1, SignalEvery: 1, Rate: 4000})
	if err != nil || job.runner.interval != 250_000 {
		t.Fatalf("4000 messages a second give %+v and %v", job, err)
	}
	if got := (&runner{interval: 2.5}).due(100, 4); got != 110 {
		t.Errorf("message 4 is due at %d", got)
	}
	if ahead, behind := widen(2, 1<<32-3), widen(1<<32-1, 1<<32+5); ahead != 1<<32+2 || behind != 1<<32-1 {
		t.Errorf("got %d and %d", ahead, behind)
	}
}

func TestCreditsComeBackAQuarterAtATime(t *testing.T) {
	for depth, want := range map[int]int{1024: 256, 256: 64, 200: 64, 100: 50, 1: 1} {
		sh := shapeOf(LinkConfig{Spec: spectest.Of(t, fmt.Sprint("send bw rx-depth=", depth)), QPs: 1})
		if sh.creditWorth != want || sh.creditWindow != depth {
			t.Errorf("a depth of %d has %d of %d, want %d", depth, sh.creditWorth, sh.creditWindow, want)
		}
	}
}

func TestFootprintOfAStream(t *testing.T) {
	// A page, two areas of 64K and a page, and for each QP 8 sends and a receive of 128 bytes.
	got := Footprint(LinkConfig{Spec: spectest.Of(t, "write bw size=64K tx-depth=8"), QPs: 2})
	if want := 4096.0 + 2*69632 + 2*9*128; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
	iWARP := LinkConfig{Spec: spectest.Of(t, "write bw tx-depth=8"), QPs: 1, Port: rdma.Port{Protocol: rdma.IWARP}}
	if sends, _ := shapeOf(iWARP).depths(); sends != 9 {
		t.Errorf("on iWARP there are %d sends, want one more for the closing Read", sends)
	}
}

func TestQueueStateCountsWhatIsOwed(t *testing.T) {
	link := &Link{shape: shape{qps: 3}, config: LinkConfig{FirstQP: 10}, states: []rdma.QPState{
		{Posted: 20, Completed: 17, Unsignalled: 3}, {Posted: 20, Completed: 16, Unsignalled: 3}, {Posted: 9},
	}}
	state := link.State()
	state.State = "RTS"
	if want := "49 posted, 33 completed, 16 outstanding, 2 of 3 QPs waiting, QP 11 in state RTS"; state.String() != want {
		t.Errorf("got %s", state)
	}
}

func TestAttendedAddsSleepToAnotherThreadsCPUTime(t *testing.T) {
	release := make(chan struct{})
	job := &Job{runner: &runner{}, thread: Go(Anywhere, func() error { <-release; return nil })}
	defer close(release)
	job.runner.slept.Store(int64(time.Hour))
	if job.thread.cpuTime() <= 0 || job.Attended() <= time.Hour {
		t.Errorf("the thread has used %v, and attended for %v", job.thread.cpuTime(), job.Attended())
	}
}

func TestTheMeanLiesBetweenTheBestAndTheWorstInterval(t *testing.T) {
	const size = 125000 // 1,000 a second make a Gb/s
	for _, c := range []struct {
		name     string
		messages uint64
		seconds  float64
		want     string
	}{
		{
			"half an interval is one of its own", 5000, 2.5,
			"[{0 1 1000 1 <nil>} {1 1 2000 2 <nil>} {2 0.5 2000 4 <nil>}] 4 1",
		},
		{"less joins the last", 4000, 2.25, "[{0 1 1000 1 <nil>} {1 1.25 3000 2.4 <nil>}] 2.4 1"},
		{"a silent end counts", 3000, 3, "[{0 1 1000 1 <nil>} {1 1 2000 2 <nil>} {2 1 0 0 <nil>}] 2 0"},
		{"a window that was shorter than its readings", 3000, 1, "[{0 1 1000 1 <nil>} {1 1 2000 2 <nil>}] 3 1"},
	} {
		var intervals Intervals
		intervals.Add(result.Interval{Seconds: 1, Messages: 1000, BandwidthGbps: 1})
		intervals.Add(result.Interval{Start: 1, Seconds: 1, Messages: 2000, BandwidthGbps: 2})
		intervals.Close(c.messages, size, c.seconds)
		point := result.Point{Traffic: result.Delivered(c.messages, size, c.seconds)}
		intervals.Into(&point)
		got := fmt.Sprint(point.Intervals, point.BestInterval.BandwidthGbps, point.WorstInterval.BandwidthGbps)
		if got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
	var intervals Intervals
	intervals.Add(result.Interval{Seconds: 1, BandwidthGbps: 2})
	point := result.Point{Traffic: result.Traffic{BandwidthGbps: 1.999}}
	intervals.Into(&point)
	if point.WorstInterval.BandwidthGbps != 1.999 {
		t.Errorf("the worst interval is %+v", point.WorstInterval)
	}
}
