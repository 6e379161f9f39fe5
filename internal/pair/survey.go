package pair

import (
	"context"
	"net/netip"

	"stride/internal/devices"
	"stride/internal/gpu"
	"stride/internal/host"
	"stride/internal/route"
	"stride/internal/spec"
	"stride/internal/tuning"
)

// survey describes this end's host, with the devices that a test with these options could use.
func (e *end) survey(_ context.Context, args beginArgs) (host.Facts, error) {
	if args.Side != server && !e.options.trusted {
		return host.Facts{}, errOutOfTurn
	}
	choices, err := e.choices(args)
	if err != nil {
		return host.Facts{}, err
	}
	list, err := devices.List(e.options.System)
	if err != nil {
		return host.Facts{}, err
	}
	return devices.Describe(list, choices, e.options.System.Survey)
}

// Survey describes the client's host and the server's, even where no test could start. Of test it
// takes the options that choose devices.
func (c *Client) Survey(ctx context.Context, test spec.Spec) (surveys [2]host.Facts, err error) {
	test = streamOver(test, spec.Send, spec.RemoteDevice.Option).Merge(test.Only(spec.Local))
	ours := beginArgs{Side: client, Spec: test, Builtin: devices.NamesBuiltin(test)}
	theirs := ours
	if theirs.Side = server; !c.loopback {
		theirs.Spec = forServer(test)
	}
	return stepSurvey.both(ctx, c, setUpTime(spec.Spec{}, 0), ours, theirs)
}

// Precheck finds what this host alone can tell is wrong with a test, before any peer is waited for.
func Precheck(system host.System, test spec.Spec) error {
	if err := gpu.Check(test); err != nil {
		return err
	}
	list, err := devices.List(system)
	if err != nil {
		return err
	}
	offer, err := route.NewOffer(system, list, test, netip.IPv6Loopback())
	if err != nil || !spec.Verb.In(test) {
		return err
	}
	if offer.Fallback && len(test.Only(spec.Judging).Options()) > 0 {
		return errLimitOnFallback
	}
	// The test need only suit one port, and the ceiling of a paced one takes both ends.
	for _, candidate := range offer.Candidates {
		ends := []tuning.End{tuning.EndOf(&offer.Facts, candidate.Device, candidate.Port)}
		if _, err = tuning.Resolve(tuning.Request{Asked: test.Without(spec.Pace.Option, spec.Tuned.Option), Ends: ends}); err == nil {
			break
		}
	}
	return err
}
