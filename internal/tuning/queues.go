package tuning

import (
	"math/bits"
	"slices"
	"strconv"
	"time"

	"stride/internal/engine"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
)

const (
	// verifyBytes is the buffer that a verified test aims to stay within, at each end.
	verifyBytes = 64 << 20
	// allDepths is about how many requests all QPs together need in flight.
	allDepths = 8192
	// burstTime is how much of a paced stream may go in one burst.
	burstTime = 20 * time.Microsecond
	// latencyDepth lets a latency test leave most of its requests unsignalled.
	latencyDepth = 32
	// modestDepth is perftest's default. Sharing allDepths among many QPs leaves each no less, and a
	// verified test takes no more.
	modestDepth = 128
	// shallowestDepth keeps the link busy with the largest messages while completions are on their way.
	shallowestDepth = 4
)

func powerOfTwoBelow(n int) int { return 1 << (bits.Len(uint(max(n, 1))) - 1) }

// qpsPerQueue is the most QPs that share one completion queue.
func (r *resolver) qpsPerQueue() int {
	threads := spec.Threads.Of(r.spec)
	return (spec.QPs.Of(r.spec) + threads - 1) / threads
}

// depthForVerify is how many messages of the largest size may each keep a slot.
func (r *resolver) depthForVerify() int {
	slotsPerQP := int(verifyBytes/r.largest()) / spec.QPs.Of(r.spec)
	depth := min(modestDepth, max(2, powerOfTwoBelow(slotsPerQP)))
	for depth > 2 && engine.CheckBlocks(spec.RxDepth.Set(spec.TxDepth.Set(r.spec, depth), depth)) != nil {
		depth /= 2
	}
	return depth
}

// resolveQueues settles what cannot change once the QPs exist.
func (r *resolver) resolveQueues() {
	threads := spec.Threads.Of(r.spec)
	op := engine.Op(r.spec)
	// A count is per QP, so more QPs would send more than was asked for.
	counted := spec.Count.In(r.spec)
	mayAddQPs := r.profile != plain && !r.latency() && !spec.Multicast.Of(r.spec) && !counted
	if qps := qpsToFill(r.Ends); threads >= qps || !mayAddQPs {
		choose(r, spec.QPs, threads, result.FromDefault, "one for each thread")
	} else {
		suggest(r, spec.QPs, qps, "as many as fill the link")
	}
	sets := spec.Paths.Of(r.spec)
	if spec.Bidirectional.Of(r.spec) {
		sets = 2
	}
	r.bound(spec.QPs, spec.MaxQPs/sets/max(1, r.Rails), "stride's limit of 65536 QPs per host")
	if r.traits().Split {
		sets *= 2 // of initiators and of targets
	}
	r.boundByEnds(spec.QPs, func(e End) int { return e.Device.Limits.QPs / sets })

	switch {
	case !op.Fetches():
		r.resolveInline()
	case r.traits().Acknowledged: // SRD reports no limit on reads, and needs none
		suggest(r, spec.Reads, r.profile.Reads, "the most that raise the rate")
		r.boundByEnds(spec.Reads, func(e End) int {
			return min(e.Device.Limits.ReadsIssued, e.Device.Limits.ReadsAccepted)
		})
	}
	if op.ConsumesReceive() || op == rdma.Write && spec.Verify.Of(r.spec) {
		r.resolveRxDepth()
	} else if spec.RecvPostList.In(r.spec) {
		r.refuse(spec.RecvPostList.Option, "a plain Write uses no receive; add --immediate")
	}
	if r.latency() && spec.Verb.Of(r.spec) == spec.Write {
		choose(r, spec.RelaxedOrdering, false, result.FromDefault, "write latency may poll memory")
	} else {
		suggest(r, spec.RelaxedOrdering, r.profile.RelaxedOrdering, "lets PCIe writes overtake each other")
	}
	r.resolvePosting()
	r.recordShape()
}

