package perftest

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"

	"stride/internal/agent"
	"stride/internal/cluster"
	"stride/internal/control"
	"stride/internal/gpu"
	"stride/internal/pair"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
	"stride/internal/tuning"
)

// needsStride says why a test cannot use perftest's exchange, or is empty if it can.
func needsStride(test spec.Spec, protocol rdma.Protocol) string {
	switch {
	case spec.RDMACM.Of(test):
		return "-R"
	case protocol == rdma.IWARP:
		return "iWARP"
	case !test.Transport().Acknowledged:
		return "-c " + spec.Connection.Of(test)
	case spec.Immediate.Of(test):
		return "immediate data"
	case spec.Verify.Of(test):
		return "--data_validation"
	case isWriteLatency(test) && gpu.Wanted(test):
		// perftest polls an AMD GPU's memory from the CPU, and stride sends immediate data.
		return "write latency in GPU memory"
	}
	return ""
}

// runNative runs the test over stride's own protocol. reason is from needsStride.
func runNative(ctx context.Context, o *options, s *site, reason string, rec *result.Recorder, waiting func()) error {
	test := o.test
	if o.source.IsValid() {
		test = spec.DataAddress.Set(test, spec.Network{Address: o.source})
	}
	if o.pkeyIndex > 0 {
		test = spec.PKey.Set(test, int(s.end.Port.PKeys[o.pkeyIndex]))
	}
	if err := agent.Precheck(s.system, test.Without(clamped...)); err != nil {
		return err
	}
	explain := func(err error) error {
		return fmt.Errorf("%w. With %s, stride pairs only with another stride that has the same flags, "+
			"not with stock perftest", err, reason)
	}
	var keep func(func() error)
	if o.waitDestroy > 0 {
		keep = s.held.keep
	}
	if o.isClient() {
		conn, err := control.Dial(ctx, o.controlAddress(o.server), control.DialOptions{Wait: connectTime})
		if err != nil {
			return explain(err)
		}
		here := cluster.InProcessWith(agent.Options{System: s.system, Address: conn.LocalAddr().Addr(), Keep: keep})
		client := pair.NewClientAt(here, conn)
		defer func() { _ = client.Close() }() // the result is complete by then
		if o.byAddress {
			test = s.placeAt(test, conn.LocalAddr().Addr())
		}
		return client.Run(ctx, rec, pair.Test{Spec: test, AtMost: clamped, Plain: true})
	}

	waitCtx, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)
	listener, err := control.Listen(o.listenAddress(), control.ListenOptions{Refused: refuse})
	if err != nil {
		return err
	}
	waiting()
	conn, err := listener.AcceptOne(waitCtx)
	if err != nil {
		return explain(err)
	}
	if o.byAddress {
		test = s.placeAt(test, conn.LocalAddr().Addr())
	}
	// perftest's defaults depend on flags that its servers may lack, so only the test must agree.
	choices := spec.Verb.Set(test.Only(spec.Local), spec.Verb.Of(test))
	choices = spec.Measure.Set(choices, spec.Measure.Of(test))
	serving := agent.Options{System: s.system, Choices: choices, Caps: agent.DefaultCaps(), Keep: keep}
	return agent.ServeOne(ctx, conn, rec, serving)
}

// placeAt gives a test the port that has this end's address on the control connection, since perftest's
// rdma_cm would connect there. If no port has it, the ends choose as they do for stride's own commands.
func (s *site) placeAt(test spec.Spec, control netip.Addr) spec.Spec {
	address := cmp.Or(spec.DataAddress.Of(test), spec.Network{Address: control.Unmap()})
	for _, device := range s.devices {
		if device.Kind == rdma.Builtin {
			continue
		}
		placed := spec.DataAddress.Set(spec.Device.Set(test, []spec.DeviceName{{Name: device.Name}}), address)
		// rdma_cm takes the GID of that address, whatever -x says.
		placed = placed.Without(spec.GIDIndex.Option)
		if offer, err := route.NewOffer(s.system, s.devices, placed, control); err == nil {
			s.announce(tuning.EndOf(&offer.Facts, device.Name, offer.Candidates[0].Port))
			return placed
		}
	}
	return test
}
