package gds

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"stride/internal/engine"
	"stride/internal/gpu"
	"stride/internal/host"
	"stride/internal/result"
	"stride/internal/spec"
)

// The paths that a job can ask for.
const (
	PathCuFile = spec.PathCuFile
	PathBounce = spec.PathBounce
	PathHost   = spec.PathHost
)

// blockBytes aligns sizes and offsets, as O_DIRECT and cuFile need.
const blockBytes = 4096

// Job is a storage benchmark.
type Job struct {
	// Name, if given, starts the names of its tests.
	Name          string
	Dir           string
	Path          string
	Write, Random bool
	// FileBytes is the size of each thread's file.
	FileBytes uint64
	// Spec holds the sizes, threads, count or duration, warm-up, repeats, huge pages and GPU.
	Spec spec.Spec
	// Swept holds the job's values, where it is one of a sweep.
	Swept spec.Swept
}

func (j Job) threads() int { return spec.Threads.Of(j.Spec) }

func (j Job) largest() uint64 { return slices.Max(j.Spec.Sizes()) }

// Validate finds what is wrong with a job before any file is made.
func (j Job) Validate() error {
	const longestIO = 1 << 30 // Linux moves less than 2 GiB a call
	for _, size := range j.Spec.Sizes() {
		if size%blockBytes != 0 || size > longestIO {
			return spec.Size.Errorf("%d is not a multiple of 4K up to 1G, which direct I/O needs", size)
		}
	}
	bufferBytes, _ := j.bufferBytes()
	switch {
	case spec.Count.In(j.Spec) && spec.Duration.In(j.Spec):
		return spec.Count.Errorf("give a count or --duration, not both")
	case j.FileBytes < j.largest() || j.FileBytes%blockBytes != 0:
		reason := "use a multiple of 4K that holds the largest I/O, " + spec.FormatBytes(j.largest())
		return &spec.Error{Option: "file-size", Reason: reason}
	case (j.Path == PathHost) == gpu.Wanted(j.Spec):
		return &spec.Error{Option: "path", Reason: "host uses no GPU, and the other paths need one"}
	case spec.GPU.Of(j.Spec) == spec.NearestGPU:
		return spec.GPU.Errorf("give a GPU's number; stride cannot tell which NIC or disk a folder is behind")
	case float64(bufferBytes)*float64(j.threads()) > engine.PhysicalMemory()/2:
		return spec.Threads.Errorf("%d buffers of %s would take over half of this host's memory",
			j.threads(), spec.FormatBytes(bufferBytes))
	}
	return nil
}

// checkDir is part of the run, so that storage that is no longer mounted leaves a failed one.
func (j Job) checkDir() error {
	var stats unix.Stat_t
	switch err := unix.Stat(j.Dir, &stats); {
	case err != nil:
		return &spec.Error{Reason: fmt.Sprintf("%s: %v; name a folder on the storage to measure", j.Dir, err)}
	case stats.Mode&unix.S_IFMT != unix.S_IFDIR:
		reason := j.Dir + " is not a folder; stride measures only files of its own, and makes them in one"
		return &spec.Error{Reason: reason}
	}
	return nil
}

// checkSpace leaves a little for the file system's own needs and for others.
func (j Job) checkSpace(fs *unix.Statfs_t) error {
	const spare = 64 << 20
	free := float64(fs.Bavail) * float64(cmp.Or(fs.Frsize, fs.Bsize))
	if need := float64(j.FileBytes) * float64(j.threads()); need+spare > free {
		return fmt.Errorf("%s has %.0f MiB free, and the test needs %.0f MiB and %d to spare; "+
			"use a smaller --file-size or fewer --threads",
			j.Dir, free/(1<<20), need/(1<<20), spare>>20)
	}
	return nil
}

// bench is a job under way.
type bench struct {
	Job
	rec     *result.Recorder
	host    string
	mount   host.Mount
	gpu     gpu.Device
	workers []*worker
}

