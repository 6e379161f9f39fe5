package tree

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"stride/internal/textfile"
)

// countItems counts the marks that can start a value: line ends, commas, brackets and dashes.
func countItems(text []byte) (items int) {
	for i, b := range text {
		switch b {
		case '\n', ',', '[', '{', '?':
			items++
		case ' ', '\t':
			if i > 0 && text[i-1] == '-' {
				items++
			}
		case 0x85, 0xa8, 0xa9: // the last bytes of Unicode's line ends
			if last, _ := utf8.DecodeLastRune(text[:i+1]); last == '\u0085' || last == '\u2028' || last == '\u2029' {
				items++
			}
		}
	}
	return items
}

func tooManyItems(kind textfile.Kind) error {
	return fmt.Errorf("more lines and list items than the limit of %d for %s", kind.MaxItems, kind.Name)
}

// checkItems refuses a text that could hold too many values, before the parser makes a node of each.
// It returns the text to parse.
func checkItems(text []byte, kind textfile.Kind) ([]byte, error) {
	items := countItems(text)
	if items > kind.MaxItems {
		var commas int
		text, commas = quoteNumberLists(text)
		items -= commas
	}
	if items > kind.MaxItems {
		return nil, tooManyItems(kind)
	}
	return text, nil
}

// quoteNumberLists counts the commas in lines such as "flow_label: 0,1,2", whose list is one value.
// Quotes make sure that it is, since between braces its commas would separate keys.
func quoteNumberLists(text []byte) (quoted []byte, commas int) {
	quoted = make([]byte, 0, len(text))
	for line := range bytes.Lines(text) {
		key, value, _ := bytes.Cut(line, []byte(": "))
		value = bytes.TrimSuffix(value, []byte("\n"))
		inQuotes, _, closed := bytes.Cut(bytes.TrimPrefix(value, []byte(`"`)), []byte(`"`))
		switch {
		case isNumberList(value):
			commas += bytes.Count(value, []byte(","))
			line = fmt.Appendf(nil, "%s: \"%s\"\n", key, value)
		case closed && value[0] == '"' && isNumberList(inQuotes):
			commas += bytes.Count(inQuotes, []byte(","))
		}
		quoted = append(quoted, line...)
	}
	return quoted, commas
}

func isNumberList(text []byte) bool {
	inner := bytes.Trim(text, ",")
	return len(inner) == len(text) && bytes.Contains(text, []byte(",")) && len(bytes.Trim(text, "0123456789,")) == 0
}
