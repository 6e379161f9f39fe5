package view

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"stride/internal/compare"
	"stride/internal/diagnose"
	"stride/internal/doctor"
	"stride/internal/gds"
	"stride/internal/host/hosttest"
	"stride/internal/report"
	"stride/internal/result"
)

const (
	longHost   = "gpu-h100-rack017-node042.pod3.cluster-east.research.example.org"
	longDevice = "rocep152s0f0np0v127_storage"
)

func TestEveryViewFitsWithLongNames(t *testing.T) {
	tree := hosttest.New(t)
	nic := tree.RoCE(longDevice, "15b3:1021")
	tree.VF(nic, longDevice+"_vf", "15b3:101e")
	for i := range 16 {
		tree.GPU(nic.Bridge, fmt.Sprintf("0000:01:%02x.0", 8+i), 0)
	}
	facts := tree.Survey()
	facts.GPUs = tree.System().GPUs()
	names := []string{longHost, longHost}
	estimate := &compare.Estimate{Value: 123456.78, Repeats: 10000}

	for name, c := range map[string]struct {
		document report.Renderer
		shows    string
	}{
		"probe": {Probe(*facts, true), "GPU15"},
		"doctor": {new(Doctor{Report: doctor.Report{Checks: []diagnose.Check{
			{ID: "pcie", Outcome: diagnose.Warn, Host: longHost + longHost, Device: longDevice, Evidence: longHost, Fix: longHost + longHost},
		}}}).Document(report.Screen{}), "1 warn"},
		"history": {History{{ID: "0123456789", Label: longHost, Status: result.Interrupted, Tests: names, Hosts: names, Devices: names}}, "01234567"},
		"suites":  {Suites([]SuiteEntry{{Name: longHost, Description: longHost + longHost}}), "built in"},
		"gds":     {new(GDSCheck{File: "/" + longHost, Problems: []gds.Problem{{Severity: result.Error, Message: longHost + longHost}}}).Document(), "1 error"},
		"compare": {Comparison{&compare.Comparison{
			Sides: []compare.SideRecord{{Name: longHost}, {Name: longHost}},
			Points: []compare.Point{{
				Test: longHost, Side: 1, SizeBytes: 1<<31 - 1, Metric: "latency_ns.p999", Baseline: estimate, Candidate: estimate, Verdict: compare.Unclear,
				ChangePercent: new(1234.5), Interval: &compare.Interval{Low: -99.9, High: 9999.9},
			}},
			Differences: []compare.Difference{{Side: 1, What: "host", Where: names, Baseline: longHost, Candidate: longHost}},
		}}, "+1234.5%"},
	} {
		var out strings.Builder
		err := c.document.Render(&out, report.Text, report.Style{})
		if err != nil || !strings.Contains(out.String(), c.shows) {
			t.Errorf("%s lacks %q: %v\n%s", name, c.shows, err, &out)
		}
		for line := range strings.SplitSeq(out.String(), "\n") {
			if utf8.RuneCountInString(line) > report.Width {
				t.Errorf("%s is wider than %d:\n%s", name, report.Width, line)
			}
		}
	}
}
