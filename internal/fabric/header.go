package fabric

import (
	"cmp"
	"net/netip"
	"slices"

	"stride/internal/agent/protocol"
	"stride/internal/flow"
	"stride/internal/rdma"
	"stride/internal/spec"
)

// labelsPickPort reports whether a flow label selects the UDP source port of what a member sends.
func (j *job) labelsPickPort(m *member) bool {
	return m.end.GID.Type == rdma.GIDRoCEv2 && !spec.RDMACM.Of(j.resolved) && !m.Device.Family.PicksUDPPorts()
}

// steering says what picks a flow's path, there and back.
func (j *job) steering(from, to *member) flow.Steering {
	oneConnection := from.Device.Kind == rdma.Builtin && to.Device.Kind == rdma.Builtin && spec.QPs.Of(j.resolved) == 1
	switch {
	case from.Port.Protocol == rdma.InfiniBand:
		return flow.ByLID
	case from.Port.Protocol == rdma.EFA:
		return flow.Sprayed
	case oneConnection, j.labelsPickPort(from) && j.labelsPickPort(to):
		return flow.BySourcePort
	}
	return flow.ByQP
}

// paths are those of a flow's QPs, as its sender's agent works them out.
func (j *job) paths(from *member, out int) []rdma.Path {
	to := j.members[from.to[out]]
	qps := make([]rdma.Endpoint, from.firstOut[out+1]-from.firstOut[out])
	receiver := protocol.Peer{End: to.end, Endpoints: qps, Number: from.firstOut[out], QPs: j.listed(from, to)}
	receiver.Own = j.ownOptions(from, out)
	return receiver.Paths(j.resolved, from.end)
}

// header is what switches see of an outgoing flow, by what was asked for and what its device has reported.
func (j *job) header(from *member, out int, report rdma.QPReport) flow.Header {
	to := j.members[from.to[out]]
	paths := j.paths(from, out)
	first := paths[0]
	h := flow.Header{
		TrafficClass:   first.TrafficClass,
		ServiceLevel:   first.ServiceLevel,
		SourceLID:      from.end.LID,
		DestinationLID: to.end.LID,
	}
	if slices.ContainsFunc(paths, func(path rdma.Path) bool { return path.TrafficClass != first.TrafficClass }) {
		h.TrafficClass = flow.MixedClasses
	} else if from.chosen.GID.Addr.IsValid() && !j.classesDiffer {
		h.TrafficClass = from.chosen.TrafficClass
	}
	// On iWARP, QP numbers never leave the host.
	if from.Port.Protocol != rdma.IWARP && from.opened.Out != nil && to.opened.In != nil {
		sender, receiver := j.ends(from, out)
		h.SourceQP = sender.Endpoints[0].QPN
		h.DestinationQP = receiver.Endpoints[0].QPN
	}

	oneLabel := !slices.ContainsFunc(paths, func(path rdma.Path) bool { return path.FlowLabel != first.FlowLabel })
	port := report.SourcePort
	switch {
	case from.Port.Protocol == rdma.IWARP:
		if oneLabel {
			port = cmp.Or(port, uint16(first.SourcePort))
		}
		h.Transport = flow.TCP
		h.Source = netip.AddrPortFrom(from.end.Address.WithZone(""), port)
		h.Destination = netip.AddrPortFrom(to.end.Address.WithZone(""), to.opened.Listener.Port())
	case from.end.GID.Type == rdma.GIDRoCEv2:
		// Such a NIC may tell of a label that it was given, although it ignores it.
		labelled := first.FlowLabel != 0 || spec.RDMACM.Of(j.resolved)
		if from.Device.Family.PicksUDPPorts() && labelled {
			port = 0
		} else if oneLabel && j.labelsPickPort(from) {
			port = rdma.UDPPortOf(first.FlowLabel)
		}
		h.OtherPortBack = from.Device.Family.PicksUDPPorts() || to.Device.Family.PicksUDPPorts()
		h.Transport = flow.UDP
		h.Source = netip.AddrPortFrom(from.end.GID.Addr.Unmap(), port)
		h.Destination = netip.AddrPortFrom(to.end.GID.Addr.Unmap(), flow.RoCEPort)
	}
	return h
}
