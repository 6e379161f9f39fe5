package report

import (
	"fmt"
	"slices"
	"strings"
)

// Table is rows of raw text. Each format makes the text safe, so callers escape nothing.
type Table struct {
	Title   string
	Columns []Column
	Rows    [][]string
	// Notes are paragraphs under the table. CSV leaves them out. A table may have only notes.
	Notes []string
}

// Column describes one column of a table.
type Column struct {
	// Key names the column in CSV and for --columns. Left empty, it is the title in snake case.
	Key   string
	Title string
	// Numeric columns are set to the right and never wrapped.
	Numeric bool
}

// Columns makes columns from titles. A title that starts with > is a numeric column.
func Columns(titles ...string) []Column {
	columns := make([]Column, len(titles))
	for i, title := range titles {
		columns[i].Title, columns[i].Numeric = strings.CutPrefix(title, ">")
	}
	return columns
}

// Add appends a row. Cells that it lacks are empty.
func (t *Table) Add(cells ...string) { t.Rows = append(t.Rows, cells) }

func (c Column) key() string {
	if c.Key != "" {
		return c.Key
	}
	return columnKey(c.Title)
}

func columnKey(name string) string {
	return strings.NewReplacer(" ", "_", "-", "_").Replace(strings.ToLower(strings.TrimSpace(name)))
}

func cellAt(row []string, i int) string {
	if i < 0 || i >= len(row) {
		return ""
	}
	return row[i]
}

// grid is the titles and then the rows, with every cell passed through safe.
func (t Table) grid(safe func(string) string) [][]string {
	grid := make([][]string, 1+len(t.Rows))
	for i, column := range t.Columns {
		grid[0] = append(grid[0], safe(column.Title))
		for r, row := range t.Rows {
			grid[1+r] = append(grid[1+r], safe(cellAt(row, i)))
		}
	}
	return grid
}

func widthsOf(grid [][]string) []int {
	widths := make([]int, len(grid[0]))
	for _, row := range grid {
		for i, cell := range row {
			widths[i] = max(widths[i], columnsOf(cell))
		}
	}
	return widths
}

func (t Table) index(key string) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return c.key() == key })
}

// only returns the table with those of the named columns that it has, in that order.
func (t Table) only(keys []string) Table {
	picked := Table{Title: t.Title, Notes: t.Notes, Rows: make([][]string, len(t.Rows))}
	for _, key := range keys {
		if i := t.index(key); i >= 0 {
			picked.Columns = append(picked.Columns, t.Columns[i])
			for r, row := range t.Rows {
				picked.Rows[r] = append(picked.Rows[r], cellAt(row, i))
			}
		}
	}
	return picked
}

func (t Table) withoutEmptyColumns() Table {
	var keys []string
	for i, column := range t.Columns {
		if slices.ContainsFunc(t.Rows, func(row []string) bool { return cellAt(row, i) != "" }) {
			keys = append(keys, column.key())
		}
	}
	return t.only(keys)
}

// extend adds another table's rows, and the columns that only it has.
func (t *Table) extend(other Table) {
	places := make([]int, len(other.Columns))
	for i, column := range other.Columns {
		inSamePlace := i < len(t.Columns) && t.Columns[i].key() == column.key()
		switch {
		case inSamePlace:
			places[i] = i
		case t.index(column.key()) >= 0:
			places[i] = t.index(column.key())
		default:
			places[i] = len(t.Columns)
			t.Columns = append(t.Columns, column)
		}
	}
	for _, row := range other.Rows {
		cells := make([]string, len(t.Columns))
		for i, place := range places {
			cells[place] = cellAt(row, i)
		}
		t.Add(cells...)
	}
}

// pickColumns applies --columns to tables.
func pickColumns(tables []Table, names []string) ([]Table, error) {
	if len(names) == 0 {
		return tables, nil
	}
	var known, keys []string
	for _, table := range tables {
		for _, column := range table.Columns {
			known = appendNew(known, column.key())
		}
	}
	for _, name := range names {
		if len(known) > 0 && !slices.Contains(known, columnKey(name)) {
			return nil, unknownColumn(name, known)
		}
		keys = append(keys, columnKey(name))
	}
	picked := make([]Table, len(tables))
	for i, table := range tables {
		picked[i] = table.only(keys)
	}
	return picked, nil
}

func unknownColumn(name string, known []string) error {
	return mistake("columns", fmt.Sprintf("%q is not a column; use any of %s", name, strings.Join(known, ", ")))
}

// shortened keeps a table's first rows, and notes how many it drops.
func shortened(table Table, most int) Table {
	if more := len(table.Rows) - most; more > 0 {
		table.Rows = table.Rows[:most]
		table.Notes = append(table.Notes, fmt.Sprintf("%d more are in the JSON result.", more))
	}
	return table
}
