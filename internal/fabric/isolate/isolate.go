// Package isolate finds the bad port or pair. It plans rounds and judges their rates, and sends nothing
// itself. A sweep raises suspects; only one that also fails its retests is named.
package isolate

import (
	"cmp"
	"context"
	"maps"
	"slices"
)

// Config says how to scan. Ports are numbered from 0.
type Config struct {
	// Rounds bounds the sweep within a rail, and between any two rails.
	Rounds    int
	CrossRail bool
	// Tolerance is the share by which a flow may fall short of the typical one.
	Tolerance float64
	// Floor, unless nil, gives the least Gb/s that passes on a rail. It is first called after a round,
	// since a share of the ceiling depends on the MTU that rdma_cm negotiates.
	Floor func(rail int) float64
	// FloorsHoldTogether asks for the floors while all pairs run, and not only of each pair alone.
	FloorsHoldTogether bool
}

// Outcome is one direction of a pair: a rate, or else an error.
type Outcome struct {
	From, To int
	Gbps     float64
	Err      string
}

// Fabric runs rounds.
type Fabric interface {
	// Round tests the pairs at once. Its error ends the scan.
	Round(ctx context.Context, pairs []Pair) ([]Outcome, error)
	// Alive is false once a port's host is lost.
	Alive(port int) bool
}

// Nobody stands in a Fault for an end that does not matter.
const Nobody = -1

// Fault is a path that failed every test: out of a port (To is Nobody), into one (From is Nobody),
// between two, or, with both Nobody, throughout Rails. It holds the best outcome.
type Fault struct {
	Outcome
	Rails  [2]int
	Wanted float64
}

// Verdict is what a scan found.
type Verdict struct {
	Faults []Fault
	// Unsettled counts suspect flows that there were too many of to retest.
	Unsettled int
	// Untested lists live ports that no flow ran on.
	Untested []int
	Crowded  []Crowding
	// Recovered holds the flows that failed outright in the sweep, and were cleared by a retest.
	Recovered []Outcome
}

const (
	outbound = iota
	inbound
)

// tally counts the flows within its rail that passed and failed in one direction of a port.
type tally struct{ good, bad int }

func (t tally) trusted() bool { return t.good > 0 && t.good >= t.bad }

// group is the flows within one rail, or between two, which should all be alike.
type group struct {
	rails [2]int
	// early holds rates until there are enough to say what is typical.
	early   []Outcome
	settled bool
	typical float64
	floor   float64
	wanted  float64
	// fastest holds the pairs of the best early flows. alone is what one of them reached by itself,
	// where that showed that a group below its floor can do better.
	fastest []Pair
	alone   float64
	// failed counts flows without a rate, and failure is one of them.
	failed  int
	failure Outcome
}

// broken is true where several pairs tried and nothing passed.
func (g *group) broken() bool { return g.typical == 0 && g.failed > 2 }

func (g *group) belowFloor() bool { return g.settled && g.typical < g.floor }

// Scan is one scan under way: Sweep, then Retest.
type Scan struct {
	fabric Fabric
	config Config
	rails  [][]int
	railOf map[int]int

	groups    map[[2]int]*group
	tallies   [][2]tally
	best      [][2]float64
	tried     []bool
	suspects  []Outcome
	recovered []Outcome
	unsettled int
}

// New plans a scan of the ports in rails.
func New(fabric Fabric, rails [][]int, config Config) *Scan {
	s := &Scan{fabric: fabric, config: config, rails: rails, railOf: map[int]int{}, groups: map[[2]int]*group{}}
	ports := 0
	for number, rail := range rails {
		for _, port := range rail {
			s.railOf[port], ports = number, max(ports, port+1)
		}
	}
	s.tallies = make([][2]tally, ports)
	s.best = make([][2]float64, ports)
	s.tried = make([]bool, ports)
	return s
}

// Sweep runs the scheduled rounds, less the pairs of lost hosts.
func (s *Scan) Sweep(ctx context.Context) error {
	for pairs := range Schedule(s.rails, s.config) {
		pairs = slices.DeleteFunc(pairs, func(pair Pair) bool { return !s.alive(pair.A, pair.B) })
		outcomes, err := s.fabric.Round(ctx, pairs)
		if err != nil {
			return err
		}
		for _, outcome := range outcomes {
			s.take(outcome)
		}
		for rails, group := range s.groups {
			if len(group.early) >= FewRounds*len(s.rails[rails[0]]) {
				s.settle(group)
			}
		}
	}
	for _, group := range s.groups {
		s.settle(group)
	}
	return nil
}

