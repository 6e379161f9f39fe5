package fabric

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"stride/internal/control"
	"stride/internal/engine"
	"stride/internal/fabric/plan"
	"stride/internal/fabric/protocol"
	"stride/internal/fabric/scan"
	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
)

// simulated is an agent with one InfiniBand port. It moves no data, and reports the rate that its model gives.
type simulated struct {
	number int
	gbps   func(from, to int) float64
	// skew is how far its clock is ahead.
	skew int64

	mu     sync.Mutex
	peers  []protocol.Peer
	loaded protocol.LoadRequest
}

func (s *simulated) survey(context.Context, protocol.SurveyRequest) (protocol.SurveyReply, error) {
	gids := []rdma.GID{{Addr: netip.MustParseAddr(fmt.Sprintf("fe80::1:%x", s.number)), Type: rdma.GIDInfiniBand}}
	device := host.Device{
		Name: "mlx5_0", Kind: rdma.Hardware, Firmware: "28.1", Ops: map[rdma.Connection][]rdma.Op{rdma.RC: {rdma.Write, rdma.Send}},
		Limits: rdma.Limits{QPs: 1 << 17, QueueDepth: 1 << 15, CQDepth: 1 << 22},
		Ports: []host.Port{{
			Port:  rdma.Port{Number: 1, State: rdma.PortActive, Protocol: rdma.InfiniBand, MTU: 4096, MaxMessage: 1 << 30, LID: uint16(s.number), GIDs: gids},
			Speed: host.Speed{RateGbps: 400, DataGbps: 400},
		}},
	}
	if s.number == 2 {
		device.Firmware = "28.0"
	}
	return protocol.SurveyReply{Offer: route.Offer{
		Facts:      host.Facts{Machine: host.Machine{BootID: fmt.Sprint(s.number), AllowedCPUs: "0-63"}, Devices: []host.Device{device}},
		Candidates: []route.Candidate{{Device: device.Name, Port: 1, GIDs: gids}},
	}}, nil
}

// run has every flow take its bytes at its rate, all from the start.
func (s *simulated) run(_ context.Context, request protocol.RunRequest) (protocol.RunReply, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	reply := protocol.RunReply{Started: request.Start}
	for _, peer := range s.peers {
		bytes, gbps := s.loaded.Shape.LargestTransfer()*request.Iterations, s.gbps(s.number, int(peer.End.LID))
		tally := engine.FlowTally{Bytes: bytes, Messages: bytes / s.loaded.MessageBytes, Active: time.Duration(float64(bytes) * 8 / gbps)}
		reply.Flows, reply.Ended = append(reply.Flows, protocol.FlowDone{FlowTally: tally, Complete: true}), max(reply.Ended, request.Start+int64(tally.Active))
	}
	return reply, nil
}

func answering[Request, Reply any](handlers protocol.Handlers, method protocol.Method[Request, Reply], answer func(Request) Reply) {
	method.Handle(handlers, func(_ context.Context, request Request) (Reply, error) { return answer(request), nil })
}

func (s *simulated) handlers() protocol.Handlers {
	h := protocol.Handlers{}
	locked := func(do func()) (nothing protocol.Nothing) {
		s.mu.Lock()
		defer s.mu.Unlock()
		do()
		return nothing
	}
	protocol.Survey.Handle(h, s.survey)
	protocol.Run.Handle(h, s.run)
	answering(h, protocol.Clock, func(protocol.Nothing) int64 { return rdma.Now() + s.skew })
	answering(h, protocol.Counters, func(protocol.CountersRequest) (none protocol.CountersReply) { return none })
	answering(h, protocol.Close, func(protocol.Session) (nothing protocol.Nothing) { return nothing })
	answering(h, protocol.Connect, func(r protocol.ConnectRequest) protocol.Nothing { return locked(func() { s.peers = r.Out }) })
	answering(h, protocol.Load, func(r protocol.LoadRequest) protocol.Nothing { return locked(func() { s.loaded = r }) })
	answering(h, protocol.Open, func(r protocol.OpenRequest) (reply protocol.OpenReply) {
		for _, qps := range r.Out {
			reply.Out = append(reply.Out, make([]rdma.Endpoint, qps)...)
		}
		for _, qps := range r.In {
			reply.In, reply.Sinks = append(reply.In, make([]rdma.Endpoint, qps)...), append(reply.Sinks, make([]engine.Sink, qps)...)
		}
		return reply
	})
	return h
}

