// Package hosttest writes the sysfs and procfs of imaginary hosts, laid out as the kernel does.
package hosttest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"stride/internal/host"
	"stride/internal/rdma"
)

// Folder is a folder of a tree.
type Folder struct {
	t    testing.TB
	Path string
}

func (f Folder) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// At names a folder below f.
func (f Folder) At(path string) Folder { return Folder{f.t, filepath.Join(f.Path, path)} }

// Write takes pairs of a path and a line.
func (f Folder) Write(pairs ...string) Folder {
	for i := 0; i < len(pairs); i += 2 {
		path := f.At(pairs[i]).Path
		f.must(os.MkdirAll(filepath.Dir(path), 0o750))
		f.must(os.WriteFile(path, []byte(pairs[i+1]+"\n"), 0o600))
	}
	return f
}

// Link makes a relative link to a folder, which it creates.
func (f Folder) Link(path string, to Folder) {
	from := f.At(path).Path
	f.must(os.MkdirAll(to.Path, 0o750))
	f.must(os.MkdirAll(filepath.Dir(from), 0o750))
	relative, err := filepath.Rel(filepath.Dir(from), to.Path)
	f.must(err)
	f.must(os.Symlink(relative, from))
}

// Remove deletes files and folders.
func (f Folder) Remove(paths ...string) {
	for _, path := range paths {
		f.must(os.RemoveAll(f.At(path).Path))
	}
}

// Tree is a host's root folder.
type Tree struct {
	Folder
	Sys  Folder
	nics int
}

// New writes a healthy two-socket host with no NIC.
func New(t testing.TB) *Tree {
	root := Folder{t, t.TempDir()}
	root.Write(
		"etc/os-release", `PRETTY_NAME="Test Linux 1"`,
		"proc/sys/kernel/osrelease", "6.8.0",
		"proc/cpuinfo", "model name\t: Test CPU",
		"proc/1/comm", "init",
		"proc/self/status", "CapEff:\t0000000000000000\nCpus_allowed_list:\t0-15",
		"proc/self/limits", "Max locked memory         unlimited            unlimited            bytes",
		"sys/devices/system/node/online", "0-1",
		"sys/devices/system/cpu/cpu0/cpufreq/scaling_governor", "performance",
		"sys/class/dmi/id/sys_vendor", "Test",
		"sys/class/dmi/id/product_name", "Server",
	)
	return &Tree{Folder: root, Sys: root.At("sys")}
}

// System reads the tree.
func (t *Tree) System() host.System { return host.System{Sysfs: t.Sys.Path, Root: t.Path} }

// NIC is the folders of one RDMA device.
type NIC struct{ Bridge, Function, Device, Port, Netdev Folder }

// Config gives a configuration space with a maximum payload and ACS, as root reads it.
func Config(maxPayload int, redirect bool) string {
	config := make([]byte, 0x200)
	config[0x34] = 0x40                     // the first capability
	copy(config[0x40:], []byte{0x01, 0x60}) // power management, and next at 0x60
	config[0x60] = 0x10                     // PCI Express
	for 128<<(config[0x68]>>5) < maxPayload {
		config[0x68] += 1 << 5
	}
	copy(config[0x100:], []byte{0x01, 0, 0x01, 0x14}) // AER, and next at 0x140
	copy(config[0x140:], []byte{0x0d, 0, 0x01, 0, 0x5f, 0, 0x01, 0})
	if redirect {
		config[0x146] = 0x1d
	}
	return string(config)
}

func (f Folder) pcie() Folder {
	return f.Capable(Gen4x16).Write("config", Config(256, false))
}

// InfiniBand adds an HDR NIC with the PCI ID "vendor:device", on PCIe 4.0 x16 under a root port of its own.
func (t *Tree) InfiniBand(name, id string) NIC {
	bridge := t.Sys.At(fmt.Sprintf("devices/pci0000:00/0000:00:%02x.0", t.nics+1)).pcie()
	function := bridge.At(fmt.Sprintf("0000:%02x:00.0", t.nics+1)).pcie().Write("sriov_totalvfs", "8")
	return t.add(name, id, bridge, function, function)
}

