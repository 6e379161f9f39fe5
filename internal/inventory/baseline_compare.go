package inventory

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"stride/internal/host"
)

// Difference is one way in which a host is not as its baseline says.
type Difference struct {
	// Device and Port name the port. For one that has vanished they are the baseline's, and for a GPU empty.
	Device string
	Port   int
	Text   string
	// Minor marks a difference that takes nothing from the fabric, such as another name.
	Minor bool
}

// Comparison is a host held against a baseline.
type Comparison struct {
	Differences []Difference
	// Inventory is that of the whole host, with the roles that the baseline gives to ports that can have them.
	Inventory Inventory
	// Ports and GPUs count what the baseline holds.
	Ports, GPUs int

	// agreed holds the attributes that the baseline gives and that a port or GPU has, by its name and the key.
	agreed map[[2]string]bool
}

// Agrees reports whether the baseline gives an attribute of a port, and the port has that value.
func (c *Comparison) Agrees(device string, port int, key string) bool {
	return c.agreed[[2]string{host.PortSource(device, port), key}]
}

// GPUAgrees is Agrees for the GPU at a PCI address.
func (c *Comparison) GPUAgrees(address, key string) bool { return c.agreed[[2]string{address, key}] }

// expectation is one member of a group, and what the host has for it.
type expectation struct {
	Member
	group *Group
	found *item
}

// Compare holds a Survey, of this host or of another, against the baseline. Where -d has narrowed the
// survey, it leaves out how the other ports differ, but not what has vanished.
func (b *Baseline) Compare(survey *host.Facts) *Comparison {
	whole := survey.Whole()
	c := &Comparison{Inventory: Of(whole), agreed: map[[2]string]bool{}}
	wanted := func(it *item) bool {
		device := survey.Device(it.Device)
		return whole == survey || device != nil && device.Port(it.Port) != nil
	}
	expected, extra := match(b.Ports, portItems(whole, c.Inventory))
	c.Ports = len(expected)
	// When a NIC goes, the kernel gives its name to the next.
	renumbered := slices.ContainsFunc(expected, func(e expectation) bool {
		return e.found == nil || e.found.Device == ""
	})
	for _, e := range expected {
		switch {
		case e.found == nil:
			c.add(e.Member, false, "the baseline has this %s port%s, and the host does not",
				e.group.Role, at(e.Address))
		case wanted(e.found):
			c.comparePort(e)
			if e.Device != "" && e.Device != e.found.Device && !renumbered {
				c.add(e.found.Member, true, "the baseline calls this device %s", e.Device)
			}
		}
	}
	for _, it := range extra {
		if !it.transient && wanted(it) {
			c.add(it.Member, it.judged.Role != Fabric, "the baseline does not have this %s port%s",
				it.judged.Role, at(it.Address))
		}
	}
	if b.GPUs != nil {
		c.compareGPUs(match(b.GPUs, gpuItems(whole)))
	}
	return c
}

func at(address string) string {
	if address == "" {
		return ""
	}
	return ", at " + address
}

func (c *Comparison) add(m Member, minor bool, format string, args ...any) {
	c.Differences = append(c.Differences, Difference{m.Device, m.Port, fmt.Sprintf(format, args...), minor})
}

func (c *Comparison) comparePort(e expectation) {
	it := e.found
	want := e.group.Role
	role := roleUnder(want, it.judged, it.active)
	nowKnownSpare := it.judged.MaybeDead && want == Spare
	if role != it.judged.Role || nowKnownSpare {
		c.Inventory[slices.Index(c.Inventory, it.judged)] = it.judged.overruled(role, want)
	}
	switch {
	case it.Device == "" && role == want:
		return
	case it.Device == "":
		c.add(e.Member, false, "the NIC at %s has no RDMA device, and the baseline has a %s port there",
			it.Address, want)
		return
	case want != Spare && !it.active:
		c.add(it.Member, false, "the port is not active, and the baseline has it as a %s port", want)
	case want == Spare && role == Fabric:
		c.add(it.Member, false, "the port is active, and the baseline has it as a spare; "+
			"if it leads to another network, give it the role management")
	case role != want:
		c.add(it.Member, false, "the port's role is %s, and the baseline has %s", role, want)
	}
	mismatches := e.group.mismatches(*it)
	for _, a := range attributes {
		_, given := e.group.Values[a.key]
		text, differs := mismatches[a.key]
		if differs && (it.active || !a.ofLink) {
			c.add(it.Member, false, "%s", text)
		}
		c.agreed[[2]string{it.judged.String(), a.key}] = given && !differs
	}
}

