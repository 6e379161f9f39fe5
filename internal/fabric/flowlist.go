package fabric

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/fabric/pattern"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
)

// findPeers gives each member its flows.
func (j *job) findPeers() {
	if j.List == nil {
		for _, m := range j.members {
			m.to, m.from = pattern.Peers(j.Points[0].Shape.Steps(m.number))
		}
		return
	}
	// Start times of a later pass mean the same on all ranks only if they begin it together.
	mayRepeat := spec.Count.Of(j.Spec) > 1 || spec.Duration.In(j.Spec)
	scheduleList(j.List, j.members, mayRepeat && j.idlesByDesign())
}

// signalsOnly reports whether an outgoing flow carries no data, and so has no figures.
func (m *member) signalsOnly(flow int) bool {
	return m.optionSets != nil && m.optionSets[flow] == signalOptions
}

// ownOptions are those that a list gives one of a member's outgoing flows.
func (j *job) ownOptions(m *member, flow int) spec.Spec {
	switch {
	case m.optionSets == nil:
		return spec.Spec{}
	case m.signalsOnly(flow):
		return spec.QPs.Set(spec.Spec{}, 1)
	case j.portsClash:
		return j.List.OptionSets[m.optionSets[flow]].Without(spec.UDPPort.Option)
	}
	return j.List.OptionSets[m.optionSets[flow]]
}

// listedPortsClash reports whether a list gives two TCP connections the same addresses and ports, as it may
// give two QPs on RoCE.
func (j *job) listedPortsClash() bool {
	type connection struct {
		source netip.AddrPort
		to     int
	}
	if j.List == nil || j.active[0].Port.Protocol != rdma.IWARP {
		return false
	}
	taken := map[connection]bool{}
	for _, m := range j.active {
		for out, peer := range m.to {
			ports := spec.UDPPort.Of(j.ownOptions(m, out))
			for qp := 0; ports != nil && qp < j.qpsOf(m, out); qp++ {
				own := connection{netip.AddrPortFrom(m.end.Address, uint16(ports[qp%len(ports)])), peer}
				if taken[own] {
					return true
				}
				taken[own] = true
			}
		}
	}
	return false
}

// incomingOf gives the receiver of a member's outgoing flow, and the flow's place there. A list may have
// several flows between two ranks, which both keep in the same order.
func (j *job) incomingOf(from *member, out int) (to *member, in int) {
	to = j.members[from.to[out]]
	firstOut, _ := slices.BinarySearch(from.to, to.number)
	firstIn, _ := slices.BinarySearch(to.from, from.number)
	return to, firstIn + out - firstOut
}

// outgoingOf is the reverse of incomingOf.
func (j *job) outgoingOf(to *member, in int) (from *member, out int) {
	from = j.members[to.from[in]]
	firstOut, _ := slices.BinarySearch(from.to, to.number)
	firstIn, _ := slices.BinarySearch(to.from, from.number)
	return from, firstOut + in - firstIn
}

// idlesByDesign reports whether a list's times, more than the fabric, decide how long the job takes.
func (j *job) idlesByDesign() bool { return j.List != nil && j.List.Timed }

// listFansIn reports whether a rank receives several of a list's flows, which then fill its link between them.
func (j *job) listFansIn() bool {
	return j.List != nil && slices.ContainsFunc(j.active, func(m *member) bool { return len(m.from) > 1 })
}

// sendSchedules gives each rank its part of a flow list, in pieces that fit a control message.
func (j *job) sendSchedules(ctx context.Context) error {
	const pieceBytes = 1 << 20
	if j.List == nil {
		return nil
	}
	return cluster.Each(ctx, j.active, func(ctx context.Context, m *member) error {
		var encoded bytes.Buffer
		if err := gob.NewEncoder(&encoded).Encode(m.schedule); err != nil {
			return m.Wrap(err)
		}
		m.schedule = nil
		for piece := range slices.Chunk(encoded.Bytes(), pieceBytes) {
			request := protocol.ScheduleRequest{Session: m.session, Piece: piece, Bytes: encoded.Len()}
			if _, err := cluster.Ask(ctx, m.Node, protocol.Schedule, request); err != nil {
				return m.Wrap(err)
			}
		}
		return nil
	})
}

// listFindings names the columns of a list that have no effect.
func (j *job) listFindings() (findings []result.Finding) {
	if j.List == nil {
		return nil
	}
	var messages []string
	first := j.active[0]
	transport := first.Port.Protocol
	note := func(ignored bool, format string, options ...*spec.Option) {
		if ignored && j.List.Sets(options...) {
			messages = append(messages, fmt.Sprintf(format, transport))
		}
	}
	note(transport == rdma.InfiniBand || transport == rdma.EFA,
		"%s has no DSCP, so the list's classes are not applied", spec.DSCP.Option, spec.TrafficClass.Option)
	note(transport == rdma.IWARP || transport == rdma.EFA,
		"on %s a flow has no service level of its own, so the list's sl is not applied", spec.ServiceLevel.Option)
	note(first.Device.Kind != rdma.Builtin && !j.labelsPickPort(first),
		"this %s port picks its own source ports, so the list's udp_port is not applied", spec.UDPPort.Option)
	note(j.portsClash,
		"on %s two QPs to one rank cannot share a source port, so the list's udp_port is not applied",
		spec.UDPPort.Option)
	messages = append(messages, j.List.Warnings...)
	if messages == nil {
		return nil
	}
	return []result.Finding{{
		ID: "column-ignored", Severity: result.Warning, Message: strings.Join(messages, "; "),
		Fix: "use class or tclass on RoCE and iWARP, and sl on InfiniBand; name a column of remarks \"comment\"",
	}}
}
