package gds

import (
	"os"
	"strconv"
	"strings"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/result"
	"stride/internal/spec"
)

type takenPath = protocol.StoragePath

var (
	toHost  = takenPath{Name: spec.PathHost, Why: "O_DIRECT to host memory; no GPU"}
	bounced = takenPath{Name: spec.PathBounce, Why: "O_DIRECT to pinned host memory, and a copy to or from the GPU"}
	direct  = takenPath{
		Name: result.CuFileDirect, Why: "compat mode is off, and the bytes passed through no read or write call",
	}
	compat = takenPath{
		Name: result.CuFileCompat, Why: "the bytes passed through this process's read or write calls",
	}
	unconfirmed = takenPath{Name: result.CuFileUnconfirmed, Why: "a fallback can be neither shown nor ruled out"}
	forced      = takenPath{Name: result.CuFileCompat, Why: "cufile.json or the environment forces compat mode"}
)

// modes reads two switches as cuFile does: from its file, which may be missing, and its environment.
func modes() (forceCompat, p2pDMA bool) {
	var root *node
	if config, err := ReadConfig(ConfigPath()); err == nil {
		root = config.root
	}
	forceCompat = root.at(keyForceCompat).isTrue() || switchedOn(forceCompatVariable)
	p2pDMA = root.at(keyP2PDMA).isTrue() || switchedOn(p2pDMAVariable)
	return forceCompat, p2pDMA
}

// pathOf tries a size. cuFile's fallback succeeds as the direct path does, but the kernel counts its bytes.
func (w *worker) pathOf(size uint64) (takenPath, error) {
	switch w.job.Path {
	case spec.PathHost:
		return toHost, nil
	case spec.PathBounce:
		return bounced, nil
	}
	forceCompat, p2pDMA := modes()
	if forceCompat {
		return forced, nil
	}
	const probeBytes = 1 << 20            // far more than a log could add
	const processCounts = "/proc/self/io" // cuFile has threads of its own
	counter := "rchar"
	if w.job.Write {
		counter = "wchar"
	}
	trial := request{w.spans[0].file, w.spans[0].offset, size}
	before, counted := ioCount(processCounts, counter)
	var moved uint64
	for ; moved < probeBytes; moved += size {
		var err error
		if w.job.Write {
			_, _, err = w.do(trial, time.Now())
		} else {
			err = w.move(trial, 0) // unverified, since verifying may make read calls
		}
		if err != nil {
			return takenPath{}, err
		}
	}
	after, _ := ioCount(processCounts, counter)
	throughCalls := max(after, before) - before
	canRuleOut := counted && !trial.cuFile.CompatAllowed()
	return pathShown(throughCalls, moved, p2pDMA, canRuleOut), nil
}

// pathShown judges some I/O by how many of its bytes passed through read or write calls. A fallback
// is ruled out only where those calls are counted and compat mode is off.
func pathShown(throughCalls, moved uint64, p2pDMA, canRuleOut bool) takenPath {
	switch called := throughCalls >= moved/2; {
	case called && p2pDMA:
		// The kernel's P2P DMA works through read and write calls too, so the count cannot tell the two apart.
		return unconfirmed
	case called:
		return compat
	case canRuleOut:
		return direct
	}
	return unconfirmed
}

// ioCount reads one of the kernel's counts of the I/O of a process or thread.
func ioCount(file, counter string) (uint64, bool) {
	counters, _ := os.ReadFile(file) // a kernel may lack it
	_, rest, _ := strings.Cut(string(counters), counter+": ")
	digits, _, _ := strings.Cut(rest, "\n")
	bytes, err := strconv.ParseUint(digits, 10, 64)
	return bytes, err == nil
}
