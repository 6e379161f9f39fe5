//go:build cgo

package endtoend

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"al.essio.dev/pkg/shellescape"

	"stride/internal/result"
	"stride/test/calnic"
)

// onCalnic runs a fabric command with an agent on a calibration host for each list of settings.
// The hosts must have broken no rule of verbs, and never lacked a receive.
func onCalnic(t *testing.T, command string, settings ...string) (outcome, []calnic.Stats) {
	t.Helper()
	here := thisHost(t)
	wires := calnic.New(t)
	const token = "env STRIDE_TOKEN=0123456789abcdef0123456789abcdef "
	coordinator := start(
		t,
		here,
		token+"stride fabric %s --launch manual --ranks %d --listen 127.0.0.1 -e --no-save --format json",
		command,
		len(settings),
	)
	address := coordinator.await(`--coordinator (\S+) --rank`)[1]
	var hosts []*calnic.Host
	for rank, own := range settings {
		hosts = append(hosts, wires.Host(strings.Fields("PAYLOAD=64 "+own)...))
		start(
			t,
			here,
			token+"%s stride fabric agent --coordinator %s --rank %d --name h%[3]d",
			shellescape.QuoteCommand(hosts[rank].Env()),
			address,
			rank,
		)
	}
	ended := coordinator.wait()
	var all []calnic.Stats
	for _, host := range hosts {
		stats, err := host.Stats()
		all = append(all, stats)
		if err != nil || stats.Violations+stats.RNR > 0 {
			t.Errorf("%+v, %v: %v", stats, err, ended)
		}
	}
	return ended, all
}

func fourOf(settings string) []string { return []string{settings, settings, settings, settings} }

func TestFabricMovesWhatItReports(t *testing.T) {
	// The NICs count every Write: one to warm each QP up, and then the measured ones.
	for _, c := range []struct {
		pose, args string
		qps        int
	}{
		{"connectx6", "all-to-all -s 1000000 --message-size 64K -q 2 -n 50", 24},
		{"efa", "all-reduce -s 1M --message-size 64K -n 20", 4},
		{"chelsio", "hpl --order 600 --block 8 -n 1", 8},
		{"connectx6", "one-to-many -s 8 -n 5000", 3},
		{"connectx6", "halo3d --cells 4 -n 300 -R", 12},
	} {
		t.Run(c.pose+" "+c.args, func(t *testing.T) {
			ended, stats := onCalnic(t, "run --pattern "+c.args, fourOf("POSE="+c.pose)...)
			var writes uint64
			for _, host := range stats {
				writes += host.Writes
			}
			if point := ended.point(); point.Fabric.QPs != c.qps || writes != point.Messages+uint64(c.qps) {
				t.Errorf("%d QPs and %d messages were reported, and the NICs saw %d Writes",
					point.Fabric.QPs, point.Messages, writes)
			}
		})
	}
}

// A busy machine can only make these slower, so the bounds are one-sided.
func TestFabricIsNeverFasterThanItsWires(t *testing.T) {
	t.Run("an incast shares one port", func(t *testing.T) {
		ended, _ := onCalnic(t, "run --pattern incast -n 20", fourOf("RATE=10")...)
		if point := ended.point(); point.BandwidthGbps > 10 || point.Fabric.Bytes != 60<<20 {
			t.Errorf("%v Gb/s through a port of 10", point.BandwidthGbps)
		}
	})
	t.Run("hosts on one kernel each have a ceiling", func(t *testing.T) {
		ended, _ := onCalnic(t, "run --pattern all-to-all -s 1G -n 2", fourOf("RATE=100 OVERHEAD=1")...)
		// RoCE v2 carries 98.0% of 100 Gb/s as payload, which is 12.25 GB/s.
		if f := ended.point().Fabric; f.IdealPercent > 100 || math.Abs(f.IdealPercent-100*f.BusBandwidth/12.25) > 0.1 {
			t.Errorf("busbw %v GB/s is given as %v%% of ideal", f.BusBandwidth, f.IdealPercent)
		}
	})
	t.Run("a ring waits for its data", func(t *testing.T) {
		// Each of 6 steps takes half a round trip, and the last one is known to be over only after a whole one.
		ended, _ := onCalnic(t, "run --pattern all-reduce -s 64 -n 5", fourOf("RTT_US=10000")...)
		if seconds := ended.point().Seconds; seconds < (5*6+1)*0.005 {
			t.Errorf("it took only %v s", seconds)
		}
	})
	t.Run("two jobs share a port", func(t *testing.T) {
		ended, _ := onCalnic(
			t,
			"run --pattern bisection -n 10 --dscp 26 --beside 'bisection -n 10 --dscp 8'",
			fourOf("RATE=2")...)
		points := ended.expect(0).document().Points
		if len(points) != 4 || points[2].Test != "bisection together" || points[2].Fabric.Slowdown == 0 ||
			points[0].Fabric.Slowdown != 0 {
			t.Fatalf("want two solo points and two shared: %v", ended)
		}
		if both := 2 * 10 * 8 * float64(1<<20) / 2e9; points[2].Seconds+points[3].Seconds < both {
			t.Errorf("they took %v and %v s, and the port needs %v", points[2].Seconds, points[3].Seconds, both)
		}
	})
}

func TestFabricNamesAFailedFlow(t *testing.T) {
	ended, _ := onCalnic(t, "run --pattern all-to-all -s 4M -n 100", "", "ERROR_AT=50", "")
	run := ended.expect(1, "h1/calnic0 to h./calnic0: .*RETRY_EXC_ERR").document()
	var statuses []result.Status
	for _, flow := range run.Flows {
		statuses = append(statuses, flow.Status)
	}
	if text := fmt.Sprint(statuses); strings.Count(text, "failed") != 1 || strings.Count(text, "interrupted") != 5 {
		t.Errorf("got %v", statuses)
	}
}

func TestScanNamesTheRail(t *testing.T) {
	const two = "DEVICES=2 RATE=1 SPEED=100"
	ended, _ := onCalnic(
		t,
		"scan -D 20ms -s 4K -t 8 --tolerance 90% --min-bw 1Mb/s",
		two,
		two+" 1_DROP=out",
		two,
		two,
		"DEVICES=1 RATE=1 SPEED=100",
		two+" FIRMWARE=9.9",
	)
	var faults []string
	for _, fault := range ended.expect(3, "the firmware of h5/calnic0 is 9.9").document().Faults {
		faults = append(faults, fmt.Sprint(fault.Kind, " ", fault.Host, "/", fault.Device))
	}
	if got, want := strings.Join(faults, ", "), "no-port h4/, broken h1/calnic1"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
