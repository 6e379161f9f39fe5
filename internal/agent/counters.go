package agent

import (
	"context"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/diagnose"
	"stride/internal/host"
)

// reported lists the counters that a fabric run shows for each port.
var reported = []diagnose.Meaning{
	diagnose.PausesReceived, diagnose.PausesSent, diagnose.ECNMarks,
	diagnose.CNPsHandled, diagnose.Retransmits, diagnose.SequenceErrors,
}

func (a *agent) counters(_ context.Context, request protocol.CountersRequest) (protocol.CountersReply, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := a.System.Counters(&a.offer.Facts)
	changes := now.Since(a.counted)
	a.counted = now
	reply := protocol.CountersReply{
		Ports:    map[string]map[diagnose.Meaning]uint64{},
		Findings: diagnose.CounterFindings(&a.offer.Facts, changes, request.Slow),
	}
	tcp := changes[host.TCPSource]
	for _, device := range a.offer.Facts.Devices {
		for _, port := range device.Ports {
			source := host.PortSource(device.Name, port.Number)
			counts := map[diagnose.Meaning]uint64{}
			raw := changes[source]
			if device.Family.OverTCP() {
				// TCP counts for the whole host, so only one port reports it.
				raw = tcp
				tcp = nil
			}
			for _, meaning := range reported {
				if count, known := diagnose.Count(raw, meaning); known {
					counts[meaning] = count
				}
			}
			reply.Ports[source] = counts
		}
	}
	return reply, nil
}

// watchCounters takes a snapshot for the ports of this end's queues. Its result gives the changes since.
func (e *end) watchCounters() func() host.Counters {
	system := e.agent.System
	facts := protocol.InUse(e.test.offer.Facts, e.test.side, e.test.queues.plan.Rails)
	before := system.Counters(facts)
	fresh := time.Now().Add(system.CounterLag(facts))
	return func() host.Counters {
		time.Sleep(time.Until(fresh))
		return system.Counters(facts).Since(before)
	}
}
