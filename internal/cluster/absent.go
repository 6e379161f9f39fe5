package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"stride/internal/control"
	"stride/internal/fabric/hostlist"
	"stride/internal/spec"
)

// The errors of hosts that cannot take part, and whose fault that is: a host's, the user's or this process's.

// Stopped is an error if agents left because this process was frozen, which is no fault of their hosts.
func (c *Cluster) Stopped() error {
	for _, n := range c.Nodes {
		if err := n.Lost(); errors.Is(err, control.ErrStopped) {
			return err
		}
	}
	return nil
}

// Excuses says, by their places in Nodes, why hosts are lost that are not to blame for it.
func (c *Cluster) Excuses(ctx context.Context) map[int]string {
	excuses := map[int]string{}
	maps.Copy(excuses, c.job.Excuses(ctx))
	for i, n := range c.Nodes {
		if n.IsWithheld() {
			excuses[i] = n.absent.Error()
		}
	}
	return excuses
}

// Absent is an error that names the hosts that are lost or have no port, or nil.
func (c *Cluster) Absent() error {
	names, first := c.absent()
	if len(names) > 1 {
		first = fmt.Errorf("%s cannot take part; %w", hostlist.Brief(names), first)
	}
	return cmp.Or(c.Stopped(), first)
}

func (c *Cluster) absent() (names []string, first error) {
	for _, n := range c.Nodes {
		if err := n.Unfit(); err != nil {
			names = append(names, n.Name)
			first = cmp.Or(first, fmt.Errorf("%s: %w", n.Name, err))
		}
	}
	return names, first
}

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
	return &spec.Error{Reason: fmt.Sprintf("no host can do as asked; %v", example)}
}

// NoneAnswer is an error where no host is left to ask. What they all have in common is this host
// and the launcher, so it blames none of them.
func (c *Cluster) NoneAnswer() error {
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

// ChoicesRefused is the user's mistake where no host that answered could take the choice of ports, CPUs or GPU.
func (c *Cluster) ChoicesRefused() error {
	var failures []error
	for _, n := range c.Live() {
		if n.Unusable == nil {
			return nil
		}
		failures = append(failures, fmt.Errorf("%s: %w", n.Name, n.Unusable))
	}
	return commonMistake(failures)
}
