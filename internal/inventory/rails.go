package inventory

import (
	"cmp"
	"maps"
	"slices"

	"stride/internal/rdma"
)

// RailPort is what tells which rail of a cluster a port is on.
type RailPort struct {
	FabricPort
	Host string
	// Protocol and Subnet are empty where they are not known.
	Protocol rdma.Protocol
	Subnet   string
}

// GroupRails sorts a cluster's ports into the sets that should reach each other, and gives their
// indexes. Each host's ports must come in its own order. Every host is matched with the most typical
// one, so that what is wrong with one host shifts no other's rails.
func GroupRails(ports []RailPort) [][]int {
	var hosts [][]int
	numbers := map[string]int{}
	for i, port := range ports {
		number, known := numbers[port.Host]
		if !known {
			number = len(hosts)
			numbers[port.Host] = number
			hosts = append(hosts, nil)
		}
		hosts[number] = append(hosts[number], i)
	}
	if hosts == nil {
		return nil
	}
	typical := mostTypical(ports, hosts)
	usual := railSet{ports: ports}
	usual.open(hosts[typical])
	extra := railSet{ports: ports}
	for number, own := range hosts {
		if number != typical {
			// What fits no usual rail may fit another host's extra one, or else starts a rail.
			unusual := usual.join(own)
			extra.open(extra.join(unusual))
		}
	}
	rails := slices.Concat(usual.rails, extra.rails)
	for _, rail := range rails {
		slices.Sort(rail)
	}
	return rails
}

// mostTypical picks, among the hosts with the usual number of ports, the one whose working ports have
// the commonest subnets and slots.
func mostTypical(ports []RailPort, hosts [][]int) int {
	usual := Commonest(hosts, func(own []int) int { return len(own) })
	sharing := map[string]int{}
	for _, port := range ports {
		sharing[port.Subnet]++
		sharing[port.Slot]++
	}
	sharing[""] = 0
	scores := make([]int, len(hosts))
	for number, own := range hosts {
		if len(own) != usual {
			scores[number] = -1
			continue
		}
		for _, i := range own {
			if port := ports[i]; port.Works {
				scores[number] += 1 + sharing[port.Subnet] + sharing[port.Slot]
			}
		}
	}
	return slices.Index(scores, slices.Max(scores))
}

// railSet is rails that are being gathered. The first port of each stands for it.
type railSet struct {
	ports []RailPort
	rails [][]int
}

// open starts a rail with each of the ports.
func (s *railSet) open(own []int) {
	for _, port := range own {
		s.rails = append(s.rails, []int{port})
	}
}

// join puts one host's ports on the rails, and returns those that fit none.
func (s *railSet) join(own []int) (rest []int) {
	var ours, theirs []FabricPort
	for _, rail := range s.rails {
		ours = append(ours, s.ports[rail[0]].FabricPort)
	}
	for _, port := range own {
		theirs = append(theirs, s.ports[port].FabricPort)
	}
	reach := func(rail, i int) Reach { return reachOf(s.ports[s.rails[rail][0]], s.ports[own[i]]) }
	filled := make([]bool, len(s.rails))
	placed := make([]bool, len(own))
	for _, pair := range Match(ours, theirs, reach) {
		s.add(pair.Ours, own[pair.Theirs])
		filled[pair.Ours] = true
		placed[pair.Theirs] = true
	}
	// A port with a stray address takes the rail that its host lacks. It then fails there, and is named.
	for i, port := range own {
		for rail := 0; !placed[i] && rail < len(s.rails); rail++ {
			if !filled[rail] && reach(rail, i) != Apart {
				s.add(rail, port)
				filled[rail] = true
				placed[i] = true
			}
		}
		if !placed[i] {
			rest = append(rest, port)
		}
	}
	return rest
}

// add lets a working port stand for a rail that had none, since it shows its protocol and subnet.
func (s *railSet) add(rail, port int) {
	place := len(s.rails[rail])
	if s.ports[port].Works && !s.ports[s.rails[rail][0]].Works {
		place = 0
	}
	s.rails[rail] = slices.Insert(s.rails[rail], place, port)
}

func reachOf(a, b RailPort) Reach {
	switch {
	case a.Protocol != b.Protocol:
		return Apart
	case a.Subnet != "" && a.Subnet == b.Subnet:
		return SameSubnet
	}
	return Routed
}

// Commonest is the value that most items have, and the highest among equals. There must be an item.
func Commonest[Item any, Value cmp.Ordered](items []Item, of func(Item) Value) Value {
	counts := map[Value]int{}
	for _, item := range items {
		counts[of(item)]++
	}
	return slices.MaxFunc(slices.Collect(maps.Keys(counts)), func(a, b Value) int {
		return cmp.Or(counts[a]-counts[b], cmp.Compare(a, b))
	})
}
