package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"stride/internal/report"
	"stride/internal/report/view"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/store"
)

func historyCommand() *cobra.Command {
	cmd := historyListCommand("history", "List, show, import and rerun saved runs")
	cmd.Long = "Every run is saved as it goes. Without a command, this lists the newest.\n\n" + runHelp
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		var names []string
		for _, sub := range cmd.Commands() {
			names = append(names, sub.Name())
		}
		return fmt.Errorf("%q is not a command of %s; use one of %s", args[0], cmd.CommandPath(), strings.Join(names, ", "))
	}
	cmd.AddCommand(historyListCommand("list", "List saved runs, newest first"), historyShowCommand(), historyRerunCommand(),
		historyLabelCommand(), historyRemoveCommand(), historyExportCommand(), historyImportCommand())
	return cmd
}

func historyListCommand(use, short string) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs}
	filter, source, out := addFilterFlags(cmd), addRunSource(cmd), addFormatFlags(cmd)
	limit := cmd.Flags().UintP("limit", "n", 20, "list the newest `N`; 0 lists all")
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

func addFilterFlags(cmd *cobra.Command) *store.Filter {
	filter, flags := new(store.Filter), cmd.Flags()
	flags.SortFlags = false
	// An unset shell variable must not widen what rm deletes.
	name := func(into *string) func(string) error {
		return func(text string) error {
			if *into = text; text == "" {
				return errors.New("the name is empty; * stands for any")
			}
			return nil
		}
	}
	flags.Func("test", "only runs with a test of this `NAME` or kind, such as 'write bw'; * is any text", name(&filter.Test))
	flags.Func("host", "only runs on the host of this `NAME`", name(&filter.Host))
	flags.FuncP("device", "d", "only runs on the device of this `NAME`", name(&filter.Device))
	flags.Func("label", "only runs with the label of this `NAME`", name(&filter.Label))
	flags.Func("since", "only runs from this `DATE` on: 2025-03-01, '2025-03-01 14:00', today or 7d", func(text string) (err error) {
		filter.Since, _, err = parseDate(text, time.Now())
		return err
	})
	flags.Func("until", "only runs up to and including this `DATE`", func(text string) (err error) {
		_, filter.Until, err = parseDate(text, time.Now())
		return err
	})
	return filter
}

// parseDate returns the first moment that text stands for, and the first after it.
func parseDate(text string, now time.Time) (from, to time.Time, err error) {
	text = strings.ToUpper(strings.TrimSpace(text))
	if back, named := map[string]int{"TODAY": 0, "YESTERDAY": 1}[text]; named {
		text = now.AddDate(0, 0, -back).Format(time.DateOnly)
	}
	text = strings.NewReplacer("/", "-", " ", "T").Replace(text)
	if day, err := time.ParseInLocation("2006-1-2", text, now.Location()); err == nil {
		return day, day.AddDate(0, 0, 1), nil
	}
	for layout, span := range map[string]time.Duration{"2006-1-2T15:04": time.Minute, "2006-1-2T15:04:05": time.Second, time.RFC3339: time.Second} {
		if moment, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return moment, moment.Add(span), nil
		}
	}
	text = strings.ReplaceAll(text, "T", " ")
	if ago, err := spec.ParseTime(text); err == nil && ago > 0 && strings.TrimRight(text, "0123456789") == text {
		return now.Add(-ago), now.Add(-ago), nil
	}
	return from, to, errors.New("give a date with the year first, such as 2025-03-01 or '2025-03-01 14:00', or an age such as 12h or 7d")
}

func historyShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show [RUN]", Short: "Show a run, by default the last", Long: runHelp, Args: cobra.MaximumNArgs(1)}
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
	cmd := &cobra.Command{Use: "rm RUN...", Short: "Delete runs, by name or by filter", Long: runHelp, Aliases: []string{"remove"}}
	filter, source := addFilterFlags(cmd), addRunSource(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if len(names) == 0 && *filter == (store.Filter{}) {
			return badInput(errors.New("name the runs to delete, or pick them with a filter such as --until 90d"))
		}
		return source.change(cmd, names, *filter, "Deleted", (*store.DB).Remove)
	}
	return cmd
}

func historyLabelCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "label LABEL RUN...", Short: "Give saved runs a label", Long: runHelp, Args: cobra.MinimumNArgs(2)}
	source := addRunSource(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkLabel(args[0]); err != nil {
			return err
		}
		return source.change(cmd, args[1:], store.Filter{}, "Labelled", func(db *store.DB, ids []string) error { return db.Label(ids, args[0]) })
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
