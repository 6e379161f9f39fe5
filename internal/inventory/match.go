package inventory

import "slices"

// FabricPort is a port that is, or should be, part of the fabric. One that does not work still holds
// its rail's place.
type FabricPort struct {
	// Device and Port are as in Port.
	Device string
	Port   int
	// Slot is its PCI address, or empty.
	Slot  string
	Works bool
}

// Reach is what their addresses say of two working ports.
type Reach int

// The kinds of reach.
const (
	// Apart ports cannot connect, as those of different protocols.
	Apart Reach = iota
	// Routed ports may connect, and share no IP subnet.
	Routed
	SameSubnet
)

// OwnSubnet is the reason for a rail whose two ports are the only ones in their subnet.
const OwnSubnet = "same subnet"

// Counterparts are two hosts' ports on one rail, by their indexes.
type Counterparts struct {
	Ours, Theirs int
	Why          string
}

// Match pairs two hosts' members rail to rail, by the strongest evidence first. The pairs are in the
// order of ours. They are a guess until messages have arrived.
func Match(ours, theirs []FabricPort, reach func(our, their int) Reach) []Counterparts {
	m := &matcher{ours: ours, theirs: theirs, reach: reach, oursLeft: indexes(ours), theirsLeft: indexes(theirs)}
	// One address in common may be chance on hosts of different makes.
	likeHosts := 2*m.count(m.sameSlot) > min(len(ours), len(theirs))
	m.take(OwnSubnet, m.aloneInSubnet())
	if likeHosts {
		m.take("same PCI address", m.sameSlot)
	}
	// With a NIC gone, the order shifts. Names that the longer list has too show where.
	fewer := min(len(m.oursLeft), len(m.theirsLeft))
	if len(m.oursLeft) != len(m.theirsLeft) && m.count(m.sameName) == fewer {
		m.take("same device name", m.sameName)
	}
	m.take("same place among the fabric ports", func(int, int) bool { return true })
	slices.SortFunc(m.pairs, func(a, b Counterparts) int { return a.Ours - b.Ours })
	return m.pairs
}

func indexes[T any](items []T) []int {
	all := make([]int, len(items))
	for i := range all {
		all[i] = i
	}
	return all
}

// matcher takes pairs out of two lists of ports.
type matcher struct {
	ours, theirs         []FabricPort
	reach                func(our, their int) Reach
	oursLeft, theirsLeft []int
	pairs                []Counterparts
}

func (m *matcher) sameSlot(our, their int) bool {
	a := m.ours[our]
	b := m.theirs[their]
	samePort := a.Port == b.Port || a.Port == 0 || b.Port == 0
	return a.Slot != "" && a.Slot == b.Slot && samePort
}

func (m *matcher) sameName(our, their int) bool {
	a := m.ours[our]
	b := m.theirs[their]
	return a.Device == b.Device && a.Port == b.Port
}

// count counts those of our ports that are left, and for which the other host has a like one.
func (m *matcher) count(like func(our, their int) bool) int {
	total := 0
	for _, our := range m.oursLeft {
		if slices.ContainsFunc(m.theirsLeft, func(their int) bool { return like(our, their) }) {
			total++
		}
	}
	return total
}

func (m *matcher) bothWork(our, their int) bool { return m.ours[our].Works && m.theirs[their].Works }

func (m *matcher) shareSubnet(our, their int) bool {
	return m.bothWork(our, their) && m.reach(our, their) == SameSubnet
}

// neighbours counts, for each port that is left, the other host's ports in its subnet.
func (m *matcher) neighbours() (ofOurs, ofTheirs []int) {
	ofOurs = make([]int, len(m.ours))
	ofTheirs = make([]int, len(m.theirs))
	for _, our := range m.oursLeft {
		for _, their := range m.theirsLeft {
			if m.shareSubnet(our, their) {
				ofOurs[our]++
				ofTheirs[their]++
			}
		}
	}
	return ofOurs, ofTheirs
}

func (m *matcher) aloneInSubnet() func(our, their int) bool {
	ofOurs, ofTheirs := m.neighbours()
	return func(our, their int) bool {
		return m.shareSubnet(our, their) && ofOurs[our] == 1 && ofTheirs[their] == 1
	}
}

// take pairs each of our ports with the first of theirs that belongs with it. A port is never paired
// out of a subnet in which the other host has a port.
func (m *matcher) take(why string, belong func(our, their int) bool) {
	ofOurs, ofTheirs := m.neighbours()
	suit := func(our, their int) bool {
		if !m.bothWork(our, their) {
			return true
		}
		routed := m.reach(our, their) != Apart && ofOurs[our] == 0 && ofTheirs[their] == 0
		return routed || m.shareSubnet(our, their)
	}
	var rest []int
	for _, our := range m.oursLeft {
		i := slices.IndexFunc(m.theirsLeft, func(their int) bool { return belong(our, their) && suit(our, their) })
		if i < 0 {
			rest = append(rest, our)
			continue
		}
		m.pairs = append(m.pairs, Counterparts{our, m.theirsLeft[i], why})
		m.theirsLeft = slices.Delete(m.theirsLeft, i, i+1)
	}
	m.oursLeft = rest
}
