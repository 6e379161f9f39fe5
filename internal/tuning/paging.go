package tuning

import (
	"slices"

	"stride/internal/engine"
	"stride/internal/result"
	"stride/internal/spec"
)

// sharesReceives reports whether the test's receives come from a shared receive queue.
func (r *resolver) sharesReceives() bool { return spec.SRQ.Of(r.spec) || r.traits().Split }

// checkPaging refuses --odp unless every device reports that it can page all that the test does.
func (r *resolver) checkPaging() {
	if !spec.ODP.Of(r.spec) {
		return
	}
	choose(r, spec.ODP, true, result.FromFlag, "") // lists it among the settings
	if end, lacks := r.lacking(func(e End) bool { return len(e.Device.Paging) > 0 }); lacks {
		r.refuse(spec.ODP.Option, "%s reports no on-demand paging; leave it out", end)
	}
	for _, use := range engine.Op(r.spec).Paging(r.sharesReceives()) {
		pages := func(e End) bool { return slices.Contains(e.Device.Paging[r.connection()], use) }
		if end, lacks := r.lacking(pages); lacks {
			r.refuse(spec.ODP.Option, "%s reports no on-demand paging for %s over %s; "+
				"stride probe --detail lists what it has", end, use, r.connection())
		}
	}
}

// pagingFindings says which page faults the figures include.
func (r *resolver) pagingFindings() []result.Finding {
	if !spec.ODP.Of(r.spec) {
		return nil
	}
	const faults = "the buffers are paged on demand, so the NIC faults on its first use of each page; "
	finding := result.Finding{
		ID: "on-demand-paging", Severity: result.Info,
		Message: faults + "the figures leave out the faults of the warm-up",
		Fix:     "to time the first uses too, add --warm-up 0",
	}
	if spec.WarmUp.In(r.spec) && spec.WarmUp.Of(r.spec) == 0 {
		finding.Message = faults + "with no warm-up, each fault counts in the first point that uses the page"
		finding.Fix = ""
	}
	return []result.Finding{finding}
}
