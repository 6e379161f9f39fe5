package conformance

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"

	"stride/internal/rdma"
)

// slotBytes separates small messages, with room for a receive prefix.
const slotBytes = 256

func (s Setting) prefix() int { return int(s.connection.Traits().ReceivePrefix) }

// Receive is a request for length bytes of payload that will land at offset.
func (s Setting) Receive(e *End, qp, offset, length int) rdma.Request {
	request := e.Request(rdma.Receive, e.Buffer, offset-s.prefix(), length+s.prefix())
	request.QP = uint32(qp)
	request.ID = uint64(offset)
	return request
}

// largestSend is the longest message that is sure to arrive.
func (s Setting) largestSend(port rdma.Port) int {
	largest := int(min(port.MaxSend, BufferBytes))
	switch traits := s.connection.Traits(); {
	case traits.OnePacket:
		return min(largest, port.MTU)
	case !traits.Reliable: // a long burst may be dropped
		return min(largest, 4*port.MTU)
	}
	return largest
}

func (s Setting) sizes(port rdma.Port) []int {
	sizes := []int{1, 2, 3, 4, 63, 1024, port.MTU, port.MTU + 1, 65535, 65536, 300_001}
	return slices.DeleteFunc(sizes, func(size int) bool { return size > s.largestSend(port) })
}

// transfers checks that exactly the bytes asked for move, at odd offsets and on either side of
// packet and frame boundaries.
func (s Setting) transfers(op rdma.Op) func(T) {
	return func(t T) {
		const (
			offset    = 101
			immediate = 0x01020304
			id        = 1<<63 + 7
		)
		p := s.Connect(t, rdma.QueueConfig{})
		from := p.A
		to := p.B
		if op == rdma.Read {
			from, to = to, from
		}
		from.Fill(1)
		hasImmediate := op == rdma.SendImmediate || op == rdma.WriteImmediate
		for _, size := range s.sizes(p.A.port) {
			clear(to.Bytes())
			p.A.Sent = nil
			p.B.Received = nil
			receives := 0
			if op.ConsumesReceive() {
				receives = 1
				p.B.Post(s.Receive(p.B, 0, offset, size))
			}
			request := p.A.Request(op, p.B.Buffer, offset, size)
			request.ID = id
			request.Immediate = immediate
			_, err := p.A.Queue.Post([]rdma.Request{request})
			if err != nil && hasImmediate && s.a.MayLackImmediate && size == 1 {
				err = fmt.Errorf("immediate data is %w", rdma.ErrUnsupported)
			}
			must(t, "posting", err)
			p.Await(1, receives)

			arrived := func() bool { return bytes.Equal(to.Bytes()[offset:][:size], from.Bytes()[offset:][:size]) }
			if op == rdma.Write { // its completion may come before its data
				p.Succeed("a Write's data", arrived)
			}
			if !arrived() || !Zero(to.Bytes()[:offset-s.prefix()]) || !Zero(to.Bytes()[offset+size:]) {
				t.Fatalf("%d bytes: the target does not hold exactly the message", size)
			}
			if got := p.A.Sent[0]; got.ID != id || got.QP != 0 {
				t.Errorf("%d bytes: the completion is %+v", size, got)
			}
			for _, got := range p.B.Received {
				wrongImmediate := hasImmediate && got.Immediate != immediate
				lengthMatters := op != rdma.WriteImmediate || !s.a.Lenient
				wrongLength := lengthMatters && int(got.Length) != size+s.prefix()
				if got.ID != offset || wrongLength || wrongImmediate {
					t.Errorf("%d bytes: the receive is %+v", size, got)
				}
			}
		}
	}
}

// Zero reports whether b holds only zeros.
func Zero(b []byte) bool { return bytes.Count(b, []byte{0}) == len(b) }

func (s Setting) checkAtomics(t T) {
	p := s.Connect(t, rdma.QueueConfig{})
	word := func(n uint64) uint64 {
		if s.a.Lenient { // some NICs work big-endian, and this reads the same either way
			return n | bits.ReverseBytes64(n)
		}
		return n
	}
	binary.NativeEndian.PutUint64(p.B.Bytes(), word(40))
	for i, step := range []struct {
		op                           rdma.Op
		operand, swap, before, after uint64
	}{
		{rdma.FetchAdd, 2, 0, 40, 42},
		{rdma.CompareSwap, 41, 7, 42, 42},
		{rdma.CompareSwap, 42, 1 << 40, 42, 1 << 40},
	} {
		request := p.A.Request(step.op, p.B.Buffer, 0, 8)
		request.Operand = word(step.operand)
		request.Swap = word(step.swap)
		p.A.Post(request)
		p.Await(i+1, 0)
		fetched := binary.NativeEndian.Uint64(p.A.Bytes())
		left := binary.NativeEndian.Uint64(p.B.Bytes())
		if fetched != word(step.before) || left != word(step.after) {
			t.Errorf("%+v fetched %d and left %d", step, fetched, left)
		}
	}
}

// checkDeepReads posts more Reads than may be in flight, which the device must hold back.
func (s Setting) checkDeepReads(t T) {
	const reads, size = 32, 5000
	p := s.Connect(t, rdma.QueueConfig{SendDepth: reads})
	p.B.Fill(2)
	batch := make([]rdma.Request, reads)
	for i := range batch {
		batch[i] = p.A.Request(rdma.Read, p.B.Buffer, i*size, size)
		batch[i].ID = uint64(i)
	}
	p.A.Post(batch...)
	p.Await(reads, 0)
	for i, c := range p.A.Sent {
		if s.connection.Traits().Ordered && c.ID != uint64(i) {
			t.Fatalf("completion %d is for request %d", i, c.ID)
		}
	}
	if !bytes.Equal(p.A.Bytes()[:reads*size], p.B.Bytes()[:reads*size]) {
		t.Errorf("the Reads brought the wrong bytes")
	}
}

