// Package spec says what to run. A Spec holds only the options that were set, so the same type
// serves for what a user asked and for what tuning made of it. Each option is declared once, in
// options.go; flags, suites and the control protocol all read that declaration.
package spec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
)

// Spec is a set of option values. The zero value is empty. A Spec never changes: methods return a copy.
type Spec struct {
	values map[*Option]any
}

// Error is a mistake in what was asked for, as opposed to a run that failed.
type Error struct {
	// Option is the option at fault, or empty.
	Option string
	Reason string
}

func (e *Error) Error() string {
	if e.Option == "" {
		return e.Reason
	}
	return "--" + e.Option + ": " + e.Reason
}

// Errorf makes an Error that names the option.
func (o *Option) Errorf(format string, args ...any) error {
	return &Error{Option: o.Name, Reason: fmt.Sprintf(format, args...)}
}

// Parse returns s with the named option set from text.
func (s Spec) Parse(name, text string) (Spec, error) {
	option, err := Lookup(name)
	if err != nil {
		return s, err
	}
	value, err := option.parse(strings.TrimSpace(text))
	if err != nil {
		return s, option.Errorf("%v", err)
	}
	return s.with(option, value), nil
}

func (s Spec) with(option *Option, value any) Spec {
	values := make(map[*Option]any, len(s.values)+1)
	maps.Copy(values, s.values)
	values[option] = value
	return Spec{values}
}

// Options lists the options that are set, in the order of their declaration.
func (s Spec) Options() []*Option {
	var set []*Option
	for _, option := range options {
		if option.In(s) {
			set = append(set, option)
		}
	}
	return set
}

// Merge returns s overridden by what over sets. An option also displaces its rivals, so that a
// duration replaces a count.
func (s Spec) Merge(over Spec) Spec {
	for _, pair := range rivals {
		for i, option := range pair {
			if option.In(over) {
				s = s.Without(pair[1-i])
			}
		}
	}
	return s.Overlay(over)
}

// Overlay is Merge that leaves rivals in place, so that Validate refuses them.
func (s Spec) Overlay(over Spec) Spec {
	if len(over.values) == 0 {
		return s
	}
	values := make(map[*Option]any, len(s.values)+len(over.values))
	maps.Copy(values, s.values)
	maps.Copy(values, over.values)
	return Spec{values}
}

// Without returns s with the given options unset.
func (s Spec) Without(unset ...*Option) Spec {
	values := maps.Clone(s.values)
	for _, option := range unset {
		delete(values, option)
	}
	return Spec{values}
}

// Keeping returns s with no other options than the given ones.
func (s Spec) Keeping(kept ...*Option) Spec { return s.Without(s.Without(kept...).Options()...) }

// Only returns the options of s that have the given scope.
func (s Spec) Only(scope Scope) Spec {
	values := maps.Clone(s.values)
	maps.DeleteFunc(values, func(option *Option, _ any) bool { return option.Scope != scope })
	return Spec{values}
}

// Name is the test as the command line gives it, such as "write bw".
func (s Spec) Name() string { return Verb.Text(s) + " " + Measure.Text(s) }

// Args is the command line that asks for s, after the program's name.
func (s Spec) Args() []string {
	var args []string
	for _, option := range s.Options() {
		switch text := option.Text(s); {
		case option.Positional:
			args = append(args, text)
		case option.IsSwitch() && text == "true":
			args = append(args, "--"+option.Name)
		case option.IsSwitch():
			args = append(args, "--"+option.Name+"="+text)
		default:
			args = append(args, "--"+option.Name, text)
		}
	}
	return args
}

// MarshalJSON writes an object of the options that are set, under their keys.
func (s Spec) MarshalJSON() ([]byte, error) {
	fields := make(map[string]any, len(s.values))
	for option, value := range s.values {
		switch value.(type) {
		case bool, int:
			fields[option.Key()] = value
		default:
			fields[option.Key()] = option.Text(s)
		}
	}
	return json.Marshal(fields)
}

// UnmarshalJSON reads what MarshalJSON writes. It refuses an unknown option by name.
func (s *Spec) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var fields map[string]any
	err := decoder.Decode(&fields)
	*s = Spec{}
	// Each spelling of a name would otherwise be parsed.
	if len(fields) > 2*len(options) {
		return fmt.Errorf("a test has %d options, which is more than exist", len(fields))
	}
	for name, value := range fields {
		if *s, err = s.Parse(name, fmt.Sprint(value)); err != nil {
			break
		}
	}
	return err
}
