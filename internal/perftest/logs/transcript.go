package logs

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/textfile"
)

// transcript is what perftest said about one run.
type transcript struct {
	// line is where it starts, and lastHeading the line of its latest title or header.
	line, lastHeading int
	host              string
	// title is empty for a run that failed before it said what it was.
	title string
	// ends is 2 where a server's and a client's lines are mixed. Each prints a header.
	ends, headers int
	settings      map[string]string // by settingKey
	// addresses holds whole lines, and local and remote the QPN and PSN on each.
	addresses, local, remote []string
	table                    *table
	rows                     []row
	memory                   memory
	// waited is set where a server said that it waits for its client.
	waited bool
	// cyclesLine is that of a command that asked for -C, or 0.
	cyclesLine int

	// closed is set by the rule under the last row, though with rulesBetweenRows more may follow.
	closed, rulesBetweenRows bool
	rulesAfterRows           int
	// beside is the run before it, if that may still have been printing.
	beside *transcript
	// failure is the first error after the last row, and unread tells of the first broken row.
	failure, unread string
}

func newTranscript(title string) *transcript {
	return &transcript{title: title, ends: 1, settings: map[string]string{}}
}

const noResult = "perftest printed no result"

func (t *transcript) titleWords() []string {
	return strings.FieldsFunc(strings.ToLower(t.title), func(r rune) bool { return r == ' ' || r == '_' })
}

// program is the one that prints the title, such as "read_bw".
func (t *transcript) program() string {
	words := t.titleWords()
	i := slices.IndexFunc(words, func(word string) bool { return titleVerbs[word] != "" })
	switch {
	case i < 0:
		return ""
	case slices.Contains(words, "latency"):
		return words[i] + "_lat"
	}
	return words[i] + "_bw"
}

// id hashes the run. seen counts the runs before it, so that identical ones in a file stay apart.
func (t *transcript) id(seen map[string]int) string {
	hash := sha256.New()
	fmt.Fprint(hash, t.host, t.title, t.settings, t.addresses)
	var text []byte
	var sorted []string
	for i, entry := range t.rows {
		if i == 0 || entry.table != t.rows[i-1].table {
			sorted = slices.Sorted(slices.Values(entry.table.columns))
		}
		text = entry.appendTo(text[:0], sorted)
		hash.Write(text)
	}
	content := string(hash.Sum(nil))
	seen[content]++
	sum := sha256.Sum256(fmt.Append([]byte(content), seen[content]))
	return fmt.Sprintf("%x", sum[:8])
}

// points returns a point for each size.
func (t *transcript) points(file string, test result.Test) ([]result.Point, error) {
	points := []result.Point{}
	rowsOfSize := map[uint64][]result.Traffic{}
	for _, entry := range t.rows {
		point, err := entry.point(test)
		if err != nil {
			return nil, &textfile.Error{File: file, Line: entry.line, Err: err}
		}
		if point == nil {
			t.unread = cmp.Or(t.unread, fmt.Sprintf("line %d holds no measurement, and was left out", entry.line))
			continue
		}
		if rowsOfSize[point.SizeBytes] == nil {
			points = append(points, *point)
		}
		if len(points) > spec.MaxSizes {
			err := fmt.Errorf("the run has more sizes than the limit of %d", spec.MaxSizes)
			return nil, &textfile.Error{File: file, Line: t.line, Err: err}
		}
		rowsOfSize[point.SizeBytes] = append(rowsOfSize[point.SizeBytes], point.Traffic)
	}
	bothEnds := t.hasBothEnds()
	for i, point := range points {
		rows := rowsOfSize[point.SizeBytes]
		// Where both ends report a size, the second says the same again.
		isEcho := bothEnds && len(rows) == 2
		if !isEcho {
			points[i] = joined(point, rows)
		}
	}
	return points, nil
}

func (t *transcript) result(file string) (*result.Run, error) {
	run := result.New("")
	origin := fmt.Sprintf("read from %s, line %d", filepath.Base(file), t.line)
	if t.title == "" {
		run.Status = result.Failed
		message := fmt.Sprintf("%.200s (%s)", t.failure, origin)
		run.Findings = []result.Finding{{ID: "run-failed", Severity: result.Error, Message: message}}
		return run, nil
	}
	test, err := t.test()
	if err != nil {
		return nil, &textfile.Error{File: file, Line: t.line, Err: err}
	}
	run.Points, err = t.points(file, test)
	if err != nil {
		return nil, err
	}
	var sizes []uint64
	for _, point := range run.Points {
		sizes = append(sizes, point.SizeBytes)
	}
	run.PerftestEnd = t.end()
	if len(sizes) > 0 {
		test.Spec = spec.Size.Set(test.Spec, sizes)
	}
	if t.failure != "" || len(sizes) == 0 {
		test.Status = result.Failed
		test.Error = fmt.Sprintf("%.200s", cmp.Or(t.failure, noResult))
	}
	run.Status = test.Status
	run.Tests = []result.Test{test}
	if device := t.settings["device"]; device != "" {
		devices := []result.Device{{Name: device, Kind: deviceKind(device)}}
		run.Hosts = []result.Host{{Name: cmp.Or(t.host, "unknown"), Devices: devices}}
	}
	run.Findings = []result.Finding{{ID: "perftest-import", Severity: result.Info,
		Message: "perftest measured this, by its own method; " + origin}}
	if t.unread != "" {
		warning := result.Finding{ID: "perftest-row-unread", Severity: result.Warning, Message: t.unread}
		run.Findings = append(run.Findings, warning)
	}
	return run, nil
}

func deviceKind(name string) string {
	if strings.HasPrefix(name, "rxe") || strings.HasPrefix(name, "siw") {
		return "kernel-software"
	}
	return "hardware"
}
