package hosttest

import (
	"fmt"
	"testing"
)

// The shapes are models of servers, written from public descriptions. None is a capture of a real one.

// Healthy holds the shapes in which doctor should find no fault.
var Healthy = map[string]func(testing.TB) *Server{
	"hgx-b200": HGXB200, "azure-ndv5": AzureNDv5, "aws-p5": AWSP5, "gh200": GH200, "gb300": GB300,
	"xdr-smi": XDRWithSMI, "pod-shared": SharedPod, "spare-ethernet": SpareEthernet,
	"lag": LAG, "bond-no-lag": BondWithoutLAG, "socket-direct": SocketDirect,
	"iwarp-vlan": IWARPOnVLAN, "mana": MANA, "broadcom": Broadcom,
	"rails": func(t testing.TB) *Server { return Rails(t, 4) },
}

func hdr(name string) Device {
	return Device{Name: name, Pose: "connectx6", Link: "ib", Gbps: 200, Board: "MT_0000000223"}
}

// Rails has up to eight like HDR cards, mlx5_0 and on.
func Rails(t testing.TB, rails int) *Server {
	s := NewServer(t)
	for n := range rails {
		s.Add(s.Card(0x11+0x20*n, "15b3:101b", 1, Gen4x16)[0], hdr(fmt.Sprint("mlx5_", n)))
	}
	return s
}

// HGXB200 has eight GPUs, each under a switch with one of the RoCE rails mlx5_4 to mlx5_11. The
// InfiniBand ports mlx5_0 to mlx5_3 lead only to its NVSwitches.
func HGXB200(t testing.TB) *Server {
	s := NewServer(t)
	for n, function := range s.Card(0x05, "15b3:1021", 4, PCIe{16, 2}) {
		nic := s.Add(function, Device{
			Name: fmt.Sprint("mlx5_", n), Pose: "connectx7", Link: "ib", Gbps: 100, Board: "MT_0000001121",
			Calnic: []string{"MTU=512", "SUBNET=host"},
		})
		nic.Port.Write("rate", "100 Gb/sec (2X HDR)")
		if n < 2 {
			function.VPD("VA", "MLX:MN=MLNX:SMDL=SW_MNG:MODL=C7010Z")
		}
	}
	for n := range 8 {
		at := func(offset, slot int) string { return fmt.Sprintf("0000:%02x:%02x.0", 0x18+0x10*n+offset, slot) }
		root := s.PCI(s.RootComplex(at(0, 0)[:7], n/4), at(0, 1), "8086:352a", Gen5x16)
		upstream := s.PCI(root, at(1, 0), "1000:c030", Gen5x16)
		left := s.PCI(upstream, at(2, 0), "1000:c030", Gen5x16).ACS(0)
		right := s.PCI(upstream, at(2, 1), "1000:c030", Gen5x16).ACS(0)
		s.AddGPU(s.PCI(left, at(3, 0), "10de:2901", Gen5x16))
		s.Add(s.PCI(right, at(4, 0), "15b3:1021", Gen5x16), Device{
			Name: fmt.Sprint("mlx5_", n+4), Pose: "connectx7", Link: "roce", Gbps: 400, Board: "MT_0000000838",
			Netdev: fmt.Sprint("rail", n),
		})
	}
	return s
}

// AzureNDv5 is a guest that shows no bridges. It has mlx5_an0 for accelerated networking, and the
// InfiniBand VFs mlx5_ib0 to mlx5_ib7, which pair in order with its eight GPUs.
func AzureNDv5(t testing.TB) *Server {
	s := NewServer(t)
	s.Sys.At("class/dmi/id").Write("sys_vendor", "Microsoft Corporation", "product_name", "Virtual Machine")
	passedThrough := func(domain, node int, id string) Folder {
		bus := fmt.Sprintf("%04x:00", domain)
		return s.PCI(s.RootComplex(bus, node), bus+":00.0", id, PCIe{})
	}
	frontEnd := passedThrough(0x7a3c, 0, "15b3:101a")
	s.accelerate("eth0", s.Interface("enP31292s1", frontEnd, 100))
	s.Add(frontEnd, Device{
		Name: "mlx5_an0", Pose: "connectx5", Link: "roce", Gbps: 100, Netdev: "eth0", Calnic: []string{"DROP=both"},
	})
	for n, domain := range []int{1, 2, 3, 8, 9, 10, 11, 12} {
		s.AddGPU(passedThrough(domain, n/4, "10de:2330"))
		rail := Device{Name: fmt.Sprint("mlx5_ib", n), Pose: "connectx7", Link: "ib", Gbps: 400}
		s.Add(passedThrough(0x101+n, n/4, "15b3:101e"), rail)
	}
	return s
}

// accelerate puts a VF's interface under a synthetic one of Hyper-V.
func (s *Server) accelerate(name string, vf Folder) {
	synthetic := s.Interface(name, Folder{}, 100)
	synthetic.Link("device", s.Sys.At("devices/vmbus/"+name))
	s.Bind(s.Sys.At("devices/vmbus/"+name), "hv_netvsc")
	Stack(synthetic, vf)
	vf.Link("master", synthetic)
}

