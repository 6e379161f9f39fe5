package fabric

import (
	"cmp"
	"slices"

	"al.essio.dev/pkg/shellescape"

	"stride/internal/flow"
	"stride/internal/rdma"
	"stride/internal/spec"
)

// Replay is a shell command that runs a key's flow alone. Unless the NIC picks the ports, it takes the same path.
func (p *Prober) Replay(key flow.Key) string {
	from := p.Ranks[key.From]
	to := p.Ranks[key.To]
	test := p.spec.Merge(from.Node.Choices).Without(spec.Duration.Option, spec.MinBandwidth.Option, spec.Port.Option)
	test = spec.Device.Set(test, []spec.DeviceName{from.Name()})
	if to.Name() != from.Name() {
		test = spec.RemoteDevice.Set(test, []spec.DeviceName{to.Name()})
	}
	if j, err := p.plan(key); err == nil && j.steering(j.sender(), j.receiver()) == flow.BySourcePort {
		test = p.pinned(test, j)
	}
	hosts := []string{"--hosts", cmp.Or(from.Node.Login, from.Node.Name) + "," + cmp.Or(to.Node.Login, to.Node.Name)}
	command := []string{"stride", spec.Write, spec.Bandwidth}
	return shellescape.QuoteCommand(slices.Concat(command, hosts, p.Launch, test.Args()))
}

// pinned gives a test the ports of a probe's job.
func (p *Prober) pinned(test spec.Spec, j *job) spec.Spec {
	if spec.FlowLabel.In(j.resolved) {
		return spec.FlowLabel.Set(test, spec.FlowLabel.Of(j.resolved))
	}
	test = spec.UDPPort.Set(test, spec.UDPPort.Of(j.resolved))
	if h := p.headerOf(j, rdma.QPReport{}); h.Transport == flow.TCP && h.Destination.Port() != 0 {
		test = spec.DataPort.Set(test, int(h.Destination.Port()))
	}
	return test
}
