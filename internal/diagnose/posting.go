package diagnose

import (
	"fmt"

	"stride/internal/rdma"
	"stride/internal/result"
)

// DirectPathOff is the finding for a queue that gave up the direct path, if it did.
func DirectPathOff(host, device string, posting rdma.Posting) (finding result.Finding, gaveUp bool) {
	return result.Finding{
		ID:       "direct-path-off",
		Severity: result.Warning,
		Host:     host,
		Message: fmt.Sprintf("%s gave up the direct path and posts through %s, at more CPU for each message: %s",
			device, posting.API, posting.DirectFailure),
		Fix: "the figures are those of verbs; --post-api " + rdma.PostExtended + " asks for verbs and skips the check",
	}, posting.DirectFailure != ""
}
