package infiniband

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

func pattern(parts ...string) *regexp.Regexp {
	return regexp.MustCompile(`(?i)` + strings.Join(parts, `\s*`))
}

const (
	portGUID     = `(?:\((?:0x)?([0-9a-f]{1,16})\))?`
	externalPort = `(?:\[ext \d+\])?`
	reportedPort = `(SW|CA|RT)\s+(\d{1,5})\s+(\d{1,3})\s+0x([0-9a-f]{1,16})`
	listedPort   = `\{ (SW|CA|Rt)\S* Ports:\w+ SystemGUID:\w+ NodeGUID:(\w{16}) PortGUID:(\w{16}) ` +
		`VenID:(\w{1,8}) DevID:(\w{1,4})\w* Rev:\w+ \{(.*?)\} LID:(\w{4}) PN:(\w{2}) \}`
)

var (
	// Switch 8 "S-0000000000200001" # "leaf2" base port 0 lid 10 lmc 0
	nodeLine = pattern(`^(Switch|Ca|Hca|Rt)\s+(\d{1,3})`, `"([^"]+)"`, `(?:#(.*))?$`)
	// [1] "H-02ca1c0000050000"[1](2ca1c0000050001) # "node5 mlx5_0" lid 6 4xHDR
	cableLine = pattern(`^\[(\d{1,3})\]`, externalPort, portGUID, `"([^"]+)"`, `\[(\d{1,3})\]`, externalPort, portGUID,
		`(?:\w=\d+\s*)*(?:#(.*))?$`)
	settingLine = pattern(
		`^(vendid|devid|sysimgguid|switchguid|caguid|rtguid|hcaguid)`,
		`=`,
		`(?:0x)?([0-9a-f]{1,16})\b`,
	)
	// SW 10 6 0x0000000000200001 4x HDR - SW 12 2 0x0000000000200003 ( 'leaf2' - 'spine2' )
	reportLine = pattern(
		`^`+reportedPort+`\s+(\S+)\s+(\S+)`,
		`(?:-`,
		reportedPort,
		`\(`,
		`'(.*)' - '(.*)'`,
		`\)|'.*')$`,
	)
	// A line of opensm-subnet.lst has both ends in braces, and then PHY=4x LOG=ACT SPD=50.
	listLine = pattern(`^`+listedPort, listedPort, `PHY=(\S+) LOG=\S+ SPD=(\S+)`)

	lidWords      = pattern(`\blid (\d{1,5})\b`)
	rateWord      = pattern(`\b(\d{1,2})x(\w*)`)
	guidInID      = pattern(`^[SHR]-([0-9a-f]{16})$`)
	declaration   = pattern(`^#`, `adaptive[ _-]routing`, `[:=]?`, `(on|off)$`)
	firstOfItsOwn = regexp.MustCompile(`(?im)^[ \t]*(?:(?:Switch|Ca|Hca)\s+\d+\s*"|(?:SW|CA)\s+\d+\s+\d+\s+0x|` +
		`\{ (?:SW|CA)\S* Ports:|Unicast lids |\w*dump_ucast_routes:|#\s*adaptive[ _-]routing\W*(?:on|off)\s*$)`)
	// aside matches the tools' headings and warnings, and the prompts of a copied terminal.
	aside = pattern(`^(?:#|Chassis \d|Hostname:|Non-Chassis|ibwarn:|\S+\.c:\d+;|Lid\b|Port\s+Info|PLFT_NUM|` +
		`\d+ (?:valid )?m?lids dumped)|\b(?:ibnetdiscover|dump_l?fts|ibroute)\b`)
)

// Recognizes reports whether a text's first lines hold something that Read takes.
func Recognizes(head []byte) bool { return firstOfItsOwn.Match(head) }

// reader is the state between the lines of one file.
type reader struct {
	*Fabric
	at Place
	// begun is set by the first line that means something. Whatever is above it is a title.
	begun bool
	// vendor, device and guid come before the record that they describe.
	vendor, device, guid uint64
	// record is the node whose cables follow, and ports how many ports it has.
	record port
	ports  int
	// table is the one whose entries follow. Those of a multicast table are skipped.
	table     *table
	multicast bool
}