// RoCE is InfiniBand with a 200GbE port, jumbo frames and an IPv4 address.
func (t *Tree) RoCE(name, id string) NIC {
	nic := t.InfiniBand(name, id)
	netdev := filepath.Base(nic.Netdev.Path)
	nic.Function.Write("class", ethernetClass)
	nic.Netdev.Write("mtu", "9000", "speed", "200000")
	mappedIPv4 := fmt.Sprintf("0000:0000:0000:0000:0000:ffff:c000:02%02x", t.nics)
	nic.Port.Write("link_layer", "Ethernet", "lid", "0x0",
		"gid_attrs/types/0", "IB/RoCE v1", "gid_attrs/ndevs/0", netdev,
		"gids/3", mappedIPv4, "gid_attrs/types/3", "RoCE v2", "gid_attrs/ndevs/3", netdev)
	return nic
}

// VF adds a virtual function of a NIC.
func (t *Tree) VF(parent NIC, name, id string) NIC {
	function := parent.Bridge.At(fmt.Sprintf("0000:%02x:%02x.%d", 0x80+t.nics/256, t.nics/8%32, t.nics%8))
	function.Write("current_link_speed", "Unknown", "current_link_width", "0").Link("physfn", parent.Function)
	return t.add(name, id, parent.Bridge, function, function)
}

// SubFunction adds a sub-function of a NIC.
func (t *Tree) SubFunction(parent NIC, name string) NIC {
	return t.add(name, "", parent.Bridge, parent.Function, parent.Function.At("mlx5_core.sf.2").Write("sfnum", "88"))
}

func (t *Tree) add(name, id string, bridge, function, owner Folder) NIC {
	if vendor, device, own := strings.Cut(id, ":"); own {
		function.Write("vendor", "0x"+vendor, "device", "0x"+device, "class", infiniBandClass,
			"numa_node", "0", "local_cpulist", "0-7")
		function.Link("driver", t.Sys.At("bus/pci/drivers/test_core"))
		t.Sys.Link("bus/pci/devices/"+filepath.Base(function.Path), function)
	}
	netdev := fmt.Sprintf("net%d", t.nics)
	node := fmt.Sprintf("uverbs%d", t.nics)
	t.nics++
	home := owner.At("infiniband/" + name)
	nic := NIC{Bridge: bridge, Function: function, Device: home, Port: home.At("ports/1")}
	nic.Netdev = owner.At("net/" + netdev)
	nic.Device.Write("fw_ver", "20.39.1002", "board_id", "TEST0001", "node_type", "1: CA").Link("device", owner)
	nic.Port.Write("state", "4: ACTIVE", "phys_state", "5: LinkUp", "link_layer", "InfiniBand",
		"rate", "200 Gb/sec (4X HDR)", "lid", "0x11",
		"gids/0", "fe80:0000:0000:0000:0200:00ff:fe00:0001", "gids/1", "fe80:0000:0000:0000:0000:0000:0000:0000",
		"gids/2", "0000:0000:0000:0000:0000:0000:0000:0000")
	nic.Netdev.Write("mtu", "2044", "dev_port", "0")
	t.Sys.Link("class/infiniband/"+name, nic.Device)
	t.Sys.Link("class/net/"+netdev, nic.Netdev)
	t.Write("sys/class/infiniband_verbs/"+node+"/ibdev", name, "dev/infiniband/"+node, "")
	return nic
}

// Survey reads every device of the tree, as if verbs had opened it and said no more than its name.
func (t *Tree) Survey() *host.Facts {
	var infos []rdma.Info
	for _, name := range t.System().DeviceNames() {
		infos = append(infos, rdma.Info{Name: name})
	}
	return new(t.System().Survey(infos...))
}
