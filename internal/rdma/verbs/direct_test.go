//go:build cgo

package verbs_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"stride/internal/latency"
	"stride/internal/rdma"
	"stride/internal/rdma/conformance"
	"stride/internal/rdma/rdmatest"
	"stride/internal/rdma/verbs"
	"stride/test/mlx5sim"
)

// connectXs are the environments in which libmlx5 or the NIC does something else. Only under ON_DOORBELL does
// the NIC heed the doorbell, and only without it does the NIC run while WQEs are being written.
var connectXs = []string{
	"",
	"MLX5SIM_ON_DOORBELL=1",
	"MLX5SIM_ON_DOORBELL=1 MLX5_CQE_SIZE=128",
	"MLX5_SCATTER_TO_CQE=0 MLX5_POST_SEND_PREFER_BF=0",
	"MLX5_SHUT_UP_BF=1",
	"MLX5SIM_NO_BLUEFLAME=1 MLX5_CQE_SIZE=128",
}

func onConnectXs(t *testing.T, environments []string, test func(*testing.T)) {
	for _, environment := range environments {
		t.Run(environment, func(t *testing.T) {
			for variable := range strings.FieldsSeq(environment) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv(name, value)
			}
			if mlx5sim.Inside(t) {
				test(t)
			}
		})
	}
}

// randomLength favours the lengths at which a WQE, a BlueFlame copy or a CQE changes shape.
func randomLength(random *rand.Rand) uint32 {
	edges := []uint32{1, 4, 8, 12, 16, 28, 32, 44, 64, 92, 220, 236, twinInline - 1}
	if random.IntN(4) == 0 {
		return random.Uint32N(2 * twinInline)
	}
	return edges[random.IntN(len(edges))] + random.Uint32N(3) - 1
}

// randomList gives a QP some requests, after the receives that they need, and says how many will complete.
func (w *twins) randomList(random *rand.Rand, qp uint32) (batch []rdma.Request, completions int) {
	const slot = 1024
	var receives []rdma.Request
	count := max(1, random.IntN(2*twinDepth)-twinDepth+1) // half go alone
	for i := range count {
		request := w.request(rdma.Op(random.IntN(int(rdma.Receive))), uint64(i)*slot, randomLength(random))
		if request.Op.Atomic() {
			request.Length = 8
			request.Addr += 8 // clear of the counter
		}
		request.QP = qp
		request.ID = random.Uint64()
		request.Immediate = random.Uint32()
		request.Operand = random.Uint64()
		request.Swap = random.Uint64()
		if request.Length <= twinInline && random.IntN(2) == 0 {
			request.Flags |= rdma.Inline
		}
		if i == count-1 || random.IntN(3) == 0 {
			request.Flags |= rdma.Signalled
			completions++
		}
		batch = append(batch, request)
		if request.Op.ConsumesReceive() {
			receive := w.request(rdma.Receive, uint64(twinDepth+i)*slot, request.Length+random.Uint32N(2))
			receive.QP = qp
			receive.ID = random.Uint64()
			receives = append(receives, receive)
		}
	}
	return append(receives, batch...), completions + len(receives)
}

// Each environment has a seed of its own, and goes round every ring many times.
func TestDirectPathWritesWhatLibmlx5Writes(t *testing.T) {
	onConnectXs(t, connectXs, func(t *testing.T) {
		const qps, lists = 2, 400
		w := newTwins(t, qps)
		random := rand.New(rand.NewPCG(1, uint64(len(t.Name()))))
		for range lists {
			w.compareList(w.randomList(random, random.Uint32N(qps)))
		}
	})
}

func (w *twins) compareList(batch []rdma.Request, count int) {
	var registers, sinks [2][]byte
	var completions [2][]rdma.Completion
	for twin := range w.queues {
		clear(w.sink.Bytes())
		// What an earlier doorbell left would hide a copy that is too short.
		register := w.rings[twin][0].Register
		clear(register)
		w.post(twin, batch...)
		registers[twin] = bytes.Clone(register)
		var err error
		completions[twin], err = w.await(twin, count)
		must(w.t, err)
		sinks[twin] = bytes.Clone(w.sink.Bytes())
	}
	if !slices.ContainsFunc(registers[1], func(b byte) bool { return b != 0 }) {
		w.t.Fatal("no doorbell was rung")
	}
	w.compareRings()
	w.compareConsumed()
	w.mustMatchWQEs("the doorbell register", registers[0], registers[1])
	w.mustMatch("what arrived", sinks[0], sinks[1])
	if !slices.Equal(completions[0], completions[1]) {
		w.t.Fatalf("the completions:\nlibmlx5 %+v\ndirect  %+v", completions[0], completions[1])
	}
}

