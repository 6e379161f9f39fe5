// Package leafspine runs commands and tests on a routed leaf/spine fabric made of network namespaces.
// The script beside this file builds it, and its first lines give the names and addresses.
package leafspine

import (
	"context"
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"stride/test/need"
)

//go:embed leafspine
var script []byte

// Fabric is a shape with its faults. The zero value is 8 healthy hosts on 4 leaves and 2 spines.
type Fabric struct {
	// Shape holds the script's settings, such as "SPINES=4 DEAL=1".
	Shape string
	// Faults holds its arguments, such as "slow:leaf2-spine1:50 loss:node3:1".
	Faults string
}

// Command gives the command that builds the fabric and runs a program on its login node. It keeps
// the script in dir.
func (f Fabric) Command(ctx context.Context, dir string, program ...string) (*exec.Cmd, error) {
	path := filepath.Join(dir, "leafspine")
	// A child that is forked while the file is open for writing would make it too busy to run.
	syscall.ForkLock.RLock()
	err := os.WriteFile(path, script, 0o755)
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, err
	}
	arguments := append(strings.Fields(f.Faults), "--")
	command := exec.CommandContext(ctx, path, append(arguments, program...)...)
	command.Env = append(os.Environ(), strings.Fields(f.Shape)...)
	return command, nil
}

// ForTest is Command for a test, which it ends if this machine cannot build a fabric.
func (f Fabric) ForTest(t testing.TB, program ...string) *exec.Cmd {
	t.Helper()
	need.Root(t)
	for _, name := range []string{"bash", "ip", "tc", "nft", "unshare", "setpriv", "sysctl"} {
		need.Program(t, name)
	}
	const hashFields = "/proc/sys/net/ipv4/fib_multipath_hash_fields"
	if exec.Command("unshare", "--mount", "--net", "test", "-f", hashFields).Run() != nil {
		need.Missing(t, "the right to make namespaces, on Linux 5.14 or later with multipath routing")
	}
	command, err := f.Command(t.Context(), t.TempDir(), program...)
	if err != nil {
		t.Fatal(err)
	}
	return command
}

// Inside is true on the login node. Elsewhere it runs the calling test again there, and is false.
func (f Fabric) Inside(t *testing.T) bool {
	t.Helper()
	if os.Getenv("IN_LEAFSPINE") != "" {
		return true
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	only := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	output, err := f.ForTest(t, self, "-test.v", "-test.run", only).CombinedOutput()
	t.Logf("%s", output)
	if err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Errorf("the test did not pass on the fabric (%v)", err)
	}
	return false
}
