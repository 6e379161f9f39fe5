package pair

import (
	"crypto/rand"
	"errors"

	"stride/internal/rdma"
	"stride/internal/route"
	"stride/internal/spec"
)

// plan is everything that the ends need in order to make their queues.
type plan struct {
	Spec spec.Spec `json:"spec"`
	// Load is the stream beside a latency test.
	Load   spec.Spec    `json:"load"`
	Rails  []route.Rail `json:"rails"`
	Lanes  []lane       `json:"lanes"`
	Ticket rdma.Ticket  `json:"ticket"`
}

// lane is a group of QPs with a thread at each end. Threads, rails, directions, paths and load
// are all just more lanes.
type lane struct {
	Rail      int  `json:"rail"`
	Initiator side `json:"initiator"`
	QPs       int  `json:"qps"`
	FirstQP   int  `json:"first_qp"`
	// Seat is shared by lanes that never run at once, which then share a CPU.
	Seat int `json:"seat"`
	// UDPPort is set on the lanes of one of several paths.
	UDPPort int  `json:"udp_port,omitempty"`
	Load    bool `json:"load,omitempty"`
}

func initiators(s spec.Spec) []side {
	switch {
	case spec.Bidirectional.Of(s):
		return []side{client, server}
	case spec.Reverse.Of(s):
		return []side{server}
	}
	return []side{client}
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

func newPlan(resolved, load spec.Spec, rails []route.Rail) plan {
	p := plan{Spec: resolved.Only(spec.Shared), Load: load.Only(spec.Shared), Rails: rails}
	_, _ = rand.Read(p.Ticket[:]) // never fails
	qps, threads := spec.QPs.Of(resolved), spec.Threads.Of(resolved)
	next, seat := 0, 0
	add := func(l lane) {
		l.FirstQP, l.Seat = next, seat
		next, seat = next+l.QPs, seat+1
		p.Lanes = append(p.Lanes, l)
	}
	for _, port := range udpPorts(resolved) {
		seat = 0
		for _, initiator := range initiators(resolved) {
			for rail := range rails {
				for thread := range threads {
					add(lane{Rail: rail, Initiator: initiator, QPs: (qps + threads - 1 - thread) / threads, UDPPort: port})
				}
			}
		}
	}
	for rail := range rails {
		if spec.UnderLoad.Of(resolved) {
			add(lane{Rail: rail, Initiator: initiators(resolved)[0], QPs: spec.QPs.Of(load), Load: true})
		}
	}
	return p
}

// spec is the resolved spec of a lane.
func (p *plan) spec(l lane) spec.Spec {
	switch {
	case l.Load:
		return p.Load
	case l.UDPPort != 0:
		return spec.UDPPort.Set(p.Spec, []int{l.UDPPort})
	}
	return p.Spec
}

func (p *plan) qps() int {
	total := 0
	for _, l := range p.Lanes {
		total += l.QPs
	}
	return total
}

// check refuses a plan that does not hold together. It comes from another process.
func (p *plan) check() error {
	const mostSeats = 4 * spec.MaxThreads
	for _, l := range p.Lanes {
		if l.Rail < 0 || l.Rail >= len(p.Rails) || l.Initiator != client && l.Initiator != server ||
			l.QPs < 1 || l.QPs > spec.MaxQPs || l.FirstQP < 0 || l.FirstQP > spec.MaxQPs || l.Seat < 0 || !spec.Verb.In(p.spec(l)) {
			return errors.New("the client's plan is malformed")
		}
		if l.Seat >= mostSeats {
			return spec.Threads.Errorf("the limit is %d threads over all devices and directions", mostSeats)
		}
	}
	return nil
}
