package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"stride/internal/gds"
	"stride/internal/host"
	"stride/internal/spec"
)

// addCuFileFlag gives a read or write bandwidth test --cufile. The function fills in what the flags leave open.
func addCuFileFlag(cmd *cobra.Command, system *host.System) func(spec.Spec) (spec.Spec, error) {
	const help = "take the NICs, size, depth and relaxed ordering from this cufile.json `FILE`"
	path := cmd.Flags().String("cufile", "", help)
	return func(flags spec.Spec) (spec.Spec, error) {
		if !cmd.Flags().Changed("cufile") {
			return flags, nil
		}
		config, err := gds.ReadConfig(*path)
		if err != nil {
			return flags, badInput(err)
		}
		var here *gds.Host
		if !spec.Device.In(flags) {
			here, err = gds.ReadHost(*system)
			if err != nil {
				return flags, err
			}
		}
		test, err := config.NetworkTest(here)
		if err != nil {
			return flags, badInput(err)
		}
		if taken := test.Without(flags.Options()...).Args(); taken != nil {
			tell(cmd, "From %s: %s", *path, strings.Join(taken, " "))
		}
		return test.Merge(flags), nil
	}
}