// overruled is the port with the role that follows from what a baseline wants of it.
func (p Port) overruled(role, want Role) Port {
	reason := fmt.Sprintf("the baseline has it as a %s port", want)
	return Port{Device: p.Device, Number: p.Number, Role: role, Reason: reason}
}

// roleUnder is the role of a port for which a baseline wants one. People know what a port is cabled
// to, so their word stands wherever the port's state allows it.
func roleUnder(want Role, judged Port, active bool) Role {
	switch {
	case judged.Role == NotOurs:
		return NotOurs
	case want == Fabric && (!active || judged.Role == Missing):
		return Missing
	case want == Spare && !active, want != Spare && active:
		return want
	}
	return judged.Role
}

func (c *Comparison) compareGPUs(expected []expectation, extra []*item) {
	c.GPUs = len(expected)
	for _, e := range expected {
		if e.found == nil {
			c.add(Member{}, false, "the baseline has a GPU at %s, and the host does not", e.Address)
			continue
		}
		mismatches := e.group.mismatches(*e.found)
		for _, a := range attributes {
			_, given := e.group.Values[a.key]
			text, differs := mismatches[a.key]
			if differs {
				c.add(Member{}, false, "GPU %s: %s", e.found.Address, text)
			}
			c.agreed[[2]string{e.found.Address, a.key}] = given && !differs
		}
	}
	for _, it := range extra {
		c.add(Member{}, false, "the baseline does not have the GPU at %s", it.Address)
	}
}

// mismatches words, by key, each attribute that the item does not have as the group gives it. What
// cannot be read is no match.
func (g *Group) mismatches(it item) map[string]string {
	texts := map[string]string{}
	for _, a := range attributes {
		wanted, given := g.Values[a.key]
		value := it.values[a.key]
		if given && !slices.ContainsFunc(wanted, func(one string) bool { return sameText(one, value) }) {
			texts[a.key] = fmt.Sprintf("the %s is %s, and the baseline has %s",
				a.what, cmp.Or(value, "unknown"), strings.Join(wanted, " or "))
		}
	}
	return texts
}

// sameText forgives letter case and spaces.
func sameText(a, b string) bool {
	squeeze := func(text string) string { return strings.Join(strings.FieldsFunc(text, unicode.IsSpace), "") }
	return strings.EqualFold(squeeze(a), squeeze(b))
}

// criterion is one sign that an item is the one that a baseline means.
type criterion func(expectation, *item) bool

// match finds each member of the groups among the items, and gives the items that are left. Neither
// names nor addresses can be relied on: names shift when a NIC vanishes, and a guest's addresses
// vary. So the surest criteria go first, and at the end any item of the same kind will do.
func match(groups []Group, items []item) (expected []expectation, extra []*item) {
	for i := range groups {
		for _, member := range groups[i].Members {
			expected = append(expected, expectation{Member: member, group: &groups[i]})
		}
	}
	for i := range items {
		extra = append(extra, &items[i])
	}
	sameAddress := func(e expectation, it *item) bool {
		return e.Address != "" && e.Address == it.Address && (e.Port == it.Port || it.Device == "" || e.Device == "")
	}
	sameName := func(e expectation, it *item) bool {
		return e.Device != "" && e.Device == it.Device && e.Port == it.Port
	}
	sameKind := func(e expectation, it *item) bool {
		mismatches := e.group.mismatches(*it)
		return mismatches[ModelKey] == "" && mismatches[ProtocolKey] == ""
	}
	sameRole := func(e expectation, it *item) bool { return e.group.Role == it.judged.Role }
	// Another container's port is in sight at every address, and stands for none while one of ours is left.
	ours := func(_ expectation, it *item) bool { return it.judged.Role != NotOurs }
	passes := [][]criterion{
		{ours, sameAddress, sameName},
		{ours, sameAddress, sameKind},
		{ours, sameName, sameKind},
		{ours, sameAddress},
		{ours, sameName},
		{sameRole, sameKind},
		{sameAddress},
		{sameName},
	}
	for _, criteria := range passes {
		for i := range expected {
			e := &expected[i]
			if e.found != nil {
				continue
			}
			k := slices.IndexFunc(extra, func(it *item) bool {
				return !slices.ContainsFunc(criteria, func(holds criterion) bool { return !holds(*e, it) })
			})
			if k >= 0 {
				e.found = extra[k]
				extra = slices.Delete(extra, k, k+1)
			}
		}
	}
	return expected, extra
}
