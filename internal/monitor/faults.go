package monitor

import (
	"maps"
	"slices"
	"time"

	"stride/internal/fabric/scan"
	"stride/internal/flow"
	"stride/internal/locate"
	"stride/internal/result"
)

// The flows over a bad part do not all show it at once, and a verdict on the first few may be wrong. So a
// fault is a candidate until the verdict has held for some rounds. Once named, it lasts for as long as its
// flows lose probes, whatever the verdicts say meanwhile.
const (
	brokenHold = 3
	lossyHold  = 8
	// A vague fault blames no one part, or rests on one flow. Early evidence looks like that.
	vagueBrokenHold = 7
	vagueLossyHold  = 20
	// replacingHold is for a fault of mostly the same flows as an ongoing one. It outlasts quietRounds, since
	// a repair also reaches its flows one by one.
	replacingHold = 25
	// pathsHold is how much longer a candidate waits for its flows' paths to be checked.
	pathsHold = 20
	// checkedFlows bounds those of a candidate's flows that are.
	checkedFlows = 6

	// A fault ends once most of its flows have lost nothing for quietRounds. One that has come back within
	// relapseRounds of its end is taken to flap, and needs flappingQuietRounds.
	quietRounds         = 20
	relapseRounds       = 600
	flappingQuietRounds = 60
)

// place is what a fault blames.
type place struct {
	scope result.Scope
	name  string
}

// candidate is a fault of the latest verdict.
type candidate struct {
	place place
	found locate.Fault
	fault result.Fault
	// flows holds those that it accounts for, and toCheck those whose paths are checked for it.
	flows, toCheck []*watched
	// rounds counts those in which the verdict has held, and roundsOfKind those with this symptom too.
	rounds, roundsOfKind int
	// congestedRounds counts the latest in which full queues explained it.
	congestedRounds int
}

// ongoing is a fault that has begun and not ended.
type ongoing struct {
	id    int
	place place
	fault result.Fault
	began time.Time
	// flows is nil for a host's own fault.
	flows map[*watched]bool
	// quiet is the rounds without loss that end it, and absent counts those since a verdict last had it.
	quiet, absent int
}

type faultState struct {
	// candidates holds those that are not named, or are named with another symptom.
	candidates []*candidate
	ongoing    []*ongoing
	// begun counts all faults so far, and ended holds the round in which a place's last one ended.
	begun int
	ended map[place]int
	// missingPorts holds the faults of the ports that live hosts lack.
	missingPorts []result.Fault
	// nextNotice is the first round in which to tell of congestion again.
	sawCongestion bool
	nextNotice    int
}

func (s *faultState) toCheck() (flows []*watched) {
	for _, c := range s.candidates {
		flows = append(flows, c.toCheck...)
	}
	return flows
}

func (s *faultState) awaitsPaths() bool {
	return slices.ContainsFunc(s.candidates, func(c *candidate) bool { return c.toCheck != nil })
}

func (m *monitor) updateFaults(verdict locate.Verdict) {
	m.updateHostFaults()
	named := map[place]*ongoing{}
	for _, s := range m.faults.ongoing {
		if s.flows != nil {
			named[s.place] = s
			s.absent++
		}
	}
	current := m.candidatesOf(verdict)
	m.faults.candidates = nil
	for _, c := range current {
		if s := named[c.place]; s != nil {
			s.absent = 0
			s.add(c.flows)
		}
	}
	for _, c := range current {
		same := named[c.place]
		switch {
		case same != nil && same.fault.Kind == c.fault.Kind:
		case m.isReady(c, same):
			m.name(c, same)
		default:
			m.faults.candidates = append(m.faults.candidates, c)
		}
	}
	m.endRepaired()
}

