//go:build cgo

package verbs_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"stride/internal/rdma"
	"stride/internal/rdma/conformance"
	"stride/internal/rdma/verbs"
	"stride/test/mlx5sim"
)

// twins are two queues that get the same requests, with the same addresses and keys. The first goes through
// ibv_post_send and ibv_poll_cq, and the second takes the direct path. Each QP is connected to itself.
type twins struct {
	t      *testing.T
	queues [2]rdma.Queue
	rings  [2][]verbs.Rings
	// source never changes, so both twins copy the same bytes inline.
	source, sink conformance.Buffer
}

const (
	twinDepth  = 16
	twinInline = 300 // more than BlueFlame takes
	twinBytes  = 1 << 16
)

func newTwins(t *testing.T, qps int) *twins {
	t.Helper()
	end := conformance.Open(
		t,
		conformance.Subject{Provider: verbs.Provider{}, Name: mlx5sim.InfiniBand},
		rdma.QueueConfig{},
	)
	access := rdma.LocalWrite | rdma.RemoteWrite | rdma.RemoteRead | rdma.RemoteAtomic
	w := &twins{t: t, source: end.Register(twinBytes, access), sink: end.Register(twinBytes, access)}
	_, _ = rand.NewChaCha8([32]byte{1}).Read(w.source.Bytes())
	info := end.Device.Info()
	for i := range w.queues {
		queue, err := end.Device.NewQueue(rdma.QueueConfig{
			Connection: rdma.RC, Port: 1, QPs: qps, SendDepth: twinDepth, ReceiveDepth: twinDepth, Inline: twinInline,
			Ops: info.Ops[rdma.RC], LockFree: true, Direct: i == 1,
		})
		must(t, err)
		t.Cleanup(func() { must(t, queue.Close()) })
		if posting := queue.(rdma.Poster).Posting(); (posting.API == rdma.PostDirect) != (i == 1) {
			t.Fatalf("twin %d has %+v", i, posting)
		}
		var paths []rdma.Path
		for qp, endpoint := range queue.Endpoints() {
			paths = append(paths, addressed(rdma.Path{RNRRetries: 7}, info.Ports[0], endpoint))
			rings, err := verbs.RingsOf(queue, qp)
			must(t, err)
			if hasBlueFlame := len(rings.Register) > 8; hasBlueFlame != (os.Getenv("MLX5SIM_NO_BLUEFLAME") == "") {
				t.Fatalf("the register has %d bytes", len(rings.Register))
			}
			// A field that is left unwritten then shows on the first lap.
			copy(rings.Send, bytes.Repeat([]byte{0xa5}, len(rings.Send)))
			w.rings[i] = append(w.rings[i], rings)
		}
		must(t, queue.Connect(paths))
		w.queues[i] = queue
	}
	return w
}

// request reads from the source and writes to the sink, at the same offset.
func (w *twins) request(op rdma.Op, offset uint64, length uint32) rdma.Request {
	local := w.source
	remote := w.sink
	if op == rdma.Read {
		remote = w.source
	}
	if op.Fetches() || op == rdma.Receive {
		local = w.sink
	}
	return rdma.Request{
		Op: op, Length: length, Addr: local.Addr() + offset, LocalKey: local.Region.LocalKey(),
		RemoteAddr: remote.Addr() + offset, RemoteKey: remote.Region.RemoteKey(),
	}
}

func (w *twins) post(twin int, batch ...rdma.Request) {
	w.t.Helper()
	_, err := w.queues[twin].Post(batch)
	must(w.t, err)
}

// await returns count completions, each QP's receives and sends apart, or the error that came first.
func (w *twins) await(twin, count int) ([]rdma.Completion, error) {
	w.t.Helper()
	got := make([]rdma.Completion, count)
	deadline := time.Now().Add(30 * time.Second)
	for filled := 0; filled < count; {
		more, err := w.queues[twin].Poll(got[filled:])
		filled += more
		if err != nil {
			return got[:filled], err
		}
		if time.Now().After(deadline) {
			w.t.Fatalf("twin %d has %d of %d completions", twin, filled, count)
		}
		if more == 0 {
			time.Sleep(10 * time.Microsecond)
		}
	}
	slices.SortStableFunc(got, func(a, b rdma.Completion) int { return int(a.QP) - int(b.QP) })
	return got, nil
}

// mustMatchWQEs allows the one difference: where a block has a byte of a QP's number, the other has its twin's.
func (w *twins) mustMatchWQEs(what string, libmlx5, direct []byte) {
	w.t.Helper()
	const block, numberAt = 64, 4
	libmlx5 = bytes.Clone(libmlx5)
	for qp, ours := range w.queues[1].Endpoints() {
		theirs := w.queues[0].Endpoints()[qp]
		for start := 0; start < min(len(libmlx5), len(direct)); start += block {
			for i, shift := range []int{16, 8, 0} {
				at := start + numberAt + i
				if libmlx5[at] == byte(theirs.QPN>>shift) && direct[at] == byte(ours.QPN>>shift) {
					libmlx5[at] = direct[at]
				}
			}
		}
	}
	w.mustMatch(what, libmlx5, direct)
}

func (w *twins) mustMatch(what string, libmlx5, direct []byte) {
	w.t.Helper()
	if len(libmlx5) != len(direct) {
		w.t.Fatalf("%s: %d bytes through libmlx5, and %d on the direct path", what, len(libmlx5), len(direct))
	}
	for at := 0; at < len(direct); at += 64 {
		end := min(at+64, len(direct))
		if !bytes.Equal(libmlx5[at:end], direct[at:end]) {
			w.t.Fatalf("%s, from byte %d:\nlibmlx5 %x\ndirect  %x", what, at, libmlx5[at:end], direct[at:end])
		}
	}
}

// compareRings compares whole rings, so that a byte written where libmlx5 writes none shows too.
func (w *twins) compareRings() {
	w.t.Helper()
	for qp, theirs := range w.rings[0] {
		ours := w.rings[1][qp]
		w.mustMatchWQEs("the send ring", theirs.Send, ours.Send)
		w.mustMatch("the receive ring", theirs.Receive, ours.Receive)
		w.mustMatch("the doorbell records", theirs.Records, ours.Records)
	}
}

func (w *twins) compareConsumed() {
	w.t.Helper()
	w.mustMatch("the CQ's record", w.rings[0][0].CompletionRecords[:4], w.rings[1][0].CompletionRecords[:4])
}
