package gds

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"stride/internal/spec"
)

// threadCounts is the kernel's count of the calling thread's I/O.
const threadCounts = "/proc/thread-self/io"

// cacheWatch tells whether the host's memory served a worker's window, as it does where a file
// system takes O_DIRECT and ignores it.
type cacheWatch struct {
	*worker
	before  uint64
	counted bool
}

// watchCache and served must be called on the one thread that does the I/O between them.
func (w *worker) watchCache() cacheWatch {
	before, counted := ioCount(threadCounts, "read_bytes")
	return cacheWatch{w, before, counted}
}

// served takes the last of so many requests.
func (c cacheWatch) served(last request, requests uint64) bool {
	switch {
	case requests == 0:
		return false
	case inMemory(last.fd):
		return true
	// Writes are flushed, and cuFile either bypasses the cache or is known to have fallen back.
	case c.job.Write || c.job.Path == spec.PathCuFile || !c.counted:
		return false
	}
	after, _ := ioCount(threadCounts, "read_bytes")
	// Some network file systems count no direct reads, so the cache must also be seen to hold the data.
	return tooFewFetched(after-c.before, requests*last.size) && resident(last)
}

// tooFewFetched reports whether the kernel fetched under 90% of the bytes read from the storage.
func tooFewFetched(fetched, read uint64) bool { return float64(fetched) < 0.9*float64(read) }

func inMemory(fd int) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(fd, &fs) == nil && (fs.Type == unix.TMPFS_MAGIC || fs.Type == unix.RAMFS_MAGIC)
}

// resident reports whether the page cache holds a request's first page. The kernel says yes of any file
// that the user neither owns nor may write, which errs on the side of no pass.
func resident(r request) bool {
	page := os.Getpagesize()
	mapped, err := unix.Mmap(r.fd, int64(r.offset)/int64(page)*int64(page), page, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Munmap(mapped) }() // it was never touched
	var state byte
	_, _, errno := unix.Syscall(unix.SYS_MINCORE,
		uintptr(unsafe.Pointer(&mapped[0])), uintptr(page), uintptr(unsafe.Pointer(&state)))
	return errno == 0 && state&1 != 0
}
