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

// reportFailure gives a failing status to the outputs of a command that ended with no result, so
// that the last good status does not stand for this run. Other files are left as they are.
func (in *invocation) reportFailure(ctx context.Context, cause error, stdout io.Writer) error {
	out := outputOf(in.cmd)
	if out == nil || in.reported.Load() || in.flag("dry-run") == "true" {
		return nil
	}
	run := result.New(in.flag("label"))
	// Whatever its exit code, the command judged nothing. The error that comes back is this one.
	_ = settle(ctx, run, errors.New(cause.Error()))
	run.Ends = in.ends()
	document := report.Result{Run: run}

	chosen, _ := report.ParseFormat(in.flag("format"), out.formats) // empty unless it names one
	var failures []error
	for _, path := range in.flags["out"] {
		format, err := report.FormatOfFile(path, out.formats)
		if err != nil {
			format = chosen
		}
		if slices.Contains(statusFormats, format) && in.inputAt(path) == "" && path != "-" {
			failures = append(failures, outputFile{path, format}.write(ctx, document, report.Style{}))
		}
	}
	if slices.Contains(statusFormats, chosen) {
		failures = append(failures, document.Render(stdout, chosen, report.Style{}))
	}
	return errors.Join(failures...)
}
