package textfile

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// DataDir is stride's folder for what it records, such as the history. It may not exist yet.
func DataDir() (string, error) { return xdgDir("XDG_DATA_HOME", ".local/share") }

// ConfigDir is stride's folder for what users keep and edit, such as suites. It may not exist yet.
func ConfigDir() (string, error) { return xdgDir("XDG_CONFIG_HOME", ".config") }

func xdgDir(variable, underHome string) (string, error) {
	// The XDG specification has a relative path ignored.
	if base := os.Getenv(variable); filepath.IsAbs(base) {
		return filepath.Join(base, "stride"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w; set it or $%s", err, variable)
	}
	return filepath.Join(home, underHome, "stride"), nil
}

// LockFolder makes a private folder if there is none, and waits until no other stride is changing
// its files. Where the file system has no locks it does not wait, and Replace still tears no file.
func LockFolder(path string) (unlock func(), err error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	folder, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	_ = unix.Flock(int(folder.Fd()), unix.LOCK_EX)
	return func() { _ = folder.Close() }, nil
}
