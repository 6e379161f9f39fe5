package rdma

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

// A page past the end of a file raises SIGBUS, as a huge page past a container's limit does.
func TestTouchSurvivesPagesThatTheKernelWithholds(t *testing.T) {
	page := os.Getpagesize()
	file, err := os.Create(filepath.Join(t.TempDir(), "one-page"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	if err := file.Truncate(int64(page)); err != nil {
		t.Fatal(err)
	}
	mapping, err := unix.Mmap(int(file.Fd()), 0, 2*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Munmap(mapping) }()
	if first, both := touch(mapping[:page]), touch(mapping); !first || both {
		t.Errorf("the first page is present: %t, and both: %t", first, both)
	}
}
