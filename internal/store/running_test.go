package store

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"stride/internal/result"
)

func TestARunIsRunningOnlyWhileItsLockIsHeld(t *testing.T) {
	db := created(t)
	link := filepath.Join(t.TempDir(), "link.db")
	if err := os.Symlink(db.path, link); err != nil {
		t.Fatal(err)
	}
	dead := &Saver{Path: db.path}
	live := &Saver{Path: link}
	deadRun := result.New("dead")
	liveRun := result.New("live")
	dead.Begin(deadRun)
	live.Begin(liveRun)
	_ = dead.running.Close() // as the kernel does for a process that is killed

	expect := func(label string, want result.Status) {
		t.Helper()
		found, err := db.Find(label)
		if err != nil {
			t.Fatal(err)
		}
		_, run, err := db.LoadRun(found[0].ID)
		if err != nil || found[0].Status != want || run.Status != want {
			t.Errorf("%s is listed as %s and loads as %+v (%v), want %s", label, found[0].Status, run, err, want)
		}
	}
	expect("dead", result.Interrupted)
	expect("live", result.Running)

	document, err := db.Load(liveRun.ID)
	path := filepath.Join(t.TempDir(), "copy.json")
	if err != nil || os.WriteFile(path, document, 0o600) != nil {
		t.Fatal(err)
	}
	copies, err := ReadFile(path, time.Time{})
	if err != nil {
		t.Fatal(err)
	}
	if summary, _ := copies[0].Summary(); summary.Status != result.Interrupted {
		t.Errorf("a copy of a run under way reads as %s", summary.Status)
	}

	liveRun.Status = result.Interrupted
	if err := live.Finish(t.Context(), liveRun); err != nil {
		t.Fatal(err)
	}
	expect("live", result.Interrupted)
}
