package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"stride/internal/result"
	"stride/internal/suite"
)

func historyRerunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rerun [RUN] [HOST]", Short: "Run a run again with the settings that it used", Args: takes(0, 2),
		Long: "Run a run again with every setting that it resolved; flags override them. Without HOST it uses\n" +
			"loopback if both ends had one host name, and otherwise the name of the run's server.\n\n" + runHelp,
		Example: examples(
			"stride history rerun # the last run",
			"stride history rerun before node2 --label after",
		),
	}
	p := addPlanningFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			args = []string{"last"}
		}
		old, err := p.recording.history.newest(cmd, args[0])
		if err != nil {
			return err
		}
		plan, err := suite.Replay(old, *p.flags)
		if err != nil {
			return badInput(err)
		}
		connected := slices.IndexFunc(old.Tests, func(test result.Test) bool { return len(test.Rails) > 0 })
		if len(args) == 1 && p.peer.address == "" && !p.peer.loopback && connected >= 0 {
			// Containers on one machine have names of their own, and a network between them.
			if test := old.Tests[connected]; test.Loopback && test.Rails[0].Client.Host == test.Rails[0].Server.Host {
				p.peer.loopback = true
			} else {
				p.peer.address = test.Rails[0].Server.Host
				tell(cmd, "The server was %s; give a HOST to use another.", p.peer.address)
			}
		}
		return p.run(cmd, args[1:], plan, nil)
	}
	return cmd
}
