package preload

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// marker names the test that a process was started for.
const marker = "STRIDE_TEST_INSIDE"

// IsInside reports whether Rerun started this process for the calling test.
func IsInside(t *testing.T) bool { return os.Getenv(marker) == t.Name() }

// Rerun runs the calling test again in a process that command prepares, and fails if it fails there.
func Rerun(t *testing.T, command func(ctx context.Context, program string, args ...string) *exec.Cmd) {
	t.Helper()
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	cmd := command(t.Context(), os.Args[0], "-test.v", "-test.timeout=2m", "-test.run="+pattern)
	cmd.Env = append(cmd.Env, marker+"="+t.Name())
	output, err := cmd.CombinedOutput()
	switch {
	case err == nil && strings.Contains(string(output), "--- SKIP: "+t.Name()+" "):
		t.Skipf("on the instrument:\n%s", output)
	case err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()+" "):
		t.Fatalf("on the instrument: %v\n%s", err, output)
	}
}