// recordShape puts among the settings what sets the test's traffic apart from a plain one's.
func (r *resolver) recordShape() {
	for _, option := range []*spec.Option{
		spec.WorkingSet.Option, spec.RandomOffsets.Option, spec.Regions.Option, spec.SizeMix.Option,
		spec.RecvPostList.Option, spec.Burst.Option,
	} {
		if option.In(r.spec) {
			setting := result.Setting{Name: option.Key(), Value: option.Text(r.spec), Source: result.FromFlag}
			r.settings = append(r.settings, setting)
		}
	}
	if spec.SizeMix.In(r.spec) {
		r.settings = append(r.settings, result.Setting{
			Name: "mean_size", Value: strconv.FormatUint(r.spec.Sizes()[0], 10), Source: result.FromDefault,
			Why: "the table shows a mix at its mean size",
		})
	}
}

// resolveInline asks for no more than the test can use, since inline room widens every request.
func (r *resolver) resolveInline() {
	threshold := r.profile.StreamInline
	if r.latency() {
		threshold = r.profile.LatencyInline
	}
	tooLarge := func(size uint64) bool { return size > uint64(threshold) }
	fitting := slices.DeleteFunc(slices.Clone(r.spec.MessageSizes()), tooLarge)
	suggest(r, spec.Inline, int(slices.Max(append(fitting, 0))), "the largest size that gains from going inline")
}

func (r *resolver) resolveRxDepth() {
	qps := spec.QPs.Of(r.spec)
	switch {
	case spec.Window.In(r.spec):
		choose(r, spec.RxDepth, spec.Window.Of(r.spec), result.FromDefault, "one window")
	case spec.Verify.Of(r.spec):
		choose(r, spec.RxDepth, r.depthForVerify(), result.FromDefault, "each verified message keeps a buffer")
	case r.latency():
		choose(r, spec.RxDepth, latencyDepth, result.FromDefault, "one probe is in flight")
	case !r.traits().Reliable:
		depth := max(modestDepth, allDepths/qps)
		choose(r, spec.RxDepth, depth, result.FromDefault, "a message that finds no receive is lost")
	default:
		depth := max(modestDepth, powerOfTwoBelow(2*allDepths/qps))
		suggest(r, spec.RxDepth, min(r.profile.RxDepth, depth), "enough credit to keep the sender busy")
	}
	r.boundByEnds(spec.RxDepth, func(e End) int {
		limits := e.Device.Limits
		depth := min(limits.Receives(), limits.CQDepth/r.qpsPerQueue()/2)
		if r.sharesReceives() {
			depth = min(depth, limits.SRQDepth/r.qpsPerQueue())
		}
		return depth
	})
	if spec.RxDepth.Of(r.spec) < spec.RecvPostList.Of(r.spec) {
		r.refuse(spec.RecvPostList.Option, "is more than the receive queue holds; use at most %d",
			spec.RxDepth.Of(r.spec))
	}
	if spec.RxDepth.Of(r.spec) < spec.Window.Of(r.spec) {
		r.refuse(spec.Window.Option, "is more than the receive queue holds; use at most %d",
			spec.RxDepth.Of(r.spec))
	}
}

