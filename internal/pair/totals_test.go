package pair

import (
	"math"
	"testing"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/engine"
	"stride/internal/latency"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
	"stride/internal/tuning"
)

const (
	second = int64(time.Second)
	// With messages of this size, 1,000 a second make a Gb/s.
	messageBytes = 125000
)

// watcher passes events to those of its functions that are set.
type watcher struct {
	result.Ignore
	progress func(result.Progress)
	interval func(result.Interval)
}

func (w watcher) Progress(progress result.Progress) {
	if w.progress != nil {
		w.progress(progress)
	}
}

func (w watcher) IntervalEnded(_ result.Progress, interval result.Interval) {
	if w.interval != nil {
		w.interval(interval)
	}
}

func recorder(w watcher) *result.Recorder {
	return &result.Recorder{Run: result.New(""), Watchers: []result.Watcher{w}}
}

func newPointTotals(t *testing.T, options string) *pointTotals {
	t.Helper()
	test := spectest.Of(t, "send bw", options)
	s := &session{
		Client: &Client{ends: [2]*remote{{side: client}, {side: server}}},
		rec:    recorder(watcher{}),
		test: Test{
			Spec: test,
		},
		tuned: &tuning.Plan{Spec: test},
		plan:  newPlan(test, spec.Spec{}, make([]route.Rail, 1)),
	}
	return &pointTotals{session: s, point: result.Point{SizeBytes: messageBytes}}
}

// ran is a job's outcomes at its initiator and at its target.
type ran struct {
	worker           int
	sender, receiver engine.Outcome
}

func sent(messages uint64, started, ended int64) engine.Outcome {
	return engine.Outcome{Completed: messages, Started: started, Ended: ended}
}

func (t *pointTotals) take(serverAhead int64, jobs ...ran) error {
	phase := &phaseResult{serverAhead: serverAhead}
	for _, job := range jobs {
		from := t.plan.Workers[job.worker].Initiator
		phase.jobs = append(phase.jobs, protocol.WorkerTask{Worker: job.worker})
		phase.outcomes[from] = append(phase.outcomes[from], job.sender)
		phase.outcomes[from.Other()] = append(phase.outcomes[from.Other()], job.receiver)
	}
	return t.add(phase, t.plan.Workers[jobs[0].worker].UDPPort)
}

func near(got, want float64) bool { return math.Abs(got-want) <= 1e-9*want }

func TestBandwidthWindows(t *testing.T) {
	const ahead = 1000 * second
	arrived := func(messages uint64, span int64) engine.Outcome {
		return engine.Outcome{Arrived: messages, ArrivalSpan: time.Duration(span)}
	}
	for _, c := range []struct {
		name, options string
		phases        [][]ran
		seconds, gbps float64
		lost          uint64
		parts         []float64
	}{
		{"threads share one window", "threads=2 qps=2",
			[][]ran{{{worker: 0, sender: sent(6000, second, 3*second)}, {worker: 1, sender: sent(2000, 2*second, 5*second)}}}, 4, 2, 0, nil},
		{"the server's times move to the client's clock", "bidirectional=on",
			[][]ran{{{worker: 0, sender: sent(6000, second, 2*second)}, {worker: 1, sender: sent(2000, ahead+second, ahead+3*second)}}}, 2, 4, 0, []float64{3, 1}},
		{"a receiver that took longer closes the window", "connection=UD",
			[][]ran{{{0, sent(9000, second, 2*second), arrived(8000, 2*second)}}}, 2, 4, 1000, nil},
		{"a burst of arrivals does not shorten it", "connection=UD",
			[][]ran{{{0, sent(9000, second, 2*second), arrived(3000, second/10)}}}, 1, 3, 6000, nil},
		{"stragglers from the warm-up are not counted", "connection=UC",
			[][]ran{{{0, sent(9000, second, 2*second), arrived(9005, second)}}}, 1, 9, 0, nil},
		{"paths take turns, and the time between them is left out", "paths=2",
			[][]ran{{{worker: 0, sender: sent(9000, second, 2*second)}}, {{worker: 1, sender: sent(3000, 7*second, 10*second)}}}, 4, 3, 0, []float64{9, 1}},
	} {
		totals := newPointTotals(t, c.options)
		for _, jobs := range c.phases {
			if err := totals.take(ahead, jobs...); err != nil {
				t.Fatalf("%s: %v", c.name, err)
			}
		}
		point := totals.finish()
		if !near(point.Seconds, c.seconds) || !near(point.BandwidthGbps, c.gbps) || len(point.Parts) != len(c.parts) {
			t.Fatalf("%s: got %+v, want %v Gb/s over %v s in %d parts", c.name, point, c.gbps, c.seconds, len(c.parts))
		}
		lossy := spec.Connection.In(totals.test.Spec)
		if lossy != (point.Lost != nil) || lossy && *point.Lost != c.lost {
			t.Errorf("%s: got %+v, want %d lost", c.name, point.Traffic, c.lost)
		}
		for i, part := range point.Parts {
			if !near(part.BandwidthGbps, c.parts[i]) {
				t.Errorf("%s: %s has %v Gb/s, want %v", c.name, part.Name, part.BandwidthGbps, c.parts[i])
			}
		}
	}
}

