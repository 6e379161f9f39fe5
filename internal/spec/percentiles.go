package spec

import (
	"slices"
	"strconv"
	"strings"
)

// maxPercentiles keeps their table readable.
const maxPercentiles = 16

// Percentiles are those that a latency test reports, beyond the three that every result has.
var Percentiles = declare(Option{Name: "percentiles", Argument: "LIST",
	Help: "latency percentiles to report, such as 50,90,99.99 (default 50,99,99.9)"}, percentiles(), nil)

// ParsePercentile reads 99.9, 99.9% or p99.9.
func ParsePercentile(word string) (percent float64, ok bool) {
	percent, unit, ok := cutNumber(strings.TrimPrefix(strings.ToLower(word), "p"))
	return percent, ok && (unit == "" || unit == "%") && percent > 0 && percent < 100
}

// FormatPercentile spells a percentile with every digit.
func FormatPercentile(percent float64) string { return strconv.FormatFloat(percent, 'f', -1, 64) }

// percentiles reads a list of them, and sorts it.
func percentiles() syntax[[]float64] {
	list := listOf(maxPercentiles, func(word string) ([]float64, error) {
		percent, ok := ParsePercentile(word)
		if !ok {
			return nil, wrongValue(word, "a percentile above 0 and below 100, such as 90 or 99.99")
		}
		return []float64{percent}, nil
	}, FormatPercentile)
	parse := func(text string) ([]float64, error) {
		values, err := list.parse(text)
		slices.Sort(values)
		return slices.Compact(values), err
	}
	return syntax[[]float64]{parse: parse, format: list.format}
}
