package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"stride/internal/host"
	"stride/internal/inventory"
	"stride/internal/rdma"
	"stride/internal/spec"
)

func isBuiltin(device host.Device) bool { return device.Kind == rdma.Builtin }

func hasRDMADevice(facts *host.Facts) bool {
	return slices.ContainsFunc(facts.Devices, func(d host.Device) bool { return d.Kind != rdma.Builtin })
}

// OnlySoft0 reports whether a host has no RDMA device, and the user did not ask for soft0.
func OnlySoft0(survey *host.Facts) bool {
	return !hasRDMADevice(survey) && (survey.Setup == nil || !survey.Setup.Narrowed)
}

func (h *hostChecker) checkDrivers() []Check {
	setup := h.facts.Setup
	if setup.Narrowed {
		return nil
	}
	var checks []Check
	for _, nic := range setup.Idle {
		if h.roles.Find(nic.Address, 0).Role != inventory.Missing {
			continue
		}
		check := answer(Fail, "%s %s at %s has %s and no RDMA device",
			nic.Vendor, nic.Model, nic.Address, driverText(nic.Driver))
		check = check.fixedBy("run sudo modprobe %s; "+
			"if no device appears, see dmesg and enable RDMA in the NIC's settings", nic.Family.Module())
		if slices.ContainsFunc(h.facts.Devices, func(d host.Device) bool { return d.Family == nic.Family }) {
			check = check.fixedBy("the driver works for other NICs, so see why it failed here: sudo dmesg | grep %s",
				shellescape.Quote(nic.Address))
		} else if setup.Container {
			check.Fix = "give the container the NIC's RDMA device, or on the container's host " + check.Fix
		}
		checks = append(checks, check)
	}
	const overTCP = "to check soft0, which runs over TCP, give -d soft0"
	devices := slices.DeleteFunc(slices.Clone(h.facts.Devices), isBuiltin)
	switch {
	case len(checks) > 0:
		return checks
	case len(devices) > 0:
		return []Check{answer(Pass, "RDMA devices found: %d", len(devices))}
	case !setup.Sysfs:
		return []Check{answer(Fail, "verbs lists no RDMA device, and there is no sysfs to show a NIC").
			fixedBy("mount /sys, and give a container --device /dev/infiniband; " + overTCP)}
	}
	return []Check{answer(Fail, "the host has no RDMA NIC").
		fixedBy("if it should have one, see lspci and dmesg; " + overTCP)}
}

// checkFabric fails a host whose rails have all vanished, and left only ports that lead elsewhere.
func (h *hostChecker) checkFabric() Check {
	othersFail := len(h.roles.With(inventory.Missing, inventory.NotOurs)) > 0
	if len(h.roles.With(inventory.Fabric)) > 0 || othersFail {
		return notApplicable
	}
	return answer(Fail, "no port belongs to a fabric").
		fixedBy("if the host should have more NICs, see lspci and dmesg; " +
			"if one of these ports is the fabric, name it with -d")
}

// checkFirmware warns of a NIC whose firmware is not the commonest among the NICs of its model.
func (h *hostChecker) checkFirmware(device *host.Device) Check {
	twins := h.twinsOf(device)
	if device.Firmware == "" || len(twins) == 0 {
		return notApplicable
	}
	known := slices.DeleteFunc(append(twins, device), func(d *host.Device) bool { return d.Firmware == "" })
	usual := inventory.Commonest(known, func(d *host.Device) string { return d.Firmware })
	if usual == device.Firmware {
		return answer(Pass, "the firmware is %s", usual)
	}
	other := known[slices.IndexFunc(known, func(d *host.Device) bool { return d.Firmware == usual })]
	return answer(Warn, "the firmware is %s, but %s, a NIC of the same model, has %s",
		device.Firmware, other.Name, usual).
		fixedBy("install the same firmware on all these NICs; new firmware takes effect after a restart")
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
		return answer(Fail, "sysfs shows the device but no uverbs node for it").fixedBy("run sudo modprobe ib_uverbs")
	case !node.Exists && setup.Container:
		return answer(Fail, "sysfs shows the device, but this container lacks %s", node.Path).
			fixedBy("use docker run --device /dev/infiniband --ulimit memlock=-1; " +
				"in Kubernetes, request the RDMA device plugin's resource")
	case !node.Exists:
		return answer(Fail, "%s is missing", node.Path).
			fixedBy("run sudo udevadm trigger --subsystem-match=infiniband_verbs; " +
				"in a container, pass --device /dev/infiniband")
	case !node.Usable:
		return answer(Fail, "this user may not read and write %s", node.Path).
			fixedBy("run sudo chmod a+rw %s", shellescape.Quote(node.Path))
	}
	return answer(Pass, "%s exists", node.Path)
}

