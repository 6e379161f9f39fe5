package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"stride/internal/result"
)

// scanKeys are the columns that a scan's CSV has beyond those of any point.
var scanKeys = []string{
	"row", "verdict", "host", "device", "rail", "switch", "addresses",
	"send_gbps", "receive_gbps", "loss_percent", "round_trip_ns",
	"scope", "fault", "blames", "candidates", "direction", "fault_gbps", "wanted_gbps", "message", "evidence", "replay",
}

// scanFields lets --columns name those of scanKeys that are not among the known fields. addScanRows fills them.
func scanFields(known []field) []field {
	var fields []field
	for _, key := range scanKeys {
		cell := ""
		if key == "row" {
			cell = "point"
		}
		if !hasField(known, key) {
			fields = append(fields, textField(key, key, func(row) string { return cell }))
		}
	}
	return fields
}

// measured writes a figure with every digit, and nothing for one that was not measured.
func measured(value float64) string {
	if value == 0 {
		return ""
	}
	return exact(value)
}

// addScanRows adds a row for each port and each fault. Like a part's, each names itself under part.
func addScanRows(table *Table, run *result.Run) {
	add := func(cells map[string]string) {
		cells["test"] = result.ScanTest
		cells["run"] = run.ID
		cells["label"] = run.Label
		cells["date"] = run.Started.UTC().Format(time.RFC3339)
		row := make([]string, len(table.Columns))
		for i, column := range table.Columns {
			row[i] = cells[column.key()]
		}
		table.Add(row...)
	}
	for _, port := range orZero(run.Scanned()).Ports {
		add(portCells(&port))
	}
	for _, fault := range faultsOf(run) {
		add(faultCells(fault))
	}
}

func portCells(port *result.ScanPort) map[string]string {
	cells := map[string]string{
		"row":           "port",
		"part":          port.Name(),
		"verdict":       string(port.Verdict),
		"host":          port.Host,
		"device":        port.Device,
		"rail":          port.Rail,
		"switch":        port.Switch,
		"addresses":     port.Address,
		"flows":         measured(float64(port.Flows)),
		"send_gbps":     measured(port.SendGbps),
		"receive_gbps":  measured(port.ReceiveGbps),
		"round_trip_ns": measured(port.RoundTripNs),
	}
	if port.LossPercent != nil {
		cells["loss_percent"] = exact(*port.LossPercent)
	}
	return cells
}

func faultCells(fault result.Fault) map[string]string {
	cells := map[string]string{
		"row":          "fault",
		"part":         fault.Blames.Name,
		"verdict":      string(result.Fail),
		"rail":         fault.Rail,
		"addresses":    strings.Join(fault.Blames.Addresses, " "),
		"flows":        measured(float64(fault.Flows)),
		"loss_percent": measured(fault.LossPercent),
		"scope":        string(fault.Scope),
		"fault":        string(fault.Kind),
		"blames":       fault.Blames.Name,
		"candidates":   strings.Join(namesOf(fault.Candidates), "; "),
		"direction":    fault.Direction,
		"fault_gbps":   measured(fault.Gbps),
		"wanted_gbps":  measured(fault.WantedGbps),
		"message":      fault.Message,
		"evidence":     strings.Join(fault.Evidence, "; "),
		"replay":       fault.Replay,
	}
	if fault.BlamesHost() {
		cells["host"] = fault.Host
		cells["device"] = fault.Device
	}
	return cells
}

