// Package store keeps the history of runs in SQLite. docs/history.md describes the schema.
//
// Commands that measure write to it through a Saver, as their run grows. Commands that list, show and
// compare runs read it through a DB, and read results and perftest logs from files through ReadFile.
//
// The database uses a rollback journal, not WAL: on clusters, home folders are shared between
// hosts, and WAL's shared memory is not.
package store

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"stride/internal/textfile"
)

const (
	// SchemaVersion is the newest format of the database that this release reads.
	SchemaVersion = 1
	applicationID = 0x53545244 // "STRD"
)

// ErrRefused is wrapped by the error for a file that is not a history which this release knows.
var ErrRefused = errors.New("left untouched; name another file with --db")

//go:embed schema.sql
var schema string

// DB is an open history. It is not safe for concurrent use, but many processes may share its file.
type DB struct {
	sql  *sql.DB
	path string
	// stuckAfter is how long to wait for a lock whose holder changes nothing.
	stuckAfter time.Duration
}

// DefaultPath is the history's place in the XDG data folder.
func DefaultPath() (string, error) {
	dir, err := textfile.DataDir()
	return filepath.Join(dir, "history.db"), err
}

// Create opens the history at path, and first makes it if there is none.
func Create(ctx context.Context, path string) (*DB, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, fmt.Errorf("history %s: %w", path, err)
	}
	db, empty, err := connect(ctx, path, "rwc")
	if err != nil || !empty {
		return db, err
	}
	return db.withSchema(ctx)
}

// Open opens the history at path without making one. Where there is none, it is empty.
func Open(path string) (*DB, error) {
	ctx := context.Background()
	if _, err := os.Stat(path); !os.IsNotExist(err) {
		db, empty, err := connect(ctx, path, "rw")
		if err != nil || !empty {
			return db, err
		}
		db.Close()
	}
	db, _, err := connect(ctx, path, "memory")
	if err != nil {
		return nil, err
	}
	return db.withSchema(ctx)
}

func connect(ctx context.Context, path, mode string) (db *DB, empty bool, err error) {
	path, err = filepath.Abs(path)
	if err != nil {
		return nil, false, err
	}
	parameters := url.Values{
		"mode":    {mode},
		"_txlock": {"immediate"},
		"_pragma": {"foreign_keys(1)", "temp_store(memory)"},
	}
	address := url.URL{Scheme: "file", Path: path, RawQuery: parameters.Encode()}
	db = &DB{path: path, stuckAfter: stuckAfter}
	db.sql, err = sql.Open("sqlite", address.String())
	if err != nil {
		return nil, false, db.explain(err)
	}
	db.sql.SetMaxOpenConns(1) // the busy timeout, and a database in memory, belong to one connection
	err = db.whenFree(ctx, func() (err error) {
		empty, err = checkVersion(db.sql.QueryRow)
		return err
	})
	if err != nil {
		db.Close()
		return nil, false, db.explain(err)
	}
	return db, empty, nil
}

// checkVersion refuses a database that this release must not touch.
func checkVersion(queryRow func(string, ...any) *sql.Row) (empty bool, err error) {
	var application, version, tables int
	err = queryRow(`SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_application_id, pragma_user_version`).Scan(&application, &version, &tables)
	switch {
	case err != nil:
		return false, err
	case application == 0 && version == 0 && tables == 0:
		return true, nil
	case application != applicationID:
		return false, fmt.Errorf("it is another program's database, so it was %w", ErrRefused)
	case version > SchemaVersion:
		return false, fmt.Errorf("a newer stride wrote it (schema %d, and this one knows %d), so it was %w",
			version, SchemaVersion, ErrRefused)
	}
	return false, nil
}

// withSchema makes the tables of an empty database. It closes db if it fails.
func (db *DB) withSchema(ctx context.Context) (*DB, error) {
	stamp := fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d", applicationID, SchemaVersion)
	err := db.write(ctx, func(w *writer) {
		var empty bool
		empty, w.err = checkVersion(w.tx.QueryRow) // another process may have been first
		if empty {
			_, w.err = w.tx.Exec(schema + stamp)
		}
	})
	if err != nil {
		db.Close()
		return nil, err
	}
	return db, nil
}

// Close releases the file. Every change is on disk before that.
func (db *DB) Close() { _ = db.sql.Close() }

var causes = map[int]string{
	codes.SQLITE_BUSY:         "another process keeps it locked",
	codes.SQLITE_CANTOPEN:     "it cannot be opened; check its folder's permissions and free space",
	codes.SQLITE_CORRUPT:      "it is damaged; move it aside, and sqlite3's .recover may save its runs",
	codes.SQLITE_FULL:         "the disk is full",
	codes.SQLITE_IOERR_LOCK:   noLocks,
	codes.SQLITE_IOERR_RDLOCK: noLocks,
	codes.SQLITE_IOERR_WRITE:  "a write failed; check the disk and your quota",
	codes.SQLITE_READONLY:     "it or its folder is read-only",
}

const noLocks = "its file system has no locks; name a file on a local disk with --db"

// explain names the file, and puts SQLite's common failures in a user's terms.
func (db *DB) explain(err error) error {
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		if failure.Code() == codes.SQLITE_NOTADB {
			return fmt.Errorf("history %s: it is not a database, so it was %w", db.path, ErrRefused)
		}
		for _, code := range []int{failure.Code(), failure.Code() & primaryCode} {
			if cause, known := causes[code]; known {
				return fmt.Errorf("history %s: %s", db.path, cause)
			}
		}
	}
	return fmt.Errorf("history %s: %w", db.path, err)
}
