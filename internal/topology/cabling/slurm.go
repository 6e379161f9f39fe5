package cabling

import (
	"bytes"
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"stride/internal/fabric/hostlist"
	"stride/internal/textfile"
	"stride/internal/textfile/tree"
	"stride/internal/topology"
)

// drawing is the switches of a source that knows its hosts by name.
type drawing struct {
	source   string
	switches topology.Graph
	hosts    *hostIndex
	// subnets holds, where the source has any, the addresses that it gives each cable.
	subnets [][]netip.Prefix
	// placesHosts is set where the source says where a host is, and not where each of its ports is.
	placesHosts bool
}

// slurmSwitch is a switch or a block. Its nodes and children are host lists.
type slurmSwitch struct {
	name, nodes, children string
	isBlock               bool
	at                    place
}

const (
	// maxSlurmNames bounds the names that a topology's host lists stand for.
	maxSlurmNames = 1 << 18

	noSwitches = "a ring, a torus or a flat topology says nothing of switches; " +
		"give a tree or blocks, or scan without this file"
)

// slurmSetting matches Key=value, which may have blanks around its sign and quotes around its value.
var slurmSetting = regexp.MustCompile(`^(\w+)\s*=\s*(?:"([^"]*)"|((?:\[[^\]]*\]|\S)*))\s*`)

