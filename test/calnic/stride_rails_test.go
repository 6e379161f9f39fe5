//go:build cgo

package calnic_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stride/internal/diagnose"
	"stride/internal/host/hosttest"
	"stride/internal/result"
	"stride/test/calnic"
	"stride/test/duet"
)

// likeServers is two hosts of one shape, with further settings as for newHosts.
func likeServers(t *testing.T, shape *hosttest.Server, settings string) hosts {
	t.Helper()
	h := newHosts(t, strings.Join(shape.Calnic(settings), " "))
	h.sysfs = shape.Sys.Path
	return h
}

// against runs a command on the client, with stride serve on the server.
func (h hosts) against(args string) duet.End {
	h.t.Helper()
	port, err := duet.FreePort()
	if err != nil {
		h.t.Fatal(err)
	}
	_, env := h.asStride("")
	command := func(host *calnic.Host, line string) *exec.Cmd {
		line = fmt.Sprintf("%s -p %d --sysfs %s", line, port, h.sysfs)
		cmd := host.Command(h.t.Context(), os.Args[0], strings.Fields(line)...)
		cmd.Env = append(cmd.Env, env...)
		return cmd
	}
	server := command(h.server, "serve --open --listen 127.0.0.1")
	if err := server.Start(); err != nil {
		h.t.Fatal(err)
	}
	h.t.Cleanup(func() { _ = server.Wait() }) // the test's end kills it
	return duet.One(command(h.client, args+" --format json 127.0.0.1"))
}

// coverageOf gives a run's exit code, its first test's rails, and its findings about ports.
func (h hosts) coverageOf(end duet.End) string {
	h.t.Helper()
	run := h.document(end)
	words := []string{fmt.Sprint("exit ", end.State.ExitCode())}
	for _, rail := range run.Tests[0].Rails {
		words = append(words, rail.Client.Device+"-"+rail.Server.Device)
	}
	for _, finding := range run.Findings {
		if finding.Test == "" {
			words = append(words, describeGap(finding.ID, finding.Host, finding.Device, finding.Message))
		}
	}
	return strings.Join(words, ", ")
}

// describeGap says which ends a message blames, since both have one host name here.
func describeGap(id, host, device, message string) string {
	text := strings.TrimSpace(id + " " + device)
	for _, role := range []string{"client", "server"} {
		if host != "" && strings.Contains(message, " on "+role) {
			text += " on " + role
		}
	}
	return text
}

func TestPairTestsGetPastDeadPortsAndHideNone(t *testing.T) {
	const isolated = "0_SUBNET=a 1_SUBNET=b 2_SUBNET=c "
	each(t, []failureCase{
		{"", "", []string{"exit 0, mlx5_0-mlx5_0"}},
		{"", "0_SUBNET=host", []string{"exit 0, mlx5_1-mlx5_1, dead-rail mlx5_0, next-ports"}},
		{"--min-bw 1b/s", "0_DROP=both", []string{"exit 3, mlx5_1-mlx5_1, dead-rail mlx5_0, next-ports"}},
		{"", "server:0_DROP=both", []string{"exit 0, mlx5_1-mlx5_1, dead-port mlx5_0 on server, next-ports"}},
		{"--min-bw 1b/s", "client:0_DROP=in",
			[]string{"exit 3, mlx5_1-mlx5_1, dead-port mlx5_0 on client, next-ports"}},
		{"", isolated + "server:0_DROP=both", []string{"exit 0, mlx5_1-mlx5_1, dead-rail mlx5_0, next-ports"}},
		{"-R", "0_LINK=roce 1_LINK=roce 2_LINK=roce server:0_DROP=both",
			[]string{"exit 0, mlx5_1-mlx5_1, dead-port mlx5_0 on server, next-ports"}},
		{"--min-bw 1b/s", "server:0_STATE=down", []string{"exit 3, mlx5_1-mlx5_1, missing-port mlx5_0 on server"}},
		{"-d mlx5_1 --min-bw 1b/s", "server:0_STATE=down", []string{"exit 0, mlx5_1-mlx5_1"}},
		{"-d all", "", []string{"exit 0, mlx5_0-mlx5_0, mlx5_1-mlx5_1, mlx5_2-mlx5_2"}},
		{"--remote-device all", "", []string{"exit 0, mlx5_0-mlx5_0, mlx5_1-mlx5_1, mlx5_2-mlx5_2"}},
		{"-d all", "server:1_DROP=both", []string{"exit 3, mlx5_0-mlx5_0, mlx5_2-mlx5_2, dead-port mlx5_1 on server"}},
		{"-d all", "1_DROP=both", []string{"exit 3, mlx5_0-mlx5_0, mlx5_2-mlx5_2, dead-rail mlx5_1"}},
		{"-d all", "server:1_STATE=down",
			[]string{"exit 3, mlx5_0-mlx5_0, mlx5_2-mlx5_2, missing-port mlx5_1 on server"}},
		{"-d all", isolated + "server:1_SUBNET=c server:2_SUBNET=b",
			[]string{"exit 0, mlx5_0-mlx5_0, mlx5_1-mlx5_2, mlx5_2-mlx5_1, crossed-rail mlx5_1, crossed-rail mlx5_2"}},
	}, func(t *testing.T, c failureCase) {
		h := likeServers(t, hosttest.Rails(t, 3), c.settings)
		if got := h.coverageOf(h.against("write bw -n 10 --no-save " + c.args)); got != c.patterns[0] {
			t.Errorf("got %s, want %s", got, c.patterns[0])
		}
	})
}

