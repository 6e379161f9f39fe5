package launch

// Control over an agent's standard input and output. Login scripts may print there before the agent
// starts, so the agent first prints readyLine, and the coordinator sends nothing until it has read that.

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"stride/internal/control"
)

// readyLine starts with a line break, in case a login script left its last line open.
const readyLine = "\nstride agent: control follows\n"

// errNoAgent is a process that closed its output, or ended, before any agent was ready.
var errNoAgent = errors.New("no agent started")

// connectOverStdio starts a process that leads to an agent, and returns the connection to that agent.
// After an error the process has ended.
func (j *Job) connectOverStdio(ctx context.Context, p *process, timeout time.Duration) (*control.Conn, error) {
	fromAgent, toAgent, err := j.startWithPipes(p)
	if err != nil {
		return nil, control.WithCause(control.Usage, err)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = fromAgent.Close() })()

	var loginOutput lastLines
	err = skipToReadyLine(fromAgent, &loginOutput)
	if err == nil {
		var conn *control.Conn
		conn, err = control.ClientOver(fromAgent, toAgent)
		if err == nil {
			return conn, nil
		}
	}
	_ = fromAgent.Close()
	_ = toAgent.Close()

	// A process that has closed its output is about to end, and its exit status says why.
	select {
	case <-p.ended:
	case <-ctx.Done():
		p.terminate()
		<-p.ended
		return nil, timeoutError(timeout, cmp.Or(p.output.String(), loginOutput.String()))
	}
	if !errors.Is(err, errNoAgent) {
		return nil, fmt.Errorf("%w; %w", err, p.exitError())
	}
	return nil, whyNoAgent(p, loginOutput.String())
}

// startWithPipes starts a process, and returns this end of its standard output and of its standard input.
func (j *Job) startWithPipes(p *process) (stdout, stdin *os.File, err error) {
	stdout, theirStdout, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = theirStdout.Close() }()
	theirStdin, stdin, err := os.Pipe()
	if err != nil {
		return nil, nil, errors.Join(err, stdout.Close())
	}
	defer func() { _ = theirStdin.Close() }()
	p.command.Stdin = theirStdin
	p.command.Stdout = theirStdout
	if err := j.start(p); err != nil {
		return nil, nil, errors.Join(err, stdout.Close(), stdin.Close())
	}
	return stdout, stdin, nil
}

// skipToReadyLine copies what precedes readyLine to skipped. Its buffer swallows nothing, since the
// agent then waits for the coordinator's hello.
func skipToReadyLine(from io.Reader, skipped io.Writer) error {
	lines := bufio.NewReader(from)
	for {
		line, err := lines.ReadSlice('\n')
		if string(line) == readyLine[1:] {
			return nil
		}
		_, _ = skipped.Write(line)
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return errNoAgent
		}
	}
}

func timeoutError(timeout time.Duration, lastOutput string) error {
	err := fmt.Errorf("its agent did not start within %v; check that the host is up and that no login script "+
		"waits for input, or raise --wait", timeout)
	if lastOutput != "" {
		err = fmt.Errorf("%w; its last output was: %s", err, lastOutput)
	}
	return control.WithCause(control.HostLost, err)
}

// whyNoAgent explains a process that ended before an agent was ready.
func whyNoAgent(p *process, loginOutput string) error {
	err := p.exitError()
	if p.output.String() == "" && loginOutput != "" {
		return fmt.Errorf("%w: %s", err, loginOutput)
	}
	// An agent that lacks the flag never gets as far as the hello, which would compare versions.
	if strings.Contains(p.output.String(), "unknown flag: --stdio") {
		return fmt.Errorf("its stride speaks only control protocol version 1; upgrade stride there: %w", err)
	}
	return err
}

// JoinOverStdio is the agent's half. method is the launcher that started it, SSH or Local.
// From here on, what this process prints to standard output goes to standard error.
func JoinOverStdio(method string) (*control.Conn, error) {
	address := loopback
	if method == SSH {
		address = loginAddress(os.Getenv("SSH_CONNECTION"), ownAddresses())
	}
	in, err := takeOver(unix.Stdin)
	if err != nil {
		return nil, fmt.Errorf("standard input: %w", err)
	}
	out, err := takeOver(unix.Stdout)
	if err != nil {
		return nil, fmt.Errorf("standard output: %w", err)
	}
	// Some providers and GPU libraries print to standard output, which would corrupt the messages.
	if err := unix.Dup3(unix.Stderr, unix.Stdout, 0); err != nil {
		return nil, fmt.Errorf("standard error: %w", err)
	}
	if _, err := out.WriteString(readyLine); err != nil {
		return nil, err
	}
	return control.ServerOver(in, out, address)
}

// takeOver returns a private copy of a descriptor. It is non-blocking, which deadlines need.
func takeOver(descriptor int) (*os.File, error) {
	private, err := unix.FcntlInt(uintptr(descriptor), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.SetNonblock(private, true); err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(private), "control"), nil
}
