package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"stride/internal/result"
	"stride/internal/spec"
)

// LeastOverlapPercent is how much of a storage point's time all clients must share for its figures
// to be those of storage under their whole load.
const LeastOverlapPercent = 50

// The names of the checks that a limit on storage brings with it.
const (
	pathCheck    = "path"
	overlapCheck = "overlap"
)

// StorageLimits holds each part of a storage point to each limit, on its own time under way. The total is
// not judged, since it grows with the number of hosts and would hide a bad one. parts must not be empty.
func StorageLimits(test spec.Spec, point *result.Point, parts []result.Part) []result.Check {
	var checks []result.Check
	if spec.MinRate.In(test) {
		test = spec.MinRate.Set(test, spec.Rate{Value: spec.MinRate.Of(test).Value, Unit: spec.IOPS})
	}
	judges := railJudges(test)
	for _, limit := range []string{spec.MinBandwidth.Key(), spec.MinRate.Key(), spec.MaxP99.Key()} {
		if judges[limit] == nil {
			continue
		}
		var rulings []ruling
		for _, part := range worstFirst(parts, limit) {
			own := &result.Point{SizeBytes: point.SizeBytes}
			own.Traffic = result.Delivered(part.Messages, point.SizeBytes, part.ActiveSeconds)
			own.Latency = part.Latency
			rulings = append(rulings, judges[limit](own).about(part.Name))
		}
		worst := gravest(rulings)
		if worst.verdict == result.Pass && len(parts) > 1 {
			worst.message = fmt.Sprintf("all %d parts pass; the worst is %s", len(parts), worst.message)
		}
		checks = append(checks, worst.check(point, limit))
	}
	if checks == nil {
		return nil
	}
	var paths []ruling
	for _, part := range parts {
		paths = append(paths, pathRuling(part).about(part.Name))
	}
	if worst := gravest(paths); worst.verdict != result.Pass {
		checks = append(checks, worst.check(point, pathCheck))
	}
	if point.Storage != nil && point.Storage.OverlapPercent < LeastOverlapPercent {
		message := fmt.Sprintf("all clients were at work for only %s%% of the time; measure for longer, with -D",
			roundBeside(point.Storage.OverlapPercent, LeastOverlapPercent))
		checks = append(checks, ruling{result.Inconclusive, message}.check(point, overlapCheck))
	}
	return checks
}

func worstFirst(parts []result.Part, limit string) []result.Part {
	figure := func(part result.Part) float64 {
		if limit == spec.MaxP99.Key() && part.Latency != nil {
			return -part.Latency.P99
		}
		return part.ActiveGbps
	}
	return slices.SortedStableFunc(slices.Values(parts), func(a, b result.Part) int {
		return cmp.Compare(figure(a), figure(b))
	})
}

// pathRuling says whether a part measured what was asked for.
func pathRuling(part result.Part) ruling {
	switch {
	case part.Path == result.CuFileCompat:
		return ruling{result.Fail, "cuFile fell back to host memory, which is not GPUDirect Storage"}
	case part.Cached:
		return ruling{result.Inconclusive, "the host's memory served the I/O; name a folder on storage with direct I/O"}
	case part.Path == result.CuFileUnconfirmed:
		return ruling{result.Inconclusive, "cuFile may have fallen back to host memory; " +
			"turn off allow_compat_mode and use_pci_p2pdma in cufile.json, so that stride can tell"}
	}
	return ruling{verdict: result.Pass}
}
