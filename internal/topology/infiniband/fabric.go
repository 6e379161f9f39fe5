// Package infiniband reads what InfiniBand's own tools print: the cabling from ibnetdiscover, the
// switches' forwarding tables, and the ports' error counters. It also judges cables by their width, speed
// and counters. It runs nothing, so a saved file and a host's live answer read alike.
package infiniband

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"stride/internal/textfile"
	"stride/internal/topology"
)

// Fabric is one or more subnets. Read adds to it, and Finish makes it ready for use.
type Fabric struct {
	topology.Graph
	// Details and Rates hold more about each of the graph's nodes and cables.
	Details []Details
	Rates   []Rate
	// Adaptive is what a file has declared of adaptive routing, or nil.
	Adaptive *bool

	byID   map[string]topology.NodeID
	byGUID map[uint64]topology.NodeID
	// cabledAt is where each cable was first seen.
	cabledAt []Place
	// described holds the nodes that have a record, and mentions where a cable first named each node.
	described map[string]bool
	mentions  []mention
	tables    []*table
	// entries counts the slots of all tables.
	entries int
}

// Details is what the graph does not hold of a switch or a host's port.
type Details struct {
	Description string
	// NodeGUID and Port are those of a host's adapter and port. The graph has the port's own GUID.
	NodeGUID uint64
	Port     int
	// Model is the vendor's ID above the device's, or 0 where the source lacks them.
	Model uint64
	At    Place

	// leaving holds the link out of each port that has a cable.
	leaving map[int]topology.Link
	table   *table
}

// Place is a line of a file.
type Place struct {
	File string
	Line int
}

func (p Place) String() string { return fmt.Sprintf("%s:%d", p.File, p.Line) }

// Errorf blames the line.
func (p Place) Errorf(format string, args ...any) error {
	return &textfile.Error{File: p.File, Line: p.Line, Err: fmt.Errorf(format, args...)}
}

type mention struct {
	id string
	at Place
}

// New returns an empty fabric.
func New() *Fabric {
	return &Fabric{
		byID:      map[string]topology.NodeID{},
		byGUID:    map[uint64]topology.NodeID{},
		described: map[string]bool{},
	}
}

// WithGUID finds a switch by its GUID, or a host's port by the port's.
func (f *Fabric) WithGUID(guid uint64) (topology.NodeID, bool) {
	id, found := f.byGUID[guid]
	return id, found
}

// CabledAt is the line that first shows a cable.
func (f *Fabric) CabledAt(cable topology.CableID) Place { return f.cabledAt[cable] }

// CableAt finds the cable in a port of the switch or host's port that has a GUID.
func (f *Fabric) CableAt(port PortID) (topology.CableID, bool) {
	node, found := f.byGUID[port.GUID]
	if !found {
		return 0, false
	}
	link, found := f.Details[node].leaving[port.Number]
	return link.Cable(), found
}

// PortID is a port as ibqueryerrors names it: by its switch's GUID or its own, and by its number.
type PortID struct {
	GUID   uint64
	Number int
}

// PortAt identifies the port at a cable's end.
func (f *Fabric) PortAt(end topology.End) PortID {
	number, _ := strconv.Atoi(end.Port) // addCable wrote it
	return PortID{GUID: f.Nodes[end.Node].GUID, Number: number}
}

// port is one end of a cable, as a line gives it. Whatever the line lacks is zero.
type port struct {
	isSwitch bool
	// id is the node's name in ibnetdiscover's records, such as S-0002c90300a1b2c3.
	id             string
	number         int
	guid, nodeGUID uint64
	lid            uint16
	model          uint64
	description    string
}

// node finds or adds the switch or host's port, and notes what is new about it.
func (f *Fabric) node(p port, at Place) topology.NodeID {
	key := p.id
	if !p.isSwitch {
		key += "/" + strconv.Itoa(p.number)
	}
	id, found := f.byGUID[p.guid]
	if !found && p.id != "" {
		id, found = f.byID[key]
	}
	if !found {
		node := topology.Node{}
		if !p.isSwitch {
			node.Host = "?" // until Finish has its description
		}
		id = f.AddNode(node)
		f.Details = append(f.Details, Details{At: at, leaving: map[int]topology.Link{}})
	}
	if p.id != "" {
		f.byID[key] = id
	}
	if p.guid != 0 {
		f.byGUID[p.guid] = id
	}
	node := &f.Nodes[id]
	node.GUID = cmp.Or(node.GUID, p.guid)
	node.LID = cmp.Or(node.LID, p.lid)
	details := &f.Details[id]
	details.Description = cmp.Or(details.Description, printable(p.description))
	details.NodeGUID = cmp.Or(details.NodeGUID, p.nodeGUID)
	details.Model = cmp.Or(details.Model, p.model)
	if !p.isSwitch {
		details.Port = p.number
	}
	return id
}

