package agent

import (
	"context"
	"fmt"
	"io"
	"slices"
	"syscall"
	"testing"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/host/hosttest"
	"stride/internal/rdma"
	"stride/internal/route"
)

func TestOnlyALostConnectionRequestBlamesThePath(t *testing.T) {
	for err, want := range map[error]control.Cause{
		syscall.ETIMEDOUT: control.NoPath, syscall.ECONNREFUSED: control.NoPath, io.EOF: control.Secondary,
		syscall.EMFILE: "", syscall.ENOMEM: "",
	} {
		if got := connectCause(fmt.Errorf("cannot connect: %w", err)); got != want {
			t.Errorf("%v: got %q, want %q", err, got, want)
		}
	}
}

func TestABrokenQPCallsForALookAtThePath(t *testing.T) {
	flushed := &rdma.CompletionError{Status: rdma.Flushed}
	for transport, want := range map[rdma.Protocol]control.Cause{
		rdma.RoCE: control.NoPath, rdma.IWARP: control.Secondary,
	} {
		rail := route.Rail{Protocol: transport, Client: route.End{Device: "irdma0", Port: 1}}
		q := &queues{plan: protocol.PairPlan{Rails: []route.Rail{rail}}}
		q.health, q.fail = context.WithCancelCause(t.Context())
		q.intact, q.broke = context.WithCancelCause(t.Context())
		faults := make(chan *rdma.AsyncError, 1)
		faults <- &rdma.AsyncError{Device: "irdma0", Event: rdma.QPFatal}
		close(faults)
		q.watchFaults("irdma0", faults)
		// On RoCE the other QPs go on, as those of other paths must.
		if got := q.explain(flushed); control.CauseOf(got) != want || (q.fault() == nil) != (transport == rdma.RoCE) {
			t.Errorf("%s: got %v, and the queues' fault is %v", transport, got, q.fault())
		}
	}
}

func TestTheOtherEndsCoresComeLast(t *testing.T) {
	tree := hosttest.New(t)
	tree.Sys.Write("devices/system/cpu/cpu7/topology/thread_siblings_list", "7,1031")
	got := siblingsLast([]int{1031, 1030, 6}, []int{7}, tree.System().Siblings)
	if want := []int{1030, 6, 1031}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAbsenceOfAThread(t *testing.T) {
	const ms = 1_000_000
	var thread absenceMeter
	for _, step := range []struct{ now, attended, want int64 }{
		{100, 100, 0},
		{200, 101, 0}, // any turn will do
		{300, 101, 0}, // it may be asleep
		{350, 101, 0},
		{360, 101, 10}, // but not for so long
		{460, 181, 10},
		{1260, 190, 710}, // the process was stopped
		{1250, 190, 710},
	} {
		if got := thread.look(step.now*ms, time.Duration(step.attended*ms)); got.Milliseconds() != step.want {
			t.Errorf("%+v: got %v", step, got)
		}
	}
}
