package cli

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"stride/internal/report"
	"stride/internal/report/view"
	"stride/internal/store"
)

func historyRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rm [RUN...]", Short: "Delete runs, by name or by filter", Aliases: []string{"remove"},
		Long: "Delete the named runs, or those that the filters pick. On a terminal, it asks before it deletes\n" +
			"by filter.\n\n" + runHelp,
		Example: examples(
			"stride history rm last",
			"stride history rm --until 6mo --dry-run # list those older than six months",
			"stride history rm --until 90d # all that are older than 90 days",
		),
	}
	filter := addFilterFlags(cmd)
	source := addDBFlag(cmd)
	dryRun := cmd.Flags().Bool("dry-run", false, "list the runs, and delete none")
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		filtered := *filter != store.Filter{}
		if len(names) == 0 && !filtered {
			return badInput(errors.New("name the runs to delete, or pick them with a filter such as --until 90d"))
		}
		db, err := source.Open()
		if err != nil {
			return historyError(err)
		}
		defer db.Close()
		runs, err := pick(db, names, *filter)
		if err != nil {
			return err
		}
		if *dryRun {
			defer tell(cmd, "Would delete %s.", describeRuns(runs))
			slices.Reverse(runs)
			return new(output).emit(cmd, view.History(runs))
		}
		onTerminal := term.IsTerminal(int(os.Stdin.Fd()))
		if filtered && len(runs) > 0 && onTerminal && !*yes {
			agreed, err := ask(cmd, "Delete "+describeRuns(runs)+"?")
			if !agreed {
				tell(cmd, "Nothing was deleted.")
				return err
			}
		}
		if err := db.Remove(cmd.Context(), idsOf(runs)); err != nil {
			return err
		}
		tell(cmd, "Deleted %s.", report.Plural(len(runs), "run"))
		return nil
	}
	return cmd
}

// describeRuns counts runs, and says when the first and the last of them started.
func describeRuns(runs []store.Summary) string {
	count := report.Plural(len(runs), "run")
	if len(runs) == 0 {
		return count
	}
	const layout = "2006-01-02 15:04"
	byStart := func(a, b store.Summary) int { return a.Started.Compare(b.Started) }
	first := slices.MinFunc(runs, byStart).Started.Local().Format(layout)
	last := slices.MaxFunc(runs, byStart).Started.Local().Format(layout)
	if first == last {
		return fmt.Sprintf("%s from %s", count, first)
	}
	return fmt.Sprintf("%s from %s to %s", count, first, last)
}

// ask takes anything but a yes for a no.
func ask(cmd *cobra.Command, question string) (bool, error) {
	fmt.Fprint(cmd.ErrOrStderr(), question+" [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes", nil
	case <-cmd.Context().Done():
		return false, cmd.Context().Err()
	}
}
