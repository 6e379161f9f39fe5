package tuning

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"stride/internal/engine"
	"stride/internal/rdma"
	"stride/internal/rdma/transport"
	"stride/internal/result"
	"stride/internal/spec"
)

func (r *resolver) connection() rdma.Connection { return rdma.Connection(spec.Connection.Of(r.spec)) }

func (r *resolver) traits() transport.Traits { return r.spec.Transport() }

func (r *resolver) latency() bool { return spec.Measure.Of(r.spec) == spec.Latency }

func (r *resolver) largest() uint64 { return slices.Max(r.spec.MessageSizes()) }

func speaksIWARP(e End) bool { return e.Port.Protocol == rdma.IWARP }

// resolveTransport settles how the ends connect and what they post, and refuses what a device lacks.
func (r *resolver) resolveTransport() {
	connection := rdma.RC
	why := "reliable, and on nearly every device"
	end, lacksRC := r.lacking(func(e End) bool { return e.Device.Ops[rdma.RC] != nil })
	if lacksRC && end.Device.Ops[rdma.SRD] != nil {
		connection = rdma.SRD
		why = end.String() + " has no RC"
	}
	choose(r, spec.Connection, string(connection), result.FromDefault, why)
	r.resolveConnecting()
	r.resolveOperation()
	r.checkPaging()
	if !slices.ContainsFunc(r.Ends, speaksIWARP) {
		choose(r, spec.MTU, r.Ends[0].Port.MTU, result.FromDefault, "the smaller of the ports' MTUs")
		r.boundByEnds(spec.MTU, func(e End) int { return e.Port.MTU })
	}
	r.checkSizes()
	r.checkAddressing()
}

func (r *resolver) resolveConnecting() {
	end, iwarp := r.having(speaksIWARP)
	switch {
	case r.profile.RDMACM && r.traits().Managed:
		suggest(r, spec.RDMACM, true, "the usual way to connect")
	case iwarp:
		choose(r, spec.RDMACM, true, result.FromDefault, "iWARP connects in no other way")
	default:
		choose(r, spec.RDMACM, false, result.FromDefault, "QP numbers cross the control connection")
	}
	switch managed := spec.RDMACM.Of(r.spec); {
	case iwarp && !managed:
		r.refuse(spec.RDMACM.Option, "%s speaks iWARP, which connects in no other way", end)
	case managed && !r.traits().Managed && !iwarp:
		r.refuse(spec.RDMACM.Option, "applies only to RC; %s needs no connection manager", r.connection())
	case iwarp && r.isFixed(spec.MTU.Option):
		r.refuse(spec.MTU.Option, "%s speaks iWARP, where TCP sets the packet size; "+
			"change the interface's MTU instead", end)
	case iwarp:
		r.spec = r.spec.Without(spec.MTU.Option)
	}
}

// resolveOperation turns on immediate data where the method needs it.
func (r *resolver) resolveOperation() {
	verb := spec.Verb.Of(r.spec)
	connection := r.connection()
	if r.latency() {
		kind := spec.HalfRoundTrip
		if engine.Op(r.spec).Fetches() {
			kind = spec.RoundTrip
		}
		choose(r, spec.LatencyKind, kind, result.FromDefault, "as perftest defines it")
	}
	echoed := engine.Echoed(r.spec)
	why := ""
	switch {
	case verb != spec.Send && verb != spec.Write:
	case !r.traits().Reliable && (verb == spec.Write || echoed):
		why = "the receiver must count what arrives on " + string(connection)
	case spec.Verify.Of(r.spec) && !r.traits().Acknowledged:
		why = "verified messages carry their number on " + string(connection)
	case verb == spec.Write && echoed && !spec.Immediate.In(r.Asked):
		// Each size then polls memory if that is safe, and else uses the immediate data.
		_, lacks := r.lackingOp(rdma.WriteImmediate)
		r.spec = spec.Immediate.Set(r.spec, !lacks)
	}
	if why != "" {
		choose(r, spec.Immediate, true, result.FromDefault, why)
		if !spec.Immediate.Of(r.spec) {
			r.refuse(spec.Immediate.Option, "cannot be off: %s", why)
		}
	}
	r.checkOperation(echoed)
}

func (r *resolver) lackingOp(op rdma.Op) (End, bool) {
	return r.lacking(func(e End) bool { return slices.Contains(e.Device.Ops[r.connection()], op) })
}

// checkOperation refuses a test that some end cannot post or receive.
func (r *resolver) checkOperation(echoed bool) {
	op := engine.Op(r.spec)
	if end, lacks := r.lackingOp(op); lacks {
		reason := fmt.Sprintf("%s cannot do %s over %s; it has %s",
			end, op, r.connection(), describeOps(end.Device.Ops))
		r.err = &spec.Error{Reason: reason}
	}
	end, notBuiltin := r.having(func(e End) bool { return e.Device.Kind != rdma.Builtin })
	if notBuiltin && op == rdma.Write && echoed && spec.Events.Of(r.spec) {
		r.refuse(spec.Events.Option, "a plain Write raises no event on %s; "+
			"use immediate data where the device has it, or send lat", end)
	}
	end, noSRQ := r.lacking(func(e End) bool { return e.Device.Limits.SRQDepth > 0 })
	if noSRQ && r.sharesReceives() {
		r.refuse(spec.SRQ.Option, "%s has no shared receive queues", end)
	}
	if spec.SRQ.Of(r.spec) && !r.traits().Split && op == rdma.Write && !spec.Verify.Of(r.spec) {
		r.refuse(spec.SRQ.Option, "a plain Write uses no receive; add --immediate")
	}
	end, noMulticast := r.lacking(func(e End) bool { return e.Device.Limits.MulticastGroup > 0 })
	if noMulticast && spec.Multicast.Of(r.spec) {
		r.refuse(spec.Multicast.Option, "%s cannot join multicast groups", end)
	}
}

