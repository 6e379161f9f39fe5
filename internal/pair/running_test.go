package pair

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/diagnose"
	"stride/internal/engine"
	"stride/internal/host"
	"stride/internal/latency"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

// saver keeps the checkpoints that it is offered.
type saver struct {
	result.Ignore
	saved []result.Point
}

func (s *saver) Checkpoint(_ *result.Run, soFar []result.Point) { s.saved = append(s.saved, soFar...) }

// followed has a point follow all its workers. Its result feeds it a reading of the client's jobs.
func followed(totals *pointTotals) (*phaseOrder, func(at time.Duration, jobs ...protocol.JobStatus)) {
	order := &phaseOrder{}
	for worker := range totals.plan.Workers {
		order.Jobs = append(order.Jobs, protocol.WorkerTask{Worker: worker, Task: engine.Task{SignalEvery: 1}})
	}
	totals.checkpointed = rdma.Now()
	totals.follow(order)
	totals.checkpointed = second
	return order, func(at time.Duration, jobs ...protocol.JobStatus) {
		order.onReading(reading{
			tick: int(at / totals.running.flows[0].watch.Tick), start: [2]int64{second, 50 * second},
			ends: [2]protocol.Status{
				{
					Now:  second + int64(at),
					Jobs: jobs,
				},
				{Now: 50*second + int64(at), Jobs: make([]protocol.JobStatus, len(jobs))},
			},
		})
	}
}

func TestAStreamIsOfferedForSavingEveryFiveSeconds(t *testing.T) {
	for _, options := range []string{"", "interval=1h"} {
		totals := newPointTotals(t, options)
		kept := &saver{}
		totals.rec.Watchers = append(totals.rec.Watchers, kept)
		_, read := followed(totals)
		for quarter := range 41 {
			read(time.Duration(quarter+1)*250*time.Millisecond, protocol.JobStatus{Completed: uint64(quarter+1) * 500})
		}
		var got []string
		for _, point := range kept.saved {
			got = append(got, fmt.Sprint(point.Seconds, point.Messages, point.BandwidthGbps, point.Partial))
		}
		if want := "4.75 9500 2 true, 9.5 19000 2 true"; strings.Join(got, ", ") != want {
			t.Errorf("%q: got %v, want %s", options, got, want)
		}
		// The checkpoints leave the totals as they were.
		if err := totals.take(0, ran{sender: sent(22000, second, 12*second)}); err != nil {
			t.Fatal(err)
		}
		point := totals.finish()
		inIntervals := uint64(0)
		for _, interval := range point.Intervals {
			inIntervals += interval.Messages
		}
		if point.Messages != 22000 || inIntervals != 22000 || point.Seconds != 11 || point.Partial {
			t.Errorf("%q: the intervals hold %d messages of %+v", options, inIntervals, point.Traffic)
		}
	}
}

func TestLatencySamplesAreFetchedOnlyForACheckpoint(t *testing.T) {
	totals := newPointTotals(t, "measure=lat lat-kind=half-round-trip")
	kept := &saver{}
	totals.rec.Watchers = append(totals.rec.Watchers, kept)
	order, read := followed(totals)
	read(4700*time.Millisecond, protocol.JobStatus{Completed: 1})
	if order.withSamples {
		t.Error("samples are asked for early")
	}
	read(4750*time.Millisecond, protocol.JobStatus{Completed: 2})
	if !order.withSamples || kept.saved != nil {
		t.Fatalf("samples are not asked for, and saved are %+v", kept.saved)
	}
	soFar := sent(1, second, 6*second)
	soFar.Samples = latency.New()
	soFar.Samples.Record(3000)
	read(5*time.Second, protocol.JobStatus{Completed: 3, SoFar: &soFar})
	if len(kept.saved) != 1 || kept.saved[0].Latency.Mean != 1500 || kept.saved[0].Seconds != 5 || order.withSamples {
		t.Errorf("saved are %+v", kept.saved)
	}
}

