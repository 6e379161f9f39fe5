package cli

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"stride/internal/spec"
	"stride/internal/store"
)

func addFilterFlags(cmd *cobra.Command) *store.Filter {
	filter, flags := new(store.Filter), cmd.Flags()
	// An unset shell variable must not widen what rm deletes.
	name := func(into *string) func(string) error {
		return func(text string) error {
			if *into = text; text == "" {
				return errors.New("the name is empty; * stands for any")
			}
			return nil
		}
	}
	flags.Func("test", "only runs with a test of this `NAME` or kind, such as 'write bw'; * is any text", name(&filter.Test))
	flags.Func("host", "only runs on the host of this `NAME`", name(&filter.Host))
	flags.FuncP("device", "d", "only runs on the device of this `NAME`", name(&filter.Device))
	flags.Func("label", "only runs with the label of this `NAME`", name(&filter.Label))
	flags.Func("since", "only runs from this `DATE` on: 2025-03-01, '2025-03-01 14:00', today or 7d", func(text string) (err error) {
		filter.Since, _, err = parseDate(text, time.Now())
		return err
	})
	flags.Func("until", "only runs up to and including this `DATE`", func(text string) (err error) {
		_, filter.Until, err = parseDate(text, time.Now())
		return err
	})
	return filter
}

// parseDate returns the first moment that text stands for, and the first after it.
func parseDate(text string, now time.Time) (from, to time.Time, err error) {
	text = strings.ToUpper(strings.TrimSpace(text))
	if back, named := map[string]int{"TODAY": 0, "YESTERDAY": 1}[text]; named {
		text = now.AddDate(0, 0, -back).Format(time.DateOnly)
	}
	text = strings.NewReplacer("/", "-", " ", "T").Replace(text)
	if day, err := time.ParseInLocation("2006-1-2", text, now.Location()); err == nil {
		return day, day.AddDate(0, 0, 1), nil
	}
	for layout, span := range map[string]time.Duration{"2006-1-2T15:04": time.Minute, "2006-1-2T15:04:05": time.Second, time.RFC3339: time.Second} {
		if moment, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return moment, moment.Add(span), nil
		}
	}
	text = strings.ReplaceAll(text, "T", " ")
	if ago, err := spec.ParseTime(text); err == nil && ago > 0 && strings.TrimRight(text, "0123456789") == text {
		return now.Add(-ago), now.Add(-ago), nil
	}
	return from, to, errors.New("give a date with the year first, such as 2025-03-01 or '2025-03-01 14:00', or an age such as 12h or 7d")
}
