package rdma

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Memory is a zeroed buffer that a device can register. It never moves.
type Memory interface {
	Addr() uint64
	Len() uint64
	// Bytes is the buffer itself, or nil where the CPU cannot address it.
	Bytes() []byte
	// String says, in a few words, what the memory is made of.
	String() string
	io.ReaderAt
	io.WriterAt
	io.Closer
}

// DMABuffer is Memory that is registered through a dma-buf.
type DMABuffer interface {
	// DMABuf gives the descriptor and Addr's offset in it. With ok false, the address is registered.
	DMABuf() (fd int, offset uint64, ok bool)
}

// ErrNoPeerMemory marks a GPU's address that no driver has claimed for the NIC.
var ErrNoPeerMemory = errors.New("its driver has no peer memory for this GPU")

// SelfRegistering is Memory that has several ways to be registered, and finds one that works.
type SelfRegistering interface {
	RegisterWith(device Device, access Access) (Region, error)
}

// Pages chooses the page size behind host memory.
type Pages string

// The page sizes. Reserved huge pages fall back to transparent ones, which the kernel may decline.
const (
	SmallPages           Pages = "small"
	TransparentHugePages Pages = "transparent huge"
	ReservedHugePages    Pages = "huge"
)

// HugePageBytes is the size of the huge pages that Allocate asks for.
const HugePageBytes = 2 << 20

// HostMemory is page-aligned memory outside the Go heap, with every page present.
type HostMemory struct {
	mapping []byte
	data    []byte
	pages   Pages
}

// Allocate maps size bytes, preferring the given NUMA node unless it is negative.
func Allocate(size uint64, node int, pages Pages) (*HostMemory, error) {
	memory, err := mapPages(int(size), pages)
	if err != nil {
		return nil, fmt.Errorf("cannot allocate %d bytes of buffers: %w; try a smaller --size or fewer --qps",
			size, err)
	}
	if node >= 0 {
		preferNode(memory.mapping, node)
	}
	if touch(memory.data) {
		return memory, nil
	}
	if err := memory.Close(); err != nil || memory.pages != ReservedHugePages {
		return nil, fmt.Errorf("the kernel mapped %d bytes of buffers and then withheld them; "+
			"try a smaller --size or fewer --qps", size)
	}
	return Allocate(size, node, TransparentHugePages)
}

// touch makes every page present. A container's limit on huge pages lets them be mapped, and shows
// only as SIGBUS on first use.
func touch(data []byte) (present bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { present = recover() == nil }()
	for i := 0; i < len(data); i += os.Getpagesize() {
		data[i] = 0
	}
	return true
}

func mapPages(size int, pages Pages) (*HostMemory, error) {
	const (
		protection = unix.PROT_READ | unix.PROT_WRITE
		flags      = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS
	)
	if pages == SmallPages {
		mapping, err := unix.Mmap(-1, 0, size, protection, flags)
		return &HostMemory{mapping, mapping, pages}, err
	}
	rounded := (size + HugePageBytes - 1) &^ (HugePageBytes - 1)
	if pages == ReservedHugePages {
		mapping, err := unix.Mmap(-1, 0, rounded, protection, flags|unix.MAP_HUGETLB|unix.MAP_HUGE_2MB)
		if err == nil {
			return &HostMemory{mapping, mapping[:size], pages}, nil
		}
	}
	// Transparent huge pages need an aligned start, so one more is mapped and the bytes before the boundary skipped.
	mapping, err := unix.Mmap(-1, 0, rounded+HugePageBytes, protection, flags)
	if err != nil {
		return nil, err
	}
	skip := int(-uintptr(unsafe.Pointer(&mapping[0])) & (HugePageBytes - 1))
	pages = TransparentHugePages
	if unix.Madvise(mapping[skip:skip+rounded], unix.MADV_HUGEPAGE) != nil {
		pages = SmallPages
	}
	return &HostMemory{mapping, mapping[skip : skip+size], pages}, nil
}

// preferNode is best effort: containers often forbid mbind.
func preferNode(mapping []byte, node int) {
	const preferred = 1 // MPOL_PREFERRED
	mask := make([]uint64, node/64+1)
	mask[node/64] = 1 << (node % 64)
	_, _, _ = unix.Syscall6(unix.SYS_MBIND, uintptr(unsafe.Pointer(&mapping[0])), uintptr(len(mapping)),
		preferred, uintptr(unsafe.Pointer(&mask[0])), uintptr(len(mask)*64+1), 0)
}

// String names the page size that was obtained.
func (m *HostMemory) String() string { return string(m.pages) + " pages" }

// Addr is the address of the first byte.
func (m *HostMemory) Addr() uint64 { return uint64(uintptr(unsafe.Pointer(&m.data[0]))) }

// Len is the size in bytes.
func (m *HostMemory) Len() uint64 { return uint64(len(m.data)) }

// Bytes is the buffer itself.
func (m *HostMemory) Bytes() []byte { return m.data }

// ReadAt copies out of the buffer.
func (m *HostMemory) ReadAt(p []byte, offset int64) (int, error) {
	if !m.holds(p, offset) {
		return 0, io.ErrUnexpectedEOF
	}
	return copy(p, m.data[offset:]), nil
}

// WriteAt copies into the buffer.
func (m *HostMemory) WriteAt(p []byte, offset int64) (int, error) {
	if !m.holds(p, offset) {
		return 0, io.ErrShortWrite
	}
	return copy(m.data[offset:], p), nil
}

func (m *HostMemory) holds(p []byte, offset int64) bool {
	return offset >= 0 && offset <= int64(len(m.data)-len(p))
}

// Close unmaps the buffer. No region may still cover it.
func (m *HostMemory) Close() error { return unix.Munmap(m.mapping) }
