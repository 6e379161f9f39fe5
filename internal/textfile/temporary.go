package textfile

import (
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A temporary file is locked for as long as its maker has it open. One that is not locked was left
// by a process that was killed, and the next to make one in that folder removes it.

const (
	temporaryPrefix = ".stride-tmp-"
	// abandonedAfter stands in for the lock on another host's file: a shared file system may keep
	// each host's locks to itself.
	abandonedAfter = 24 * time.Hour
)

// swept holds the folders that this process has tidied. Once is enough, and a folder may be large.
var swept sync.Map

// CreateTemporary makes a file in folder. The caller renames or removes it before closing it.
func CreateTemporary(folder string, mode fs.FileMode) (*os.File, error) {
	host, _ := os.Hostname() // without it, every file counts as this host's
	ours := temporaryPrefix + host + "+"
	if _, done := swept.LoadOrStore(folder, true); !done {
		removeAbandoned(folder, ours)
	}
	for {
		file, err := os.OpenFile(filepath.Join(folder, ours+rand.Text()), os.O_RDWR|os.O_CREATE|os.O_EXCL, mode)
		if err != nil {
			return nil, err
		}
		// Where there are no locks nobody else gets one either, and the file is left alone.
		_ = unix.Flock(int(file.Fd()), unix.LOCK_EX)
		_, err = os.Stat(file.Name())
		if sweptBeforeTheLock := os.IsNotExist(err); !sweptBeforeTheLock {
			return file, nil
		}
		_ = file.Close()
	}
}

func removeAbandoned(folder, ours string) {
	entries, _ := os.ReadDir(folder) // what cannot be listed cannot be tidied
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), temporaryPrefix) || !entry.Type().IsRegular() {
			continue
		}
		info, err := entry.Info()
		if err == nil && (strings.HasPrefix(entry.Name(), ours) || time.Since(info.ModTime()) > abandonedAfter) {
			removeUnlessLocked(filepath.Join(folder, entry.Name()))
		}
	}
}

func removeUnlessLocked(path string) {
	// NFS locks only a file that is open for writing.
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_NOFOLLOW, 0)
	if err != nil {
		return
	}
	defer func() { _ = file.Close() }()
	if unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
		_ = os.Remove(path)
	}
}
