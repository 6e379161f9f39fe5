package traced

import (
	"net/netip"
	"slices"
)

// An element is something that stands for a switch: a port's leaf, the owner of an address, or the
// switch at the other end of that address's cable. Elements that prove to be one switch are joined.
type element int32

const noElement element = -1

// switches is which addresses and ports belong to the same switch.
type switches struct {
	// parent is a disjoint-set forest. The first elements are the ports' leaves.
	parent []element
	// owners holds an address's element. The next element is the switch that is cabled to it.
	owners    map[netip.Addr]element
	addresses []netip.Addr
	// lengths holds the routers on a path between two leaves, as they were known before any hop.
	lengths map[[2]element]int
	leaves  []element
	// split holds the subnets that are routed within, and anycast the addresses that several leaves have.
	split   map[netip.Prefix]bool
	anycast map[netip.Addr]bool
	// inbound says that a switch answers from the interface where the probe came in, so that an address
	// names a cable. Otherwise it names only the switch.
	inbound bool
	// mate gives the other address of a point-to-point subnet. It is nil unless some have been seen.
	mate func(netip.Addr) netip.Addr
	// traces holds those whose hops can be believed.
	traces []*trace
}

// findSwitches takes addresses for cables' unless that leads to nonsense, as it does with loopbacks.
func (t *Tracer) findSwitches() *switches {
	s := t.findLeaves()
	s.inbound = true
	s.findMates()
	s.joinHops()
	if s.holdsTogether() {
		return s
	}
	s = t.findLeaves()
	s.joinHops()
	return s
}

// findLeaves joins the ports that share a subnet or a gateway, or have at most one router between them.
func (t *Tracer) findLeaves() *switches {
	s := &switches{
		owners: map[netip.Addr]element{}, lengths: map[[2]element]int{},
		split: map[netip.Prefix]bool{}, anycast: map[netip.Addr]bool{},
	}
	for i := range t.ports {
		s.parent = append(s.parent, element(i))
	}
	for _, one := range t.ordered {
		from := t.ports[one.from]
		to := t.ports[one.to]
		hops, known := one.pair.length()
		switch {
		case !known:
		case hops <= 1:
			s.join(element(one.from), element(one.to))
		default:
			if from.address.Masked() == to.address.Masked() {
				s.split[from.address.Masked()] = true
			}
			if from.gateway.answered() && from.gateway.address == to.gateway.address {
				s.anycast[from.gateway.address] = true
			}
		}
	}
	firstIn := map[netip.Prefix]element{}
	for i, p := range t.ports {
		subnet := p.address.Masked()
		if _, seen := firstIn[subnet]; !seen {
			firstIn[subnet] = element(i)
		}
		if !s.split[subnet] {
			s.join(firstIn[subnet], element(i))
		}
		if p.gateway.answered() && !s.anycast[p.gateway.address] {
			s.join(element(i), s.owner(p.gateway.address))
		}
	}
	for i := range t.ports {
		s.leaves = append(s.leaves, s.root(element(i)))
	}
	s.findLengths(t)
	// Where paths vary, the hops of one trace are those of different paths.
	if !t.repeats.varies() {
		s.traces = slices.DeleteFunc(slices.Clone(t.ordered), func(one *trace) bool { return s.hops(one) < 2 })
	}
	return s
}

// findLengths gives leaves the length of any pair of their ports. Two leaves with no working path
// between them get that of all the others, if those agree.
func (s *switches) findLengths(t *Tracer) {
	distinct := map[int]bool{}
	longest := 0
	for _, one := range t.ordered {
		hops, known := one.pair.length()
		if known && hops > 1 {
			s.lengths[s.leavesOf(one)] = max(hops, s.lengths[s.leavesOf(one)])
			distinct[hops] = true
			longest = max(longest, hops)
		}
	}
	if len(distinct) != 1 {
		return
	}
	for _, one := range t.ordered {
		reachLeaves := t.ports[one.from].answered && t.ports[one.to].answered
		if !one.pair.carries && one.pair.isSpent() && reachLeaves {
			s.lengths[s.leavesOf(one)] = longest
		}
	}
}

