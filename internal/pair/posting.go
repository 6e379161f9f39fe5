package pair

import (
	"slices"

	"stride/internal/agent/protocol"
	"stride/internal/diagnose"
	"stride/internal/result"
	"stride/internal/spec"
)

var postAPISettings = [...]string{client: "client_post_api", server: "server_post_api"}

// postAPIs lists the ways in which an end's queues post. The built-in device has none.
func (s *session) postAPIs(end protocol.Side) []string {
	var apis []string
	for _, worker := range s.opened[end].Workers {
		if api := worker.Posting.API; api != "" && !slices.Contains(apis, api) {
			apis = append(apis, api)
		}
	}
	return apis
}

// recordPosting adds how each end posts, and corrects post_api where the initiator gave up the direct path.
func (s *session) recordPosting(settings []result.Setting) []result.Setting {
	for _, end := range s.ends {
		for _, api := range s.postAPIs(end.side) {
			settings = append(settings, result.Setting{
				Host:   end.host,
				Name:   postAPISettings[end.side],
				Value:  api,
				Source: result.FromDefault,
				Why:    "what this end's queues were granted",
			})
		}
	}
	workers := s.opened[s.plan.Workers[0].Initiator].Workers
	gaveUp := slices.IndexFunc(workers, func(w protocol.WorkerQueue) bool { return w.Posting.DirectFailure != "" })
	for i, setting := range settings {
		if gaveUp >= 0 && setting.Name == spec.PostAPI.Key() {
			settings[i].Value = workers[gaveUp].Posting.API
			settings[i].Source = result.FromDefault
			settings[i].Why = "the direct path was given up"
		}
	}
	return settings
}

// postingFindings has one for each device that gave up the direct path.
func (s *session) postingFindings() []result.Finding {
	var findings []result.Finding
	for _, end := range s.ends {
		for i, worker := range s.opened[end.side].Workers {
			device := end.side.Of(s.plan.Rails[s.plan.Workers[i].Rail]).Device
			finding, gaveUp := diagnose.DirectPathOff(end.host, device, worker.Posting)
			isKnown := func(known result.Finding) bool {
				return known.Host == finding.Host && known.Message == finding.Message
			}
			if gaveUp && !slices.ContainsFunc(findings, isKnown) {
				findings = append(findings, finding)
			}
		}
	}
	return findings
}
