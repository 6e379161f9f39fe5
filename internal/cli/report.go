package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"stride/internal/report"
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
	source := addDBFlag(cmd)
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
		groups, err := source.Whole(cmd.Context(), args)
		if err != nil {
			return historyError(err)
		}
		runs := report.Runs{Groups: withShortNames(groups)}
		if out.writes(report.HTML) && *trend > 0 {
			runs.History, err = source.Trend(groups, int(*trend))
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
func withShortNames(groups []store.Group) []report.Group {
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
