package pair

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"stride/internal/agent"
	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/control"
	"stride/internal/engine"
	"stride/internal/host"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

// startServer serves one client, and returns the client's connection and a wait for the server's end.
func startServer(t *testing.T, rec *result.Recorder) (conn *control.Conn, wait func()) {
	t.Helper()
	near, far := control.Pipe()
	options := agent.Options{System: host.System{Sysfs: t.TempDir()}}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = agent.ServeOne(context.Background(), far, rec, options) // the client hears of every error
	}()
	wait = func() { _ = near.Close(); <-done }
	t.Cleanup(wait)
	return near, wait
}

func serverAt(conn *control.Conn) *remote {
	node := new(cluster.Node)
	node.Join(conn, "server")
	return &remote{node: node, session: 1, side: server}
}

// beginSession begins a test on soft0, with both ends in this process.
func beginSession(t *testing.T, options string) *session {
	t.Helper()
	c := Loopback(host.System{Sysfs: t.TempDir()})
	t.Cleanup(func() { _ = c.Close() })
	s := &session{
		Client: c,
		rec:    recorder(watcher{}),
		test:   Test{Spec: spectest.Of(t, "send bw device=soft0 events=on "+options)},
	}
	if err := errors.Join(s.begin(t.Context()), s.tune()); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestAServerSurvivesAPlanAfterARefusedDevice(t *testing.T) {
	conn, _ := startServer(t, nil)
	end := serverAt(conn)
	test := spectest.Of(t, "send bw remote-device=soft0,absent")
	_, err := stepBegin.call(t.Context(), end, time.Minute, protocol.BeginRequest{Side: server, Spec: test})
	if err == nil {
		t.Fatal("a device that is not there was offered")
	}
	p := newPlan(test, spec.Spec{}, []route.Rail{{Server: route.End{Device: "soft0", Port: 1}}})
	_, err = stepOpen.call(t.Context(), end, time.Minute, protocol.QueuesRequest{Plan: p})
	if err == nil || !strings.Contains(err.Error(), "did not offer") {
		t.Errorf("got %v", err)
	}
}

func TestAServerInterruptedInAStepOnlySaysGoodbye(t *testing.T) {
	near, far := control.Pipe()
	defer func() { _ = near.Close() }()
	serving, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	go func() {
		_ = agent.Serve(
			serving,
			far,
			agent.Options{
				Begin: func(step context.Context, _ string, _ func(int)) (*result.Recorder, func(error), error) {
					interrupt()
					return nil, nil, step.Err()
				},
			},
		)
		_ = far.Close()
	}()
	_, err := stepBegin.call(
		t.Context(),
		serverAt(near),
		time.Minute,
		protocol.BeginRequest{Side: server, Spec: spectest.Of(t, "send bw")},
	)
	if !errors.Is(err, control.ErrPeerClosed) {
		t.Errorf("got %v", err)
	}
}

func TestAnEndRefusesJobsThatItCannotRunSafely(t *testing.T) {
	s := beginSession(t, "verb=write size=8 threads=2 tx-depth=8192")
	p := newPlan(s.tuned.Spec, spec.Spec{}, s.choice.Rails)
	if err := s.connect(t.Context(), p); err != nil {
		t.Fatal(err)
	}
	task := engine.Task{Size: 8, Depth: 8192, PostList: 1, SignalEvery: 1}
	long := engine.Task{Size: 8, Depth: 8192, PostList: 8192, SignalEvery: 1}
	arm := func(what string, allowed bool, jobs ...protocol.WorkerTask) {
		t.Helper()
		_, err := stepArm.call(t.Context(), s.ends[server], time.Minute, protocol.ArmRequest{Jobs: jobs})
		if (err == nil) != allowed {
			t.Errorf("%s: got %v", what, err)
		}
	}
	arm("a worker that is not in the plan", false, protocol.WorkerTask{Worker: 2, Task: task})
	arm(
		"one worker twice",
		false,
		protocol.WorkerTask{Worker: 0, Task: task},
		protocol.WorkerTask{Worker: 0, Task: task},
	)
	if _, err := stepRun.call(t.Context(), s.ends[server], time.Minute, protocol.StartRequest{}); err == nil {
		t.Error("jobs that were refused can be run")
	}
	if _, err := stepAbandon.call(t.Context(), s.ends[server], time.Minute, protocol.Nothing{}); err == nil {
		t.Error("jobs that were refused have outcomes")
	}
	arm("a list past the limit", false, protocol.WorkerTask{Worker: 0, Task: long})
	arm("a sound job", true, protocol.WorkerTask{Worker: 0, Task: task})
	arm("a worker whose job was cut off", false, protocol.WorkerTask{Worker: 0, Task: task})
	arm("the other worker", true, protocol.WorkerTask{Worker: 1, Task: task})

	s = beginSession(t, "verb=write size=8 threads=2")
	p = newPlan(s.tuned.Spec, spec.Spec{}, s.choice.Rails)
	p.Workers[1].CPUSlot = p.Workers[0].CPUSlot
	if err := s.connect(t.Context(), p); err == nil || !strings.Contains(err.Error(), "out of turn") {
		t.Errorf("more threads than CPU slots: got %v", err)
	}
}

func TestCtrlCKeepsASoakAndTheServerShowsItToo(t *testing.T) {
	ctx, interrupt := context.WithTimeout(t.Context(), time.Minute)
	defer interrupt()
	var intervals [2][]result.Interval
	var serverProgress int
	serverRecord := recorder(watcher{
		progress: func(result.Progress) { serverProgress++ },
		interval: func(interval result.Interval) { intervals[server] = append(intervals[server], interval) },
	})
	clientRecord := recorder(watcher{interval: func(interval result.Interval) {
		intervals[client] = append(intervals[client], interval)
		if len(intervals[client]) >= 3 && interval.Messages > 0 {
			interrupt()
		}
	}})
	conn, wait := startServer(t, serverRecord)
	c := NewClient(conn, host.System{Sysfs: t.TempDir()})
	err := c.Run(
		ctx,
		clientRecord,
		Test{Spec: spectest.Of(t, "send bw device=soft0 size=1K events=on duration=forever interval=20ms warm-up=0")},
	)
	_ = c.Close()
	wait()

	if run := clientRecord.Run; !errors.Is(err, context.Canceled) || run.Status != result.Interrupted ||
		len(run.Points) != 1 {
		t.Fatalf("got %v and %+v", err, run)
	}
	point := clientRecord.Run.Points[0]
	var inIntervals uint64
	for _, interval := range intervals[client] {
		inIntervals += interval.Messages
	}
	if !point.Partial || point.Messages < inIntervals || point.CPU == nil {
		t.Errorf("the intervals hold %d messages, and the point is %+v", inIntervals, point)
	}
	if points := serverRecord.Run.Points; len(points) != 1 || points[0].Messages != point.Messages {
		t.Errorf("the server has %+v", points)
	}
	if !slices.Equal(intervals[server], intervals[client]) || serverProgress < len(intervals[client]) {
		t.Errorf("the server showed progress %d times and %v, and the client %v",
			serverProgress, intervals[server], intervals[client])
	}
}

func TestALatencySoakOutlivesItsServer(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	near, far := control.Pipe()
	serving, kill := context.WithCancel(ctx)
	defer kill()
	go func() {
		_ = agent.ServeOne(serving, far, nil, agent.Options{System: host.System{Sysfs: t.TempDir()}})
	}()
	// The clock starts at the first probes and is read again after newer ones, however slow the machine.
	var first, seen result.Progress
	rec := recorder(watcher{progress: func(progress result.Progress) {
		if first.Messages == 0 {
			first = progress
		}
		if seen.Seconds > first.Seconds+worthJudging.Seconds() && progress.Messages > seen.Messages+1 {
			kill()
		}
		seen = progress
	}})
	c := NewClient(near, host.System{Sysfs: t.TempDir()})
	defer func() { _ = c.Close() }()
	err := c.Run(ctx, rec, Test{Spec: spectest.Of(t, "send lat device=soft0 events=on duration=forever warm-up=0")})
	if err == nil || rec.Run.Status != result.Failed || len(rec.Run.Points) != 1 {
		t.Fatalf("got %v and %+v", err, rec.Run)
	}
	if point := rec.Run.Points[0]; !point.Partial || point.Latency.Samples+1 < seen.Messages ||
		point.Messages != point.Latency.Samples {
		t.Errorf("%d probes were seen, and the point is %+v", seen.Messages, point)
	}
}
