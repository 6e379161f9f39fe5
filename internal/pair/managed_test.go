package pair

import (
	"net/netip"
	"slices"
	"testing"

	"stride/internal/diagnose"
	"stride/internal/host/hosttest"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec/spectest"
)

func TestTheRecordCeilingAndPaceFollowRDMACM(t *testing.T) {
	tree := hosttest.New(t)
	tree.RoCE("roce", "15b3:101d")
	facts := tree.Survey()
	device := facts.Device("roce")
	device.Kind = rdma.Hardware
	device.Ops = map[rdma.Connection][]rdma.Op{rdma.RC: {rdma.Write}}
	device.Limits = rdma.Limits{QPs: 64, QueueDepth: 1024, CQDepth: 1 << 16, ReadsIssued: 1, ReadsAccepted: 1}
	device.Ports[0].MaxMessage = 1 << 30
	addr := netip.MustParseAddr("::ffff:192.0.2.1")
	ours := route.End{Device: "roce", Port: 1, GID: rdma.GID{Index: 3, Addr: addr, Type: rdma.GIDRoCEv2}}
	taken := rdma.Route{GID: rdma.GID{Index: 2, Addr: addr, Type: rdma.GIDRoCEv1}, MTU: 1024}
	s := &session{
		Client: &Client{ends: [2]*remote{{side: client}, {side: server}}},
		test:   Test{Spec: spectest.Of(t, "write bw size=64K rdma-cm=on mtu=4096 rate=50%")},
		offers: [2]route.Offer{{Facts: *facts, GIDNamed: true}, {Facts: *facts}},
		choice: route.Choice{Rails: []route.Rail{{Protocol: rdma.RoCE, Client: ours, Server: ours}}},
		routes: [][2]rdma.Route{{taken, taken}},
	}
	findings, err := s.adoptRoutes()
	if err != nil || len(findings) != 2 {
		t.Fatalf("got %v and %+v, want a warning each for -x and --mtu", err, findings)
	}
	end := diagnose.End{Facts: facts, Device: "roce", Port: 1, GID: taken.GID}
	want := diagnose.CeilingOf(s.tuned.Spec, 64<<10, diagnose.Rail{Client: end, Server: end, MTU: 1024}).Gbps
	point := &result.Point{SizeBytes: 64 << 10}
	s.addCeiling(point)
	paced := s.tuned.Task(64<<10).Rate * (64 << 10) * 8 / 1e9
	if want == 0 || point.CeilingGbps != want || !near(paced, want/2) {
		t.Errorf("the ceiling is %v and the pace %v, want %v and half of it", point.CeilingGbps, paced, want)
	}
	isManagedMTU := func(one result.Setting) bool { return one.Name == "mtu" && one.Value == "1024" }
	got := s.railEnd(server, 0)
	if got.GIDType != string(rdma.GIDRoCEv1) || !slices.ContainsFunc(s.tuned.Settings, isManagedMTU) {
		t.Errorf("recorded %+v and %+v", got, s.tuned.Settings)
	}
}
