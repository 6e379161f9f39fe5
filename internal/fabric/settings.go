package fabric

import (
	"slices"

	"stride/internal/fabric/cluster"
	"stride/internal/fabric/hostlist"
	"stride/internal/result"
)

// recordGPUs adds to the settings each kind of GPU buffer that the ranks made, and where.
func (j *job) recordGPUs() {
	const name = "memory"
	var kinds []string
	hosts := map[string][]string{}
	for _, m := range j.active {
		if kind := m.opened.GPU; kind != "" {
			if hosts[kind] == nil {
				kinds = append(kinds, kind)
			}
			hosts[kind] = append(hosts[kind], m.Node.Name)
		}
	}
	j.settings = slices.DeleteFunc(slices.Clone(j.settings), func(s result.Setting) bool { return s.Name == name })
	for _, kind := range kinds {
		j.settings = append(j.settings, result.Setting{Name: name, Value: kind, Source: result.FromFlag, Why: "on " + hostlist.Brief(hosts[kind])})
	}
}

func (j *job) gpuFindings() []result.Finding {
	var findings []result.Finding
	for _, m := range j.active {
		for _, finding := range m.opened.Findings {
			finding.Host = m.Node.Name
			findings = append(findings, finding)
		}
	}
	return cluster.Condense(j.Name, findings)
}
