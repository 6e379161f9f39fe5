// Package need states what a test needs from its machine. A test that lacks it is skipped,
// unless STRIDE_TEST_STRICT=1 says that this machine should have everything.
package need

import (
	"os"
	"os/exec"
	"testing"
)

// Program returns the path of an outside program.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "the program "+name)
	}
	return path
}

// Root ends the test unless it runs as root.
func Root(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Missing(t, "root")
	}
}

// Missing ends a test that cannot run without what.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("STRIDE_TEST_STRICT") == "1" {
		t.Fatalf("this test needs %s, and STRIDE_TEST_STRICT=1 forbids skipping it", what)
	}
	t.Skipf("this test needs %s", what)
}
