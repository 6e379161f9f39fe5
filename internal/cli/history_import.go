package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"stride/internal/report"
	"stride/internal/report/view"
	"stride/internal/result"
	"stride/internal/store"
)

func historyImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import FILE...",
		Short: "Add stride's results, or perftest's logs and JSON files",
		Args:  takes(1, anyNumber),
		Long: "Add every run in the files, or in the files of a folder. A run that is already saved is skipped.\n" +
			"A file that cannot be read is named, and the others are still added.",
		Example: examples(
			"stride history import result.json",
			"stride history import old.log --label perftest --date 2025-03-01",
		),
	}
	source := addDBFlag(cmd)
	label := cmd.Flags().String("label", "", "`NAME` for the runs, in place of any that they have")
	var started time.Time
	const dateHelp = "the `DATE` on which perftest ran (default: when its file was last changed)"
	cmd.Flags().Func("date", dateHelp, func(text string) (err error) {
		started, _, err = store.ParseDate(text, time.Now())
		return err
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkLabel(*label); err != nil {
			return err
		}
		path, err := source.Location()
		if err != nil {
			return err
		}
		paths := store.FilesIn(args...)
		if len(paths) == 0 {
			return badInput(errors.New("there are no files to import"))
		}
		var unread []error
		for _, file := range paths {
			documents, err := store.ReadFile(file, started)
			if errors.Is(err, store.ErrNoFigures) {
				fmt.Fprintln(cmd.OutOrStdout(), report.Clean(file+": passed over, since "+store.ErrNoFigures.Error()))
				continue
			}
			if err != nil {
				unread = append(unread, err)
				continue
			}
			if err := importRuns(cmd, path, file, documents, *label); err != nil {
				return err
			}
		}
		return badInput(errors.Join(unread...))
	}
	return cmd
}

func importRuns(cmd *cobra.Command, dbPath, file string, documents []store.Document, label string) error {
	db, err := store.Create(cmd.Context(), dbPath)
	if err != nil {
		return historyError(err)
	}
	defer db.Close()
	added, skipped, err := db.Import(cmd.Context(), documents, label)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), report.Clean(file+": "+describeImport(added, skipped)))
	return err
}

func describeImport(added, skipped []store.Summary) string {
	points := 0
	failed := 0
	cause := ""
	joined := 0
	for _, run := range added {
		points += run.Points
		if run.Status != result.OK {
			failed++
			cause = cmp.Or(cause, run.Failure)
		}
	}
	for _, run := range slices.Concat(added, skipped) {
		if run.Joined {
			joined++
		}
	}
	line := fmt.Sprintf("added %s with %s", report.Plural(len(added), "run"), report.Plural(points, "point"))
	if len(added) == 1 {
		line += ", as " + view.ShortID(added[0].ID)
	}
	if len(skipped) > 0 {
		line += fmt.Sprintf("; skipped %d already saved", len(skipped))
	}
	if joined > 0 {
		line += fmt.Sprintf("; %d joined to the other end's log", joined)
	}
	if failed > 0 {
		line += fmt.Sprintf("; %d did not end well", failed)
	}
	if cause != "" {
		line += ": " + cause
	}
	return line
}
