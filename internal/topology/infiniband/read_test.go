package infiniband

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stride/internal/topology"
)

// The files in testdata are what the real tools printed for one fabric in ibsim: node1 to node4 on leaf1,
// node5 to node8 on leaf2, two spines, and a 1X cable from leaf1 to spine2.

func sample(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// load calls the texts a, b and so on.
func load(texts ...string) (*Fabric, error) {
	f := New()
	for i, text := range texts {
		if err := f.Read(string(rune('a'+i)), []byte(text)); err != nil {
			return nil, err
		}
	}
	if err := f.Finish(); err != nil {
		return nil, err
	}
	return f, f.CheckTables()
}

func mustLoad(t testing.TB, texts ...string) *Fabric {
	t.Helper()
	f, err := load(texts...)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func (f *Fabric) named(name string) topology.NodeID {
	return topology.NodeID(slices.IndexFunc(f.Nodes, func(n topology.Node) bool { return n.Name == name }))
}

func (f *Fabric) cableNamed(name string) topology.CableID {
	for id := range f.Cables {
		if f.CableName(topology.CableID(id)) == name {
			return topology.CableID(id)
		}
	}
	panic(name)
}

func (f *Fabric) summary() []string {
	var lines []string
	for id := range f.Cables {
		lines = append(lines, fmt.Sprint(f.CableName(topology.CableID(id)), " ", f.Rates[id]))
	}
	for _, node := range f.Nodes {
		lines = append(lines, fmt.Sprintf("%s %x %d", node.Name, node.GUID, node.LID))
	}
	slices.Sort(lines)
	return lines
}

func TestEveryFormOfCablingGivesOneFabric(t *testing.T) {
	plain := sample(t, "ibnetdiscover.txt")
	want := mustLoad(t, plain).summary()
	for _, line := range []string{
		"leaf1:6 - spine2:1 1X HDR", "leaf2:1 - node5 mlx5_0:1 4X HDR", "leaf2 200001 10", "node5 mlx5_0 2ca1c0000050001 6",
	} {
		if len(want) != 24 || !slices.Contains(want, line) {
			t.Errorf("want 12 cables and 12 nodes, with %q: %q", line, want)
		}
	}
	for name, texts := range map[string][]string{
		"-p":         {sample(t, "ibnetdiscover-p.txt")},
		"-g -f":      {sample(t, "ibnetdiscover-g-f.txt")},
		"opensm":     {sample(t, "opensm-subnet.lst")},
		"twice":      {sample(t, "ibnetdiscover-p.txt"), plain, plain},
		"a terminal": {"Our fabric\n[root@login ~]# ibnetdiscover\n" + plain + "$ dump_fts -M\n" + sample(t, "dump_fts-M.txt")},
		"warnings":   {strings.Replace(plain, "\n[2]", "\nibwarn: [1] _do_madrpc: recv failed\n[2]", 1)},
		"no tabs":    {strings.ReplaceAll(plain, "\t", " ")},
	} {
		if !Recognizes([]byte(texts[0])) {
			t.Errorf("%s is not recognised", name)
		}
		if got := mustLoad(t, texts...).summary(); !slices.Equal(got, want) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestEveryFormOfTableGivesOnePath(t *testing.T) {
	for _, name := range []string{"dump_fts.txt", "dump_fts-n.txt", "dump_fts-a.txt", "opensm-lfts.dump", "opensm.fdbs"} {
		f := mustLoad(t, sample(t, name), sample(t, "ibnetdiscover-p.txt"))
		links, arrived := f.Walk(nil, f.named("leaf2"), f.named("node2 mlx5_0"))
		var got []string
		for _, link := range links {
			got = append(got, f.EndName(f.From(link)))
		}
		if !arrived || !slices.Equal(got, []string{"leaf2:6", "spine2:1", "leaf1:2"}) {
			t.Errorf("%s: got %q, %v", name, got, arrived)
		}
	}
	f := mustLoad(t, sample(t, "ibnetdiscover.txt"))
	if _, arrived := f.Walk(nil, f.named("leaf2"), f.named("node2 mlx5_0")); arrived {
		t.Error("a path without tables")
	}
}

func TestWrongFilesGetTheirLine(t *testing.T) {
	plain, tables := sample(t, "ibnetdiscover.txt"), sample(t, "dump_fts-n.txt")
	edit := func(text, old, replacement string) string { return strings.Replace(text, old, replacement, 1) }
	for want, texts := range map[string][]string{
		`a:12: "[2]\t\"H-02ca" is no line`:                                          {plain[:strings.Index(plain, "H-02ca1c0000060000")+6]},
		`a:11: this cable leads to "H-02ca1c0000050000"`:                            {strings.Split(plain, "[2]")[0]},
		`a:11: "leaf2" has 8 ports, and so no port 9`:                               {edit(plain, "[1]", "[9]")},
		`a:11: port 0 cannot have a cable`:                                          {edit(plain, "[1]", "[0]")},
		`a:12: port 1 of "leaf2" leads to port 1 of "node6 `:                        {edit(plain, "[2]", "[1]")},
		`a:1: this cable comes before`:                                              {`[1] "S-0000000000200000"[1]`},
		`a:1: forwarding tables need the cabling`:                                   {tables},
		`a:1: "0x0001 005" looks like an entry`:                                     {"0x0001 005"},
		`b:1: this is the table of switch 0x0000000000200009`:                       {plain, edit(tables, "200001", "200009")},
		`b:4: "0x0001 x" is no entry`:                                               {plain, edit(tables, "0x0001 005", "0x0001 x")},
		`b:4: leaf2 sends LID 1 (node1 mlx5_0) out of port 7, which has no cable`:   {plain, edit(tables, "0x0001 005", "0x0001 007")},
		`b:4: leaf2 sends LID 1 (node1 mlx5_0) out of port 2, which leads to node6`: {plain, edit(tables, "0x0001 005", "0x0001 002")},
		`in a loop`: {plain, edit(tables, "0x0006 001", "0x0006 005")},
	} {
		if _, err := load(texts...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestSwitchNames(t *testing.T) {
	f := mustLoad(t, `
		vendid=0x2c9
		devid=0xd2f2
		Switch 65 "S-0000000000000001" # "MF0;ib-sw-01:MQM9700/U1" enhanced port 0 lid 1 lmc 0
		vendid=0x2c9
		devid=0xc738
		Switch 36 "S-0000000000000002" # "MF0;core:SX6536/L01/U1" base port 0 lid 2 lmc 0
		Switch 40 "S-0000000000000003" # "Quantum Mellanox Technologies" base port 0 lid 3 lmc 0
		Switch 40 "S-0000000000000004" # "Quantum Mellanox Technologies" base port 0 lid 4 lmc 0
		Switch 40 "S-0000000000000005" # "a "b"`+"\x1b"+`c" base port 0 lid 5 lmc 0`)
	for id, want := range []string{
		"ib-sw-01", "core/L01", "Quantum Mellanox Technologies 0x0000000000000003",
		"Quantum Mellanox Technologies 0x0000000000000004", `a "b" c`,
	} {
		if got := f.Nodes[id].Name; got != want || f.MayAdapt(topology.NodeID(id)) != (id == 0) {
			t.Errorf("got %q, want %q, and only the first to adapt", got, want)
		}
	}
}

func TestNodesMayBeKnownByName(t *testing.T) {
	f := mustLoad(t, "Hca 1 \"n1 mlx5_0\"\n[1] \"leaf\"[3] w=1\n\nSwitch 8 \"leaf\"\n[3] \"n1 mlx5_0\"[1] w=1\n")
	if len(f.Cables) != 1 || f.CableName(0) != "leaf:3 - n1 mlx5_0:1" {
		t.Errorf("got %q", f.summary())
	}
}

func FuzzRead(f *testing.F) {
	for _, name := range []string{"ibnetdiscover-g-f.txt", "ibnetdiscover-p.txt", "opensm-subnet.lst"} {
		f.Add(sample(f, name), sample(f, "dump_fts-n.txt"), sample(f, "ibqueryerrors.txt"))
	}
	f.Fuzz(func(_ *testing.T, cabling, tables, counters string) {
		fabric, err := load(cabling, tables)
		if err != nil {
			return
		}
		read, _ := ReadCounters([]byte(counters), []byte(counters))
		for id, cable := range fabric.Cables {
			fabric.Walk(nil, cable.Ends[0].Node, cable.Ends[1].Node)
			fabric.Errors(topology.CableID(id), nil, read)
		}
	})
}
