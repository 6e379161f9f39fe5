// Package cabling reads a site's own descriptions of its fabric, and lays a scan's ports out on them.
//
// Read takes the files, and tells each one's format from its content: InfiniBand's tools (package
// infiniband), Slurm's topology (slurm.go) or Graphviz (dot.go). Files.Lay finds the scan's ports in them
// (match.go) and gives the part of the fabric between those (layout.go). Layout.Merge then joins that
// with what traces found (merge.go).
package cabling

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"stride/internal/textfile"
	"stride/internal/topology"
	"stride/internal/topology/infiniband"
)

// place is a line of a file.
type place = infiniband.Place

// Files is what some topology files say. Its zero value is no files.
type Files struct {
	// fabric holds all of InfiniBand's files, and dot all of Graphviz's. Either may be nil.
	fabric      *infiniband.Fabric
	fabricFiles []string
	dot         *dotGraph
	slurm       []*drawing
}

var (
	slurmConfLine = regexp.MustCompile(`(?im)^[ \t]*(?:SwitchName|BlockName|RingName|BlockSizes)\s*=`)
	slurmYAMLLine = regexp.MustCompile(`(?im)^[^#\n]*\b(?:topology|cluster_default)["']?[ \t]*:(?:\s|")`)
	dotLine       = regexp.MustCompile(`(?im)^(?:.*\*/)?[ \t]*(?:strict\s+)?(?:di)?graph\b[^{\n]*\s*(?:\{|$)`)
)

// headBytes is how much of a file may be comments before the first line that tells its format.
const headBytes = 256 << 10

// Read reads topology files. An error gives the file, the line and the cause.
func Read(paths ...string) (*Files, error) {
	f := &Files{}
	for _, path := range paths {
		text, err := textfile.Read(path, textfile.Topology)
		if err != nil {
			return nil, err
		}
		if err := f.add(path, text); err != nil {
			return nil, err
		}
	}
	return f, f.finish()
}

func (f *Files) add(name string, text []byte) error {
	head := text[:min(len(text), headBytes)]
	if infiniband.Recognizes(head) {
		if f.fabric == nil {
			f.fabric = infiniband.New()
		}
		f.fabricFiles = append(f.fabricFiles, name)
		return f.fabric.Read(name, text)
	}
	var read func(string, []byte) error
	switch {
	case slurmConfLine.Match(head):
		read = f.readSlurmConf
	case dotLine.Match(head):
		read = f.readDot
	case slurmYAMLLine.Match(head):
		read = f.readSlurmYAML
	default:
		return unknownFormat(name, head)
	}
	if err := textfile.Cabling.CheckSize(name, int64(len(text))); err != nil {
		return err
	}
	return read(name, text)
}

func unknownFormat(name string, head []byte) error {
	const formats = "give ibnetdiscover's output, forwarding tables, Slurm's topology.conf or topology.yaml, " +
		"or a Graphviz graph"
	at := place{File: name}
	for line := range bytes.Lines(head) {
		at.Line++
		line = bytes.TrimSpace(line)
		if len(line) > 0 && line[0] != '#' {
			return at.Errorf("%.60q starts no topology file that stride knows; %s", line, formats)
		}
	}
	return &textfile.Error{File: name, Err: errors.New("it is empty, or has only comments; " + formats)}
}

func (f *Files) finish() error {
	if f.fabric == nil {
		return nil
	}
	if err := f.fabric.Finish(); err != nil {
		return err
	}
	hasHost := slices.ContainsFunc(f.fabric.Nodes, func(node topology.Node) bool { return !node.IsSwitch() })
	onlyDeclares := f.fabric.Adaptive != nil && !f.hasFabric()
	if !hasHost && !onlyDeclares {
		return place{File: f.fabricFiles[0], Line: 1}.Errorf("it shows no host's cable; is the file cut short?")
	}
	if f.fabric.Adaptive != nil && *f.fabric.Adaptive {
		return nil // the tables are not what the switches follow
	}
	return f.fabric.CheckTables()
}

// hasFabric is false where InfiniBand's files only declare how it routes.
func (f *Files) hasFabric() bool { return f.fabric != nil && len(f.fabric.Nodes) > 0 }

// hostIndexes lists the hosts of each source, the most exact source first.
func (f *Files) hostIndexes() (indexes []*hostIndex) {
	if f.hasFabric() {
		indexes = append(indexes, indexFabric(f.fabric))
	}
	if f.dot != nil {
		indexes = append(indexes, f.dot.hosts())
	}
	for _, d := range f.slurm {
		indexes = append(indexes, d.hosts)
	}
	return indexes
}

// CheckHosts refuses files that lack one of these hosts, as far as that is known before the hosts are asked.
// A host may yet turn out to have a file's GUIDs, or to be called by its name there.
func (f *Files) CheckHosts(hosts []string) error {
	indexes := f.hostIndexes()
	if f.hasFabric() || indexes == nil {
		return nil
	}
	var missing []string
	for _, host := range hosts {
		name := bareName(host)
		_, err := netip.ParseAddr(name)
		isNamedLater := name == "" || err == nil
		mayHaveIt := func(index *hostIndex) bool { return index.find(name) != nil || index.hasAlias(name) }
		if !isNamedLater && !slices.ContainsFunc(indexes, mayHaveIt) {
			missing = append(missing, name)
		}
	}
	if missing == nil {
		return nil
	}
	return missingHosts(indexes, missing)
}

// Absent lists the cables between switches that the files have, and that a live fabric with both switches lacks.
func (f *Files) Absent(live *Fabric) (absent []string) {
	if f.fabric == nil {
		return nil
	}
	isLiveSwitch := func(end topology.End) bool {
		_, found := live.WithGUID(f.fabric.Nodes[end.Node].GUID)
		return found && f.fabric.Nodes[end.Node].IsSwitch()
	}
	for i, cable := range f.fabric.Cables {
		id := topology.CableID(i)
		_, isUp := live.CableAt(f.fabric.PortAt(cable.Ends[0]))
		if !isUp && isLiveSwitch(cable.Ends[0]) && isLiveSwitch(cable.Ends[1]) {
			absent = append(absent, fmt.Sprintf("%s (%s)", f.fabric.CableName(id), f.fabric.CabledAt(id)))
		}
	}
	return absent
}

// bareName drops the user of user@host.
func bareName(host string) string { return host[strings.LastIndex(host, "@")+1:] }

// listed joins the first few of some words.
func listed(words []string) string {
	const most = 6
	if len(words) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(words[:most], ", "), len(words)-most)
	}
	return strings.Join(words, ", ")
}
