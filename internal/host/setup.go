package host

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/safchain/ethtool"
	"golang.org/x/sys/unix"

	"stride/internal/rdma"
)

// Setup is how a host is prepared for RDMA. It takes longer to read than a test can spare.
type Setup struct {
	// Sysfs is false where sysfs is missing, so that its silence proves nothing.
	Sysfs bool `json:"sysfs"`
	// Copied is set where sysfs is a stand-in, whose devices this machine need not have.
	Copied    bool `json:"copied,omitempty"`
	Container bool `json:"container,omitempty"`
	// Narrowed is set where the user named the devices, so that the host may have others.
	Narrowed bool `json:"narrowed,omitempty"`
	// Memlock is the bytes that may be locked. It is absent where there is no limit.
	Memlock *uint64 `json:"memlock,omitempty"`
	// Governors counts CPUs by their frequency governor.
	Governors map[string]int `json:"governors,omitempty"`
	NUMANodes int            `json:"numa_nodes,omitempty"`
	// Idle lists RDMA-capable NICs that show no RDMA device.
	Idle []IdleNIC `json:"idle_nics,omitempty"`
	// Nodes gives each device's character device, where sysfs names one.
	Nodes map[string]Node `json:"nodes,omitempty"`
	// IWPMD says whether the iWARP port mapper runs. It is absent where processes are hidden.
	IWPMD *bool `json:"iwpmd,omitempty"`
}

// IdleNIC is a PCI function that could do RDMA.
type IdleNIC struct {
	Identity
	Address string `json:"address"`
	Driver  string `json:"driver,omitempty"`
}

// Node is a character device that verbs opens.
type Node struct {
	Path   string `json:"path"`
	Exists bool   `json:"exists"`
	Usable bool   `json:"usable"`
}

// Survey is Facts with the host's Setup, and with each Ethernet port's fastest mode.
func (s System) Survey(infos ...rdma.Info) Facts {
	facts := s.Facts(infos...)
	setup := &Setup{
		Sysfs: s.sys("class").isDir(), Copied: s.Sysfs != "" && s.Root == "",
		Container: s.inContainer(), Memlock: s.memlock(), Governors: map[string]int{},
		NUMANodes: len(ParseCPUs(s.sys("devices/system/node").text("online"))), Nodes: s.nodes(),
	}
	for _, cpu := range s.sys("devices/system/cpu").names() {
		if governor := s.sys("devices/system/cpu", cpu).text("cpufreq/scaling_governor"); governor != "" {
			setup.Governors[governor]++
		}
	}
	s.scanPCI(setup)
	if !setup.Container {
		setup.IWPMD = s.runs("iwpmd")
	}
	for _, device := range facts.Devices {
		for _, port := range device.Ports {
			if device.Function == Physical && port.LinkLayer == ethernet && len(port.Netdevs) > 0 {
				port.Netdevs[0].MaxSpeedGbps = s.fastestMode(port.Netdevs[0].Name)
			}
		}
	}
	facts.Setup, facts.GPUs = setup, s.GPUs()
	return facts
}

func (s System) fastestMode(netdev string) (gbps float64) {
	s.askEthtool(func(tool *ethtool.Ethtool) {
		if settings, err := tool.GetLinkSettings(netdev); err == nil {
			for _, mode := range settings.SupportedLinkModes {
				gbps = max(gbps, leadingNumber(mode)/1000)
			}
		}
	})
	return gbps
}

func (s System) inContainer() bool {
	markers := []string{".dockerenv", "run/.containerenv", ".singularity.d", "run/secrets/kubernetes.io", "run/systemd/container"}
	return slices.ContainsFunc(markers, func(marker string) bool { return s.root(marker).exists() }) ||
		s.Root == "" && os.Getenv("KUBERNETES_SERVICE_HOST") != ""
}

func (s System) memlock() *uint64 {
	self := s.root("proc/self")
	capabilities, _ := strconv.ParseUint(self.fields("status", ":")["CapEff"], 16, 64)
	// CAP_IPC_LOCK lifts the limit, but not from inside a user namespace.
	if capabilities>>unix.CAP_IPC_LOCK&1 != 0 && self.text("uid_map") == "0 0 4294967295" {
		return nil
	}
	_, limits, _ := strings.Cut(string(self.bytes("limits")), "Max locked memory")
	soft, err := strconv.ParseUint(strings.Fields(limits + " -")[0], 10, 64)
	if err != nil {
		return nil
	}
	return &soft
}

func (s System) nodes() map[string]Node {
	nodes := map[string]Node{}
	class := s.sys("class/infiniband_verbs")
	for _, name := range class.names() {
		if device := class.at(name).text("ibdev"); device != "" {
			node := s.root("dev/infiniband", name)
			nodes[device] = Node{"/dev/infiniband/" + name, node.exists(), unix.Access(string(node), unix.R_OK|unix.W_OK) == nil}
		}
	}
	return nodes
}

func (s System) scanPCI(setup *Setup) {
	bus := s.sys("bus/pci/devices")
	// The second port of a bond or of a dual-port device has no RDMA device of its own.
	cardInUse := map[string]bool{}
	card := func(address string) string { return strings.TrimRight(address, "01234567") }
	for _, address := range bus.names() {
		function := bus.at(address)
		identity, listed := function.identity()
		switch {
		case len(function.at("infiniband").names()) > 0:
			cardInUse[card(address)] = true
		case listed && !function.at("physfn").exists():
			setup.Idle = append(setup.Idle, IdleNIC{identity, address, function.target("driver")})
		}
	}
	setup.Idle = slices.DeleteFunc(setup.Idle, func(nic IdleNIC) bool { return cardInUse[card(nic.Address)] })
}

func (s System) runs(program string) *bool {
	proc := s.root("proc")
	if proc.text("1/comm") == "" {
		return nil
	}
	return new(slices.ContainsFunc(proc.numbered(), func(pid int) bool { return proc.at(strconv.Itoa(pid)).text("comm") == program }))
}
