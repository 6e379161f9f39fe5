package store

import (
	"bytes"
	"cmp"
	"encoding/json"

	"stride/internal/perftest/logs"
	"stride/internal/result"
)

// perftestKind marks, in the table of names, the key by which one end of a perftest test finds the other.
const perftestKind = "perftest"

// perftestEnd decodes a run that is one end of a perftest test, and is nil for any other.
func (d Document) perftestEnd() *result.Run {
	if !bytes.Contains(d, []byte(`"perftest_end"`)) {
		return nil
	}
	run, err := d.Run()
	if err != nil {
		return nil
	}
	if own, _ := logs.EndKeys(run); own == "" {
		return nil
	}
	return run
}

// keepBetterEnd reports whether a run is to be saved. Of the two ends of a perftest test, the history keeps only
// the one that tells more. If that is the new one, it removes the other, and takes its label if it has none.
// Ends that the user has given different labels both stay.
func (w *writer) keepBetterEnd(end *result.Run, summary *Summary) bool {
	if end == nil {
		return true
	}
	_, farKey := logs.EndKeys(end)
	var row []byte
	w.query(&row, `SELECT (SELECT json_object('points', points, 'document', document)
		FROM names JOIN runs ON seq = names.run JOIN documents ON seq = documents.run
		WHERE kind = ?1 AND name = ?2 AND (label IN ('', ?3) OR ?3 = '') LIMIT 1)`, perftestKind, farKey, end.Label)
	var saved struct {
		Points   uint16
		Document string
	}
	if json.Unmarshal(row, &saved) != nil {
		return true
	}
	far := Document(saved.Document).perftestEnd()
	if far == nil {
		return true
	}
	far.Points = make([]result.Point, saved.Points) // only their number counts
	summary.Joined = true
	if !logs.Outranks(end, far) {
		return false
	}
	end.Label = cmp.Or(end.Label, far.Label)
	w.query(nil, `DELETE FROM runs WHERE id = ?`, far.ID)
	return true
}
