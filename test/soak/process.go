package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"stride/test/duet"
)

const (
	// hangTimeout is longer than any of stride's own deadlines, so a process that outlasts it hangs.
	hangTimeout = 90 * time.Second
	// dumpTimeout is how long a process gets to print its stacks.
	dumpTimeout = 5 * time.Second
	// settleTime is how long a server gets to become idle. A closing connection lingers for a second.
	settleTime = 2 * time.Second
)

// process is a running stride.
type process struct {
	cmd            *exec.Cmd
	stdout, stderr strings.Builder // to be read only after ended
	ended          chan struct{}
}

func (s *soak) start(env []string, line string) (*process, error) {
	p := &process{cmd: exec.Command(s.stride, strings.Fields(line)...), ended: make(chan struct{})}
	p.cmd.Env = append(append(os.Environ(), "XDG_DATA_HOME="+s.dir, "XDG_CONFIG_HOME="+s.dir, "STRIDE_TOKEN="), env...)
	p.cmd.Stdout = &p.stdout
	p.cmd.Stderr = &p.stderr
	// Ctrl-C at the terminal is for the soak, which lets its rounds finish.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // the exit code is judged
		close(p.ended)
	}()
	return p, nil
}

// runToEnd runs a command that must succeed.
func (s *soak) runToEnd(env []string, line string) (*process, error) {
	p, err := s.start(env, line)
	if err != nil {
		return nil, err
	}
	return p, errors.Join(p.wait(), exitedWith(p, 0))
}

// listen starts a server on a free port, and returns once it listens.
func (s *soak) listen(env []string, line string) (server *process, port int, err error) {
	if port, err = duet.FreePort(); err != nil {
		return nil, 0, err
	}
	if server, err = s.start(env, fmt.Sprintf("%s -p %d", line, port)); err != nil {
		return nil, 0, err
	}
	if !eventually(func() bool { return duet.Listening(port) || server.endsWithin(0) }) || server.endsWithin(0) {
		server.kill()
		return nil, 0, fmt.Errorf("it never listened: %v", server)
	}
	return server, port, nil
}

func eventually(holds func() bool) bool {
	for deadline := time.Now().Add(hangTimeout); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if holds() {
			return true
		}
	}
	return false
}

func (p *process) endsWithin(limit time.Duration) bool {
	select {
	case <-p.ended:
		return true
	case <-time.After(max(limit, time.Millisecond)):
		return false
	}
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have ended
	<-p.ended
}

// wait has a process that hangs print its stacks.
func (p *process) wait() error {
	if p.endsWithin(hangTimeout) {
		return nil
	}
	p.quit()
	return fmt.Errorf("it hung: %v", p)
}

func (p *process) String() string {
	return fmt.Sprintf("%s: %v\n%s", strings.Join(p.cmd.Args, " "), p.cmd.ProcessState, p.stderr.String())
}

// agents holds each by a pidfd, so that a signal cannot reach a later owner of its number. Other
// children may still share the parent's memory, where it would take their signals for its own.
func (p *process) agents() (agents []*os.Process) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", p.cmd.Process.Pid)) // the pattern is well formed
	for _, list := range lists {
		numbers, _ := os.ReadFile(list) // the thread may have ended
		for _, number := range strings.Fields(string(numbers)) {
			pid, _ := strconv.Atoi(number)                            // the kernel wrote it
			command, _ := os.ReadFile("/proc/" + number + "/cmdline") // it may have ended
			if !strings.Contains(string(command), "\x00agent\x00") {
				continue
			}
			if agent, err := os.FindProcess(pid); err == nil {
				agents = append(agents, agent)
			}
		}
	}
	return agents
}

// status reads a number from a process's status file, or gives 0. An ended process has no VmRSS.
func status(pid int, field string) (value int) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(text), "\n"+field+":")
	_, _ = fmt.Sscan(rest, &value)
	return value
}
