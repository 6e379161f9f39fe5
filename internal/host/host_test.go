package host_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"stride/internal/host"
	"stride/internal/host/hosttest"
	"stride/internal/rdma"
)

func want[T any](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if !reflect.DeepEqual(got, wanted) {
		t.Errorf("%s = %+v, want %+v", what, got, wanted)
	}
}

func TestConnectX6AtAGlance(t *testing.T) {
	tree := hosttest.New(t)
	tree.InfiniBand("ibp1s0", "15b3:101b").Function.Write("config", hosttest.Config(512, false))
	facts := tree.Survey()
	device := facts.Device("ibp1s0")
	want(
		t,
		"identity",
		device.Identity,
		host.Identity{Family: host.MLX5, Vendor: "NVIDIA", Model: "ConnectX-6", Function: host.Physical},
	)
	want(t, "firmware and driver", device.Firmware+" "+device.Driver, "20.39.1002 test_core")
	want(t, "PCIe", device.PCI.Link().String(), "PCIe 4.0 x16")
	want(t, "hops and payload", [2]int{len(device.PCI.Chain), device.PCI.Chain[0].MaxPayload}, [2]int{2, 512})
	want(t, "link", device.Port(1).Text(), "HDR 50 Gb/s x 4 = 200 Gb/s")
	want(t, "netdev", device.Port(1).Netdev().Name, "net0")
	want(t, "GIDs", len(device.Port(1).GIDs), 1)
	node, cpus := tree.System().Locality("ibp1s0")
	want(t, "node and CPU count", [2]int{node, len(cpus)}, [2]int{0, 8})

	record := facts.Record()
	want(
		t,
		"record",
		[]string{
			record.OS,
			record.Kernel,
			record.CPU,
			record.Board,
			record.Devices[0].Board,
			record.Devices[0].Ports[0].Speed,
		},
		[]string{"Test Linux 1", "6.8.0", "Test CPU", "Test Server", "TEST0001", "HDR"},
	)

	sent, _ := json.Marshal(facts)
	var received host.Facts
	if err := json.Unmarshal(sent, &received); err != nil {
		t.Fatal(err)
	}
	want(t, "devices after JSON", received.Devices, facts.Devices)
}

func TestFunctions(t *testing.T) {
	tree := hosttest.New(t)
	parent := tree.InfiniBand("pf", "15b3:1021")
	tree.SubFunction(parent, "sf")
	tree.VF(parent, "guest", "15b3:101e").Function.Remove("physfn")
	for i := range 256 {
		tree.VF(parent, fmt.Sprint("vf", i), "15b3:101e")
	}
	facts := tree.Survey()
	want(t, "devices", len(facts.Devices), 259)
	for name, wanted := range map[string]string{
		"pf": "ConnectX-7,physical,,PCIe 4.0 x16", "vf255": "ConnectX-7,virtual,pf,PCIe 4.0 x16",
		"sf": "ConnectX-7,sub-function,pf,PCIe 4.0 x16", "guest": "ConnectX,virtual,,",
	} {
		d := facts.Device(name)
		want(t, name, fmt.Sprintf("%s,%s,%s,%s", d.Model, d.Function, d.Parent, d.PCI.Link()), wanted)
	}
}

func TestIdentify(t *testing.T) {
	for _, c := range []struct {
		vendor, part uint32
		wanted       string
	}{
		{0x02c9, 4099, "mlx4 NVIDIA ConnectX-3"}, {0x02c9, 4129, "mlx5 NVIDIA ConnectX-7"}, {0x02c9, 0xa2dc, "mlx5 NVIDIA BlueField-3"},
		{0x02c9, 0x1099, "mlx5 NVIDIA device 1099"}, {0x8086, 0x1592, "irdma Intel E810"}, {0x8086, 0x12d2, "irdma Intel E830"},
		{0x8086, 0x37d0, "irdma-x722 Intel X722"}, {0x1678, 0x100, "nes Intel NetEffect NE020"}, {0x14e4, 0x1760, "bnxt_re Broadcom BCM57608"},
		{0x1425, 0x6407, "cxgb4 Chelsio T6"}, {0x1077, 0x8070, "qedr Marvell FastLinQ 41000"}, {0x1d0f, 0xefa1, "efa AWS EFA"},
		{0x19e5, 0xa222, "hns Huawei HNS"}, {0x1ded, 0x107f, "erdma Alibaba eRDMA"}, {0x1414, 0xba, "mana Microsoft MANA"},
		{0x1dd8, 0x1002, "ionic AMD Pensando"}, {0x1175, 0x24f0, "hfi1 Cornelis Omni-Path 100"}, {0xffffff, 0, "rxe Linux Soft-RoCE"},
		{0x626d74, 1, "siw Linux Soft-iWARP"}, {0xabcd, 1, " vendor abcd device 0001"},
	} {
		id := host.Identify(rdma.Info{VendorID: c.vendor, PartID: c.part})
		want(t, "identity", fmt.Sprint(id.Family, " ", id.Vendor, " ", id.Model), c.wanted)
	}
}

