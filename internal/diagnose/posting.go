package diagnose

import (
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
)

// PostingFindings warns where a queue of a device gave up the direct path. The caller adds the host.
func PostingFindings(device string, posting rdma.Posting) []result.Finding {
	if posting.DirectFailure == "" {
		return nil
	}
	return []result.Finding{{
		ID:       "direct-path-off",
		Severity: result.Warning,
		Message: device + " posts through " + posting.API + ", which takes more CPU for each message. " +
			"The direct path was given up: " + posting.DirectFailure,
		Fix: "choose verbs with --post-api " + spec.PostExtended + ", which skips this check",
	}}
}
