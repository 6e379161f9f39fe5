package spec

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// wrongValue names the value, shortened, and what is allowed in its place.
func wrongValue(text, allowed string, args ...any) error {
	return fmt.Errorf("%.40q is not %s%s", text, fmt.Sprintf(allowed, args...), separatorHint(text))
}

func tooLong(limit int) error { return fmt.Errorf("the list is longer than the limit of %d", limit) }

var onOff = syntax[bool]{
	parse: func(text string) (bool, error) {
		switch strings.ToLower(text) {
		case "true", "on", "yes", "1":
			return true, nil
		case "false", "off", "no", "0":
			return false, nil
		}
		return false, wrongValue(text, "on or off")
	},
	format: strconv.FormatBool,
}

func oneOf(choices ...string) syntax[string] {
	return syntax[string]{
		parse: func(text string) (string, error) {
			word := dashed(text)
			for _, choice := range choices {
				if strings.EqualFold(dashed(choice), word) {
					return choice, nil
				}
			}
			return "", wrongValue(text, "one of %s", strings.Join(choices, ", "))
		},
		format:  func(value string) string { return value },
		choices: choices,
	}
}

func dashed(word string) string { return strings.ReplaceAll(word, "_", "-") }

var decimalNumber = regexp.MustCompile(`^\+?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?`)

// longestNumber bounds the work on a number, its unit included.
const longestNumber = 100

// smallestNumber keeps a number that is written out in full within longestNumber, so that it reads back.
const smallestNumber = 1e-30

// largestExact is the number up to which a float64 holds every whole one.
const largestExact = 1 << 53

// cutNumber splits text into a number that is not negative and the unit after it.
func cutNumber(text string) (number float64, unit string, ok bool) {
	if len(text) > longestNumber {
		return 0, "", false
	}
	digits := decimalNumber.FindString(text)
	number, err := strconv.ParseFloat(strings.ReplaceAll(digits, "_", ""), 64)
	tooSmall := number > 0 && number < smallestNumber
	return number, strings.TrimSpace(text[len(digits):]), err == nil && !tooSmall
}

// wholeNumber reads 4096, 0x1000, 4_096, 4096.0 and 1e6. A leading zero is not octal, and 10.000 is ambiguous.
func wholeNumber(text string) (int, bool) {
	if value, err := strconv.ParseUint(text, 10, 53); err == nil {
		return int(value), true
	}
	if digits, hex := strings.CutPrefix(strings.ToLower(text), "0x"); hex {
		value, err := strconv.ParseUint(digits, 16, 53)
		return int(value), err == nil
	}
	number, unit, ok := cutNumber(text)
	whole := ok && unit == "" && number == math.Trunc(number) && number <= largestExact
	return int(number), whole && !dottedThousands.MatchString(text)
}

func integer(low, high int) syntax[int] {
	return syntax[int]{
		parse: func(text string) (int, error) {
			value, ok := wholeNumber(text)
			if !ok || value < low || value > high {
				return 0, wrongValue(text, "a whole number from %d to %d", low, high)
			}
			return value, nil
		},
		format:   strconv.Itoa,
		quantity: plainNumber[int]("", true),
	}
}

func hexadecimal(low, high int) syntax[int] {
	values := integer(low, high)
	values.format = func(value int) string { return fmt.Sprintf("%#x", value) }
	return values
}

// listOf reads comma-separated items, each of which may stand for several values.
func listOf[T any](limit int, item func(string) ([]T, error), format func(T) string) syntax[[]T] {
	return syntax[[]T]{
		parse: func(text string) ([]T, error) {
			var list []T
			for word := range strings.SplitSeq(text, ",") {
				values, err := item(strings.TrimSpace(word))
				if err != nil {
					return nil, err
				}
				list = append(list, values...)
				if len(list) > limit {
					return nil, tooLong(limit)
				}
			}
			return list, nil
		},
		format: func(list []T) string { return formatList(list, format) },
	}
}

