package report

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"stride/internal/result"
)

func fits(t *testing.T, text string, width int) {
	t.Helper()
	for line := range strings.Lines(text) {
		if columnsOf(strings.TrimSuffix(line, "\n")) > width {
			t.Errorf("wider than %d: %s", width, line)
		}
	}
}

func TestConsoleInAPipe(t *testing.T) {
	var out, messages strings.Builder
	console := NewConsole(&out, &messages, Style{Explain: true})
	if err := console.Finish(suiteRun(t, "", 1, 0.8, console), nil); err != nil {
		t.Fatal(err)
	}
	contains(t, out.String(),
		"Client gpu01 mlx5_0:1, ConnectX-7, GID[3] ::ffff:10.0.0.1 (RoCE v2)",
		"Settings transport RoCE, connection RC, qps 16, mtu 4096, tx-depth 128 QP 0 client QPN 0x000120 PSN 0xabc000",
		"and 12 more QPs",
		"tx-depth 128 profile enough to cover the round trip",
		"Size (B) Iterations Gb/s GB/s Mmsg/s Time (s) Ceiling Share CPU %",
		"64 48000000 24.58 3.072 48.00 1.000 175.34 14.0% 100/0",
		"Min µs Max µs Mean µs Stdev µs p50 µs p99 µs p99.9 µs",
		"Latency: half-round-trip",
		"client-to-server 149593 78.43",
		"total 598372 313.72",
		"worst 250.98 Gb/s at 0.6 s",
		"read bw 64K 313.72 Gb/s 1 0.5984 80.0%",
		"fail write bw min-bw at 8M",
		"Verdict: fail: 1 of 1 check failed",
	)
	contains(t, messages.String(), "warning: gpu02 mlx5_0: 1,204 packets", "fix: check that PFC")
	if strings.ContainsAny(out.String()+messages.String(), "\x1b\r█") || strings.Contains(out.String(), "packets") {
		t.Error("a pipe got bars, colour or a finding")
	}
	fits(t, out.String()+messages.String(), Width)
}

func TestWidestRowsFit(t *testing.T) {
	for _, point := range []result.Point{bandwidthPoint("t", 2<<30, 1), latencyPoint("t", 2<<30, 1)} {
		rec := newRecorder("", 1)
		point.Repeat = 2
		point.Messages = 1 << 46
		point.Lost = new(uint64(1 << 32))
		point.Parts = []result.Part{{Name: "mlx5_bond_10:1 client-to-server", Traffic: point.Traffic}}
		rec.AddPoint(point)
		fits(t, render(t, Result{rec.Run}, Text, Style{}), Width)
	}
	fits(t, render(t, Result{hostileRun(t)}, Text, Style{Explain: true}), Width)
}

var cursorUp = regexp.MustCompile("\x1b\\[(\\d+)A\r\x1b\\[J")

// onScreen plays the console's cursor movements.
func onScreen(text string) string {
	for {
		at := cursorUp.FindStringSubmatchIndex(text)
		if at == nil {
			return text
		}
		lines := strings.SplitAfter(text[:at[0]], "\n")
		text = strings.Join(lines[:len(lines)-1-must(strconv.Atoi(text[at[2]:at[3]]))], "") + text[at[1]:]
	}
}

func TestBarsOfASweepShareOneScale(t *testing.T) {
	for _, screen := range []Screen{{Width: 100, Height: 40}, {Width: 80, Height: 40}, {Width: 100, Height: 4}} {
		var out strings.Builder
		screen.Writer = &out
		screen.Terminal = true
		console := NewConsole(screen, screen, Style{})
		rec := newRecorder("", 1, console)
		rec.StartTest(testOf(t, "write bw size=1K:8K"))
		for _, size := range []uint64{1 << 10, 2 << 10, 4 << 10, 8 << 10} {
			rec.AddPoint(result.Point{
				Test: "write bw", Repeat: 1, SizeBytes: size, Traffic: result.Delivered(1e6, size, 1),
			})
		}
		_ = console.Finish(rec.Run, nil)
		text := onScreen(out.String())
		bars := regexp.MustCompile("█+").FindAllString(text, -1)
		if len(bars) != 4 || strings.Count(text, "1000000") != 4 {
			t.Fatalf("%d bars:\n%s", len(bars), text)
		}
		for i, bar := range bars {
			if want := columnsOf(bars[3]) >> (3 - i); columnsOf(bar) != want {
				t.Errorf("bar %d is not %d long:\n%s", i, want, text)
			}
		}
		fits(t, text, screen.Width)
	}
}

func TestHistogramKeepsEverySample(t *testing.T) {
	latency := latencyPoint("", 2, 1).Latency
	text := histogram(Screen{Width: 80}, latency, microseconds)
	var total uint64
	for line := range strings.Lines(text) {
		words := strings.Fields(line)
		total += must(strconv.ParseUint(words[len(words)-1], 10, 64))
	}
	if total != latency.Samples || strings.Count(text, "\n") > 10 {
		t.Errorf("%d of %d samples:\n%s", total, latency.Samples, text)
	}
}

func TestASoakLogsLittleProgress(t *testing.T) {
	var out, messages strings.Builder
	console := NewConsole(&out, &messages, Style{})
	for seconds := 0.25; seconds < 86400; seconds += 0.25 {
		console.Progress(result.Progress{Test: "write bw", SizeBytes: 65536, Seconds: seconds, Share: seconds / 86400})
	}
	if lines := strings.Count(messages.String(), "\n"); lines < 100 || lines > 200 || out.Len() > 0 {
		t.Errorf("%d lines of progress, and %q among the results", lines, out.String())
	}
	contains(t, messages.String(), "progress: 0%, 2 s, 23:59:58 left, write bw at 64 KiB")
}

func TestWhatEveryTestFindsIsSaidOnce(t *testing.T) {
	run := suiteRun(t, "", 1, 1)
	for _, test := range run.Tests {
		run.Findings = append(run.Findings, result.Finding{
			ID: "cores", Severity: result.Warning, Test: test.Name, Message: "too few cores",
		})
	}
	// The page's verdict quotes the most severe finding.
	for format, want := range map[Format]int{Text: 1, HTML: 2} {
		if count := strings.Count(render(t, Result{run}, format, Style{}), "too few cores"); count != want {
			t.Errorf("%s says it %d times", format, count)
		}
	}
}

func TestOtherFormatsStillHearOfSoft0AndFailures(t *testing.T) {
	var messages strings.Builder
	console := NewConsole(nil, &messages, Style{})
	rec := newRecorder("", 1, console)
	rec.Run.Hosts[0].Devices[0].Kind = "builtin"
	first := testOf(t, "write bw")
	second := testOf(t, "read bw")
	rec.StartTest(first)
	rec.EndTest(first, result.Failed, errors.New("the first cause"))
	rec.StartTest(second)
	rec.EndTest(second, result.Failed, errors.New("the command's own"))
	_ = console.Finish(rec.Run, errors.New("the command's own"))
	text := messages.String()
	if strings.Count(text, "soft0") != 1 || strings.Count(text, "the first cause") != 1 ||
		strings.Contains(text, "own") {
		t.Error(text)
	}
}
