package cabling

// The labels by which Kubernetes' nodes say where they are. Like Slurm, they place hosts and name no cables.

import "stride/internal/topology"

const labelSource = "node labels"

// labelScheme is one set of labels.
type labelScheme struct {
	// keys run from the leaf up. A node has a run of them.
	keys []string
	// hasLeaves is set where the lowest label names a switch, and not a block of any number.
	hasLeaves bool
}

// labelSchemes puts a site's own labels before its cloud's.
var labelSchemes = []labelScheme{
	{under("fabric.topograph.run/tier-", "0", "1", "2", "3", "4"), true},
	{under("network.topology.nvidia.com/", "leaf", "spine", "core"), true},
	{under("topology.k8s.aws/network-node-layer-", "4", "3", "2", "1"), true},
	{under("cloud.google.com/gce-topology-", "subblock", "block"), false},
	{under("oci.oraclecloud.com/rdma.", "local_block_id", "network_block_id", "hpc_island_id"), false},
}

func under(prefix string, names ...string) (keys []string) {
	for _, name := range names {
		keys = append(keys, prefix+name)
	}
	return keys
}

// tiersOf gives the names above a node, the nearest first, by the first scheme that it has labels of.
func tiersOf(labels map[string]string) (names []string, isLeaf bool) {
	for _, scheme := range labelSchemes {
		for _, key := range scheme.keys {
			if labels[key] != "" {
				names = append(names, labels[key])
			}
		}
		if names != nil {
			return names, scheme.hasLeaves
		}
	}
	return nil, false
}

// drawLabels gives the tree that the ports' labels describe, which may be empty.
func drawLabels(ports []Port) *drawing {
	d := &drawing{source: labelSource, hosts: newHostIndex(), placesHosts: true}
	// Some clouds number their blocks afresh within each larger one, so a name counts only under its parent.
	type child struct {
		parent topology.NodeID
		name   string
	}
	ids := map[child]topology.NodeID{}
	for _, port := range ports {
		names, isLeaf := tiersOf(port.Labels)
		if names == nil {
			continue
		}
		above := topology.NoNode
		for tier := len(names) - 1; tier >= 0; tier-- {
			key := child{parent: above, name: names[tier]}
			if _, drawn := ids[key]; !drawn {
				ids[key] = d.switches.AddNode(topology.Node{Name: key.name, Group: tier > 0 || !isLeaf})
				if above != topology.NoNode {
					ends := [2]topology.End{{Node: above}, {Node: ids[key]}}
					d.switches.AddCable(topology.Cable{Ends: ends, Group: true})
				}
			}
			above = ids[key]
		}
		d.hosts.add(port.Hosts[0], place{File: labelSource}).plugs = []plug{{leaf: topology.End{Node: above}}}
	}
	return d
}
