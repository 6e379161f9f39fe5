// Package agent runs commands in a lab guest for the host, which calls it with net/rpc.
package agent

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"
)

// ConfigFile is where the guest's first process finds its Config, as JSON.
const ConfigFile = "config.json"

// Config tells a guest what it is.
type Config struct {
	Name string
	// Modules are the files in the initial file system to load first, in order.
	Modules []string
	// Shared is the host's folder that the guest may write, at the same path.
	Shared string
	Env    []string
}

// Command is a program to start.
type Command struct {
	Args []string
	Dir  string
}

// Outcome is what a command has done so far.
type Outcome struct {
	Stdout, Stderr string
	Done           bool
	// Exit is the exit code, or -1 after a signal.
	Exit int
}

// Signal asks for a signal to a command's process group.
type Signal struct {
	ID     int
	Signal syscall.Signal
}

// Agent is the service. A command's ID is its process ID.
type Agent struct{ commands sync.Map }

type command struct {
	mu             sync.Mutex
	stdout, stderr bytes.Buffer
	done           chan struct{}
	exit           int
}

type lockedWriter struct {
	mu *sync.Mutex
	to *bytes.Buffer
}

func (w lockedWriter) Write(b []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.to.Write(b)
}

// Start starts a command in a process group of its own.
func (a *Agent) Start(request Command, id *int) error {
	c := &command{done: make(chan struct{})}
	cmd := exec.Command(request.Args[0], request.Args[1:]...)
	cmd.Dir = request.Dir
	cmd.Stdout = lockedWriter{&c.mu, &c.stdout}
	cmd.Stderr = lockedWriter{&c.mu, &c.stderr}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	cmd.WaitDelay = time.Second // a child left in the background holds the pipes open
	if err := cmd.Start(); err != nil {
		return err
	}
	*id = cmd.Process.Pid
	a.commands.Store(*id, c)
	go func() {
		_ = cmd.Wait()
		c.exit = cmd.ProcessState.ExitCode()
		close(c.done)
	}()
	return nil
}

func (a *Agent) find(id int) (*command, error) {
	found, _ := a.commands.Load(id)
	if c, ok := found.(*command); ok {
		return c, nil
	}
	return nil, os.ErrNotExist
}

// Look reports on a command, as soon as it ends or after a moment.
func (a *Agent) Look(id int, outcome *Outcome) error {
	c, err := a.find(id)
	if err != nil {
		return err
	}
	select {
	case <-c.done:
		outcome.Done = true
		outcome.Exit = c.exit
	case <-time.After(200 * time.Millisecond):
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	outcome.Stdout = c.stdout.String()
	outcome.Stderr = c.stderr.String()
	return nil
}

// Kill sends a signal, unless the command has ended.
func (a *Agent) Kill(request Signal, _ *bool) error {
	c, err := a.find(request.ID)
	if err != nil {
		return err
	}
	select {
	case <-c.done:
		return nil
	default:
	}
	if err := syscall.Kill(-request.ID, request.Signal); err != nil && !errors.Is(err, syscall.ESRCH) {
		return err
	}
	// A stop reaches the other threads only once one of them has run and taken the signal.
	deadline := time.Now().Add(5 * time.Second)
	for request.Signal == syscall.SIGSTOP && runs(request.ID) && time.Now().Before(deadline) {
		time.Sleep(time.Millisecond)
	}
	return nil
}

// runs reports whether a process has a thread that is neither stopped nor dead.
func runs(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid)) // the pattern is valid
	return slices.ContainsFunc(threads, func(path string) bool {
		status, err := os.ReadFile(path)
		return err == nil && !bytes.Contains(status, []byte("State:\tT")) &&
			!bytes.Contains(status, []byte("State:\tZ"))
	})
}
