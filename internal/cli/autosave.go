package cli

import (
	"os"
	"slices"
	"time"

	"stride/internal/report"
	"stride/internal/result"
)

// autosave replaces the --out files as points finish, so that a crash loses little. A save rewrites
// the whole document, so it waits where saving would take more than a small share of the time.
type autosave struct {
	result.Ignore
	output *output
	files  []outputFile
	run    *result.Run
	// began and spent bound the cost; unsaved is set while a point waits for its turn.
	began   time.Time
	spent   time.Duration
	unsaved bool
}

func newAutosave(o *output, run *result.Run) *autosave {
	files := slices.DeleteFunc(slices.Clone(o.files), func(file outputFile) bool {
		// A pipe or device can be written only once, and Prometheus would scrape half a run.
		info, err := os.Stat(file.path)
		return err == nil && !info.Mode().IsRegular() || file.format == report.Prometheus
	})
	return &autosave{output: o, files: files, run: run, began: time.Now()}
}

func (a *autosave) PointEnded(*result.Run, *result.Point) {
	a.unsaved = len(a.files) > 0
	a.saveIfDue()
}

func (a *autosave) Progress(result.Progress) { a.saveIfDue() }

func (a *autosave) saveIfDue() {
	const allowance, share = 200 * time.Millisecond, 20
	start := time.Now()
	if !a.unsaved || a.spent > allowance+start.Sub(a.began)/share {
		return
	}
	// The save at the end reports an error that lasts.
	_ = a.output.save(report.Result{Run: a.run.Unfinished()}, a.files)
	a.spent, a.unsaved = a.spent+time.Since(start), false
}
