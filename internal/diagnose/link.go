package diagnose

import (
	"fmt"
	"slices"

	"stride/internal/host"
	"stride/internal/result"
	"stride/internal/spec"
)

// linkCheckIDs are doctor's checks of what a link is, as opposed to what it has counted or how its
// host is tuned. The ceiling falls with such a fault, so that no percentage shows it.
var linkCheckIDs = []string{"port", "link-speed", "mtu", "bond", "pcie", "mtu-match", "speed-match"}

// LinkChecks picks doctor's checks of the links that some rails use. surveys describes the client's
// host and the server's.
func LinkChecks(surveys [2]host.Facts, rails []Rail, traffic spec.Spec) []Check {
	var checks []Check
	add := func(check Check) {
		// Two ends on one host give the same answers.
		if slices.Contains(linkCheckIDs, check.ID) && !slices.Contains(checks, check) {
			checks = append(checks, check)
		}
	}
	for side := range surveys {
		for _, check := range CheckHost(&surveys[side], traffic) {
			concerns := func(rail Rail) bool {
				end := rail.ends()[side]
				return check.Device == end.Device && (check.Port == 0 || check.Port == end.Port)
			}
			if slices.ContainsFunc(rails, concerns) {
				add(check)
			}
		}
	}
	for _, rail := range rails {
		for _, check := range CheckRail(rail) {
			add(check)
		}
	}
	return checks
}

// LinkVerdict fails a link of which any check warns or fails.
func LinkVerdict(checks []Check) (result.Verdict, string) {
	const sound = "stride doctor finds no fault with the link"
	var faults, unknown []string
	for _, check := range checks {
		text := check.Evidence
		if check.Device != "" {
			text = fmt.Sprintf("%s %s: %s", check.Host, check.Device, text)
		}
		if check.Tripped() {
			faults = append(faults, text)
		} else if check.Outcome == Unknown && !slices.Contains(unknown, check.ID) {
			unknown = append(unknown, check.ID)
		}
	}
	switch {
	case faults != nil:
		return result.Fail, listed(faults)
	case unknown != nil:
		return result.Pass, sound + ", but could not make these checks: " + listed(unknown)
	}
	return result.Pass, sound
}

// UnjudgedFindings says, before a test runs, that its percentage has no ceiling to be judged by.
func UnjudgedFindings(test spec.Spec, hasCeiling bool) []result.Finding {
	if hasCeiling || spec.MinBandwidth.Of(test).Unit != spec.PercentOfCeiling {
		return nil
	}
	return []result.Finding{{
		ID: "no-ceiling", Severity: result.Warning,
		Message: "this run cannot be judged, and will not pass: " +
			"its limit is a percentage, and these devices have no known ceiling",
		Fix: "give the limit as a rate, such as --min-bw 90Gb/s",
	}}
}
