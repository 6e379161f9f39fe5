package gds

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"stride/internal/agent/protocol"
	"stride/internal/engine"
	"stride/internal/gpu"
	"stride/internal/host"
	"stride/internal/result"
	"stride/internal/spec"
)

// maxThreads bounds those of all parts together.
const maxThreads = 4096

// Bench is one host's share of a job. Its methods are the steps of protocol.StorageOpen, and are called
// one at a time. A part is a folder with its GPU, and has the job's number of workers.
type Bench struct {
	Job
	Layout  protocol.StorageLayout
	parts   []*part
	workers []*worker
	filled  bool
	// window is the latest one.
	window *window

	// threads counts all that may touch the files and buffers, and stuck is set once one was given up.
	threads sync.WaitGroup
	stuck   atomic.Bool
}

type part struct {
	folder  *folder
	gpu     gpu.Device
	workers []*worker
}

// ErrOutOfTurn is a step that does not follow from those before it.
var ErrOutOfTurn = errors.New("the coordinator asked for a storage step out of turn")

// Open looks at what a job needs on this host, which is one of its clients. It writes nothing.
func Open(ctx context.Context, job Job, system host.System, client, clients int) (*Bench, error) {
	if err := job.Validate(); err != nil {
		return nil, err
	}
	if client < 0 || client >= clients || clients > spec.MaxHosts {
		return nil, ErrOutOfTurn
	}
	b := &Bench{Job: job}
	beat := &heartbeat{place: fmt.Sprintf("%.200s", spec.Dir.Format(job.Targets))}
	err := b.alone(ctx, beat, func(ctx context.Context) error { return b.layOut(ctx, system, beat) })
	if err != nil {
		return nil, err
	}
	if err := b.checkFits(engine.PhysicalMemory()); err != nil {
		return nil, err
	}
	b.makeWorkers(client, clients)
	return b, nil
}

func (b *Bench) layOut(ctx context.Context, system host.System, beat *heartbeat) error {
	folders, existing, err := b.folders()
	if err != nil {
		return err
	}
	names := spec.GPUList(b.Spec)
	pairs, err := pairUp(len(folders), len(names))
	if err != nil {
		return err
	}
	gpus, err := b.findGPUs(names)
	if err != nil {
		return err
	}
	facts := system.Facts()
	mounts := system.Mounts()
	files := newFileSearch(b.largest(), beat)
	for _, pair := range pairs {
		p := &part{folder: folders[pair.folder], gpu: gpus[pair.gpu]}
		described, err := p.folder.describe(mounts, cmp.Or(facts.BootID, facts.Name))
		if err != nil {
			return err
		}
		if b.Path != spec.PathHost {
			described.GPU = names[pair.gpu]
			described.GPUName = p.gpu.String()
		}
		isTwin := func(other protocol.StoragePart) bool {
			return other.Folder == described.Folder && other.GPUName == described.GPUName
		}
		switch {
		case slices.ContainsFunc(b.Layout.Parts, isTwin):
			err = mistakef("%s is named twice for the same memory; for more load on it, raise --threads", p.folder.name)
		case !existing:
			err = p.folder.checkWritable()
		case p.folder.extents == nil:
			err = files.take(ctx, p.folder)
		}
		if err != nil {
			return err
		}
		b.parts = append(b.parts, p)
		b.Layout.Parts = append(b.Layout.Parts, described)
	}
	b.Layout.Host = facts.Record()
	b.Layout.Files = files.files
	b.Layout.Bytes = files.bytes
	b.Layout.Findings = files.findings()
	if existing && spec.FileSize.Changed(b.Asked) {
		b.Layout.Findings = append(b.Layout.Findings, result.Finding{
			ID: "gds-file-size", Severity: result.Warning,
			Message: "--file-size has no effect, since existing files are read at their own size",
		})
	}
	return nil
}

// findGPUs gives a zero Device on the host path.
func (b *Bench) findGPUs(names []string) ([]gpu.Device, error) {
	gpus := make([]gpu.Device, len(names))
	if b.Path == spec.PathHost {
		return gpus, nil
	}
	for i, name := range names {
		candidates, err := gpu.Candidates(spec.GPU.Set(b.Spec, name))
		if err != nil {
			return nil, err
		}
		gpus[i] = candidates[0]
		if b.Path != spec.PathCuFile {
			continue
		}
		if err := gpus[i].LoadCuFile(); err != nil {
			return nil, err
		}
	}
	return gpus, nil
}

