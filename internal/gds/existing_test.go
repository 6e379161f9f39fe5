package gds

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"stride/internal/host"
	"stride/internal/spec"
)

// dataSet makes the working folder one with every kind of file. odd holds two I/Os of 64K, and sparse one.
func dataSet(t *testing.T) (odd []byte) {
	t.Helper()
	t.Chdir(t.TempDir())
	odd = make([]byte, 150_001)
	_, _ = rand.Read(odd)
	err := errors.Join(
		os.Mkdir("sub", 0o700), os.WriteFile("odd", odd, 0o400), os.WriteFile("empty", nil, 0o600),
		os.WriteFile("tiny", odd[:9000], 0o600), os.Symlink("../odd", "sub/again"), os.Symlink("..", "sub/up"),
		os.Symlink("nowhere", "dangling"), unix.Mkfifo("pipe", 0o600),
	)
	sparse, createErr := os.Create("sub/sparse")
	if err = errors.Join(err, createErr); err != nil {
		t.Fatal(err)
	}
	overwrite(t, sparse, odd[:64<<10], 4<<20)
	if err := errors.Join(sparse.Truncate(8<<20), sparse.Close()); err != nil {
		t.Fatal(err)
	}
	return odd
}

func TestExistingFilesAreOnlyRead(t *testing.T) {
	odd := dataSet(t)
	before, _ := os.Stat("odd")
	b := benchOf(t, "existing=true verify=true size=4K,64K threads=2", ".")
	if got := fmt.Sprint(b.workers[0].share, b.workers[1].share); b.Layout.Files != 2 || b.Layout.Bytes != 192<<10 ||
		got != "[{./odd 0 65536}] [{./odd 65536 65536} {./sub/sparse 4194304 65536}]" {
		t.Errorf("got %s of %+v", got, b.Layout)
	}
	wantFault(t, errors.New(fmt.Sprint(b.Layout.Findings)), "./empty is empty", "./tiny is smaller than one I/O of 64K",
		"./pipe is not a regular file", "./dangling is unreadable", "./sub/up is a link to a folder",
		"./sub/again is another name", "./sub/sparse is sparse")
	for _, size := range b.Spec.Sizes() {
		if last, err := measure(t, b, size, 40); err != nil || last.Messages[0] != 80 {
			t.Errorf("got %+v, %v", last, err)
		}
	}
	for _, s := range b.workers[1].spans {
		flags, _ := unix.FcntlInt(uintptr(s.fd), unix.F_GETFL, 0)
		if flags&(unix.O_ACCMODE|unix.O_DIRECT) != unix.O_DIRECT {
			t.Errorf("%s has the flags %#x", s.name, flags)
		}
	}
	after, _ := os.Stat("odd")
	if content, _ := os.ReadFile("odd"); !bytes.Equal(content, odd) || !after.ModTime().Equal(before.ModTime()) {
		t.Error("the file has changed")
	}
	// An ordinary read that gives other bytes.
	first := b.workers[0].spans[0]
	first.plain = b.workers[1].spans[1].plain
	_, err := measure(t, b, 4<<10, 16)
	wantFault(t, err, "of ./odd: a wrong byte")
}

func TestTargetsThatAreRefused(t *testing.T) {
	dataSet(t)
	for _, c := range []struct {
		options string
		targets []string
		want    string
	}{
		{"write=true", []string{"sub/again"}, "never writes to"},
		{"size=64K", []string{"odd", "sub"}, "add --existing"},
		{"size=64K", []string{"tiny", "empty"}, "use a --size of at most 8K"},
		{"size=1M", []string{"sub/sparse"}, "sparse, with no 1M of data"},
		{"size=4K", []string{"pipe"}, "neither a folder nor a regular file"},
		{"size=4K", []string{"dangling"}, "a link to nowhere"},
		{"size=4K", []string{"sub", "./sub/"}, "named twice"},
	} {
		_, err := Open(t.Context(), jobOf(t, c.options, c.targets...), host.System{}, 0, 1)
		wantFault(t, err, c.want)
		if _, isMistake := errors.AsType[*spec.Error](err); !isMistake {
			t.Errorf("%v is not the user's mistake", err)
		}
	}
}

func TestClientsDivideTheData(t *testing.T) {
	dataSet(t)
	// 36 units of 4K among 3 clients of 2 threads; and 2 units of 64K, which they must share.
	for options, want := range map[string]string{
		"size=4K": "[{odd 98304 24576}] [{odd 122880 24576}]", "size=64K": "[{odd 65536 65536}] [{odd 65536 65536}]",
	} {
		b, err := Open(t.Context(), jobOf(t, "threads=2 "+options, "odd"), host.System{}, 2, 3)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(b.workers[0].share, b.workers[1].share); got != want {
			t.Errorf("%s: got %s", options, got)
		}
	}
}
