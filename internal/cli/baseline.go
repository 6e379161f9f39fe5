package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"stride/internal/diagnose"
	"stride/internal/host"
	"stride/internal/inventory"
	"stride/internal/report"
	"stride/internal/textfile"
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

// saveBaseline records a host, unless a check has found a fault in what a baseline holds: every
// other host would then be held to that fault.
func saveBaseline(cmd *cobra.Command, path string, survey *host.Facts, checks []diagnose.Check) error {
	faults := slices.DeleteFunc(slices.Clone(checks), func(check diagnose.Check) bool {
		return check.Outcome != diagnose.Fail || check.ID == "memlock"
	})
	if len(faults) > 0 {
		return notPassed("%s failed, so this host is no baseline, and %s was not written",
			report.Plural(len(faults), "check"), path)
	}
	baseline := inventory.Record(survey)
	if len(baseline.Ports) == 0 {
		return badInput(errors.New("--save-baseline: a baseline holds RDMA NICs, and -d names none"))
	}
	text, err := baseline.YAML()
	if err == nil {
		err = textfile.Replace(path, text)
	}
	if err != nil {
		return fmt.Errorf("--save-baseline: %w", err)
	}
	tell(cmd, "Saved the baseline to %s.", path)
	return nil
}