func TestNoArrivalIsAFailureAndNotARate(t *testing.T) {
	err := newPointTotals(t, "connection=UD").take(0, ran{sender: sent(9000, second, 2*second)})
	if control.CauseOf(err) != control.NoPath {
		t.Errorf("got %v", err)
	}
}

func TestLatencyMergesThreadsHalvesAndCountsLoss(t *testing.T) {
	probes := func(worker int, nanoseconds int64, lost uint64) ran {
		job := ran{worker: worker, sender: sent(1+lost, second, 2*second)}
		job.sender.Samples = latency.New()
		job.sender.LostProbes = lost
		job.sender.Samples.Record(nanoseconds)
		return job
	}
	totals := newPointTotals(t, "measure=lat lat-kind=half-round-trip connection=UD threads=2 qps=2")
	if err := totals.take(0, probes(0, 2000, 0), probes(1, 6000, 3)); err != nil {
		t.Fatal(err)
	}
	point := totals.finish()
	if got := point.Latency; point.Messages != 2 || *point.Lost != 3 || point.BandwidthGbps != 0 || got.Min != 1000 ||
		got.Mean != 2000 ||
		got.Max != 3000 {
		t.Errorf("got %+v with %+v", point.Traffic, got)
	}
}

func TestSalvageKeepsWhatAFailedStreamDelivered(t *testing.T) {
	salvage := func(completed ...uint64) *result.Point {
		totals := newPointTotals(t, "interval=1s")
		order := &phaseOrder{ArmRequest: protocol.ArmRequest{Jobs: make([]protocol.WorkerTask, 1)}}
		totals.follow(order)
		for i, count := range completed {
			elapsed := int64(i+1) * second
			order.onReading(
				reading{
					tick:  int(time.Duration(elapsed) / order.tick),
					start: [2]int64{second, 50 * second},
					ends: [2]protocol.Status{
						{
							Now:  second + elapsed,
							Jobs: []protocol.JobStatus{{Completed: count}},
						},
						{Now: 50*second + elapsed, Jobs: make([]protocol.JobStatus, 1)},
					},
				},
			)
		}
		return totals.salvage()
	}
	// A pause counts against the stream. The silence at the end, in which the failure was awaited, does not.
	point := salvage(5000, 5000, 6000, 6000, 6000)
	if point == nil || !point.Partial || point.Messages != 6000 || !near(point.Seconds, 3) ||
		!near(point.BandwidthGbps, 2) ||
		!near(point.BestInterval.BandwidthGbps, 5) ||
		point.WorstInterval.BandwidthGbps != 0 ||
		!near(point.WorstInterval.Start, 1) {
		t.Errorf("got %+v", point)
	}
	if idle, empty := salvage(0, 0), salvage(); idle != nil || empty != nil {
		t.Errorf("nothing was delivered, and kept were %+v, %+v", idle, empty)
	}
}
