package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"stride/internal/result"
)

func isScan(point *result.Point) bool { return orZero(point.Fabric).Pattern == result.ScanPattern }

func fabricFields() []field {
	milliseconds := func(seconds float64) string { return Figure(seconds * 1e3) }
	figure := func(name, key, title string, show func(float64) string, of func(result.Fabric) float64) field {
		return numberField(name, key, title, 7, show, func(r row) (float64, bool) { return present(of(r.fabric())) })
	}
	flowTime := func(name, title string, of func(result.FlowTimes) float64) field {
		value := func(f result.Fabric) float64 { return of(orZero(f.FlowTimes)) }
		return figure("fct_"+name, "fct_"+name+"_seconds", title, milliseconds, value)
	}
	twoPlaces := func(value float64) string { return fmt.Sprintf("%.2f", value) }
	completion := func(f result.Fabric) float64 { return f.CompletionSeconds }
	algBandwidth := func(f result.Fabric) float64 { return f.AlgBandwidth }
	busBandwidth := func(f result.Fabric) float64 { return f.BusBandwidth }
	return []field{
		figure("flows", "flows", "Flows", exact, func(f result.Fabric) float64 { return float64(f.Flows) }),
		figure("jct", "jct_seconds", "JCT ms", milliseconds, completion),
		figure("algbw", "algbw_gbytes_per_second", "algbw GB/s", Figure, algBandwidth),
		figure("busbw", "busbw_gbytes_per_second", "busbw GB/s", Figure, busBandwidth),
		figure("ideal", "ideal_percent", "Ideal", showShare, func(f result.Fabric) float64 { return f.IdealPercent }),
		flowTime("min", "FCT min", func(t result.FlowTimes) float64 { return t.Min }),
		flowTime("mean", "mean", func(t result.FlowTimes) float64 { return t.Mean }),
		flowTime("p50", "p50", func(t result.FlowTimes) float64 { return t.P50 }),
		flowTime("p95", "p95", func(t result.FlowTimes) float64 { return t.P95 }),
		flowTime("max", "max ms", func(t result.FlowTimes) float64 { return t.Max }),
		figure("fairness", "fairness", "Fair", twoPlaces, func(f result.Fabric) float64 { return f.Fairness }),
		figure("slowdown", "slowdown", "Slowdown", twoPlaces, func(f result.Fabric) float64 { return f.Slowdown }),
	}
}

// fabricColumns names the columns that say something about the rows of a fabric test.
func fabricColumns(rows []row, repeats bool) []string {
	names := []string{
		"size", "jct", "algbw", "busbw", "ideal", "fct_min", "fct_mean", "fct_p50", "fct_p95", "fct_max", "fairness",
	}
	switch first := rows[0].point; {
	case isScan(first):
		names = []string{"size", "flows", "bandwidth", "ceiling", "share", "fairness"}
	case severalRails(first) != nil:
		names = railColumns(first.Fabric)
	case first.Fabric.CompletionSeconds == 0:
		names = []string{"size", "flows", "time", "bandwidth", "busbw", "ideal", "fairness"}
	}
	if repeats {
		names = append([]string{"repeat"}, names...)
	}
	return slices.DeleteFunc(names, func(name string) bool {
		fields, _ := pickFields([]string{name}, consoleUnits)
		return !slices.ContainsFunc(rows, func(r row) bool { return fields[0].cell(r, false) != "" })
	})
}

// fabricNotes says what the rows of a fabric test leave out.
func fabricNotes(points []*result.Point, units Units) []string {
	last := points[len(points)-1]
	f := last.Fabric
	totals := fmt.Sprintf("%s, %s", Plural(f.Ranks, "rank"), Plural(f.Flows, "flow"))
	var notes []string
	if isScan(last) {
		fate := "failed"
		if last.Partial {
			fate = "failed or were stopped"
		}
		note := fmt.Sprintf("%s, of which %d %s. The rate is that of a mean flow.", totals, f.FailedFlows, fate)
		notes = append(notes, note)
	} else {
		size := pointName(last)
		note := fmt.Sprintf("At %s: %s, %s; %s.", size, totals, Plural(f.QPs, "QP"), deliveredNote(last, units))
		notes = append(notes, note)
	}
	notes = append(notes, railNotes(last)...)
	if f.ListedFlows > f.Flows {
		notes = append(notes, fmt.Sprintf("The list has %d rows. Those of one pair and class share QPs, and count "+
			"as one flow; the FCT is each row's, from when it was ready to go.", f.ListedFlows))
	}
	if f.Slowdown > 0 {
		note := fmt.Sprintf("Slowdown: %.2f times its solo run, overlapping the other job for %.0f%% of its time.",
			f.Slowdown, orZero(f.OverlapPercent))
		notes = append(notes, note)
	}
	if last.CeilingBound != "" {
		notes = append(notes, "Ideal: the busiest port at its ceiling, set by "+last.CeilingBound+".")
	}
	notes = append(notes, counterNote(f), paceNote(points, units.Bandwidth()), partialNote(points))
	return slices.DeleteFunc(notes, func(note string) bool { return note == "" })
}

