package cli

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"stride/internal/host"
)

// addSysfsFlag gives cmd --sysfs, and returns where it then reads the host's facts.
func addSysfsFlag(cmd *cobra.Command) *host.System {
	system := new(host.System)
	cmd.Flags().Func("sysfs", "read hardware facts from `DIR` in place of /sys", func(path string) error {
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			return errors.New("it is not a folder; name a copy of /sys, which holds class/infiniband")
		}
		system.Sysfs = path
		return nil
	})
	return system
}
