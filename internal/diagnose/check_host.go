package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/spec"
)

func checkDrivers(facts *host.Facts) []Check {
	if facts.Setup.Narrowed {
		return nil
	}
	devices := slices.DeleteFunc(slices.Clone(facts.Devices), func(d host.Device) bool { return d.Kind == rdma.Builtin })
	var checks []Check
	for _, nic := range facts.Setup.Idle {
		outcome := Fail
		if len(devices) > 0 {
			// Beside working devices, a NIC of another model is most likely for management.
			if !slices.ContainsFunc(devices, func(d host.Device) bool { return d.Model == nic.Model }) {
				continue
			}
			outcome = Warn
		}
		check := answer(outcome, "%s %s at %s has %s and no RDMA device", nic.Vendor, nic.Model, nic.Address, driverText(nic.Driver)).
			fixedBy("sudo modprobe %s; if that adds none, see dmesg and enable RDMA in the NIC's settings", nic.Family.Module())
		if facts.Setup.Container {
			check.Fix = "give the container the NIC's RDMA device, or on its host: " + check.Fix
		}
		checks = append(checks, check)
	}
	switch {
	case len(checks) > 0:
		return checks
	case len(devices) > 0:
		return []Check{answer(Pass, "RDMA devices found: %d", len(devices))}
	case !facts.Setup.Sysfs:
		return []Check{answer(Unknown, "verbs lists no RDMA device, and there is no sysfs to show a NIC").fixedBy("mount /sys, and give a container --device /dev/infiniband")}
	}
	return []Check{answer(Warn, "no RDMA NIC: only soft0, which runs over TCP, is in use").
		fixedBy("for the kernel's software RoCE: sudo rdma link add rxe0 type rxe netdev eth0")}
}

func driverText(driver string) string {
	if driver == "" {
		return "no driver"
	}
	return "the driver " + driver
}

func checkNode(setup *host.Setup, device *host.Device) Check {
	node, named := setup.Nodes[device.Name]
	switch {
	case device.Problem == "":
		return answer(Pass, "%s can be opened", cmp.Or(node.Path, "the device"))
	case setup.Copied:
		return notApplicable
	case !named:
		return answer(Fail, "sysfs shows the device but no uverbs node for it").fixedBy("sudo modprobe ib_uverbs")
	case !node.Exists && setup.Container:
		return answer(Fail, "sysfs shows the device, but this container lacks %s", node.Path).
			fixedBy("docker run --device /dev/infiniband --ulimit memlock=-1; in Kubernetes, request the RDMA device plugin's resource")
	case !node.Exists:
		return answer(Fail, "%s is missing", node.Path).fixedBy("sudo udevadm trigger --subsystem-match=infiniband_verbs; in a container, pass --device /dev/infiniband")
	case !node.Usable:
		return answer(Fail, "this user may not read and write %s", node.Path).fixedBy("sudo chmod a+rw %s", shellescape.Quote(node.Path))
	}
	return answer(Pass, "%s is there", node.Path)
}

func checkProvider(setup *host.Setup, device *host.Device) Check {
	switch {
	case device.Problem == "":
		return answer(Pass, "libibverbs drives this %s", cmp.Or(strings.TrimSpace(device.Vendor+" "+device.Model), "device"))
	case setup.Copied:
		return answer(Unknown, "the device is only in the tree given with --sysfs, so verbs cannot be tried on it")
	case !setup.Nodes[device.Name].Usable:
		return answer(Unknown, "verbs cannot be tried without the device node")
	}
	return answer(Fail, "%s", device.Problem).fixedBy("sudo apt install ibverbs-providers, or sudo dnf install libibverbs; then try ibv_devinfo")
}

func checkMemlock(setup *host.Setup) Check {
	const unusable, ample = 1 << 20, 1 << 30
	if setup.Memlock == nil {
		return answer(Pass, "locked memory is unlimited")
	}
	check := answer(Pass, "%s of memory may be locked, for all buffers and queues", spec.FormatBytes(*setup.Memlock))
	if *setup.Memlock >= ample {
		return check
	}
	check.Outcome = Warn
	if *setup.Memlock < unusable {
		check.Outcome = Fail
	}
	if setup.Container {
		return check.fixedBy("docker run --ulimit memlock=-1, or give the container CAP_IPC_LOCK")
	}
	return check.fixedBy("echo '* - memlock unlimited' | sudo tee /etc/security/limits.d/rdma.conf, then log in again; for a service, LimitMEMLOCK=infinity")
}

func checkGovernor(setup *host.Setup) Check {
	var slow []string
	for _, governor := range slices.Sorted(maps.Keys(setup.Governors)) {
		if governor != "performance" {
			slow = append(slow, fmt.Sprintf("%s on %d CPUs", governor, setup.Governors[governor]))
		}
	}
	switch {
	case len(setup.Governors) == 0:
		return answer(Unknown, "the kernel shows no frequency control, as in most virtual machines")
	case len(slow) > 0:
		return answer(Warn, "the governor is %s, which can raise latency", strings.Join(slow, ", ")).fixedBy("sudo cpupower frequency-set -g performance")
	}
	return answer(Pass, "the governor is performance")
}

