package engine

import (
	"fmt"
	"slices"

	"stride/internal/spec"
)

// A placed link cuts its memory into blocks, one for each message, and has an rdma.Placement say which
// message takes which. This file works out the blocks, and placed.go uses them.

// Placed reports whether a resolved spec needs placed links. Each is made for one size or mix: the largest of
// its spec.
func Placed(s spec.Spec) bool {
	return s.Scatters() || spec.SizeMix.In(s) || spec.RecvPostList.Of(s) > 1
}

// blockPool is the blocks for messages up to one size.
type blockPool struct {
	size, blockBytes uint64
	// weight is the pool's messages in a cycle of the mix.
	weight          uint64
	blocks, extents uint64
}

func (p blockPool) bytes() uint64 { return p.blocks * p.blockBytes }

// blockLayout is one direction's memory at one end of a link: its pools, the largest size first.
type blockLayout struct {
	mix     spec.Mix
	pools   []blockPool
	regions uint64
	// lead is the room before each message for its receive's prefix.
	lead uint64
}

// CheckBlocks refuses a resolved spec whose working set cannot hold what each of its sizes needs.
func CheckBlocks(s spec.Spec) error {
	if !Placed(s) {
		return nil
	}
	// The first thread has the most QPs and regions.
	qps := ShareOf(spec.QPs.Of(s), spec.Threads.Of(s), 0)
	_, err := blocksOf(LinkConfig{Spec: s, QPs: qps})
	return err
}

// ShareOf is what one of several threads takes of a count. The first threads take the remainder.
func ShareOf(count, threads, thread int) int { return (count + threads - 1 - thread) / threads }

func blocksOf(config LinkConfig) (blockLayout, error) {
	b, err := poolsOf(config)
	if err != nil {
		return b, err
	}
	err = b.dealRegions(config.Spec)
	return b, err
}

// poolsOf sizes the pools, and leaves each in one extent.
func poolsOf(config LinkConfig) (blockLayout, error) {
	s := config.Spec
	sh := shapeOf(config)
	threads := spec.Threads.Of(s)
	b := blockLayout{
		mix:     s.MixAt(sh.largest),
		regions: uint64(max(1, ShareOf(spec.Regions.Of(s), threads, config.Thread))),
		lead:    roundUp(sh.connection.Traits().ReceivePrefix, cacheLine),
	}
	shares := b.mix
	if sh.anyReceive(s) {
		shares = spec.Mix{{Size: b.mix.Largest(), Weight: b.mix.Cycle()}}
	}
	for _, share := range slices.Backward(shares) {
		pool := blockPool{size: share.Size, weight: uint64(share.Weight), blocks: 1, extents: 1}
		pool.blockBytes = b.lead + roundUp(share.Size, cacheLine)
		if sh.verify {
			pool.blocks = uint64(sh.qps) * mostAmong(uint64(sh.inFlight()), share, shares)
		}
		b.pools = append(b.pools, pool)
	}
	if !spec.WorkingSet.In(s) {
		b.keepHot(uint64(sh.qps))
		return b, nil
	}
	err := b.fill(s)
	return b, err
}

// anyReceive reports that a Send may land in another receive than the one of its own number, so that each
// must hold the largest.
func (sh shape) anyReceive(s spec.Spec) bool {
	traits := sh.connection.Traits()
	inTurn := traits.Reliable && traits.Ordered && !traits.Split && !spec.SRQ.Of(s)
	return sh.op.ConsumesReceive() && !sh.writes() && !inTurn
}

// mostAmong bounds how many of some consecutive messages have one share's size. See cycleOf: the messages
// span at most messages + len(mix) of the cycle's even steps.
func mostAmong(messages uint64, share spec.Share, mix spec.Mix) uint64 {
	spanned := messages + uint64(len(mix))
	return min(messages, spanned*uint64(share.Weight)/uint64(mix.Cycle())+1)
}

// bytes is a float, which cannot overflow whatever a peer asks for.
func (b *blockLayout) bytes() (bytes float64) {
	for _, pool := range b.pools {
		bytes += float64(pool.blocks) * float64(pool.blockBytes)
	}
	return bytes
}

