package perftest

import (
	"slices"
	"testing"
)

func TestEveryFlagHasAnOwnForm(t *testing.T) {
	spelledAlike := []string{"port", "all", "duration", "help", "version"}
	for _, f := range flags {
		if _, known := OwnForm(f.name); known == slices.Contains(spelledAlike, f.name) {
			t.Errorf("--%s: known is %t", f.name, known)
		}
	}
	for name := range ownForms {
		if _, known := OwnForm(name); !known {
			t.Errorf("perftest has no --%s", name)
		}
	}
}
