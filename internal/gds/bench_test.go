package gds

import (
	"bytes"
	"compress/flate"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"stride/internal/agent/protocol"
	"stride/internal/host"
	"stride/internal/latency"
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

// jobOf has files of 2 MiB, unless the options say otherwise.
func jobOf(t *testing.T, options string, targets ...string) Job {
	t.Helper()
	asked := spectest.Of(t, "file-size=2M").Merge(spectest.Of(t, options))
	return NewJob("", spec.Dir.Set(asked, targets))
}

// benchOf has its files ready, by default in a folder of its own.
func benchOf(t *testing.T, options string, targets ...string) *Bench {
	t.Helper()
	if targets == nil {
		targets = []string{t.TempDir()}
	}
	b, err := Open(t.Context(), jobOf(t, options, targets...), host.System{}, 0, 1)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.Close(context.Background()) })
	if _, err := b.Fill(t.Context()); err != nil {
		t.Fatal(err)
	}
	return b
}

// measure has each thread do so many I/Os, and gives the last reading.
func measure(t *testing.T, b *Bench, size, count uint64) (last protocol.StorageReading, err error) {
	t.Helper()
	err = b.Start(protocol.StorageWindow{Size: size, Count: count, Duration: spec.Forever, Tick: time.Second})
	for err == nil && !last.Last {
		var readings []protocol.StorageReading
		if readings, err = b.Read(t.Context(), false); err == nil {
			last = readings[len(readings)-1]
		}
	}
	return last, err
}

