package pair

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/engine"
	"stride/internal/route"
	"stride/internal/spec"
)

// probeTime bounds a probe where rdma_cm waits for an answer that never comes.
const probeTime = 4 * time.Second

// probeKey is the same for probes that would give the same answer.
type probeKey struct {
	client, server route.End
	options        string
}

// probeSpec is one small Send over a reliable connection, addressed and classed as the test is.
// It leaves out what picks one of several paths or sizes, since a fault of those is no dead port.
func probeSpec(test spec.Spec) spec.Spec {
	probe := streamOver(test, spec.Send).Without(spec.Connection.Option, spec.MTU.Option, spec.FlowLabel.Option,
		spec.UDPPort.Option, spec.CRC.Option, spec.RNRRetries.Option)
	probe = spec.Size.Set(probe, []uint64{1})
	probe = spec.Events.Set(probe, true)
	return spec.QPs.Set(probe, 1)
}

// probe sends one message over a rail, and says why it was not acknowledged, or nothing if it was.
// The client remembers the answer, so that a suite waits for a dead rail once.
func (s *session) probe(ctx context.Context, rail route.Rail) (problem string) {
	asked := probeSpec(s.test.Spec)
	key := probeKey{rail.Client, rail.Server, strings.Join(asked.Args(), " ")}
	if problem, known := s.probed[key]; known {
		return problem
	}
	limit := probeTime
	if spec.Timeout.In(s.test.Spec) {
		limit = max(limit, spec.Timeout.Of(s.test.Spec))
	}
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	connected, err := s.sendOne(bounded, rail, asked)
	switch {
	case ctx.Err() != nil || s.Lost() != nil || control.CauseOf(err) == control.Usage:
		return "" // no fault of the rail; the test gives its own account
	case errors.Is(err, context.DeadlineExceeded):
		problem = fmt.Sprintf("no answer within %v", limit)
	case connected && control.CauseOf(err) == control.NoPath:
		problem = "a message got no answer"
	case err != nil:
		problem = err.Error()
	}
	if s.probed == nil {
		s.probed = map[probeKey]string{}
	}
	s.probed[key] = problem
	return problem
}

// sendOne replaces the ends' queues with its own.
func (s *session) sendOne(ctx context.Context, rail route.Rail, asked spec.Spec) (connected bool, err error) {
	alone := s.over(rail)
	tuned, err := alone.resolve(asked)
	if err != nil {
		return false, err
	}
	if err := alone.connect(ctx, newPlan(tuned.Spec, spec.Spec{}, alone.choice.Rails)); err != nil {
		return false, err
	}
	_, err = alone.runPhase(ctx, oneMessage(1))
	return true, err
}

// over is a session of the same test on one rail, which records nothing.
func (s *session) over(rail route.Rail) *session {
	return &session{Client: s.Client, test: s.test, offers: s.offers, choice: route.Choice{Rails: []route.Rail{rail}}}
}

func oneMessage(size uint64) *phaseOrder {
	task := engine.Task{Size: size, Count: 1, Depth: 1, PostList: 1, SignalEvery: 1}
	return &phaseOrder{
		ArmRequest:   protocol.ArmRequest{Jobs: []protocol.WorkerTask{{Task: task}}},
		stallTimeout: passTime,
	}
}
