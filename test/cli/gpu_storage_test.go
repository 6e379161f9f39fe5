//go:build cgo

package cli_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"stride/test/fakecuda/library"
)

// The files have no name, so they are read through the descriptors of a run that is under way.
func TestWritesFromAGPUAreAllDifferent(t *testing.T) {
	libraries := library.Build(t)
	for _, path := range []string{"cufile", "bounce"} {
		dir := t.TempDir()
		cmd := exec.CommandContext(t.Context(), "stride", strings.Fields(
			"gds bench . --write --file-size 4M -s 64K --threads 2 -n 64 --repeat 10000 --no-save --format jsonl --path "+path,
		)...)
		cmd.Dir = dir
		cmd.Env = append(os.Environ(), "LD_LIBRARY_PATH="+libraries, "FAKECUDA_CUFILE=direct")
		events, err := cmd.StdoutPipe()
		must(t, err)
		must(t, cmd.Start())
		// Once a point has ended, the files have been written over.
		for lines := bufio.NewScanner(events); lines.Scan() && !strings.Contains(lines.Text(), `"event":"point"`); {
			continue
		}
		sectors := map[[16]byte]bool{}
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", cmd.Process.Pid))
		for _, descriptor := range descriptors {
			if target, _ := os.Readlink(descriptor); !strings.Contains(target, "stride-gds-") {
				continue
			}
			content, err := os.ReadFile(descriptor)
			must(t, err)
			for ; len(content) > 0; content = content[512:] {
				sectors[[16]byte(content)] = true
			}
		}
		must(t, cmd.Process.Kill())
		_ = cmd.Wait() // it was killed
		if len(sectors) != 16384 {
			t.Errorf("%s: %d of 16384 sectors differ", path, len(sectors))
		}
	}
}
