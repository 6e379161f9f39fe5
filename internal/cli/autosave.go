package cli

import (
	"slices"
	"time"

	"stride/internal/report"
	"stride/internal/result"
	"stride/internal/textfile"
)

// autosave replaces the --out files while a run goes on, so that a crash loses little. A save
// rewrites the whole document, so among short points it waits for its share of the time.
type autosave struct {
	result.Ignore
	output *output
	files  []outputFile
	run    *result.Run

	began   time.Time
	spent   time.Duration
	saved   time.Time
	unsaved bool
}

func newAutosave(o *output, run *result.Run) *autosave {
	files := slices.DeleteFunc(slices.Clone(o.files), func(file outputFile) bool {
		// A pipe or device can be written only once, and Prometheus would scrape half a run.
		return textfile.IsStream(file.path) || file.format == report.Prometheus
	})
	return &autosave{output: o, files: files, run: run, began: time.Now()}
}

// TestStarted takes an earlier run's files away, which a crash would otherwise leave in place.
func (a *autosave) TestStarted(*result.Run, *result.Test) {
	if a.saved.IsZero() {
		a.save()
	}
}

func (a *autosave) Checkpoint(_ *result.Run, soFar []result.Point) { a.save(soFar...) }

func (a *autosave) PointEnded(*result.Run, *result.Point) {
	a.unsaved = true
	a.saveIfDue()
}

func (a *autosave) Progress(result.Progress) { a.saveIfDue() }

func (a *autosave) saveIfDue() {
	// Saving may take a fixed allowance, and a twentieth of the run's time.
	const (
		allowance = 200 * time.Millisecond
		share     = 20
	)
	affordable := a.spent <= allowance+time.Since(a.began)/share
	overdue := time.Since(a.saved) >= result.CheckpointEvery
	if a.unsaved && (affordable || overdue) {
		a.save()
	}
}

func (a *autosave) save(running ...result.Point) {
	start := time.Now()
	soFar := a.run.Unfinished()
	if len(running) > 0 {
		soFar.Points = slices.Concat(soFar.Points, running)
	}
	// The save at the end reports an error that lasts.
	_ = a.output.replace(report.Result{Run: soFar}, a.files)
	a.saved = time.Now()
	a.spent += a.saved.Sub(start)
	a.unsaved = false
}
