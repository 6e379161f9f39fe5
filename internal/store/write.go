package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"

	"stride/internal/perftest/logs"
	"stride/internal/result"
)

// timeLayout has a fixed width, so that times sort as text.
const timeLayout = "2006-01-02T15:04:05.000Z"

// Import adds documents, all or none, and returns their summaries. It skips a run that is already
// there, unless that is an unfinished copy of it, and keeps one end of a perftest test. A label that
// is not empty replaces the documents' own.
func (db *DB) Import(ctx context.Context, documents []Document, label string) (added, skipped []Summary, err error) {
	err = db.write(ctx, func(w *writer) {
		added = nil
		skipped = nil
		for _, document := range documents {
			document = w.labelled(document, label)
			summary, err := document.Summary()
			w.err = cmp.Or(w.err, ctx.Err(), err)
			if w.err != nil {
				return
			}
			end := document.perftestEnd()
			if w.has(summary) || !w.keepBetterEnd(end, &summary) {
				skipped = append(skipped, summary)
				continue
			}
			if end != nil {
				document = w.labelled(document, end.Label)
				summary.Label = end.Label
				own, _ := logs.EndKeys(end)
				summary.names[perftestKind] = []string{own}
			}
			if label != "" {
				w.query(nil, `UPDATE runs SET label = ? WHERE id = ?`, label, summary.ID) // of an unfinished copy
			}
			w.putWhole(document, summary)
			added = append(added, summary)
		}
	})
	return added, skipped, err
}

// labelled gives a document the label, unless that is empty.
func (w *writer) labelled(document Document, label string) Document {
	if label != "" {
		w.query((*[]byte)(&document), `SELECT json_set(?, '$.label', ?)`, string(document), label)
	}
	return document
}

// has reports whether the history already holds the run, and its copy is at least as far along.
func (w *writer) has(summary Summary) (known bool) {
	const furtherAlong = `status = ?4 AND (points < ?2 OR ?3 != ?4)`
	w.query(&known, `SELECT EXISTS (SELECT 1 FROM runs WHERE id = ?1 AND NOT (`+furtherAlong+`))`,
		summary.ID, summary.Points, string(summary.Status), string(result.Interrupted))
	return known
}

// writer runs statements in a transaction, preparing each once, until one fails.
type writer struct {
	tx       *sql.Tx
	prepared map[string]*sql.Stmt
	err      error
}

// query stores the statement's one value in into, unless that is nil.
func (w *writer) query(into any, statement string, args ...any) {
	if w.prepared == nil {
		w.prepared = map[string]*sql.Stmt{}
	}
	if w.err == nil && w.prepared[statement] == nil {
		w.prepared[statement], w.err = w.tx.Prepare(statement) // closed with the transaction
	}
	switch {
	case w.err != nil:
	case into == nil:
		_, w.err = w.prepared[statement].Exec(args...)
	default:
		w.err = w.prepared[statement].QueryRow(args...).Scan(into)
	}
}

// putWhole stores a run in place of whatever was saved of it along the way.
func (w *writer) putWhole(document Document, summary Summary) {
	seq := w.put(document, summary, 0)
	w.query(nil, `DELETE FROM pieces WHERE run = ?`, seq)
}

// put stores a run, and returns its key. The document leaves out the first stored points, which are saved already.
func (w *writer) put(document Document, summary Summary, stored int) (seq int64) {
	started := stamp(summary.Started)
	text := string(document)
	w.query(&seq, `INSERT INTO runs (id, started, label, status, verdict, points, tests, devices, hosts)
		VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
		ON CONFLICT (id) DO UPDATE SET (status, verdict, points, tests, devices, hosts) = (?4, ?5, ?6, ?7, ?8, ?9)
		RETURNING seq`,
		summary.ID, started, summary.Label, string(summary.Status), string(summary.Verdict),
		summary.Points, asJSON(summary.Tests), asJSON(summary.Devices), asJSON(summary.Hosts))
	// The label may have been changed since the run was first saved.
	w.query(nil, `REPLACE INTO documents
		SELECT seq, json_set(iif(label = ?3, ?2, json_set(?2, '$.label', label)), '$.points', json_array())
		FROM runs WHERE seq = ?1`, seq, text, summary.Label)
	w.query(nil, `DELETE FROM points WHERE run = ? AND position >= ?`, seq, stored) // such as a checkpoint
	w.query(nil, `INSERT INTO points SELECT ?, ? + key, value FROM json_each(?, '$.points') WHERE type = 'object'`,
		seq, stored, text)
	w.query(nil, `INSERT OR IGNORE INTO names SELECT ?, kind.key, name.value, ?
		FROM json_each(?) AS kind, json_each(kind.value) AS name`, seq, started, asJSON(summary.names))
	return seq
}

func asJSON[T []string | map[string][]string](value T) string {
	text, _ := json.Marshal(value) // strings always encode
	return string(text)
}

// Remove deletes the runs with the given ids, all or none.
func (db *DB) Remove(ctx context.Context, ids []string) error {
	return db.write(ctx, func(w *writer) {
		w.query(nil, `DELETE FROM runs WHERE id IN (SELECT value FROM json_each(?))`, asJSON(ids))
	})
}

// Label gives the runs with the given ids a label.
func (db *DB) Label(ctx context.Context, ids []string, label string) error {
	const chosen = `id IN (SELECT value FROM json_each(?1))`
	return db.write(ctx, func(w *writer) {
		w.query(nil, `UPDATE runs SET label = ?2 WHERE `+chosen, asJSON(ids), label)
		w.query(nil, `UPDATE documents SET document = json_set(document, '$.label', ?2)
			WHERE run IN (SELECT seq FROM runs WHERE `+chosen+`) AND json_valid(document)`, asJSON(ids), label)
	})
}
