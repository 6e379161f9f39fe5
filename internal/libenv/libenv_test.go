package libenv

import (
	"strings"
	"testing"

	"stride/internal/host"
	"stride/internal/host/hosttest"
)

func settings(facts *host.Facts, events bool) string {
	var lines []string
	for _, v := range Variables(facts, events) {
		lines = append(lines, v.Name+"="+v.Value)
	}
	return " " + strings.Join(lines, " ") + " "
}

func check(t *testing.T, got, present, absent string) {
	t.Helper()
	for word := range strings.FieldsSeq(present) {
		if !strings.Contains(got, " "+word+" ") {
			t.Errorf("%s is missing from%s", word, got)
		}
	}
	for word := range strings.FieldsSeq(absent) {
		if strings.Contains(got, word) {
			t.Errorf("%s is in%s", word, got)
		}
	}
}

func TestInfiniBandLeavesOutManagementAndDownPorts(t *testing.T) {
	tree := hosttest.New(t)
	tree.RoCE("a_management", "15b3:101f").Netdev.Write("speed", "25000")
	tree.InfiniBand("ib0", "15b3:101b")
	tree.InfiniBand("ib1", "15b3:101b").Port.Write("state", "1: DOWN")
	tree.InfiniBand("ib2", "15b3:101b")
	check(
		t,
		settings(tree.Survey(), false),
		"NCCL_IB_HCA==ib0:1,ib2:1 UCX_NET_DEVICES=ib0:1,ib2:1 OMPI_MCA_pml=ucx I_MPI_OFI_PROVIDER=mlx MV2_IBA_HCA=ib0:ib2 MV2_USE_BLOCKING=0",
		"GID RoCE _TC",
	)
	check(t, settings(tree.Survey(), true), "MV2_USE_BLOCKING=1 OMPI_MCA_mpi_yield_when_idle=1", "")
}

func TestRoCESetsOnlyWhatPortsAgreeOn(t *testing.T) {
	tree := hosttest.New(t)
	tree.RoCE("a", "14e4:1750")
	facts := tree.Survey()
	facts.Devices[0].Ports[0].QoS.DCB = &host.DCB{
		PFC:            []int{3},
		Trust:          host.TrustDSCP,
		PriorityOfDSCP: map[int]int{24: 3, 26: 3},
	}
	check(
		t,
		settings(facts, false),
		"NCCL_IB_GID_INDEX=3 NCCL_IB_TC=106 UCX_IB_TRAFFIC_CLASS=106 MV2_USE_RoCE=1 FI_VERBS_IFACE=net0",
		"",
	)
	tree.RoCE("b", "14e4:1750").Port.Remove("gids/3")
	check(t, settings(tree.Survey(), false), "UCX_NET_DEVICES=a:1,b:1", "GID _TC")
}

func TestEFAGoesThroughLibfabric(t *testing.T) {
	tree := hosttest.New(t)
	tree.InfiniBand("efa", "1d0f:efa1")
	check(
		t,
		settings(tree.Survey(), false),
		"OMPI_MCA_mtl_ofi_provider_include=efa I_MPI_OFI_PROVIDER=efa",
		"NCCL UCX MV2",
	)
}

func TestIWARPIsNamedToMVAPICH(t *testing.T) {
	tree := hosttest.New(t)
	tree.RoCE("a", "8086:1592").Device.Write("node_type", "4: RNIC")
	check(t, settings(tree.Survey(), false), "MV2_USE_IWARP_MODE=1 I_MPI_OFI_PROVIDER=verbs", "NCCL UCX RoCE")
}

func TestTheFabricIsTheSetThatCarriesTheMost(t *testing.T) {
	ethernet := func(gbps int) (*hosttest.Server, hosttest.NIC) {
		s := hosttest.Rails(t, 2)
		device := hosttest.Device{Name: "storage", Link: "roce", Gbps: gbps, Netdev: "eth0"}
		return s, s.Add(s.Card(0x05, "15b3:1021", 1, hosttest.Gen5x16)[0], device)
	}
	const rails = "UCX_NET_DEVICES=mlx5_0:1,mlx5_1:1"
	s, _ := ethernet(200)
	check(t, settings(s.Survey(), false), rails, "storage")

	s, nic := ethernet(800)
	check(t, settings(s.Survey(), false), "UCX_NET_DEVICES=storage:1", "mlx5_")
	nic.Port.Remove("gids/1")
	check(t, settings(s.Survey(), false), rails, "storage")
}
