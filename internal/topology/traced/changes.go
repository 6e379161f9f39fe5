package traced

import (
	"context"
	"maps"
	"slices"

	"stride/internal/flow"
	"stride/internal/ttl"
)

// A Tracer that lasts longer than a scan must follow the fabric, whose routes and ports change.

// Check is what a flow's hops said when they were asked again.
type Check int

const (
	// Same means that both ways begin as they did, and that no later hop differs.
	Same Check = iota
	// Unanswered leaves the path as it was known, since a cable that has died cannot be traced again.
	Unanswered
	// Moved means that another switch or cable has answered. That way of the flow is then forgotten.
	Moved
)

// Recheck asks the hops of the samples' flows that have answered before. No flow may run meanwhile.
func (t *Tracer) Recheck(ctx context.Context, samples []flow.Sample) []Check {
	before := t.fabric
	checks := map[*trace]Check{}
	for number := 2; number <= maxHops; number++ {
		w := newWave()
		for _, sample := range samples {
			for _, one := range t.tracesOf(sample) {
				// A probe without a source port takes another path each time.
				isRepeatable := one.probe.Source.Port() != 0
				if isRepeatable && checks[one] != Moved && one.hop(number).answered() && !w.busy[one] {
					t.planRecheck(w, one, number, checks)
				}
			}
		}
		if len(w.questions) > 0 {
			t.ask(ctx, w)
		}
	}
	t.fabric = before // the answers were only compared
	outcomes := make([]Check, len(samples))
	for i, sample := range samples {
		for _, one := range t.tracesOf(sample) {
			outcomes[i] = max(outcomes[i], checks[one])
			if checks[one] == Moved {
				one.hops = nil
				t.fabric = nil
			}
		}
	}
	return outcomes
}

func (t *Tracer) planRecheck(w *wave, one *trace, number int, checks map[*trace]Check) {
	take := func(answer ttl.Answer, _ bool) {
		isFirst := slices.IndexFunc(one.hops, hop.answered) == number-2
		switch {
		case answer.Expired.IsValid() && answer.Expired != one.hop(number).address:
			checks[one] = Moved
		case !answer.Expired.IsValid() && isFirst:
			checks[one] = Unanswered
		}
	}
	if t.hasRoom(w, one.from, number) {
		w.addHop(one, number, take)
	} else {
		take(ttl.Answer{}, false)
	}
}

// tracesOf gives both ways of a flow, or none if it was never traced.
func (t *Tracer) tracesOf(sample flow.Sample) []*trace {
	there := t.traces[probeOf(sample.Header)]
	if there == nil {
		return nil
	}
	return []*trace{there, there.reverse}
}

// Forget drops the samples' flows with all that their hops have said.
func (t *Tracer) Forget(samples []flow.Sample) {
	unwanted := map[*trace]bool{}
	for _, sample := range samples {
		for _, one := range t.tracesOf(sample) {
			unwanted[one] = true
		}
	}
	if len(unwanted) > 0 {
		t.drop(func(one *trace) bool { return unwanted[one] })
	}
}

// SetPort adds the next port, or forgets the flows of one whose addresses have changed.
func (t *Tracer) SetPort(number int, given Port) {
	if number == len(t.ports) {
		t.ports = append(t.ports, newPort(given))
		t.fabric = nil
	}
	if !slices.Equal(t.ports[number].Addresses, given.Addresses) {
		t.ports[number] = newPort(given)
		t.drop(func(one *trace) bool { return one.from == number || one.to == number })
	}
}

// drop removes traces, and the pairs that have no other.
func (t *Tracer) drop(unwanted func(*trace) bool) {
	t.ordered = slices.DeleteFunc(t.ordered, unwanted)
	maps.DeleteFunc(t.traces, func(_ ttl.Probe, one *trace) bool { return unwanted(one) })
	used := make(map[*pair]bool, len(t.pairs))
	for _, one := range t.ordered {
		used[one.pair] = true
	}
	maps.DeleteFunc(t.pairs, func(_ [2]int, p *pair) bool { return !used[p] })
	t.fabric = nil
}