func TestAnHGXMeasuresARailAndNotItsNVSwitchPorts(t *testing.T) {
	t.Parallel()
	h := likeServers(t, hosttest.HGXB200(t), "")
	rail := h.succeed("write bw -n 10").Tests[0].Rails[0]
	byRole := strings.HasPrefix(rail.WhyPorts, "fabric port")
	if rail.Client.Device != "mlx5_4" || rail.Server.Netdev != "rail0" || !byRole {
		t.Errorf("got %+v", rail)
	}
}

func TestAManagementPortIsNeverMeasuredInSilence(t *testing.T) {
	t.Parallel()
	var down []string
	for device := 4; device < 12; device++ {
		down = append(down, fmt.Sprint(device, "_STATE=down"))
	}
	h := likeServers(t, hosttest.HGXB200(t), strings.Join(down, " "))
	got := h.coverageOf(h.alone("write bw -n 10 --loopback --min-bw 1b/s"))
	if !strings.HasPrefix(got, "exit 3, mlx5_0-mlx5_0, missing-port") ||
		!strings.HasSuffix(got, "off-fabric mlx5_0 on client") {
		t.Error(got)
	}
}

func TestDoctorNamesTheOneDeadNICOfEight(t *testing.T) {
	t.Parallel()
	h := likeServers(t, hosttest.Rails(t, 8), "server:5_DROP=both")
	end := h.against("doctor")
	var document struct{ Checks []diagnose.Check }
	if err := json.Unmarshal([]byte(end.Stdout), &document); err != nil {
		t.Fatal(err, end.Stderr)
	}
	var failed []string
	passages := 0
	for _, check := range document.Checks {
		if check.Outcome == diagnose.Fail {
			failed = append(failed, describeGap(check.ID, check.Host, check.Device, check.Evidence))
		} else if check.ID == "path" {
			passages++
		}
	}
	if end.State.ExitCode() != 3 || passages != 14 || !slices.Equal(failed, []string{"dead-port mlx5_5 on server"}) {
		t.Errorf("exit %d, %d passages, and failed: %q", end.State.ExitCode(), passages, failed)
	}
}

func TestDoctorLeavesOutASidePortThatABaselineGivesByAddress(t *testing.T) {
	t.Parallel()
	h := likeServers(t, hosttest.Rails(t, 3), "0_SUBNET=host")
	path := filepath.Join(t.TempDir(), "good.yaml")
	const text = "ports: [{devices: ['31:00.0', '51:00.0']}, {role: management, devices: '11:00.0'}]"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if end := h.against("doctor --baseline " + path); end.State.ExitCode() != 0 {
		t.Error(end.State, end.Stderr)
	}
}

func TestAcceptanceNamesTheOneDeadNICOfEight(t *testing.T) {
	t.Parallel()
	h := likeServers(t, hosttest.Rails(t, 8), "PAYLOAD=4096 server:5_DROP=both")
	end := h.against("suite run acceptance --no-save --repeat 1 -s 4K -q 1 -n 4 --warm-up 0 --min-bw 1b/s")
	run := h.document(end)
	for _, test := range run.Tests {
		if len(test.Rails) != 7 || test.Status != result.OK {
			t.Errorf("%s is %s on %d rails: %s", test.Name, test.Status, len(test.Rails), test.Error)
		}
	}
	for _, check := range run.Checks {
		namesIt := strings.HasPrefix(check.Message, "mlx5_5:1 on server")
		if check.Limit != "outage" && (check.Verdict == result.Fail) != namesIt {
			t.Errorf("%+v", check)
		}
	}
	if end.State.ExitCode() != 3 || run.Verdict != result.Fail {
		t.Errorf("exit %d, verdict %s", end.State.ExitCode(), run.Verdict)
	}
}

// Both rails are so slow that no busy machine changes the verdict.
func TestRailsThatAllMissALimitAreMeasuredAlone(t *testing.T) {
	t.Parallel()
	h := likeServers(t, hosttest.Rails(t, 2), "0_RATE=1 1_RATE=1")
	check := h.document(h.against("write bw -d all -b -n 20 --no-save --min-bw 90%")).Checks[0]
	if check.Verdict != result.Fail || strings.Count(check.Message, " alone: ") != 2 {
		t.Errorf("%+v", check)
	}
}

func TestEveryRailNamesTheSlowNICAlone(t *testing.T) {
	t.Parallel()
	h := likeServers(t, hosttest.Rails(t, 4), "client:2_RATE=0.4")
	run := h.document(h.alone("write bw --loopback -d all -s 1M -t 32 -n 32 --min-bw 0.5Gb/s"))
	message := run.Checks[0].Message
	if run.Verdict != result.Fail || !strings.HasPrefix(message, "mlx5_2:1-mlx5_2:1: ") ||
		strings.Contains(message, ";") {
		t.Errorf("%s: %s", run.Verdict, message)
	}
}

func TestASuiteWaitsForADeadPortOnce(t *testing.T) {
	t.Parallel()
	h := likeServers(t, hosttest.Rails(t, 2), "0_DROP=both")
	suite := filepath.Join(t.TempDir(), "writes.yaml")
	if err := os.WriteFile(suite, []byte("repeats: 2\ntests: [write bw, read bw]\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := h.against("suite run " + suite + " -n 4 --no-save").Err(); err != nil {
		t.Fatal(err)
	}
	// Only probes are Sends: the dead rail, the live one, and each dead port against a live one.
	if probes := h.stats(h.client).Sends; probes != 4 {
		t.Errorf("the suite sent %d probes", probes)
	}
}
