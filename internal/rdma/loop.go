package rdma

import (
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"stride/internal/latency"
)

// Looper is a Queue that runs the timed loops itself, as io.ReaderFrom does for io.Copy. The
// engine's Go loops are the reference: a Looper posts the same requests and leaves the same
// counts. It is never asked to verify or pace. For what only a fabric rank's streams use, which is
// Nap, RampEvery, Slept and a QP's Ended, the reference is the engine's Exchange.
type Looper interface {
	Stream(loop *Loop) error
	RoundTrips(loop *Loop) error
}

// ErrAborted is what a loop returns when it was told to abort.
var ErrAborted = errors.New("aborted")

// Reply says how a round trip ends.
type Reply uint8

// The replies.
const (
	// ByCompletion needs no echo: the request's own completion ends the sample.
	ByCompletion Reply = iota
	// ByMessage waits for a receive.
	ByMessage
	// ByMemory waits for the last byte of the exposed buffer to hold the trip's number, from 1, mod 256,
	// or with a Placement for the last byte of the message's block to hold Mark.
	ByMemory
)

// CreditBytes is the size of a message that returns credits. Its content means nothing.
const CreditBytes = 4

// Loop is one end's part in one point.
type Loop struct {
	Op     Op
	Size   uint32
	Inline bool
	// Posts is set at the end that issues the stream or the probes. In a round trip the other echoes.
	Posts bool
	// Receives is set where what arrives is data. Otherwise it is credit.
	Receives bool
	// Lossy round trips carry the trip's number as immediate data, and a probe that is not
	// answered in ProbeTimeout is lost.
	Lossy bool
	// Unordered completions free one send slot each. SignalEvery is then 1.
	Unordered bool
	// Yield gives up the CPU on every idle turn.
	Yield bool
	// Nap, if set, has a stream sleep on an idle turn, until a completion or a Wake or for so long.
	Nap time.Duration

	// Count is the messages or probes per QP. With 0 the loop runs until it is told to finish.
	Count       uint64
	Depth       uint32
	PostList    uint32
	SignalEvery uint32
	// RampEvery, if set, starts a stream at a depth of one, and adds one for each so many messages
	// that it completes. Until it reaches Depth, a list is at most a quarter of the depth.
	RampEvery uint64

	// Message n of a QP uses the slot at (n mod Slots) x SlotBytes from each of the QP's
	// addresses. Slots is a power of two.
	Slots     uint32
	SlotBytes uint64
	LocalKey  uint32
	// A data receive covers ReceiveBytes, from ReceivePrefix before its slot.
	ReceiveBytes  uint32
	ReceivePrefix uint32
	// Placement, if set, gives the sizes, addresses and keys of messages and data receives in place of all
	// that. ArrivedBytes then sums the lengths of what a lossy stream received, once it has returned.
	Placement    *Placement
	ArrivedBytes uint64

	// Each credit message is worth CreditWorth receives; 0 means that there are no credits. At
	// most CreditDepth are in flight on a QP. They are sent from CreditAddr and received into
	// the cache line after it.
	CreditWorth uint32
	CreditDepth uint32
	CreditAddr  uint64
	CreditKey   uint32

	Reply Reply
	// Round trips count only after WarmUp has passed and WarmUpTrips have been made. An echo with
	// a Count answers WarmUpTrips more.
	WarmUp       time.Duration
	WarmUpTrips  uint64
	ProbeTimeout time.Duration
	// Samples is optional for an echo, which then times each answer to the next.
	Samples *latency.Histogram
	// Trace takes a probing end's samples one by one as well, until its capacity is reached.
	Trace latency.Trace
	// ShareSamples, if set, is called by a Looper that fills Samples only at its end. soFar copies
	// what it has gathered, from any goroutine and without holding the loop up.
	ShareSamples func(soFar func() *latency.Histogram)

	QPs   []QPState
	Meter *Meter
}

// QPState is a QP's addresses and counts. The counts run on from one loop to the next.
type QPState struct {
	// Own is the buffer of this end's requests. Exposed is what the peer's requests touch.
	Own       uint64
	Exposed   uint64
	Remote    uint64
	RemoteKey uint32
	// Unsignalled counts the requests posted since the last signalled one.
	Unsignalled uint32
	// Posted and Completed count send-queue messages, credits too. A request's ID is Posted
	// once it is counted.
	Posted    uint64
	Completed uint64
	// Limit is how far credits allow Posted to go.
	Limit uint64
	// Received counts data that arrived, and Credited how much of it was returned as credit.
	Received uint64
	Credited uint64
	// Ended is when a Looper's stream completed the QP's last message. It and Completed may be read
	// with atomic loads while the stream runs.
	Ended int64
}

// Orders to a running loop.
const (
	// Finish has a sender post up to its next signalled request and drain. Others return at once.
	Finish uint32 = 1 + iota
	Abort
)

// Meter is the memory that a running loop shares with its watcher.
type Meter struct {
	Order atomic.Uint32
	_     [60]byte // keeps the order's cache line apart from the counters
	// Completed counts this loop's finished messages, or answered round trips with the warm-up's.
	Completed atomic.Uint64
	// Arrived counts data received, or round trips echoed.
	Arrived atomic.Uint64

	// The rest may be read once the loop has returned, or with atomic loads while a Looper runs it.
	// Times are from Now.

	// Started and Ended span the first counted post and the last completion.
	Started, Ended int64
	// FirstBatch messages were found at FirstArrival.
	FirstArrival, LastArrival int64
	FirstBatch                uint64
	LostProbes                uint64
	// Turns counts a stream's passes over post and poll, and IdleTurns those that found no work.
	Turns, IdleTurns uint64
	// Slept is the nanoseconds that a stream has spent in naps.
	Slept uint64
}

var epoch, epochNanoseconds = func() (time.Time, int64) {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // cannot fail for this clock
	return time.Now(), now.Nano()
}()

// Now is CLOCK_MONOTONIC in nanoseconds, less a constant of a few microseconds at most. Code that
// reads that clock itself should take its own offset from Now.
func Now() int64 { return epochNanoseconds + int64(time.Since(epoch)) }
