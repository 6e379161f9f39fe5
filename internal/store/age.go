package store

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

var errNotADate = errors.New("give a date with the year first, such as 2025-03-01 or '2025-03-01 14:00', " +
	"or an age such as 30min, 12h, 7d, 2w, 6mo or 1y")

// momentLayouts gives how long a stretch each way to write a moment stands for.
var momentLayouts = map[string]time.Duration{
	"2006-1-2T15:04": time.Minute, "2006-1-2T15:04:05": time.Second, time.RFC3339: time.Second,
}

// ParseDate returns the first moment that text stands for, and the first after it.
func ParseDate(text string, now time.Time) (from, to time.Time, err error) {
	text = strings.ToLower(strings.TrimSpace(text))
	switch text {
	case "today":
		text = now.Format(time.DateOnly)
	case "yesterday":
		text = now.AddDate(0, 0, -1).Format(time.DateOnly)
	}
	date := strings.NewReplacer("/", "-", " ", "T").Replace(strings.ToUpper(text))
	if day, err := time.ParseInLocation("2006-1-2", date, now.Location()); err == nil {
		return day, day.AddDate(0, 0, 1), nil
	}
	for layout, span := range momentLayouts {
		if moment, err := time.ParseInLocation(layout, date, now.Location()); err == nil {
			return moment, moment.Add(span), nil
		}
	}
	moment, err := parseAge(text, now)
	return moment, moment, err
}

// ageUnit is a fixed length of time, or a number of calendar months.
type ageUnit struct {
	names  []string
	length time.Duration
	months float64
}

var ageUnits = []ageUnit{
	{names: []string{"s", "sec", "secs", "second", "seconds"}, length: time.Second},
	{names: []string{"min", "mins", "minute", "minutes"}, length: time.Minute},
	{names: []string{"h", "hr", "hrs", "hour", "hours"}, length: time.Hour},
	{names: []string{"d", "day", "days"}, length: 24 * time.Hour},
	{names: []string{"w", "wk", "wks", "week", "weeks"}, length: 7 * 24 * time.Hour},
	{names: []string{"mo", "mos", "mon", "month", "months"}, months: 1},
	{names: []string{"y", "yr", "yrs", "year", "years"}, months: 12},
}

const oldestAgeYears = 200

var (
	ageTerm  = regexp.MustCompile(`(\d+(?:\.\d+)?) *([a-z]+) *`)
	wholeAge = regexp.MustCompile(`^(?:` + ageTerm.String() + `)+$`)
)

// parseAge returns the moment that lies an age such as 7d, 1y6mo or "2 weeks ago" before now.
func parseAge(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSuffix(text, " ago")
	if !wholeAge.MatchString(text) {
		return time.Time{}, errNotADate
	}
	var seconds, months float64
	previousUnit := ""
	for _, term := range ageTerm.FindAllStringSubmatch(text, -1) {
		number := term[1]
		name := term[2]
		if name == "m" && previousUnit == "h" {
			name = "min" // as in 1h30m
		}
		if name == "m" || name == "ms" {
			return time.Time{}, fmt.Errorf("that unit could mean minutes or months; write %[1]smin or %[1]smo", number)
		}
		i := slices.IndexFunc(ageUnits, func(unit ageUnit) bool { return slices.Contains(unit.names, name) })
		if i < 0 {
			return time.Time{}, errNotADate
		}
		count, _ := strconv.ParseFloat(number, 64) // too large a number is refused below
		seconds += count * ageUnits[i].length.Seconds()
		months += count * ageUnits[i].months
		previousUnit = ageUnits[i].names[0]
	}
	const secondsInYear = 365 * 24 * 3600
	years := months/12 + seconds/secondsInYear
	switch {
	case !(years > 0 && years <= oldestAgeYears):
		return time.Time{}, fmt.Errorf("an age must be above zero and at most %d years", oldestAgeYears)
	case months != math.Trunc(months):
		return time.Time{}, errors.New("months differ in length; give whole months, or days")
	}
	return monthsBefore(now, int(months)).Add(-time.Duration(seconds * float64(time.Second))), nil
}

// monthsBefore keeps the day of the month, or takes the last of a month that lacks it.
func monthsBefore(now time.Time, months int) time.Time {
	moment := now.AddDate(0, -months, 0)
	if moment.Day() != now.Day() {
		return moment.AddDate(0, 0, -moment.Day())
	}
	return moment
}
