package suite

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"stride/internal/fabric/hostlist"
	fabricplan "stride/internal/fabric/plan"
	"stride/internal/spec"
	"stride/internal/textfile"
	"stride/internal/textfile/tree"
)

// Addition is a test of any kind, to be written into a suite.
type Addition struct {
	// Name is made up from the options if it is empty.
	Name string
	Spec spec.Spec
	// Jobs takes the place of Spec in a fabric test.
	Jobs []fabricplan.Job
}

// Edited returns the file's text without the test called removed, unless that is empty, and with the
// additions in its place, or else at the end. It also returns their names. Block YAML keeps its
// comments and layout; anything else is written anew.
func (f File) Edited(removed string, additions ...Addition) (text []byte, names []string, err error) {
	root, err := f.editable()
	if err != nil {
		return nil, nil, err
	}
	tests := root.Get("tests")
	listed := testNames(tests)
	// The additions take the place of the tests from one index up to another.
	from := len(listed)
	to := len(listed)
	if removed != "" {
		if from, err = f.findTest(listed, removed); err != nil {
			return nil, nil, err
		}
		to = from + 1
	}
	if len(listed) == 1 && removed != "" && additions == nil {
		return nil, nil, fmt.Errorf("%.60q is the only test; stride suite rm %s deletes the suite", removed, f.Name)
	}
	taken := map[string]bool{}
	for _, name := range slices.Delete(listed, from, to) {
		taken[name] = true
	}
	added := &yaml.Node{Kind: yaml.SequenceNode}
	if tests.Kind == tree.Map {
		added.Kind = yaml.MappingNode
	}
	for _, addition := range additions {
		name, err := addition.appendTo(added, taken)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", f.Name, err)
		}
		names = append(names, name)
	}

	wanted := withTests(root, from, to, added)
	text = spliced(f.Text, root, from, to, added)
	if !says(text, wanted) {
		if text, err = encode(wanted, filepath.Ext(f.Path) == ".json"); err != nil {
			return nil, nil, err
		}
	}
	f.Text = text
	_, err = f.Parse()
	return text, names, err
}

// editable is the tree of a sound suite, or of a new one.
func (f File) editable() (*tree.Node, error) {
	if f.Text == nil {
		empty := fmt.Sprintf("version: %s\nrepeats: %d\ntests: []\n", formatVersion, defaultRepeats)
		return tree.Parse(f.Name, []byte(empty), textfile.Suite)
	}
	s, err := f.Parse()
	if err != nil {
		return nil, err
	}
	if fabricplan.IsKeysight(s.root) {
		return nil, fmt.Errorf(
			"%s is a Keysight plan, which holds only tests of its own; save to another suite",
			f.Name,
		)
	}
	return s.root, nil
}

// testNames gives each test's name, or else what it says it is, such as "write bw" or "incast".
func testNames(tests *tree.Node) (names []string) {
	for key, node := range tests.Named() {
		name := cmp.Or(node.Get("name"), &tree.Node{Text: key}).Text
		kind := cmp.Or(node.Get("pattern"), node.Get("test"), node).Text
		names = append(names, strings.TrimSpace(cmp.Or(name, kind)))
	}
	return names
}

func (f File) findTest(names []string, name string) (int, error) {
	place := slices.Index(names, name)
	switch {
	case names == nil:
		return 0, fmt.Errorf("%w is called %q; stride suite list names them", errNoSuite, f.Name)
	case place < 0:
		return 0, fmt.Errorf("%s has no test named %.60q; the nearest is %q", f.Name, name, spec.Nearest(name, names))
	case slices.Contains(names[place+1:], name):
		return 0, fmt.Errorf("%s has several tests named %.60q; tell them apart with stride suite edit", f.Name, name)
	}
	return place, nil
}

// appendTo adds the test to a list or a map of tests, under a name that is not taken.
func (a Addition) appendTo(tests *yaml.Node, taken map[string]bool) (name string, err error) {
	if a.Jobs == nil {
		if err := kindOfSpec(a.Spec).validate(a.Spec); err != nil {
			return "", err
		}
	}
	if taken[a.Name] && a.Name != "" {
		return "", fmt.Errorf("it already has a test named %q; give another --name, or --replace", a.Name)
	}
	name = cmp.Or(a.Name, a.describe())
	for n := 2; taken[name]; n++ {
		name = fmt.Sprintf("%s #%d", a.describe(), n)
	}
	taken[name] = true
	if tests.Kind == yaml.MappingNode {
		tests.Content = append(tests.Content, scalar(name), mapOf(a.fields()...))
	} else {
		fields := append([]*yaml.Node{scalar("name"), scalar(name)}, a.fields()...)
		tests.Content = append(tests.Content, mapOf(fields...))
	}
	return name, nil
}

// describe names a test after its options, such as "write bw size=64K qps=4".
func (a Addition) describe() string {
	const longest = 60
	test := a.Spec
	if a.Jobs != nil {
		test = a.Jobs[0].Spec
	}
	title := kindOfSpec(test).title(test)
	if a.Jobs != nil && a.Jobs[0].List != nil && a.Jobs[0].List.Path != "" {
		title = NameOf(a.Jobs[0].List.Path)
	}
	words := []string{title}
	told := []*spec.Option{spec.Repeat.Option, spec.Pattern.Option, spec.StorageWrite.Option, spec.Random.Option}
	for _, option := range test.WithoutSweeps().Without(told...).Options() {
		if !option.Positional && option.Scope != spec.Judging {
			words = append(words, keyOf(option)+"="+spelling(option, test))
		}
	}
	if name := strings.Join(words, " "); len(name) <= longest {
		return name
	}
	return title
}

