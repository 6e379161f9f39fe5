package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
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
	"stride/internal/textfile"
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
	source := addRunSource(cmd)
	out := cmd.Flags().String("out", "", "write this `FILE`, or with a folder, one file for each run")
	formatName := cmd.Flags().String("format", "",
		"`FORMAT`: json, or jsonl for a run on each line (default: by the extension of --out)")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		info, err := os.Stat(*out)
		toFolder := strings.HasSuffix(*out, "/") || err == nil && info.IsDir()
		e := &exporter{cmd: cmd}
		among := []report.Format{report.JSON, report.JSONLines}
		err = nil
		if *formatName != "" {
			e.format, err = report.ParseFormat(*formatName, among)
		} else if filepath.Ext(*out) != "" && !toFolder {
			e.format, err = report.FormatOfFile(*out, among)
		}
		if err != nil {
			return err
		}
		e.db, err = source.open()
		if err != nil {
			return err
		}
		defer e.db.Close()
		runs, err := pick(e.db, names, *filter)
		ids := idsOf(runs)
		switch {
		case err != nil:
			return err
		case len(ids) == 0:
			return badInput(errors.New("no saved run matches"))
		case *out == "":
			return e.write(cmd.OutOrStdout(), ids, 0)
		case toFolder:
			err = e.toFolder(*out, ids)
		default:
			err = e.toFile(*out, ids)
		}
		if err == nil {
			tell(cmd, "Wrote %s to %s.", report.Plural(e.exported, "run"), *out)
		}
		return err
	}
	return cmd
}

type exporter struct {
	cmd      *cobra.Command
	db       *store.DB
	format   report.Format
	exported int
}

// errAllDamaged keeps an export of nothing from taking an earlier file's place.
var errAllDamaged = errors.New("there is no undamaged run to export")

func (e *exporter) toFile(path string, ids []string) error {
	if err := textfile.CheckWritable(path); err != nil {
		return badInput(fmt.Errorf("--out: %w", err))
	}
	return textfile.ReplaceWith(path, func(w io.Writer) error { return e.write(w, ids, textfile.Result.MaxBytes) })
}

func (e *exporter) toFolder(folder string, ids []string) error {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return badInput(fmt.Errorf("--out: %w", err))
	}
	for _, id := range ids {
		// An imported id is anybody's text.
		err := e.toFile(filepath.Join(folder, url.PathEscape(id)+".json"), []string{id})
		if err != nil && !errors.Is(err, errAllDamaged) {
			return err
		}
	}
	return nil
}

// write passes over damaged runs. It fails rather than write more than limit bytes, unless that is 0.
func (e *exporter) write(w io.Writer, ids []string, limit int) error {
	opening := ""
	separator := "\n"
	closing := "\n"
	if e.format != report.JSONLines && len(ids) > 1 {
		opening = "["
		separator = ",\n"
		closing = "]\n"
	}
	written := 0
	for _, id := range ids {
		document, err := e.document(id, len(ids) == 1)
		if skipDamaged(e.cmd, err) {
			continue
		}
		if err != nil {
			return err
		}
		before := separator
		if written == 0 {
			before = opening
		}
		written += len(before) + len(document)
		if limit > 0 && written+len(closing) > limit {
			return fmt.Errorf("the runs pass the %d MiB that stride reads back from one file; "+
				"give --out a folder, ending in /", limit>>20)
		}
		if _, err := fmt.Fprintf(w, "%s%s", before, document); err != nil {
			return err
		}
		e.exported++
	}
	if written == 0 {
		return errAllDamaged
	}
	_, err := io.WriteString(w, closing)
	return err
}

// document indents a run that stands alone, unless that would make it too large to read back.
func (e *exporter) document(id string, alone bool) (store.Document, error) {
	if err := e.cmd.Context().Err(); err != nil {
		return nil, err
	}
	document, _, err := e.db.LoadRun(id)
	if err != nil || !alone || e.format == report.JSONLines {
		return document, err
	}
	var indented bytes.Buffer
	if json.Indent(&indented, document, "", "  ") == nil && indented.Len() < textfile.Result.MaxBytes {
		document = indented.Bytes()
	}
	return document, nil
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
	source := addRunSource(cmd)
	label := cmd.Flags().String("label", "", "`NAME` for the runs, in place of any that they have")
	var started time.Time
	const dateHelp = "the `DATE` on which perftest ran (default: when its file was last changed)"
	cmd.Flags().Func("date", dateHelp, func(text string) (err error) {
		started, _, err = parseDate(text, time.Now())
		return err
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkLabel(*label); err != nil {
			return err
		}
		path, err := source.location()
		if err != nil {
			return err
		}
		paths := filesIn(args)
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

// filesIn replaces each folder with the files directly in it.
func filesIn(paths []string) []string {
	var files []string
	for _, path := range paths {
		entries, err := os.ReadDir(path)
		if err != nil {
			files = append(files, path)
		}
		for _, entry := range entries {
			if !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
				files = append(files, filepath.Join(path, entry.Name()))
			}
		}
	}
	return files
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
	line := fmt.Sprintf("%s: added %s with %s", file, report.Plural(len(added), "run"), report.Plural(points, "point"))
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
	_, err = fmt.Fprintln(cmd.OutOrStdout(), report.Clean(line))
	return err
}
