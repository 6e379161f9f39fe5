//go:build cgo

package verbs

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// eventSource waits on a library's event descriptor in Go's poller, so that a wait costs no thread
// and can be cancelled.
type eventSource struct{ file *os.File }

// newEventSource makes fd non-blocking. The library still owns it.
func newEventSource(fd int) (eventSource, error) {
	if err := unix.SetNonblock(fd, true); err != nil {
		return eventSource{}, err
	}
	duplicate, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return eventSource{}, err
	}
	return eventSource{os.NewFile(uintptr(duplicate), "rdma events")}, nil
}

// next calls take, sleeping for as long as that fails with EAGAIN.
func (s eventSource) next(ctx context.Context, take func() error) error {
	raw, err := s.file.SyscallConn()
	if err != nil {
		return err
	}
	if err := s.file.SetReadDeadline(time.Time{}); err != nil {
		return err
	}
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = s.file.SetReadDeadline(time.Unix(1, 0)) // fails only once closed, which ends the read too
		close(interrupted)
	})
	var taken error
	err = raw.Read(func(uintptr) bool {
		taken = take()
		return !errors.Is(taken, syscall.EAGAIN)
	})
	if !stop() {
		<-interrupted
	}
	switch {
	case err == nil:
		return taken
	case ctx.Err() != nil:
		return context.Cause(ctx)
	default:
		return err
	}
}

func (s eventSource) close() { _ = s.file.Close() }
