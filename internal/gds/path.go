package gds

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"stride/internal/host"
	"stride/internal/result"
)

// takenPath is the way that the bytes really go.
type takenPath struct{ name, why string }

var (
	toHost      = takenPath{PathHost, "O_DIRECT to host memory; no GPU"}
	bounced     = takenPath{PathBounce, "O_DIRECT to pinned host memory, and a copy to or from the GPU"}
	direct      = takenPath{"cufile-direct", "compat mode is off, and the bytes passed through no read or write call"}
	compat      = takenPath{"cufile-compat", "the bytes passed through this process's read or write calls"}
	unconfirmed = takenPath{"cufile-unconfirmed", "a fallback can be neither shown nor ruled out"}
	forced      = takenPath{compat.name, "cufile.json or the environment forces compat mode"}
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
func (b *bench) pathOf(size uint64) (takenPath, error) {
	switch b.Path {
	case PathHost:
		return toHost, nil
	case PathBounce:
		return bounced, nil
	}
	forceCompat, p2pDMA := modes()
	if forceCompat {
		return forced, nil
	}
	const probeBytes = 1 << 20 // far more than a log could add
	w := b.workers[0]
	before, counted := callBytes(b.Write)
	var moved uint64
	for ; moved < probeBytes; moved += size {
		buffer, err := w.nextBuffer(int(size))
		if err == nil {
			err = w.move(buffer, int(size), 0)
		}
		if err != nil {
			return takenPath{}, err
		}
	}
	after, _ := callBytes(b.Write)
	throughCalls := max(after, before) - before
	canRuleOut := counted && !w.cuFile.CompatAllowed()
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

// callBytes is how many bytes this process has moved through read calls, or through write calls.
func callBytes(write bool) (uint64, bool) {
	label := "rchar: "
	if write {
		label = "wchar: "
	}
	counters, _ := os.ReadFile("/proc/self/io") // a kernel may lack it
	_, rest, _ := strings.Cut(string(counters), label)
	digits, _, _ := strings.Cut(rest, "\n")
	bytes, err := strconv.ParseUint(digits, 10, 64)
	return bytes, err == nil
}

func mountOf(system host.System, dir string) (deepest host.Mount) {
	dir, _ = filepath.Abs(dir)
	dir, _ = filepath.EvalSymlinks(dir) // a failure leaves the mount unknown
	for _, mount := range system.Mounts() {
		if strings.HasPrefix(dir+"/", strings.TrimSuffix(mount.Path, "/")+"/") && len(mount.Path) >= len(deepest.Path) {
			deepest = mount
		}
	}
	return deepest
}

func (b *bench) findings(test pathTest) []result.Finding {
	var findings []result.Finding
	add := func(id, message, fix string) {
		findings = append(findings, result.Finding{
			ID: id, Severity: result.Warning, Test: test.Name, Host: b.host, Message: message, Fix: fix,
		})
	}
	switch test.path {
	case compat, forced:
		add("gds-compat", "cuFile fell back to POSIX I/O through host memory; this is not GPUDirect",
			"run stride gds check and gdscheck -p")
	case unconfirmed:
		add("gds-unconfirmed", "cuFile may fall back to host memory, so these figures need not be GPUDirect's",
			"set allow_compat_mode to false in "+ConfigPath()+"; with use_pci_p2pdma, ask gdscheck -p")
	}
	if b.mount.Type == "tmpfs" || b.mount.Type == "ramfs" {
		add("gds-in-memory", b.Dir+" is in memory, so these figures measure no storage", "name a folder on the storage")
	}
	return findings
}
