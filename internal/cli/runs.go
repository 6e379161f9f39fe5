package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"stride/internal/result"
	"stride/internal/store"
)

const runHelp = `A RUN is the start of an id, a label (every run that bears it), last, last~1 and so on, a file
(a result in JSON or YAML, or perftest's output) or a folder of such files. Write ./NAME for a file
that is named like a label.`

// Bounds on what one command reads, so that it ends within seconds.
const (
	// mostBytes holds for several runs that are read whole.
	mostBytes = 32 << 20
	// mostPoints holds for saved runs of which only the figures are read.
	mostPoints = 300_000
)

// runSource turns RUN arguments into runs.
type runSource struct {
	path string
}

// runGroup is what one RUN argument stands for, oldest first.
type runGroup struct {
	Name string
	Runs []*result.Run
}

func addRunSource(cmd *cobra.Command) *runSource {
	source := new(runSource)
	addDBFlag(cmd, &source.path)
	return source
}

func addDBFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVar(path, "db", "", "the history's `FILE` (default: history.db in $XDG_DATA_HOME/stride)")
}

func (s *runSource) location() (string, error) {
	if s.path != "" {
		return s.path, nil
	}
	return store.DefaultPath()
}

// open never makes a database.
func (s *runSource) open() (*store.DB, error) {
	path, err := s.location()
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(path); s.path != "" && err != nil {
		return nil, badInput(fmt.Errorf("--db: %w", err))
	}
	db, err := store.Open(path)
	return db, historyError(err)
}

// historyError gives the exit code for bad input to the errors that are the user's to fix.
func historyError(err error) error {
	if errors.Is(err, store.ErrNoRun) || errors.Is(err, store.ErrRefused) {
		return badInput(err)
	}
	return err
}

// A loader reads as much of some saved runs as a command needs.
type loader func(db *store.DB, found []store.Summary) ([]*result.Run, error)

// resolve returns a group for each name. None is empty.
func (s *runSource) resolve(names []string, load loader) ([]runGroup, error) {
	groups := make([]runGroup, len(names))
	for i, name := range names {
		runs, err := s.runs(name, load)
		if err != nil {
			return nil, err
		}
		groups[i] = runGroup{name, runs}
	}
	return groups, nil
}

// newest returns the one run that name stands for, or the newest of several.
func (s *runSource) newest(cmd *cobra.Command, name string) (*result.Run, error) {
	saved := 0
	runs, err := s.runs(name, func(db *store.DB, found []store.Summary) ([]*result.Run, error) {
		saved = len(found)
		_, run, err := db.LoadRun(found[saved-1].ID)
		return []*result.Run{run}, err
	})
	if err != nil {
		return nil, err
	}
	if count := max(saved, len(runs)); count > 1 {
		tell(cmd, "%s stands for %d runs; this is the newest.", name, count)
	}
	return runs[len(runs)-1], nil
}

// runs looks in the history first. A file needs no history, so it is read even if that is broken.
func (s *runSource) runs(name string, load loader) ([]*result.Run, error) {
	db, err := s.open()
	if err != nil {
		return runsOnDisk(name, err)
	}
	defer db.Close()
	found, err := db.Find(name)
	if err != nil {
		return runsOnDisk(name, historyError(err))
	}
	runs, err := load(db, found)
	return runs, historyError(err)
}

// wholeRuns is the loader for a command that shows all of each run.
func wholeRuns(cmd *cobra.Command) loader {
	var total int64
	return func(db *store.DB, found []store.Summary) ([]*result.Run, error) {
		size, err := db.Bytes(found)
		if err != nil {
			return nil, err
		}
		total += size
		if len(found) > 1 && total > mostBytes {
			return nil, badInput(fmt.Errorf("with the %d runs of %s there are %d MiB to show, and the limit is %d; "+
				"name fewer (--trend N draws those before them), or use stride compare or stride history export",
				len(found), found[0].Label, total>>20, mostBytes>>20))
		}
		return loadTheRest(cmd, db, found, make([]*result.Run, len(found)))
	}
}

// figuresOnly is the loader for a comparison. It reads only the newest run whole.
func figuresOnly(cmd *cobra.Command) loader {
	points := 0
	return func(db *store.DB, found []store.Summary) ([]*result.Run, error) {
		for _, run := range found {
			points += run.Points
		}
		if len(found) > 1 && points > mostPoints {
			return nil, badInput(fmt.Errorf("with the %d runs of %s there are %d points to compare, and the limit is %d; "+
				"give the runs that matter a label of their own with stride history label",
				len(found), found[0].Label, points, mostPoints))
		}
		older := len(found) - 1
		runs, err := db.Figures(cmd.Context(), found[:older])
		if err != nil {
			return nil, err
		}
		// Where the newest is damaged, the one before it must not be judged in its place.
		_, newest, err := db.LoadRun(found[older].ID)
		if err != nil {
			return nil, err
		}
		return loadTheRest(cmd, db, found, append(runs, newest))
	}
}

// loadTheRest reads whole each run that is still nil. It leaves damaged ones out, unless no other is left.
func loadTheRest(cmd *cobra.Command, db *store.DB, found []store.Summary, runs []*result.Run) ([]*result.Run, error) {
	var loaded []*result.Run
	for i, run := range runs {
		err := cmd.Context().Err()
		if run == nil && err == nil {
			_, run, err = db.LoadRun(found[i].ID)
		}
		lastHope := i == len(runs)-1 && loaded == nil
		switch {
		case err == nil:
			loaded = append(loaded, run)
		case lastHope || !skipDamaged(cmd, err):
			return nil, err
		}
	}
	return loaded, nil
}

// runsOnDisk reads a file or a folder, oldest run first. Where there is neither, it returns notSaved.
func runsOnDisk(path string, notSaved error) ([]*result.Run, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, notSaved
	}
	var documents []store.Document
	if info.IsDir() {
		documents, err = readFolder(path)
	} else {
		documents, err = store.ReadFile(path, time.Time{})
	}
	if err != nil {
		return nil, badInput(err)
	}
	var runs []*result.Run
	seen := map[string]bool{}
	for _, document := range documents {
		run, err := document.Run()
		if err != nil {
			return nil, badInput(fmt.Errorf("%s: %w", path, err))
		}
		if !seen[run.ID] { // a copy is no further repeat
			runs = append(runs, run)
		}
		seen[run.ID] = true
	}
	slices.SortStableFunc(runs, func(a, b *result.Run) int { return a.Started.Compare(b.Started) })
	return runs, nil
}

// readFolder skips no file that it cannot read, since that may be the log of the run that broke.
func readFolder(folder string) ([]store.Document, error) {
	const orImport = "add the folder to the history with stride history import --label NAME, and name that"
	files := filesIn([]string{folder})
	var size int64
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			size += info.Size()
		}
	}
	if len(files) > 1 && size > mostBytes {
		return nil, fmt.Errorf("the files in %s hold %d MiB, and the limit is %d; %s", folder, size>>20, mostBytes>>20, orImport)
	}
	documents, err := store.ReadFiles(files, time.Time{})
	if err != nil {
		return nil, fmt.Errorf("%w\nmove that file out of %s, or %s", err, folder, orImport)
	}
	if len(documents) == 0 {
		return nil, fmt.Errorf("no file directly in the folder %s holds a run", folder)
	}
	return documents, nil
}
