package inventory

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/spec"
	"stride/internal/textfile"
	"stride/internal/textfile/tree"
)

const (
	baselineVersion = "1"
	// These bound the matching, which compares each member's values with each port's.
	mostMembers = 1024
	mostValues  = 16

	baselineHeader = `# What a good host has. Check a host against it with: stride doctor --baseline FILE
# Delete a line to leave it unchecked, or give a list of the values that will do.
`
)

// YAML is the baseline as a file.
func (b *Baseline) YAML() ([]byte, error) {
	root := &yaml.Node{Kind: yaml.MappingNode}
	root.Content = []*yaml.Node{
		scalar("version"), scalar(baselineVersion),
		scalar("ports"), groupsNode(b.Ports),
		scalar("gpus"), groupsNode(b.GPUs),
	}
	text := bytes.NewBufferString(baselineHeader)
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(root), encoder.Close())
	return text.Bytes(), err
}

// scalar leaves whole numbers unquoted, and quotes any other text that YAML would not read as text.
func scalar(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	if _, err := strconv.Atoi(text); err != nil {
		node.Tag = "!!str"
	}
	return node
}

func groupsNode(groups []Group) *yaml.Node {
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for _, group := range groups {
		node := &yaml.Node{Kind: yaml.MappingNode}
		add := func(key string, value *yaml.Node) { node.Content = append(node.Content, scalar(key), value) }
		if group.Role != "" {
			add("role", scalar(string(group.Role)))
		}
		for _, a := range attributes {
			if values := group.Values[a.key]; len(values) > 0 {
				add(a.key, scalar(values[0]))
			}
		}
		members := &yaml.Node{Kind: yaml.SequenceNode}
		for _, member := range group.Members {
			members.Content = append(members.Content, scalar(member.String()))
		}
		add("devices", members)
		list.Content = append(list.Content, node)
	}
	return list
}

// String reads as "mlx5_0 at 0000:1c:00.0", with the port's number after the name unless it is 1.
func (m Member) String() string {
	name := m.Device
	if m.Port > 1 {
		name = host.PortSource(m.Device, m.Port)
	}
	if name == "" || m.Address == "" {
		return name + m.Address
	}
	return name + " at " + m.Address
}

// ReadBaseline reads a baseline's file. Its errors name the line at fault.
func ReadBaseline(path string) (*Baseline, error) {
	root, err := tree.Read(path, textfile.Baseline)
	if err != nil {
		return nil, err
	}
	return baselineOf(root)
}

func baselineOf(root *tree.Node) (*Baseline, error) {
	if err := root.CheckVersion(baselineVersion); err != nil {
		return nil, err
	}
	fields, err := root.Fields("version", "ports", "gpus")
	if err != nil {
		return nil, err
	}
	var baseline Baseline
	if baseline.Ports, err = readGroups(fields["ports"], true); err != nil {
		return nil, err
	}
	if len(baseline.Ports) == 0 {
		return nil, root.Errorf("there are no ports, so any host would pass; " +
			"stride doctor --save-baseline FILE writes a baseline")
	}
	if fields["gpus"] != nil {
		if baseline.GPUs, err = readGroups(fields["gpus"], false); err != nil {
			return nil, err
		}
	}
	return &baseline, nil
}

// groupReader reads the groups of ports, or those of GPUs.
type groupReader struct {
	ports bool
	// lines has the line on which each member was first given.
	lines map[Member]int
}

func readGroups(list *tree.Node, ports bool) ([]Group, error) {
	reader := groupReader{ports, map[Member]int{}}
	groups := []Group{}
	for _, node := range list.Items() {
		group, err := reader.group(node)
		if err != nil {
			return nil, err
		}
		groups = append(groups, group)
	}
	return groups, nil
}

func (r groupReader) group(node *tree.Node) (Group, error) {
	keys := []string{"devices", ModelKey, PCIeKey, UplinkKey}
	if r.ports {
		keys = []string{"devices", "role"}
		for _, a := range attributes {
			keys = append(keys, a.key)
		}
	}
	fields, err := node.Fields(keys...)
	if err != nil {
		return Group{}, err
	}
	group := Group{Values: map[string][]string{}}
	if r.ports {
		if group.Role, err = readRole(fields["role"]); err != nil {
			return group, err
		}
	}
	for _, a := range attributes {
		if field := fields[a.key]; field != nil {
			if group.Values[a.key], err = a.read(field); err != nil {
				return group, err
			}
		}
	}
	if group.Members, err = r.members(fields["devices"]); err != nil {
		return group, err
	}
	if len(group.Members) == 0 {
		return group, node.Errorf("this group has no devices; list them under devices, or delete it")
	}
	return group, nil
}

func readRole(node *tree.Node) (Role, error) {
	if node == nil {
		return Fabric, nil
	}
	text, err := node.Value()
	if err != nil {
		return "", err
	}
	role := Role(strings.ToLower(text))
	if !slices.Contains([]Role{Fabric, Management, Spare}, role) {
		return "", node.Errorf("%.40q is not fabric, management or spare", text)
	}
	return role, nil
}

