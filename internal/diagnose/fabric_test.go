package diagnose

import (
	"strings"
	"testing"

	"stride/internal/result"
)

func TestFabricFindingsAgainstTheCeiling(t *testing.T) {
	observe := func(gbps float64, change func(*FabricObservation), ports ...float64) string {
		point := &result.Point{SizeBytes: 1 << 20, CeilingGbps: 100, Fabric: &result.Fabric{MessageBytes: 16 << 10}}
		point.BandwidthGbps = gbps
		f := FabricObservation{Point: point}
		for i, own := range ports {
			f.Ports = append(f.Ports, result.Part{Name: string(rune('a' + i)), ActiveGbps: own, CeilingGbps: 100})
		}
		if change != nil {
			change(&f)
		}
		var text string
		for _, finding := range FabricFindings(f) {
			text += finding.ID + ": " + finding.Message + finding.Host
		}
		return text
	}
	for want, got := range map[string]string{
		"above-ceiling: 100.1 Gb/s": observe(100.1, nil),
		"is 79% of the ceiling":     observe(79, nil),
		"these do not: b (79%)":     observe(50, nil, 80, 79),
		"d (1%), 1 more":            observe(50, nil, 1, 1, 1, 1, 1, 99, 99, 99, 99, 99),
		"most ports are slow":       observe(50, nil, 99, 50, 50),
		"waiting for other ranks":   observe(50, nil, 80, 99),
	} {
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	for why, got := range map[string]string{
		"at the ceiling": observe(100, nil),
		"near enough":    observe(80, nil, 10),
		"held back":      observe(50, func(f *FabricObservation) { f.HeldBack = true }),
		"on one host":    observe(50, func(f *FabricObservation) { f.Loopback = true }),
		"verified":       observe(50, func(f *FabricObservation) { f.Point.Verified = true }),
		"small messages": observe(50, func(f *FabricObservation) { f.Point.Fabric.MessageBytes-- }),
		"no ceiling":     observe(50, func(f *FabricObservation) { f.Point.CeilingGbps = 0 }),
		"explained":      observe(50, func(f *FabricObservation) { f.Counted = []result.Finding{{Severity: result.Warning}} }),
	} {
		if got != "" {
			t.Errorf("%s: got %q", why, got)
		}
	}
}
