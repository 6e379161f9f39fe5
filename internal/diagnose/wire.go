package diagnose

import (
	"cmp"
	"math"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/spec"
)

// Header sizes in bytes.
const (
	ethernetFraming = 14 + 4 + 20 // header, checksum, preamble and gap
	vlanTag         = 4
	ipv4Header      = 20
	ipv6Header      = 40
	udpHeader       = 8
	tcpHeader       = 20
	transportBytes  = 12 + 4 // BTH and ICRC
	linkBytes       = 8 + 2  // LRH and VCRC
	routeHeader     = 40
	mpaFraming      = 6
	taggedHeader    = 14
	untaggedHeader  = 18
)

// message is one request and its answer, on one rail.
type message struct {
	verb       string
	connection rdma.Connection
	immediate  bool
	size       float64
	// mix, if set, has the sizes of which size is the mean.
	mix spec.Mix
}

// mean averages a figure over the message's sizes.
func (m message) mean(of func(message) float64) float64 {
	if m.mix == nil {
		return of(m)
	}
	return m.mix.Mean(func(size float64) float64 {
		one := m
		one.size = size
		one.mix = nil
		return of(one)
	})
}

// wireBytes gives what a message puts on an end's wire towards the responder and back.
// Acknowledgements are left out, since a NIC may merge any number. It gives 0, 0 where the framing
// is not public.
func (m message) wireBytes(rail Rail, end End) (out, back float64) {
	if m.mix != nil {
		out = m.mean(func(one message) float64 { out, _ := one.wireBytes(rail, end); return out })
		back = m.mean(func(one message) float64 { _, back := one.wireBytes(rail, end); return back })
		return out, back
	}
	if end.device().Family == host.Cornelis {
		return 0, 0
	}
	framing := float64(ethernetFraming)
	if end.netdev().VLAN {
		framing += vlanTag
	}
	ipHeader := float64(ipv4Header)
	if addr := end.GID.Addr; end.port().Protocol == rdma.RoCE && addr.IsValid() && !addr.Unmap().Is4() {
		ipHeader = ipv6Header
	}
	switch protocol := end.port().Protocol; {
	case protocol == rdma.InfiniBand && end.GID.Addr.IsValid():
		return m.packetBytes(rail.mtu(), linkBytes+routeHeader+transportBytes)
	case protocol == rdma.InfiniBand:
		return m.packetBytes(rail.mtu(), linkBytes+transportBytes)
	case protocol == rdma.RoCE && end.GID.Type == rdma.GIDRoCEv1:
		return m.packetBytes(rail.mtu(), framing+routeHeader+transportBytes)
	case protocol == rdma.RoCE:
		return m.packetBytes(rail.mtu(), framing+ipHeader+udpHeader+transportBytes)
	case protocol == rdma.IWARP:
		return m.segmentBytes(rail.ethernetMTU(), framing)
	}
	return 0, 0
}

func (r Rail) mtu() int { return cmp.Or(r.MTU, min(r.Client.port().MTU, r.Server.port().MTU)) }

// ethernetMTU falls back on the usual frame size for the RDMA MTU where no netdev is visible.
func (r Rail) ethernetMTU() int {
	const (
		standard        = 1500
		jumbo           = 9000
		smallestIPv4    = 576
		largestStandard = 1024 // the largest RDMA MTU that fits a standard frame
	)
	if mtu := min(r.Client.netdev().MTU, r.Server.netdev().MTU); mtu >= smallestIPv4 {
		return mtu
	}
	if r.mtu() > largestStandard {
		return jumbo
	}
	return standard
}

func (m message) padded() float64 { return math.Ceil(m.size/4) * 4 }

func pieces(size, most float64) float64 { return max(1, math.Ceil(size/most)) }

// packetBytes is InfiniBand's transport, with the given overhead on each packet.
func (m message) packetBytes(mtu int, overhead float64) (out, back float64) {
	const (
		reth          = 16
		aeth          = 4
		immediate     = 4
		atomicRequest = 28
		atomicAnswer  = 12
	)
	if mtu <= 0 {
		return 0, 0
	}
	packets := pieces(m.size, float64(mtu))
	requestOverhead := overhead + float64(m.connection.Traits().RequestHeader)
	switch m.verb {
	case spec.Atomic:
		return requestOverhead + atomicRequest, overhead + atomicAnswer
	case spec.Read:
		// The first and the last packet of the answer have an AETH.
		return requestOverhead + reth, m.padded() + packets*overhead + aeth*min(packets, 2)
	}
	data := m.padded() + packets*requestOverhead
	if m.verb == spec.Write {
		data += reth
	}
	if m.immediate {
		data += immediate
	}
	return data, 0
}

// segmentBytes is iWARP, whose frames may share a TCP segment. IPv4 without TCP options is the
// best case.
func (m message) segmentBytes(mtu int, framing float64) (out, back float64) {
	const readRequest, atomicRequest, atomicAnswer = 28, 52, 12
	segment := float64(mtu - ipv4Header - tcpHeader)
	onWire := func(payload, header float64) float64 {
		stream := payload + pieces(payload, segment-mpaFraming-header)*(mpaFraming+header)
		return stream * (float64(mtu) + framing) / segment
	}
	switch m.verb {
	case spec.Atomic:
		return onWire(atomicRequest, untaggedHeader), onWire(atomicAnswer, untaggedHeader)
	case spec.Read:
		return onWire(readRequest, untaggedHeader), onWire(m.padded(), taggedHeader)
	case spec.Write:
		return onWire(m.padded(), taggedHeader), 0
	}
	return onWire(m.padded(), untaggedHeader), 0
}
