package report

import (
	"encoding/csv"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"stride/internal/report/chart"
	"stride/internal/result"
	"stride/test/need"
)

func TestAScanLeadsWithItsVerdictAndFaults(t *testing.T) {
	var out strings.Builder
	console := NewConsole(&out, &out, Style{})
	run := twoFaults(console)
	if err := console.Finish(run, nil); err != nil {
		t.Fatal(err)
	}
	const lead = `Verdict: fail: 2 faults: link leaf2 - spine1 (slow), port node7/mlx5_0 (slow)

Fault 1: link leaf2 - spine1 (slow)
  the cable leaf2 - spine1 is slow: 98 Gb/s where 310 would pass
  evidence: all 14 flows over it were bad, and none of the 82 others
  addresses: 10.0.2.1, 10.0.2.2
  replay: stride fabric scan --hosts node3,node6 --flow 'node3/mlx5_0:49153 node6/mlx5_0'
`
	if !strings.HasPrefix(out.String(), lead) {
		t.Errorf("got:\n%s", &out)
	}
	contains(t, out.String(),
		"Coverage: 7 of 8 ports measured, 8 of 8 cables",
		"node7/mlx5_0 0 leaf4 fault 101.00 391.00",
		"warning: the MTUs differ",
		"8 ranks, 96 flows",
	)

	out.Reset()
	if err := NewConsole(nil, &out, Style{}).Finish(run, nil); err != nil || !strings.HasPrefix(out.String(), lead) {
		t.Errorf("beside another format: %v\n%s", err, &out)
	}
	many := render(t, Result{fiveFaults()}, Text, Style{})
	contains(t, many, "RTT µs node4097 fault node3000/mlx5_0 0 leaf94 fault", "The worst 16 of 4097 ports")
}

func TestAScanHasARowForEachPortAndFault(t *testing.T) {
	run := twoFaults(result.Ignore{})
	picked := render(t, Result{run}, CSV, Style{Columns: strings.Fields("row part verdict host scope send_gbps")})
	contains(t, picked, "row,part,verdict,host,scope,send_gbps point,",
		"port,node4/mlx5_0,not-measured,node4,,98 port,node5/mlx5_0,pass,node5,,390",
		"fault,leaf2 - spine1,fail,,link, fault,node7/mlx5_0,fail,node7,port,")

	// Beside a run of another kind, the columns are those of both.
	both := Runs{Groups: []Group{{"x", []*result.Run{suiteRun(t, "", 1, 1), run}}}}
	rows := must(csv.NewReader(strings.NewReader(render(t, both, CSV, Style{}))).ReadAll())
	cable := rows[len(rows)-2]
	if got := cable[slices.Index(rows[0], "replay")]; got != run.Faults[0].Replay {
		t.Errorf("the cable's row is %q", cable)
	}
}

func TestAScanHasACaseForEachPortAndFault(t *testing.T) {
	var got []string
	for _, c := range scanCases(twoFaults(result.Ignore{})) {
		if c.Outcome != Passed {
			got = append(got, fmt.Sprintf("%s: %s %d", c.Suite, c.Name, c.Outcome))
		}
	}
	want := []string{
		fmt.Sprint("ports: node4/mlx5_0 ", Skipped),
		fmt.Sprint("ports: node7/mlx5_0 ", Failed),
		fmt.Sprint(
			"faults: link leaf2 - spine1 (slow) ",
			Failed,
		),
		fmt.Sprint("faults: port node7/mlx5_0 (slow) ", Failed),
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	contains(t, render(t, Result{eightHosts.with()}, JUnit, Style{}), `<testsuite name="ports" tests="8" failures="0"`)
}

func TestAScanHasASeriesForEachPortAndFault(t *testing.T) {
	run := twoFaults(result.Ignore{})
	run.Faults = append(run.Faults, run.Faults[1])
	contains(t, render(t, Result{run}, Prometheus, Style{}),
		`stride_fault{scope="link",kind="slow",blames="leaf2 - spine1",addresses="10.0.2.1,10.0.2.2"} 1`,
		`blames="node7/mlx5_0",direction="outbound",host="node7",device="mlx5_0"} 1`,
		`host="node7",device="mlx5_0",number="2"} 1`,
		"stride_faults 3",
		`stride_port_fault{host="node7",device="mlx5_0",rail="0"} 1`,
		`stride_port_fault{host="node4",device="mlx5_0",rail="0"} 0`,
		`stride_port_passed{host="node4",device="mlx5_0",rail="0"} 0`,
		`stride_port_passed{host="node5",device="mlx5_0",rail="0"} 1`,
		`stride_port_send_bytes_per_second{host="node5",device="mlx5_0",rail="0"} 4.875e+10`,
		`stride_port_idle_round_trip_seconds{host="node5",device="mlx5_0",rail="0"} 4.2e-06`,
	)
}

func TestPromtoolAcceptsOurMetrics(t *testing.T) {
	promtool := need.Program(t, "promtool")
	runs := []*result.Run{suiteRun(t, "x", 1, 0.8), hostileRun(t), twoFaults(result.Ignore{}), hostileScan()}
	runs[1].ID = "another"
	check := exec.CommandContext(t.Context(), promtool, "check", "metrics")
	check.Stdin = strings.NewReader(render(t, Runs{Groups: []Group{{"x", runs}}}, Prometheus, Style{}))
	if complaints, err := check.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, complaints)
	}
}

