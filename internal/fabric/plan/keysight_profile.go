package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"stride/internal/fabric/pattern"
	"stride/internal/spec"
	"stride/internal/textfile/tree"
)

// profile is a Keysight test profile, worked out to its flows. Its ranks are the plan's hosts.
type profile struct {
	Expectation
	name, kind string
	points     []Point
	qps        map[pattern.Flow][]QP
	pacing     map[int]Pacing
}

// Expectation is what a Keysight profile would set on its ports, which stride only checks.
type Expectation struct {
	DCQCN bool
	// StatesDCQCN is false where the profile leaves DCQCN at its default.
	StatesDCQCN bool
	// MTU is the RDMA MTU, or 0.
	MTU int
	// TrafficClasses holds those that each of the plan's hosts sends in.
	TrafficClasses map[int][]int
}

// Expects gives a job's expectation, if it comes from a Keysight plan.
func (j *Job) Expects() (Expectation, bool) {
	if j.profile == nil {
		return Expectation{}, false
	}
	return j.profile.Expectation, true
}

func (p *profile) workload(s spec.Spec, places []int) Workload {
	return Workload{
		Name:    p.name,
		Pattern: p.kind,
		Spec:    s,
		Ranks:   places,
		Points:  p.points,
		QPs:     p.qps,
		Pacing:  p.pacing,
		MTU:     p.MTU,
	}
}

func (r *keysightReader) readProfile(node *tree.Node, over spec.Spec) Job {
	older := []string{"burst", "send_pfc", "ecn_capable"}
	current := []string{
		"name", "typeOfTest", "start", "end", "step", "tos", "enableDcqcn", "ethernet_mtu", "queue_pairs_per_flow",
		"bufferSize", "hosts", "skip_flows", "restrict_flows", "startDelay", "portTransmit",
	}
	fields := r.fields(node, slices.Concat(older, current)...)
	r.ignore(olderPath, fields, older...)
	p := &profile{name: r.name(r.required(node, fields, "name")), kind: spec.AllToAll, pacing: map[int]Pacing{}}
	namedIncast := r.choice(fields["typeOfTest"], "all_to_all", "incast") == "incast"
	impliedIncast := r.anyWithoutList || fields["typeOfTest"] == nil && r.anyWithRole
	if namedIncast || impliedIncast {
		p.kind = spec.Incast
	}
	if hosts := r.hostList(fields["hosts"]); len(hosts) > 0 && len(hosts) < len(r.Hosts) {
		r.note("%s: hosts does not filter flows, here or on Keysight's generator; use restrict_flows", p.name)
	}
	p.DCQCN = r.flag(fields["enableDcqcn"], true)
	p.MTU = r.rdmaMTU(fields["ethernet_mtu"])
	p.StatesDCQCN = fields["enableDcqcn"] != nil
	r.readPacing(p, fields)

	perFlow := int(r.number(fields["queue_pairs_per_flow"], 0, maxQPsPerFlow, 0))
	if spec.QPs.In(over) {
		perFlow = spec.QPs.Of(over)
	}
	flows := r.chooseFlows(node, fields)
	tos := int(r.number(fields["tos"], 0, maxTOS, defaultTOS))
	r.makeQPs(p, node, flows, perFlow, tos, over)
	if perFlow == 0 {
		r.ignore("it counts only where queue_pairs_per_flow is above 0", fields, "bufferSize")
	} else if slices.ContainsFunc(flows, func(e endpoint) bool { return e.numbers != nil }) {
		r.note("%s: with %d QPs per flow, the endpoints' lists of QPs, ports and DSCPs are not applied",
			p.name, perFlow)
	}

	sizes := spec.PatternSize.Of(over)
	if sizes == nil {
		sizes = r.sizes(node, fields)
	}
	if r.Checks.PFCIncast && p.kind == spec.Incast && len(sizes) > 1 {
		r.note("%s: with pfc_incast, only the first size runs", p.name)
		sizes = sizes[:1]
	}
	messageBytes := r.bufferBytes(fields["bufferSize"])
	if spec.MessageSize.In(over) {
		messageBytes = spec.MessageSize.Of(over)
	} else if perFlow == 0 {
		messageBytes = 0
	}
	if !r.afford(node, len(sizes)) {
		return Job{}
	}
	r.addPoints(p, node, flows, sizes, messageBytes)

	s := spec.Count.Set(spec.Spec{}, 1)
	s = spec.Pattern.Set(s, p.kind)
	s = spec.PatternSize.Set(s, sizes).Merge(over)
	r.err = cmp.Or(r.err, Writes(s).Validate())
	return Job{Name: p.name, Spec: s, profile: p, node: node}
}

