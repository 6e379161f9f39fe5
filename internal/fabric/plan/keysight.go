package plan

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"stride/internal/spec"
	"stride/internal/textfile/tree"
)

// Keysight is what a RoCEv2 plan for Keysight's traffic generator holds besides its tests.
type Keysight struct {
	Hosts  []Host
	Checks Prechecks
	// Notes says which keys were not applied as written, and why.
	Notes []Note

	hostsNode *tree.Node
	// numbers finds a host by its name in lower case.
	numbers   map[string]int
	endpoints []endpoint
	// listed names the profiles that run unless others are picked.
	listed []string
}

// Prechecks says which checks a plan enables. Reaching the hosts is always checked.
type Prechecks struct{ Link, Address, Gateway, PingMesh, PFCIncast bool }

// Host is a host of a plan, and what is expected of the port that stands for it.
type Host struct {
	Name    string
	Address netip.Prefix
	Gateway netip.Addr
	// LinkGbps is 0, and PFCPriority negative, where no layer-1 profile covers the host.
	LinkGbps    float64
	PFCPriority int
}

// Note is a remark on a plan. A suspect one may be a mistake.
type Note struct {
	Text    string
	Suspect bool
}

// keysightReader keeps the first mistake, so that reading need not stop at each value.
type keysightReader struct {
	*Keysight
	err    error
	extent extent
	// anyWithoutList is set where a host has no rocev2 key, and anyWithRole where one has an incast key.
	anyWithoutList, anyWithRole bool
	// unapplied gives the keys that each reason covers, and reasons their order.
	unapplied map[string][]string
	reasons   []string
}

// Why a key is not applied.
const (
	generatorOnly = "they concern Keysight's chassis, which stride never contacts"
	neverChanged  = "stride does not change or check how a link is negotiated"
	olderPath     = "they belong to an older format, which Keysight's script no longer reads"
)

// What Keysight's script takes where a plan is silent.
const (
	defaultLinkGbps    = 400.0
	defaultPFCPriority = 2
	defaultTOS         = 225
	defaultSize        = 1 << 30
	defaultSizeStep    = 2
	defaultBufferSize  = 131072
	defaultEthernetMTU = 1500
	firstQPNumber      = 101
)

// The largest values that a plan may give.
const (
	maxLinkGbps    = 6400
	maxPFCPriority = 7
	maxTOS         = 255
	maxDSCP        = 63
	maxUDPPort     = 65535
	maxEthernetMTU = 65535
	maxQPNumber    = 1<<24 - 1
	maxQPsPerFlow  = 1024
	maxBufferSize  = 1 << 40
)

func readKeysight(root *tree.Node, over spec.Spec) (*Plan, error) {
	r := &keysightReader{Keysight: &Keysight{numbers: map[string]int{}}, unapplied: map[string][]string{}}
	fields := r.fields(root, "prechecks", "chassis", "hosts", "layer1_profiles", "test_profiles", "tests")
	r.ignore(generatorOnly, fields, "chassis")
	r.hostsNode = fields["hosts"]
	if len(r.hostsNode.Items()) < 2 || len(r.hostsNode.Items()) > spec.MaxHosts {
		return nil, root.Errorf(`a Keysight plan needs "hosts:", with 2 to %d of them`, spec.MaxHosts)
	}
	traffic := r.readPrechecks(fields["prechecks"])
	r.readHosts()
	for _, node := range fields["layer1_profiles"].Items() {
		if r.afford(node, len(r.Hosts)) {
			r.readLayer1(node)
		}
	}
	for _, option := range over.Only(spec.Fabric).Options() {
		if option != spec.PatternSize.Option && option != spec.MessageSize.Option {
			return nil, option.Errorf("does not apply to a Keysight plan, which lists its own flows")
		}
	}
	plan := newPlan()
	plan.Keysight = r.Keysight
	plan.Tests = r.readProfiles(fields["test_profiles"], over)
	listed := r.readTests(fields["tests"], plan.Tests)
	switch {
	case listed == nil:
		r.note("the plan lists no tests, so it sends no traffic unless --test picks a profile")
	case r.endpoints == nil:
		r.note("the plan's tests do not run, since no host has a rocev2 list")
	case !traffic:
		text := "the plan's tests do not run, since its prechecks lack apply_rocev2_traffic: true; " +
			"--test picks one all the same"
		forgotten := fields["prechecks"].Get("apply_rocev2_traffic") == nil
		r.Notes = append(r.Notes, Note{Text: text, Suspect: forgotten})
	default:
		r.listed = listed
	}
	for _, reason := range r.reasons {
		r.note("%s not applied: %s", strings.Join(r.unapplied[reason], ", "), reason)
	}
	return plan, r.err
}

