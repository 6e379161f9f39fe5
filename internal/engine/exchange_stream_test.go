//go:build cgo

package engine_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"stride/internal/engine"
	"stride/internal/rdma"
	"stride/internal/rdma/verbs"
	"stride/internal/route"
	"stride/internal/spec/spectest"
	"stride/test/calnic"
	"stride/test/mlx5sim"
)

// fanOut is a rank with flows of one, three and two QPs to another rank on the same port.
type fanOut struct {
	from, to *engine.Exchange
	// loop is the last that the sender gave to the device, and writes counts those that it posted from Go.
	loop   *rdma.Loop
	writes atomic.Uint64
}

var fanOutQPs = []int{1, 3, 2}

// loopingQueue gives a tapped queue its native loops back.
type loopingQueue struct {
	tappedQueue
	rdma.Looper
	last **rdma.Loop
}

func (q loopingQueue) Stream(loop *rdma.Loop) error {
	*q.last = loop
	return q.Looper.Stream(loop)
}

func newFanOut(t *testing.T, name, options string, native bool) *fanOut {
	t.Helper()
	s := spectest.Of(t, "write bw tx-depth=16 inline=32", options)
	device, err := verbs.Provider{}.Open(name)
	must(t, err)
	t.Cleanup(func() { must(t, device.Close()) })
	port := device.Info().Ports[0]
	f := &fanOut{}
	tap := func(_ engine.Role, queue rdma.Queue) rdma.Queue {
		tapped := tappedQueue{queue, func(request *rdma.Request) {
			if request.Op == rdma.Write {
				f.writes.Add(1)
			}
		}}
		if !native {
			return tapped
		}
		return loopingQueue{tapped, queue.(rdma.Looper), &f.loop}
	}
	open := func(device rdma.Device, out, in []int) *engine.Exchange {
		exchange, err := engine.NewExchange(device, engine.ExchangeConfig{
			Spec: s, Port: port, Out: out, In: in, MessageBytes: 5000, Allocate: engine.HostAllocator(s, -1),
		})
		must(t, err)
		t.Cleanup(func() { must(t, exchange.Close()) })
		return exchange
	}
	f.from = open(meddledDevice{Device: device, meddle: tap}, fanOutQPs, nil)
	f.to = open(device, nil, fanOutQPs)
	out, _ := f.from.Queues()
	_, in := f.to.Queues()
	for _, ends := range [][2]rdma.Queue{{out, in}, {in, out}} {
		paths := route.Paths(s, route.End{}, route.End{LID: port.LID}, ends[1].Endpoints(), 0)
		for i := range paths {
			if port.Protocol != rdma.InfiniBand {
				paths[i].RemoteGID = port.GIDs[0].Addr
			}
			paths[i].MTU = port.MTU
		}
		must(t, ends[0].Connect(paths))
	}
	var sinks []engine.Sink
	for qp := range in.Endpoints() {
		sinks = append(sinks, f.to.Sink(qp))
	}
	must(t, errors.Join(f.to.Start(nil, shared), f.from.Start(sinks, shared)))
	return f
}

// streamOf sends so many messages on every QP.
func streamOf(count, messageBytes uint64) engine.Program {
	var step engine.Step
	for flow, qps := range fanOutQPs {
		step.Sends = append(step.Sends, engine.Transfer{Flow: flow, Bytes: count * messageBytes * uint64(qps)})
	}
	return engine.Program{
		Steps: []engine.Step{step}, Iterations: 1, MessageBytes: messageBytes, Stall: time.Minute, Sleep: true,
	}
}

// checkStreams holds both loops to the same counts. Its 36 runs need more notices than the first credits allow.
func checkStreams(t *testing.T, name, options string) {
	for _, native := range []bool{false, true} {
		f := newFanOut(t, name, options, native)
		var sent uint64
		for run := range uint64(36) {
			count := 1 + run*run%53
			program := streamOf(count, []uint64{8, 100, 5000}[run%3])
			program.Probing = run%4 == 0
			program.Sleep = run%9 != 0
			totals, err := f.from.Run(t.Context(), shared, program)
			must(t, err)
			var longest time.Duration
			for flow, got := range totals.Flows {
				messages := count * uint64(fanOutQPs[flow])
				want := engine.FlowTotals{
					Transfers: 1, Messages: messages, Bytes: messages * program.MessageBytes, Active: got.Active,
					Fastest: got.Active, // of its only transfer
				}
				if got != want || got.Active <= 0 {
					t.Fatalf("native %t, run %d, flow %d: got %+v, want %+v", native, run, flow, got, want)
				}
				longest = max(longest, got.Active)
				sent += messages
			}
			timesAgree := totals.Times.Count() == 3 && longest <= time.Duration(totals.Ended-totals.Started)
			if delivered := f.from.Delivered(); !timesAgree || delivered != 6*count*program.MessageBytes {
				t.Fatalf("native %t, run %d: delivered %d bytes, with %+v", native, run, delivered, totals)
			}
		}
		if fromGo := f.writes.Load(); native && fromGo != 0 || !native && fromGo != sent {
			t.Errorf("native %t: Go posted %d Writes of %d", native, fromGo, sent)
		}

		timed := streamOf(1, 100)
		timed.Duration = 5 * time.Millisecond
		totals, err := f.from.Run(t.Context(), shared, timed)
		must(t, err)
		for flow, got := range totals.Flows {
			if got.Transfers != 1 || got.Messages < uint64(fanOutQPs[flow]) || got.Bytes != 100*got.Messages {
				t.Errorf("native %t: timed flow %d has %+v", native, flow, got)
			}
		}
	}
}

