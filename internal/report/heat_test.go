package report

import (
	"strings"
	"testing"

	"stride/internal/result"
)

func TestHeatMapInEveryForm(t *testing.T) {
	const hostile = "<b>\x1b[2J"
	run := result.New("")
	run.Faults = []result.Fault{
		{Kind: result.Slow, Host: hostile, Device: "mlx5_0", Direction: result.Outbound, Message: "it is slow"},
	}
	run.Points = []result.Point{
		{Test: "scan", Repeat: 1, SizeBytes: 65536, Traffic: result.Delivered(10, 65536, 1), Fabric: &result.Fabric{
			Pattern: result.ScanPattern,
			Heat: &result.HeatMap{Hosts: []string{"a", "b", hostile}, Cells: []result.HeatCell{
				{
					From: 0,
					To:   1,
					Gbps: 400,
				},
				{From: 1, To: 0, Gbps: 390},
				{From: 2, To: 0, Gbps: 100},
				{From: 1, To: 2, Failed: true},
				{From: 7, To: 0, Gbps: 1},
			}},
		}},
	}
	for format, wants := range map[Format][]string{
		Text:     {" 0 .  9  .\n", " 1 9  .  X\n", " 2 2  .  .\n", "tenths of 400.00 Gb/s", "(slow)\n  it is slow"},
		HTML:     {`<td class="heat9" title="b to a: 390.00 Gb/s">9</td>`, `class="heatX"`, "it is slow"},
		Markdown: {"it is slow"},
	} {
		var out strings.Builder
		if err := (Result{Run: run}).Render(&out, format, Style{}); err != nil {
			t.Fatal(err)
		}
		for _, want := range wants {
			if !strings.Contains(out.String(), want) {
				t.Errorf("%s lacks %q:\n%.2000s", format, want, out.String())
			}
		}
		if strings.Contains(out.String(), "\x1b") || format == HTML && strings.Contains(out.String(), "<b>\\") {
			t.Errorf("%s let a host's name through as markup", format)
		}
	}
}
