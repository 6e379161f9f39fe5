// Package tree reads YAML and JSON as values that know their file and line, so that a mistake found
// at any later time can be blamed on its place. It forgives the ways in which people spell keys.
package tree

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"stride/internal/spec"
	"stride/internal/textfile"
)

// Kind says what a Node holds.
type Kind int

// The kinds.
const (
	Null Kind = iota
	Scalar
	List
	Map
)

func (k Kind) String() string {
	return [...]string{"nothing", "a single value", "a list", "keys with values"}[k]
}

// Node is a value in a YAML or JSON file, and where it stands.
type Node struct {
	File string
	Line int
	// Key is the key that the value, or the list that holds it, stands under, as it was written.
	Key  string
	Kind Kind
	// Text is a scalar as it was written, less any quotes: 010 and "1e6" are left to the reader.
	Text string
	// Children are a list's items or a map's values, in the file's order.
	Children []*Node

	isString bool
	// optionBytes is shared by the nodes of a file, and counts towards maxOptionBytes.
	optionBytes *int
}

// Errorf blames the node: "file:line: key: message".
func (n *Node) Errorf(format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	if n == nil {
		return err // the value came from no file
	}
	if n.Key != "" {
		err = fmt.Errorf("%.60s: %w", strings.Join(strings.Fields(n.Key), " "), err)
	}
	return &textfile.Error{File: n.File, Line: n.Line, Err: err}
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// SameKey reports whether two keys differ only in letter case, dashes, underscores and spaces.
func SameKey(a, b string) bool { return foldKey(a) == foldKey(b) }

func foldKey(key string) string { return separators.Replace(strings.ToLower(key)) }

// Get finds a map's value by SameKey. It is nil if there is none, or if n is nil.
func (n *Node) Get(key string) *Node {
	if n == nil || n.Kind != Map {
		return nil
	}
	key = foldKey(key)
	for _, child := range n.Children {
		if foldKey(child.Key) == key {
			return child
		}
	}
	return nil
}

// entries returns a map's values, whatever their keys. A nil or empty node has none.
func (n *Node) entries() ([]*Node, error) {
	if n == nil {
		return nil, nil
	}
	if n.Kind != Map && n.Kind != Null {
		return nil, n.Errorf("expected %v, found %v", Map, n.Kind)
	}
	return n.Children, nil
}

// Fields returns a map's values under the given spelling of their keys. It refuses any other key,
// naming the nearest, and a key that is given in two spellings.
func (n *Node) Fields(valid ...string) (map[string]*Node, error) {
	entries, err := n.entries()
	if err != nil {
		return nil, err
	}
	fields := map[string]*Node{}
	folded := make([]string, len(valid))
	for i, name := range valid {
		folded[i] = foldKey(name)
	}
	for _, entry := range entries {
		i := slices.Index(folded, foldKey(entry.Key))
		if i < 0 {
			return nil, entry.Unknown(valid)
		}
		if first := fields[valid[i]]; first != nil {
			return nil, entry.Errorf("already given on line %d", first.Line)
		}
		fields[valid[i]] = entry
	}
	return fields, nil
}

// Unknown is the error for a key that is none of the valid ones. It suggests one within an edit in three letters.
func (n *Node) Unknown(valid []string) error {
	ofFabricTest := slices.Contains(valid, spec.Pattern.Name)
	if refusal := spec.NotOnFabrics(n.Key); refusal != nil && ofFabricTest {
		return n.Errorf("%v", refusal)
	}
	const longest, mostListed = 64, 12
	key := n.Key[:min(len(n.Key), longest)]
	nearest := spec.Nearest(key, valid)
	edits := levenshtein.ComputeDistance(foldKey(key), foldKey(nearest))
	switch {
	case edits <= (len(key)+1)/3:
		return n.Errorf("unknown key; the nearest is %q", nearest)
	case len(valid) <= mostListed:
		return n.Errorf("unknown key; use one of %s", strings.Join(valid, ", "))
	}
	return n.Errorf("unknown key; an option's key is the name of its flag")
}

// Items returns a list's items. Any other value is a list of one, and a nil or empty node of none.
func (n *Node) Items() []*Node {
	switch {
	case n == nil || n.Kind == Null:
		return nil
	case n.Kind == List:
		return n.Children
	}
	return []*Node{n}
}

// Value returns a scalar's text, trimmed.
func (n *Node) Value() (string, error) {
	if n.Kind != Scalar {
		return "", n.Errorf("expected %v, found %v", Scalar, n.Kind)
	}
	return strings.TrimSpace(n.Text), nil
}

// IsString reports whether YAML takes a scalar for text, as it does any that is quoted.
func (n *Node) IsString() bool { return n.isString }

// AppendJSON appends the node as JSON, with keys in their order and numbers with all their digits.
func (n *Node) AppendJSON(to []byte) []byte {
	quote := func(text string) {
		quoted, _ := json.Marshal(text) // a string always encodes
		to = append(to, quoted...)
	}
	switch {
	case n.Kind == Null:
		return append(to, "null"...)
	case n.Kind == Scalar && !n.isString && json.Valid([]byte(n.Text)):
		return append(to, n.Text...)
	case n.Kind == Scalar:
		quote(n.Text)
		return to
	}
	brackets := map[Kind]string{List: "[]", Map: "{}"}[n.Kind]
	to = append(to, brackets[0])
	for i, child := range n.Children {
		if i > 0 {
			to = append(to, ',')
		}
		if n.Kind == Map {
			quote(child.Key)
			to = append(to, ':')
		}
		to = child.AppendJSON(to)
	}
	return append(to, brackets[1])
}
