package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/engine"
	"stride/internal/fabric/pattern"
	"stride/internal/rdma"
)

// warmUpBytes is enough to bring a QP and its buffers into every cache on the way.
const warmUpBytes = 1 << 20

func (a *agent) load(_ context.Context, request protocol.LoadRequest) (protocol.Nothing, error) {
	s, err := a.session(request.Session)
	if err != nil {
		return protocol.Nothing{}, err
	}
	s.busy.Lock()
	defer s.busy.Unlock()
	flowOf := func(peers []int, peer int) int {
		flow, found := slices.BinarySearch(peers, peer)
		if !found {
			err = fmt.Errorf("its stride lays out %s differently; run the same release everywhere", request.Shape.Name)
		}
		return flow
	}
	s.rank, s.loadedMessages, s.steps = request.Rank, request.MessageBytes, nil
	for _, step := range request.Shape.Steps(request.Rank) {
		loaded := engine.Step{Pause: step.Pause}
		for _, send := range step.Sends {
			loaded.Sends = append(loaded.Sends, engine.Transfer{Flow: flowOf(s.out, send.To), Bytes: send.Bytes})
		}
		for _, sender := range step.From {
			loaded.Awaits = append(loaded.Awaits, flowOf(s.in, sender))
		}
		s.steps = append(s.steps, loaded)
	}
	if err != nil {
		s.steps = nil
	}
	return protocol.Nothing{}, err
}

func (s *session) warmUp() []engine.Step {
	var step engine.Step
	for flow, qps := range s.Out {
		step.Sends = append(step.Sends, engine.Transfer{Flow: flow, Bytes: min(s.loadedMessages, warmUpBytes) * uint64(qps)})
	}
	for flow := range s.In {
		step.Awaits = append(step.Awaits, flow)
	}
	return []engine.Step{step}
}

func (a *agent) run(ctx context.Context, request protocol.RunRequest) (protocol.RunReply, error) {
	s, err := a.session(request.Session)
	if err != nil {
		return protocol.RunReply{}, err
	}
	s.busy.Lock()
	defer s.busy.Unlock()
	program := engine.Program{
		Steps: s.steps, Iterations: request.Iterations, MessageBytes: s.loadedMessages, Start: request.Start, Duration: request.Duration,
		BytesPerSecond: request.BytesPerSecond, Gap: request.Gap, Stall: request.Stall, Sleep: s.Sleep,
	}
	if request.WarmUp {
		program.Steps = s.warmUp()
	}
	transfers, bytes := make([]uint64, len(s.out)), uint64(0)
	for _, step := range program.Steps {
		for _, send := range step.Sends {
			transfers[send.Flow], bytes = transfers[send.Flow]+program.Iterations, bytes+send.Bytes*program.Iterations
		}
	}
	s.expected.Store(bytes)

	watches := newFlowWatches(s.Out, request)
	if request.BurstBytes > 0 {
		program.Watch = watches.read
	}
	tally, err := s.exchange.Run(ctx, s.sending, program)
	reply := protocol.RunReply{
		Started: tally.Started, Ended: tally.Ended, Failure: s.explain(err),
		Delivered: s.exchange.Delivered(), Stopped: rdma.Now(),
	}
	for flow, done := range tally.Flows {
		reply.Flows = append(reply.Flows, protocol.FlowDone{
			FlowTally: done, Complete: done.Transfers == transfers[flow], Outages: watches[flow].Outages(),
		})
	}
	if tally.Times == nil || request.WarmUp || request.Duration > 0 {
		return reply, nil
	}
	reply.Times, err = json.Marshal(tally.Times)
	return reply, err
}

func (s *session) explain(err error) *protocol.Failure {
	if err == nil {
		return nil
	}
	failure := &protocol.Failure{
		Message:   err.Error(),
		Cause:     trafficCause(err),
		Cancelled: errors.Is(err, rdma.ErrAborted),
	}
	if failed, ok := errors.AsType[*engine.FlowError](err); ok && failed.Incoming {
		failure.Flow = &pattern.Flow{From: s.in[failed.Flow], To: s.rank}
	} else if ok {
		failure.Flow = &pattern.Flow{From: s.rank, To: s.out[failed.Flow]}
	}
	// A port that went down says more than the retries that then ran out.
	for faults := s.device.Faults(); !failure.Cancelled && len(faults) > 0; {
		select {
		case fault := <-faults:
			if fault != nil && (fault.Port == 0 || fault.Port == s.End.Port) {
				failure.Message += "; " + fault.Error()
				failure.Cause = control.Device
				return failure
			}
		default:
		}
	}
	return failure
}

func (a *agent) progress(_ context.Context, id control.Session) (protocol.ProgressReply, error) {
	s, err := a.session(id)
	if err != nil {
		return protocol.ProgressReply{}, err
	}
	bytes := s.exchange.Delivered()
	return protocol.ProgressReply{Bytes: bytes, Share: min(1, float64(bytes)/float64(max(1, s.expected.Load())))}, nil
}

// trafficCause blames the path for a rank's failure, unless the error names another cause.
func trafficCause(err error) control.Cause {
	cause := control.CauseOf(err)
	if cause == "" || cause == control.Secondary {
		return control.NoPath
	}
	return cause
}
