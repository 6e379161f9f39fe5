package infiniband

import (
	"bytes"
	"errors"
	"strconv"

	"stride/internal/topology"
)

// errorCounters lists the counters that show a bad cable. The others count congestion, or the errors of
// another cable. Where a port lacks the extended counters, each stops at full.
var errorCounters = []struct {
	name string
	// rise is how many during a scan are a fault, and high how many from before it are worth a word.
	rise, high, full uint64
	// oldIsFault is set where reboots and replugged cables do not explain a high count between two switches.
	oldIsFault bool
}{
	// A sound cable may have a bit error now and then, but not ten in a scan.
	{name: "SymbolErrorCounter", rise: 10, high: 100, full: 1<<16 - 1, oldIsFault: true},
	{name: "PortRcvErrors", rise: 10, high: 100, full: 1<<16 - 1},
	{name: "LinkErrorRecoveryCounter", rise: 1, high: 10, full: 1<<8 - 1},
	{name: "LinkDownedCounter", rise: 1, high: 10, full: 1<<8 - 1},
	{name: "LocalLinkIntegrityErrors", rise: 1, high: 10, full: 1<<4 - 1},
	{name: "ExcessiveBufferOverrunErrors", rise: 1, high: 10, full: 1<<4 - 1},
}

// Counters is one reading of all ports' error counters.
type Counters struct {
	// counts has the counters that are not zero.
	counts map[PortID]map[string]uint64
	// silent holds the LIDs that failed to answer. unlisted is set where more failed than were named.
	silent   map[uint16]bool
	unlisted bool
}

var (
	// GUID 0x200000 port 5: [SymbolErrorCounter == 500]
	countersLine = pattern(`^\s*GUID 0x([0-9a-f]{1,16}) port (\d{1,3}):(.*)`)
	counterWords = pattern(`\[(\w+) == (\d+)`)
	failuresLine = pattern(`(\d+) PMA query failures`)
	failureLine  = pattern(`query failed on .*, Lid (\d{1,5}) port`)
)

// ReadCounters reads what ibqueryerrors printed to its standard output and standard error.
func ReadCounters(output, warnings []byte) (*Counters, error) {
	if !bytes.Contains(output, []byte("## Summary:")) {
		return nil, errors.New("ibqueryerrors ended without its summary")
	}
	c := &Counters{counts: map[PortID]map[string]uint64{}, silent: map[uint16]bool{}}
	for line := range bytes.Lines(output) {
		match := countersLine.FindStringSubmatch(string(line))
		if match == nil {
			continue
		}
		counts := map[string]uint64{}
		for _, words := range counterWords.FindAllStringSubmatch(match[3], -1) {
			counts[words[1]], _ = strconv.ParseUint(words[2], 10, 64) // too large a count reads as the largest
		}
		c.counts[PortID{GUID: hex(match[1]), Number: decimal(match[2])}] = counts
	}
	failures := failureLine.FindAllSubmatch(warnings, -1)
	for _, match := range failures {
		c.silent[uint16(decimal(string(match[1])))] = true
	}
	if match := failuresLine.FindSubmatch(output); match != nil {
		c.unlisted = decimal(string(match[1])) > len(failures)
	}
	return c, nil
}

// of gives a port's counts. A port that is not listed has none, unless it may have failed to answer.
func (c *Counters) of(port PortID, lid uint16) (counts map[string]uint64, known bool) {
	if c == nil {
		return nil, false
	}
	counts, listed := c.counts[port]
	return counts, listed || !c.silent[lid] && !c.unlisted
}

// Count is an error counter that rose or stands high.
type Count struct {
	End   topology.End
	Name  string
	Value uint64
	// Rise is how far it rose between the readings. Full is set where it has stopped, and cannot show a rise.
	Rise uint64
	Full bool
	// Fault is set where the count is enough to blame the cable.
	Fault bool
}

// Errors judges the counters at both ends of a cable by two readings, of which either may be nil.
// It also reports whether both readings cover both ends.
func (f *Fabric) Errors(cable topology.CableID, before, after *Counters) (found []Count, complete bool) {
	ends := f.Cables[cable].Ends
	joinsSwitches := f.Nodes[ends[0].Node].IsSwitch() && f.Nodes[ends[1].Node].IsSwitch()
	complete = true
	for _, end := range ends {
		first, knownFirst := before.of(f.PortAt(end), f.Nodes[end.Node].LID)
		last, knownLast := after.of(f.PortAt(end), f.Nodes[end.Node].LID)
		if !knownFirst {
			first = last
		}
		if !knownLast {
			last = first
		}
		complete = complete && knownFirst && knownLast
		for _, counter := range errorCounters {
			count := Count{End: end, Name: counter.name, Value: last[counter.name]}
			count.Full = count.Value == counter.full
			count.Rise = count.Value
			if wasCleared := count.Value < first[counter.name]; !wasCleared {
				count.Rise -= first[counter.name]
			}
			isHigh := count.Value >= counter.high
			count.Fault = count.Rise >= counter.rise || isHigh && counter.oldIsFault && joinsSwitches
			if count.Rise > 0 || isHigh {
				found = append(found, count)
			}
		}
	}
	return found, complete
}
