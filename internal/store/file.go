package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"regexp"
	"time"

	"stride/internal/perftest/logs"
	"stride/internal/result"
	"stride/internal/textfile"
	"stride/internal/textfile/tree"
)

var (
	errEvents = errors.New("it holds a run's events, which are not read back; " +
		"use --out FILE.json, or stride history export")
	errUnknownFormat = errors.New("neither a stride result in JSON or YAML, " +
		"nor perftest's output with its title and header")
)

// resultMark tells stride's own results, in JSON or YAML, from a log.
var resultMark = regexp.MustCompile(`schema"?\s*:\s*["']?stride\.result/`)

// ReadFile returns the runs in a file: stride's results as YAML or JSON (one, several in a row, or
// an array), or perftest's output. That carries no date, so it gets the given one, or else the file's.
func ReadFile(path string, started time.Time) ([]Document, error) {
	text, err := textfile.Read(path, textfile.Result)
	if err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, &textfile.Error{File: path, Err: errors.New("it is empty")}
	}
	if bytes.HasPrefix(text, []byte(`{"event":`)) {
		return nil, &textfile.Error{File: path, Err: errEvents}
	}
	if resultMark.Match(text) {
		documents, err := readResults(path, text)
		if err == nil && len(documents) == 0 {
			err = &textfile.Error{File: path, Err: errors.New("it holds no result")}
		}
		return documents, err
	}
	return readPerftestLog(path, text, started)
}

func readPerftestLog(path string, text []byte, started time.Time) ([]Document, error) {
	if err := textfile.Log.CheckSize(path, int64(len(text))); err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err == nil && started.IsZero() {
		started = info.ModTime()
	}
	runs, err := logs.Parse(path, text)
	if errors.Is(err, logs.ErrNotPerftest) {
		err = &textfile.Error{File: path, Err: errUnknownFormat}
	}
	if err != nil {
		return nil, err
	}
	documents := make([]Document, len(runs))
	for i, run := range runs {
		logs.SetDate(run, started)
		documents[i], err = json.Marshal(run)
		if err != nil {
			return nil, &textfile.Error{File: path, Err: err}
		}
	}
	return documents, nil
}

// ErrNoFigures is wrapped by ReadFile's error for the log of a healthy server that prints no table.
var ErrNoFigures = logs.ErrNoFigures

// ReadFiles returns the runs in several files. The two ends of a perftest test are one run, and a
// server's log that has no figures is passed over.
func ReadFiles(paths []string, started time.Time) ([]Document, error) {
	var all []Document
	var ends []*result.Run
	documentOf := map[*result.Run]Document{}
	for _, path := range paths {
		documents, err := ReadFile(path, started)
		if err != nil && !errors.Is(err, ErrNoFigures) {
			return nil, err
		}
		for _, document := range documents {
			end := document.perftestEnd()
			if end == nil {
				all = append(all, document)
				continue
			}
			ends = append(ends, end)
			documentOf[end] = document
		}
	}
	for _, end := range logs.JoinEnds(ends) {
		all = append(all, documentOf[end])
	}
	return all, nil
}

func readResults(path string, text []byte) ([]Document, error) {
	first := bytes.TrimSpace(text)[0]
	if first != '{' && first != '[' {
		return readYAML(path, text)
	}
	var documents []Document
	decoder := json.NewDecoder(bytes.NewReader(text))
	mistake := func(offset int64, err error) error {
		before := text[:min(int(offset), len(text))]
		return &textfile.Error{File: path, Line: 1 + bytes.Count(before, []byte("\n")), Err: err}
	}
	closing := ""
	if first == '[' {
		_, _ = decoder.Token() // the bracket
		closing = "]"
	}
	for decoder.More() {
		var raw json.RawMessage
		var document Document
		unread := bytes.TrimLeft(text[decoder.InputOffset():], ", \t\n")
		start := int64(len(text) - len(unread))
		err := decoder.Decode(&raw)
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, mistake(max(start, syntax.Offset), err)
		}
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, mistake(int64(len(text)), errors.New("the file ends in the middle of a result"))
		}
		if err == nil {
			document, err = Document(raw).checked()
		}
		if bad, ok := errors.AsType[*dateError](err); ok {
			start += int64(bad.end)
		}
		if err != nil {
			return nil, mistake(start, err)
		}
		documents = append(documents, document)
	}
	rest := bytes.TrimSpace(text[decoder.InputOffset():])
	if string(rest) != closing {
		return nil, mistake(decoder.InputOffset(), errors.New("the results do not end as JSON should"))
	}
	return documents, nil
}

func readYAML(path string, text []byte) ([]Document, error) {
	if tree.IsLarge(text) {
		converted, err := tree.Convert(path, text, textfile.Result)
		if err != nil {
			return nil, err
		}
		return readResults(path, converted)
	}
	root, err := tree.Parse(path, text, textfile.Result)
	if err != nil {
		return nil, err
	}
	var documents []Document
	for _, item := range root.Items() {
		document, err := Document(item.AppendJSON(nil)).checked()
		if bad, ok := errors.AsType[*dateError](err); ok && item.Get("started") != nil {
			return nil, &textfile.Error{File: path, Line: item.Get("started").Line, Err: bad}
		}
		if err != nil {
			return nil, item.Errorf("%w", err)
		}
		documents = append(documents, document)
	}
	return documents, nil
}
