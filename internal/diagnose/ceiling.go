package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/spec"
)

// Ceiling is the most payload that a path can carry. The zero value is no ceiling.
type Ceiling struct {
	Gbps float64
	// Bound starts with "wire", "adapter" or "PCIe", and names the link.
	Bound string
	// PCIe is set where a PCIe link binds.
	PCIe bool
	// SocketDirect is set where that link is narrow by design, and lists the devices that share its port.
	SocketDirect string
	// Bypassed is set where that link is narrow by design, since Data Direct avoids it.
	Bypassed bool
	// WireGbps is what the wires alone would allow, and AdapterGbps the wires and the adapters.
	WireGbps, AdapterGbps float64
	// PossibleGbps takes every estimate at its most generous. A result above it is flagged.
	PossibleGbps float64
}

// linkKind says what a link is. Where several bind, the last kind is named, as the likeliest fault.
type linkKind int

const (
	wireLink linkKind = iota
	adapterLink
	socketDirectLink
	pcieLink
)

// link is something that rails may share, and the payload that it carries each way.
type link struct {
	key, name      string
	kind           linkKind
	gbps, possible float64
	// twins lists the devices of a socketDirectLink's port.
	twins string
	// bypassed is as in Ceiling.
	bypassed bool
}

// railLinks holds the links at a rail's client and at its server.
type railLinks [2][]link

// CeilingOf gives the ceiling for messages of one size, or for the test's mix, summed over rails that run at once
// and over directions. Software devices, and links of unknown rate or framing, have none.
func CeilingOf(test spec.Spec, size uint64, rails ...Rail) Ceiling {
	paths := linksOf(test, size, rails)
	if len(paths) == 0 {
		return Ceiling{}
	}
	upTo := func(last linkKind) (float64, link) {
		return carry(paths, func(l link) float64 {
			if l.kind > last {
				return math.Inf(1)
			}
			return l.gbps
		})
	}
	wire, wireBound := upTo(wireLink)
	adapter, adapterBound := upTo(adapterLink)
	gbps, bound := upTo(pcieLink)
	possible, _ := carry(paths, func(l link) float64 { return l.possible })
	// A link that holds back one rail is not the bound if the other rails make up for it.
	const rounding = 1e-9
	switch {
	case gbps > wire*(1-rounding):
		bound = wireBound
	case gbps > adapter*(1-rounding):
		bound = adapterBound
	}
	directions := 1.0
	if spec.Bidirectional.Of(test) {
		directions = 2
	}
	return Ceiling{
		Gbps:         gbps * directions,
		Bound:        bound.name,
		PCIe:         bound.kind >= socketDirectLink,
		SocketDirect: bound.twins,
		Bypassed:     bound.bypassed,
		WireGbps:     wire * directions,
		AdapterGbps:  adapter * directions,
		PossibleGbps: possible * directions,
	}
}

// linksOf is nil unless every wire is known.
func linksOf(test spec.Spec, size uint64, rails []Rail) []railLinks {
	m := message{
		verb:       spec.Verb.Of(test),
		connection: rdma.Connection(spec.Connection.Of(test)),
		immediate:  spec.Immediate.Of(test),
		size:       float64(size),
	}
	if spec.SizeMix.In(test) {
		m.mix = spec.SizeMix.Of(test)
		m.size = m.mix.MeanBytes()
	}
	bothWays := spec.Bidirectional.Of(test)
	paths := make([]railLinks, len(rails))
	for i, rail := range rails {
		for side, end := range rail.ends() {
			wire := m.wire(rail, end, bothWays)
			if end.device().Kind != rdma.Hardware || wire.gbps == 0 {
				return nil
			}
			buses := m.pcie(end, end.memory(test), wire)
			members := membersInUse(rail, end, wire, fmt.Sprintf("rail %d, end %d", i, side))
			paths[i][side] = slices.Concat([]link{wire}, members, m.adapter(end), buses)
		}
		if bothWays && rail.onOneHost() {
			halveCommon(paths[i][0], paths[i][1])
		}
	}
	return paths
}

// halveCommon shares each link that both ends use between the directions, which then cross it the same way.
func halveCommon(ours, theirs []link) {
	for i, l := range ours {
		j := slices.IndexFunc(theirs, func(other link) bool { return other.key == l.key })
		if j < 0 {
			continue
		}
		l.name += ", shared between directions"
		l.gbps /= 2
		l.possible /= 2
		ours[i] = l
		theirs[j] = l
	}
}

// carry gives what the rails carry together, and the link that held the last of them back, of the last
// kind by preference. Each host's links form a tree, or nearly, on which filling rails in turn is optimal.
func carry(paths []railLinks, capacity func(link) float64) (total float64, bound link) {
	total = math.Inf(1)
	for side := range 2 {
		used := map[string]float64{}
		var sum float64
		var tightest link
		for _, path := range paths {
			flow, limit := narrowest(path[side], path[1-side], used, capacity)
			for _, l := range path[side] {
				used[l.key] += flow
			}
			sum += flow
			if limit.kind >= tightest.kind {
				tightest = limit
			}
		}
		if sum < total {
			total = sum
			bound = tightest
		}
	}
	return total, bound
}

