package store

import (
	"encoding/json"
	"hash/fnv"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"stride/internal/result"
)

// A run under way is stored as interrupted, which is what it is if its process dies. While the
// process lives it locks one byte of an empty file beside the history, and readers that find the
// lock call the run running. The kernel drops the lock however the process ends, and a shared file
// system shows it to other hosts as it does SQLite's own. So no clock or process id is compared.

// runningFile is apart from the database, since closing any descriptor of that drops SQLite's locks.
func (db *DB) runningFile() string {
	path, err := filepath.EvalSymlinks(db.path)
	if err != nil {
		path = db.path
	}
	return path + "-running"
}

// runLock is a lock of the given type on a run's byte.
func runLock(id string, lockType int16) *unix.Flock_t {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(id)) // never fails
	const offsetBits = 62         // the lock must end within a signed 64-bit offset
	return &unix.Flock_t{Type: lockType, Start: int64(hash.Sum64() >> (64 - offsetBits)), Len: 1}
}

// markRunning shows the run as running until the file is closed. It returns nil where no mark can
// be made, and the run then reads as interrupted.
func (db *DB) markRunning(id string) *os.File {
	// A read lock needs no right to write, so users who share a history can share this file.
	file, err := os.OpenFile(db.runningFile(), os.O_RDONLY|os.O_CREATE|unix.O_NONBLOCK, 0o644)
	if err != nil {
		return nil
	}
	if unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, runLock(id, unix.F_RDLCK)) != nil {
		_ = file.Close()
		return nil
	}
	return file
}

func (db *DB) isRunning(id string) bool {
	file, err := os.OpenFile(db.runningFile(), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	probe := runLock(id, unix.F_WRLCK)
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, probe) == nil && probe.Type != unix.F_UNLCK
}

// noteRunning corrects the status of the listed runs that are under way.
func (db *DB) noteRunning(runs []Summary) {
	for i := range runs {
		if runs[i].Status == result.Interrupted && db.isRunning(runs[i].ID) {
			runs[i].Status = result.Running
		}
	}
}

// asInterrupted is for a copy that was taken of a run under way, and will never get further.
func (d Document) asInterrupted() (Document, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(d, &fields); err != nil {
		return nil, err
	}
	fields["status"] = json.RawMessage(`"` + result.Interrupted + `"`)
	return json.Marshal(fields)
}
