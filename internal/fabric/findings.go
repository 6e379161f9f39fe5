package fabric

import (
	"fmt"
	"slices"

	"stride/internal/fabric/hostlist"
	"stride/internal/result"
)

func inTest(test string, findings []result.Finding) []result.Finding {
	for i := range findings {
		findings[i].Test = test
	}
	return findings
}

// condense merges the findings of one kind where they are many, into one that lists their hosts.
func condense(findings []result.Finding) []result.Finding {
	const few = 3
	var kinds []string
	byKind := map[string][]result.Finding{}
	for _, finding := range findings {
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
			alike[0].Message += fmt.Sprintf(" (likewise on %s)", shortList(hosts))
		}
		condensed = append(condensed, alike...)
	}
	return condensed
}

// shortList is a host list that fits in a message.
func shortList(hosts []string) string {
	const longest = 200
	list := hostlist.Compress(hosts)
	if len(list) > longest {
		return fmt.Sprintf("%s... (%d hosts)", list[:longest], len(slices.Compact(slices.Sorted(slices.Values(hosts)))))
	}
	return list
}
