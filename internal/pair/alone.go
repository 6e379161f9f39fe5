package pair

import (
	"context"
	"slices"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/diagnose"
	"stride/internal/result"
	"stride/internal/spec"
)

// retestRailsAlone measures by itself, over the same QPs, each rail that missed a limit where the
// host may be the cause: it has too few cores, or most rails missed. So no NIC is blamed for what
// all of them share. The points go by the rails' names.
func (s *session) retestRailsAlone(ctx context.Context, point *result.Point) (map[string]*result.Point, error) {
	asked := s.test.Spec
	wantsNoExtraTraffic := spec.WarmUp.Of(asked) == 0
	if !s.everyRail || point.Partial || wantsNoExtraTraffic || spec.Paths.Of(asked) > 1 {
		return nil, nil
	}
	missed := diagnose.RailsBelowLimits(asked, point)
	oversubscribed := s.opened[client].Oversubscribed || s.opened[server].Oversubscribed
	mostMissed := 2*len(missed) > len(s.plan.Rails)
	if !oversubscribed && !mostMissed {
		return nil, nil
	}
	alone := map[string]*result.Point{}
	for rail := range s.plan.Rails {
		name := s.partOf(protocol.Worker{Rail: rail}).Rail
		if !slices.Contains(missed, name) {
			continue
		}
		retest, err := s.measureAlone(ctx, rail, point)
		if err != nil || retest.Partial {
			return alone, err
		}
		alone[name] = retest
	}
	return alone, nil
}

// retestDuration keeps the retests of eight rails to twice the time of a long point.
func retestDuration(point time.Duration) time.Duration {
	const shortest = 500 * time.Millisecond
	return max(point/4, min(point, shortest))
}

func (s *session) measureAlone(ctx context.Context, rail int, together *result.Point) (*result.Point, error) {
	solo := *s
	solo.onlyRail = &rail
	if !spec.Count.In(s.test.Spec) {
		solo.test.Spec = spec.Duration.Set(s.test.Spec, retestDuration(spec.Duration.Of(s.test.Spec)))
	}
	again := solo.newPointTotals(together.Repeat, together.SizeBytes)
	again.silent = true
	if err := solo.measurePath(ctx, again, 0); err != nil {
		return nil, err
	}
	point := again.totalled()
	if point.CeilingGbps > 0 {
		resolved := s.tuned.At(point.SizeBytes)
		point.CeilingGbps = diagnose.CeilingOf(resolved, point.SizeBytes, s.diagnoseRails(resolved)[rail]).Gbps
	}
	for i, part := range point.Parts {
		part.CeilingGbps = point.CeilingGbps / float64(len(point.Parts))
		point.Parts[i] = diagnose.WithoutRail(part)
	}
	return point, nil
}

func (s *session) limits(point *result.Point, alone map[string]*result.Point) []result.Check {
	if s.everyRail {
		return diagnose.LimitsOnEachRail(s.test.Spec, point, alone)
	}
	return diagnose.Limits(s.test.Spec, point)
}

func (s *session) packetLossChecks(point *result.Point, findings []result.Finding) []result.Check {
	seen := diagnose.Observation{Point: point, Rails: s.diagnoseRails(s.tuned.At(point.SizeBytes))}
	return diagnose.PacketLossChecks(s.test.Spec, point, findings, seen.Carried())
}
