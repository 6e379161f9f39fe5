//go:build cgo

package cli_test

import (
	"testing"

	"stride/internal/host/hosttest"
	"stride/test/calnic"
)

// The scripts run on calnic. $SYS is a sysfs tree that shows its device, and $NIC that device's PCI function.
func TestHardwareScripts(t *testing.T) {
	runScripts(t, "testdata/hardware", func() []string {
		tree := hosttest.New(t)
		nic := tree.InfiniBand("calnic0", "15b3:101b").Function.Write("local_cpulist", "0-1023")
		return append(calnic.New(t).Host("PAYLOAD=64").Env(), "SYS="+tree.Sys.Path, "NIC="+nic.Path)
	})
}
