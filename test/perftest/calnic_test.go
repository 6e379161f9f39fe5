//go:build cgo

package perftest_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"stride/test/calnic"
	"stride/test/duet"
)

func onCalnic(settings ...string) func(*testing.T) (server, client []string) {
	return func(t *testing.T) (server, client []string) {
		fabric := calnic.New(t)
		return fabric.Host(settings...).Env(), fabric.Host(settings...).Env()
	}
}

// between runs one command line at both ends of a RoCE link.
func between(t *testing.T, server, client tool, line string, settings ...string) (duet.Outcome, string) {
	t.Helper()
	serverEnv, clientEnv := onCalnic(settings...)(t)
	return run(t, end{server, line, serverEnv}, end{client, line, clientEnv})
}

func TestPairsWithStockPerftest(t *testing.T) {
	for _, p := range []pairing{
		{"ib_write_bw -q 2 -n 50", 1, 65536, 100},
		{"ib_read_bw -b -a -n 5 --report_gbits", 23, 1 << 23, 5},
		{"ib_send_bw -a -n 5", 23, 1 << 23, 5},
		{"ib_send_bw -b -q 2 -s 100 -n 700", 1, 100, 1400},
		{"ib_atomic_bw -A CMP_AND_SWAP -n 50 --reversed", 1, 8, 50},
		{"ib_write_lat -n 10", 1, 2, 10},
		{"ib_send_lat -n 10 -s 1K", 1, 1024, 10},
		{"ib_read_lat -n 10", 1, 2, 10},
		{"ib_atomic_lat -n 10", 1, 8, 10},
	} {
		p.inBothRoles(t, onCalnic("PAYLOAD=4096"))
	}
	pairing{"ib_read_bw -n 50 -m 1024", 1, 65536, 50}.inBothRoles(t, onCalnic("LINK=ib"))
}

func TestModesBeyondTheExchangeRunBetweenStrideEnds(t *testing.T) {
	for _, p := range []pairing{
		{"ib_write_bw -R -q 2 -n 50 -b", 1, 65536, 100},
		{"ib_send_bw -c UD -s 512 -n 50", 1, 512, 50},
		{"ib_send_lat -R -n 10", 1, 2, 10},
		{"ib_write_bw -d soft0 -n 50 --data_validation", 1, 65536, 50},
	} {
		t.Run(p.line, func(t *testing.T) {
			t.Parallel()
			outcome, _ := between(t, stride, stride, p.line)
			if err := outcome.Err(); err != nil {
				t.Fatal(err)
			}
			p.check(t, outcome)
		})
	}
}

func TestEndsThatCannotPairSayWhy(t *testing.T) {
	for name, c := range map[string]struct {
		server, client end
		want           string
	}{
		"stock client, -R server":      {end{stride, "ib_read_bw -R", nil}, end{stock, "ib_read_bw", nil}, "With -R, stride pairs only with another stride"},
		"-R client, stock server":      {end{stock, "ib_read_bw", nil}, end{stride, "ib_read_bw -R", nil}, "With -R, stride pairs only with another stride"},
		"native client, stock server":  {end{stock, "ib_read_bw", nil}, end{stride, "stride read bw", nil}, "is stock perftest"},
		"native client, stand-in":      {end{stride, "ib_read_bw", nil}, end{stride, "stride read bw", nil}, "speaks stride's own protocol"},
		"a GID at one end only, on IB": {end{stride, "ib_read_bw", nil}, end{stock, "ib_read_bw -x 0", nil}, "only one end uses a GID"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.server.env, c.client.env = onCalnic("LINK=ib", "NETDEV=lo")(t)
			outcome, _ := run(t, c.server, c.client)
			said := outcome.Server.Stderr + outcome.Client.Stderr
			if outcome.Server.Err() == nil || outcome.Client.Err() == nil ||
				!regexp.MustCompile(c.want).MatchString(said) {
				t.Errorf("want both to fail with %q:\n%s", c.want, said)
			}
		})
	}
}

func TestAHealthCheckFailsWhenTheNICIsGone(t *testing.T) {
	_, env := onCalnic("DEVICES=0")(t)
	ended := duet.One(stride.command(t, "ib_write_bw 127.0.0.1", env))
	if ended.State.ExitCode() != 1 || ended.Stdout != "" ||
		!strings.Contains(ended.Stderr, "RDMA device") && !strings.Contains(ended.Stderr, "cannot be opened") {
		t.Errorf("exit %d\n%s%s", ended.State.ExitCode(), ended.Stdout, ended.Stderr)
	}
}

func TestLimitsDecideTheExitCodeAndNothingIsStored(t *testing.T) {
	for line, want := range map[string]int{"-w 0.001 -y 0.000001": 0, "-w 1e9": 1, "-y 1e9": 1} {
		outcome, dir := between(t, stride, stride, "ib_read_bw -n 5 --output bandwidth "+line)
		if !regexp.MustCompile(`^\d+\.\d{6}\n$`).MatchString(outcome.Client.Stdout) ||
			outcome.Client.State.ExitCode() != want {
			t.Errorf("%s: exit %d\n%s%s",
				line, outcome.Client.State.ExitCode(), outcome.Client.Stdout, outcome.Client.Stderr)
		}
		if stored, err := os.ReadDir(dir); err != nil || len(stored) > 0 {
			t.Errorf("%s stored %v (%v)", line, stored, err)
		}
	}
}

func TestLinksShadowNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "bin")
	link := func() duet.End { return duet.One(stride.command(t, "stride perftest link "+dir, nil)) }
	for range 2 {
		if err := link().Err(); err != nil {
			t.Fatal(err)
		}
	}
	if links, _ := filepath.Glob(filepath.Join(dir, "ib_*")); len(links) != 8 {
		t.Fatalf("made %v", links)
	}
	theirs := filepath.Join(dir, "ib_read_bw")
	if err := os.Remove(theirs); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(theirs, []byte("theirs"), 0o600); err != nil {
		t.Fatal(err)
	}
	ended := link()
	if kept, _ := os.ReadFile(theirs); ended.State.ExitCode() != 2 || string(kept) != "theirs" {
		t.Errorf("exit %d, and the file holds %.20q", ended.State.ExitCode(), kept)
	}
	for _, flag := range []string{"-V", "-h"} {
		ended := duet.One(stride.command(t, "stride perftest ib_write_bw "+flag, nil))
		if ended.State.ExitCode() != 1 || ended.Stdout == "" || ended.Stderr != "" {
			t.Errorf("%s: exit %d\n%s%s", flag, ended.State.ExitCode(), ended.Stdout, ended.Stderr)
		}
	}
}
