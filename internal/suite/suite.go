// Package suite is the one loader of files that hold tests, and the coordinator of a run of them. A
// file may mix pair, storage and fabric tests, or be a Keysight plan; docs/suites.md describes it.
// The package also keeps the user's library of such files, edits them, and turns a saved run back
// into tests. The traffic itself is left to the Runners that the caller gives it.
package suite

import (
	"strings"

	"stride/internal/fabric/flowlist"
	fabricplan "stride/internal/fabric/plan"
	"stride/internal/spec"
	"stride/internal/textfile"
	"stride/internal/textfile/tree"
)

// defaultRepeats is how often a suite measures each point, unless it says otherwise.
const defaultRepeats = 5

// formatVersion is the newest version of the file that this release reads.
const formatVersion = "1"

// Suite is a parsed file.
type Suite struct {
	// Name is what the file calls itself, if anything.
	Name        string
	Description string
	// SideBySide is the option of a matrix whose values are to be compared with each other, or nil.
	SideBySide *spec.Option
	// Warnings name the values that may not mean what their writer did.
	Warnings []string

	root  *tree.Node
	first First
	parts parts
	lists flowlist.Files
	// The fabric's part is read anew for each set of flags, which may complete its tests.
	pair, storage section
}

// section is the tests of one kind, and what they share.
type section struct {
	shared  layer
	entries []entry
}

// layer is a set of options, and of options to vary: the whole suite's, or one test's.
type layer struct {
	kind    kind
	options spec.Spec
	matrix  []tree.Axis
	// nodes tells where each option was written.
	nodes map[*spec.Option]*tree.Node
}

// entry is a test as written, before its matrix is expanded.
type entry struct {
	layer
	name string
	node *tree.Node
}

// Parse reads a suite as textfile.Read returns it, and finds every mistake that needs no device.
// Errors call it name.
func Parse(name string, text []byte) (*Suite, error) { return parse(name, text, false) }

func parse(name string, text []byte, saved bool) (*Suite, error) {
	s, err := read(name, text, saved, unknownKind)
	if err != nil {
		return nil, err
	}
	if _, err := s.Expand(spec.Spec{}); err != nil {
		return nil, err
	}
	return s, nil
}

// read leaves the tests unexpanded. A test that names no kind is of the presumed one, if that is known.
func read(name string, text []byte, saved bool, presumed kind) (*Suite, error) {
	root, err := tree.Parse(name, text, textfile.Suite)
	if err != nil {
		return nil, err
	}
	// A saved suite's ambiguous lists only warn, since stride may have written them.
	likely, possible := root.Ambiguities()
	if likely != nil && !saved {
		return nil, likely[0]
	}
	s := &Suite{root: root, lists: flowlist.Files{}}
	for _, ambiguity := range append(likely, possible...) {
		s.Warnings = append(s.Warnings, ambiguity.Error())
	}
	if fabricplan.IsKeysight(root) {
		s.parts = parts{fabricKind: root}
		return s, nil
	}
	if root.Kind != tree.Map && root.Kind != tree.Null {
		return nil, root.Errorf(
			`this is not a suite or a plan, which has "tests:" or Keysight's "hosts:" and "test_profiles:"`,
		)
	}
	if err := root.CheckVersion(formatVersion); err != nil {
		return nil, err
	}
	s.parts = split(root, presumed)
	if s.pair, err = readSection(pairKind, s.parts[pairKind], "side_by_side", "first"); err != nil {
		return nil, err
	}
	if s.storage, err = readSection(storageKind, s.parts[storageKind]); err != nil {
		return nil, err
	}
	return s, s.readHeading()
}

// readHeading reads the keys of the top level that are no options.
func (s *Suite) readHeading() (err error) {
	for key, text := range map[string]*string{"name": &s.Name, "description": &s.Description} {
		if node := s.root.Get(key); node != nil && node.Kind != tree.Null {
			if *text, err = node.Value(); err != nil {
				return err
			}
		}
	}
	if node := s.root.Get("side_by_side"); node != nil {
		if s.SideBySide, err = spec.Lookup(node.Text); err != nil {
			return node.Errorf("%v", err)
		}
	}
	s.first, err = readFirst(s.root.Get("first"))
	return err
}

// readSection reads a file's part of one kind, which may be nil, and may have other keys at its top.
func readSection(k kind, root *tree.Node, others ...string) (section, error) {
	s := section{shared: layer{kind: k}}
	if root == nil {
		return s, nil
	}
	fields, err := s.shared.read(root, append(others, "version", "name", "description", "defaults", "tests")...)
	if err != nil {
		return s, err
	}
	if _, err := s.shared.read(fields["defaults"]); err != nil {
		return s, err
	}
	if fields["tests"] == nil {
		return s, root.Errorf(`a suite needs "tests:", with a line under it such as "- test: write bw"`)
	}
	return s, s.readTests(fields["tests"])
}

