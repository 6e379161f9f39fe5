package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"stride/internal/result"
	"stride/internal/spec"
)

// Limits holds a point against the limits of its test. Where paths were tried in turn, the worst is judged.
func Limits(test spec.Spec, point *result.Point) []result.Check {
	var checks []result.Check
	judge := func(option *spec.Option, verdictOn func(result.Traffic) (result.Verdict, string)) {
		if !option.In(test) {
			return
		}
		check := result.Check{Test: point.Test, Repeat: point.Repeat, SizeBytes: point.SizeBytes, Limit: option.Key()}
		check.Verdict, check.Message = verdictOn(point.Traffic)
		for _, path := range pathsOf(point) {
			if verdict, message := verdictOn(path.Traffic); verdict == result.Fail {
				check.Verdict, check.Message = verdict, fmt.Sprintf("source port %d: %s", path.UDPPort, message)
			}
		}
		if point.Partial && check.Verdict == result.Pass {
			check.Verdict, check.Message = result.Inconclusive, "the point was stopped early"
		}
		checks = append(checks, check)
	}
	judge(spec.MinBandwidth.Option, func(traffic result.Traffic) (result.Verdict, string) {
		limit := spec.MinBandwidth.Of(test)
		if limit.Unit == spec.Gbps {
			return atLeast(traffic.BandwidthGbps, limit, " Gb/s")
		}
		if point.CeilingGbps == 0 {
			return result.Inconclusive, fmt.Sprintf("this path has no known ceiling to take %s of; give a rate such as 90Gb/s", limit)
		}
		return atLeast(100*traffic.BandwidthGbps/point.CeilingGbps, limit, "% of the ceiling")
	})
	judge(spec.MinRate.Option, func(traffic result.Traffic) (result.Verdict, string) {
		return atLeast(traffic.MessagesPerSecond, spec.MinRate.Of(test), " msg/s")
	})
	judge(spec.MaxP99.Option, func(traffic result.Traffic) (result.Verdict, string) {
		return p99Within(traffic, spec.MaxP99.Of(test))
	})
	return checks
}

func atLeast(value float64, limit spec.Rate, unit string) (result.Verdict, string) {
	shown := roundBeside(value, limit.Value)
	if value < limit.Value {
		return result.Fail, fmt.Sprintf("%s%s, below the limit of %s", shown, unit, limit)
	}
	return result.Pass, fmt.Sprintf("%s%s, limit %s", shown, unit, limit)
}

// roundBeside gives three digits, or as many more as keep a value on its side of the limit.
func roundBeside(value, limit float64) string {
	const fewest, most = 3, 17
	rounded := value
	for digits := max(fewest, len(strconv.FormatFloat(value, 'f', 0, 64))); digits <= most; digits++ {
		rounded, _ = strconv.ParseFloat(strconv.FormatFloat(value, 'g', digits, 64), 64)
		if rounded < limit == (value < limit) {
			break
		}
	}
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func p99Within(traffic result.Traffic, limit time.Duration) (result.Verdict, string) {
	if traffic.Lost != nil && *traffic.Lost*99 > traffic.Messages {
		return result.Fail, fmt.Sprintf("%d of %d probes were lost, which is more than 1%%", *traffic.Lost, *traffic.Lost+traffic.Messages)
	}
	if traffic.Latency == nil || traffic.Latency.P99 == 0 {
		return result.Inconclusive, "a 99th percentile needs 100 samples; raise -n or -D"
	}
	p99 := time.Duration(traffic.Latency.P99)
	if traffic.Latency.P99 > float64(limit) {
		return result.Fail, fmt.Sprintf("%v, above the limit of %v", p99, limit)
	}
	return result.Pass, fmt.Sprintf("%v, limit %v", p99, limit)
}

// pathsOf sums a point's parts by source port. It is empty unless paths were tried in turn.
func pathsOf(point *result.Point) []result.Part {
	var paths []result.Part
	for _, part := range point.Parts {
		i := slices.IndexFunc(paths, func(path result.Part) bool { return path.UDPPort == part.UDPPort })
		switch {
		case part.UDPPort == 0:
		case i < 0:
			paths = append(paths, part)
		case part.Latency == nil:
			paths[i].Traffic = result.Delivered(paths[i].Messages+part.Messages, point.SizeBytes, part.Seconds)
		case part.Latency.Mean > paths[i].Latency.Mean:
			paths[i] = part
		}
	}
	return paths
}

// PathFindings names the source ports that did clearly worse than the best, or carried nothing.
func PathFindings(point *result.Point, dead []int) []result.Finding {
	var findings []result.Finding
	add := func(id string, severity result.Severity, ports []int, what string) {
		if len(ports) > 0 {
			findings = append(findings, result.Finding{
				ID: id, Severity: severity, Fix: fmt.Sprintf("replay it with --udp-port %d, and see which ECMP or bond member carries that traffic", ports[0]),
				Message: fmt.Sprintf("UDP source port %s %s", spec.UDPPort.Format(ports), what),
			})
		}
	}
	add("dead-path", result.Error, dead, "carried nothing")

	speed := func(path result.Part) float64 {
		if path.Latency != nil {
			return 1 / max(path.Latency.P50, path.Latency.Min)
		}
		return path.BandwidthGbps
	}
	paths := pathsOf(point)
	slices.SortFunc(paths, func(a, b result.Part) int { return cmp.Compare(speed(a), speed(b)) })
	// With two members, half of all ports take the bad one, so the median would not do.
	const clearlyWorse = 0.75
	var slow []int
	for _, path := range paths {
		if speed(path) < clearlyWorse*speed(paths[len(paths)*3/4]) {
			slow = append(slow, path.UDPPort)
		}
	}
	if slow != nil {
		add("slow-path", result.Warning, slow, fmt.Sprintf("reached only %.0f%% of the other ports' speed, at worst", 100*speed(paths[0])/speed(paths[len(paths)*3/4])))
	}
	return findings
}
