package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"stride/internal/report"
	"stride/internal/report/view"
	"stride/internal/result"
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
	filter, source, out := addFilterFlags(cmd), addRunSource(cmd), addFormatFlags(cmd)
	limit := cmd.Flags().Uint("limit", 20, "list the newest `N`; 0 lists all")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		db, err := source.open()
		if err != nil {
			return err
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
	source, out := addRunSource(cmd), addResultFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		run, err := source.newest(cmd, append(args, "last")[0])
		if err != nil {
			return err
		}
		return out.emit(cmd, report.Result{Run: run})
	}
	return cmd
}

// newest returns the one run that name stands for, or the newest of several.
func (s *runSource) newest(cmd *cobra.Command, name string) (*result.Run, error) {
	groups, err := s.resolve([]string{name})
	if err != nil {
		return nil, err
	}
	runs := groups[0].Runs
	if len(runs) > 1 {
		tell(cmd, "%s stands for %d runs; this is the newest.", name, len(runs))
	}
	return runs[len(runs)-1], nil
}

// pick returns the ids of the saved runs that names stand for, or else those that filter picks.
func pick(db *store.DB, names []string, filter store.Filter) ([]string, error) {
	var runs []store.Summary
	var err error
	switch {
	case len(names) == 0:
		runs, err = db.List(filter)
		slices.Reverse(runs)
	case filter != store.Filter{}:
		err = badInput(errors.New("name the runs or filter them, not both"))
	}
	for i := 0; err == nil && i < len(names); i++ {
		var found []store.Summary
		found, err = db.Find(names[i])
		runs = append(runs, found...)
	}
	var ids []string
	seen := map[string]bool{}
	for _, run := range runs {
		if !seen[run.ID] {
			ids, seen[run.ID] = append(ids, run.ID), true
		}
	}
	return ids, historyError(err)
}

func historyRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rm RUN...", Short: "Delete runs, by name or by filter", Aliases: []string{"remove"},
		Long: "Delete the named runs, or those that the filters pick.\n\n" + runHelp,
		Example: examples(
			"stride history rm last",
			"stride history rm --until 90d # all that are older than 90 days",
		),
	}
	filter, source := addFilterFlags(cmd), addRunSource(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if len(names) == 0 && *filter == (store.Filter{}) {
			return badInput(errors.New("name the runs to delete, or pick them with a filter such as --until 90d"))
		}
		return source.change(cmd, names, *filter, "Deleted", func(db *store.DB, ids []string) error { return db.Remove(cmd.Context(), ids) })
	}
	return cmd
}

func historyLabelCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "label LABEL RUN...", Short: "Give saved runs a label", Args: takes(2, anyNumber),
		Long:    "Give saved runs a label, in place of the one that they have.\n\n" + runHelp,
		Example: examples("stride history label baseline last last~1"),
	}
	source := addRunSource(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkLabel(args[0]); err != nil {
			return err
		}
		return source.change(cmd, args[1:], store.Filter{}, "Labelled", func(db *store.DB, ids []string) error { return db.Label(cmd.Context(), ids, args[0]) })
	}
	return cmd
}

// change looks every name up before it applies anything, since that may move last~1.
func (s *runSource) change(cmd *cobra.Command, names []string, filter store.Filter, done string, apply func(*store.DB, []string) error) error {
	db, err := s.open()
	if err != nil {
		return err
	}
	defer db.Close()
	ids, err := pick(db, names, filter)
	if err != nil {
		return err
	}
	if err := apply(db, ids); err != nil {
		return err
	}
	tell(cmd, "%s %s.", done, report.Plural(len(ids), "run"))
	return nil
}
