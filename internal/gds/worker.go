package gds

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"stride/internal/gpu"
	"stride/internal/rdma"
	"stride/internal/spec"
)

// fillBytes is the size of the writes that lay a file out, and the least new data to make at once.
const fillBytes = 1 << 20

// worker is one thread's file and buffers.
type worker struct {
	job Job
	fd  int
	// onHost is the buffer of the host and bounce paths, and where all data to write is made.
	onHost []byte
	pages  string
	// onGPU is nil on the host path, and cuFile on all but its own.
	onGPU  *gpu.Buffer
	cuFile gpu.File
	// supply is nil unless the job writes.
	supply *supply
	// cursor is where sequential I/O goes on.
	cursor   uint64
	releases []func() error
}

// bufferBytes is the size of a worker's buffers on the host, and on the GPU if the path has one.
func (j Job) bufferBytes() (onHost, onGPU uint64) {
	slab := max(j.largest(), fillBytes)
	switch {
	case j.Write:
		return supplySlabs * slab, supplySlabs * slab
	case j.Path == PathCuFile:
		return fillBytes, j.largest()
	}
	return slab, j.largest()
}

// open makes the file and takes its name away again, so that no way of ending can leave it behind.
func (w *worker) open(job Job, device gpu.Device) (err error) {
	w.job = job
	file, err := os.CreateTemp(job.Dir, "stride-gds-*")
	if err != nil {
		return fmt.Errorf("cannot make a file in %s: %w; name a folder that you may write to",
			job.Dir, errors.Unwrap(err))
	}
	defer func() { err = errors.Join(err, os.Remove(file.Name()), file.Close()) }()
	if w.fd, err = unix.Open(file.Name(), unix.O_RDWR|unix.O_DIRECT|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err != nil {
		return fmt.Errorf("cannot open a file in %s for O_DIRECT: %w; name a folder on storage that has direct I/O",
			job.Dir, err)
	}
	w.releases = append(w.releases, func() error { return unix.Close(w.fd) })

	hostBytes, gpuBytes := job.bufferBytes()
	pages := rdma.SmallPages
	if spec.HugePages.Of(job.Spec) {
		pages = rdma.ReservedHugePages
	}
	memory, err := rdma.Allocate(hostBytes, -1, pages)
	if err != nil {
		return err
	}
	w.onHost = memory.Bytes()[:hostBytes]
	w.pages = memory.String()
	w.releases = append(w.releases, memory.Close)
	if job.Path == PathHost {
		return nil
	}
	return w.openGPU(device, gpuBytes)
}

func (w *worker) openGPU(device gpu.Device, bytes uint64) (err error) {
	if w.onGPU, err = device.Allocate(bytes); err != nil {
		return err
	}
	w.releases = append(w.releases, w.onGPU.Close)
	if w.job.Path == PathBounce || w.job.Write {
		unpin, err := w.onGPU.Pin(w.onHost)
		if err != nil {
			return err
		}
		w.releases = append(w.releases, unpin)
	}
	if w.job.Path == PathCuFile {
		if w.cuFile, err = w.onGPU.OpenFile(w.fd); err != nil {
			return err
		}
		w.releases = append(w.releases, w.cuFile.Close)
	}
	return nil
}

func (w *worker) close() (err error) {
	for _, release := range slices.Backward(w.releases) {
		err = errors.Join(err, release())
	}
	return err
}

// fill writes the whole file with bytes that neither compress nor repeat. A hole
// would read without touching the storage, and a first write would also measure allocation.
func (w *worker) fill(ctx context.Context) error {
	// One allocation lies in fewer pieces than many appends do. Where it fails, the writes say why.
	_ = unix.Fallocate(w.fd, 0, 0, int64(w.job.FileBytes))
	source := new(noise)
	for offset := uint64(0); offset < w.job.FileBytes; offset += fillBytes {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		block := w.onHost[:min(fillBytes, w.job.FileBytes-offset)]
		source.fill(block)
		moved, err := w.direct(block, int64(offset), true)
		if err := w.whole(moved, len(block), int64(offset), true, err); err != nil {
			return err
		}
	}
	if w.job.Write {
		w.supply = startSupply(source, w.onHost, w.onGPU)
		w.releases = append(w.releases, w.supply.stop)
	}
	return w.flush()
}

func (w *worker) flush() error {
	if err := unix.Fsync(w.fd); err != nil {
		return fmt.Errorf("cannot flush a file in %s: %w", w.job.Dir, err)
	}
	return nil
}

// nextBuffer is where in the buffers the next I/O's bytes lie. A write's have never been written before.
func (w *worker) nextBuffer(size int) (int, error) {
	if w.supply == nil {
		return 0, nil
	}
	return w.supply.take(size)
}

// next is the offset of the next I/O.
func (w *worker) next(size uint64) int64 {
	if w.job.Random {
		return int64(rand.Uint64N(w.job.FileBytes/size) * size)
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
func (w *worker) move(buffer, size int, offset int64) error {
	write := w.job.Write
	if w.cuFile != nil {
		moved, err := w.cuFile.Move(buffer, size, offset, write)
		return w.whole(moved, size, offset, write, err)
	}
	block := w.onHost[buffer : buffer+size]
	if w.onGPU != nil && write {
		if _, err := w.onGPU.ReadAt(block, int64(buffer)); err != nil {
			return err
		}
	}
	moved, err := w.direct(block, offset, write)
	err = w.whole(moved, size, offset, write, err)
	if err == nil && w.onGPU != nil && !write {
		_, err = w.onGPU.WriteAt(block, int64(buffer))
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
