package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"stride/internal/report"
	"stride/internal/report/view"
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
		warn(cmd, history.err.Error())
	} else if history.id != "" && r.label != "" && r.format == report.Text {
		tell(cmd, "Saved as %s, with the label %s.", view.ShortID(history.id), r.label)
	}
	return err
}

type historyKeeper struct {
	store.Saver
	id  string
	err error
}

func (k *historyKeeper) RunEnded(run *result.Run) { k.id, k.err = run.ID, k.Finish(run) }

func checkLabel(label string) error {
	if store.IsPosition(label) {
		return badInput(fmt.Errorf("%q cannot be a label, since it always means a recent run; choose another", label))
	}
	return nil
}
