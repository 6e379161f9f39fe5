package diagnose

import (
	"fmt"
	"math"
	"slices"
	"time"

	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
)

// The values of result.Experiment.Change.
const (
	changeNothing    = "nothing"
	changePart       = "one-part"
	changeNewQPs     = "new-qps"
	changeMemory     = "host-memory"
	changeHotBuffer  = "hot-buffer"
	changeInFlight   = "in-flight"
	changeWrites     = "writes"
	changeSourcePort = "source-port"
	changeQPs        = "qps"
	changePaths      = "paths"
	changeThreads    = "threads"
	changeSize       = "size"
	changeDirection  = "direction"
	changeAlone      = "alone"
)

const (
	// longestDrain bounds how long a trial's queues take to empty at the test's rate.
	longestDrain = 40 * time.Millisecond
	// ampleRoundTrips is how many round trips' worth in flight cannot be too little.
	ampleRoundTrips = 4
	// firstTrialPort starts the source ports of trials, and portStride spreads them.
	firstTrialPort = 50021
	portStride     = 37
)

// partSpec is the test narrowed to its slowest part.
func (c Case) partSpec() spec.Spec {
	s := c.Spec
	if !spec.SizeMix.In(s) {
		s = spec.Size.Set(s, []uint64{c.Point.SizeBytes})
	}
	s = s.Without(spec.Count.Option, spec.Paths.Option, spec.Bidirectional.Option, spec.Tuned.Option)
	if c.Part == nil {
		return s
	}
	if c.Part.UDPPort != 0 {
		s = spec.UDPPort.Set(s, []int{c.Part.UDPPort})
	}
	return spec.Reverse.Set(s, c.Part.Direction == result.ServerToClient)
}

// partGbps is what the slowest part carried in the test.
func (c Case) partGbps() float64 {
	if c.Part != nil {
		return c.Part.ActiveGbps
	}
	return c.Point.BandwidthGbps
}

// lasts is how long so many messages on each QP take at the test's rate.
func (c Case) lasts(depth int) time.Duration {
	bits := float64(depth) * float64(spec.QPs.Of(c.Spec)) * float64(c.Point.SizeBytes) * 8
	return time.Duration(bits / c.partGbps())
}

// baseSpec is what every trial over new QPs starts from. Its source ports are fixed where they can be,
// or each trial would take a path of its own. On a slow path its queues are cut, so that they drain in time.
func (c Case) baseSpec() spec.Spec {
	const leastDepth = 4
	s := c.partSpec()
	if c.choosesPorts() && !c.portsGiven() {
		s = withSourcePorts(s, 0)
	}
	ample := max(longestDrain, ampleRoundTrips*c.RoundTrip)
	depth := spec.TxDepth.Of(s)
	for depth/2 >= max(leastDepth, spec.Reads.Of(s)) && c.lasts(depth) > ample {
		depth /= 2
	}
	return withDepth(s, depth)
}

// choosesPorts reports whether stride can set the UDP source port.
func (c Case) choosesPorts() bool {
	for _, end := range c.rail().ends() {
		overUDP := end.port().Protocol == rdma.RoCE && end.GID.Type != rdma.GIDRoCEv1
		if !overUDP || end.device().Family.PicksUDPPorts() {
			return false
		}
	}
	return !spec.RDMACM.Of(c.Spec)
}

func (c Case) portsGiven() bool {
	s := c.partSpec()
	return spec.UDPPort.In(s) || spec.FlowLabel.In(s)
}

// withSourcePorts gives each QP a port of the nth set.
func withSourcePorts(s spec.Spec, set int) spec.Spec {
	const mostPorts = 64
	ports := make([]int, min(spec.QPs.Of(s), mostPorts))
	for i := range ports {
		ports[i] = firstTrialPort + (set*len(ports)+i)*portStride
	}
	return spec.UDPPort.Set(s.Without(spec.FlowLabel.Option), ports)
}