// Run measures a valid job and records it. It leaves no file behind.
func (j Job) Run(ctx context.Context, rec *result.Recorder, system host.System) (err error) {
	if err := j.checkDir(); err != nil {
		return err
	}
	facts := system.Facts()
	b := &bench{Job: j, rec: rec, host: facts.Name, mount: mountOf(system, j.Dir)}
	if err := b.prepare(); err != nil {
		return err
	}
	rec.AddHost(facts.Record())
	defer func() {
		for _, w := range b.workers {
			err = errors.Join(err, w.close())
		}
	}()
	for range j.threads() {
		w := new(worker)
		b.workers = append(b.workers, w)
		if err := w.open(j, b.gpu); err != nil {
			return err
		}
	}
	if err := b.each(ctx, func(ctx context.Context, w *worker) error { return w.fill(ctx) }); err != nil {
		return err
	}
	tests, err := b.tests()
	for _, test := range tests {
		if err = b.measureTest(ctx, test); err != nil {
			status := result.Failed
			if ctx.Err() != nil {
				status = result.Interrupted
			}
			rec.EndTest(test.Test, status, err)
			break
		}
	}
	return err
}

func (b *bench) prepare() error {
	if b.Path != PathHost {
		candidates, err := gpu.Candidates(b.Spec)
		if err != nil {
			return err
		}
		b.gpu = candidates[0]
	}
	if b.Path == PathCuFile {
		if err := gpu.LoadCuFile(); err != nil {
			return err
		}
	}
	var fs unix.Statfs_t
	if err := unix.Statfs(b.Dir, &fs); err != nil {
		return fmt.Errorf("cannot tell the free space of %s: %w", b.Dir, err)
	}
	return b.checkSpace(&fs)
}

func (b *bench) each(ctx context.Context, do func(context.Context, *worker) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, w := range b.workers {
		group.Go(func() error { return do(ctx, w) })
	}
	return group.Wait()
}

// pathTest is the sizes that take one path.
type pathTest struct {
	result.Test
	path  takenPath
	sizes []uint64
}

// tests has one test for each path that is really taken, which cuFile decides by size.
func (b *bench) tests() ([]pathTest, error) {
	var tests []pathTest
	for _, size := range b.Spec.Sizes() {
		path, err := b.pathOf(size)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(tests, func(t pathTest) bool { return t.path == path })
		if i < 0 {
			i = len(tests)
			tests = append(tests, pathTest{Test: b.record(path), path: path})
		}
		tests[i].sizes = append(tests[i].sizes, size)
		tests[i].Spec = spec.Size.Set(b.Spec, tests[i].sizes)
	}
	return tests, nil
}

func (b *bench) record(path takenPath) result.Test {
	test := result.Test{Name: b.testName(path), Swept: b.Swept}
	add := func(name, value, why string) {
		setting := result.Setting{Name: name, Value: value, Source: result.FromFlag, Why: why}
		test.Settings = append(test.Settings, setting)
	}
	add("path", path.name, path.why)
	add("dir", b.Dir, "")
	add("file_system", cmp.Or(b.mount.Type, "unknown"), "")
	add("file_size", spec.FormatBytes(b.FileBytes), "of each thread's file")
	add(spec.Threads.Key(), strconv.Itoa(b.threads()), "")
	if b.Write {
		test.Settings = append(test.Settings, result.Setting{
			Name: "writes", Value: "unique, flushed", Source: result.FromDefault,
			Why: "no two blocks are alike, and the time includes the flush",
		})
	}
	if b.Path != PathCuFile {
		add("host_memory", b.workers[0].pages, "")
	}
	if b.Path != PathHost {
		add(result.GPUMemory, b.gpu.String(), "")
	}
	return test
}

func (b *bench) measureTest(ctx context.Context, test pathTest) error {
	b.rec.StartTest(test.Test)
	b.rec.AddFindings(b.findings(test)...)
	for repeat := 1; repeat <= spec.Repeat.Of(b.Spec); repeat++ {
		for _, size := range test.sizes {
			if err := b.measurePoint(ctx, result.Point{Test: test.Name, Repeat: repeat, SizeBytes: size}); err != nil {
				return err
			}
		}
	}
	return nil
}
