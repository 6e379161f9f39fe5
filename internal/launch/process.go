package launch

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"
	"unicode"

	"stride/internal/control"
)

const (
	// killTimeout is the time from SIGTERM to SIGKILL, in which srun and mpirun end their remote tasks.
	killTimeout = 3 * time.Second
	// keptLines is how much of a process's output an error quotes. Launchers print the cause last.
	keptLines = 3
	// maxLineLength keeps output without line breaks from filling memory or a message.
	maxLineLength = 400
)

// process is a launcher's program, such as ssh or srun, or a local agent.
type process struct {
	command *exec.Cmd
	// output may be read once ended is closed.
	output lastLines
	ended  chan struct{}
	// terminate ends the process without waiting for the job to stop.
	terminate context.CancelFunc
}

// newProcess prepares a process whose standard output and error are kept for its exitError.
func (j *Job) newProcess(argv []string) *process {
	ctx, terminate := context.WithCancel(j.running)
	command := exec.CommandContext(ctx, argv[0], argv[1:]...)
	p := &process{command: command, ended: make(chan struct{}), terminate: terminate}
	command.Stdout = &p.output
	command.Stderr = &p.output
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	command.WaitDelay = killTimeout
	// A session of its own keeps the terminal's Ctrl-C from it.
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGTERM}
	return p
}

// newProcessFor is newProcess for one host. It ends that host's last process, which may hang on a dead connection.
func (j *Job) newProcessFor(host int, argv []string) *process {
	p := j.newProcess(argv)
	j.mu.Lock()
	defer j.mu.Unlock()
	if last := j.processes[host]; last != nil {
		last.terminate()
	}
	j.processes[host] = p
	return p
}

func (j *Job) start(p *process) error {
	if err := p.command.Start(); err != nil {
		p.terminate()
		return err
	}
	j.workers.Go(func() {
		_ = p.command.Wait() // exitError says the same
		p.terminate()
		close(p.ended)
	})
	return nil
}

// exitError says how a process ended, and whether a host or the user's command is the likely cause.
func (p *process) exitError() error {
	state := p.command.ProcessState
	err := fmt.Errorf("%s ended (%v)", filepath.Base(p.command.Path), state)
	if text := p.output.String(); text != "" {
		err = fmt.Errorf("%w: %s", err, text)
	}
	if p.output.sawHostLost || !state.Exited() {
		return control.WithCause(control.HostLost, err)
	}
	return control.WithCause(control.Usage, err)
}

// hostLost holds the words of ssh, srun and mpirun for a host, a connection or a job that has gone.
var hostLost = regexp.MustCompile(`(?i)ssh: connect to host|connection (closed|reset|timed out)|` +
	`closed by remote host|exchange_identification|unable to contact|node failure|not available|` +
	`revoked|cancelled|killed`)

// lastLines is a writer that keeps the end of what it is given, as printable text.
type lastLines struct {
	// each, if set, is given every line.
	each        func(string)
	partial     []byte
	lines       []string
	sawHostLost bool
}

func (l *lastLines) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		room := maxLineLength - len(l.partial)
		l.partial = append(l.partial, piece[:min(len(piece), room)]...)
		if bytes.HasSuffix(piece, []byte("\n")) {
			l.endLine()
		}
	}
	return len(data), nil
}

func (l *lastLines) endLine() {
	line := strings.TrimSpace(strings.Map(printable, string(l.partial)))
	l.partial = l.partial[:0]
	// mpirun frames its messages in rows of dashes.
	if strings.Trim(line, "-") == "" {
		return
	}
	l.lines = append(l.lines, line)
	if len(l.lines) > keptLines {
		l.lines = l.lines[1:]
	}
	if hostLost.MatchString(line) {
		l.sawHostLost = true
	}
	if l.each != nil {
		l.each(line)
	}
}

func (l *lastLines) String() string { return strings.Join(l.lines, "; ") }

func printable(r rune) rune {
	if unicode.IsPrint(r) {
		return r
	}
	return ' '
}
