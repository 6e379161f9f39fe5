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
		Fix: "the figures are valid for verbs; give --post-api " + rdma.PostExtended + " to use verbs from the start",
	}, posting.DirectFailure != ""
}