func (r *keysightReader) readProfiles(list *tree.Node, over spec.Spec) (tests []Test) {
	taken := map[string]bool{}
	for _, node := range list.Items() {
		if !r.afford(node, len(r.endpoints)) {
			break
		}
		job := r.readProfile(node, over)
		if taken[strings.ToLower(job.Name)] || len(tests) == maxTests {
			r.fail(node, "%.60q is a second profile of that name, or past the limit of %d", job.Name, maxTests)
		}
		taken[strings.ToLower(job.Name)] = true
		tests = append(tests, Test{Name: job.Name, Jobs: []Job{job}})
	}
	return tests
}

// readTests gives the names of the profiles that the plan runs, in order.
func (r *keysightReader) readTests(list *tree.Node, profiles []Test) (listed []string) {
	var names []string
	known := map[string]bool{}
	for _, profile := range profiles {
		names = append(names, profile.Name)
		known[strings.ToLower(profile.Name)] = true
	}
	if len(list.Items()) > maxTests {
		r.fail(list, "the plan has more tests than the limit of %d", maxTests)
	}
	for _, node := range list.Items() {
		if r.err != nil {
			break
		}
		if node.Kind == tree.Map {
			node = r.required(node, r.fields(node, "profile_name"), "profile_name")
		}
		name := r.text(node)
		if !known[strings.ToLower(name)] {
			r.fail(node, "there is no test profile %.60q%s", name, nearest(name, names))
		}
		listed = append(listed, name)
	}
	return listed
}

func (k *Keysight) names() []string {
	names := make([]string, len(k.Hosts))
	for i, host := range k.Hosts {
		names[i] = host.Name
	}
	return names
}

func (r *keysightReader) readPrechecks(node *tree.Node) (traffic bool) {
	fields := r.fields(node, "license_check", "check_connectivity", "setup_ports", "setup_layer1", "check_link_state",
		"configure_interfaces", "arp_gateways", "ping_mesh", "apply_rocev2_traffic", "pfc_incast")
	r.ignore(generatorOnly, fields, "license_check", "setup_ports")
	r.ignore(neverChanged, fields, "setup_layer1")
	if !r.flag(fields["check_connectivity"], true) {
		r.note("check_connectivity is false, but no test can run on a host that is not reached")
	}
	r.Checks = Prechecks{
		Link:      r.flag(fields["check_link_state"], false),
		Address:   r.flag(fields["configure_interfaces"], false),
		Gateway:   r.flag(fields["arp_gateways"], false),
		PingMesh:  r.flag(fields["ping_mesh"], false),
		PFCIncast: r.flag(fields["pfc_incast"], false),
	}
	// Within a block of prechecks, a stage that is not named is off.
	return r.flag(fields["apply_rocev2_traffic"], node == nil)
}

func (r *keysightReader) readLayer1(node *tree.Node) {
	negotiation := []string{"auto_negotiate", "link_training", "rs_fec", "ieee_defaults", "tx_clock_adjust_ppm"}
	fields := r.fields(node, append(negotiation, "name", "hosts", "link_speed", "flow_control")...)
	r.ignore(neverChanged, fields, negotiation...)
	gbps := defaultLinkGbps
	if speed := fields["link_speed"]; speed != nil {
		var err error
		digits := strings.TrimSuffix(strings.TrimPrefix(strings.ToUpper(r.text(speed)), "SPEED_"), "G")
		gbps, err = strconv.ParseFloat(digits, 64)
		inRange := gbps >= 1 && gbps <= maxLinkGbps // false for NaN too
		if err != nil || !inRange {
			r.fail(speed, "%.40q is not a speed such as SPEED_400G", speed.Text)
		}
	}
	flowControl := r.fields(fields["flow_control"], "ieee_802_1qbb")
	pfc := r.fields(flowControl["ieee_802_1qbb"], "pfc_class_1")
	priority := int(r.number(pfc["pfc_class_1"], 0, maxPFCPriority, defaultPFCPriority))
	covered := r.hostList(fields["hosts"])
	for i := range r.Hosts {
		if len(covered) == 0 || covered[i] {
			r.Hosts[i].LinkGbps = gbps
			r.Hosts[i].PFCPriority = priority
		}
	}
}