func (s *switches) leavesOf(one *trace) [2]element {
	a := s.leaves[one.from]
	b := s.leaves[one.to]
	return [2]element{min(a, b), max(a, b)}
}

// hops counts the routers on a trace's way. It is 0 where that is not known, and at most 1 within a leaf.
func (s *switches) hops(one *trace) int {
	leaves := s.leavesOf(one)
	if leaves[0] == leaves[1] {
		return min(one.pair.hops, 1)
	}
	return s.lengths[leaves]
}

// findMates looks for both ends of a /31, or else of a /30. IPv6's /127 and /126 go the same way.
func (s *switches) findMates() {
	seen := map[netip.Addr]bool{}
	for _, one := range s.traces {
		for _, h := range one.hops {
			if h.answered() {
				seen[h.address] = true
			}
		}
	}
	var has31, has30 bool
	all30 := true
	for address := range seen {
		has31 = has31 || seen[mateIn31(address)]
		has30 = has30 || seen[mateIn30(address)]
		all30 = all30 && (lowBits(address) == 1 || lowBits(address) == 2)
	}
	switch {
	case has31:
		s.mate = mateIn31
	case has30 && all30:
		s.mate = mateIn30
	}
}

func lowBits(address netip.Addr) byte { return address.As16()[15] % 4 }

func mateIn31(address netip.Addr) netip.Addr {
	if lowBits(address)%2 == 0 {
		return address.Next()
	}
	return address.Prev()
}

func mateIn30(address netip.Addr) netip.Addr {
	if lowBits(address) == 1 {
		return address.Next()
	}
	return address.Prev()
}

func (s *switches) joinHops() {
	for _, one := range s.traces {
		last := s.hops(one)
		before := element(one.from)
		for number := 2; number <= last; number++ {
			address := one.hop(number).address
			if !address.IsValid() || s.anycast[address] {
				before = noElement
				continue
			}
			owner := s.owner(address)
			if number == last {
				s.join(owner, element(one.to))
			}
			if s.inbound && before != noElement {
				s.join(owner+1, before)
			}
			if s.mate != nil {
				mate := s.owner(s.mate(address))
				s.join(owner+1, mate)
				s.join(owner, mate+1)
			}
			before = owner
		}
	}
}

// holdsTogether is false if a trace passes one switch twice, or passes through a leaf.
func (s *switches) holdsTogether() bool {
	isLeaf := make([]bool, len(s.parent))
	for _, leaf := range s.leaves {
		isLeaf[s.root(leaf)] = true
	}
	var passed []element
	for _, one := range s.traces {
		passed = passed[:0]
		last := s.hops(one)
		for number := 1; number <= last; number++ {
			at := s.at(one, number)
			if at == noElement {
				continue
			}
			if slices.Contains(passed, at) || isLeaf[at] && number > 1 && number < last {
				return false
			}
			passed = append(passed, at)
		}
	}
	return true
}

// at is the switch at a hop of a trace, as far as answers show. Where cables have both their
// addresses, the next hop's answer shows it too.
func (s *switches) at(one *trace, number int) element {
	switch number {
	case 1:
		return s.root(element(one.from))
	case s.hops(one):
		return s.root(element(one.to))
	}
	if owner, known := s.owners[one.hop(number).address]; known {
		return s.root(owner)
	}
	if next, known := s.owners[one.hop(number+1).address]; known && s.mate != nil {
		return s.root(next + 1)
	}
	return noElement
}

func (s *switches) owner(address netip.Addr) element {
	owner, known := s.owners[address]
	if !known {
		owner = element(len(s.parent))
		s.parent = append(s.parent, owner, owner+1)
		s.owners[address] = owner
		s.addresses = append(s.addresses, address)
	}
	return owner
}

func (s *switches) root(e element) element {
	for s.parent[e] != e {
		s.parent[e] = s.parent[s.parent[e]]
		e = s.parent[e]
	}
	return e
}

func (s *switches) join(a, b element) {
	a = s.root(a)
	b = s.root(b)
	s.parent[max(a, b)] = min(a, b)
}
