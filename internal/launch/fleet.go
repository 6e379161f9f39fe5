package launch

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"
	"unicode"
)

// Everyone is the rank of a launcher process that serves all hosts.
const Everyone = -1

// Exit says that a rank's agent is gone or will never come, and why.
type Exit struct {
	Rank int
	Err  error
	// Unreachable is set where a host or the scheduler is at fault, rather than the command that was given.
	Unreachable bool
}

// Fleet is the launcher processes of one run.
type Fleet struct {
	// ByName is set where an agent's node name, not its rank, says which host it is.
	ByName bool
	// Queues is set where the launcher may wait its turn for any length of time.
	Queues bool

	exits    chan Exit
	commands []*exec.Cmd
	running  sync.WaitGroup
}

func newFleet(hosts int) *Fleet { return &Fleet{exits: make(chan Exit, hosts+1)} }

// Exits reports each launcher process that ends.
func (f *Fleet) Exits() <-chan Exit { return f.exits }

func (f *Fleet) start(rank int, command *exec.Cmd, notice func(string)) error {
	output := &lastLines{notice: notice}
	command.Stdout, command.Stderr, command.WaitDelay = output, output, time.Second
	// Its own session keeps Ctrl-C from the launcher, so that the coordinator ends the run in order.
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGTERM}
	if err := command.Start(); err != nil {
		return err
	}
	f.commands = append(f.commands, command)
	f.running.Go(func() {
		_ = command.Wait() // the state below says the same
		err := fmt.Errorf("%s ended (%v)", filepath.Base(command.Path), command.ProcessState)
		if len(output.lines) > 0 {
			err = fmt.Errorf("%w: %s", err, strings.Join(output.lines, "; "))
		}
		f.exits <- Exit{Rank: rank, Err: err, Unreachable: output.unreachable || !command.ProcessState.Exited()}
	})
	return nil
}

// Stop gives the launchers so long to end by themselves, and then ends them.
func (f *Fleet) Stop(patience time.Duration) {
	ended := make(chan struct{})
	go func() {
		f.running.Wait()
		close(ended)
	}()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		select {
		case <-ended:
			return
		case <-time.After(patience):
		}
		for _, command := range f.commands {
			_ = command.Process.Signal(signal) // it may have ended
		}
		patience = 3 * time.Second
	}
	<-ended
}

// lastLines keeps the end of a process's output.
type lastLines struct {
	notice  func(string)
	partial []byte
	lines   []string
	// unreachable is set once a line has told of a host that is out of reach.
	unreachable bool
}

// outOfReach holds the words of ssh, srun and mpirun for a host, a connection or a job that has gone.
var outOfReach = regexp.MustCompile(`(?i)ssh: connect to host|connection (closed|reset|timed out)|closed by remote host|` +
	`unable to contact|node failure|not available|revoked|cancelled|killed`)

func (l *lastLines) Write(data []byte) (int, error) {
	const kept, longest = 3, 400
	for piece := range bytes.Lines(data) {
		l.partial = append(l.partial, piece[:min(len(piece), longest-len(l.partial))]...)
		if piece[len(piece)-1] != '\n' {
			break
		}
		line := strings.Map(printable, string(l.partial))
		l.partial = l.partial[:0]
		if line = strings.TrimSpace(line); strings.Trim(line, "-") == "" {
			continue
		}
		l.lines = append(l.lines[max(0, len(l.lines)-kept+1):], line)
		l.unreachable = l.unreachable || outOfReach.MatchString(line)
		if l.notice != nil {
			l.notice(line)
		}
	}
	return len(data), nil
}

func printable(r rune) rune {
	if unicode.IsPrint(r) {
		return r
	}
	return ' '
}
