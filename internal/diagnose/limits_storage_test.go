package diagnose

import (
	"fmt"
	"strings"
	"testing"

	"stride/internal/result"
	"stride/internal/spec/spectest"
)

func TestEachPartOfAStoragePointStandsAlone(t *testing.T) {
	type change func(*result.Point, *result.Part)
	asItIs := func(*result.Point, *result.Part) {}
	onPath := func(path string) change { return func(_ *result.Point, p *result.Part) { p.Path = path } }
	overlap := func(percent float64) change {
		return func(p *result.Point, _ *result.Part) { p.Storage = &result.Storage{OverlapPercent: percent} }
	}
	for _, c := range []struct {
		limits string
		change change
		want   string
	}{
		{"min-bw=2Gb/s", asItIs, "min_bw pass all 2 parts pass; the worst is slow: 2 Gb/s"},
		{"min-bw=2.01Gb/s", asItIs, "min_bw fail slow: 2 Gb/s, below the limit of 2.01Gb/s\n"},
		{"min-rate=2iops", asItIs, "min_rate pass"},
		{"min-rate=2.1iops", asItIs, "min_rate fail slow: 2 IOPS, below the limit of 2.1IOPS"},
		{"max-p99=5ms", asItIs, "max_p99 pass all 2 parts pass; the worst is fast: 5ms"},
		{"max-p99=4.9ms", asItIs, "max_p99 fail fast:"},
		{"min-bw=1Gb/s", onPath(result.CuFileDirect), "limit 1Gb/s\n."},
		{"min-bw=1Gb/s", onPath(result.CuFileCompat), "path fail slow:"},
		{"min-bw=1Gb/s", onPath(result.CuFileUnconfirmed), "path inconclusive slow:"},
		{"min-bw=1Gb/s", func(_ *result.Point, p *result.Part) { p.Cached = true }, "path inconclusive slow:"},
		{"min-bw=1Gb/s", func(p *result.Point, _ *result.Part) { p.Partial = true }, "min_bw inconclusive"},
		{"min-bw=1Gb/s", overlap(50), "limit 1Gb/s\n."},
		{"min-bw=1Gb/s", overlap(49.9), "overlap inconclusive"},
		{"threads=1", onPath(result.CuFileCompat), "checks:\n."},
	} {
		// An I/O is a gigabit. The slow part ended after 2 s of the window's 10.
		point := &result.Point{SizeBytes: 125_000_000}
		parts := []result.Part{
			{
				Name:          "fast",
				ActiveSeconds: 10,
				ActiveGbps:    100,
				Traffic:       result.Traffic{Messages: 1000, Latency: &result.Latency{P99: 5e6}},
			},
			{
				Name:          "slow",
				ActiveSeconds: 2,
				ActiveGbps:    2,
				Traffic:       result.Traffic{Messages: 4, Latency: &result.Latency{P99: 1e6}},
			},
		}
		c.change(point, &parts[1])
		got := "checks:\n"
		for _, check := range StorageLimits(spectest.Of(t, c.limits), point, parts) {
			got += fmt.Sprintln(check.Limit, check.Verdict, check.Message)
		}
		if !strings.Contains(got+".", c.want) {
			t.Errorf("%s: got %s, want %q", c.limits, got, c.want)
		}
	}
}
