package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"stride/internal/result"
)

const (
	// pointWait is how long a run stands still for a point's save. The save itself goes on.
	pointWait = 10 * time.Second
	// behindWait takes its place until a save is in time again, so that a stuck lock holds a run up only once.
	behindWait = 100 * time.Millisecond
	// interruptedWait is how long the last save waits for a lock once the user has asked to stop.
	interruptedWait = 2 * time.Second
)

// Saver is a result.Watcher that saves a run as it grows. Until Finish the run is stored as
// interrupted, in case the process dies, and reads as running. A failure never stops the run: what
// could not be saved goes with the next save, and Finish reports what remains.
//
// A save is encoded by the caller, so that it shares nothing with the run, and is written by a
// goroutine of its own. Only one is under way at a time, and db is its alone until it is done.
type Saver struct {
	result.Ignore
	// Path is the database, or empty for the default one.
	Path string

	// location is Path, or the default that stands for it.
	location string
	db       *DB
	saved    savedSoFar
	pending  *pendingSave
	// behind is set while the latest save that the run waited for took too long.
	behind bool
	// running holds the lock that tells readers that the run is under way.
	running *os.File
}

type pendingSave struct {
	// covers is what is saved once this has succeeded.
	covers savedSoFar
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

// ErrNoHistory is wrapped by Finish's error where no file was named and the default one cannot be
// made, as in a container with a read-only home. Such a host keeps no runs, so none is missed.
var ErrNoHistory = errors.New("no history can be made here")

// errRemoved tells that the run was deleted from the history while it ran.
var errRemoved = errors.New("the run was removed")

// Begin saves a run that has measured nothing yet, so that it is the last however it ends.
func (s *Saver) Begin(run *result.Run) { s.saveNow(run) }

// PointEnded saves what the run has gained, so that a point costs the same however many came before.
func (s *Saver) PointEnded(run *result.Run, _ *result.Point) { s.saveNow(run) }

// Checkpoint saves the running points after the ended ones. It never waits: while an earlier save
// is still under way, it leaves them to the next checkpoint.
func (s *Saver) Checkpoint(run *result.Run, soFar []result.Point) {
	if s.pending != nil {
		select {
		case <-s.pending.done:
			_ = s.collect() // this save makes up for it
		default:
			return
		}
	}
	s.start(run, soFar)
}

// saveNow lets an earlier save end, starts one of its own and waits for that too, all within one
// timeout. It starts over if the run was removed from the history meanwhile.
func (s *Saver) saveNow(run *result.Run) {
	wait := pointWait
	if s.behind {
		wait = behindWait
	}
	timeout := time.After(wait)
	s.behind = true
	started := false
	for {
		if s.pending != nil {
			select {
			case <-s.pending.done:
			case <-timeout:
				return
			}
			err := s.collect()
			if started && !errors.Is(err, errRemoved) {
				s.behind = false
				return
			}
		}
		s.start(run, nil)
		started = true
	}
}

func (s *Saver) start(run *result.Run, soFar []result.Point) {
	ctx, cancel := context.WithCancel(context.Background())
	save := &pendingSave{covers: savedWhole(run), cancel: cancel, done: make(chan struct{})}
	s.pending = save
	change := s.saved.growth(run.Unfinished(), soFar)
	id := run.ID
	go func() {
		defer close(save.done)
		save.err = s.write(ctx, id, change)
	}()
}

// collect ends the pending save's wait for a lock, and takes note of how it went.
func (s *Saver) collect() error {
	save := s.pending
	s.pending = nil
	save.cancel()
	<-save.done
	switch {
	case save.err == nil:
		s.saved = save.covers
	case errors.Is(save.err, errRemoved):
		s.saved = savedSoFar{}
	}
	return save.err
}

// Finish saves the final document, and closes the database. Where the history cannot take the
// run, Finish writes it to a file, which the error names.
func (s *Saver) Finish(ctx context.Context, run *result.Run) error {
	if s.pending != nil {
		_ = s.collect() // all of the run is written again, since points may have been amended after they ended
	}
	defer func() { _ = s.running.Close() }() // nil where no lock could be had
	document, summary, err := encode(run)
	if err != nil {
		return fmt.Errorf("the run was not saved: %w", err)
	}
	waiting, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	stopWatching := context.AfterFunc(ctx, func() { time.AfterFunc(interruptedWait, giveUp) })
	defer stopWatching()
	err = s.write(waiting, run.ID, func(w *writer) { w.putWhole(document, summary) })
	if s.db != nil {
		s.db.Close()
	}
	if err == nil {
		return nil
	}
	_, statErr := os.Stat(s.location)
	if s.Path == "" && statErr != nil {
		return fmt.Errorf("the run was not saved, since %w: %w", ErrNoHistory, err)
	}
	loss := "the run was not saved"
	if s.saved.points > 0 {
		loss = fmt.Sprintf("the run was saved only up to point %d of %d", s.saved.points, len(run.Points))
	}
	return fmt.Errorf("%s: %w\n%s", loss, err, s.saveToFile(run.ID, document))
}

// saveToFile writes a run beside the history, or else among the temporary files, and says what to do next.
func (s *Saver) saveToFile(id string, document Document) string {
	var err error
	for _, folder := range []string{filepath.Dir(s.location), os.TempDir()} {
		var path string
		path, err = writeNewFile(folder, "stride-unsaved-"+id+"-*.json", document)
		if err == nil {
			return fmt.Sprintf("All of it is in %s, which stride history import adds. "+
				"Use --db FILE for another history, or --no-save for none.", path)
		}
	}
	return fmt.Sprintf("Nor could a file take it: %v", err)
}

func writeNewFile(folder, pattern string, content []byte) (string, error) {
	file, err := os.CreateTemp(folder, pattern)
	if err != nil {
		return "", err
	}
	_, err = file.Write(content)
	err = errors.Join(err, file.Close())
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return file.Name(), err
}

func (s *Saver) write(ctx context.Context, id string, change func(*writer)) error {
	if s.db == nil {
		if err := s.open(ctx); err != nil {
			return err
		}
		s.running = s.db.markRunning(id)
	}
	return s.db.write(ctx, change)
}

func (s *Saver) open(ctx context.Context) (err error) {
	s.location = s.Path
	if s.Path == "" {
		s.location, err = DefaultPath()
		if err != nil {
			return err
		}
	}
	s.db, err = Create(ctx, s.location)
	return err
}

func encode(run *result.Run) (Document, Summary, error) {
	document, err := json.Marshal(run)
	if err != nil {
		return nil, Summary{}, err
	}
	summary, err := Document(document).Summary()
	return document, summary, err
}
