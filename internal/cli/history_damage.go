package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"stride/internal/store"
)

// skipDamaged reports whether err tells of a damaged run. If so it names the run, and has the
// command fail once it has done the rest of its work, so that nobody takes the result for whole.
func skipDamaged(cmd *cobra.Command, err error) bool {
	if !errors.Is(err, store.ErrDamaged) {
		return false
	}
	warn(cmd, err.Error())
	cmd.PostRunE = func(*cobra.Command, []string) error {
		return exitError{besideResult{errLacksDamaged}, exitFailed}
	}
	return true
}

var errLacksDamaged = errors.New("the result lacks what is damaged; stride history rm ID deletes a damaged run")