// AWSP5 is a guest that shows its eight switches. Switch n holds GPU n and the EFAs efa_4n to
// efa_4n+3. calnic lists the first 16.
func AWSP5(t testing.TB) *Server {
	s := NewServer(t)
	s.Sys.At("class/dmi/id").Write("sys_vendor", "Amazon EC2", "product_name", "p5.48xlarge")
	for n := range 8 {
		at := func(offset int) string { return fmt.Sprintf("0000:%02x", 0x44+0x11*n+offset) }
		root := s.PCI(s.RootComplex(at(0), n/4), at(0)+":00.0", "1d0f:0200", Gen5x16)
		upstream := s.PCI(root, at(1)+":00.0", "1d0f:0200", Gen5x16)
		port := func(slot int) Folder {
			return s.PCI(upstream, fmt.Sprintf("%s:01.%d", at(2), slot), "1d0f:0200", Gen5x16)
		}
		for slot := range 4 {
			efa := Device{Name: fmt.Sprint("efa_", 4*n+slot), Pose: "efa", Link: "efa", Gbps: 100}
			s.Add(s.PCI(port(slot), at(11+slot)+":00.0", "1d0f:efa1", PCIe{16, 8}), efa)
		}
		s.AddGPU(s.PCI(port(4), at(15)+":00.0", "10de:2330", Gen5x16))
	}
	return s
}

// acsIsolated is source validation, both redirects and upstream forwarding.
const acsIsolated = 0x1d

func (s *Server) gracePort(domain, id string, acs byte) Folder {
	return s.PCI(s.RootComplex(domain+":00", 0), domain+":00:00.0", id, Gen5x16).ACS(acs)
}

func translated(function Folder) Folder { return function.Write("iommu_group/type", "DMA-FQ") }

// GH200 is a Grace with mlx5_0 and the GPU each on a root port, ACS on, and an IOMMU that translates.
func GH200(t testing.TB) *Server {
	s := NewServer(t)
	nic := s.PCI(s.gracePort("0000", "10de:22b2", acsIsolated), "0000:01:00.0", "15b3:1021", Gen5x16)
	s.Add(translated(nic), Device{Name: "mlx5_0", Pose: "connectx7", Link: "ib", Gbps: 400})
	oneLane := PCIe{16, 1}
	port := s.gracePort("0009", "10de:22b1", acsIsolated).Capable(oneLane)
	s.AddGPU(translated(s.PCI(port, "0009:01:00.0", "10de:2342", oneLane)))
	return s
}

// GB300 is a Grace with two ConnectX-8, each of which has a Data Direct function beside a GPU. The
// pairs cross: mlx5_0 goes with the second GPU by address, and mlx5_1 with the first.
func GB300(t testing.TB) *Server {
	const connectXSwitch = "15b3:197c"
	s := NewServer(t)
	for n, domains := range [][2]string{{"0000", "0009"}, {"0002", "0008"}} {
		own := domains[0]
		shared := domains[1]
		serial := fmt.Sprintf("%032x", n+1)
		upstream := s.PCI(s.gracePort(own, "10de:22b2", acsIsolated), own+":01:00.0", connectXSwitch, Gen5x16)
		port := s.PCI(upstream, own+":02:00.0", connectXSwitch, Gen6x16).ACS(acsIsolated)
		nic := s.PCI(port, own+":03:00.0", "15b3:1023", Gen6x16).VPD("V3", serial)
		s.Add(translated(nic), Device{
			Name: fmt.Sprint("mlx5_", n), Pose: "connectx8", Link: "ib", Gbps: 800,
			Calnic: []string{"DATA_DIRECT=" + shared + ":03:00.0"},
		})

		upstream = s.PCI(s.gracePort(shared, "10de:22b1", 0x1c), shared+":01:00.0", connectXSwitch, Gen5x16)
		port = s.PCI(upstream, shared+":02:00.0", connectXSwitch, Gen6x16).ACS(0x19)
		translated(s.PCI(port, shared+":03:00.0", "15b3:2100", Gen6x16)).Write("class", dmaClass).VPD("V3", serial)
		port = s.PCI(upstream, shared+":02:01.0", connectXSwitch, Gen6x16).ACS(0x15)
		upstream = s.PCI(port, shared+":04:00.0", connectXSwitch, Gen6x16)
		port = s.PCI(upstream, shared+":05:00.0", connectXSwitch, Gen6x16).ACS(acsIsolated)
		s.AddGPU(translated(s.PCI(port, shared+":06:00.0", "10de:31c2", Gen6x16)))
	}
	return s
}

// XDRWithSMI has the multi-plane mlx5_0, and smi0 on the same function, which has no uverbs node.
func XDRWithSMI(t testing.TB) *Server {
	s := NewServer(t)
	function := s.Card(0x41, "15b3:1023", 1, Gen6x16)[0]
	s.Add(function, Device{Name: "mlx5_0", Pose: "connectx8", Link: "ib", Gbps: 800})
	s.Add(function, Device{Name: "smi0", Link: "ib", Gbps: 200, Unlisted: true})
	function.Remove("infiniband_verbs/uverbs1")
	s.Sys.Remove("class/infiniband_verbs/uverbs1")
	return s
}