// loopOf has each QP send count messages to itself.
func (w *twins) loopOf(op rdma.Op, size uint32, inline bool, count uint64) rdma.Loop {
	const slots, slotBytes = 8, 1024
	message := w.request(op, 0, size)
	loop := rdma.Loop{
		Op: op, Size: size, Inline: inline, LocalKey: message.LocalKey, Posts: true, Yield: true, Count: count,
		Depth: twinDepth, PostList: 1, SignalEvery: 1, Slots: slots, SlotBytes: slotBytes, ReceiveBytes: slotBytes,
		Receives: op.ConsumesReceive(),
	}
	for range w.rings[0] {
		loop.QPs = append(loop.QPs, rdma.QPState{
			Own: message.Addr, Remote: message.RemoteAddr, RemoteKey: message.RemoteKey, Limit: math.MaxUint64,
			Exposed: w.source.Addr() + slots*slotBytes, // under the same key, and clear of what is sent
		})
	}
	return loop
}

// compareLoop runs a timed loop on both twins. It must be the last thing that they do.
func (w *twins) compareLoop(loop rdma.Loop, run func(rdma.Looper, *rdma.Loop) error) {
	var states [2][]rdma.QPState
	var memories [2][]byte
	original := bytes.Clone(w.source.Bytes())
	for twin, queue := range w.queues {
		clear(w.sink.Bytes())
		copy(w.source.Bytes(), original)
		own := loop
		own.QPs = slices.Clone(loop.QPs)
		own.Meter = new(rdma.Meter)
		for i := 0; loop.Receives && i < twinDepth*len(own.QPs); i++ {
			w.post(twin, rdma.Request{
				Op: rdma.Receive, QP: uint32(i / twinDepth), Length: loop.ReceiveBytes, LocalKey: loop.LocalKey,
				Addr: own.QPs[0].Exposed + uint64(i)%uint64(loop.Slots)*loop.SlotBytes,
			})
		}
		watchdog := time.AfterFunc(time.Minute, func() { own.Meter.Order.Store(rdma.Abort) })
		must(w.t, run(queue.(rdma.Looper), &own))
		watchdog.Stop()
		for i := range own.QPs {
			own.QPs[i].Ended = 0 // a time, in which twins differ
		}
		states[twin] = own.QPs
		memories[twin] = slices.Concat(w.source.Bytes(), w.sink.Bytes())
	}
	w.compareRings()
	w.compareConsumed()
	if !loop.Op.Atomic() { // whose results race with the counter that they share a slot with
		w.mustMatch("what arrived", memories[0], memories[1])
	}
	if !slices.Equal(states[0], states[1]) || states[1][0].Completed != loop.Count {
		w.t.Fatalf("the counts:\nlibmlx5 %+v\ndirect  %+v", states[0], states[1])
	}
	// With several QPs, timing decides which rings last. With no BlueFlame, the twins share a register.
	if len(loop.QPs) == 1 && os.Getenv("MLX5SIM_NO_BLUEFLAME") == "" {
		w.mustMatchWQEs("the doorbell register", w.rings[0][0].Register, w.rings[1][0].Register)
	}
}

func TestDirectLoopsWriteWhatLibmlx5Writes(t *testing.T) {
	onConnectXs(t, connectXs, func(t *testing.T) {
		random := rand.New(rand.NewPCG(3, uint64(len(t.Name()))))
		for number := range 4 * int(rdma.Receive) {
			op := rdma.Op(number / 4)
			size := max(1, randomLength(random))
			if number%4 == 0 || op.Atomic() {
				size = 8
			}
			inline := number%4 < 2 && size <= twinInline
			t.Run(fmt.Sprintf("%s of %d", op, size), func(t *testing.T) {
				w := newTwins(t, 1+random.IntN(2))
				loop := w.loopOf(op, size, inline, 300)
				if op.Fetches() && number%4 == 3 {
					loop.Samples = latency.New()
					w.compareLoop(loop, rdma.Looper.RoundTrips)
					return
				}
				loop.PostList = []uint32{1, 2, 5, twinDepth}[random.IntN(4)]
				loop.SignalEvery = 1 + random.Uint32N(twinDepth)
				w.compareLoop(loop, rdma.Looper.Stream)
			})
		}
	})
}

func TestDirectCountersWrapAt16Bits(t *testing.T) {
	if testing.Short() {
		t.Skip("it sends 140,000 messages")
	}
	if mlx5sim.Inside(t, "ON_DOORBELL=1") {
		w := newTwins(t, 1)
		loop := w.loopOf(rdma.SendImmediate, 8, true, 70_000)
		loop.PostList = twinDepth
		w.compareLoop(loop, rdma.Looper.Stream)
	}
}

// forge has a Write complete, and turns its CQE into a failure before it is polled.
func (w *twins) forge(twin int, syndrome byte) error {
	const vendorAt, syndromeAt, kindAt, empty, sendFailed = 54, 55, 63, 15, 13
	write := w.request(rdma.Write, 0, 8)
	write.QP = 1
	write.Flags = rdma.Signalled
	w.post(twin, write)
	rings := w.rings[twin][0]
	cqe := rings.Completions[rings.CompletionBytes-64:]
	if cqe[kindAt]>>4 == empty {
		w.t.Fatal("looking at the ring did not run the NIC")
	}
	cqe[vendorAt] = ^syndrome
	cqe[syndromeAt] = syndrome
	cqe[kindAt] |= sendFailed << 4
	_, err := w.await(twin, 1)
	return err
}

