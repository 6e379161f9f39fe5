package report

import (
	"slices"
	"strconv"
	"strings"

	"stride/internal/result"
	"stride/internal/spec"
)

// heat is a point's heat map as rows of cells, from each host to each other.
type heat struct {
	Title, Caption string
	Hosts          []string
	Rows           [][]heatCell
}

// heatCell has a Mark of 0 to 9 tenths of the fastest cell, X where a flow failed, or a dot where none ran.
type heatCell struct{ Mark, Tip string }

const noFlow, failedFlow = ".", "X"

// heatCellsOf is empty where a heat map would say nothing, or mislead.
func heatCellsOf(point *result.Point) []result.HeatCell {
	fabric := orZero(point.Fabric)
	source := orZero(fabric.Heat)
	side := len(source.Hosts)
	// Retests run few at a time, so a bad host can be faster in them than a good one was at first.
	isRetest := isScan(point) && point.Test != result.ScanTest
	if side < 2 || side > result.MaxHeatSide || len(source.Cells) < 2 || isRetest {
		return nil
	}
	if fabric.Pattern == spec.Halo3D || fabric.Pattern == spec.HPL || fabric.Pattern == spec.FlowList {
		// Their flows differ in size by design, and so in rate. Only a failure says anything.
		return slices.DeleteFunc(slices.Clone(source.Cells), func(cell result.HeatCell) bool { return !cell.Failed })
	}
	return source.Cells
}

func fastestCell(point *result.Point) (gbps float64) {
	for _, cell := range heatCellsOf(point) {
		gbps = max(gbps, cell.Gbps)
	}
	return gbps
}

// heatOf marks cells in tenths of fastest. It is the zero value where there is nothing to draw.
func heatOf(point *result.Point, unit Unit, fastest float64) heat {
	source := orZero(orZero(point.Fabric).Heat)
	source.Cells = heatCellsOf(point)
	side := len(source.Hosts)
	if len(source.Cells) == 0 {
		return heat{}
	}
	drawn := heat{Title: "Host by host at " + showSize(point.SizeBytes), Hosts: source.Hosts}
	if fastest > 0 {
		drawn.Caption = "The slowest flow from each row to each column, in tenths of " + unit.Show(fastest) + "."
	}
	if slices.ContainsFunc(source.Cells, func(cell result.HeatCell) bool { return cell.Failed }) {
		drawn.Caption = joined(" ", drawn.Caption, "X marks a flow that failed.")
	}
	for range side {
		drawn.Rows = append(drawn.Rows, slices.Repeat([]heatCell{{Mark: noFlow}}, side))
	}
	for _, cell := range source.Cells {
		if min(cell.From, cell.To) < 0 || max(cell.From, cell.To) >= side {
			continue
		}
		mark := failedFlow
		value := "failed"
		if !cell.Failed && cell.Gbps > 0 {
			tenths := min(9, int(10*cell.Gbps/fastest))
			mark = strconv.Itoa(tenths)
			value = unit.Show(cell.Gbps)
		}
		tip := source.Hosts[cell.From] + " to " + source.Hosts[cell.To] + ": " + value
		drawn.Rows[cell.From][cell.To] = heatCell{mark, tip}
	}
	return drawn
}

// heatInks runs from red through yellow to green, as backgrounds of the 256-colour palette.
var heatInks = map[string]Ink{
	failedFlow: "1;97;48;5;88",
	"0":        "30;48;5;196",
	"1":        "30;48;5;196",
	"2":        "30;48;5;202",
	"3":        "30;48;5;202",
	"4":        "30;48;5;208",
	"5":        "30;48;5;214",
	"6":        "30;48;5;220",
	"7":        "30;48;5;185",
	"8":        "30;48;5;149",
	"9":        "30;48;5;71",
	noFlow:     Faint,
}

func heatText(screen Screen, point *result.Point, unit Unit) string {
	drawn := heatOf(point, unit, fastestCell(point))
	if drawn.Rows == nil {
		return ""
	}
	const (
		numberWidth = 3 // of a host's number, which also heads its column
		longestName = 28
		widestCell  = 3
	)
	nameWidth := 0
	for _, host := range drawn.Hosts {
		nameWidth = max(nameWidth, columnsOf(Clean(host)))
	}
	// Names give way first, so that each host keeps a column.
	room := screen.Width - numberWidth - 1
	nameWidth = max(0, min(nameWidth, longestName, room-len(drawn.Hosts)))
	cellWidth := min(widestCell, max(1, (room-nameWidth)/len(drawn.Hosts)))

	var out strings.Builder
	heading := strings.Repeat(" ", nameWidth+numberWidth+1)
	every := widestCell + 1 - cellWidth // narrow cells have no room for a number over each
	for column := 0; column < len(drawn.Hosts); column += every {
		heading += padRight(strconv.Itoa(column), every*cellWidth)
	}
	out.WriteString(screen.Paint(Faint, strings.TrimRight(heading, " ")) + "\n")
	for i, cells := range drawn.Rows {
		name := []rune(Clean(drawn.Hosts[i]))
		name = name[:min(len(name), nameWidth)]
		number := screen.Paint(Faint, padLeft(strconv.Itoa(i), numberWidth))
		line := padRight(string(name), nameWidth) + number + " "
		for _, cell := range cells {
			line += screen.Paint(heatInks[cell.Mark], padRight(cell.Mark, cellWidth))
		}
		out.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	return out.String() + paragraph("", drawn.Title+". "+drawn.Caption, screen.Width)
}

// heatsOf draws the newest point of each of a section's last few series, at its largest size and on one scale.
func heatsOf(section []*series, unit Unit) []heat {
	const most = 4
	largest := func(s *series) *result.Point { return s.latest(slices.Max(s.sizes())).Point }
	shown := section[max(0, len(section)-most):]
	fastest := 0.0
	for _, s := range shown {
		fastest = max(fastest, fastestCell(largest(s)))
	}
	var heats []heat
	for _, s := range shown {
		drawn := heatOf(largest(s), unit, fastest)
		if drawn.Rows == nil || s.latest(s.sizes()[0]).run.Scan != nil {
			continue
		}
		if len(section) > 1 {
			drawn.Title += " · " + s.name
		}
		heats = append(heats, drawn)
	}
	return heats
}
