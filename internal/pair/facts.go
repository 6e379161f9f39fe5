package pair

import (
	"cmp"
	"context"
	"slices"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/diagnose"
	"stride/internal/engine"
	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
)

func (s *session) diagnoseRails(resolved spec.Spec) []diagnose.Rail {
	rails := make([]diagnose.Rail, len(s.choice.Rails))
	for i, rail := range s.choice.Rails {
		end := func(at protocol.Side) diagnose.End {
			own := at.Of(rail)
			return diagnose.End{
				Facts:  &s.offers[at].Facts,
				Device: own.Device,
				Port:   own.Port,
				GID:    own.GID,
				Netdev: own.Netdev,
				Memory: s.memoryAt(at, own.Device),
			}
		}
		rails[i] = diagnose.Rail{
			Client: end(client),
			Server: end(server),
			MTU:    spec.MTU.Of(resolved),
			QPs:    spec.QPs.Of(resolved),
		}
		if s.managedMTUs != nil {
			rails[i].MTU = s.managedMTUs[i]
		}
	}
	return rails
}

// memoryAt says where an end has its buffers for a device, once it has made them.
func (s *session) memoryAt(at protocol.Side, device string) diagnose.Memory {
	opened := s.opened[at].Workers
	if len(opened) != len(s.plan.Workers) {
		return diagnose.AsAsked
	}
	for i, w := range s.plan.Workers {
		switch {
		case at.Of(s.plan.Rails[w.Rail]).Device != device:
		case opened[i].OnHost:
			return diagnose.InHost
		default:
			return diagnose.GPUMemory(opened[i].Memory)
		}
	}
	return diagnose.AsAsked
}

func (s *session) oneWayCeiling(resolved spec.Spec, size uint64) float64 {
	return diagnose.CeilingOf(resolved.Without(spec.Bidirectional.Option), size, s.diagnoseRails(resolved)...).Gbps
}

func (s *session) addCeiling(point *result.Point) {
	resolved := s.tuned.At(point.SizeBytes)
	ceiling := diagnose.CeilingOf(resolved, point.SizeBytes, s.diagnoseRails(resolved)...)
	point.CeilingGbps = ceiling.Gbps
	point.CeilingBound = ceiling.Bound
}

// judge adds the counters that rose to a point, and gives its findings.
func (s *session) judge(ctx context.Context, point *result.Point, counters [2]host.Counters) ([]result.Finding, error) {
	for _, end := range s.ends {
		for _, counter := range diagnose.Notable(end.host, counters[end.side]) {
			isSame := func(c result.Counter) bool { return c.Source == counter.Source && c.Name == counter.Name }
			// Ends that share a host read the same counters.
			isRepeat := s.sameHost() && slices.ContainsFunc(point.Counters, isSame)
			if !isRepeat {
				point.Counters = append(point.Counters, counter)
			}
		}
	}
	resolved := s.tuned.At(point.SizeBytes)
	seen := diagnose.Observation{
		Spec: resolved, Point: point, Rails: s.diagnoseRails(resolved), Loopback: s.sameHost(),
		ClientChanges: counters[client], ServerChanges: counters[server],
	}
	var err error
	if s.roundTrip == 0 && seen.Slow() && ctx.Err() == nil {
		s.roundTrip, err = s.idleRoundTrip(ctx, point.SizeBytes)
	}
	seen.RoundTrip = s.roundTrip
	return diagnose.Findings(seen), err
}

// idleRoundTrip times small messages one at a time on the first worker. It is 0 where a completion
// does not mark a round trip, and where the user wants no uncounted traffic.
func (s *session) idleRoundTrip(ctx context.Context, size uint64) (time.Duration, error) {
	// The fastest of a few short tries leaves out a thread that was scheduled late.
	const (
		tries    = 3
		messages = 16
		longest  = 10 * time.Millisecond
	)
	resolved := s.tuned.Spec
	first := s.plan.Workers[0]
	acknowledged := s.plan.Rails[0].Protocol != rdma.IWARP && resolved.Transport().Reliable
	marksRoundTrip := acknowledged || engine.Op(resolved).Fetches()
	wantsNoExtraTraffic := spec.WarmUp.Of(resolved) == 0
	if !marksRoundTrip || wantsNoExtraTraffic || spec.Verify.Of(resolved) || spec.Paths.Of(resolved) > 1 {
		return 0, nil
	}
	task := engine.Task{Size: min(size, 8), Count: messages, Depth: 1, PostList: 1, SignalEvery: 1}
	var fastest time.Duration
	for range tries {
		phase, err := s.runPhase(ctx, &phaseOrder{
			ArmRequest:   protocol.ArmRequest{Jobs: []protocol.WorkerTask{{Task: task}}},
			duration:     longest,
			stallTimeout: engine.StallTimeout(resolved, task, first.QPs),
		})
		if err != nil {
			return 0, err
		}
		if sent := phase.outcomes[first.Initiator][0]; sent.Completed > 0 {
			each := meanRoundTrip(sent, first.QPs)
			fastest = min(cmp.Or(fastest, each), each)
		}
	}
	return fastest, nil
}

// meanRoundTrip is the time of one message, where each QP had one in flight.
func meanRoundTrip(sent engine.Outcome, qps int) time.Duration {
	return time.Duration((sent.Ended - sent.Started) * int64(qps) / int64(sent.Completed))
}
