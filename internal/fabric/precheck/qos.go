package precheck

import (
	"context"
	"fmt"
	"slices"

	"stride/internal/cluster"
	"stride/internal/diagnose"
	"stride/internal/fabric"
	"stride/internal/fabric/plan"
	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
)

// Expectations holds the ports against what a Keysight plan would have set on its own. It changes nothing.
func (c *Checker) Expectations(tests []plan.Test) {
	if slices.ContainsFunc(c.Keysight.Hosts, func(h plan.Host) bool { return h.LinkGbps > 0 }) {
		c.ofEach("link speed", checkLinkSpeed)
		c.stated = append(c.stated, "link speed")
	}
	for _, test := range tests {
		expects, _ := test.Jobs[0].Expects()
		suffix := ""
		if len(tests) > 1 {
			suffix = " for " + test.Name
		}
		if slices.ContainsFunc(c.Keysight.Hosts, func(h plan.Host) bool { return h.PFCPriority >= 0 }) {
			c.stated = append(c.stated, "PFC priority"+suffix)
		}
		if expects.StatesDCQCN {
			c.stated = append(c.stated, "DCQCN"+suffix)
		}
		if expects.MTU > 0 {
			c.stated = append(c.stated, "MTU"+suffix)
			c.ofEach("MTU"+suffix, func(r *cluster.Rank, _ int, _ plan.Host) (diagnose.Outcome, string) {
				return checkMTU(r, expects.MTU)
			})
		}
		c.ofEach("PFC priority"+suffix, func(r *cluster.Rank, i int, expected plan.Host) (diagnose.Outcome, string) {
			return checkPFC(r.Port.QoS.DCB, expected.PFCPriority, expects.TrafficClasses[i])
		})
		c.ofEach("DCQCN"+suffix, func(r *cluster.Rank, _ int, expected plan.Host) (diagnose.Outcome, string) {
			return checkDCQCN(r.Port.QoS.DCQCN, expected.PFCPriority, expects.DCQCN)
		})
	}
}

func checkLinkSpeed(r *cluster.Rank, _ int, expected plan.Host) (diagnose.Outcome, string) {
	switch rate := r.Port.RateGbps; {
	case expected.LinkGbps == 0:
		return diagnose.Pass, "is in no layer-1 profile"
	case rate == 0 || r.Device.Kind != rdma.Hardware:
		return diagnose.Unknown, fmt.Sprintf("has no link of a known speed; the plan expects %g Gb/s",
			expected.LinkGbps)
	case rate != expected.LinkGbps:
		return diagnose.Warn, fmt.Sprintf("runs at %g Gb/s, and the plan expects %g", rate, expected.LinkGbps)
	}
	return diagnose.Pass, fmt.Sprintf("runs at %g Gb/s", expected.LinkGbps)
}

func checkMTU(r *cluster.Rank, wanted int) (diagnose.Outcome, string) {
	switch {
	case r.Port.Protocol == rdma.IWARP:
		return diagnose.Unknown, fmt.Sprintf("speaks iWARP, where TCP sizes the packets; "+
			"the plan expects an RDMA MTU of %d", wanted)
	case r.Port.MTU < wanted:
		return diagnose.Warn, fmt.Sprintf("has an RDMA MTU of %d, which is used in place of the plan's %d",
			r.Port.MTU, wanted)
	}
	return diagnose.Pass, fmt.Sprintf("allows the plan's RDMA MTU of %d", wanted)
}

func checkPFC(dcb *host.DCB, priority int, classes []int) (diagnose.Outcome, string) {
	switch {
	case dcb == nil:
		return diagnose.Unknown, "does not show its PFC settings"
	case priority >= 0 && !slices.Contains(dcb.PFC, priority):
		return diagnose.Warn, fmt.Sprintf("has PFC %s, and the plan expects priority %d",
			host.PriorityText(dcb.PFC), priority)
	}
	for _, class := range classes {
		dscp := class >> 2
		lands := dcb.PriorityOfDSCP[dscp]
		if dcb.Trust == host.TrustDSCP && !slices.Contains(dcb.PFC, lands) {
			return diagnose.Warn, fmt.Sprintf("puts the plan's DSCP %d on priority %d, and has PFC %s",
				dscp, lands, host.PriorityText(dcb.PFC))
		}
	}
	return diagnose.Pass, "has PFC " + host.PriorityText(dcb.PFC)
}

func checkDCQCN(dcqcn *host.DCQCN, priority int, wanted bool) (diagnose.Outcome, string) {
	if dcqcn == nil {
		return diagnose.Unknown, "does not show whether DCQCN is on"
	}
	state := "has DCQCN " + host.PriorityText(dcqcn.Reacts)
	on := slices.Contains(dcqcn.Reacts, priority)
	if priority < 0 { // the plan names none, so any will do
		on = len(dcqcn.Reacts) > 0
	}
	if on != wanted {
		return diagnose.Warn, fmt.Sprintf("%s, and the plan has enableDcqcn: %t", state, wanted)
	}
	return diagnose.Pass, state
}

// Run measures cases on the checked cluster.
func (c *Checker) Run(ctx context.Context, cases []plan.Case) error {
	return fabric.Run(ctx, c.Cluster, c.Recorder, cases)
}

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
	const enough = 10 // pause frames: more than another job's stray ones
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
		var evidence string
		outcome := diagnose.Pass
		switch {
		case sum.SentBytes == 0:
			continue
		case sum.PausesReceived == nil:
			outcome = diagnose.Unknown
			evidence = "has no pause counters of its own"
		case sum.Retries != nil && *sum.Retries > 0:
			outcome = diagnose.Fail
			evidence = fmt.Sprintf("resent %d times, so the incast lost packets; "+
				"check PFC for this priority on every hop", *sum.Retries)
		case *sum.PausesReceived >= enough:
			evidence = fmt.Sprintf("received %d pause frames and lost nothing", *sum.PausesReceived)
		case sum.CNPs != nil && *sum.CNPs > 0:
			outcome = diagnose.Unknown
			evidence = "was slowed by DCQCN before a switch had to pause it; turn DCQCN off to test PFC"
		default:
			outcome = diagnose.Fail
			evidence = fmt.Sprintf("received %d pause frames, and %d would pass; "+
				"check PFC for this priority on the switch", *sum.PausesReceived, enough)
		}
		answers = append(answers, answer{sum.Host, outcome, sum.Host + " " + evidence})
	}
	c.record(pfcIncast, answers)
	return nil
}
