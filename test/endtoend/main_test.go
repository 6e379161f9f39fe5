// Package endtoend runs the stride binary as its users do: as processes that can be killed, on
// soft0 here, on rxe and siw in a guest (tag lab), and between two guests (tag labhost).
package endtoend

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"syscall"
	"testing"
	"time"

	_ "stride/internal/cli" // so that go test's cache notices a change to the binary
	"stride/internal/result"
	"stride/test/lab"
)

// home holds the binary under test and everything that it stores.
var home string

func TestMain(m *testing.M) {
	var err error
	if home, err = os.MkdirTemp("", "stride-"); err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(home) }()
	for name, value := range map[string]string{
		"PATH": home + ":" + os.Getenv("PATH"), "XDG_CONFIG_HOME": home + "/config", "XDG_DATA_HOME": home + "/data", "STRIDE_TOKEN": "",
	} {
		if err := os.Setenv(name, value); err != nil {
			log.Panic(err)
		}
	}
	m.Run()
}

var build = sync.OnceValues(func() ([]byte, error) {
	if err := os.Symlink("stride", filepath.Join(home, "stride-perf")); err != nil {
		return nil, err
	}
	return exec.Command("go", "build", "-ldflags=-s", "-o", filepath.Join(home, "stride"), "stride/cmd/stride").
		CombinedOutput()
})

// thisHost has a freshly built stride on its PATH.
func thisHost(t *testing.T) *lab.Guest {
	t.Helper()
	if out, err := build(); err != nil {
		t.Fatalf("%s%v", out, err)
	}
	return lab.Here(t)
}

// process is a command that is killed, at the latest, when its test ends.
type process struct {
	*lab.Process
	t       *testing.T
	command string
	// waitTimeout bounds each wait.
	waitTimeout time.Duration
}

func start(t *testing.T, host *lab.Guest, format string, args ...any) *process {
	t.Helper()
	command := fmt.Sprintf(format, args...)
	started, err := host.Start(t.Context(), "", "sh", "-c", "exec "+command)
	if err != nil {
		t.Fatal(err)
	}
	p := &process{started, t, host.Name + "$ " + command, lab.WaitTimeout}
	t.Cleanup(func() {
		p.signal(syscall.SIGKILL)
		p.wait()
	})
	return p
}

func run(t *testing.T, host *lab.Guest, format string, args ...any) outcome {
	t.Helper()
	return start(t, host, format, args...).wait()
}

// startServer starts a command that listens on a free port, and returns the port.
func startServer(t *testing.T, host *lab.Guest, format string, args ...any) (*process, string) {
	t.Helper()
	server := start(t, host, format+" -p 0", args...)
	return server, server.await(`-p (\d+)`)[1]
}

func (p *process) signal(signal syscall.Signal) {
	ctx, cancel := context.WithTimeout(context.Background(), lab.WaitTimeout)
	defer cancel()
	if err := p.Signal(ctx, signal); err != nil {
		p.t.Error(err)
	}
}

func (p *process) watch(enough func(lab.Outcome) bool) outcome {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), p.waitTimeout)
	defer cancel()
	seen, err := p.Watch(ctx, enough)
	if err != nil {
		p.t.Fatal(err)
	}
	return outcome{seen, p.t, p.command}
}

func (p *process) wait() outcome {
	p.t.Helper()
	return p.watch(func(lab.Outcome) bool { return false })
}

// await waits until the process has printed something, and returns the match and its groups.
func (p *process) await(pattern string) []string {
	p.t.Helper()
	var match []string
	seen := p.watch(func(o lab.Outcome) bool {
		match = find(pattern, o)
		return match != nil
	})
	if match == nil {
		p.t.Fatalf("it ended without printing %q: %v", pattern, seen)
	}
	return match
}

// find pays no heed to where lines were wrapped.
func find(pattern string, o lab.Outcome) []string {
	text := regexp.MustCompile(`\s+`).ReplaceAllString(o.Stdout+" "+o.Stderr, " ")
	return regexp.MustCompile(pattern).FindStringSubmatch(text)
}

type outcome struct {
	lab.Outcome
	t       *testing.T
	command string
}

func (o outcome) String() string {
	return fmt.Sprintf("%s\nexit %d\n%.3000s%s", o.command, o.Exit, o.Stdout, o.Stderr)
}

// expect checks the exit code, and that the output matches every pattern.
func (o outcome) expect(exit int, patterns ...string) outcome {
	o.t.Helper()
	if o.Exit != exit {
		o.t.Fatalf("want exit %d: %v", exit, o)
	}
	for _, pattern := range patterns {
		if find(pattern, o.Outcome) == nil {
			o.t.Fatalf("want %q in the output: %v", pattern, o)
		}
	}
	if exit != 0 {
		o.t.Logf("%s\n%s", o.command, o.Stderr)
	}
	return o
}

// measured expects exit 0, or 3 for a missed pace or a slow path, which a busy machine can cause.
func (o outcome) measured() outcome {
	o.t.Helper()
	if o.Exit != 3 {
		return o.expect(0)
	}
	for _, check := range o.document().Checks {
		if check.Verdict != result.Pass && check.Limit != "rate" && check.Limit != "paths" {
			return o.expect(0)
		}
	}
	return o
}

// document reads the output of --format json.
func (o outcome) document() *result.Run {
	o.t.Helper()
	var document result.Run
	if err := json.Unmarshal([]byte(o.Stdout), &document); err != nil {
		o.t.Fatalf("%v: %v", err, o)
	}
	return &document
}

// point is the only point of a run that succeeded.
func (o outcome) point() result.Point {
	o.t.Helper()
	points := o.measured().document().Points
	if len(points) != 1 {
		o.t.Fatalf("want one point: %v", o)
	}
	return points[0]
}

// together runs subtests at once whatever the number of cores, which suits those that mostly wait.
func together(t *testing.T, tests map[string]func(*testing.T)) {
	var all sync.WaitGroup
	for name, test := range tests {
		all.Go(func() { t.Run(name, test) })
		time.Sleep(20 * time.Millisecond)
	}
	all.Wait()
}