// printable cleans a description, which any host's root may set.
func printable(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
}

// addCable adds a cable, unless its other end's line already has.
func (f *Fabric) addCable(a, b port, rate Rate, at Place) error {
	ports := [2]port{a, b}
	var ends [2]topology.End
	for i, p := range ports {
		if p.number < 1 || p.number >= noPort {
			return at.Errorf("port %d cannot have a cable; ports count from 1 to %d", p.number, noPort-1)
		}
		ends[i] = topology.End{Node: f.node(p, at), Port: strconv.Itoa(p.number)}
		if f.Nodes[ends[i].Node].IsSwitch() != p.isSwitch {
			return at.Errorf("%q is a switch on one line and an adapter on another; see %s",
				f.label(ends[i].Node), f.Details[ends[i].Node].At)
		}
	}
	for i, end := range ends {
		link, taken := f.Details[end.Node].leaving[ports[i].number]
		switch {
		case !taken:
		case f.To(link) == ends[1-i]:
			f.Rates[link.Cable()] = cmp.Or(f.Rates[link.Cable()], rate)
			return nil
		default:
			return at.Errorf("port %s of %q leads to port %s of %q here, and to port %s of %q at %s",
				end.Port, f.label(end.Node), ends[1-i].Port, f.label(ends[1-i].Node),
				f.To(link).Port, f.label(f.To(link).Node), f.cabledAt[link.Cable()])
		}
	}
	cable := f.AddCable(topology.Cable{Ends: ends})
	f.Rates = append(f.Rates, rate)
	f.cabledAt = append(f.cabledAt, at)
	for i, end := range ends {
		f.Details[end.Node].leaving[ports[i].number] = cable.From(i)
	}
	return nil
}

func (f *Fabric) label(id topology.NodeID) string {
	return cmp.Or(f.Details[id].Description, fmt.Sprintf("0x%016x", f.Nodes[id].GUID))
}

// Finish names the nodes and gives the switches their tables. It fails where the lines do not add up to a fabric.
func (f *Fabric) Finish() error {
	for _, m := range f.mentions {
		if !f.described[m.id] {
			return m.at.Errorf(
				"this cable leads to %.60q, which has no record of its own; is the file cut short?",
				m.id,
			)
		}
	}
	f.nameNodes()
	return f.attachTables()
}

// managedSwitch matches NVIDIA's MF0;NAME:MODEL/U1, which in a chassis has the slot before the /U1.
var managedSwitch = regexp.MustCompile(`^MF\d+;([^:]+):[^/]*(.*?)(?:/U1)?$`)

// nameNodes names the nodes by their descriptions. Unmanaged switches share one, and get their GUIDs too.
func (f *Fabric) nameNodes() {
	switches := map[string]int{}
	for id := range f.Nodes {
		node := &f.Nodes[id]
		node.Name = f.label(topology.NodeID(id))
		if node.IsSwitch() {
			node.Name = managedSwitch.ReplaceAllString(node.Name, "$1$2")
			switches[node.Name]++
		} else {
			node.Host, node.Device, _ = strings.Cut(node.Name, " ")
		}
	}
	for id := range f.Nodes {
		if node := &f.Nodes[id]; node.IsSwitch() && switches[node.Name] > 1 {
			node.Name = fmt.Sprintf("%s 0x%016x", node.Name, node.GUID)
		}
	}
}

// MayAdapt reports whether a switch's model can route adaptively, which its forwarding table does not show.
// These are NVIDIA's Switch-IB, Switch-IB 2 and Quantum families, whose subnet manager turns it on by default.
func (f *Fabric) MayAdapt(id topology.NodeID) bool {
	const nvidia, switchIB, switchIB2, quantumFamily = 0x2c9, 0xcb20, 0xcf08, 0xd2f0
	vendor := f.Details[id].Model >> 16
	device := f.Details[id].Model & 0xffff
	return vendor == nvidia && (device == switchIB || device == switchIB2 || device&^0xf == quantumFamily)
}