// readTests takes a list of tests, or a map from their names.
func (s *section) readTests(tests *tree.Node) error {
	if len(tests.Children) > maxTests {
		return tests.Children[maxTests].Errorf("the suite grows past the limit of %d tests here", maxTests)
	}
	for name, node := range tests.Named() {
		e := entry{layer: layer{kind: s.shared.kind}, name: name, node: node}
		if err := e.read(); err != nil {
			return err
		}
		s.entries = append(s.entries, e)
	}
	if s.entries == nil {
		return tests.Errorf(`the list is empty; add a line such as "- test: write bw"`)
	}
	return nil
}

func (e *entry) read() error {
	if e.node.Kind == tree.Scalar {
		if e.kind == storageKind {
			return nil // the word says no more than that
		}
		return e.readKind(e.node)
	}
	fields, err := e.layer.read(e.node, "name")
	if err != nil {
		return err
	}
	if name := fields["name"]; name != nil {
		e.name, err = name.Value()
	}
	return err
}

// read adds a map's options, test, repeats, limits and matrix to l, and returns its other fields.
func (l *layer) read(node *tree.Node, others ...string) (map[string]*tree.Node, error) {
	options, fields, err := node.Options(l.kind.options(), append(others, "test", "repeats", "limits", "matrix")...)
	if err != nil {
		return nil, err
	}
	if err := l.add(options, node); err != nil {
		return nil, err
	}
	if kind := fields["test"]; kind != nil {
		if err := l.readKind(kind); err != nil {
			return nil, err
		}
	}
	if repeats := fields["repeats"]; repeats != nil {
		if err := l.set(spec.Repeat.Option, repeats); err != nil {
			return nil, err
		}
	}
	if err := l.readLimits(fields["limits"]); err != nil {
		return nil, err
	}
	return fields, l.readMatrix(fields["matrix"])
}

func (l *layer) add(options spec.Spec, parent *tree.Node) error {
	for _, option := range options.Options() {
		if err := l.claim(option, parent.Get(option.Key())); err != nil {
			return err
		}
	}
	l.options = l.options.Overlay(options)
	return nil
}

func (l *layer) set(option *spec.Option, node *tree.Node) (err error) {
	if err := l.claim(option, node); err != nil {
		return err
	}
	l.options, err = node.SetOption(l.options, option)
	return err
}

// claim notes where an option stands, and refuses a second place.
func (l *layer) claim(option *spec.Option, node *tree.Node) error {
	if first := l.nodes[option]; first != nil {
		if first.Line > node.Line {
			first, node = node, first
		}
		return node.Errorf("%s is already given on line %d", option.Key(), first.Line)
	}
	if l.nodes == nil {
		l.nodes = map[*spec.Option]*tree.Node{}
	}
	l.nodes[option] = node
	return nil
}

// readKind reads "write bw", also as write_bw or ib_write_bw.
func (l *layer) readKind(node *tree.Node) error {
	const longest = 100
	kind := strings.TrimPrefix(strings.ToLower(node.Text[:min(len(node.Text), longest)]), "ib_")
	words := strings.Fields(strings.NewReplacer("_", " ", "-", " ").Replace(kind))
	if len(words) != 2 || len(node.Text) > longest {
		return node.Errorf(
			`%.40q is not a verb and a measure, such as "write bw" or "send lat"; options get keys of their own`,
			node.Text,
		)
	}
	for i, option := range []*spec.Option{spec.Verb.Option, spec.Measure.Option} {
		word := *node
		word.Text = words[i]
		if err := l.set(option, &word); err != nil {
			return err
		}
	}
	return nil
}

func (l *layer) readLimits(node *tree.Node) error {
	if node == nil {
		return nil
	}
	var valid []string
	for _, option := range l.kind.options() {
		if option.Scope == spec.Judging {
			valid = append(valid, option.Key())
		}
	}
	if _, err := node.Fields(valid...); err != nil {
		return err
	}
	limits, _, err := node.Options(l.kind.options())
	if err != nil {
		return err
	}
	return l.add(limits, node)
}

func (l *layer) readMatrix(node *tree.Node) error {
	if node == nil {
		return nil
	}
	options := map[string]*spec.Option{}
	for _, option := range l.kind.options() {
		options[option.Key()] = option
	}
	axes, err := node.Matrix(options, maxTests)
	for i := 0; err == nil && i < len(axes); i++ {
		err = l.claim(axes[i].Option, axes[i].Node)
	}
	l.matrix = append(l.matrix, axes...)
	return err
}
