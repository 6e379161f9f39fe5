package report

import (
	"slices"
	"strings"
)

// String lays the table out for the console, wrapping its widest text to stay within Width.
func (t Table) String() string { return t.text(Width) }

func (t Table) text(width int) string {
	var out strings.Builder
	if t.Title != "" {
		out.WriteString(paragraph("", t.Title, width))
	}
	if len(t.Columns) > 0 {
		t.writeRows(&out, width)
	}
	for _, note := range t.Notes {
		out.WriteString(paragraph("", note, width))
	}
	return out.String()
}

const columnGap = "  "

// writeRows puts the columns that find no room in a table below, again after the first.
func (t Table) writeRows(out *strings.Builder, width int) {
	grid := t.grid(Clean)
	widths := t.squeeze(grid, width)
	const fewestColumns = 2 // the first, which names the row, and one more
	if rowWidth(widths) > width && len(widths) > fewestColumns {
		fitting := fewestColumns
		for rowWidth(widths[:fitting+1]) <= width {
			fitting++
		}
		left := Table{Columns: t.Columns[:fitting], Rows: t.Rows}
		right := Table{Columns: slices.Concat(t.Columns[:1], t.Columns[fitting:])}
		for _, row := range t.Rows {
			right.Add(append([]string{cellAt(row, 0)}, row[min(fitting, len(row)):]...)...)
		}
		left.writeRows(out, width)
		out.WriteString("\n")
		right.writeRows(out, width)
		return
	}
	if strings.Join(grid[0], "") == "" {
		grid = grid[1:]
	}
	for _, row := range grid {
		t.writeRow(out, row, widths)
	}
}

func rowWidth(widths []int) int {
	total := len(columnGap) * (len(widths) - 1)
	for _, width := range widths {
		total += width
	}
	return total
}

// squeeze narrows the widest text columns until a row fits. A word, such as a host's name, is
// broken only once every column is down to its longest.
func (t Table) squeeze(grid [][]string, width int) []int {
	const (
		narrowest   = 8  // a narrower column cannot be read
		longestWord = 32 // a longer one, such as a path, may be broken
	)
	widths := widthsOf(grid)
	if rowWidth(widths) <= width {
		return widths
	}
	words := make([]int, len(widths))
	for _, row := range grid {
		for i, cell := range row {
			for word := range strings.FieldsSeq(cell) {
				words[i] = max(words[i], min(columnsOf(word), longestWord))
			}
		}
	}
	for _, floors := range [][]int{words, make([]int, len(widths))} {
		for excess := rowWidth(widths) - width; excess > 0; excess-- {
			widest := -1
			for i, w := range widths {
				canShrink := !t.Columns[i].Numeric && w > max(narrowest, floors[i])
				if canShrink && (widest < 0 || w > widths[widest]) {
					widest = i
				}
			}
			if widest < 0 {
				break
			}
			widths[widest]--
		}
	}
	return widths
}

func (t Table) writeRow(out *strings.Builder, row []string, widths []int) {
	cells := make([][]string, len(row))
	height := 0
	for i, cell := range row {
		cells[i] = wrap(cell, widths[i])
		height = max(height, len(cells[i]))
	}
	line := make([]string, len(row))
	for l := range height {
		for i := range line {
			line[i] = t.Columns[i].align(cellAt(cells[i], l), widths[i])
		}
		out.WriteString(strings.TrimRight(strings.Join(line, columnGap), " ") + "\n")
	}
}
