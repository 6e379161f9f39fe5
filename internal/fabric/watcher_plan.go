package fabric

import (
	"net/netip"

	"stride/internal/cluster"
	"stride/internal/flow"
	"stride/internal/host"
	"stride/internal/pinger"
	"stride/internal/rdma"
	"stride/internal/route"
	"stride/internal/spec"
)

// sendersByQP is how many QPs a port sends from where each has one source port. It bounds the paths to a peer.
const sendersByQP = 32

// flowPlan is a key's two ports, with the addresses and the source port that a scan's flow of that key has.
type flowPlan struct {
	from, to    *watchedPort
	there, back rdma.Path
}

// flowEnds is a plan before its ports are looked up.
type flowEnds struct {
	ports       [2]portKey
	there, back rdma.Path
}

// chooseEnds sends nothing, and may be called from many goroutines.
func (w *Watcher) chooseEnds(key flow.Key) (flowEnds, error) {
	from := w.cluster.Ranks[key.From]
	to := w.cluster.Ranks[key.To]
	overUD := hasUD(from) && hasUD(to)
	var ends flowEnds
	for i, pair := range [][2]*cluster.Rank{{from, to}, {to, from}} {
		choice, err := route.Choose(w.spec, &pair[0].Offer, &pair[1].Offer)
		if err != nil {
			return ends, err
		}
		ends.ports[i] = portKey{rank: pair[0], end: choice.Rails[0].Client}
		if overUD {
			ends.ports[i].senders = sendersOf(ends.ports[i])
		}
	}
	sender := ends.ports[0].end
	receiver := ends.ports[1].end
	s := w.spec
	if !overUD || sender.GID.Type == rdma.GIDRoCEv2 {
		s = withVariant(s, w.spec, key, from.Shared)
	}
	onePeer := make([]rdma.Endpoint, 1)
	ends.there = route.Paths(s, sender, receiver, onePeer, 0)[0]
	ends.back = route.Paths(s, receiver, sender, onePeer, 0)[0]
	if overUD && sender.GID.Type == rdma.GIDRoCEv2 && ends.there.FlowLabel == 0 {
		// Label 0 would draw a random source port.
		ends.there.FlowLabel = route.FlowLabel(route.FirstUDPPort)
		ends.back.FlowLabel = ends.there.FlowLabel
	}
	if !overUD && !spec.UDPPort.In(s) {
		ends.there.SourcePort = sourcePort(key, from.Shared)
	}
	return ends, nil
}

func hasUD(r *cluster.Rank) bool { return len(r.Device.Ops[rdma.UD]) > 0 }

func sendersOf(port portKey) int {
	if port.end.GID.Type == rdma.GIDRoCEv2 && !port.rank.Device.Family.LabelsDatagrams() {
		return sendersByQP
	}
	return 1
}

// Steering is ByQP for ports that cannot reach each other at all.
func (w *Watcher) Steering(from, to int) flow.Steering {
	ends, err := w.chooseEnds(flow.Key{From: from, To: to})
	sender := ends.ports[0]
	switch {
	case err != nil:
		return flow.ByQP
	case sender.senders == 0:
		return flow.BySourcePort
	case sender.rank.Port.Protocol == rdma.InfiniBand:
		return flow.ByLID
	case sender.rank.Port.Protocol == rdma.EFA:
		return flow.Sprayed
	case sender.senders == 1 && sender.end.GID.Type == rdma.GIDRoCEv2:
		return flow.BySourcePort
	}
	return flow.ByQP
}

// Header is that of a key's probes.
func (w *Watcher) Header(key flow.Key) flow.Header {
	f := w.flows[key]
	if f == nil || !f.ready() {
		return flow.Header{}
	}
	h := flow.Header{
		TrafficClass:   f.there.TrafficClass,
		ServiceLevel:   f.there.ServiceLevel,
		SourceLID:      f.from.end.LID,
		DestinationLID: f.to.end.LID,
	}
	if !f.overUD() {
		h.Transport = flow.TCP
		h.Source = f.tcpSource()
		h.Destination = f.tcpDestination()
		return h
	}
	h.SourceQP = f.from.opened.Senders[f.senderAt(f.from)]
	h.DestinationQP = f.to.opened.Inbox.Counted
	if f.from.end.GID.Type == rdma.GIDRoCEv2 {
		h.Transport = flow.UDP
		source := udpPort(f.from.rank.Device.Family, f.there, h.SourceQP)
		h.Source = netip.AddrPortFrom(f.from.end.GID.Addr.Unmap(), source)
		h.Destination = netip.AddrPortFrom(f.to.end.GID.Addr.Unmap(), flow.RoCEPort)
		h.OtherPortBack = f.from.senders > 1 || f.to.senders > 1
	}
	return h
}

// udpPort is a datagram's source port, or 0 where the NIC does not say.
func udpPort(family host.Family, path rdma.Path, qpn uint32) uint16 {
	switch {
	case family.LabelsDatagrams():
		return rdma.UDPPortOf(path.FlowLabel)
	case family == host.SoftRoCE:
		// rxe_qp_init_req takes 14 bits of the kernel's hash_32.
		const goldenRatio, bits = 0x61C88647, 14
		return uint16(route.FirstUDPPort + qpn*goldenRatio>>(32-bits))
	}
	return 0
}

func (f *watchedFlow) ready() bool { return f.flowPlan != nil && f.from.isOpen && f.to.isOpen }

func (p *flowPlan) overUD() bool { return p.from.senders > 0 }

func (p *flowPlan) timing() flow.Timing {
	switch {
	case !p.overUD():
		return flow.ByKernel
	case p.from.opened.Stamped && p.to.opened.Stamped:
		return flow.ByNIC
	}
	return flow.ByCPU
}

func (p *flowPlan) tcpSource() netip.AddrPort {
	return netip.AddrPortFrom(p.from.end.Address.WithZone(""), uint16(p.there.SourcePort))
}

func (p *flowPlan) tcpDestination() netip.AddrPort {
	return netip.AddrPortFrom(p.to.end.Address.WithZone(""), p.to.opened.Listener)
}

func (f *watchedFlow) senderAt(port *watchedPort) int { return f.key.Variant % max(1, port.senders) }

// atSender and atReceiver are the flow as its agents know it.
func (f *watchedFlow) atSender() pinger.Flow {
	end := f.at(f.from, f.to, f.there)
	end.Rate = f.rate
	if !f.overUD() {
		end.Peer = f.tcpDestination()
	}
	return end
}

func (f *watchedFlow) atReceiver() pinger.Flow {
	end := f.at(f.to, f.from, f.back)
	if !f.overUD() {
		end.Peer = f.tcpSource()
	}
	return end
}

func (f *watchedFlow) at(own, peer *watchedPort, path rdma.Path) pinger.Flow {
	return pinger.Flow{ID: f.run.id, Port: own.number, Path: path, Sender: f.senderAt(own), Inbox: peer.opened.Inbox}
}
