//go:build cgo

package verbs

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"stride/internal/rdma"
)

// The proof of the direct path is a burst on a QP that is connected to itself. So it needs no peer, and a
// fault of the fabric is never taken for one of the path. Its queue is so shallow that every ring wraps.
const (
	proofDepth  = 8
	proofInline = 200 // four blocks, so that some WQEs straddle the ring's end
	proofRounds = 40
	// eventRounds also wait for a completion event. The NIC numbers those modulo 4.
	eventRounds = 5
	// proofTimeout bounds each wait, which on a NIC takes microseconds.
	proofTimeout = 2 * time.Second
)

const areaBytes = 2048

// The areas of the proof's buffer.
const (
	sourceArea = iota * areaBytes
	streamedArea
	writtenArea
	receivedArea
	readArea
	counterArea
	fetchedArea
	proofBytes
)

type proofKey struct{ port, pkeyIndex int }

// proveDirect makes the burst once for each port of an open device, and gives the reason if it failed.
func (d *device) proveDirect(config rdma.QueueConfig) error {
	d.proving.Lock()
	defer d.proving.Unlock()
	key := proofKey{config.Port, config.PKeyIndex}
	if failure, known := d.proofs[key]; known {
		return failure
	}
	failure := d.runBurst(key, true)
	if failure != nil {
		if control := d.runBurst(key, false); control != nil {
			failure = fmt.Errorf("it cannot be checked, since through verbs too %w", control)
		}
	}
	if d.proofs == nil {
		d.proofs = map[proofKey]error{}
	}
	d.proofs[key] = failure
	return failure
}

// runBurst opens the device afresh, so that an asynchronous fault of the burst does not reach a test.
func (d *device) runBurst(key proofKey, direct bool) (err error) {
	own, err := openDevice(d.context.device)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, own.Close()) }()
	memory, err := rdma.Allocate(proofBytes, -1, rdma.SmallPages)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, memory.Close()) }()
	region, err := own.Register(memory, rdma.LocalWrite|rdma.RemoteWrite|rdma.RemoteRead|rdma.RemoteAtomic)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, region.Close()) }()
	q, err := own.newQueue(rdma.QueueConfig{
		Connection: rdma.RC, Port: key.port, PKeyIndex: key.pkeyIndex, QPs: 1, Ops: own.info.Ops[rdma.RC],
		SendDepth: proofDepth, ReceiveDepth: proofDepth, Inline: proofInline, ExtendedPost: true, LockFree: true,
	})
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, q.Close()) }()
	if direct {
		if err := q.attach(); err != nil {
			return err
		}
	}
	if err := q.Connect([]rdma.Path{q.pathToItself()}); err != nil {
		return err
	}
	b := burst{queue: q, memory: memory, region: region}
	if err := b.run(); err != nil {
		return fmt.Errorf("a verified burst from the port to itself failed: %w", err)
	}
	return nil
}

func (q *queue) pathToItself() rdma.Path {
	path := rdma.Path{Remote: q.endpoints[0], RemoteLID: q.port.LID, Timeout: 14, Retries: 1, RNRRetries: 1}
	if len(q.port.GIDs) == 0 || q.port.Protocol == rdma.InfiniBand && !q.port.GRHRequired {
		return path
	}
	gid := proofGID(q.port.GIDs)
	path.GIDIndex = gid.Index
	path.RemoteGID = gid.Addr
	return path
}

// proofGID prefers a GID whose interface is in sight, since a pod's table holds its neighbours' too.
// Among those it prefers IPv4, the kind that every RoCE set-up resolves.
func proofGID(gids []rdma.GID) rdma.GID {
	inSight := slices.DeleteFunc(slices.Clone(gids), func(gid rdma.GID) bool { return gid.Netdev == "" })
	if len(inSight) > 0 {
		gids = inSight
	}
	isRoutable := func(gid rdma.GID) bool { return gid.Type == rdma.GIDRoCEv2 && gid.Addr.Is4In6() }
	return gids[max(0, slices.IndexFunc(gids, isRoutable))]
}

type burst struct {
	queue  *queue
	memory rdma.Memory
	region rdma.Region
}

func (b *burst) area(start, length int) []byte { return b.memory.Bytes()[start : start+length] }

func (b *burst) run() error {
	_, _ = rand.NewChaCha8([32]byte{}).Read(b.area(sourceArea, areaBytes)) // never fails
	if err := b.stream(); err != nil {
		return err
	}
	for number := range proofRounds {
		round := b.round
		if number < eventRounds && b.queue.c.channel != nil {
			round = b.roundWithEvent
		}
		if err := round(number); err != nil {
			return err
		}
	}
	// A later Send has been received, so the stream's Writes have landed.
	if !bytes.Equal(b.area(streamedArea, areaBytes), b.area(sourceArea, areaBytes)) {
		return errors.New("a stream of Writes left wrong bytes")
	}
	return nil
}

