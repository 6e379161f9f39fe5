package tree

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"stride/internal/textfile"
)

// Limits on a tree.
const (
	maxNesting = 64
	// maxAliased is how many values aliases and merge keys may add to those that the file spells out.
	maxAliased = 500_000
	// maxOptionBytes bounds the values of a file's options, with their ranges spelled out.
	maxOptionBytes = 16 << 20
)

var errTooDeep = fmt.Errorf("nested deeper than the limit of %d", maxNesting)

// Read reads a YAML or JSON file.
func Read(path string, kind textfile.Kind) (*Node, error) {
	text, err := textfile.Read(path, kind)
	if err != nil {
		return nil, err
	}
	return Parse(path, text, kind)
}

// Parse parses one YAML or JSON document, as textfile.Read returns it. Errors call it name.
func Parse(name string, text []byte, kind textfile.Kind) (*Node, error) {
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, &textfile.Error{File: name, Err: errors.New("not a text file; save it as UTF-8")}
	}
	counted, err := checkItems(text, kind)
	if err != nil {
		return nil, &textfile.Error{File: name, Err: err}
	}
	return parse(name, counted, maxAliased)
}

func parse(name string, text []byte, mostAliased int) (*Node, error) {
	var root *Node
	for decoder := yaml.NewDecoder(bytes.NewReader(forParser(text))); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, &textfile.Error{File: name, Err: errors.New("the file is empty")}
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(name, text, err)
		case len(document.Content) == 0 || isNull(document.Content[0]):
			continue
		case root != nil:
			return nil, &textfile.Error{
				File: name,
				Line: document.Line,
				Err:  errors.New("a second document starts here; keep one to a file"),
			}
		}
		b := builder{file: name, mostAliased: mostAliased, optionBytes: new(int)}
		root, err = b.build(document.Content[0], "", 0)
		if err != nil {
			return nil, err
		}
	}
}

var escapes = regexp.MustCompile(`\\\\|(?i:\\ud[89ab]..\\ud[c-f]..)`)

// forParser respells what the parser refuses: the no-break spaces of text copied from a web page,
// YAML 1.2's directive, and the escapes that JSON has for a character such as an emoji.
func forParser(text []byte) []byte {
	if !json.Valid(text) {
		text = bytes.ReplaceAll(text, []byte("\u00a0"), []byte(" "))
		return bytes.Replace(text, []byte("%YAML 1.2\n"), []byte("%YAML 1.1\n"), 1)
	}
	return escapes.ReplaceAllFunc(text, func(escape []byte) []byte {
		var character string
		if json.Unmarshal(fmt.Appendf(nil, `"%s"`, escape), &character) != nil || character == `\` {
			return escape
		}
		return []byte(character)
	})
}

func syntaxError(name string, text []byte, err error) error {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return &textfile.Error{File: name, Err: err}
	}
	lines := strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
	line := min(syntax.Mark.Line, len(lines))
	message := syntax.Message
	tabbed := line > 0 && strings.HasPrefix(strings.TrimLeft(lines[line-1], " "), "\t")
	isJSON := bytes.HasPrefix(text, []byte("{"))
	comment := slices.IndexFunc(lines[:max(line, 0)], func(text string) bool {
		return strings.HasPrefix(strings.TrimSpace(text), "//")
	})
	switch {
	case strings.Contains(message, "max depth"):
		return &textfile.Error{File: name, Line: line, Err: errTooDeep}
	case comment >= 0:
		line = comment + 1
		message = "// starts no comment in YAML or JSON; use #"
	case tabbed && !isJSON:
		message = "the line is indented with a tab; YAML needs spaces"
	case syntax.ContextMark.Line > 0 && syntax.ContextMark.Line < line:
		message += fmt.Sprintf(" (%s from line %d)", syntax.ContextMsg, syntax.ContextMark.Line)
	case line > 0:
		message = fmt.Sprintf("cannot read %.40q as YAML or JSON: %s", strings.TrimSpace(lines[line-1]), message)
	}
	return &textfile.Error{File: name, Line: line, Err: errors.New(message)}
}

func isNull(source *yaml.Node) bool {
	return source.Kind == yaml.ScalarNode && source.ShortTag() == "!!null"
}

// builder turns a syntax tree into Nodes, expanding aliases and merge keys.
type builder struct {
	file string
	// inAlias counts the aliases being expanded, and aliased the values that they have made.
	inAlias, aliased int
	mostAliased      int
	optionBytes      *int
}

func (b *builder) build(source *yaml.Node, key string, depth int) (*Node, error) {
	node := &Node{File: b.file, Line: source.Line, Key: key, optionBytes: b.optionBytes}
	if depth > maxNesting {
		return nil, node.Errorf("%w", errTooDeep)
	}
	if b.inAlias > 0 {
		// A long text costs as much as many short ones.
		if err := b.countCopies(node, 1+len(source.Value)/32); err != nil {
			return nil, err
		}
	}
	switch {
	case source.Kind == yaml.AliasNode:
		b.inAlias++
		defer func() { b.inAlias-- }()
		return b.build(source.Alias, key, depth)
	case source.Kind == yaml.MappingNode:
		return node, b.fillMap(node, source.Content, depth)
	case source.Kind == yaml.SequenceNode:
		return node, b.fillList(node, source.Content, depth)
	case !isNull(source):
		node.Kind = Scalar
		node.Text = source.Value
		node.isString = source.ShortTag() == "!!str"
	}
	return node, nil
}

func (b *builder) countCopies(at *Node, values int) error {
	b.aliased += values
	if b.aliased > b.mostAliased {
		return at.Errorf("aliases expand past the limit of %d values", b.mostAliased)
	}
	return nil
}

func (b *builder) fillList(list *Node, items []*yaml.Node, depth int) error {
	list.Kind = List
	for _, item := range items {
		child, err := b.build(item, list.Key, depth+1)
		if err != nil {
			return err
		}
		list.Children = append(list.Children, child)
	}
	return nil
}

// fillMap takes keys and values in turn.
func (b *builder) fillMap(node *Node, content []*yaml.Node, depth int) error {
	node.Kind = Map
	lines := make(map[string]int, len(content)/2)
	var merged []*Node
	for i := 0; i+1 < len(content); i += 2 {
		key, err := b.build(content[i], "", depth+1)
		if err != nil {
			return err
		}
		child, err := b.build(content[i+1], key.Text, depth+1)
		if err != nil {
			return err
		}
		child.Line = key.Line
		if content[i].ShortTag() == "!!merge" {
			merged = append(merged, child.Items()...)
			continue
		}
		if line, given := lines[child.Key]; given {
			return child.Errorf("already given on line %d", line)
		}
		lines[child.Key] = child.Line
		node.Children = append(node.Children, child)
	}
	for _, source := range merged {
		entries, err := source.entries()
		if err != nil {
			return err
		}
		if err := b.countCopies(node, len(entries)); err != nil {
			return err
		}
		for _, entry := range entries {
			if _, given := lines[entry.Key]; !given {
				lines[entry.Key] = entry.Line
				node.Children = append(node.Children, entry)
			}
		}
	}
	return nil
}
