package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"stride/internal/report/chart"
	"stride/internal/result"
)

// pageScan is one scan's part of a page.
type pageScan struct {
	// Of names the run, where the page has several.
	Of       string
	Figure   chart.Figure
	Coverage string
	Faults   []pageFault
	// More counts the faults that are not listed.
	More  int
	Grid  portGrid
	Ports Table
}

type pageFault struct {
	Number                 int
	Title, Message, Replay string
	Facts                  []string
}

// scansOf gives the newest few scans among runs, the newest first, with their grids on one scale.
func scansOf(runs []*result.Run, units Units) []pageScan {
	const most = 4
	scanned := slices.DeleteFunc(slices.Clone(runs), func(run *result.Run) bool {
		return run.Scanned() == nil && run.Faults == nil
	})
	slices.SortStableFunc(scanned, func(a, b *result.Run) int { return b.Started.Compare(a.Started) })
	scanned = scanned[:min(len(scanned), most)]
	fastest := 0.0
	for _, run := range scanned {
		for _, port := range orZero(run.Scanned()).Ports {
			fastest = max(fastest, portRate(&port))
		}
	}
	scans := make([]pageScan, len(scanned))
	for i, run := range scanned {
		scans[i] = pageScan{
			Figure:   fabricFigure(run, units),
			Coverage: coverageLine(run),
			Faults:   pageFaults(run),
			More:     max(0, len(run.Faults)-mostRows),
			Grid:     gridOf(orZero(run.Scanned()).Ports, fastest, units),
			Ports:    portsTable(run.Scanned(), units, mostRows),
		}
		if len(runs) > 1 {
			scans[i].Of = " · " + runTitle(run)
		}
	}
	return scans
}

func pageFaults(run *result.Run) []pageFault {
	var faults []pageFault
	for i, fault := range faultsOf(run)[:min(len(run.Faults), mostRows)] {
		shown := pageFault{Number: i + 1, Title: FaultTitle(fault), Message: fault.Message, Replay: fault.Replay}
		for _, fact := range faultFacts(fault) {
			shown.Facts = append(shown.Facts, fact.name+": "+fact.text)
		}
		faults = append(faults, shown)
	}
	return faults
}

// portGrid has a row for each host and a column for each rail.
type portGrid struct {
	Rails   []string
	Rows    []gridRow
	Caption string
}

type gridRow struct {
	Name  string
	Cells []gridCell
}

// gridCell has the Class fault, unmeasured, or rate0 to rate9 in tenths of the scale. That of no port is empty.
type gridCell struct{ Class, Text, Tip string }

// A grid of many hosts keeps a row for each of the first few that did not pass, and the others share theirs.
const (
	mostGridRows   = 40
	mostOwnRows    = 24
	mostSharedRows = 16
)

// gridOf colours a port by its verdict first, so that no rate can make a bad one look good.
func gridOf(ports []result.ScanPort, fastest float64, units Units) portGrid {
	byHost := map[string][]*result.ScanPort{}
	rails := map[string]bool{}
	for i := range ports {
		byHost[ports[i].Host] = append(byHost[ports[i].Host], &ports[i])
		// A host that was not reached is at fault on every rail, and needs no column of its own.
		if ports[i].Device != "" {
			rails[ports[i].Rail] = true
		}
	}
	if len(rails) == 0 {
		rails[""] = true
	}
	columns := sortedNames(slices.Collect(maps.Keys(rails)))
	unit := units.Bandwidth()
	grid := portGrid{
		Caption: fmt.Sprintf("Each port's slower direction, in %s. A port that passed is shaded from 0 to %s, "+
			"and only a port at fault is red. A dash marks one that was not measured.", unit.Name, unit.Show(fastest)),
	}
	for _, rail := range columns {
		switch {
		case rail != "":
			grid.Rails = append(grid.Rails, "rail "+rail)
		case len(columns) == 1:
			grid.Rails = append(grid.Rails, "all rails")
		default:
			grid.Rails = append(grid.Rails, "no rail")
		}
	}
	if len(byHost) > mostGridRows {
		grid.Caption += " A row of several hosts shows the worst of them."
	}
	for _, hosts := range gridRows(byHost) {
		row := gridRow{Name: hosts[0]}
		if len(hosts) > 1 {
			row.Name = fmt.Sprintf("%d hosts from %s to %s", len(hosts), hosts[0], hosts[len(hosts)-1])
		}
		for _, rail := range columns {
			row.Cells = append(row.Cells, cellOf(worstOnRail(byHost, hosts, rail), fastest, units))
		}
		grid.Rows = append(grid.Rows, row)
	}
	return grid
}

// gridRows gives the hosts of each row.
func gridRows(byHost map[string][]*result.ScanPort) [][]string {
	hosts := sortedNames(slices.Collect(maps.Keys(byHost)))
	if len(hosts) <= mostGridRows {
		return slices.Collect(slices.Chunk(hosts, 1))
	}
	var rows [][]string
	for _, verdict := range []result.PortVerdict{result.PortAtFault, result.PortNotMeasured} {
		hasVerdict := func(port *result.ScanPort) bool { return port.Verdict == verdict }
		var others []string
		for _, host := range hosts {
			if len(rows) < mostOwnRows && slices.ContainsFunc(byHost[host], hasVerdict) {
				rows = append(rows, []string{host})
			} else {
				others = append(others, host)
			}
		}
		hosts = others
	}
	return slices.AppendSeq(rows, slices.Chunk(hosts, (len(hosts)+mostSharedRows-1)/mostSharedRows))
}

// worstOnRail is nil where none of the hosts has a port there.
func worstOnRail(byHost map[string][]*result.ScanPort, hosts []string, rail string) (worst *result.ScanPort) {
	for _, host := range hosts {
		for _, port := range byHost[host] {
			onRail := port.Rail == rail || port.Device == ""
			if onRail && (worst == nil || worstPortFirst(port, worst) < 0) {
				worst = port
			}
		}
	}
	return worst
}

func cellOf(port *result.ScanPort, fastest float64, units Units) gridCell {
	if port == nil {
		return gridCell{}
	}
	cell := gridCell{Tip: port.Name() + ", " + portSummary(port, units)}
	rate := portRate(port)
	if rate > 0 {
		cell.Text = brief(units.Bandwidth().Of(rate))
	}
	switch port.Verdict {
	case result.PortAtFault:
		cell.Class = "fault"
		cell.Text = strings.TrimSpace("✕ " + cell.Text)
	case result.PortPassed:
		cell.Class = fmt.Sprint("rate", min(9, int(10*max(0, rate)/cmp.Or(fastest, 1))))
	default:
		cell.Class = "unmeasured"
		cell.Text = "–"
	}
	return cell
}
