package infiniband

import (
	"bytes"
	"strconv"

	"stride/internal/topology"
)

const (
	// noPort is a table's entry for a LID that the switch does not forward.
	noPort = 255
	// firstMulticastLID is one past the last LID of a port.
	firstMulticastLID = 0xc000
	// maxHops is the longest path that a subnet can have.
	maxHops = 64
	// maxEntries bounds the memory for tables, which have a slot for each LID up to their highest.
	maxEntries = 64 << 20
)

// tableHeading matches that of dump_fts, ibroute and opensm-lfts.dump, or else that of opensm.fdbs.
var tableHeading = pattern(`^(?:Unicast lids .*? guid|\w*dump_ucast_routes: Switch)`, `0x([0-9a-f]{1,16})\b`)

// table is a switch's linear forwarding table.
type table struct {
	guid uint64
	at   Place
	// ports and lines hold, for each LID, the port that it leaves by and the line that says so.
	ports []uint8
	lines []int32
}

func (r *reader) readHeading(match []string) error {
	r.table = &table{guid: hex(match[1]), at: r.at}
	r.multicast = false
	r.tables = append(r.tables, r.table)
	return nil
}

// readEntry reads "0x0001 005 ..." or "0x0001 : 005 : ...". There are millions, so it uses no pattern.
func (r *reader) readEntry(line []byte) error {
	if r.multicast {
		return nil
	}
	if r.table == nil {
		return r.at.Errorf("%.40q looks like an entry of a forwarding table, but no heading names its switch", line)
	}
	lidText, rest := cutWord(line[len("0x"):])
	portText, _ := cutWord(rest)
	if bytes.EqualFold(portText, []byte("UNREACHABLE")) {
		return nil
	}
	lid, lidErr := strconv.ParseUint(string(lidText), 16, 16)
	port, portErr := strconv.ParseUint(string(portText), 10, 8)
	if lidErr != nil || portErr != nil || lid >= firstMulticastLID {
		return r.at.Errorf(
			"%.40q is no entry of a forwarding table, which has a LID and a port, as in 0x0001 005",
			line,
		)
	}
	for len(r.table.ports) <= int(lid) {
		r.table.ports = append(r.table.ports, noPort)
		r.table.lines = append(r.table.lines, 0)
		r.entries++
	}
	if r.entries > maxEntries {
		return r.at.Errorf("the forwarding tables have more than the limit of %d million entries", maxEntries>>20)
	}
	r.table.ports[lid] = uint8(port)
	r.table.lines[lid] = int32(r.at.Line)
	return nil
}

// cutWord splits at the first run of blanks and colons.
func cutWord(text []byte) (word, rest []byte) {
	separates := func(b byte) bool { return b == ' ' || b == '\t' || b == ':' }
	end := 0
	for end < len(text) && !separates(text[end]) {
		end++
	}
	next := end
	for next < len(text) && separates(text[next]) {
		next++
	}
	return text[:end], text[next:]
}

func (f *Fabric) attachTables() error {
	for _, t := range f.tables {
		id, found := f.byGUID[t.guid]
		switch {
		case len(f.Nodes) == 0:
			return t.at.Errorf("forwarding tables need the cabling too; add a --topology with ibnetdiscover's output")
		case !found || !f.Nodes[id].IsSwitch():
			return t.at.Errorf("this is the table of switch 0x%016x, which ibnetdiscover's output lacks; "+
				"save both on one fabric at one time", t.guid)
		}
		f.Details[id].table = t
	}
	return nil
}

// outPort is the port by which a switch forwards a LID, or noPort.
func (f *Fabric) outPort(id topology.NodeID, lid uint16) int {
	t := f.Details[id].table
	if t == nil || lid == 0 || int(lid) >= len(t.ports) {
		return noPort
	}
	return int(t.ports[lid])
}

// Walk appends the links by which the tables lead from a switch to a host's port, its own cable last.
// It reports whether they get there.
func (f *Fabric) Walk(links []topology.Link, from, to topology.NodeID) ([]topology.Link, bool) {
	for range maxHops {
		link, cabled := f.Details[from].leaving[f.outPort(from, f.Nodes[to].LID)]
		if !cabled {
			break
		}
		links = append(links, link)
		from = f.To(link).Node
	}
	return links, from == to
}

// CheckTables finds an entry that leads a host's LID astray, which tables and cabling of one time do not have.
// An entry that is missing only leaves a path unknown.
func (f *Fabric) CheckTables() error {
	if len(f.tables) == 0 {
		return nil
	}
	for _, subnet := range f.subnets() {
		// passedBy holds the last walk to pass each switch. Those for one LID have rising numbers.
		passedBy := map[topology.NodeID]int{}
		walk := 0
		for _, host := range subnet.hosts {
			firstWalk := walk + 1
			for _, at := range subnet.switches {
				walk++
				for at != topology.NoNode && passedBy[at] < firstWalk {
					passedBy[at] = walk
					next, err := f.checkEntry(at, host, func(id topology.NodeID) bool { return passedBy[id] == walk })
					if err != nil {
						return err
					}
					at = next
				}
			}
		}
	}
	return nil
}

// checkEntry gives the next switch on the way to a host's port, or NoNode where the way ends well or is unknown.
func (f *Fabric) checkEntry(at, host topology.NodeID, passed func(topology.NodeID) bool) (topology.NodeID, error) {
	lid := f.Nodes[host].LID
	port := f.outPort(at, lid)
	if port == noPort {
		return topology.NoNode, nil
	}
	problem := "which has no cable"
	if link, cabled := f.Details[at].leaving[port]; cabled {
		switch next := f.To(link).Node; {
		case next == host:
			return topology.NoNode, nil
		case !f.Nodes[next].IsSwitch():
			problem = "which leads to " + f.Nodes[next].Name
		case passed(next):
			problem = "back to " + f.Nodes[next].Name + " in a loop"
		default:
			return next, nil
		}
	}
	t := f.Details[at].table
	return topology.NoNode, Place{File: t.at.File, Line: int(t.lines[lid])}.Errorf(
		"%s sends LID %d (%s) out of port %d, %s; save the cabling and the tables at one time",
		f.Nodes[at].Name, lid, f.Nodes[host].Name, port, problem)
}

// subnet is the nodes among which a LID is unique. Only switches with a table are listed.
type subnet struct{ switches, hosts []topology.NodeID }

func (f *Fabric) subnets() (all []subnet) {
	seen := make([]bool, len(f.Nodes))
	for start := range f.Nodes {
		if seen[start] {
			continue
		}
		seen[start] = true
		var s subnet
		for queue := []topology.NodeID{topology.NodeID(start)}; len(queue) > 0; queue = queue[1:] {
			id := queue[0]
			if !f.Nodes[id].IsSwitch() {
				s.hosts = append(s.hosts, id)
			} else if f.Details[id].table != nil {
				s.switches = append(s.switches, id)
			}
			for _, link := range f.Leaving(id) {
				if next := f.To(link).Node; !seen[next] {
					seen[next] = true
					queue = append(queue, next)
				}
			}
		}
		all = append(all, s)
	}
	return all
}
