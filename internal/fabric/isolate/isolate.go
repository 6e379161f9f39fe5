// Package isolate finds the bad port, path or rail of a fabric. It plans rounds of pair tests and judges
// their rates. It sends nothing itself: package scan gives it a Fabric to run the rounds, and words its verdict.
//
// A rail is the ports, one on each host, that should all reach each other at the same rate. A flow is one
// direction of a pair's test. A floor is the least rate that passes, however the other flows do.
//
// A scan has two stages. Sweep runs the schedule and compares each flow with its rail's typical flow.
// Retest then repeats what fell short, a few pairs at a time: first whole rails, then ports, then the
// paths that no bad port explains. Only a suspect that also fails its retests becomes a Fault.
package isolate

import (
	"context"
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

// Scan is one scan under way: Sweep, then Retest. It is not safe for concurrent use.
type Scan struct {
	fabric Fabric
	config Config
	rails  [][]int
	railOf map[int]int

	groups map[[2]int]*group
	// ports is indexed by a port's number.
	ports []portStats
	// badFlows holds the sweep's slow and failed flows, which may need a retest as paths.
	badFlows  []Outcome
	recovered []Outcome
	unsettled int
}

// New plans a scan of the ports in rails.
func New(fabric Fabric, rails [][]int, config Config) *Scan {
	s := &Scan{fabric: fabric, config: config, rails: rails, railOf: map[int]int{}, groups: map[[2]int]*group{}}
	ports := 0
	for number, rail := range rails {
		for _, port := range rail {
			s.railOf[port] = number
			ports = max(ports, port+1)
		}
	}
	s.ports = make([]portStats, ports)
	return s
}

// Sweep runs the scheduled rounds, less the pairs of lost hosts.
func (s *Scan) Sweep(ctx context.Context) error {
	for pairs := range Schedule(s.rails, s.config) {
		pairs = slices.DeleteFunc(pairs, func(pair Pair) bool { return !s.bothAlive(pair.A, pair.B) })
		flows, err := s.fabric.Round(ctx, pairs)
		if err != nil {
			return err
		}
		for _, flow := range flows {
			s.addFlow(flow)
		}
		// A few rounds tell the typical rate. Later flows are judged as they come, and need no memory.
		for rails, g := range s.groups {
			if len(g.pending) >= FewRounds*len(s.rails[rails[0]]) {
				s.judgePending(g)
			}
		}
	}
	for _, g := range s.groups {
		s.judgePending(g)
	}
	return nil
}

// Retest confirms or clears the sweep's suspects. After an error the verdict holds what was confirmed by then.
func (s *Scan) Retest(ctx context.Context) (Verdict, error) {
	for _, g := range s.sortedGroups() {
		if !g.belowFloor() {
			continue
		}
		if err := s.retestGroup(ctx, g); err != nil {
			return Verdict{}, err
		}
	}
	portFaults, err := s.retestPorts(ctx)
	var pathFaults []Fault
	if err == nil {
		pathFaults, err = s.retestPaths(ctx, portFaults)
	}
	railFaults, oversubscribed := s.judgeGroups(portFaults)
	return Verdict{
		Faults:         slices.Concat(railFaults, portFaults, pathFaults),
		Unsettled:      s.unsettled,
		Untested:       s.untestedPorts(),
		Oversubscribed: oversubscribed,
		Recovered:      s.recovered,
	}, err
}

func (s *Scan) untestedPorts() (untested []int) {
	for _, port := range slices.Concat(s.rails...) {
		if !s.ports[port].tested && s.fabric.Alive(port) {
			untested = append(untested, port)
		}
	}
	return untested
}

func (s *Scan) bothAlive(a, b int) bool { return s.fabric.Alive(a) && s.fabric.Alive(b) }
