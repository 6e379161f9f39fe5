//go:build cgo

package cli_test

import (
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"stride/internal/host/hosttest"
	"stride/test/calnic"
	"stride/test/duet"
)

// The scripts run on calnic. $SYS is a sysfs tree that shows its device, and $NIC that device's PCI function.
func TestHardwareScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/hardware", RequireExplicitExec: true,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "field": field},
		Setup: func(env *testscript.Env) error {
			for _, variable := range calnic.New(t).Host("PAYLOAD=64").Env() {
				name, value, _ := strings.Cut(variable, "=")
				env.Setenv(name, value)
			}
			tree := hosttest.New(t)
			env.Setenv("NIC", tree.InfiniBand("calnic0", "15b3:101b").Function.Write("local_cpulist", "0-1023").Path)
			env.Setenv("SYS", tree.Sys.Path)
			env.Setenv("HOME", filepath.Join(env.WorkDir, "home"))
			port, err := duet.FreePort()
			env.Setenv("PORT", strconv.Itoa(port))
			return err
		},
	})
}
