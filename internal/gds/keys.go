package gds

import (
	"math"
)

// The keys that more than one place reads, and their stock values.
const (
	addressList = "rdma_dev_addr_list"

	keyAddresses    = "properties." + addressList
	keyRoutingOrder = "properties.rdma_dynamic_routing_order"
	keyRouting      = "properties.rdma_dynamic_routing"
	keyAccessMask   = "properties.rdma_access_mask"
	keyDirectSize   = "properties.max_direct_io_size_kb"
	keyCacheSize    = "properties.max_device_cache_size_kb"
	keyBufferSize   = "properties.per_buffer_cache_size_kb"
	keyBatchSize    = "properties.io_batchsize"
	keyAllowCompat  = "properties.allow_compat_mode"
	keyForceCompat  = "properties.force_compat_mode"
	keyP2PDMA       = "properties.use_pci_p2pdma"
	keySlabSizes    = "properties.posix_pool_slab_size_kb"
	keySlabCounts   = "properties.posix_pool_slab_count"
	keyQueueDepth   = "execution.max_io_queue_depth"

	stockDirectSize = 16384
	stockCacheSize  = 131072
	stockBufferSize = 1024
	stockBatchSize  = 128
	stockQueueDepth = 128
	stockAccessMask = 0x1f
)

const unbounded = math.MaxInt64

// rule checks one value.
type rule func(*checker, *node)

// anything is for keys that libcufile names and whose values are not documented.
func anything(*checker, *node) {}

// rules has an entry for each key, by its path. The ranges are those of libcufile 1.17.
func rules() map[string]rule {
	onOff := (*checker).onOff
	words := listOf((*checker).word)
	table := map[string]rule{
		"logging.level":        oneOf("NOTICE", "ERROR", "WARN", "INFO", "DEBUG", "TRACE"),
		"logging.dir":          (*checker).word,
		"profile.nvtx":         onOff,
		"profile.cufile_stats": between(0, 3, 1),

		keyQueueDepth:                        between(1, 256, 1),
		"execution.max_io_threads":           between(0, 128, 1),
		"execution.parallel_io":              onOff,
		"execution.min_io_threshold_size_kb": between(4, unbounded, 1),
		"execution.max_request_parallelism":  between(0, 8, 1),

		keyDirectSize: between(64, 16384, 64),
		keyCacheSize:  between(0, unbounded, 4),
		keyBufferSize: between(64, 16384, 64),
		keyBatchSize:  between(1, 256, 1),
		keySlabSizes:  listOf(between(4, unbounded, 4)),
		keySlabCounts: listOf(between(0, unbounded, 1)),
		keyAddresses:  listOf((*checker).address),
		keyAccessMask: (*checker).accessMask,

		keyForceCompat:                      (*checker).forceCompat,
		"properties.gds_rdma_write_support": (*checker).writeSupport,

		"properties.max_device_pinned_mem_size_kb": between(64, unbounded, 4),
		"properties.poll_mode_max_size_kb":         between(4, unbounded, 4),
		"properties.max_batch_io_timeout_msecs":    between(1, 1000, 1),
		"properties.io_priority":                   oneOf("default", "low", "med", "high"),
		"properties.rdma_load_balancing_policy": oneOf("RoundRobin", "RoundRobinMaxMin", "FirstFit", "MaxMinFit",
			"Randomized"),
		keyRoutingOrder:          listOf(oneOf("GPU_MEM_NVLINKS", "GPU_MEM", "SYS_MEM", "P2P")),
		"properties.rdma_dc_key": func(c *checker, n *node) { c.hexadecimal(n) },

		"denylist.drivers": words, "denylist.devices": words, "denylist.mounts": words, "denylist.filesystems": words,
	}
	for _, key := range []string{
		keyRouting, keyAllowCompat, keyP2PDMA, "properties.use_poll_mode",
		"properties.force_odirect_mode", "properties.prefer_iouring", "properties.allow_system_memory",
		"fs.generic.posix_unaligned_writes", "fs.gpfs.gds_write_support", "fs.gpfs.gds_async_support",
		"fs.weka.rdma_write_support", "miscellaneous.api_check_aggressive",
		"miscellaneous.skip_topology_detection", "miscellaneous.stream_memops_bypass",
	} {
		table[key] = onOff
	}
	for _, key := range []string{
		"properties.posix_io_mode", "properties.gds_fallback_io", "properties.gpu_bounce_buffer_slab_config",
		"properties.rdma_peer_type", "properties.rdma_service_level", "properties.rdma_topN_ranks", "denylist.fsids",
		"miscellaneous.enable_static_routing", "miscellaneous.static_routing_filepath",
	} {
		table[key] = anything
	}
	for _, fs := range []string{"lustre", "beegfs", "scatefs", "gpfs", "weka", "nfs"} {
		table["fs."+fs+".rdma_dev_addr_list"] = table[keyAddresses]
		table["fs."+fs+".mount_table"] = (*checker).mountTable
	}
	for _, fs := range []string{"lustre", "beegfs", "scatefs"} {
		table["fs."+fs+".posix_gds_min_kb"] = (*checker).posixThreshold
	}
	for _, place := range []string{
		"fs.lustre", "fs.beegfs", "fs.scatefs", "fs.gpfs", "fs.nfs", "fs.virtiofs",
		"block.nvme", "block.nvmeof", "block.raid",
	} {
		table[place+".use_pci_p2pdma"] = onOff
	}
	return table
}
