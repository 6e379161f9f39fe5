package launch

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"al.essio.dev/pkg/shellescape"

	"stride/internal/control"
)

const (
	// maxLogins bounds the logins under way, which load the login node, the directory service and the
	// home folders' server. It is pdsh's fan-out.
	maxLogins = 32
	// minLogins is as far as refusals lower that bound. Behind a jump host every login meets the same
	// sshd, which by default refuses some once 10 are under way (MaxStartups).
	minLogins = 8
	// slowLogin is when a login stops counting against the bound, so that dead hosts do not hold up the rest.
	slowLogin = 10 * time.Second

	// The pause before a retry starts at about the length of a login, and doubles up to longestPause.
	firstPause   = 200 * time.Millisecond
	longestPause = 3 * time.Second
	// droppedTimeout is how long a dropped login is retried after the last time that any host let one in.
	// While others get in, this one is only losing the race for a shared sshd.
	droppedTimeout = 15 * time.Second
	// closedPortTimeout is how long a closed port is retried: enough for sshd to restart.
	closedPortTimeout = 2 * time.Second

	// sshFailed is the exit status of ssh when the failure is its own and not the remote command's.
	sshFailed = 255
)

// ssh logs in to each host with the user's own ssh. Control travels inside that connection, so this
// host opens no port, and ssh's authentication stands in for a token.
type ssh struct{ Options }

func (ssh) DefaultHosts(context.Context) ([]string, error) { return allocatedHosts() }

func (s ssh) Start(ctx context.Context, hosts []string) (*Job, error) {
	if _, err := exec.LookPath("ssh"); err != nil {
		return nil, notInstalled(SSH, err)
	}
	const advice = "check the hosts' names, that ssh logs in without a prompt (--launch-arg), " +
		"and that stride is at the same path on every host (--agent-path)"
	job := newJob(ctx, len(hosts), advice)
	limit := newLoginLimit()
	job.reachEach(func(ctx context.Context, host int) (*control.Conn, error) {
		return s.logIn(ctx, job, limit, host, s.command(hosts[host]))
	})
	return job, nil
}

func (s ssh) command(host string) []string {
	// There is no terminal to prompt on. Under a quieter LogLevel, ssh would not say why a login failed.
	own := []string{"-T", "-o", "BatchMode=yes", "-o", "LogLevel=INFO"}
	remote := "exec " + shellescape.QuoteCommand(s.agentCommand("--stdio", SSH))
	// ssh keeps the first value of an option, so the user's come first.
	return slices.Concat([]string{"ssh"}, s.Args, own, []string{"--", host, remote})
}

// logIn starts one host's agent, and tries again while the login is refused for a reason that passes.
func (s ssh) logIn(ctx context.Context, job *Job, limit *loginLimit, host int, argv []string) (*control.Conn, error) {
	var firstRefused time.Time
	pause := firstPause
	for attempt := 1; ; attempt++ {
		release, err := limit.acquire(ctx)
		if err != nil {
			return nil, err
		}
		login := job.newProcessFor(host, argv)
		conn, err := job.connectOverStdio(ctx, login, s.Wait)
		if err == nil {
			limit.noteSuccess()
			release()
			return conn, nil
		}
		refused := refusalOf(login.command.ProcessState.ExitCode(), login.output.String())
		if refused == notRefused {
			release()
			return nil, err
		}
		// A refusal is quick. Keeping its place for a moment stops the waiting hosts from hammering one sshd.
		time.AfterFunc(firstPause, release)
		if attempt == 1 {
			firstRefused = time.Now()
		}
		if attempt == 1 && refused == dropped {
			limit.lower()
		}
		if attempt > 1 && !refused.worthRetrying(time.Since(firstRefused), limit.sinceSuccess(), s.Wait) {
			return nil, fmt.Errorf("%w (tried %d times)", err, attempt)
		}
		// Hosts that were refused together should not return together.
		select {
		case <-time.After(pause/2 + rand.N(pause)):
		case <-ctx.Done():
			return nil, err
		}
		pause = min(2*pause, longestPause)
	}
}

// refusal is a kind of failed login that may succeed if it is tried again.
type refusal int

const (
	notRefused refusal = iota
	// dropped is a connection that was accepted and then closed or reset, as sshd does past MaxStartups.
	dropped
	// closedPort is a host on which nothing listens.
	closedPort
)

// What OpenSSH prints. A lasting failure, on a jump host or in PAM, is often followed by the words for
// a dropped connection. Retrying a wrong key could also lock the account.
var (
	lastingWords = regexp.MustCompile(`(?i)permission denied|access denied|authentication fail|` +
		`host key verification|could not resolve|open failed|no route to host`)
	droppedWords    = regexp.MustCompile(`(?i)exchange_identification|MaxStartups|connection (closed|reset) by`)
	closedPortWords = regexp.MustCompile(`(?i)connection refused`)
)

func refusalOf(exitStatus int, output string) refusal {
	switch {
	case exitStatus != sshFailed || lastingWords.MatchString(output):
		return notRefused
	case closedPortWords.MatchString(output):
		return closedPort
	case droppedWords.MatchString(output):
		return dropped
	}
	return notRefused
}

// worthRetrying is given the times since this host's first refusal and since any host's last login, and --wait.
func (r refusal) worthRetrying(sinceRefused, sinceSuccess, wait time.Duration) bool {
	if r == closedPort {
		return sinceRefused < min(closedPortTimeout, wait)
	}
	return min(sinceRefused, sinceSuccess) < min(droppedTimeout, wait)
}

// loginLimit bounds the logins under way.
type loginLimit struct {
	places chan struct{}

	// mu guards the rest.
	mu    sync.Mutex
	bound int
	// surplus counts the places that are not to be given back, because the bound was lowered.
	surplus     int
	lastSuccess time.Time
}

func newLoginLimit() *loginLimit {
	return &loginLimit{places: make(chan struct{}, maxLogins), bound: maxLogins}
}

// acquire waits for a place. It is given back by release, or after slowLogin.
func (l *loginLimit) acquire(ctx context.Context) (release func(), err error) {
	select {
	case l.places <- struct{}{}:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	release = sync.OnceFunc(l.release)
	time.AfterFunc(slowLogin, release)
	return release, nil
}

func (l *loginLimit) release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.surplus > 0 {
		l.surplus--
		return
	}
	<-l.places
}

// lower allows one login fewer.
func (l *loginLimit) lower() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bound > minLogins {
		l.bound--
		l.surplus++
	}
}

func (l *loginLimit) noteSuccess() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastSuccess = time.Now()
}

func (l *loginLimit) sinceSuccess() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Since(l.lastSuccess)
}

// loginAddress is the address by which ssh reached this host. sshd gives it in SSH_CONNECTION, as
// "CLIENT PORT SERVER PORT". A tunnel arrives on loopback, which other hosts cannot reach, so the
// first of own then stands in.
func loginAddress(sshConnection string, own []netip.Addr) netip.Addr {
	if fields := strings.Fields(sshConnection); len(fields) == 4 {
		server, err := netip.ParseAddr(fields[2])
		if err == nil && server.IsGlobalUnicast() {
			return server.Unmap()
		}
	}
	return own[0]
}
