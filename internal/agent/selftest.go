package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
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
	subject := subjectOf(request)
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
		if !request.Stress {
			runCases(ctx, setting, setting.Cases(), &reply)
		} else if reply.Failures == nil {
			runCases(ctx, setting, setting.StressCases(), &reply)
		}
	}
	return reply, context.Cause(ctx)
}

func subjectOf(request protocol.ConformRequest) conformance.Subject {
	port := request.Port
	subject := conformance.Subject{
		Provider:  devices.ProviderOf(port.Device),
		Name:      port.Device,
		Port:      port.Number,
		PKeyIndex: port.PKeyIndex,
		MTU:       port.MTU,
		Addr:      port.Address,
		PostAPI:   request.PostAPI,
		Lenient:   true,
		Timeout:   caseTimeout,

		MayLackImmediate: request.UnknownFamily,
	}
	if port.GIDIndex != nil {
		subject.GIDIndex = *port.GIDIndex
	}
	return subject
}

// runCases adds the outcomes of one setting's cases to the reply.
func runCases(
	ctx context.Context, setting conformance.Setting, cases []conformance.Case, reply *protocol.ConformReply,
) {
	passed := 0
	var lack error
	for _, c := range cases {
		if ctx.Err() != nil || len(reply.Failures) == mostFailedCases {
			break
		}
		switch err := conformance.Run(ctx, c.Check); {
		case err == nil:
			passed++
		case errors.Is(err, rdma.ErrUnsupported): // verbs has no query for most QP types
			lack = cmp.Or(lack, err)
		case errors.Is(err, conformance.ErrHostBusy):
			reply.Undecided = append(reply.Undecided, fmt.Sprintf("%s over %s: %v", c.Name, setting, err))
		default:
			reply.Failures = append(reply.Failures, excerpt(fmt.Sprintf("%s over %s: %v", c.Name, setting, err)))
		}
	}
	if passed > 0 {
		reply.Cases += passed
		reply.Settings = append(reply.Settings, setting.String())
	}
	if lack != nil {
		reply.Unsupported = append(reply.Unsupported, fmt.Sprintf("over %s, %v", setting, lack))
	}
}

// excerpt puts a text on one line, and cuts it between words. Half an address could not be found and replaced.
func excerpt(text string) string {
	const mostWords = 70
	words := strings.Fields(text)
	return strings.Join(words[:min(len(words), mostWords)], " ")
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
