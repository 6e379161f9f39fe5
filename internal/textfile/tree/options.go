package tree

import (
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"

	"stride/internal/spec"
)

// What suites and fabric plans have in common: a version, tests, options and matrices of them.

// CheckVersion refuses a file whose "version" is not the given one. It may have none.
func (n *Node) CheckVersion(known string) error {
	if version := n.Get("version"); version != nil && strings.TrimSuffix(version.Text, ".0") != known {
		return version.Errorf("this stride reads version %s, not %.20q; upgrade it", known, version.Text)
	}
	return nil
}

// Named yields a list's items, which have no name, or a map's values with their keys.
func (n *Node) Named() iter.Seq2[string, *Node] {
	return func(yield func(string, *Node) bool) {
		items := n.Items()
		named := n != nil && n.Kind == Map
		if named {
			items = n.Children
		}
		for _, item := range items {
			name := ""
			if named {
				name = strings.TrimSpace(item.Key)
			}
			if !yield(name, item) {
				return
			}
		}
	}
}

// SetOption returns s with an option set from the node. A list reads as it would with commas.
func (n *Node) SetOption(s spec.Spec, option *spec.Option) (spec.Spec, error) {
	var words []string
	for _, item := range n.Items() {
		word, err := item.Value()
		if err != nil {
			return s, err
		}
		words = append(words, word)
	}
	if len(words) == 0 {
		return s, n.Errorf("needs a value")
	}
	s, err := s.ParseSweep(option.Name, strings.Join(words, ","))
	if mistake, ok := errors.AsType[*spec.Error](err); ok {
		return s, n.Errorf("%s", mistake.Reason)
	}
	*n.optionBytes += len(option.Text(s))
	if *n.optionBytes > maxOptionBytes {
		return s, n.Errorf(
			"with their ranges spelled out, the options pass the limit of %d MiB here",
			maxOptionBytes>>20,
		)
	}
	return s, err
}

// Ambiguities finds the lists under n that may be one number, such as "size: 65,536". The likely ones
// are nearly certain to be mistakes.
func (n *Node) Ambiguities() (likely, possible []error) {
	options := slices.Concat(spec.Options(), spec.FabricOptions(), spec.StorageOptions())
	var visit func(*Node)
	visit = func(n *Node) {
		for _, child := range n.Children {
			visit(child)
		}
		if !strings.Contains(n.Text, ",") {
			return
		}
		key := foldKey(n.Key)
		for _, option := range options {
			if key != foldKey(option.Key()) {
				continue
			}
			switch ambiguity := option.Ambiguity(n.Text); {
			case ambiguity == nil:
			case ambiguity.Likely:
				likely = append(likely, n.Errorf("%w", ambiguity))
			default:
				possible = append(possible, n.Errorf("%w", ambiguity))
			}
		}
	}
	visit(n)
	return likely, possible
}

// Options reads a map whose keys are among options, or else among others, which it returns as Fields does.
func (n *Node) Options(among []*spec.Option, others ...string) (spec.Spec, map[string]*Node, error) {
	valid := slices.Clone(others)
	for _, option := range among {
		valid = append(valid, option.Key())
	}
	var options spec.Spec
	fields, err := n.Fields(valid...)
	if err != nil {
		return options, nil, err
	}
	for _, option := range among {
		if field := fields[option.Key()]; field != nil && !slices.Contains(others, option.Key()) {
			if options, err = field.SetOption(options, option); err != nil {
				return options, nil, err
			}
			delete(fields, option.Key())
		}
	}
	return options, fields, nil
}

// Axis is an option of a matrix, with the values to try. The empty spec stands for the word "default".
type Axis struct {
	Option *spec.Option
	Values []spec.Spec
	Node   *Node
	// HasDefault is set where "default" is among the values.
	HasDefault bool
}

// Text spells the axis's option as s has it.
func (a Axis) Text(s spec.Spec) string {
	if !a.Option.In(s) {
		return spec.Unset
	}
	return a.Option.Text(s)
}

// Matrix reads, in the file's order, a map from the keys of options to lists of up to most values.
func (n *Node) Matrix(options map[string]*spec.Option, most int) ([]Axis, error) {
	keys := slices.Sorted(maps.Keys(options))
	if _, err := n.Fields(keys...); err != nil || n == nil {
		return nil, err
	}
	var axes []Axis
	for _, list := range n.Children {
		known := slices.IndexFunc(keys, func(key string) bool { return foldKey(key) == foldKey(list.Key) })
		axis := Axis{Option: options[keys[known]], Node: list}
		if err := axis.read(most); err != nil {
			return nil, err
		}
		axes = append(axes, axis)
	}
	return axes, nil
}

func (a *Axis) read(most int) error {
	items := a.Node.Items()
	if len(items) == 0 || len(items) > most {
		return a.Node.Errorf("needs a list of 1 to %d values, such as [1, 4]", most)
	}
	seen := map[string]bool{}
	for _, item := range items {
		values, err := a.valuesOf(item)
		if err != nil {
			return err
		}
		for _, value := range values {
			text := a.Text(value)
			if seen[text] {
				return item.Errorf("%.60s is listed twice", text)
			}
			seen[text] = true
			a.Values = append(a.Values, value)
			a.HasDefault = a.HasDefault || !a.Option.In(value)
		}
		if len(a.Values) > most {
			return item.Errorf("the list grows past the limit of %d values here", most)
		}
	}
	return nil
}

// valuesOf reads one item of the list, which may be a range.
func (a *Axis) valuesOf(item *Node) ([]spec.Spec, error) {
	if strings.EqualFold(item.Text, spec.Unset) {
		return []spec.Spec{{}}, nil
	}
	value, err := item.SetOption(spec.Spec{}, a.Option)
	return a.Option.Values(value), err
}

// IsSwept reports whether the axis's values belong in one table. Tests of different kinds do not.
func (a Axis) IsSwept() bool { return !a.Option.Positional && a.Option != spec.Pattern.Option }
