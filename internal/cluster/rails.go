package cluster

import (
	"fmt"
	"maps"
	"slices"

	"stride/internal/fabric/hostlist"
	"stride/internal/inventory"
	"stride/internal/result"
)

// MissingPort is a port that should be a rank, and does not work.
type MissingPort struct {
	inventory.FabricPort
	Node   *Node
	Reason string
	// place is its position among its node's fabric ports.
	place int
}

// Name is the port as the inventory gives it.
func (p *MissingPort) Name() string { return inventory.Port{Device: p.Device, Number: p.Port}.String() }

// rail holds the numbers of its ranks, and the ports that should be among them.
type rail struct {
	ranks   []int
	missing []*MissingPort
}

// layout sorts the ranks and the missing ports into rails.
func (c *Cluster) layout() []rail {
	type entry struct {
		inventory.RailPort
		place, rank int
		missing     *MissingPort
	}
	var nodes []*Node
	entries := map[*Node][]entry{}
	for number, r := range c.Ranks {
		if entries[r.Node] == nil {
			nodes = append(nodes, r.Node)
		}
		entries[r.Node] = append(entries[r.Node], entry{RailPort: r.railPort(), place: r.place, rank: number})
	}
	var all []entry
	for _, n := range nodes {
		own := entries[n]
		for _, missing := range n.MissingPorts {
			port := inventory.RailPort{FabricPort: missing.FabricPort, Host: n.Name}
			own = append(own, entry{RailPort: port, place: missing.place, missing: missing})
		}
		slices.SortStableFunc(own, func(a, b entry) int { return a.place - b.place })
		all = append(all, own...)
	}
	ports := make([]inventory.RailPort, len(all))
	for i, e := range all {
		ports[i] = e.RailPort
	}
	var rails []rail
	for _, group := range inventory.GroupRails(ports) {
		var one rail
		for _, i := range group {
			if e := all[i]; e.missing != nil {
				one.missing = append(one.missing, e.missing)
			} else {
				one.ranks = append(one.ranks, e.rank)
			}
		}
		rails = append(rails, one)
	}
	return rails
}

// Rails groups the ranks that should reach each other. Ports of different protocols never do.
func (c *Cluster) Rails() [][]int {
	var rails [][]int
	for _, one := range c.layout() {
		if one.ranks != nil {
			rails = append(rails, one.ranks)
		}
	}
	return rails
}

// Gap is a fabric port that cannot be tested. Where a whole rail cannot, Host and Device are empty.
type Gap struct{ Host, Device, Message string }

// Gaps lists the ports that should work and do not. A rail that works on no host is one gap, and no host's.
func (c *Cluster) Gaps() (gaps []Gap) {
	ports, _ := c.PortCounts()
	for _, one := range c.layout() {
		var own []Gap
		var hosts []string
		for _, port := range one.missing {
			message := fmt.Sprintf("%s/%s should be part of the fabric and does not work: %s",
				port.Node.Name, port.Name(), port.Reason)
			own = append(own, Gap{Host: port.Node.Name, Device: port.Name(), Message: message})
			hosts = append(hosts, port.Node.Name)
		}
		// A NIC that only a few hosts have is no rail of the cluster's.
		isCommon := len(hosts) > 1 && 2*len(hosts) > len(ports)
		if one.ranks == nil && isCommon {
			message := fmt.Sprintf("a rail has died on all of %s, so no one of them is at fault; for one, %s",
				hostlist.Brief(hosts), own[0].Message)
			own = []Gap{{Message: message}}
		}
		gaps = append(gaps, own...)
	}
	return gaps
}

// Shortfalls lists the hosts that have fewer fabric ports than most, working or not. No flow would
// show a NIC that has left no trace.
func (c *Cluster) Shortfalls() (gaps []Gap) {
	ports, usual := c.PortCounts()
	rails := c.layout()
	isDead := func(one rail) bool { return one.ranks == nil }
	anyDead := slices.ContainsFunc(rails, isDead)
	rails = slices.DeleteFunc(rails, isDead)
	hosts := make([]map[string]bool, len(rails))
	for i, one := range rails {
		hosts[i] = c.hostsOn(one)
	}
	for _, host := range slices.Sorted(maps.Keys(ports)) {
		// A host that lacks only a rail that works nowhere is no worse than the others.
		lacked := slices.IndexFunc(hosts, func(on map[string]bool) bool { return !on[host] })
		lacksOnlyDead := lacked < 0 && anyDead
		if ports[host] >= usual || lacksOnlyDead {
			continue
		}
		message := fmt.Sprintf("the NIC count of %s differs: it has %d fabric ports, and most hosts have %d",
			host, ports[host], usual)
		if lacked >= 0 {
			message += fmt.Sprintf("; it has none on the rail of %s", c.Ranks[rails[lacked].ranks[0]])
		}
		gaps = append(gaps, Gap{Host: host, Message: message})
	}
	return gaps
}

func (c *Cluster) hostsOn(one rail) map[string]bool {
	hosts := map[string]bool{}
	for _, rank := range one.ranks {
		hosts[c.Ranks[rank].Node.Name] = true
	}
	for _, port := range one.missing {
		hosts[port.Node.Name] = true
	}
	return hosts
}

// PortCounts gives the number of fabric ports, working or not, of each host that has a rank, and the
// number that most have.
func (c *Cluster) PortCounts() (ports map[string]int, usual int) {
	ports = map[string]int{}
	for _, r := range c.Ranks {
		ports[r.Node.Name]++
	}
	if len(ports) == 0 {
		return ports, 0
	}
	for _, n := range c.Nodes {
		if len(n.Ranks) > 0 {
			ports[n.Name] += len(n.MissingPorts)
		}
	}
	return ports, inventory.Commonest(slices.Collect(maps.Values(ports)), func(count int) int { return count })
}

// Differences names the ports that are unlike most of their rail.
func (c *Cluster) Differences(rails [][]int) (findings []result.Finding) {
	for _, ranks := range rails {
		peers := make([]inventory.Peer, len(ranks))
		for i, number := range ranks {
			r := c.Ranks[number]
			peers[i] = inventory.Peer{Host: r.Node.Name, Name: r.Name().String(), Device: r.Device, Port: r.Port}
		}
		findings = append(findings, inventory.RailDifferences(peers)...)
	}
	return findings
}
