package cli

import (
	"github.com/spf13/cobra"

	"stride/internal/inventory"
)

func addBaselineFlag(cmd *cobra.Command) *string {
	const help = "fail a host that differs from `FILE`, which doctor --save-baseline writes"
	return cmd.Flags().String("baseline", "", help)
}

// readBaseline gives nil for no path.
func readBaseline(path string) (*inventory.Baseline, error) {
	if path == "" {
		return nil, nil
	}
	baseline, err := inventory.ReadBaseline(path)
	return baseline, badInput(err)
}
