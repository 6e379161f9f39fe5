package scan

import (
	"fmt"
	"slices"
	"strings"

	"stride/internal/fabric"
	"stride/internal/fabric/hostlist"
	"stride/internal/locate"
	"stride/internal/result"
	"stride/internal/spec"
)

const (
	// defaultFloorPercent is the share of its ceiling below which a port or a rail is a fault unasked.
	defaultFloorPercent = 50
	// leastJudgedBytes is the smallest message that gets that floor. Smaller ones measure the CPU.
	leastJudgedBytes = 4 << 10
)

// floor is the least Gb/s that passes on a rail. It is 0 where a ceiling is needed and none is known.
func (s *scanRun) floor(rail int) float64 {
	limit := spec.Rate{Value: defaultFloorPercent, Unit: spec.PercentOfCeiling}
	if spec.MinBandwidth.In(s.asked) {
		limit = spec.MinBandwidth.Of(s.asked)
	} else if s.size < leastJudgedBytes {
		return 0
	}
	if limit.Unit != spec.PercentOfCeiling {
		return limit.Value
	}
	return limit.Value / 100 * s.railCeiling(s.rails[rail])
}

// lacksFloor reports whether the ports of some rail could only be compared with each other.
func (s *scanRun) lacksFloor() bool {
	for rail, ports := range s.rails {
		if len(ports) > 1 && s.floor(rail) == 0 {
			return true
		}
	}
	return false
}

func (s *scanRun) addCheck(limit string, verdict result.Verdict, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	s.rec.AddChecks(result.Check{Test: scanTest, Repeat: 1, Limit: limit, Verdict: verdict, Message: message})
}

// conclude gives the scan its verdict.
func (s *scanRun) conclude(verdict locate.Verdict, strict bool) {
	s.warnOf(verdict)
	limited := spec.MinBandwidth.In(s.asked)
	tested := len(s.Ranks) - len(verdict.Coverage.Untested)
	switch faults := len(s.rec.Run.Faults); {
	case faults > 0 && s.failedHosts() == nil:
		s.addCheck("faults", result.Fail, "%d found, and no host is blamed", faults)
	case faults > 0:
		s.addCheck("faults", result.Fail, "%d found, on %s", faults, hostlist.Brief(s.failedHosts()))
	case tested > 0:
		caveat := ""
		if s.lacksFloor() {
			caveat = "; with no floor, ports were only compared with each other"
		}
		s.addCheck("faults", result.Pass, "none (ports %d, rails %d, rounds %d)%s",
			tested, len(s.rails), s.Rounds, caveat)
	}
	s.judgeCoverage(verdict)
	if verdict.Unsettled > 0 {
		s.addCheck("tolerance", result.Inconclusive,
			"suspect flows that retests neither cleared nor confirmed: %d; the fabric's results do not repeat, "+
				"so scan again while the hosts are idle, or raise -D or --tolerance",
			verdict.Unsettled)
	}
	if limited {
		s.judgeLimit(verdict)
	} else {
		s.judgeUplinks(verdict)
	}
	if strict {
		s.rec.AddChecks(fabric.StrictChecks(scanTest, s.rec.Run.Findings)...)
	}
}

// judgeCoverage keeps what was not measured from passing.
func (s *scanRun) judgeCoverage(verdict locate.Verdict) {
	if untested := verdict.Coverage.Untested; untested != nil {
		s.addCheck("coverage", result.Inconclusive,
			"ports without a peer on their rail: %d, first %s; add a host, leave them out with -d, or try --cross-rail",
			len(untested), s.Ranks[untested[0]])
	}
	missed := verdict.Coverage.Missed
	if missed == nil {
		return
	}
	advice := "add hosts, or leave the source ports to stride"
	if s.faults != nil {
		advice = "scan again once the faults are mended"
	}
	s.addCheck("coverage", result.Inconclusive, "parts of the fabric that too few flows crossed: %d, first %s; %s",
		len(missed), s.wording().component(missed[0], verdict.Map).Name, advice)
}

// judgeUplinks keeps slow flows between leaves from passing where one bad switch would explain them all.
func (s *scanRun) judgeUplinks(verdict locate.Verdict) {
	for _, rates := range verdict.Oversubscribed {
		var names []string
		for _, suspect := range rates.Suspects {
			names = append(names, verdict.Map.Nodes[suspect.ID].Name)
		}
		if names == nil {
			continue
		}
		s.addCheck("uplinks", result.Inconclusive,
			"a lone flow gets %.4g Gb/s between leaves and %.4g Gb/s within one, and no flow avoids %s, "+
				"so one slow switch would explain it; if the uplinks are slower by design, "+
				"give the rate that they must reach with --min-bw",
			rates.SlowGbps, rates.FastGbps, strings.Join(names, " or "))
	}
}

// judgeLimit adds what --min-bw asks for besides its floor: that nothing was lost or cut off.
func (s *scanRun) judgeLimit(verdict locate.Verdict) {
	if s.lacksFloor() {
		s.addCheck(spec.MinBandwidth.Key(), result.Inconclusive,
			"no ceiling is known for some rail; give a rate such as 380Gb/s")
	}
	if verdict.Recovered != nil {
		s.addCheck("outage", result.Fail, "%s", s.recoveredText(verdict.Recovered))
	}
	// The ports' counters include what the sweep's own collisions cost. Each flow's loss was judged anyway.
	if verdict.Coverage.Collisions == 0 {
		s.rec.AddChecks(s.losses...)
	}
}

// warnOf records what went wrong in the sweep and right in a retest.
func (s *scanRun) warnOf(verdict locate.Verdict) {
	for _, rates := range verdict.Oversubscribed {
		own := s.Ranks[s.rails[rates.Rails[0]][0]]
		if rates.BetweenLeaves {
			s.rec.AddFindings(result.Finding{
				ID: "slow-between-leaves", Severity: result.Warning, Test: scanTest, Device: own.Name().String(),
				Message: fmt.Sprintf("%s gives a lone flow %.4g Gb/s between leaves, and %.4g Gb/s within one",
					s.wording().groupName(rates.Rails), rates.SlowGbps, rates.FastGbps),
				Fix: "unless the uplinks are slower than the hosts' ports by design, look at the spines; " +
					"--min-bw sets a floor for every flow",
			})
			continue
		}
		s.rec.AddFindings(result.Finding{
			ID: "slow-together", Severity: result.Warning, Test: scanTest, Device: own.Name().String(),
			Message: fmt.Sprintf("%s gives a flow %.4g Gb/s while all pairs run, and %.4g Gb/s alone",
				s.wording().groupName(rates.Rails), rates.SlowGbps, rates.FastGbps),
			Fix: "unless the fabric is oversubscribed by design, look for uplinks that are down",
		})
	}
	if verdict.Recovered != nil {
		s.rec.AddFindings(result.Finding{
			ID: "flow-failed-once", Severity: result.Warning, Test: scanTest,
			Message: s.recoveredText(verdict.Recovered),
			Fix:     "look for a link that flaps, and scan again with --full",
		})
	}
}

func (s *scanRun) recoveredText(flows []*locate.Flow) string {
	first := flows[0]
	failure := slices.IndexFunc(first.Trials, func(trial locate.Trial) bool { return trial.Err != nil })
	return fmt.Sprintf("flows that failed and then passed a retest: %d, first %s to %s: %s",
		len(flows), s.Ranks[first.From], s.Ranks[first.To], first.Trials[failure].Err)
}
