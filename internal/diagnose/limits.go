package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"stride/internal/result"
	"stride/internal/spec"
)

// Limits holds a point against what its test asks for: the limits, the paced rate, and with --paths
// that no path is slow. An outage or loss fails a test that has a limit.
func Limits(test spec.Spec, point *result.Point) []result.Check {
	var checks []result.Check
	if spec.MinBandwidth.In(test) {
		checks = append(checks, minBandwidth(point, spec.MinBandwidth.Of(test)).check(point, spec.MinBandwidth.Key()))
	}
	if spec.MinRate.In(test) {
		checks = append(checks, minTotal(point, spec.MinRate.Of(test)).check(point, spec.MinRate.Key()))
	}
	if spec.MaxP99.In(test) {
		checks = append(checks, maxP99(point, spec.MaxP99.Of(test)).check(point, spec.MaxP99.Key()))
	}
	if len(checks) > 0 {
		checks = append(checks, DeliveryChecks(point)...)
	}
	return slices.Concat(checks, PaceChecks(point), pathChecks(point))
}

// ruling is the verdict on one figure.
type ruling struct {
	verdict result.Verdict
	message string
}

func (r ruling) about(name string) ruling {
	if name != "" {
		r.message = name + ": " + r.message
	}
	return r
}

func (r ruling) check(point *result.Point, limit string) result.Check {
	if point.Partial && r.verdict == result.Pass {
		r = ruling{result.Inconclusive, "the point was stopped early"}
	}
	return result.Check{
		Test: point.Test, Repeat: point.Repeat, SizeBytes: point.SizeBytes,
		Limit: limit, Verdict: r.verdict, Message: r.message,
	}
}

// gravest joins the rulings that failed, or else those that could not be made. Where all passed,
// the first stands for them.
func gravest(rulings []ruling) ruling {
	for _, verdict := range []result.Verdict{result.Fail, result.Inconclusive} {
		var messages []string
		for _, r := range rulings {
			if r.verdict == verdict {
				messages = append(messages, r.message)
			}
		}
		if len(messages) > 0 {
			return ruling{verdict, listed(messages)}
		}
	}
	return rulings[0]
}

func anyFailed(rulings []ruling) bool {
	return slices.ContainsFunc(rulings, func(r ruling) bool { return r.verdict == result.Fail })
}

// listed joins the first few of some messages.
func listed(messages []string) string {
	const most = 8
	if len(messages) <= most {
		return strings.Join(messages, "; ")
	}
	return fmt.Sprintf("%s; and %d more", strings.Join(messages[:most], "; "), len(messages)-most)
}

func partName(part result.Part) string {
	if part.UDPPort != 0 {
		return "source " + part.Name
	}
	return part.Name
}

// minBandwidth holds a percentage against each part, on its own time under way. The total is then
// not judged: its window lasts until the slowest part has drained.
func minBandwidth(point *result.Point, limit spec.Rate) ruling {
	const unit = "% of the ceiling"
	if limit.Unit != spec.PercentOfCeiling {
		return minTotal(point, limit)
	}
	if point.CeilingGbps == 0 {
		return ruling{result.Inconclusive, NoCeiling(limit)}
	}
	if !partsHaveCeilings(point) {
		return atLeast(100*point.BandwidthGbps/point.CeilingGbps, limit, unit)
	}
	slowestFirst := slices.SortedStableFunc(slices.Values(point.Parts), func(a, b result.Part) int {
		return cmp.Compare(shareOf(a), shareOf(b))
	})
	var rulings []ruling
	for _, part := range slowestFirst {
		rulings = append(rulings, atLeast(100*shareOf(part), limit, unit).about(partName(part)))
	}
	worst := gravest(rulings)
	if worst.verdict == result.Pass {
		worst.message = "the slowest part, " + worst.message
	}
	return worst
}

// NoCeiling says why a percentage cannot be judged.
func NoCeiling(limit spec.Rate) string {
	return fmt.Sprintf("this path has no known ceiling, so %s cannot be judged; "+
		"give a rate, such as --min-bw 90Gb/s", limit)
}