func checkPCIe(device *host.Device) Check {
	nic := device.PCI.Link()
	if nic.Lanes == 0 {
		return answer(Unknown, "the PCIe link cannot be read, as in a guest or on an old kernel")
	}
	rate := func(l host.PCIeLink) float64 { return pcieGbps(l, 1<<20, 256, 30) }
	chain, needed := device.PCI.Chain, 0.0
	for _, port := range device.Ports {
		needed = max(needed, port.DataGbps*fullShare)
	}
	if best := chain[0].MaxLink; rate(nic) < rate(best) {
		check := answer(Warn, "the link runs at %s (%.0f Gb/s), and the NIC can do %s (%.0f Gb/s)", nic, rate(nic), best, rate(best))
		if len(chain) > 1 && chain[1].MaxLink.Lanes > 0 && (chain[1].MaxLink.Lanes < best.Lanes || chain[1].MaxLink.GTs < best.GTs) {
			return check.fixedBy("the slot offers only %s: move the NIC to a %s slot", chain[1].MaxLink, best)
		}
		return check.fixedBy("reseat the NIC and check the slot's BIOS settings; sudo lspci -vv -s %s shows LnkCap and LnkSta", shellescape.Quote(chain[0].Address))
	}
	for _, hop := range chain {
		if hop.Link.Lanes > 0 && rate(hop.Link) < needed {
			return answer(Warn, "%s at %s carries %.0f Gb/s, less than a port's %.0f Gb/s", hop.Link, hop.Address, rate(hop.Link), needed/fullShare).
				fixedBy("use a slot with a faster way to the CPU; lspci -tv shows the tree")
		}
	}
	return answer(Pass, "%s carries %.0f Gb/s", nic, rate(nic))
}

func checkNUMA(facts *host.Facts, device *host.Device) Check {
	local, allowed := host.ParseCPUs(device.LocalCPUs), host.ParseCPUs(facts.AllowedCPUs)
	switch {
	case device.NUMANode == nil && facts.Setup.NUMANodes == 1:
		return answer(Pass, "the host has one NUMA node")
	case device.NUMANode == nil:
		return answer(Unknown, "the firmware does not give the device's NUMA node")
	case len(local) == 0 || len(allowed) == 0:
		return answer(Unknown, "the device is on node %d, whose CPUs are not known", *device.NUMANode)
	case !slices.ContainsFunc(local, func(cpu int) bool { return slices.Contains(allowed, cpu) }):
		return answer(Warn, "the device is on node %d (CPUs %s), and this process may use only CPUs %s", *device.NUMANode, device.LocalCPUs, facts.AllowedCPUs).
			fixedBy("numactl --cpunodebind=%d stride ..., or ask the scheduler for CPUs on that node", *device.NUMANode)
	}
	return answer(Pass, "the device is on node %d, and this process may use its CPUs (%s)", *device.NUMANode, device.LocalCPUs)
}

func checkIOMMU(device *host.Device) Check {
	switch {
	case device.PCI == nil || device.PCI.IOMMU == "unknown":
		return answer(Unknown, "the kernel does not show the IOMMU's mode")
	case device.PCI.IOMMU == "":
		return answer(Pass, "no IOMMU translates the device's DMA")
	case device.PCI.IOMMU == "identity":
		return answer(Pass, "the IOMMU passes the device's DMA through")
	}
	return answer(Warn, "the IOMMU translates the device's DMA (%s), which may cost throughput", device.PCI.IOMMU).
		fixedBy("where the isolation is not needed, add iommu=pt (on Arm, iommu.passthrough=1) to the kernel's command line")
}

func checkACS(facts *host.Facts, device *host.Device) Check {
	if device.PCI == nil || len(device.PCI.Chain) < 2 {
		return answer(Unknown, "the bridges above the device are not visible")
	}
	if len(facts.GPUs) == 0 {
		return answer(Pass, "the host shows no GPU, whose peer-to-peer traffic ACS could slow")
	}
	bridges := device.PCI.Chain[1:]
	for i, hop := range bridges {
		switch isRootPort := i == len(bridges)-1; {
		case hop.Emulated:
			return answer(Unknown, "a hypervisor hides the bridges above the device")
		case hop.ACSRedirect == nil:
			return answer(Unknown, "only root can read whether ACS redirects peer-to-peer (GPU) traffic").fixedBy("sudo stride doctor")
		case *hop.ACSRedirect && (!isRootPort || len(bridges) == 1):
			return answer(Warn, "ACS on bridge %s sends peer-to-peer (GPU) traffic through the CPU", hop.Address).
				fixedBy("unless guests need the isolation: sudo setpci -s %s ECAP_ACS+6.w=0", shellescape.Quote(hop.Address))
		}
	}
	return answer(Pass, "no switch above the device redirects peer-to-peer traffic")
}

func checkPortMapper(setup *host.Setup, device *host.Device) Check {
	switch {
	case len(device.Ports) == 0 || device.Ports[0].Protocol != rdma.IWARP || device.Family == host.Alibaba:
		return notApplicable
	case setup.IWPMD == nil:
		return answer(Unknown, "the host's processes are not visible from here")
	case !*setup.IWPMD:
		return answer(Warn, "iwpmd is not running, so the NIC's TCP ports can clash with the kernel's").fixedBy("sudo systemctl start iwpmd")
	}
	return answer(Pass, "iwpmd is running")
}