func TestAnOutageNamesItsPartAndADescheduledThreadIsAPause(t *testing.T) {
	totals := newPointTotals(t, "")
	totals.plan = newPlan(totals.test.Spec, spec.Spec{}, []route.Rail{
		{Client: route.End{Device: "a", Port: 1}, Server: route.End{Device: "a", Port: 1}},
		{Client: route.End{Device: "b", Port: 1}, Server: route.End{Device: "b", Port: 1}},
		{Client: route.End{Device: "c", Port: 1}, Server: route.End{Device: "c", Port: 1}},
	})
	_, read := followed(totals)
	jobs := make([]protocol.JobStatus, 3)
	for tick := range 20 {
		down := tick >= 5 && tick < 12
		for job := range jobs {
			if !down || job == 0 {
				jobs[job].Completed += 1000
			}
			if down && job == 2 {
				jobs[job].Absent += 100 * time.Millisecond
			}
		}
		read(time.Duration(tick+1)*100*time.Millisecond, jobs...)
	}
	got := fmt.Sprint(totals.running.outages(10))
	want := "[{b:1-b:1 10.5 0.7 false} {c:1-c:1 10.5 0.7 true}]"
	if got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAbsenceOfAThread(t *testing.T) {
	var seen absences
	got := []time.Duration{seen.since(5, false), seen.since(7, false), seen.since(8, true), seen.since(0, false)}
	if fmt.Sprint(got) != "[5ns 2ns 3ns 0s]" {
		t.Errorf("the coordinator reads %v", got)
	}
}

func TestPartsHaveTheirOwnTimeAndPace(t *testing.T) {
	totals := newPointTotals(t, "bidirectional=on")
	paced := engine.Task{Rate: 4000}
	jobs := []protocol.WorkerTask{{Worker: 0, Task: paced}, {Worker: 1, Task: paced}}
	totals.addSums(jobs, []sum{
		{
			messages: 4000,
			started:  second,
			ended:    2 * second,
		},
		{messages: 1500, lost: 500, started: second, ended: 3 * second},
	}, 0)
	point := totals.totalled()
	got := fmt.Sprint(*point.Pace)
	for _, part := range point.Parts {
		got += fmt.Sprint(" ", part.BandwidthGbps, part.ActiveGbps, *part.Pace)
	}
	if want := "{8000 8 37.5} 2 4 {4000 4 100} 0.75 0.75 {4000 4 25}"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	// Ten probes a tenth of a second apart span 0.9 s.
	probes := sum{messages: 10, samples: latency.New(), paced: 10, workers: 1}
	if pace := probes.pace(2, 0.9); !near(pace.AchievedPercent, 100) || pace.AskedGbps != 0 {
		t.Errorf("probes have %+v", pace)
	}
}

// railsAt is a session with a RoCE rail at each rate.
func railsAt(t *testing.T, options string, gbps ...float64) *session {
	s := newPointTotals(t, options).session
	var facts host.Facts
	for i, rate := range gbps {
		port := host.Port{
			Port:  rdma.Port{Number: 1, Protocol: rdma.RoCE, MTU: 4096, MaxMessage: 1 << 30, MaxSend: 1 << 30},
			Speed: host.Speed{RateGbps: rate, DataGbps: rate},
		}
		device := host.Device{Name: fmt.Sprint("nic", i), Kind: rdma.Hardware, Ports: []host.Port{port}}
		device.Ops = map[rdma.Connection][]rdma.Op{rdma.RC: {rdma.Send}}
		device.Limits = rdma.Limits{QPs: 64, QueueDepth: 1024, CQDepth: 1 << 16}
		facts.Devices = append(facts.Devices, device)
		end := route.End{Device: device.Name, Port: 1}
		s.choice.Rails = append(s.choice.Rails, route.Rail{Protocol: rdma.RoCE, Client: end, Server: end})
	}
	s.offers = [2]route.Offer{{Facts: facts}, {Facts: facts}}
	if err := s.tune(); err != nil {
		t.Fatal(err)
	}
	var load spec.Spec
	if s.load != nil {
		load = s.load.Spec
	}
	s.plan = newPlan(s.tuned.Spec, load, s.choice.Rails)
	return s
}

func TestAPacedRateIsSharedOutOverWorkers(t *testing.T) {
	// A Send of 4K is 4178 bytes on the wire, so 100 Gb/s carry 2,991,862 a second.
	for options, want := range map[string]string{
		"size=4K rate=50%":                          "[1495931 4487793]",
		"size=4K rate=600msg/s threads=2 qps=3":     "[200 100 200 100]",
		"size=4K rate=600msg/s bidirectional=on":    "[300 300 300 300]",
		"measure=lat under-load=on rate=1000msg/s ": "[0 0 500 500]",
	} {
		s := railsAt(t, options, 100, 300)
		jobs, _ := s.tasks(s.tuned.Spec.Sizes()[0], 0, 0)
		var rates []float64
		for _, job := range jobs {
			rates = append(rates, job.Task.Rate)
		}
		if got := fmt.Sprintf("%.0f", rates); got != want {
			t.Errorf("%s: got %s, want %s", options, got, want)
		}
	}
}

func TestEachDirectionHasHalfOfItsRailsCeiling(t *testing.T) {
	totals := railsAt(t, "size=4K bidirectional=on", 100, 300).newPointTotals(1, 4096)
	if got := fmt.Sprintf("%.2f", totals.partCeilings()); got != "[98.04 294.11]" { // x 4096/4178
		t.Errorf("got %s", got)
	}
}

func TestTheLoadHasTheQPsThatWereAskedFor(t *testing.T) {
	workers := railsAt(t, "measure=lat under-load=on qps=4", 100).plan.Workers
	if len(workers) != 2 || !workers[1].Load || workers[1].QPs != 4 {
		t.Errorf("got %+v", workers)
	}
}

func TestAStallIsNotBlamedOnAFirewall(t *testing.T) {
	order := &phaseOrder{ArmRequest: protocol.ArmRequest{Jobs: make([]protocol.WorkerTask, 1)}}
	dead := PathCheck{}
	unanswered := PathCheck{Passages: [2]diagnose.Passage{{Unanswered: true}, {Largest: 1}}}
	// By default a QP gives up after 537 ms.
	for _, c := range []struct {
		options string
		stood   time.Duration
		check   PathCheck
		want    string
	}{
		{"", 1075 * time.Millisecond, dead, "so suspect a NIC"},
		{"", 1070 * time.Millisecond, dead, "tells which"},
		{"qp-timeout=0", time.Minute, dead, "tells which"},
		{"connection=UC", time.Minute, dead, "tells which"},
		{"", time.Minute, unanswered, "firewall"},
	} {
		s := newPointTotals(t, c.options).session
		err := s.stalled(order, 0, 7, c.stood)
		stood, _ := errors.AsType[*stall](err)
		got := s.pathFaults(0, c.check, stood)[0]
		if control.CauseOf(err) != control.NoPath || !strings.Contains(got, c.want) ||
			strings.Contains(got, "firewall") != (c.want == "firewall") {
			t.Errorf("%q after %v: %s", c.options, c.stood, got)
		}
	}
	if got := newPointTotals(t, "").pathFaults(0, dead, nil)[0]; !strings.Contains(got, "firewall") {
		t.Errorf("after a QP ran out of retries: %s", got)
	}
}

func TestADeadPathIsAResultUnlessNothingPasses(t *testing.T) {
	silence := &control.Error{Cause: control.NoPath}
	for _, c := range []struct {
		paths, dead, measured int
		want                  bool
	}{{8, 3, 0, true}, {8, 4, 0, false}, {8, 4, 1, true}, {3, 1, 0, true}, {3, 2, 0, false}, {1, 0, 0, false}} {
		s := newPointTotals(t, fmt.Sprint("paths=", c.paths)).session
		s.deadPaths = make([]int, c.dead)
		if s.isDeadPath(silence, c.measured) != c.want || s.isDeadPath(errors.New("other"), c.measured) {
			t.Errorf("%+v is judged otherwise", c)
		}
	}
}

func TestCPUUseIsWeightedByTimeAndNamesTheBusiestSender(t *testing.T) {
	totals := newPointTotals(t, "paths=2")
	for worker, job := range []struct {
		seconds   int64
		cpu, busy float64
	}{{1, 1, 0.98765}, {3, 0.5, 0.2}} {
		outcome := sent(1000, second, second+job.seconds*second)
		outcome.CPU = job.cpu
		outcome.Busy = job.busy
		if err := totals.take(0, ran{worker: worker, sender: outcome}); err != nil {
			t.Fatal(err)
		}
	}
	if use := totals.finish().CPU; use[client].Percent != 62.5 || *use[client].BusyPercent != 98.8 ||
		use[server].BusyPercent != nil {
		t.Errorf("got %+v", use)
	}
}

func TestSetUpTimeGrowsWithQPsAndSize(t *testing.T) {
	for options, want := range map[string]time.Duration{
		"size=1":                            17 * time.Second, // 15 s and 100 x 20 ms
		"size=60000000":                     20 * time.Second,
		"size=100000 verify=on tx-depth=10": 22 * time.Second, // 100 MB in all
		"size=60000000 timeout=3s":          3 * time.Second,
	} {
		if got := protocol.SetUpTimeout(spectest.Of(t, "write bw", options), 100); got != want {
			t.Errorf("%s: got %v, want %v", options, got, want)
		}
	}
}

func TestProgressCountsPathsThatAreDone(t *testing.T) {
	totals := newPointTotals(t, "paths=4 qps=2")
	totals.paths = 1
	totals.total.messages = 200
	totals.point.Seconds = 3
	now := reading{ends: [2]protocol.Status{{Now: second, Jobs: []protocol.JobStatus{{Completed: 100}}}}}
	counted := &phaseOrder{
		ArmRequest: protocol.ArmRequest{Jobs: []protocol.WorkerTask{{Worker: 1, Task: engine.Task{Count: 100}}}},
	}
	timed := &phaseOrder{
		ArmRequest: protocol.ArmRequest{Jobs: []protocol.WorkerTask{{Worker: 1}}},
		duration:   4 * time.Second,
	}
	for order, share := range map[*phaseOrder]float64{counted: 1.5 / 4, timed: 1.25 / 4} {
		if got, _ := totals.progressAt(order, now); got.Messages != 300 || got.Seconds != 4 || got.Share != share {
			t.Errorf("got %+v, want a share of %v", got, share)
		}
	}
}
