package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"stride/internal/report"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/store"
)

// recording turns a measuring command's work into a run, and shows and saves it.
type recording struct {
	*output
	label string
	// samplesPath is where latency samples go, if anywhere.
	samplesPath string
	// planned holds the tests that may take samples, whose swept options have columns in that file.
	planned []result.Test
	history *store.Source
	noSave  bool
}

// measurement is work that records what it measures.
type measurement = func(ctx context.Context, rec *result.Recorder) error

func addRecordingFlags(cmd *cobra.Command) *recording {
	r := &recording{output: addResultFlags(cmd)}
	cmd.Flags().StringVar(&r.label, "label", "", "`NAME` for this run, to find and compare it by")
	cmd.Flags().BoolVar(&r.noSave, "no-save", false, "keep this run out of the history")
	r.history = addDBFlag(cmd)
	return r
}

// check refuses a mistake in the output flags. run does it too: call it only to refuse sooner.
func (r *recording) check(cmd *cobra.Command) error {
	if err := r.output.check(cmd); err != nil {
		return err
	}
	return cmp.Or(r.checkSamples(), report.CheckStyle(r.style))
}

// run does the work, and gives its result also when it fails or is interrupted.
func (r *recording) run(cmd *cobra.Command, work measurement) error {
	if err := r.check(cmd); err != nil {
		return err
	}
	return r.recordAndSave(cmd, r.withSamples(work))
}

// mirror is run for a server that shows what its client measures: history is the client's to keep.
func (r *recording) mirror(cmd *cobra.Command, work measurement) error {
	if err := r.check(cmd); err != nil {
		return err
	}
	return r.record(cmd, work)
}

// keeper is a watcher that stores a run. RunEnded comes once the run's status is final.
type keeper interface {
	result.Watcher
	RunEnded(run *result.Run)
}

func (r *recording) record(cmd *cobra.Command, work measurement, keepers ...keeper) error {
	ctx := cmd.Context()
	stdout := cmd.OutOrStdout()
	in := invocationOf(cmd)
	rec := &result.Recorder{Run: result.New(r.label), Watchers: []result.Watcher{firstTest{in: in}}}
	rec.Run.Command = in.recorded
	// What is kept comes before what is shown, so that a row on the screen is never lost.
	for _, k := range keepers {
		rec.Watchers = append(rec.Watchers, k)
	}
	rec.Watchers = append(rec.Watchers, newAutosave(r.output, rec.Run))
	console := report.NewConsole(nil, cmd.ErrOrStderr(), r.style)
	if r.format == report.Text {
		console = report.NewConsole(stdout, cmd.ErrOrStderr(), r.style)
	}
	rec.Watchers = append(rec.Watchers, console)
	stream := report.NewStream(stdout, rec.Run)
	if r.format == report.JSONLines {
		rec.Watchers = append(rec.Watchers, stream)
	}

	err := work(ctx, rec)
	// A mistake that only the hosts can show, such as a NIC that is not there, makes a failed run too.
	err = settle(ctx, rec.Run, err)
	neverConnected := rec.Run.Status != result.OK && !rec.Run.Connected()
	if ends := in.ends(); neverConnected || ends.Hosts != "" {
		rec.Run.Ends = ends
	}
	for _, k := range keepers {
		k.RunEnded(rec.Run)
	}
	document := report.Result{Run: rec.Run}
	saveErr := r.save(document, r.files)
	showErr := console.Finish(rec.Run, err)
	if r.format == report.JSONLines {
		showErr = stream.Finish()
	} else if r.format != report.Text {
		showErr = r.show(document)
	}
	outputErr := errors.Join(saveErr, showErr)
	if err != nil && outputErr != nil {
		_, _ = fmt.Fprintln(cmd.ErrOrStderr(), "stride:", outputErr)
	}
	return cmp.Or(err, outputErr, verdictError(rec.Run))
}

// firstTest tells the invocation that a stop must now wait for the run to be saved.
type firstTest struct {
	result.Ignore
	in *invocation
}

func (f firstTest) TestStarted(*result.Run, *result.Test) { f.in.measuring.Store(true) }

func isBadInput(err error) bool {
	if exit, coded := errors.AsType[exitError](err); coded {
		return exit.code == exitUsage
	}
	_, inSpec := errors.AsType[*spec.Error](err)
	return inSpec
}

// settle makes the run's status and the work's error agree, and returns the error.
func settle(ctx context.Context, run *result.Run, err error) error {
	exit, coded := errors.AsType[exitError](err)
	switch {
	case coded && exit.code == exitNotPassed:
		if run.Verdict == "" || run.Verdict == result.Pass {
			run.Verdict = result.Fail
		}
	case err != nil && ctx.Err() != nil:
		run.Status = result.Interrupted
	case err != nil && run.Status == result.OK:
		run.Status = result.Failed
	case err == nil && run.Status == result.Interrupted:
		err = errors.New("the run was interrupted")
	case err == nil && run.Status == result.Failed:
		didNotFail := func(t result.Test) bool { return t.Status != result.Failed }
		failed := slices.DeleteFunc(slices.Clone(run.Tests), didNotFail)
		err = fmt.Errorf("%d of %d tests failed", len(failed), len(run.Tests))
	}
	// Limits that were met so far say nothing of the points that never ran.
	if run.Status != result.OK && run.Verdict == result.Pass {
		run.Verdict = result.Inconclusive
	}
	aTestSaysWhy := slices.ContainsFunc(run.Tests, func(t result.Test) bool { return t.Error != "" })
	if run.Status == result.Failed && !aTestSaysWhy {
		finding := result.Finding{ID: "run-failed", Severity: result.Error, Message: err.Error()}
		run.Findings = append(run.Findings, finding)
	}
	return err
}

func verdictError(run *result.Run) error {
	if run.Verdict == "" || run.Verdict == result.Pass {
		return nil
	}
	return notPassed("%s", cmp.Or(report.CheckSummary(run), "the verdict is "+string(run.Verdict)))
}
