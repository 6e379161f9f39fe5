package report

import (
	"strings"
	"testing"

	"stride/internal/result"
)

func TestEveryFormatHasEachRailAndTheHost(t *testing.T) {
	run := patternRun("all-to-all")
	fabric := run.Points[0].Fabric
	fabric.HostBusBandwidth = 80
	fabric.Rails = []result.RailSum{
		{Rail: 0, Device: "mlx5_0", Hosts: 3, Seconds: 1, CompletionSeconds: 0.002, BusBandwidth: 40},
		{Rail: 1, Device: "mlx5_4", Hosts: 2, Seconds: 1, CompletionSeconds: 0.001, BusBandwidth: 47.25},
	}
	for format, wanted := range map[Format][]string{
		Text:       {"rail 1", "47.25", "Host GB/s", "80.00", "1 is mlx5_4 on 2 hosts"},
		Markdown:   {"rail 1", "47.25", "80.00"},
		HTML:       {"rail 1 (mlx5_4)", "47.25 GB/s busbw", "80.00"},
		CSV:        {",rail 1,", ",47.25,", ",80,by-rail"},
		Prometheus: {`part="rail 1"} 4.725e+10`, "stride_host_bus_bandwidth_bytes_per_second{"},
	} {
		var out strings.Builder
		if err := (Result{run}).Render(&out, format, Style{}); err != nil {
			t.Fatal(err)
		}
		for _, want := range wanted {
			if !strings.Contains(out.String(), want) {
				t.Errorf("%s lacks %q", format, want)
			}
		}
	}
}
