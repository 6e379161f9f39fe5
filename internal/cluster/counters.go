package cluster

import (
	"context"

	"stride/internal/agent/protocol"
	"stride/internal/diagnose"
	"stride/internal/host"
	"stride/internal/result"
)

// Counts is how far the counters of each rank's port rose.
type Counts map[*Rank]map[diagnose.Meaning]uint64

// ReadCounters takes the hosts' counters since the last reading. A host that does not answer has none.
func ReadCounters(ctx context.Context, nodes []*Node, slow bool) (Counts, []result.Finding) {
	replies := make([]protocol.CountersReply, len(nodes))
	All(nodes, func(i int, n *Node) {
		replies[i], _ = Ask(ctx, n, protocol.Counters, protocol.CountersRequest{Slow: slow})
	})
	read := Counts{}
	var findings []result.Finding
	for i, n := range nodes {
		for _, r := range n.Ranks {
			if !r.Shared {
				read[r] = replies[i].Ports[host.PortSource(r.Device.Name, r.Port.Number)]
			}
		}
		for _, finding := range replies[i].Findings {
			finding.Host = n.Name
			findings = append(findings, finding)
		}
	}
	return read, findings
}
