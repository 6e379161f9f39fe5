package suite

import (
	"context"

	"stride/internal/gds"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/storage"
)

// RunStorage measures storage tests, each on all the clients at once. Their failures are recorded.
func (p Plan) RunStorage(ctx context.Context, clients storage.Clients, rec *result.Recorder) error {
	for _, test := range p {
		job := gds.NewJob(test.Name, test.Spec)
		job.Swept = test.Swept
		if ctx.Err() == nil {
			_ = clients.Measure(ctx, job, rec) // the next test may do better
		}
	}
	return ctx.Err()
}

// withoutShareLimit drops a limit that is a share of a ceiling, which storage lacks. Among options for
// several kinds of test, it is meant for the others.
func withoutShareLimit(options spec.Spec) spec.Spec {
	if spec.MinBandwidth.Of(options).Unit == spec.PercentOfCeiling {
		return options.Without(spec.MinBandwidth.Option)
	}
	return options
}

// expandStorage is expand for the storage tests.
func (s *Suite) expandStorage(flags spec.Spec, reached map[*spec.Option]bool, names map[string]int) (Plan, error) {
	part := s.storage
	if len(s.parts) > 1 {
		part.shared.options = withoutShareLimit(part.shared.options)
		flags = withoutShareLimit(flags)
	}
	reachedBefore := reached[spec.MinBandwidth.Option]
	plan, err := s.expand(part, flags, reached, names)
	if !spec.MinBandwidth.In(part.shared.options.Merge(flags)) {
		reached[spec.MinBandwidth.Option] = reachedBefore
	}
	return plan, err
}
