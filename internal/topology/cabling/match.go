package cabling

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"stride/internal/topology"
	"stride/internal/topology/infiniband"
)

// Port is a port of the scan, with all that a source may know it by.
type Port struct {
	// Hosts has the host's name in the scan, and then its own.
	Hosts []string
	// Labels are those of the host's node in Kubernetes.
	Labels map[string]string
	// Name is the port as -d gives it, and Device and Number are its parts.
	Name, Device string
	Number       int
	Rail         int
	Interfaces   []string
	Address      netip.Prefix
	// InfiniBand is set for such a port, and Software for one that may run over any network.
	InfiniBand, Software bool
	// Virtual is set for a virtual function, which has its own GUIDs and its physical port's LID.
	Virtual        bool
	GUID, NodeGUID uint64
	LID            uint16
	// Lanes is the active width of an InfiniBand port, and Speed its speed's name.
	Lanes int
	Speed string
}

func (p *Port) String() string { return p.Hosts[0] + "/" + p.Name }

// names lists what a cabling file may call the port.
func (p *Port) names() []string {
	names := []string{p.Device, fmt.Sprintf("%s:%d", p.Device, p.Number), fmt.Sprintf("%s/%d", p.Device, p.Number)}
	if p.Address.IsValid() {
		names = append(names, p.Address.Addr().String())
	}
	return append(names, p.Interfaces...)
}

// countByHost counts each host's ports.
func countByHost(ports []Port) map[string]int {
	counts := map[string]int{}
	for _, port := range ports {
		counts[port.Hosts[0]]++
	}
	return counts
}

func indexFabric(fabric *infiniband.Fabric) *hostIndex {
	index := newHostIndex()
	for id, node := range fabric.Nodes {
		if !node.IsSwitch() {
			entry := index.add(node.Host, fabric.Details[id].At)
			entry.nodes = append(entry.nodes, topology.NodeID(id))
		}
	}
	return index
}

// Match finds each port's node in an InfiniBand fabric, or NoNode. It goes by GUID, and then by the host
// that a description names. A LID alone places only a virtual function, since every subnet has the same LIDs.
func Match(fabric *infiniband.Fabric, ports []Port) []topology.NodeID {
	byAdapter := map[infiniband.PortID]topology.NodeID{}
	byLID := map[uint16][]topology.NodeID{}
	for id, node := range fabric.Nodes {
		if details := fabric.Details[id]; !node.IsSwitch() {
			byAdapter[infiniband.PortID{GUID: details.NodeGUID, Number: details.Port}] = topology.NodeID(id)
			byLID[node.LID] = append(byLID[node.LID], topology.NodeID(id))
		}
	}
	nodes := slices.Repeat([]topology.NodeID{topology.NoNode}, len(ports))
	taken := map[topology.NodeID]bool{}
	for i, port := range ports {
		id, found := fabric.WithGUID(port.GUID)
		if !found && port.NodeGUID != 0 {
			id, found = byAdapter[infiniband.PortID{GUID: port.NodeGUID, Number: port.Number}]
		}
		if found && port.InfiniBand && !fabric.Nodes[id].IsSwitch() {
			nodes[i] = id
			taken[id] = true
		}
	}
	hosts := indexFabric(fabric)
	counts := countByHost(ports)
	for i, port := range ports {
		if nodes[i] != topology.NoNode || !port.InfiniBand && !port.Software {
			continue
		}
		if entry := hosts.find(port.Hosts...); entry != nil {
			free := slices.DeleteFunc(slices.Clone(entry.nodes), func(id topology.NodeID) bool { return taken[id] })
			nodes[i] = amongHostsPorts(fabric, free, &port, counts[port.Hosts[0]] == 1)
		}
		if same := byLID[port.LID]; nodes[i] == topology.NoNode && port.Virtual && len(same) == 1 {
			nodes[i] = same[0]
		}
	}
	return nodes
}