func TestTheGoAndNativeStreamsLeaveTheSameCounts(t *testing.T) {
	t.Run("ConnectX", func(t *testing.T) {
		if mlx5sim.Inside(t) {
			for _, api := range []string{"ibv_post_send", "ibv_wr", "direct"} {
				checkStreams(t, mlx5sim.InfiniBand, "post-api="+api)
			}
		}
	})
	t.Run("SRD", func(t *testing.T) {
		if calnic.Inside(t, "POSE=efa") {
			checkStreams(t, "calnic0", "connection=SRD post-api=ibv_wr inline=0")
		}
	})
}

func TestOnlyAPlainStreamIsNative(t *testing.T) {
	if !calnic.Inside(t, "LINK=ib") {
		return
	}
	for name, change := range map[string]func(*engine.Program){
		"paced":         func(p *engine.Program) { p.BytesPerSecond = 1e9 },
		"repeated":      func(p *engine.Program) { p.Iterations = 2 },
		"two steps":     func(p *engine.Program) { p.Steps = append(p.Steps, p.Steps[0]) },
		"an idle flow":  func(p *engine.Program) { p.Steps[0].Sends = p.Steps[0].Sends[:2] },
		"a longer flow": func(p *engine.Program) { p.Steps[0].Sends[1].Bytes *= 2 },
		"a short end":   func(p *engine.Program) { p.Steps[0].Sends[0].Bytes++ },
	} {
		f := newFanOut(t, "calnic0", "", true)
		program := streamOf(4, 100)
		change(&program)
		if _, err := f.from.Run(t.Context(), shared, program); err != nil || f.loop != nil {
			t.Errorf("%s: got %v, and the native loop %+v", name, err, f.loop)
		}
	}
}

// The link delivers nothing, so what is posted is the first depth.
func TestAStreamKeepsToItsDepth(t *testing.T) {
	if !calnic.Inside(t, "LINK=ib", "DROP=out", "RETRY_FOREVER=1") {
		return
	}
	for _, c := range []struct {
		probing bool
		depth   int
		want    string
	}{{true, 0, " 6 posted"}, {false, 0, " 96 posted"}, {false, 4, " 24 posted"}, {false, 17, " 96 posted"}} {
		for _, native := range []bool{false, true} {
			program := streamOf(100, 100)
			program.Probing = c.probing
			program.Depth = c.depth
			program.Stall = time.Millisecond
			_, err := newFanOut(t, "calnic0", "", native).from.Run(t.Context(), shared, program)
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%+v, native %t: got %v", c, native, err)
			}
		}
	}
}

// The QP that was connected third belongs to flow 1.
func TestANativeStreamKeepsTheFlowsThatFinishedBeforeAStall(t *testing.T) {
	if !calnic.Inside(t, "LINK=ib", "FAULT_QP=2", "STALL_AT=500", "STALL_US=600000000") {
		return
	}
	f := newFanOut(t, "calnic0", "", true)
	program := streamOf(500, 100)
	program.Stall = 100 * time.Millisecond
	var last []engine.FlowReading
	program.Watch = func(reading engine.Reading) { last = append(last[:0], reading.Flows...) }
	totals, err := f.from.Run(t.Context(), shared, program)
	failure, isOnFlow := errors.AsType[*engine.FlowError](err)
	if !isOnFlow || failure.Flow != 1 || !strings.Contains(err.Error(), "nothing was delivered for 100ms") {
		t.Fatalf("got %#v: %v", err, err)
	}
	if totals.Flows[0].Bytes != 50_000 || totals.Flows[1] != (engine.FlowTotals{}) {
		t.Errorf("the totals are %+v", totals.Flows)
	}
	if last[0] != (engine.FlowReading{Bytes: 50_000}) || !last[1].Busy || last[1].Bytes < 49_600 {
		t.Errorf("the last reading is %+v", last)
	}
}

func TestANativeStreamNamesTheFlowThatFailed(t *testing.T) {
	if !calnic.Inside(t, "LINK=ib", "FAULT_QP=4", "ERROR_AT=50") {
		return
	}
	f := newFanOut(t, "calnic0", "", true)
	totals, err := f.from.Run(t.Context(), shared, streamOf(100, 100))
	failure, isOnFlow := errors.AsType[*engine.FlowError](err)
	if !isOnFlow || failure.Flow != 2 || totals.Flows[2].Transfers != 0 || f.from.Delivered() == 0 {
		t.Errorf("got %#v, %+v and %d bytes", err, totals.Flows, f.from.Delivered())
	}
}

func TestANativeStreamCanBeCancelled(t *testing.T) {
	if !calnic.Inside(t, "LINK=ib", "RATE=1") {
		return
	}
	f := newFanOut(t, "calnic0", "", true)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	program := streamOf(1, 5000)
	program.Duration = time.Hour
	program.Watch = func(reading engine.Reading) {
		if reading.Flows[2].Bytes > 0 {
			cancel()
		}
	}
	if _, err := f.from.Run(ctx, shared, program); !errors.Is(err, rdma.ErrAborted) || f.from.Delivered() == 0 {
		t.Errorf("got %v after %d bytes", err, f.from.Delivered())
	}
}
