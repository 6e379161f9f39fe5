package report

import (
	"fmt"
	"slices"
	"strings"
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
