package textfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestReplaceFollowsLinksAndKeepsTheOldFileOnFailure(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "file")
	link := filepath.Join(dir, "link")
	must(t, os.WriteFile(file, []byte("first"), 0o600))
	must(t, os.Symlink(file, link))
	must(t, CheckWritable(link))
	must(t, Replace(link, []byte("second")))
	err := ReplaceWith(link, func(w io.Writer) error {
		_, _ = w.Write(make([]byte, 1<<16))
		return io.ErrUnexpectedEOF
	})
	content, _ := os.ReadFile(file)
	info, _ := os.Stat(file)
	entries, _ := os.ReadDir(dir)
	if !errors.Is(err, io.ErrUnexpectedEOF) || string(content) != "second" || info.Mode().Perm() != 0o600 ||
		len(entries) != 2 {
		t.Errorf("got %v, content %q, mode %v, files %v", err, content, info.Mode(), entries)
	}
}

func TestCheckWritable(t *testing.T) {
	dir := t.TempDir()
	for _, path := range []string{"", dir, filepath.Join(dir, "missing", "file"), filepath.Join(dir, "folder") + "/"} {
		if CheckWritable(path) == nil {
			t.Errorf("%q passed", path)
		}
	}
	must(t, CheckWritable(os.DevNull))
}
