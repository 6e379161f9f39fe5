package diagnose

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec/spectest"
)

// ruled gives a point's checks as "limit verdict: message", one to a line.
func ruled(t *testing.T, options string, point *result.Point) string {
	t.Helper()
	var lines []string
	for _, check := range Limits(spectest.Of(t, options), point) {
		lines = append(lines, fmt.Sprintf("%s %s: %s", check.Limit, check.Verdict, check.Message))
	}
	return strings.Join(lines, "\n")
}

// portsAt has a port of 100 Gb/s for each rate. Each ran for 1 s of a window of 2 s.
func portsAt(gbps ...uint64) *result.Point {
	point := &result.Point{SizeBytes: 125000}
	var messages uint64
	for i, rate := range gbps {
		point.Parts = append(point.Parts, result.Part{
			Name: fmt.Sprint("nic", i), Traffic: result.Delivered(rate*1000, 125000, 2),
			ActiveSeconds: 1, ActiveGbps: float64(rate), CeilingGbps: 100,
		})
		point.CeilingGbps += 100
		messages += rate * 1000
	}
	point.Traffic = result.Delivered(messages, 125000, 2)
	return point
}

func TestEachPartStandsOnItsOwnFigure(t *testing.T) {
	slowerLink := portsAt(100, 50)
	slowerLink.Parts[1].CeilingGbps = 50
	fasterLink := portsAt(10, 10)
	fasterLink.Parts[1].CeilingGbps = 400
	for _, c := range []struct {
		limit string
		point *result.Point
		want  string
	}{
		{"min-bw=90%", portsAt(99, 99, 89, 99), "min_bw fail: nic2: 89% of the ceiling, below the limit of 90%"},
		{"min-bw=90%", portsAt(99, 90), "min_bw pass: the slowest part, nic1: 90% of the ceiling, limit 90%"},
		{"min-bw=90%", slowerLink, "min_bw pass: the slowest part, nic0: 100% of the ceiling, limit 90%"},
		{"min-bw=90%", portsAt(80, 99, 70), "min_bw fail: nic2: 70% of the ceiling, below the limit of 90%; " +
			"nic0: 80% of the ceiling, below the limit of 90%"},
		// A rate holds for the total. Of 160 Gb/s, each of four like ports owes 40.
		{"min-bw=160Gb/s", portsAt(100, 100, 100, 40), "min_bw pass: 170 Gb/s, limit 160Gb/s"},
		{"min-bw=160Gb/s", portsAt(100, 100, 100, 39),
			"min_bw fail: nic3: 39 Gb/s, far behind the other parts and below its share (40 Gb/s) of the limit of 160Gb/s"},
		{"min-rate=160kmsg/s", portsAt(100, 100, 100, 39), "min_rate fail: nic3: 39000 msg/s, " +
			"far behind the other parts and below its share (40000 msg/s) of the limit of 160000msg/s"},
		{"min-bw=101Gb/s", portsAt(100, 100), "min_bw fail: 100 Gb/s, below the limit of 101Gb/s"},
		{"min-bw=10Gb/s", fasterLink, "min_bw pass: 10 Gb/s, limit 10Gb/s"},
	} {
		if got := ruled(t, c.limit, c.point); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.limit, got, c.want)
		}
	}
	if got := ruled(t, "min-bw=90%", portsAt(1, 1, 1, 1, 1, 1, 1, 1, 1, 1)); !strings.HasSuffix(got, "; and 2 more") {
		t.Errorf("ten slow ports give %s", got)
	}
}

func TestAPartIsSlowBelowThreeQuartersOfTheOthers(t *testing.T) {
	slowerLink := portsAt(100, 50)
	slowerLink.Parts[1].CeilingGbps = 50
	fasterLink := portsAt(10, 10)
	fasterLink.Parts[1].CeilingGbps = 400
	for _, point := range []*result.Point{portsAt(100, 75), slowerLink, fasterLink} {
		if findings := slowPartFindings(point); findings != nil {
			t.Errorf("got %+v", findings)
		}
	}
	const want = "at size 125000 nic1 reached 74% of its ceiling; nic2 reached 50% of its ceiling, while the other ports and directions reached 100%"
	if findings := slowPartFindings(portsAt(100, 74, 50)); len(findings) != 1 || findings[0].Message != want {
		t.Errorf("got %+v", findings)
	}
}

