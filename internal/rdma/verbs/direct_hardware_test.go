//go:build cgo

package verbs_test

import (
	"net/netip"
	"os"
	"testing"

	"stride/internal/rdma"
	"stride/internal/rdma/verbs"
	"stride/test/mlx5sim"
)

// A queue is outside a thread domain where ibv_alloc_td has failed.
func TestDirectPathNeedsAThreadDomainOnlyForBlueFlame(t *testing.T) {
	onConnectXs(t, []string{"", "MLX5SIM_NO_BLUEFLAME=1"}, func(t *testing.T) {
		queue, err := open(t, mlx5sim.InfiniBand).NewQueue(rdma.QueueConfig{Connection: rdma.RC, Port: 1, QPs: 1})
		must(t, err)
		t.Cleanup(func() { must(t, queue.Close()) })
		err = verbs.Attach(queue)
		if os.Getenv("MLX5SIM_NO_BLUEFLAME") == "" {
			mustSay(t, err, "no doorbell register of its own")
		} else {
			must(t, err)
		}
	})
}

func TestDirectPathIgnoresTheSolicitedBitAsLibmlx5Does(t *testing.T) {
	if !mlx5sim.Inside(t, "ON_DOORBELL=1") {
		return
	}
	const kindAt, empty, solicited = 63, 15, 2
	w := newTwins(t, 1)
	write := w.request(rdma.Write, 0, 8)
	write.Flags = rdma.Signalled
	for twin := range w.queues {
		w.post(twin, write)
		cqe := w.rings[twin][0].Completions
		if cqe[kindAt]>>4 == empty {
			t.Fatal("looking at the ring did not run the NIC")
		}
		cqe[kindAt] |= solicited
		if _, err := w.await(twin, 1); err != nil {
			t.Errorf("twin %d: %v", twin, err)
		}
	}
}

func TestProofUsesItsOwnPodsGID(t *testing.T) {
	gid := func(addr, netdev string) rdma.GID {
		return rdma.GID{Addr: netip.MustParseAddr(addr), Type: rdma.GIDRoCEv2, Netdev: netdev}
	}
	neighbours := []rdma.GID{gid("fe80::1", ""), gid("::ffff:192.0.2.1", "")}
	linkLocal := gid("fe80::2", "net1")
	own := gid("::ffff:192.0.2.2", "net1")
	for want, table := range map[rdma.GID][]rdma.GID{
		own:           {neighbours[0], neighbours[1], linkLocal, own},
		linkLocal:     {neighbours[0], neighbours[1], linkLocal},
		neighbours[1]: neighbours,
	} {
		if got := verbs.ProofGID(table); got != want {
			t.Errorf("of %v it uses %v, want %v", table, got, want)
		}
	}
}
