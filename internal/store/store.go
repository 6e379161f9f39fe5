// Package store keeps the history of runs in SQLite. docs/history.md describes the schema.
//
// The database uses a rollback journal, not WAL: on clusters, home folders are shared between
// hosts, and WAL's shared memory is not.
package store

import (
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
	// lockWait is how long to wait for other readers and writers.
	lockWait = 10 * time.Second
)

// ErrRefused is wrapped by the error for a file that is not a history which this release knows.
var ErrRefused = errors.New("left untouched; name another file with --db")

//go:embed schema.sql
var schema string

// DB is an open history. It is not safe for concurrent use, but many processes may share its file.
type DB struct {
	sql  *sql.DB
	path string
	wait time.Duration
}

// DefaultPath is the history's place in the XDG data folder.
func DefaultPath() (string, error) {
	dir, err := textfile.DataDir()
	return filepath.Join(dir, "history.db"), err
}

// Create opens the history at path, and first makes it if there is none.
func Create(path string) (*DB, error) { return create(path, lockWait) }

func create(path string, wait time.Duration) (*DB, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, fmt.Errorf("history %s: %w", path, err)
	}
	db, empty, err := connect(path, "rwc", wait)
	if err == nil && empty {
		err = db.createSchema()
	}
	return db, err
}

// Open opens the history at path without making one. Where there is none, it is empty.
func Open(path string) (*DB, error) {
	if _, err := os.Stat(path); !os.IsNotExist(err) {
		db, empty, err := connect(path, "rw", lockWait)
		if err != nil || !empty {
			return db, err
		}
		db.Close()
	}
	db, _, err := connect(path, "memory", lockWait)
	if err == nil {
		err = db.createSchema()
	}
	return db, err
}

func connect(path, mode string, wait time.Duration) (db *DB, empty bool, err error) {
	if path, err = filepath.Abs(path); err != nil {
		return nil, false, err
	}
	address := url.URL{Scheme: "file", Path: path, RawQuery: url.Values{
		"mode": {mode}, "_txlock": {"immediate"},
		"_pragma": {fmt.Sprintf("busy_timeout(%d)", wait.Milliseconds()), "foreign_keys(1)", "temp_store(memory)"},
	}.Encode()}
	db = &DB{path: path, wait: wait}
	if db.sql, err = sql.Open("sqlite", address.String()); err != nil {
		return nil, false, db.explain(err)
	}
	db.sql.SetMaxOpenConns(1)
	if empty, err = checkVersion(db.sql.QueryRow); err != nil {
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

// createSchema closes db if it fails.
func (db *DB) createSchema() error {
	err := db.write(func(tx *sql.Tx) error {
		// Another process may have been first.
		if empty, err := checkVersion(tx.QueryRow); !empty {
			return err
		}
		_, err := tx.Exec(fmt.Sprintf("%s PRAGMA application_id = %d; PRAGMA user_version = %d", schema, applicationID, SchemaVersion))
		return err
	})
	if err != nil {
		db.Close()
	}
	return err
}

// Close releases the file. Every change is on disk before that.
func (db *DB) Close() { _ = db.sql.Close() }

// write makes all of a change or none of it.
func (db *DB) write(change func(*sql.Tx) error) error {
	tx, err := db.begin()
	if err != nil {
		return db.explain(err)
	}
	defer func() { _ = tx.Rollback() }()
	if err := change(tx); err != nil {
		return db.explain(err)
	}
	return db.explain(tx.Commit())
}

// begin takes the write lock. SQLite's own wait backs off to ten tries a second, and then loses to
// every writer that has just arrived, so this starts it over before it slows down.
func (db *DB) begin() (*sql.Tx, error) {
	const briefly = 8 * time.Millisecond
	setWait := func(exec func(string, ...any) (sql.Result, error), wait time.Duration) {
		_, _ = exec(fmt.Sprintf("PRAGMA busy_timeout = %d", wait.Milliseconds())) // touches no file
	}
	setWait(db.sql.Exec, briefly)
	for deadline := time.Now().Add(db.wait); ; {
		tx, err := db.sql.Begin()
		if err == nil {
			setWait(tx.Exec, db.wait)
			return tx, nil
		}
		if failure, ok := errors.AsType[*sqlite.Error](err); !ok || failure.Code() != codes.SQLITE_BUSY || time.Now().After(deadline) {
			setWait(db.sql.Exec, db.wait)
			return nil, err
		}
	}
}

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
		const primary = 0xff
		for _, code := range []int{failure.Code(), failure.Code() & primary} {
			if cause, known := causes[code]; known {
				return fmt.Errorf("history %s: %s", db.path, cause)
			}
		}
	}
	return fmt.Errorf("history %s: %w", db.path, err)
}