func formatList[T any](list []T, format func(T) string) string {
	words := make([]string, len(list))
	for i, value := range list {
		words[i] = format(value)
	}
	return strings.Join(words, ",")
}

var mtu = syntax[int]{
	parse: func(text string) (int, error) {
		size, err := ParseBytes(text)
		if err != nil || !slices.Contains([]uint64{256, 512, 1024, 2048, 4096}, size) {
			return 0, wrongValue(text, "one of 256, 512, 1024, 2048, 4096")
		}
		return int(size), nil
	},
	format:   strconv.Itoa,
	choices:  []string{"256", "512", "1024", "2048", "4096"},
	quantity: plainNumber[int]("B", false),
}

var timeScales = map[string]time.Duration{
	"ns": time.Nanosecond,
	"us": time.Microsecond, "µs": time.Microsecond, "μs": time.Microsecond, "usec": time.Microsecond,
	"ms": time.Millisecond,
	"":   time.Second, "s": time.Second, "sec": time.Second, "seconds": time.Second,
	"m": time.Minute, "min": time.Minute, "minutes": time.Minute,
	"h": time.Hour, "hours": time.Hour,
	"d": 24 * time.Hour,
}

// ParseTime reads 500ms, 1h30m, 2 min or 7d. A bare number is seconds.
func ParseTime(text string) (time.Duration, error) {
	text = strings.ToLower(text)
	number, unit, ok := cutNumber(text)
	if unit == "ns" && dottedThousands.MatchString(text) {
		return 0, wrongValue(text, "a whole number of nanoseconds")
	}
	if scale, known := timeScales[unit]; ok && known && number*float64(scale) < math.MaxInt64 {
		return time.Duration(math.Round(number * float64(scale))), nil
	}
	return time.ParseDuration(text)
}

func duration(low, high time.Duration) syntax[time.Duration] {
	return syntax[time.Duration]{
		parse: func(text string) (time.Duration, error) {
			value, err := ParseTime(text)
			if err != nil || value < low || value > high {
				return 0, wrongValue(text, "a time from %v to %v, such as 10, 500ms or 2h", low, high)
			}
			return value, nil
		},
		format:   time.Duration.String,
		quantity: plainNumber[time.Duration]("ns", false),
	}
}

var runTime = syntax[time.Duration]{
	parse: func(text string) (time.Duration, error) {
		if strings.EqualFold(text, "forever") {
			return Forever, nil
		}
		value, err := ParseTime(text)
		if err != nil || value < time.Millisecond || value > 365*24*time.Hour {
			return 0, wrongValue(text, "a time from 1ms to 365d, such as 10, 500ms or 24h, or forever")
		}
		return value, nil
	},
	format: func(value time.Duration) string {
		if value == Forever {
			return "forever"
		}
		return value.String()
	},
	quantity: plainNumber[time.Duration]("ns", false),
}

var latencyLimit = syntax[time.Duration]{
	parse: func(text string) (time.Duration, error) {
		value, err := ParseTime(text)
		if _, unit, _ := cutNumber(text); err != nil || unit == "" || value <= 0 {
			return 0, wrongValue(text, "a time with a unit, such as 900ns, 5us or 1ms")
		}
		return value, nil
	},
	format: time.Duration.String,
}

// DeviceName is a device and, unless Port is 0, one of its ports.
type DeviceName struct {
	Name string
	Port int
}

func (d DeviceName) String() string {
	if d.Port == 0 {
		return d.Name
	}
	return d.Name + ":" + strconv.Itoa(d.Port)
}

var deviceNames = listOf(64, func(word string) ([]DeviceName, error) {
	name, port, hasPort := strings.Cut(word, ":")
	if name == "" {
		return nil, errors.New("a device name is empty; stride probe lists the devices")
	}
	if strings.EqualFold(name, AllDevices) {
		name = AllDevices
	}
	device := DeviceName{Name: name}
	var err error
	if hasPort {
		device.Port, err = integer(1, 255).parse(port)
	}
	return []DeviceName{device}, err
}, DeviceName.String)
