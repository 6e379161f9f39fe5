package infiniband

import (
	"cmp"
	"fmt"
	"strings"

	"stride/internal/topology"
)

// Rate is a cable's active width and speed. A part that is unknown is zero.
type Rate struct {
	Lanes int
	Speed string
}

// speeds gives each speed's Gb/s of data on a lane, and its name in opensm's list.
var speeds = []struct {
	name, listed string
	laneGbps     float64
}{
	{"SDR", "2.5", 2}, {"DDR", "5", 4}, {"QDR", "10", 8}, {"FDR10", "FDR10", 10}, {"FDR", "14", 13.64},
	{"EDR", "25", 25}, {"HDR", "50", 50}, {"NDR", "100", 100}, {"XDR", "200", 200},
}

// newRate reads a width, such as 4x, and a speed in either spelling.
func newRate(width, speed string) Rate {
	rate := Rate{Lanes: decimal(strings.TrimRight(width, "xX"))}
	for _, s := range speeds {
		if strings.EqualFold(speed, s.name) || speed == s.listed {
			rate.Speed = s.name
		}
	}
	return rate
}

// Gbps is the data rate, or 0 where that is unknown.
func (r Rate) Gbps() float64 {
	for _, s := range speeds {
		if s.name == r.Speed {
			return float64(r.Lanes) * s.laneGbps
		}
	}
	return 0
}

func (r Rate) String() string { return strings.TrimSpace(fmt.Sprintf("%dX %s", r.Lanes, r.Speed)) }

// Degraded finds the cables that run below the others of their kind, and gives the rate that each should
// have. The keys of kinds are the cables to judge. Cables are of one kind only if they also join the same
// models, since a fabric may mix generations. A single lane is degraded wherever any cable has more,
// even if most of its kind have one too.
func (f *Fabric) Degraded(kinds map[topology.CableID]string) map[topology.CableID]Rate {
	type peerGroup struct {
		kind   string
		models [2]uint64
	}
	groupOf := func(cable topology.CableID) peerGroup {
		ends := f.Cables[cable].Ends
		a := f.Details[ends[0].Node].Model
		b := f.Details[ends[1].Node].Model
		return peerGroup{kind: kinds[cable], models: [2]uint64{min(a, b), max(a, b)}}
	}
	counts := map[peerGroup]map[Rate]int{}
	wide := map[Rate]int{}
	for cable := range kinds {
		group := groupOf(cable)
		rate := f.Rates[cable]
		if counts[group] == nil {
			counts[group] = map[Rate]int{}
		}
		if rate.Lanes > 1 {
			counts[group][rate]++
			wide[rate]++
		}
	}
	degraded := map[topology.CableID]Rate{}
	for cable := range kinds {
		rate := f.Rates[cable]
		usual := commonest(counts[groupOf(cable)])
		switch {
		case rate.Lanes == 1 && len(wide) > 0:
			degraded[cable] = cmp.Or(usual, commonest(wide))
		case rate.Gbps() > 0 && rate.Gbps() < usual.Gbps():
			degraded[cable] = usual
		}
	}
	return degraded
}

// commonest gives a tie to the faster rate.
func commonest(counts map[Rate]int) (best Rate) {
	for rate, count := range counts {
		order := cmp.Or(cmp.Compare(count, counts[best]), cmp.Compare(rate.Gbps(), best.Gbps()),
			cmp.Compare(rate.Lanes, best.Lanes))
		if order > 0 {
			best = rate
		}
	}
	return best
}