// simulate gathers hosts h1, h2, ... over connections in memory. Their clocks are hours apart.
func simulate(t testing.TB, hosts int, gbps func(from, to int) float64) *Cluster {
	c := newCluster(make([]string, hosts))
	for i, n := range c.nodes {
		ours, theirs := control.Pipe()
		agent := &simulated{number: i + 1, gbps: gbps, skew: int64(i) * int64(time.Hour)}
		go func() { _ = agent.handlers().Serve(t.Context(), theirs) }()
		n.join(ours, fmt.Sprint("h", i+1))
	}
	t.Cleanup(c.Close)
	if err := c.survey(t.Context(), Config{}); err != nil || c.Missing() != nil {
		t.Fatal(err, c.Missing())
	}
	return c
}

func twoBadPorts(from, to int) float64 {
	if from == 7 || to == 30 {
		return 200
	}
	return 390
}

// scanOf scans a simulated cluster, and gives the coordinator's bytes for each host and round.
func scanOf(t testing.TB, hosts int) (*result.Run, float64) {
	c, rec := simulate(t, hosts, twoBadPorts), &result.Recorder{Run: result.New("")}
	c.Record(rec)
	failed, err := c.Scan(t.Context(), rec, ScanOptions{Config: scan.Config{Rounds: scan.FewRounds, Tolerance: 0.2}})
	if err != nil || !slices.Equal(failed, []string{"h7", "h30"}) {
		t.Fatal(failed, err, rec.Run.Faults)
	}
	var bytes uint64
	for _, n := range c.nodes {
		bytes += n.client.Bytes()
	}
	return rec.Run, float64(bytes) / float64(hosts*scan.FewRounds)
}

func TestScanNamesPortsAndDifferences(t *testing.T) {
	run, _ := scanOf(t, 32)
	want := "h7/mlx5_0 is slow outbound against known-good peers: 200 Gb/s where 312.1 would pass"
	if run.Verdict != result.Fail || run.Faults[0].Message != want || run.Faults[1].Direction != result.Inbound {
		t.Errorf("got %+v", run.Faults)
	}
	if len(run.Findings) != 1 || run.Findings[0].Message != "the firmware of h2/mlx5_0 is 28.0, and on most of its rail 28.1" {
		t.Errorf("got %+v", run.Findings)
	}
}

func TestFloorCatchesAFabricThatIsSlowAllOver(t *testing.T) {
	limit := spec.MinBandwidth.Set(spec.Spec{}, spec.Rate{Value: 90, Unit: spec.PercentOfCeiling})
	for gbps, faults := range map[float64]int{390: 0, 340: 1} {
		c, rec := simulate(t, 8, func(int, int) float64 { return gbps }), &result.Recorder{Run: result.New("")}
		failed, err := c.Scan(t.Context(), rec, ScanOptions{Config: scan.Config{Rounds: scan.FewRounds, Tolerance: 0.2}, Spec: limit})
		if err != nil || len(rec.Run.Faults) != faults || len(failed) != 8*faults || faults > 0 && !strings.Contains(rec.Run.Faults[0].Message, "slow all over") {
			t.Errorf("at %v Gb/s: %v, %+v", gbps, err, rec.Run.Faults)
		}
	}
}

func TestPortsOfOneCardShareTheirCeiling(t *testing.T) {
	c := simulate(t, 2, twoBadPorts)
	c.ranks = nil
	for _, n := range c.nodes {
		devices := slices.Repeat(n.Offer.Facts.Devices, 2)
		for i := range devices {
			address := fmt.Sprint("0000:3b:00.", i)
			devices[i].Name = fmt.Sprint("mlx5_", i)
			devices[i].PCI = &host.PCI{Address: address, Chain: []host.Hop{{Address: address, Link: host.PCIeLink{Generation: 3, GTs: 8, Lanes: 16}}}}
		}
		n.Offer.Facts.Devices, n.Offer.Candidates, n.ranks = devices, slices.Repeat(n.Offer.Candidates, 2), nil
		n.Offer.Candidates[1].Device = devices[1].Name
		n.findRanks()
		c.ranks = append(c.ranks, n.ranks...)
	}
	// PCIe 3.0 x16 carries 113 Gb/s.
	s := &scanRun{pairRunner: c.newPairRunner(spec.Spec{}, 1<<16, 0)}
	if got := s.railCeiling(c.rails()[1]); got < 56 || got > 57 {
		t.Errorf("a port's ceiling is %v Gb/s, want half of 113", got)
	}
}

