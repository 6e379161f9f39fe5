// Package pairing runs tests between two hosts on any number of launched hosts. It divides a cluster
// into disjoint pairs, which all work at once; package pair then drives each pair, and knows of no other.
//
// This file says who is paired with whom, for any work. measure.go records the pairs' tests in one run,
// and decides whose fault a failure is.
package pairing

import (
	"context"
	"slices"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/pair"
	"stride/internal/result"
)

// Pair is two hosts that test each other.
type Pair struct {
	// Number counts the pairs from 1.
	Number         int
	Client, Server *cluster.Node
}

// Hosts names the pair as a result does.
func (p Pair) Hosts() result.HostPair {
	return result.HostPair{Number: p.Number, Client: p.Client.Name, Server: p.Server.Name}
}

// Connect returns the client that runs tests between the two. It needs no closing.
func (p Pair) Connect() *pair.Client { return pair.Between(p.Client, p.Server) }

// Count is the number of pairs that Each makes of two or more hosts.
func Count(hosts int) int { return (hosts + 1) / 2 }

// SideOf is the side that the host at a place in the list takes in its first pair.
func SideOf(place int) protocol.Side {
	if place%2 == 0 {
		return protocol.Client
	}
	return protocol.Server
}

// Each pairs two or more hosts in their order, the first with the second and so on, and does the work
// on all pairs at once. An odd host at the end has its turn afterwards, so that no host is ever in two
// tests at a time. work reports whether the pair passed.
func Each(ctx context.Context, nodes []*cluster.Node, work func(Pair) (passed bool)) {
	pairs := make([]Pair, len(nodes)/2)
	for i := range pairs {
		pairs[i] = Pair{Number: i + 1, Client: nodes[2*i], Server: nodes[2*i+1]}
	}
	passed := make([]bool, len(pairs))
	cluster.All(pairs, func(i int, p Pair) { passed[i] = work(p) })

	if len(nodes)%2 == 1 && ctx.Err() == nil {
		work(Pair{Number: len(pairs) + 1, Client: nodes[len(nodes)-1], Server: bestPartner(pairs, passed)})
	}
}

// bestPartner picks the odd host's server, so that the odd host does not fail for another's fault:
// the server of the first pair that passed, or else any host that can still take part.
func bestPartner(pairs []Pair, passed []bool) *cluster.Node {
	var proven, servers, clients []*cluster.Node
	for i, p := range pairs {
		if passed[i] {
			proven = append(proven, p.Server)
		}
		servers = append(servers, p.Server)
		clients = append(clients, p.Client)
	}
	for _, node := range slices.Concat(proven, servers, clients) {
		if node.Unfit() == nil {
			return node
		}
	}
	return servers[0]
}

// withoutWithheld leaves out the hosts that are drained or cordoned. Their partners move to the end, so that
// the other pairs stay as the user listed them.
func withoutWithheld(nodes []*cluster.Node) []*cluster.Node {
	var paired, single []*cluster.Node
	for two := range slices.Chunk(nodes, 2) {
		present := slices.DeleteFunc(slices.Clone(two), (*cluster.Node).IsWithheld)
		if len(present) == 2 {
			paired = append(paired, present...)
		} else {
			single = append(single, present...)
		}
	}
	return append(paired, single...)
}
