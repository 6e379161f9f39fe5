package host

import (
	"cmp"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"stride/internal/result"
	"stride/internal/version"
)

func (s System) platform() result.Platform {
	cpu := s.root("proc").fields("cpuinfo", ":")
	dmi := s.sys("class/dmi/id")
	product := cmp.Or(dmi.text("product_name"), dmi.text("board_name"))
	platform := result.Platform{
		OS:          s.root("etc").fields("os-release", "=")["PRETTY_NAME"],
		Kernel:      s.root("proc/sys/kernel").text("osrelease"),
		Arch:        runtime.GOARCH,
		CPU:         cpu["model name"],
		Board:       strings.TrimSpace(dmi.text("sys_vendor") + " " + product),
		AllowedCPUs: s.root("proc/self").fields("status", ":")["Cpus_allowed_list"],
		Versions:    s.versions(),
	}
	if platform.CPU == "" && cpu["CPU part"] != "" {
		platform.CPU = "Arm implementer " + cpu["CPU implementer"] + " part " + cpu["CPU part"]
	}
	_, platform.CPUQuota = s.limitingCgroup()
	return platform
}

// versions reads libraries' versions from their file names, such as libibverbs.so.1.14.44.0, whose
// third number is rdma-core's release.
func (s System) versions() map[string]string {
	versions := map[string]string{"go": runtime.Version(), "stride": version.Current().String()}
	for line := range strings.Lines(string(s.root("proc/self").bytes("maps"))) {
		switch library, number, _ := strings.Cut(filepath.Base(strings.TrimSpace(line)), ".so."); library {
		case "libibverbs", "librdmacm", "libmlx5", "libmlx4", "libefa":
			versions[library] = oneLine(number)
		}
	}
	return versions
}

func (s System) tcp() *result.TCP {
	net := s.root("proc/sys/net")
	return &result.TCP{
		CongestionControl: net.text("ipv4/tcp_congestion_control"),
		Qdisc:             net.text("core/default_qdisc"),
		ReceiveBuffer:     net.text("ipv4/tcp_rmem"),
		SendBuffer:        net.text("ipv4/tcp_wmem"),
		MaxReceiveBuffer:  net.count("core/rmem_max"),
		MaxSendBuffer:     net.count("core/wmem_max"),
		Timestamps:        net.text("ipv4/tcp_timestamps"),
		ECN:               net.text("ipv4/tcp_ecn"),
	}
}

// limitingCgroup finds the tightest CPU quota above this process.
func (s System) limitingCgroup() (group dir, cores float64) {
	for _, files := range s.cgroups("cpu") {
		if quota := files.cpuQuota(); quota > 0 && (cores == 0 || quota < cores) {
			group = files
			cores = quota
		}
	}
	return group, cores
}

// cgroups lists a controller's groups above this process, under cgroup v1 or v2.
func (s System) cgroups(controller string) (groups []dir) {
	for line := range strings.Lines(string(s.root("proc/self").bytes("cgroup"))) {
		parts := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(parts) != 3 {
			continue
		}
		controllers := parts[1] // empty under v2
		if controllers != "" && !slices.Contains(strings.Split(controllers, ","), controller) {
			continue
		}
		// A container may see its own group at the mount's top, so the walk goes all the way up.
		for path := filepath.Join("/", parts[2]); ; path = filepath.Dir(path) {
			groups = append(groups, s.sys("fs/cgroup", controllers, path))
			if path == "/" {
				break
			}
		}
	}
	return groups
}

func (d dir) cpuQuota() float64 {
	quota, period, isV2 := strings.Cut(d.text("cpu.max"), " ")
	if !isV2 {
		quota = d.text("cpu.cfs_quota_us")
		period = d.text("cpu.cfs_period_us")
	}
	if leadingNumber(period) == 0 {
		return 0
	}
	return leadingNumber(quota) / leadingNumber(period)
}

// Record is the host as a result keeps it.
func (f *Facts) Record() result.Host {
	record := result.Host{Name: f.Name, Platform: f.Platform, TCP: f.TCP, Devices: []result.Device{}}
	for _, d := range f.Devices {
		device := result.Device{
			Name: d.Name, Kind: string(d.Kind), Vendor: d.Vendor, Model: d.Model, Function: d.Function,
			Firmware: d.Firmware, Family: string(d.Family), Board: d.Board,
			Driver: d.Driver, DriverVersion: d.DriverVersion,
			PCIe: d.PCI.Link().String(), NUMANode: d.NUMANode,
		}
		if d.PCI != nil {
			device.PCIAddress = d.PCI.Address
		}
		for _, p := range d.Ports {
			device.Ports = append(device.Ports, result.Port{
				Number: p.Number, State: p.State, Protocol: string(p.Protocol),
				Speed: p.SpeedName, RateGbps: p.RateGbps, MTU: p.MTU,
				Netdev: p.Netdev().Name, NetdevMTU: p.Netdev().MTU, QoS: p.QoS.Text(),
			})
		}
		record.Devices = append(record.Devices, device)
	}
	return record
}
