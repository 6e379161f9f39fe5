package spec

import (
	"math"
	"strconv"
	"strings"
)

var byteScales = map[string]float64{
	"": 1, "b": 1, "bytes": 1,
	"k": 1 << 10, "kb": 1 << 10, "ki": 1 << 10, "kib": 1 << 10,
	"m": 1 << 20, "mb": 1 << 20, "mi": 1 << 20, "mib": 1 << 20,
	"g": 1 << 30, "gb": 1 << 30, "gi": 1 << 30, "gib": 1 << 30,
	"t": 1 << 40, "tb": 1 << 40, "ti": 1 << 40, "tib": 1 << 40,
}

// ParseBytes reads 65535, 64k, 64 KiB, 1.5M or 1e6. K, M, G and T are binary.
func ParseBytes(text string) (uint64, error) {
	text = strings.TrimSpace(text)
	if value, ok := wholeNumber(text); ok {
		return uint64(value), nil
	}
	number, unit, ok := cutNumber(text)
	scale, known := byteScales[strings.ToLower(unit)]
	bytes := number * scale
	whole := bytes == math.Trunc(bytes) && bytes <= largestExact
	if !ok || !known || !whole || dottedThousands.MatchString(text) {
		return 0, wrongValue(text, "a whole number of bytes, such as 65535, 64K or 4MiB")
	}
	return uint64(bytes), nil
}

// FormatBytes gives the shortest exact spelling of a size, such as 64K.
func FormatBytes(bytes uint64) string {
	unit := ""
	for _, larger := range []string{"K", "M", "G", "T"} {
		if bytes == 0 || bytes%1024 != 0 {
			break
		}
		bytes /= 1024
		unit = larger
	}
	return strconv.FormatUint(bytes, 10) + unit
}

// AllSizes is what --all stands for.
const AllSizes = "2:8M"

var sizes = sizesUpTo(MaxMessageBytes)

func sizesUpTo(limit uint64) syntax[[]uint64] {
	list := listOf(MaxSizes, func(word string) ([]uint64, error) {
		from, to, isRange := strings.Cut(word, ":")
		if !isRange {
			to = from
		}
		first, firstErr := ParseBytes(from)
		last, lastErr := ParseBytes(to)
		if firstErr != nil || lastErr != nil || first < 1 || first > last || last > limit {
			return nil, wrongValue(word, "a size from 1 to %s, such as 65535 or 64K, or a rising range such as 2:8M",
				FormatBytes(limit))
		}
		var list []uint64
		for size := first; size <= last; size *= 2 {
			list = append(list, size)
		}
		return list, nil
	}, FormatBytes)
	parse := func(text string) ([]uint64, error) {
		if err := checkZeroGroup(text); err != nil {
			return nil, err
		}
		return list.parse(text)
	}
	return syntax[[]uint64]{parse: parse, format: list.format}
}

// Sizes lists the message sizes that s measures. A mix is measured as one, its mean.
func (s Spec) Sizes() []uint64 {
	switch {
	case SizeMix.In(s):
		return []uint64{uint64(math.Round(SizeMix.Of(s).MeanBytes()))}
	case Size.In(s):
		return Size.Of(s)
	case Verb.Of(s) == Atomic:
		return []uint64{8}
	case Measure.Of(s) == Latency:
		return []uint64{2}
	}
	return []uint64{64 << 10}
}
