package selftest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/diagnose"
	"stride/internal/host"
	"stride/internal/pair"
	"stride/internal/rdma"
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
	// local is the port and the address that stride chose. Only a path in loopback has it.
	local protocol.LocalPort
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

// checkPort makes every check of a port against itself, and reports whether data arrived whole.
func (p *path) checkPort(ctx context.Context) bool {
	if err := p.chooseAddress(ctx); err != nil {
		p.record(ctx, dataCheck, diagnose.Fail, "%v", err)
		return false
	}
	// All verified traffic goes first, so that a fault that strikes only once meets a check.
	p.checkStress(ctx)
	ways, intact := p.checkData(ctx)
	for _, way := range ways {
		p.checkConformance(ctx, way)
	}
	p.checkCounters(ctx, ways)
	if intact {
		p.checkAgainstPerftest(ctx)
	}
	return intact
}

// chooseAddress learns the GID or the IP address that a test of the port would use.
func (p *path) chooseAddress(ctx context.Context) error {
	test := p.onPorts(verified(p.Choices, spec.Send, spec.Bandwidth))
	preview, err := pair.Between(p.client.node, p.server.node).Preview(ctx, test)
	chosen := preview.Client
	p.local = protocol.LocalPort{
		Device: chosen.Device, Number: chosen.Port, PKeyIndex: chosen.PKeyIndex, Address: chosen.Address,
		MTU: spec.MTU.Of(p.Choices),
	}
	if chosen.GID.Addr.IsValid() {
		p.local.GIDIndex = &chosen.GID.Index
	}
	return err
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

// onPorts is a test with the path's ports.
func (p *path) onPorts(test spec.Spec) spec.Spec {
	test = spec.Device.Set(test, []spec.DeviceName{p.client.port})
	if p.server.port != p.client.port {
		test = spec.RemoteDevice.Set(test, []spec.DeviceName{p.server.port})
	}
	return test
}

// measure runs a test over the path, in one way of posting. A flaw in a test that ran to its end is an
// error too.
func (p *path) measure(ctx context.Context, way string, test spec.Spec) (*result.Run, error) {
	if way != "" {
		test = spec.PostAPI.Set(test, way)
	}
	run, err := measure(ctx, pair.Between(p.client.node, p.server.node), p.onPorts(test))
	return run, cmp.Or(err, p.flawOf(run))
}

// flawOf is what went wrong in a test that ran to its end, or nil.
func (p *path) flawOf(run *result.Run) error {
	flaws := []string{"direct-path-off", lossFinding}
	// A software device stands still whenever the kernel's threads get no CPU.
	if p.client.device().Kind == rdma.Hardware {
		flaws = append(flaws, "outage")
	}
	for _, finding := range run.Findings {
		if slices.Contains(flaws, finding.ID) {
			return flaw(finding)
		}
	}
	return nil
}

const lossFinding = "message-loss"

// flaw is a finding that fails a check.
type flaw result.Finding

func (f flaw) Error() string { return f.Message }

// fit cuts a size to the largest message of a verb that both ports take, and of which they can lock so many.
func (p *path) fit(verb string, size uint64, inFlight int) uint64 {
	const lockedShares = 4 // both ends may be in one process, and queues are locked too
	for _, e := range []end{p.client, p.server} {
		port := e.device().Port(e.port.Port)
		size = min(size, port.MaxMessage, e.lockable()/lockedShares/uint64(inFlight))
		if verb == spec.Send {
			size = min(size, port.MaxSend)
		}
	}
	return size
}

// measure runs a test with no traffic that it does not count.
func measure(ctx context.Context, client *pair.Client, test spec.Spec) (*result.Run, error) {
	rec := &result.Recorder{Run: result.New("")}
	// Close readings show even the shortest outage.
	test = spec.Interval.Set(spec.WarmUp.Set(test, 0), 10*time.Millisecond)
	depths := []*spec.Option{spec.TxDepth.Option, spec.RxDepth.Option}
	err := client.Run(ctx, rec, pair.Test{Spec: test, Plain: true, AtMost: depths})
	return rec.Run, err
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
