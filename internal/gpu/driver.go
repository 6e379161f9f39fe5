// Package gpu puts buffers in the memory of NVIDIA's and AMD's GPUs, for a NIC or for cuFile to reach.
// CUDA, ROCm and cuFile are loaded when first asked for, so the same binary runs where they are missing.
// Allocator serves the engine's RDMA tests, and Buffer.OpenFile package gds.
package gpu

import (
	"stride/internal/host"
	"stride/internal/spec"
)

// library is one maker's way to its GPUs.
type library struct {
	// key is its word in --gpu, and name the one in messages.
	key, name string
	maker     host.Maker
	load      func() error
	// list needs load to have succeeded.
	list func() ([]Device, error)
	// hiddenBy names the variables that keep GPUs from a process.
	hiddenBy string
	// ways lists how to register its memory without Data Direct, in the order in which to try.
	ways []way
	// peerAdvice says how to get peer memory.
	peerAdvice string
}

var cuda = &library{
	key:        spec.CUDA,
	name:       "CUDA",
	maker:      host.NVIDIA,
	load:       loadCUDA,
	list:       listCUDA,
	hiddenBy:   cudaHiddenBy,
	ways:       []way{dmaBuf, nvidiaPeerMem},
	peerAdvice: "load nvidia-peermem (modprobe nvidia-peermem)",
}

var rocm = &library{
	key:      spec.ROCm,
	name:     "ROCm",
	maker:    host.AMD,
	load:     loadROCm,
	list:     listROCm,
	hiddenBy: rocmHiddenBy,
	// amdgpu may move a dma-buf to host memory, and never does that to peer memory.
	ways:       []way{peerMemory, dmaBuf},
	peerAdvice: "install AMD's amdgpu-dkms and the NIC vendor's RDMA stack, which have peer memory",
}

const (
	cudaHiddenBy = "CUDA_VISIBLE_DEVICES"
	rocmHiddenBy = "ROCR_VISIBLE_DEVICES and HIP_VISIBLE_DEVICES"
)

// Device is a GPU as CUDA or ROCm shows it.
type Device struct {
	Number int
	Name   string
	// Address is its PCI address, as sysfs spells it, or words that say that it is unknown.
	Address string

	library *library
	// open takes a reference to its context.
	open func() (context, error)
}

// context is CUDA or ROCm on one GPU. Any goroutine may use it.
type context interface {
	// allocate gives zeroed memory, to which every copy is synchronous.
	allocate(bytes uint64) (address uint64, err error)
	free(address uint64) error
	copy(address uint64, host []byte, toGPU bool) error
	pin(host []byte, pin bool) error
	// exportDMABuf gives the offset of address in the dma-buf. With overPCIe, a peer gets the GPU's PCIe
	// addresses even where the GPU has a faster link to the CPU.
	exportDMABuf(address, bytes uint64, overPCIe bool) (fd int, offset uint64, err error)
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

// LoadCuFile says why cuFile cannot serve the GPU, if it cannot.
func (d Device) LoadCuFile() error {
	if d.library != cuda {
		return spec.GPU.Errorf("cuFile cannot reach %s, which is AMD's; use the path bounce", d)
	}
	return loadCuFile()
}
