package schema_test

import (
	"os"
	"path/filepath"
	"testing"

	"stride/internal/cli"
)

// TestMain lets the test binary be a fabric's agent.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "fabric" {
		os.Exit(cli.Process())
	}
	m.Run()
}

// agentThatFailsOnce gives an --agent-path with which one host is absent at the start.
func agentThatFailsOnce(t *testing.T) string {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "agent")
	script := "#!/bin/sh\nmkdir \"$0.failed\" 2>/dev/null && exit 1\nexec '" + self + "' \"$@\"\n"
	if err := os.WriteFile(path, []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}
