package gpu

import (
	"errors"
	"fmt"
	"io"
)

// pageBytes is a GPU page, and a whole number of any host's pages.
const pageBytes = 64 << 10

func roundUp(bytes uint64) uint64 { return (bytes + pageBytes - 1) &^ (pageBytes - 1) }

func (d Device) String() string { return fmt.Sprintf("GPU %d (%s)", d.Number, d.Name) }

// Buffer is zeroed GPU memory in whole pages of its own.
type Buffer struct {
	device     Device
	context    context
	allocation uint64
	length     uint64
}

// Allocate makes a buffer on the GPU.
func (d Device) Allocate(bytes uint64) (*Buffer, error) {
	context, err := d.open()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d, err)
	}
	// CUDA and ROCm promise less alignment than pinning and dma-buf need.
	allocation, err := context.allocate(roundUp(bytes) + pageBytes)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", d, err), context.close())
	}
	return &Buffer{d, context, allocation, bytes}, nil
}

// Addr is the address of the first byte, which only the GPU and its peers can use.
func (b *Buffer) Addr() uint64 { return roundUp(b.allocation) }

// Len is the size in bytes.
func (b *Buffer) Len() uint64 { return b.length }

// Bytes is nil: the CPU cannot address the buffer.
func (b *Buffer) Bytes() []byte { return nil }

// ReadAt copies out of the GPU.
func (b *Buffer) ReadAt(p []byte, offset int64) (int, error) { return b.copy(p, offset, false) }

// WriteAt copies into the GPU.
func (b *Buffer) WriteAt(p []byte, offset int64) (int, error) { return b.copy(p, offset, true) }

func (b *Buffer) copy(p []byte, offset int64, toGPU bool) (int, error) {
	if offset < 0 || uint64(offset)+uint64(len(p)) > b.length {
		return 0, io.ErrUnexpectedEOF
	}
	if len(p) == 0 {
		return 0, nil
	}
	if err := b.context.copy(b.Addr()+uint64(offset), p, toGPU); err != nil {
		return 0, fmt.Errorf("%s: %w", b.device, err)
	}
	return len(p), nil
}

// Pin lets copies to and from mapped host memory run at full speed. Unpin it before the buffer closes.
func (b *Buffer) Pin(host []byte) (unpin func() error, err error) {
	return func() error { return b.context.pin(host, false) }, b.context.pin(host, true)
}

// OpenFile joins the buffer to a file that is open for O_DIRECT. Close the File before either.
func (b *Buffer) OpenFile(fd int) (File, error) {
	return b.context.openFile(fd, b.Addr(), roundUp(b.length))
}

// Close frees the buffer.
func (b *Buffer) Close() error { return errors.Join(b.context.free(b.allocation), b.context.close()) }
