package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"stride/internal/compare"
	"stride/internal/report"
	"stride/internal/result"
)

// portOrder is the order in which ports are listed and counted, the worst first.
var portOrder = []compare.Verdict{
	compare.Worse, compare.Missing, compare.Inconclusive, compare.Better, compare.Unclear, compare.Same,
}

// changedPorts leaves out those that stayed the same, and those that moved within the noise and pass.
func changedPorts(scan compare.ScanChange) []compare.PortChange {
	ports := slices.DeleteFunc(slices.Clone(scan.Ports), func(port compare.PortChange) bool {
		return port.Passes && port.Verdict != compare.Better && port.Baseline.Verdict == port.Candidate.Verdict
	})
	slices.SortStableFunc(ports, worstPortFirst)
	return ports
}

func worstPortFirst(a, b compare.PortChange) int {
	change := func(port compare.PortChange) float64 { return *cmp.Or(port.ChangePercent, new(-100.0)) }
	return cmp.Or(
		slices.Index(portOrder, a.Verdict)-slices.Index(portOrder, b.Verdict),
		cmp.Compare(change(a), change(b)),
	)
}

// rateOf is a port's rate in the direction that changed, or else outbound. It is 0 where there is none.
func rateOf(port *result.ScanPort, direction string) float64 {
	switch {
	case port == nil:
		return 0
	case direction == result.Inbound:
		return port.ReceiveGbps
	}
	return port.SendGbps
}

// stateOf is such as "pass, 391.20 Gb/s".
func stateOf(port *result.ScanPort, direction string, unit report.Unit) string {
	if port == nil {
		return "absent"
	}
	if rate := rateOf(port, direction); rate > 0 && port.Verdict != result.PortNotMeasured {
		return string(port.Verdict) + ", " + unit.Show(rate)
	}
	return string(port.Verdict)
}

func portChangeOf(port compare.PortChange) string {
	if port.ChangePercent == nil {
		return ""
	}
	return fmt.Sprintf("%+.1f%% %s", *port.ChangePercent, port.Direction)
}

func countPorts(ports []compare.PortChange) string {
	counts := map[compare.Verdict]int{}
	for _, port := range ports {
		counts[port.Verdict]++
	}
	return listCounts(counts, portOrder)
}

func countFaults(faults []compare.FaultChange) string {
	counts := map[compare.Fate]int{}
	for _, fault := range faults {
		counts[fault.Fate]++
	}
	inBoth := counts[compare.Remains] + counts[compare.Worsened]
	text := fmt.Sprintf("%d new, %d gone, %d in both", counts[compare.New], counts[compare.Gone], inBoth)
	if worse := counts[compare.Worsened]; worse > 0 {
		text += fmt.Sprintf(" (%d worse)", worse)
	}
	if unknown := counts[compare.NotMeasured]; unknown > 0 {
		text += fmt.Sprintf(", %d not measured", unknown)
	}
	return text
}

// scanSummary counts what became of the faults and the ports.
func (v Comparison) scanSummary(scan compare.ScanChange) []string {
	ports := fmt.Sprintf("%s at a threshold of %g%%: %s.",
		report.Plural(len(scan.Ports), "port"), v.ThresholdPercent, countPorts(scan.Ports))
	if scan.ChangePercent != nil {
		ports += fmt.Sprintf(" The median port changed by %+.1f%%.", *scan.ChangePercent)
	}
	if scan.NoisePercent != nil {
		ports += fmt.Sprintf(" Noise may cost one port up to %.1f%%.", *scan.NoisePercent)
	}
	faults := "Neither scan has a fault."
	if len(scan.Faults) > 0 {
		faults = "Faults: " + countFaults(scan.Faults) + "."
	}
	if scan.Note == "" {
		return []string{faults, ports}
	}
	return []string{faults, ports, sentence(scan.Note)}
}

// ScanObjections says why a scan does not pass against the baseline's.
func ScanObjections(scan compare.ScanChange) string {
	var faults, ports, objections []string
	for _, fault := range scan.Faults {
		if !fault.Passes {
			fate := strings.ReplaceAll(string(fault.Fate), "-", " ")
			faults = append(faults, report.FaultTitle(fault.Fault)+" is "+fate)
		}
	}
	for _, port := range changedPorts(scan) {
		if !port.Passes {
			ports = append(ports, port.Port+" is "+string(port.Verdict))
		}
	}
	for _, objection := range []string{firstOf(faults, mostNames), firstOf(ports, mostNames), scan.Note} {
		if objection != "" {
			objections = append(objections, objection)
		}
	}
	return strings.Join(objections, "; ")
}

// scanTables is nil unless the side and the baseline are scans.
func (v Comparison) scanTables(side int, style report.Style) []report.Table {
	const most = 100 // CSV and JSON have them all
	i := slices.IndexFunc(v.Scans, func(scan compare.ScanChange) bool { return scan.Side == side })
	if i < 0 {
		return nil
	}
	scan := v.Scans[i]
	tables := []report.Table{{Title: v.sidesOf(side), Notes: v.scanSummary(scan)}}
	add := func(table report.Table) {
		if more := len(table.Rows) - most; more > 0 {
			table.Rows = table.Rows[:most]
			table.Notes = []string{fmt.Sprintf("%d more are in CSV and JSON.", more)}
		}
		if table.Rows != nil {
			tables = append(tables, table)
		}
	}
	faults := report.Table{Title: "Faults", Columns: report.Columns("Status", "Fault", "Evidence")}
	for _, fault := range scan.Faults {
		faults.Add(string(fault.Fate), report.FaultTitle(fault.Fault), fault.Fault.Message)
	}
	add(faults)
	ports := report.Table{
		Title: "Ports that changed", Columns: report.Columns("Port", "A", "B", ">Change", "Verdict", "Why"),
	}
	unit := style.Units.Bandwidth()
	for _, port := range changedPorts(scan) {
		was := stateOf(port.Baseline, port.Direction, unit)
		is := stateOf(port.Candidate, port.Direction, unit)
		ports.Add(port.Port, was, is, portChangeOf(port), string(port.Verdict), port.Note)
	}
	add(ports)
	return tables
}
