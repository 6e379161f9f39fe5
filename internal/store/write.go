package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"

	"stride/internal/result"
)

// timeLayout has a fixed width, so that times sort as text.
const timeLayout = "2006-01-02T15:04:05.000Z"

// Import adds documents, all or none, and returns their summaries. It skips a run whose id is
// already there. A label that is not empty replaces the documents' own.
func (db *DB) Import(ctx context.Context, documents []Document, label string) (added, skipped []Summary, err error) {
	err = db.write(func(tx *sql.Tx) error {
		w := writer{tx: tx}
		for _, document := range documents {
			if label != "" {
				w.query((*[]byte)(&document), `SELECT json_set(?, '$.label', ?)`, string(document), label)
			}
			summary, err := document.Summary()
			var known bool
			w.query(&known, `SELECT EXISTS (SELECT 1 FROM runs WHERE id = ?)`, summary.ID)
			if err := cmp.Or(ctx.Err(), err, w.err); err != nil {
				return err
			}
			if known {
				skipped = append(skipped, summary)
			} else {
				w.put(document, summary, 0)
				added = append(added, summary)
			}
		}
		return w.err
	})
	return added, skipped, err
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

func (w *writer) marshal(value any) []byte {
	text, err := json.Marshal(value)
	w.err = cmp.Or(w.err, err)
	return text
}

func (w *writer) encode(run *result.Run) (Document, Summary) {
	document := Document(w.marshal(run))
	summary, err := document.Summary()
	w.err = cmp.Or(w.err, err)
	return document, summary
}

// put stores a run whose first points, so many, are stored already and left out of the document. It returns its key.
func (w *writer) put(document Document, summary Summary, stored int) (seq int64) {
	started, text := summary.Started.UTC().Format(timeLayout), string(document)
	w.query(&seq, `INSERT INTO runs (id, started, label, status, verdict, points, tests, devices, hosts)
		VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
		ON CONFLICT (id) DO UPDATE SET (status, verdict, points, tests, devices, hosts) = (?4, ?5, ?6, ?7, ?8, ?9)
		RETURNING seq`,
		summary.ID, started, summary.Label, string(summary.Status), string(summary.Verdict),
		summary.Points, asJSON(summary.Tests), asJSON(summary.Devices), asJSON(summary.Hosts))
	w.query(nil, `REPLACE INTO documents VALUES (?, json_set(?, '$.points', json_array()))`, seq, text)
	w.query(nil, `REPLACE INTO points SELECT ?, ? + key, value FROM json_each(?, '$.points') WHERE type = 'object'`, seq, stored, text)
	w.query(nil, `INSERT OR IGNORE INTO names SELECT ?, kind.key, name.value, ? FROM json_each(?) AS kind, json_each(kind.value) AS name`,
		seq, started, asJSON(summary.names))
	return seq
}

func asJSON[T []string | map[string][]string](value T) string {
	text, _ := json.Marshal(value) // strings always encode
	return string(text)
}

// Remove deletes the runs with the given ids, all or none.
func (db *DB) Remove(ids []string) error {
	return db.write(func(tx *sql.Tx) error {
		_, err := tx.Exec(`DELETE FROM runs WHERE id IN (SELECT value FROM json_each(?))`, asJSON(ids))
		return err
	})
}

// Label gives the runs with the given ids a label.
func (db *DB) Label(ids []string, label string) error {
	return db.write(func(tx *sql.Tx) error {
		const chosen = `id IN (SELECT value FROM json_each(?1))`
		_, err := tx.Exec(fmt.Sprintf(`UPDATE runs SET label = ?2 WHERE %s;
			UPDATE documents SET document = json_set(document, '$.label', ?2) WHERE run IN (SELECT seq FROM runs WHERE %[1]s)`, chosen),
			asJSON(ids), label)
		return err
	})
}
