package cluster

import (
	"fmt"

	"stride/internal/fabric/hostlist"
	"stride/internal/result"
)

// Condense files findings under a test. Many of one kind become one that lists their hosts.
func Condense(test string, findings []result.Finding) []result.Finding {
	const few = 3
	var kinds []string
	byKind := map[string][]result.Finding{}
	for _, finding := range findings {
		finding.Test = test
		kind := finding.ID + " " + string(finding.Severity)
		if byKind[kind] == nil {
			kinds = append(kinds, kind)
		}
		byKind[kind] = append(byKind[kind], finding)
	}
	var condensed []result.Finding
	for _, kind := range kinds {
		alike := byKind[kind]
		if len(alike) > few {
			var hosts []string
			for _, finding := range alike {
				hosts = append(hosts, finding.Host)
			}
			alike = alike[:1]
			alike[0].Message += fmt.Sprintf(" (likewise on %s)", hostlist.Brief(hosts))
		}
		condensed = append(condensed, alike...)
	}
	return condensed
}