func (f *Files) readSlurmConf(name string, text []byte) error {
	var switches []slurmSwitch
	at := place{File: name}
	firstRing := at
	number := 0
	var joined []string
	for line := range bytes.Lines(slices.Concat(text, []byte("\n\n"))) {
		number++
		if joined == nil {
			at.Line = number
		}
		content, _, _ := strings.Cut(string(line), "#")
		content = strings.ReplaceAll(content, "\u00a0", " ") // as copied from a web page
		content, continues := strings.CutSuffix(strings.TrimSpace(content), `\`)
		joined = append(joined, content)
		if continues {
			continue
		}
		settings, err := slurmSettings(strings.Join(joined, ""), at)
		if err != nil {
			return err
		}
		joined = nil
		one := slurmSwitch{
			name:     settings["switchname"],
			nodes:    settings["nodes"],
			children: settings["switches"],
			at:       at,
		}
		switch {
		case settings["ringname"] != "":
			firstRing.Line = cmp.Or(firstRing.Line, at.Line)
		case settings["blockname"] != "":
			block := slurmSwitch{name: settings["blockname"], nodes: one.nodes, isBlock: true, at: at}
			switches = append(switches, block)
		case one.name != "":
			// scontrol show topology gives each switch its level, and all of the nodes below it.
			if settings["level"] != "" && one.children != "" {
				one.nodes = ""
			}
			switches = append(switches, one)
		case one.nodes != "" || one.children != "":
			return at.Errorf("this line has no SwitchName or BlockName")
		}
	}
	if switches == nil && firstRing.Line > 0 {
		return firstRing.Errorf(noSwitches)
	}
	return f.addSlurm(place{File: name, Line: 1}, switches)
}

// slurmKeys has those of topology.conf, and those that scontrol show topology adds.
var slurmKeys = []string{
	"switchname", "switches", "nodes", "linkspeed", "blockname", "blocksizes", "ringname",
	"level", "blockindex", "blocksize",
}

func slurmSettings(line string, at place) (map[string]string, error) {
	settings := map[string]string{}
	for line != "" {
		match := slurmSetting.FindStringSubmatch(line)
		if match == nil && strings.HasPrefix(strings.ToLower(line), "include") {
			return nil, at.Errorf("stride follows no Include; give it the output of scontrol show topology")
		}
		if match == nil {
			return nil, at.Errorf("%.60q is no setting such as Nodes=node[1-8]; a list has commas and no blanks", line)
		}
		key := strings.ToLower(match[1])
		if !slices.Contains(slurmKeys, key) {
			return nil, at.Errorf("topology.conf has no key %.40q; its keys are SwitchName, Switches, Nodes, "+
				"LinkSpeed, BlockName and BlockSizes", match[1])
		}
		if settings[key] != "" {
			return nil, at.Errorf("%s is given twice on this line", match[1])
		}
		settings[key] = strings.TrimPrefix(match[2]+match[3], "(null)") // scontrol's word for none
		line = line[len(match[0]):]
	}
	return settings, nil
}

// readSlurmYAML takes every tree and block topology: trees first, as they say more, and of those the default.
func (f *Files) readSlurmYAML(name string, text []byte) error {
	root, err := tree.Parse(name, text, textfile.Cabling)
	if err != nil {
		return err
	}
	topologies := slices.Clone(root.Items())
	isDefault := func(item *tree.Node) bool {
		value := item.Get("cluster_default")
		return value != nil && slices.Contains([]string{"true", "yes", "on"}, strings.ToLower(value.Text))
	}
	if i := slices.IndexFunc(topologies, isDefault); i > 0 {
		topologies[0], topologies[i] = topologies[i], topologies[0]
	}
	for _, item := range topologies {
		_, err := item.Fields("topology", "cluster_default", "enable_one_node_select",
			"tree", "block", "ring", "torus3d", "flat")
		if err != nil {
			return err
		}
	}
	before := len(f.slurm)
	for _, read := range []func(*tree.Node) ([]slurmSwitch, error){yamlSwitches, yamlBlocks} {
		for _, item := range topologies {
			switches, err := read(item)
			if err == nil && switches != nil {
				err = f.addSlurm(place{File: name, Line: item.Line}, switches)
			}
			if err != nil {
				return err
			}
		}
	}
	if len(f.slurm) == before {
		return place{File: name, Line: root.Line}.Errorf("it has no tree.switches and no block.blocks; " + noSwitches)
	}
	return nil
}

func yamlSwitches(item *tree.Node) ([]slurmSwitch, error) {
	return yamlEntries(item.Get("tree"), []string{"switches"}, "switch", "nodes", "children")
}

func yamlBlocks(item *tree.Node) ([]slurmSwitch, error) {
	return yamlEntries(item.Get("block"), []string{"blocks", "block_sizes"}, "block", "nodes")
}

// yamlEntries reads the list under a section's first key. The first of its entries' keys has the name.
func yamlEntries(section *tree.Node, sectionKeys []string, keys ...string) (switches []slurmSwitch, err error) {
	if section == nil {
		return nil, nil
	}
	lists, err := section.Fields(sectionKeys...)
	if err != nil {
		return nil, err
	}
	for _, entry := range lists[sectionKeys[0]].Items() {
		fields, err := entry.Fields(keys...)
		if err != nil {
			return nil, err
		}
		values := map[string]string{}
		for key, field := range fields {
			var words []string
			for _, item := range field.Items() {
				word, err := item.Value()
				if err != nil {
					return nil, err
				}
				words = append(words, word)
			}
			values[key] = strings.Join(words, ",")
		}
		at := place{File: entry.File, Line: entry.Line}
		if values[keys[0]] == "" {
			return nil, at.Errorf("this entry lacks its name, as in %s: name", keys[0])
		}
		switches = append(switches, slurmSwitch{
			name: values[keys[0]], nodes: values["nodes"], children: values["children"],
			isBlock: keys[0] == "block", at: at,
		})
	}
	return switches, nil
}

// addSlurm adds one topology. Slurm's leaves are usually switches, but what it has above them stands for any number.
func (f *Files) addSlurm(start place, switches []slurmSwitch) error {
	d := &drawing{source: start.File, hosts: newHostIndex(), placesHosts: true}
	ids := map[string]topology.NodeID{}
	for _, s := range switches {
		if first, taken := ids[s.name]; taken {
			return s.at.Errorf("%.60q is already defined on line %d", s.name, switches[first].at.Line)
		}
		if !s.isBlock && (s.nodes == "") == (s.children == "") {
			return s.at.Errorf("switch %.60q needs either nodes or switches below it, and not both", s.name)
		}
		ids[s.name] = d.switches.AddNode(topology.Node{Name: s.name, Group: s.isBlock || s.children != ""})
	}
	count := 0
	for _, s := range switches {
		if s.nodes+s.children == "" {
			continue
		}
		names, err := hostlist.Expand(s.nodes + s.children)
		if err != nil {
			return s.at.Errorf("%w", err)
		}
		count += len(names)
		if count > maxSlurmNames {
			return s.at.Errorf("the lists have more names than the limit of %d", maxSlurmNames)
		}
		if err := d.addBelow(s, names, ids); err != nil {
			return err
		}
	}
	if len(d.hosts.all) == 0 {
		return start.Errorf("the topology has no nodes")
	}
	f.slurm = append(f.slurm, d)
	return d.checkCycles(switches)
}

func (d *drawing) addBelow(s slurmSwitch, names []string, ids map[string]topology.NodeID) error {
	own := topology.End{Node: ids[s.name]}
	for _, name := range names {
		if s.nodes != "" {
			entry := d.hosts.add(name, s.at)
			entry.plugs = append(entry.plugs, plug{leaf: own})
			continue
		}
		child, defined := ids[name]
		if !defined {
			return s.at.Errorf("switch %q has the child %q, which no line defines", s.name, name)
		}
		d.switches.AddCable(topology.Cable{Ends: [2]topology.End{own, {Node: child}}, Group: true})
	}
	return nil
}

// checkCycles refuses a switch that lies below itself. Each cable's first end is the parent.
func (d *drawing) checkCycles(switches []slurmSwitch) error {
	entered := make([]bool, len(switches))
	left := make([]bool, len(switches))
	var visit func(id topology.NodeID) error
	visit = func(id topology.NodeID) error {
		if left[id] {
			return nil
		}
		if entered[id] {
			return switches[id].at.Errorf("switch %q lies below itself", switches[id].name)
		}
		entered[id] = true
		for _, link := range d.switches.Leaving(id) {
			if link != link.Cable().From(0) {
				continue
			}
			if err := visit(d.switches.To(link).Node); err != nil {
				return err
			}
		}
		left[id] = true
		return nil
	}
	for id := range switches {
		if err := visit(topology.NodeID(id)); err != nil {
			return err
		}
	}
	return nil
}
