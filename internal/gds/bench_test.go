package gds

import (
	"bytes"
	"compress/flate"
	"context"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"stride/internal/engine"
	"stride/internal/latency"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

// blocks fails a test when it sees a sector twice.
type blocks map[[16]byte]bool

func (seen blocks) add(t *testing.T, data []byte) {
	t.Helper()
	for ; len(data) > 0; data = data[512:] {
		if seen[[16]byte(data)] {
			t.Fatalf("a sector repeats, after %d", len(seen))
		}
		seen[[16]byte(data)] = true
	}
}

func TestNoiseNeitherRepeatsNorCompresses(t *testing.T) {
	seen := blocks{}
	data := make([]byte, 4*noiseChunk+4096)
	source := new(noise)
	// The second fill starts near the end of the tables, and the third with another noise.
	for _, before := range []func(){func() {}, func() { source.shift = noiseChunk - 2 }, func() { source = new(noise) }} {
		before()
		source.fill(data)
		seen.add(t, data)
	}
	var packed bytes.Buffer
	packer, _ := flate.NewWriter(&packed, flate.BestSpeed)
	_, err := packer.Write(data)
	if err = errors.Join(err, packer.Close()); err != nil || packed.Len() < len(data) {
		t.Errorf("%d bytes compress to %d (%v)", len(data), packed.Len(), err)
	}
}

// benchOf has two workers, each with a file of 2 MiB that is filled.
func benchOf(t *testing.T, write bool, options string) *bench {
	t.Helper()
	job := Job{Dir: t.TempDir(), Path: PathHost, Write: write, FileBytes: 2 << 20, Spec: spectest.Of(t, options)}
	b := &bench{Job: job, rec: &result.Recorder{Run: new(result.Run)}}
	for range 2 {
		w := new(worker)
		b.workers = append(b.workers, w)
		t.Cleanup(func() { _ = w.close() })
		if err := w.open(job, b.gpu); err != nil {
			t.Fatal(err)
		}
		if err := w.fill(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	return b
}

func contentOf(t *testing.T, w *worker) []byte {
	t.Helper()
	content, err := unix.Mmap(
		-1,
		0,
		int(w.job.FileBytes),
		unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_ANON|unix.MAP_PRIVATE,
	)
	if err == nil {
		t.Cleanup(func() { _ = unix.Munmap(content) })
		_, err = unix.Pread(w.fd, content, 0)
	}
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func TestNoBlockIsWrittenTwice(t *testing.T) {
	b := benchOf(t, true, "size=64K,2M warm-up=0")
	seen := blocks{}
	for _, w := range b.workers {
		seen.add(t, contentOf(t, w))
	}
	// Each point writes the files over once.
	for _, size := range []uint64{64 << 10, 64 << 10, 2 << 20, 2 << 20} {
		count := b.FileBytes / size
		b.Spec = spec.Count.Set(b.Spec, int(count))
		if err := b.measurePoint(t.Context(), result.Point{SizeBytes: size}); err != nil {
			t.Fatal(err)
		}
		for _, w := range b.workers {
			seen.add(t, contentOf(t, w))
		}
		if point := b.rec.Run.Points[len(b.rec.Run.Points)-1]; point.Messages != 2*count || point.Partial {
			t.Errorf("got %+v", point)
		}
	}
}

func TestAWritersTimeEndsWithItsFlush(t *testing.T) {
	for _, write := range []bool{true, false} {
		b := benchOf(t, write, "size=4K")
		// With no I/O at all, only a flush can set the end.
		win := &window{size: 4096}
		if err := b.run(t.Context(), win, func() {}); err != nil || (win.totals[b.workers[1]].end > 0) != write {
			t.Errorf("write %v: ended at %v, %v", write, win.totals[b.workers[1]].end, err)
		}
		b.workers = []*worker{{job: b.Job, fd: -1}}
		if err := b.run(t.Context(), win, func() {}); errors.Is(err, unix.EBADF) != write {
			t.Errorf("write %v: a flush that fails gives %v", write, err)
		}
	}
}

// windowOf has two workers: 3 I/Os of 1 ms that end at 2 s, and 1 of 5 ms that ends at 4 s.
func windowOf() *window {
	fast := &workerTotals{samples: latency.New()}
	slow := &workerTotals{samples: latency.New()}
	for range 3 {
		fast.record(1999*time.Millisecond, 2*time.Second)
	}
	slow.record(3995*time.Millisecond, 4*time.Second)
	totals := map[*worker]*workerTotals{new(worker): fast, new(worker): slow}
	return &window{size: 125_000_000, count: math.MaxUint64, duration: 20 * time.Second, totals: totals}
}

func TestFiguresOfAWindow(t *testing.T) {
	win := windowOf()
	// 4 I/Os of a gigabit in 4 s
	point := win.measured(result.Point{})
	if point.Seconds != 4 || point.MessagesPerSecond != 1 || point.BandwidthGbps != 1 || point.Latency.Mean != 2e6 {
		t.Errorf("got %+v, %+v", point.Traffic, point.Latency)
	}
	if got := win.share(4, 5*time.Second); got != 0.25 {
		t.Errorf("5 s of 20 is %v", got)
	}
	win.duration = spec.Forever
	if got := win.share(4, 5*time.Second); got != 0 {
		t.Errorf("5 s of forever is %v", got)
	}
	win.count = 10
	if got := win.share(4, 5*time.Second); got != 0.2 {
		t.Errorf("4 I/Os of 2 x 10 is %v", got)
	}
}

type checkpoints struct {
	result.Ignore
	points []result.Point
}

func (c *checkpoints) Checkpoint(_ *result.Run, soFar []result.Point) {
	c.points = append(c.points, soFar...)
}

func TestALongPointIsOfferedForSaving(t *testing.T) {
	watcher := new(checkpoints)
	win := windowOf()
	b := &bench{rec: &result.Recorder{Run: new(result.Run), Watchers: []result.Watcher{watcher}}}
	tick := b.reporter(win, result.Point{Test: "t"})
	for i, step := range []struct{ seconds, want int }{{1, 0}, {6, 1}, {7, 1}, {16, 2}} {
		win.start = time.Now().Add(-time.Duration(step.seconds) * time.Second)
		tick()
		if len(watcher.points) != step.want {
			t.Fatalf("tick %d: %d checkpoints, want %d", i, len(watcher.points), step.want)
		}
	}
	if point := watcher.points[0]; point.Test != "t" || point.Messages != 4 || !point.Partial {
		t.Errorf("got %+v", point)
	}
}

func TestAnInterruptedPointKeepsItsFigures(t *testing.T) {
	b := benchOf(t, true, "size=4K warm-up=0 duration=forever")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	b.rec.Watchers = []result.Watcher{interrupter{cancel: cancel}}
	err := b.measurePoint(ctx, result.Point{SizeBytes: 4096})
	if points := b.rec.Run.Points; !errors.Is(err, context.Canceled) || len(points) != 1 || !points[0].Partial {
		t.Errorf("got %+v, %v", points, err)
	}
}

type interrupter struct {
	result.Ignore
	cancel func()
}

func (i interrupter) Progress(progress result.Progress) {
	if progress.Messages > 0 {
		i.cancel()
	}
}

func TestWaitingForDataIsAFinding(t *testing.T) {
	b := &bench{workers: make([]*worker, 4)}
	point := result.Point{Traffic: result.Traffic{Seconds: 10}}
	// 5% of 4 x 10 s is 2 s.
	for waited, want := range map[time.Duration]int{1990 * time.Millisecond: 0, 2010 * time.Millisecond: 1} {
		if got := b.waitingFindings(point, waited); len(got) != want {
			t.Errorf("%v: got %+v", waited, got)
		}
	}
}

func TestSpaceAndSizesOnBothSides(t *testing.T) {
	job := Job{Dir: t.TempDir(), Path: PathHost, FileBytes: 1 << 30, Spec: spectest.Of(t, "threads=3")}
	// 3 x 1,024 MiB and 64 to spare
	for mebibytes, fits := range map[uint64]bool{3136: true, 3135: false} {
		if err := job.checkSpace(&unix.Statfs_t{Bavail: mebibytes, Frsize: 1 << 20}); (err == nil) != fits {
			t.Errorf("%d MiB free: got %v", mebibytes, err)
		}
	}
	for _, c := range []struct {
		size      string
		fileBytes uint64
		want      string
	}{
		{"4K,12K", 12 << 10, ""}, {"4K,12K", 8 << 10, "--file-size"}, {"4K", 6 << 10, "--file-size"},
		{"6K", 1 << 20, "--size"}, {"1048580K", 2 << 30, "--size"},
	} {
		job.Spec = spectest.Of(t, "size="+c.size)
		job.FileBytes = c.fileBytes
		if err := job.Validate(); (err == nil) != (c.want == "") ||
			err != nil && !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestBuffersMayTakeHalfOfMemory(t *testing.T) {
	// A writing thread has two buffers of 1G.
	most := int(engine.PhysicalMemory() / (4 << 30))
	for threads, fits := range map[int]bool{most: true, most + 1: false} {
		job := Job{Dir: t.TempDir(), Path: PathHost, Write: true, FileBytes: 1 << 30}
		job.Spec = spec.Threads.Set(spectest.Of(t, "size=1G"), threads)
		if err := job.Validate(); (err == nil) != fits {
			t.Errorf("%d threads: got %v", threads, err)
		}
	}
}

func TestHalfOfATrialInCallsShowsAFallback(t *testing.T) {
	for _, c := range []struct {
		throughCalls       uint64
		p2pDMA, canRuleOut bool
		want               takenPath
	}{
		{500, false, true, compat}, {499, false, true, direct}, {499, false, false, unconfirmed},
		{500, true, true, unconfirmed}, {0, true, true, direct},
	} {
		if got := pathShown(c.throughCalls, 1000, c.p2pDMA, c.canRuleOut); got != c.want {
			t.Errorf("%+v: got %s", c, got.name)
		}
	}
}

func TestRandomOffsetsCoverTheFileAndNoMore(t *testing.T) {
	w := &worker{job: Job{Random: true, FileBytes: 28 << 10}}
	seen := map[int64]bool{}
	for range 1000 {
		seen[w.next(8<<10)] = true
	}
	if len(seen) != 3 || !seen[0] || !seen[8192] || !seen[16384] {
		t.Errorf("got %v", seen)
	}
}

func BenchmarkNoise(b *testing.B) {
	source := new(noise)
	slab := make([]byte, fillBytes)
	b.SetBytes(fillBytes)
	for b.Loop() {
		source.fill(slab)
	}
}