// Read adds a text that holds the output of ibnetdiscover, with or without -p, opensm's list of the
// subnet, forwarding tables, or several of those. Errors call it name.
func (f *Fabric) Read(name string, text []byte) error {
	r := reader{Fabric: f, at: Place{File: name}}
	for line := range bytes.Lines(text) {
		r.at.Line++
		line = bytes.TrimSpace(line)
		var err error
		if isEntry := len(line) > 2 && line[0] == '0' && (line[1] == 'x' || line[1] == 'X'); isEntry {
			err = r.readEntry(line)
		} else if len(line) > 0 {
			err = r.readLine(string(line))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

var lineKinds = []struct {
	pattern *regexp.Regexp
	read    func(*reader, []string) error
}{
	{cableLine, (*reader).readCable},
	{settingLine, (*reader).readSetting},
	{nodeLine, (*reader).readNode},
	{reportLine, (*reader).readReport},
	{listLine, (*reader).readList},
	{tableHeading, (*reader).readHeading},
	{declaration, (*reader).readDeclaration},
}

func (r *reader) readLine(line string) error {
	for _, kind := range lineKinds {
		if match := kind.pattern.FindStringSubmatch(line); match != nil {
			r.begun = true
			return kind.read(r, match)
		}
	}
	if strings.HasPrefix(line, "Multicast mlids") {
		r.multicast = true
	}
	if !r.begun || r.multicast || aside.MatchString(line) {
		return nil
	}
	return r.at.Errorf("%.80q is no line of ibnetdiscover's output or of a forwarding table", line)
}

// hex and decimal read what a pattern has matched, and give 0 for a part that the line lacks.
func hex(digits string) uint64 {
	value, _ := strconv.ParseUint(digits, 16, 64)
	return value
}

func decimal(digits string) int {
	value, _ := strconv.Atoi(digits)
	return value
}

func (r *reader) readDeclaration(match []string) error {
	r.Adaptive = new(strings.EqualFold(match[1], "on"))
	return nil
}

func (r *reader) readSetting(match []string) error {
	switch strings.ToLower(match[1]) {
	case "vendid":
		r.vendor = hex(match[2])
	case "devid":
		r.device = hex(match[2])
	case "sysimgguid":
	default:
		r.guid = hex(match[2])
	}
	return nil
}

// identify reads a node's ID. One that holds no GUID is a name, as in ibsim's files.
func identify(id string) port {
	match := guidInID.FindStringSubmatch(id)
	if match == nil {
		return port{id: id, description: id}
	}
	p := port{id: strings.ToUpper(id[:2]) + strings.ToLower(id[2:]), nodeGUID: hex(match[1])}
	p.isSwitch = p.id[0] == 'S'
	return p
}

// splitComment gives what is before, inside and after a comment's quotes. A description may hold quotes itself.
func splitComment(comment string) (before, quoted, after string) {
	first := strings.Index(comment, `"`)
	last := strings.LastIndex(comment, `"`)
	if first == last {
		return "", "", comment
	}
	return comment[:first], comment[first+1 : last], comment[last+1:]
}

func lidIn(text string) uint16 {
	if match := lidWords.FindStringSubmatch(text); match != nil {
		return uint16(decimal(match[1]))
	}
	return 0
}

func (r *reader) readNode(match []string) error {
	_, description, after := splitComment(match[4])
	r.record = identify(match[3])
	r.record.isSwitch = strings.EqualFold(match[1], "Switch")
	r.record.nodeGUID = cmp.Or(r.record.nodeGUID, r.guid)
	r.record.description = cmp.Or(description, r.record.description)
	r.record.model = r.vendor<<16 | r.device
	r.ports = decimal(match[2])
	r.described[r.record.id] = true
	r.vendor = 0
	r.device = 0
	r.guid = 0
	r.multicast = false
	if r.record.isSwitch {
		r.record.guid = r.record.nodeGUID
		r.record.lid = lidIn(after)
		r.node(r.record, r.at)
	}
	return nil
}

func (r *reader) readCable(match []string) error {
	if r.record.id == "" {
		return r.at.Errorf("this cable comes before any Switch or Ca line")
	}
	before, description, after := splitComment(match[6])
	own := r.record
	own.number = decimal(match[1])
	if own.number > r.ports {
		return r.at.Errorf("%q has %d ports, and so no port %d", cmp.Or(own.description, own.id), r.ports, own.number)
	}
	if !own.isSwitch {
		own.guid = hex(match[2])
		own.lid = lidIn(before)
	}
	peer := identify(match[3])
	r.mentions = append(r.mentions, mention{id: peer.id, at: r.at})
	if peer.nodeGUID == 0 {
		// Only its own record says what it is. If that is still to come, the cable is added from there.
		if !r.described[peer.id] {
			return nil
		}
		_, peer.isSwitch = r.byID[peer.id]
	}
	peer.number = decimal(match[4])
	peer.description = cmp.Or(description, peer.description)
	peer.lid = lidIn(after)
	peer.guid = hex(match[5])
	if peer.isSwitch {
		peer.guid = peer.nodeGUID
	}
	var rate Rate
	if words := rateWord.FindStringSubmatch(after); words != nil {
		rate = newRate(words[1], words[2])
	}
	return r.addCable(own, peer, rate, r.at)
}

func (r *reader) readReport(match []string) error {
	if isUncabled := match[7] == ""; isUncabled {
		return nil
	}
	end := func(fields []string, description string) port {
		return port{
			isSwitch: strings.EqualFold(fields[0], "SW"), lid: uint16(decimal(fields[1])),
			number: decimal(fields[2]), guid: hex(fields[3]), description: description,
		}.withSwitchID()
	}
	return r.addCable(end(match[1:5], match[11]), end(match[7:11], match[12]), newRate(match[5], match[6]), r.at)
}

func (r *reader) readList(match []string) error {
	end := func(fields []string) port {
		return port{
			isSwitch: strings.EqualFold(fields[0], "SW"), nodeGUID: hex(fields[1]), guid: hex(fields[2]),
			model: hex(fields[3])<<16 | hex(fields[4]), description: fields[5],
			lid: uint16(hex(fields[6])), number: int(hex(fields[7])),
		}.withSwitchID()
	}
	return r.addCable(end(match[1:9]), end(match[9:17]), newRate(match[17], match[18]), r.at)
}

// withSwitchID gives a switch the ID that ibnetdiscover's records have for it.
func (p port) withSwitchID() port {
	if p.isSwitch {
		p.id = fmt.Sprintf("S-%016x", p.guid)
	}
	return p
}