// amongHostsPorts picks by the first attribute that fits just one.
func amongHostsPorts(fabric *infiniband.Fabric, nodes []topology.NodeID, port *Port, isOnly bool) topology.NodeID {
	for _, fits := range []func(topology.NodeID) bool{
		func(id topology.NodeID) bool {
			return strings.EqualFold(fabric.Nodes[id].Device, port.Device) && fabric.Details[id].Port == port.Number
		},
		func(id topology.NodeID) bool { return port.LID != 0 && fabric.Nodes[id].LID == port.LID },
		func(topology.NodeID) bool { return isOnly },
	} {
		fitting := slices.DeleteFunc(slices.Clone(nodes), func(id topology.NodeID) bool { return !fits(id) })
		if len(fitting) == 1 {
			return fitting[0]
		}
	}
	return topology.NoNode
}

// plugsOf finds the cables that may be a port's. They are several for a bond, or where the source names no ports.
func (e *hostEntry) plugsOf(port *Port, isOnly bool) []plug {
	names := port.names()
	var named, unnamed []plug
	for _, p := range e.plugs {
		if p.port == "" {
			unnamed = append(unnamed, p)
		} else if slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, p.port) }) {
			named = append(named, p)
		}
	}
	switch {
	case named != nil:
		return named
	case unnamed != nil:
		return unnamed
	case isOnly && len(leavesOf(e.plugs)) == 1:
		return e.plugs
	}
	return nil
}

func leavesOf(plugs []plug) (leaves []topology.NodeID) {
	for _, p := range plugs {
		leaves = append(leaves, p.leaf.Node)
	}
	slices.Sort(leaves)
	return slices.Compact(leaves)
}

// check refuses files that lack a host, or a port of a rail that they have. A file of some rails only is no mistake.
func (f *Files) check(ports []Port, placed []bool, indexes []*hostIndex) error {
	hostsPlaced := map[string]bool{}
	railsPlaced := map[int]bool{}
	for i, port := range ports {
		if placed[i] {
			hostsPlaced[port.Hosts[0]] = true
			railsPlaced[port.Rail] = true
		}
	}
	var missing []string
	for i, port := range ports {
		if placed[i] || hostsPlaced[port.Hosts[0]] && !railsPlaced[port.Rail] {
			continue
		}
		for _, index := range indexes {
			if entry := index.find(port.Hosts...); entry != nil {
				return f.missingPort(entry, &port)
			}
		}
		if hostsPlaced[port.Hosts[0]] {
			file := place{File: f.fabricFiles[0]}
			return file.Errorf("it lacks %s, with the GUID 0x%016x, and has others of its rail; save the file again",
				&port, port.GUID)
		}
		missing = append(missing, port.Hosts[0])
	}
	if missing != nil {
		return missingHosts(indexes, missing)
	}
	return nil
}

func (f *Files) missingPort(entry *hostEntry, port *Port) error {
	var has []string
	for _, id := range entry.nodes {
		has = append(has, fmt.Sprintf("%q", f.fabric.Nodes[id].Name))
	}
	for _, p := range entry.plugs {
		has = append(has, p.port)
	}
	switch {
	case has == nil:
		return entry.at.Errorf("%s has no cable to a switch, other than on a management network", entry.name)
	case entry.nodes != nil && !port.InfiniBand && !port.Software:
		return entry.at.Errorf("this is an InfiniBand fabric, and the scan tests %s, which is on none; "+
			"pick the ports with -d", port)
	case entry.nodes != nil:
		return entry.at.Errorf("%s has %s here, and no GUID, device name or LID tells that one is %s; "+
			"save the file again, or pick the ports with -d", entry.name, listed(has), port)
	}
	return entry.at.Errorf("%s has cables in %s, and the scan tests %s; call that port one of %s",
		entry.name, listed(has), port, listed(slices.Concat(port.Interfaces, []string{port.Device})))
}
