// Package agent is a host's part in a fabric run. One process serves a rank for each of the host's
// ports, does what its coordinator asks, and ends when the control connection does.
package agent

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/devices"
	"stride/internal/diagnose"
	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/spec"
)

// Config is what an agent is told when it starts.
type Config struct {
	// Coordinator lists the coordinator's addresses, the likeliest first.
	Coordinator []string
	Token       string
	Wait        time.Duration
	Hello       protocol.Hello
	// Choices holds local options, which override the coordinator's.
	Choices spec.Spec
	System  host.System
}

type agent struct {
	Config
	conn *control.Conn

	mu       sync.Mutex
	facts    host.Facts
	counted  host.Counters
	devices  map[string]rdma.Device
	sessions map[control.Session]*session
}

// Run serves one coordinator. What it leaves open is released with the process.
func Run(ctx context.Context, config Config) error {
	conn, err := dialAny(ctx, config)
	if err != nil {
		return fmt.Errorf("%s cannot join the coordinator: %w", config.Hello.Name, err)
	}
	defer func() { _ = conn.Close() }()
	if err := conn.Send(protocol.HelloKind, config.Hello); err != nil {
		return err
	}
	a := &agent{Config: config, conn: conn, devices: map[string]rdma.Device{}, sessions: map[control.Session]*session{}}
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
		return fmt.Errorf("%s lost its coordinator: %w", config.Hello.Name, err)
	}
	return nil
}

// dialAny gives each address a head start on the next, and keeps the first that answers.
func dialAny(ctx context.Context, config Config) (*control.Conn, error) {
	const headStart = time.Second
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	conns, failures := make(chan *control.Conn), make(chan error, len(config.Coordinator))
	for i, address := range config.Coordinator {
		go func() {
			select {
			case <-time.After(time.Duration(i) * headStart):
			case <-ctx.Done():
			}
			conn, err := control.Dial(ctx, address, control.DialOptions{Token: config.Token, Wait: config.Wait})
			if err != nil {
				failures <- err
				return
			}
			select {
			case conns <- conn:
			case <-ctx.Done():
				_ = conn.Close()
			}
		}()
	}
	var errs []error
	for range config.Coordinator {
		select {
		case conn := <-conns:
			return conn, nil
		case err := <-failures:
			errs = append(errs, err)
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return nil, errors.Join(errs...)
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
