package agent

import (
	"bytes"
	"cmp"
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"stride/internal/agent/protocol"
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
	line, err := perftestCommand(request)
	if err != nil {
		return reply, err
	}
	ctx, cancel := context.WithTimeout(ctx, protocol.PerftestTimeout)
	defer cancel()

	server := childProcess(ctx, line)
	if err := server.Start(); err != nil {
		return reply, err
	}
	serverEnded := make(chan struct{})
	go func() {
		_ = server.Wait() // the client tells of any failure
		close(serverEnded)
	}()
	defer func() {
		cancel()
		<-serverEnded
	}()

	target := "127.0.0.1"
	if request.Port.Address.IsValid() {
		target = request.Port.Address.String()
	}
	reply.Output, err = runClient(ctx, append(slices.Clone(line), target), serverEnded)
	return reply, err
}

// runClient tries again while the server may not be listening yet, since perftest's client does not wait.
func runClient(ctx context.Context, line []string, serverEnded <-chan struct{}) (string, error) {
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
		err := client.Run()
		if err == nil {
			return out.String(), nil
		}
		first, _, _ := strings.Cut(strings.TrimSpace(messages.String()), "\n")
		failure := fmt.Errorf("it failed (%w): %.200s", cmp.Or(ctx.Err(), err), first)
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

// childProcess is a command that ends with ctx, or with this process.
func childProcess(ctx context.Context, line []string) *exec.Cmd {
	command := exec.CommandContext(ctx, line[0], line[1:]...)
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	command.WaitDelay = time.Second
	return command
}

// perftestCommand is the server's command line.
func perftestCommand(request protocol.PerftestRequest) ([]string, error) {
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
		stock, err := findStock(request.Program)
		if err != nil {
			return nil, err
		}
		line = []string{stock}
	}
	control, err := freePort()
	if err != nil {
		return nil, err
	}
	line = append(line, "-F", "-p", control, "-d", port.Device, "-i", strconv.Itoa(port.Number),
		"-c", request.Connection,
		"-s", strconv.FormatUint(request.SizeBytes, 10), "-n", strconv.FormatUint(request.Iterations, 10))
	if strings.HasSuffix(request.Program, "_bw") {
		line = append(line, "--noPeak", "--report_gbits")
	}
	switch {
	case port.Address.IsValid():
		line = append(line, "-R")
	case port.GIDIndex != nil:
		line = append(line, "-x", strconv.Itoa(*port.GIDIndex))
	}
	return line, nil
}

// findStock looks along PATH for perftest's own program, past the links that stride perftest link makes.
func findStock(program string) (string, error) {
	for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
		path, err := exec.LookPath(filepath.Join(folder, program))
		if err != nil || !filepath.IsAbs(path) {
			continue
		}
		if !isGoProgram(path) {
			return path, nil
		}
	}
	return "", errors.New("it is not installed")
}

// isGoProgram tells any release of stride from perftest, which is in C.
func isGoProgram(path string) bool {
	_, err := buildinfo.ReadFile(path)
	return err == nil
}

func freePort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	port := listener.Addr().(*net.TCPAddr).Port
	return strconv.Itoa(port), listener.Close()
}
