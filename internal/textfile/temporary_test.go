package textfile

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestTemporaryFilesOfTheKilledAreRemoved(t *testing.T) {
	dir := t.TempDir()
	live, err := CreateTemporary(dir, 0o600)
	must(t, err)
	defer func() { _ = live.Close() }()
	killed, err := CreateTemporary(dir, 0o600)
	must(t, err)
	must(t, killed.Close())

	elsewhere := filepath.Join(dir, temporaryPrefix+"another-host+A")
	longAgo := filepath.Join(dir, temporaryPrefix+"another-host+B")
	users := filepath.Join(dir, ".run.json1")
	for _, path := range []string{elsewhere, longAgo, users} {
		must(t, os.WriteFile(path, nil, 0o600))
	}
	for path, age := range map[string]int{elsewhere: 23, longAgo: 25, users: 25} {
		must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Duration(age)*time.Hour)))
	}

	swept.Clear() // as in the next process
	must(t, Replace(filepath.Join(dir, "run.json"), nil))
	stays := map[string]bool{live.Name(): true, killed.Name(): false, elsewhere: true, longAgo: false, users: true}
	for path, want := range stays {
		if _, err := os.Stat(path); (err == nil) != want {
			t.Errorf("%s: %v, but it should stay: %t", path, err, want)
		}
	}
}
