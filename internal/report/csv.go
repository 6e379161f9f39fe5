package report

import (
	"encoding/csv"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"

	"stride/internal/result"
)

// writeCSV writes CSV of any length, with every cell made safe for a spreadsheet.
func writeCSV(w io.Writer, rows iter.Seq[[]string]) error {
	writer := csv.NewWriter(w)
	var safe []string
	for cells := range rows {
		safe = safe[:0]
		for _, cell := range cells {
			safe = append(safe, csvText(cell))
		}
		if err := writer.Write(safe); err != nil {
			return err
		}
	}
	writer.Flush()
	return writer.Error()
}

func (t Table) writeCSV(w io.Writer) error {
	grid := t.grid(func(cell string) string { return cell })
	for i, column := range t.Columns {
		grid[0][i] = column.key()
	}
	return writeCSV(w, slices.Values(grid))
}

// flatten makes one table of several, as CSV needs: all their columns, after one for the title.
func flatten(tables []Table) Table {
	tables = slices.DeleteFunc(slices.Clone(tables), func(t Table) bool { return len(t.Columns) == 0 })
	if len(tables) == 1 {
		return tables[0]
	}
	flat := Table{Columns: Columns("table")}
	for _, table := range tables {
		titled := Table{Columns: slices.Concat(Columns("table"), table.Columns)}
		for _, row := range table.Rows {
			titled.Add(append([]string{table.Title}, row...)...)
		}
		flat.extend(titled)
	}
	return flat
}

var signedNumber = regexp.MustCompile(`^[+-]([0-9.]+([eE][+-]?[0-9]+)?%?)?$`)

// csvText keeps a spreadsheet from taking text for a formula.
func csvText(text string) string {
	text = Clean(text)
	start := strings.TrimSpace(text)
	startsFormula := start != "" && strings.ContainsAny(start[:1], "=+-@")
	if startsFormula && !signedNumber.MatchString(start) {
		return "'" + text
	}
	return text
}

// pointsCSV has the same columns whatever was measured, so that files can be joined.
// A scan, a sweep and further percentiles add theirs after them.
func pointsCSV(run *result.Run, style Style) Table {
	units := style.Units.or(documentUnits)
	fields := slices.DeleteFunc(pointFields(units), func(f field) bool { return f.name == "cpu" })
	isScan := run.Scanned() != nil || run.Faults != nil
	if isScan {
		fields = append(fields, scanFields(fields)...)
	}
	rows := allRows(run)
	further, _ := pickFields(append(askedPercentiles(rows), sweptColumns), units, rows...) // the names are our own
	for _, next := range further {
		// A swept device, say, has its column already.
		if !slices.ContainsFunc(fields, func(f field) bool { return f.Key == next.Key }) {
			fields = append(fields, next)
		}
	}
	if len(style.Columns) > 0 {
		fields, _ = pickFields(style.Columns, units, rows...) // checked by CheckStyle
	}
	table := tableOf(rows, fields, true)
	tellsRowsApart := func(f field) bool { return f.name == "part" || slices.Contains(scanKeys, f.name) }
	if isScan && slices.ContainsFunc(fields, tellsRowsApart) {
		addScanRows(&table, run)
	}
	return table
}
