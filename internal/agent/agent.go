// Package agent is a host's part in a fabric run. One process serves a rank for each of the host's
// ports, does what its coordinator asks, and ends when the control connection does.
package agent

import (
	"context"
	"errors"
	"sync"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/devices"
	"stride/internal/diagnose"
	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/spec"
)

// Options are what an agent is told when it starts.
type Options struct {
	// Choices holds local options, which override the coordinator's.
	Choices spec.Spec
	System  host.System
}

type agent struct {
	Options
	conn *control.Conn

	mu       sync.Mutex
	facts    host.Facts
	counted  host.Counters
	devices  map[string]rdma.Device
	sessions map[control.Session]*session
}

// Serve answers one coordinator. What it leaves open is released with the process.
func Serve(ctx context.Context, conn *control.Conn, options Options) error {
	a := &agent{Options: options, conn: conn, devices: map[string]rdma.Device{}, sessions: map[control.Session]*session{}}
	handlers := control.Handlers{}
	protocol.Survey.Handle(handlers, a.survey)
	protocol.Clock.Handle(handlers, func(context.Context, protocol.Nothing) (int64, error) { return rdma.Now(), nil })
	protocol.Counters.Handle(handlers, a.counters)
	protocol.Gateway.Handle(handlers, checkGateway)
	protocol.Open.Handle(handlers, a.open)
	protocol.Connect.Handle(handlers, a.connect)
	protocol.Load.Handle(handlers, a.load)
	protocol.Run.Handle(handlers, a.run)
	protocol.Progress.Handle(handlers, a.progress)
	protocol.Close.Handle(handlers, a.close)
	if err := handlers.Serve(ctx, conn, 1024); !errors.Is(err, control.ErrPeerClosed) {
		return err
	}
	return nil
}

var reported = []diagnose.Meaning{
	diagnose.PausesReceived, diagnose.PausesSent, diagnose.ECNMarks, diagnose.CNPsHandled, diagnose.Retransmits, diagnose.SequenceErrors,
}

func (a *agent) counters(_ context.Context, request protocol.CountersRequest) (protocol.CountersReply, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := a.System.Counters(&a.facts)
	changes := now.Since(a.counted)
	a.counted = now
	reply := protocol.CountersReply{Ports: map[string]map[diagnose.Meaning]uint64{}, Findings: diagnose.CounterFindings(&a.facts, changes, request.Slow)}
	tcp := changes[host.TCPSource]
	for _, device := range a.facts.Devices {
		for _, port := range device.Ports {
			source, counts := host.PortSource(device.Name, port.Number), map[diagnose.Meaning]uint64{}
			raw := changes[source]
			if device.Family.OverTCP() {
				// TCP counts for the whole host, so only one port reports it.
				raw, tcp = tcp, nil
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

// device opens a device once, for all the sessions on it.
func (a *agent) device(name string) (rdma.Device, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.devices[name] == nil {
		device, err := devices.Open(name)
		if err != nil {
			return nil, err
		}
		a.devices[name] = device
	}
	return a.devices[name], nil
}