func (s Setting) checkLastByte(t T) {
	p := s.Connect(t, rdma.QueueConfig{})
	if !p.B.Queue.WritesInOrder() {
		return // the device does not promise it
	}
	size := int(min(BufferBytes, p.A.port.MaxMessage))
	for round := range byte(4) {
		p.A.Fill(round)
		p.A.Bytes()[size-1] = round + 1
		p.A.Post(p.A.Request(rdma.Write, p.B.Buffer, 0, size))
		p.Succeed("the last byte", func() bool { return p.B.Bytes()[size-1] == round+1 })
		if !bytes.Equal(p.A.Bytes()[:size], p.B.Bytes()[:size]) {
			t.Fatalf("the last byte landed before others")
		}
		p.Await(int(round)+1, 0)
	}
}

func (s Setting) checkBothWays(t T) {
	const size, inbox = 100, 4096
	p := s.Connect(t, rdma.QueueConfig{})
	for i, e := range []*End{p.A, p.B} {
		e.Fill(byte(i))
		e.Post(s.Receive(e, 0, inbox, size))
	}
	p.B.Post(p.B.Request(rdma.Send, p.A.Buffer, 0, size))
	p.A.Post(p.A.Request(rdma.Send, p.B.Buffer, 0, size))
	p.Await(1, 1)
	Pair{p.B, p.A}.Await(1, 1)
	reachedA := bytes.Equal(p.A.Bytes()[inbox:][:size], p.B.Bytes()[:size])
	reachedB := bytes.Equal(p.B.Bytes()[inbox:][:size], p.A.Bytes()[:size])
	if !reachedA || !reachedB {
		t.Errorf("the ends did not swap their messages")
	}
}

func (s Setting) checkManyQPs(t T) { s.Spread(t, rdma.QueueConfig{QPs: 5}) }

func (s Setting) checkSharedReceive(t T) {
	s.Spread(t, rdma.QueueConfig{QPs: 5, ReceiveDepth: 4, SharedReceive: true})
}

// Spread sends one batch over several QPs. Each message holds its own number, and must arrive
// once, on its own QP, in order.
func (s Setting) Spread(t T, config rdma.QueueConfig) {
	const each = 4
	p := s.Connect(t, config)
	if endpoints := p.A.Queue.Endpoints(); len(endpoints) != config.QPs || endpoints[0].QPN == endpoints[1].QPN {
		t.Errorf("the endpoints are %v", endpoints)
	}
	qpOf := func(message int) int { return message / 2 % config.QPs }
	var sends, receives []rdma.Request
	for i := range each * config.QPs {
		p.A.Bytes()[i] = byte(i)
		send := p.A.Request(rdma.Send, p.B.Buffer, i, 1)
		send.QP = uint32(qpOf(i))
		send.ID = uint64(i)
		sends = append(sends, send)
		receives = append(receives, s.Receive(p.B, qpOf(i), (i+1)*slotBytes, 1))
	}
	p.B.Post(receives...)
	p.A.Post(sends...)
	p.Await(len(sends), len(sends))
	for _, c := range p.A.Sent {
		if int(c.QP) != qpOf(int(c.ID)) {
			t.Errorf("request %d completed on QP %d", c.ID, c.QP)
		}
	}
	seen := map[int]bool{}
	next := make([]int, config.QPs)
	for _, c := range p.B.Received {
		message := int(p.B.Bytes()[c.ID])
		if seen[message] || int(c.QP) != qpOf(message) || s.connection.Traits().Ordered && message < next[c.QP] {
			t.Fatalf("message %d came twice, out of order or on the wrong QP: %+v", message, p.B.Received)
		}
		seen[message] = true
		next[c.QP] = message
	}
}

func (s Setting) checkInline(t T) {
	p := s.Connect(t, rdma.QueueConfig{Inline: 32})
	size := min(p.A.Queue.Inline(), 32)
	if size == 0 {
		return // the device grants no inline data
	}
	p.A.Fill(3)
	want := slices.Clone(p.A.Bytes()[:size])
	p.B.Post(s.Receive(p.B, 0, slotBytes, size))
	send := p.A.Request(rdma.Send, p.B.Buffer, 0, size)
	send.Flags |= rdma.Inline
	p.A.Post(send)
	clear(p.A.Bytes())
	p.Await(1, 1)
	if got := p.B.Bytes()[slotBytes:][:size]; !bytes.Equal(got, want) {
		t.Errorf("received %x, want %x", got, want)
	}
}

// checkSelectiveSignalling refills a full queue after each lone completion.
func (s Setting) checkSelectiveSignalling(t T) {
	const depth = 16
	p := s.Connect(t, rdma.QueueConfig{SendDepth: depth, ReceiveDepth: depth})
	for round := range 5 {
		p.B.Post(slices.Repeat([]rdma.Request{s.Receive(p.B, 0, slotBytes, 8)}, depth)...)
		batch := slices.Repeat([]rdma.Request{p.A.Request(rdma.Send, p.B.Buffer, 0, 8)}, depth)
		for i := range depth - 1 {
			batch[i].Flags = 0
		}
		batch[depth-1].ID = uint64(round + 1)
		p.A.Post(batch...)
		p.Await(round+1, (round+1)*depth)
		if id := p.A.Sent[round].ID; id != uint64(round+1) {
			t.Fatalf("round %d completed request %d", round+1, id)
		}
	}
}
