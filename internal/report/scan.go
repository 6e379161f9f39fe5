package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"stride/internal/result"
)

// faultsOf gives every fault a scope and what it blames, which stored ones may lack.
func faultsOf(run *result.Run) []result.Fault {
	faults := make([]result.Fault, len(run.Faults))
	for i, fault := range run.Faults {
		faults[i] = fault.Completed()
	}
	return faults
}

// FaultTitle names a fault in a few words: "link leaf1 - spine2 (slow)".
func FaultTitle(fault result.Fault) string {
	fault = fault.Completed()
	what := fault.Blames.Name
	// A rail's name, or a stand-in for several cables, says what it is.
	if fault.Scope != result.RailScope && !strings.HasPrefix(what, "the ") && !strings.HasPrefix(what, "one of ") {
		what = string(fault.Scope) + " " + what
	}
	return fmt.Sprintf("%s (%s)", what, fault.Kind)
}

// faultSummary counts a run's faults and names the first. It is empty where there are none.
func faultSummary(run *result.Run) string {
	const most = 3
	if len(run.Faults) == 0 {
		return ""
	}
	titles := make([]string, len(run.Faults))
	for i, fault := range run.Faults {
		titles[i] = FaultTitle(fault)
	}
	return Plural(len(titles), "fault") + ": " + strings.Join(Abridged(titles, most), ", ")
}

func namesOf(components []result.Component) []string {
	names := make([]string, len(components))
	for i, component := range components {
		names[i] = component.Name
	}
	return names
}

// faultFacts is what a reader needs beside a fault's message and its replay command.
func faultFacts(fault result.Fault) []fact {
	const mostNames = 8
	var facts []fact
	for _, sentence := range fault.Evidence {
		facts = append(facts, fact{"evidence", sentence})
	}
	if fault.Candidates != nil {
		facts = append(facts, fact{"candidates", strings.Join(Abridged(namesOf(fault.Candidates), mostNames), "; ")})
	}
	said := fault.Blames.Name + " " + fault.Message
	isSaid := func(address string) bool { return strings.Contains(said, address) }
	if addresses := fault.Blames.Addresses; slices.ContainsFunc(addresses, func(a string) bool { return !isSaid(a) }) {
		facts = append(facts, fact{"addresses", SomeOf(addresses, mostNames)})
	}
	return facts
}

// faultDetail is all that is known of a fault, as one text.
func faultDetail(fault result.Fault) string {
	parts := []string{fault.Message}
	for _, fact := range faultFacts(fault) {
		parts = append(parts, fact.name+": "+fact.text)
	}
	if fault.Replay != "" {
		parts = append(parts, "replay: "+fault.Replay)
	}
	return strings.Join(parts, "; ")
}

func faultsTable(run *result.Run) Table {
	table := Table{
		Title:   "Faults",
		Columns: Columns("Fault", "Scope", "Where", "Direction", "Evidence", "Candidates", "Replay"),
	}
	for _, fault := range faultsOf(run) {
		evidence := joined("; ", append([]string{fault.Message}, fault.Evidence...)...)
		candidates := strings.Join(namesOf(fault.Candidates), "; ")
		table.Add(
			string(fault.Kind), string(fault.Scope), fault.Blames.Name, fault.Direction,
			evidence, candidates, fault.Replay,
		)
	}
	return shortened(table.withoutEmptyColumns(), mostRows)
}

// coverageLine says how much of the fabric the verdict stands for.
func coverageLine(run *result.Run) string {
	if run.Scan == nil {
		return ""
	}
	c := run.Scan.Coverage
	parts := []string{fmt.Sprintf("%d of %s measured", c.MeasuredPorts, Plural(c.Ports, "port"))}
	if c.Cables > 0 {
		cables := Plural(c.Cables, "cable")
		parts = append(parts, fmt.Sprintf("%d of %s between switches crossed", c.CrossedCables, cables))
	}
	if c.Paths > 0 {
		parts = append(parts, Plural(c.Paths, "distinct flow"))
	}
	if c.Rounds > 0 {
		parts = append(parts, Plural(c.Rounds, "round"))
	}
	return joined("; ", strings.Join(parts, ", "), strings.TrimSuffix(c.Message, ".")) + "."
}

// portRate is the slower of a port's two directions, or 0 where neither has a rate.
func portRate(port *result.ScanPort) float64 {
	return min(cmp.Or(port.SendGbps, port.ReceiveGbps), cmp.Or(port.ReceiveGbps, port.SendGbps))
}