// addPoints gives each flow one host's share of each size. With a messageBytes of 0, the share decides its messages.
func (r *keysightReader) addPoints(p *profile, node *tree.Node, flows []endpoint, sizes []uint64, messageBytes uint64) {
	shape := pattern.Shape{Name: pattern.Listed, Ranks: len(r.Hosts)}
	for _, e := range flows {
		shape.Flows = append(shape.Flows, e.Flow)
	}
	fewestQPs := p.fewestQPs()
	longest := p.longestMessage()
	for _, size := range sizes {
		shape.Size = size / uint64(len(r.Hosts))
		if shape.Size == 0 {
			r.fail(node, "%d bytes cannot be shared among %d hosts", size, len(r.Hosts))
		}
		message := cmp.Or(messageBytes, wholeMessage(shape.Size))
		p.points = append(p.points, Point{
			Shape:        shape,
			Size:         size,
			Buffer:       shape.Size * uint64(len(r.Hosts)),
			MessageBytes: min(message, longest, pattern.Part(shape.Size, 0, fewestQPs)),
		})
	}
}

func (r *keysightReader) sizes(node *tree.Node, fields map[string]*tree.Node) []uint64 {
	start := r.number(fields["start"], 1, spec.MaxCollectiveBytes, defaultSize)
	end := r.number(fields["end"], 1, spec.MaxCollectiveBytes, defaultSize)
	step := r.number(fields["step"], 0, spec.MaxCollectiveBytes, defaultSizeStep)
	if step < 2 {
		r.fail(fields["step"], "it multiplies the size, so %d would never reach the end; use 2 or more", step)
		return nil
	}
	if start > end {
		r.fail(node, "start (%d) is above end (%d); each is %d unless given", start, end, defaultSize)
	}
	sizes := []uint64{start}
	for size := start; size <= end/step; {
		size *= step
		sizes = append(sizes, size)
	}
	return sizes
}

// wholeMessage is the largest of 128 MiB down to 1 MiB that divides a share, or else the share.
func wholeMessage(share uint64) uint64 {
	for message := uint64(128 << 20); message >= 1<<20; message /= 2 {
		if share%message == 0 {
			return message
		}
	}
	return share
}

// fewestQPs is that of any flow. A message stays within one QP's part of the share.
func (p *profile) fewestQPs() int {
	fewest := maxListed
	for _, qps := range p.qps {
		fewest = min(fewest, len(qps))
	}
	return fewest
}

// longestMessage is small enough to be paced, where any host is.
func (p *profile) longestMessage() uint64 {
	const longestPaced = 1 << 20
	for _, pacing := range p.pacing {
		if pacing.Percent > 0 {
			return longestPaced
		}
	}
	return spec.MaxFabricMessage
}

// bufferBytes reads bufferSize as Keysight's script does: the number of digits picks the unit.
func (r *keysightReader) bufferBytes(node *tree.Node) uint64 {
	value := r.number(node, 1, maxBufferSize, defaultBufferSize)
	switch {
	case node != nil && hasUnit(node.Text):
		return value
	case value >= 1_000_000:
		return value << 20
	case value >= 100:
		return value << 10
	}
	return value
}

func hasUnit(number string) bool {
	endsInLetter := strings.TrimRightFunc(number, unicode.IsLetter) != number
	return endsInLetter && !strings.HasPrefix(number, "0x")
}

// rdmaMTU is the largest RDMA MTU whose packets fit an Ethernet MTU, or 0 where the plan gives none.
func (r *keysightReader) rdmaMTU(node *tree.Node) int {
	if node == nil {
		return 0
	}
	const (
		smallest, largest = 256, 4096
		// The bytes that Keysight's script allows for headers.
		ipv4Overhead, ipv6Overhead = 78, 98
	)
	overhead := ipv4Overhead
	if r.Hosts[0].Address.Addr().Is6() {
		overhead = ipv6Overhead
	}
	ethernet := int(r.number(node, uint64(smallest+overhead+1), maxEthernetMTU, defaultEthernetMTU))
	mtu := largest
	for mtu+overhead >= ethernet {
		mtu /= 2
	}
	return mtu
}

func (r *keysightReader) chooseFlows(node *tree.Node, fields map[string]*tree.Node) []endpoint {
	skipped := r.groups(fields["skip_flows"])
	kept := r.groups(fields["restrict_flows"])
	const lookUpsPerItem = 16 // a look-up costs far less than an item that is kept
	if !r.afford(node, len(r.endpoints)*(len(skipped)+len(kept))/lookUpsPerItem) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.endpoints), func(e endpoint) bool {
		inside := func(group map[int]bool) bool { return group[e.From] && group[e.To] }
		return slices.ContainsFunc(skipped, inside) || kept != nil && !slices.ContainsFunc(kept, inside)
	})
}

// groups reads lists of hosts, less the empty ones. A plain list of hosts is one group.
func (r *keysightReader) groups(node *tree.Node) []map[int]bool {
	items := node.Items()
	if len(items) > 0 && items[0].Kind == tree.Scalar {
		items = []*tree.Node{node}
	}
	var groups []map[int]bool
	for _, item := range items {
		if group := r.hostList(item); len(group) > 0 {
			groups = append(groups, group)
		}
	}
	return groups
}

