package gds

import (
	"slices"
	"strings"

	"stride/internal/host"
	"stride/internal/result"
)

// Settings that send I/O through host memory, after NVIDIA's "cuFile Compatibility Mode".

const viaHost = "through host memory, without GPUDirect"

// userSpaceStorage lists the file systems whose RDMA cuFile does itself, on the NICs of rdma_dev_addr_list.
var userSpaceStorage = []struct{ section, mountType, writeKey string }{
	{"fs.weka", "wekafs", "rdma_write_support"},
	{"fs.gpfs", "gpfs", "gds_write_support"},
}

func (c *checker) forceCompat(n *node) {
	c.onOff(n)
	if n.isTrue() {
		c.add(n, result.Error, "compat-mode", "all I/O goes %s; set this to false", viaHost)
	}
}

func (c *checker) writeSupport(n *node) {
	c.onOff(n)
	if n.isFalse() {
		c.add(n, result.Error, "direct-off", "all writes to RDMA storage go %s; set this to true", viaHost)
	}
}

func (c *checker) posixThreshold(n *node) {
	between(0, unbounded, 4)(c, n)
	largest := c.root.at(keyDirectSize).wholeOr(stockDirectSize)
	switch kib := n.wholeOr(0); {
	case kib <= 0:
	case kib >= largest:
		c.add(n, result.Error, "direct-off",
			"I/O of up to %d KiB goes %s, and the largest direct I/O is %d KiB; lower this", kib, viaHost, largest)
	default:
		c.add(n, result.Warning, "direct-off", "I/O of up to %d KiB goes %s", kib, viaHost)
	}
}

// directPath judges what takes several keys, or the host, to tell. The host may be nil.
func (c *checker) directPath(h *Host) {
	c.routing()
	c.fallback(h)
	if h != nil {
		c.userSpaceMounts(h)
		return
	}
	for _, list := range c.root.at("denylist").within(object) {
		for _, entry := range list.within(array) {
			if c.rules[list.path] != nil && entry.text != "" {
				c.add(entry, result.Error, "denied-mount",
					"this keeps GPUDirect off %s; remove it, or check on the host whether that is in use",
					entry.shown())
			}
		}
	}
}

func (c *checker) routing() {
	routing := c.root.at(keyRouting)
	order := c.root.at(keyRoutingOrder)
	if !routing.isTrue() {
		return
	}
	// A list that holds only mistakes has had its errors.
	listed := len(c.addresses) > 0 || slices.ContainsFunc(c.problems, func(p Problem) bool {
		return p.Severity == result.Error && strings.HasSuffix(p.Key, addressList)
	})
	if !listed {
		c.add(routing, result.Error, "routing-without-addresses",
			"dynamic routing needs the storage NICs in %s or a mount_table", addressList)
	}
	// The first policy that applies is taken, and host memory always does.
	if policies := order.within(array); len(policies) > 0 && strings.EqualFold(policies[0].text, "SYS_MEM") {
		c.add(order, result.Error, "direct-off",
			"with SYS_MEM first, routed I/O goes %s; put GPU_MEM_NVLINKS and GPU_MEM before it", viaHost)
	}
}

func (c *checker) fallback(h *Host) {
	allow := c.root.at(keyAllowCompat)
	switch {
	case c.faulted(keyForceCompat):
	case h != nil && h.CompatForced:
		c.add(&node{}, result.Error, "compat-mode",
			"%s is set here, so all I/O goes %s; unset it", forceCompatVariable, viaHost)
	case !allow.isTrue():
	case h != nil && c.lacksDriver(h):
		c.add(allow, result.Error, "compat-mode",
			"nvidia-fs is not loaded here and use_pci_p2pdma is off, so all I/O goes %s; load the module", viaHost)
	default:
		c.add(allow, result.Warning, "compat-mode",
			"where the direct path is broken, I/O will succeed %s; set this to false to see it fail", viaHost)
	}
}

// lacksDriver reports whether the host has GPUs, and nothing that could give them a direct path.
func (c *checker) lacksDriver(h *Host) bool {
	for _, storage := range userSpaceStorage {
		if h.mountOfType(storage.mountType) != "" {
			return false
		}
	}
	return len(h.GPUs) > 0 && !h.NvidiaFS && !h.P2PDMA && !c.root.at(keyP2PDMA).isTrue()
}

// userSpaceMounts judges settings whose stock values matter only where such storage is mounted.
func (c *checker) userSpaceMounts(h *Host) {
	for _, storage := range userSpaceStorage {
		mount := h.mountOfType(storage.mountType)
		if mount == "" {
			continue
		}
		section := c.root.at(storage.section)
		if writes := section.at(storage.writeKey); writes.isFalse() {
			c.add(writes, result.Error, "direct-off", "all writes to %s go %s; set this to true", mount, viaHost)
		}
		if len(c.root.at(keyAddresses).within(array)) == 0 && len(addressesOf(section)) == 0 {
			c.add(&node{path: keyAddresses}, result.Error, "direct-off",
				"no NIC is listed, so I/O to %s has no direct path; stride gds init - shows this host's", mount)
		}
	}
}

// mountOfType gives the path of one such mount, or nothing.
func (h *Host) mountOfType(fileSystem string) string {
	i := slices.IndexFunc(h.Mounts, func(m host.Mount) bool { return m.Type == fileSystem })
	if i < 0 {
		return ""
	}
	return h.Mounts[i].Path
}
