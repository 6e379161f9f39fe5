package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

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

// A loader reads as much of some saved runs as a command needs. It may be called for two names at once.
type loader func(db *store.DB, found []store.Summary) ([]*result.Run, error)

// resolve returns a group for each name. None is empty. It looks in the history first, but a file
// needs no history, so it is read even if that is broken.
func (s *runSource) resolve(names []string, load loader) ([]runGroup, error) {
	groups := make([]runGroup, len(names))
	notSaved := make([]error, len(names))
	var readers errgroup.Group
	readers.SetLimit(2) // a long label keeps a core busy for seconds
	for i, name := range names {
		groups[i].Name = name
		readers.Go(func() error {
			db, found, err := s.find(name)
			if err != nil {
				notSaved[i] = err
				return nil
			}
			defer db.Close()
			groups[i].Runs, err = load(db, found)
			return err
		})
	}
	err := historyError(readers.Wait())
	for i := 0; i < len(names) && err == nil; i++ {
		if notSaved[i] != nil {
			groups[i].Runs, err = runsOnDisk(names[i], notSaved[i])
		}
	}
	return groups, err
}

// find leaves the history open, unless it fails.
func (s *runSource) find(name string) (*store.DB, []store.Summary, error) {
	db, err := s.open()
	if err != nil {
		return nil, nil, err
	}
	found, err := db.Find(name)
	if err != nil {
		db.Close()
		return nil, nil, historyError(err)
	}
	return db, found, nil
}

// newest returns the one run that name stands for, or the newest of several.
func (s *runSource) newest(cmd *cobra.Command, name string) (*result.Run, error) {
	saved := 0
	groups, err := s.resolve([]string{name}, func(db *store.DB, found []store.Summary) ([]*result.Run, error) {
		saved = len(found)
		_, run, err := db.LoadRun(found[saved-1].ID)
		return []*result.Run{run}, err
	})
	if err != nil {
		return nil, err
	}
	runs := groups[0].Runs
	if count := max(saved, len(runs)); count > 1 {
		tell(cmd, "%s stands for %d runs; this is the newest.", name, count)
	}
	return runs[len(runs)-1], nil
}

// loading is what one command has read of the history so far. Its loaders share it.
type loading struct {
	cmd           *cobra.Command
	bytes, points atomic.Int64
	// telling keeps two loaders from warning at once.
	telling sync.Mutex
}

// wholeRuns is the loader for a command that shows all of each run.
func (l *loading) wholeRuns(db *store.DB, found []store.Summary) ([]*result.Run, error) {
	if len(found) > 1 {
		size, err := db.Bytes(found)
		if err != nil {
			return nil, err
		}
		total := l.bytes.Add(size)
		if total > mostBytes {
			return nil, badInput(fmt.Errorf("with the %d runs of %s there are %d MiB to show, and the limit is %d; "+
				"name fewer (--trend N draws those before them), or use stride compare or stride history export",
				len(found), found[0].Label, total>>20, mostBytes>>20))
		}
	}
	return l.theRest(db, found, make([]*result.Run, len(found)))
}

// figures is the loader for a comparison. It reads only the newest run whole.
func (l *loading) figures(db *store.DB, found []store.Summary) ([]*result.Run, error) {
	const advice = "give the runs that matter a label of their own with stride history label"
	older := found[:len(found)-1]
	for _, run := range older {
		if l.points.Add(int64(run.Points)) > mostPoints {
			return nil, badInput(fmt.Errorf("with the %d runs of %s there are over %d points to compare; %s",
				len(found), run.Label, mostPoints, advice))
		}
	}
	runs, err := db.Figures(l.cmd.Context(), older)
	if errors.Is(err, store.ErrTooMuch) {
		return nil, badInput(fmt.Errorf("the %d runs of %s are %w; %s", len(found), found[0].Label, err, advice))
	}
	if err != nil {
		return nil, err
	}
	// Where the newest is damaged, the one before it must not be judged in its place.
	_, newest, err := db.LoadRun(found[len(older)].ID)
	if err != nil {
		return nil, err
	}
	return l.theRest(db, found, append(runs, newest))
}

// theRest reads whole each run that is still nil. It leaves damaged ones out, unless no other is left.
func (l *loading) theRest(db *store.DB, found []store.Summary, runs []*result.Run) ([]*result.Run, error) {
	var loaded []*result.Run
	for i, run := range runs {
		err := l.cmd.Context().Err()
		if run == nil && err == nil {
			_, run, err = db.LoadRun(found[i].ID)
		}
		noneLeft := i == len(runs)-1 && loaded == nil
		switch {
		case err == nil:
			loaded = append(loaded, run)
		case noneLeft || !l.skip(err):
			return nil, err
		}
	}
	return loaded, nil
}

func (l *loading) skip(err error) bool {
	l.telling.Lock()
	defer l.telling.Unlock()
	return skipDamaged(l.cmd, err)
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
		return nil, fmt.Errorf("the files in %s hold %d MiB, and the limit is %d; %s",
			folder, size>>20, mostBytes>>20, orImport)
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