// withDepth sets the tx depth, and keeps lists and moderation within half of a lower one.
func withDepth(s spec.Spec, depth int) spec.Spec {
	if depth < spec.TxDepth.Of(s) {
		s = spec.PostList.Set(s, min(spec.PostList.Of(s), max(1, depth/2)))
		s = spec.CQMod.Set(s, min(spec.CQMod.Of(s), max(1, depth/2)))
	}
	return spec.TxDepth.Set(s, depth)
}

// sharingDepth is the base with its depth divided by a factor, so that more QPs or larger messages bring
// no more in flight. A depth that is low already stays, unless it would then take too long to drain.
func (q *inquiry) sharingDepth(factor int) spec.Spec {
	const lowDepth, leastDepth = 16, 2
	depth := spec.TxDepth.Of(q.base)
	floor := min(depth, max(lowDepth, spec.Reads.Of(q.base)))
	lasts := q.lasts(floor)
	if lasts > ampleRoundTrips*q.RoundTrip && time.Duration(factor)*lasts > 2*longestDrain {
		floor = min(depth, leastDepth)
	}
	return withDepth(q.base, max(depth/factor, floor))
}

// factorFor is the power of two, from 4 to 64, that would lift a share to the whole.
func factorFor(share float64) int {
	const least, most = 4, 64
	return int(min(max(math.Exp2(math.Ceil(math.Log2(1/share))), least), most))
}

// halving lists a trial at a factor, and at each half of it down to 2, for ends that refuse the larger.
func halving(factor int, at func(factor int) Trial) []Trial {
	var trials []Trial
	for ; factor >= 2; factor /= 2 {
		trials = append(trials, at(factor))
	}
	return trials
}

func (q *inquiry) moreQPs() []Trial {
	return halving(factorFor(q.slow()), func(factor int) Trial {
		qps := factor * spec.QPs.Of(q.base)
		s := spec.QPs.Set(q.sharingDepth(factor), qps)
		return Trial{Change: changeQPs, Description: fmt.Sprintf("%d QPs", qps), Spec: s}
	})
}

// morePaths is moreQPs with a source port for each, as they have in a test that sets none.
func (q *inquiry) morePaths() []Trial {
	if !q.choosesPorts() || q.portsGiven() || q.OnePort {
		return nil
	}
	trials := q.moreQPs()
	for i, trial := range trials {
		description := trial.Description + " on different source ports"
		trials[i] = Trial{Change: changePaths, Description: description, Spec: withSourcePorts(trial.Spec, 0)}
	}
	return trials
}

// moreInFlight raises the option that binds, and the queues that must hold as much.
func (q *inquiry) moreInFlight() []Trial {
	option, depth := inFlightLimit(q.base)
	factor := 2 * factorFor(q.slow())
	if option == spec.Reads {
		factor = min(factor, q.mostReads()/depth)
	}
	// Where the round trip cannot be the limit, a deeper queue would only take long to drain.
	if lasts := q.lasts(depth); lasts > ampleRoundTrips*q.RoundTrip {
		factor = min(factor, int(longestDrain/lasts))
	}
	return halving(factor, func(factor int) Trial {
		raised := factor * depth
		s := option.Set(q.base, raised)
		s = spec.TxDepth.Set(s, max(spec.TxDepth.Of(s), raised))
		if spec.RxDepth.In(s) {
			s = spec.RxDepth.Set(s, max(spec.RxDepth.Of(s), raised))
		}
		return Trial{Change: changeInFlight, Description: fmt.Sprintf("%d in flight on a QP", raised), Spec: s}
	})
}

func (q *inquiry) moreThreads() []Trial {
	threads := 2 * spec.Threads.Of(q.base)
	s := q.base
	if spec.QPs.Of(s) < threads {
		s = spec.QPs.Set(q.sharingDepth(2), threads)
	}
	s = spec.Threads.Set(s, threads)
	return []Trial{{Change: changeThreads, Description: fmt.Sprintf("%d threads", threads), Spec: s}}
}

