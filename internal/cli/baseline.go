package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"stride/internal/inventory"
)

// baselineFlag is --baseline.
type baselineFlag struct {
	cmd  *cobra.Command
	path string
}

func addBaselineFlag(cmd *cobra.Command) *baselineFlag {
	flag := &baselineFlag{cmd: cmd}
	cmd.Flags().StringVar(&flag.path, "baseline", "",
		"fail a host that differs from `FILE`, which doctor --save-baseline writes")
	return flag
}

// read gives nil where the flag was not given. An empty path, as an unset variable leaves, is a mistake.
func (f *baselineFlag) read() (*inventory.Baseline, error) {
	if !f.cmd.Flags().Changed("baseline") {
		return nil, nil
	}
	if f.path == "" {
		return nil, badInput(errors.New("--baseline needs a file"))
	}
	baseline, err := inventory.ReadBaseline(f.path)
	return baseline, badInput(err)
}
