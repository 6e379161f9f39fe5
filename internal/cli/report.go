package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"stride/internal/report"
	"stride/internal/result"
	"stride/internal/store"
	"stride/schema"
)

func reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report RUN...",
		Short: "Draw runs in one HTML file, or show them in any format",
		Long: "Draw runs in one HTML file that needs no network: the verdict and findings, charts with the runs\n" +
			"overlaid, and the hosts' record. It holds no other run unless --trend asks for them.\n\n" + runHelp,
		Example: examples(
			"stride report last --out report.html",
			"stride report before after --out report.html # overlaid",
			"stride report last --trend 100 --out report.html # among the runs before it",
			"stride report result.json --format markdown",
		),
	}
	out := addResultFlags(cmd)
	source := addRunSource(cmd)
	trend := cmd.Flags().Uint16("trend", 0,
		"add trends over the newest `N` runs of each test in the history, with their labels")
	printSchema := cmd.Flags().Bool("schema", false,
		"print the JSON Schema of a result, or of the output that the argument names, such as probe")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *printSchema {
			return writeSchema(cmd, args)
		}
		if len(args) == 0 {
			return badInput(errors.New("report needs a RUN, as in: stride report last --out report.html"))
		}
		if err := out.check(cmd); err != nil {
			return err
		}
		groups, err := source.resolve(args, (&loading{cmd: cmd}).wholeRuns)
		if err != nil {
			return err
		}
		runs := report.Runs{Groups: withShortNames(groups)}
		if out.writes(report.HTML) && *trend > 0 {
			runs.History, err = source.alike(cmd, groups, int(*trend))
			if err != nil {
				warn(cmd, "trends lack the history: "+err.Error())
			}
		}
		if len(out.files) == 0 || out.formatName+out.template != "" {
			return out.emit(cmd, runs)
		}
		if err := out.save(runs, out.files); err != nil {
			return err
		}
		summary := runs.Summary()
		for _, file := range out.files {
			summary.Notes = append(summary.Notes, "Wrote "+file.path)
		}
		_, err = fmt.Fprint(cmd.OutOrStdout(), summary)
		return err
	}
	return cmd
}

func writeSchema(cmd *cobra.Command, args []string) error {
	text, err := schema.Of(cmp.Or(strings.Join(args, " "), "result"))
	if err != nil {
		return badInput(err)
	}
	_, err = cmd.OutOrStdout().Write(text)
	return err
}

// withShortNames calls files by their base names and last by its label, where no two have the same.
func withShortNames(groups []runGroup) []report.Group {
	var long, short []report.Group
	taken := map[string]bool{}
	for _, group := range groups {
		long = append(long, report.Group(group))
		if _, err := os.Stat(group.Name); err == nil {
			group.Name = filepath.Base(group.Name)
		} else if store.IsPosition(group.Name) {
			// "last" means nothing to a later reader.
			group.Name = cmp.Or(group.Runs[0].Label, group.Runs[0].ID)
			long[len(long)-1].Name = group.Runs[0].ID
		}
		short = append(short, report.Group(group))
		taken[group.Name] = true
	}
	if len(taken) < len(groups) {
		return long
	}
	return short
}

// alike loads the newest runs in the history that have a test and a host of the groups' runs.
func (s *runSource) alike(cmd *cobra.Command, groups []runGroup, limit int) ([]*result.Run, error) {
	db, err := s.open()
	if err != nil {
		return nil, err
	}
	defer db.Close()
	var runs []*result.Run
	loaded := map[string]bool{}
	for _, filter := range trendFilters(groups, limit) {
		found, err := db.List(filter)
		if err != nil {
			return runs, err
		}
		for _, summary := range found {
			if loaded[summary.ID] {
				continue
			}
			loaded[summary.ID] = true
			_, run, err := db.LoadRun(summary.ID)
			if skipDamaged(cmd, err) {
				continue
			}
			if err != nil {
				return runs, err
			}
			// A trend needs one figure of each point.
			run.Flows = nil
			for i := range run.Points {
				run.Points[i].Intervals = nil
				run.Points[i].Parts = nil
			}
			runs = append(runs, run)
		}
	}
	return runs, nil
}

func trendFilters(groups []runGroup, limit int) []store.Filter {
	var filters []store.Filter
	for _, group := range groups {
		for _, run := range group.Runs {
			filter := store.Filter{Limit: limit}
			if len(run.Hosts) > 0 {
				filter.Host = run.Hosts[len(run.Hosts)-1].Name
			}
			for _, test := range run.Tests {
				filter.Test = test.Name
				if !slices.Contains(filters, filter) {
					filters = append(filters, filter)
				}
			}
		}
	}
	return filters
}
