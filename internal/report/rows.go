package report

import (
	"encoding/csv"
	"io"
	"iter"
)

// writeRows writes CSV of any length, with every cell made safe as in a table.
func writeRows(w io.Writer, rows iter.Seq[[]string]) error {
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
