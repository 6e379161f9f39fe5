package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/engine"
)

// The coordinator names a program and numbers. The agent makes the command line, so that nothing else can be run.
var (
	perftestProgram = regexp.MustCompile(`^ib_(write|read|send)_(bw|lat)$`)
	connectionName  = regexp.MustCompile(`^[A-Z]{2,3}$`)
)

var errPerftestOnServer = errors.New("stride serve runs no program for its clients")

func (a *agent) runPerftest(ctx context.Context, request protocol.PerftestRequest) (protocol.PerftestReply, error) {
	var reply protocol.PerftestReply
	if a.Access != Owner {
		return reply, errPerftestOnServer
	}
	ctx, cancel := context.WithTimeout(ctx, protocol.PerftestTimeout)
	defer cancel()
	line, err := perftestCommand(ctx, request)
	if err != nil {
		return reply, err
	}
	_, near := a.System.Locality(request.Port.Device)

	var serverMessages bytes.Buffer
	server := childProcess(ctx, line)
	server.Stderr = &serverMessages
	if err := startOn(near, server); err != nil {
		return reply, err
	}
	serverEnded := make(chan struct{})
	go func() {
		_ = server.Wait() // the client fails too
		close(serverEnded)
	}()

	target := "127.0.0.1"
	if request.Port.Address.IsValid() {
		target = request.Port.Address.String()
	}
	reply.Output, err = runClient(ctx, append(slices.Clone(line), target), near, serverEnded)
	cancel()
	<-serverEnded
	// A client whose server has failed says only that it cannot connect.
	if reason := firstLine(&serverMessages); err != nil && reason != "" && !strings.Contains(err.Error(), reason) {
		err = fmt.Errorf("%w; its server said: %s", err, reason)
	}
	return reply, err
}

// runClient tries again while the server may not be listening yet, since perftest's client does not wait.
func runClient(ctx context.Context, line []string, cpus []int, serverEnded <-chan struct{}) (string, error) {
	const (
		pause     = 100 * time.Millisecond
		mostTries = 30
	)
	for try := 1; ; try++ {
		time.Sleep(pause)
		var out, messages bytes.Buffer
		client := childProcess(ctx, line)
		client.Stdout = &out
		client.Stderr = &messages
		err := startOn(cpus, client)
		if err == nil {
			err = client.Wait()
		}
		if err == nil {
			return out.String(), nil
		}
		if ctx.Err() != nil {
			return "", fmt.Errorf("it did not end within %v", protocol.PerftestTimeout)
		}
		failure := fmt.Errorf("it failed (%w): %s", err, firstLine(&messages))
		select {
		case <-serverEnded:
			return "", failure
		default:
		}
		if try == mostTries {
			return "", failure
		}
	}
}

func firstLine(messages *bytes.Buffer) string {
	first, _, _ := strings.Cut(strings.TrimSpace(messages.String()), "\n")
	return excerpt(first)
}

// startOn keeps a program to the CPUs near the NIC. stride goes there by itself and an older perftest does
// not, which on a server with two sockets would make their figures differ.
func startOn(cpus []int, command *exec.Cmd) error {
	if err := command.Start(); err != nil {
		return err
	}
	allowed := engine.AllowedCPUs()
	var set unix.CPUSet
	for _, cpu := range cpus {
		if slices.Contains(allowed, cpu) {
			set.Set(cpu)
		}
	}
	_ = unix.SchedSetaffinity(command.Process.Pid, &set) // an empty set is refused, and changes nothing
	return nil
}

// childProcess is a command that ends with ctx, or with this process. It may be a script with children of its own.
func childProcess(ctx context.Context, line []string) *exec.Cmd {
	command := exec.CommandContext(ctx, line[0], line[1:]...)
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	command.WaitDelay = time.Second
	return command
}

// perftestCommand is the server's command line.
func perftestCommand(ctx context.Context, request protocol.PerftestRequest) ([]string, error) {
	port := request.Port
	isKnown := perftestProgram.MatchString(request.Program) && connectionName.MatchString(request.Connection)
	if !isKnown || !deviceName.MatchString(port.Device) {
		return nil, fmt.Errorf("%.40q on %.40q is nothing that an agent runs", request.Program, port.Device)
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	line := []string{self, "perftest", request.Program}
	if !request.StandIn {
		stock, err := findStock(ctx, request.Program)
		if err != nil {
			return nil, err
		}
		line = []string{stock}
	}
	controlPort, err := control.FreePort()
	if err != nil {
		return nil, err
	}
	line = append(line, "-F", "-p", strconv.Itoa(controlPort), "-d", port.Device, "-i", strconv.Itoa(port.Number),
		"-c", request.Connection,
		"-s", strconv.FormatUint(request.SizeBytes, 10), "-n", strconv.FormatUint(request.Iterations, 10))
	if strings.HasSuffix(request.Program, "_bw") {
		line = append(line, "--noPeak", "--report_gbits")
	}
	if port.PKeyIndex != 0 {
		line = append(line, "--pkey_index", strconv.Itoa(port.PKeyIndex))
	}
	if port.MTU != 0 {
		line = append(line, "-m", strconv.Itoa(port.MTU))
	}
	switch {
	case port.Address.IsValid():
		line = append(line, "-R")
	case port.GIDIndex != nil:
		line = append(line, "-x", strconv.Itoa(*port.GIDIndex))
	}
	return line, nil
}

// findStock looks along PATH for perftest's own program, past any link or script that leads to stride.
func findStock(ctx context.Context, program string) (string, error) {
	for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
		path, err := exec.LookPath(filepath.Join(folder, program))
		if err != nil || !filepath.IsAbs(path) {
			continue
		}
		help, _ := childProcess(ctx, []string{path, "--help"}).Output() // both exit with 1
		if !bytes.Contains(help, []byte("This is stride")) {
			return path, nil
		}
	}
	return "", errors.New("it is not installed")
}