// MemoryBytes is what the workers will hold in host memory.
func (b *Bench) MemoryBytes() float64 {
	buffers, _ := b.bufferBytes()
	each := float64(buffers)
	if b.verifies() && b.Write {
		each += float64(b.FileBytes / blockBytes * generationBytes)
	}
	return each * float64(b.Threads()*len(b.parts))
}

func (b *Bench) checkFits(physicalBytes float64) error {
	threads := b.Threads() * len(b.parts)
	switch {
	case threads > maxThreads:
		return spec.Threads.Errorf("%d for each of %d folders or GPUs pass the limit of %d on a host",
			b.Threads(), len(b.parts), maxThreads)
	case b.MemoryBytes() > physicalBytes/2:
		return spec.Threads.Errorf("the buffers of %d threads would take %.0f MiB, over half of this host's memory",
			threads, b.MemoryBytes()/(1<<20))
	}
	return nil
}

// makeWorkers makes the workers. All that read one folder's existing files, on any client, divide them up.
func (b *Bench) makeWorkers(client, clients int) {
	readers := map[*folder]int{}
	for _, p := range b.parts {
		readers[p.folder] += b.Threads()
	}
	made := map[*folder]int{}
	for _, p := range b.parts {
		for range b.Threads() {
			w := &worker{job: b.Job, folder: p.folder.name, device: p.gpu}
			w.place = p.folder.name
			if p.folder.extents != nil {
				onEach := readers[p.folder]
				w.share = shareOf(p.folder.extents, b.largest(), client*onEach+made[p.folder], clients*onEach)
			}
			made[p.folder]++
			p.workers = append(p.workers, w)
			b.workers = append(b.workers, w)
		}
	}
}

// Fill opens the files, writes the scratch ones, and tries each size.
func (b *Bench) Fill(ctx context.Context) (protocol.StorageFilled, error) {
	filled := protocol.StorageFilled{Paths: map[uint64][]protocol.StoragePath{}}
	if b.filled || b.stuck.Load() || b.workers[0].releases != nil {
		return filled, ErrOutOfTurn
	}
	for _, w := range b.workers {
		if err := b.alone(ctx, &w.heartbeat, w.open); err != nil {
			return filled, err
		}
	}
	if err := b.each(ctx, func(ctx context.Context, w *worker) error { return w.fill(ctx) }); err != nil {
		return filled, err
	}
	for _, size := range b.Spec.Sizes() {
		paths := make([]protocol.StoragePath, len(b.parts))
		for i, p := range b.parts {
			w := p.workers[0]
			err := b.alone(ctx, &w.heartbeat, func(ctx context.Context) (err error) {
				paths[i], err = w.pathOf(size)
				return cmp.Or(err, context.Cause(ctx))
			})
			if err != nil {
				return protocol.StorageFilled{}, err
			}
		}
		filled.Paths[size] = paths
	}
	filled.Pages = b.workers[0].pages
	b.filled = true
	return filled, nil
}

// idle reports whether the files are ready and no thread uses them.
func (b *Bench) idle() bool {
	return b.filled && !b.stuck.Load() && (b.window == nil || b.window.delivered)
}

// Check reads back the files of a verified write test.
func (b *Bench) Check(ctx context.Context) error {
	if !b.idle() || !b.Write || !b.verifies() {
		return ErrOutOfTurn
	}
	return b.each(ctx, func(ctx context.Context, w *worker) error { return w.checkFile(ctx) })
}

// Close frees the files and buffers. It does not wait beyond ctx or the job's timeout, or for a thread that is
// stuck. They are then freed when it returns, or with the process.
func (b *Bench) Close(ctx context.Context) error {
	if b.window != nil {
		b.window.abandon()
	}
	closed := make(chan error, 1)
	go func() {
		b.threads.Wait()
		var err error
		for _, w := range b.workers {
			err = errors.Join(err, w.close())
		}
		closed <- err
	}()
	if b.stuck.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, b.timeout())
	defer cancel()
	select {
	case err := <-closed:
		return err
	case <-ctx.Done():
		return nil
	}
}
