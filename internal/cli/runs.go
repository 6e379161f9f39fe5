package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"stride/internal/result"
	"stride/internal/store"
)

const runHelp = `A RUN is the start of an id, a label (every run that has it), last, last~1 and so on, a file
(a result in JSON or YAML, or perftest's output) or a folder of such files. Write ./NAME for a file
that is named like a label.`

// addDBFlag gives cmd --db, and returns what turns its RUN arguments into runs.
func addDBFlag(cmd *cobra.Command) *store.Source {
	source := &store.Source{Damaged: func(err error) { noteDamaged(cmd, err) }}
	cmd.Flags().StringVar(&source.Path, "db", "", "the history's `FILE` (default: history.db in $XDG_DATA_HOME/stride)")
	return source
}

// historyError gives the exit code for bad input to the errors that are the user's to fix.
func historyError(err error) error {
	if store.IsMistake(err) {
		return badInput(err)
	}
	return err
}

// newestRun returns the one run that name stands for, or the newest of several.
func newestRun(cmd *cobra.Command, source *store.Source, name string) (*result.Run, error) {
	run, count, err := source.Newest(name)
	if count > 1 {
		tell(cmd, "%s stands for %d runs; this is the newest.", name, count)
	}
	return run, historyError(err)
}

var errLacksDamaged = errors.New("the result lacks what is damaged; stride history rm ID deletes a damaged run")

// noteDamaged names a damaged run, and has the command fail once it has done the rest of its work,
// so that nobody takes the result for whole.
func noteDamaged(cmd *cobra.Command, damage error) {
	warn(cmd, damage.Error())
	cmd.PostRunE = func(*cobra.Command, []string) error {
		return exitError{besideResult{errLacksDamaged}, exitFailed}
	}
}
