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
	// NotMeasured is for a fault whose place the newer scan did not reach.
	NotMeasured Fate = "not-measured"
)

// FaultChange is a fault of either scan, as the newer of those that have it tells of it.
type FaultChange struct {
	Fate   Fate         `json:"fate"`
	Passes bool         `json:"passes"`
	Fault  result.Fault `json:"fault"`
}

// faultKeys lists what a fault may be known by in another scan. A traced cable or switch is named after
// whichever of its addresses a scan happened to see, so those count too.
func faultKeys(fault result.Fault) []string {
	sort := string(fault.Scope) + "\n" + string(fault.Kind) + "\n"
	keys := []string{sort + fault.Blames.Name}
	isOnePart := fault.Scope == result.LinkScope || fault.Scope == result.SwitchScope
	if isOnePart && fault.Candidates == nil {
		for _, address := range fault.Blames.Addresses {
			keys = append(keys, sort+address)
		}
	}
	return keys
}

// faultChanges lists the new faults first. newer is what the candidate measured.
func faultChanges(base, other *result.Run, newer *result.Scan) []FaultChange {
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
				change.Fate = Remains
				change.Passes = true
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
		if reach.covers(change.Fault) {
			change.Fate = Gone
			change.Passes = true
		}
		changes = append(changes, change)
	}
	order := []Fate{New, NotMeasured, Remains, Gone}
	slices.SortStableFunc(changes, func(a, b FaultChange) int {
		return slices.Index(order, a.Fate) - slices.Index(order, b.Fate)
	})
	return changes
}

// reach holds the names and addresses of what a scan measured.
type reach map[string]bool

func reachOf(scan *result.Scan) reach {
	r := reach{}
	for i := range scan.Ports {
		if port := &scan.Ports[i]; port.Verdict != result.PortNotMeasured {
			r.add(port.Aliases()...)
			r.add(port.Switch)
		}
	}
	if scan.Topology == nil {
		return r
	}
	// Where paths cannot be followed, no cable is known to have been crossed, and being there must do.
	followsPaths := slices.ContainsFunc(scan.Topology.Cables, func(cable result.Cable) bool { return cable.Flows > 0 })
	for _, cable := range scan.Topology.Cables {
		if cable.Flows > 0 || !followsPaths {
			r.add(cable.Name, cable.A.Switch, cable.A.Address, cable.B.Switch, cable.B.Address)
		}
	}
	return r
}

func (r reach) add(names ...string) {
	for _, name := range names {
		r[name] = name != ""
	}
}

// covers reports whether a scan would have met the fault again, had it still been there.
func (r reach) covers(fault result.Fault) bool {
	switch {
	case fault.Host != "":
		return r[fault.Host] && (fault.Peer == "" || r[fault.Peer])
	case fault.Scope == result.RailScope || fault.Candidates != nil:
		return true // it lies with no one part, and the ports tell whether they were measured
	}
	return r[fault.Blames.Name] || slices.ContainsFunc(fault.Blames.Addresses, func(a string) bool { return r[a] })
}
