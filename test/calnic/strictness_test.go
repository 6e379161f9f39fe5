//go:build cgo

package calnic_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"stride/test/calnic"
	"stride/test/duet"
)

// The verbs device makes none of the mistakes that calnic looks for, so a C program makes them.
func TestMistakesAreCaught(t *testing.T) {
	fabric := calnic.New(t)
	program := filepath.Join(t.TempDir(), "mistakes")
	if err := duet.One(exec.Command("cc", "testdata/mistakes.c", "-o", program, "-libverbs")).Err(); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		mistake, want string
		violation     bool
	}{
		{"none", "success", false},
		{"none-with-dma-buf", "success", false},
		{"dma-buf-offset", "Invalid argument", true},
		{"send-overflow", "Cannot allocate memory", true},
		{"receive-overflow", "Cannot allocate memory", true},
		{"cq-overflow", "poll failed", true},
		{"inline", "Cannot allocate memory", true},
		{"early-post", "Invalid argument", true},
		{"missing-attribute", "Invalid argument", true},
		{"extra-attribute", "Invalid argument", true},
		{"too-many-reads", "Invalid argument", true},
		{"uneven-reads", "remote invalid request error", true},
		{"uneven-mtu", "remote invalid request error", true},
		{"qp-access", "remote access error", true},
		{"local-key-as-remote", "remote access error", true},
		{"wrong-lid", "transport retry counter exceeded", false},
		{"wrong-psn", "transport retry counter exceeded", false},
		{"no-receive", "RNR retry counter exceeded", false},
	} {
		t.Run(c.mistake, func(t *testing.T) {
			h := hosts{t: t, client: fabric.Host("LINK=ib")}
			end := duet.One(h.client.Command(t.Context(), program, c.mistake))
			if got := strings.TrimSpace(end.Stdout); got != c.want || end.Err() != nil {
				t.Errorf("got %q, want %q (%v)", got, c.want, end.Err())
			}
			if violations := h.stats(h.client).Violations; (violations > 0) != c.violation {
				t.Errorf("%d violations were counted: %s", violations, end.Stderr)
			}
		})
	}

	t.Run("misspelt setting", func(t *testing.T) {
		end := duet.One(fabric.Host("RATES=100").Command(t.Context(), program, "none"))
		if end.Err() == nil || !strings.Contains(end.Stderr, "unknown setting CALNIC_RATES") {
			t.Errorf("the setting was not refused: %s", end.Stderr)
		}
	})
}
