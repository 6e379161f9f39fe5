package engine_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"testing"
	"time"

	"pgregory.net/rapid"

	"stride/internal/engine"
	"stride/internal/rdma"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "60")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

// spy keeps what an end posts.
type spy struct {
	rdma.Queue
	onPost func(batch []rdma.Request) []rdma.Request
}

func (s spy) Post(batch []rdma.Request) (int, error) {
	_, err := s.Queue.Post(s.onPost(batch))
	return len(batch), err
}

func onInitiatorPost(onPost func(batch []rdma.Request) []rdma.Request) meddler {
	return func(role engine.Role, queue rdma.Queue) rdma.Queue {
		if role != engine.Initiator {
			return queue
		}
		return spy{queue, onPost}
	}
}

// Whatever the depths, lists and moderation, and however one point follows another, a stream
// neither sticks, overflows a queue nor outruns its credit, and it counts exactly what it posted.
func TestStreamCountsWhatItPosts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		verb := rapid.SampledFrom([]string{"send", "write", "read"}).Draw(t, "verb")
		qps := rapid.IntRange(1, 3).Draw(t, "qps")
		depth := rapid.IntRange(1, 12).Draw(t, "depth")
		s := spectest.Of(
			t,
			fmt.Sprintf(
				"verb=%s measure=bw size=3,700 events=on qps=%d tx-depth=%d rx-depth=%d outstanding-reads=4 verify=%t",
				verb,
				qps,
				depth,
				rapid.IntRange(1, 12).Draw(t, "rx"),
				rapid.Bool().Draw(t, "verify"),
			),
		)
		var posted uint64
		var size uint32
		e := connect(t, s, onInitiatorPost(func(batch []rdma.Request) []rdma.Request {
			for _, request := range batch {
				if request.Op == engine.Op(s) && request.Length == size {
					posted++
				}
			}
			return batch
		}))
		for _, bytes := range s.Sizes() {
			task := engine.Task{
				Size:        bytes,
				Count:       uint64(rapid.IntRange(0, 40).Draw(t, "count")),
				Depth:       depth,
				PostList:    rapid.IntRange(1, depth).Draw(t, "list"),
				SignalEvery: rapid.IntRange(1, depth).Draw(t, "signal"),
			}
			var stopAfter time.Duration
			posted = 0
			size = uint32(bytes)
			if task.Count == 0 {
				stopAfter = time.Millisecond
			}
			sent, received, err := e.run(t, task, stopAfter)
			must(t, err)
			if sent.Completed != posted || posted == 0 || task.Count > 0 && posted != task.Count*uint64(qps) {
				t.Fatalf("posted %d and completed %d, of %d on each of %d QPs", posted, sent.Completed, task.Count, qps)
			}
			if e.target.CountsArrivals() && received.Arrived != posted {
				t.Fatalf("%d arrived of %d", received.Arrived, posted)
			}
		}
	})
}

func TestStreamChainsAndSignalsAsAsked(t *testing.T) {
	var chains, signalled []int
	count := 0
	e := connect(
		t,
		spectest.Of(t, "verb=write measure=bw size=8 events=on tx-depth=16"),
		onInitiatorPost(func(batch []rdma.Request) []rdma.Request {
			if batch[0].Op == rdma.Write {
				chains = append(chains, len(batch))
				for _, request := range batch {
					count++
					if request.Flags&rdma.Signalled != 0 {
						signalled = append(signalled, count)
					}
				}
			}
			return batch
		}),
	)
	_, _, err := e.run(t, engine.Task{Size: 8, Count: 21, Depth: 16, PostList: 4, SignalEvery: 8}, 0)
	must(t, err)
	if got, want := fmt.Sprint(chains, signalled), "[4 4 4 4 4 1] [8 16 21]"; got != want {
		t.Errorf("chains and signalled messages are %s, want %s", got, want)
	}
}

func TestRoundTripsTakeEverySample(t *testing.T) {
	for _, options := range []string{"verb=send", "verb=write", "verb=read", "verb=send lat-kind=completion", "verb=write lat-kind=completion"} {
		for _, verify := range []string{"on", "off"} {
			t.Run(options+" verify="+verify, func(t *testing.T) {
				s := spectest.Of(t,
					options+" measure=lat size=1,300 events=on qps=2 tx-depth=4 rx-depth=2 verify="+verify)
				e := connect(t, s, nil)
				for _, size := range s.Sizes() {
					// Over 256 trips, so that the polled byte wraps.
					sent, _, err := e.run(
						t,
						engine.Task{
							Size:        size,
							Count:       140,
							Depth:       4,
							PostList:    1,
							SignalEvery: 3,
							WarmUp:      time.Millisecond,
						},
						0,
					)
					must(t, err)
					if sent.Samples.Count() != 280 || sent.Completed != 280 {
						t.Errorf("size %d: %d samples of %d trips, want 280",
							size, sent.Samples.Count(), sent.Completed)
					}
				}
			})
		}
	}
}

