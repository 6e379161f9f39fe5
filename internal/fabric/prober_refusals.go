package fabric

import (
	"cmp"
	"errors"

	"stride/internal/cluster"
	"stride/internal/spec"
)

// refusals tells a port that cannot make QPs from a request that no port can meet. A sender's QPs
// differ from a receiver's, so the two are followed apart, by their member's number.
type refusals struct {
	// accepted is set once any port has made a sender's, or a receiver's, QPs.
	accepted [2]bool
	// unplanned is the first error of a flow that could not be planned, and refusal that of one that was refused.
	unplanned, refusal error
	refusers           map[*cluster.Node]bool
}

// noteOpening learns from how the making of a run's QPs went.
func (f *refusals) noteOpening(r *probeRun) {
	if r.job == nil {
		f.unplanned = cmp.Or(f.unplanned, r.Err.Err)
		return
	}
	for role, m := range r.job.members {
		if m.Node.Lost() != nil {
			continue
		}
		if m.refused {
			f.refusal = cmp.Or(f.refusal, r.Err.Err)
			f.refusers[m.Node] = true
		} else {
			f.accepted[role] = true
		}
	}
}

// Mistake is the user's, where no flow could be set up as asked. Otherwise it is nil. Devices do not
// all break at once, so where several hosts refuse and none accepts, the cause is what was asked of them.
func (f *refusals) Mistake() error {
	cause := f.unplanned
	if len(f.refusers) > 1 {
		cause = cmp.Or(cause, f.refusal)
	}
	if cause == nil || f.accepted[0] && f.accepted[1] {
		return nil
	}
	if mistake, ok := errors.AsType[*spec.Error](cause); ok {
		return mistake
	}
	return cluster.Mistake(cause)
}
