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
	r, err := a.lockRank(request.Session, rankConnected)
	if err != nil {
		return protocol.Nothing{}, err
	}
	defer r.busy.Unlock()
	if !request.Shape.Holds(request.Rank) {
		return protocol.Nothing{}, fmt.Errorf("it cannot be rank %d of this %.40q; run the same release everywhere",
			request.Rank, request.Shape.Name)
	}
	flowOf := func(peers []int, peer int) int {
		flow, found := slices.BinarySearch(peers, peer)
		if !found {
			err = fmt.Errorf("its stride lays out %s differently; run the same release everywhere", request.Shape.Name)
		}
		return flow
	}
	r.number = request.Rank
	r.loadedMessages = request.MessageBytes
	r.steps = nil
	for _, step := range request.Shape.Steps(request.Rank) {
		loaded := engine.Step{Pause: step.Pause}
		for _, send := range step.Sends {
			loaded.Sends = append(loaded.Sends, engine.Transfer{Flow: flowOf(r.out, send.To), Bytes: send.Bytes})
		}
		for _, sender := range step.From {
			loaded.Awaits = append(loaded.Awaits, flowOf(r.in, sender))
		}
		r.steps = append(r.steps, loaded)
	}
	if err != nil {
		r.steps = nil
	}
	return protocol.Nothing{}, err
}

func (r *rank) warmUp() []engine.Step {
	var step engine.Step
	for flow, qps := range r.Out {
		bytes := min(r.loadedMessages, warmUpBytes) * uint64(qps)
		if r.schedule.signalsOnly(flow) {
			bytes = 0
		}
		step.Sends = append(step.Sends, engine.Transfer{Flow: flow, Bytes: bytes})
	}
	for flow := range r.In {
		step.Awaits = append(step.Awaits, flow)
	}
	return []engine.Step{step}
}

func (a *agent) run(ctx context.Context, request protocol.RunRequest) (protocol.RunReply, error) {
	r, err := a.lockRank(request.Session, rankConnected)
	if err != nil {
		return protocol.RunReply{}, err
	}
	defer r.busy.Unlock()
	program := engine.Program{
		Steps:          r.steps,
		Scheduled:      r.Tagged && !request.WarmUp,
		Iterations:     request.Iterations,
		MessageBytes:   r.loadedMessages,
		Depth:          request.Depth,
		Start:          request.Start,
		Duration:       request.Duration,
		BytesPerSecond: request.BytesPerSecond,
		Gap:            request.Gap,
		Stall:          request.Stall,
		Sleep:          r.Sleep,
	}
	if request.WarmUp {
		program.Steps = r.warmUp()
	}
	transfers := make([]uint64, len(r.out))
	var bytes uint64
	for _, step := range program.Steps {
		for _, send := range step.Sends {
			transfers[send.Flow] += program.Iterations
			bytes += send.Bytes * program.Iterations
		}
	}
	if program.Scheduled {
		for flow, pass := range r.schedule.flows {
			transfers[flow] = pass.Transfers * program.Iterations
			bytes += pass.Bytes * program.Iterations
		}
	}
	r.expected.Store(bytes)

	watches := newFlowWatches(r.Out, request)
	if request.BurstBytes > 0 {
		program.Watch = watches.read
	}
	totals, err := r.exchange.Run(ctx, r.sending, program)
	reply := protocol.RunReply{
		Started: totals.Started, Ended: totals.Ended, Failure: r.explain(err),
		Delivered: r.exchange.Delivered(), Stopped: rdma.Now(),
	}
	for flow, done := range totals.Flows {
		reply.Flows = append(reply.Flows, protocol.FlowDone{
			FlowTotals: done, Complete: done.Transfers == transfers[flow], Outages: watches[flow].Outages(),
			Report: r.report(flow),
		})
	}
	if totals.Times == nil || request.WarmUp || request.Duration > 0 {
		return reply, nil
	}
	reply.Times, err = json.Marshal(totals.Times)
	return reply, err
}

// report counts an outgoing flow's packets since its last report.
func (r *rank) report(flow int) rdma.QPReport {
	before := r.reported[flow]
	r.reported[flow] = r.exchange.Report(flow)
	return r.reported[flow].Since(before)
}

func (r *rank) explain(err error) *protocol.Failure {
	if err == nil {
		return nil
	}
	failure := &protocol.Failure{
		Message:   err.Error(),
		Cause:     trafficCause(err),
		Cancelled: errors.Is(err, rdma.ErrAborted),
	}
	failed, isOnFlow := errors.AsType[*engine.FlowError](err)
	if isOnFlow && failed.Incoming {
		failure.Flow = &pattern.Flow{From: r.in[failed.Flow], To: r.number}
	} else if isOnFlow {
		failure.Flow = &pattern.Flow{From: r.number, To: r.out[failed.Flow]}
	}
	// A port that went down says more than the retries that then ran out.
	for !failure.Cancelled && len(r.use.faults) > 0 {
		if fault := <-r.use.faults; fault.Port == 0 || fault.Port == r.End.Port {
			failure.Message += "; " + fault.Error()
			failure.Cause = control.Device
			break
		}
	}
	return failure
}

func (a *agent) progress(_ context.Context, id control.Session) (protocol.ProgressReply, error) {
	r, err := a.rank(id)
	if err != nil {
		return protocol.ProgressReply{}, err
	}
	bytes := r.exchange.Delivered()
	share := float64(bytes) / float64(max(1, r.expected.Load()))
	return protocol.ProgressReply{Bytes: bytes, Share: min(1, share)}, nil
}

// trafficCause blames the path for a rank's failure, unless the error names another cause.
func trafficCause(err error) control.Cause {
	cause := control.CauseOf(err)
	if cause == "" || cause == control.Secondary {
		return control.NoPath
	}
	return cause
}
