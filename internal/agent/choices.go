package agent

import (
	"net/netip"
	"strings"

	"stride/internal/agent/protocol"
	"stride/internal/devices"
	"stride/internal/host"
	"stride/internal/spec"
)

// localChoices combines the local options that a coordinator asks for with the host's own. A launched
// agent's own are meant as exceptions for that host, but a server refuses what contradicts its own.
func (a *agent) localChoices(asked spec.Spec) (spec.Spec, error) {
	own := a.Choices.Only(spec.Local)
	if a.Access == Guest {
		return own, nil
	}
	asked = asked.Only(spec.Local)
	for _, option := range own.Options() {
		contradicted := option.In(asked) && option.Text(asked) != option.Text(own)
		if contradicted && a.Access != Owner {
			return own, option.Errorf("the server was started with --%s %s; leave out one of the two",
				option.Name, option.Text(own))
		}
	}
	return asked.Merge(own), nil
}

// endChoices settles an end's local options for a test.
func (a *agent) endChoices(args protocol.BeginRequest) (spec.Spec, error) {
	if args.Side == protocol.Client {
		return a.localChoices(args.Spec)
	}
	if differences := spec.Disagreements(args.Spec, a.Choices); len(differences) > 0 {
		reason := strings.Join(differences, "; ") + "; a server needs no test options, so leave them out there"
		return spec.Spec{}, &spec.Error{Reason: reason}
	}
	// --remote-gpu and --remote-device are the server's --gpu and -d.
	asked := args.Spec
	wantedDevices := spec.RemoteDevice.Of(asked)
	wantsGPU := spec.RemoteGPU.In(asked)
	if wantedDevices != nil {
		asked = asked.Without(spec.Device.Option)
	}
	if wantsGPU {
		asked = asked.Without(spec.GPU.Option)
	}
	choices, err := a.localChoices(asked)
	if err != nil {
		return choices, err
	}
	if wantsGPU {
		own := spec.GPU.Of(choices)
		wanted := spec.RemoteGPU.Of(asked)
		if spec.GPU.In(choices) && own != wanted {
			return choices, spec.RemoteGPU.Errorf("the server was started with --gpu %s; leave out one of the two", own)
		}
		choices = spec.GPU.Set(choices, wanted)
	}
	own := spec.NamedDevices(choices)
	switch {
	case wantedDevices != nil && own == nil:
		return spec.Device.Set(choices, wantedDevices), nil
	case wantedDevices != nil && (len(own) != len(wantedDevices) || own[0].Name != wantedDevices[0].Name):
		return choices, spec.RemoteDevice.Errorf("the server was started with -d %s; leave out one of the two",
			spec.Device.Text(choices))
	case own == nil && args.Builtin:
		return spec.Device.Set(choices, []spec.DeviceName{{Name: devices.Builtin}}), nil
	}
	return choices, nil
}

// Precheck finds what this host alone can tell is wrong with a test, before any peer is waited for.
func Precheck(system host.System, test spec.Spec) error {
	offer, err := newOffer(system, test, netip.IPv6Loopback())
	if err != nil || !spec.Verb.In(test) {
		return err
	}
	return protocol.CheckOffer(&offer, test)
}
