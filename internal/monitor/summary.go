package monitor

import (
	"fmt"

	"stride/internal/diagnose"
)

// probesToPass is how many probes of a port must have been judged. A loss of 2% shows among them 19 times in 20.
const probesToPass = 150

// Summary is what a whole run has shown.
type Summary struct {
	Ports, Flows int
	Probes, Lost uint64
	// Faults counts those that began, and Ongoing those among them that have not ended.
	Faults, Ongoing int
	// Doubt says why a run without a fault is no pass, and is empty if it is one.
	Doubt string
}

// String is the last line of a run.
func (s Summary) String() string {
	return fmt.Sprintf("%d probes between %d ports were judged, and %d were lost; %s",
		s.Probes, s.Ports, s.Lost, s.FaultsText())
}

// FaultsText counts the faults in words.
func (s Summary) FaultsText() string {
	switch s.Faults {
	case 0:
		return "no fault began"
	case 1:
		return "1 fault began, and " + []string{"has ended", "has not ended"}[s.Ongoing]
	}
	return fmt.Sprintf("%d faults began, with %d still ongoing", s.Faults, s.Ongoing)
}

func (m *monitor) summary() Summary {
	s := Summary{Ports: len(m.ports), Flows: len(m.flows), Faults: m.faults.begun, Ongoing: len(m.faults.ongoing)}
	for _, p := range m.ports {
		s.Probes += p.judged
		s.Lost += p.lost
	}
	// Each was counted at both of its ends.
	s.Probes /= 2
	s.Lost /= 2
	s.Doubt = m.doubt(s)
	return s
}

func (m *monitor) doubt(s Summary) string {
	for _, h := range m.hosts {
		if h.withheld {
			return h.node.Name + " is drained or cordoned, and was not watched; leave it out, or return it to service"
		}
		if h.node.Lost() != nil {
			return fmt.Sprintf("%s is out of reach: %v", h.node.Name, h.node.Lost())
		}
	}
	for number, p := range m.ports {
		rank := m.cluster.Ranks[number]
		switch {
		case len(m.rails[p.rail]) == 1 && p.judged == 0:
			return fmt.Sprintf("%s has no peer on its rail; add a host, or leave the port out with -d", rank)
		case p.judged < probesToPass:
			return fmt.Sprintf("%d probes of %s were judged, and a pass takes %d; give a longer -D",
				p.judged, rank, probesToPass)
		case !m.isWatched(p):
			return fmt.Sprintf("no probe of %s was judged in the last %d s; look at its host's load",
				rank, watchedRounds)
		}
	}
	for _, c := range m.faults.candidates {
		if c.congestedRounds > 0 {
			return fmt.Sprintf("full queues drop probes at %s, which would hide a fault there; "+
				"watch it under less load", c.fault.Blames.Name)
		}
	}
	for _, f := range m.flows {
		// One stray loss is no ground for doubt, or a large fabric would never pass.
		if f.broken() || !f.sound() && f.window.total.Resends > 1 {
			return fmt.Sprintf("probes from %s to %s were lost, and their cause is not settled; give a longer -D",
				m.cluster.Ranks[f.From], m.cluster.Ranks[f.To])
		}
	}
	switch c := m.coverage; {
	case float64(s.Lost) > diagnose.ToleratedLossShare*float64(s.Probes) && !m.faults.sawCongestion:
		return fmt.Sprintf("%d of %d probes were lost, too thinly spread to name a cause; give a longer -D, "+
			"or run stride fabric scan", s.Lost, s.Probes)
	case c.Measured < c.Cables:
		return fmt.Sprintf("probes crossed %d of the %d known cables between switches both ways; give a longer -D",
			c.Measured, c.Cables)
	}
	return ""
}

// watchedRounds is how long a port counts as watched after a probe of it was judged.
const watchedRounds = 30

func (m *monitor) isWatched(p *port) bool {
	return p.lastJudged > 0 && m.round-p.lastJudged < watchedRounds
}
