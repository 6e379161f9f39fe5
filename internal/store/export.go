package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"

	"stride/internal/textfile"
)

// Exporter writes saved runs as JSON that ReadFile reads: one as a document, several as an array.
type Exporter struct {
	DB *DB
	// Lines puts a run on each line instead.
	Lines bool
	// Damaged is told of each damaged run, which is left out.
	Damaged func(error)
	// Written counts the runs so far.
	Written int
}

// errAllDamaged keeps an export of nothing from taking an earlier file's place.
var errAllDamaged = errors.New("there is no undamaged run to export")

// ToFile replaces a file, unless it would be too large to read back.
func (e *Exporter) ToFile(ctx context.Context, path string, ids []string) error {
	if err := textfile.CheckWritable(path); err != nil {
		return mistake{fmt.Errorf("--out: %w", err)}
	}
	return textfile.ReplaceWith(path, func(w io.Writer) error {
		return e.write(ctx, w, ids, textfile.Result.MaxBytes)
	})
}

// ToFolder writes a file for each run, named by its id.
func (e *Exporter) ToFolder(ctx context.Context, folder string, ids []string) error {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return mistake{fmt.Errorf("--out: %w", err)}
	}
	for _, id := range ids {
		// An imported id is anybody's text.
		err := e.ToFile(ctx, filepath.Join(folder, url.PathEscape(id)+".json"), []string{id})
		if err != nil && !errors.Is(err, errAllDamaged) {
			return err
		}
	}
	return nil
}

// Write writes the runs to w.
func (e *Exporter) Write(ctx context.Context, w io.Writer, ids []string) error {
	return e.write(ctx, w, ids, 0)
}

// write fails rather than write more than limit bytes, unless that is 0.
func (e *Exporter) write(ctx context.Context, w io.Writer, ids []string, limit int) error {
	opening := ""
	separator := "\n"
	closing := "\n"
	if !e.Lines && len(ids) > 1 {
		opening = "["
		separator = ",\n"
		closing = "]\n"
	}
	written := 0
	for _, id := range ids {
		if err := ctx.Err(); err != nil {
			return err
		}
		document, err := e.document(id, len(ids) == 1)
		if errors.Is(err, ErrDamaged) {
			e.Damaged(err)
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
		e.Written++
	}
	if written == 0 {
		return errAllDamaged
	}
	_, err := io.WriteString(w, closing)
	return err
}

// document indents a run that stands alone, unless that would make it too large to read back.
func (e *Exporter) document(id string, alone bool) (Document, error) {
	document, _, err := e.DB.LoadRun(id)
	if err != nil || !alone || e.Lines {
		return document, err
	}
	var indented bytes.Buffer
	if json.Indent(&indented, document, "", "  ") == nil && indented.Len() < textfile.Result.MaxBytes {
		document = indented.Bytes()
	}
	return document, nil
}
