package spec

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// RateUnit is what a Rate counts.
type RateUnit string

// The units that rates are kept in.
const (
	Gbps              RateUnit = "Gb/s"
	MessagesPerSecond RateUnit = "msg/s"
	PercentOfCeiling  RateUnit = "%"
	// IOPS is what storage calls MessagesPerSecond. It is only shown.
	IOPS RateUnit = "IOPS"
)

// Rate is a bandwidth, a message rate or a share of the ceiling. The zero value is none.
type Rate struct {
	Value float64
	Unit  RateUnit
}

func (r Rate) String() string { return strconv.FormatFloat(r.Value, 'f', -1, 64) + string(r.Unit) }

// Messages is the rate in messages of the given size per second. It is 0 for a share of a ceiling
// that is not known.
func (r Rate) Messages(size uint64, ceilingGbps float64) float64 {
	switch r.Unit {
	case Gbps:
		return r.Value * 1e9 / 8 / float64(size)
	case PercentOfCeiling:
		return Rate{r.Value / 100 * ceilingGbps, Gbps}.Messages(size, 0)
	default:
		return r.Value
	}
}

var ratePrefixes = []struct {
	name  string
	scale float64
}{
	{"ki", 1 << 10}, {"mi", 1 << 20}, {"gi", 1 << 30}, {"k", 1e3}, {"m", 1e6}, {"g", 1e9}, {"t", 1e12}, {"", 1},
}

// largestRate bounds a rate in the unit that it is kept in, so that one that was accepted also reads back.
const largestRate = 1e15

// parseRate minds letter case only where it tells bits from bytes.
func parseRate(text string) (Rate, bool) {
	number, unit, ok := cutNumber(text)
	if !ok || number <= 0 {
		return Rate{}, false
	}
	if unit == "%" {
		return Rate{number, PercentOfCeiling}, number <= 100
	}
	// perftest's tables, from which limits are copied, head their MiB/s with this.
	if strings.EqualFold(unit, "MB/sec") && unit[1] == 'B' {
		unit = "MiB/s"
	}
	for _, prefix := range ratePrefixes {
		if len(unit) < len(prefix.name) || !strings.EqualFold(unit[:len(prefix.name)], prefix.name) {
			continue
		}
		rest := unit[len(prefix.name):]
		value := number * prefix.scale
		// 11.000 MB/s may be eleven thousand. Nothing reaches thousands of GB/s or Mmsg/s.
		ambiguous := dottedThousands.MatchString(text)
		switch strings.Replace(strings.ToLower(rest), "/sec", "/s", 1) {
		case "msg/s", "pps", "iops", "ops/s":
			return Rate{value, MessagesPerSecond}, !ambiguous || prefix.scale >= 1e6
		case "b/s", "bps":
			if rest[0] == 'B' {
				value *= 8
			}
			fallthrough
		case "bit/s", "bit", "bits/s":
			// Whole bits per second keep 0.1Gb/s from reading back with a rounding error.
			return Rate{math.Round(value) / 1e9, Gbps}, value >= 1 && (!ambiguous || prefix.scale >= 1e9)
		}
	}
	return Rate{}, false
}

func rateIn(examples string, units ...RateUnit) syntax[Rate] {
	return syntax[Rate]{
		parse: func(text string) (Rate, error) {
			value, ok := parseRate(text)
			if !ok || value.Value > largestRate || !slices.Contains(units, value.Unit) {
				return Rate{}, wrongValue(text, "a rate with a unit, such as %s", examples)
			}
			return value, nil
		},
		format: Rate.String,
		quantity: &quantity[Rate]{
			measure: func(value Rate) (float64, string) { return value.Value, string(value.Unit) },
			with:    func(like Rate, number float64) Rate { return Rate{number, like.Unit} },
		},
	}
}

var (
	rate        = rateIn("10Gb/s, 1GB/s, 50000msg/s or 50%", Gbps, MessagesPerSecond, PercentOfCeiling)
	byteRate    = rateIn("380Gb/s, 48GB/s or 90%", Gbps, PercentOfCeiling)
	messageRate = rateIn("10Mmsg/s, 50000msg/s or 100kIOPS", MessagesPerSecond)
)
