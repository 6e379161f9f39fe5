package agent

import (
	"errors"
	"net/netip"
	"strings"
	"testing"

	"stride/internal/agent/protocol"
	"stride/internal/rdma"
	"stride/internal/route"
	"stride/internal/spec/spectest"
)

// rankOpener gives an agent on soft0, and a way to open ranks on it that have two outgoing flows.
func rankOpener(t testing.TB) (a *agent, open func() *rank) {
	own := route.End{Device: "soft0", Port: 1, Address: netip.MustParseAddr("127.0.0.1")}
	a = &agent{offer: route.Offer{Candidates: []route.Candidate{{Device: own.Device, Port: own.Port}}}}
	t.Cleanup(a.devices.closeKept)
	return a, func() *rank {
		r := &rank{OpenRequest: protocol.OpenRequest{
			End: own, Spec: spectest.Of(t, "write bw size=8 tx-depth=8 rdma-cm=on"),
			Out: []int{1, 1}, MessageBytes: 8, Sleep: true, Tagged: true,
		}}
		t.Cleanup(func() { _ = r.close() })
		if _, err := r.open(a); err != nil {
			t.Fatal(err)
		}
		return r
	}
}

func TestEachRankSeesTheFaultsOfItsOwnTime(t *testing.T) {
	a, open := rankOpener(t)
	first, second := open(), open()
	a.devices.deliver(first.use.sharedDevice, &rdma.AsyncError{Port: 1, Event: "PORT_ERR"})
	later := open()
	for i, r := range []*rank{later, first, second} {
		failure := r.explain(errors.New("no answer"))
		if strings.Contains(failure.Message, "PORT_ERR") == (r == later) {
			t.Errorf("rank %d: got %q", i, failure.Message)
		}
	}
}

func TestAKeptDeviceIsOpenedAgainOnlyAfterItHasFailed(t *testing.T) {
	var cache deviceCache
	t.Cleanup(cache.closeKept)
	for event, wantOpened := range map[string]int{"PORT_ERR": 0, rdma.DeviceFatal: 1} {
		if _, err := cache.keep("soft0"); err != nil {
			t.Fatal(err)
		}
		before := len(cache.kept)
		cache.deliver(cache.open["soft0"], &rdma.AsyncError{Event: event})
		if _, err := cache.keep("soft0"); err != nil || len(cache.kept)-before != wantOpened {
			t.Errorf("%s: got %v, and %d more are open", event, err, len(cache.kept)-before)
		}
	}
}