func (s *Scan) alive(a, b int) bool { return s.fabric.Alive(a) && s.fabric.Alive(b) }

func (s *Scan) groupOf(flow Outcome) *group {
	from, to := s.railOf[flow.From], s.railOf[flow.To]
	key := [2]int{min(from, to), max(from, to)}
	if s.groups[key] == nil {
		s.groups[key] = &group{rails: key}
		if s.config.Floor != nil {
			s.groups[key].floor = min(s.config.Floor(from), s.config.Floor(to))
		}
	}
	return s.groups[key]
}

func (s *Scan) take(flow Outcome) {
	switch group := s.groupOf(flow); {
	case !s.alive(flow.From, flow.To):
	case flow.Err != "":
		group.failed, group.failure = group.failed+1, flow
		s.judge(flow, false)
	case group.settled:
		s.judge(flow, flow.Gbps >= group.wanted)
	default:
		group.early = append(group.early, flow)
	}
}

// settle fixes the typical rate: the median, or the upper quartile where one bad port is in half the flows.
func (s *Scan) settle(g *group) {
	if len(g.early) == 0 {
		return
	}
	slices.SortFunc(g.early, func(a, b Outcome) int { return cmp.Compare(a.Gbps, b.Gbps) })
	middle := len(g.early) / 2
	if len(g.early) < 8*FewRounds {
		middle = len(g.early) * 3 / 4
	}
	g.settled, g.typical = true, g.early[middle].Gbps
	// In a group that is below its floor, ports are first judged against each other.
	g.wanted = g.typical * (1 - s.config.Tolerance)
	if !g.belowFloor() {
		g.wanted = max(g.wanted, g.floor)
	}
	for _, flow := range slices.Backward(g.early[max(0, len(g.early)-slowRetests):]) {
		g.fastest = append(g.fastest, Pair{flow.From, flow.To})
	}
	for _, flow := range g.early {
		s.judge(flow, flow.Gbps >= g.wanted)
	}
	g.early = nil
}

func (s *Scan) judge(flow Outcome, passed bool) {
	const maxSuspects, plenty = 1 << 18, 32
	s.tried[flow.From], s.tried[flow.To] = true, true
	s.noteBest(flow)
	explained := false
	if s.railOf[flow.From] == s.railOf[flow.To] {
		for _, count := range []*tally{&s.tallies[flow.From][outbound], &s.tallies[flow.To][inbound]} {
			if passed {
				count.good++
			} else {
				count.bad++
			}
			explained = explained || count.bad > plenty && !count.trusted()
		}
	}
	switch {
	case passed || explained:
	case len(s.suspects) < maxSuspects:
		s.suspects = append(s.suspects, flow)
	default:
		s.unsettled++
	}
}

func (s *Scan) sortedGroups() []*group {
	return slices.SortedFunc(maps.Values(s.groups), func(a, b *group) int { return slices.Compare(a.rails[:], b.rails[:]) })
}

// Retest settles what the sweep left in doubt. After an error the verdict holds what was settled by then.
func (s *Scan) Retest(ctx context.Context) (Verdict, error) {
	var verdict Verdict
	for _, g := range s.sortedGroups() {
		if !g.belowFloor() {
			continue
		}
		if err := s.retestGroup(ctx, g); err != nil {
			return verdict, err
		}
	}
	ports, err := s.retestPorts(ctx)
	var pairs []Fault
	if err == nil {
		pairs, err = s.retestPairs(ctx, ports)
	}
	s.judgeGroups(&verdict, ports)
	verdict.Faults = slices.Concat(verdict.Faults, ports, pairs)
	verdict.Unsettled = s.unsettled
	verdict.Recovered = s.recovered
	for _, port := range slices.Concat(s.rails...) {
		if !s.tried[port] && s.fabric.Alive(port) {
			verdict.Untested = append(verdict.Untested, port)
		}
	}
	return verdict, err
}