// worstPortFirst puts ports at fault first, then those not measured, and the rest from the slowest.
func worstPortFirst(a, b *result.ScanPort) int {
	order := []result.PortVerdict{result.PortAtFault, result.PortNotMeasured, result.PortPassed}
	return cmp.Or(
		cmp.Compare(slices.Index(order, a.Verdict), slices.Index(order, b.Verdict)),
		cmp.Compare(portRate(a), portRate(b)),
	)
}

// portsTable lists a scan's ports. Of more than most, it keeps the worst.
func portsTable(scan *result.Scan, units Units, most int) Table {
	if scan == nil {
		return Table{}
	}
	ports := slices.Clone(scan.Ports)
	rate := units.Bandwidth()
	time := units.Latency()
	table := Table{
		Title: "Ports",
		Columns: Columns("Port", "Rail", "Switch", "Verdict",
			">Out "+rate.Name, ">In "+rate.Name, ">Loss %", ">RTT "+time.Name),
	}
	if len(ports) > most {
		slices.SortStableFunc(ports, func(a, b result.ScanPort) int { return worstPortFirst(&a, &b) })
		table.Notes = []string{fmt.Sprintf("The worst %d of %d ports. CSV and JSON have them all.", most, len(ports))}
		ports = ports[:most]
	}
	figure := func(value float64, unit Unit) string {
		if value == 0 {
			return ""
		}
		return unit.figure(unit.Of(value))
	}
	for _, port := range ports {
		loss := ""
		if port.LossPercent != nil {
			loss = brief(*port.LossPercent)
		}
		table.Add(
			port.Name(), port.Rail, port.Switch, string(port.Verdict),
			figure(port.SendGbps, rate), figure(port.ReceiveGbps, rate), loss, figure(port.RoundTripNs, time),
		)
	}
	return table.withoutEmptyColumns()
}

// faultsText lays the faults out for the console.
func faultsText(screen Screen, run *result.Run) string {
	const (
		most   = 20
		indent = "  "
	)
	var out strings.Builder
	faults := faultsOf(run)
	for i, fault := range faults[:min(len(faults), most)] {
		out.WriteString("\n" + screen.labelled(Red, fmt.Sprintf("Fault %d: ", i+1), FaultTitle(fault)))
		out.WriteString(paragraph(indent, fault.Message, screen.Width))
		for _, fact := range faultFacts(fault) {
			out.WriteString(screen.labelled(Faint, indent+fact.name+": ", fact.text))
		}
		if fault.Replay != "" {
			// A command that was wrapped could not be pasted.
			out.WriteString(screen.Paint(Faint, indent+"replay: ") + Clean(fault.Replay) + "\n")
		}
	}
	if more := len(faults) - most; more > 0 {
		out.WriteString("\n" + Plural(more, "more fault") + ": see the result in CSV, JSON or HTML.\n")
	}
	return strings.TrimPrefix(out.String(), "\n")
}

// scanAnswer is what the console says first of a scan: the verdict, the faults, and what they rest on.
func scanAnswer(screen Screen, run *result.Run) string {
	headline := ""
	if run.Verdict != "" {
		headline = verdictHeadline(screen, run)
	}
	// The faults' own check would only count them again.
	counted := func(check result.Check) bool { return check.Limit == "faults" && len(run.Faults) > 0 }
	basis := limitsText(screen, slices.DeleteFunc(slices.Clone(run.Checks), counted))
	if coverage := coverageLine(run); coverage != "" {
		basis += screen.labelled(Faint, "Coverage: ", coverage)
	}
	return joined("\n", headline, faultsText(screen, run), basis)
}

// leadWithScan prints a scan's answer, before its tests and findings, which have waited for it.
func (c *Console) leadWithScan(run *result.Run) {
	if !c.rows {
		if run.Verdict != result.Pass {
			c.tell(scanAnswer(c.messages, run))
		}
		return
	}
	most := 16 // so that the answer stays on the screen
	if c.style.Explain {
		most = mostRows
	}
	ports := ""
	if run.Scan != nil && len(c.style.Columns) == 0 {
		ports = portsTable(run.Scan, c.style.Units, most).text(c.results.Width)
	}
	if text := joined("\n", scanAnswer(c.results, run), ports); text != "" {
		c.separate()
		c.print(text)
	}
}
