package site

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"stride/internal/result"
	"stride/internal/topology"
	"stride/internal/topology/cabling"
	"stride/internal/topology/infiniband"
)

// badCable is a cable that the switches show to be at fault.
type badCable struct {
	// id is the layout's, and port is the index of the host's port on it, or noPort.
	id   topology.CableID
	port int
	kind result.FaultKind
	// signs holds phrases that each complete a sentence about the cable.
	signs []string
	// isOld is set where only counts from before the scan speak against it.
	isOld bool
}

const noPort = -1

// add takes one more sign. The first decides the kind.
func (c *badCable) add(kind result.FaultKind, isOld bool, sign string) {
	c.kind = cmp.Or(c.kind, kind)
	c.signs = append(c.signs, sign)
	c.isOld = c.isOld && isOld
}

// judgeCables holds a fabric's cables against similar ones and their counters. one is empty for a file.
func (s *Site) judgeCables(fabric *cabling.Fabric, one *subnet) (bad []badCable) {
	gone := one.compareCabling()
	degraded := fabric.Degraded(s.kindsOf(fabric))
	unread := 0
	for _, cable := range slices.Sorted(maps.Keys(fabric.InLayout)) {
		found := badCable{id: fabric.InLayout[cable], port: noPort, isOld: true}
		if port, isHosts := fabric.PortOf[cable]; isHosts {
			found.port = port
		}
		if gone[cable] {
			found.add(result.Broken, false, "went down during the scan")
		}
		if usual, isDegraded := degraded[cable]; isDegraded && s.isCurrent(fabric, cable) {
			sign := fmt.Sprintf("runs at %s, where similar cables run at %s", fabric.Rates[cable], usual)
			if !fabric.Live {
				line := fabric.CabledAt(cable)
				sign += fmt.Sprintf(", by %s; if it has been mended since, save that file again", line)
			}
			found.add(result.Degraded, false, sign)
		}
		counts, isRead := fabric.Errors(cable, one.before, one.after)
		if !isRead {
			unread++
		}
		for _, count := range counts {
			if count.Fault {
				found.add(result.Lossy, count.Rise == 0, describeCount(fabric, count))
			} else {
				fix := "look at the counter again after a longer run; " + clearing(fabric, count)
				s.note(errorsID, result.Warning, fix, "the cable %s %s",
					s.CableName(found.id), describeCount(fabric, count))
			}
		}
		if found.signs != nil {
			bad = append(bad, found)
		}
	}
	if one.failure != nil {
		s.noteNotRead("the switches' counters were not read both before and after", one.asker.Wrap(one.failure))
	} else if fabric.Live && unread > 0 {
		s.note(notReadID, result.Info, "run ibqueryerrors to see which ports do not answer",
			"cables whose error counters could not be read at both ends: %d", unread)
	}
	s.noteElsewhere(fabric, one)
	return bad
}

// kindsOf groups the scan's cables: a rail's own, and those between each two tiers.
func (s *Site) kindsOf(fabric *cabling.Fabric) map[topology.CableID]string {
	kinds := map[topology.CableID]string{}
	for cable, copied := range fabric.InLayout {
		ends := s.Cables[copied].Ends
		a := s.Nodes[ends[0].Node].Tier
		b := s.Nodes[ends[1].Node].Tier
		kinds[cable] = fmt.Sprint("tiers ", min(a, b), max(a, b))
		if port, isHosts := fabric.PortOf[cable]; isHosts {
			kinds[cable] = fmt.Sprint("rail ", s.ports[port].Rail)
		}
	}
	return kinds
}

// isCurrent reports whether a cable's rate can be held against it. A file may be old, so it blames a host only
// if the host's port reports the same.
func (s *Site) isCurrent(fabric *cabling.Fabric, cable topology.CableID) bool {
	i, isHosts := fabric.PortOf[cable]
	if fabric.Live || !isHosts {
		return true
	}
	port := &s.ports[i]
	if port.InfiniBand && fabric.Rates[cable] == (infiniband.Rate{Lanes: port.Lanes, Speed: port.Speed}) {
		return true
	}
	s.note(differsID, result.Warning, "save the file again",
		"%s has the cable of %s at %s, and the port does not report that", fabric.CabledAt(cable), port,
		fabric.Rates[cable])
	return false
}

// compareCabling gives each cable the lower of its two rates, and finds those between switches that are gone.
func (one *subnet) compareCabling() (gone map[topology.CableID]bool) {
	if one.later == nil {
		return nil
	}
	gone = map[topology.CableID]bool{}
	fabric := one.fabric
	// A switch that no longer answers takes its cables along, and says nothing of them.
	isStillSwitch := func(end topology.End) bool {
		_, answers := one.later.WithGUID(fabric.Nodes[end.Node].GUID)
		return answers && fabric.Nodes[end.Node].IsSwitch()
	}
	for id, cable := range fabric.Cables {
		later, isUp := one.later.CableAt(fabric.PortAt(cable.Ends[0]))
		if !isUp {
			gone[topology.CableID(id)] = isStillSwitch(cable.Ends[0]) && isStillSwitch(cable.Ends[1])
		} else if rate := one.later.Rates[later]; rate.Gbps() > 0 && rate.Gbps() < fabric.Rates[id].Gbps() {
			fabric.Rates[id] = rate
		}
	}
	return gone
}

func describeCount(fabric *cabling.Fabric, count infiniband.Count) string {
	counter := fmt.Sprintf("%s at %s", count.Name, fabric.EndName(count.End))
	switch {
	case count.Rise > 0:
		return fmt.Sprintf("has errors: %s rose by %d during the scan", counter, count.Rise)
	case count.Full:
		return fmt.Sprintf("has had errors: %s is saturated at %d, and hides any more", counter, count.Value)
	case count.Fault:
		return fmt.Sprintf("has had errors: %s stands at %d, all from before the scan; if it has been mended since, %s",
			counter, count.Value, clearing(fabric, count))
	}
	return fmt.Sprintf("has had errors: %s stands at %d, all from before the scan", counter, count.Value)
}

func clearing(fabric *cabling.Fabric, count infiniband.Count) string {
	// The port's GUID is safe on any host, where its LID may be another port's in another subnet.
	port := fabric.PortAt(count.End)
	return fmt.Sprintf("sudo perfquery -R -G 0x%016x %d clears the counters", port.GUID, port.Number)
}

// noteElsewhere tells of the bad cables that no flow between the scan's ports can cross.
func (s *Site) noteElsewhere(fabric *cabling.Fabric, one *subnet) {
	var names []string
	hasWider := slices.ContainsFunc(fabric.Rates, func(rate infiniband.Rate) bool { return rate.Lanes > 1 })
	for id, rate := range fabric.Rates {
		cable := topology.CableID(id)
		if _, inScan := fabric.InLayout[cable]; inScan {
			continue
		}
		counts, _ := fabric.Errors(cable, one.before, one.after)
		hasErrors := slices.ContainsFunc(counts, func(count infiniband.Count) bool { return count.Fault })
		if hasErrors || rate.Lanes == 1 && hasWider {
			names = append(names, fabric.CableName(cable))
		}
	}
	const named = 3
	if names != nil {
		s.note(elsewhereID, result.Info, "scan the hosts that use them",
			"cables outside this scan that run at 1X or have errors: %d, among them %s",
			len(names), strings.Join(names[:min(len(names), named)], ", "))
	}
}
