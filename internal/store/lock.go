package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"time"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

const (
	// stuckAfter is how long another process may keep the history locked without changing it.
	stuckAfter = 30 * time.Second
	// longestWait ends a wait behind processes that do keep changing it.
	longestWait = 10 * time.Minute

	// SQLite's own wait backs off to ten tries a second, and then loses to every writer that has
	// just arrived. So it is started over after lockTry, before it slows down.
	lockTry = 8 * time.Millisecond
	// commitWait is how long a commit holds new readers off while it waits for those under way.
	commitWait = 2 * time.Second
	// readWait is how long a query waits for a commit.
	readWait = stuckAfter
)

// whenFree repeats an attempt for as long as it finds the history locked by processes that get
// on with their work. It makes one attempt even if ctx has ended.
func (db *DB) whenFree(ctx context.Context, attempt func() error) error {
	defer setBusyTimeout(db.sql.Exec, readWait)
	began := time.Now()
	lastProgress := began
	modified := db.modified()
	for {
		setBusyTimeout(db.sql.Exec, lockTry)
		err := attempt()
		if !hasCode(err, codes.SQLITE_BUSY) {
			return err
		}
		if now := db.modified(); !now.Equal(modified) {
			lastProgress = time.Now()
			modified = now
		}
		stuck := time.Since(lastProgress) > db.stuckAfter
		if stuck || ctx.Err() != nil || time.Since(began) > longestWait {
			return err
		}
		time.Sleep(time.Millisecond) // SQLite does not wait where that could deadlock
	}
}

// modified is zero where the file cannot be seen.
func (db *DB) modified() time.Time {
	info, err := os.Stat(db.path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

func setBusyTimeout(exec func(string, ...any) (sql.Result, error), wait time.Duration) {
	_, _ = exec(fmt.Sprintf("PRAGMA busy_timeout = %d", wait.Milliseconds())) // touches no file
}

// primaryCode masks the detail off one of SQLite's extended result codes.
const primaryCode = 0xff

func hasCode(err error, code int) bool {
	failure, ok := errors.AsType[*sqlite.Error](err)
	return ok && failure.Code()&primaryCode == code
}

// write makes all of a change or none of it. It may call change more than once.
func (db *DB) write(ctx context.Context, change func(*writer)) error {
	return db.explain(db.whenFree(ctx, func() error {
		tx, err := db.sql.Begin()
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		setBusyTimeout(tx.Exec, commitWait)
		w := writer{tx: tx}
		change(&w)
		w.markAhead()
		if w.err != nil {
			return w.err
		}
		return tx.Commit()
	}))
}
