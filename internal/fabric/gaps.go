package fabric

import (
	"fmt"
	"slices"

	"stride/internal/cluster"
	"stride/internal/diagnose"
	"stride/internal/fabric/hostlist"
	"stride/internal/result"
	"stride/internal/spec"
)

// A job may seem to cover ports that it does not measure. With a limit, each such gap keeps it from passing.

const missingPortFix = "run stride doctor there, or pick the ports to test with -d"

// recordGaps keeps a job with a limit from passing for ports that it did not measure.
func (j *job) recordGaps(c *cluster.Cluster, rec *result.Recorder) {
	gaps := j.gaps(c)
	rec.AddFindings(gaps...)
	if !spec.MinBandwidth.In(j.Spec) {
		return
	}
	for _, gap := range gaps {
		rec.AddChecks(result.Check{
			Test:    j.Name,
			Repeat:  1,
			Limit:   "coverage",
			Verdict: result.Inconclusive,
			Message: gap.Message + "; " + gap.Fix,
		})
	}
	// A link that trained low has a low ceiling, and may meet a percentage of that.
	unlike := slices.DeleteFunc(c.Differences(c.Rails()), func(f result.Finding) bool { return f.ID != "link-differs" })
	rec.AddFindings(cluster.Condense(j.Name, unlike)...)
}

// gaps names the ports that a job seems to cover and does not.
func (j *job) gaps(c *cluster.Cluster) (findings []result.Finding) {
	if j.Pattern == spec.Bisection && len(j.active) < len(j.members) {
		idle := j.members[len(j.members)-1]
		findings = append(findings, result.Finding{
			ID: "rank-idle", Severity: result.Warning, Test: j.Name, Host: idle.Node.Name,
			Message: fmt.Sprintf("%s has no partner among %d ranks, and was not measured", idle, len(j.members)),
			Fix:     "pick an even number of ranks with --on-ranks, or use all-to-all",
		})
	}
	findings = append(findings, cluster.Condense(j.Name, j.loneRanks())...)
	findings = append(findings, j.hostsLeftIdle()...)
	picksItsPorts := spec.OnRanks.In(j.Spec) || j.QPs != nil || j.List != nil
	if picksItsPorts {
		return findings
	}
	findings = append(findings, j.missingPorts(c)...)
	findings = append(findings, cluster.Condense(j.Name, j.shortRails())...)
	ports, usual := c.PortCounts()
	var short []string
	for _, m := range j.members {
		if ports[m.Node.Name] < usual {
			short = append(short, m.Node.Name)
		}
	}
	if short != nil {
		findings = append(findings, result.Finding{
			ID:       "nic-count-differs",
			Severity: result.Warning,
			Test:     j.Name,
			Host:     short[0],
			Message: fmt.Sprintf(
				"most hosts have %d fabric ports and %s fewer, so a port that is gone was not measured",
				usual, hostlist.Brief(short)),
			Fix: missingPortFix,
		})
	}
	return findings
}

// missingPorts names the fabric ports of the job's hosts that do not work.
func (j *job) missingPorts(c *cluster.Cluster) (findings []result.Finding) {
	if !slices.ContainsFunc(j.members, func(m *member) bool { return m.Node.MissingPorts != nil }) {
		return nil
	}
	inJob := map[string]bool{}
	for _, m := range j.members {
		inJob[m.Node.Name] = true
	}
	for _, gap := range c.Gaps() {
		if gap.Host == "" || inJob[gap.Host] {
			findings = append(findings, result.Finding{
				ID: diagnose.MissingPortID, Severity: result.Warning, Host: gap.Host, Device: gap.Device,
				Message: gap.Message, Fix: missingPortFix,
			})
		}
	}
	return cluster.Condense(j.Name, findings)
}

// loneRanks names the ports of a collective that have no peer on their rails.
func (j *job) loneRanks() (findings []result.Finding) {
	if j.Rails == nil {
		return nil
	}
	fix := "run stride doctor on the other hosts, or pick the ports to test with -d"
	if spec.OnRanks.In(j.Spec) {
		fix = "give --on-ranks at least two ranks of each rail"
	}
	for _, idle := range j.members[len(j.active):] {
		findings = append(findings, result.Finding{
			ID: "rank-idle", Severity: result.Warning, Host: idle.Node.Name, Device: idle.Name().String(),
			Message: fmt.Sprintf("%s is the job's only port on its rail, and was not measured", idle), Fix: fix,
		})
	}
	return findings
}

// shortRails names the rails of a collective that lack some of its hosts.
func (j *job) shortRails() (findings []result.Finding) {
	var hosts []string
	for _, node := range j.nodes() {
		hosts = append(hosts, node.Name)
	}
	for _, rail := range j.railGroups(j.Points[0].Shape) {
		onRail := map[string]bool{}
		for _, m := range rail.members {
			onRail[m.Node.Name] = true
		}
		lacking := slices.DeleteFunc(slices.Clone(hosts), func(host string) bool { return onRail[host] })
		if len(lacking) == 0 {
			continue
		}
		findings = append(findings, result.Finding{
			ID: "rail-incomplete", Severity: result.Warning, Host: lacking[0], Device: rail.device(),
			Message: fmt.Sprintf("rail %d (%s) ran without %s, so the host's figure is that of a host with fewer rails",
				rail.number, rail.device(), hostlist.Brief(lacking)),
			Fix: missingPortFix,
		})
	}
	return findings
}

// hostsLeftIdle catches a list whose numbers were meant for hosts. They count ports, so on hosts with several
// its flows keep to the first hosts, and may cross no cable.
func (j *job) hostsLeftIdle() []result.Finding {
	if j.List == nil || !j.List.Numbered || spec.OnRanks.In(j.Spec) {
		return nil
	}
	isUsed := map[string]bool{}
	for _, m := range j.active {
		isUsed[m.Node.Name] = true
	}
	var used, idle []string
	for _, m := range j.members {
		if isUsed[m.Node.Name] {
			used = append(used, m.Node.Name)
		} else {
			idle = append(idle, m.Node.Name)
		}
	}
	if idle == nil || len(isUsed) == len(j.active) {
		return nil
	}
	return []result.Finding{{
		ID: "rank-idle", Severity: result.Warning, Test: j.Name,
		Message: fmt.Sprintf("the list's numbers count ports, host by host, so it used %d ports of %s and none of %s",
			len(j.active), hostlist.Brief(slices.Compact(used)), hostlist.Brief(slices.Compact(idle))),
		Fix: "for one rank on each host, name one device with -d; or else leave out the idle hosts",
	}}
}
