package selftest

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/diagnose"
	"stride/internal/host"
	"stride/internal/pair"
	"stride/internal/result"
	"stride/internal/spec"
)

// end is one port of a host.
type end struct {
	*member
	port spec.DeviceName
}

func (e end) device() *host.Device { return e.facts.Device(e.port.Name) }

func (e end) String() string {
	return host.PortSource(e.port.Name, e.port.Port) + " on " + e.node.Name
}

// path is two ports to test between, which may be the same one.
type path struct {
	*Test
	client, server end
	// rail holds the addresses that stride chose, once a test has connected.
	rail result.Rail
	// gbps is what a plain stream reached, once one has run.
	gbps float64
}

func (p *path) isLoopback() bool { return p.client == p.server }

func (p *path) String() string {
	if p.isLoopback() {
		return p.client.String()
	}
	return p.client.String() + " against " + p.server.String()
}

// record adds a check of the path, unless an interrupt may be its cause.
func (p *path) record(ctx context.Context, id string, outcome diagnose.Outcome, format string, args ...any) {
	if ctx.Err() != nil {
		return
	}
	check := diagnose.Check{
		ID: id, Outcome: outcome, Device: p.client.port.Name, Port: p.client.port.Port,
		Evidence: fmt.Sprintf(format, args...),
	}
	if p.isLoopback() {
		check.Host = p.client.node.Name
	} else {
		check.Pair = result.HostPair{Client: p.client.node.Name, Server: p.server.node.Name}.String()
	}
	p.add(check)
}

// measure runs a test over the path, in one way of posting.
func (p *path) measure(ctx context.Context, way string, test spec.Spec) (*result.Run, error) {
	test = spec.Device.Set(test, []spec.DeviceName{p.client.port})
	if p.server.port != p.client.port {
		test = spec.RemoteDevice.Set(test, []spec.DeviceName{p.server.port})
	}
	if way != "" {
		test = spec.PostAPI.Set(test, way)
	}
	run, err := measure(ctx, pair.Between(p.client.node, p.server.node), test)
	if run.Connected() && p.rail.Protocol == "" {
		p.rail = run.Tests[0].Rails[0]
	}
	return run, err
}

// fit cuts a size to the largest message of a verb that both ports take.
func (p *path) fit(verb string, size uint64) uint64 {
	for _, e := range []end{p.client, p.server} {
		port := e.device().Port(e.port.Port)
		size = min(size, port.MaxMessage)
		if verb == spec.Send {
			size = min(size, port.MaxSend)
		}
	}
	return size
}

// localPort is the client's port as an agent takes it.
func (p *path) localPort() protocol.LocalPort {
	chosen := p.rail.Client
	address, _ := netip.ParseAddr(chosen.Address) // there is none without a connection manager
	return protocol.LocalPort{Device: chosen.Device, Number: chosen.Port, GIDIndex: chosen.GIDIndex, Address: address}
}

// measure runs a test with no traffic that it does not count.
func measure(ctx context.Context, client *pair.Client, test spec.Spec) (*result.Run, error) {
	rec := &result.Recorder{Run: result.New("")}
	// Close readings show even the shortest outage.
	test = spec.Interval.Set(spec.WarmUp.Set(test, 0), 10*time.Millisecond)
	err := client.Run(ctx, rec, pair.Test{Spec: test, Plain: true})
	return rec.Run, err
}

// missedCheck is the first check of a run that did not pass, or nil.
func missedCheck(run *result.Run) error {
	i := slices.IndexFunc(run.Checks, func(check result.Check) bool { return check.Verdict != result.Pass })
	if i < 0 {
		return nil
	}
	return errors.New(run.Checks[i].Message)
}

// settingOf is a value that a run's test used, or empty.
func settingOf(run *result.Run, name string) string {
	for _, setting := range run.Tests[0].Settings {
		if setting.Name == name {
			return setting.Value
		}
	}
	return ""
}

// through is the words that name a way of posting, before a clause.
func through(way string) string {
	if way == "" {
		return ""
	}
	return "posting by " + way + ", "
}
