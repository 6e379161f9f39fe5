package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"stride/internal/store"
)

func addFilterFlags(cmd *cobra.Command) *store.Filter {
	filter := new(store.Filter)
	flags := cmd.Flags()
	// An unset shell variable must not widen what rm deletes.
	name := func(into *string) func(string) error {
		return func(text string) error {
			*into = text
			if text == "" {
				return errors.New("the name is empty; * stands for any")
			}
			return nil
		}
	}
	const testHelp = "only runs with a test of this `NAME` or kind, such as 'write bw'; * is any text"
	flags.Func("test", testHelp, name(&filter.Test))
	flags.Func("host", "only runs on the host of this `NAME`", name(&filter.Host))
	flags.FuncP("device", "d", "only runs on the device of this `NAME`", name(&filter.Device))
	flags.Func("label", "only runs with the label of this `NAME`", name(&filter.Label))
	const sinceHelp = "only runs from this `DATE` on: 2025-03-01, '2025-03-01 14:00', today, 7d or 6mo"
	flags.Func("since", sinceHelp, func(text string) (err error) {
		filter.Since, _, err = store.ParseDate(text, time.Now())
		return err
	})
	flags.Func("until", "only runs up to and including this `DATE`", func(text string) (err error) {
		_, filter.Until, err = store.ParseDate(text, time.Now())
		return err
	})
	return filter
}
