// Package report shows results: live on the console, and as documents in every format. It is the
// one place where other people's text is made safe for terminals, spreadsheets and pages.
//
// Console and Stream watch a run as it grows. Result and Runs render finished ones, as tables
// (columns.go lists their columns) or as a page (page.go). Every other command's output is a
// Document, which package view builds.
package report

import (
	"fmt"
	"io"
	"iter"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"stride/internal/spec"
)

// Format is a way to write a document.
type Format string

// The formats.
const (
	Text       Format = "table"
	JSON       Format = "json"
	YAML       Format = "yaml"
	CSV        Format = "csv"
	Markdown   Format = "markdown"
	JSONLines  Format = "jsonl"
	Prometheus Format = "prometheus"
	JUnit      Format = "junit"
	HTML       Format = "html"
	SVG        Format = "svg"
	// Templated output is chosen by giving a template, not by name.
	Templated Format = "template"
)

// CommonFormats lists the formats that every document has.
func CommonFormats() []Format { return []Format{Text, JSON, YAML, CSV, Markdown, JSONLines} }

// spellings holds each format's file extension, and then its other extensions and names.
var spellings = map[Format][]string{
	Text:       {"txt", "text", "log"},
	JSON:       {"json"},
	YAML:       {"yaml", "yml"},
	CSV:        {"csv"},
	Markdown:   {"md"},
	JSONLines:  {"jsonl", "ndjson", "json-lines", "jsonlines"},
	Prometheus: {"prom"},
	JUnit:      {"xml"},
	HTML:       {"html", "htm"},
	SVG:        {"svg"},
}

func formatSpelled(word string, among []Format) (Format, bool) {
	word = strings.ToLower(strings.TrimSpace(word))
	for _, format := range among {
		if word == string(format) || slices.Contains(spellings[format], word) {
			return format, true
		}
	}
	return "", false
}

// Names lists the names of formats.
func Names(formats []Format) []string {
	names := make([]string, len(formats))
	for i, format := range formats {
		names[i] = string(format)
	}
	return names
}

// ParseFormat reads the value of --format.
func ParseFormat(name string, among []Format) (Format, error) {
	format, known := formatSpelled(name, among)
	if !known {
		return "", mistake("format", fmt.Sprintf("%q is not one of %s", name, strings.Join(Names(among), ", ")))
	}
	return format, nil
}

// FormatOfFile takes a format from a file's extension.
func FormatOfFile(path string, among []Format) (Format, error) {
	format, known := formatSpelled(strings.TrimPrefix(filepath.Ext(path), "."), among)
	if !known {
		var extensions []string
		for _, format := range among {
			extensions = append(extensions, "."+spellings[format][0])
		}
		return "", mistake("out", fmt.Sprintf("%q must end in one of %s", path, strings.Join(extensions, ", ")))
	}
	return format, nil
}

func mistake(flag, reason string) error { return &spec.Error{Option: flag, Reason: reason} }

// Style shapes what a format shows.
type Style struct {
	// Columns names the columns of tables. Empty means the usual ones.
	Columns  []string
	Units    Units
	Template *Template
	// Explain adds each setting's source and reason.
	Explain bool
}

// Renderer writes itself in a format.
type Renderer interface {
	Render(w io.Writer, format Format, style Style) error
}

// Document is what a command other than a measurement reports.
type Document struct {
	// Data is what JSON, YAML and templates show. JSON lines gives each element of a slice a line.
	Data any
	// Tables are what the console, Markdown and CSV show. CSV joins several into one.
	Tables []Table
	// Text, if set, stands in for Tables on the console unless columns were chosen. The caller
	// makes it safe, with Clean, Paragraph and Table.String.
	Text string
	// Rows, if set, stands in for Tables in CSV unless columns were chosen. The first is the header.
	Rows iter.Seq[[]string]
	// Cases are what JUnit shows.
	Cases []Case
	// Samples are what Prometheus text shows.
	Samples []Sample
	// Summary is what HTML shows before the Tables, and SVG alone. It may be nil.
	Summary *Summary
}

// Render writes the document.
func (d Document) Render(w io.Writer, format Format, style Style) error {
	switch format {
	case JSON:
		return writeJSON(w, d.Data, "  ")
	case YAML:
		return writeYAML(w, d.Data)
	case JSONLines:
		return writeJSONLines(w, d.Data)
	case Templated:
		return style.Template.execute(w, d.Data)
	case JUnit:
		return writeJUnit(w, d.Cases)
	case Prometheus:
		return writePrometheus(w, d.Samples)
	case Text, Markdown, CSV:
		return d.renderTables(w, format, style.Columns)
	case HTML, SVG:
		if d.Summary != nil {
			return d.Summary.page(d.Tables).write(w, format)
		}
	}
	return mistake("format", fmt.Sprintf("this command has no %s output", format))
}

func (d Document) renderTables(w io.Writer, format Format, columns []string) error {
	if format == Text && d.Text != "" && len(columns) == 0 {
		_, err := io.WriteString(w, d.Text)
		return err
	}
	if format == CSV && d.Rows != nil && len(columns) == 0 {
		return writeCSV(w, d.Rows)
	}
	tables, err := pickColumns(d.Tables, columns)
	if err != nil {
		return err
	}
	if format == CSV {
		return flatten(tables).writeCSV(w)
	}
	layOut := Table.String
	if format == Markdown {
		layOut = Table.markdown
	}
	var blocks []string
	for _, table := range tables {
		if len(table.Columns)+len(table.Notes) > 0 {
			blocks = append(blocks, layOut(table))
		}
	}
	_, err = io.WriteString(w, strings.Join(blocks, "\n"))
	return err
}

func writeJSONLines(w io.Writer, data any) error {
	list := reflect.ValueOf(data)
	if list.Kind() != reflect.Slice {
		return writeJSON(w, data, "")
	}
	for _, element := range list.Seq2() {
		if err := writeJSON(w, element.Interface(), ""); err != nil {
			return err
		}
	}
	return nil
}
