package compare

import (
	"cmp"
	"fmt"
	"slices"

	"stride/internal/result"
)

// Problem keeps a side from passing, whatever its points show.
type Problem struct {
	Side    int    `json:"side"`
	Message string `json:"message"`
}

func problems(base, other Side, side int) []Problem {
	var found []Problem
	for _, message := range []string{cmp.Or(badEnding(other), missedLimits(base, other)), sharedRun(base, other)} {
		if message != "" {
			found = append(found, Problem{side, message})
		}
	}
	return found
}

func (s Side) newest() *result.Run { return s.Runs[len(s.Runs)-1] }

// badEnding describes a candidate whose newest run did not end well. Its points may all look fine,
// since a run can stop between two of them, and older runs under its label fill the gaps.
func badEnding(other Side) string {
	run := other.newest()
	name := fmt.Sprintf("run %.8s of %s", run.ID, other.Name)
	switch run.Status {
	case result.Failed:
		return name + " failed: " + causeOf(run)
	case result.Interrupted:
		return name + " was interrupted"
	case result.Running:
		return name + " is still running"
	}
	return ""
}

// missedLimits describes a candidate with a failing verdict that the baseline does not share.
func missedLimits(base, other Side) string {
	failedBefore := map[string]bool{}
	for _, failed := range base.failedTests() {
		failedBefore[failed.test] = true
	}
	for _, failed := range other.failedTests() {
		if !failedBefore[failed.test] {
			return fmt.Sprintf("run %.8s of %s has the verdict fail, and the baseline has not",
				failed.run.ID, other.Name)
		}
	}
	return ""
}

// failedTest is a test of a run with the verdict fail. It has no name where the run had no test.
type failedTest struct {
	test string
	run  *result.Run
}

// failedTests lists the tests that did not pass in the newest run to have them. A label may hold
// one command after another, so a later run of another test does not make up for them.
func (s Side) failedTests() []failedTest {
	var found []failedTest
	if newest := s.newest(); len(newest.Tests) == 0 && newest.Verdict == result.Fail {
		found = append(found, failedTest{run: newest})
	}
	ranLater := map[string]bool{}
	for _, run := range slices.Backward(s.Runs) {
		for i := range run.Tests {
			name := run.Tests[i].Name
			isRetest := run.Tests[i].IsScan() && name != result.ScanTest // which only some scans need
			if !ranLater[name] && !isRetest && run.Verdict == result.Fail {
				found = append(found, failedTest{name, run})
			}
			ranLater[name] = true
		}
	}
	return found
}

func causeOf(run *result.Run) string {
	for i := range run.Tests {
		if run.Tests[i].Error != "" {
			return run.Tests[i].Error
		}
	}
	for _, finding := range run.Findings {
		if finding.Severity == result.Error {
			return finding.Message
		}
	}
	return "no cause was recorded"
}

// sharedRun describes a run on both sides, which makes the two look more alike than they are.
// The logs of a perftest server and its client are one run.
func sharedRun(base, other Side) string {
	inBase := make(map[string]bool, len(base.Runs))
	farEnds := map[string]*result.PerftestEnd{}
	for _, run := range base.Runs {
		inBase[run.ID] = true
		if end := run.PerftestEnd; end != nil {
			farEnds[end.Remote] = end
		}
	}
	i := slices.IndexFunc(other.Runs, func(run *result.Run) bool {
		end := run.PerftestEnd
		return inBase[run.ID] || end != nil && end.Mirrors(farEnds[end.Local])
	})
	if i < 0 {
		return ""
	}
	return fmt.Sprintf("run %.8s is in both %s and %s, so it cannot show a regression; name other runs",
		other.Runs[i].ID, base.Name, other.Name)
}

// Unstarted warns of a side's older runs that never got to measure, as after a typo. They count
// only against points that no later run measured.
func (s Side) Unstarted() (warning string) {
	var ids []string
	for _, run := range s.Runs[:len(s.Runs)-1] {
		if run.Status != result.OK && !started(run) {
			ids = append(ids, run.ID)
		}
	}
	switch len(ids) {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf("run %.8s of %s ended before it could measure; later runs take its place", ids[0], s.Name)
	}
	return fmt.Sprintf("%d runs of %s, such as %.8s, ended before they could measure; later runs take their place",
		len(ids), s.Name, ids[len(ids)-1])
}
