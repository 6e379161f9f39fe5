package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"stride/internal/result"
)

// Bounds on what one command reads, so that it ends within seconds.
const (
	// mostWholeBytes holds for several runs that are read whole.
	mostWholeBytes = 32 << 20
	// mostFigurePoints holds for saved runs of which only the figures are read.
	mostFigurePoints = 300_000
)

// mistake marks an error in a name or a file that the user gave.
type mistake struct{ error }

func (m mistake) Unwrap() error { return m.error }

// IsMistake reports whether err is the user's to put right, by naming other runs or files.
func IsMistake(err error) bool {
	_, marked := errors.AsType[mistake](err)
	return marked || errors.Is(err, ErrNoRun) || errors.Is(err, ErrRefused)
}

// Source turns names into runs. A name stands for saved runs, or else for a file or a folder of files.
type Source struct {
	// Path is the history's file, or empty for the default one.
	Path string
	// Damaged is told of each damaged run that is left out, one at a time.
	Damaged func(error)

	telling sync.Mutex
	// bytes and points count what has been read so far, over all names.
	bytes, points atomic.Int64
}

// Group is what one name stands for, oldest first. It is never empty.
type Group struct {
	Name string
	Runs []*result.Run
}

// Location is the history's file.
func (s *Source) Location() (string, error) {
	if s.Path != "" {
		return s.Path, nil
	}
	return DefaultPath()
}

// Open never makes a database.
func (s *Source) Open() (*DB, error) {
	path, err := s.Location()
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(path); s.Path != "" && err != nil {
		return nil, mistake{fmt.Errorf("--db: %w", err)}
	}
	return Open(path)
}

// Newest returns the newest run that name stands for, and how many it stands for.
func (s *Source) Newest(name string) (*result.Run, int, error) {
	saved := 0
	groups, err := s.resolve([]string{name}, func(db *DB, found []Summary) ([]*result.Run, error) {
		saved = len(found)
		_, run, err := db.LoadRun(found[saved-1].ID)
		return []*result.Run{run}, err
	})
	if err != nil {
		return nil, 0, err
	}
	runs := groups[0].Runs
	return runs[len(runs)-1], max(saved, len(runs)), nil
}

// Whole reads all of each run, for showing.
func (s *Source) Whole(ctx context.Context, names []string) ([]Group, error) {
	return s.resolve(names, func(db *DB, found []Summary) ([]*result.Run, error) {
		if len(found) > 1 {
			size, err := db.Bytes(found)
			if err != nil {
				return nil, err
			}
			total := s.bytes.Add(size)
			if total > mostWholeBytes {
				return nil, mistake{fmt.Errorf("with the %d runs of %s there are %d MiB to show, and the limit is %d; "+
					"name fewer (--trend N draws those before them), or use stride compare or stride history export",
					len(found), found[0].Label, total>>20, mostWholeBytes>>20)}
			}
		}
		return s.loadRest(ctx, db, found, make([]*result.Run, len(found)))
	})
}

// Figures reads what a comparison needs: each name's newest run whole, and only the figures of the others.
func (s *Source) Figures(ctx context.Context, names []string) ([]Group, error) {
	const advice = "give the runs that matter a label of their own with stride history label"
	return s.resolve(names, func(db *DB, found []Summary) ([]*result.Run, error) {
		older := found[:len(found)-1]
		for _, run := range older {
			total := s.points.Add(int64(run.Points))
			if total > mostFigurePoints {
				return nil, mistake{fmt.Errorf("with the %d runs of %s there are over %d points to compare; %s",
					len(found), run.Label, mostFigurePoints, advice)}
			}
		}
		runs, err := db.Figures(ctx, older)
		if errors.Is(err, ErrTooMuch) {
			return nil, mistake{fmt.Errorf("the %d runs of %s are %w; %s", len(found), found[0].Label, err, advice)}
		}
		if err != nil {
			return nil, err
		}
		// Where the newest is damaged, the one before it must not be judged in its place.
		_, newest, err := db.LoadRun(found[len(older)].ID)
		if err != nil {
			return nil, err
		}
		return s.loadRest(ctx, db, found, append(runs, newest))
	})
}

// resolve looks in the history first, but a file needs no history, so it is read even if that is broken.
// load may be called for two names at once.
func (s *Source) resolve(names []string, load func(*DB, []Summary) ([]*result.Run, error)) ([]Group, error) {
	groups := make([]Group, len(names))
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
	err := readers.Wait()
	for i := 0; i < len(names) && err == nil; i++ {
		if notSaved[i] != nil {
			groups[i].Runs, err = runsOnDisk(names[i], notSaved[i])
		}
	}
	return groups, err
}

// find leaves the history open, unless it fails.
func (s *Source) find(name string) (*DB, []Summary, error) {
	db, err := s.Open()
	if err != nil {
		return nil, nil, err
	}
	found, err := db.Find(name)
	if err != nil {
		db.Close()
		return nil, nil, err
	}
	return db, found, nil
}

// loadRest reads whole each run that is still nil. It leaves damaged ones out, unless no other is left.
func (s *Source) loadRest(ctx context.Context, db *DB, found []Summary, runs []*result.Run) ([]*result.Run, error) {
	var loaded []*result.Run
	for i, run := range runs {
		err := ctx.Err()
		if run == nil && err == nil {
			_, run, err = db.LoadRun(found[i].ID)
		}
		noneLeft := i == len(runs)-1 && loaded == nil
		switch {
		case err == nil:
			loaded = append(loaded, run)
		case noneLeft || !errors.Is(err, ErrDamaged):
			return nil, err
		default:
			s.tellDamaged(err)
		}
	}
	return loaded, nil
}

func (s *Source) tellDamaged(err error) {
	s.telling.Lock()
	defer s.telling.Unlock()
	s.Damaged(err)
}

// runsOnDisk reads a file or a folder, oldest run first. Where there is neither, it returns notSaved.
func runsOnDisk(path string, notSaved error) ([]*result.Run, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, notSaved
	}
	var documents []Document
	if info.IsDir() {
		documents, err = readFolder(path)
	} else {
		documents, err = ReadFile(path, time.Time{})
	}
	if err != nil {
		return nil, mistake{err}
	}
	var runs []*result.Run
	seen := map[string]bool{}
	for _, document := range documents {
		run, err := document.Run()
		if err != nil {
			return nil, mistake{fmt.Errorf("%s: %w", path, err)}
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
func readFolder(folder string) ([]Document, error) {
	const orImport = "add the folder to the history with stride history import --label NAME, and name that"
	files := FilesIn(folder)
	var size int64
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			size += info.Size()
		}
	}
	if len(files) > 1 && size > mostWholeBytes {
		return nil, fmt.Errorf("the files in %s hold %d MiB, and the limit is %d; %s",
			folder, size>>20, mostWholeBytes>>20, orImport)
	}
	documents, err := ReadFiles(files, time.Time{})
	if err != nil {
		return nil, fmt.Errorf("%w\nmove that file out of %s, or %s", err, folder, orImport)
	}
	if len(documents) == 0 {
		return nil, fmt.Errorf("no file directly in the folder %s holds a run", folder)
	}
	return documents, nil
}

// FilesIn replaces each folder with the files directly in it.
func FilesIn(paths ...string) []string {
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
