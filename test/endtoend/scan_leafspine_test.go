//go:build !race

package endtoend

import (
	"path/filepath"
	"slices"
	"testing"

	"stride/test/leafspine"
)

// The rates are low and the faults gross, so that a busy machine does not blur them. make bench has the whole table.
func TestAScanNamesTheCableOnLeavesAndSpines(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a whole scan of each fabric")
	}
	thisHost(t)
	const shape = "LEAVES=3 RATE=100 "
	for name, c := range map[string]struct {
		fabric leafspine.Fabric
		blamed []string
		failed string
	}{
		"collisions on a 1:1 fabric": {fabric: leafspine.Fabric{Shape: shape + "UPLINK=100"}},
		"a slow host and a lossy uplink": {
			leafspine.Fabric{Shape: shape + "DEAL=1", Faults: "slow:node1:25 loss:leaf2-spine1:4"},
			[]string{"leaf2-spine1", "node1"}, "node1",
		},
		"silent switches": {
			leafspine.Fabric{Shape: shape + "SILENT=1", Faults: "slow:leaf3-spine2:25"},
			[]string{"paths(leaf3)"}, "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			program := leafspine.ScanArguments(
				filepath.Join(home, "stride"),
				dir,
				6,
				"-D",
				"100ms",
				"--tolerance",
				"40%",
			)
			scan, err := leafspine.ReadScan(c.fabric.ForTest(t, program...), dir)
			if err != nil {
				t.Fatal(err)
			}
			passed := scan.ExitCode == 0
			if !slices.Equal(scan.Blamed, c.blamed) || scan.FailedHosts != c.failed || passed != (c.blamed == nil) {
				t.Errorf(
					"exit %d for %q, with the hosts %q: %+v",
					scan.ExitCode,
					scan.Blamed,
					scan.FailedHosts,
					scan.Run.Checks,
				)
			}
			for _, fault := range scan.Run.Faults {
				if fault.Replay == "" || fault.SourcePorts == nil {
					t.Errorf("nothing to replay in %+v", fault)
				}
			}
		})
	}
}