func checkProvider(setup *host.Setup, device *host.Device) Check {
	switch {
	case device.Problem == "":
		return answer(Pass, "libibverbs drives this %s",
			cmp.Or(strings.TrimSpace(device.Vendor+" "+device.Model), "device"))
	case setup.Copied:
		return answer(Unknown, "the device is only in the tree given with --sysfs, so verbs cannot be tried on it")
	case !setup.Nodes[device.Name].Usable:
		return answer(Unknown, "verbs cannot be tried without the device node")
	}
	return answer(Fail, "%s", device.Problem).
		fixedBy("run sudo apt install ibverbs-providers, or sudo dnf install libibverbs; then try ibv_devinfo")
}

func checkMemlock(setup *host.Setup) Check {
	const (
		unusable = 1 << 20 // too little for the queues and buffers of even a small test
		ample    = 1 << 30 // enough for all but the largest tests
	)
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
		return check.fixedBy("use docker run --ulimit memlock=-1, or give the container CAP_IPC_LOCK")
	}
	return check.fixedBy("run echo '* - memlock unlimited' | sudo tee /etc/security/limits.d/rdma.conf, " +
		"then log in again; for a service, set LimitMEMLOCK=infinity")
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
		return answer(Warn, "the governor is %s, which can raise latency", strings.Join(slow, ", ")).
			fixedBy("run sudo cpupower frequency-set -g performance")
	}
	return answer(Pass, "the governor is performance")
}

func checkNUMA(facts *host.Facts, device *host.Device) Check {
	local := host.ParseCPUs(device.LocalCPUs)
	allowed := host.ParseCPUs(facts.AllowedCPUs)
	switch {
	case device.NUMANode == nil && facts.Setup.NUMANodes == 1:
		return answer(Pass, "the host has one NUMA node")
	case device.NUMANode == nil:
		return answer(Unknown, "the firmware does not give the device's NUMA node")
	case len(local) == 0 || len(allowed) == 0:
		return answer(Unknown, "the device is on node %d, whose CPUs are not known", *device.NUMANode)
	case !slices.ContainsFunc(local, func(cpu int) bool { return slices.Contains(allowed, cpu) }):
		return answer(Warn, "the device is on node %d (CPUs %s), and this process may use only CPUs %s",
			*device.NUMANode, device.LocalCPUs, facts.AllowedCPUs).
			fixedBy("run stride under numactl --cpunodebind=%d, or ask the scheduler for CPUs on that node",
				*device.NUMANode)
	}
	return answer(Pass, "the device is on node %d, and this process may use its CPUs (%s)",
		*device.NUMANode, device.LocalCPUs)
}

func checkPortMapper(setup *host.Setup, device *host.Device) Check {
	switch {
	case len(device.Ports) == 0 || device.Ports[0].Protocol != rdma.IWARP || device.Family == host.Alibaba:
		return notApplicable
	case setup.IWPMD == nil:
		return answer(Unknown, "the host's processes are not visible from here")
	case !*setup.IWPMD:
		return answer(Warn, "iwpmd is not running, so the NIC's TCP ports can clash with the kernel's").
			fixedBy("run sudo systemctl start iwpmd")
	}
	return answer(Pass, "iwpmd is running")
}
