package engine

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"

	"stride/internal/rdma"
	"stride/internal/spec"
)

// placed is what a link with blocks has beyond a plain one. Its buffer holds the exposed area and then the
// own, as far as the end has them. Both are laid out alike, and so are the peer's.
type placed struct {
	rdma.Placement
	blockLayout
	// before holds the bytes of the cycle's earlier steps for each step, and then the whole cycle's.
	before []uint64
}

// extentPlace is an extent's part of an area, and the number of its region there.
type extentPlace struct {
	span
	region uint64
}

func (b *blockLayout) extentPlaces() (places []extentPlace) {
	var extents, offset uint64
	for _, pool := range b.pools {
		extents += pool.extents
	}
	for _, pool := range b.pools {
		for extent := range pool.extents {
			blocks := (pool.blocks + pool.extents - 1 - extent) / pool.extents
			region := uint64(len(places)) * b.regions / extents
			places = append(places, extentPlace{span{offset, blocks * pool.blockBytes}, region})
			offset += blocks * pool.blockBytes
		}
	}
	return places
}

func (b *blockLayout) areaBytes() uint64 { return roundUp(uint64(b.bytes()), cycleBytes) }

func (sh shape) areas() uint64 {
	if sh.posts && sh.exposes {
		return 2
	}
	return 1
}

// regionSpans lists the regions of one area after another.
func (b *blockLayout) regionSpans(areas uint64) []span {
	spans := make([]span, areas*b.regions)
	for area := range areas {
		for _, place := range b.extentPlaces() {
			region := &spans[area*b.regions+place.region]
			if region.bytes == 0 {
				region.offset = area*b.areaBytes() + place.offset
			}
			region.bytes += place.bytes
		}
	}
	return spans
}

// cycleOf gives, for each step, which share of the mix it has. A share's messages lie at even distances,
// so that any stretch of traffic has nearly the proportions of the whole.
func cycleOf(mix spec.Mix) []int {
	type message struct{ share, rank int }
	var messages []message
	for i, share := range mix {
		for rank := range share.Weight {
			messages = append(messages, message{i, rank})
		}
	}
	// A message lies at (rank + 1/2) / weight.
	slices.SortStableFunc(messages, func(a, b message) int {
		return cmp.Compare((2*a.rank+1)*mix[b.share].Weight, (2*b.rank+1)*mix[a.share].Weight)
	})
	shares := make([]int, len(messages))
	for i, m := range messages {
		shares[i] = m.share
	}
	return shares
}

// place makes the placement of a link that has its buffer and its queue.
func (l *Link) place(layout blockLayout) {
	p := &placed{blockLayout: layout, before: []uint64{0}}
	l.placed = p
	_, receives := l.depths()
	p.QPs = uint64(l.qps)
	p.ReceivesAhead = uint64(receives)
	p.ReceiveList = uint32(l.receiveList)

	ranks := make([]uint32, len(p.pools))
	for i, share := range cycleOf(p.mix) {
		size := p.mix[share].Size
		pool := max(0, len(p.pools)-1-share) // one pool may hold all sizes
		step := rdma.Step{Size: uint32(size), Pool: uint32(pool), Rank: ranks[pool], Inline: size <= uint64(l.Inline())}
		p.Steps = append(p.Steps, step)
		p.before = append(p.before, p.before[i]+size)
		ranks[pool]++
	}
	var firstExtent uint32
	for _, pool := range p.pools {
		p.Pools = append(p.Pools, pool.dealt(p.QPs, firstExtent, spec.RandomOffsets.Of(l.config.Spec)))
		firstExtent += uint32(pool.extents)
	}
	regions := l.data.region.(splitRegion)
	ownArea := l.areas() - 1
	for _, place := range p.extentPlaces() {
		exposed := l.data.Addr() + place.offset + p.lead
		p.Extents = append(p.Extents, rdma.Extent{
			Exposed:    exposed,
			ExposedKey: regions[place.region].LocalKey(),
			Own:        exposed + ownArea*p.areaBytes(),
			OwnKey:     regions[ownArea*p.regions+place.region].LocalKey(),
		})
	}
}

func (p blockPool) dealt(qps uint64, firstExtent uint32, shuffled bool) rdma.Pool {
	pool := rdma.Pool{
		Blocks:       p.blocks,
		BlockBytes:   p.blockBytes,
		PerCycle:     p.weight,
		PerQP:        p.blocks / qps,
		Spare:        p.blocks % qps,
		ReceiveBytes: uint32(p.size),
		FirstExtent:  firstExtent,
		Extents:      uint32(p.extents),
	}
	if shuffled {
		width := bits.Len64(p.blocks - 1)
		pool.ShuffleMask = 1<<width - 1
		pool.ShuffleShift = uint32(width+1) / 2
	}
	return pool
}

// offerExtents adds each extent's key. The windows are the first extents, which is all that a peer with one
// for each QP can use.
func (l *Link) offerExtents(offer *Offer) {
	regions := l.data.region.(splitRegion)
	for _, place := range l.placed.extentPlaces() {
		offer.Keys = append(offer.Keys, regions[place.region].RemoteKey())
	}
	for qp := range offer.Windows {
		extent := qp % len(offer.Keys)
		offer.Windows[qp] = Window{l.placed.Extents[extent].Exposed, offer.Keys[extent]}
	}
}

