package fabric

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"stride/internal/control"
	"stride/internal/fabric/plan"
	"stride/internal/flow"
)

// A port that is up and carries nothing fails a job on whichever flow times out first, and a flow has two
// ends. Pings among the job's ports show which end it is.

// peersToPing is how many of the next ports on its rail each port pings. As many ping it.
const peersToPing = 2

// nameDeadPorts adds to a failure of a path the ports that reach no peer. The case's jobs must be closed.
func (r *caseRun) nameDeadPorts(ctx context.Context, failure error) error {
	const mostNamed = 4
	keys := r.pingKeys()
	if control.CauseOf(failure) != control.NoPath || keys == nil || ctx.Err() != nil || r.cluster.Absent() != nil {
		return failure
	}
	prober := NewProber(ctx, r.cluster, r.jobs[0].Spec.Keeping(plan.Path...), FullPacketBytes, 0)
	defer prober.Close(ctx)
	pings, _ := prober.Probe(ctx, flow.Quick, keys) // there are none after an error, and the failure says enough
	dead := deadPorts(pings)
	if dead == nil {
		return failure
	}
	var names []string
	for _, port := range dead[:min(len(dead), mostNamed)] {
		names = append(names, r.cluster.Ranks[port].String())
	}
	if more := len(dead) - mostNamed; more > 0 {
		names = append(names, fmt.Sprint(more, " more ports"))
	}
	return fmt.Errorf("every ping to or from %s was lost, although other ports of the rail reach each other; "+
		"look at the port, its cable and its switch, or run stride fabric scan; the first failure was %w",
		strings.Join(names, " or "), failure)
}

// pingKeys passes over a rail with only two of the jobs' ports, which no ping could tell apart.
func (r *caseRun) pingKeys() (keys []flow.Key) {
	inUse := map[int]bool{}
	for _, j := range r.jobs {
		for _, m := range j.active {
			inUse[j.Ranks[m.number]] = true
		}
	}
	for _, rail := range r.cluster.Rails() {
		ports := slices.DeleteFunc(slices.Clone(rail), func(port int) bool { return !inUse[port] })
		if len(ports) <= peersToPing {
			continue
		}
		for i, port := range ports {
			for step := 1; step <= peersToPing; step++ {
				keys = append(keys, flow.Key{From: port, To: ports[(i+step)%len(ports)]})
			}
		}
	}
	return keys
}

// deadPorts lists those that lost every ping, at least one of them against a peer that reached another.
func deadPorts(pings []flow.Sample) (dead []int) {
	works := map[int]bool{}
	// A ping that was never sent says nothing against its ports.
	untried := map[int]bool{}
	for _, ping := range pings {
		switch {
		case ping.Err == nil:
			works[ping.From] = true
			works[ping.To] = true
		case ping.Err.Cause != flow.Unreachable && ping.Err.Cause != flow.Broken:
			untried[ping.From] = true
			untried[ping.To] = true
		}
	}
	for _, ping := range pings {
		if !works[ping.From] && !untried[ping.From] && works[ping.To] {
			dead = append(dead, ping.From)
		}
		if !works[ping.To] && !untried[ping.To] && works[ping.From] {
			dead = append(dead, ping.To)
		}
	}
	slices.Sort(dead)
	return slices.Compact(dead)
}
