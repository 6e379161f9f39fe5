package engine_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"stride/internal/engine"
	"stride/internal/rdma"
	"stride/internal/rdma/iwarp"
	"stride/internal/route"
	"stride/internal/spec/spectest"
)

// ring is ranks on soft0, each with a flow to the next for every entry of flows, which counts its QPs.
type ring struct {
	ranks        []*engine.Exchange
	messageBytes uint64
}

// tap sees, and may change, each request that a rank posts. Both of the rank's threads call it.
type tap func(rank int, request *rdma.Request)

type tappedQueue struct {
	rdma.Queue
	see func(*rdma.Request)
}

func (q tappedQueue) Post(batch []rdma.Request) (int, error) {
	for i := range batch {
		q.see(&batch[i])
	}
	return q.Queue.Post(batch)
}

func newRing(t testing.TB, options string, size int, flows []int, messageBytes uint64, tap tap) ring {
	t.Helper()
	return newTaggedRing(t, options, size, flows, messageBytes, false, tap)
}

func newTaggedRing(
	t testing.TB, options string, size int, flows []int, messageBytes uint64, tagged bool, tap tap,
) ring {
	t.Helper()
	s := spectest.Of(t, "write bw rdma-cm=true", options)
	device, err := iwarp.Provider{}.Open(iwarp.Name)
	must(t, err)
	t.Cleanup(func() { must(t, device.Close()) })
	r := ring{messageBytes: messageBytes}
	for rank := range size {
		tapped := meddledDevice{Device: device}
		if tap != nil {
			tapped.meddle = func(_ engine.Role, queue rdma.Queue) rdma.Queue {
				return tappedQueue{queue, func(request *rdma.Request) { tap(rank, request) }}
			}
		}
		exchange, err := engine.NewExchange(tapped, engine.ExchangeConfig{
			Spec: s, Port: device.Info().Ports[0], Out: flows, In: flows, MessageBytes: messageBytes,
			Allocate: engine.HostAllocator(s, -1), Tagged: tagged,
		})
		must(t, err)
		t.Cleanup(func() { must(t, exchange.Close()) })
		r.ranks = append(r.ranks, exchange)
	}
	sinks := make([][]engine.Sink, size)
	for rank, from := range r.ranks {
		to := r.ranks[(rank+1)%size]
		out, _ := from.Queues()
		_, in := to.Queues()
		listener, err := device.Listen(netip.MustParseAddrPort("127.0.0.1:0"))
		must(t, err)
		paths := route.Paths(s, route.End{}, route.End{}, in.Endpoints(), 0)
		group, ctx := errgroup.WithContext(t.Context())
		group.Go(func() error { return in.Accept(ctx, listener, rdma.Nonce{1}, paths) })
		group.Go(func() error {
			return out.Dial(ctx, netip.Addr{}, rdma.Targets(listener.Addr(), len(paths)), rdma.Nonce{1}, paths)
		})
		must(t, errors.Join(group.Wait(), listener.Close()))
		for qp := range paths {
			sinks[rank] = append(sinks[rank], to.Sink(qp))
		}
	}
	for rank, exchange := range r.ranks {
		must(t, exchange.Start(sinks[rank], shared))
	}
	return r
}

func (r ring) program(iterations uint64, steps ...engine.Step) engine.Program {
	return engine.Program{
		Steps: steps, Iterations: iterations, MessageBytes: r.messageBytes, Stall: time.Minute, Sleep: true,
	}
}

// run has every rank run the program.
func (r ring) run(t testing.TB, program engine.Program) []engine.Totals {
	t.Helper()
	totals := make([]engine.Totals, len(r.ranks))
	group, ctx := errgroup.WithContext(t.Context())
	for rank, exchange := range r.ranks {
		group.Go(func() (err error) {
			totals[rank], err = exchange.Run(ctx, shared, program)
			return err
		})
	}
	must(t, group.Wait())
	return totals
}

func send(flow int, bytes uint64) engine.Step {
	return engine.Step{Sends: []engine.Transfer{{Flow: flow, Bytes: bytes}}}
}

func inBothModes(t *testing.T, test func(t *testing.T, options string)) {
	for _, options := range []string{"tx-depth=1", "tx-depth=16", "tx-depth=1 verify=true", "tx-depth=16 verify=true"} {
		t.Run(options, func(t *testing.T) { test(t, options) })
	}
}

