package store

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"stride/internal/result"
)

// savedPoints gives a run's status and the messages of its points, with a + on those that are partial.
func savedPoints(db *DB, name string) string {
	run := must(must(db.Load(must(db.Find(name))[0].ID)).Run())
	text := string(run.Status)
	for _, point := range run.Points {
		text += fmt.Sprint(" ", point.Messages)
		if point.Partial {
			text += "+"
		}
	}
	return text
}

func pointOf(messages uint64) result.Point {
	return result.Point{Test: "t", Traffic: result.Traffic{Messages: messages}}
}

func TestARunThatMeasuredNothingIsTheLast(t *testing.T) {
	db := created(t, documentOf("a1", "", "n", 1))
	saver := &Saver{Path: db.path}
	run := result.New("")
	saver.Begin(run)
	if got := savedPoints(db, "last"); got != "running" {
		t.Errorf("at its start: %s", got)
	}
	run.Status = result.Failed
	if err := saver.Finish(t.Context(), run); err != nil {
		t.Fatal(err)
	}
	if got := savedPoints(db, "last"); got != "failed" {
		t.Errorf("at its end: %s", got)
	}
}

func TestACheckpointGivesWayToTheNextAndToItsPoint(t *testing.T) {
	db := created(t)
	saver := &Saver{Path: db.path}
	rec := recorderOf(saver)
	expect := func(want string) {
		t.Helper()
		if saver.pending != nil {
			<-saver.pending.done
		}
		if got := savedPoints(db, "last"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	rec.Checkpoint(pointOf(1))
	expect("running 1+")
	rec.Checkpoint(pointOf(2))
	expect("running 2+")
	rec.AddPoint(pointOf(3))
	expect("running 3")
	rec.Checkpoint(pointOf(4))
	expect("running 3 4+")
	rec.Checkpoint(pointOf(5))
	rec.AddPoint(pointOf(6))
	expect("running 3 6")
	rec.Checkpoint(pointOf(7))
	if err := saver.Finish(t.Context(), rec.Run); err != nil {
		t.Fatal(err)
	}
	expect("ok 3 6")
}

func TestACheckpointWritesTheSameRowsHoweverLongTheRun(t *testing.T) {
	saver := &Saver{Path: created(t).path}
	rec := recorderOf(saver)
	changes := func() (rows int) {
		<-saver.pending.done
		if err := saver.db.sql.QueryRow(`SELECT total_changes()`).Scan(&rows); err != nil {
			t.Fatal(err)
		}
		return rows
	}
	cost := func() int {
		rec.Checkpoint(pointOf(1))
		before := changes()
		rec.Checkpoint(pointOf(2))
		return changes() - before
	}
	early := cost()
	rec.Run.Points = make([]result.Point, 500)
	if late := cost(); late != early {
		t.Errorf("%d rows at first, and %d after 500 points", early, late)
	}
}

func TestACheckpointDoesNotWaitForALock(t *testing.T) {
	db := created(t)
	saver := &Saver{Path: db.path}
	rec := recorderOf(saver)
	must(db.sql.Exec(`BEGIN EXCLUSIVE`))
	rec.Checkpoint(pointOf(1))
	rec.Checkpoint(pointOf(2))
	must(db.sql.Exec(`COMMIT`))
	<-saver.pending.done
	if got := savedPoints(db, "last"); got != "running 1+" {
		t.Errorf("got %q", got)
	}
}

func TestAWriterWaitsForProgressButNotForAStuckLock(t *testing.T) {
	holder := created(t)
	waiter := must(Open(holder.path))
	defer waiter.Close()
	waiter.stuckAfter = 500 * time.Millisecond
	// In this mode the lock outlasts each commit.
	must(holder.sql.Exec(`PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = OFF; CREATE TABLE other (x)`))
	if err := waiter.Remove(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "keeps it locked") {
		t.Errorf("behind a stuck lock: %v", err)
	}
	done := make(chan error)
	go func() { done <- waiter.Remove(t.Context(), nil) }()
	for range 60 {
		must(holder.sql.Exec(`INSERT INTO other VALUES (1)`))
		time.Sleep(20 * time.Millisecond)
	}
	holder.Close()
	if err := <-done; err != nil {
		t.Errorf("behind a busy writer: %v", err)
	}
}

func TestRunsThatFellBehindLoseNoPoint(t *testing.T) {
	db := created(t)
	must(db.sql.Exec(`BEGIN IMMEDIATE`))
	var measured, finished sync.WaitGroup
	for range 8 {
		measured.Add(1)
		finished.Go(func() {
			saver := &Saver{Path: db.path, behind: true}
			rec := recorderOf(saver)
			rec.AddPoint(pointOf(1))
			rec.AddPoint(pointOf(2))
			measured.Done()
			if err := saver.Finish(t.Context(), rec.Run); err != nil {
				t.Error(err)
			}
		})
	}
	measured.Wait()
	must(db.sql.Exec(`COMMIT`))
	finished.Wait()
	for i := range 8 {
		if got := savedPoints(db, fmt.Sprint("last~", i)); got != "ok 1 2" {
			t.Errorf("got %q", got)
		}
	}
}

func TestARunThatCannotBeSavedGoesToAFileThatCompletesIt(t *testing.T) {
	db := created(t)
	saver := &Saver{Path: db.path}
	rec := recorderOf(saver)
	rec.AddPoint(pointOf(1))
	must(db.sql.Exec(`BEGIN IMMEDIATE`))
	saver.behind = true
	rec.AddPoint(pointOf(2))
	interrupted, interrupt := context.WithCancel(t.Context())
	interrupt()
	err := saver.Finish(interrupted, rec.Run)
	must(db.sql.Exec(`COMMIT`))
	files := must(filepath.Glob(filepath.Join(filepath.Dir(filepath.Dir(db.path)), "*", "stride-unsaved-*.json")))
	if err == nil || len(files) != 1 || !strings.Contains(err.Error(), files[0]) {
		t.Fatalf("got %v and the files %q", err, files)
	}
	documents := must(ReadFile(files[0], time.Time{}))
	added, _, firstErr := db.Import(t.Context(), documents, "")
	_, skipped, secondErr := db.Import(t.Context(), documents, "")
	if err := errors.Join(firstErr, secondErr); err != nil || len(added) != 1 || len(skipped) != 1 {
		t.Errorf("added %d, then skipped %d: %v", len(added), len(skipped), err)
	}
	if got := savedPoints(db, "last"); got != "ok 1 2" {
		t.Errorf("got %q", got)
	}
}

func TestALabelGivenToARunningRunStays(t *testing.T) {
	db := created(t)
	saver := &Saver{Path: db.path}
	rec := recorderOf(saver)
	rec.AddPoint(pointOf(1))
	err := errors.Join(db.Label(t.Context(), []string{rec.Run.ID}, "soak"), saver.Finish(t.Context(), rec.Run))
	if err != nil {
		t.Fatal(err)
	}
	if got := must(must(db.Load(must(db.Find("soak"))[0].ID)).Run()).Label; got != "soak" {
		t.Errorf("the document's label is %q", got)
	}
}
