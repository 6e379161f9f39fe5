package cli

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"stride/internal/report"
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
