//go:build cgo

package calnic_test

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stride/internal/result"
	"stride/test/fakecuda/library"
)

// place is where the device found a request's buffer.
type place struct{ key, addr uint64 }

// access is a line of calnic's log.
type access struct {
	length, inline uint64
	// at holds the buffer at the end that posted, and then at its peer.
	at [2]place
}

// accessesOf runs a test, and gives the requests of its client that the device delivered.
func accessesOf(t *testing.T, args, settings string) (result.Run, []access) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "accesses")
	run := newHosts(t, settings+" client:ACCESSES="+path).succeed(args)
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var log []access
	for line := range strings.Lines(string(text)) {
		var a access
		_, err := fmt.Sscan(line, &a.length, &a.inline, &a.at[0].key, &a.at[0].addr, &a.at[1].key, &a.at[1].addr)
		if err != nil {
			t.Fatal(err)
		}
		const longestOwnMessage = 4 // a credit, a notice or the probe of a path
		if a.length > longestOwnMessage {
			log = append(log, a)
		}
	}
	return run, log
}

// touched counts the cache lines that one end's buffers covered, in bytes, and their regions.
func touched(log []access, end int) (bytes uint64, regions int) {
	lines := map[uint64]bool{}
	keys := map[uint64]bool{}
	for _, a := range log {
		keys[a.at[end].key] = true
		for line := a.at[end].addr / 64; line <= (a.at[end].addr+a.length-1)/64; line++ {
			lines[line] = true
		}
	}
	return 64 * uint64(len(lines)), len(keys)
}

type memoryCase struct{ args, settings string }

func (c memoryCase) name() string { return caseName(c.args, c.settings) }

// Each count is one pass through 96K, so that a block which is taken twice leaves another out.
func TestOnePassTouchesTheWholeWorkingSetInEveryRegion(t *testing.T) {
	const mix = " --size-mix 64=4,256=3,1K=1" // 8 messages in 2K
	each(t, []memoryCase{
		{"write bw -s 1K -n 96 --post-api ibv_post_send", ""},
		{"write bw -n 128 -q 3 --post-api ibv_wr" + mix, ""},
		{"write bw -n 96 -q 4 --threads 2 -b -e" + mix, ""},
		{"write bw -n 384 --verify" + mix, ""},
		{"write bw -n 384 -c UC" + mix, ""},
		{"read bw -n 192 -q 2" + mix, ""},
		{"read bw -n 384 --verify" + mix, "POSE=efa"},
		{"send bw -n 192 -q 2 -r 16" + mix, ""},
		{"send bw -n 96 -s 1K -r 8 --recv-post-list 3", ""},
		{"send bw -n 96 -s 1K --verify -t 4 -r 5", ""},
		{"atomic bw -n 768 -q 2", ""},
		{"atomic lat -n 1536 --verify", ""},
		{"read lat -n 384" + mix, ""},
		{"send lat -n 192 -q 2 -I 0" + mix, ""},
		{"write lat -n 384 -I 0" + mix, ""},
	}, func(t *testing.T, c memoryCase) {
		run, log := accessesOf(t, c.args+" --working-set 96K --regions 7 --random-offsets", c.settings)
		for end := range 2 {
			if bytes, regions := touched(log, end); bytes != 96<<10 || regions != 7 {
				t.Errorf("end %d: the device touched %d bytes in %d regions, want 98304 in 7", end, bytes, regions)
			}
		}
		for _, finding := range run.Findings {
			if finding.ID == "working-set-untouched" {
				t.Error(finding.Message)
			}
		}
	})
}

func TestOffsetsAreInOrderOrShuffledAlikeInEveryRunAndLoop(t *testing.T) {
	t.Parallel()
	offsets := func(more string) (offsets []uint64) {
		_, log := accessesOf(t, "write bw -s 1K -n 300 --working-set 100K "+more, "")
		base := slices.MinFunc(log, func(a, b access) int { return cmp.Compare(a.at[1].addr, b.at[1].addr) }).at[1].addr
		for _, a := range log {
			offsets = append(offsets, (a.at[1].addr-base)/1024)
		}
		return offsets
	}
	for i, block := range offsets("") {
		if block != uint64(i%100) {
			t.Fatalf("message %d took block %d", i, block)
		}
	}
	shuffled := offsets("--random-offsets --regions 3")
	if inGo := offsets("--random-offsets --regions 3 -e"); !slices.Equal(shuffled, inGo) {
		t.Errorf("the C loop took %v, and the Go loop %v", shuffled, inGo)
	}
	jumps := map[uint64]bool{}
	for i := range 99 {
		jumps[shuffled[i+1]-shuffled[i]] = true
	}
	if len(jumps) < 50 {
		t.Errorf("99 steps have only %d lengths: %v", len(jumps), shuffled)
	}
}

