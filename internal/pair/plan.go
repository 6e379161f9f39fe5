package pair

import (
	"crypto/rand"

	"stride/internal/agent/protocol"
	"stride/internal/engine"
	"stride/internal/route"
	"stride/internal/spec"
)

func initiators(s spec.Spec) []protocol.Side {
	switch {
	case spec.Bidirectional.Of(s):
		return []protocol.Side{client, server}
	case spec.Reverse.Of(s):
		return []protocol.Side{server}
	}
	return []protocol.Side{client}
}

// udpPorts lists the source ports to try in turn. The one path of a plain test has port 0.
func udpPorts(s spec.Spec) []int {
	ports := make([]int, spec.Paths.Of(s))
	for i := range ports {
		if len(ports) > 1 {
			ports[i] = route.FirstUDPPort + 1 + i
		}
	}
	return ports
}

// newPlan divides a test among workers: one for each path, direction, rail and thread. Paths take
// turns, so their workers share CPU slots. load is the stream beside a latency test, or empty.
func newPlan(resolved, load spec.Spec, rails []route.Rail) protocol.PairPlan {
	p := protocol.PairPlan{Spec: resolved.Only(spec.Shared), Load: load.Only(spec.Shared), Rails: rails}
	_, _ = rand.Read(p.Nonce[:]) // never fails
	qps := spec.QPs.Of(resolved)
	threads := spec.Threads.Of(resolved)
	next := 0
	slot := 0
	add := func(w protocol.Worker) {
		w.FirstQP = next
		w.CPUSlot = slot
		next += w.QPs
		slot++
		p.Workers = append(p.Workers, w)
	}
	for _, port := range udpPorts(resolved) {
		slot = 0
		for _, initiator := range initiators(resolved) {
			for rail := range rails {
				for thread := range threads {
					share := engine.ShareOf(qps, threads, thread)
					add(protocol.Worker{Rail: rail, Initiator: initiator, QPs: share, Thread: thread, UDPPort: port})
				}
			}
		}
	}
	for rail := range rails {
		if spec.UnderLoad.Of(resolved) {
			add(protocol.Worker{Rail: rail, Initiator: initiators(resolved)[0], QPs: spec.QPs.Of(load), Load: true})
		}
	}
	return p
}
