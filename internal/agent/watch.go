package agent

import (
	"context"
	"sync"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/pinger"
	"stride/internal/route"
)

// watch is the host's part in a monitor. Each call holds mu.
type watch struct {
	mu sync.Mutex
	// pinger is nil until a port is opened.
	pinger *pinger.Pinger
}

func (a *agent) handleWatch(h control.Handlers) {
	protocol.Share.Handle(h, func(context.Context, protocol.Nothing) (protocol.Nothing, error) {
		return protocol.Nothing{}, a.share()
	})
	handleWatchStep(a, h, protocol.WatchPorts, a.watchPorts)
	handleWatchStep(a, h, protocol.WatchFlows, func(change pinger.Change) map[uint64]string {
		return a.watch.started().Apply(change)
	})
	handleWatchStep(a, h, protocol.WatchRead, func(seen uint64) pinger.Reading { return a.watch.started().Read(seen) })
	handleWatchStep(a, h, protocol.WatchEnd, func(protocol.Nothing) protocol.Nothing {
		a.watch.end()
		return protocol.Nothing{}
	})
}

// handleWatchStep lets go of a server's turn, since a watch may last for weeks.
func handleWatchStep[Request, Reply any](
	a *agent, h control.Handlers, step control.Step[Request, Reply], answer func(Request) Reply,
) {
	step.Handle(h, func(_ context.Context, _ control.Session, request Request) (reply Reply, err error) {
		if err := a.share(); err != nil {
			return reply, err
		}
		a.watch.mu.Lock()
		defer a.watch.mu.Unlock()
		return answer(request), nil
	})
}

func (w *watch) started() *pinger.Pinger {
	if w.pinger == nil {
		processMemory.addWatch()
		w.pinger = pinger.New()
	}
	return w.pinger
}

func (w *watch) end() {
	if w.pinger != nil {
		_ = w.pinger.Close() // a port that cannot be closed has failed, and has said so
		w.pinger = nil
		processMemory.change(-1, 0)
	}
}

func (a *agent) watchPorts(ports []protocol.WatchPort) []protocol.WatchedPort {
	replies := make([]protocol.WatchedPort, len(ports))
	for i, port := range ports {
		var err error
		replies[i].Opened, err = a.watchPort(port)
		if err != nil {
			replies[i].Problem = err.Error()
		}
	}
	return replies
}

func (a *agent) watchPort(port protocol.WatchPort) (pinger.Opened, error) {
	if err := a.checkSurveyed(port.End); err != nil {
		return pinger.Opened{}, err
	}
	if port.Senders == 0 {
		address := scoped(port.End.Address, port.End)
		return a.watch.started().OpenTCP(port.Number, address, route.FirstWatchListener, route.FirstProbeSource-1)
	}
	device, err := a.devices.keep(port.End.Device)
	if err != nil {
		return pinger.Opened{}, err
	}
	config := pinger.DatagramConfig{Port: port.End.Port, PKeyIndex: port.End.PKeyIndex, Senders: port.Senders}
	return a.watch.started().OpenDatagrams(port.Number, device, config)
}
