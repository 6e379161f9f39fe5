package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"stride/internal/report"
	"stride/internal/report/view"
	"stride/internal/result"
	"stride/internal/store"
)

func historyExportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export [RUN...]",
		Short: "Write runs as JSON that import and compare read",
		Long: "Write the named runs, or those that the filters pick, or all: one as a document, several as an\n" +
			"array. For other formats, use stride history show.\n\n" + runHelp,
		Example: examples(
			"stride history export last --out result.json",
			"stride history export --since 7d --out runs/ # a file for each run",
		),
	}
	filter := addFilterFlags(cmd)
	source := addDBFlag(cmd)
	out := cmd.Flags().String("out", "", "write this `FILE`, or with a folder, one file for each run")
	formatName := cmd.Flags().String("format", "",
		"`FORMAT`: json, or jsonl for a run on each line (default: by the extension of --out)")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		info, err := os.Stat(*out)
		toFolder := strings.HasSuffix(*out, "/") || err == nil && info.IsDir()
		format, err := exportFormat(*formatName, *out, toFolder)
		if err != nil {
			return err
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
		ids := idsOf(runs)
		exporter := &store.Exporter{DB: db, Lines: format == report.JSONLines, Damaged: source.Damaged}
		switch {
		case len(ids) == 0:
			return badInput(errors.New("no saved run matches"))
		case *out == "":
			return exporter.Write(cmd.Context(), cmd.OutOrStdout(), ids)
		case toFolder:
			err = exporter.ToFolder(cmd.Context(), *out, ids)
		default:
			err = exporter.ToFile(cmd.Context(), *out, ids)
		}
		if err == nil {
			tell(cmd, "Wrote %s to %s.", report.Plural(exporter.Written, "run"), *out)
		}
		return historyError(err)
	}
	return cmd
}

// exportFormat goes by --format, and then by the extension of --out.
func exportFormat(name, path string, isFolder bool) (report.Format, error) {
	among := []report.Format{report.JSON, report.JSONLines}
	switch {
	case name != "":
		return report.ParseFormat(name, among)
	case filepath.Ext(path) != "" && !isFolder:
		return report.FormatOfFile(path, among)
	}
	return report.JSON, nil
}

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
