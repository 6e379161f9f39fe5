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
	// All then holds every device, since the named ones are judged by their neighbours.
	All []Device `json:"all_devices,omitempty"`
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

// Node is a character device that verbs opens.
type Node struct {
	Path   string `json:"path"`
	Exists bool   `json:"exists"`
	Usable bool   `json:"usable"`
}

// Whole gives the facts as they were before -d narrowed them, as far as that is known.
func (f *Facts) Whole() *Facts {
	if f.Setup == nil || f.Setup.All == nil {
		return f
	}
	whole := *f
	whole.Devices = f.Setup.All
	whole.Setup = new(*f.Setup)
	whole.Setup.All = nil
	whole.Setup.Narrowed = false
	return &whole
}

// Census is Facts with as much of the Setup as tells which NICs the host has, and which of them
// this process may use. It is quick enough to come before a test.
func (s System) Census(infos ...rdma.Info) Facts {
	facts := s.Facts(infos...)
	facts.Setup = &Setup{
		Sysfs:     s.sys("class").isDir(),
		Copied:    s.Sysfs != "" && s.Root == "",
		Container: s.inContainer(),
		Nodes:     s.nodes(),
		Idle:      s.idleNICs(),
	}
	return facts
}

// Survey is Facts with the host's Setup and GPUs, each port's history, and each Ethernet port's fastest mode.
func (s System) Survey(infos ...rdma.Info) Facts {
	facts := s.Census(infos...)
	setup := facts.Setup
	setup.Memlock = s.memlock()
	setup.NUMANodes = len(ParseCPUs(s.sys("devices/system/node").text("online")))
	setup.Governors = map[string]int{}
	for _, cpu := range s.sys("devices/system/cpu").names() {
		if governor := s.sys("devices/system/cpu", cpu).text("cpufreq/scaling_governor"); governor != "" {
			setup.Governors[governor]++
		}
	}
	if !setup.Container {
		setup.IWPMD = s.runs("iwpmd")
	}
	readEach(len(facts.Devices), func(i int) { s.surveyPorts(&facts.Devices[i]) })
	facts.GPUs = s.GPUs()
	return facts
}

func (s System) surveyPorts(device *Device) {
	// The kernel logs errors when the counters of an NVSwitch management port are read.
	if device.Kind != rdma.Hardware || device.Marks.NVSwitch != "" {
		return
	}
	for i := range device.Ports {
		port := &device.Ports[i]
		if port.History == nil {
			port.History = s.history(s.rdmaDevice(device.Name).at("ports", strconv.Itoa(port.Number)), port)
		}
		if device.Function == Physical && port.LinkLayer == ethernet && len(port.Netdevs) > 0 {
			port.Netdevs[0].MaxSpeedGbps = s.fastestMode(port.Netdevs[0].Name)
		}
	}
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
	markers := []string{
		".dockerenv", "run/.containerenv", ".singularity.d", "run/secrets/kubernetes.io", "run/systemd/container",
	}
	marked := slices.ContainsFunc(markers, func(marker string) bool { return s.root(marker).exists() })
	inPod := s.Root == "" && os.Getenv("KUBERNETES_SERVICE_HOST") != ""
	return marked || inPod
}

func (s System) memlock() *uint64 {
	self := s.root("proc/self")
	capabilities, _ := strconv.ParseUint(self.fields("status", ":")["CapEff"], 16, 64)
	// CAP_IPC_LOCK lifts the limit, but not from inside a user namespace.
	if capabilities>>unix.CAP_IPC_LOCK&1 != 0 && self.text("uid_map") == "0 0 4294967295" {
		return nil
	}
	_, limits, _ := strings.Cut(string(self.bytes("limits")), "Max locked memory")
	soft, err := strconv.ParseUint(firstWord(limits), 10, 64)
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
			nodes[device] = Node{
				Path:   "/dev/infiniband/" + name,
				Exists: node.exists(),
				Usable: unix.Access(string(node), unix.R_OK|unix.W_OK) == nil,
			}
		}
	}
	return nodes
}

func (s System) runs(program string) *bool {
	proc := s.root("proc")
	if proc.text("1/comm") == "" {
		return nil
	}
	isProgram := func(pid int) bool { return proc.at(strconv.Itoa(pid)).text("comm") == program }
	return new(slices.ContainsFunc(proc.numbered(), isProgram))
}
