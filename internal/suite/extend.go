package suite

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"

	"stride/internal/spec"
	"stride/internal/textfile"
)

// Extended returns the file's text with one more test, and the test's name, which it makes up if
// name is empty. Block YAML keeps its comments and layout; anything else is written anew.
func (f File) Extended(name string, test spec.Spec) (text []byte, named string, err error) {
	if err := validate(test); err != nil {
		return nil, "", err
	}
	if f.Text == nil {
		name = cmp.Or(name, describe(test))
		body, err := yaml.MarshalWithOptions(yaml.MapSlice{{Key: "version", Value: 1}, {Key: "repeats", Value: DefaultRepeats},
			{Key: "tests", Value: []any{fieldsOf(name, test)}}}, yaml.IndentSequence(true))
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
	var addition any = []any{fieldsOf(name, test)}
	if tests.Kind == textfile.Map {
		addition = yaml.MapSlice{{Key: name, Value: fieldsOf(name, test)[1:]}}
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
	for _, field := range fieldsOf("", test.Without(append(test.Only(spec.Judging).Options(), spec.Repeat.Option)...))[2:] {
		words = append(words, fmt.Sprintf("%s=%v", field.Key, field.Value))
	}
	if name := strings.Join(words, " "); len(name) <= 60 {
		return name
	}
	return test.Name()
}

func fieldsOf(name string, test spec.Spec) yaml.MapSlice {
	fields := yaml.MapSlice{{Key: "name", Value: name}, {Key: "test", Value: test.Name()}}
	for _, option := range test.Options() {
		if !option.Positional {
			fields = append(fields, yaml.MapItem{Key: option.Key(), Value: scalar(Spelling(option, test))})
		}
	}
	return fields
}

// Spelling is option.Text, but with a doubling list of sizes as the range that gives it.
func Spelling(option *spec.Option, test spec.Spec) string {
	if sizes := spec.Size.Of(test); option == spec.Size.Option && len(sizes) > 2 {
		short := spec.FormatBytes(sizes[0]) + ":" + spec.FormatBytes(sizes[len(sizes)-1])
		if again, err := test.Parse(option.Name, short); err == nil && slices.Equal(again.Sizes(), sizes) {
			return short
		}
	}
	return option.Text(test)
}

// scalar keeps numbers and switches from being quoted.
func scalar(text string) any {
	if number, err := strconv.Atoi(text); err == nil && strconv.Itoa(number) == text {
		return number
	}
	if text == "true" || text == "false" {
		return text == "true"
	}
	return text
}

// inserted puts addition after the last test, indented like the first.
func inserted(text []byte, root *textfile.Node, addition any) []byte {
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
	rendered, err := yaml.Marshal(addition)
	if first < 0 || err != nil {
		return nil
	}
	indent := block[first][:len(block[first])-len(strings.TrimLeft(block[first], " "))]
	added := indent + strings.ReplaceAll(strings.TrimRight(string(rendered), "\n"), "\n", "\n"+indent)
	return []byte(strings.Join(slices.Insert(lines, end, added), "\n") + "\n")
}

func (s *Suite) rewritten(addition any, asJSON bool) ([]byte, error) {
	root, _ := plain(s.root).(yaml.MapSlice)
	tests := &root[slices.Index(s.root.Children, s.root.Get("tests"))].Value
	switch addition := addition.(type) {
	case yaml.MapSlice:
		present, _ := (*tests).(yaml.MapSlice)
		*tests = slices.Concat(present, addition)
	case []any:
		present, isList := (*tests).([]any)
		if !isList {
			present = []any{*tests}
		}
		*tests = slices.Concat(present, addition)
	}
	return encode(root, asJSON)
}

// Rendered is the suite as YAML or JSON, without its comments.
func (s *Suite) Rendered(asJSON bool) ([]byte, error) { return encode(plain(s.root), asJSON) }

func encode(value any, asJSON bool) ([]byte, error) {
	if !asJSON {
		return yaml.MarshalWithOptions(value, yaml.IndentSequence(true))
	}
	compact, err := yaml.MarshalWithOptions(value, yaml.JSON())
	if err != nil {
		return nil, err
	}
	var indented bytes.Buffer
	err = json.Indent(&indented, compact, "", "  ")
	return indented.Bytes(), err
}

func plain(node *textfile.Node) any {
	switch node.Kind {
	case textfile.Map:
		fields := yaml.MapSlice{}
		for _, child := range node.Children {
			fields = append(fields, yaml.MapItem{Key: child.Key, Value: plain(child)})
		}
		return fields
	case textfile.List:
		items := []any{}
		for _, child := range node.Children {
			items = append(items, plain(child))
		}
		return items
	case textfile.Scalar:
		return scalar(node.Text)
	default:
		return nil
	}
}
