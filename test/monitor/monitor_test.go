// Package monitor_test runs stride fabric monitor as a process, with real agents and a real Prometheus.
package monitor_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"stride/internal/cli"
	"stride/internal/monitor"
	"stride/test/duet"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && !strings.HasPrefix(os.Args[1], "-") {
		os.Exit(cli.Process())
	}
	m.Run()
}

// timeout is for what takes seconds on a quiet machine.
const timeout = 3 * time.Minute

func command(t *testing.T, flags string) *exec.Cmd {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return exec.CommandContext(t.Context(), self, strings.Fields("fabric monitor -d soft0 "+flags)...)
}

// running is a monitor that serves metrics.
type running struct {
	*testing.T
	*exec.Cmd
	address string
	events  chan monitor.Event
}

func start(t *testing.T, flags string) *running {
	r := &running{T: t, Cmd: command(t, "--format json --metrics 0 "+flags), events: make(chan monitor.Event, 100)}
	stdout, _ := r.StdoutPipe()
	stderr, _ := r.StderrPipe()
	if err := r.Start(); err != nil {
		t.Fatal(err)
	}
	first, _ := bufio.NewReader(stderr).ReadString('\n')
	r.address = regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(first)
	if r.address == "" {
		t.Fatalf("its metrics are not on loopback: %s", first)
	}
	go func() {
		for lines := json.NewDecoder(stdout); ; {
			var event monitor.Event
			if lines.Decode(&event) != nil {
				return
			}
			r.events <- event
		}
	}()
	return r
}

// expect waits for the next event, which must match a pattern.
func (r *running) expect(pattern string) {
	r.Helper()
	select {
	case event := <-r.events:
		if !regexp.MustCompile(pattern).MatchString(event.String()) {
			r.Fatalf("got %v, want %s", event, pattern)
		}
	case <-time.After(timeout):
		r.Fatalf("nothing came, want %s", pattern)
	}
}

func get(url string) string {
	response, err := http.Get(url)
	if err != nil {
		return ""
	}
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func (r *running) scrape() string { return get("http://" + r.address + "/metrics") }

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(timeout); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("in vain waited for %s", what)
		}
	}
}

func (r *running) awaitWatched(ports int) {
	r.Helper()
	watched := regexp.MustCompile(`(?m)^stride_port_watched.* 1$`)
	eventually(r.T, "probes of every port", func() bool { return len(watched.FindAllString(r.scrape(), -1)) == ports })
}

// agents lists the monitor's children.
func (r *running) agents() (pids []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", r.Process.Pid))
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for word := range strings.FieldsSeq(string(text)) {
			pid, _ := strconv.Atoi(word)
			pids = append(pids, pid)
		}
	}
	return pids
}

func (r *running) signal(pid int, signal syscall.Signal) {
	r.Helper()
	if err := syscall.Kill(pid, signal); err != nil {
		r.Fatal(err)
	}
}

func isRunning(pid int) bool {
	arguments, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return len(arguments) > 0
}

func TestAnAgentIsTakenBackAndNoneIsLeft(t *testing.T) {
	t.Parallel()
	for signal, wantExit := range map[syscall.Signal]int{syscall.SIGTERM: 0, syscall.SIGKILL: -1} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			r := start(t, "--launch local --ranks 3")
			r.awaitWatched(3)
			r.signal(r.agents()[0], syscall.SIGKILL)
			r.expect(`begin fault 1: host rank\d \(unreachable\)`)
			r.expect(`end fault 1: .* cleared`)
			agents := r.agents()
			if len(agents) != 3 {
				t.Fatalf("the agents are %v", agents)
			}
			r.signal(r.Process.Pid, signal)
			if _ = r.Wait(); r.ProcessState.ExitCode() != wantExit {
				t.Errorf("it ended with %v", r.ProcessState)
			}
			for _, pid := range agents {
				eventually(t, "the end of an agent", func() bool { return !isRunning(pid) })
			}
		})
	}
}

func TestExitCodes(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = taken.Close() }()
	for _, test := range []struct {
		flags string
		exit  int
		says  string
	}{
		{"-D 1", 3, "inconclusive: 0 probes of rank0/soft0 were judged"},
		{"--ranks 1", 2, "two hosts or more"},
		{"--metrics 70000", 2, "give a port such as 9464"},
		{"--metrics " + taken.Addr().String(), 2, "give a free port"},
		{"--dscp 26,48", 2, "one monitor for each"},
		{"--format csv", 2, "not one of text, json"},
		{"-d mlx5_99", 2, "no host can do as asked"},
	} {
		end := duet.One(command(t, "--launch local "+test.flags))
		if end.State.ExitCode() != test.exit || !strings.Contains(end.Stderr, test.says) || end.Stdout != "" {
			t.Errorf("%s: %v: %s%s", test.flags, end.State, end.Stdout, end.Stderr)
		}
	}
}
