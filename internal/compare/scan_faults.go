package compare

import (
	"slices"

	"stride/internal/result"
)

// Fate is what became of a fault between two scans.
type Fate string

// The fates.
const (
	New     Fate = "new"
	Gone    Fate = "gone"
	Remains Fate = "remains"
	// Worsened is for a fault that both have, and that costs clearly more in the newer scan.
	Worsened Fate = "worse"
	// NotMeasured is for a fault whose place the newer scan did not reach.
	NotMeasured Fate = "not-measured"
)

// FaultChange is a fault of either scan, as the newer scan that has it describes it.
type FaultChange struct {
	Fate   Fate         `json:"fate"`
	Passes bool         `json:"passes"`
	Fault  result.Fault `json:"fault"`
}

// faultKeys lists what a fault may be known by in another scan. A traced cable or switch is named after
// whichever of its addresses a scan happened to see, so those count too.
func faultKeys(fault result.Fault) []string {
	kind := string(fault.Scope) + "\n" + string(fault.Kind) + "\n"
	keys := []string{kind + fault.Blames.Name}
	isOnePart := fault.Scope == result.LinkScope || fault.Scope == result.SwitchScope
	if isOnePart && fault.Candidates == nil {
		for _, address := range fault.Blames.Addresses {
			keys = append(keys, kind+address)
		}
	}
	return keys
}

// faultChanges lists the new faults first. newer is what the candidate measured.
func faultChanges(base, other *result.Run, newer *result.Scan, options Options) []FaultChange {
	// Each of the baseline's faults accounts for one of the candidate's.
	unmatched := map[string][]int{}
	for i, fault := range base.Faults {
		for _, key := range faultKeys(fault.Completed()) {
			unmatched[key] = append(unmatched[key], i)
		}
	}
	matched := make([]bool, len(base.Faults))
	changes := []FaultChange{}
	for _, fault := range other.Faults {
		change := FaultChange{Fate: New, Fault: fault.Completed()}
		for _, key := range faultKeys(change.Fault) {
			if at := slices.IndexFunc(unmatched[key], func(i int) bool { return !matched[i] }); at >= 0 {
				matched[unmatched[key][at]] = true
				change.Fate = fateInBoth(base.Faults[unmatched[key][at]], fault, options)
				change.Passes = change.Fate == Remains
				break
			}
		}
		changes = append(changes, change)
	}
	reach := reachOf(newer)
	for i, fault := range base.Faults {
		if matched[i] {
			continue
		}
		change := FaultChange{Fate: NotMeasured, Fault: fault.Completed()}
		if reach.covers(change.Fault, topologyOf(base.Scan)) {
			change.Fate = Gone
			change.Passes = true
		}
		changes = append(changes, change)
	}
	order := []Fate{New, Worsened, NotMeasured, Remains, Gone}
	slices.SortStableFunc(changes, func(a, b FaultChange) int {
		return slices.Index(order, a.Fate) - slices.Index(order, b.Fate)
	})
	return changes
}

// fateInBoth judges a fault that both scans have. It allows for much noise, since
// a fault's figures rest on a few flows.
func fateInBoth(was, is result.Fault, options Options) Fate {
	const lossFactor = 3
	isSlower := was.Gbps > 0 && is.Gbps > 0 &&
		exceeds(100*(1-is.Gbps/was.Gbps), intervalFactor*options.ThresholdPercent)
	losesMore := was.LossPercent > 0 && exceeds(is.LossPercent, lossFactor*was.LossPercent)
	if isSlower || losesMore {
		return Worsened
	}
	return Remains
}

// reach says of each name and address in a scan whether the scan measured what it stands for.
type reach map[string]bool

func reachOf(scan *result.Scan) reach {
	r := reach{}
	for i := range scan.Ports {
		port := &scan.Ports[i]
		r.add(port.Verdict != result.PortNotMeasured, append(port.Aliases(), port.Switch)...)
	}
	topology := topologyOf(scan)
	// Where paths cannot be followed, no cable is known to have been crossed, so every listed cable counts.
	followsPaths := slices.ContainsFunc(topology.Cables, func(cable result.Cable) bool { return cable.Flows > 0 })
	for _, cable := range topology.Cables {
		crossed := cable.Flows > 0 || !followsPaths
		r.add(crossed, cable.Name, cable.A.Switch, cable.A.Address, cable.B.Switch, cable.B.Address)
	}
	return r
}

func topologyOf(scan *result.Scan) result.Topology {
	if scan == nil || scan.Topology == nil {
		return result.Topology{}
	}
	return *scan.Topology
}

func (r reach) add(measured bool, names ...string) {
	for _, name := range names {
		if name != "" {
			r[name] = r[name] || measured
		}
	}
}

// covers reports whether a scan would have met an older one's fault again, had it still been there.
func (r reach) covers(fault result.Fault, older result.Topology) bool {
	if fault.Host != "" {
		return r[fault.Host] && (fault.Peer == "" || r[fault.Peer])
	}
	names := append([]string{fault.Blames.Name}, fault.Blames.Addresses...)
	isMeasured := func(name string) bool { return r[name] }
	isKnown := func(name string) bool {
		_, known := r[name]
		return known
	}
	if slices.ContainsFunc(older.Switches, func(s result.Switch) bool { return s.Name == fault.Blames.Name }) {
		return slices.ContainsFunc(names, isMeasured)
	}
	i := slices.IndexFunc(older.Cables, func(cable result.Cable) bool { return cable.Name == fault.Blames.Name })
	switch {
	case i < 0:
		return true // it lies with no one part, and the ports tell whether they were measured
	case slices.ContainsFunc(names, isKnown):
		return slices.ContainsFunc(names, isMeasured)
	}
	// A dead cable answers no trace, so once it is mended it has another name.
	return r[older.Cables[i].A.Switch] || r[older.Cables[i].B.Switch]
}