func (q *inquiry) largerMessages() []Trial {
	const largest = 1 << 20
	if q.base.Transport().OnePacket || spec.SizeMix.In(q.base) {
		return nil
	}
	size := q.Point.SizeBytes
	return halving(min(2*factorFor(q.slow()), int(largest/size)), func(factor int) Trial {
		larger := size * uint64(factor)
		s := spec.Size.Set(q.sharingDepth(factor), []uint64{larger})
		return Trial{Change: changeSize, Description: "messages of " + spec.FormatBytes(larger), Spec: s}
	})
}

// plainWrites take the receiver's CPU out of the stream. Only acknowledged Writes can be counted without it.
func (q *inquiry) plainWrites() []Trial {
	receives := spec.Verb.Of(q.base) == spec.Send || spec.Immediate.Of(q.base)
	if !receives || !q.base.Transport().Acknowledged {
		return nil
	}
	s := q.base.Without(spec.Immediate.Option, spec.SRQ.Option, spec.RxDepth.Option, spec.RecvPostList.Option)
	return []Trial{{Change: changeWrites, Description: "plain Writes", Spec: spec.Verb.Set(s, spec.Write)}}
}

// otherPorts is the base on the nth other set of source ports. Where those cannot be set, new QPs bring their own.
func (q *inquiry) otherPorts(set int) Trial {
	if !q.choosesPorts() {
		return q.control()
	}
	s := withSourcePorts(q.base, set)
	description := fmt.Sprintf("source port %d", spec.UDPPort.Of(s)[0])
	if spec.QPs.Of(s) > 1 {
		description = fmt.Sprintf("source ports from %d", spec.UDPPort.Of(s)[0])
	}
	return Trial{Change: changeSourcePort, Description: description, Spec: s}
}

func (q *inquiry) control() Trial {
	return Trial{Change: changeNewQPs, Description: "new QPs", Spec: q.base}
}

// controlFor is a trial without its change, but with the QPs that more threads or paths had to bring along.
func (q *inquiry) controlFor(trial Trial) Trial {
	qps := spec.QPs.Of(trial.Spec)
	var s spec.Spec
	switch {
	case trial.Change == changePaths:
		s = spec.UDPPort.Set(trial.Spec, spec.UDPPort.Of(q.base))
	case trial.Change == changeThreads && qps != spec.QPs.Of(q.base):
		s = spec.Threads.Set(trial.Spec, spec.Threads.Of(q.base))
	default:
		return q.control()
	}
	return Trial{Change: changeQPs, Description: fmt.Sprintf("%d QPs", qps), Spec: s}
}

// inHostMemory lists the trials without one end's GPU, and then without both.
func (c Case) inHostMemory(s spec.Spec) []Trial {
	var trials []Trial
	for _, role := range c.OnGPU {
		description := "host memory at the " + string(role)
		trial := Trial{Change: changeMemory, Description: description, Spec: s, HostMemory: []Role{role}}
		trials = append(trials, trial)
	}
	if len(c.OnGPU) > 1 {
		both := Trial{Change: changeMemory, Description: "host memory at both ends", Spec: s}
		both.HostMemory = slices.Clone(c.OnGPU)
		trials = append(trials, both)
	}
	return trials
}

func (q *inquiry) reversed() Trial {
	s := spec.Reverse.Set(q.base, !spec.Reverse.Of(q.base))
	return Trial{Change: changeDirection, Description: "the other direction", Spec: s}
}

// alone needs neither a path nor a connection manager.
func (q *inquiry) alone(role Role) Trial {
	s := q.base.Without(spec.UDPPort.Option, spec.FlowLabel.Option, spec.Reverse.Option)
	description := fmt.Sprintf("the %s alone", role)
	return Trial{Change: changeAlone, Description: description, Spec: spec.RDMACM.Set(s, false), Alone: role}
}
