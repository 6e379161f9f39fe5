package tuning

import (
	"fmt"
	"slices"

	"stride/internal/engine"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
)

// resolvePosting settles how requests reach the device.
func (r *resolver) resolvePosting() {
	obstacle := r.directObstacle()
	if obstacle != "" && spec.PostAPI.Of(r.Asked) == spec.PostDirect {
		r.refuse(spec.PostAPI.Option, "%s %s; leave it out, or use %s", spec.PostDirect, obstacle, spec.PostExtended)
	}
	if r.Ends[0].Device.Kind == rdma.Builtin {
		return
	}
	_, lacksRings := r.lacking(func(e End) bool { return e.Device.DirectPath })
	api := spec.PostSend
	switch {
	case obstacle == "" && r.profile != plain:
		api = spec.PostDirect
	case r.profile.ExtendedPost || r.traits().ExtendedPost:
		api = spec.PostExtended
	case !lacksRings && r.profile != plain: // libmlx5 spends less on ibv_wr_*
		api = spec.PostExtended
	}
	if obstacle != "" {
		r.dropTunedDirect()
	}
	suggest(r, spec.PostAPI, api, "the faster way to post")
	if spec.PostAPI.Of(r.spec) == spec.PostDirect && r.profile == plain {
		choose(r, spec.LockFree, true, result.FromDefault, "the direct path takes no locks")
		return
	}
	suggest(r, spec.LockFree, r.profile.LockFree, "each thread owns its queues")
}

// dropTunedDirect passes over what a tuning found for a test that had no obstacle.
func (r *resolver) dropTunedDirect() {
	if r.tuned == nil || spec.PostAPI.Of(r.tuned.Settings) != spec.PostDirect {
		return
	}
	without := *r.tuned
	without.Settings = without.Settings.Without(spec.PostAPI.Option)
	r.tuned = &without
}

// directObstacle says what keeps the test from the direct path, or is empty.
func (r *resolver) directObstacle() string {
	for _, end := range r.postingEnds() {
		if !end.Device.DirectPath {
			return fmt.Sprintf("needs a ConnectX-4 or later that libmlx5 drives, on x86-64 or arm64, "+
				"and %s is not one", end)
		}
	}
	switch {
	case r.connection() != rdma.RC:
		return fmt.Sprintf("is for RC only, and this test is over %s", r.connection())
	case spec.SRQ.Of(r.spec):
		return "has no shared receive queue, which --srq asks for"
	case spec.Events.Of(r.spec):
		return "is for polling, and -e sleeps on events"
	case spec.LockFree.In(r.Asked) && !spec.LockFree.Of(r.Asked):
		return "cannot take the locks that --lock-free=off asks for"
	}
	return ""
}

// postingEnds leaves out the targets of a stream that runs one way.
func (r *resolver) postingEnds() []End {
	if r.Mutual || engine.Echoed(r.spec) || spec.Bidirectional.Of(r.spec) {
		return r.Ends
	}
	var initiators []End
	for rail := range slices.Chunk(r.Ends, 2) {
		initiators = append(initiators, rail[0])
	}
	return initiators
}