func TestDirectPathDecodesEverySyndromeAlike(t *testing.T) {
	onConnectXs(t, connectXs[2:3], func(t *testing.T) {
		const lastKnown = 0x22
		for syndrome := range byte(lastKnown + 2) {
			t.Run(fmt.Sprint(syndrome), func(t *testing.T) {
				w := newTwins(t, 2)
				theirs := w.forge(0, syndrome)
				if ours := w.forge(1, syndrome); theirs == nil || !reflect.DeepEqual(theirs, ours) {
					t.Errorf("libmlx5 gives %v, and the direct path %v", theirs, ours)
				}
			})
		}
	})
}

func TestDirectPathFailsAsLibmlx5Does(t *testing.T) {
	mistakes := map[rdma.Status]func(write, send, receive *rdma.Request){
		rdma.RemoteAccessError:    func(write, _, _ *rdma.Request) { write.RemoteKey++ },
		rdma.LocalProtectionError: func(_, send, _ *rdma.Request) { send.LocalKey++ },
		rdma.LocalLengthError:     func(_, _, receive *rdma.Request) { receive.Length-- },
	}
	onConnectXs(t, connectXs[:2], func(t *testing.T) {
		for want, spoil := range mistakes {
			w := newTwins(t, 1)
			good := w.request(rdma.Write, 0, 100)
			good.Flags = rdma.Signalled
			write := w.request(rdma.Write, 0, 100)
			send := w.request(rdma.Send, 0, 100)
			receive := w.request(rdma.Receive, 0, 100)
			spoil(&write, &send, &receive)
			for twin := range w.queues {
				w.post(twin, receive, receive, good, write, send, good)
				before, err := w.await(twin, 3)
				failure, _ := errors.AsType[*rdma.CompletionError](err)
				if len(before) != 1 || failure == nil || failure.Status != want {
					t.Errorf("twin %d has %+v and then %v, want one completion and status %d", twin, before, err, want)
				}
			}
			if mlx5sim.Current().Violations() == nil {
				t.Error("the NIC saw no mistake")
			}
		}
	})
}

// The NIC numbers a CQ's events modulo 4, and takes the count of entries consumed with each order to arm.
func TestDirectPathArmsAsLibmlx5Does(t *testing.T) {
	if !mlx5sim.Inside(t) {
		return
	}
	w := newTwins(t, 1)
	write := w.request(rdma.Write, 0, 8)
	write.Flags = rdma.Signalled
	seen := map[byte]bool{}
	for range 6 {
		var orders [2][]byte
		for twin, queue := range w.queues {
			register := w.rings[twin][0].ArmRegister
			clear(register)
			must(t, queue.Wait(0))
			orders[twin] = slices.Concat(register, w.rings[twin][0].CompletionRecords)
			w.mustMatch("the CQ's number", binary.BigEndian.AppendUint32(nil, w.rings[twin][0].CQNumber), register[4:])
			w.post(twin, write)
			_, err := w.await(twin, 1)
			must(t, err)
			must(t, queue.Wait(time.Minute)) // takes the event
		}
		w.mustMatch("the order to arm", orders[0][:4], orders[1][:4])
		w.mustMatch("the CQ's records", orders[0][8:], orders[1][8:])
		seen[orders[1][0]>>4] = true
	}
	if len(seen) != 4 {
		t.Errorf("the events had the numbers %v", seen)
	}
}

func TestDirectPathRefusesWhatDoesNotFit(t *testing.T) {
	if !mlx5sim.Inside(t) {
		return
	}
	w := newTwins(t, 1)
	long := w.request(rdma.Write, 0, twinInline+1)
	long.Flags = rdma.Inline
	rings := w.rings[1][0]
	for _, c := range []struct {
		request rdma.Request
		fit     int
	}{
		{long, 0},
		{w.request(rdma.Write, 0, 8), len(rings.Send) / 64},
		{w.request(rdma.Receive, 0, 8), len(rings.Receive) / 16},
	} {
		accepted, err := w.queues[1].Post(slices.Repeat([]rdma.Request{c.request}, c.fit+1))
		mustSay(t, err, "its queue is full, or the payload is too long")
		if accepted != c.fit {
			t.Errorf("it took %d of %+v, want %d", accepted, c.request, c.fit)
		}
	}
}

func TestDirectPathConforms(t *testing.T) {
	onConnectXs(t, []string{"", "MLX5_CQE_SIZE=128"}, func(t *testing.T) {
		subject := conformance.Subject{
			Provider: verbs.Provider{}, Name: mlx5sim.RoCE, GIDIndex: mlx5sim.RoCEGIDIndex, PostAPI: rdma.PostDirect,
		}
		rdmatest.RunWatched(t, subject, mlx5sim.Current().Violations)
	})
}
