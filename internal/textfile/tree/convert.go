package tree

import (
	"bytes"
	"errors"
	"fmt"

	"stride/internal/textfile"
)

// pieceItems is the most that Convert parses at once. A tree takes a hundred times the memory of its text.
const pieceItems = 100_000

// IsLarge reports whether a YAML text should go to Convert rather than to Parse.
func IsLarge(text []byte) bool { return countItems(text) > pieceItems }

// Convert turns YAML in block style, as stride writes it, into JSON. It parses a piece at a time,
// and so takes no aliases.
func Convert(name string, text []byte, kind textfile.Kind) ([]byte, error) {
	if countItems(text) > kind.MaxItems {
		return nil, &textfile.Error{File: name, Err: tooManyItems(kind)}
	}
	if hasTooManyKeys(text) {
		err := fmt.Errorf("more different keys than the limit of %d for %s", pieceItems, kind.Name)
		return nil, &textfile.Error{File: name, Err: err}
	}
	c := converter{name: name, most: pieceItems}
	err := c.block(bytes.Clone(text), 1, 0)
	return c.json, err
}

// hasTooManyKeys spares the parser a text that cannot be what stride wrote, which repeats a few hundred keys.
func hasTooManyKeys(text []byte) bool {
	keys := map[string]bool{}
	for line := range bytes.Lines(text) {
		key, _, found := bytes.Cut(bytes.TrimLeft(line, "- "), []byte(":"))
		if found && !keys[string(key)] {
			keys[string(key)] = true
		}
		if len(keys) > pieceItems {
			return true
		}
	}
	return false
}

type converter struct {
	name string
	// most is the most items in a piece.
	most int
	json []byte
}

// block converts a list or a map that starts on the given line. It writes over text.
func (c *converter) block(text []byte, line, depth int) error {
	indent, isList := shapeOf(text)
	if indent < 0 || depth > maxNesting {
		return c.tooLarge(line)
	}
	brackets := "{}"
	if isList {
		brackets = "[]"
	}
	c.json = append(c.json, brackets[0])
	for len(text) > 0 {
		end, fits := c.nextPiece(text, indent, isList)
		piece := text[:end]
		var err error
		if fits {
			err = c.piece(piece, line, isList)
		} else {
			err = c.largeEntry(piece, line, depth, isList)
		}
		if err != nil {
			return err
		}
		line += bytes.Count(piece, []byte("\n"))
		text = text[end:]
		c.json = append(c.json, ',')
	}
	c.json[len(c.json)-1] = brackets[1]
	return nil
}

// nextPiece gives the length of as many entries as fit in a piece, or else of the first.
func (c *converter) nextPiece(text []byte, indent int, isList bool) (end int, fits bool) {
	var at, items, entries int
	for line := range bytes.Lines(text) {
		lineIndent, isItem := shapeOf(line)
		// A list may stand as far left as its key does.
		if lineIndent == indent && isItem == isList {
			entries++
			if entries > 1 && items > c.most {
				break
			}
			if entries > 1 {
				end = at
			}
		}
		at += len(line)
		items += countItems(line)
		if items > c.most && end > 0 {
			return end, true
		}
	}
	return at, items <= c.most
}

// piece appends the entries of a block, without its brackets.
func (c *converter) piece(text []byte, line int, isList bool) error {
	root, err := parse(c.name, text, 0)
	if mistake, ok := errors.AsType[*textfile.Error](err); ok && mistake.Line > 0 {
		mistake.Line += line - 1
	}
	if err != nil {
		return err
	}
	wanted := Map
	if isList {
		wanted = List
	}
	if root.Kind != wanted || len(root.Children) == 0 {
		return &textfile.Error{File: c.name, Line: line, Err: fmt.Errorf("expected %v, found %v", wanted, root.Kind)}
	}
	converted := root.AppendJSON(nil)
	c.json = append(c.json, converted[1:len(converted)-1]...)
	return nil
}

// largeEntry converts one item, or one key with its value.
func (c *converter) largeEntry(text []byte, line, depth int, isItem bool) error {
	for {
		first, rest, _ := bytes.Cut(text, []byte("\n"))
		indent, _ := shapeOf(first)
		switch {
		case indent < 0 && len(rest) > 0:
			text = rest
			line++
		case indent >= 0 && isItem:
			text[indent] = ' ' // without its dash, an item is a block
			return c.block(text, line, depth+1)
		case bytes.HasSuffix(first, []byte(":")) && countItems(first) == 0:
			if err := c.piece(first, line, false); err != nil {
				return err
			}
			c.json = bytes.TrimSuffix(c.json, []byte("null"))
			return c.block(rest, line+1, depth+1)
		default:
			return c.tooLarge(line)
		}
	}
}

func (c *converter) tooLarge(line int) error {
	err := fmt.Errorf(
		"a value with more lines and list items than the limit of %d must be in block style; use JSON",
		c.most,
	)
	return &textfile.Error{File: c.name, Line: line, Err: err}
}

// shapeOf tells how far the first line with content is indented, or -1, and whether it starts a list's item.
func shapeOf(text []byte) (indent int, isItem bool) {
	for line := range bytes.Lines(text) {
		content := bytes.TrimSpace(line)
		if len(content) > 0 && content[0] != '#' && string(content) != "---" {
			indent = len(line) - len(bytes.TrimLeft(line, " "))
			return indent, string(content) == "-" || bytes.HasPrefix(line[indent:], []byte("- "))
		}
	}
	return -1, false
}
