package cli

import (
	"context"
	"errors"
	"io"
	"slices"

	"stride/internal/report"
	"stride/internal/result"
)

// statusFormats are those that a monitor or a CI job reads in place of the exit code.
var statusFormats = []report.Format{report.Prometheus, report.JUnit}

// besideResult marks a failure that the command's result does not show, since that may be a good one.
type besideResult struct{ error }

func (e besideResult) Unwrap() error { return e.error }

// formats lists what the command can write. A misspelt command may have been meant to write any status.
func (in *invocation) formats() []report.Format {
	if in.misspelt() {
		return statusFormats
	}
	if out := outputOf(in.cmd); out != nil {
		return out.formats
	}
	return nil
}

// reportFailure gives a failing status to the outputs of a command that ended with no result, so
// that the last good status does not stand for this run. So it does where the result could not tell
// of the failure. Other files are left as they are.
func (in *invocation) reportFailure(ctx context.Context, cause error, stdout io.Writer) error {
	formats := in.formats()
	reported := in.reported.Load()
	_, untold := errors.AsType[besideResult](cause)
	if reported && !untold || in.isOn("dry-run") {
		return nil
	}
	run := result.New(in.flag("label"))
	// Whatever its exit code, the command judged nothing. The error that comes back is this one.
	_ = settle(ctx, run, errors.New(cause.Error()))
	run.Ends = in.ends()
	document := report.Result{Run: run}

	chosen, _ := report.ParseFormat(in.flag("format"), formats) // empty unless it names one
	var failures []error
	for _, path := range in.flags["out"] {
		format, err := report.FormatOfFile(path, formats)
		if err != nil {
			format = chosen
		}
		if slices.Contains(statusFormats, format) && in.inputAt(path) == "" && path != "-" {
			failures = append(failures, outputFile{path, format}.write(ctx, document, report.Style{}))
		}
	}
	if slices.Contains(statusFormats, chosen) && !reported {
		failures = append(failures, document.Render(stdout, chosen, report.Style{}))
	}
	return errors.Join(failures...)
}