// SharedPod is a pod that sees its host's five devices, and was given mlx5_2.
func SharedPod(t testing.TB) *Server {
	s := NewServer(t)
	s.Write("run/secrets/kubernetes.io/serviceaccount/namespace", "default")
	for n := range 5 {
		device := hdr(fmt.Sprint("mlx5_", n))
		device.Unlisted = n != 2
		s.Add(s.Card(0x21+0x20*n, "15b3:101b", 1, Gen4x16)[0], device)
	}
	return s
}

// SpareEthernet has the InfiniBand rail mlx5_0, and a card with mlx5_1 and mlx5_2 that has never had a cable.
func SpareEthernet(t testing.TB) *Server {
	s := Rails(t, 1)
	for n, function := range s.Card(0x4b, "15b3:101f", 2, PCIe{16, 8}) {
		s.Add(function, Device{
			Name: fmt.Sprint("mlx5_", n+1), Pose: "connectx6", Link: "roce", Gbps: 25,
			Netdev: fmt.Sprintf("ens2f%d", n), NeverLinked: true,
		})
	}
	return s
}

// LAG has mlx5_bond_0 over both ports of one card, which are ens1f0 and ens1f1.
func LAG(t testing.TB) *Server {
	s := NewServer(t)
	functions := s.Card(0x98, "15b3:101d", 2, Gen4x16)
	s.Bond("bond0", 200, s.Interface("ens1f0", functions[0], 100), s.Interface("ens1f1", functions[1], 100))
	s.Add(functions[0], Device{Name: "mlx5_bond_0", Pose: "connectx6", Link: "roce", Gbps: 200, Netdev: "bond0"})
	return s
}

// BondWithoutLAG has two E810 cards, ens1 and ens2, under a bond that the GIDs of irdma0 and irdma1 both name.
func BondWithoutLAG(t testing.TB) *Server {
	s := NewServer(t)
	functions := []Folder{s.Card(0x17, "8086:1592", 1, Gen4x16)[0], s.Card(0x65, "8086:1592", 1, Gen4x16)[0]}
	s.Bond("bond0", 200, s.Interface("ens1", functions[0], 100), s.Interface("ens2", functions[1], 100))
	for n, function := range functions {
		s.Add(function, Device{
			Name: fmt.Sprint("irdma", n), Pose: "e810", Link: "roce", Gbps: 100, Netdev: "bond0",
			Calnic: []string{"MTU=4096"},
		})
	}
	return s
}

// SocketDirect has one HDR port, which each socket reaches over PCIe 3.0 as mlx5_0 or mlx5_1.
func SocketDirect(t testing.TB) *Server {
	s := NewServer(t)
	for n := range 2 {
		device := hdr(fmt.Sprint("mlx5_", n))
		device.Calnic = []string{"RATE=100"} // calnic cannot share a wire between devices
		nic := s.Add(s.Card(0x3b+0x74*n, "15b3:101b", 1, Gen3x16)[0], device)
		nic.Device.Write("sys_image_guid", "02ca:1c00:0001:0000")
	}
	return s
}

// IWARPOnVLAN has irdma0 on eno1, under the VLAN eno1.100.
func IWARPOnVLAN(t testing.TB) *Server {
	s := NewServer(t)
	s.Write("proc/77/comm", "iwpmd")
	device := Device{Name: "irdma0", Pose: "x722", Link: "iwarp", Gbps: 25, Netdev: "eno1"}
	nic := s.Add(s.Card(0x5e, "8086:37d0", 1, PCIe{8, 8})[0], device)
	Stack(s.Interface("eno1.100", Folder{}, 25).Write("uevent", "DEVTYPE=vlan"), nic.Netdev)
	return s
}

// MANA is an Azure guest with mana_0, under a kernel that reports a largest message of 0.
func MANA(t testing.TB) *Server {
	s := NewServer(t)
	function := s.PCI(s.RootComplex("7870:00", 0), "7870:00:00.0", "1414:00ba", PCIe{})
	s.accelerate("eth1", s.Interface("enP30832s1", function, 100))
	s.Add(function, Device{
		Name: "mana_0", Pose: "microsoft", Link: "roce", Gbps: 100, Netdev: "eth1", Calnic: []string{"MAX_MESSAGE=0"},
	})
	return s
}

// Broadcom has the Thor 2 bnxt_re0, under an rdma-core that offers ibv_wr.
func Broadcom(t testing.TB) *Server {
	s := NewServer(t)
	s.Add(s.Card(0x21, "14e4:1760", 1, Gen5x16)[0], Device{
		Name: "bnxt_re0", Pose: "broadcom", Link: "roce", Gbps: 400, Netdev: "ens3np0",
		Calnic: []string{"PART=0x1760", "WR_API=1"},
	})
	return s
}