func describeOps(ops map[rdma.Connection][]rdma.Op) string {
	var kinds []string
	for _, connection := range slices.Sorted(maps.Keys(ops)) {
		var names []string
		for _, op := range ops[connection] {
			if op != rdma.Receive {
				names = append(names, op.String())
			}
		}
		kinds = append(kinds, fmt.Sprintf("%s (%s)", connection, strings.Join(names, ", ")))
	}
	return strings.Join(kinds, ", ")
}

// LargestMessage is the most that one message of a resolved spec can hold on every end, and what
// sets that.
func LargestMessage(resolved spec.Spec, ends []End) (size uint64, bound string) {
	if resolved.Transport().OnePacket {
		return uint64(spec.MTU.Of(resolved)), "a " + spec.Connection.Of(resolved) + " message, which is one packet,"
	}
	size = spec.MaxMessageBytes
	bound = "a message"
	for _, end := range ends {
		limit := end.Port.MaxMessage
		if spec.Verb.Of(resolved) == spec.Send {
			limit = end.Port.MaxSend
		}
		if limit < size {
			size = limit
			bound = "a message of " + end.String()
		}
	}
	return size, bound
}

// checkSizes refuses a size that does not fit. The default size, and a sweep of all, are cut to fit.
func (r *resolver) checkSizes() {
	limit, bound := LargestMessage(r.spec, r.Ends)
	if r.largest() <= limit {
		return
	}
	all, _ := spec.Spec{}.Parse(spec.Size.Name, spec.AllSizes)
	fitting := slices.DeleteFunc(slices.Clone(r.spec.Sizes()), func(size uint64) bool { return size > limit })
	switch {
	case spec.SizeMix.In(r.spec):
		r.refuse(spec.SizeMix.Option, "%s is more than %s holds; use at most %s",
			spec.FormatBytes(r.largest()), bound, spec.FormatBytes(limit))
	case !spec.Size.In(r.Asked) && limit > 0:
		r.spec = spec.Size.Set(r.spec, []uint64{limit})
	case slices.Equal(r.spec.Sizes(), all.Sizes()) && len(fitting) > 0:
		r.spec = spec.Size.Set(r.spec, fitting)
	default:
		r.refuse(spec.Size.Option, "%s is more than %s holds; use at most %s",
			spec.FormatBytes(r.largest()), bound, spec.FormatBytes(limit))
	}
}

// checkAddressing refuses options that would have no effect, since the result would then be
// taken for what it is not.
func (r *resolver) checkAddressing() {
	needs := func(protocols []rdma.Protocol, options ...*spec.Option) {
		end, lacks := r.lacking(func(e End) bool { return slices.Contains(protocols, e.Port.Protocol) })
		for _, option := range options {
			if lacks && option.Active(r.Asked) && option.Changed(r.Asked) {
				r.refuse(option, "has no effect on %s, which speaks %s", end, end.Port.Protocol)
			}
		}
	}
	needs([]rdma.Protocol{rdma.RoCE}, spec.Paths.Option)
	leftToManager := []*spec.Option{spec.FlowLabel.Option, spec.PKey.Option}
	if r.allBuiltin() {
		r.checkTCPPorts()
	} else {
		needs([]rdma.Protocol{rdma.RoCE}, spec.UDPPort.Option)
		leftToManager = append(leftToManager, spec.UDPPort.Option)
	}
	needs([]rdma.Protocol{rdma.RoCE, rdma.InfiniBand}, spec.FlowLabel.Option)
	needs([]rdma.Protocol{rdma.RoCE, rdma.IWARP}, spec.DSCP.Option)
	needs([]rdma.Protocol{rdma.IWARP}, spec.CRC.Option)
	for _, option := range leftToManager {
		if spec.RDMACM.Of(r.spec) && option.In(r.Asked) {
			r.refuse(option, "rdma_cm chooses this itself; leave out -R")
		}
	}
	if spec.RDMACM.Of(r.spec) && spec.Paths.Of(r.spec) > 1 {
		r.refuse(spec.Paths.Option, "rdma_cm chooses the source port itself; leave out -R")
	}
	end, picksPorts := r.pickingPorts()
	for _, option := range []*spec.Option{spec.UDPPort.Option, spec.Paths.Option} {
		if picksPorts && option.Changed(r.Asked) {
			r.refuse(option, "%s picks its own UDP source ports, one for each QP; use --qps to spread over paths", end)
		}
	}
}

func (r *resolver) allBuiltin() bool {
	_, lacks := r.lacking(func(e End) bool { return e.Device.Kind == rdma.Builtin })
	return !lacks
}

// checkTCPPorts refuses too few source ports, since no two of TCP's connections to one listener can share one.
func (r *resolver) checkTCPPorts() {
	ports := slices.Compact(slices.Sorted(slices.Values(spec.UDPPort.Of(r.spec))))
	connections := max(spec.QPs.Of(r.spec), spec.Threads.Of(r.spec))
	if spec.Bidirectional.Of(r.spec) {
		connections *= 2
	}
	if spec.UnderLoad.Of(r.spec) {
		connections++
	}
	if len(ports) > 0 && len(ports) < connections {
		r.refuse(spec.UDPPort.Option, "each QP of %s is a TCP connection with a source port of its own; list %d ports",
			r.Ends[0], connections)
	}
}

// pickingPorts returns an end whose source ports ignore the flow label.
func (r *resolver) pickingPorts() (End, bool) {
	return r.having(func(e End) bool { return e.Port.Protocol == rdma.RoCE && e.Device.Family.PicksUDPPorts() })
}