// makeQPs gives each flow its QPs. A DSCP takes the place of the upper six bits of tos, and a
// traffic class on the command line the place of both.
func (r *keysightReader) makeQPs(p *profile, node *tree.Node, flows []endpoint, perFlow, tos int, over spec.Spec) {
	p.qps = map[pattern.Flow][]QP{}
	p.TrafficClasses = map[int][]int{}
	count := 0
	for _, e := range flows {
		count += cmp.Or(perFlow, len(e.numbers))
	}
	if !r.afford(node, count) {
		return
	}
	next := firstQPNumber
	ecnBits := tos & 3
	for _, e := range flows {
		qps := make([]QP, max(1, perFlow))
		if perFlow == 0 && e.numbers != nil {
			qps = make([]QP, len(e.numbers))
		}
		for i := range qps {
			qp := &qps[i]
			if perFlow > 0 {
				qp.Number = next
				next++
			} else if e.numbers != nil {
				qp.Number = e.numbers[i]
			}
			qp.AskedPort, _ = e.ports.of(i, perFlow == 0)
			dscp, given := e.dscp.of(i, perFlow == 0)
			flagged := spec.DSCP.Of(over)
			switch {
			case spec.TrafficClass.In(over):
				qp.TrafficClass = spec.TrafficClass.Of(over)
			case flagged != nil:
				qp.TrafficClass = flagged[i%len(flagged)]<<2 | ecnBits
			case given:
				qp.TrafficClass = dscp<<2 | ecnBits
			default:
				qp.TrafficClass = tos
			}
			if !slices.Contains(p.TrafficClasses[e.From], qp.TrafficClass) {
				p.TrafficClasses[e.From] = append(p.TrafficClasses[e.From], qp.TrafficClass)
			}
		}
		p.qps[e.Flow] = qps
	}
	if err := p.choosePorts(flows); err != nil {
		r.fail(node, "%v", err)
	}
}

// choosePorts keeps the ports that a flow label can give, and moves each other one to a free one of those.
func (p *profile) choosePorts(flows []endpoint) error {
	const lowest, span = 49152, 16384
	used := map[int]int{0: 0} // by the port asked for; 0 leaves the choice to the NIC
	var taken [span]bool
	// Ports that can stay go first, so that no moved port takes their place.
	for _, moving := range []bool{false, true} {
		for _, e := range flows {
			for i, qp := range p.qps[e.Flow] {
				_, known := used[qp.AskedPort]
				mustMove := qp.AskedPort < lowest
				if !known && mustMove == moving {
					if len(used) > span {
						return fmt.Errorf("more UDP source ports than the %d that verbs can choose among", span)
					}
					offset := qp.AskedPort % span
					for taken[offset] {
						offset = (offset + 1) % span
					}
					used[qp.AskedPort] = lowest + offset
					taken[offset] = true
				}
				p.qps[e.Flow][i].UDPPort = used[qp.AskedPort]
			}
		}
	}
	return nil
}

func (r *keysightReader) readPacing(p *profile, fields map[string]*tree.Node) {
	for _, node := range fields["startDelay"].Items() {
		entry := r.fields(node, "host", "txCtrlParam", "delayUnit", "delayValue")
		r.ignore("a start delay holds however the port is paced", entry, "txCtrlParam")
		host := r.host(r.required(node, entry, "host"))
		pacing := p.pacing[host]
		pacing.Delay = r.period(r.required(node, entry, "delayValue"), r.required(node, entry, "delayUnit"))
		p.pacing[host] = pacing
	}
	for _, node := range fields["portTransmit"].Items() {
		const percent, value, units = "targetLineRateInPercent", "interBatchPeriodValue", "interBatchPeriodUnits"
		entry := r.fields(node, "host", "txCtrlParam", percent, value, units)
		host := r.host(r.required(node, entry, "host"))
		pacing := p.pacing[host]
		modes := []string{"targetLineRate", "interBatchPeriod"}
		if entry[percent] == nil {
			slices.Reverse(modes)
		}
		if r.choice(entry["txCtrlParam"], modes...) == "interBatchPeriod" {
			pacing.Gap = r.period(r.required(node, entry, value), r.required(node, entry, units))
			r.ignore("txCtrlParam picks the other way of pacing", entry, percent)
		} else {
			pacing.Percent = r.decimal(r.required(node, entry, percent), 0.0001, 100)
			pacing.LineGbps = r.Hosts[host].LinkGbps
			r.ignore("txCtrlParam picks the other way of pacing", entry, value, units)
		}
		p.pacing[host] = pacing
	}
}

func (r *keysightReader) decimal(node *tree.Node, low, high float64) float64 {
	value, err := strconv.ParseFloat(strings.TrimSpace(strings.TrimSuffix(r.text(node), "%")), 64)
	inRange := value >= low && value <= high // false for NaN too
	if err != nil || !inRange {
		r.fail(node, "%.40q is not a number from %g to %g", node.Text, low, high)
	}
	return value
}

var timeUnits = map[string]time.Duration{
	"nanoseconds":  time.Nanosecond,
	"microseconds": time.Microsecond,
	"milliseconds": time.Millisecond,
	"seconds":      time.Second,
}

// period reads a time of up to an hour.
func (r *keysightReader) period(value, unit *tree.Node) time.Duration {
	scale := timeUnits[r.choice(unit, "nanoseconds", "microseconds", "milliseconds", "seconds")]
	return time.Duration(r.decimal(value, 0, float64(time.Hour/scale)) * float64(scale))
}
