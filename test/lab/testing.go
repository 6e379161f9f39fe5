package lab

import (
	"context"
	"net"
	"net/rpc"
	"testing"
	"time"

	"stride/test/lab/agent"
)

// WaitTimeout bounds each wait of a test, generously, since the guests are emulated.
const WaitTimeout = 4 * time.Minute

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

// Here is the machine that the test runs on, behind a guest's methods.
func Here(t testing.TB) *Guest {
	t.Helper()
	server := rpc.NewServer()
	if err := server.Register(new(agent.Agent)); err != nil {
		t.Fatal(err)
	}
	near, far := net.Pipe()
	go server.ServeConn(far)
	here := &Guest{Name: "here", lab: &Lab{Dir: t.TempDir()}, agent: rpc.NewClient(near)}
	t.Cleanup(here.switchOff)
	return here
}

// Must runs a script that must succeed, and returns its standard output. It works in a clean-up too.
func (g *Guest) Must(t testing.TB, script string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), WaitTimeout)
	defer cancel()
	out, err := g.Shell(ctx, script)
	if err != nil {
		t.Fatal(err)
	}
	return out
}
