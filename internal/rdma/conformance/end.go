package conformance

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"stride/internal/rdma"
)

// defaultTimeout is long enough for an emulated guest on a loaded host.
const defaultTimeout = 30 * time.Second

func (e *End) timeout() time.Duration { return cmp.Or(e.Timeout, defaultTimeout) }

// BufferBytes is the size of each end's buffer.
const BufferBytes = 1 << 20

// defaultDepth holds the largest batch of any case that does not ask for a depth.
const defaultDepth = 32

const allAccess = rdma.LocalWrite | rdma.RemoteWrite | rdma.RemoteRead

// Nonce is the connect nonce with which pairs connect.
var Nonce = rdma.Nonce{'s', 't', 'r', 'i', 'd', 'e', 15: 1}

// End is an open device with a queue and a buffer, all released when the case ends.
type End struct {
	Subject
	Device rdma.Device
	Queue  rdma.Queue
	Buffer
	// Sent and Received collect the completions that Poll has seen, and Err its first error.
	Sent, Received []rdma.Completion
	Err            error

	t      T
	config rdma.QueueConfig
	port   rdma.Port
}

// Buffer is registered memory.
type Buffer struct {
	rdma.Memory
	Region rdma.Region
}

// Open makes an end that is not yet connected. What config leaves out gets a small default.
func Open(t T, subject Subject, config rdma.QueueConfig) *End {
	t.Helper()
	device, err := subject.Provider.Open(subject.Name)
	must(t, "opening the device", err)
	t.Cleanup(func() { must(t, "closing the device", device.Close()) })
	info := device.Info()
	config.Connection = cmp.Or(config.Connection, rdma.RC)
	config.Port = cmp.Or(subject.Port, 1)
	config.QPs = max(config.QPs, 1)
	config.PKeyIndex = cmp.Or(config.PKeyIndex, subject.PKeyIndex)
	depth := min(defaultDepth, info.Limits.CQDepth/config.QPs/2)
	config.SendDepth = cmp.Or(config.SendDepth, depth)
	config.ReceiveDepth = cmp.Or(config.ReceiveDepth, depth)
	config.Ops = info.Ops[config.Connection]
	config.ExtendedPost = config.ExtendedPost || subject.PostAPI == rdma.PostExtended
	config.LockFree = config.LockFree || subject.PostAPI == rdma.PostExtended
	config.Direct = config.Direct || subject.PostAPI == rdma.PostDirect
	e := &End{Subject: subject, Device: device, t: t, config: config}
	e.port, _ = info.Port(config.Port)
	e.port.MTU = cmp.Or(subject.MTU, e.port.MTU)

	access := rdma.LocalWrite
	rights := map[rdma.Op]rdma.Access{
		rdma.Write:    rdma.RemoteWrite,
		rdma.Read:     rdma.RemoteRead,
		rdma.FetchAdd: rdma.RemoteAtomic,
	}
	for op, right := range rights {
		if info.Supports(config.Connection, op) {
			access |= right
		}
	}
	e.Buffer = e.Register(BufferBytes, access)
	e.Queue, err = device.NewQueue(config)
	must(t, "making the queue", err)
	e.checkPosting()
	return e
}

// checkPosting keeps a case from passing on another way of posting, to which a queue may fall back.
func (e *End) checkPosting() {
	poster, hasWays := e.Queue.(rdma.Poster)
	if e.PostAPI == "" || !hasWays {
		return
	}
	switch posting := poster.Posting(); {
	case posting.API == e.PostAPI:
	case e.PostAPI == rdma.PostDirect:
		e.t.Fatalf("the queue posts through %s, not %s: %s", posting.API, e.PostAPI, posting.DirectFailure)
	default:
		must(e.t, "posting by "+e.PostAPI, rdma.ErrUnsupported)
	}
}

// CloseQueue closes the queue, unless that has been done.
func (e *End) CloseQueue() {
	if e.Queue != nil {
		must(e.t, "closing the queue", e.Queue.Close())
		e.Queue = nil
	}
}

