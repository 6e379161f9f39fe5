package cabling

import (
	"net/netip"
	"strings"

	"github.com/agnivade/levenshtein"

	"stride/internal/fabric/hostlist"
	"stride/internal/topology"
)

// hostIndex finds a source's hosts by name, in any letter case, and with or without a domain.
type hostIndex struct {
	all []*hostEntry
	// byName has the lower-case names, and byShortName those that have a domain, without it.
	byName      map[string]*hostEntry
	byShortName map[string][]*hostEntry
	// stems holds the names that stay when a suffix such as -ib is cut off.
	stems map[string]bool
}

// hostEntry is a host as a source has it.
type hostEntry struct {
	name string
	at   place
	// nodes holds its ports in an InfiniBand fabric, and plugs its cables in any other source.
	nodes []topology.NodeID
	plugs []plug
}

// plug is a host's cable.
type plug struct {
	// port is the host's own name for its end, if the source has one.
	port string
	leaf topology.End
}

func newHostIndex() *hostIndex {
	return &hostIndex{byName: map[string]*hostEntry{}, byShortName: map[string][]*hostEntry{}, stems: map[string]bool{}}
}

// shortName drops the domain, which an address does not have.
func shortName(name string) string {
	if _, err := netip.ParseAddr(name); err == nil {
		return name
	}
	short, _, _ := strings.Cut(name, ".")
	return short
}

// stem cuts a short name before its last hyphen, so node1-ib gives node1.
func stem(name string) string {
	short := shortName(strings.ToLower(name))
	return short[:max(strings.LastIndex(short, "-"), 0)]
}

// add returns the entry of a name, which it makes if there is none.
func (x *hostIndex) add(name string, at place) *hostEntry {
	key := strings.ToLower(name)
	if entry := x.byName[key]; entry != nil {
		return entry
	}
	entry := &hostEntry{name: name, at: at}
	x.all = append(x.all, entry)
	x.byName[key] = entry
	if short := shortName(key); short != key {
		x.byShortName[short] = append(x.byShortName[short], entry)
	}
	x.stems[stem(key)] = true
	return entry
}

// find gives the first of the names that the source has, or nil. Names with different domains differ.
func (x *hostIndex) find(names ...string) *hostEntry {
	for _, name := range names {
		key := strings.ToLower(bareName(name))
		if entry := x.byName[key]; entry != nil {
			return entry
		}
		if entry := x.byName[shortName(key)]; entry != nil {
			return entry
		}
		if entries := x.byShortName[key]; len(entries) == 1 {
			return entries[0]
		}
	}
	return nil
}

// hasAlias reports whether the source has what may be the host's name on another network, as node1 is to node1-ib.
func (x *hostIndex) hasAlias(name string) bool {
	return x.stems[shortName(strings.ToLower(name))] || stem(name) != "" && x.find(stem(name)) != nil
}

// missingHosts blames the line of the name that is most like the first missing one.
func missingHosts(indexes []*hostIndex, missing []string) error {
	const longestCompared = 64
	var names []string
	var nearest *hostEntry
	least := 0
	for _, index := range indexes {
		for _, entry := range index.all {
			names = append(names, entry.name)
			distance := levenshtein.ComputeDistance(missing[0], entry.name[:min(len(entry.name), longestCompared)])
			if nearest == nil || distance < least {
				nearest = entry
				least = distance
			}
		}
	}
	return nearest.at.Errorf("the topology lacks %s, which the scan has; the nearest name is %.60q on this line, "+
		"and it has %s in all; use the file's names, or a file of these hosts",
		hostlist.Brief(missing), nearest.name, hostlist.Brief(names))
}