func TestAnExchangeCountsWhatItPosts(t *testing.T) {
	inBothModes(t, func(t *testing.T, options string) {
		var written [3]atomic.Uint64
		r := newRing(t, options, 3, []int{1, 3}, 4096, func(rank int, request *rdma.Request) {
			if request.Op == rdma.Write {
				written[rank].Add(uint64(request.Length))
			}
		})
		// Flow 0 sends 4096, 4096 and 1808. Flow 1 sends 4096 and 1 on each QP, and then 1 on two of them.
		both := engine.Step{
			Sends:  []engine.Transfer{{Flow: 0, Bytes: 10_000}, {Flow: 1, Bytes: 12_291}},
			Awaits: []int{0, 1},
		}
		tiny := send(1, 2)
		tiny.Awaits = []int{1}
		// 50 iterations need more notices than the first credits allow, and a second run must start from zero.
		for run := uint64(1); run <= 2; run++ {
			for rank, totals := range r.run(t, r.program(50, both, tiny)) {
				for flow, want := range []engine.FlowTotals{
					{Transfers: 50, Bytes: 500_000, Messages: 150}, {Transfers: 100, Bytes: 614_650, Messages: 400},
				} {
					want.Active = totals.Flows[flow].Active
					want.Fastest = totals.Flows[flow].Fastest
					if totals.Flows[flow] != want || want.Fastest <= 0 || want.Fastest > want.Active {
						t.Errorf("rank %d, flow %d: got %+v, want %+v", rank, flow, totals.Flows[flow], want)
					}
				}
				if got := r.ranks[rank].Delivered(); got != 1_114_650 || written[rank].Load() != run*got {
					t.Errorf("rank %d delivered %d bytes in run %d, and has written %d",
						rank, got, run, written[rank].Load())
				}
				if samples := totals.Times.Summary("", 1).Samples; samples != 150 {
					t.Errorf("rank %d timed %d transfers of 150", rank, samples)
				}
			}
		}
	})
}

func TestAStepWaitsForItsPeerUntilItIsCancelled(t *testing.T) {
	inBothModes(t, func(t *testing.T, options string) {
		r := newRing(t, options, 2, []int{2}, 1024, nil)
		await := r.program(1, engine.Step{Awaits: []int{0}})
		_, err := r.ranks[0].Run(t.Context(), shared, r.program(1, send(0, 5000)))
		must(t, err)
		_, err = r.ranks[1].Run(t.Context(), shared, await)
		must(t, err)

		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
		defer cancel()
		if _, err := r.ranks[1].Run(ctx, shared, await); !errors.Is(err, rdma.ErrAborted) {
			t.Errorf("a step that awaits a second transfer, of one sent, ended with %v", err)
		}
	})
}

func TestATimedTransferEndsWithWholeMessages(t *testing.T) {
	inBothModes(t, func(t *testing.T, options string) {
		r := newRing(t, options, 2, []int{2}, 1000, nil)
		program := r.program(1, send(0, 1))
		program.Duration = 20 * time.Millisecond
		for _, totals := range r.run(t, program) {
			if flow := totals.Flows[0]; flow.Transfers != 1 || flow.Messages < 2 || flow.Bytes != 1000*flow.Messages {
				t.Errorf("got %+v", flow)
			}
		}
	})
}

func TestAFailedRequestNamesItsFlow(t *testing.T) {
	inBothModes(t, func(t *testing.T, options string) {
		r := newRing(t, options, 2, []int{2, 1}, 1024, func(_ int, request *rdma.Request) {
			if request.Op == rdma.Write && request.QP == 2 {
				request.LocalKey++
				request.Addr = 8
			}
		})
		totals, err := r.ranks[0].Run(t.Context(), shared, r.program(1, send(0, 20_000), send(1, 20_000)))
		failure, ok := errors.AsType[*engine.FlowError](err)
		if !ok || failure.Flow != 1 || failure.Incoming || totals.Flows[0].Bytes != 20_000 ||
			totals.Flows[1].Bytes != 0 {
			t.Errorf("got %#v and %+v", err, totals.Flows)
		}
	})
}

