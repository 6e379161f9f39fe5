package view

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"stride/internal/compare"
	"stride/internal/report"
	"stride/internal/result"
)

// portOrder is the order in which ports are listed and counted, the gravest first.
var portOrder = []compare.Verdict{
	compare.Worse, compare.Missing, compare.Inconclusive, compare.Better, compare.Unclear, compare.Same,
}

// changedPorts leaves out those that stayed the same, and those that moved within the noise and pass.
func changedPorts(scan compare.ScanChange) []compare.PortChange {
	ports := slices.DeleteFunc(slices.Clone(scan.Ports), func(port compare.PortChange) bool {
		return port.Passes && port.Verdict != compare.Better && port.Baseline.Verdict == port.Candidate.Verdict
	})
	slices.SortStableFunc(ports, byGravity)
	return ports
}

func byGravity(a, b compare.PortChange) int {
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
	var words []string
	for _, verdict := range portOrder {
		count := 0
		for _, port := range ports {
			if port.Verdict == verdict {
				count++
			}
		}
		if count > 0 {
			words = append(words, fmt.Sprintf("%d %s", count, verdict))
		}
	}
	return strings.Join(words, ", ")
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
	return []string{faults, ports, strings.ToUpper(scan.Note[:1]) + scan.Note[1:] + "."}
}

// ScanObjections says why a scan does not pass against the baseline's.
func ScanObjections(scan compare.ScanChange) string {
	var faults, ports, objections []string
	for _, fault := range scan.Faults {
		if !fault.Passes {
			faults = append(
				faults,
				report.FaultTitle(fault.Fault)+" is "+strings.ReplaceAll(string(fault.Fate), "-", " "),
			)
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

// addScanRows gives each port and fault a row of the points' columns. It names itself under variant.
func (v Comparison) addScanRows(table *report.Table, units report.Units) {
	unit := units.Bandwidth()
	for _, scan := range v.Scans {
		add := func(cells map[string]string) {
			cells["baseline"] = v.Sides[0].Name
			cells["candidate"] = v.Sides[scan.Side].Name
			row := make([]string, len(table.Columns))
			for i, column := range table.Columns {
				row[i] = cells[column.Title]
			}
			table.Add(row...)
		}
		for _, port := range scan.Ports {
			cells := map[string]string{
				"test": "scan port", "variant": port.Port, "verdict": string(port.Verdict), "note": port.Note,
				"passes": strconv.FormatBool(port.Passes), "change_percent": plainNumber(port.ChangePercent),
			}
			if port.ChangePercent != nil {
				cells["unit"] = port.Direction + " " + unit.Name
				cells["baseline_value"] = plainNumber(new(unit.Of(rateOf(port.Baseline, port.Direction))))
				cells["candidate_value"] = plainNumber(new(unit.Of(rateOf(port.Candidate, port.Direction))))
			}
			add(cells)
		}
		for _, fault := range scan.Faults {
			add(map[string]string{
				"test": "scan fault", "variant": report.FaultTitle(fault.Fault), "verdict": string(fault.Fate),
				"note": fault.Fault.Message, "passes": strconv.FormatBool(fault.Passes),
			})
		}
	}
}

func (v Comparison) scanCases(units report.Units) (cases []report.Case) {
	for _, scan := range v.Scans {
		add := func(name, message string, passes, isWorse bool) {
			c := report.Case{Suite: v.suiteOf(scan.Side), Name: name, Message: message}
			if isWorse {
				c.Outcome = report.Failed
			} else if !passes {
				c.Outcome = report.Errored
			}
			cases = append(cases, c)
		}
		for _, fault := range scan.Faults {
			message := string(fault.Fate) + ": " + fault.Fault.Message
			add(report.FaultTitle(fault.Fault), message, fault.Passes, faultVerdicts[fault.Fate] == compare.Worse)
		}
		for _, port := range scan.Ports {
			was := stateOf(port.Baseline, port.Direction, units.Bandwidth())
			is := stateOf(port.Candidate, port.Direction, units.Bandwidth())
			message := fmt.Sprintf("%s: from %s to %s", port.Verdict, was, is)
			add(port.Port, message, port.Passes, port.Verdict == compare.Worse)
		}
		if scan.Note != "" {
			add("scan", scan.Note, scan.Passes, false)
		}
	}
	return cases
}
