package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"stride/internal/report"
	"stride/internal/result"
	"stride/internal/store"
)

// saving holds the flags that say where a measuring command saves its run.
type saving struct {
	runSource
	off bool
}

func (s *saving) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&s.off, "no-save", false, "keep this run out of the history")
	addDBFlag(cmd, &s.path)
}

// recordAndSave is record with the history as a keeper. A run that cannot be saved still counts.
func (r *recording) recordAndSave(cmd *cobra.Command, work measurement) error {
	if err := checkLabel(r.label); err != nil {
		return err
	}
	if r.history.off {
		return r.record(cmd, work)
	}
	history := &historyKeeper{Saver: store.Saver{Path: r.history.path}}
	err := r.record(cmd, work, history)
	if history.err != nil {
		_, _ = io.WriteString(cmd.ErrOrStderr(), report.Paragraph("warning: ", history.err.Error()))
	}
	return err
}

type historyKeeper struct {
	store.Saver
	err error
}

func (k *historyKeeper) RunEnded(run *result.Run) { k.err = k.Finish(run) }

func checkLabel(label string) error {
	if store.IsPosition(label) {
		return badInput(fmt.Errorf("%q cannot be a label, since it always means a recent run; choose another", label))
	}
	return nil
}

// tell prints a line for the user that is no part of the result.
func tell(cmd *cobra.Command, format string, args ...any) {
	_, _ = fmt.Fprintln(cmd.ErrOrStderr(), report.Clean(fmt.Sprintf(format, args...)))
}
