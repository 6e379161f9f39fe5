package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"
)

// A signal or a closed pipe cancels the command's context, and the command saves what it has and
// returns. One that cannot notice that, such as one that waits on a pipe, is left behind after a
// grace period.

const (
	stopGrace = 2 * time.Second
	// measuringGrace leaves time to give up on a silent peer and to save. It is within the 30 s
	// after which Slurm and Kubernetes kill.
	measuringGrace = 20 * time.Second
	// sameRequest is how soon after the first a signal is only its echo. timeout(1) sends two.
	sameRequest = time.Second
)

var (
	errPipeClosed = errors.New("the reader of the output has gone")
	errLeftBehind = errors.New("it was still waiting when stride was stopped")
)

// Process runs this process's command line, and returns the exit code.
func Process() int {
	ctx, stop := context.WithCancelCause(context.Background())
	defer stop(nil)
	stopOnSignals(func() { stop(nil) })
	stdout := &outputStream{file: os.Stdout, ctx: ctx, stop: stop}
	stderr := &outputStream{file: os.Stderr, ctx: ctx, stop: stop}
	return Main(ctx, os.Args, stdout, stderr)
}

func stopOnSignals(stop func()) {
	// Caught, SIGPIPE becomes an error from Write. Ignored, it would stay so in every child.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if underNohup := signal.Ignored(syscall.SIGHUP); !underNohup {
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		<-signals
		first := time.Now()
		stop()
		for again := range signals {
			if again == os.Interrupt && time.Since(first) > sameRequest {
				os.Exit(exitInterrupted)
			}
		}
	}()
}

// outputStream is standard output or error. A reader that leaves stops the command, and one that
// has stalled cannot keep a stopped command from saving.
type outputStream struct {
	file    *os.File
	ctx     context.Context
	stop    context.CancelCauseFunc
	stalled atomic.Bool
}

// Fd lets the console tell a terminal.
func (s *outputStream) Fd() uintptr { return s.file.Fd() }

func (s *outputStream) Write(text []byte) (int, error) {
	if s.stalled.Load() {
		return 0, errLeftBehind
	}
	err := unlessStuck(s.ctx, fixedGrace, func() error {
		_, err := s.file.Write(text)
		return err
	})
	switch {
	case err == nil:
		return len(text), nil
	case errors.Is(err, syscall.EPIPE):
		s.stop(errPipeClosed)
	case errors.Is(err, errLeftBehind):
		s.stalled.Store(true)
	}
	return 0, err
}

func fixedGrace() time.Duration { return stopGrace }

// unlessStuck does work that may never check ctx. Once ctx has ended, it waits only for the grace period.
func unlessStuck(ctx context.Context, grace func() time.Duration, work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(grace()):
		return errLeftBehind
	}
}
