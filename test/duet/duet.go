// Package duet runs a server and its client as two processes on this machine.
package duet

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"stride/internal/control"
)

// FreePort returns a TCP port that nothing uses now.
func FreePort() (int, error) { return control.FreePort() }

// End is a program that has run.
type End struct {
	Stdout, Stderr string
	State          *os.ProcessState
	Took           time.Duration
	command        string
	err            error
}

// Err is nil if the program exited with 0. Otherwise it includes what the program printed.
func (e End) Err() error {
	if e.err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w\n%s%s", e.command, e.err, e.Stdout, e.Stderr)
}

// One runs a program to its end.
func One(cmd *exec.Cmd) End {
	var stdout, stderr strings.Builder
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	started := time.Now()
	err := cmd.Run()
	return End{
		stdout.String(),
		stderr.String(),
		cmd.ProcessState,
		time.Since(started),
		strings.Join(cmd.Args, " "),
		err,
	}
}

// Outcome is how both programs ended.
type Outcome struct{ Server, Client End }

// Err is nil if both exited with 0.
func (o Outcome) Err() error { return errors.Join(o.Client.Err(), o.Server.Err()) }

// LostItsClock reports whether stock perftest gave up on its cycle counter. It fits that to the wall
// clock after the traffic, and a busy machine can spoil the fit.
func (o Outcome) LostItsClock() bool {
	return strings.Contains(o.Client.Stderr+o.Server.Stderr, "Correlation coefficient")
}

// Run starts the client once the server listens on the port, or has ended, and waits for both.
// The commands' contexts bound the wait.
func Run(server, client *exec.Cmd, port int) Outcome {
	ended := make(chan End, 1)
	go func() { ended <- One(server) }()
	for len(ended) == 0 && !Listening(port) {
		time.Sleep(5 * time.Millisecond)
	}
	return Outcome{Client: One(client), Server: <-ended}
}

// Listening asks the kernel, since a test connection would use up a server that takes one client.
func Listening(port int) bool {
	entry := regexp.MustCompile(fmt.Sprintf(`:%04X 0+:0000 0A `, port))
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		if sockets, _ := os.ReadFile(table); entry.Match(sockets) { // a kernel may lack IPv6
			return true
		}
	}
	return false
}