// footprint adds to the blocks an estimate of what the kernel keeps for each region, and the steps.
func (b *blockLayout) footprint(areas uint64) float64 {
	const bytesPerRegion, bytesPerStep = 1 << 10, 64
	return float64(areas)*(b.bytes()+float64(b.regions*bytesPerRegion)) + float64(b.mix.Cycle()*bytesPerStep)
}

// keepHot gives the pools about the memory of a plain link, and a block for each region.
func (b *blockLayout) keepHot(qps uint64) {
	pools := uint64(len(b.pools))
	for i := range b.pools {
		pool := &b.pools[i]
		plain := min(qps*max(1, cycleBytes/pool.blockBytes), sharedAfter/pool.blockBytes)
		pool.blocks = max(pool.blocks, plain, (b.regions+pools-1)/pools)
	}
}

// fill grows the pools to the thread's share of the working set, each by its share of the bytes sent, so
// that all come round together.
func (b *blockLayout) fill(s spec.Spec) error {
	threads := uint64(spec.Threads.Of(s))
	left := spec.WorkingSet.Of(s) / threads
	if b.bytes() > float64(left) {
		needs := "a block of each size"
		advice := ""
		if spec.Verify.Of(s) {
			needs = "a block for each verified message in flight"
			advice = ", or lower --tx-depth, --rx-depth or --qps"
		}
		return spec.WorkingSet.Errorf("%s cannot hold %s; use at least %s%s",
			spec.WorkingSet.Text(s), needs, bytesAtLeast(b.bytes()*float64(threads)), advice)
	}
	reserved := uint64(b.bytes())
	var perCycle uint64
	for _, pool := range b.pools {
		perCycle += pool.weight * pool.blockBytes
	}
	for i := range b.pools {
		pool := &b.pools[i]
		reserved -= pool.bytes()
		fair := left * pool.weight / perCycle
		pool.blocks = max(pool.blocks, min(fair, (left-reserved)/pool.blockBytes))
		left -= pool.bytes()
		perCycle -= pool.weight * pool.blockBytes
	}
	return nil
}

// dealRegions gives each pool extents, which are regions, so that those are as alike in size as they can be.
// With fewer regions than pools, neighbours share one.
func (b *blockLayout) dealRegions(s spec.Spec) error {
	for dealt := uint64(len(b.pools)); dealt < b.regions; dealt++ {
		var widest *blockPool
		for i := range b.pools {
			pool := &b.pools[i]
			divisible := pool.extents < pool.blocks
			if divisible && (widest == nil || pool.bytes()/pool.extents > widest.bytes()/widest.extents) {
				widest = pool
			}
		}
		if widest == nil {
			blocks := dealt * uint64(spec.Threads.Of(s))
			return spec.Regions.Errorf("each needs a block, and a working set of %s has only %d for messages of %s; "+
				"use fewer, or a larger --working-set",
				spec.WorkingSet.Text(s), blocks, spec.Size.Format(s.MessageSizes()))
		}
		widest.extents++
	}
	return nil
}

// bytesAtLeast spells a size that a user can give, rounded up.
func bytesAtLeast(bytes float64) string {
	const kibibyte, mebibyte = 1 << 10, 1 << 20
	switch {
	case bytes > spec.MaxWorkingSet:
		return fmt.Sprintf("%.0f", bytes)
	case bytes > 16*mebibyte:
		return spec.FormatBytes(roundUp(uint64(bytes), mebibyte))
	case bytes > 16*kibibyte:
		return spec.FormatBytes(roundUp(uint64(bytes), kibibyte))
	}
	return spec.FormatBytes(uint64(bytes))
}

// Reached is the share of a resolved spec's working set, or without one of its regions, that so many messages
// of one direction touch.
func Reached(s spec.Spec, messages uint64) float64 {
	if !spec.WorkingSet.In(s) {
		return min(1, float64(messages)/float64(spec.Regions.Of(s)))
	}
	threads := spec.Threads.Of(s)
	b, _ := poolsOf(LinkConfig{Spec: s, QPs: ShareOf(spec.QPs.Of(s), threads, 0)}) // as CheckBlocks did
	cycles := float64(messages) / float64(threads*b.mix.Cycle())
	var touched float64
	for _, pool := range b.pools {
		touched += min(float64(pool.blocks), cycles*float64(pool.weight)) * float64(pool.blockBytes)
	}
	return touched / b.bytes()
}
