package cli

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"stride/internal/result"
)

// recorded runs work as a measuring command would.
func recorded(ctx context.Context, t *testing.T, work measurement, args ...string) (stdout string, err error) {
	t.Helper()
	var out, messages strings.Builder
	cmd := &cobra.Command{SilenceErrors: true, SilenceUsage: true}
	recording := addRecordingFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return recording.mirror(cmd, work) }
	cmd.SetArgs(append([]string{}, args...))
	cmd.SetOut(&out)
	cmd.SetErr(&messages)
	err = newInvocation(cmd, args).execute(ctx)
	return out.String(), err
}

func recordOnePoint(rec *result.Recorder) {
	rec.StartTest(result.Test{Name: "write bw"})
	rec.AddPoint(result.Point{Test: "write bw", Repeat: 1, SizeBytes: 1000, Traffic: result.Delivered(1e6, 1000, 1)})
}

func decodeRecorded(t *testing.T, text string) (run result.Run) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &run); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return run
}

func TestRecordingGivesADocumentHoweverItEnds(t *testing.T) {
	for name, c := range map[string]struct {
		check   result.Verdict
		err     error
		cancel  bool
		status  result.Status
		verdict result.Verdict
		code    int
	}{
		"passed":      {check: result.Pass, status: result.OK, verdict: result.Pass},
		"missed":      {check: result.Fail, status: result.OK, verdict: result.Fail, code: exitNotPassed},
		"unjudged":    {check: result.Inconclusive, status: result.OK, verdict: result.Inconclusive, code: exitNotPassed},
		"failed":      {check: result.Pass, err: errors.New("cable"), status: result.Failed, verdict: result.Inconclusive},
		"interrupted": {check: result.Pass, err: context.Canceled, cancel: true, status: result.Interrupted, verdict: result.Inconclusive},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		stdout, err := recorded(ctx, t, func(_ context.Context, rec *result.Recorder) error {
			recordOnePoint(rec)
			rec.AddChecks(result.Check{Verdict: c.check})
			if c.cancel {
				cancel()
			}
			return c.err
		}, "--format", "JSON", "--label", "x")
		cancel()
		run := decodeRecorded(t, stdout)
		exit, _ := errors.AsType[exitError](err)
		if run.Status != c.status || run.Verdict != c.verdict || len(run.Points) != 1 || run.Label != "x" ||
			exit.code != c.code ||
			c.code == 0 && !errors.Is(err, c.err) {
			t.Errorf("%s: %v, %s", name, err, stdout)
		}
		if c.status == result.Failed && !strings.Contains(stdout, "cable") {
			t.Errorf("%s: the document lacks the cause", name)
		}
	}
}

func TestOutIsSavedAsPointsFinish(t *testing.T) {
	path := filepath.Join(t.TempDir(), "run.JSON")
	metrics := filepath.Join(t.TempDir(), "run.prom")
	saved := func() result.Run {
		content, _ := os.ReadFile(path)
		return decodeRecorded(t, string(content))
	}
	stdout, err := recorded(t.Context(), t, func(_ context.Context, rec *result.Recorder) error {
		recordOnePoint(rec)
		if run := saved(); len(run.Points) != 1 || run.Status != result.Interrupted {
			t.Errorf("a crash now would leave %+v", run)
		}
		if _, err := os.Stat(metrics); err == nil {
			t.Error("Prometheus could scrape half a run")
		}
		return nil
	}, "--out", path, "--out", metrics)
	_, statErr := os.Stat(metrics)
	if err != nil || statErr != nil || saved().Status != result.OK || !strings.Contains(stdout, "8.000") {
		t.Errorf("%v, %v, %s", err, statErr, stdout)
	}
}

func TestOutputMistakesAreFoundBeforeTheRun(t *testing.T) {
	folder := t.TempDir()
	for want, args := range map[string][]string{
		"--out":          {"--out", filepath.Join(folder, "missing", "a.json")},
		"must end in":    {"--out", filepath.Join(folder, "a.xls")},
		"--format":       {"--format", "xls"},
		"--columns":      {"--columns", "size,speed"},
		"--units":        {"--units", "furlongs"},
		"nearest is .id": {"--template", "{{.ID}}"},
		"neither a file": {"--template", "nothing.tmpl"},
		"give one":       {"--template", "{{.id}}", "--format", "csv"},
	} {
		stdout, err := recorded(
			t.Context(),
			t,
			func(context.Context, *result.Recorder) error { return errors.New("it ran") },
			args...)
		if !isBadInput(err) || !strings.Contains(err.Error(), want) || stdout != "" {
			t.Errorf("%q: %v, %q", args, err, stdout)
		}
	}
}

func TestOutHoldsTheRunningPointOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "run.json")
	expect := func(points int, messages uint64, partial bool) {
		t.Helper()
		content, _ := os.ReadFile(path)
		run := decodeRecorded(t, string(content))
		if len(run.Points) != points || run.Points[points-1].Messages != messages ||
			run.Points[points-1].Partial != partial {
			t.Errorf("a crash now would leave %+v", run.Points)
		}
	}
	_, err := recorded(t.Context(), t, func(_ context.Context, rec *result.Recorder) error {
		recordOnePoint(rec)
		point := result.Point{Test: "write bw", Repeat: 2, SizeBytes: 1000}
		for _, messages := range []uint64{10, 20} {
			point.Messages = messages
			rec.Checkpoint(point)
			expect(2, messages, true)
		}
		point.Messages = 25
		rec.AddPoint(point)
		return nil
	}, "--out", path)
	if err != nil {
		t.Fatal(err)
	}
	expect(2, 25, false)
}
