package precheck

import (
	"context"
	"fmt"
	"slices"

	"stride/internal/diagnose"
	"stride/internal/fabric/plan"
	"stride/internal/result"
	"stride/internal/spec"
)

// ownIncast is the traffic for the PFC check where no plan gave any: a few ports of one rail against another.
func (c *Checker) ownIncast(ctx context.Context) error {
	const mostRanks = 9 // eight senders fill any one port
	ports := c.Places
	if c.Keysight == nil && len(c.Ranks) > 0 {
		ports = slices.MaxFunc(c.Rails(), func(a, b []int) int { return len(a) - len(b) })
	}
	if len(ports) < 3 {
		return nil
	}
	incast := spec.Pattern.Set(c.Spec, spec.Incast).Without(spec.Count.Option)
	incast = spec.OnRanks.Set(incast, ports[:min(len(ports), mostRanks)])
	incast = spec.Duration.Set(incast, spec.Duration.Of(incast)) // a time, also where it is the default one
	own, err := plan.FromSpecs(incast)
	if err != nil {
		return err
	}
	own.Tests[0].Jobs[0].Name = pfcIncast
	cases, err := own.Lay(c.PlanRanks(), nil)
	if err != nil {
		return err
	}
	return c.Run(ctx, cases)
}

// PFCIncast judges the run's first incast, or runs one: every sender must have been paused, and nothing lost.
func (c *Checker) PFCIncast(ctx context.Context) error {
	run := c.Recorder.Run
	isIncast := func(p result.Point) bool { return p.Fabric != nil && p.Fabric.Pattern == spec.Incast && !p.Partial }
	if !slices.ContainsFunc(run.Points, isIncast) && c.Stopper() == nil {
		if err := c.ownIncast(ctx); err != nil {
			return err
		}
	}
	i := slices.IndexFunc(run.Points, isIncast)
	if i < 0 {
		const evidence = "no incast ran: it takes three ports on a rail, and every check before it"
		c.record(pfcIncast, []answer{{"", diagnose.Unknown, evidence}})
		return nil
	}
	var answers []answer
	for _, sum := range run.Points[i].Fabric.Hosts {
		if sum.SentBytes > 0 {
			outcome, evidence := checkPauses(sum)
			answers = append(answers, answer{sum.Host, outcome, sum.Host + " " + evidence})
		}
	}
	c.record(pfcIncast, answers)
	return nil
}

// checkPauses judges one sender of an incast by its counters.
func checkPauses(sender result.HostSum) (outcome diagnose.Outcome, evidence string) {
	const enough = 10 // pause frames: more than another job's stray ones
	switch pauses := sender.PausesReceived; {
	case pauses == nil:
		return diagnose.Unknown, "has no pause counters of its own"
	case sender.Retries != nil && *sender.Retries > 0:
		return diagnose.Fail, fmt.Sprintf("resent %d times, so the incast lost packets; "+
			"check PFC for this priority on every hop", *sender.Retries)
	case *pauses >= enough && sender.Retries == nil:
		return diagnose.Unknown, fmt.Sprintf("received %d pause frames, and has no counter of resends to show "+
			"that nothing was lost; look at the switch's drop counters", *pauses)
	case *pauses >= enough:
		return diagnose.Pass, fmt.Sprintf("received %d pause frames and lost nothing", *pauses)
	case sender.CNPs != nil && *sender.CNPs > 0:
		return diagnose.Unknown, "was slowed by DCQCN before a switch had to pause it; turn DCQCN off to test PFC"
	default:
		return diagnose.Fail, fmt.Sprintf("received %d pause frames, and %d would pass; "+
			"check PFC for this priority on the switch", *pauses, enough)
	}
}