func (a attribute) read(field *tree.Node) ([]string, error) {
	if len(field.Items()) > mostValues {
		return nil, field.Errorf("more values than the limit of %d", mostValues)
	}
	var values []string
	for _, node := range field.Items() {
		value, err := node.Value()
		if err != nil {
			return nil, err
		}
		if a.parse != nil {
			if value, err = a.parse(value); err != nil {
				return nil, node.Errorf("%.40q %v", node.Text, err)
			}
		}
		if value != "" {
			values = append(values, value)
		}
	}
	if values == nil {
		return nil, field.Errorf("has no value; give one, or delete the line to leave it unchecked")
	}
	return values, nil
}

func (r groupReader) members(field *tree.Node) ([]Member, error) {
	var members []Member
	for _, node := range field.Items() {
		text, err := node.Value()
		if err != nil {
			return nil, err
		}
		for word := range strings.SplitSeq(text, ",") {
			member, valid := parseMember(word)
			switch {
			case strings.TrimSpace(word) == "":
				continue
			case !valid && r.ports:
				return nil, node.Errorf("%.60q is not a device such as mlx5_0, mlx4_0:2 or mlx5_0 at 0000:1c:00.0",
					word)
			case !r.ports && (!valid || member.Device != ""):
				return nil, node.Errorf("%.60q is not a PCI address such as 0000:1b:00.0", word)
			case len(r.lines) == mostMembers:
				return nil, node.Errorf("more devices than the limit of %d", mostMembers)
			}
			identity := member
			if member.Device != "" {
				identity.Address = ""
			}
			if line, given := r.lines[identity]; given {
				return nil, node.Errorf("%s is already given on line %d", identity, line)
			}
			r.lines[identity] = node.Line
			members = append(members, member)
		}
	}
	return members, nil
}

var (
	addressForm = regexp.MustCompile(`^(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])$`)
	deviceForm  = regexp.MustCompile(`^([^\s:/;*[\]{}]+)(?::([1-9]\d{0,2}))?$`)
	rateForm    = regexp.MustCompile(`(?i)^(\d{1,5}(?:\.\d{1,3})?) *(?:g|gb|gbe|gbps|gb/s|gb/sec|gbit|gbit/s)?$`)
	pcieForm    = regexp.MustCompile(`(?i)^(?:pcie)? *(?:gen)? *([1-7])(?:\.0)? *[x×] *(1|2|4|8|12|16|32)$`)
)

func parseMember(text string) (member Member, valid bool) {
	words := strings.Fields(text)
	switch {
	case len(words) == 1 && addressForm.MatchString(strings.ToLower(words[0])):
		member.Address, valid = parseAddress(words[0])
		return member, valid
	case len(words) == 3 && strings.EqualFold(words[1], "at"):
		member.Address, valid = parseAddress(words[2])
		if !valid {
			return member, false
		}
	case len(words) != 1:
		return member, false
	}
	parts := deviceForm.FindStringSubmatch(words[0])
	if parts == nil {
		return member, false
	}
	member.Device = parts[1]
	port, _ := strconv.Atoi(parts[2]) // 0 where it is left out
	member.Port = max(port, 1)
	return member, true
}

// parseAddress also takes an address as lspci or nvidia-smi prints it.
func parseAddress(text string) (string, bool) {
	parts := addressForm.FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		return "", false
	}
	domain, _ := strconv.ParseUint(parts[1], 16, 32) // 0 where it is left out
	return fmt.Sprintf("%04x:%s", domain, parts[2]), true
}

func parseProtocol(text string) (string, error) {
	for _, protocol := range []rdma.Protocol{rdma.InfiniBand, rdma.RoCE, rdma.IWARP, rdma.EFA} {
		if strings.EqualFold(text, string(protocol)) {
			return string(protocol), nil
		}
	}
	return "", errors.New("is not InfiniBand, RoCE, iWARP or EFA")
}

func parseRate(text string) (string, error) {
	parts := rateForm.FindStringSubmatch(text)
	if inBytes := strings.HasSuffix(text, "GB/s"); parts == nil || inBytes {
		return "", errors.New("is not a rate such as 400 Gb/s")
	}
	gbps, err := strconv.ParseFloat(parts[1], 64)
	return rateText(gbps), err
}

func parsePCIe(text string) (string, error) {
	parts := pcieForm.FindStringSubmatch(text)
	if parts == nil {
		return "", errors.New("is not a PCIe link such as 5.0 x16")
	}
	return parts[1] + ".0 x" + parts[2], nil
}

func parseCount(text string) (string, error) {
	count, err := spec.ParseBytes(text)
	if err != nil || count < 1 || count > 1<<20 {
		return "", errors.New("is not a whole number above 0, without thousands separators")
	}
	return strconv.FormatUint(count, 10), nil
}

// parseName refuses a list without its brackets, which no host would match.
func parseName(text string) (string, error) {
	if strings.ContainsAny(text, ",;") {
		return "", errors.New("is several values; write them as a list, such as [first, second]")
	}
	return text, nil
}
