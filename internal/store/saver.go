package store

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"time"

	"stride/internal/result"
)

// These replace lockWait after a failure, so that a stuck lock holds a run up only once.
const (
	retryWait = 100 * time.Millisecond
	lastWait  = time.Second
)

// Saver is a result.Watcher that saves each point as it finishes. A failure never stops the run:
// what could not be saved is tried again with the next point, and Finish reports what remains.
type Saver struct {
	result.Ignore
	// Path is the database, or empty for the default one.
	Path string

	db     *DB
	stored int // points
	failed bool
}

// PointEnded saves the run so far. It stands as interrupted until Finish, in case the process dies.
func (s *Saver) PointEnded(run *result.Run, _ *result.Point) {
	unfinished := *run
	unfinished.Status = result.Interrupted
	if unfinished.Verdict == result.Pass {
		unfinished.Verdict = result.Inconclusive
	}
	s.failed = s.save(unfinished, retryWait) != nil
}

// Finish saves the final document, and closes the database. A run that tried no test is not saved.
func (s *Saver) Finish(run *result.Run) error {
	if len(run.Tests) == 0 && len(run.Points) == 0 {
		return nil
	}
	// Points may have been amended since they ended.
	stored := s.stored
	s.stored = 0
	err := s.save(*run, lastWait)
	if s.db != nil {
		s.db.Close()
	}
	switch {
	case err == nil:
		return nil
	case stored > 0:
		return fmt.Errorf("the run was saved only up to point %d of %d: %w", stored, len(run.Points), err)
	}
	return fmt.Errorf("the run was not saved: %w", err)
}

func (s *Saver) save(run result.Run, waitAfterFailure time.Duration) error {
	wait := lockWait
	if s.failed {
		wait = waitAfterFailure
	}
	if err := s.open(wait); err != nil {
		return err
	}
	err := s.db.write(func(tx *sql.Tx) error {
		// The run may have been removed since the last point.
		var stored int
		if err := tx.QueryRow(`SELECT min(?, coalesce(max(points), 0)) FROM runs WHERE id = ?`, s.stored, run.ID).Scan(&stored); err != nil {
			return err
		}
		rest := run
		rest.Points = run.Points[stored:]
		document, err := json.Marshal(&rest)
		if err != nil {
			return err
		}
		summary, err := Document(document).Summary()
		if err != nil {
			return err
		}
		w := writer{tx: tx}
		w.put(document, summary, stored)
		return w.err
	})
	if err == nil {
		s.stored = len(run.Points)
	}
	return err
}

func (s *Saver) open(wait time.Duration) (err error) {
	if s.db != nil {
		s.db.wait = wait
		return nil
	}
	path := s.Path
	if path == "" {
		if path, err = DefaultPath(); err != nil {
			return err
		}
	}
	db, err := create(path, wait)
	if err == nil {
		s.db = db
	}
	return err
}
