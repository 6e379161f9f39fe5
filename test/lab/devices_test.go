//go:build lab

package lab_test

import (
	"os/exec"
	"strings"
	"testing"

	"stride/test/lab"
)

// rdma-core's own tool is the judge, so that a broken lab is not taken for a broken stride.
func TestGuestHasBothDevices(t *testing.T) {
	for device, transport := range map[string]string{lab.RoCE.Device: "RoCE v2", lab.IWARP.Device: "iWARP"} {
		out, err := exec.CommandContext(t.Context(), "ibv_devinfo", "-v", "-d", device).CombinedOutput()
		if err != nil || !strings.Contains(string(out), "PORT_ACTIVE") || !strings.Contains(string(out), transport) {
			t.Errorf("%s is not an active %s device: %v\n%s", device, transport, err, out)
		}
	}
}