// narrowest finds the link with the least room left. Only the near end's links count as used.
func narrowest(near, far []link, used map[string]float64, capacity func(link) float64) (flow float64, limit link) {
	flow = math.Inf(1)
	for i, l := range slices.Concat(near, far) {
		var taken float64
		if i < len(near) {
			taken = used[l.key]
		}
		left := max(capacity(l)-taken, 0)
		if left >= flow {
			continue
		}
		flow = left
		limit = l
		if taken > 0 {
			limit.name += ", shared between ports"
		}
	}
	return flow, limit
}

// physicalFunction identifies the function whose port a device uses. A parent's VFs share its port, and
// so do the devices of a Socket Direct adapter.
func physicalFunction(end End) string {
	device := end.device()
	switch {
	case len(device.SocketDirect) > 0:
		return device.SocketDirect[0]
	case device.PCI != nil && len(device.PCI.Chain) > 0:
		return device.PCI.Chain[0].Address
	}
	return end.Device + " " + device.GUID
}

func (m message) wire(rail Rail, end End, bothWays bool) link {
	const clockTolerance = 1.01 // neither the link's clock nor ours is exact
	out, back := m.wireBytes(rail, end)
	if out == 0 {
		return link{}
	}
	busiest := max(out, back)
	if bothWays {
		busiest = out + back
	}
	port := end.port()
	mtu := rail.mtu()
	if port.Protocol == rdma.IWARP {
		mtu = rail.ethernetMTU()
	}
	gbps := port.DataGbps * m.size / busiest
	return link{
		key:  host.PortSource(physicalFunction(end), end.Port),
		name: fmt.Sprintf("wire: %g Gb/s at MTU %d", port.RateGbps, mtu),
		gbps: gbps, possible: gbps * clockTolerance,
	}
}

// membersInUse is the part of a hardware LAG that too few QPs can fill, since each keeps to one member.
// Some adapters can spread a QP, so more is possible.
func membersInUse(rail Rail, end End, wire link, key string) []link {
	members := end.port().Senders()
	if rail.QPs == 0 || rail.QPs >= len(members) {
		return nil
	}
	slices.SortFunc(members, func(a, b host.Member) int { return cmp.Compare(b.SpeedGbps, a.SpeedGbps) })
	var gbps float64
	for _, member := range members[:rail.QPs] {
		gbps += member.SpeedGbps
	}
	if gbps == 0 {
		return nil
	}
	return []link{{
		key:  key,
		name: fmt.Sprintf("%s, of which --qps %d can use %g Gb/s", wire.name, rail.QPs, gbps),
		gbps: wire.gbps * gbps / end.port().RateGbps, possible: math.Inf(1),
	}}
}

// adapter is the published message rate, which all of a card's ports share. It is a claim, and no law.
func (m message) adapter(end End) []link {
	device := end.device()
	rate := device.MessageRate()
	if rate == 0 {
		return nil
	}
	card := physicalFunction(end)
	if len(device.SocketDirect) == 0 && device.PCI.Link().Lanes > 0 {
		card = host.CardOf(card)
	}
	return []link{{
		key: "adapter " + card, kind: adapterLink,
		name: fmt.Sprintf("adapter: %g M messages/s, as published for %s", rate/1e6, device.Model),
		gbps: rate * m.size * 8 / 1e9, possible: math.Inf(1),
	}}
}

// A PCIe packet's payload and overhead, in bytes: the usual ones, and the best that can be.
const (
	usualPayload   = 256
	largestPayload = 512
	usualOverhead  = 30
	leastOverhead  = 20
)

// pcie lists the links from a device towards its memory.
func (m message) pcie(end End, memory Memory, wire link) []link {
	hops, function := end.dataHops(memory)
	twins := end.device().SocketDirect
	if len(hops) == 0 || hops[0].Link.Lanes == 0 {
		return nil
	}
	var links []link
	payload := hops[0].MaxPayload
	for i, hop := range hops {
		if hop.Link.Lanes == 0 {
			continue
		}
		l := link{
			key: hop.Address, kind: pcieLink, bypassed: end.bypassedByDataDirect(hops, i),
			name:     fmt.Sprintf("%s: bridge %s on %s", hop.Link, hop.Address, end.Facts.Name),
			gbps:     m.pcieGbps(hop.Link, cmp.Or(payload, usualPayload), usualOverhead),
			possible: m.pcieGbps(hop.Link, cmp.Or(payload, largestPayload), leastOverhead),
		}
		if i == 0 {
			l.key = host.CardOf(hop.Address) // a card's functions share its link
			l.name = fmt.Sprintf("%s: %s on %s", hop.Link, function, end.Facts.Name)
		}
		// A link is narrow by design if one like it for each of the port's devices would fill the wire.
		if l.gbps*float64(len(twins)) >= fullShare*wire.gbps {
			l.kind = socketDirectLink
			l.twins = strings.Join(twins, ",")
		}
		links = append(links, l)
	}
	return links
}

// pcieGbps is a link's payload rate for the message's sizes, each of which takes its own time.
func (m message) pcieGbps(l host.PCIeLink, payload int, overhead float64) float64 {
	return m.size / m.mean(func(one message) float64 { return one.size / pcieGbps(l, one.size, payload, overhead) })
}

// pcieGbps is the payload rate of a link whose packets each cost overhead bytes.
func pcieGbps(l host.PCIeLink, size float64, payload int, overhead float64) float64 {
	coding := 128.0 / 130
	if l.Generation <= 2 {
		coding = 8.0 / 10
		overhead -= 2 // their framing is shorter
	}
	return l.GTs * float64(l.Lanes) * coding * size / (size + pieces(size, float64(payload))*overhead)
}
