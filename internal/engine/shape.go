package engine

import (
	"math/bits"

	"stride/internal/rdma"
	"stride/internal/spec"
)

const (
	cacheLine = 64
	// cycleBytes is the span that small messages step through.
	cycleBytes = 4096
	// sharedAfter is the buffer size past which QPs share buffers, unless data is verified.
	sharedAfter = 16 << 20
	// worthwhileCredit is a whole list of requests. A smaller credit splits lists, and is itself a
	// noticeable share of the messages.
	worthwhileCredit = 64
)

// Role is an end's part in a link.
type Role int

// The roles.
const (
	Initiator Role = iota
	Target
	// Both streams in the two directions over the same QPs, and so without credits.
	Both
)

// Op is the operation that a resolved spec measures.
func Op(s spec.Spec) rdma.Op {
	immediate := spec.Immediate.Of(s)
	switch verb := spec.Verb.Of(s); {
	case verb == spec.Read:
		return rdma.Read
	case verb == spec.Atomic && spec.AtomicOp.Of(s) == spec.CompareSwap:
		return rdma.CompareSwap
	case verb == spec.Atomic:
		return rdma.FetchAdd
	case verb == spec.Write && immediate:
		return rdma.WriteImmediate
	case verb == spec.Write:
		return rdma.Write
	case immediate:
		return rdma.SendImmediate
	}
	return rdma.Send
}

// Echoed reports whether a resolved spec's round trips need the peer to answer.
func Echoed(s spec.Spec) bool {
	return spec.Measure.Of(s) == spec.Latency && !Op(s).Fetches() && spec.LatencyKind.Of(s) != spec.ToCompletion
}

// LatencyKind is what a resolved spec reports as latency, and the share of a sample that this is.
func LatencyKind(s spec.Spec) (kind string, scale float64) {
	kind = spec.LatencyKind.Of(s)
	if kind == spec.HalfRoundTrip {
		return kind, 0.5
	}
	return kind, 1
}

// shape is what a resolved spec asks of one end of a link, whatever the size of the point.
type shape struct {
	op            rdma.Op
	connection    rdma.Connection
	qps           int
	largest       uint64
	verify        bool
	reservedSends int
	// echoed round trips have both ends post and both expose a buffer.
	latency, echoed bool
	posts, exposes  bool
	// notified Writes are each followed by a Send, which tells the receiver to verify them.
	notified bool
	// takesData and takesCredit say what this end's receives are for.
	takesData, takesCredit bool
	txDepth, rxDepth       int
	// A sender may be creditWindow messages ahead, and gets them back creditWorth at a time.
	creditWindow, creditWorth int
	// receiveList above 1 is how many of a stream's receives are replaced at a time.
	receiveList int
}

func shapeOf(config LinkConfig) shape {
	s := config.Spec
	sh := shape{
		op:         Op(s),
		connection: rdma.Connection(spec.Connection.Of(s)),
		qps:        config.QPs,
		verify:     spec.Verify.Of(s),
		latency:    spec.Measure.Of(s) == spec.Latency,
		txDepth:    spec.TxDepth.Of(s),
		rxDepth:    spec.RxDepth.Of(s),
	}
	for _, size := range s.MessageSizes() {
		sh.largest = max(sh.largest, size)
	}
	sh.reservedSends = ReservedSends(config.Port)
	sh.echoed = Echoed(s)
	sh.posts = config.Role != Target || sh.echoed
	sh.exposes = config.Role != Initiator || sh.echoed
	sh.notified = sh.verify && sh.op == rdma.Write && !sh.echoed
	consumes := sh.op.ConsumesReceive() || sh.notified
	sh.takesData = consumes && sh.exposes

	sh.receiveList = 1
	if sh.takesData && !sh.latency && !sh.verify {
		sh.receiveList = min(spec.RecvPostList.Of(s), sh.rxDepth)
	}

	// Without credits a verified Write could land in a slot that is still being checked.
	needsCredit := sh.connection.Traits().Reliable || sh.verify && sh.writes()
	// Credits travel against the data, so that direction must be free and the peer must know them.
	canCredit := !sh.echoed && config.Role != Both && !config.NoCredits
	if consumes && needsCredit && canCredit {
		sh.takesCredit = sh.posts
		sh.creditWindow = sh.rxDepth
		sh.creditWorth = max(1, sh.rxDepth/4, min(sh.rxDepth/2, worthwhileCredit))
		if spec.Window.In(s) {
			sh.creditWindow = spec.Window.Of(s)
			sh.creditWorth = sh.creditWindow
		}
		if sh.drains() {
			sh.creditWorth = sh.creditWindow
		}
	}
	return sh
}

func (sh shape) writes() bool { return sh.op == rdma.Write || sh.op == rdma.WriteImmediate }

// drains reports that slots are reused only once all are free, since they free in any order.
func (sh shape) drains() bool { return sh.verify && !sh.connection.Traits().Ordered }

