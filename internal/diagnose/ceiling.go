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
	// Bound starts with "wire" or "PCIe", and names the link.
	Bound string
	// PCIe is set where a PCIe link binds, and WireGbps is then what the wire alone would allow.
	PCIe     bool
	WireGbps float64
	// PossibleGbps gives every estimate the benefit of the doubt. A result above it is flagged.
	PossibleGbps float64
}

// link is something that rails may share, and the payload that it carries each way.
type link struct {
	key, name      string
	pcie           bool
	gbps, possible float64
}

// CeilingOf gives the ceiling for messages of one size, summed over rails that run at once and
// over directions. Software devices, and links of unknown rate or framing, have none.
func CeilingOf(test spec.Spec, size uint64, rails ...Rail) Ceiling {
	m := message{spec.Verb.Of(test), rdma.Connection(spec.Connection.Of(test)), spec.Immediate.Of(test), float64(size)}
	bothWays := spec.Bidirectional.Of(test)
	onGPU := spec.GPU.Of(test) != spec.NoGPU || spec.RemoteGPU.Of(test) != spec.NoGPU
	paths := make([][2][]link, len(rails))
	for i, rail := range rails {
		for side, end := range rail.ends() {
			wire := m.wire(rail, end, bothWays)
			if end.device().Kind != rdma.Hardware || wire.gbps == 0 {
				return Ceiling{}
			}
			buses := m.pcie(end)
			if onGPU {
				// The data may turn off at the first switch.
				buses = buses[:min(1, len(buses))]
			}
			paths[i][side] = append([]link{wire}, buses...)
		}
		if bothWays && rail.onOneHost() {
			halveCommon(paths[i][0], paths[i][1])
		}
	}
	if len(rails) == 0 {
		return Ceiling{}
	}
	gbps, bound := carry(paths, func(l link) float64 { return l.gbps })
	possible, _ := carry(paths, func(l link) float64 { return l.possible })
	wire, _ := carry(paths, func(l link) float64 {
		if l.pcie {
			return math.Inf(1)
		}
		return l.gbps
	})
	directions := 1.0
	if bothWays {
		directions = 2
	}
	return Ceiling{gbps * directions, bound.name, bound.pcie, wire * directions, possible * directions}
}

// halveCommon shares each link that both ends use between the directions, which then cross it the same way.
func halveCommon(ours, theirs []link) {
	for i, l := range ours {
		if j := slices.IndexFunc(theirs, func(other link) bool { return other.key == l.key }); j >= 0 {
			l.name, l.gbps, l.possible = l.name+", shared between directions", l.gbps/2, l.possible/2
			ours[i], theirs[j] = l, l
		}
	}
}

// carry gives what the rails carry together, and the link that held the last of them back, a PCIe
// one by preference. Each host's links form a tree, on which filling rails in turn is optimal.
func carry(paths [][2][]link, capacity func(link) float64) (total float64, bound link) {
	total = math.Inf(1)
	for side := range 2 {
		used, sum, tightest := map[string]float64{}, 0.0, link{}
		for _, path := range paths {
			flow, limit := math.Inf(1), link{}
			for i, l := range slices.Concat(path[side], path[1-side]) {
				taken := 0.0
				if i < len(path[side]) {
					taken = used[l.key]
				}
				if left := max(capacity(l)-taken, 0); left < flow {
					flow, limit = left, l
					if taken > 0 {
						limit.name += ", shared between ports"
					}
				}
			}
			for _, l := range path[side] {
				used[l.key] += flow
			}
			if sum += flow; limit.pcie || !tightest.pcie {
				tightest = limit
			}
		}
		if sum < total {
			total, bound = sum, tightest
		}
	}
	return total, bound
}

func (m message) wire(rail Rail, end End, bothWays bool) link {
	const clockTolerance = 1.01
	out, back := m.wireBytes(rail, end)
	if out == 0 {
		return link{}
	}
	busiest := max(out, back)
	if bothWays {
		busiest = out + back
	}
	port, mtu := end.port(), rail.mtu()
	if port.Protocol == rdma.IWARP {
		mtu = rail.ethernetMTU()
	}
	// A parent's VFs share its port.
	owner := end.Device + " " + end.device().GUID
	if pci := end.device().PCI; pci != nil && len(pci.Chain) > 0 {
		owner = pci.Chain[0].Address
	}
	gbps := port.DataGbps * m.size / busiest
	return link{
		key: host.PortSource(owner, end.Port), name: fmt.Sprintf("wire: %g Gb/s at MTU %d", port.RateGbps, mtu),
		gbps: gbps, possible: gbps * clockTolerance,
	}
}

func (m message) pcie(end End) []link {
	const usualPayload, largestPayload, overhead, leastOverhead = 256, 512, 30, 20
	pci := end.device().PCI
	if pci.Link().Lanes == 0 {
		return nil
	}
	var links []link
	payload := pci.Chain[0].MaxPayload
	for i, hop := range pci.Chain {
		if hop.Link.Lanes == 0 {
			continue
		}
		l := link{
			key: hop.Address, pcie: true, name: fmt.Sprintf("%s: %s on %s", hop.Link, end.Device, end.Facts.Name),
			gbps:     pcieGbps(hop.Link, m.size, cmp.Or(payload, usualPayload), overhead),
			possible: pcieGbps(hop.Link, m.size, cmp.Or(payload, largestPayload), leastOverhead),
		}
		if i == 0 {
			// A card's functions share its link.
			l.key, _, _ = strings.Cut(hop.Address, ".")
		} else {
			l.name = fmt.Sprintf("%s: bridge %s on %s", hop.Link, hop.Address, end.Facts.Name)
		}
		links = append(links, l)
	}
	return links
}

// pcieGbps is the payload rate of a link whose packets each cost overhead bytes.
func pcieGbps(l host.PCIeLink, size float64, payload int, overhead float64) float64 {
	coding := 128.0 / 130
	if l.Generation <= 2 {
		coding, overhead = 0.8, overhead-2
	}
	return l.GTs * float64(l.Lanes) * coding * size / (size + pieces(size, float64(payload))*overhead)
}
