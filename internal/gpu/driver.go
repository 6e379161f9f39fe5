// Package gpu puts buffers in the memory of NVIDIA GPUs, for a NIC or for cuFile to reach. CUDA and
// cuFile are loaded when first asked for, so the same binary runs where they are missing. Allocator
// serves the engine's RDMA tests, and Buffer.OpenFile package gds.
package gpu

// Device is a GPU as CUDA shows it.
type Device struct {
	Number int
	Name   string
	// Address is its PCI address, as sysfs spells it.
	Address string

	dmaBuf bool
	// open takes a reference to its primary context.
	open func() (context, error)
}

// context is CUDA on one GPU. Any goroutine may use it.
type context interface {
	// allocate gives zeroed memory, to which every copy is synchronous.
	allocate(bytes uint64) (address uint64, err error)
	free(address uint64) error
	copy(address uint64, host []byte, toGPU bool) error
	pin(host []byte, pin bool) error
	exportDMABuf(address, bytes uint64) (fd int, err error)
	// openFile gives cuFile a file and a buffer to move bytes between.
	openFile(fd int, address, bytes uint64) (File, error)
	close() error
}

// File moves bytes between a file and a GPU buffer, through cuFile.
type File interface {
	Move(bufferOffset, bytes int, fileOffset int64, write bool) (moved int, err error)
	// CompatAllowed reports whether cuFile may fall back to POSIX I/O without a word.
	CompatAllowed() bool
	// Beside joins another file to the same buffer. Close it before this one.
	Beside(fd int) (File, error)
	Close() error
}
