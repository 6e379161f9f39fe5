package locate

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"stride/internal/flow"
	"stride/internal/topology"
)

// Verdict is what the evidence shows.
type Verdict struct {
	Faults []Fault
	// Unsettled counts the suspect flows that were neither cleared nor traced to a fault.
	Unsettled int
	// Recovered holds the flows that failed outright, and then passed.
	Recovered      []*Flow
	Oversubscribed []Oversubscription
	// Ports is indexed by port.
	Ports    []PortFigures
	Coverage Coverage
	// Map is that to which the cables and switches of the parts belong.
	Map *topology.Map
}

// Fault is one cause, confirmed by retests.
type Fault struct {
	// Part is at fault, unless there are Candidates. It is then only the first of them, or a Core or PortPair.
	Part
	// Candidates lists the parts of which any one would explain the evidence.
	Candidates []Part
	// Partly is set where only some of the flows over the part are bad. It then stands for paths that it hides.
	Partly  bool
	Symptom Symptom
	// Outbound and Inbound are the directions that are bad, seen from a port, from a pair's first port,
	// or from the lower switch of a cable or of paths.
	Outbound, Inbound bool

	// Gbps is the best rate of the confirmed flows, and WantedGbps would have passed.
	Gbps, WantedGbps float64
	// BelowFloor is set where the rate wanted is the floor that Limits gave.
	BelowFloor bool
	Loss       flow.Loss
	// IdleRTT is the shortest round trip of the confirmed flows, and UsualRTT that of their class.
	IdleRTT, UsualRTT time.Duration
	// Err is why a broken flow failed.
	Err error
	// Bad holds the flows that show the fault, the confirmed ones first. Flows counts all that crossed the part.
	Bad   []*Flow
	Flows int
	// Explained holds every flow that is not sound and that the fault accounts for, whether others do or not.
	Explained []*Flow
}

// BlamesPort reports whether the fault lies with one host's port, and nothing else could explain it.
func (f Fault) BlamesPort() bool { return f.Kind == Port && !f.Partly && f.Candidates == nil }

// Oversubscription is a rail, or a pair of rails, whose flows are slower in one setting than in another.
type Oversubscription struct {
	Rails [2]int
	// BetweenLeaves sets a lone flow between leaves against one within a leaf. Otherwise a flow
	// is below the floor while all pairs run, and is set against a lone one.
	BetweenLeaves      bool
	SlowGbps, FastGbps float64
	// Suspects lists the switches that all of the slow flows between leaves cross. A fault of any one of them
	// would look the same as uplinks that are slower by design.
	Suspects []Part
}

// PortFigures is what a port's flows did.
type PortFigures struct {
	// OwnFlows leaves out those that a fault elsewhere explains, and those that are unsettled. The figures
	// are those of its own flows, or of all where it has none.
	Flows, OwnFlows       int
	SendGbps, ReceiveGbps float64
	Loss                  flow.Loss
	IdleRTT               time.Duration
}

func (j *judgement) verdict() Verdict {
	v := Verdict{Map: j.topo, Coverage: j.coverage()}
	named := map[*cause]bool{}
	for _, c := range j.causes {
		if j.isConfirmed(c) {
			named[c] = true
			v.Faults = append(v.Faults, j.fault(c))
		}
	}
	for _, group := range j.groups() {
		j.judgeGroup(group, &v)
	}
	slices.SortStableFunc(v.Faults, func(a, b Fault) int { return compareParts(a.Part, b.Part) })
	for _, f := range j.flows {
		if !f.sound() && !named[f.cause] {
			v.Unsettled++
		}
		if f.sound() && f.err != nil {
			v.Recovered = append(v.Recovered, f.Flow)
		}
	}
	v.Unsettled += j.unsteadyFlows()
	v.Ports = j.portFigures(named)
	return v
}

// witnesses picks the flows whose retests decide a cause: two, in different directions if it has both.
func (j *judgement) witnesses(c *cause) []*assessed {
	flows := slices.DeleteFunc(slices.Clone(c.flows), func(f *assessed) bool {
		return f.certainty != confirmed && !f.repeatable()
	})
	// Flows that are further along come first, so that the choice stays the same from one round to the next.
	slices.SortStableFunc(flows, func(a, b *assessed) int {
		return cmp.Or(
			cmp.Compare(b.certainty, a.certainty),
			cmp.Compare(len(b.Trials), len(a.Trials)),
			cmp.Compare(len(a.suspects), len(b.suspects)),
		)
	})
	if len(flows) <= 2 {
		return flows
	}
	// Counts grow by themselves, and a flow that has only begun to lose takes nothing from two that have long.
	if isCount(flows[0].Trials) {
		return flows[:2]
	}
	isOpposite := func(f *assessed) bool { return j.isOutbound(c, f) != j.isOutbound(c, flows[0]) }
	return []*assessed{flows[0], flows[max(1, slices.IndexFunc(flows, isOpposite))]}
}

