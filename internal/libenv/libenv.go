// Package libenv gives the environment variables that point NCCL, UCX and the MPI libraries at a
// host's RDMA ports. docs/hardware.md says where each variable is documented.
package libenv

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"stride/internal/diagnose"
	"stride/internal/host"
	"stride/internal/inventory"
	"stride/internal/rdma"
)

// Variable is one setting of one library.
type Variable struct {
	Library string `json:"library"`
	Name    string `json:"name"`
	Value   string `json:"value"`
	Why     string `json:"why"`
}

type port struct {
	device *host.Device
	*host.Port
}

// ports are those that the libraries should use, all of one protocol.
type ports []port

// fabricPorts gives the inventory's fabric ports of one protocol and rate, since the libraries stripe
// evenly. Where the user named the ports, those of other rates stay.
func fabricPorts(facts *host.Facts) ports {
	var all ports
	for _, entry := range inventory.Of(facts).With(inventory.Fabric) {
		device := facts.Device(entry.Device)
		if device.Kind != rdma.Builtin {
			all = append(all, port{device, device.Port(entry.Number)})
		}
	}
	if len(all) == 0 {
		return nil
	}
	best := slices.MaxFunc(all, all.compare)
	named := facts.Setup != nil && facts.Setup.Narrowed
	return slices.DeleteFunc(all, func(p port) bool {
		return p.Protocol != best.Protocol || !named && p.gbps() != best.gbps()
	})
}

// compare orders the sets of ports that have one protocol and rate, by one port of each. The jobs'
// fabric is the set that carries the most, and a storage or front-end network has fewer ports.
func (all ports) compare(a, b port) int {
	infiniBand := func(p port) int {
		if p.Protocol == rdma.InfiniBand {
			return 1
		}
		return 0
	}
	return cmp.Or(
		cmp.Compare(all.totalGbpsLike(a), all.totalGbpsLike(b)),
		cmp.Compare(a.gbps(), b.gbps()),
		cmp.Compare(infiniBand(a), infiniBand(b)),
	)
}

// totalGbpsLike adds up the reachable ports that have one port's protocol and rate.
func (all ports) totalGbpsLike(one port) (total float64) {
	for _, p := range all {
		reachable := p.Protocol != rdma.RoCE || inventory.Addressed(p.Port)
		if reachable && p.Protocol == one.Protocol && p.gbps() == one.gbps() {
			total += max(0, p.gbps())
		}
	}
	return total
}

// gbps is the link's rate, or -1 for a software device, which any NIC outranks.
func (p port) gbps() float64 {
	if p.device.Kind != rdma.Hardware {
		return -1
	}
	return p.RateGbps
}

func (all ports) join(separator string, word func(port) string) string {
	words := make([]string, len(all))
	for i, p := range all {
		words[i] = word(p)
	}
	return strings.Join(slices.Compact(words), separator)
}

// common gives a value that every port has and agrees on, or "".
func (all ports) common(value func(port) (int, bool)) string {
	first, _ := value(all[0])
	for _, p := range all {
		if own, has := value(p); !has || own != first {
			return ""
		}
	}
	return strconv.Itoa(first)
}

// Variables gives the settings for a host, or none where it has no fabric port that the libraries
// can use. With events, they sleep or yield instead of polling.
func Variables(facts *host.Facts, events bool) []Variable {
	all := fabricPorts(facts)
	if len(all) == 0 {
		return nil
	}
	var variables []Variable
	library := ""
	set := func(name, value, why string) {
		if value != "" {
			variables = append(variables, Variable{library, name, value, why})
		}
	}
	waiting := func(name, what string) {
		if events {
			set(name, "1", what+"; 0: poll, for the lowest latency")
		} else {
			set(name, "0", "poll, for the lowest latency; 1: "+what)
		}
	}
	const (
		fabric   = "the fabric ports"
		routable = "the routable RoCE v2 GID"
		lossless = "a DSCP whose priority has PFC, with ECN"
	)
	names := all.join(",", func(p port) string { return fmt.Sprintf("%s:%d", p.device.Name, p.Number) })
	gid := all.common(func(p port) (int, bool) {
		gid, found := diagnose.RoutableGID(p.Port)
		return gid.Index, found
	})
	class := all.common(func(p port) (int, bool) {
		dscp, found := diagnose.LosslessDSCP(p.QoS.DCB)
		return rdma.ClassOfDSCP(dscp), found
	})
	protocol := all[0].Protocol
	provider := all[0].provider()
	// NCCL's own transport and UCX connect QPs by hand, which iWARP and EFA do not allow.
	byHand := protocol == rdma.InfiniBand || protocol == rdma.RoCE
	useUCX := byHand && all[0].device.Family != host.Cornelis

	library = "NCCL"
	if byHand {
		set("NCCL_IB_HCA", "="+names, fabric+", by exact name")
		set("NCCL_IB_GID_INDEX", gid, routable+"; optional from NCCL 2.21")
		set("NCCL_IB_TC", class, lossless)
	}
	library = "UCX"
	if useUCX {
		set("UCX_NET_DEVICES", names, fabric)
		set("UCX_IB_GID_INDEX", gid, routable)
		set("UCX_IB_TRAFFIC_CLASS", class, lossless)
	}
	library = "Open MPI"
	if useUCX {
		set("OMPI_MCA_pml", "ucx", "messages go through UCX")
		set("OMPI_MCA_osc", "ucx", "so do one-sided operations")
	} else {
		set("OMPI_MCA_pml", "cm", "messages go through libfabric")
		set("OMPI_MCA_mtl", "ofi", "messages go through libfabric")
		reliable := strings.Replace(provider, "verbs", "verbs;ofi_rxm", 1)
		set("OMPI_MCA_mtl_ofi_provider_include", reliable, "libfabric's provider for this NIC")
	}
	waiting("OMPI_MCA_mpi_yield_when_idle", "yield the CPU")

	library = "Intel MPI"
	set("I_MPI_FABRICS", "shm:ofi", "shared memory within a host, libfabric between hosts")
	set("I_MPI_OFI_PROVIDER", provider, "libfabric's provider for this NIC")
	if provider == "verbs" {
		set("FI_VERBS_IFACE", all[0].Netdev().Name, "the first port's interface")
	}

	library = "MVAPICH2"
	if provider == "mlx" || provider == "verbs" {
		set("MV2_IBA_HCA", all.join(":", func(p port) string { return p.device.Name }), "the devices with fabric ports")
		if protocol == rdma.RoCE {
			set("MV2_USE_RoCE", "1", "the ports are Ethernet")
			set("MV2_DEFAULT_GID_INDEX", gid, routable)
		}
		if protocol == rdma.IWARP {
			set("MV2_USE_IWARP_MODE", "1", "the ports speak iWARP")
		}
		waiting("MV2_USE_BLOCKING", "sleep on events")
	}
	return variables
}

// provider is the name of libfabric's provider for the port.
func (p port) provider() string {
	switch family := p.device.Family; {
	case family == host.MLX5:
		return "mlx"
	case family == host.EFA:
		return "efa"
	case family == host.Cornelis && strings.HasPrefix(p.device.Model, "Omni-Path"):
		return "psm2"
	case family == host.Cornelis:
		return "opx"
	}
	return "verbs"
}
