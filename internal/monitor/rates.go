package monitor

import (
	"context"

	"stride/internal/flow"
	"stride/internal/topology"
)

// Rates are in probes a second.
const (
	// A port's sound flows share portRate, and each has leastRate.
	portRate  = 20
	leastRate = 2
	// suspectRate is for a flow that has lost a probe. A loss of 2% then takes one each second.
	suspectRate = 50
	// neighbourRate is for the flows that share a port or a link with a bad one, until its fault is named. They
	// clear the parts that are sound, and keep the bad one from being cleared by a flow that was lucky.
	neighbourRate = 20
	// maxPortRate bounds the sum of a port's suspects and neighbours.
	maxPortRate = 300
)

// setRates tells the agents of each rate that has changed.
func (m *monitor) setRates(ctx context.Context) {
	suspects := m.suspectParts()
	flows := make([]float64, len(m.ports))
	raised := make([]float64, len(m.ports))
	wanted := make([]float64, len(m.flows))
	for i, f := range m.flows {
		switch {
		case !f.sound() || f.faults > 0:
			wanted[i] = suspectRate
		case suspects.crosses(f):
			wanted[i] = neighbourRate
		}
		flows[f.From]++
		raised[f.From] += wanted[i]
	}
	changed := map[flow.Key]float64{}
	for i, f := range m.flows {
		rate := max(leastRate, portRate/flows[f.From])
		if wanted[i] > 0 {
			rate = max(rate, wanted[i]*min(1, maxPortRate/raised[f.From]))
		}
		if rate != f.rate {
			f.rate = rate
			changed[f.Key] = rate
		}
	}
	if len(changed) > 0 {
		m.Watcher.Set(ctx, changed)
	}
}

// parts is a set of ports, by the direction in which flows cross them, and of links.
type parts struct {
	senders, receivers map[int]bool
	links              map[topology.Link]bool
}

// suspectParts gives what the lossy flows cross whose fault is not named yet. A broken flow is cleared up
// by a single probe of each neighbour.
func (m *monitor) suspectParts() parts {
	suspects := parts{senders: map[int]bool{}, receivers: map[int]bool{}, links: map[topology.Link]bool{}}
	add := func(f *watched) {
		if f.broken() || !f.bad() {
			return
		}
		suspects.senders[f.From] = true
		suspects.receivers[f.To] = true
		for _, link := range f.links {
			suspects.links[link] = true
		}
	}
	congested := map[*watched]bool{}
	for _, c := range m.faults.candidates {
		for _, f := range c.flows {
			if c.congestedRounds >= lossyHold {
				congested[f] = true
			} else {
				add(f)
			}
		}
	}
	for _, f := range m.flows {
		if f.faults == 0 && !congested[f] && m.isEvidence(f) {
			add(f)
		}
	}
	return suspects
}

func (p parts) crosses(f *watched) bool {
	for _, link := range f.links {
		if p.links[link] {
			return true
		}
	}
	return p.senders[f.From] || p.receivers[f.To]
}
