package lab

import (
	"context"
	"testing"
	"time"
)

// Patience bounds each wait of a test, generously, since the guests are emulated.
const Patience = 2 * time.Minute

// ForTest boots a lab that lasts as long as the test. Booting is slow: share one among subtests.
func ForTest(t testing.TB, guests int) *Lab {
	t.Helper()
	l, err := Boot(t.Context(), guests)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := l.Close(); err != nil {
			t.Error(err)
		}
	})
	return l
}

// Must runs a script that must succeed, and returns its standard output. It works in a clean-up too.
func (g *Guest) Must(t testing.TB, script string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	out, err := g.Shell(ctx, script)
	if err != nil {
		t.Fatal(err)
	}
	return out
}