func (r *keysightReader) fail(node *tree.Node, format string, args ...any) {
	if r.err == nil {
		r.err = node.Errorf(format, args...)
	}
}

// afford counts work against the plan's bound, and reports whether reading may go on.
func (r *keysightReader) afford(node *tree.Node, count int) bool {
	r.err = cmp.Or(r.err, r.extent.addListed(node, count))
	return r.err == nil
}

// name reads the name of a host or a profile.
func (r *keysightReader) name(node *tree.Node) string {
	name := r.text(node)
	r.err = cmp.Or(r.err, checkName(node, name))
	return name[:min(len(name), maxNameBytes)]
}

func (r *keysightReader) note(format string, args ...any) {
	r.Notes = append(r.Notes, Note{Text: fmt.Sprintf(format, args...)})
}

// ignore notes that those of the keys that are present have no effect.
func (r *keysightReader) ignore(reason string, fields map[string]*tree.Node, keys ...string) {
	for _, key := range keys {
		if fields[key] == nil || slices.Contains(r.unapplied[reason], key) {
			continue
		}
		if r.unapplied[reason] == nil {
			r.reasons = append(r.reasons, reason)
		}
		r.unapplied[reason] = append(r.unapplied[reason], key)
	}
}

// fields is Node.Fields, less empty values. An unknown key is only noted, since Keysight's script accepts it.
func (r *keysightReader) fields(node *tree.Node, valid ...string) map[string]*tree.Node {
	const mostNotes = 100
	if node == nil {
		return nil
	}
	known := *node
	if node.Kind == tree.Map {
		known.Children = slices.DeleteFunc(slices.Clone(node.Children), func(child *tree.Node) bool {
			unknown := !slices.ContainsFunc(valid, func(key string) bool { return tree.SameKey(key, child.Key) })
			if unknown && len(r.Notes) >= mostNotes {
				r.fail(child, "one of over %d unknown keys; is this a RoCEv2 plan?", mostNotes)
			} else if unknown {
				r.Notes = append(r.Notes, Note{Text: child.Unknown(valid).Error(), Suspect: true})
			}
			return unknown
		})
	}
	fields, err := known.Fields(valid...)
	r.err = cmp.Or(r.err, err)
	maps.DeleteFunc(fields, func(_ string, field *tree.Node) bool { return field.Kind == tree.Null })
	return fields
}

// required returns a field, or after a failure an empty stand-in.
func (r *keysightReader) required(parent *tree.Node, fields map[string]*tree.Node, key string) *tree.Node {
	if fields[key] == nil {
		r.fail(parent, "this entry needs %q", key)
		return &tree.Node{Kind: tree.Scalar}
	}
	return fields[key]
}

func (r *keysightReader) text(node *tree.Node) string {
	text, err := node.Value()
	r.err = cmp.Or(r.err, err)
	return text
}

func (r *keysightReader) number(node *tree.Node, low, high, fallback uint64) uint64 {
	if node == nil {
		return fallback
	}
	value, err := spec.ParseBytes(r.text(node))
	if err != nil || value < low || value > high {
		r.fail(node, "%.40q is not a whole number from %d to %d", node.Text, low, high)
		return max(low, fallback)
	}
	return value
}

func (r *keysightReader) flag(node *tree.Node, fallback bool) bool {
	if node == nil {
		return fallback
	}
	s, err := node.SetOption(spec.Spec{}, spec.Events.Option) // any switch reads alike
	r.err = cmp.Or(r.err, err)
	return spec.Events.Of(s)
}

// choice returns the one of the choices that a node spells, or the first if there is no node.
func (r *keysightReader) choice(node *tree.Node, choices ...string) string {
	if node == nil {
		return choices[0]
	}
	i := slices.IndexFunc(choices, func(choice string) bool { return tree.SameKey(choice, r.text(node)) })
	if i < 0 {
		r.fail(node, "%.40q is not one of %s", node.Text, strings.Join(choices, ", "))
	}
	return choices[max(i, 0)]
}

func (r *keysightReader) host(node *tree.Node) int {
	number, known := r.numbers[strings.ToLower(r.text(node))]
	if !known && r.err == nil {
		r.fail(node, "there is no host %.60q%s", node.Text, nearest(node.Text, r.names()))
	}
	return number
}

func (r *keysightReader) hostList(node *tree.Node) map[int]bool {
	members := map[int]bool{}
	for _, item := range node.Items() {
		members[r.host(item)] = true
	}
	return members
}