// openWitnesses lists those that need further retests.
func (j *judgement) openWitnesses(c *cause) []*assessed {
	witnesses := j.witnesses(c)
	isLone := len(witnesses) == 1
	return slices.DeleteFunc(witnesses, func(f *assessed) bool {
		mayBeNoise := isLone && f.symptom <= Slow && f.retests < loneRetests && f.repeatable()
		return f.certainty == confirmed && !mayBeNoise
	})
}

func (j *judgement) isConfirmed(c *cause) bool {
	return len(j.witnesses(c)) > 0 && len(j.openWitnesses(c)) == 0
}

// isOutbound reports whether a flow's data crosses a cause in its outbound direction.
func (j *judgement) isOutbound(c *cause, f *assessed) bool {
	if c.Kind == PortPair || c.Kind == Port {
		return f.From == c.ID
	}
	for _, h := range f.path.there {
		if c.hops[h] && j.isLink(h) {
			return j.hiddenOver(j.link(h)).outbound()
		}
		if c.hops[h] {
			return h.outbound()
		}
	}
	return false
}

func (j *judgement) fault(c *cause) Fault {
	fault := Fault{Part: c.Part, Partly: c.partly}
	if c.rivals != nil {
		fault.Candidates = []Part{c.Part}
		for _, rival := range c.rivals {
			fault.Candidates = append(fault.Candidates, rival.Part)
		}
		slices.SortFunc(fault.Candidates, compareParts)
		// Two ports that have met only each other cannot be told apart.
		if fault.Candidates[0].Kind == Port && fault.Candidates[1].Kind == Port {
			fault.Part = pairOf(c.flows[0])
		}
	}
	flows := slices.Clone(c.flows)
	// The symptom is that of most confirmed flows.
	votes := map[Symptom]int{}
	for _, f := range flows {
		if f.certainty == confirmed {
			votes[f.symptom]++
		}
	}
	slices.SortStableFunc(flows, func(a, b *assessed) int {
		return cmp.Or(
			cmp.Compare(b.certainty, a.certainty),
			cmp.Compare(votes[b.symptom], votes[a.symptom]),
			cmp.Compare(b.symptom, a.symptom),
		)
	})
	fault.Symptom = flows[0].symptom
	seenFrom := &cause{Part: fault.Part, hops: c.hops}
	for _, f := range flows {
		fault.Bad = append(fault.Bad, f.Flow)
		if f.certainty != confirmed {
			continue
		}
		if j.isOutbound(seenFrom, f) {
			fault.Outbound = true
		} else {
			fault.Inbound = true
		}
		if f.symptom == fault.Symptom {
			fault.addFigures(f)
		}
	}
	for _, f := range j.flows {
		if f.cause == c || slices.ContainsFunc(f.path.there, func(h hop) bool { return c.hops[h] }) {
			fault.Flows++
		}
		if f.cause == c {
			fault.Explained = append(fault.Explained, f.Flow)
		}
	}
	return fault
}

func (f *Fault) addFigures(bad *assessed) {
	if bad.symptom == Broken {
		f.Err = cmp.Or[error](f.Err, bad.err)
		return
	}
	if bad.gbps >= f.Gbps {
		f.Gbps = bad.gbps
		f.WantedGbps = bad.class.wantedGbps
	}
	if bad.symptom == Lossy {
		f.Loss.Packets += bad.loss.Packets
		f.Loss.Resends += bad.loss.Resends
	}
	if f.IdleRTT == 0 || bad.rtt < f.IdleRTT {
		f.IdleRTT = bad.rtt
		f.UsualRTT = bad.class.usualRTT
	}
}

// judgeGroup adds what is wrong with one rail's flows as a whole.
func (j *judgement) judgeGroup(group []*class, v *Verdict) {
	nearest := group[0]
	farthest := group[len(group)-1]
	rail := Part{Kind: Rail, ID: nearest.rails[0], Other: nearest.rails[1]}
	if slow := slices.IndexFunc(group, (*class).slowAllOver); slow >= 0 {
		fault := j.faultOfClass(rail, group[slow], group[slow].typicalGbps)
		if slow > 0 {
			j.narrowToCore(&fault, group[slow])
		}
		v.Faults = append(v.Faults, fault)
		return
	}
	if j.slowBetweenLeaves(group) {
		v.Oversubscribed = append(v.Oversubscribed, Oversubscription{
			Rails: nearest.rails, BetweenLeaves: true, SlowGbps: farthest.typicalGbps, FastGbps: nearest.typicalGbps,
			Suspects: j.crossedByAll(farthest),
		})
	}
	all, uncontended := sweepRates(group)
	floor := j.floorOf(nearest.rails)
	switch {
	case j.FloorsHoldTogether && uncontended > 0 && uncontended < floor:
		v.Faults = append(v.Faults, j.faultOfClass(rail, nearest, uncontended))
	case all > 0 && all < floor:
		rates := Oversubscription{Rails: nearest.rails, SlowGbps: all, FastGbps: nearest.bestGbps}
		v.Oversubscribed = append(v.Oversubscribed, rates)
	}
}

