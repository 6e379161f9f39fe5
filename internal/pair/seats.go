package pair

import (
	"slices"

	"stride/internal/devices"
	"stride/internal/engine"
	"stride/internal/spec"
)

// seating is where an end's threads run.
type seating struct {
	CPUs []int `json:"cpus,omitempty"`
	// Crowded is set where a polling thread found no CPU of its own.
	Crowded bool `json:"crowded,omitempty"`
	// SharedCore is set where one has a CPU, but another poller has a hardware thread of the same core.
	SharedCore bool `json:"shared_core,omitempty"`
}

// seat gives a CPU to each lane that works at this end: the user's in turn, or else a free one near
// the NIC. taken lists the other end's, whose claims are out of sight from another network namespace.
func (e *end) seat(taken []int) (s seating, err error) {
	q, system, named := e.test.queues, e.options.System, spec.CPUs.Of(e.test.choices)
	for _, cpu := range named {
		if !slices.Contains(engine.AllowedCPUs(), cpu) {
			return s, spec.CPUs.Errorf("this process may not run on CPU %d; use some of %s", cpu, e.test.offer.Facts.AllowedCPUs)
		}
	}
	isTaken := func(cpu int) bool { return slices.Contains(taken, cpu) || slices.Contains(s.CPUs, cpu) }
	bySeat := map[int]int{}
	for i, l := range q.plan.Lanes {
		name := q.side.of(q.plan.Rails[l.Rail]).Device
		cpu, seated := bySeat[l.Seat]
		switch {
		case seated:
		case !q.links[i].Polls() && name != devices.Builtin: // the NIC does this end's work
			cpu = engine.Anywhere.CPU
		case named != nil:
			cpu = named[len(s.CPUs)%len(named)]
			if free := slices.IndexFunc(named, func(cpu int) bool { return !isTaken(cpu) }); free >= 0 {
				cpu = named[free]
			}
			s.Crowded = s.Crowded || isTaken(cpu)
		default:
			_, near := system.Locality(name)
			free := slices.DeleteFunc(engine.PreferredCPUs(near), isTaken)
			cpu, seated = q.seats.Take(siblingsLast(free, taken, system.Siblings), system.Siblings)
			s.Crowded = s.Crowded || !seated
		}
		if _, known := bySeat[l.Seat]; !known && cpu >= 0 {
			s.CPUs = append(s.CPUs, cpu)
			s.SharedCore = s.SharedCore || slices.ContainsFunc(system.Siblings(cpu), func(other int) bool { return isTaken(other) || engine.Claimed(other) })
		}
		bySeat[l.Seat] = cpu
		q.cpus = append(q.cpus, cpu)
	}
	return s, nil
}

// siblingsLast moves to the end the CPUs that share a core with a taken one.
func siblingsLast(cpus, taken []int, siblings func(int) []int) []int {
	var first, last []int
	beside := map[int]bool{}
	for _, cpu := range taken[:min(len(taken), spec.MaxCPUs)] {
		for _, sibling := range siblings(cpu) {
			beside[sibling] = true
		}
	}
	for _, cpu := range cpus {
		if beside[cpu] {
			last = append(last, cpu)
		} else {
			first = append(first, cpu)
		}
	}
	return append(first, last...)
}
