package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"stride/internal/report"
	"stride/internal/report/view"
	"stride/internal/result"
	"stride/internal/store"
)

// recordAndSave is record with the history as a keeper. A run that cannot be saved still gives
// its result, but fails: whoever reads the history next would take an older run for this one.
func (r *recording) recordAndSave(cmd *cobra.Command, work measurement) error {
	if err := checkLabel(r.label); err != nil {
		return err
	}
	if r.noSave {
		return r.record(cmd, work)
	}
	history := &historyKeeper{Saver: store.Saver{Path: r.history.Path}, cmd: cmd}
	err := r.record(cmd, func(ctx context.Context, rec *result.Recorder) error {
		history.Begin(rec.Run)
		return work(ctx, rec)
	}, history)
	switch {
	case errors.Is(history.err, store.ErrNoHistory):
		warn(cmd, history.err.Error())
	case history.err != nil && err == nil:
		return besideResult{history.err}
	case history.err != nil:
		fmt.Fprintln(cmd.ErrOrStderr(), "stride:", report.CleanLines(history.err.Error()))
	case history.id != "" && r.label != "" && r.format == report.Text:
		tell(cmd, "Saved as %s, with the label %s.", view.ShortID(history.id), r.label)
	}
	return err
}

type historyKeeper struct {
	store.Saver
	cmd *cobra.Command
	id  string
	err error
}

func (k *historyKeeper) RunEnded(run *result.Run) {
	k.id = run.ID
	k.err = k.Finish(k.cmd.Context(), run)
}

func checkLabel(label string) error {
	if store.IsPosition(label) {
		return badInput(fmt.Errorf("%q cannot be a label, since it always means a recent run; choose another", label))
	}
	return nil
}
