package agent

import (
	"cmp"
	"net/netip"
	"slices"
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
	if a.Access == TokenHolder && allowsDevices(own, spec.Device.Of(asked)) {
		own = spec.Device.Set(own, spec.Device.Of(asked))
	}
	for _, option := range own.Options() {
		contradicted := option.In(asked) && option.Text(asked) != option.Text(own)
		if contradicted && a.Access != Owner {
			return own, option.Errorf("the server was started with --%s %s; leave out one of the two",
				option.Name, option.Text(own))
		}
	}
	return asked.Merge(own), nil
}

// allowsDevices reports whether a host's own -d and -i leave it all the wanted ports, of which there must be some.
// The self-test and a latency probe name one port at a time.
func allowsDevices(own spec.Spec, wanted []spec.DeviceName) bool {
	named := spec.NamedDevices(own)
	isRuledOut := func(want spec.DeviceName) bool {
		covers := func(name spec.DeviceName) bool {
			port := cmp.Or(name.Port, spec.Port.Of(own))
			return name.Name == want.Name && (port == 0 || port == cmp.Or(want.Port, spec.Port.Of(own)))
		}
		return named != nil && !slices.ContainsFunc(named, covers)
	}
	return wanted != nil && !slices.ContainsFunc(wanted, isRuledOut)
}

// leavesOutOnlyPorts reports whether wanted names the host's own devices, with or without their ports.
func leavesOutOnlyPorts(own, wanted []spec.DeviceName) bool {
	return slices.EqualFunc(own, wanted, func(name, want spec.DeviceName) bool {
		return name.Name == want.Name && (want.Port == 0 || want.Port == name.Port)
	})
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
	case allowsDevices(choices, wantedDevices):
		return spec.Device.Set(choices, wantedDevices), nil
	case wantedDevices != nil && !leavesOutOnlyPorts(own, wantedDevices):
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
