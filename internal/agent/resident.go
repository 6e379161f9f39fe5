package agent

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"golang.org/x/sys/unix"
)

// span is a range of addresses.
type span struct{ start, end uintptr }

// shrink keeps the memory of a process small from now on, since a watch stays on a host that has other work.
func shrink() {
	// Go lets the heap grow to 4 MB, times this share, before it collects. A watch has about 1 MB in use.
	const gcPercent = 30
	debug.SetGCPercent(gcPercent)
	debug.FreeOSMemory()
	unmapStartUp()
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
