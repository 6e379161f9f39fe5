package spec

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Scope says whom an option concerns.
type Scope int

// The scopes.
const (
	// Shared options describe the test. The client sends them, and a server's own must agree.
	Shared Scope = iota
	// Local options are one end's own choices, such as its device.
	Local
	// Judging options change what is concluded or shown, never what is sent.
	Judging
	// Fabric options describe a pattern among many ranks, and mean nothing to a pair.
	Fabric
	// Storage options describe a benchmark of a file system.
	Storage
)

// Option describes one option, whatever the type of its value.
type Option struct {
	Name  string // the long flag
	Short string // one letter, or empty
	// Argument names the value in help. It is empty for a switch.
	Argument string
	Help     string
	Scope    Scope
	// Positional options are words of the command, not flags.
	Positional bool
	// Choices lists the values of an option that has few, for completion.
	Choices []string

	parse  func(string) (any, error)
	format func(any) string
	// These two are nil unless the value is one number, and so can be swept.
	parseSweep func(string) ([]any, error)
	measure    func(any) (number float64, unit string)

	fallback any
	position string
}

// Key is the option's name in JSON and YAML.
func (o *Option) Key() string { return strings.ReplaceAll(o.Name, "-", "_") }

// IsSwitch reports whether the flag stands without a value.
func (o *Option) IsSwitch() bool { return o.Argument == "" }

// In reports whether s sets the option.
func (o *Option) In(s Spec) bool {
	_, set := s.values[o]
	return set
}

// Text is the option's value in s, or its default, in the one spelling that Parse reads back.
func (o *Option) Text(s Spec) string { return o.format(o.value(s)) }

// Changed reports whether s gives the option another value than its default.
func (o *Option) Changed(s Spec) bool { return o.Text(s) != o.format(o.fallback) }

func (o *Option) value(s Spec) any {
	if value, set := s.values[o]; set {
		return value
	}
	return o.fallback
}

// Typed is an option with the type of its value.
type Typed[T any] struct{ *Option }

// Of is the option's value in s, or its default. Of a sweep it is the first.
func (t Typed[T]) Of(s Spec) T {
	kept := t.value(s)
	switch list := kept.(type) {
	case *ranges:
		kept = list.values()
	case *sweep:
		kept = list.values[0]
	}
	value, _ := kept.(T)
	return value
}

// Format spells a value as Text does.
func (t Typed[T]) Format(value T) string { return t.format(value) }

// Set returns s with the option set.
func (t Typed[T]) Set(s Spec, value T) Spec { return s.with(t.Option, value) }

// syntax is how values of one type are read and written.
type syntax[T any] struct {
	parse func(string) (T, error)
	// parseRanges takes the place of parse for a list of whole numbers.
	parseRanges func(string) (*ranges, error)
	format      func(T) string
	choices     []string
	// quantity is nil where a value is not one number.
	quantity *quantity[T]
}

// unswept is the syntax for an option of which several values in turn would mean nothing.
func unswept[T any](values syntax[T]) syntax[T] {
	values.quantity = nil
	return values
}

var options []*Option

// declare adds an option to those that Lookup, help and Spec.Options know. fallback is its default.
func declare[T any](option Option, values syntax[T], fallback T) Typed[T] {
	option.parse = func(text string) (any, error) { return values.parse(text) }
	if values.parseRanges != nil {
		option.parse = func(text string) (any, error) { return values.parseRanges(text) }
	}
	option.format = func(value any) string {
		switch list := value.(type) {
		case *ranges:
			return list.String()
		case *sweep:
			return formatList(list.values, option.format)
		}
		typed, _ := value.(T)
		return values.format(typed)
	}
	if values.quantity != nil && option.Scope != Judging {
		option.parseSweep = values.parseSweep
		option.measure = func(value any) (float64, string) {
			typed, _ := value.(T)
			return values.quantity.measure(typed)
		}
	}
	option.Choices = values.choices
	option.fallback = fallback
	// Go initialises variables as their dependencies allow, but help should read like the source.
	_, file, line, _ := runtime.Caller(1)
	option.position = fmt.Sprintf("%t %s:%05d", option.Scope >= Fabric, file, line)
	at, _ := slices.BinarySearchFunc(options, &option, func(a, b *Option) int {
		return cmp.Compare(a.position, b.position)
	})
	options = slices.Insert(options, at, &option)
	return Typed[T]{&option}
}

// Options lists every option of a test between two ends.
func Options() []*Option {
	return slices.DeleteFunc(slices.Clone(options), func(option *Option) bool { return option.Scope >= Fabric })
}

// Lookup finds an option by its flag or key, in any letter case.
func Lookup(name string) (*Option, error) {
	wanted := strings.NewReplacer("_", "-", " ", "-").Replace(strings.ToLower(strings.TrimSpace(name)))
	names := make([]string, len(options))
	for i, option := range options {
		if option.Name == wanted {
			return option, nil
		}
		names[i] = option.Name
	}
	return nil, &Error{Reason: fmt.Sprintf("unknown option %.60q; the nearest is %q", name, Nearest(wanted, names))}
}

// NotOnFabrics refuses the options that choose a transport or shape memory, which people also try on fabric
// tests. It is nil for any other name.
func NotOnFabrics(name string) error {
	for _, option := range []*Option{WorkingSet.Option, RandomOffsets.Option, Regions.Option, SizeMix.Option} {
		if strings.EqualFold(dashed(name), option.Name) {
			return option.Errorf("applies only to tests between two hosts; " +
				"stride write bw --hosts runs one on many pairs at once")
		}
	}
	for _, option := range []*Option{Connection.Option, ODP.Option} {
		if strings.EqualFold(name, option.Name) || name != "" && name == option.Short {
			return option.Errorf("applies only to tests between two hosts; " +
				"fabric tests use pinned memory and RC, or SRD on EFA")
		}
	}
	return nil
}

// Nearest returns the name that is the fewest edits from word. names must not be empty.
func Nearest(word string, names []string) string {
	const longest = 64 // bounds the work on junk
	word = strings.ToLower(word[:min(len(word), longest)])
	edits := func(name string) int { return levenshtein.ComputeDistance(word, strings.ToLower(name)) }
	return slices.MinFunc(names, func(a, b string) int { return edits(a) - edits(b) })
}
