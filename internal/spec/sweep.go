package spec

import (
	"fmt"
	"slices"
	"strings"
)

// An option that takes one number also takes a list or range of them, and its test then runs once for each.
// Only a command line or a file may hold such a sweep. It is expanded before anything runs, so no result or
// control message has one.

// MaxSweep bounds the values of one option's sweep.
const MaxSweep = 2048

// sweep is the values of an option, in the order given. There are at least two.
type sweep struct{ values []any }

// quantity is how the values of a numeric option lie on an axis.
type quantity[T any] struct {
	// measure gives the value as a number of some unit. Values of different units share no axis.
	measure func(T) (number float64, unit string)
	// with gives a value of the same unit as like.
	with func(like T, number float64) T
	// isCount is set where a range may also go by ones, as in 1-4.
	isCount bool
}

// plainNumber is the quantity of a type that is one number of the unit.
func plainNumber[T ~int | ~int64 | ~uint64](unit string, isCount bool) *quantity[T] {
	return &quantity[T]{
		measure: func(value T) (float64, string) { return float64(value), unit },
		with:    func(_ T, number float64) T { return T(number) },
		isCount: isCount,
	}
}

// parseSweep reads values such as 1,2,4, the doubling range 1:64 and, for counts, the range 1-4.
func (s syntax[T]) parseSweep(text string) ([]any, error) {
	if err := checkZeroGroup(text); err != nil {
		return nil, err
	}
	var values []any
	var firstUnit string
	seen := map[string]bool{}
	for word := range strings.SplitSeq(text, ",") {
		run, err := s.parseRange(strings.TrimSpace(word))
		if err != nil {
			return nil, err
		}
		for _, value := range run {
			_, unit := s.quantity.measure(value)
			if values == nil {
				firstUnit = unit
			}
			switch spelled := s.format(value); {
			case unit != firstUnit:
				return nil, fmt.Errorf("%.40q mixes %s and %s; give all values in one of them", text, firstUnit, unit)
			case seen[spelled]:
				return nil, fmt.Errorf("%s is listed twice; to measure it again, use --repeat", spelled)
			case len(values) == MaxSweep:
				return nil, tooLong(MaxSweep)
			default:
				seen[spelled] = true
			}
			values = append(values, value)
		}
	}
	return values, nil
}

// parseRange reads one value, or a range. It stops one value past MaxSweep.
func (s syntax[T]) parseRange(word string) ([]T, error) {
	next := func(number float64) float64 { return 2 * number }
	if s.quantity.isCount {
		next = func(number float64) float64 { return max(1, 2*number) } // a count may start at 0
	}
	from, to, isRange := strings.Cut(word, ":")
	if !isRange && s.quantity.isCount && !strings.HasPrefix(word, "-") {
		next = func(number float64) float64 { return number + 1 }
		from, to, isRange = strings.Cut(word, "-")
	}
	if !isRange {
		value, err := s.parse(word)
		return []T{value}, err
	}
	first, err := s.parse(strings.TrimSpace(from))
	if err != nil {
		return nil, err
	}
	last, err := s.parse(strings.TrimSpace(to))
	if err != nil {
		return nil, err
	}
	low, unit := s.quantity.measure(first)
	high, lastUnit := s.quantity.measure(last)
	if low > high || unit != lastUnit {
		return nil, wrongValue(word, "a rising range in one unit")
	}
	if low == 0 && !s.quantity.isCount {
		return nil, wrongValue(word, "a range that can double; start above 0, and list 0 before it")
	}
	var values []T
	for number := low; number <= high && len(values) <= MaxSweep; number = next(number) {
		value := s.quantity.with(first, number)
		if _, err := s.parse(s.format(value)); err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

// CanSweep reports whether ParseSweep takes a list for an option that otherwise has one value.
func (o *Option) CanSweep() bool { return o.parseSweep != nil }

// ParseSweep is Parse that also takes a list or range for an option that can be swept.
func (s Spec) ParseSweep(name, text string) (Spec, error) {
	single, singleErr := s.Parse(name, text)
	option, _ := Lookup(name)
	if singleErr == nil || option == nil || !option.CanSweep() {
		return single, singleErr
	}
	values, err := option.parseSweep(strings.TrimSpace(text))
	switch {
	case err != nil:
		return s, option.Errorf("%v", err)
	case len(values) == 1:
		return s.with(option, values[0]), nil
	}
	return s.with(option, &sweep{values}), nil
}

// Sweeps lists the options that have several values to run in turn.
func (s Spec) Sweeps() []*Option {
	return slices.DeleteFunc(s.Options(), func(option *Option) bool {
		_, isSwept := s.values[option].(*sweep)
		return !isSwept
	})
}

// WithoutSweeps returns s with only the options that all of its variants share.
func (s Spec) WithoutSweeps() Spec { return s.Without(s.Sweeps()...) }

// Values gives a spec of the option alone for each value that s gives it.
func (o *Option) Values(s Spec) []Spec {
	list, isSwept := s.values[o].(*sweep)
	if !isSwept {
		return []Spec{Spec{}.with(o, o.value(s))}
	}
	specs := make([]Spec, len(list.values))
	for i, value := range list.values {
		specs[i] = Spec{}.with(o, value)
	}
	return specs
}

// Choices gives each combination of the swept options' values, the last option varying fastest, as a spec to lay
// over s. Without a sweep there is one, which is empty. It fails where there would be more than most.
func (s Spec) Choices(most int) ([]Spec, error) {
	choices := []Spec{{}}
	for _, option := range s.Sweeps() {
		values := option.Values(s)
		if len(choices)*len(values) > most {
			return nil, option.Errorf("the sweeps make more tests than the limit of %d; shorten the lists", most)
		}
		var longer []Spec
		for _, choice := range choices {
			for _, value := range values {
				longer = append(longer, choice.Overlay(value))
			}
		}
		choices = longer
	}
	return choices, nil
}
