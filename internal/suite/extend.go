package suite

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"stride/internal/spec"
	"stride/internal/textfile"
	"stride/internal/textfile/tree"
)

// Extended returns the file's text with one more test, and the test's name, which it makes up if
// name is empty. Block YAML keeps its comments and layout; anything else is written anew.
func (f File) Extended(name string, test spec.Spec) (text []byte, named string, err error) {
	if err := validate(test); err != nil {
		return nil, "", err
	}
	if f.Text == nil {
		name = cmp.Or(name, describe(test))
		body, err := encode(mapOf(scalar("version"), scalar(formatVersion), scalar("repeats"), scalar(strconv.Itoa(defaultRepeats)),
			scalar("tests"), listOf(name, test)), false)
		if err == nil {
			_, err = File{Name: f.Name, Text: body}.Parse()
		}
		return body, name, err
	}
	s, err := f.Parse()
	if err != nil {
		return nil, "", err
	}
	taken := func(name string) bool {
		return slices.ContainsFunc(s.entries, func(e entry) bool { return e.name == name })
	}
	if taken(name) && name != "" {
		return nil, "", fmt.Errorf("%s already has a test named %q; give another --name", f.Name, name)
	}
	if name == "" {
		name = describe(test)
		for n := 2; taken(name); n++ {
			name = fmt.Sprintf("%s #%d", describe(test), n)
		}
	}
	tests := s.root.Get("tests")
	addition := listOf(name, test)
	if tests.Kind == tree.Map {
		addition = mapOf(scalar(name), mapOf(fieldsOf(test)...))
	}
	// Whether the insertion fits the file's style shows in whether it parses.
	f.Text = inserted(f.Text, s.root, addition)
	if grown, err := f.Parse(); err == nil && len(grown.entries) == len(s.entries)+1 {
		return f.Text, name, nil
	}
	if f.Text, err = s.rewritten(addition, filepath.Ext(f.Path) == ".json"); err == nil {
		_, err = f.Parse()
	}
	return f.Text, name, err
}

// describe names a test after its options, such as "write bw size=64K qps=4".
func describe(test spec.Spec) string {
	words := []string{test.Name()}
	for _, option := range test.Options() {
		if !option.Positional && option.Scope != spec.Judging && option != spec.Repeat.Option {
			words = append(words, option.Key()+"="+spelling(option, test))
		}
	}
	if name := strings.Join(words, " "); len(name) <= 60 {
		return name
	}
	return test.Name()
}

// listOf is a list of the one test.
func listOf(name string, test spec.Spec) *yaml.Node {
	item := mapOf(append([]*yaml.Node{scalar("name"), scalar(name)}, fieldsOf(test)...)...)
	return &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{item}}
}

// mapOf takes keys and values in turn.
func mapOf(fields ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Content: fields}
}

func fieldsOf(test spec.Spec) []*yaml.Node {
	fields := []*yaml.Node{scalar("test"), scalar(test.Name())}
	for _, option := range test.Options() {
		if !option.Positional {
			fields = append(fields, scalar(option.Key()), scalar(spelling(option, test)))
		}
	}
	return fields
}

// spelling is option.Text, but with a doubling list of sizes as the range that gives it, and with
// spaces in a list that could be taken for one number.
func spelling(option *spec.Option, test spec.Spec) string {
	if sizes := spec.Size.Of(test); option == spec.Size.Option && len(sizes) > 2 {
		short := spec.FormatBytes(sizes[0]) + ":" + spec.FormatBytes(sizes[len(sizes)-1])
		if again, err := test.Parse(option.Name, short); err == nil && slices.Equal(again.Sizes(), sizes) {
			return short
		}
	}
	text := option.Text(test)
	if option.Ambiguity(text) != nil {
		return strings.ReplaceAll(text, ",", ", ")
	}
	return text
}

// scalar keeps numbers and switches from being quoted.
func scalar(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	if number, err := strconv.Atoi(text); (err != nil || strconv.Itoa(number) != text) && text != "true" && text != "false" {
		node.Tag = "!!str"
	}
	return node
}

// inserted puts addition after the last test, indented like the first.
func inserted(text []byte, root *tree.Node, addition *yaml.Node) []byte {
	lines := strings.Split(strings.TrimRight(string(text), "\n"), "\n")
	tests, end := root.Get("tests"), len(lines)
	if next := slices.Index(root.Children, tests) + 1; next < len(root.Children) {
		end = min(end, max(0, root.Children[next].Line-1))
	}
	isContent := func(line string) bool {
		line = strings.TrimSpace(line)
		return line != "" && line != "..." && line[0] != '#'
	}
	for end > 0 && !isContent(lines[end-1]) {
		end--
	}
	block := lines[min(tests.Line, end):end]
	first := slices.IndexFunc(block, isContent)
	rendered, err := encode(addition, false)
	if first < 0 || err != nil {
		return nil
	}
	indent := block[first][:len(block[first])-len(strings.TrimLeft(block[first], " "))]
	added := indent + strings.ReplaceAll(strings.TrimRight(string(rendered), "\n"), "\n", "\n"+indent)
	return []byte(strings.Join(slices.Insert(lines, end, added), "\n") + "\n")
}

func (s *Suite) rewritten(addition *yaml.Node, asJSON bool) ([]byte, error) {
	root := plain(s.root)
	tests := root.Content[2*slices.Index(s.root.Children, s.root.Get("tests"))+1]
	if tests.Kind == yaml.ScalarNode {
		*tests = yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{scalar(tests.Value)}}
	}
	tests.Content = append(tests.Content, addition.Content...)
	return encode(root, asJSON)
}

// Rendered is the suite as YAML or JSON, without its comments.
func (s *Suite) Rendered(asJSON bool) ([]byte, error) { return encode(plain(s.root), asJSON) }

func encode(root *yaml.Node, asJSON bool) ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(root), encoder.Close()); err != nil || !asJSON {
		return text.Bytes(), err
	}
	parsed, err := tree.Parse("the suite", text.Bytes(), textfile.Suite)
	if err != nil {
		return nil, err
	}
	text.Reset()
	err = json.Indent(&text, append(parsed.AppendJSON(nil), '\n'), "", "  ")
	return text.Bytes(), err
}

func plain(node *tree.Node) *yaml.Node {
	switch node.Kind {
	case tree.Map:
		fields := mapOf()
		for _, child := range node.Children {
			fields.Content = append(fields.Content, scalar(child.Key), plain(child))
		}
		return fields
	case tree.List:
		items := &yaml.Node{Kind: yaml.SequenceNode}
		for _, child := range node.Children {
			items.Content = append(items.Content, plain(child))
		}
		return items
	case tree.Scalar:
		return scalar(node.Text)
	default:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
	}
}
