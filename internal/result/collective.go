package result

import (
	"slices"
	"strconv"
)

// The values of Fabric.Layout.
const (
	// ByRail is a collective that ran on each rail by itself, and on all rails at once.
	ByRail = "by-rail"
	// AsListed is the flows of a Keysight plan.
	AsListed = "listed"
)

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

// MixesRails reports whether a point is of a collective that took all ranks as one group, whatever their
// hosts and rails, as release 0.1.0 did. That release recorded no layout for a Keysight plan either, which
// is known by its prechecks.
func (r *Run) MixesRails(point *Point) bool {
	return point.Fabric.IsCollective() && point.Fabric.Layout == "" && r.Prechecks == nil
}

// AnyMixesRails reports whether MixesRails holds for a point of the named test, or with "" of any.
func (r *Run) AnyMixesRails(test string) bool {
	return slices.ContainsFunc(r.Points, func(point Point) bool {
		return (test == "" || point.Test == test) && r.MixesRails(&point)
	})
}