// marked lists what a drawing colours, with its badges.
func marked(network chart.Network) string {
	var parts []string
	add := func(name string, m chart.Marking) {
		for _, badge := range m.Badges {
			name += " #" + badge.Badge
		}
		if m.Tone != "" {
			parts = append(parts, string(m.Tone)+" "+name)
		}
	}
	for _, tier := range network.Tiers {
		for _, node := range tier.Nodes {
			add(node.Name, node.Marking)
		}
	}
	for _, wire := range network.Wires {
		add(wire.From.Name+" to "+wire.To.Name, wire.Marking)
	}
	return strings.Join(parts, ", ")
}

func TestTheDrawingMarksWhatIsBlamed(t *testing.T) {
	either := cableFault(result.Slow, "one of 2 cables")
	either.Candidates = []result.Component{{Name: "leaf1 - spine1"}, {Name: "leaf1 - spine2"}}
	noTopology := eightHosts.with(portFault("node2"), result.Fault{Kind: result.Slow, Rail: "0"})
	noTopology.Scan.Topology = nil
	for i := range noTopology.Scan.Ports {
		noTopology.Scan.Ports[i].Switch = ""
	}
	someSpine := result.Fault{Scope: result.SwitchScope, Blames: &result.Component{Name: "the paths between leaves"}}
	pair := result.Fault{Host: "node1", Device: "mlx5_0", Peer: "node8", PeerDevice: "mlx5_0"}
	for run, want := range map[*result.Run]string{
		eightHosts.with():          "",
		twoFaults(result.Ignore{}): "bad node7 #2, bad leaf2 to spine1 #1",
		eightHosts.with(either):    "doubtful leaf1 to spine1 #1, doubtful leaf1 to spine2 #1",
		eightHosts.with(pair):      "doubtful node1 #1, doubtful node8 #1",
		eightHosts.with(cableFault(result.Slow, "the paths through leaf1 - spine2")): "doubtful leaf1 to spine2 #1",
		eightHosts.with(someSpine): "doubtful spine1 #1, doubtful spine2 #1",
		silentSwitches():           "doubtful leaf2 to unknown switches above #1",
		noTopology:                 "bad node2 #1, doubtful unknown switches of rail 0 #2",
		fiveFaults(): "bad 1 port #5, bad 32 ports #4, bad spine100 #3, " +
			"bad leaf20 to spine22 #1, bad spine70 to core47 #2",
	} {
		if got := marked(fabricFigure(run, Units{})); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTheGridIsRedOnlyForAFault(t *testing.T) {
	ports := []result.ScanPort{
		{Host: "n10", Device: "a", Rail: "0", Verdict: result.PortAtFault, SendGbps: 400, ReceiveGbps: 400},
		{Host: "n10", Device: "b", Rail: "1", Verdict: result.PortPassed, SendGbps: 400, ReceiveGbps: 199},
		{Host: "n2", Device: "a", Rail: "0", Verdict: result.PortNotMeasured, SendGbps: 3},
		{Host: "n3", Verdict: result.PortAtFault},
	}
	var got []string
	for _, row := range gridOf(ports, 400, Units{}).Rows {
		got = append(got, fmt.Sprintf("%s %s %s", row.Name, row.Cells[0].Class, row.Cells[1].Class))
	}
	if want := []string{"n2 unmeasured ", "n3 fault fault", "n10 fault rate4"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	rows := gridOf(fiveFaults().Scan.Ports, 400, Units{}).Rows
	if len(rows) != 18 || rows[0].Name != "node3000" || rows[2].Name != "256 hosts from node1 to node256" {
		t.Errorf("of 4,097 hosts: %v", rows)
	}
}

func TestTheLargestFabricMakesASmallPage(t *testing.T) {
	run := madeUpFabric{pods: 16, leaves: 32, spines: 32, hosts: 32, rails: 1}.with(portFault("node16384"))
	const most = 1 << 20
	if page := render(t, Result{run}, HTML, Style{}); len(page) > most || !strings.Contains(page, "16384 ports") {
		t.Errorf("the page has %d bytes", len(page))
	}
}

// textsOf reads a document as XML, and refuses one that could run or fetch anything.
func textsOf(t *testing.T, document string) (texts string) {
	t.Helper()
	inert := regexp.MustCompile(
		`^(svg|title|g|rect|path|line|polyline|polygon|circle|text|test.*|failure|error|skipped|system-out)$`,
	)
	decoder := xml.NewDecoder(strings.NewReader(document))
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return texts
		} else if err != nil {
			t.Fatalf("%v in %.2000s", err, document)
		}
		switch token := token.(type) {
		case xml.CharData:
			texts += string(token) + " "
		case xml.StartElement:
			if !inert.MatchString(token.Name.Local) {
				t.Errorf("it has the element %s", token.Name.Local)
			}
		}
	}
}

func TestNamesFromSwitchesStayText(t *testing.T) {
	run := hostileScan()
	for _, format := range []Format{Text, CSV, Markdown, Prometheus, JUnit, HTML, SVG} {
		text := render(t, Result{run}, format, Style{})
		isMarkup := format != Text && format != CSV && format != Prometheus
		if strings.ContainsAny(text, "\x1b\u009b\u202e") || isMarkup && strings.Contains(text, "<img") {
			t.Errorf("%s lets a name through", format)
		}
		if format == JUnit || format == SVG {
			contains(t, textsOf(t, text), "<img src=x")
		}
	}
	for _, row := range must(csv.NewReader(strings.NewReader(render(t, Result{run}, CSV, Style{}))).ReadAll()) {
		if slices.ContainsFunc(row, func(cell string) bool { return strings.HasPrefix(cell, "=") }) {
			t.Errorf("a formula in %q", row)
		}
	}
	textsOf(t, render(t, Result{hostileRun(t)}, SVG, Style{}))
}
