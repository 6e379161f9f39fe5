package perftest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"
)

// resources holds a run's QPs, regions and device until its table is complete, and --wait_destroy has passed.
type resources struct {
	mu      sync.Mutex
	closers []func() error
}

// keep may be called from an agent's goroutine.
func (r *resources) keep(closer func() error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closers = append(r.closers, closer)
}

// wait says what perftest says. An interrupt only ends it early.
func (r *resources) wait(ctx context.Context, length time.Duration, out io.Writer) {
	if length == 0 {
		return
	}
	fmt.Fprintf(out, " Waiting %.0f seconds before releasing resources...\n", length.Seconds())
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
}

// release closes the last one first.
func (r *resources) release() (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, closer := range slices.Backward(r.closers) {
		err = errors.Join(err, closer())
	}
	return err
}
