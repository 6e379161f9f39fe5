package control

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"stride/internal/rdma"
	"stride/internal/spec"
)

func TestACauseCrossesTheConnection(t *testing.T) {
	cases := []struct {
		err  error
		want Cause
	}{
		{spec.Device.Errorf("there is none"), Usage},
		{fmt.Errorf("RC is %w", rdma.ErrUnsupported), Unsupported},
		{&rdma.CompletionError{Status: rdma.RetryExceeded}, NoPath},
		{&rdma.CompletionError{Status: rdma.LocalProtectionError}, Device},
		{WithCause(NoPath, errors.New("no route")), NoPath},
		{errors.New("out of memory"), ""},
		{&rdma.CompletionError{Status: rdma.Flushed}, Secondary},
		{&rdma.AsyncError{Device: "mlx5_0"}, Device},
	}
	const fail Method[int, int] = "fail"
	handlers := Handlers{}
	fail.Handle(handlers, func(_ context.Context, i int) (int, error) { return 0, cases[i].err })
	ours, theirs := Pipe()
	go func() {
		_ = handlers.Serve(t.Context(), theirs, 1)
		_ = theirs.Close()
	}()
	client := NewClient(ours)
	for i, c := range cases {
		_, err := fail.Call(t.Context(), client, 0, i)
		_, usersOwn := errors.AsType[*spec.Error](err)
		if got := CauseOf(err); got != c.want || usersOwn || err.Error() != c.err.Error() {
			t.Errorf("%v: got %q with the cause %q, want %q", c.err, err, got, c.want)
		}
	}
	_ = ours.Close()
	if _, err := fail.Call(t.Context(), client, 0, 0); CauseOf(err) != HostLost {
		t.Errorf("after the connection has ended: got %v", err)
	}
}
