package store

import (
	"database/sql"
	"encoding/json"
	"fmt"
)

// timeLayout has a fixed width, so that times sort as text.
const timeLayout = "2006-01-02T15:04:05.000Z"

// Import adds documents, all or none, and returns their summaries. It skips a run whose id is
// already there. A label that is not empty replaces the documents' own.
func (db *DB) Import(documents []Document, label string) (added, skipped []Summary, err error) {
	err = db.write(func(tx *sql.Tx) error {
		for _, document := range documents {
			if label != "" {
				if err := tx.QueryRow(`SELECT json_set(?, '$.label', ?)`, string(document), label).Scan((*[]byte)(&document)); err != nil {
					return err
				}
			}
			summary, err := document.Summary()
			if err != nil {
				return err
			}
			var known bool
			if err := tx.QueryRow(`SELECT EXISTS (SELECT 1 FROM runs WHERE id = ?)`, summary.ID).Scan(&known); err != nil {
				return err
			}
			if known {
				skipped = append(skipped, summary)
				continue
			}
			if err := put(tx, document, summary, 0); err != nil {
				return err
			}
			added = append(added, summary)
		}
		return nil
	})
	return added, skipped, err
}

// put stores a run whose first points, so many, are stored already and left out of the document.
func put(tx *sql.Tx, document Document, summary Summary, stored int) error {
	var seq int64
	started := summary.Started.UTC().Format(timeLayout)
	err := tx.QueryRow(`INSERT INTO runs (id, started, label, status, verdict, points, tests, devices, hosts)
		VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
		ON CONFLICT (id) DO UPDATE SET (status, verdict, points, tests, devices, hosts) = (?4, ?5, ?6, ?7, ?8, ?9)
		RETURNING seq`,
		summary.ID, started, summary.Label, string(summary.Status), string(summary.Verdict),
		stored+summary.Points, asJSON(summary.Tests), asJSON(summary.Devices), asJSON(summary.Hosts)).Scan(&seq)
	if err != nil {
		return err
	}
	_, err = tx.Exec(`REPLACE INTO documents VALUES (?1, json_set(?2, '$.points', json_array()));
		REPLACE INTO points SELECT ?1, ?3 + key, value FROM json_each(?2, '$.points') WHERE type = 'object';
		INSERT OR IGNORE INTO names SELECT ?1, kind.key, name.value, ?4 FROM json_each(?5) AS kind, json_each(kind.value) AS name`,
		seq, string(document), stored, started, asJSON(summary.names))
	return err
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