// minTotal holds a bandwidth or a message rate against the total, and against each path that was
// tried in turn. So that the total hides no bad port, a part that lags behind its neighbours must
// also carry its share of the limit.
func minTotal(point *result.Point, limit spec.Rate) ruling {
	unit := " " + string(limit.Unit)
	figure := func(traffic result.Traffic) float64 {
		if limit.Unit == spec.Gbps {
			return traffic.BandwidthGbps
		}
		return traffic.MessagesPerSecond
	}
	var rulings []ruling
	for _, path := range pathsOf(point) {
		rulings = append(rulings, atLeast(figure(path.Traffic), limit, unit).about(partName(path)))
	}
	if anyFailed(rulings) {
		return gravest(rulings)
	}
	rulings = []ruling{atLeast(figure(point.Traffic), limit, unit)}
	for _, part := range laggards(point) {
		own := figure(part.Over(point.SizeBytes, part.ActiveSeconds))
		due := limit.Value * part.CeilingGbps / point.CeilingGbps
		if own < due {
			message := fmt.Sprintf("%s%s, far behind the other parts and below its share (%s%s) of the limit of %s",
				roundBeside(own, due), unit, roundBeside(due, own), unit, limit)
			rulings = append(rulings, ruling{result.Fail, message}.about(partName(part)))
		}
	}
	return gravest(rulings)
}

// maxP99 judges each part too, since a slow one adds few samples to the pool.
func maxP99(point *result.Point, limit time.Duration) ruling {
	pooled := p99Within(point.Traffic, limit)
	var rulings []ruling
	for _, part := range point.Parts {
		rulings = append(rulings, p99Within(part.Traffic, limit).about(partName(part)))
	}
	if anyFailed(rulings) {
		return gravest(rulings)
	}
	return gravest(append([]ruling{pooled}, rulings...))
}

// AtLeast holds a figure against a lower limit. unit follows the figure in the message.
func AtLeast(value float64, limit spec.Rate, unit string) (result.Verdict, string) {
	r := atLeast(value, limit, unit)
	return r.verdict, r.message
}

func atLeast(value float64, limit spec.Rate, unit string) ruling {
	shown := roundBeside(value, limit.Value)
	if value < limit.Value {
		return ruling{result.Fail, fmt.Sprintf("%s%s, below the limit of %s", shown, unit, limit)}
	}
	return ruling{result.Pass, fmt.Sprintf("%s%s, limit %s", shown, unit, limit)}
}

// roundBeside gives three digits, or as many more as keep a value on its side of the limit.
func roundBeside(value, limit float64) string {
	const fewest, most = 3, 17
	rounded := value
	for digits := max(fewest, len(strconv.FormatFloat(value, 'f', 0, 64))); digits <= most; digits++ {
		rounded, _ = strconv.ParseFloat(strconv.FormatFloat(value, 'g', digits, 64), 64)
		if (rounded < limit) == (value < limit) {
			break
		}
	}
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func p99Within(traffic result.Traffic, limit time.Duration) ruling {
	// Past 1%, the 99th percentile is a probe that never came back.
	if traffic.Lost != nil && *traffic.Lost*99 > traffic.Messages {
		sent := *traffic.Lost + traffic.Messages
		message := fmt.Sprintf("%d of %d probes were lost, which is more than 1%%", *traffic.Lost, sent)
		return ruling{result.Fail, message}
	}
	if traffic.Latency == nil || traffic.Latency.P99 == 0 {
		return ruling{result.Inconclusive, "a 99th percentile needs 100 samples; raise -n or -D"}
	}
	p99 := time.Duration(traffic.Latency.P99)
	if traffic.Latency.P99 > float64(limit) {
		return ruling{result.Fail, fmt.Sprintf("%v, above the limit of %v", p99, limit)}
	}
	return ruling{result.Pass, fmt.Sprintf("%v, limit %v", p99, limit)}
}
