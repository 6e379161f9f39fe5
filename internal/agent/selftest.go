package agent

import (
	"context"
	"fmt"
	"slices"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/devices"
	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/rdma/conformance"
)

const (
	// caseTimeout bounds each wait in a conformance case. A QP runs out of retries well within it.
	caseTimeout = 10 * time.Second
	// mostFailedCases keeps a dead port from costing a timeout for every case.
	mostFailedCases = 3
)

func conform(ctx context.Context, request protocol.ConformRequest) (protocol.ConformReply, error) {
	port := request.Port
	subject := conformance.Subject{
		Provider: devices.ProviderOf(port.Device),
		Name:     port.Device,
		Port:     port.Number,
		Addr:     port.Address,
		PostAPI:  request.PostAPI,
		Timeout:  caseTimeout,
	}
	if port.GIDIndex != nil {
		subject.GIDIndex = *port.GIDIndex
	}
	var reply protocol.ConformReply
	var settings []conformance.Setting
	err := conformance.Run(ctx, func(t conformance.T) {
		conformance.CheckInfo(t, subject)
		settings = conformance.Settings(t, subject, subject)
	})
	if err != nil {
		return reply, err
	}
	for _, setting := range settings {
		reply.Settings = append(reply.Settings, setting.String())
		for _, c := range setting.Cases() {
			if ctx.Err() != nil || len(reply.Failures) == mostFailedCases {
				return reply, context.Cause(ctx)
			}
			reply.Cases++
			if err := conformance.Run(ctx, c.Check); err != nil {
				reply.Failures = append(reply.Failures, fmt.Sprintf("%s over %s: %.300s", c.Name, setting, err))
			}
		}
	}
	return reply, nil
}

func (a *agent) portCounts(_ context.Context, port protocol.LocalPort) (map[string]uint64, error) {
	infos, err := devices.List(a.System)
	if err != nil {
		return nil, err
	}
	infos = slices.DeleteFunc(infos, func(info rdma.Info) bool { return info.Name != port.Device })
	facts := a.System.Facts(infos...)
	device := facts.Device(port.Device)
	if device == nil || device.Port(port.Number) == nil {
		return nil, fmt.Errorf("there is no port %s", host.PortSource(port.Device, port.Number))
	}
	if netdev := device.Port(port.Number).Netdev(); device.Family.OverTCP() && netdev.Name != "" {
		return a.System.InterfaceCounts(netdev.Name), nil
	}
	time.Sleep(a.System.CounterLag(&facts))
	return a.System.Counters(&facts)[host.PortSource(port.Device, port.Number)], nil
}
