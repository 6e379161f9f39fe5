package fabric

import (
	"maps"
	"slices"

	"stride/internal/diagnose"
	"stride/internal/fabric/hostlist"
	"stride/internal/result"
	"stride/internal/spec"
)

// recordPosting warns of each member that gave up the direct path. post_api then has a value for each way
// in which members post.
func (j *job) recordPosting(members []*member) {
	hosts := map[string][]string{}
	var findings []result.Finding
	for _, m := range members {
		posting := m.opened.Posting
		hosts[posting.API] = append(hosts[posting.API], m.Node.Name)
		if finding, gaveUp := diagnose.DirectPathOff(m.Node.Name, m.Device.Name, posting); gaveUp {
			findings = append(findings, finding)
		}
	}
	if findings == nil {
		return
	}
	j.overruled = append(j.overruled, findings...)
	isPostAPI := func(s result.Setting) bool { return s.Name == spec.PostAPI.Key() }
	j.settings = slices.DeleteFunc(slices.Clone(j.settings), isPostAPI)
	for _, api := range slices.Sorted(maps.Keys(hosts)) {
		j.settings = append(j.settings, result.Setting{
			Name:   spec.PostAPI.Key(),
			Value:  api,
			Source: result.FromDefault,
			Why:    "on " + hostlist.Brief(hosts[api]),
		})
	}
}
