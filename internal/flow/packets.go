package flow

import (
	"stride/internal/cluster"
	"stride/internal/diagnose"
	"stride/internal/engine"
)

// Packets holds how many each rank sent and received.
type Packets map[*cluster.Rank]uint64

// Add enters a flow at both its ends.
func (p Packets) Add(from, to *cluster.Rank, totals engine.FlowTotals) {
	packets := diagnose.Packets(totals.Bytes, totals.Messages, min(from.Port.MTU, to.Port.MTU))
	p[from] += packets
	p[to] += packets
}

// ByDevice sums them as the counters do: local ranks that share a device each see all of its traffic.
func (p Packets) ByDevice() diagnose.Carried {
	carried := diagnose.Carried{}
	shared := map[string]uint64{}
	for r, packets := range p {
		carried[diagnose.Device{Host: r.Node.Name, Name: r.Device.Name}] += packets
		if r.Shared {
			shared[r.Device.Name] += packets
		}
	}
	for r := range p {
		if r.Shared {
			carried[diagnose.Device{Host: r.Node.Name, Name: r.Device.Name}] = shared[r.Device.Name]
		}
	}
	return carried
}
