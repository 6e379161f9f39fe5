package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"stride/internal/report"
	"stride/internal/report/view"
	"stride/internal/store"
)

func historyCommand() *cobra.Command {
	cmd := historyListCommand("history", "List, show, import and rerun saved runs")
	cmd.Long = "Every run is saved as it goes. Without a command, this lists the newest.\n\n" + runHelp
	cmd.Example = examples(
		"stride history",
		"stride history show last",
		"stride history rerun before --label after",
	)
	list := historyListCommand("list", "List saved runs, newest first")
	list.Aliases = []string{"ls"}
	list.Example = examples(
		"stride history list --test 'write bw' --since 7d",
		"stride history list --label before --format csv",
	)
	cmd.AddCommand(list, historyShowCommand(), historyRerunCommand(),
		historyLabelCommand(), historyRemoveCommand(), historyExportCommand(), historyImportCommand())
	return cmd
}

func historyListCommand(use, short string) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: takes(0, 0)}
	filter := addFilterFlags(cmd)
	source := addDBFlag(cmd)
	out := addFormatFlags(cmd)
	limit := cmd.Flags().Uint("limit", 20, "list the newest `N`; 0 lists all")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		db, err := source.Open()
		if err != nil {
			return historyError(err)
		}
		defer db.Close()
		most := int(min(*limit, 1<<31))
		if most > 0 {
			filter.Limit = most + 1
		}
		runs, err := db.List(*filter)
		if err != nil {
			return err
		}
		switch {
		case most > 0 && len(runs) > most:
			runs = runs[:most]
			defer tell(cmd, "These are the newest %d; --limit 0 lists all.", most)
		case len(runs) == 0:
			defer tell(cmd, "No saved run matches.")
		}
		for _, run := range runs {
			if run.Damage != nil {
				noteDamaged(cmd, run.Damage)
			}
		}
		return out.emit(cmd, view.History(runs))
	}
	return cmd
}

func historyShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "show [RUN]", Short: "Show a run, by default the last", Args: takes(0, 1),
		Long: "Show a run as it looked when it ran, or in any format. The default is the last.\n\n" + runHelp,
		Example: examples(
			"stride history show",
			"stride history show before --explain",
			"stride history show last~1 --format json",
		),
	}
	source := addDBFlag(cmd)
	out := addResultFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		run, err := newestRun(cmd, source, append(args, "last")[0])
		if err != nil {
			return err
		}
		return out.emit(cmd, report.Result{Run: run})
	}
	return cmd
}

// pick returns the saved runs that names stand for, or else those that filter picks, oldest first.
// It looks every name up before anything is changed, since that may move last~1.
func pick(db *store.DB, names []string, filter store.Filter) ([]store.Summary, error) {
	if len(names) == 0 {
		runs, err := db.List(filter)
		slices.Reverse(runs)
		return runs, historyError(err)
	}
	if filter != (store.Filter{}) {
		return nil, badInput(errors.New("name the runs or filter them, not both"))
	}
	var runs []store.Summary
	seen := map[string]bool{}
	for _, name := range names {
		found, err := db.Find(name)
		if err != nil {
			return nil, historyError(err)
		}
		for _, run := range found {
			if !seen[run.ID] {
				runs = append(runs, run)
			}
			seen[run.ID] = true
		}
	}
	return runs, nil
}

func idsOf(runs []store.Summary) []string {
	ids := make([]string, len(runs))
	for i, run := range runs {
		ids[i] = run.ID
	}
	return ids
}

func historyLabelCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "label LABEL RUN...", Short: "Give saved runs a label", Args: takes(2, anyNumber),
		Long:    "Give saved runs a label, in place of the one that they have.\n\n" + runHelp,
		Example: examples("stride history label baseline last last~1"),
	}
	source := addDBFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkLabel(args[0]); err != nil {
			return err
		}
		db, err := source.Open()
		if err != nil {
			return historyError(err)
		}
		defer db.Close()
		runs, err := pick(db, args[1:], store.Filter{})
		if err != nil {
			return err
		}
		if err := db.Label(cmd.Context(), idsOf(runs), args[0]); err != nil {
			return err
		}
		tell(cmd, "Labelled %s.", report.Plural(len(runs), "run"))
		return nil
	}
	return cmd
}
