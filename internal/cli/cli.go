// Package cli is the command line: arguments and writers in, an exit code out. Each command has a file.
//
// A command reads its flags, refuses mistakes, and hands the work to a coordinator such as pair,
// fabric or doctor. recording.go turns that work into a run that is shown and saved. peer.go and
// launch.go find the other hosts, output.go writes the formats, and stop.go handles signals.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"stride/internal/perftest"
	"stride/internal/report"
)

// Exit codes.
const (
	exitDone        = 0
	exitFailed      = 1
	exitUsage       = 2
	exitNotPassed   = 3
	exitInterrupted = 130
	// exitPipeClosed is what a shell shows for any filter whose reader has left, as head does.
	exitPipeClosed = 141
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
	program := filepath.Base(args[0])
	args = args[1:]
	if program == "stride-probe" {
		args = append([]string{"probe"}, args...)
	} else if slices.Contains(perftest.Programs(), program) {
		args = append([]string{"perftest", program}, args...)
	}
	root := rootCommand(stdout, stderr)
	root.SetArgs(args)
	in := newInvocation(root, args)

	err := in.execute(ctx)
	if err == nil || errors.Is(err, errOnlyShown) {
		return exitDone
	}
	if errors.Is(err, perftest.ErrShown) {
		return exitFailed
	}
	statusErr := in.reportFailure(ctx, err, stdout)
	pipeClosed := errors.Is(context.Cause(ctx), errPipeClosed)
	switch {
	case pipeClosed && !in.measuring.Load():
		return exitPipeClosed
	case ctx.Err() != nil:
		_, _ = fmt.Fprintln(stderr, "stride: interrupted")
		return exitInterrupted
	}
	_, _ = fmt.Fprintln(stderr, "stride:", report.CleanLines(err.Error()))
	if statusErr != nil && statusErr.Error() != err.Error() {
		_, _ = fmt.Fprintln(stderr, "stride:", report.CleanLines(statusErr.Error()))
	}
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	if isBadInput(err) || !in.started.Load() {
		return exitUsage
	}
	return exitFailed
}

func rootCommand(stdout, stderr io.Writer) *cobra.Command {
	root := groupCommand(
		"stride",
		"Tell how fast an RDMA path is, how fast it should be, and why they differ",
		examples(
			"stride write bw --loopback # try it here; needs no RDMA NIC",
			"stride suite run acceptance --hosts 'node[1-8]' # are new hosts as fast as they should be?",
			"stride fabric scan --hosts 'node[1-8]' # find the bad NIC, cable or switch",
			"stride compare before after # what changed between two --label runs",
		),
	)
	root.SetOut(stdout)
	root.SetErr(stderr)
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.SetFlagErrorFunc(explainFlagError)
	root.SetHelpFunc(writeBriefHelp)
	pairCommands := append(verbCommands(), suiteCommand(), tuneCommand(), serveCommand())
	addSection(root, "Measure between two hosts", pairCommands...)
	addSection(root, "Check hosts and fabrics",
		probeCommand(), doctorCommand(), fabricCommand(), gdsCommand(), selftestCommand())
	addSection(root, "Use results", historyCommand(), compareCommand(), reportCommand())
	root.AddCommand(perftestCommand())
	walk(root, offerManifests)
	addVersion(root)
	dressLibraryCommands(root)
	return root
}

// Commands returns the tree of commands, from which the man pages and completions are made.
func Commands() *cobra.Command { return rootCommand(os.Stdout, os.Stderr) }

// groupCommand is a command that only holds others.
func groupCommand(use, short, example string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{Use: use, Short: short, Example: example, Args: takes(0, 0), RunE: askForCommand}
	group.AddCommand(commands...)
	return group
}

func askForCommand(group *cobra.Command, _ []string) error {
	if group.HasParent() {
		return badInput(fmt.Errorf("%s needs one of %s", group.CommandPath(), commandNames(group)))
	}
	return group.Help()
}

// walk visits cmd and every command below it.
func walk(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, sub := range cmd.Commands() {
		walk(sub, visit)
	}
}

// tell prints a line for the user that is no part of the result.
func tell(cmd *cobra.Command, format string, args ...any) {
	_, _ = fmt.Fprintln(cmd.ErrOrStderr(), report.Clean(fmt.Sprintf(format, args...)))
}

func warn(cmd *cobra.Command, text string) {
	_, _ = io.WriteString(cmd.ErrOrStderr(), report.Paragraph("warning: ", text))
}
