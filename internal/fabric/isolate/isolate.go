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
	// Floors holds, for each rail, the least Gb/s that passes. It may be nil.
	Floors []float64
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
	// early holds rates until there are enough to say what is typical.
	early   []Outcome
	settled bool
	typical float64
	floor   float64
	wanted  float64
	// failed counts flows without a rate, and failure is one of them.
	failed  int
	failure Outcome
}

// broken is true where several pairs tried and nothing passed.
func (g *group) broken() bool { return g.typical == 0 && g.failed > 2 }

// Scan is one scan under way: Sweep, then Retest.
type Scan struct {
	fabric Fabric
	config Config
	rails  [][]int
	railOf map[int]int

	groups    map[[2]int]*group
	tallies   [][2]tally
	tried     []bool
	suspects  []Outcome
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
	s.tallies, s.tried = make([][2]tally, ports), make([]bool, ports)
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
		s.groups[key] = &group{}
		if s.config.Floors != nil {
			s.groups[key].floor = min(s.config.Floors[from], s.config.Floors[to])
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
	// Below its floor, the group as a whole is at fault, and ports are judged against each other.
	if g.wanted = g.typical * (1 - s.config.Tolerance); g.typical >= g.floor {
		g.wanted = max(g.wanted, g.floor)
	}
	for _, flow := range g.early {
		s.judge(flow, flow.Gbps >= g.wanted)
	}
	g.early = nil
}

func (s *Scan) judge(flow Outcome, passed bool) {
	const maxSuspects, plenty = 1 << 18, 32
	s.tried[flow.From], s.tried[flow.To] = true, true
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

// Retest settles what the sweep left in doubt. After an error the verdict holds what was settled by then.
func (s *Scan) Retest(ctx context.Context) (Verdict, error) {
	var verdict Verdict
	for _, rails := range slices.SortedFunc(maps.Keys(s.groups), func(a, b [2]int) int { return slices.Compare(a[:], b[:]) }) {
		if g := s.groups[rails]; g.broken() {
			verdict.Faults = append(verdict.Faults, Fault{Outcome{Nobody, Nobody, 0, g.failure.Err}, rails, 0})
		} else if g.settled && g.typical < g.floor {
			verdict.Faults = append(verdict.Faults, Fault{Outcome{Nobody, Nobody, g.typical, ""}, rails, g.floor})
		}
	}
	faults, err := s.retestPorts(ctx)
	if err == nil {
		var pairs []Fault
		pairs, err = s.retestPairs(ctx, faults)
		faults = append(faults, pairs...)
	}
	verdict.Faults, verdict.Unsettled = append(verdict.Faults, faults...), s.unsettled
	for _, port := range slices.Concat(s.rails...) {
		if !s.tried[port] && s.fabric.Alive(port) {
			verdict.Untested = append(verdict.Untested, port)
		}
	}
	return verdict, err
}
