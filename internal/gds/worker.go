package gds

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"stride/internal/gpu"
	"stride/internal/latency"
	"stride/internal/rdma"
	"stride/internal/spec"
)

// fillBytes is the size of the writes that lay a file out.
const fillBytes = 1 << 20

// worker is one thread's file and buffers.
type worker struct {
	job Job
	fd  int
	// onHost is the buffer of the host and bounce paths, and the source of the file's content.
	onHost []byte
	pages  string
	// onGPU is nil on the host path, and cuFile on all but its own.
	onGPU  *gpu.Buffer
	cuFile gpu.File
	// cursor is where sequential I/O goes on.
	cursor   uint64
	samples  *latency.Histogram
	releases []func() error
}

// open makes the file and takes its name away again, so that no way of ending can leave it behind.
func (w *worker) open(job Job, device gpu.Device) (err error) {
	w.job = job
	file, err := os.CreateTemp(job.Dir, "stride-gds-*")
	if err != nil {
		return fmt.Errorf("cannot make a file in %s: %w; name a folder that you may write to", job.Dir, errors.Unwrap(err))
	}
	defer func() { err = errors.Join(err, os.Remove(file.Name()), file.Close()) }()
	if w.fd, err = unix.Open(file.Name(), unix.O_RDWR|unix.O_DIRECT|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err != nil {
		return fmt.Errorf("cannot open a file in %s for O_DIRECT: %w; name a folder on storage that has direct I/O", job.Dir, err)
	}
	w.releases = append(w.releases, func() error { return unix.Close(w.fd) })

	hostBytes := uint64(fillBytes)
	if job.Path != PathCuFile {
		hostBytes = max(hostBytes, job.largest())
	}
	pages := rdma.SmallPages
	if spec.HugePages.Of(job.Spec) {
		pages = rdma.ReservedHugePages
	}
	memory, err := rdma.Allocate(hostBytes, -1, pages)
	if err != nil {
		return err
	}
	w.onHost, w.pages, w.releases = memory.Bytes(), memory.String(), append(w.releases, memory.Close)
	if job.Path == PathHost {
		return nil
	}
	if w.onGPU, err = device.Allocate(job.largest()); err != nil {
		return err
	}
	w.releases = append(w.releases, w.onGPU.Close)
	var release func() error
	if job.Path == PathBounce {
		release, err = w.onGPU.Pin(w.onHost)
	} else if w.cuFile, err = w.onGPU.OpenFile(w.fd); err == nil {
		release = w.cuFile.Close
	}
	if err == nil {
		w.releases = append(w.releases, release)
	}
	return err
}

func (w *worker) close() (err error) {
	for _, release := range slices.Backward(w.releases) {
		err = errors.Join(err, release())
	}
	return err
}

// fill writes the whole file, and the buffers, with bytes that neither compress nor repeat. A hole
// would read without touching the storage, and a first write would also measure allocation.
func (w *worker) fill(ctx context.Context) error {
	// One allocation lies in fewer pieces than many appends do. Where it fails, the writes say why.
	_ = unix.Fallocate(w.fd, 0, 0, int64(w.job.FileBytes))
	var seed [32]byte
	_, _ = rand.Read(seed[:]) // never fails
	noise := mathrand.NewChaCha8(seed)
	for offset := uint64(0); offset < w.job.FileBytes; offset += fillBytes {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		block := w.onHost[:min(fillBytes, w.job.FileBytes-offset)]
		_, _ = noise.Read(block) // never fails
		moved, err := w.direct(block, int64(offset), true)
		if err := w.whole(moved, len(block), int64(offset), true, err); err != nil {
			return err
		}
	}
	if err := unix.Fsync(w.fd); err != nil {
		return fmt.Errorf("cannot flush a file in %s: %w", w.job.Dir, err)
	}
	_, _ = noise.Read(w.onHost)
	for offset := uint64(0); w.onGPU != nil && offset < w.onGPU.Len(); offset += fillBytes {
		block := w.onHost[:min(fillBytes, w.onGPU.Len()-offset)]
		_, _ = noise.Read(block)
		if _, err := w.onGPU.WriteAt(block, int64(offset)); err != nil {
			return err
		}
	}
	return nil
}

// next is the offset of the next I/O.
func (w *worker) next(size uint64) int64 {
	if w.job.Random {
		return int64(mathrand.Uint64N(w.job.FileBytes/size) * size)
	}
	// An earlier size may have left the cursor where this one would straddle the storage's stripes.
	w.cursor = (w.cursor + size - 1) / size * size
	if w.cursor+size > w.job.FileBytes {
		w.cursor = 0
	}
	w.cursor += size
	return int64(w.cursor - size)
}

// move does one I/O, all the way to or from the job's memory.
func (w *worker) move(size int, offset int64) error {
	write := w.job.Write
	if w.cuFile != nil {
		moved, err := w.cuFile.Move(size, offset, write)
		return w.whole(moved, size, offset, write, err)
	}
	block := w.onHost[:size]
	if w.onGPU != nil && write {
		if _, err := w.onGPU.ReadAt(block, 0); err != nil {
			return err
		}
	}
	moved, err := w.direct(block, offset, write)
	if err = w.whole(moved, size, offset, write, err); err == nil && w.onGPU != nil && !write {
		_, err = w.onGPU.WriteAt(block, 0)
	}
	return err
}

func (w *worker) direct(block []byte, offset int64, write bool) (int, error) {
	call := unix.Pread
	if write {
		call = unix.Pwrite
	}
	for {
		if moved, err := call(w.fd, block, offset); !errors.Is(err, unix.EINTR) {
			return moved, err
		}
	}
}

// whole makes an error of anything but a complete I/O.
func (w *worker) whole(moved, size int, offset int64, write bool, err error) error {
	if err == nil && moved == size {
		return nil
	}
	if err == nil {
		err = fmt.Errorf("only %d were moved", moved)
	}
	operation := "read"
	if write {
		operation = "write"
	}
	return fmt.Errorf("cannot %s %d bytes at offset %d of a file in %s: %w", operation, size, offset, w.job.Dir, err)
}
