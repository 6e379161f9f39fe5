package traced

import (
	"net/netip"

	"stride/internal/ttl"
)

// The length of a path is learned before its hops, so that no probe with a flow's header reaches the
// peer: a RoCE NIC would count it as a damaged packet. A scout goes to a closed UDP port of the peer,
// whose refusal has lost one of its TTL at each switch. No switch has to answer for that. Where a
// firewall drops scouts, they are sent with each TTL, and the deepest switch to answer is the last.

const (
	// scoutPort is the first of traceroute's, which hosts leave closed.
	scoutPort = 33434
	scoutTTL  = 64
	// A pair's first try is one scout, and the others send a whole burst, on as many paths.
	wholeWayTries = 4
	// The tries after those go hop by hop, from each end in turn. A way up and down has an odd number
	// of switches, so an even depth more likely means a lost answer, and the next hop gets more tries.
	oddDepthTries  = wholeWayTries + 2
	evenDepthTries = oddDepthTries + 4
)

// pair is two ports that have a flow.
type pair struct {
	first *trace
	// carries says that some flow of theirs has worked. Without one, the deepest switch may not be the last.
	carries bool
	tries   int
	// hops counts the routers between the two, once measured is set.
	hops     int
	measured bool
}

// scouts gives the probes of the pair's next try, and the port that sends them.
func (p *pair) scouts() (port int, probes []ttl.Probe) {
	way := p.first
	if p.tries%2 == 1 {
		way = way.reverse
	}
	count := burst
	if p.tries == 0 {
		count = 1
	}
	for i := range count {
		probe := scout(way, scoutPort+1+p.tries*burst+i, scoutTTL)
		switch {
		case p.tries >= oddDepthTries:
			probe.TTL = p.hops + 1
		case p.tries >= wholeWayTries:
			probe.TTL = i + 2
		}
		probes = append(probes, probe)
	}
	return way.from, probes
}

func scout(way *trace, port, hops int) ttl.Probe {
	return ttl.Probe{
		Source:       netip.AddrPortFrom(way.probe.Source.Addr(), 0),
		Destination:  netip.AddrPortFrom(way.probe.Destination.Addr(), uint16(port)),
		TrafficClass: way.probe.TrafficClass,
		Bound:        way.probe.Bound,
		TTL:          hops,
	}
}

// take notes a scout's answer.
func (p *pair) take(probe ttl.Probe, answer ttl.Answer) {
	if answer.Refused {
		hops, plausible := hopsCrossed(answer.TTL)
		if plausible {
			p.hops = hops
			p.measured = true
		}
	}
	if answer.Expired.IsValid() && probe.TTL <= maxHops && !p.measured {
		p.hops = max(p.hops, probe.TTL)
	}
}

// length gives the routers between the two, if that is known.
func (p *pair) length() (hops int, known bool) {
	return p.hops, p.measured || p.carries && p.isSpent() && p.hops > 0
}

// isSpent says that no more scouts would help.
func (p *pair) isSpent() bool {
	switch {
	case !p.carries:
		return p.tries >= wholeWayTries
	case p.hops > 0 && p.hops%2 == 0:
		return p.tries >= evenDepthTries
	}
	return p.tries >= oddDepthTries
}

// hopsCrossed works from the TTL that is left of one of those that hosts start with.
func hopsCrossed(left int) (hops int, plausible bool) {
	for _, start := range []int{64, 128, 255} {
		if left <= start {
			return start - left, start-left <= maxHops
		}
	}
	return 0, false
}