// scanCases has a case for each port and each fault. A port that was not measured is skipped: what
// kept it from that has a failing case of its own.
func scanCases(run *result.Run) []Case {
	var cases []Case
	faults := faultsOf(run)
	why := map[string]string{}
	for _, fault := range faults {
		if fault.BlamesHost() {
			name := result.PortName(fault.Host, fault.Device)
			why[name] = joined("; ", why[name], fault.Message)
		}
	}
	outcomes := map[result.PortVerdict]CaseOutcome{result.PortAtFault: Failed, result.PortNotMeasured: Skipped}
	for _, port := range orZero(run.Scanned()).Ports {
		c := Case{Suite: "ports", Name: port.Name(), Outcome: outcomes[port.Verdict]}
		c.Message = portSummary(&port, Units{})
		if c.Outcome == Failed {
			c.Message = joined("; ", why[port.Name()], c.Message)
		}
		cases = append(cases, c)
	}
	seen := map[string]int{}
	for _, fault := range faults {
		name := FaultTitle(fault)
		seen[name]++
		if seen[name] > 1 {
			name += fmt.Sprintf(" #%d", seen[name])
		}
		cases = append(cases, Case{Suite: "faults", Name: name, Outcome: Failed, Message: faultDetail(fault)})
	}
	return cases
}

// portSummary is a port's verdict and figures in a line.
func portSummary(port *result.ScanPort, units Units) string {
	var figures []string
	add := func(name string, value float64, unit Unit) {
		if value > 0 {
			figures = append(figures, name+" "+unit.Show(value))
		}
	}
	add("out", port.SendGbps, units.Bandwidth())
	add("in", port.ReceiveGbps, units.Bandwidth())
	add("round trip", port.RoundTripNs, units.Latency())
	if port.LossPercent != nil {
		figures = append(figures, "loss "+brief(*port.LossPercent)+"%")
	}
	return joined(": ", strings.ReplaceAll(string(port.Verdict), "-", " "), strings.Join(figures, ", "))
}

// FaultSamples has a stride_fault series for each fault. It names a host only where that is to blame.
func FaultSamples(faults []result.Fault, labels []string) []Sample {
	const help = "1 for each fault, with its scope and what it blames."
	var list sampleList
	seen := map[string]int{}
	for _, fault := range faults {
		fault = fault.Completed()
		own := []string{
			"scope", string(fault.Scope),
			"kind", string(fault.Kind),
			"blames", fault.Blames.Name,
			"addresses", strings.Join(fault.Blames.Addresses, ","),
			"direction", fault.Direction,
			"rail", fault.Rail,
		}
		if fault.BlamesHost() {
			own = append(own, "host", fault.Host, "device", fault.Device)
		}
		// One port may fail two of doctor's checks.
		key := fmt.Sprintf("%q", own)
		seen[key]++
		if seen[key] > 1 {
			own = append(own, "number", strconv.Itoa(seen[key]))
		}
		list.add("fault", help, 1, labels, own...)
	}
	return list
}

func (l *sampleList) addScan(run *result.Run, labels []string) {
	*l = append(*l, FaultSamples(run.Faults, labels)...)
	scan := run.Scanned()
	if scan == nil {
		return
	}
	l.add("faults", "Faults that the scan found.", float64(len(run.Faults)), labels)
	if c := scan.Coverage; c.Cables > 0 {
		const help = "The share of the known cables between switches that a flow crossed."
		l.add("cable_coverage_ratio", help, float64(c.CrossedCables)/float64(c.Cables), labels)
	}
	for _, port := range scan.Ports {
		l.addPort(&port, slices.Concat(labels, []string{"host", port.Host, "device", port.Device, "rail", port.Rail}))
	}
}

func (l *sampleList) addPort(port *result.ScanPort, labels []string) {
	l.add("port_passed", "1 if the port was measured and is good.", oneIf(port.Verdict == result.PortPassed), labels)
	l.add("port_fault", "1 if the port or its host is to blame.", oneIf(port.Verdict == result.PortAtFault), labels)
	add := l.ifMeasured(labels)
	add("port_send_bytes_per_second", "A typical flow from the port.", port.SendGbps*bytesPerGigabit)
	add("port_receive_bytes_per_second", "A typical flow to the port.", port.ReceiveGbps*bytesPerGigabit)
	add("port_idle_round_trip_seconds", "The port's typical round trip on an idle path.", port.RoundTripNs/1e9)
	if port.LossPercent != nil {
		const help = "The share of the port's packets that were lost or resent."
		l.add("port_loss_ratio", help, *port.LossPercent/100, labels)
	}
}
