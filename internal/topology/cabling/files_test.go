package cabling

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"stride/internal/flow"
	"stride/internal/topology"
)

// parse calls the texts a, b and so on.
func parse(texts ...string) (*Files, error) {
	f := &Files{}
	for i, text := range texts {
		if err := f.add(string(rune('a'+i)), []byte(text)); err != nil {
			return nil, err
		}
	}
	return f, f.finish()
}

// softPorts gives each host a port on eth1, or the one that follows its slash.
func softPorts(hosts ...string) (ports []Port) {
	for _, word := range hosts {
		host, netdev, isSecond := strings.Cut(word, "/")
		port := Port{
			Hosts:      []string{host},
			Name:       "soft0",
			Device:     "soft0",
			Number:     1,
			Software:   true,
			Interfaces: []string{"eth1"},
		}
		if isSecond {
			port.Name, port.Device, port.Rail, port.Interfaces = "soft1", "soft1", 1, []string{netdev}
		}
		ports = append(ports, port)
	}
	return ports
}

func tryLay(ports []Port, texts ...string) (*Layout, error) {
	f, err := parse(texts...)
	if err != nil {
		return nil, err
	}
	return f.Lay(ports)
}

func lay(t testing.TB, ports []Port, texts ...string) *Layout {
	t.Helper()
	layout, err := tryLay(ports, texts...)
	if err != nil {
		t.Fatal(err)
	}
	return layout
}

func cables(g *topology.Graph) string {
	var names []string
	for id := range g.Cables {
		names = append(names, g.CableName(topology.CableID(id)))
	}
	slices.Sort(names)
	return strings.Join(names, "; ")
}

func TestSlurmTrees(t *testing.T) {
	const want = "n1/soft0 - s1; n3/soft0 - s2; s1 - top; s2 - top"
	for _, text := range []string{
		"SwitchName=s1 Nodes=n[1-2]\nSwitchName=s2 Nodes=n3,n4\nSwitchName=s3 Nodes=n5\nSwitchName=top Switches=s[1-3]",
		"# a tree\n\nswitchname=top SWITCHES=s1,\\\n s2 LinkSpeed=9 # up\n Nodes = \"N1\" SwitchName=s1\nSwitchName=s2 Nodes=n3.example.com\\",
		"SwitchName=s1 Level=0 LinkSpeed=1 Nodes=n1\nSwitchName=s2 Level=0 LinkSpeed=1 Nodes=n3\n" +
			"SwitchName=top Level=1 LinkSpeed=1 Nodes=n[1,3] Switches=s[1-2]\n",
		`---
- topology: flat
  cluster_default: true
  flat: true
- topology: racks
  block: {block_sizes: [2], blocks: [{block: b1, nodes: "n[1-3]"}]}
- topology: ib
  tree:
    switches:
      - switch: top
        children: s[1-2]
      - switch: s1
        nodes: n[1-2]
      - switch: s2
        nodes: [n3, n4]
`,
		`[{"topology":"t","tree":{"switches":[{"switch":"top","children":"s1,s2"},{"switch":"s1","nodes":"n1"},{"switch":"s2","nodes":"n3"}]}}]`,
	} {
		if got := cables(lay(t, softPorts("n1", "n3"), text).Graph); got != want {
			t.Errorf("got %s from\n%s", got, text)
		}
	}
}

func TestSlurmPlacesHostsAndNotPorts(t *testing.T) {
	for text, want := range map[string]string{
		"BlockName=b1 Nodes=n1\nBlockName=b2 Nodes=n2\nBlockName=spare\nBlockSizes=1,2": "n1/soft0 - b1 (rail 0); n1/soft1 - b1 (rail 1); n2/soft0 - b2 (rail 0)",
		"SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n1\nSwitchName=top Switches=a,b": "a (rail 0) - top; a+b (rail 0) - top; a+b (rail 1) - top; " +
			"n1/soft0 - a+b (rail 0); n1/soft1 - a+b (rail 1); n2/soft0 - a (rail 0)",
	} {
		if got := cables(lay(t, softPorts("n1", "n1/eth2", "n2"), text).Graph); got != want {
			t.Errorf("got %s from\n%s", got, text)
		}
	}
}

const ptm = `graph G {
	"node1":"eth1" -- "leaf1":"swp1";
	"node2":"eth1" -- "leaf2":"swp1";
	"leaf1":"swp3" -- "spine1":"swp1";
	"leaf2":"swp3" -- "spine1":"swp2";
	"leaf1":"swp4" -- "spine2":"swp1";
	"leaf2":"swp4" -- "spine2":"swp2";
}`

