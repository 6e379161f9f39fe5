package flowlist

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"stride/internal/textfile"
)

const (
	// The header is looked for in so many lines that are not blank, of up to so many bytes.
	mostTitleLines = 100
	longestHeader  = 16 << 10
	// mostCells bounds a row, since the CSV reader takes some 40 bytes for each cell.
	mostCells  = 4096
	separators = ",;\t|"
)

var required = []Column{From, To, Bytes}

// HasExtension reports whether a file's name is that of a table.
func HasExtension(path string) bool {
	return slices.Contains([]string{".csv", ".tsv"}, strings.ToLower(filepath.Ext(path)))
}

// HasHeader reports whether a text has the header of a flow list in its first line that is no comment.
func HasHeader(text []byte) bool {
	h, err := findHeader(text)
	if err != nil {
		return false
	}
	for line := range bytes.Lines(text[:h.begin]) {
		line = bytes.TrimSpace(line)
		if len(line) > 0 && line[0] != '#' {
			return false
		}
	}
	return true
}

// Read gives the lists of a file. Most files have one.
func Read(path string) ([]*List, error) {
	text, err := textfile.Read(path, textfile.FlowList)
	if err != nil {
		return nil, err
	}
	return ParseFile(path, text)
}

// ParseFile is Read for a file that has been read.
func ParseFile(path string, text []byte) ([]*List, error) {
	lists, err := Parse(path, text)
	if err != nil {
		return nil, err
	}
	absolute, err := filepath.Abs(path)
	for _, list := range lists {
		list.Path = absolute
	}
	return lists, err
}

// Parse reads CSV as textfile.Read returns it. Errors call it name.
func Parse(name string, text []byte) ([]*List, error) {
	b := newBuilder(name)
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, b.errorf(0, "not a text file; save it as CSV")
	}
	h, err := findHeader(text)
	if err == nil {
		err = h.readTitles(b)
	}
	if err != nil {
		return nil, b.errorf(h.line, "%w", err)
	}
	if err := h.checkLines(b, text[h.end:]); err != nil {
		return nil, err
	}
	if err := h.readRows(b, text[h.end:]); err != nil {
		return nil, err
	}
	if err := b.checkBareTimes(); err != nil {
		return nil, b.errorf(h.line, "%w", err)
	}
	return b.finish()
}

// header is the line that names the columns.
type header struct {
	line, begin, end int
	separator        rune
	titles           []string
	columns          []Column
}

func newReader(text []byte, separator rune) *csv.Reader {
	reader := csv.NewReader(bytes.NewReader(text))
	reader.Comma = separator
	reader.FieldsPerRecord = -1
	reader.TrimLeadingSpace = separator != '\t' // it would swallow empty cells
	return reader
}

// findHeader takes the first line that names all of the required columns, and so learns the separator too.
func findHeader(text []byte) (header, error) {
	var h, nearest header
	lacking := required
	titleLines := 0
	for line := range bytes.Lines(text) {
		h = header{line: h.line + 1, begin: h.end, end: h.end + len(line)}
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		titleLines++
		if titleLines > mostTitleLines || len(line) > longestHeader {
			break
		}
		for _, h.separator = range separators {
			h.titles, _ = newReader(line, h.separator).Read() // a line that is no CSV is no header
			missing := h.missing()
			if len(missing) == 0 {
				return h, nil
			}
			if len(missing) < len(lacking) {
				nearest = h
				lacking = missing
			}
		}
	}
	if nearest.line > 0 {
		return nearest, fmt.Errorf("the header has no column %q; a flow list needs from, to and bytes", lacking[0])
	}
	return header{}, errors.New("no line names the columns; a flow list starts with a header such as from,to,bytes, " +
		"and stride fabric run --dry-run --format csv writes one")
}

func (h *header) missing() []Column {
	missing := slices.Clone(required)
	for _, title := range h.titles {
		column := headingOf(title).column
		missing = slices.DeleteFunc(missing, func(wanted Column) bool { return wanted == column })
	}
	return missing
}