// nccl-tests gives these for 1 GiB among 8 ranks in 20 ms. The run is ten million of them, which makes
// the doubt in the hosts' clocks nothing.
func TestFiguresAreThoseOfNCCLTests(t *testing.T) {
	c, rec := simulate(t, 8, func(int, int) float64 { return 8 * (1 << 27) / 20e6 }), &result.Recorder{Run: result.New("")}
	asked := spec.Count.Set(spec.PatternSize.Set(spec.Pattern.Set(spec.Spec{}, spec.AllToAll), []uint64{1 << 30}), 10_000_000)
	p, _ := plan.FromSpecs(asked)
	cases, _ := p.Lay(c.Ranks(), nil)
	if err := c.Run(t.Context(), rec, cases); err != nil {
		t.Fatal(err)
	}
	// InfiniBand carries 99.4% of 400 Gb/s as payload at this MTU, or 49.68 GB/s.
	f := rec.Run.Points[0].Fabric
	got := fmt.Sprintf("%.1f ms, algbw %.2f, busbw %.2f, %.1f%%, fairness %.2f, %d flows", f.CompletionSeconds*1e3, f.AlgBandwidth, f.BusBandwidth, f.IdealPercent, f.Fairness, len(rec.Run.Flows))
	if want := "20.0 ms, algbw 53.69, busbw 46.98, 94.6%, fairness 1.00, 56 flows"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// inMemory stands in for the agents altogether, for scans of millions of flows.
type inMemory struct{ *pairRunner }

func (inMemory) Alive(int) bool { return true }

func (m inMemory) Round(_ context.Context, pairs []scan.Pair) (outcomes []scan.Outcome, _ error) {
	for _, pair := range pairs {
		for _, flow := range []scan.Outcome{{From: pair.A, To: pair.B}, {From: pair.B, To: pair.A}} {
			flow.Gbps = twoBadPorts(flow.From+1, flow.To+1)
			m.books.delivered(m.ranks[flow.From], m.ranks[flow.To], engine.FlowTally{Bytes: uint64(flow.Gbps * 1e9 / 8), Active: time.Second})
			outcomes = append(outcomes, flow)
		}
	}
	return outcomes, nil
}

func fullScanOf(t testing.TB, hosts int) {
	c := simulate(t, hosts, twoBadPorts)
	c.Close()
	s := &scanRun{pairRunner: c.newPairRunner(spec.Spec{}, 1<<16, 0), rec: &result.Recorder{Run: result.New("")}, rails: c.rails()}
	scanner := scan.New(inMemory{s.pairRunner}, s.rails, scan.Config{Rounds: hosts, Tolerance: 0.2})
	if err := scanner.Sweep(t.Context()); err != nil {
		t.Fatal(err)
	}
	s.addPoint(scanTest, nil, nil)
	verdict, _ := scanner.Retest(t.Context())
	document, _ := json.Marshal(s.rec.Run)
	run, sweep := s.rec.Run, s.rec.Run.Points[0].Fabric
	if len(verdict.Faults) != 2 || sweep.Flows != hosts*(hosts-1) || len(sweep.Hosts) != hosts || len(sweep.Heat.Hosts) > result.MaxHeatSide ||
		len(run.Flows) != worstKept || run.Flows[0].Gbps() != 200 || len(document) > 2<<20 {
		t.Errorf("%v; %d flows kept of %d, in %d bytes", verdict, len(run.Flows), sweep.Flows, len(document))
	}
}

func TestManyFlowsLeaveSumsAndTheWorst(t *testing.T) { fullScanOf(t, 320) }

func BenchmarkFullScanOf4096Hosts(b *testing.B) {
	for b.Loop() {
		fullScanOf(b, 4096)
	}
}