func TestGraphviz(t *testing.T) {
	const want = "leaf1:swp3 - spine1:swp1; leaf1:swp4 - spine2:swp1; leaf2:swp3 - spine1:swp2; leaf2:swp4 - spine2:swp2; " +
		"node1/soft0 - leaf1:swp1; node2/soft0 - leaf2:swp1"
	add := func(lines string) string { return strings.Replace(ptm, "}", lines+"\n}", 1) }
	for _, text := range []string{
		ptm,
		strings.ReplaceAll(ptm, `":"`, ":"),
		strings.NewReplacer(`"`, "", ";", "", " -- ", "->", "graph G {", "/* topology: ours */ strict DiGraph\n{").Replace(ptm),
		strings.NewReplacer(`"node1"`, `"NODE1.example.com"`, `"node2":"eth1"`, `x:soft0:n`, "G {", `{ x [label="node2\nrack 4"]`).Replace(ptm),
		strings.Replace(ptm, `"node1":"eth1" -- "leaf1":"swp1"`, `"no" + "de1" -- leaf1 [tailport=eth1, headport="swp1"]`, 1),
		add("hostnametype=\"hostname\"\n LLDP=\"\" // \"\n # a -- b\n /* leaf1:swp3 -- x:1\n */ node [shape=box]; edge [color=red]; graph [a=b]"),
		add(`subgraph cluster_1 { label=<<b>rack</b>>; {rank=same; leaf1, leaf2 [a="\"]"; b=2][c]} } "leaf1":"swp1" -- "node1":"eth1"`),
		// Neither a host on two leaves, nor a peer link, nor the management network is a way between leaves.
		add(`leaf1:swp5 -- node9 -- leaf2:swp5; {node [function=host]; nas} -- {leaf1:swp6 leaf2:swp6}`),
		add(`leaf1:swp49 -- leaf2:swp49`),
		add(`{leaf1:eth0 leaf2:eth0} -- admin; {node1:eth0, node2:eth0, leaf1:swp9, leaf2:swp9} -- oob-switch`),
	} {
		if got := cables(lay(t, softPorts("node1", "node2"), text).Graph); got != want {
			t.Errorf("got %s from\n%s", got, text)
		}
	}
}

func TestGraphvizPlacesPorts(t *testing.T) {
	for text, want := range map[string]string{
		"graph { h:eth1 -- a:1; h:eth2 -- b:1 }": "h/soft0 - a:1; h/soft1 - b:1",
		"graph { h -- a }":                       "h/soft0 - a; h/soft1 - a",
		"graph { h:eth1 -- a:1; h:eth9 -- b:1 }": "h/soft0 - a:1",
		"graph { a -- h -- b }":                  "h/soft0 - a+b (rail 0); h/soft1 - a+b (rail 1)",
	} {
		if got := cables(lay(t, softPorts("h", "h/eth2"), text).Graph); got != want {
			t.Errorf("got %s from %s", got, text)
		}
	}
	if got := cables(lay(t, softPorts("mgmt1"), "graph { mgmt1 -- {a mgmt-switch} }").Graph); got != "mgmt1/soft0 - a" {
		t.Errorf("got %s", got)
	}
	layout := lay(t, softPorts("node1", "node2"), ptm)
	path := layout.Path(flow.Key{From: 0, To: 1}, flow.Header{})
	if path.Exact() || len(slices.Concat(layout.Candidates(path.There.Gaps[0])...)) != 4 {
		t.Errorf("want four candidates: %+v", path)
	}
}

