package host

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/safchain/ethtool"

	"stride/internal/rdma"
)

// Counters holds counts by source and then by the driver's own name. A source is a port, as
// PortSource names it, or one of those below. Every job on the host adds to them.
type Counters map[string]map[string]uint64

// Sources that are not ports.
const (
	// CgroupSource has nr_periods, nr_throttled and throttled_usec, where there is a CPU quota.
	CgroupSource = "cgroup"
	// TCPSource has OutSegs and RetransSegs, where a device runs over the kernel's TCP.
	TCPSource = "tcp"
)

// PortSource names a port in Counters.
func PortSource(device string, port int) string { return device + ":" + strconv.Itoa(port) }

// Counters takes a snapshot for the devices in facts. See CounterLag.
func (s System) Counters(facts *Facts) Counters {
	counters := Counters{}
	for _, device := range facts.Devices {
		if device.Kind == rdma.Builtin {
			continue
		}
		home := s.rdmaDevice(device.Name)
		for _, port := range device.Ports {
			counts := map[string]uint64{}
			files := home.at("ports", strconv.Itoa(port.Number))
			for _, folder := range []dir{home.at("hw_counters"), files.at("counters"), files.at("hw_counters")} {
				folder.addCounts(counts)
			}
			if port.LinkLayer == ethernet {
				s.addLinkCounts(port.Netdev(), counts)
			}
			counters[PortSource(device.Name, port.Number)] = counts
		}
	}
	if group, _ := s.limitingCgroup(); group != "" {
		counters[CgroupSource] = throttling(group)
	}
	if facts.TCP != nil {
		counters[TCPSource] = s.tcpCounts()
	}
	return counters
}

// PortCounter reads one file below a port's folder, such as counters/port_xmit_data.
func (s System) PortCounter(device string, port int, path string) (value uint64, known bool) {
	if !filepath.IsLocal(path) {
		return 0, false
	}
	return s.rdmaDevice(device).at("ports", strconv.Itoa(port)).number(path)
}

// InterfaceCounts reads the bytes that a network interface has carried, as tx_bytes and rx_bytes.
func (s System) InterfaceCounts(name string) map[string]uint64 {
	counts := map[string]uint64{}
	s.netdev(name).at("statistics").addCounts(counts)
	return counts
}

// CounterLag is how long after one snapshot the next may only repeat it, since the kernel caches a
// driver's counters.
func (s System) CounterLag(facts *Facts) (lag time.Duration) {
	const (
		longestTick = 10 * time.Millisecond // the cache expires on a tick of the kernel
		longest     = 100 * time.Millisecond
	)
	for _, device := range facts.Devices {
		for _, port := range device.Ports {
			files := s.rdmaDevice(device.Name).at("ports", strconv.Itoa(port.Number))
			if lifespan := files.count("hw_counters/lifespan"); lifespan > 0 {
				lag = max(lag, time.Duration(lifespan)*time.Millisecond+longestTick)
			}
		}
	}
	return min(lag, longest)
}

func (d dir) addCounts(counts map[string]uint64) {
	for _, name := range d.names() {
		// These are a setting, and gauges of objects in use.
		if name == "lifespan" || strings.HasPrefix(name, "active_") || strings.HasPrefix(name, "watermark_") {
			continue
		}
		if value, ok := d.number(name); ok {
			counts[name] = value
		}
	}
}

// linkWords pick pauses, drops and link errors out of ethtool's thousands of per-queue statistics.
var linkWords = []string{
	"pause", "xoff", "pfc", "_ppp", "discard", "crc", "fcs", "symbol_err", "link_down", "pci_stalled",
}

func (s System) addLinkCounts(netdev Netdev, counts map[string]uint64) {
	s.askEthtool(func(tool *ethtool.Ethtool) {
		for _, physical := range netdev.Physical() {
			statistics, _ := tool.Stats(physical)
			AddLinkCounts(counts, statistics)
		}
	})
}

// AddLinkCounts adds those of an interface's ethtool statistics that concern its link.
func AddLinkCounts(counts, statistics map[string]uint64) {
	for name, value := range statistics {
		if slices.ContainsFunc(linkWords, func(word string) bool { return strings.Contains(name, word) }) {
			counts[strings.TrimSpace(name)] += value // cxgb4 pads its names
		}
	}
}

func throttling(group dir) map[string]uint64 {
	counts := map[string]uint64{}
	for name, text := range group.fields("cpu.stat", " ") {
		switch value, _ := strconv.ParseUint(text, 10, 64); name {
		case "nr_periods", "nr_throttled", "throttled_usec":
			counts[name] = value
		case "throttled_time": // cgroup v1, in nanoseconds
			counts["throttled_usec"] = value / 1000
		}
	}
	return counts
}

// tcpCounts reads /proc/net/snmp, where a line of names comes before each line of values.
func (s System) tcpCounts() map[string]uint64 {
	counts := map[string]uint64{}
	var names []string
	for line := range strings.Lines(string(s.root("proc/net").bytes("snmp"))) {
		if !strings.HasPrefix(line, "Tcp:") {
			continue
		}
		words := strings.Fields(line)
		for i, name := range names[:min(len(names), len(words))] {
			if name == "OutSegs" || name == "RetransSegs" {
				counts[name], _ = strconv.ParseUint(words[i], 10, 64)
			}
		}
		names = words
	}
	return counts
}

// Since gives how far each counter in both snapshots rose. One that stood still is 0, not absent.
func (c Counters) Since(before Counters) Counters {
	changes := Counters{}
	for source, counts := range c {
		changes[source] = map[string]uint64{}
		for name, now := range counts {
			switch then, seen := before[source][name]; {
			case !seen:
			case now >= then:
				changes[source][name] = now - then
			case then>>31 == 1: // a 32-bit counter wrapped
				changes[source][name] = now + 1<<32 - then
			default: // someone reset it
				changes[source][name] = now
			}
		}
	}
	return changes
}