// resolvePoint settles what follows the message size. It returns the paced messages per second, or 0.
func (r *resolver) resolvePoint(size uint64) float64 {
	rate := r.pacedRate(size)
	fit := func(count, bytes int) int {
		count = min(count, bytes/int(size))
		if rate > 0 {
			count = min(count, int(rate*burstTime.Seconds())/spec.Threads.Of(r.spec))
		}
		if burst := spec.Burst.Of(r.spec); spec.Burst.In(r.spec) {
			count = min(count, burst&-burst) // a whole number of lists make a burst
		}
		return powerOfTwoBelow(count)
	}
	batch := fit(r.profile.Batch, r.profile.BatchBytes)
	signal := fit(r.profile.SignalEvery, r.profile.SignalBytes)
	r.resolveTxDepth(size)
	// Half the depth lets one list be posted while another is in flight.
	half := powerOfTwoBelow(spec.TxDepth.Of(r.spec) / 2)

	if r.latency() || spec.Window.In(r.spec) {
		choose(r, spec.PostList, 1, result.FromDefault, "a single request takes the NIC's fastest path")
	} else {
		suggest(r, spec.PostList, min(batch, half), "small messages share a doorbell")
	}
	unbatched, postsSingly := r.lacking(func(e End) bool { return e.Device.Family.BatchesExtended() })
	if postsSingly && spec.PostAPI.Of(r.spec) == spec.PostExtended {
		r.bound(spec.PostList, 1, spec.PostExtended+" on "+unbatched.String())
	}
	end, signalAll := r.having(func(e End) bool { return e.Device.Limits.SignalAll })
	switch {
	case signalAll || !r.traits().Ordered:
		choose(r, spec.CQMod, 1, result.FromDefault, end.String()+" completes every request")
		r.bound(spec.CQMod, 1, end.String())
	case spec.Window.In(r.spec):
		choose(r, spec.CQMod, spec.Window.Of(r.spec), result.FromDefault, "one completion frees a whole window")
	case r.latency() && (engine.Op(r.spec).Fetches() || spec.LatencyKind.Of(r.spec) == spec.ToCompletion):
		choose(r, spec.CQMod, 1, result.FromDefault, "the completion ends the sample")
		r.bound(spec.CQMod, 1, "timing each completion")
	case r.latency():
		suggest(r, spec.CQMod, min(r.profile.SignalEvery, half),
			"the echo ends a sample, so few completions are needed")
	default:
		suggest(r, spec.CQMod, max(min(signal, half), spec.PostList.Of(r.spec)), "small messages share a completion")
	}
	r.bound(spec.PostList, spec.TxDepth.Of(r.spec), "the tx depth")
	r.bound(spec.CQMod, spec.TxDepth.Of(r.spec), "the tx depth")
	return rate
}

func (r *resolver) resolveTxDepth(size uint64) {
	qps := spec.QPs.Of(r.spec)
	// The user's own list or moderation must fit.
	least := max(spec.PostList.Of(r.Asked), spec.CQMod.Of(r.Asked))
	if least > 1 {
		least *= 2
	}
	switch {
	case spec.Window.In(r.spec):
		choose(r, spec.TxDepth, spec.Window.Of(r.spec), result.FromDefault, "one window")
	case spec.Verify.Of(r.spec):
		choose(r, spec.TxDepth, max(least, r.depthForVerify()), result.FromDefault,
			"each verified message keeps a buffer")
	case r.latency():
		choose(r, spec.TxDepth, max(least, latencyDepth), result.FromDefault, "one probe is in flight")
	default:
		byCount := max(modestDepth, allDepths/qps)
		byBytes := max(shallowestDepth, r.profile.InFlightBytes/int(size)/qps)
		depth := min(r.profile.TxDepth, byCount, byBytes)
		suggest(r, spec.TxDepth, max(least, powerOfTwoBelow(depth)), "enough in flight to ride out a pause")
	}
	r.boundByEnds(spec.TxDepth, func(e End) int {
		depth := min(e.Device.Limits.QueueDepth, e.Device.Limits.CQDepth/r.qpsPerQueue()/2)
		depth -= engine.ReservedSends(e.Port.Port)
		// A verified Write is two requests.
		if spec.Verify.Of(r.spec) && engine.Op(r.spec) == rdma.Write {
			depth /= 2
		}
		return depth
	})
	if spec.TxDepth.Of(r.spec) < spec.Window.Of(r.spec) {
		r.refuse(spec.Window.Option, "is more than the device's queues hold; use at most %d", spec.TxDepth.Of(r.spec))
	}
}

func (r *resolver) pacedRate(size uint64) float64 {
	if !spec.Pace.In(r.spec) {
		return 0
	}
	ceiling := 0.0
	if r.Ceiling != nil {
		ceiling = r.Ceiling(r.spec, size)
	}
	rate := spec.Pace.Of(r.spec).Messages(size, ceiling)
	if spec.Pace.Of(r.spec).Unit != spec.MessagesPerSecond {
		rate *= float64(size) / r.spec.MixAt(size).MeanBytes() // the size of a mix is rounded
	}
	switch {
	case rate == 0:
		r.refuse(spec.Pace.Option, "%s has no known ceiling to take a share of; give a rate such as 10Gb/s", r.Ends[0])
	case rate < 1/time.Hour.Seconds():
		r.refuse(spec.Pace.Option, "is less than one message of %s an hour; raise it", spec.FormatBytes(size))
	}
	return rate
}
