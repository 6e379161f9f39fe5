package host

import (
	"cmp"
	"strconv"
)

// AvailableMemory is the bytes that this process could still take without being killed: the host's, or less
// under a cgroup's limit. Free huge pages count for themselves, since no cgroup's memory limit covers them.
func (s System) AvailableMemory() (bytes uint64, known bool) {
	const kibibyte = 1 << 10
	info := s.root("proc").fields("meminfo", ":")
	available := leadingNumber(info["MemAvailable"]) * kibibyte
	if available == 0 {
		return 0, false
	}
	for _, group := range s.cgroups("memory") {
		limit, limited := group.number("memory.max")
		if !limited {
			limit, limited = group.number("memory.limit_in_bytes") // cgroup v1
		}
		if limited {
			stat := group.fields("memory.stat", " ")
			used, _ := strconv.ParseUint(cmp.Or(stat["anon"], stat["total_rss"]), 10, 64) // 0 where it is missing
			available = min(available, float64(limit)-float64(used))
		}
	}
	hugePages := leadingNumber(info["HugePages_Free"]) * leadingNumber(info["Hugepagesize"]) * kibibyte
	return uint64(max(available, hugePages)), true
}
