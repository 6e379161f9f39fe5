package pair

import (
	"context"
	"fmt"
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

// workingSetFindings tells of a point that ended before it had been through its working set.
func (s *session) workingSetFindings(point *result.Point) []result.Finding {
	resolved := s.tuned.LinkSpec(point.SizeBytes)
	if !spec.WorkingSet.In(resolved) {
		return nil
	}
	fewest := point.Messages
	for _, part := range point.Parts {
		fewest = min(fewest, part.Messages)
	}
	pass := engine.MessagesPerPass(resolved)
	if fewest >= pass {
		return nil
	}
	return []result.Finding{{
		ID: "working-set-untouched", Severity: result.Warning,
		Message: fmt.Sprintf("at size %s, %d messages reached only part of the working set, which takes %d",
			spec.FormatBytes(point.SizeBytes), fewest, pass),
		Fix: "raise --duration or --iterations, or lower --working-set",
	}}
}
