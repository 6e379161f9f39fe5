//go:build cgo

package prober_test

import (
	"strings"
	"testing"
	"time"

	"stride/internal/flow"
	"stride/internal/launch"
	"stride/test/mlx5sim"
)

func TestTheNICsClockLeavesTheHostsOutOfARoundTrip(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for timed probes")
	}
	// This clock wraps every 54 ms, and each post holds its host for 200 µs.
	p := startOnCalnic(t, "RTT_US=20 CLOCK_BITS=23 DOORBELL_US=200", "")
	w := startWatch(t, p.Cluster, "", 10, there)
	sum := w.until(there, hasTrip)
	trip := sum.Trips[0]
	// The model's times are exact however busy the machine is, to within a tick of 6.4 ns each.
	if sum.Timing != flow.ByNIC || (trip.Network-20*time.Microsecond).Abs() > 100 || trip.Responder <= 0 {
		t.Errorf("a round trip of 20 µs gave %+v", sum)
	}
}

func TestDatagramsThatAreLostAreCountedOnTheirOwnWay(t *testing.T) {
	w := startWatch(t, startOnCalnic(t, "LOSS_EVERY=10", "").Cluster, "", 200, there)
	sum := w.until(there, hasSent(200))
	if share := float64(sum.Lost) / float64(sum.Sent); share < 0.07 || share > 0.13 || sum.Dead {
		t.Errorf("a loss of every tenth datagram shows as %+v", sum)
	}
}

func TestAStoppedAgentLosesNothingOverUD(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for a stopped agent")
	}
	// Its 64 receives last a third of a second.
	w := startWatch(t, startOnCalnic(t, "MAX_DEPTH=64", "").Cluster, "", 100, there, back)
	w.until(there, hasSent(1))
	w.stopAnAgent(time.Second, there, back)
}

func TestAHostThatIsOutOfReceivesLosesNothing(t *testing.T) {
	keys := variants(0, 1, 2)
	w := startWatch(t, startOnCalnic(t, "MAX_DEPTH=16 OWN_UDP_PORTS=1 POSE=broadcom", "").Cluster, "", 200, keys...)
	if sum := w.until(keys[0], func(sum flow.Reading) bool { return sum.Unjudged+sum.Sent > 100 }); sum.Lost != 0 {
		t.Errorf("32 probes at a time for 16 receives gave %+v", sum)
	}
}

func TestAQPThatFailsIsItsPortsTroubleAndNoLoss(t *testing.T) {
	w := startWatch(t, startOnCalnic(t, "ERROR_AT=30", "").Cluster, "", 100, there)
	sum := w.until(there, func(sum flow.Reading) bool { return sum.Err != nil })
	if sum.Err.Cause != flow.SenderRefused || !strings.Contains(sum.Err.Error(), "rank0/calnic0") || sum.Lost != 0 {
		t.Errorf("got %+v (%v)", sum, sum.Err)
	}
}

func TestWhatEachKindOfNICIsWatchedWith(t *testing.T) {
	for settings, want := range map[string]struct {
		steering  flow.Steering
		transport flow.Transport
		port      uint16
		timing    flow.Timing
		dead      bool
	}{
		"POSE=connectx6": {steering: flow.BySourcePort, transport: flow.UDP, port: 61102, timing: flow.ByNIC},
		"DROP=in":        {steering: flow.BySourcePort, transport: flow.UDP, port: 61102, timing: flow.ByNIC, dead: true},
		"POSE=connectx7": {steering: flow.ByLID, timing: flow.ByNIC},
		"POSE=efa":       {steering: flow.Sprayed, timing: flow.ByCPU},
		"POSE=broadcom":  {steering: flow.ByQP, transport: flow.UDP, timing: flow.ByCPU},
		"POSE=chelsio":   {steering: flow.BySourcePort, transport: flow.TCP, port: 61102, timing: flow.ByKernel},
	} {
		t.Run(settings, func(t *testing.T) {
			key := flow.Key{From: 0, To: 1, Variant: 1}
			w := startWatch(t, startOnCalnic(t, settings, "").Cluster, "", 100, key)
			sum := w.until(key, hasSent(5))
			h := w.Header(key)
			if w.Steering(0, 1) != want.steering || h.Transport != want.transport || h.Source.Port() != want.port {
				t.Errorf("the steering is %v, and the header %+v", w.Steering(0, 1), h)
			}
			if sum.Timing != want.timing || sum.Dead != want.dead || (sum.Lost > 0) != want.dead {
				t.Errorf("got %+v", sum)
			}
			w.Close(t.Context())
		})
	}
}

func TestLibmlx5GivesTheTimesOfItsCompletions(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for timed probes")
	}
	for _, variable := range mlx5sim.New(t).Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	w := startWatch(t, gather(t, launch.Local, launch.LocalHosts(2), "device="+mlx5sim.InfiniBand), "", 20, there)
	sum := w.until(there, hasTrip)
	if sum.Timing != flow.ByNIC || sum.Trips[0].Responder <= 0 || sum.Lost != 0 {
		t.Errorf("got %+v", sum)
	}
	w.Close(t.Context())
}