// plainFile opens a worker's scratch file, which has no name, without O_DIRECT.
func plainFile(t *testing.T, w *worker) *os.File {
	t.Helper()
	file, err := os.OpenFile(fmt.Sprint("/proc/self/fd/", w.spans[0].fd), os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func contentOf(t *testing.T, w *worker) []byte {
	t.Helper()
	content, err := io.ReadAll(plainFile(t, w))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func TestNoBlockIsWrittenTwice(t *testing.T) {
	for _, verify := range []string{"false", "true"} {
		b := benchOf(t, "write=true threads=2 size=64K,2M verify="+verify)
		seen := blocks{}
		addFiles := func() {
			for _, w := range b.workers {
				content := contentOf(t, w)
				// A verified block starts with its file and offset, which stay the same.
				seen.add(t, append(content[16:], make([]byte, 16)...))
			}
		}
		addFiles()
		// Each window writes the files over once.
		for _, size := range []uint64{64 << 10, 64 << 10, 2 << 20, 2 << 20} {
			count := b.FileBytes / size
			if last, err := measure(t, b, size, count); err != nil || last.Messages[0] != 2*count {
				t.Fatalf("got %+v, %v", last, err)
			}
			addFiles()
		}
	}
}

func TestAWritersTimeEndsWithItsFlush(t *testing.T) {
	for options, flushes := range map[string]bool{"write=true": true, "write=false": false} {
		last, err := measure(t, benchOf(t, options), 1<<20, 1)
		if err != nil || (last.Totals.Parts[0].Flush > 0) != flushes {
			t.Errorf("%s: got %+v, %v", options, last.Totals, err)
		}
	}
	broken := &worker{job: Job{Write: true}, spans: []span{{file: &file{fd: -1}}}}
	if err := new(window).work(t.Context(), broken, new(workerLog)); !errors.Is(err, unix.EBADF) {
		t.Errorf("a flush that fails gives %v", err)
	}
}

func TestTheKernelCountsTheSameBytes(t *testing.T) {
	for options, counter := range map[string]string{"write=false": "read_bytes", "write=true": "write_bytes"} {
		b := benchOf(t, "threads=2 size=64K random=true "+options)
		before, counted := ioCount("/proc/self/io", counter)
		last, err := measure(t, b, 64<<10, 100)
		after, _ := ioCount("/proc/self/io", counter)
		if !counted || inMemory(b.workers[0].spans[0].fd) || after == before {
			t.Skip("the kernel counts no I/O in the temporary folder")
		}
		// 200 I/Os are 12,800 KiB, and the file system may add some of its own.
		if kib := (after - before) >> 10; err != nil || last.Messages[0] != 200 || kib < 12800 || kib > 14080 {
			t.Errorf("%s: %v I/Os, and the kernel counted %d KiB (%v)", options, last.Messages, kib, err)
		}
		if last.Totals.Parts[0].Cached {
			t.Errorf("%s: direct I/O is taken for cached", options)
		}
	}
}

func TestReadsFromThePageCacheAreNoticed(t *testing.T) {
	b := benchOf(t, "size=64K")
	// As a file system does that takes O_DIRECT and ignores it.
	contentOf(t, b.workers[0])
	if _, err := unix.FcntlInt(uintptr(b.workers[0].spans[0].fd), unix.F_SETFL, 0); err != nil {
		t.Fatal(err)
	}
	if _, counted := ioCount(threadCounts, "read_bytes"); !counted {
		t.Skip("the kernel counts no I/O")
	}
	if last, err := measure(t, b, 64<<10, 100); err != nil || !last.Totals.Parts[0].Cached {
		t.Errorf("got %+v, %v", last.Totals, err)
	}
	if !tooFewFetched(899, 1000) || tooFewFetched(900, 1000) {
		t.Error("the threshold is not 90%")
	}
}

func TestAReadingHoldsWhatHadCompletedByItsTime(t *testing.T) {
	const ms = time.Millisecond
	log := &workerLog{done: true, flushed: 260 * ms, waited: 13 * ms}
	log.fresh = []completion{{2 * ms, 40 * ms}, {40 * ms, 100 * ms}, {100 * ms, 101 * ms}}
	win := &window{readings: make(chan protocol.StorageReading, 9), interval: latency.New()}
	win.Tick = 100 * ms
	win.IntervalTicks = 2
	win.parts = []*partLog{{workers: []*workerLog{log}, samples: latency.New(), began: math.MaxInt64}}
	ended := make(chan error, 1)
	ended <- nil
	if err := win.sample(t.Context(), ended); err != nil || len(win.readings) != 3 {
		t.Fatalf("%d readings, %v", len(win.readings), err)
	}
	if first := <-win.readings; first.Messages[0] != 2 || !first.Busy || first.Interval != nil {
		t.Errorf("the first is %+v", first)
	}
	if second := <-win.readings; second.Messages[0] != 3 || second.Busy || second.Interval.Count() != 3 {
		t.Errorf("the second is %+v", second)
	}
	last := <-win.readings
	part := last.Totals.Parts[0]
	if !last.Last || part.Began != 2*ms || part.Ended != 101*ms || part.Flush != 159*ms || part.Latency.Mean != 33e6 ||
		math.Abs(last.Totals.WaitedShare-0.05) > 1e-9 {
		t.Errorf("the last is %+v", last.Totals)
	}
}

func TestStorageThatHangsIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &Bench{Job: jobOf(t, "timeout=10s", "/mnt/dead")}
		beat := &heartbeat{place: "/mnt/dead"}
		returns := make(chan struct{})
		began := time.Now()
		err := b.alone(t.Context(), beat, func(context.Context) error {
			for range 3 {
				time.Sleep(8500 * time.Millisecond)
				beat.step()
			}
			<-returns
			return nil
		})
		// The last step, at 25.5 s, is seen at 26 s.
		if err == nil || !strings.Contains(err.Error(), "/mnt/dead has not answered for 10s") ||
			b.Close(t.Context()) != nil || time.Since(began) != 36*time.Second {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
		close(returns)
	})
}

func TestMistakesInAJob(t *testing.T) {
	for options, want := range map[string]string{
		"size=4K,12K file-size=12K": "", "size=4K,12K file-size=8K": "--file-size", "size=4K file-size=6K": "--file-size",
		"size=6K": "--size", "size=1048580K file-size=2G": "--size", "min-bw=90%": "--min-bw", "min-bw=1GB/s": "",
		"existing=true write=true": "--write", "gpu=0,nearest": "--gpu", "gpu=0,none": "--gpu", "gpu=0-3": "",
	} {
		if err := jobOf(t, options, "/d").Validate(); (err == nil) != (want == "") ||
			err != nil && !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: got %v", options, err)
		}
	}
}

func TestBuffersMayTakeHalfOfMemory(t *testing.T) {
	// 2 parts of 3 threads. A writer has two buffers, or to verify three and 4 bytes for each 4K of its file.
	for options, mebibytes := range map[string]float64{"": 6, "write=true": 12, "write=true verify=true": 24} {
		b := &Bench{Job: jobOf(t, "threads=3 file-size=1G "+options), parts: make([]*part, 2)}
		if b.checkFits(2*mebibytes*(1<<20)) != nil || b.checkFits(2*mebibytes*(1<<20)-1) == nil {
			t.Errorf("%s: needs %v bytes", options, b.MemoryBytes())
		}
	}
}

func TestFoldersAndGPUsPairInOrder(t *testing.T) {
	for counts, want := range map[[2]int]string{
		{2, 2}: "[{0 0} {1 1}]", {1, 2}: "[{0 0} {0 1}]", {2, 1}: "[{0 0} {1 0}]",
		{2, 4}: "[{0 0} {0 1} {1 2} {1 3}]", {4, 2}: "[{0 0} {1 0} {2 1} {3 1}]", {2, 3}: "[]", {3, 2}: "[]",
	} {
		if pairs, err := pairUp(counts[0], counts[1]); fmt.Sprint(pairs) != want || (err != nil) != (want == "[]") {
			t.Errorf("%v: got %v, %v", counts, pairs, err)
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
			t.Errorf("%+v: got %s", c, got.Name)
		}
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
