//go:build cgo

package calnic_test

import (
	"cmp"
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"

	"stride/internal/cli"
	"stride/internal/result"
	"stride/test/duet"
)

// strideMarker makes the test binary act as stride, with the race detector if the tests have it.
const strideMarker = "STRIDE_TEST_AS_STRIDE"

func TestMain(m *testing.M) {
	if os.Getenv(strideMarker) != "" {
		os.Exit(cli.Process())
	}
	m.Run()
}

// asStride gives the arguments and environment of a run that sees none of this machine's state.
// With no warm-up, every request that calnic counts belongs to the test.
func (h hosts) asStride(args string) (words, env []string) {
	home := h.t.TempDir()
	return append(strings.Fields(args+" --warm-up 0 --no-save --format json --sysfs"), cmp.Or(h.sysfs, home)),
		[]string{
			strideMarker + "=1",
			"XDG_CONFIG_HOME=" + home,
			"XDG_DATA_HOME=" + home,
			"STRIDE_TOKEN=",
			"GORACE=atexit_sleep_ms=0",
		}
}

// stride runs a server and a client, which both get the arguments.
func (h hosts) stride(args string) duet.Outcome {
	h.t.Helper()
	words, env := h.asStride(args)
	return h.run(os.Args[0], words, env...)
}

func (h hosts) document(end duet.End) (run result.Run) {
	h.t.Helper()
	if err := json.Unmarshal([]byte(end.Stdout), &run); err != nil {
		h.t.Fatalf("%v in the result document:\n%s%s", err, end.Stdout, end.Stderr)
	}
	return run
}

// succeed runs a test that must pass, without any misuse of verbs and without RNR.
func (h hosts) succeed(args string) result.Run {
	h.t.Helper()
	outcome := h.stride(args)
	if err := outcome.Err(); err != nil {
		h.t.Fatal(err)
	}
	client := h.stats(h.client)
	server := h.stats(h.server)
	if client.Violations+server.Violations+client.RNR+server.RNR != 0 {
		h.t.Errorf("%s broke the rules:\nclient %+v\nserver %+v\n%s%s",
			args, client, server, outcome.Client.Stderr, outcome.Server.Stderr)
	}
	run := h.document(outcome.Client)
	if run.Status != result.OK || len(run.Points) == 0 {
		h.t.Fatalf("%s exited with 0 and gave %+v", args, run)
	}
	return run
}

// fail runs a test that must end with exit code 1, and with a message that matches every pattern, at both ends.
func (h hosts) fail(args string, patterns ...string) (clientSaid string) {
	h.t.Helper()
	outcome := h.stride(args)
	h.failed("server", outcome.Server, patterns)
	return h.failed("client", outcome.Client, patterns)
}

func (h hosts) failed(role string, end duet.End, patterns []string) (said string) {
	h.t.Helper()
	said = strings.Join(strings.Fields(end.Stderr), " ") // the console wraps lines
	if code := end.State.ExitCode(); code != 1 {
		h.t.Errorf("the %s exited with %d, want 1: %s", role, code, said)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(said) {
			h.t.Errorf("the %s's message lacks %q: %s", role, pattern, said)
		}
	}
	return said
}

// each runs the cases side by side. They are named by their settings and arguments.
func each[Case interface{ name() string }](t *testing.T, cases []Case, test func(*testing.T, Case)) {
	t.Parallel()
	for _, c := range cases {
		t.Run(c.name(), func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}

func caseName(args, settings string) string {
	return strings.ReplaceAll(strings.TrimSpace(args+" "+settings), "/", "-")
}
