package launch

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"stride/internal/control"
)

// TestMain doubles as the agent. It sends its address, and stays until the connection ends.
func TestMain(m *testing.M) {
	if len(os.Args) != 5 || os.Args[3] != "--stdio" {
		os.Exit(m.Run())
	}
	conn, err := JoinOverStdio(os.Args[4])
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	fmt.Println("a library's chatter")
	_ = conn.Send(conn.LocalAddr().Addr().String(), nil)
	<-conn.Context().Done()
}

// throughSSH starts agents with a stand-in ssh. That runs script, in a folder of its own and with
// the host in $host, and then the remote command. Each attempt adds a line to the file $host.
func throughSSH(t *testing.T, script string, wait time.Duration, hosts ...string) ([]Arrival, string) {
	t.Helper()
	dir := t.TempDir()
	text := fmt.Sprintf("#!/bin/sh\ncd '%s'\nshift $(($# - 2))\nhost=$1\necho >>$host\n%s\neval \"$2\"\n", dir, script)
	if err := os.WriteFile(filepath.Join(dir, "ssh"), []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	return arrivalsOf(t, SSH, wait, hosts), dir
}

func arrivalsOf(t *testing.T, method string, wait time.Duration, hosts []string) []Arrival {
	t.Helper()
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	launcher, err := New(method, Options{Program: program, Wait: wait})
	if err != nil {
		t.Fatal(err)
	}
	job, err := launcher.Start(t.Context(), hosts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { job.Stop(0) })
	var arrivals []Arrival
	for len(arrivals) < len(hosts) {
		arrivals = append(arrivals, <-job.Arrivals()...)
	}
	return arrivals
}

func addressOf(t *testing.T, arrival Arrival) string {
	t.Helper()
	if arrival.Err != nil {
		t.Fatal(arrival.Err)
	}
	message, err := arrival.Conn.Receive(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return message.Kind
}

func fileText(t *testing.T, dir, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestLoginScriptsMayPrint(t *testing.T) {
	const script = `export SSH_CONNECTION='192.0.2.254 40000 192.0.2.7 22'
		printf 'Welcome\r\n\033[1mSTRIDE\n'; head -c 200000 /dev/zero; printf 'no line break'`
	arrivals, _ := throughSSH(t, script, time.Minute, "n1")
	if got := addressOf(t, arrivals[0]); got != "192.0.2.7" {
		t.Errorf("the agent takes its address to be %s", got)
	}
}

func TestALocalAgentIgnoresTheUsersOwnLogin(t *testing.T) {
	t.Setenv("SSH_CONNECTION", "192.0.2.254 40000 192.0.2.7 22")
	if got := addressOf(t, arrivalsOf(t, Local, time.Minute, LocalHosts(1))[0]); got != "127.0.0.1" {
		t.Errorf("the agent takes its address to be %s", got)
	}
}

func TestLoginAddress(t *testing.T) {
	own := []netip.Addr{netip.MustParseAddr("10.0.0.1")}
	for connection, want := range map[string]string{
		"10.1.0.254 40000 10.1.0.7 22":               "10.1.0.7",
		"fd00::fe 40000 fd00::7 22":                  "fd00::7",
		"::ffff:10.1.0.254 40000 ::ffff:10.1.0.7 22": "10.1.0.7",
		"::1 40000 ::1 22":                           "10.0.0.1",
		"fe80::1%eth0 40000 fe80::7%eth0 22":         "10.0.0.1",
		"UNKNOWN 65535 UNKNOWN 65535":                "10.0.0.1",
		"":                                           "10.0.0.1",
	} {
		if got := loginAddress(connection, own).String(); got != want {
			t.Errorf("%q: got %s, want %s", connection, got, want)
		}
	}
}

func TestWhatWillFailAgainIsTriedOnce(t *testing.T) {
	const closed = "; echo 'Connection closed by 10.0.0.1 port 22' >&2; exit 255"
	for _, c := range []struct {
		script, want string
		cause        control.Cause
	}{
		{"echo 'root@n1: Permission denied (publickey).' >&2; exit 255", "publickey", control.Usage},
		{"echo 'Host key verification failed.' >&2; exit 255", "Host key", control.Usage},
		{"echo 'ssh: Could not resolve hostname n1' >&2; exit 255", "resolve", control.Usage},
		{"echo 'bash: /usr/bin/strde: No such file or directory' >&2; exit 127", "strde", control.Usage},
		{"echo 'This account is currently locked.'; exit 1", "locked", control.Usage},
		{"echo 'stride: unknown flag: --stdio' >&2; exit 2", "protocol version 1", control.Usage},
		{"echo 'ssh: connect to host n1 port 22: No route to host' >&2; exit 255", "No route", control.HostLost},
		{"echo 'Access denied by pam_slurm_adopt' >&2" + closed, "pam_slurm_adopt", control.HostLost},
		{"echo 'channel 0: open failed: connect failed' >&2" + closed, "open failed", control.HostLost},
		{"echo 'curl: Connection reset by peer' >&2; exit 1", "curl", control.HostLost},
		{"kill -9 $$", "killed", control.HostLost},
	} {
		t.Run(c.want, func(t *testing.T) {
			arrivals, dir := throughSSH(t, c.script, time.Minute, "n1")
			err := arrivals[0].Err
			if control.CauseOf(err) != c.cause || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, with the cause %q", err, control.CauseOf(err))
			}
			if attempts := len(fileText(t, dir, "n1")); attempts != 1 {
				t.Errorf("it was tried %d times", attempts)
			}
		})
	}
}

func TestARefusedLoginIsTriedAgain(t *testing.T) {
	const script = `if [ $(wc -l <$host) = 1 ]; then
		case $host in
		n1) echo 'kex_exchange_identification: read: Connection reset by peer' ;;
		n2) echo 'ssh_exchange_identification: Connection closed by remote host' ;;
		n3) echo 'Connection closed by 10.0.0.3 port 22' ;;
		n4) echo 'ssh: connect to host n4 port 22: Connection refused' ;;
		esac >&2
		exit 255
	fi`
	arrivals, _ := throughSSH(t, script, time.Minute, "n1", "n2", "n3", "n4")
	for _, arrival := range arrivals {
		addressOf(t, arrival)
	}
}

func TestALoginThatNeverWorksIsGivenUp(t *testing.T) {
	for script, want := range map[string]string{
		"echo 'Connection reset by 10.0.0.1 port 22' >&2; exit 255": "port 22 (tried ",
		"echo 'Which project?'; read answer; exec sleep 60":         "did not start within 1s",
	} {
		arrivals, _ := throughSSH(t, script, time.Second, "n1")
		if err := arrivals[0].Err; control.CauseOf(err) != control.HostLost || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", script, err)
		}
	}
}

func TestLoginsUnderWayAreBounded(t *testing.T) {
	const script = `touch $host.in; set -- "$@" *.in; echo $(($# - 2)) >>counts; sleep 0.3; rm $host.in`
	arrivals, dir := throughSSH(t, script, time.Minute, LocalHosts(70)...)
	for _, arrival := range arrivals {
		addressOf(t, arrival)
	}
	for word := range strings.FieldsSeq(fileText(t, dir, "counts")) {
		if count, _ := strconv.Atoi(word); count < 1 || count > 32 {
			t.Fatalf("%s logins were under way", word)
		}
	}
}

func TestLoginLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit := newLoginLimit()
		// takeAll takes the places that are free.
		takeAll := func() (releases []func()) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			defer cancel()
			for {
				release, err := limit.acquire(ctx)
				if err != nil {
					return releases
				}
				releases = append(releases, release)
			}
		}
		first := takeAll()
		limit.lower()
		for _, release := range first {
			release()
		}
		counts := []int{len(first), len(takeAll())}
		for range 100 {
			limit.lower()
		}
		// These logins hang.
		time.Sleep(9990 * time.Millisecond)
		counts = append(counts, len(takeAll()))
		time.Sleep(20 * time.Millisecond)
		counts = append(counts, len(takeAll()))
		if want := []int{32, 31, 0, 8}; !slices.Equal(counts, want) {
			t.Errorf("got %v free places, want %v", counts, want)
		}
	})
}

func TestHowLongARefusalIsRetried(t *testing.T) {
	const s, never = time.Second, time.Hour
	for _, c := range []struct {
		refusal
		sinceRefused, sinceSuccess, wait time.Duration
		want                             bool
	}{
		{dropped, 15*s - 1, never, 60 * s, true},
		{dropped, 15 * s, never, 60 * s, false},
		{dropped, 300 * s, 15*s - 1, 60 * s, true},
		{dropped, 300 * s, 15 * s, 60 * s, false},
		{dropped, 5 * s, never, 5 * s, false},
		{closedPort, 2*s - 1, never, 60 * s, true},
		{closedPort, 2 * s, 0, 60 * s, false},
		{closedPort, s, 0, s, false},
	} {
		if got := c.worthRetrying(c.sinceRefused, c.sinceSuccess, c.wait); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