func TestSiwIsNotTheNICUnderIt(t *testing.T) {
	tree := hosttest.New(t)
	tree.RoCE("siw0", "15b3:101d").Device.Write("node_desc", "Software iWARP stack", "node_type", "4: RNIC")
	facts := tree.Survey()
	device := facts.Devices[0]
	want(
		t,
		"siw",
		fmt.Sprintf(
			"%s %s %s %v %v",
			device.Kind,
			device.Family,
			device.Ports[0].Protocol,
			device.PCI,
			facts.TCP != nil,
		),
		"kernel-software siw iWARP <nil> true",
	)
}

func TestLinkSpeeds(t *testing.T) {
	tree := hosttest.New(t)
	ib := tree.InfiniBand("ib", "15b3:1023")
	roce := tree.RoCE("roce", "15b3:101d")
	speed := func(name string, protocol rdma.Protocol) host.Speed {
		verbs := rdma.Port{Number: 1, State: rdma.PortActive, Protocol: protocol, SpeedCode: 128, WidthCode: 2}
		return tree.System().Facts(rdma.Info{Name: name, Ports: []rdma.Port{verbs}}).Devices[0].Ports[0].Speed
	}
	for rate, wanted := range map[string]string{
		"800 Gb/sec (4X XDR)": "XDR 200 Gb/s x 4 = 800 Gb/s 800.0", "100 Gb/sec (2X HDR)": "HDR 50 Gb/s x 2 = 100 Gb/s 100.0",
		"56 Gb/sec (4X FDR)": "FDR 14 Gb/s x 4 = 56 Gb/s 54.5", "40 Gb/sec (4X QDR)": "QDR 10 Gb/s x 4 = 40 Gb/s 32.0",
		"40 Gb/sec (4X FDR10)": "FDR10 10 Gb/s x 4 = 40 Gb/s 40.0", "10 Gb/sec (4X)": "SDR 2.5 Gb/s x 4 = 10 Gb/s 8.0",
		"2.5 Gb/sec": "2.5 Gb/s 2.5", "1600 Gb/sec (4X GDR)": "1600 Gb/s 1600.0", "": "NDR 100 Gb/s x 4 = 400 Gb/s 400.0",
	} {
		ib.Port.Write("rate", rate)
		got := speed("ib", rdma.InfiniBand)
		want(t, rate, fmt.Sprintf("%s %.1f", got.Text(), got.DataGbps), wanted)
	}
	roce.Port.Write("rate", "40 Gb/sec (4X QDR)")
	for megabits, wanted := range map[string]float64{"40000": 40, "25000": 25, "-1": 40, "4294967295": 40} {
		roce.Netdev.Write("speed", megabits)
		want(t, "Ethernet at "+megabits, speed("roce", rdma.RoCE).DataGbps, wanted)
	}
}

func TestNoOddFileHidesADevice(t *testing.T) {
	tree := hosttest.New(t)
	tree.RoCE("odd", "15b3:101d")
	var files []string
	_ = filepath.WalkDir(tree.Path, func(path string, entry fs.DirEntry, _ error) error {
		if entry.Type().IsRegular() {
			files = append(files, path)
		}
		return nil
	})
	spoilers := []func(path string) error{
		func(path string) error { return os.WriteFile(path, []byte("N/A (no PMA)\x1b[2J\xff"), 0o600) },
		func(path string) error { return os.WriteFile(path, []byte("99999999999999999999999"), 0o600) },
		func(path string) error { return os.Mkdir(path, 0o700) },
		func(path string) error { return unix.Mkfifo(path, 0o600) },
		func(path string) error { return os.Symlink(path, path) },
	}
	for _, path := range files {
		saved := filepath.Join(tree.Path, "saved")
		want(t, "moving", os.Rename(path, saved), nil)
		for _, spoil := range spoilers {
			want(t, "spoiling", spoil(path), nil)
			facts := tree.Survey()
			tree.System().Counters(facts)
			_, err := json.Marshal(facts)
			if err != nil || len(facts.Devices) != 1 || len(facts.Devices[0].Ports) != 1 {
				t.Errorf("with %s spoiled: %+v, %v", path, facts.Devices, err)
			}
			want(t, "removing", os.Remove(path), nil)
		}
		want(t, "restoring", os.Rename(saved, path), nil)
	}
}

