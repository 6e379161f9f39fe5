package pair

import (
	"context"
	"fmt"
	"math"
	"slices"

	"stride/internal/engine"
	"stride/internal/result"
	"stride/internal/spec"
)

// hasBlocksFor reports whether the ends' queues can measure a size. Placed ones are made for only one.
func (s *session) hasBlocksFor(size uint64) bool { return slices.Contains(s.plan.Spec.Sizes(), size) }

// cutBlocksFor replaces the queues if their memory is cut for another size.
func (s *session) cutBlocksFor(ctx context.Context, size uint64) error {
	if s.hasBlocksFor(size) {
		return nil
	}
	return s.connectFor(ctx, size)
}

// workingSetFindings tells of a point that ended before it had been through its working set or its regions.
func (s *session) workingSetFindings(point *result.Point) []result.Finding {
	const nearlyAll = 0.99
	resolved := s.tuned.LinkSpec(point.SizeBytes)
	if !resolved.Scatters() {
		return nil
	}
	fewest := point.Messages
	for _, part := range point.Parts {
		fewest = min(fewest, part.Messages)
	}
	reached := engine.Reached(resolved, fewest)
	if reached >= nearlyAll {
		return nil
	}
	option := spec.Regions.Option
	if spec.WorkingSet.In(resolved) {
		option = spec.WorkingSet.Option
	}
	return []result.Finding{{
		ID: "working-set-untouched", Severity: result.Warning,
		Message: fmt.Sprintf("at size %s, %d messages reached only %g%% of --%s %s", spec.FormatBytes(point.SizeBytes),
			fewest, math.Floor(1000*reached)/10, option.Name, option.Text(resolved)),
		Fix: "raise --duration or --iterations, or lower --" + option.Name,
	}}
}
