package conformance

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
)

// T is what a case reports to. A *testing.T is one, and Run supplies another.
type T interface {
	Helper()
	Context() context.Context
	// Cleanup's functions run when the case ends, the last first.
	Cleanup(func())
	Errorf(format string, args ...any)
	// Fatal and Fatalf end the case.
	Fatal(args ...any)
	Fatalf(format string, args ...any)
}

// Run runs a case to its end, releases what it opened, and returns all that it found wrong.
func Run(ctx context.Context, check func(T)) error {
	r := &recorder{ctx: ctx}
	untilFatal(func() { check(r) })
	for _, cleanup := range slices.Backward(r.cleanups) {
		untilFatal(cleanup)
	}
	return errors.Join(r.failures...)
}

// Within runs a part of a case, and releases what that part opened. Its failure ends the case.
func Within(t T, name string, check func(T)) {
	t.Helper()
	must(t, name, Run(t.Context(), check))
}

func must(t T, doing string, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(fmt.Errorf("%s: %w", doing, err))
	}
}

// untilFatal gives do a goroutine of its own, which Fatalf may end.
func untilFatal(do func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		do()
	}()
	<-done
}

type recorder struct {
	ctx      context.Context
	cleanups []func()
	failures []error
}

func (r *recorder) Helper()                  {}
func (r *recorder) Context() context.Context { return r.ctx }
func (r *recorder) Cleanup(cleanup func())   { r.cleanups = append(r.cleanups, cleanup) }

func (r *recorder) Errorf(format string, args ...any) {
	r.failures = append(r.failures, fmt.Errorf(format, args...))
}

// Fatal keeps an error as it is, so that Run's caller can tell what a device lacks from what broke.
func (r *recorder) Fatal(args ...any) {
	err, isError := args[0].(error)
	if !isError || r.failures != nil { // a lack must not excuse an earlier failure
		err = errors.New(fmt.Sprint(args...))
	}
	r.failures = append(r.failures, err)
	runtime.Goexit()
}

func (r *recorder) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}