// readTitles works out the columns, and tells the builder of them.
func (h *header) readTitles(b *builder) error {
	for strings.TrimSpace(h.titles[len(h.titles)-1]) == "" {
		h.titles = h.titles[:len(h.titles)-1]
	}
	b.separator = h.separator
	hasTests := slices.ContainsFunc(h.titles, func(title string) bool { return headingOf(title).column == Test })
	var unknown []string
	for _, title := range h.titles {
		heading := headingOf(title)
		if heading.column == Job && !hasTests { // a trace's own
			heading.column = ignored
		}
		twin := slices.Index(h.columns, heading.column)
		h.columns = append(h.columns, heading.column)
		switch {
		case heading.column != ignored && twin >= 0:
			return fmt.Errorf("the columns %.40q and %.40q both give a flow's %q; remove or rename one of them",
				h.titles[twin], title, heading.column)
		case heading.column != ignored:
			b.units[heading.column] = heading.unit
		case !slices.Contains(remarks, fold(title)):
			if err := misspelt(title); err != nil {
				return err
			}
			unknown = append(unknown, fmt.Sprintf("%.40q", strings.TrimSpace(title)))
		}
	}
	if unknown != nil {
		warning := b.errorf(h.line, "these columns mean nothing to stride, and are not used: %.300s",
			strings.Join(unknown, ", "))
		b.warnings = append(b.warnings, warning.Error())
	}
	return nil
}

// checkLines refuses, before any flow is read, a body that is too large, and a row that would pass for a comment.
func (h *header) checkLines(b *builder, body []byte) error {
	separator := []byte{byte(h.separator)}
	number := h.line
	rows := 0
	for line := range bytes.Lines(body) {
		number++
		cells := countCells(line, separator)
		isComment := line[0] == '#'
		switch {
		case cells > mostCells:
			return b.errorf(number, "the row has more cells than the limit of %d; put a list of ids in quotes",
				mostCells)
		case cells < len(required):
		case isComment && line[1] != ' ' && line[1] != '#':
			return b.errorf(number, "%.40q may be a flow or a comment; put a space after the # for a comment, "+
				"or the cell in quotes for a flow", bytes.TrimSpace(line))
		case !isComment && len(bytes.Trim(line, separators+" \n")) > 0:
			rows++
		}
		if rows > MaxFlows {
			return b.errorf(number, "the file has more flows than the limit of %d; split it", MaxFlows)
		}
	}
	b.expected = rows
	return nil
}

// countCells passes over the separators in quotes.
func countCells(line, separator []byte) int {
	cells := 1
	quoted := false
	for stretch := range bytes.SplitSeq(line, []byte(`"`)) {
		if !quoted {
			cells += bytes.Count(stretch, separator)
		}
		quoted = !quoted
	}
	return cells
}

func (h *header) readRows(b *builder, body []byte) error {
	reader := newReader(body, h.separator)
	reader.Comment = '#'
	reader.ReuseRecord = true
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if broken, isBroken := errors.AsType[*csv.ParseError](err); isBroken {
			return b.errorf(h.line+broken.StartLine, "%w; a quoted cell ends in a quote, and doubles any inside it",
				broken.Err)
		}
		line, _ := reader.FieldPos(0)
		line += h.line
		var row Row
		for i, cell := range cells {
			cell = cleaned(cell)
			switch {
			case cell == "":
			case i >= len(h.columns):
				return b.errorf(line, "the row has more cells than the header's %d; "+
					"put a cell that holds %q in quotes", len(h.columns), h.separator)
			case h.columns[i] != ignored:
				row[h.columns[i]] = cell
			}
		}
		row[After] = unbracketed(row[After])
		repeatsHeader := len(cells) >= len(h.titles) && slices.Equal(cells[:len(h.titles)], h.titles)
		if row == (Row{}) || repeatsHeader {
			continue
		}
		if err := b.add(line, &row); err != nil {
			return err
		}
	}
}