func (sh shape) creditDepth() int {
	if sh.creditWorth == 0 {
		return 0
	}
	return sh.creditWindow / sh.creditWorth
}

// ReservedSends is how many slots of a send queue are taken beyond the tx depth.
func ReservedSends(port rdma.Port) int {
	if port.Protocol == rdma.IWARP {
		return 1 // the closing Read
	}
	return 0
}

// depths gives the send and receive queue sizes. Providers round them up to a power of two, so one
// request more than is needed may double a ring.
func (sh shape) depths() (send, receive int) {
	send = sh.creditDepth()
	if sh.posts {
		send = sh.txDepth
	}
	if sh.posts && sh.notified {
		send *= 2 // a notice follows each Write
	}
	receive = 1
	if sh.takesData {
		receive = sh.rxDepth
		if sh.creditWorth > 0 {
			receive += sh.receiveList - 1 // credit is returned for receives that still wait for their list
		}
	} else if sh.takesCredit {
		receive = sh.creditDepth()
	}
	return max(send+sh.reservedSends, 1), receive
}

func (sh shape) ops(iwarp bool) []rdma.Op {
	ops := []rdma.Op{sh.op}
	if sh.op == rdma.WriteImmediate && sh.echoed {
		ops = append(ops, rdma.Write)
	}
	if sh.op != rdma.Send && (sh.notified || sh.creditWorth > 0) {
		ops = append(ops, rdma.Send)
	}
	if sh.creditWorth > 0 && !sh.connection.Traits().Reliable {
		ops = append(ops, rdma.SendImmediate)
	}
	if iwarp && sh.op != rdma.Read {
		ops = append(ops, rdma.Read)
	}
	return ops
}

func (sh shape) access(iwarp bool) rdma.Access {
	switch {
	case sh.op == rdma.Read && iwarp && sh.posts:
		// iWARP delivers a Read's answer as a tagged write.
		return rdma.LocalWrite | rdma.RemoteRead | rdma.RemoteWrite
	case !sh.exposes:
		return rdma.LocalWrite
	case sh.op == rdma.Read:
		return rdma.LocalWrite | rdma.RemoteRead
	case sh.op.Atomic():
		return rdma.LocalWrite | rdma.RemoteAtomic
	case sh.writes():
		return rdma.LocalWrite | rdma.RemoteWrite
	}
	return rdma.LocalWrite
}

// oneSlot reports that a single buffer serves every QP: only one echoed Write is ever in flight.
func (sh shape) oneSlot() bool { return sh.echoed && sh.writes() }

// inFlight is how many of a QP's verified messages each need memory of their own.
func (sh shape) inFlight() int {
	switch {
	case sh.oneSlot() && sh.connection.Traits().Reliable:
		return 1
	case sh.op.Fetches():
		return max(sh.txDepth, 2)
	}
	return max(sh.txDepth, sh.rxDepth, 2)
}

// slots lays out a QP's buffer for messages of one size. Verified messages each keep a slot for
// as long as they may be in flight; small plain ones step through cache lines.
func (sh shape) slots(size uint64) (count uint32, bytes uint64) {
	prefix := sh.connection.Traits().ReceivePrefix
	switch {
	case sh.oneSlot():
		return 1, roundUp(sh.largest, cacheLine)
	case sh.verify:
		return ceilPowerOfTwo(sh.inFlight()), roundUp(sh.largest+prefix, cacheLine)
	case sh.latency:
		return 1, roundUp(size, cacheLine)
	}
	bytes = roundUp(size+prefix, cacheLine)
	return floorPowerOfTwo(max(1, cycleBytes/bytes)), bytes
}

func ceilPowerOfTwo(n int) uint32 { return 1 << bits.Len(uint(n-1)) }

func floorPowerOfTwo(n uint64) uint32 { return 1 << (bits.Len64(n) - 1) }

// layout places the QPs' buffers in one piece of memory: a page for receive prefixes, then the
// exposed areas, then the own.
type layout struct {
	areas     uint64
	areaBytes uint64
	exposed   uint64
	own       uint64
	bytes     float64
}

func (sh shape) layout() layout {
	// A receive posted for a small message must still hold the largest, from any slot.
	l := layout{areas: uint64(sh.qps), areaBytes: roundUp(sh.largest, cycleBytes) + cycleBytes, exposed: cycleBytes}
	switch {
	case sh.oneSlot():
		l.areas = 1
	case sh.verify:
		count, bytes := sh.slots(sh.largest)
		l.areaBytes = roundUp(uint64(count)*bytes, cycleBytes)
	default:
		l.areas = min(l.areas, max(1, sharedAfter/l.areaBytes))
	}
	l.own = l.exposed
	if sh.exposes {
		l.own += l.areas * l.areaBytes
	}
	l.bytes = cycleBytes + float64(l.areas)*float64(l.areaBytes)
	if sh.posts && sh.exposes {
		l.bytes += float64(l.areas) * float64(l.areaBytes)
	}
	return l
}

func roundUp(value, unit uint64) uint64 { return (value + unit - 1) / unit * unit }
