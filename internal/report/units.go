package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"stride/internal/spec"
)

// Unit is a unit of bandwidth or of latency.
type Unit struct {
	Name string
	// suffix ends the key of a column in this unit.
	suffix string
	// base is how many Gb/s, or nanoseconds, one of it is.
	base float64
}

// Of converts from Gb/s, or from nanoseconds.
func (u Unit) Of(value float64) float64 { return value / u.base }

// Show converts a value and writes it with the unit's name.
func (u Unit) Show(value float64) string { return u.figure(u.Of(value)) + " " + u.Name }

// figure writes a converted value. The clock has no digits below a nanosecond.
func (u Unit) figure(value float64) string {
	if u == nanoseconds {
		return fmt.Sprintf("%.0f", value)
	}
	if u == microseconds && value < 1 {
		return fmt.Sprintf("%.3f", value)
	}
	return Figure(value)
}

var (
	gigabits     = Unit{"Gb/s", "gbps", 1}
	gigabytes    = Unit{"GB/s", "gbytes_per_second", 8}
	mebibytes    = Unit{"MiB/s", "mib_per_second", 8 * (1 << 20) / 1e9}
	nanoseconds  = Unit{"ns", "ns", 1}
	microseconds = Unit{"µs", "us", 1e3}
	milliseconds = Unit{"ms", "ms", 1e6}

	everyUnit    = Units{[]Unit{gigabits, gigabytes, mebibytes}, []Unit{nanoseconds, microseconds, milliseconds}}
	consoleUnits = Units{[]Unit{gigabits, gigabytes}, []Unit{microseconds}}
	// CSV has the units of the JSON document.
	documentUnits = Units{[]Unit{gigabits}, []Unit{nanoseconds}}
)

// Units holds the units that were asked for. The zero value asks for the usual ones.
type Units struct{ bandwidth, latency []Unit }

// Bandwidth is the first unit of bandwidth: Gb/s unless another was asked for.
func (u Units) Bandwidth() Unit { return u.or(consoleUnits).bandwidth[0] }

// Latency is the unit of latency: µs unless another was asked for.
func (u Units) Latency() Unit { return u.or(consoleUnits).latency[0] }

// The units of what fabric patterns are measured in, from the values that a result holds.
var (
	// IterationTime converts seconds.
	IterationTime = Unit{Name: "ms", base: 1e-3}
	// BusRate takes GB/s, as nccl-tests has them.
	BusRate = Unit{Name: "GB/s busbw", base: 1}
)

func (u Units) or(usual Units) Units {
	if u.bandwidth == nil {
		u.bandwidth = usual.bandwidth
	}
	if u.latency == nil {
		u.latency = usual.latency
	}
	return u
}

// ParseUnits reads the values of --units. Letter case counts only where it tells bits from bytes.
func ParseUnits(names []string) (Units, error) {
	var units Units
	for _, name := range names {
		name = strings.TrimSpace(name)
		unit := gigabits
		switch strings.Replace(strings.ToLower(name), "/sec", "/s", 1) {
		case "gb/s", "gbps":
			if name[1] == 'B' {
				unit = gigabytes
			}
		case "gbit/s":
		case "mib/s", "mibps":
			unit = mebibytes
		case "ns", "nsec":
			unit = nanoseconds
		case "us", "usec", "\u00b5s", "\u03bcs":
			unit = microseconds
		case "ms", "msec":
			unit = milliseconds
		default:
			return Units{}, mistake("units", fmt.Sprintf("%q is not one of Gb/s, GB/s, MiB/s, ns, us, ms", name))
		}
		if slices.Contains(everyUnit.latency, unit) {
			units.latency = []Unit{unit}
		} else if !slices.Contains(units.bandwidth, unit) {
			units.bandwidth = append(units.bandwidth, unit)
		}
	}
	return units, nil
}

// Figure writes a measured value with two decimals, or more where four significant digits need them.
func Figure(value float64) string {
	const mostDecimals = 6 // a smaller value gets an exponent
	if value == 0 {
		return "0.00"
	}
	magnitude := int(math.Floor(math.Log10(math.Abs(value))))
	if magnitude < 1-mostDecimals {
		return strconv.FormatFloat(value, 'e', 2, 64)
	}
	decimals := min(max(2, 3-magnitude), mostDecimals)
	return strconv.FormatFloat(value, 'f', decimals, 64)
}

// exact writes a value with all its digits and no exponent.
func exact(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }

// brief writes a value with three significant digits and no exponent.
func brief(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	return exact(rounded)
}

// elapsed writes a stretch of time as 0.25 s, 90 s or 1:02:03.
func elapsed(seconds float64) string {
	if seconds < 100 {
		return exact(math.Round(seconds*1000)/1000) + " s"
	}
	whole := int64(math.Round(seconds))
	return fmt.Sprintf("%d:%02d:%02d", whole/3600, whole/60%60, whole%60)
}

// showSize writes a message size for a sentence: 64 B, 4 KiB.
func showSize(bytes uint64) string {
	short := spec.FormatBytes(bytes)
	digits := strings.TrimRight(short, "KMGT")
	if digits == short {
		return digits + " B"
	}
	return digits + " " + short[len(digits):] + "iB"
}

func showBytes(bytes uint64) string {
	if text := spec.FormatBytes(bytes); len(text) <= len("1023K") {
		return showSize(bytes)
	}
	if bytes < 1e9 {
		return Figure(float64(bytes)/1e6) + " MB"
	}
	return Figure(float64(bytes)/1e9) + " GB"
}

func showMillions(rate float64) string { return Figure(rate / 1e6) }

func showShare(percent float64) string { return fmt.Sprintf("%.1f%%", percent) }
