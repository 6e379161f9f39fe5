package launch

import (
	"context"
	"errors"
	"net/netip"
	"testing"
	"time"

	"stride/internal/control"
)

// lastingManual starts a manual job of two hosts, and gives a way to start their agents.
func lastingManual(t *testing.T, wait time.Duration) (*Job, func(rank int) *control.Conn) {
	t.Helper()
	const token = "the token of this test"
	options := Options{Listen: netip.AddrPortFrom(loopback, 0), Wait: wait, Lasting: true, Notice: func(string) {}}
	agents, err := listenForAgents(t.Context(), options, []string{"a", "b"}, token, byRank)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { agents.job.Stop(0) })
	join := func(rank int) *control.Conn {
		conn, err := Join(t.Context(), []string{agents.addresses}, control.DialOptions{Token: token}, Hello{Rank: rank})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	return agents.job, join
}

func TestRestartTakesTheAgentThatCallsAgain(t *testing.T) {
	job, join := lastingManual(t, time.Minute)
	for rank := range 2 {
		join(rank)
		_ = (<-job.Arrivals())[0].Conn.Close()
	}
	join(0)
	if err := join(1).Send("from", "b"); err != nil {
		t.Fatal(err)
	}
	conn, err := job.Restart(t.Context(), 1)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	if message, err := conn.Receive(t.Context()); err != nil || message.Kind != "from" {
		t.Errorf("the connection is not the second host's: %v, %v", message, err)
	}
}

func TestRestartGivesUp(t *testing.T) {
	job, _ := lastingManual(t, time.Millisecond)
	if _, err := job.Restart(t.Context(), 0); control.CauseOf(err) != control.HostLost {
		t.Errorf("a host that never calls gives %v", err)
	}
	job.Stop(0)
	if _, err := job.Restart(t.Context(), 0); !errors.Is(err, context.Canceled) {
		t.Errorf("a job that has stopped gives %v", err)
	}
}

func TestAHostsNewProcessEndsItsLast(t *testing.T) {
	job := newJob(t.Context(), 2, "")
	defer job.Stop(0)
	var started []*process
	for _, host := range []int{0, 1, 0} {
		p := job.newProcessFor(host, []string{"sleep", "600"})
		if err := job.start(p); err != nil {
			t.Fatal(err)
		}
		started = append(started, p)
	}
	<-started[0].ended
	select {
	case <-started[1].ended:
		t.Error("another host's process has ended")
	case <-started[2].ended:
		t.Error("the new process has ended")
	default:
	}
}