func deliveredNote(point *result.Point, units Units) string {
	f := point.Fabric
	if point.Partial {
		note := fmt.Sprintf("%d of the flows finished", f.Flows-f.FailedFlows)
		if point.BandwidthGbps > 0 {
			note += fmt.Sprintf("; %s arrived, %s in all",
				showBytes(f.Bytes), units.Bandwidth().Show(point.BandwidthGbps))
		}
		return note
	}
	note := fmt.Sprintf("%s in messages of %s", showBytes(f.Bytes), showSize(f.MessageBytes))
	if f.Iterations > 1 {
		note += fmt.Sprintf(" over %d iterations", f.Iterations)
	}
	return note + ", " + units.Bandwidth().Show(point.BandwidthGbps) + " in all"
}

var hostCounters = []struct {
	title string
	of    func(result.HostSum) *uint64
}{
	{"Pauses received", func(h result.HostSum) *uint64 { return h.PausesReceived }},
	{"Pauses sent", func(h result.HostSum) *uint64 { return h.PausesSent }},
	{"ECN marks", func(h result.HostSum) *uint64 { return h.ECNMarks }},
	{"CNPs", func(h result.HostSum) *uint64 { return h.CNPs }},
	{"Retries", func(h result.HostSum) *uint64 { return h.Retries }},
}

func counterNote(f *result.Fabric) string {
	var parts []string
	for _, counter := range hostCounters {
		total := uint64(0)
		known := false
		for _, host := range f.Hosts {
			if count := counter.of(host); count != nil {
				total += *count
				known = true
			}
		}
		if known {
			parts = append(parts, fmt.Sprintf("%s %d", counter.title, total))
		}
	}
	if parts == nil {
		return ""
	}
	return "Counters: " + strings.Join(parts, ", ") + "."
}

// congestionEvents adds up a host's counters of congestion and retries.
func congestionEvents(host result.HostSum) (total uint64) {
	for _, counter := range hostCounters {
		total += orZero(counter.of(host))
	}
	return total
}

// hostSumTable lists the hosts of a point. Of too many it keeps those whose counters rose most, and then the slowest.
func hostSumTable(f *result.Fabric, unit Unit, most int) Table {
	hosts := slices.Clone(f.Hosts)
	if len(hosts) > most {
		slices.SortStableFunc(hosts, func(a, b result.HostSum) int {
			return cmp.Or(
				cmp.Compare(congestionEvents(b), congestionEvents(a)),
				cmp.Compare(a.SendGbps+a.ReceiveGbps, b.SendGbps+b.ReceiveGbps),
			)
		})
	}
	table := Table{Columns: Columns("Host", ">Flow out "+unit.Name, ">Flow in "+unit.Name)}
	rate := func(gbps float64) string {
		if gbps > 0 {
			return Figure(unit.Of(gbps))
		}
		return "-"
	}
	for _, host := range hosts {
		table.Add(host.Host, rate(host.SendGbps), rate(host.ReceiveGbps))
	}
	for _, counter := range hostCounters {
		if !slices.ContainsFunc(hosts, func(host result.HostSum) bool { return counter.of(host) != nil }) {
			continue
		}
		table.Columns = append(table.Columns, Columns(">"+counter.title)...)
		for i, host := range hosts {
			cell := "-"
			if count := counter.of(host); count != nil {
				cell = strconv.FormatUint(*count, 10)
			}
			table.Rows[i] = append(table.Rows[i], cell)
		}
	}
	return shortened(table, most)
}

// labelTable sets the QP numbers and source ports that a plan asked for against those in use.
func labelTable(f *result.Fabric, most int) Table {
	if len(f.Labels) == 0 {
		return Table{}
	}
	table := Table{
		Columns: Columns("From", "To", ">QP asked", ">QP used", ">UDP port asked", ">UDP port used", ">DSCP"),
	}
	number := func(value int) string {
		if value == 0 {
			return "-"
		}
		return strconv.Itoa(value)
	}
	for _, label := range f.Labels {
		dscp := "-"
		if label.DSCP != nil {
			dscp = strconv.Itoa(*label.DSCP)
		}
		table.Add(
			label.From,
			label.To,
			number(label.AskedQPN),
			fmt.Sprint(label.QPN),
			number(label.AskedUDPPort),
			number(label.UDPPort),
			dscp,
		)
	}
	table.Notes = []string{"Verbs picks QP numbers itself, and a source port only on RoCE v2, from 49152 up."}
	return shortened(table, most)
}

// fabricDrawing goes under the rows of a fabric test, and shows its last point.
func fabricDrawing(screen Screen, point *result.Point, style Style) (text string) {
	most := 8 // enough to see a pattern, without pushing the results off the screen
	f := point.Fabric
	if style.Explain {
		most = mostRows
	}
	parts := []string{heatText(screen, point, style.Units.Bandwidth()), labelTable(f, most).text(screen.Width)}
	isCongested := func(host result.HostSum) bool { return congestionEvents(host) > 0 }
	if style.Explain || slices.ContainsFunc(f.Hosts, isCongested) {
		parts = append(parts, hostSumTable(f, style.Units.Bandwidth(), most).text(screen.Width))
	}
	for _, part := range parts {
		if part != "" {
			text += "\n" + part
		}
	}
	return text
}

// prechecksTable has no rows where the run had no prechecks.
func prechecksTable(run *result.Run) Table {
	if len(run.Prechecks) == 0 {
		return Table{}
	}
	table := Table{Title: "Prechecks", Columns: Columns("Status", "Check", "Hosts", "Evidence")}
	for _, check := range run.Prechecks {
		table.Add(check.Status, check.Name, check.Hosts, check.Evidence)
		for _, line := range describePorts(check.Ports) {
			table.Notes = append(table.Notes, "Ports: "+line)
		}
	}
	return table
}
