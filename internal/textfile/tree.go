package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// Limits on a tree.
const (
	MaxNesting = 64
	// MaxAliased is how many values aliases may add to those that the file spells out.
	MaxAliased = 1 << 20
)

var errTooDeep = fmt.Errorf("nested deeper than the limit of %d", MaxNesting)

// ReadTree reads a YAML or JSON file.
func ReadTree(path string) (*Node, error) {
	text, err := Read(path)
	if err != nil {
		return nil, err
	}
	return ParseTree(path, text)
}

// ParseTree parses one YAML or JSON document, as Read returns it. Errors call it name.
func ParseTree(name string, text []byte) (*Node, error) {
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, &Error{File: name, Err: errors.New("not a text file; save it as UTF-8")}
	}
	tokens := lexer.Tokenize(string(text))
	if deep := tooDeep(tokens); deep != nil {
		return nil, &Error{name, deep.Position.Line, errTooDeep}
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if syntax, ok := errors.AsType[yaml.Error](err); ok && syntax.GetToken() != nil {
		return nil, &Error{name, syntax.GetToken().Position.Line, errors.New(syntax.GetMessage())}
	} else if err != nil {
		return nil, &Error{File: name, Err: err}
	}
	documents := slices.DeleteFunc(file.Docs, func(document *ast.DocumentNode) bool {
		return document.Body == nil || document.Body.Type() == ast.DirectiveType
	})
	switch len(documents) {
	case 0:
		return nil, &Error{File: name, Err: errors.New("the file is empty")}
	case 1:
		b := builder{file: name, anchors: map[string]ast.Node{}}
		return b.build(documents[0].Body, "", 0)
	}
	return nil, &Error{name, documents[1].Body.GetToken().Position.Line, errors.New("a second document starts here; keep one to a file")}
}

// tooDeep finds runaway nesting before the parser, whose memory grows with the square of the depth.
func tooDeep(tokens token.Tokens) *token.Token {
	brackets, dashes := 0, 0
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets--
		case token.SequenceEntryType, token.MappingKeyType:
			dashes++
		}
		if t.Prev != nil && t.Prev.Position.Line != t.Position.Line {
			dashes = 0
		}
		if brackets+dashes > MaxNesting {
			return t
		}
	}
	return nil
}

// builder turns a syntax tree into Nodes, expanding aliases and merge keys.
type builder struct {
	file    string
	anchors map[string]ast.Node
	// inAlias counts the aliases being expanded, and aliased the values that they have made.
	inAlias, aliased int
}

func (b *builder) build(source ast.Node, key string, depth int) (*Node, error) {
	node := &Node{File: b.file, Line: source.GetToken().Position.Line, Key: key}
	if depth > MaxNesting {
		return nil, node.Errorf("%w", errTooDeep)
	}
	if b.inAlias > 0 {
		if b.aliased++; b.aliased > MaxAliased {
			return nil, node.Errorf("aliases expand past the limit of %d values", MaxAliased)
		}
	}
	switch source := source.(type) {
	case *ast.AnchorNode:
		built, err := b.build(source.Value, key, depth)
		if b.inAlias == 0 {
			b.anchors[source.Name.GetToken().Value] = source.Value
		}
		return built, err
	case *ast.AliasNode:
		name := source.Value.GetToken().Value
		target := b.anchors[name]
		if target == nil {
			return nil, node.Errorf("no anchor &%.40s ends before this alias", name)
		}
		b.inAlias++
		defer func() { b.inAlias-- }()
		return b.build(target, key, depth+1)
	case *ast.TagNode:
		return b.build(source.Value, key, depth)
	case *ast.MappingKeyNode:
		return b.build(source.Value, key, depth)
	case *ast.MappingValueNode:
		return node, b.fillMap(node, []*ast.MappingValueNode{source}, depth)
	case *ast.MappingNode:
		return node, b.fillMap(node, source.Values, depth)
	case *ast.SequenceNode:
		return node, b.fillList(node, source.Values, depth)
	case *ast.NullNode:
	case *ast.LiteralNode:
		node.Kind, node.Text = Scalar, source.Value.Value
	default:
		node.Kind, node.Text = Scalar, source.GetToken().Value
	}
	return node, nil
}

func (b *builder) fillList(list *Node, items []ast.Node, depth int) error {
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

func (b *builder) fillMap(node *Node, pairs []*ast.MappingValueNode, depth int) error {
	node.Kind = Map
	lines := make(map[string]int, len(pairs))
	var merged []*Node
	for _, pair := range pairs {
		key, err := b.build(pair.Key, "", depth)
		if err != nil {
			return err
		}
		child, err := b.build(pair.Value, key.Text, depth+1)
		if err != nil {
			return err
		}
		child.Line = key.Line
		if pair.Key.IsMergeKey() {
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
		entries, err := source.Entries()
		if err != nil {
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
