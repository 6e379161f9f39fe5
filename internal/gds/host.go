package gds

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"stride/internal/devices"
	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/route"
)

// Host is what a cufile.json must agree with.
type Host struct {
	Name   string
	Ports  []Port
	GPUs   []host.GPU
	Mounts []host.Mount
	// NvidiaFS is set where that kernel module is loaded.
	NvidiaFS bool
	// CompatForced and P2PDMA are set where the environment turns those modes on.
	CompatForced, P2PDMA bool
}

// Port is an RDMA port.
type Port struct {
	Device string
	Number int
	Active bool
	// Addresses leaves out link-local ones.
	Addresses []netip.Addr
	host.Attachment
}

const (
	forceCompatVariable = "CUFILE_FORCE_COMPAT_MODE"
	p2pDMAVariable      = "CUFILE_USE_PCIP2PDMA"
)

func switchedOn(variable string) bool {
	on, _ := strconv.ParseBool(os.Getenv(variable)) // anything else is off
	return on
}

// ReadHost describes a host.
func ReadHost(system host.System) (*Host, error) {
	list, err := devices.List(system)
	if err != nil {
		return nil, err
	}
	facts := system.Facts(slices.DeleteFunc(list, func(info rdma.Info) bool { return info.Kind == rdma.Builtin })...)
	h := &Host{Name: facts.Name, GPUs: system.GPUs(), Mounts: system.Mounts(), NvidiaFS: system.HasModule("nvidia_fs")}
	h.CompatForced = switchedOn(forceCompatVariable)
	h.P2PDMA = switchedOn(p2pDMAVariable)
	for _, device := range facts.Devices {
		for _, p := range device.Ports {
			port := Port{Device: device.Name, Number: p.Number, Attachment: device.Attachment()}
			port.Active = p.State == rdma.PortActive
			for _, prefix := range route.Addresses(system, p.Port) {
				if !prefix.Addr().IsLinkLocalUnicast() {
					port.Addresses = append(port.Addresses, prefix.Addr())
				}
			}
			h.Ports = append(h.Ports, port)
		}
	}
	return h, nil
}

func (h *Host) activePorts() []Port {
	return slices.DeleteFunc(slices.Clone(h.Ports), func(p Port) bool { return !p.Active })
}

// portOf finds the active port that an entry of rdma_dev_addr_list names.
func (h *Host) portOf(entry string) (Port, error) {
	addr, _ := netip.ParseAddr(entry) // or else it is a device
	named := func(p Port) bool { return p.Device == entry || slices.Contains(p.Addresses, addr.Unmap()) }
	active := h.activePorts()
	if i := slices.IndexFunc(active, named); i >= 0 {
		return active[i], nil
	}
	if i := slices.IndexFunc(h.Ports, named); i >= 0 {
		return Port{}, fmt.Errorf("%.60s is on %s port %d, which is not active; run stride doctor",
			entry, h.Ports[i].Device, h.Ports[i].Number)
	}
	const mostShown = 8
	var own []string
	for _, port := range active {
		for _, addr := range port.Addresses {
			own = append(own, fmt.Sprintf("%s (%s)", addr, port.Device))
		}
	}
	shown := strings.Join(own[:min(len(own), mostShown)], ", ")
	return Port{}, fmt.Errorf("%.60s is on no active RDMA port of %s; "+
		"list this host's own addresses, not the servers': it has %s", entry, h.Name, cmp.Or(shown, "none"))
}

// farGPUs lists the GPUs that share a root port with none of the ports.
func (h *Host) farGPUs(ports []Port) []string {
	var addresses []string
	for _, gpu := range h.GPUs {
		isNear := func(p Port) bool { return !gpu.To(p.Attachment).CrossesRootPorts() }
		if len(ports) > 0 && !slices.ContainsFunc(ports, isNear) {
			addresses = append(addresses, gpu.PCI.Address)
		}
	}
	return addresses
}

// against holds the file's addresses, routing, mounts and denylist against a host.
func (c *checker) against(h *Host) {
	var ports []Port
	for _, entry := range c.addresses {
		if c.full() {
			return
		}
		if port, err := h.portOf(entry.text); err != nil {
			c.add(entry, result.Error, "address", "%v", err)
		} else {
			ports = append(ports, port)
		}
	}
	if len(c.addresses) == 0 {
		ports = h.activePorts()
	}
	routing := c.root.at(keyRouting)
	far := h.farGPUs(ports)
	if !routing.isTrue() && far != nil {
		c.add(cmp.Or(routing, &node{path: keyRouting}), result.Warning, "routing-off",
			"dynamic routing is off, and no storage NIC shares a PCIe root port with GPU %s; try it on",
			strings.Join(far, ", "))
	}
	for _, mount := range c.mounts {
		if !slices.ContainsFunc(h.Mounts, func(m host.Mount) bool { return m.Path == filepath.Clean(mount.name) }) {
			c.add(mount, result.Warning, "not-mounted", "nothing is mounted there on %s", h.Name)
		}
	}
	c.denied(h, "mounts", func(m host.Mount, entry string) bool { return m.Path == filepath.Clean(entry) })
	c.denied(h, "filesystems", func(m host.Mount, entry string) bool {
		return m.Type == entry || m.Type == "nfs4" && entry == "nfs"
	})
	c.denied(h, "drivers", func(m host.Mount, entry string) bool {
		return slices.Contains(m.Drivers, strings.ReplaceAll(entry, "-", "_"))
	})
	c.denied(h, "devices", func(m host.Mount, entry string) bool { return onDisk(m.Source, entry) })
}

func (c *checker) denied(h *Host, list string, hits func(host.Mount, string) bool) {
	for _, entry := range c.root.at("denylist." + list).within(array) {
		isHit := func(m host.Mount) bool { return entry.text != "" && hits(m, entry.text) }
		if i := slices.IndexFunc(h.Mounts, isHit); i >= 0 {
			c.add(entry, result.Error, "denied-mount", "%s keeps GPUDirect off %s, which is mounted here (%s)",
				entry.shown(), h.Mounts[i].Path, h.Mounts[i].Type)
		}
	}
}

// onDisk reports whether a block device is a disk or one of its partitions: sda1, nvme0n1p1.
func onDisk(device, disk string) bool {
	const digits = "0123456789"
	if strings.TrimRight(disk, digits) != disk && device != disk {
		disk += "p"
	}
	partition, under := strings.CutPrefix(device, disk)
	return under && strings.Trim(partition, digits) == ""
}
