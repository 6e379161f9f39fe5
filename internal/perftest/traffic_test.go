package perftest

import (
	"testing"
	"time"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/spec/spectest"
	"stride/internal/tuning"
)

func TestBothEndsOutwaitTheQPsRetries(t *testing.T) {
	const retries = 8 * 4096 * time.Nanosecond << 22 // 137 s
	device := &host.Device{
		Ops:    map[rdma.Connection][]rdma.Op{rdma.RC: {rdma.Write}},
		Limits: rdma.Limits{QPs: 8, QueueDepth: 1024, CQDepth: 4096, ReadsIssued: 1, ReadsAccepted: 1},
	}
	port := &host.Port{Port: rdma.Port{Protocol: rdma.InfiniBand, MTU: 4096, MaxMessage: 1 << 30}}
	r := &stockRun{
		options: &options{test: spectest.Of(t, "write bw size=8 iterations=5 qp-timeout=22 retries=7")},
		site:    &site{end: tuning.End{Device: device, Port: port}}, ours: make([]keys, 1),
	}
	var err error
	if r.plan, err = r.resolve(r.test); err != nil {
		t.Fatal(err)
	}
	if active, passive := r.stallTimeout(8), r.passiveWait(); active < retries || passive < active {
		t.Errorf("the sender waits %v and its peer %v, while the QP retries for %v", active, passive, retries)
	}
}
