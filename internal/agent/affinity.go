package agent

import (
	"slices"

	"stride/internal/agent/protocol"
	"stride/internal/devices"
	"stride/internal/engine"
	"stride/internal/host"
	"stride/internal/spec"
)

// checkCPUs refuses a --cpus that names a CPU on which this process may not run.
func (a *agent) checkCPUs(choices spec.Spec) error {
	for _, cpu := range spec.CPUs.Of(choices) {
		if !slices.Contains(engine.AllowedCPUs(), cpu) {
			return spec.CPUs.Errorf("stride cannot run on CPU %d; use some of %s", cpu, a.System.Facts().AllowedCPUs)
		}
	}
	return nil
}

// cpuPicker chooses the CPUs of one session's threads.
type cpuPicker struct {
	protocol.Affinity
	system host.System
	// named is the user's --cpus, or nil.
	named []int
	// peers holds the CPUs of another end on this host, whose claims are out of sight from another
	// network namespace.
	peers  []int
	claims engine.CPUClaims
}

func (p *cpuPicker) isTaken(cpu int) bool {
	return slices.Contains(p.peers, cpu) || slices.Contains(p.CPUs, cpu)
}

// claim takes a CPU that no other poller has: one of the user's, or else one near the device.
func (p *cpuPicker) claim(device string) (cpu int, found bool) {
	wanted := slices.Clone(p.named)
	if wanted == nil {
		_, near := p.system.Locality(device)
		wanted = engine.PreferredCPUs(near)
	}
	free := slices.DeleteFunc(wanted, p.isTaken)
	return p.claims.Take(siblingsLast(free, p.peers, p.system.Siblings), p.system.Siblings)
}

// nextNamed takes the user's CPUs in the order given, and then shares them out again.
func (p *cpuPicker) nextNamed() (cpu int, unshared bool) {
	for _, cpu := range p.named {
		if !p.isTaken(cpu) {
			return cpu, true
		}
	}
	return p.named[len(p.CPUs)%len(p.named)], false
}

// placeWorker gives the CPU of an end's worker, and notes what it has to share.
func (p *cpuPicker) placeWorker(device string) int {
	var cpu int
	var unshared bool
	if p.named != nil {
		cpu, unshared = p.nextNamed()
	} else {
		cpu, unshared = p.claim(device)
	}
	p.Oversubscribed = p.Oversubscribed || !unshared
	if cpu == engine.Anywhere.CPU {
		return cpu
	}
	p.CPUs = append(p.CPUs, cpu)
	hasPoller := func(other int) bool { return p.isTaken(other) || engine.Claimed(other) }
	p.SharedCore = p.SharedCore || slices.ContainsFunc(p.system.Siblings(cpu), hasPoller)
	return cpu
}

// placeWorkers gives a CPU to each worker that has work at this end.
func (q *queues) placeWorkers() {
	bySlot := map[int]int{}
	for i, w := range q.plan.Workers {
		device := q.side.Of(q.plan.Rails[w.Rail]).Device
		cpu, placed := bySlot[w.CPUSlot]
		switch {
		case placed:
		case !q.links[i].Polls() && device != devices.Builtin: // the NIC does this end's work
			cpu = engine.Anywhere.CPU
		default:
			cpu = q.picker.placeWorker(device)
		}
		bySlot[w.CPUSlot] = cpu
		q.cpus = append(q.cpus, cpu)
	}
}

// placeThreads gives a rank's two threads a CPU each, or else has them sleep. Even then they keep to
// the user's CPUs. A probe's sender looks for a CPU of its own only when it runs.
func (r *rank) placeThreads() {
	if !r.Sleep && !r.Probe {
		var first, second bool
		r.sending.CPU, first = r.picker.claim(r.End.Device)
		r.taking.CPU, second = r.picker.claim(r.End.Device)
		if first && second {
			return
		}
		r.picker.claims.Release()
		r.Sleep = true
	}
	r.sending = engine.Anywhere
	r.taking = engine.Anywhere
	if named := r.picker.named; named != nil {
		// The session's number spreads a host's ranks over the CPUs, two to each.
		first := 2 * int(uint64(r.Session)%uint64(len(named)))
		r.sending.CPU = named[first%len(named)]
		r.taking.CPU = named[(first+1)%len(named)]
	}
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
