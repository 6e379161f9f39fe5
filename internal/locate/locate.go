// Package locate finds the smallest set of ports, cables and switches that explains a fabric's samples.
// It sends nothing and reads nothing itself.
//
// It has two halves. Judge takes Evidence, gathered in any way, and gives a Verdict:
//
//   - layout.go turns each flow's path into hops;
//   - class.go works out what similar flows should reach;
//   - assess.go holds each flow against that, and notes what it proves of its hops;
//   - explain.go picks the parts that account for the bad flows.
//
// A Search gathers the evidence for a scan. After a sweep of all ports it judges what it has, probes what
// is still open, and repeats until nothing is: retest.go confirms causes, plan.go picks the flows for the hops
// that are not settled, and keys.go makes new flows where the known ones do not reach.
//
// A rail is the ports, one on each host, that should all reach each other. A flow is all the traffic of
// one key, and a trial is one sample of it. A floor is the least rate that passes, however other flows do.
package locate

import (
	"time"

	"stride/internal/flow"
	"stride/internal/topology"
)

// Limits says what passes.
type Limits struct {
	// Tolerance is the share by which a flow may fall short of the typical one of its class.
	Tolerance float64
	// Floor, unless nil, gives the least Gb/s that passes on a rail. It is first called after a round,
	// since a share of the ceiling depends on the MTU that rdma_cm negotiates.
	Floor func(rail int) float64
	// FloorsHoldTogether asks for the floors while all pairs run, of flows that are not known to collide.
	FloorsHoldTogether bool
	// DelaySlack is added to the longest idle round trip that passes.
	DelaySlack time.Duration
}

// Evidence is all that is known of a fabric. Ports are numbered from 0.
type Evidence struct {
	Rails [][]int
	// Map is nil where nothing is known of the switches.
	Map    *topology.Map
	Flows  []*Flow
	Bursts []Burst
	// OnePath is set where all flows between two ports take the same path, as on InfiniBand.
	OnePath bool
	// Alive, unless nil, is false for the ports of lost hosts, whose failures say nothing of the fabric.
	Alive func(port int) bool

	layout *layout
}

// Flow is one key and its trials. One that has none yet has answered a quick probe.
type Flow struct {
	flow.Key
	Header flow.Header
	Trials []Trial
	// Unrepeatable is set once the QP that held the flow's path is gone.
	Unrepeatable bool

	path *path
	// traces counts the times that a Search has asked for its path.
	traces int
	// incidental marks a flow that a Search ran without learning its path, and that adds nothing to coverage.
	incidental bool
}

// Isolation says what else ran during a trial. A greater one had less beside it.
type Isolation int

const (
	// Contended trials may have shared a cable with another flow, or ran while a sound flow was slow too.
	Contended Isolation = iota
	// Together is while all ports were busy, but with no cable known to be shared.
	Together
	// Apart is among flows that were picked to share no cable.
	Apart
	// Alone is with no other flow.
	Alone
)

// Trial is one sample of a flow.
type Trial struct {
	Isolation Isolation
	// Gentle trials send too slowly to fill a queue. Their losses are the fabric's, and their rates only lower bounds.
	Gentle bool
	// Count marks the sum of small probes over a long time, which needs no retest. It is its flow's only trial.
	Count   bool
	Gbps    float64
	Loss    flow.Loss
	IdleRTT time.Duration
	Err     *flow.Error
}

// Burst is several flows at once through one port. They exceed what one reaches unless the port limits them.
type Burst struct {
	Port     int
	Outbound bool
	// Gbps is their sum.
	Gbps float64
	// Disjoint is set where they are known to share nothing but the port.
	Disjoint bool
}

// Judge gives the verdict on the evidence so far.
func Judge(evidence *Evidence, limits Limits) Verdict { return judge(evidence, limits).verdict() }

// judgement is the working behind a verdict, from which a Search also plans.
type judgement struct {
	*layout
	Limits
	// flows holds those with a trial, and spare the others.
	flows []*assessed
	spare []*Flow
	// classes is sorted by rails, and then from the nearest to the farthest.
	classes   []*class
	classByID map[classID]*class
	// proofs is indexed by hop.
	proofs  []proof
	causes  []*cause
	alive   func(port int) bool
	onePath bool
}

func judge(evidence *Evidence, limits Limits) *judgement {
	j := &judgement{layout: evidence.currentLayout(), Limits: limits, alive: evidence.Alive, onePath: evidence.OnePath}
	if j.alive == nil {
		j.alive = func(int) bool { return true }
	}
	for _, f := range evidence.Flows {
		j.pathOf(f)
		if len(f.Trials) == 0 {
			j.spare = append(j.spare, f)
		} else {
			j.flows = append(j.flows, summarise(f))
		}
	}
	j.classify()
	j.assessFlows()
	j.gatherProofs(evidence.Bursts)
	j.explain()
	return j
}

func (j *judgement) bothAlive(key flow.Key) bool { return j.alive(key.From) && j.alive(key.To) }
