package suite

import (
	"cmp"
	"slices"
	"strings"

	fabricplan "stride/internal/fabric/plan"
	"stride/internal/gds"
	"stride/internal/spec"
	"stride/internal/textfile/tree"
)

// kind is a kind of test. Each has its own options, so a file is split by kind before they are read.
type kind int

const (
	unknownKind kind = iota
	pairKind
	storageKind
	fabricKind
)

// The values of "test" that are no verb and measure.
const (
	storageTest = "gds bench"
	fabricTest  = "fabric run"
)

func (k kind) options() []*spec.Option {
	switch k {
	case storageKind:
		return gds.Options
	case fabricKind:
		return fabricplan.TestOptions
	}
	return spec.Options()
}

// takes reports whether a key that all tests share means something to this kind.
func (k kind) takes(key string) bool {
	own := map[kind][]string{pairKind: {"first", "side_by_side"}, fabricKind: {"hosts", "flows"}}[k]
	for _, option := range k.options() {
		own = append(own, fabricplan.Name(option))
	}
	return slices.ContainsFunc(own, func(name string) bool { return tree.SameKey(name, key) })
}

// applicable keeps the options that make sense in a pair or storage test, and notes all such in reached.
func (k kind) applicable(options, test spec.Spec, reached map[*spec.Option]bool) spec.Spec {
	var kept []*spec.Option
	for _, option := range k.options() {
		if k == storageKind || option.AppliesTo(test) {
			reached[option] = true
			kept = append(kept, option)
		}
	}
	return options.Keeping(kept...)
}

// validate finds what is wrong with a pair or storage test, whatever it runs on.
func (k kind) validate(test spec.Spec) error {
	switch {
	case spec.Duration.Of(test) == spec.Forever:
		return spec.Duration.Errorf("a suite's tests must end; give a time")
	case k == pairKind:
		return test.Validate()
	}
	return gds.NewJob("", test).Validate()
}

// title names a test that was given no name.
func (k kind) title(test spec.Spec) string {
	switch k {
	case storageKind:
		return gds.NewJob("", test).Title()
	case fabricKind:
		return spec.Pattern.Of(test)
	}
	return test.Name()
}

// kindOfSpec tells a test's kind from its options.
func kindOfSpec(test spec.Spec) kind {
	switch {
	case spec.Pattern.In(test):
		return fabricKind
	case spec.Dir.In(test):
		return storageKind
	}
	return pairKind
}

// kindOfName reads "write bw", "gds bench" or a pattern.
func kindOfName(node *tree.Node) kind {
	const longest = 100
	name := node.Text[:min(len(node.Text), longest)]
	isName := func(known string) bool { return tree.SameKey(known, name) }
	startsName := func(verb string) bool {
		return strings.HasPrefix(strings.TrimPrefix(strings.ToLower(name), "ib_"), verb)
	}
	switch {
	case isName(storageTest):
		return storageKind
	case isName(fabricTest) || slices.ContainsFunc(spec.Pattern.Choices, isName):
		return fabricKind
	case slices.ContainsFunc(spec.Verb.Choices, startsName):
		return pairKind
	}
	return unknownKind
}

// tellingKeys are the keys that only one kind of test has, and that it needs.
var tellingKeys = []struct {
	key  string
	kind kind
}{
	{"verb", pairKind}, {"measure", pairKind},
	{"pattern", fabricKind}, {"jobs", fabricKind}, {"flows", fabricKind},
	{"dir", storageKind},
}

// kindOf tells the kind that a test, or the options that all tests share, name.
func kindOf(node *tree.Node) kind {
	if node != nil && node.Kind == tree.Scalar {
		return kindOfName(node)
	}
	if test := node.Get("test"); test != nil {
		return cmp.Or(kindOfName(test), pairKind) // whose reader says what is wrong with the word
	}
	matrix := node.Get("matrix")
	for _, telling := range tellingKeys {
		if node.Get(telling.key) != nil || matrix.Get(telling.key) != nil {
			return telling.kind
		}
	}
	return unknownKind
}

// parts holds, for each kind that a file has tests of, the file as it would be with only those.
type parts map[kind]*tree.Node

// split gives a test that names no kind the one that the top level names, or else presumed, or else
// that of the first test to name one.
func split(root *tree.Node, presumed kind) parts {
	tests := root.Get("tests")
	fallbacks := []kind{kindOf(root.Get("defaults")), kindOf(root), presumed}
	var nodes []*tree.Node
	var kinds []kind
	for _, node := range tests.Named() {
		nodes = append(nodes, node)
		kinds = append(kinds, kindOf(node))
	}
	fallbacks = slices.Concat(fallbacks, kinds, []kind{pairKind})
	fallback := cmp.Or(fallbacks...)
	if nodes == nil {
		return parts{fallback: root} // whose reader says what is missing
	}

	lists := map[kind]*tree.Node{}
	for i, node := range nodes {
		k := kinds[i]
		if k == unknownKind {
			k = fallback
		}
		if lists[k] == nil {
			lists[k] = withChildren(tests, nil)
			if tests.Kind == tree.Scalar {
				lists[k].Kind = tree.List
			}
		}
		lists[k].Children = append(lists[k].Children, k.restated(node))
	}
	// Every kind is listed first, since what one keeps of the top level depends on the others.
	all := parts{}
	for k := range lists {
		all[k] = nil
	}
	for k, list := range lists {
		part := all.shared(k, root)
		part.Children[slices.Index(part.Children, tests)] = list
		all[k] = part
	}
	return all
}

func withChildren(node *tree.Node, children []*tree.Node) *tree.Node {
	changed := *node
	changed.Children = children
	return &changed
}

// restated is a test without the word that only told its kind. "test: incast" becomes its pattern.
func (k kind) restated(node *tree.Node) *tree.Node {
	test := node.Get("test")
	if k == pairKind || test == nil {
		return node
	}
	children := slices.DeleteFunc(slices.Clone(node.Children), func(child *tree.Node) bool { return child == test })
	if k == fabricKind && !tree.SameKey(test.Text, fabricTest) {
		pattern := *test
		pattern.Key = spec.Pattern.Key()
		children = append(children, &pattern)
	}
	return withChildren(node, children)
}

// shared leaves out of the top level what is meant for the file's other kinds of test. A key that
// none of them takes stays, to be refused.
func (p parts) shared(k kind, node *tree.Node) *tree.Node {
	// Past this many, some key is unknown, and the reader finds it sooner than this would.
	const mostKeys = 512
	if node.Kind != tree.Map {
		return node
	}
	if len(node.Children) > mostKeys {
		return withChildren(node, slices.Clone(node.Children))
	}
	var children []*tree.Node
	for _, child := range node.Children {
		holdsOptions := slices.ContainsFunc([]string{"defaults", "limits", "matrix"}, func(key string) bool {
			return tree.SameKey(key, child.Key)
		})
		switch {
		case holdsOptions:
			children = append(children, p.shared(k, child))
		case tree.SameKey(child.Key, "test") && kindOf(node) != k:
			// It names the tests of another kind.
		case k.takes(child.Key) || !p.othersTake(k, child.Key):
			children = append(children, child)
		}
	}
	return k.restated(withChildren(node, children))
}

func (p parts) othersTake(k kind, key string) bool {
	for other := range p {
		if other != k && other.takes(key) {
			return true
		}
	}
	return false
}