// fields gives keys and values in turn.
func (a Addition) fields() []*yaml.Node {
	switch {
	case len(a.Jobs) == 1:
		return jobFields(a.Jobs[0])
	case a.Jobs != nil:
		jobs := &yaml.Node{Kind: yaml.SequenceNode}
		for _, job := range a.Jobs {
			jobs.Content = append(jobs.Content, mapOf(jobFields(job)...))
		}
		return []*yaml.Node{scalar("jobs"), jobs}
	case kindOfSpec(a.Spec) == storageKind:
		head := []*yaml.Node{scalar("test"), scalar(storageTest), scalar(spec.Dir.Key()), scalar(spec.Dir.Text(a.Spec))}
		return append(head, optionFields(a.Spec)...)
	}
	return append([]*yaml.Node{scalar("test"), scalar(a.Spec.Name())}, optionFields(a.Spec)...)
}

func jobFields(job fabricplan.Job) []*yaml.Node {
	fields := []*yaml.Node{scalar(spec.Pattern.Key()), scalar(spec.Pattern.Of(job.Spec))}
	if job.List != nil {
		flows := job.List.Reference()
		if flows == "" {
			flows = job.List.CSV()
		}
		fields = []*yaml.Node{scalar(fabricplan.FlowsKey), scalar(flows)}
	}
	if job.Hosts != nil {
		fields = append(fields, scalar(fabricplan.HostsKey), scalar(hostlist.InOrder(job.Hosts)))
	}
	return append(fields, optionFields(job.Spec.Without(spec.Pattern.Option))...)
}

func optionFields(test spec.Spec) (fields []*yaml.Node) {
	for _, option := range test.Options() {
		if !option.Positional {
			fields = append(fields, scalar(keyOf(option)), scalar(spelling(option, test)))
		}
	}
	return fields
}

func keyOf(option *spec.Option) string { return strings.ReplaceAll(fabricplan.Name(option), "-", "_") }

// spelling is option.Text, but with a doubling list of sizes as the range that gives it, and with
// spaces in a list that could be taken for one number.
func spelling(option *spec.Option, test spec.Spec) string {
	text := option.Text(test)
	if option == spec.PatternSize.Option || option == spec.Size.Option {
		if sizes := strings.Split(text, ","); len(sizes) > 2 {
			short := sizes[0] + ":" + sizes[len(sizes)-1]
			if again, err := test.Parse(option.Name, short); err == nil && option.Text(again) == text {
				return short
			}
		}
		option = spec.Size.Option // as the file calls it
	}
	if option.Ambiguity(text) != nil {
		return strings.ReplaceAll(text, ",", ", ")
	}
	return text
}

// withTests is the file with added in place of the tests from one place up to another.
func withTests(root *tree.Node, from, to int, added *yaml.Node) *yaml.Node {
	whole := plain(root)
	tests := whole.Content[2*slices.Index(root.Children, root.Get("tests"))+1]
	if tests.Kind == yaml.ScalarNode {
		*tests = yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{scalar(tests.Value)}}
	}
	if tests.Kind == yaml.MappingNode {
		from *= 2
		to *= 2
	}
	tests.Content = slices.Replace(tests.Content, from, to, added.Content...)
	return whole
}

// says reports whether a text means the same as a tree. That shows whether an edit suits the file's style.
func says(text []byte, wanted *yaml.Node) bool {
	root, err := tree.Parse("", text, textfile.Suite)
	if err != nil {
		return false
	}
	got, gotErr := encode(plain(root), false)
	want, wantErr := encode(wanted, false)
	return errors.Join(gotErr, wantErr) == nil && bytes.Equal(got, want)
}

// spliced is withTests done to the lines of block YAML. What is added is indented like the first test.
func spliced(text []byte, root *tree.Node, from, to int, added *yaml.Node) []byte {
	lines := strings.Split(strings.TrimRight(string(text), "\n"), "\n")
	tests := root.Get("tests")
	if len(tests.Children) == 0 {
		return nil
	}
	lineOf := func(node *tree.Node) int { return min(len(lines)-1, max(0, node.Line-1)) }
	end := len(lines)
	if next := slices.Index(root.Children, tests) + 1; to < len(tests.Children) {
		end = lineOf(tests.Children[to])
	} else if next < len(root.Children) {
		end = lineOf(root.Children[next])
	}
	// Comments between two tests are taken to be about the second.
	for end > 0 && !isContent(lines[end-1]) {
		end--
	}
	start := end
	if from < to {
		start = min(end, lineOf(tests.Children[from]))
	}

	block := lines[min(tests.Line, len(lines)):]
	first := slices.IndexFunc(block, isContent)
	rendered, err := encode(added, false)
	if first < 0 || err != nil {
		return nil
	}
	indent := strings.TrimSuffix(block[first], strings.TrimLeft(block[first], " "))
	var inserted []string
	if added.Content != nil {
		for line := range strings.Lines(string(rendered)) {
			inserted = append(inserted, indent+strings.TrimSuffix(line, "\n"))
		}
	}
	return []byte(strings.Join(slices.Replace(lines, start, end, inserted...), "\n") + "\n")
}

func isContent(line string) bool {
	line = strings.TrimSpace(line)
	return line != "" && line != "..." && line[0] != '#'
}

// mapOf takes keys and values in turn.
func mapOf(fields ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Content: fields}
}

// scalar keeps numbers and switches from being quoted.
func scalar(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	number, err := strconv.Atoi(text)
	isNumber := err == nil && strconv.Itoa(number) == text
	if !isNumber && text != "true" && text != "false" {
		node.Tag = "!!str"
	}
	return node
}