// stream copies the source with the timed loop.
func (b *burst) stream() error {
	const size = 8
	loop := rdma.Loop{
		Op: rdma.Write, Size: size, Inline: size <= b.queue.inline, Posts: true, Yield: true,
		Count: areaBytes / size, Depth: proofDepth, PostList: proofDepth / 2, SignalEvery: proofDepth / 2,
		Slots: areaBytes / size, SlotBytes: size, LocalKey: b.region.LocalKey(),
		Meter: new(rdma.Meter),
		QPs: []rdma.QPState{{
			Own:       b.memory.Addr() + sourceArea,
			Remote:    b.memory.Addr() + streamedArea,
			RemoteKey: b.region.RemoteKey(),
			Limit:     areaBytes / size,
		}},
	}
	finished := make(chan struct{})
	defer close(finished)
	go abortOnStall(loop.Meter, finished)
	err := b.queue.Stream(&loop)
	if errors.Is(err, rdma.ErrAborted) {
		return fmt.Errorf("only %d Writes completed", loop.Meter.Completed.Load())
	}
	return err
}

func abortOnStall(meter *rdma.Meter, finished <-chan struct{}) {
	for {
		before := meter.Completed.Load()
		select {
		case <-finished:
			return
		case <-time.After(proofTimeout):
		}
		if meter.Completed.Load() == before {
			meter.Order.Store(rdma.Abort)
		}
	}
}

func (b *burst) request(op rdma.Op, local, remote, length int) rdma.Request {
	return rdma.Request{
		Op: op, Flags: rdma.Signalled, ID: uint64(op), Length: uint32(length),
		Addr: b.memory.Addr() + uint64(local), LocalKey: b.region.LocalKey(),
		RemoteAddr: b.memory.Addr() + uint64(remote), RemoteKey: b.region.RemoteKey(),
	}
}

// round moves one message by each verb. Rounds differ in its length, in whether it goes inline, and in
// whether the requests share a doorbell or each goes alone, by BlueFlame.
func (b *burst) round(number int) error {
	const lengthStep = 23 // gives short messages, which arrive inside their completions, and long ones
	length := 1 + number*lengthStep%proofInline
	source := sourceArea + number
	batch := []rdma.Request{
		b.request(rdma.Receive, receivedArea, 0, proofInline),
		b.request(rdma.Write, source, writtenArea, length),
		b.request(rdma.Read, readArea, source, length),
		b.request(rdma.SendImmediate, source, 0, length),
	}
	for i := range batch {
		batch[i].Immediate = uint32(number)
		if number%3 != 0 && length <= b.queue.inline {
			batch[i].Flags |= rdma.Inline
		}
	}
	hasAtomics := b.queue.device.info.Supports(rdma.RC, rdma.FetchAdd)
	if hasAtomics {
		add := b.request(rdma.FetchAdd, fetchedArea, counterArea, 8)
		add.Operand = 1
		batch = append(batch, add)
	}
	perDoorbell := len(batch)
	if number%2 == 0 {
		perDoorbell = 1
	}
	for list := range slices.Chunk(batch, perDoorbell) {
		if _, err := b.queue.Post(list); err != nil {
			return err
		}
	}
	if err := b.checkCompletions(batch); err != nil {
		return err
	}
	for _, area := range []int{writtenArea, readArea, receivedArea} {
		if !bytes.Equal(b.area(area, length), b.area(source, length)) {
			return fmt.Errorf("a message of %d bytes arrived changed", length)
		}
	}
	if fetched := binary.NativeEndian.Uint64(b.area(fetchedArea, 8)); hasAtomics && fetched != uint64(number) {
		return fmt.Errorf("atomic number %d returned %d", number, fetched)
	}
	return nil
}

// checkCompletions waits for those of a batch, which starts with its one receive.
func (b *burst) checkCompletions(batch []rdma.Request) error {
	const spins = 200
	want := []rdma.Completion{{ID: batch[0].ID, Received: true, Length: batch[1].Length, Immediate: batch[0].Immediate}}
	for _, request := range batch[1:] {
		want = append(want, rdma.Completion{ID: request.ID})
	}
	got := make([]rdma.Completion, len(want))
	deadline := time.Now().Add(proofTimeout)
	for filled, polls := 0, 0; filled < len(got); polls++ {
		late := time.Now().After(deadline)
		more, err := b.queue.Poll(got[filled:])
		filled += more
		switch {
		case err != nil:
			return err
		case more == 0 && late:
			return fmt.Errorf("only %d of %d completions came", filled, len(got))
		case more == 0 && polls > spins:
			time.Sleep(10 * time.Microsecond)
		}
	}
	byID := func(a, b rdma.Completion) int { return cmp.Compare(a.ID, b.ID) }
	slices.SortFunc(got, byID)
	slices.SortFunc(want, byID)
	if !slices.Equal(got, want) {
		return errors.New("the completions are not those of the requests")
	}
	return nil
}

// roundWithEvent arms the empty queue first, as a thread does before it sleeps.
func (b *burst) roundWithEvent(number int) error {
	if err := b.queue.Wait(0); err != nil {
		return err
	}
	if err := b.round(number); err != nil {
		return err
	}
	for deadline := time.Now().Add(proofTimeout); b.queue.c.armed; {
		left := time.Until(deadline)
		if err := b.queue.Wait(left); err != nil {
			return err
		}
		if left < 0 && b.queue.c.armed {
			return errors.New("a completion raised no event")
		}
	}
	return nil
}
