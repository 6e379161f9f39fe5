package result

import (
	"slices"
	"strconv"

	"stride/internal/spec"
)

// ByRail is the Fabric.Layout of a collective that ran on each rail by itself, and on all rails at once.
const ByRail = "by-rail"

// MaxSlowFlows bounds RailSum.HeldBackBy.
const MaxSlowFlows = 16

// RailSum is one rail's part in a collective, over the rail's own time.
type RailSum struct {
	// Rail is its number, as in a scan, and Device what most of its hosts call their port on it.
	Rail   int    `json:"rail"`
	Device string `json:"device"`
	Hosts  int    `json:"hosts"`
	// SizeBytes is the buffer that its algbw counts.
	SizeBytes uint64 `json:"size_bytes"`
	// Bytes and Messages are all that its flows delivered, in Seconds.
	Bytes             uint64  `json:"bytes"`
	Messages          uint64  `json:"messages"`
	Seconds           float64 `json:"seconds"`
	CompletionSeconds float64 `json:"completion_seconds"`
	AlgBandwidth      float64 `json:"algbw_gbytes_per_second"`
	BusBandwidth      float64 `json:"busbw_gbytes_per_second"`
	IdealPercent      float64 `json:"ideal_percent,omitempty"`
	// HeldBackBy lists the flows that the rail waited for, the slowest first.
	HeldBackBy []SlowFlow `json:"held_back_by,omitempty"`
}

// Name is what tables and comparisons call the rail.
func (r RailSum) Name() string { return "rail " + strconv.Itoa(r.Rail) }

// SlowFlow is a flow that was slow while it had data under way, and not only because it waited for others.
type SlowFlow struct {
	From       string `json:"from"`
	FromDevice string `json:"from_device"`
	To         string `json:"to"`
	ToDevice   string `json:"to_device"`
	// Gbps is its rate over its own time under way, and UsualGbps that of the flows like it.
	Gbps      float64 `json:"gbps"`
	UsualGbps float64 `json:"usual_gbps"`
}

// MixesRails reports whether a point is of a collective that took all ranks as one group, whatever their hosts
// and rails, as release 0.1.0 did. A Keysight plan's flows are as the plan lists them in every release.
func (t *Test) MixesRails(point *Point) bool {
	return spec.IsCollective(spec.Pattern.Of(t.Spec)) && point.Fabric.IsCollective() && point.Fabric.Layout == ""
}

// MixesRails reports whether any point of the test does.
func (r *Run) MixesRails(test *Test) bool {
	if !spec.IsCollective(spec.Pattern.Of(test.Spec)) {
		return false
	}
	return slices.ContainsFunc(r.Points, func(point Point) bool {
		return point.Test == test.Name && test.MixesRails(&point)
	})
}
