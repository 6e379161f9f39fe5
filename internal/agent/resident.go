package agent

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// span is a range of addresses.
type span struct{ start, end uintptr }

// Go lets the heap grow to 4 MB, times this share, before it collects. A watch has about 1 MB in use.
const watchGCPercent = 30

// processMemory is shared by all of a server's connections.
var processMemory memoryPolicy

// memoryPolicy keeps a process small while it only watches, since a watch stays on a host that has other work.
// A test's figures come first: it meets no more collections or page faults than in a process without a watch.
type memoryPolicy struct {
	mu sync.Mutex
	// tests counts the holders of a turn.
	watches, tests int
	// usualGCPercent is what to go back to while isSmall is set.
	isSmall        bool
	usualGCPercent int
}

func (p *memoryPolicy) addWatch() {
	p.change(+1, 0)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.isSmall {
		debug.FreeOSMemory()
		unmapStartUp()
	}
}

func (p *memoryPolicy) change(watches, tests int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watches += watches
	p.tests += tests
	onlyWatches := p.watches > 0 && p.tests == 0
	switch {
	case onlyWatches && !p.isSmall:
		p.usualGCPercent = debug.SetGCPercent(watchGCPercent)
	case !onlyWatches && p.isSmall:
		debug.SetGCPercent(p.usualGCPercent)
	}
	p.isSmall = onlyWatches
}

// unmapStartUp lets go of the program's own pages, of which a watch needs few. Start-up touches all parts of the
// program, and Linux maps up to 2 MB at each touch, which would be two thirds of an agent's resident memory. The
// pages stay in the page cache, and come back as they are used. A failure costs only that memory.
func unmapStartUp() {
	program, _ := os.Readlink("/proc/self/exe")
	smaps, _ := os.ReadFile("/proc/self/smaps")
	for _, s := range unchangedSpans(string(smaps), program) {
		for _, advice := range []uintptr{unix.MADV_NOHUGEPAGE, unix.MADV_DONTNEED} {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, s.start, s.end-s.start, advice)
		}
	}
}

// unchangedSpans finds a file's read-only mappings that hold nothing but the file. One that the loader has
// relocated would lose that.
func unchangedSpans(smaps, file string) (spans []span) {
	var current span
	var isCandidate bool
	for line := range strings.Lines(smaps) {
		words := strings.Fields(line)
		switch {
		case len(words) < 2:
		case !strings.HasSuffix(words[0], ":"):
			_, err := fmt.Sscanf(words[0], "%x-%x", &current.start, &current.end)
			isOfFile := file != "" && strings.HasSuffix(line, " "+file+"\n")
			isCandidate = err == nil && isOfFile && !strings.Contains(words[1], "w")
		case words[0] == "Anonymous:" || words[0] == "Swap:":
			isCandidate = isCandidate && words[1] == "0"
		case words[0] == "VmFlags:" && isCandidate: // the last line of a mapping
			spans = append(spans, current)
		}
	}
	return spans
}
