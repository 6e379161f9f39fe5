package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"stride/internal/perftest"
)

func perftestCommand() *cobra.Command {
	cmd := groupCommand("perftest", "Stand in for perftest's programs, with their flags and tables", examples(
		"stride perftest link ~/bin # then scripts run unchanged",
		"stride perftest ib_write_bw -d mlx5_0 --report_gbits node2 # the same, without links",
	), perftestLinkCommand())
	cmd.Long = `Stand in for perftest's programs, with their flags, tables and exit codes. On RC, XRC and DC the
other end may be a stock perftest. Nothing is tuned, diagnosed or saved.

To get those, move to stride's own commands: ib_write_bw is stride write bw, and so on. The short
flags are the same, but -a is --all; any other flag of perftest's is answered with its own form.`
	for _, program := range perftest.Programs() {
		cmd.AddCommand(&cobra.Command{
			Use:                   program + " [FLAGS] [HOST]",
			Short:                 "Run as " + program + "; its -h lists the flags",
			DisableFlagParsing:    true,
			DisableFlagsInUseLine: true,
			Example:               examples("stride perftest " + program + " -d mlx5_0 -n 5000 node2"),
			RunE: func(cmd *cobra.Command, args []string) error {
				err := perftest.Run(cmd.Context(), program, args, cmd.OutOrStdout(), cmd.ErrOrStderr())
				if err == nil {
					return nil
				}
				host, _ := os.Hostname() // an empty name still leaves the cause
				// perftest has one exit code for every failure.
				return exitError{fmt.Errorf("%s on %s: %w", program, host, err), exitFailed}
			},
		})
	}
	return cmd
}

func perftestLinkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "link DIR",
		Short: "Make links named ib_write_bw and so on in a folder",
		Long: `Make links to this program, named as perftest's, in DIR. Scripts then run stride wherever DIR
comes before perftest on PATH. A file that is already there is never replaced.`,
		Example: examples("stride perftest link ~/bin"),
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			self, err := os.Executable()
			if err != nil {
				return err
			}
			var missing []string
			for _, program := range perftest.Programs() {
				path := filepath.Join(args[0], program)
				if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
					missing = append(missing, path)
				} else if target, _ := filepath.EvalSymlinks(path); target != self {
					const advice = "remove it, or choose a folder that comes earlier on PATH"
					return badInput(fmt.Errorf("%s is in the way; %s", path, advice))
				}
			}
			if err := os.MkdirAll(args[0], 0o755); err != nil {
				return badInput(err)
			}
			for _, path := range missing {
				if err := os.Symlink(self, path); err != nil {
					return err
				}
			}
			folder, err := filepath.Abs(args[0])
			if err != nil {
				return err
			}
			tell(cmd, "%s has all %d links. Put it before perftest on PATH, on both hosts:",
				args[0], len(perftest.Programs()))
			tell(cmd, `  export PATH=%s:"$PATH"`, shellescape.Quote(folder))
			return nil
		},
	}
}