func TestWrongFilesGetTheirLineAndCause(t *testing.T) {
	const leaf = "SwitchName=s1 Nodes=node[1-2]\n"
	const yaml = "- topology: t\n  tree:\n    switches:\n      - switch: s1\n"
	many := strings.Repeat("a ", 5000)
	for text, want := range map[string]string{
		"": "a: it is empty",
		`Ca 1 "H-0000000000000001" # "node1 HCA-1"`:           "a:1: it shows no host's cable",
		`Switch 8 "S-0000000000000001"`:                       "a:1: it shows no host's cable",
		"# hosts\nnode1\nnode2":                               `a:2: "node1" starts no topology file`,
		leaf + "SwitchName=s2 Node=n3":                        `a:2: topology.conf has no key "Node"`,
		leaf + "SwitchName=s2 Nodes=n3 n4":                    `a:2: "n4" is no setting`,
		leaf + "SwitchName=s2 Nodes=n[3-":                     `a:2: "n[3-" lacks its closing bracket`,
		leaf + "SwitchName=s2 Nodes=a Nodes=b":                "a:2: Nodes is given twice",
		leaf + "SwitchName=s1 Nodes=n3":                       `a:2: "s1" is already defined on line 1`,
		leaf + "SwitchName=s2":                                "a:2: switch \"s2\" needs either",
		leaf + "SwitchName=t Nodes=a Switches=s1":             "a:2: switch \"t\" needs either",
		leaf + "SwitchName=t Switches=s[1-2]":                 `a:2: switch "t" has the child "s2", which no line defines`,
		leaf + "SwitchName=t Switches=s1,t":                   `a:2: switch "t" lies below itself`,
		leaf + "Nodes=n3":                                     "a:2: this line has no SwitchName",
		leaf + "Include more.conf":                            "a:2: stride follows no Include",
		"\nRingName=r Nodes=node[1-2]":                        "a:2: a ring, a torus or a flat topology says nothing",
		"- topology: t\n  flat: true":                         "a:1: it has no tree.switches",
		yaml + "        node: node1":                          `a:5: `,
		yaml + "        children: s2":                         `a:4: switch "s1" has the child "s2"`,
		"\nSwitchName=s Nodes=gpu[01-08]":                     `a:2: the topology lacks node[1-2], which the scan has; the nearest name is "gpu01" on this line, and it has gpu[01-08]`,
		"SwitchName=a Nodes=x\nSwitchName=b Nodes=node1,nod2": `a:2: the topology lacks node2`,
		"graph {\n a -- \n}":                                  `a:3: expected a node's name, and found "}"`,
		"graph {\n a -- b":                                    `a:2: expected "}", and found the end of the file`,
		"graph {\n a -- \"b }":                                "a:2: this quote is never closed",
		"graph {\n \"a -- b\n\"c\" -- \"d\" }":                "a:2: a name runs over the end of this line",
		"graph {\n “a” -- b }":                                "a:2: a graph cannot have '“' here",
		"graph {\n/* a -- b }":                                "a:2: this comment is never closed",
		"graph { {" + many + "} [" + many + "] }":             "a:1: the attributes, counted for each node",
		"graph { a }":                                         "a:1: the graph has no cables",
		"graph " + strings.Repeat("{", 33):                    "a:1: subgraphs are nested deeper",
		"graph {\na:1 -- b:1\na:1 -- c:1 }":                   "a:3: a:1 leads to c:1 here, and to b:1 at a:2",
		"graph {\nnode1 -- s\nnode2 }":                        "a:3: node2 has no cable to a switch",
		"graph {\nnode1 -- s\nnode2:p1 -- s\nnode2:p2 -- t }": "a:3: node2 has cables in p1, p2, and the scan tests node2/soft0; call that port one of eth1, soft0",
	} {
		if _, err := tryLay(softPorts("node1", "node2"), text); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestHostsAreCheckedBeforeLaunchWhereNamesSuffice(t *testing.T) {
	files, err := parse("SwitchName=s Nodes=node[1-2],gpu1.a.example,cn1-ib")
	if err != nil {
		t.Fatal(err)
	}
	for host, wantRefusal := range map[string]bool{
		"node1": false, "root@NODE2.example.com": false, "gpu1": false, "10.0.0.1": false, "": false,
		"node1-ib": false, "cn1": false, "node3": true, "gpu1.b.example": true, "node3-ib": true,
	} {
		if err := files.CheckHosts([]string{host}); (err != nil) != wantRefusal {
			t.Errorf("%q: %v", host, err)
		}
	}
}

func FuzzFiles(f *testing.F) {
	f.Add(ptm)
	f.Add(`digraph { {a b [ip="10.0.0.1"]} -> node1 -> "s:1" [label=<10.0.0.0/31>] /* */ node2:eth1:n -- a }`)
	f.Add("SwitchName=s1 Nodes=node[1-2]\nSwitchName=t Switches=s1\nBlockName=b Nodes=node1")
	f.Add("- topology: t\n  tree:\n    switches:\n      - switch: s1\n        nodes: node[1-2]")
	f.Add(fatTree(2, 1, 2).cabling + fatTree(2, 1, 2).tables)
	f.Fuzz(func(t *testing.T, text string) {
		layout, err := tryLay(softPorts("node1", "node2"), text)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "a:") {
				t.Errorf("no file in %v", err)
			}
			return
		}
		if !slices.Contains(layout.Ports, topology.NoNode) {
			_ = fmt.Sprint(layout.Path(flow.Key{From: 0, To: 1}, flow.Header{}))
		}
		layout.Merge(tracedFabric(2, 1, 2))
	})
}