func TestEachPartHasItsOwnP99(t *testing.T) {
	probes := func(p99 float64) result.Traffic { return result.Traffic{Latency: &result.Latency{P99: p99}} }
	for second, want := range map[float64]string{
		5000: "max_p99 pass: 4µs, limit 5µs",
		5001: "max_p99 fail: b: 5.001µs, above the limit of 5µs",
		0:    "max_p99 inconclusive: b: a 99th percentile needs 100 samples; raise -n or -D",
	} {
		parts := []result.Part{{Name: "a", Traffic: probes(3000)}, {Name: "b", Traffic: probes(second)}}
		if got := ruled(t, "max-p99=5us", &result.Point{Traffic: probes(4000), Parts: parts}); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestOneLostProbeInAHundredLeavesAP99(t *testing.T) {
	for answered, want := range map[uint64]result.Verdict{99: result.Pass, 98: result.Fail} {
		traffic := result.Traffic{Messages: answered, Lost: new(uint64(1)), Latency: &result.Latency{P99: 1}}
		if got := p99Within(traffic, 5000); got.verdict != want {
			t.Errorf("%d answered: %+v", answered, got)
		}
	}
}

func TestRailsShareOnlyTheLinksThatTheyCrowd(t *testing.T) {
	// Rails 0, 2, 3, 5 and 6 could carry 100 each, behind a link of 200. Rails 1 and 4 could carry
	// 100 and 50, behind one of 120. Rail 7 is alone.
	alone := []float64{100, 100, 100, 100, 50, 100, 100, 25}
	link := []int{0, 1, 0, 0, 1, 0, 0, 2}
	got := fairShares(len(alone), func(rails ...int) float64 {
		var offered [3]float64
		for _, rail := range rails {
			offered[link[rail]] += alone[rail]
		}
		return min(offered[0], 200) + min(offered[1], 120) + offered[2]
	})
	if want := "[40 80 40 40 40 40 40 25]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestRailCeilingsSplitACardsPCIeLink(t *testing.T) {
	// PCIe 3.0 x16 carries 8 x 16 x 128/130 x 256/286 = 112.81 Gb/s, and 100G RoCE 100 x 65536/66864 = 98.01.
	onCard := func(name, address string) host.Device {
		return nic(name, rdma.RoCE, 100, host.Hop{Address: address, Link: gen3})
	}
	rails := twins(onCard("x", "0000:01:00.0"), onCard("y", "0000:02:00.0"), onCard("z", "0000:01:00.1"))
	got := RailCeilings(spectest.Of(t, "write bw"), 64<<10, rails)
	for i, want := range []float64{56.405, 98.01, 56.405} {
		if math.Abs(got[i]-want) > 0.01 {
			t.Errorf("rail %d has %v, want %v", i, got[i], want)
		}
	}
	if got := RailCeilings(spectest.Of(t, "write bw"), 64<<10, twins(nic("x", rdma.RoCE, 0))); got != nil {
		t.Errorf("a link of unknown rate has %v", got)
	}
}

func TestASlowPathFailsUnlessItsRetestKeepsUp(t *testing.T) {
	if got := ruled(t, "paths=3", pathsAt(100, 75, 100)); got != "" {
		t.Errorf("three quarters of the others' speed gives %s", got)
	}
	const want = "paths fail: source port 50001 reached only 74% of the other ports' speed, at worst"
	point := pathsAt(100, 74, 100)
	NoteRetest(point, 50001, pathsAt(0, 74).Parts[1:])
	if got := ruled(t, "paths=3", point); got != want {
		t.Errorf("got %s", got)
	}
	NoteRetest(point, 50001, pathsAt(0, 75).Parts[1:])
	findings := PathFindings(point, nil)
	if got := ruled(t, "paths=3", point); got != "" || len(findings) != 1 || findings[0].ID != "unsteady-path" {
		t.Errorf("after a good retest: %q and %+v", got, findings)
	}
	// The seventh of eight is the measure, so that one lucky path makes no others slow.
	slow, share := SlowPaths(pathsAt(200, 40, 100, 50, 80, 80, 80, 80))
	if fmt.Sprint(slow, share) != "[50001 50003] 0.4" {
		t.Errorf("got %v at %v", slow, share)
	}
}

func TestAPathsRailsAddUpAndItsLatencyIsTheWorsts(t *testing.T) {
	point := pathsAt(100, 30)
	point.Parts = append(point.Parts, result.Part{UDPPort: 50001, Traffic: streamAt(50)})
	want := "min_bw fail: source port 50001: 80 Gb/s, below the limit of 81Gb/s"
	if got := ruled(t, "min-bw=81Gb/s", point); got != want {
		t.Errorf("got %s", got)
	}
	timed := func(port int, ns float64) result.Part {
		return result.Part{UDPPort: port, Traffic: result.Traffic{Latency: &result.Latency{Min: 1, Mean: ns, P50: ns}}}
	}
	point = &result.Point{Parts: []result.Part{timed(1, 1000), timed(2, 1000), timed(2, 2000), timed(2, 1000)}}
	if slow, share := SlowPaths(point); fmt.Sprint(slow, share) != "[2] 0.5" {
		t.Errorf("got %v at %v", slow, share)
	}
}

func TestAPacedRateMustBeAchieved(t *testing.T) {
	paced := func(achieved, seconds float64) result.Traffic {
		return result.Traffic{Messages: 100, Seconds: seconds, Pace: NewPace(100_000, achieved, 125000)}
	}
	for _, c := range []struct {
		achieved, seconds float64
		missed            bool
	}{
		{95_000, 1, false}, {94_900, 1, true}, {94_900, 0.1, true},
		{75_100, 0.02, false}, {74_900, 0.02, true}, // 5 ms late
		{50_000, 0.001, false}, {49_900, 0.001, true},
	} {
		if checks := PaceChecks(&result.Point{Traffic: paced(c.achieved, c.seconds)}); (checks != nil) != c.missed {
			t.Errorf("%v of 100000 over %v s: %+v", c.achieved, c.seconds, checks)
		}
	}
	few := paced(10_000, 0.001)
	few.Messages = 99
	if checks := PaceChecks(&result.Point{Traffic: few}); checks != nil {
		t.Errorf("99 messages that took 1 ms: %+v", checks)
	}
	parts := []result.Part{{Name: "a", Traffic: paced(100_000, 1)}, {Name: "b", Traffic: paced(80_000, 1)}}
	probes := result.Traffic{Seconds: 1, Pace: NewPace(2000, 500, 0)}
	for want, point := range map[string]*result.Point{
		"the load achieved 28 of the 100 Gb/s asked for (28%)":    {Load: new(paced(28_000, 1))},
		"b achieved 80 of the 100 Gb/s asked for (80%)":           {Traffic: paced(90_000, 1), Parts: parts},
		"the test achieved 500 of the 2000 msg/s asked for (25%)": {Traffic: probes},
	} {
		if got := ruled(t, "", point); !strings.HasPrefix(got, "rate fail: "+want+"; try") {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTheAdviceMeasuresTheSlowPart(t *testing.T) {
	directions := portsAt(100, 50)
	directions.Parts[0].Direction = result.ClientToServer
	directions.Parts[1].Direction = result.ServerToClient
	for want, point := range map[string]*result.Point{
		"measure nic1 by itself with --reverse in place of -b,": directions,
		"measure b by itself with -d for that port,":            railsAt(100, 50),
	} {
		if findings := slowPartFindings(point); len(findings) != 1 || !strings.HasPrefix(findings[0].Fix, want) {
			t.Errorf("got %+v, want the fix %q", findings, want)
		}
	}
}
