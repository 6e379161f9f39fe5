package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"stride/internal/diagnose"
	"stride/internal/host"
	"stride/internal/inventory"
	"stride/internal/report"
	"stride/internal/spec"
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
// other host would then be held to that fault. Only the user knows whether it is meant, so they get a draft.
func (d *examination) saveBaseline(cmd *cobra.Command, path string, survey *host.Facts, traffic spec.Spec) error {
	baseline := d.baseline.Renew(survey)
	faults := countFaults(d.Judged())
	if faults == 0 {
		if len(baseline.Ports) == 0 {
			return badInput(errors.New("--save-baseline: a baseline holds RDMA NICs, and -d names none"))
		}
		if err := writeBaseline(path, baseline); err != nil {
			return err
		}
		tell(cmd, "Saved the baseline to %s.", path)
		return nil
	}
	refusal := fmt.Sprintf("%s failed, so this host is no baseline, and %s was not written",
		report.Plural(faults, "check"), path)
	couldBeMeant := countFaults(diagnose.CheckHostAgainst(survey, traffic, baseline)) == 0
	if !couldBeMeant || len(baseline.Ports) == 0 {
		return notPassed("%s", refusal)
	}
	draft := path + ".draft"
	if err := writeBaseline(draft, baseline); err != nil {
		return err
	}
	return notPassed("%s; if the host is meant to be so, rename %s, which accepts it", refusal, draft)
}

// countFaults leaves out memlock, which is the user's and not the host's.
func countFaults(checks []diagnose.Check) int {
	count := 0
	for _, check := range checks {
		if check.Outcome == diagnose.Fail && check.ID != "memlock" {
			count++
		}
	}
	return count
}

func writeBaseline(path string, baseline *inventory.Baseline) error {
	text, err := baseline.YAML()
	if err == nil {
		err = textfile.Replace(path, text)
	}
	if err != nil {
		return fmt.Errorf("--save-baseline: %w", err)
	}
	return nil
}
