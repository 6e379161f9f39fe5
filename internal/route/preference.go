package route

import (
	"cmp"
	"slices"
	"strings"

	"stride/internal/rdma"
)

// preference is one reason to take an option before another. The higher score wins.
type preference struct {
	name  string
	score func(option) float64
}

// preferences ranks pairs of ports and of their addresses; the first difference decides. A subnet
// comes before speed, since fast ports may sit on fabrics that no router joins.
var preferences = []preference{
	{"routable address", when(option.routable)},
	{"fabric port", atEachEnd(side.onFabric)},
	{"same subnet", when(option.sameSubnet)},
	{"not used by another rail", when(func(o option) bool { return !o.reusesPort })},
	{"hardware NIC", atEachEnd(side.isHardware)},
	{"faster link", option.linkGbps},
	{"RoCE v2", when(func(o option) bool { return o.ours.gid.Type != rdma.GIDRoCEv1 })},
	{"address of the control connection", controlAddresses},
	{"IPv4", when(func(o option) bool { return o.ours.prefix.Addr().Is4() })},
	{"not iWARP", when(func(o option) bool { return o.client.port.Protocol != rdma.IWARP })},
	{"same rail", when(func(o option) bool { return o.sameRail })},
	{"same device name", when(func(o option) bool { return o.client.Device == o.server.Device })},
	{"same port number", when(func(o option) bool { return o.client.Port == o.server.Port })},
	{"same address", when(func(o option) bool { return o.ours.prefix.Addr() == o.theirs.prefix.Addr() })},
}

func count(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func when(holds func(option) bool) func(option) float64 {
	return func(o option) float64 { return count(holds(o)) }
}

func atEachEnd(holds func(side) bool) func(option) float64 {
	return func(o option) float64 { return count(holds(o.client)) + count(holds(o.server)) }
}

func controlAddresses(o option) float64 {
	ours := o.ours.prefix.Addr()
	theirs := o.theirs.prefix.Addr()
	return count(ours == o.client.offer.Control) + count(theirs == o.server.offer.Control)
}

// decide orders two options, the better one first, and gives the place of the preference that tells
// them apart. That is len(preferences) for a tie.
func decide(a, b option) (order, place int) {
	for place, p := range preferences {
		order := cmp.Compare(p.score(b), p.score(a))
		if order != 0 {
			return order, place
		}
	}
	return 0, len(preferences)
}

// rank sorts options, the best first, and names the preferences that ruled out the others.
func rank(options []option) (why string) {
	slices.SortStableFunc(options, func(a, b option) int {
		order, _ := decide(a, b)
		return order
	})
	decided := make([]bool, len(preferences)+1)
	for _, rival := range options[1:] {
		_, place := decide(options[0], rival)
		decided[place] = true
	}
	var names []string
	for place, p := range preferences {
		if decided[place] {
			names = append(names, p.name)
		}
	}
	if decided[len(preferences)] {
		names = append(names, "first in the list")
	}
	return cmp.Or(strings.Join(names, ", then "), "the only choice")
}
