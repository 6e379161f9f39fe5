//go:build lab

package prober_test

import (
	"fmt"
	"os/exec"
	"testing"

	"stride/internal/flow"
	"stride/internal/launch"
)

// rxeWire joins two rxe devices. One device's packets to itself would pass no firewall.
const rxeWire = `ip link add near type veth peer name far
for end in near:1 far:2; do
  sysctl -qw net.ipv4.conf.${end%:*}.accept_local=1
  ip address add 198.18.0.${end#*:}/24 dev ${end%:*}
  ip link set ${end%:*} up
  rdma link add rxe_${end%:*} type rxe netdev ${end%:*}
done`

// dropEvery has the kernel drop every nth packet with a header's addresses and source port, and with 0 none.
func dropEvery(t *testing.T, h flow.Header, n int) {
	t.Helper()
	rule := ""
	if n > 0 {
		const match = "ip saddr %s ip daddr %s %s sport %d numgen inc mod %d == 0 drop;"
		rule = fmt.Sprintf(match, h.Source.Addr(), h.Destination.Addr(), h.Transport, h.Source.Port(), n)
	}
	const table = "table ip watch; delete table ip watch; table ip watch { chain in { type filter hook input priority 0; %s }; }"
	run(t, "nft", fmt.Sprintf(table, rule))
}

// findsRealDrops proves the key's header too, since only packets that have it are dropped.
func findsRealDrops(t *testing.T, options string, timing flow.Timing) {
	keys := variants(0, 1, 2)
	w := startWatch(t, gather(t, launch.Local, launch.LocalHosts(2), options), "", 50, keys...)
	t.Cleanup(func() { _ = exec.Command("nft", "delete table ip watch").Run() })
	if sum := w.until(keys[0], hasSent(20)); sum.Lost != 0 || sum.Timing != timing {
		t.Errorf("a sound path gave %+v", sum)
	}

	dropEvery(t, w.Header(keys[0]), 10)
	w.until(keys[0], func(sum flow.Reading) bool { return sum.Lost > 0 })
	w.reset()
	lossy := w.until(keys[0], hasSent(200))
	t.Logf("%+v lost %d of %d", w.Header(keys[0]), lossy.Lost, lossy.Sent)
	if share := float64(lossy.Lost) / float64(lossy.Sent); share < 0.05 || share > 0.15 {
		t.Errorf("a loss of every tenth packet shows as %+v", lossy)
	}

	dropEvery(t, w.Header(keys[0]), 1)
	w.until(keys[0], isDead)
	if beside := w.until(keys[1], hasSent(1)); beside.Lost != 0 {
		t.Errorf("the flow from another source port gave %+v", beside)
	}
	dropEvery(t, w.Header(keys[0]), 0)
	w.reset()
	w.until(keys[0], func(sum flow.Reading) bool { return sum.Sent > sum.Lost+20 })
	w.until(keys[1], hasTrip)
	w.Close(t.Context())
}

func TestRXEsDatagramsAreLostWhereTheKernelDropsThem(t *testing.T) {
	run(t, "sh", "-ec", rxeWire)
	t.Cleanup(func() {
		_ = exec.Command("sh", "-c", "rdma link delete rxe_near; rdma link delete rxe_far; ip link delete near").Run()
	})
	findsRealDrops(t, "device=rxe_near,rxe_far", flow.ByCPU)
}

func TestSIWsPortIsWatchedOverTCP(t *testing.T) { findsRealDrops(t, "device=siw0", flow.ByKernel) }