// candidatesOf words a verdict's faults, and counts on from the last round's.
func (m *monitor) candidatesOf(verdict locate.Verdict) (candidates []*candidate) {
	earlier := map[place]*candidate{}
	for _, c := range m.faults.candidates {
		earlier[c.place] = c
	}
	wording := scan.Wording{
		Ranks: m.cluster.Ranks, Rails: m.rails, HasTopology: m.site.Sources != nil, SmallProbes: true,
		Replay: func(flow.Key) string { return "" },
	}
	seen := map[place]bool{}
	for _, found := range verdict.Faults {
		// Some names tell the direction, which the first flows to show a fault may not.
		eitherWay := found
		eitherWay.Outbound = true
		c := &candidate{
			place: placeOf(wording.Fault(eitherWay, verdict.Map)), found: found,
			fault: wording.Fault(found, verdict.Map).Completed(), rounds: 1, roundsOfKind: 1,
		}
		if seen[c.place] {
			continue
		}
		seen[c.place] = true
		for _, f := range found.Explained {
			c.flows = append(c.flows, m.byKey[f.Key])
		}
		if before := earlier[c.place]; before != nil {
			c.rounds += before.rounds
			c.toCheck = before.toCheck
			c.congestedRounds = before.congestedRounds
			if before.fault.Kind == c.fault.Kind {
				c.roundsOfKind += before.roundsOfKind
			}
		}
		m.noteCongestion(c)
		candidates = append(candidates, c)
	}
	return candidates
}

func placeOf(fault result.Fault) place {
	fault = fault.Completed()
	return place{fault.Scope, fault.Blames.Name}
}

// isReady reports whether a candidate may be named. same is the ongoing fault of its place, or nil.
func (m *monitor) isReady(c *candidate, same *ongoing) bool {
	isBroken := c.found.Symptom == locate.Broken
	switch {
	case same != nil && isBroken:
		return c.roundsOfKind >= brokenHold
	case same != nil:
		return c.roundsOfKind >= replacingHold
	case m.areQuiet(c.flows, quietRounds), c.congestedRounds > 0:
		return false
	}
	hold := m.holdOf(c)
	hasHeld := c.rounds >= max(hold, lossyHold) || isBroken && c.roundsOfKind >= hold
	return m.hasCheckedPaths(c) && hasHeld || c.rounds >= hold+pathsHold
}

func (m *monitor) holdOf(c *candidate) int {
	found := c.found
	isVague := found.Candidates != nil || found.Partly || found.Kind == locate.PortPair || len(found.Bad) < 2
	isBroken := found.Symptom == locate.Broken
	switch {
	case mostly(c.flows, func(f *watched) bool { return f.faults > 0 }), m.replacedBy(c) != nil:
		return replacingHold
	case isBroken && isVague:
		return vagueBrokenHold
	case isBroken:
		return brokenHold
	case isVague:
		return vagueLossyHold
	}
	return lossyHold
}

// hasCheckedPaths has the paths of a candidate's flows checked, and reports whether that is done. A dead flow
// cannot show that routes have changed, so a sound one of each of its ports is checked too.
func (m *monitor) hasCheckedPaths(c *candidate) bool {
	if c.found.BlamesPort() {
		return true
	}
	if c.toCheck == nil {
		m.askPathChecks(c)
		return false
	}
	isUnplaced := c.found.Kind == locate.PortPair || c.found.Partly
	for _, f := range c.flows {
		// It may have moved onto a dead cable, from which no check comes back.
		if isUnplaced && f.broken() && f.confirmed < m.paths.changed && !m.paths.unsure {
			f.confirmed = m.round
			f.outdated = true
			f.traces = traceTries
		}
	}
	isWaiting := slices.ContainsFunc(c.toCheck, m.isDue) ||
		!c.restsOnKnownPaths() && slices.ContainsFunc(c.flows, m.isDue)
	return !isWaiting && !m.paths.unsure && !m.paths.learning
}

// restsOnKnownPaths reports whether a candidate is one cable or switch, which further traces would not narrow.
func (c *candidate) restsOnKnownPaths() bool {
	isOnePart := c.found.Kind == locate.Cable || c.found.Kind == locate.Switch
	return isOnePart && c.found.Candidates == nil && !c.found.Partly
}

