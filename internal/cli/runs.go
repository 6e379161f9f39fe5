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

const runHelp = `A RUN is the start of an id, a label (every run that bears it), last, last~1 and so on, or a file:
a result in JSON or YAML, or perftest's output. Write ./NAME for a file that is named like a label.`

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

// resolve returns a group for each name.
func (s *runSource) resolve(names []string) ([]runGroup, error) {
	groups := make([]runGroup, len(names))
	for i, name := range names {
		documents, err := s.documents(name)
		if err != nil {
			return nil, err
		}
		groups[i].Name = name
		for _, document := range documents {
			run, err := document.Run()
			if err != nil {
				return nil, badInput(fmt.Errorf("%s: %w", name, err))
			}
			groups[i].Runs = append(groups[i].Runs, run)
		}
		slices.SortStableFunc(groups[i].Runs, func(a, b *result.Run) int { return a.Started.Compare(b.Started) })
	}
	return groups, nil
}

// documents looks in the history first. A file needs no history, so it is read even if that is broken.
func (s *runSource) documents(name string) ([]store.Document, error) {
	documents, err := s.stored(name)
	if err == nil {
		return documents, nil
	}
	if info, statErr := os.Stat(name); statErr != nil || info.IsDir() {
		return nil, err
	}
	documents, err = store.ReadFile(name, time.Time{})
	return documents, badInput(err)
}

func (s *runSource) stored(name string) ([]store.Document, error) {
	db, err := s.open()
	if err != nil {
		return nil, err
	}
	defer db.Close()
	found, err := db.Find(name)
	if err != nil {
		return nil, historyError(err)
	}
	documents := make([]store.Document, len(found))
	for i, summary := range found {
		if documents[i], err = db.Load(summary.ID); err != nil {
			return nil, historyError(err)
		}
	}
	return documents, nil
}
