package compare

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"stride/internal/result"
)

// scanOf has a port for each pair of logarithms, by which its rates out and in differ from 400 Gb/s.
func scanOf(logs [][2]float64, change func(*result.Scan), faults ...result.Fault) Side {
	rec := &result.Recorder{Run: result.New("")}
	fabric := &result.Fabric{Pattern: result.ScanPattern}
	scan := result.Scan{Topology: &result.Topology{Cables: []result.Cable{
		{Name: "up1", A: result.CableEnd{Address: "10.0.0.1"}, Flows: 5}, {Name: "up2", Flows: 5},
	}}}
	for i, log := range logs {
		port := result.ScanPort{
			Host: fmt.Sprint("n", i), Device: "d", OwnFlows: 6,
			SendGbps: 400 * math.Exp(log[0]), ReceiveGbps: 400 * math.Exp(log[1]),
		}
		scan.Ports = append(scan.Ports, port)
		fabric.Hosts = append(fabric.Hosts, result.HostSum{
			Host: port.Host, SentBytes: 1, ReceivedBytes: 1, SendGbps: port.SendGbps, ReceiveGbps: port.ReceiveGbps,
		})
	}
	add := func(name string) {
		rec.StartTest(result.Test{Name: name})
		rec.AddPoint(result.Point{
			Test: name, Repeat: 1, SizeBytes: 64, Traffic: result.Delivered(9, 64, 1), Fabric: fabric,
		})
	}
	add(result.ScanTest)
	rec.Run.Verdict = result.Pass
	if faults != nil {
		fabric = &result.Fabric{Pattern: result.ScanPattern, Flows: 2, FailedFlows: 1}
		add("scan retests")
		rec.Run.Verdict = result.Fail
	}
	if change != nil {
		change(&scan)
	}
	rec.AddFaults(faults...)
	rec.EndScan(scan)
	return Side{"side", []*result.Run{rec.Run}}
}

var (
	level = make([][2]float64, 4)
	gate5 = Options{ThresholdPercent: 5, Gate: true}
)

// outcomeOf is such as "fails: worse same same same +new".
func outcomeOf(c *Comparison) string {
	words := []string{map[bool]string{true: "passes:", false: "fails:"}[c.Passes]}
	for _, port := range c.Scans[0].Ports {
		words = append(words, string(port.Verdict))
	}
	for _, fault := range c.Scans[0].Faults {
		words = append(words, "+"+string(fault.Fate))
	}
	return strings.Join(words, " ")
}

func TestAPortIsHeldAgainstTheNoiseOfTheOthers(t *testing.T) {
	// Four ports give 2 degrees of freedom, and t is 12.590 at 5% shared among 8 rates. With a median
	// deviation of 0.01 the noise is 12.590 x 1.4826 x 0.01 = 0.18666, a loss of 17.03%.
	for log, want := range map[float64]string{
		-0.187: "fails: worse same same same",
		-0.186: "fails: inconclusive same same same",
		-0.163: "fails: inconclusive same same same", // 15.04%, past three times the threshold
		-0.162: "passes: unclear same same same",
		-0.052: "passes: unclear same same same", // 5.07%
		-0.051: "passes: same same same same",
	} {
		other := scanOf([][2]float64{{log, 0.01}, {-0.01, 0.01}, {0.01, -0.01}, {-0.01, 0.01}}, nil)
		c := Sides([]Side{scanOf(level, nil), other}, gate5)
		scan := c.Scans[0]
		if got := outcomeOf(c); got != want || math.Abs(*scan.NoisePercent-17.03) > 0.005 || len(c.Points) > 0 {
			t.Errorf("%v: %s, with a noise of %v%% and %d points", log, got, *scan.NoisePercent, len(c.Points))
		}
	}
}

