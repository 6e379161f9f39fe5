// Package transport is the one table of QP types, and of what each can do on any device. What a given device
// has is in rdma.Info. The package imports nothing of ours, so that a spec can be checked against it too.
package transport

import "slices"

// Type is a QP type, as --connection names it.
type Type string

// The QP types.
const (
	RC  Type = "RC"
	UC  Type = "UC"
	UD  Type = "UD"
	SRD Type = "SRD"
	XRC Type = "XRC"
	DC  Type = "DC"
)

// Traits is a row of the table.
type Traits struct {
	Type Type
	// Every type has Sends. These are the other verbs.
	Writes, Reads, Atomics bool
	// Reliable means that every message arrives or fails with an error.
	Reliable bool
	// Ordered means that messages of one QP arrive and complete in the order posted.
	Ordered bool
	// Acknowledged types run InfiniBand's reliable protocol. They have its timeout, its retry count and its
	// limit on outstanding Reads.
	Acknowledged bool
	// Datagram QPs have a Q_Key and no peer: each request names its own.
	Datagram bool
	// Split types post on one QP, the initiator, and are reached through another, the target. A target
	// takes its receives from a shared receive queue.
	Split bool
	// Managed types can connect through rdma_cm.
	Managed bool
	// Multicast types can send to a group.
	Multicast bool
	// OnePacket means that a message must fit the MTU.
	OnePacket bool
	// ExtendedPost types take their requests only through ibv_wr_*.
	ExtendedPost bool
	// Pageable types can have on-demand paging.
	Pageable bool
	// ReceivePrefix is the number of bytes that the device puts before a received payload.
	ReceivePrefix uint64
	// RequestHeader is the bytes that each request packet has beyond those of RC.
	RequestHeader int
}

// InfiniBand's headers, in bytes.
const (
	grh    = 40
	deth   = 8
	xrceth = 4
)

var table = []Traits{
	{
		Type: RC, Writes: true, Reads: true, Atomics: true, Reliable: true, Ordered: true, Acknowledged: true,
		Managed: true, Pageable: true,
	},
	{Type: UC, Writes: true, Ordered: true},
	{
		Type: UD, Ordered: true, Datagram: true, Multicast: true, OnePacket: true, Pageable: true,
		ReceivePrefix: grh, RequestHeader: deth,
	},
	// EFA's ibv_post_send has no Read or Write.
	{Type: SRD, Writes: true, Reads: true, Reliable: true, Datagram: true, ExtendedPost: true},
	{
		Type: XRC, Writes: true, Reads: true, Atomics: true, Reliable: true, Ordered: true, Acknowledged: true,
		Split: true, Pageable: true, RequestHeader: xrceth,
	},
	// DC's own headers are not published, so its ceiling is that of RC.
	{
		Type: DC, Writes: true, Reads: true, Atomics: true, Reliable: true, Ordered: true, Acknowledged: true,
		Split: true, ExtendedPost: true, Pageable: true,
	},
}

// Traits gives the type's row. A type from a later release has none of the traits.
func (t Type) Traits() Traits {
	row := slices.IndexFunc(table, func(traits Traits) bool { return traits.Type == t })
	if row < 0 {
		return Traits{Type: t}
	}
	return table[row]
}

// Names lists the types whose row meets a condition.
func Names(meets func(Traits) bool) []string {
	var names []string
	for _, traits := range table {
		if meets(traits) {
			names = append(names, string(traits.Type))
		}
	}
	return names
}

// All lists every type.
func All() []string { return Names(func(Traits) bool { return true }) }
