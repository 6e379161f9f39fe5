package precheck

import (
	"fmt"
	"slices"

	"stride/internal/cluster"
	"stride/internal/diagnose"
	"stride/internal/fabric/plan"
	"stride/internal/host"
	"stride/internal/rdma"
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