func TestScansChange(t *testing.T) {
	slowPort := result.Fault{Kind: result.Slow, Host: "n1", Device: "d"}
	cable := func(kind result.FaultKind, name string, addresses ...string) result.Fault {
		return result.Fault{
			Scope:  result.LinkScope,
			Kind:   kind,
			Blames: &result.Component{Name: name, Addresses: addresses},
		}
	}
	slowCable := cable(result.Slow, "up1", "10.0.0.1")
	costing := func(gbps, lossPercent float64) result.Fault {
		fault := slowCable
		fault.Gbps = gbps
		fault.LossPercent = lossPercent
		return fault
	}
	with := func(faults ...result.Fault) Side { return scanOf(level, nil, faults...) }
	at := func(logs ...[2]float64) Side { return scanOf(logs, nil) }
	unreached := scanOf(level[:3], nil, result.Fault{Kind: result.Unreachable, Host: "n3"})
	spoiled := func(s *result.Scan) {
		s.Ports[0].OwnFlows = 0
		s.Ports[0].SendGbps = 1
	}
	byHost := func(side Side) Side {
		side.Runs[0].Scan = nil
		return side
	}
	inconclusive := with()
	inconclusive.Runs[0].Verdict = result.Inconclusive
	larger := with()
	larger.Runs[0].Points[0].SizeBytes = 128
	halved := [2]float64{0, -0.7}
	for name, c := range map[string]struct {
		base, other Side
		want        string
	}{
		"nothing":       {with(), with(), "passes: same same same same"},
		"a port breaks": {with(), with(slowPort), "fails: same worse same same +new"},
		"it is mended":  {with(slowPort), with(), "passes: same better same same +gone"},
		"it stays":      {with(slowPort), with(slowPort), "passes: same same same same +remains"},
		"it worsens": {
			with(slowPort), scanOf([][2]float64{{}, halved, {}, {}}, nil, slowPort), "fails: same worse same same +remains",
		},
		"a second fault": {with(slowCable), with(slowCable, cable(result.Slow, "up2")), "fails: same same same same +new +remains"},
		"another kind":   {with(slowCable), with(cable(result.Broken, "up1")), "fails: same same same same +new +gone"},
		"another name":   {with(slowCable), with(cable(result.Slow, "x", "10.0.0.1")), "passes: same same same same +remains"},
		"a dead cable answers again": {
			scanOf(level, func(s *result.Scan) {
				s.Topology.Cables[1] = result.Cable{Name: "dead", A: result.CableEnd{Switch: "leaf"}}
			}, cable(result.Broken, "dead")),
			scanOf(level, func(s *result.Scan) { s.Ports[0].Switch = "leaf" }),
			"passes: same same same same +gone",
		},
		"its switch is not seen": {
			with(slowCable), scanOf(level, func(s *result.Scan) { s.Topology = nil }),
			"fails: same same same same +not-measured",
		},
		"15% slower":      {with(costing(100, 0)), with(costing(85, 0)), "passes: same same same same +remains"},
		"16% slower":      {with(costing(100, 0)), with(costing(84, 0)), "fails: same same same same +worse"},
		"thrice the loss": {with(costing(0, 1)), with(costing(0, 3)), "passes: same same same same +remains"},
		"more loss":       {with(costing(0, 1)), with(costing(0, 3.1)), "fails: same same same same +worse"},
		"hidden paths":    {with(cable(result.Slow, "the paths out of a")), with(), "passes: same same same same +gone"},
		"not crossed": {
			with(slowCable), scanOf(level, func(s *result.Scan) { s.Topology.Cables[0].Flows = 0 }),
			"fails: same same same same +not-measured",
		},
		"slow behind a cable": {with(), scanOf(level, spoiled, slowCable), "fails: missing same same same +new"},
		"measured at last":    {scanOf(level, spoiled, slowCable), with(), "passes: unclear same same same +gone"},
		"a host is lost":      {with(), unreached, "fails: same same same worse +new"},
		"a host is back":      {unreached, with(), "passes: same same same better +gone"},
		"a bad host is left out": {
			with(result.Fault{Kind: result.Slow, Host: "n3", Device: "d"}), at(level[:3]...),
			"fails: same same same missing +not-measured",
		},
		"all are slower":     {with(), at(halved, halved, halved, halved), "fails: inconclusive inconclusive inconclusive inconclusive"},
		"a gain hides none":  {with(), at([2]float64{0.7, -0.1}, level[0], level[0], level[0]), "fails: worse same same same"},
		"a gain":             {with(), at([2]float64{0.7, 0}, level[0], level[0], level[0]), "passes: better same same same"},
		"too few for noise":  {at(level[:2]...), at([2]float64{-0.1, -0.1}, [2]float64{-0.1, -0.1}), "fails: unclear unclear"},
		"inconclusive":       {with(), inconclusive, "fails: same same same same"},
		"another size":       {with(), larger, "fails: same same same same"},
		"stored by host":     {byHost(with()), at(halved, level[0], level[0], level[0]), "fails: worse same same same"},
		"by host, and worse": {byHost(with()), with(slowPort), "fails: same worse same same +new"},
		"by host, mended":    {byHost(with(slowPort)), with(), "passes: same better same same +gone"},
	} {
		if got := outcomeOf(Sides([]Side{c.base, c.other}, gate5)); got != c.want {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestPatternsAreComparedInTheirOwnFigure(t *testing.T) {
	// The summed rate stays, so only the pattern's own figure can tell.
	side := func(pattern string, factor float64) Side {
		run := result.New("")
		run.Tests = []result.Test{{Name: pattern, Status: result.OK}}
		for repeat := range 3 {
			run.Points = append(run.Points, result.Point{
				Test: pattern, Repeat: repeat + 1, SizeBytes: 8, Traffic: result.Delivered(9, 8, 1),
				Fabric: &result.Fabric{Pattern: pattern, CompletionSeconds: factor, BusBandwidth: factor},
			})
		}
		return Side{pattern, []*result.Run{run}}
	}
	for pattern, want := range map[string]string{
		"halo3d": "completion_seconds worse", "fft3d": "completion_seconds worse", "hpl": "completion_seconds worse",
		"all-reduce": "busbw_gbytes_per_second better", "all-to-all": "busbw_gbytes_per_second better",
		"incast": "bandwidth_gbps same",
	} {
		point := Sides([]Side{side(pattern, 1), side(pattern, 2)}, gate5).Points[0]
		if got := point.Metric + " " + string(point.Verdict); got != want {
			t.Errorf("%s: %s", pattern, got)
		}
	}
}