func TestAMixCountsTheBytesThatTheDeviceDelivered(t *testing.T) {
	each(t, []memoryCase{
		{"write bw -n 13", ""},
		{"read bw -n 101 -q 3", ""},
		{"send bw -n 101 -c UD", "LOSS_EVERY=4"},
		{"write bw -n 101 -c UC -e", "LOSS_EVERY=3"},
	}, func(t *testing.T, c memoryCase) {
		run, log := accessesOf(t, c.args+" --size-mix 8=70,201=25,4000=5 -I 32", c.settings)
		var bytes uint64
		for _, a := range log {
			bytes += a.length
			if fits := a.length <= 32 && !strings.HasPrefix(c.args, "read"); fits != (a.inline == 1) {
				t.Fatalf("a message of %d bytes has inline %d", a.length, a.inline)
			}
		}
		point := run.Points[0]
		if point.Bytes != bytes || point.Messages != uint64(len(log)) || point.SizeBytes != 256 {
			t.Errorf("the device delivered %d bytes in %d messages: %+v", bytes, len(log), point)
		}
		if want := float64(bytes) * 8 / 1e9 / point.Seconds; math.Abs(point.BandwidthGbps/want-1) > 1e-9 {
			t.Errorf("the bandwidth is %v, want %v", point.BandwidthGbps, want)
		}
	})
}

func TestEachSizeOfAListGoesThroughTheWholeWorkingSet(t *testing.T) {
	t.Parallel()
	_, log := accessesOf(t, "send bw -s 256,4K -n 256 --working-set 64K --regions 4", "")
	bySize := map[uint64][]access{}
	for _, a := range log {
		bySize[a.length] = append(bySize[a.length], a)
	}
	for _, size := range []uint64{256, 4096} {
		if bytes, regions := touched(bySize[size], 1); bytes != 64<<10 || regions != 4 {
			t.Errorf(
				"size %d of %v touched %d bytes in %d regions",
				size,
				slices.Sorted(maps.Keys(bySize)),
				bytes,
				regions,
			)
		}
	}
}

func TestVerifyFindsDamageInAWorkingSet(t *testing.T) {
	const shape = " --verify -n 400 -q 2 --working-set 256K --regions 5 --random-offsets"
	const mix = " --size-mix 100=3,3000=1"
	each(t, []memoryCase{
		{"write bw" + mix, "DAMAGE=corrupt DAMAGE_OFFSET=2999"},
		{"write bw" + mix, "DAMAGE=stale DAMAGE_OFFSET=50"},
		{"read bw" + mix, "DAMAGE=drop"},
		{"send bw --srq" + mix, "DAMAGE=stale DAMAGE_OFFSET=1000"},
		{"send lat" + mix, "DAMAGE=corrupt"},
		{"atomic bw", "DAMAGE=corrupt"},
	}, func(t *testing.T, c memoryCase) {
		h := newHosts(t, "client:DAMAGE_AT=600 "+c.settings)
		h.fail(c.args+shape, "verify failed on QP")
	})
}

func TestARefusedRegistrationSaysWhatWasWantedAndTheLimit(t *testing.T) {
	t.Parallel()
	h := newHosts(t, "server:MEMLOCK=1048576")
	h.fail("write bw -n 5 --working-set 4M --regions 8",
		"region 3 of 8, which hold 4194304 bytes in all", "limit is 1048576 bytes")
}

func TestAPointThatMissesPartOfItsWorkingSetSaysSo(t *testing.T) {
	t.Parallel()
	for count, want := range map[string]bool{"98": true, "99": false} {
		run := newHosts(t, "").succeed("write bw -s 1K --working-set 100K -n " + count)
		said := slices.ContainsFunc(
			run.Findings,
			func(f result.Finding) bool { return f.ID == "working-set-untouched" },
		)
		if said != want {
			t.Errorf("%s messages: got %+v", count, run.Findings)
		}
	}
}

func TestAWorkingSetCountsAgainstAServersCap(t *testing.T) {
	t.Parallel()
	outcome := newHosts(t, "").stride("write bw -n 5 --working-set 8M --max-memory 4M")
	if said := outcome.Client.Stderr; !strings.Contains(said, "--working-set: ") ||
		!strings.Contains(said, "allows 4M") {
		t.Errorf("got %s", said)
	}
}

func TestAWorkingSetOnGPUsIsCutIntoRegions(t *testing.T) {
	t.Setenv("LD_LIBRARY_PATH", library.Build(t))
	for _, test := range []string{"read bw --verify", "write lat"} {
		args := test + " --gpu 0 --remote-gpu 0 -s 1K -n 96 --working-set 96K --regions 7 --random-offsets"
		_, log := accessesOf(t, args, "DMABUF=1")
		if bytes, regions := touched(log, 1); bytes != 96<<10 || regions != 7 {
			t.Errorf("%s: the device touched %d bytes in %d regions", test, bytes, regions)
		}
	}
}
