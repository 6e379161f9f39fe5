package doctor

import (
	"fmt"

	"stride/internal/diagnose"
	"stride/internal/host"
	"stride/internal/inventory"
	"stride/internal/spec"
	"stride/internal/textfile"
)

// UnfitError says that a host has a fault, and so was not recorded as the baseline.
type UnfitError struct {
	Faults int
	// Path is the baseline that was not written. Draft, unless empty, is a file that accepts the host as it is.
	Path, Draft string
}

func (e *UnfitError) Error() string {
	refusal := fmt.Sprintf("%s, so this host is no baseline, and %s was not written", checksFailed(e.Faults), e.Path)
	if e.Draft == "" {
		return refusal
	}
	return fmt.Sprintf("%s; if the host is meant to be so, rename %s, which accepts it", refusal, e.Draft)
}

// SaveBaseline records the one host that was examined, unless a check has found a fault in it: every
// other host would then be held to that fault. Only the user knows whether it is meant, so they get a draft.
func (e *Examination) SaveBaseline(path string, facts *host.Facts) error {
	baseline := e.Baseline.Renew(facts)
	hasNICs := len(baseline.Ports) > 0
	faults := countFaults(e.Report)
	if faults == 0 && !hasNICs {
		return &spec.Error{Option: "save-baseline", Reason: "a baseline holds RDMA NICs, and -d names none"}
	}
	if faults == 0 {
		return writeBaseline(path, baseline)
	}

	unfit := &UnfitError{Faults: faults, Path: path}
	againstItself := Report{Checks: diagnose.CheckHostAgainst(facts, e.Traffic, baseline)}
	couldBeMeant := countFaults(againstItself) == 0
	if couldBeMeant && hasNICs {
		unfit.Draft = path + ".draft"
		if err := writeBaseline(unfit.Draft, baseline); err != nil {
			return err
		}
	}
	return unfit
}

// countFaults leaves out memlock, which is the user's and not the host's.
func countFaults(report Report) int {
	count := 0
	for _, check := range report.Failures() {
		if check.ID != "memlock" {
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
