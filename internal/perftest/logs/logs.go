// Package logs turns what perftest printed, or wrote with --out_json, into results. The store uses it
// so that the history and comparisons can take in runs that stride did not make.
//
// A log is read in three steps. Its lines are sorted by the process that printed them (sources.go).
// A reader for each process collects a transcript of every run (reader.go). Each transcript then
// becomes a result (transcript.go), unless its rows may be another test's (mixed.go).
package logs

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"stride/internal/result"
	"stride/internal/textfile"
)

var (
	// ErrNotPerftest is Parse's error for text that holds no perftest run.
	ErrNotPerftest = errors.New("no perftest run found")
	// ErrNoFigures is wrapped by Parse's error for the log of a healthy server that prints no table.
	ErrNoFigures = errors.New("it is the log of a server whose client has the figures")
)

// The limits on one log, which keep reading and saving it within seconds.
const (
	maxLines  = 3_000_000
	maxRows   = 500_000
	maxRuns   = 5_000
	maxPoints = 50_000
	// A line longer than maxLineBytes is none of perftest's.
	maxLineBytes = 4096
)

func tooMany(limit int, what string) error {
	return fmt.Errorf("more than the limit of %d %s in one log; split it", limit, what)
}

var terminalCodes = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`)

// Parse returns a result for each run in text, as textfile.Read returns it. Errors call it name.
// A run's id comes from its content, so the same log gives the same ids. SetDate gives it its time.
func Parse(name string, text []byte) ([]*result.Run, error) {
	log := &logFile{name: name, cycles: map[string]cyclesFlag{}}
	// Logs that were pasted from a web page have no-break spaces.
	plain := strings.ReplaceAll(terminalCodes.ReplaceAllString(string(text), ""), "\u00a0", " ")
	if err := log.readConsole(plain); err != nil {
		return nil, err
	}
	for _, t := range readJSON(plain) {
		log.add(t)
	}
	if len(log.all) > maxRuns {
		return nil, log.errorAt(0, tooMany(maxRuns, "runs"))
	}
	if len(log.all) == 0 {
		return nil, ErrNotPerftest
	}
	runs, err := log.results()
	if err == nil && len(runs) == 0 {
		err = log.errorAt(0, ErrNoFigures)
	}
	return JoinEnds(runs), err
}

// SetDate says when a run that Parse returned was made.
func SetDate(run *result.Run, started time.Time) {
	run.Started = started.UTC().Truncate(time.Millisecond)
	// Only its time tells a failure to connect from another day's.
	if len(run.Points) == 0 && run.PerftestEnd == nil {
		sum := sha256.Sum256(fmt.Append(nil, run.ID, run.Started.UnixMilli()))
		run.ID = fmt.Sprintf("%x", sum[:8])
	}
}

// logFile is what the readers of one file share.
type logFile struct {
	name string
	all  []*transcript
	rows int
	// unprefixed reads the lines that no launcher has marked, such as the launcher's own command.
	unprefixed *reader
	// cycles holds, by program, what the latest commands say of -C.
	cycles map[string]cyclesFlag
}

func (f *logFile) errorAt(line int, err error) error {
	return &textfile.Error{File: f.name, Line: line, Err: err}
}

func (f *logFile) add(t *transcript) {
	t.cyclesLine = f.cycles[t.program()].line
	f.all = append(f.all, t)
}

func (f *logFile) readConsole(text string) error {
	if strings.Count(text, "\n") > maxLines {
		return f.errorAt(0, tooMany(maxLines, "lines"))
	}
	sources := findSources(text)
	f.unprefixed = &reader{log: f}
	readers := map[string]*reader{"": f.unprefixed}
	number := 0
	for line := range strings.Lines(text) {
		number++
		if len(line) > maxLineBytes {
			continue
		}
		source, rest := sources.cut(line)
		if readers[source] == nil {
			readers[source] = &reader{log: f, host: hostOf(source)}
		}
		err := readers[source].read(number, strings.TrimSpace(rest))
		switch {
		case err != nil:
			return f.errorAt(number, err)
		case len(f.all) > maxRuns:
			return f.errorAt(0, tooMany(maxRuns, "runs"))
		case f.rows > maxRows:
			return f.errorAt(0, tooMany(maxRows, "rows"))
		}
	}
	return nil
}

func (f *logFile) results() ([]*result.Run, error) {
	var runs []*result.Run
	seen := map[string]int{}
	points := 0
	for _, t := range f.all {
		if t.isSilentServer() {
			continue
		}
		if t.cyclesLine > 0 && len(t.rows) > 0 {
			return nil, f.errorAt(t.cyclesLine, errCycles)
		}
		if line := t.mixedAt(); line > 0 {
			return nil, f.errorAt(line, errMixed)
		}
		run, err := t.result(f.name)
		if err != nil {
			return nil, err
		}
		points += len(run.Points)
		if points > maxPoints {
			return nil, f.errorAt(0, tooMany(maxPoints, "points"))
		}
		run.ID = t.id(seen)
		runs = append(runs, run)
	}
	return runs, nil
}
