package lab

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"syscall"

	"stride/test/lab/agent"
)

// Outcome is a command's output so far and, once it is done, its exit code.
type Outcome = agent.Outcome

// Process is a command in a guest.
type Process struct {
	guest *Guest
	ID    int // the process ID
	name  string
}

// Start starts a program in dir, or in the lab's folder if dir is empty.
func (g *Guest) Start(ctx context.Context, dir string, args ...string) (*Process, error) {
	p := &Process{guest: g, name: g.Name + ": " + strings.Join(args, " ")}
	return p, g.call(ctx, "Start", agent.Command{Args: args, Dir: cmp.Or(dir, g.lab.Dir)}, &p.ID)
}

// Shell runs a script that must succeed, and returns its standard output.
func (g *Guest) Shell(ctx context.Context, script string) (string, error) {
	p, err := g.Start(ctx, "", "sh", "-c", script)
	if err != nil {
		return "", err
	}
	outcome, err := p.Wait(ctx)
	if err == nil && outcome.Exit != 0 {
		err = fmt.Errorf("%s: exit %d\n%s%s", p.name, outcome.Exit, outcome.Stdout, outcome.Stderr)
	}
	return outcome.Stdout, err
}

// Wait waits for the end of the process.
func (p *Process) Wait(ctx context.Context) (Outcome, error) {
	return p.Watch(ctx, func(Outcome) bool { return false })
}

// Watch shows the outcome so far to enough several times a second, until it says so or the process ends.
func (p *Process) Watch(ctx context.Context, enough func(Outcome) bool) (Outcome, error) {
	var last Outcome
	for {
		var now Outcome
		if err := p.guest.call(ctx, "Look", p.ID, &now); err != nil {
			return last, fmt.Errorf("%s\n%s%s%w", p.name, last.Stdout, last.Stderr, err)
		}
		last = now
		if enough(last) || last.Done {
			return last, nil
		}
	}
}

// Signal signals the process and its children.
func (p *Process) Signal(ctx context.Context, signal syscall.Signal) error {
	return p.guest.call(ctx, "Kill", agent.Signal{ID: p.ID, Signal: signal}, new(bool))
}