// sweepRates gives the median rate, while all pairs ran, of the sound flows and of those not known to collide.
func sweepRates(group []*class) (all, uncontended float64) {
	var rates, uncontendedRates []float64
	for _, c := range group {
		for _, f := range c.flows {
			first := f.Trials[0]
			if !f.sound() || first.Isolation > Together || first.Err != nil || first.Gentle {
				continue
			}
			rates = append(rates, first.Gbps)
			if first.Isolation == Together {
				uncontendedRates = append(uncontendedRates, first.Gbps)
			}
		}
	}
	slices.Sort(rates)
	slices.Sort(uncontendedRates)
	return median(rates), median(uncontendedRates)
}

func (j *judgement) faultOfClass(part Part, c *class, gbps float64) Fault {
	fault := Fault{
		Part: part, Symptom: Slow, Gbps: gbps, WantedGbps: c.floorGbps, Flows: len(c.flows),
		BelowFloor: c.floorGbps == j.floorOf(c.rails),
	}
	for _, f := range c.flows {
		if f.gbps > 0 && f.Trials[0].Gbps < c.floorGbps {
			fault.Bad = append(fault.Bad, f.Flow)
		}
	}
	return fault
}

// narrowToCore lays a class between leaves that is slow all over on the switches that all of its flows cross.
func (j *judgement) narrowToCore(fault *Fault, c *class) {
	fault.Kind = Core
	fault.Candidates = j.crossedByAll(c)
	if len(fault.Candidates) == 1 {
		fault.Part = fault.Candidates[0]
		fault.Candidates = nil
	}
}

// crossedByAll lists the switches that no flow of a class avoids, leaving out a few untraced ones.
func (j *judgement) crossedByAll(c *class) (switches []Part) {
	flows := slices.DeleteFunc(slices.Clone(c.flows), func(f *assessed) bool { return f.path.gaps != nil })
	if 2*len(flows) <= len(c.flows) {
		flows = c.flows
	}
	crossings := map[topology.NodeID]int{}
	for _, f := range flows {
		crossed := map[topology.NodeID]bool{j.leafOf[f.From]: true, j.leafOf[f.To]: true}
		for _, h := range f.path.there {
			if j.isLink(h) {
				crossed[j.graph.To(j.link(h)).Node] = true
			}
		}
		for node := range crossed {
			crossings[node]++
		}
	}
	for _, node := range slices.Sorted(maps.Keys(crossings)) {
		if crossings[node] == len(flows) {
			switches = append(switches, Part{Kind: Switch, ID: int(node)})
		}
	}
	return switches
}

func (j *judgement) portFigures(named map[*cause]bool) []PortFigures {
	all := make([][]*assessed, len(j.railOf))
	for _, f := range j.flows {
		all[f.From] = append(all[f.From], f)
		all[f.To] = append(all[f.To], f)
	}
	figures := make([]PortFigures, len(all))
	for port, flows := range all {
		own := slices.DeleteFunc(slices.Clone(flows), func(f *assessed) bool {
			isOwnFault := named[f.cause] && f.cause.Part == Part{Kind: Port, ID: port} && !f.cause.partly
			return !f.sound() && (!isOwnFault || f.cause.rivals != nil)
		})
		if len(own) > 0 {
			figures[port] = figuresOf(port, own)
		} else {
			figures[port] = figuresOf(port, flows)
		}
		figures[port].Flows = len(flows)
		figures[port].OwnFlows = len(own)
	}
	return figures
}

func figuresOf(port int, flows []*assessed) (figures PortFigures) {
	var sent, received []float64
	var trips []time.Duration
	for _, f := range flows {
		if f.gbps > 0 && f.From == port {
			sent = append(sent, f.gbps)
		} else if f.gbps > 0 {
			received = append(received, f.gbps)
		}
		if f.rtt > 0 {
			trips = append(trips, f.rtt)
		}
		figures.Loss.Packets += f.loss.Packets
		figures.Loss.Resends += f.loss.Resends
	}
	slices.Sort(sent)
	slices.Sort(received)
	slices.Sort(trips)
	figures.SendGbps = median(sent)
	figures.ReceiveGbps = median(received)
	figures.IdleRTT = median(trips)
	return figures
}
