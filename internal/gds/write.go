package gds

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

const configTemplate = `{
    // Written by stride gds init. Check it after any change: stride gds check FILE
    "logging": {
        "level": "ERROR"
    },
    "execution": {
        "max_io_queue_depth": %d
    },
    "properties": {
        "max_direct_io_size_kb": %d,
        // The cache must hold io_batchsize buffers.
        "max_device_cache_size_kb": %d,
        "per_buffer_cache_size_kb": %d,
        "io_batchsize": %d,
        // With true, a broken direct path falls back to host memory and shows no error.
        "allow_compat_mode": false,
        // This host's active RDMA ports. Keep those that reach the storage.
        "rdma_dev_addr_list": %s,
        "rdma_load_balancing_policy": "RoundRobin",
        "rdma_access_mask": "%#x",
        // %s
        "rdma_dynamic_routing": %t,
        "rdma_dynamic_routing_order": ["GPU_MEM_NVLINKS", "GPU_MEM", "SYS_MEM", "P2P"]
    }
}
`

// NewConfig is a cufile.json for the host, and a sentence on what it chose.
func NewConfig(h *Host) (content []byte, summary string) {
	addresses := []netip.Addr{}
	var ports []Port
	for _, port := range h.activePorts() {
		if len(port.Addresses) > 0 {
			ports = append(ports, port)
			preferred := max(0, slices.IndexFunc(port.Addresses, netip.Addr.Is4))
			addresses = append(addresses, port.Addresses[preferred])
		}
	}
	far := h.farGPUs(ports)
	why := "Dynamic routing is off: no GPU is known to be under another root port than every NIC."
	switch {
	case len(ports) == 0:
		why = "Dynamic routing is off: no active RDMA port has an IP address."
	case len(h.GPUs) == 0:
		why = "Dynamic routing is off: the PCI tree shows no GPU."
	case far != nil:
		why = fmt.Sprintf("Dynamic routing is on: no NIC shares a root port with GPU %s.", strings.Join(far, ", "))
	}
	list, _ := json.Marshal(addresses) // addresses always encode
	content = fmt.Appendf(nil, configTemplate,
		stockQueueDepth, stockDirectSize, stockCacheSize, stockBufferSize, stockBatchSize,
		strings.ReplaceAll(string(list), ",", ", "), stockAccessMask, why, far != nil)
	return content, why
}
