package spec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Unset is the value of a matrix that leaves its option to stride, or to a flag.
const Unset = "default"

// Swept holds, by their keys, the values that set one test of a sweep or matrix apart from the others.
// A count is a float64, as JSON reads it back; any other value is spelled as on the command line.
type Swept map[string]any

// With returns the values with the option's in s added under a key.
func (w Swept) With(key string, option *Option, s Spec) Swept {
	var value any = Unset
	if option.In(s) {
		value = option.Text(s)
	}
	// Text that is no plain count, such as 0x8001 or 64K, stays text.
	if count, err := strconv.ParseUint(fmt.Sprint(value), 10, 53); err == nil {
		value = float64(count)
	}
	added := Swept{key: value}
	for known, value := range w {
		if known != key {
			added[known] = value
		}
	}
	return added
}

// Keys lists the options' keys in the order of their declaration. A later release's come last.
func (w Swept) Keys() []string {
	place := func(key string) int {
		at := slices.IndexFunc(options, func(option *Option) bool { return option.Key() == key })
		if at < 0 {
			return len(options)
		}
		return at
	}
	return slices.SortedFunc(maps.Keys(w), func(a, b string) int {
		return cmp.Or(place(a)-place(b), strings.Compare(a, b))
	})
}

// Text spells one value, and is empty for an option that was not swept.
func (w Swept) Text(key string) string {
	switch value := w[key].(type) {
	case nil:
		return ""
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	default:
		return fmt.Sprint(value)
	}
}

// Number places one value on an axis. Its unit is ns, B, one of a Rate's, or empty for a count.
// ok is false for a value that is no number, such as a device's name or Unset.
func (w Swept) Number(key string) (number float64, unit string, ok bool) {
	if option, err := Lookup(key); err == nil && option.measure != nil {
		if value, err := option.parse(w.Text(key)); err == nil {
			number, unit = option.measure(value)
			return number, unit, true
		}
	}
	number, ok = w[key].(float64)
	return number, "", ok
}

// Word is how a value ends the name of its test, which must differ from the sweep's other names.
func (w Swept) Word(key string) string { return " " + key + "=" + w.Text(key) }

// SweepName is the name that a test shares with the others of its sweep: its own, less the values.
func (w Swept) SweepName(test string) string {
	for key := range w {
		if at := strings.LastIndex(test, w.Word(key)); at >= 0 {
			test = test[:at] + test[at+len(w.Word(key)):]
		}
	}
	return test
}

// Choose gives the name and the swept values of a test that takes one of Spec.Choices.
func (w Swept) Choose(name string, choice Spec) (string, Swept) {
	for _, option := range choice.Options() {
		w = w.With(option.Key(), option, choice)
		name += w.Word(option.Key())
	}
	return name, w
}

// Release gives the name and the swept values of a test once over has replaced some of those values.
func (w Swept) Release(name string, over Spec) (string, Swept) {
	var kept Swept
	for key, value := range w {
		if option, err := Lookup(key); err == nil && option.In(over) {
			name = Swept{key: value}.SweepName(name)
			continue
		}
		if kept == nil {
			kept = Swept{}
		}
		kept[key] = value
	}
	return name, kept
}
