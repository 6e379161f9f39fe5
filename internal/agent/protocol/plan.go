package protocol

import (
	"errors"
	"slices"
	"time"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/route"
	"stride/internal/spec"
)

// Side is an end of a test between two. It indexes whatever each end has one of.
type Side int

// The sides.
const (
	Client Side = iota
	Server
)

func (s Side) String() string { return [...]string{"client", "server"}[s] }

// IsValid reports whether a number from another process is a side.
func (s Side) IsValid() bool { return s == Client || s == Server }

// Other is the opposite side.
func (s Side) Other() Side { return 1 - s }

// Of is this side's end of a rail.
func (s Side) Of(rail route.Rail) route.End { return [...]route.End{rail.Client, rail.Server}[s] }

// PairPlan is everything that two ends need in order to make their queues.
type PairPlan struct {
	Spec spec.Spec `json:"spec"`
	// Load is the stream beside a latency test.
	Load    spec.Spec    `json:"load"`
	Rails   []route.Rail `json:"rails"`
	Workers []Worker     `json:"workers"`
	// Nonce keeps strangers from connecting to the data port.
	Nonce rdma.Nonce `json:"nonce"`
}

// Worker is a group of QPs with a thread at each end. Threads, rails, directions, paths and load
// are all just more workers.
type Worker struct {
	Rail      int  `json:"rail"`
	Initiator Side `json:"initiator"`
	QPs       int  `json:"qps"`
	FirstQP   int  `json:"first_qp"`
	// Thread is the worker's place among those of its rail and direction.
	Thread int `json:"thread,omitempty"`
	// CPUSlot is the same for workers that never run at once, which then share a CPU.
	CPUSlot int `json:"cpu_slot"`
	// UDPPort is set on the workers of one of several paths.
	UDPPort int  `json:"udp_port,omitempty"`
	Load    bool `json:"load,omitempty"`
}

// SpecOf is the resolved spec of a worker.
func (p *PairPlan) SpecOf(w Worker) spec.Spec {
	switch {
	case w.Load:
		return p.Load
	case w.UDPPort != 0:
		return spec.UDPPort.Set(p.Spec, []int{w.UDPPort})
	}
	return p.Spec
}

// QPs counts those of all workers.
func (p *PairPlan) QPs() int {
	total := 0
	for _, w := range p.Workers {
		total += w.QPs
	}
	return total
}

// maxCPUSlots bounds an end's threads. It allows the most threads on two rails in both directions.
const maxCPUSlots = 4 * spec.MaxThreads

// Check refuses a plan that does not hold together. It comes from another process.
func (p *PairPlan) Check() error {
	for _, w := range p.Workers {
		placed := w.Rail >= 0 && w.Rail < len(p.Rails) && w.Initiator.IsValid() && w.CPUSlot >= 0
		numbered := w.QPs >= 1 && w.QPs <= spec.MaxQPs && w.FirstQP >= 0 && w.FirstQP <= spec.MaxQPs
		threaded := w.Thread >= 0 && w.Thread < spec.MaxThreads
		if !placed || !numbered || !threaded || !spec.Verb.In(p.SpecOf(w)) {
			return errors.New("the client's plan is malformed")
		}
		if w.CPUSlot >= maxCPUSlots {
			return spec.Threads.Errorf("the limit is %d threads over all devices and directions", maxCPUSlots)
		}
	}
	return nil
}

// What setting up may take on a slow host: an emulated one, or one that must swap to pin memory.
const (
	setUpBase            = 15 * time.Second
	setUpPerQP           = 20 * time.Millisecond
	pinnedBytesPerSecond = 20e6
	longestPinning       = time.Hour
	// regionsPerQP take as long to register as a QP takes to set up.
	regionsPerQP = 10
)

// SetUpTimeout bounds a step that makes or connects queues, and any lesser one.
func SetUpTimeout(s spec.Spec, qps int) time.Duration {
	if spec.Timeout.In(s) {
		return spec.Timeout.Of(s)
	}
	var bytes uint64
	for _, size := range s.MessageSizes() {
		bytes = max(bytes, size)
	}
	if spec.Verify.Of(s) { // each message in flight then has a buffer of its own
		bytes *= uint64(qps * max(4, spec.TxDepth.Of(s)))
	}
	if s.Scatters() {
		// Each direction and path has its own. Devices count as more QPs than the spec's.
		sets := 2 * uint64(max(1, qps/max(spec.QPs.Of(s), spec.Threads.Of(s))))
		bytes = sets * max(spec.WorkingSet.Of(s), bytes*uint64(spec.Regions.Of(s)))
		qps += int(sets) * spec.Regions.Of(s) / regionsPerQP
	}
	pinningSeconds := min(float64(bytes)/pinnedBytesPerSecond, longestPinning.Seconds())
	return setUpBase + time.Duration(qps)*setUpPerQP + time.Duration(pinningSeconds)*time.Second
}

// InUse narrows an end's facts to the ports of some rails.
func InUse(facts host.Facts, at Side, rails []route.Rail) *host.Facts {
	all := facts.Devices
	facts.Devices = nil
	for _, device := range all {
		device.Ports = slices.DeleteFunc(slices.Clone(device.Ports), func(port host.Port) bool {
			return !slices.ContainsFunc(rails, func(rail route.Rail) bool {
				return at.Of(rail).Device == device.Name && at.Of(rail).Port == port.Number
			})
		})
		if len(device.Ports) > 0 {
			facts.Devices = append(facts.Devices, device)
		}
	}
	if !slices.ContainsFunc(facts.Devices, func(d host.Device) bool { return d.Family.OverTCP() }) {
		facts.TCP = nil
	}
	return &facts
}
