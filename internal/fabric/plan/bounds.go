package plan

import (
	"errors"
	"fmt"

	"stride/internal/spec"
	"stride/internal/textfile/tree"
)

// Bounds on a plan, once its matrices and sweeps are expanded. Each is counted before the memory is taken.
const (
	maxTests = 4096
	maxJobs  = 2 * maxTests
	// maxPoints is over all tests and sizes.
	maxPoints = 1 << 14
	// maxListed bounds the hosts, ranks, flows, QPs and sweeps that the jobs list, taken together.
	maxListed = 1 << 20
	// maxPanels is over all hpl tests.
	maxPanels = 1 << 24
	// maxNameBytes includes the values that a matrix adds to a name.
	maxNameBytes = 512
)

// settledError is a mistake in laying a plan out that no other number of ports would mend.
type settledError struct{ error }

func (e settledError) Unwrap() error { return e.error }

// DependsOnPorts reports whether an error of Lay might go away on hosts with more ports.
func DependsOnPorts(err error) bool {
	_, settled := errors.AsType[settledError](err)
	return !settled
}

func pastLimit(what string, limit int) error {
	err := fmt.Errorf("the tests and their sweeps make more %s than the limit of %d; split them up", what, limit)
	return settledError{err}
}

func checkName(node *tree.Node, name string) error {
	if len(name) > maxNameBytes {
		return node.Errorf("the name %.40q, with any values of a matrix, is longer than the limit of %d bytes",
			name, maxNameBytes)
	}
	return nil
}

// extent counts what a plan has spelled out so far.
type extent struct{ jobs, listed int }

func (e *extent) addJob(job *Job) error {
	e.jobs++
	if e.jobs > maxJobs {
		return job.node.Errorf("the plan has more jobs than the limit of %d", maxJobs)
	}
	if err := checkName(job.node, job.Name); err != nil {
		return err
	}
	s := job.Spec
	sweeps := len(spec.Senders.Of(s)) + len(spec.Streams.Of(s)) + len(spec.PatternSize.Of(s))
	return e.addListed(job.node, len(job.Hosts)+len(spec.OnRanks.Of(s))+sweeps)
}

func (e *extent) addListed(node *tree.Node, count int) error {
	e.listed += count
	if e.listed > maxListed {
		return node.Errorf("the plan's tests together list more hosts, ranks, flows and QPs "+
			"than the limit of %d; split it", maxListed)
	}
	return nil
}
