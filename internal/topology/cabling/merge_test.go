package cabling

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"stride/internal/topology"
)

// tracedFabric is what traces find. Spine s is called S1 and so on, and is 10.2.L.(2s+1) to leaf L.
func tracedFabric(leaves, perLeaf, spines int) *topology.Map {
	m := &topology.Map{Graph: &topology.Graph{}}
	for s := 1; s <= spines; s++ {
		m.AddNode(
			topology.Node{
				Name:      fmt.Sprint("S", s),
				Addresses: []netip.Addr{netip.AddrFrom4([4]byte{10, 2, 1, byte(2*s + 1)})},
			},
		)
	}
	for l := 1; l <= leaves; l++ {
		leaf := m.AddNode(topology.Node{Name: fmt.Sprint("L", l)})
		for range perLeaf {
			name := fmt.Sprint("node", len(m.Ports)+1)
			m.Ports = append(m.Ports, m.AddNode(topology.Node{Name: name, Host: name}))
			m.Join(m.Ports[len(m.Ports)-1], leaf)
		}
		for s := 1; s <= spines; s++ {
			far := topology.End{
				Node:    topology.NodeID(s - 1),
				Address: netip.AddrFrom4([4]byte{10, 2, byte(l), byte(2*s + 1)}),
			}
			m.AddCable(topology.Cable{Ends: [2]topology.End{{Node: leaf}, far}})
		}
	}
	m.SetTiers()
	return m
}

func TestFilesNameOnlyWhatIsCertain(t *testing.T) {
	const unsure = "leaf2 - S1 (10.2.2.3)"
	const sure = "leaf2:swp3 - spine1:swp2"
	edit := func(old, replacement string) string { return strings.Replace(ptm, old, replacement, 1) }
	oneSpine := strings.Split(ptm, `"leaf1":"swp4"`)[0] + "}"
	for _, c := range []struct {
		text           string
		spines         int
		want, conflict string
	}{
		{ptm, 2, unsure, ""},
		{oneSpine, 1, sure, ""},
		{oneSpine, 2, unsure, ""},
		{edit(`"spine1":"swp1"`, `"spine1":"swp1" [left_ip="10.2.1.2/31"]`), 2, sure, ""},
		{edit(`"spine1":"swp1"`, `"spine1":"swp1" [headlabel="10.2.1.3"]`), 2, sure, ""},
		{edit(`"spine1":"swp1"`, `"spine1":"swp1" [label="10.2.1.0/24"]`), 2, unsure, ""},
		{edit("}", `spine1 [ip="10.2.1.3"] }`), 2, sure, ""},
		{edit(`"spine1":"swp2"`, `"spine1":"swp2" [label="10.2.1.2/31"]`), 2, unsure, "no cable that can be L1 - S1"},
		{"SwitchName=leaf1 Nodes=node1\nSwitchName=leaf2 Nodes=node2\nSwitchName=top Switches=leaf[1-2]", 1, unsure, ""},
		{"SwitchName=all Nodes=node[1-2]", 2, "L2 - S1 (10.2.2.3)", ""},
		{"BlockName=b1 Nodes=node1\nBlockName=b2 Nodes=node2", 2, "L2 - S1 (10.2.2.3)", ""},
	} {
		layout := lay(t, softPorts("node1", "node2"), c.text)
		traced := tracedFabric(2, 1, c.spines)
		got := cables(layout.Merge(traced).Graph)
		conflict := layout.Conflict()
		if !strings.Contains(got, c.want) || !strings.Contains(conflict, c.conflict) ||
			(conflict == "") != (c.conflict == "") {
			t.Errorf("got %s and %q from\n%s", got, conflict, c.text)
		}
		if layout.Merge(traced) != traced || cables(traced.Graph) != got {
			t.Error("a second merge differs")
		}
	}
	layout := lay(t, softPorts("node1", "node2"), ptm)
	layout.Merge(tracedFabric(2, 1, 2))
	got := fmt.Sprint(layout.PossibleNames(unsure), layout.PossibleNames("S1"))
	if got != "["+sure+" leaf2:swp4 - spine2:swp2] [spine1 spine2]" {
		t.Errorf("got %s", got)
	}
}

func TestFilesStandInWhereTracesShowNoCables(t *testing.T) {
	ports := softPorts("node1", "node2", "node3", "node4")
	const asCabled = "graph { {node1 node2} -- a -- top -- b -- {node3 node4} }"
	for _, c := range []struct {
		text              string
		subnets           int
		wantOwn, conflict bool
	}{
		{asCabled, 2, true, false},
		{asCabled, 1, true, false},
		{asCabled, 4, true, false},
		{"graph { {node1 node3} -- a -- top -- b -- {node2 node4} }", 2, false, true},
		{"SwitchName=all Nodes=node[1-4]", 2, false, false},
		{"BlockName=a Nodes=node[1-2]\nBlockName=b Nodes=node[3-4]", 1, true, false},
	} {
		layout := lay(t, ports, c.text)
		isOwn := layout.Merge(tracedFabric(c.subnets, 4/c.subnets, 0)) == &layout.Map
		if isOwn != c.wantOwn || (layout.Conflict() != "") != c.conflict {
			t.Errorf("%+v: got %v, %q", c, isOwn, layout.Conflict())
		}
	}
	if lay(t, ports).Merge(nil) != nil {
		t.Error("a map from nothing")
	}
}
