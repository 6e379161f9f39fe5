package cluster

import (
	"cmp"
	"fmt"
	"slices"

	"stride/internal/control"
	"stride/internal/fabric/hostlist"
	"stride/internal/spec"
)

// commonMistake is the user's mistake that these failures show, or nil. They must be those of all
// that was tried. Most is then enough, since a host with a fault of its own reports that first.
func commonMistake(failures []error) error {
	mistakes := slices.DeleteFunc(slices.Clone(failures), func(err error) bool {
		return !control.CauseOf(err).IsRefusal()
	})
	atLeastHalf := 2*len(mistakes) >= len(failures)
	if len(mistakes) == 0 || !atLeastHalf {
		return nil
	}
	return Mistake(mistakes[0])
}

// Mistake makes one host's error the user's, where the other hosts fared no better.
func Mistake(example error) error {
	return &spec.Error{Reason: fmt.Sprintf("no host can do as asked, so none is at fault; %v", example)}
}

// Deserted is an error where no host is left to ask. What they all have in common is this host
// and the launcher, so it blames none of them.
func (c *Cluster) Deserted() error {
	if len(c.Live()) > 0 {
		return nil
	}
	var names []string
	var failures []error
	for _, n := range c.Nodes {
		names = append(names, n.Name)
		failures = append(failures, fmt.Errorf("%s: %w", n.Name, n.Lost()))
	}
	if commonMistake(failures) != nil {
		reason := fmt.Sprintf("no agent started on %s: %s; %v", hostlist.Brief(names), c.advice, failures[0])
		return &spec.Error{Reason: reason}
	}
	lost := fmt.Errorf("no agent answers on %s, so no host can be judged; %w", hostlist.Brief(names), failures[0])
	return cmp.Or(c.Stopped(), lost)
}

// Refusal is the user's mistake where no host that answered could take the choice of ports, CPUs or GPU.
func (c *Cluster) Refusal() error {
	var failures []error
	for _, n := range c.Live() {
		if n.Unusable == nil {
			return nil
		}
		failures = append(failures, fmt.Errorf("%s: %w", n.Name, n.Unusable))
	}
	return commonMistake(failures)
}