func (m *monitor) askPathChecks(c *candidate) {
	c.toCheck = []*watched{}
	ends := map[int]bool{}
	for _, bad := range c.found.Bad[:min(len(c.found.Bad), checkedFlows)] {
		ends[bad.From] = true
		ends[bad.To] = true
		if f := m.byKey[bad.Key]; !f.broken() {
			c.toCheck = append(c.toCheck, f)
		}
	}
	for _, f := range m.flows {
		if ends[f.From] && f.sound() && f.cleanRounds > 0 && slices.ContainsFunc(f.links, m.isTrunk) {
			delete(ends, f.From)
			c.toCheck = append(c.toCheck, f)
		}
	}
	for _, f := range c.toCheck {
		// The verdicts of the first rounds differ, and each would ask again.
		if m.round-f.confirmed > brokenHold {
			m.askCheck(f, 1)
		}
	}
}

// replacedBy lists the ongoing faults that the verdict has dropped, and most of whose flows a candidate has.
func (m *monitor) replacedBy(c *candidate) (replaced []*ongoing) {
	for _, s := range m.faults.ongoing {
		if s.absent == 0 {
			continue
		}
		shared := 0
		for _, f := range c.flows {
			if s.flows[f] {
				shared++
			}
		}
		if 2*shared > len(s.flows) {
			replaced = append(replaced, s)
		}
	}
	return replaced
}

func (m *monitor) name(c *candidate, same *ongoing) {
	replaced := m.replacedBy(c)
	s := &ongoing{place: c.place, fault: c.fault, flows: map[*watched]bool{}, quiet: quietRounds}
	if _, isRelapse := m.faults.ended[c.place]; isRelapse {
		s.quiet = flappingQuietRounds
	}
	if same != nil {
		replaced = append(replaced, same)
		s.quiet = same.quiet
	}
	s.add(c.flows)
	for _, old := range replaced {
		m.end(old, Replaced)
	}
	m.begin(s)
}

func (s *ongoing) add(flows []*watched) {
	for _, f := range flows {
		if !s.flows[f] {
			s.flows[f] = true
			f.faults++
		}
	}
}

func (m *monitor) endRepaired() {
	maps.DeleteFunc(m.faults.ended, func(_ place, round int) bool { return m.round-round > relapseRounds })
	for _, s := range slices.Clone(m.faults.ongoing) {
		if s.flows == nil {
			continue
		}
		live := slices.DeleteFunc(slices.Collect(maps.Keys(s.flows)), func(f *watched) bool { return !m.bothAlive(f) })
		// A flow that another fault accounts for says nothing of this one.
		own := slices.DeleteFunc(slices.Clone(live), func(f *watched) bool { return f.faults > 1 })
		switch {
		case m.areQuiet(own, s.quiet), m.areQuiet(live, s.quiet):
			for f := range s.flows {
				f.window = window{}
			}
			m.faults.ended[s.place] = m.round
			m.end(s, Cleared)
		case len(own) == 0 && len(live) > 0 && s.absent >= s.quiet:
			m.end(s, Replaced)
		}
	}
}

func (m *monitor) areQuiet(flows []*watched, rounds int) bool {
	return mostly(flows, func(f *watched) bool { return f.cleanRounds >= rounds })
}

func mostly(flows []*watched, is func(*watched) bool) bool {
	count := 0
	for _, f := range flows {
		if is(f) {
			count++
		}
	}
	return 2*count > len(flows)
}

func (m *monitor) begin(s *ongoing) {
	m.faults.begun++
	s.id = m.faults.begun
	s.began = time.Now()
	s.fault.Candidates = s.fault.Candidates[:min(len(s.fault.Candidates), result.MaxCandidates)]
	m.faults.ongoing = append(m.faults.ongoing, s)
	m.Event(Event{Schema: EventSchema, Time: s.began.UTC(), Change: Began, ID: s.id, Fault: s.fault})
}

func (m *monitor) end(s *ongoing, why Reason) {
	for f := range s.flows {
		f.faults--
	}
	m.faults.ongoing = slices.DeleteFunc(m.faults.ongoing, func(other *ongoing) bool { return other == s })
	m.Event(Event{
		Schema: EventSchema, Time: time.Now().UTC(), Change: Ended, ID: s.id, Fault: s.fault,
		Reason: why, Seconds: time.Since(s.began).Round(time.Millisecond).Seconds(),
	})
}
