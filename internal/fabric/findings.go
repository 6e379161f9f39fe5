package fabric

import (
	"slices"
	"strings"

	"stride/internal/result"
)

// SideRailAdvice goes with a rail that carries nothing. Nothing tells a dead one from an unmarked side network.
const SideRailAdvice = "if these ports are no part of the fabric, name the others with -d"

// StrictChecks fails a test if any of the findings is a warning or worse.
func StrictChecks(test string, findings []result.Finding) []result.Check {
	var kinds []string
	for _, finding := range findings {
		if finding.Severity != result.Info && !slices.Contains(kinds, finding.ID) {
			kinds = append(kinds, finding.ID)
		}
	}
	if kinds == nil {
		return nil
	}
	message := "there are warnings: " + strings.Join(kinds, ", ")
	return []result.Check{{Test: test, Repeat: 1, Limit: "strict", Verdict: result.Fail, Message: message}}
}
