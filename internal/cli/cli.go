// Package cli is the command line: arguments and writers in, an exit code out. Each command has a file.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"stride/internal/perftest"
	"stride/internal/report"
	"stride/internal/spec"
)

// Exit codes.
const (
	exitDone        = 0
	exitFailed      = 1
	exitUsage       = 2
	exitNotPassed   = 3
	exitInterrupted = 130
)

// exitError gives an error its exit code. Any other error from a command means that the run failed.
type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

// badInput marks err as a mistake in the arguments or in a file that they name.
func badInput(err error) error {
	if err == nil {
		return nil
	}
	return exitError{err, exitUsage}
}

// notPassed reports a check, limit or comparison that did not pass or could not be judged.
func notPassed(format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), exitNotPassed}
}

// Main runs the command line in args, whose first element is the program's name.
func Main(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	program, args := filepath.Base(args[0]), args[1:]
	if program == "stride-probe" {
		args = append([]string{"probe"}, args...)
	} else if slices.Contains(perftest.Programs(), program) {
		args = append([]string{"perftest", program}, args...)
	}
	root := rootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	started := false
	markStart(root, &started)

	err := root.ExecuteContext(ctx)
	if err == nil {
		return exitDone
	}
	if errors.Is(err, perftest.ErrShown) {
		return exitFailed
	}
	if ctx.Err() != nil {
		_, _ = fmt.Fprintln(stderr, "stride: interrupted")
		return exitInterrupted
	}
	_, _ = fmt.Fprintln(stderr, "stride:", report.CleanLines(err.Error()))
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	if _, ok := errors.AsType[*spec.Error](err); ok || !started {
		return exitUsage
	}
	return exitFailed
}

func rootCommand() *cobra.Command {
	root := groupCommand("stride", "Tell how fast an RDMA path is, how fast it should be, and why they differ")
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(explainFlagError)
	root.AddCommand(probeCommand(), doctorCommand(), tuneCommand())
	root.AddCommand(verbCommands()...)
	root.AddCommand(serveCommand())
	root.AddCommand(suiteCommand(), historyCommand(), compareCommand(), reportCommand())
	root.AddCommand(fabricCommand(), gdsCommand(), perftestCommand())
	addVersion(root)
	return root
}

// Commands returns the tree of commands, from which the man pages and completions are made.
func Commands() *cobra.Command { return rootCommand() }

// groupCommand is a command that only holds others.
func groupCommand(use, short string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{
		Use: use, Short: short, Args: cobra.ArbitraryArgs,
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(cmd *cobra.Command, args []string) error {
			var names []string
			for _, sub := range cmd.Commands() {
				if sub.IsAvailableCommand() {
					names = append(names, sub.Name())
				}
			}
			switch {
			case len(args) > 0:
				return badInput(fmt.Errorf("%q is not a command of %s; use one of %s", args[0], cmd.CommandPath(), strings.Join(names, ", ")))
			case cmd.HasParent():
				return badInput(fmt.Errorf("%s needs one of %s", cmd.CommandPath(), strings.Join(names, ", ")))
			}
			return cmd.Help()
		},
	}
	group.AddCommand(commands...)
	return group
}

// markStart notes when a command's own code begins: any error before that is a usage error.
func markStart(cmd *cobra.Command, started *bool) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*started = true
			return run(cmd, args)
		}
	}
	for _, sub := range cmd.Commands() {
		markStart(sub, started)
	}
}