// aimAt takes in the peer's extents or, if it has none, its windows.
func (p *placed) aimAt(peer Offer) error {
	byWindow := peer.Keys == nil && len(p.Extents) <= len(peer.Windows)
	if !byWindow && len(peer.Keys) != len(p.Extents) {
		return fmt.Errorf("the peer cut its memory into %d parts where this end has %d", len(peer.Keys), len(p.Extents))
	}
	for i := range p.Extents {
		extent := &p.Extents[i]
		if byWindow {
			extent.Remote = peer.Windows[i].Addr
			extent.RemoteKey = peer.Windows[i].Key
		} else {
			extent.Remote = peer.Windows[0].Addr + extent.Exposed - p.Extents[0].Exposed
			extent.RemoteKey = peer.Keys[i]
		}
	}
	return nil
}

// placementFor is the link's, unless a task has smaller messages than the link was made for, or is hot.
func (l *Link) placementFor(task Task) *rdma.Placement {
	placement := l.placed.Placement
	if task.Size < slices.Max(l.config.Spec.Sizes()) {
		placement.Steps = slices.Clone(placement.Steps)
		for i := range placement.Steps {
			step := &placement.Steps[i]
			step.Size = min(step.Size, uint32(task.Size))
			step.Inline = int(step.Size) <= l.Inline()
		}
	}
	if task.Hot {
		placement.Pools = slices.Clone(placement.Pools)
		for i, pool := range l.placed.pools {
			pool.blocks = min(pool.blocks/pool.extents, placement.QPs)
			pool.extents = 1
			placement.Pools[i] = pool.dealt(placement.QPs, placement.Pools[i].FirstExtent, false)
		}
	}
	return &placement
}

// completedBytes is what the messages of a mix add up to, of all that the link's QPs have completed. It is 0
// without a mix, and may wrap.
func (l *Link) completedBytes() (bytes uint64) {
	p := l.placed
	if p == nil || len(p.mix) == 1 {
		return 0
	}
	cycle := uint64(len(p.Steps))
	for _, state := range l.states {
		bytes += state.Completed/cycle*p.before[cycle] + p.before[state.Completed%cycle]
	}
	return bytes
}

// ownerShift leaves a placed receive's ID room for its number, below the QP whose block it has.
const ownerShift = 48

// placedReceive is the receive for a QP's message.
func placedReceive(loop *rdma.Loop, qp uint32, number uint64) rdma.Request {
	spot := loop.Placement.At(qp, number)
	return rdma.Request{
		Op:       rdma.Receive,
		QP:       qp,
		ID:       uint64(qp)<<ownerShift | number,
		Addr:     spot.Exposed + spot.Offset - uint64(loop.ReceivePrefix),
		Length:   loop.Placement.Pools[spot.Pool].ReceiveBytes + loop.ReceivePrefix,
		LocalKey: spot.ExposedKey,
	}
}

func ownerAndNumber(receiveID uint64) (qp uint32, number uint64) {
	return uint32(receiveID >> ownerShift), receiveID & (1<<ownerShift - 1)
}

// successor replaces a verified receive. In one pool, receives may be used out of turn, so each keeps to
// blocks that no other can have: those whose numbers leave its own remainder.
func successor(loop *rdma.Loop, receiveID uint64) rdma.Request {
	p := loop.Placement
	qp, number := ownerAndNumber(receiveID)
	number += p.ReceivesAhead
	if len(p.Pools) == 1 && number >= p.Pools[0].BlocksOf(qp) {
		number %= p.ReceivesAhead
	}
	return placedReceive(loop, qp, number)
}

// spotOf places the message with a sequence number. Where probes may be lost, that is their trip.
func (l *Link) spotOf(loop *rdma.Loop, qp uint32, sequence uint64) rdma.Spot {
	if loop.Lossy && l.echoed {
		sequence = uint64(uint32(sequence)-1) / uint64(l.qps)
	}
	return loop.Placement.At(qp, sequence)
}

// arrival is where a Write with a sequence number lands, and any message's size.
func (l *Link) arrival(loop *rdma.Loop, qp uint32, sequence uint64) (addr uint64, size uint32) {
	if loop.Placement == nil {
		return loop.QPs[qp].Exposed + slotOffset(loop, sequence), loop.Size
	}
	spot := l.spotOf(loop, qp, sequence)
	return spot.Exposed + spot.Offset, spot.Size
}

// placeMessage moves a request to its block.
func (r *runner) placeMessage(request *rdma.Request, sequence uint64) {
	spot := r.link.spotOf(r.Loop, request.QP, sequence)
	request.Addr = spot.Own + spot.Offset
	request.Length = spot.Size
	request.LocalKey = spot.OwnKey
	request.RemoteAddr = spot.Remote + spot.Offset
	request.RemoteKey = spot.RemoteKey
	request.Flags &^= rdma.Inline
	if spot.Inline {
		request.Flags |= rdma.Inline
	}
}

// takePlaced is takeData for a placed message that is not verified.
func (r *runner) takePlaced(c *rdma.Completion) error {
	state := &r.QPs[c.QP]
	state.Received++
	list := uint64(max(1, r.Placement.ReceiveList))
	if state.Received%list != 0 {
		return nil
	}
	for number := state.Received - list; number < state.Received; number++ {
		r.requests = append(r.requests, placedReceive(r.Loop, c.QP, number+r.Placement.ReceivesAhead))
	}
	if list > 1 {
		return r.flush() // each list is a post of its own
	}
	return nil
}
