package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"stride/internal/result"
	"stride/internal/spec"
)

// pathsOf sums a point's parts by source port. It is empty unless paths were tried in turn.
func pathsOf(point *result.Point) []result.Part {
	var paths []result.Part
	for _, part := range point.Parts {
		part.Name = fmt.Sprintf("port %d", part.UDPPort)
		i := slices.IndexFunc(paths, func(path result.Part) bool { return path.UDPPort == part.UDPPort })
		switch {
		case part.UDPPort == 0:
		case i < 0:
			paths = append(paths, part)
		case part.Latency == nil:
			both := result.Traffic{Messages: paths[i].Messages + part.Messages, Bytes: paths[i].Bytes + part.Bytes}
			paths[i].Traffic = both.Over(point.SizeBytes, part.Seconds)
		case part.Latency.Mean > paths[i].Latency.Mean:
			paths[i] = part
		}
	}
	return paths
}

func speedOf(path result.Part) float64 {
	if path.Latency != nil {
		return 1 / max(path.Latency.P50, path.Latency.Min)
	}
	return path.BandwidthGbps
}

// SlowPaths lists the source ports that did clearly worse than the others, the slowest first, and
// gives that one's share of the others' speed.
func SlowPaths(point *result.Point) (ports []int, share float64) {
	paths := pathsOf(point)
	if len(paths) == 0 {
		return nil, 0
	}
	others := usual(paths, speedOf)
	slices.SortStableFunc(paths, func(a, b result.Part) int { return cmp.Compare(speedOf(a), speedOf(b)) })
	for _, path := range paths {
		if path.Recovered || speedOf(path) >= clearlyWorse*others {
			continue
		}
		if ports == nil {
			share = speedOf(path) / others
		}
		ports = append(ports, path.UDPPort)
	}
	return ports, share
}

// NoteRetest marks a slow path as recovered if its parts, measured again, keep up with the others.
func NoteRetest(point *result.Point, port int, again []result.Part) {
	retested := &result.Point{SizeBytes: point.SizeBytes, Parts: again}
	if speedOf(pathsOf(retested)[0]) < clearlyWorse*usual(pathsOf(point), speedOf) {
		return
	}
	for i := range point.Parts {
		if point.Parts[i].UDPPort == port {
			point.Parts[i].Recovered = true
		}
	}
}

// PathFindings names the source ports that were slow, or carried nothing.
func PathFindings(point *result.Point, dead []int) []result.Finding {
	var findings []result.Finding
	add := func(id string, severity result.Severity, ports []int, what string) {
		if len(ports) == 0 {
			return
		}
		findings = append(findings, result.Finding{
			ID: id, Severity: severity,
			Message: fmt.Sprintf("UDP source port %s %s", spec.UDPPort.Format(ports), what),
			Fix: fmt.Sprintf("replay it with --udp-port %d, and see which ECMP or bond member carries that traffic",
				ports[0]),
		})
	}
	add("dead-path", result.Error, dead, "carried nothing")
	slow, share := SlowPaths(point)
	add("slow-path", result.Warning, slow, slowPathText(share))
	var recovered []int
	for _, path := range pathsOf(point) {
		if path.Recovered {
			recovered = append(recovered, path.UDPPort)
		}
	}
	add("unsteady-path", result.Warning, recovered, "was slow once, and kept up when it was measured again")
	return findings
}

func slowPathText(share float64) string {
	return fmt.Sprintf("reached only %.0f%% of the other ports' speed, at worst", 100*share)
}

// pathChecks fails a point that has a slow path, since finding one is what --paths is for.
func pathChecks(point *result.Point) []result.Check {
	slow, share := SlowPaths(point)
	if slow == nil {
		return nil
	}
	message := fmt.Sprintf("source port %s %s", spec.UDPPort.Format(slow), slowPathText(share))
	return []result.Check{ruling{result.Fail, message}.check(point, spec.Paths.Key())}
}
