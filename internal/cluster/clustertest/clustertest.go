// Package clustertest simulates hosts, so that the coordinator can be tested on thousands of them.
package clustertest

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"testing"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/control"
	"stride/internal/engine"
	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
)

// managedMTU is what rdma_cm chooses on the hosts, whose ports allow 4096.
const managedMTU = 1024

// maxCalls is as on a real agent.
const maxCalls = 1024

// ProgressBytes is what every host says that it has delivered so far.
const ProgressBytes = 3e9

// simulated is an agent with one InfiniBand port. It moves no data, and reports the rate that its model gives.
type simulated struct {
	number  int
	gbps    func(from, to int) float64
	changes []func(*route.Offer)
	// skew is how far its clock is ahead.
	skew int64

	mu    sync.Mutex
	peers []protocol.Peer
	// targets holds the LID that each session first sends to.
	targets map[control.Session]uint16
	route   rdma.Route
	loaded  protocol.LoadRequest
}

func (s *simulated) survey(context.Context, protocol.SurveyRequest) (protocol.SurveyReply, error) {
	gids := []rdma.GID{{Addr: netip.MustParseAddr(fmt.Sprintf("fe80::1:%x", s.number)), Type: rdma.GIDInfiniBand}}
	device := host.Device{
		Name:     "mlx5_0",
		Kind:     rdma.Hardware,
		Firmware: "28.1",
		Ops:      map[rdma.Connection][]rdma.Op{rdma.RC: {rdma.Write, rdma.Send}},
		Limits:   rdma.Limits{QPs: 1 << 17, QueueDepth: 1 << 15, CQDepth: 1 << 22},
		Ports: []host.Port{
			{
				Port: rdma.Port{
					Number:     1,
					State:      rdma.PortActive,
					Protocol:   rdma.InfiniBand,
					MTU:        4096,
					MaxMessage: 1 << 30,
					LID:        uint16(s.number),
					GIDs:       gids,
				},
				Speed: host.Speed{RateGbps: 400, DataGbps: 400},
			},
		},
	}
	if s.number == 2 {
		device.Firmware = "28.0"
	}
	offer := route.Offer{
		Facts: host.Facts{
			BootID:   fmt.Sprint(s.number),
			Platform: result.Platform{AllowedCPUs: "0-63"},
			Devices:  []host.Device{device},
		},
		Candidates: []route.Candidate{{Device: device.Name, Port: 1, GIDs: gids}},
	}
	for _, change := range s.changes {
		change(&offer)
	}
	return protocol.SurveyReply{Offer: offer}, nil
}

// run has every flow take its bytes at its rate, all from the start.
func (s *simulated) run(_ context.Context, request protocol.RunRequest) (protocol.RunReply, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	reply := protocol.RunReply{Started: request.Start}
	for _, peer := range s.peers {
		bytes := s.loaded.Shape.LargestTransfer() * request.Iterations
		gbps := s.gbps(s.number, int(peer.End.LID))
		totals := engine.FlowTotals{
			Bytes:    bytes,
			Messages: bytes / s.loaded.MessageBytes,
			Active:   time.Duration(float64(bytes) * 8 / gbps),
		}
		reply.Flows = append(reply.Flows, protocol.FlowDone{FlowTotals: totals, Complete: true})
		reply.Ended = max(reply.Ended, request.Start+int64(totals.Active))
	}
	return reply, nil
}

// probe streams at the flow's rate, or at its pace. A rate of 0 is a dead path.
func (s *simulated) probe(request protocol.ProbeRequest) protocol.ProbeReply {
	s.mu.Lock()
	target := s.targets[request.Session]
	s.mu.Unlock()
	bytesPerSecond := s.gbps(s.number, int(target)) * 1e9 / 8
	if bytesPerSecond == 0 {
		return protocol.ProbeReply{Failure: &protocol.Failure{Message: "no answer", Cause: control.NoPath}}
	}
	if request.BytesPerSecond > 0 {
		bytesPerSecond = min(bytesPerSecond, request.BytesPerSecond)
	}
	bytes := uint64(bytesPerSecond * request.Duration.Seconds())
	stream := engine.FlowTotals{Bytes: bytes, Messages: bytes / max(1, request.Bytes), Active: request.Duration}
	return protocol.ProbeReply{RTT: 2 * time.Microsecond, Stream: stream}
}

func answering[Request, Reply any](
	handlers control.Handlers,
	method control.Method[Request, Reply],
	answer func(Request) Reply,
) {
	method.Handle(handlers, func(_ context.Context, request Request) (Reply, error) { return answer(request), nil })
}

func (s *simulated) handlers() control.Handlers {
	h := control.Handlers{}
	s.targets = map[control.Session]uint16{}
	locked := func(do func()) (nothing protocol.Nothing) {
		s.mu.Lock()
		defer s.mu.Unlock()
		do()
		return nothing
	}
	protocol.Survey.Handle(h, s.survey)
	protocol.Run.Handle(h, s.run)
	answering(h, protocol.Probe, s.probe)
	answering(h, protocol.Clock, func(protocol.Nothing) int64 { return rdma.Now() + s.skew })
	answering(h, protocol.Counters, func(protocol.CountersRequest) (none protocol.CountersReply) { return none })
	answering(h, protocol.Progress, func(control.Session) protocol.ProgressReply {
		return protocol.ProgressReply{Bytes: ProgressBytes}
	})
	answering(h, protocol.Close, func(control.Session) (nothing protocol.Nothing) { return nothing })
	answering(h, protocol.Connect, func(r protocol.ConnectRequest) (chosen rdma.Route) {
		locked(func() {
			s.peers = r.Out
			if len(r.Out) > 0 {
				s.targets[r.Session] = r.Out[0].End.LID
			}
			chosen = s.route
		})
		return chosen
	})
	answering(h, protocol.Load, func(r protocol.LoadRequest) protocol.Nothing {
		return locked(func() { s.loaded = r })
	})
	answering(h, protocol.Open, func(r protocol.OpenRequest) (reply protocol.OpenReply) {
		if spec.RDMACM.Of(r.Spec) {
			locked(func() { s.route.MTU = managedMTU })
		}
		if spec.GPU.In(r.Spec) {
			reply.GPU = "GPU 0"
		}
		for _, qps := range r.Out {
			reply.Out = append(reply.Out, make([]rdma.Endpoint, qps)...)
		}
		for _, qps := range r.In {
			reply.In = append(reply.In, make([]rdma.Endpoint, qps)...)
			reply.Sinks = append(reply.Sinks, make([]engine.Sink, qps)...)
		}
		return reply
	})
	return h
}

// New gathers hosts h1, h2, ... over connections in memory. Their clocks are hours apart.
// Each of changes alters what every host says of itself.
func New(t testing.TB, hosts int, gbps func(from, to int) float64, changes ...func(*route.Offer)) *cluster.Cluster {
	c := new(cluster.Cluster)
	for i := range hosts {
		ours, theirs := control.Pipe()
		agent := &simulated{number: i + 1, gbps: gbps, changes: changes, skew: int64(i) * int64(time.Hour)}
		go func() { _ = agent.handlers().Serve(t.Context(), theirs, maxCalls) }()
		c.Nodes = append(c.Nodes, new(cluster.Node))
		c.Nodes[i].Join(ours, fmt.Sprint("h", i+1))
	}
	t.Cleanup(c.Close)
	if err := c.Survey(t.Context(), cluster.Config{}); err != nil || c.Absent() != nil {
		t.Fatal(err, c.Absent())
	}
	return c
}
