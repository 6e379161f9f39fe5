package gds

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"stride/internal/gpu"
	"stride/internal/rdma"
	"stride/internal/spec"
)

// fillBytes is the size of the writes that lay a file out, and the least new data to make at once.
const fillBytes = 1 << 20

// file is a worker's own descriptor of a file.
type file struct {
	name string
	fd   int
	// cuFile is nil on the other paths.
	cuFile gpu.File
	// plain is an ordinary descriptor, which only a verified read of an existing file has.
	plain int
}

// span is an extent of a file that is open.
type span struct {
	*file
	offset, length uint64
}

// worker is one thread's files and buffers.
type worker struct {
	heartbeat
	job    Job
	folder string
	device gpu.Device
	// share is the existing data to read. Without one, the worker has a scratch file.
	share []extent
	spans []span

	// onHost is the buffer of the host and bounce paths, and where all data to write is made.
	onHost []byte
	pages  string
	// onGPU is nil on the host path.
	onGPU *gpu.Buffer
	// supply is nil unless the job writes without verifying, and verifier unless it verifies.
	supply   *supply
	verifier *verifier

	// current and cursor are the span, and the place in it, at which sequential I/O goes on.
	current int
	cursor  uint64
	// ends counts, for each span, the I/Os of endsFor bytes that fit up to its end.
	ends     []uint64
	endsFor  uint64
	releases []func() error
}

// bufferBytes is the size of a worker's buffers on the host, and on the GPU if the path has one.
func (j Job) bufferBytes() (onHost, onGPU uint64) {
	slab := max(j.largest(), fillBytes)
	switch {
	case j.verifies():
		return verifierSlabs * slab, j.largest()
	case j.Write:
		return supplySlabs * slab, supplySlabs * slab
	case j.Path == spec.PathCuFile:
		return fillBytes, j.largest()
	}
	return slab, j.largest()
}

func (w *worker) open(ctx context.Context) error {
	if err := w.allocate(); err != nil {
		return err
	}
	if w.share == nil {
		return errors.Join(w.openScratch(), context.Cause(ctx))
	}
	var last *file
	for _, e := range w.share {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if last == nil || last.name != e.file {
			last = &file{name: e.file}
			if err := w.openExisting(last); err != nil {
				return err
			}
		}
		w.spans = append(w.spans, span{last, e.offset, e.length})
	}
	return nil
}

func (w *worker) allocate() error {
	hostBytes, gpuBytes := w.job.bufferBytes()
	pages := rdma.SmallPages
	if spec.HugePages.Of(w.job.Spec) {
		pages = rdma.ReservedHugePages
	}
	memory, err := rdma.Allocate(hostBytes, -1, pages)
	if err != nil {
		return err
	}
	w.onHost = memory.Bytes()[:hostBytes]
	w.pages = memory.String()
	w.releases = append(w.releases, memory.Close)
	if w.job.verifies() {
		w.verifier = newVerifier(w)
	}
	if w.job.Path == spec.PathHost {
		return nil
	}
	w.onGPU, err = w.device.Allocate(gpuBytes)
	if err != nil {
		return err
	}
	w.releases = append(w.releases, w.onGPU.Close)
	if w.job.Path == spec.PathBounce || w.job.Write {
		unpin, err := w.onGPU.Pin(w.onHost)
		if err != nil {
			return err
		}
		w.releases = append(w.releases, unpin)
	}
	return nil
}

// openScratch makes the file and takes its name away again, so that no way of ending can leave it behind.
// The name is random, so that the clients of a shared folder never meet.
func (w *worker) openScratch() error {
	f := &file{name: w.folder + "/stride-gds-" + cryptorand.Text()[:16]}
	var err error
	f.fd, err = w.descriptor(f.name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_DIRECT)
	if errors.Is(err, unix.EINVAL) {
		_ = unix.Unlink(f.name) // the kernel makes the file before it refuses O_DIRECT
		return fmt.Errorf("cannot open a file in %s for O_DIRECT: %w; name a folder on storage that has direct I/O",
			w.folder, err)
	}
	if err != nil {
		return fmt.Errorf("cannot make a scratch file in %s: %w; name a folder that you may write to", w.folder, err)
	}
	if err := unix.Unlink(f.name); err != nil {
		return fmt.Errorf("cannot remove the empty scratch file %s: %w", f.name, err)
	}
	if err := w.register(f); err != nil {
		return err
	}
	w.spans = []span{{f, 0, w.job.FileBytes}}
	return nil
}

func (w *worker) openExisting(f *file) (err error) {
	f.fd, err = w.descriptor(f.name, unix.O_RDONLY|unix.O_DIRECT)
	if err == nil && w.verifier != nil {
		f.plain, err = w.descriptor(f.name, unix.O_RDONLY)
	}
	switch {
	case errors.Is(err, unix.EMFILE):
		return fmt.Errorf("cannot open %s: %w; name fewer files, or raise ulimit -n", f.name, err)
	case err != nil:
		return fmt.Errorf("cannot open %s for O_DIRECT: %w; name files on storage that has direct I/O", f.name, err)
	}
	return w.register(f)
}

// descriptor opens a file until the worker closes.
func (w *worker) descriptor(name string, flags int) (int, error) {
	w.step()
	fd, err := unix.Open(name, flags|unix.O_CLOEXEC, 0o600)
	if err == nil {
		w.releases = append(w.releases, func() error { return unix.Close(fd) })
	}
	return fd, err
}