func TestAFailedIncomingFlowIsNotTakenForAnOutgoingOne(t *testing.T) {
	inBothModes(t, func(t *testing.T, options string) {
		r := newRing(t, options, 3, []int{2, 1}, 1024, func(_ int, request *rdma.Request) {
			if request.Op == rdma.Write {
				request.RemoteAddr = 8
			}
		})
		if _, err := r.ranks[0].Run(t.Context(), shared, r.program(1, send(1, 20_000))); err == nil {
			t.Fatal("a Write outside its region was delivered")
		}
		_, err := r.ranks[1].Run(t.Context(), shared, r.program(1, engine.Step{Awaits: []int{1}}))
		if failure, ok := errors.AsType[*engine.FlowError](err); !ok || failure.Flow != 1 || !failure.Incoming {
			t.Errorf("got %#v", err)
		}
	})
}

func TestMessagesMustFitTheBuffer(t *testing.T) {
	r := newRing(t, "tx-depth=4", 2, []int{1}, 1024, nil)
	program := r.program(1, send(0, 4096))
	program.MessageBytes = 1025
	if _, err := r.ranks[0].Run(t.Context(), shared, program); err == nil {
		t.Error("a message larger than the buffer was sent")
	}
}

// The receiving rank runs no program here, as in an incast, and the damage is in the last message.
func TestVerifyingFindsDamage(t *testing.T) {
	const messages = 10
	for _, c := range []struct {
		name   string
		rank   int
		op     rdma.Op
		damage func(*rdma.Request)
		want   string
	}{
		{"cut short", 0, rdma.Write, func(r *rdma.Request) { r.Length -= 24 }, "message 9, offset 100"},
		{"misplaced", 0, rdma.Write, func(r *rdma.Request) { r.RemoteAddr += 8 }, "message 9, offset "},
		{"notice", 0, rdma.Send, func(r *rdma.Request) { r.Length = 8 }, "message 9, offset 0: its notice"},
		{"receipt", 1, rdma.Send, func(r *rdma.Request) { r.Length = 8 }, "message 9, offset 0: its receipt"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var seen atomic.Int64
			r := newRing(t, "tx-depth=16 verify=true", 2, []int{2, 1}, 1024, func(rank int, request *rdma.Request) {
				if rank == c.rank && request.Op == c.op && request.QP == 2 && seen.Add(1) == messages {
					c.damage(request)
				}
			})
			totals, err := r.ranks[0].Run(t.Context(), shared, r.program(1, send(0, 20_000), send(1, messages*1024)))
			failure, _ := errors.AsType[*engine.FlowError](err)
			_, damaged := errors.AsType[*engine.VerifyError](err)
			if !damaged || failure.Flow != 1 || !strings.Contains(err.Error(), "QP 0, "+c.want) {
				t.Fatalf("got %v, want %s on flow 1", err, c.want)
			}
			transfers := []uint64{totals.Flows[0].Transfers, totals.Flows[1].Transfers}
			if !slices.Equal(transfers, []uint64{1, 0}) {
				t.Errorf("the flows count %v transfers", transfers)
			}
		})
	}
}

// A server's cap on memory is held against the footprint.
func TestAFootprintCoversTheBuffer(t *testing.T) {
	inBothModes(t, func(t *testing.T, options string) {
		for _, size := range []uint64{1, 300 << 10, 2 << 20} {
			flows := []int{2, 1}
			config := engine.ExchangeConfig{Spec: spectest.Of(t, options), Out: flows, In: flows, MessageBytes: size}
			taken := len(newRing(t, options, 2, flows, size, nil).ranks[0].Memory().Bytes())
			if footprint := engine.ExchangeFootprint(config); footprint < float64(taken) {
				t.Errorf("messages of %d bytes take %d, and the footprint is %.0f", size, taken, footprint)
			}
		}
	})
}

func BenchmarkExchange(b *testing.B) {
	for _, size := range []uint64{64, 64 << 10} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			r := newRing(b, "tx-depth=128", 2, []int{1}, size, nil)
			b.SetBytes(int64(size))
			b.ResetTimer()
			_, err := r.ranks[0].Run(b.Context(), shared, r.program(1, send(0, uint64(b.N)*size)))
			must(b, err)
		})
	}
}

func TestVerifyingIsRefusedWhereANoticeMayOvertakeItsMessage(t *testing.T) {
	device, err := iwarp.Provider{}.Open(iwarp.Name)
	must(t, err)
	s := spectest.Of(t, "write bw connection=SRD verify=true")
	_, err = engine.NewExchange(device, engine.ExchangeConfig{
		Spec: s, Out: []int{1}, MessageBytes: 64, Allocate: engine.HostAllocator(s, -1),
	})
	if err == nil || !strings.HasPrefix(err.Error(), "--verify") {
		t.Errorf("got %v", err)
	}
}