// Register makes another zeroed buffer.
func (e *End) Register(bytes uint64, access rdma.Access) Buffer {
	e.t.Helper()
	memory, err := rdma.Allocate(bytes, -1, rdma.SmallPages)
	must(e.t, "allocating", err)
	e.t.Cleanup(func() { must(e.t, "freeing memory", memory.Close()) })
	region, err := e.Device.Register(memory, access)
	must(e.t, "registering", err)
	e.t.Cleanup(func() {
		e.CloseQueue() // queues go before regions
		must(e.t, "closing a region", region.Close())
	})
	return Buffer{memory, region}
}

// Fill gives the whole buffer bytes that depend on the seed.
func (b Buffer) Fill(seed byte) { _, _ = rand.NewChaCha8([32]byte{seed}).Read(b.Bytes()) }

// Request is a signalled request for part of the buffer, aimed at the same offset in remote.
func (b Buffer) Request(op rdma.Op, remote Buffer, offset, length int) rdma.Request {
	return rdma.Request{
		Op: op, Flags: rdma.Signalled, Length: uint32(length),
		Addr: b.Addr() + uint64(offset), LocalKey: b.Region.LocalKey(),
		RemoteAddr: remote.Addr() + uint64(offset), RemoteKey: remote.Region.RemoteKey(),
	}
}

// Post posts requests that must all be accepted.
func (e *End) Post(batch ...rdma.Request) {
	e.t.Helper()
	if accepted, err := e.Queue.Post(batch); err != nil || accepted != len(batch) {
		e.t.Fatalf("Post took %d of %d requests: %v", accepted, len(batch), err)
	}
}

// Poll polls once, and reports whether anything completed.
func (e *End) Poll() bool {
	if e.Queue == nil || e.Err != nil {
		return false
	}
	var completions [7]rdma.Completion
	var filled int
	filled, e.Err = e.Queue.Poll(completions[:])
	for _, c := range completions[:filled] {
		if c.Received {
			e.Received = append(e.Received, c)
		} else {
			e.Sent = append(e.Sent, c)
		}
	}
	return filled > 0
}

// Failure is Err, which must be a completion error.
func (e *End) Failure() *rdma.CompletionError {
	e.t.Helper()
	failure, ok := errors.AsType[*rdma.CompletionError](e.Err)
	if !ok {
		e.t.Fatalf("Poll returned %v, want a *rdma.CompletionError", e.Err)
	}
	return failure
}

// Paths are the paths of the end's QPs for a connection manager.
func (e *End) Paths() []rdma.Path {
	limits := e.Device.Info().Limits
	path := rdma.Path{
		GIDIndex: e.GIDIndex, MTU: e.port.MTU, Timeout: 14, Retries: 7, RNRRetries: 7, CRC: e.CRC,
		ReadsIssued: min(limits.ReadsIssued, 4), ReadsAccepted: min(limits.ReadsAccepted, 4),
	}
	return slices.Repeat([]rdma.Path{path}, e.config.QPs)
}

// Targets pairs the end's QPs with as many behind a listener.
func (e *End) Targets(listener netip.AddrPort) []rdma.Target {
	return rdma.Targets(listener, len(e.Queue.Endpoints()))
}

func (e *End) pathsTo(peer *End) []rdma.Path {
	paths := e.Paths()
	for i, endpoint := range peer.Queue.Endpoints() {
		paths[i].Remote = endpoint
		paths[i].RemoteLID = peer.port.LID
		for _, gid := range peer.port.GIDs {
			if gid.Index == peer.GIDIndex && (e.port.Protocol != rdma.InfiniBand || e.port.GRHRequired) {
				paths[i].RemoteGID = gid.Addr
			}
		}
	}
	return paths
}

// Listen opens a listener on the subject's address, until the case ends.
func (e *End) Listen() rdma.Listener {
	e.t.Helper()
	listener, err := e.Device.Listen(netip.AddrPortFrom(e.Addr, 0))
	must(e.t, "listening", err)
	e.t.Cleanup(func() { must(e.t, "closing the listener", listener.Close()) })
	return listener
}