// register gives a file to cuFile, on that path.
func (w *worker) register(f *file) (err error) {
	switch {
	case w.job.Path != spec.PathCuFile:
		return nil
	case len(w.spans) == 0:
		f.cuFile, err = w.onGPU.OpenFile(f.fd)
	default:
		f.cuFile, err = w.spans[0].cuFile.Beside(f.fd)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f.name, err)
	}
	w.releases = append(w.releases, f.cuFile.Close)
	return nil
}

func (w *worker) close() (err error) {
	for _, release := range slices.Backward(w.releases) {
		err = errors.Join(err, release())
	}
	w.releases = nil
	return err
}

// fill writes the whole scratch file with bytes that neither compress nor repeat. A hole
// would read without touching the storage, and a first write would also measure allocation.
func (w *worker) fill(ctx context.Context) error {
	if w.share != nil {
		return nil
	}
	scratch := w.spans[0].file
	// One allocation lies in fewer pieces than many appends do. Where it fails, the writes say why.
	_ = unix.Fallocate(scratch.fd, 0, 0, int64(w.job.FileBytes))
	source := new(noise)
	for offset := uint64(0); offset < w.job.FileBytes; offset += fillBytes {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		block := w.onHost[:min(fillBytes, w.job.FileBytes-offset)]
		if w.verifier != nil {
			w.verifier.pattern(block, offset)
		} else {
			source.fill(block)
		}
		if err := w.transfer(scratch, scratch.fd, block, offset, true); err != nil {
			return err
		}
	}
	if w.job.Write && w.verifier == nil {
		w.supply = startSupply(source, w.onHost, w.onGPU)
		w.releases = append(w.releases, w.supply.stop)
	}
	return w.flush()
}

func (w *worker) flush() error {
	if err := unix.Fsync(w.spans[0].fd); err != nil {
		return fmt.Errorf("cannot flush %s: %w", w.spans[0].name, err)
	}
	return nil
}

// request is one I/O.
type request struct {
	*file
	offset, size uint64
}

// next chooses where the next I/O goes.
func (w *worker) next(size uint64) request {
	if w.job.Random {
		return w.nextRandom(size)
	}
	// An earlier size may have left the cursor where this one would straddle the storage's stripes.
	w.cursor = (w.cursor + size - 1) / size * size
	if w.cursor+size > w.spans[w.current].length {
		w.current = (w.current + 1) % len(w.spans)
		w.cursor = 0
	}
	in := w.spans[w.current]
	offset := in.offset + w.cursor
	w.cursor += size
	return request{in.file, offset, size}
}

// nextRandom gives each place the same chance, however long its span is.
func (w *worker) nextRandom(size uint64) request {
	if w.endsFor != size {
		w.endsFor = size
		w.ends = w.ends[:0]
		var places uint64
		for _, s := range w.spans {
			places += s.length / size
			w.ends = append(w.ends, places)
		}
	}
	place := rand.Uint64N(w.ends[len(w.ends)-1])
	i, _ := slices.BinarySearch(w.ends, place+1)
	in := w.spans[i]
	first := w.ends[i] - in.length/size
	return request{in.file, in.offset + (place-first)*size, size}
}

// do makes one I/O, and gives the times since start at which its call began and ended.
func (w *worker) do(r request, start time.Time) (began, ended time.Duration, err error) {
	// buffer is where in the buffers its bytes lie. A write's have never been written before.
	buffer := 0
	switch {
	case w.verifier != nil:
		err = w.verifier.before(r)
	case w.supply != nil:
		buffer, err = w.supply.take(int(r.size))
	}
	if err != nil {
		return 0, 0, err
	}
	began = time.Since(start)
	err = w.move(r, buffer)
	ended = time.Since(start)
	if err == nil && w.verifier != nil {
		err = w.verifier.after(r)
	}
	return began, ended, err
}

// move takes a request's bytes all the way to or from the job's memory.
func (w *worker) move(r request, buffer int) error {
	write := w.job.Write
	if r.cuFile != nil {
		moved, err := r.cuFile.Move(buffer, int(r.size), int64(r.offset), write)
		w.step()
		return r.whole(moved, write, err)
	}
	block := w.onHost[buffer : buffer+int(r.size)]
	if w.onGPU != nil && write {
		if _, err := w.onGPU.ReadAt(block, int64(buffer)); err != nil {
			return err
		}
	}
	err := w.transfer(r.file, r.fd, block, r.offset, write)
	if err == nil && w.onGPU != nil && !write {
		_, err = w.onGPU.WriteAt(block, int64(buffer))
	}
	return err
}

// transfer is one read or write call on a descriptor of f.
func (w *worker) transfer(f *file, fd int, block []byte, offset uint64, write bool) error {
	call := unix.Pread
	if write {
		call = unix.Pwrite
	}
	for {
		moved, err := call(fd, block, int64(offset))
		if !errors.Is(err, unix.EINTR) {
			w.step()
			return request{f, offset, uint64(len(block))}.whole(moved, write, err)
		}
	}
}

// whole makes an error of anything but a complete I/O.
func (r request) whole(moved int, write bool, err error) error {
	if err == nil && uint64(moved) == r.size {
		return nil
	}
	operation := spec.Read
	if write {
		operation = spec.Write
	}
	if err == nil {
		err = fmt.Errorf("a short %s, of only %d", operation, moved)
	}
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		err = fmt.Errorf("%w; use a smaller --file-size or fewer --threads", err)
	}
	return fmt.Errorf("cannot %s %d bytes at offset %d of %s: %w", operation, r.size, r.offset, r.name, err)
}
