package monitor

import (
	"flag"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

var large = flag.Bool("large", false, "simulate 4,096 hosts, which takes minutes")

// cpuOf gives the CPU time of this whole process during some work, and so includes the simulated agents'.
func cpuOf(work func()) time.Duration {
	var before, after syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &before) // never fails
	work()
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &after)
	spent := after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano()
	return time.Duration(spent).Round(time.Millisecond)
}

func (r *rig) scrape() string {
	page := httptest.NewRecorder()
	promhttp.HandlerFor(r.Metrics.registry, promhttp.HandlerOpts{}).
		ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/", nil))
	return page.Body.String()
}

func TestSeriesAndFlowsGrowWithPorts(t *testing.T) {
	s := shape{pods: 3, leaves: 2, hosts: 4, spines: 2, cores: 2}
	if *large {
		s = shape{pods: 4, leaves: 32, hosts: 32, spines: 32, cores: 32}
	}
	hosts := s.pods * s.leaves * s.hosts
	simulate(t, s, 1, nil, func(r *rig) {
		rounds := func(what string, work func()) {
			first := r.round
			spent := cpuOf(work)
			t.Logf("%s: %d rounds of %v, %d flows, %d of %d cables", what, r.round-first,
				spent/time.Duration(r.round-first), len(r.flows), r.coverage.Measured, r.coverage.Cables)
		}
		rounds("start", func() { r.quiet(20) })
		rounds("covering", func() {
			for r.quiet(10); r.cover.due && r.round < 300; {
				r.quiet(10)
			}
		})
		rounds("healthy", func() { r.quiet(10) })
		t.Logf("judging: %v", cpuOf(func() { r.judge() }))
		if cables := len(r.fabric.cables) - hosts; r.coverage.Cables != cables || 100*r.coverage.Measured < 99*cables {
			t.Errorf("covered %d of %d cables, and there are %d", r.coverage.Measured, r.coverage.Cables, cables)
		}
		if len(r.flows) > 8*hosts {
			t.Errorf("%d flows", len(r.flows))
		}
		r.setLoss("spine0-core1", 1)
		r.setLoss("leaf1-spine1", 0.02)
		rounds("a dead cable", func() { r.expect(15, "begin spine0-core1 broken") })
		rounds("a lossy cable", func() { r.expect(50, "begin leaf1-spine1 lossy") })

		var page string
		spent := cpuOf(func() { page = r.scrape() })
		series := strings.Count(page, "\nstride_")
		t.Logf("a scrape: %v, %d series, %.1f MB", spent, series, float64(len(page))/1e6)
		// A port has 25, and 8 for the NIC's timestamps. A host has 2, and the monitor 7 and its faults.
		if want := hosts*(25+8+2) + 7 + 2; series != want {
			t.Errorf("%d series, want %d", series, want)
		}
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		t.Logf("in use: %d MB of heap, %d MB of stacks", memory.HeapAlloc/1e6, memory.StackInuse/1e6)
	})
}

func TestMetricsCountEachProbeAtBothEnds(t *testing.T) {
	simulate(t, shape{pods: 1, leaves: 1, hosts: 2}, 1, func(r *rig) { r.setLoss("node0", 1) }, func(r *rig) {
		r.expect(20, "begin node0/mlx5_0 - node1/mlx5_0 broken")
		values := map[string]string{}
		for line := range strings.Lines(r.scrape()) {
			if at := strings.LastIndexByte(line, ' '); line[0] != '#' {
				values[line[:at]] = strings.TrimSpace(line[at:])
			}
		}
		const from, to = `{device="mlx5_0",direction="outbound",host="node0"}`, `{device="mlx5_0",direction="inbound",host="node1"}`
		sent := values["stride_probes_total"+from]
		for series, want := range map[string]string{
			"stride_probes_total" + to:        sent,
			"stride_probes_lost_total" + from: sent,
			"stride_probes_lost_total" + to:   sent,
			"stride_faults":                   "1",
			`stride_host_up{host="node0"}`:    "1",
			// The simulation's round trips take 5 µs.
			`stride_probe_round_trip_seconds_bucket{device="mlx5_0",host="node0",timing="nic",le="4e-06"}`:   "0",
			`stride_probe_round_trip_seconds_bucket{device="mlx5_0",host="node0",timing="nic",le="6e-06"}`:   values[`stride_probe_round_trip_seconds_count{device="mlx5_0",host="node0",timing="nic"}`],
			`stride_fault{blames="node0/mlx5_0 - node1/mlx5_0",direction="both",kind="broken",scope="pair"}`: "1",
		} {
			if got := values[series]; got != want || got == "" || sent == "0" {
				t.Errorf("%s is %q, want %q", series, got, want)
			}
		}
	})
}
