package store

import (
	"database/sql"
	"errors"
	"fmt"

	codes "modernc.org/sqlite/lib"

	"stride/internal/result"
)

// ErrDamaged is wrapped by the error for one run that cannot be read, where the others still can.
var ErrDamaged = errors.New("is damaged")

func (db *DB) damaged(id string, cause error) error {
	return fmt.Errorf("run %s in the history %s %w: %w", id, db.path, ErrDamaged, cause)
}

// Load returns the document of the run with the given id. An unfinished run's lists are in pieces.
func (db *DB) Load(id string) (Document, error) {
	var document []byte
	var lacksPoints bool
	// Asked first, so that a run that ends meanwhile is never taken for interrupted.
	running := db.isRunning(id)
	err := db.sql.QueryRow(`SELECT json_patch(
		iif(?2 AND status = 'interrupted', json_set(document, '$.status', 'running'), document), (
			SELECT json_group_object(list, json(items)) FROM (
				SELECT list, json_group_array(json(document) ORDER BY position) AS items
					FROM pieces WHERE run = seq GROUP BY list
				UNION ALL SELECT 'points', json_group_array(json(document) ORDER BY position)
					FROM points WHERE run = seq))),
			typeof(points) = 'integer' AND
				points > (SELECT count(*) FROM points WHERE run = seq AND json_type(document) = 'object')
		FROM runs LEFT JOIN documents ON run = seq WHERE id = ?1`, id, running).Scan(&document, &lacksPoints)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return nil, db.noSuchRun(id)
	case hasCode(err, codes.SQLITE_ERROR):
		return nil, db.damaged(id, errors.New("a part of it is not JSON"))
	case hasCode(err, codes.SQLITE_CORRUPT):
		return nil, db.damaged(id, errors.New("a page of the file that holds it is corrupt"))
	case err != nil:
		return nil, db.explain(err)
	case document == nil:
		return nil, db.damaged(id, errors.New("its document is missing"))
	case lacksPoints:
		return nil, db.damaged(id, errors.New("some of its points are missing"))
	}
	return document, nil
}

// LoadRun is Load that also decodes the document, and so finds damage to what the JSON says.
func (db *DB) LoadRun(id string) (Document, *result.Run, error) {
	document, err := db.Load(id)
	if err != nil {
		return nil, nil, err
	}
	run, err := document.Run()
	if err != nil {
		return nil, nil, db.damaged(id, err)
	}
	if run.Schema != result.Schema || run.ID != id || run.Started.IsZero() {
		return nil, nil, db.damaged(id, errors.New("its document lacks its schema, id or time"))
	}
	return document, run, nil
}
