package store

import (
	"database/sql"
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
	saved  savedSoFar
	failed bool
}

// PointEnded saves what the run has gained, so that a point costs the same however many came before.
// The run stands as interrupted until Finish, in case the process dies.
func (s *Saver) PointEnded(run *result.Run, _ *result.Point) {
	if s.failed = s.write(retryWait, func(w *writer) { s.grow(w, run.Unfinished()) }) != nil; !s.failed {
		s.saved = savedWhole(run)
	}
}

func (s *Saver) grow(w *writer, run *result.Run) {
	var known bool
	if w.query(&known, `SELECT EXISTS (SELECT 1 FROM runs WHERE id = ?)`, run.ID); !known {
		s.saved = savedSoFar{} // it may have been removed since the last point
	}
	news := s.saved.newsIn(run)
	document, summary := w.encode(&news.part)
	summary.Tests, summary.Hosts, summary.Devices = namesIn(run)
	summary.Points = len(run.Points)
	seq := w.put(document, summary, s.saved.points)
	if news.thinned {
		w.query(nil, `DELETE FROM pieces WHERE run = ? AND list = 'flows'`, seq)
	}
	for _, item := range news.items {
		w.query(nil, `REPLACE INTO pieces VALUES (?, ?, ?, ?)`, seq, item.list, item.position, string(w.marshal(item.value)))
	}
}

func namesIn(run *result.Run) (tests, hosts, devices []string) {
	tests, hosts, devices = make([]string, len(run.Tests)), make([]string, len(run.Hosts)), []string{}
	for i := range run.Tests {
		tests[i] = run.Tests[i].Name
	}
	for i := range run.Hosts {
		hosts[i] = run.Hosts[i].Name
		for _, device := range run.Hosts[i].Devices {
			devices = append(devices, device.Name)
		}
	}
	return tests, hosts, distinct(devices)
}

// Finish saves the final document, and closes the database. A run that tried no test is not saved.
func (s *Saver) Finish(run *result.Run) error {
	if len(run.Tests) == 0 && len(run.Points) == 0 {
		return nil
	}
	// All of it is written again, since points may have been amended after they ended.
	err := s.write(lastWait, func(w *writer) {
		document, summary := w.encode(run)
		w.query(nil, `DELETE FROM pieces WHERE run = ?`, w.put(document, summary, 0))
	})
	if s.db != nil {
		s.db.Close()
	}
	switch {
	case err == nil:
		return nil
	case s.saved.points > 0:
		return fmt.Errorf("the run was saved only up to point %d of %d: %w", s.saved.points, len(run.Points), err)
	}
	return fmt.Errorf("the run was not saved: %w", err)
}

func (s *Saver) write(waitAfterFailure time.Duration, change func(*writer)) error {
	wait := lockWait
	if s.failed {
		wait = waitAfterFailure
	}
	if err := s.open(wait); err != nil {
		return err
	}
	return s.db.write(func(tx *sql.Tx) error {
		w := writer{tx: tx}
		change(&w)
		return w.err
	})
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
