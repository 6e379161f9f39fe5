package selftest

import (
	"context"
	"strings"

	"stride/internal/agent/protocol"
	"stride/internal/diagnose"
)

// checkStress is about the device, so one way of posting will do.
func (p *path) checkStress(ctx context.Context) {
	request := protocol.ConformRequest{Port: p.local, Stress: true}
	if reply, passed := p.runCases(ctx, stressCheck, request); passed {
		p.record(ctx, stressCheck, diagnose.Pass, "sending both ways over %s, no message was damaged or lost",
			strings.Join(reply.Settings, ", "))
	}
}

func (p *path) checkConformance(ctx context.Context, way string) {
	request := protocol.ConformRequest{Port: p.local, PostAPI: way}
	if reply, passed := p.runCases(ctx, conformanceCheck, request); passed {
		p.record(ctx, conformanceCheck, diagnose.Pass, "%s%d cases passed on %s",
			through(way), reply.Cases, strings.Join(reply.Settings, ", "))
	}
}

// runCases has the port's host run conformance cases, and records those that failed or could not run.
func (p *path) runCases(
	ctx context.Context, id string, request protocol.ConformRequest,
) (reply protocol.ConformReply, passed bool) {
	posting := through(request.PostAPI)
	request.UnknownFamily = p.client.device().Family == ""
	reply, err := protocol.Conform.Call(ctx, p.client.node.Client, protocol.ConformTimeout, request)
	if err != nil {
		p.record(ctx, id, diagnose.Fail, "%sthe cases could not be run: %v", posting, err)
		return reply, false
	}
	for _, failure := range reply.Failures {
		p.record(ctx, id, diagnose.Fail, "%s%s", posting, failure)
	}
	for _, doubt := range reply.Undecided {
		p.record(ctx, id, undecided, "%s%s; run this again when the host is idle", posting, doubt)
	}
	for _, lack := range reply.Unsupported {
		p.record(ctx, id, diagnose.Unknown, "%scases were left out: %s", posting, lack)
	}
	return reply, reply.Cases > 0 && len(reply.Failures) == 0
}
