// Command run runs the tests that carry the build tag lab, of every package named, in one guest.
//
//	go run ./test/lab/run [-v] [-run REGEXP] [PACKAGE...]
//	go run ./test/lab/run -sh SCRIPT
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"stride/test/lab"
)

var (
	verbose = flag.Bool("v", false, "show each test, as go test -v does")
	only    = flag.String("run", "",
		"run the tests that match `REGEXP`, as go test -run does, in place of the tagged ones")
	script  = flag.String("sh", "", "run `SCRIPT` with bash in the guest, in place of tests")
	timeout = flag.Duration("timeout", 10*time.Minute, "the limit for each package or script")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	var packages []testPackage
	if *script == "" {
		if packages, err = findPackages(ctx, flag.Args()); err != nil {
			return err
		}
	}
	l, err := lab.Boot(ctx, 1)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	if *script != "" {
		return stream(ctx, l.Guests[0], "", "bash", "-c", *script)
	}
	var failed []string
	for _, pkg := range packages {
		if err := pkg.test(ctx, l); err != nil {
			fmt.Printf("%v\nFAIL\t%s\n", err, pkg.ImportPath)
			failed = append(failed, pkg.ImportPath)
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("lab tests failed in %s", strings.Join(failed, ", "))
	}
	return nil
}

func (p testPackage) test(ctx context.Context, l *lab.Lab) error {
	binary := filepath.Join(l.Dir, filepath.Base(p.ImportPath)+".test")
	build := exec.CommandContext(ctx, "go", "test", "-c", "-ldflags=-s", "-tags=lab", "-o", binary, p.ImportPath)
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%s%w", out, err)
	}
	pattern := *only
	if pattern == "" {
		pattern = "^(" + strings.Join(p.tests, "|") + ")$"
	}
	start := time.Now()
	err := stream(ctx, l.Guests[0], p.Dir, "sh", "-c", `cp "$0" /run/ && exec "/run/${0##*/}" "$@"`, binary,
		"-test.run="+pattern, "-test.timeout="+timeout.String(), fmt.Sprint("-test.v=", *verbose))
	if err == nil {
		fmt.Printf("ok  \t%s\t%.3fs\n", p.ImportPath, time.Since(start).Seconds())
	}
	return err
}

// stream runs a program in the guest and shows its output as it comes.
func stream(ctx context.Context, guest *lab.Guest, dir string, args ...string) error {
	// A test's own timeout, which shows where it hangs, comes first.
	ctx, cancel := context.WithTimeout(ctx, *timeout+10*time.Second)
	defer cancel()
	process, err := guest.Start(ctx, dir, args...)
	if err != nil {
		return err
	}
	var shown lab.Outcome
	outcome, err := process.Watch(ctx, func(now lab.Outcome) bool {
		fmt.Print(now.Stdout[len(shown.Stdout):])
		fmt.Fprint(os.Stderr, now.Stderr[len(shown.Stderr):])
		shown = now
		return false
	})
	if err == nil && outcome.Exit != 0 {
		err = fmt.Errorf("exit status %d", outcome.Exit)
	}
	return err
}
