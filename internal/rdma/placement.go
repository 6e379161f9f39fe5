package rdma

// Placement gives each message of a QP its size and its block of memory, by arithmetic on its number
// alone. Both ends therefore agree, and no table grows with the working set. Step, Pool and Extent hold no
// pointers, so that C reads them in place.
type Placement struct {
	// Message n takes step n mod len(Steps).
	Steps   []Step
	Pools   []Pool
	Extents []Extent
	QPs     uint64
	// ReceivesAhead is how many receives a QP has posted: the one that replaces number n is n + ReceivesAhead.
	ReceivesAhead uint64
	// ReceiveList above 1 replaces a stream's receives only so many at a time.
	ReceiveList uint32
}

// Step is one message of the cycle that a mix of sizes repeats.
type Step struct {
	Size uint32
	Pool uint32
	// Rank counts the earlier steps of the same pool.
	Rank   uint32
	Inline bool
}

// Pool is blocks of one size. They are dealt out over the QPs, so that no two share one where there are
// enough, and each QP goes round its own. Block b lies in extent b mod Extents.
type Pool struct {
	Blocks, BlockBytes uint64
	// PerCycle counts the pool's steps.
	PerCycle uint64
	// The first Spare QPs have one block more than PerQP.
	PerQP, Spare uint64
	// ShuffleMask, unless 0, covers the blocks' numbers, which are then shuffled.
	ShuffleMask  uint64
	ShuffleShift uint32
	// ReceiveBytes is the longest message that a block holds.
	ReceiveBytes         uint32
	FirstExtent, Extents uint32
}

// Extent is a run of a pool's blocks within one region. Its addresses are as in QPState.
type Extent struct {
	Own, Exposed, Remote          uint64
	OwnKey, ExposedKey, RemoteKey uint32
}

// Spot is where one message lies.
type Spot struct {
	*Step
	*Extent
	// Offset counts from each of the extent's addresses.
	Offset uint64
	// Lap is how often the QP has been round its blocks of the pool.
	Lap uint64
}

// Mark is the last byte of each placed Write that is noticed in memory. The receiver clears it, since a
// trip's number could be found stale in a block that comes round again.
const Mark = 1

// At places a QP's message.
func (p *Placement) At(qp uint32, message uint64) Spot {
	cycle := uint64(len(p.Steps))
	step := &p.Steps[message%cycle]
	pool := &p.Pools[step.Pool]
	visit := message/cycle*pool.PerCycle + uint64(step.Rank)
	blocks := pool.BlocksOf(qp)
	block := (visit%blocks*p.QPs + uint64(qp)) % pool.Blocks
	if pool.ShuffleMask != 0 {
		block = pool.shuffle(block)
	}
	extents := uint64(pool.Extents)
	return Spot{
		Step:   step,
		Extent: &p.Extents[uint64(pool.FirstExtent)+block%extents],
		Offset: block / extents * pool.BlockBytes,
		Lap:    visit / blocks,
	}
}

// BlocksOf is how many blocks a QP goes round.
func (p *Pool) BlocksOf(qp uint32) uint64 {
	if uint64(qp) < p.Spare || p.PerQP == 0 {
		return p.PerQP + 1
	}
	return p.PerQP
}

// shuffle is a fixed permutation of the blocks. Each of its steps permutes the numbers within the mask, so
// repeating them until the result is a block permutes the blocks.
func (p *Pool) shuffle(block uint64) uint64 {
	const (
		seed   = 0x9e3779b97f4a7c15
		first  = 0xbf58476d1ce4e5b9
		second = 0x94d049bb133111eb
	)
	for {
		block = (block*first + seed) & p.ShuffleMask
		block ^= block >> p.ShuffleShift
		block = block * second & p.ShuffleMask
		block ^= block >> p.ShuffleShift
		if block < p.Blocks {
			return block
		}
	}
}
