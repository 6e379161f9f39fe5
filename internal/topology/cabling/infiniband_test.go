package cabling

import (
	"fmt"
	"strings"
	"testing"

	"stride/internal/flow"
	"stride/internal/topology"
)

type savedFabric struct {
	cabling, tables string
	ports           []Port
}

// fatTree writes what ibnetdiscover -p and dump_fts print. Host n has the LID n, and spine n%spines+1 carries its data.
func fatTree(leaves, perLeaf, spines int) (saved savedFabric) {
	var cabling, tables strings.Builder
	hosts := leaves * perLeaf
	table := func(guid int, port func(host int) int) {
		fmt.Fprintf(&tables, "Unicast lids [0x0-0x%x] of switch Lid 0 guid 0x%016x (x):\n", hosts, guid)
		for n := 1; n <= hosts; n++ {
			fmt.Fprintf(
				&tables,
				"0x%04x %03d : (Channel Adapter portguid 0x%016x: 'node%d mlx5_0')\n",
				n,
				port(n),
				n,
				n,
			)
		}
	}
	const leafGUID, spineGUID = 0x100000, 0x200000
	leafOf := func(host int) int { return (host-1)/perLeaf + 1 }
	for n := 1; n <= hosts; n++ {
		fmt.Fprintf(&cabling, "CA %d 1 0x%x 4x HDR - SW 0 %d 0x%x ( 'node%[1]d mlx5_0' - 'leaf%[5]d' )\n",
			n, n, (n-1)%perLeaf+1, leafGUID+leafOf(n), leafOf(n))
		saved.ports = append(saved.ports, Port{
			Hosts: []string{fmt.Sprint("node", n)}, Name: "mlx5_0", Device: "mlx5_0", Number: 1,
			InfiniBand: true, GUID: uint64(n), LID: uint16(n),
		})
	}
	for leaf := 1; leaf <= leaves; leaf++ {
		for spine := 1; spine <= spines; spine++ {
			fmt.Fprintf(&cabling, "SW 0 %d 0x%x 4x HDR - SW 0 %d 0x%x ( 'leaf%[3]d' - 'spine%[5]d' )\n",
				perLeaf+spine, leafGUID+leaf, leaf, spineGUID+spine, spine)
		}
		table(leafGUID+leaf, func(host int) int {
			if leafOf(host) == leaf {
				return (host-1)%perLeaf + 1
			}
			return perLeaf + host%spines + 1
		})
	}
	for spine := 1; spine <= spines; spine++ {
		table(spineGUID+spine, leafOf)
	}
	saved.cabling = cabling.String()
	saved.tables = tables.String()
	return saved
}

func exits(g *topology.Graph, route topology.Route) (names string) {
	for _, link := range route.Links {
		names += g.EndName(g.From(link)) + " "
	}
	return names + fmt.Sprint(len(route.Gaps))
}

func TestTablesGiveBothWays(t *testing.T) {
	saved := fatTree(3, 2, 2)
	layout := lay(t, saved.ports[1:3], saved.tables, saved.cabling)
	path := layout.Path(flow.Key{From: 0, To: 1}, flow.Header{})
	there, back := exits(layout.Graph, path.There), exits(layout.Graph, path.Back)
	if there != "node2/mlx5_0 leaf1:4 spine2:2 leaf2:1 0" || back != "node3/mlx5_0 leaf2:3 spine1:1 leaf1:2 0" {
		t.Errorf("got %s, and back %s", there, back)
	}
	if all := cables(layout.Graph); strings.Contains(all, "leaf3") || len(layout.Cables) != 6 {
		t.Errorf("want only what lies between the two hosts: %s", all)
	}
}

func TestWhenTablesAreNotExact(t *testing.T) {
	saved := fatTree(2, 1, 2)
	const quantum = "vendid=0x2c9\ndevid=0xd2f0\nSwitch 40 \"S-0000000000100001\"\n"
	moved := []Port{saved.ports[0], saved.ports[1]}
	moved[1].LID = 9
	for _, c := range []struct {
		ports       []Port
		extra, want string
	}{
		{saved.ports, saved.tables, ""},
		{saved.ports, "# adaptive routing: off", "lacks forwarding tables"},
		{saved.ports, saved.tables + quantum, "may route adaptively"},
		{saved.ports, saved.tables + quantum + "# Adaptive routing: OFF", ""},
		{saved.ports, saved.tables + "# adaptive routing: on", "may route adaptively"},
		{moved, saved.tables, "another LID for node2/mlx5_0"},
	} {
		layout := lay(t, c.ports, saved.cabling, c.extra)
		why := layout.Fabrics[0].Inexact
		isExact := layout.Path(flow.Key{From: 0, To: 1}, flow.Header{}).Exact()
		if !strings.Contains(why, c.want) || isExact != (c.want == "") || isExact != (why == "") ||
			layout.Varies != strings.Contains(c.want, "adaptively") {
			t.Errorf("want %q: got %q, exact %v, varies %v", c.want, why, isExact, layout.Varies)
		}
	}
}

func TestMatchingInfiniBandPorts(t *testing.T) {
	const fabric = `Switch 8 "S-0000000000000100" # "leaf" base port 0 lid 9 lmc 0
Ca 1 "H-0000000000000010" # "localhost HCA-1"
[1](11) "S-0000000000000100"[1] # lid 1 lmc 0 "leaf" lid 9 4xHDR
Ca 1 "H-0000000000000020" # "two.example.com mlx5_0"
[1](21) "S-0000000000000100"[2] # lid 2 lmc 0 "leaf" lid 9 4xHDR
Ca 1 "H-0000000000000030" # "two.example.com HCA-2"
[1](31) "S-0000000000000100"[3] # lid 3 lmc 0 "leaf" lid 9 4xHDR
Ca 1 "H-0000000000000040" # "one HCA-1"
[1](41) "S-0000000000000100"[4] # lid 4 lmc 0 "leaf" lid 9 4xHDR`
	for _, c := range []struct {
		port Port
		want string
	}{
		{Port{Hosts: []string{"one"}, InfiniBand: true, GUID: 0x11}, "leaf:1"},
		{Port{Hosts: []string{"x"}, InfiniBand: true, NodeGUID: 0x10}, "leaf:1"},
		{Port{Hosts: []string{"two"}, InfiniBand: true, Device: "mlx5_0"}, "leaf:2"},
		{Port{Hosts: []string{"10.0.0.2", "two"}, InfiniBand: true, LID: 3}, "leaf:3"},
		{Port{Hosts: []string{"one"}, Software: true}, "leaf:4"},
		{Port{Hosts: []string{"vm"}, InfiniBand: true, Virtual: true, LID: 3}, "leaf:3"},
		{Port{Hosts: []string{"other"}, InfiniBand: true, LID: 3}, "the topology lacks other"},
		{Port{Hosts: []string{"two"}, InfiniBand: true}, "a:5: two.example.com has"},
		{Port{Hosts: []string{"one"}}, "a:9: this is an InfiniBand fabric"},
	} {
		c.port.Number = 1
		layout, err := tryLay([]Port{c.port}, fabric)
		got := fmt.Sprint(err)
		if err == nil {
			got = cables(layout.Graph)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c.port, got)
		}
	}
}

func BenchmarkFabricOf4096Hosts(b *testing.B) {
	saved := fatTree(128, 32, 32)
	b.SetBytes(int64(len(saved.tables)))
	for b.Loop() {
		if layout := lay(b, saved.ports, saved.cabling, saved.tables); layout.Fabrics[0].Inexact != "" {
			b.Fatal(layout.Fabrics[0].Inexact)
		}
	}
}
