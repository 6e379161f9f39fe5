package report

import (
	"fmt"
	"slices"
	"strings"

	"stride/internal/result"
	"stride/internal/spec"
)

// liveTable lays out rows before it has seen the later ones. On a terminal a sweep gets a bar per
// row; when a new row outgrows their scale, the rows above are drawn again.
type liveTable struct {
	screen Screen
	fields []field
	gap    string
	// namesAbove is set where a part's name has no room on its row.
	namesAbove bool
	// lines holds each row without its bar, and values what the bar stands for.
	lines    []string
	values   []float64
	scale    float64
	barWidth int
}

// newLiveTable fits columns to the rows known so far and to the screen. bars is the number of
// lines expected, or 0 for none.
func newLiveTable(screen Screen, fields []field, known []row, mayDropColumns bool, bars int) *liveTable {
	t := &liveTable{screen: screen, fields: fields, gap: columnGap}
	for i, width := range widthsOf(tableOf(known, fields, false).grid(Clean)) {
		t.fields[i].width = max(t.fields[i].width, width)
	}
	const shortestBar, longestBar = 8, 30
	room := screen.Width - t.width()
	if room < 0 || bars > 0 && room <= shortestBar {
		t.gap = " "
	}
	if mayDropColumns {
		t.dropColumns()
	}
	room = screen.Width - t.width() - 2 // a space before the bar, and one at the margin
	canRedraw := bars > 0 && bars < screen.Height
	if canRedraw && room >= shortestBar {
		t.barWidth = min(room, longestBar)
	}
	for _, r := range known {
		t.scale = max(t.scale, barScale(r.point))
	}
	return t
}

// dropColumns removes the least useful columns until the table fits.
func (t *liveTable) dropColumns() {
	drop := func(name string, width int) {
		if t.width() > width {
			t.fields = slices.DeleteFunc(t.fields, func(f field) bool { return f.name == name })
		}
	}
	// The notes under the table give these too.
	drop("cpu", t.screen.Width)
	drop("ceiling", t.screen.Width)
	if i := t.partColumn(); i >= 0 && t.width() > t.screen.Width {
		t.fields[i].width = len("total")
		t.namesAbove = true
	}
	if t.width() > Width {
		// Keep bandwidth in one unit only.
		t.fields = slices.CompactFunc(t.fields, func(a, b field) bool { return a.name == b.name })
	}
	for _, name := range []string{"stdev", "mean", "fct_mean", "fct_min", "fct_p95"} {
		drop(name, Width)
	}
}

func (t *liveTable) partColumn() int {
	return slices.IndexFunc(t.fields, func(f field) bool { return f.name == "part" })
}

func (t *liveTable) width() int {
	width := len(t.gap) * (len(t.fields) - 1)
	for _, f := range t.fields {
		width += f.width
	}
	return width
}

func (t *liveTable) line(cells []string) string {
	var line strings.Builder
	end := 0
	for i, f := range t.fields {
		if i > 0 {
			line.WriteString(" ")
			end += len(t.gap)
		}
		// A cell that is too wide borrows from the padding of the next.
		end += f.width
		room := end - columnsOf(line.String())
		if !f.Numeric && room > f.width {
			line.WriteString(strings.Repeat(" ", room-f.width))
			room = f.width
		}
		line.WriteString(f.align(Clean(cells[i]), room))
	}
	return line.String()
}

func (t *liveTable) heading() string {
	titles := tableOf(nil, t.fields, false).grid(Clean)[0]
	return t.screen.Paint(Bold, strings.TrimRight(t.line(titles), " ")) + "\n"
}

func barScale(point *result.Point) float64 {
	best, _ := measureOf(point, Units{}).best(point)
	return max(barValue(point), best)
}

func barValue(point *result.Point) float64 {
	value, _ := measureOf(point, Units{}).of(point)
	return value
}

// add returns what to print for a point.
func (t *liveTable) add(run *result.Run, point *result.Point) string {
	var out strings.Builder
	from := len(t.lines)
	if scale := barScale(point); scale > t.scale {
		t.scale = scale
		if t.barWidth > 0 && from > 0 && from < t.screen.Height {
			fmt.Fprintf(&out, "\x1b[%dA\r\x1b[J", from) // up to the first row, and erase from there
			from = 0
		}
	}
	for _, cells := range tableOf(rowsOf(run, point, true), t.fields, false).Rows {
		if i := t.partColumn(); t.namesAbove && len(cells[i]) > t.fields[i].width {
			for _, line := range wrap(Clean(cells[i]), t.screen.Width-t.barWidth-1) {
				t.lines = append(t.lines, line)
				t.values = append(t.values, 0)
			}
			cells[i] = ""
		}
		t.lines = append(t.lines, t.line(cells))
		t.values = append(t.values, 0)
	}
	t.values[len(t.values)-1] = barValue(point)
	for i := from; i < len(t.lines); i++ {
		line := t.lines[i]
		if t.barWidth > 0 {
			line += " " + t.screen.Paint(Cyan, bar(t.values[i]/t.scale, t.barWidth))
		}
		out.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	return out.String()
}

// barChart draws a sweep whose bars had no room beside its rows.
func barChart(screen Screen, points []*result.Point, units Units) string {
	scale := 0.0
	for _, point := range points {
		scale = max(scale, barScale(point))
	}
	const valueWidth, longestBar = 17, 50
	labels := make([]string, len(points))
	labelWidth := len("Size (B)")
	for i, point := range points {
		labels[i] = Clean(joined(", ", sweptName(point.Swept), spec.FormatBytes(point.SizeBytes)))
		labelWidth = max(labelWidth, columnsOf(labels[i]))
	}
	const spaces = 3
	width := max(1, min(longestBar, screen.Width-labelWidth-valueWidth-spaces))
	var out strings.Builder
	for i, point := range points {
		value := barValue(point)
		text := padLeft(measureOf(point, units).unit.Show(value), valueWidth)
		drawn := screen.Paint(Cyan, bar(value/scale, width))
		fmt.Fprintf(&out, "%s %s %s\n", padLeft(labels[i], labelWidth), text, drawn)
	}
	return out.String()
}