func TestVerifyNamesWhatWasDamaged(t *testing.T) {
	const size, victim = 1000, 9
	damages := map[string]struct {
		damage func(request, previous *rdma.Request)
		offset uint64
	}{
		"cut short": {func(request, _ *rdma.Request) { request.Length = 600 }, 600},
		"repeated": {func(request, previous *rdma.Request) {
			if request.Op == rdma.Read {
				request.RemoteAddr = previous.RemoteAddr
			} else {
				request.Addr = previous.Addr
			}
		}, 0},
	}
	for _, verb := range []string{"send", "write", "read"} {
		for name, c := range damages {
			t.Run(verb+" "+name, func(t *testing.T) {
				s := spectest.Of(
					t,
					"measure=bw size=1000 events=on verify=on qps=2 tx-depth=4 rx-depth=4 outstanding-reads=4 verb="+verb,
				)
				var previous rdma.Request
				e := connect(t, s, onInitiatorPost(func(batch []rdma.Request) []rdma.Request {
					if request := &batch[0]; request.Length == size && request.QP == 1 {
						if request.ID == victim+1 {
							c.damage(request, &previous)
						}
						previous = *request
					}
					return batch
				}))
				_, _, err := e.run(t, engine.Task{Size: size, Count: 30, Depth: 1, PostList: 1, SignalEvery: 1}, 0)
				failed, ok := errors.AsType[*engine.VerifyError](err)
				if !ok || failed.QP != 1 || failed.Sequence != victim || failed.Offset != c.offset {
					t.Errorf("got %v, want a failure on QP 1, message %d, offset %d", err, victim, c.offset)
				}
			})
		}
	}
}

// lateFirstByte is a device that places a Write's first byte a while after its last.
type lateFirstByte struct {
	rdma.Queue
	inbox *[]byte
	seen  *byte
}

func (q lateFirstByte) Poll(into []rdma.Completion) (int, error) {
	filled, err := q.Queue.Poll(into)
	if inbox := *q.inbox; inbox != nil && inbox[1] != *q.seen {
		*q.seen = inbox[1]
		first := inbox[0]
		inbox[0] = ^first
		time.AfterFunc(3*time.Millisecond, func() { inbox[0] = first })
	}
	return filled, err
}

func TestVerifyWaitsForBytesThatFollowTheLast(t *testing.T) {
	var inbox []byte
	e := connect(
		t,
		spectest.Of(t, "verb=write measure=lat size=2 events=on verify=on"),
		func(role engine.Role, queue rdma.Queue) rdma.Queue {
			if role == engine.Initiator {
				return queue
			}
			return lateFirstByte{queue, &inbox, new(byte)}
		},
	)
	inbox = e.target.Memory().Bytes()[e.target.Offer().Windows[0].Addr-e.target.Memory().Addr():]
	sent, _, err := e.run(t, engine.Task{Size: 2, Count: 3, Depth: 4, PostList: 1, SignalEvery: 1}, 0)
	if err != nil || sent.Completed != 3 {
		t.Errorf("%d trips were made: %v", sent.Completed, err)
	}
}

func TestPacedWindowCoversEveryMessagesTurn(t *testing.T) {
	e := connect(t, spectest.Of(t, "verb=write measure=bw size=8 events=on"), nil)
	sent, _, err := e.run(t, engine.Task{Size: 8, Count: 5, Depth: 4, PostList: 1, SignalEvery: 1, Rate: 200}, 0)
	must(t, err)
	// A slow machine can only make the window longer.
	if window := time.Duration(sent.Ended - sent.Started); window < 25*time.Millisecond {
		t.Errorf("5 messages at 200 a second have a window of %v, which overstates the rate", window)
	}
}

func TestLoopsAllocateNothingPerMessage(t *testing.T) {
	for _, options := range []string{"verb=send measure=bw", "verb=send measure=lat", "verb=write measure=bw verify=on"} {
		e := connect(t, spectest.Of(t, options+" size=64 events=on tx-depth=32 rx-depth=32"), nil)
		allocations := func(count uint64) int64 {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, _, err := e.run(t, engine.Task{Size: 64, Count: count, Depth: 32, PostList: 1, SignalEvery: 8}, 0)
			must(t, err)
			runtime.ReadMemStats(&after)
			return int64(after.Mallocs - before.Mallocs)
		}
		if few, many := allocations(10), allocations(2010); many-few > 100 {
			t.Errorf("%s: %d allocations for 10 messages and %d for 2010", options, few, many)
		}
	}
}

func TestJobRefusesAPointThatDoesNotFit(t *testing.T) {
	e := connect(t, spectest.Of(t, "verb=write measure=bw size=64 tx-depth=8"), nil)
	for _, task := range []engine.Task{
		{Size: 65, Depth: 8, PostList: 1, SignalEvery: 1},
		{Size: 64, Depth: 9, PostList: 1, SignalEvery: 1},
		{Size: 64, Depth: 8, PostList: 9, SignalEvery: 1},
		{Size: 64, Depth: 8, PostList: 1},
		{Size: 64, Depth: 8, PostList: 1, SignalEvery: 1, Count: spec.MaxCount + 1},
	} {
		if _, err := e.initiator.NewJob(task); err == nil {
			t.Errorf("%+v was accepted", task)
		}
	}
}