func TestWithoutSysfs(t *testing.T) {
	system := host.System{Sysfs: filepath.Join(t.TempDir(), "none")}
	port := rdma.Port{Number: 1, State: rdma.PortActive, Protocol: rdma.InfiniBand, SpeedCode: 32, WidthCode: 2}
	device := system.Facts(rdma.Info{Name: "a", Kind: rdma.Hardware, VendorID: 0x2c9, PartID: 0x1017, Ports: []rdma.Port{port}}).Devices[0]
	want(t, "device", device.Model+" "+device.Ports[0].Text(), "ConnectX-5 EDR 25 Gb/s x 4 = 100 Gb/s")
	node, _ := system.Locality("a")
	want(t, "node", node, -1)
}

func TestCountersSince(t *testing.T) {
	tree := hosttest.New(t)
	port := tree.RoCE("a", "15b3:101d").Port
	tree.Write(
		"proc/self/cgroup",
		"0::/job/step",
		"sys/fs/cgroup/job/step/cpu.max",
		"max 100000",
		"sys/fs/cgroup/job/cpu.max",
		"50000 100000",
		"sys/fs/cgroup/job/cpu.stat",
		"usage_usec 9\nnr_throttled 1",
	)
	port.Write(
		"hw_counters/rose",
		"5",
		"hw_counters/wrapped",
		"4294967290",
		"hw_counters/reset",
		"70",
		"hw_counters/lifespan",
		"10",
		"counters/still",
		"3",
		"counters/odd",
		"N/A (no PMA)",
	)
	facts := tree.Survey()
	before := tree.System().Counters(facts)
	port.Write("hw_counters/rose", "12", "hw_counters/wrapped", "4", "hw_counters/reset", "2", "hw_counters/new", "99")
	tree.Write("sys/fs/cgroup/job/cpu.stat", "nr_throttled 4")
	want(t, "quota", facts.CPUQuota, 0.5)
	want(t, "lag in ms", tree.System().CounterLag(facts).Milliseconds(), 20)
	want(
		t,
		"changes",
		tree.System().Counters(facts).Since(before),
		host.Counters{
			"a:1":             {"rose": 7, "wrapped": 10, "reset": 2, "still": 0},
			host.CgroupSource: {"nr_throttled": 3},
		},
	)
}

func TestVLANOnABond(t *testing.T) {
	tree := hosttest.New(t)
	nic := tree.RoCE("a", "15b3:101d")
	net := tree.Sys.At("class/net")
	nic.Port.Write("gid_attrs/ndevs/0", "bond0.7", "gid_attrs/ndevs/3", "bond0.7")
	nic.Netdev.Write("ecn/roce_rp/enable/3", "1", "ecn/roce_rp/enable/4", "0")
	nic.Device.Write("tc/1/traffic_class", "Global tclass=106")
	net.At("bond0.7").Write("uevent", "DEVTYPE=vlan", "mtu", "1500").Link("lower_bond0", net.At("bond0"))
	net.Link("bond0/lower_net0", nic.Netdev)
	net.Link("bond0/lower_net1", net.At("net1"))
	port := tree.Survey().Devices[0].Ports[0]
	want(
		t,
		"netdev",
		port.Netdev(),
		host.Netdev{Name: "bond0.7", MTU: 1500, VLAN: true, Lower: []string{"net0", "net1"}},
	)
	want(t, "MTU", port.MTU, 1024)
	want(t, "QoS", port.QoS.Text(), "DCQCN on priority 3; traffic class forced to 106")
}

func TestThisMachine(t *testing.T) {
	facts := host.System{}.Survey(rdma.Info{Name: "soft0", Kind: rdma.Builtin})
	var kernel unix.Utsname
	var allowed unix.CPUSet
	want(
		t,
		"asking the kernel",
		[]error{unix.Uname(&kernel), unix.SchedGetaffinity(os.Getpid(), &allowed)},
		[]error{nil, nil},
	)
	want(t, "kernel", facts.Kernel, unix.ByteSliceToString(kernel.Release[:]))
	want(
		t,
		"CPUs",
		len(slices.DeleteFunc(host.ParseCPUs(facts.AllowedCPUs), func(cpu int) bool { return !allowed.IsSet(cpu) })),
		allowed.Count(),
	)
	if _, counted := (host.System{}).Counters(&facts)[host.TCPSource]["RetransSegs"]; !counted {
		t.Error("no TCP counters")
	}
}
