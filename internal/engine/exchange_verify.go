package engine

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"

	"stride/internal/rdma"
	"stride/internal/spec"
)

// An exchange that verifies sends each message on its own. The sender fills a slot with a pattern,
// writes it to a slot of the receiver's, and sends a notice. The receiver checks every byte and
// answers with a receipt, which frees both slots and proves the message. So it is the sender's Run
// that reports damage, also where the receiving rank runs no program.

// verifyWindow is the most messages that a QP has under way: enough to keep both ends' CPUs busy.
const verifyWindow = 4

// A note is a notice or a receipt. Its seal ties it to one message, and shows damage to the note itself.
type note struct {
	// value is a notice's length, or a receipt's offset of the first wrong byte.
	value uint64
	flags uint64
}

// noteBytes holds the value, the flags and the seal.
const noteBytes = 24

// The flags of a note. A receipt with noteWrongByte has the bytes found and sent above them.
const (
	noteLast = 1 << iota // the message ends its QP's part of a transfer
	noteWrongByte
	noteDamagedNotice

	noteFoundShift = 8
	noteSentShift  = 16
	// A notice with noteLast has its transfer's tag above them.
	noteTagShift = 32
)

func (n note) seal(seed uint64) uint64 { return mix(mix(seed+n.value) + n.flags) }

// verifiedQP is one end of a QP that verifies.
type verifiedQP struct {
	exchange *Exchange
	number   uint32
	// place counts the incoming QPs and then the outgoing ones, and gives the QP its slots and notes.
	place uint64
	// key is the receiver's choice, so that no two QPs of a fabric carry the same bytes.
	key uint64
	// started counts the notices sent or received, and answered their receipts.
	started, answered uint64
	// unanswered holds a sender's notices, by sequence number.
	unanswered [verifyWindow]note
}

func (x *Exchange) verifies() bool { return spec.Verify.Of(x.config.Spec) }

// verifiedSlots is how many slots each of so many QPs gets.
func (x *Exchange) verifiedSlots(qps int) (uint64, error) {
	oneEach := uint64(max(1, qps)) * x.slotBytes()
	if float64(oneEach) > PhysicalMemory()/2 {
		return 0, spec.Verify.Errorf("a buffer for each of %d QPs would take %s, over half of this host's memory; "+
			"use smaller messages or fewer QPs", qps, spec.FormatBytes(oneEach))
	}
	return min(max(1, exchangeBytes/oneEach), verifyWindow), nil
}

// notesBytes is the room that so many QPs need for the notes that they send and receive.
func notesBytes(qps int) uint64 { return uint64(qps) * 2 * verifyWindow * noteBytes }

func (x *Exchange) prepareToVerify(out, in int) {
	if x.in != nil {
		x.in.verified = x.newVerifiedQPs(in, 0)
		x.in.patterns = newPatterns(&x.data)
	}
	if x.out != nil {
		x.out.verified = x.newVerifiedQPs(out, in)
		x.out.patterns = newPatterns(&x.data)
	}
}

func (x *Exchange) newVerifiedQPs(count, firstPlace int) []verifiedQP {
	qps := make([]verifiedQP, count)
	for i := range qps {
		qps[i] = verifiedQP{exchange: x, number: uint32(i), place: uint64(firstPlace + i), key: rand.Uint64()}
	}
	return qps
}

func (v *verifiedQP) seed(sequence uint64) uint64 { return mix(v.key + sequence) }

func (v *verifiedQP) slot(sequence uint64) uint64 {
	x := v.exchange
	return x.data.Addr() + (v.place*x.slots+sequence%x.slots)*x.slotBytes()
}

// noteOffset is the place in the control buffer of the note that is sent or received for a message.
func (v *verifiedQP) noteOffset(op rdma.Op, sequence uint64) uint64 {
	ring := 2 * v.place
	if op == rdma.Receive {
		ring++
	}
	return controlBytes + (ring*verifyWindow+sequence%verifyWindow)*noteBytes
}

func (v *verifiedQP) noteRequest(op rdma.Op, sequence uint64) rdma.Request {
	control := &v.exchange.control
	return rdma.Request{
		Op: op, QP: v.number, Length: noteBytes,
		Addr: control.Addr() + v.noteOffset(op, sequence), LocalKey: control.region.LocalKey(),
	}
}

func (v *verifiedQP) writeNote(sequence uint64, n note) {
	to := v.exchange.control.Bytes()[v.noteOffset(rdma.Send, sequence):]
	binary.LittleEndian.PutUint64(to, n.value)
	binary.LittleEndian.PutUint64(to[8:], n.flags)
	binary.LittleEndian.PutUint64(to[16:], n.seal(v.seed(sequence)))
}

func (v *verifiedQP) readNote(sequence uint64) (n note, intact bool) {
	from := v.exchange.control.Bytes()[v.noteOffset(rdma.Receive, sequence):]
	n = note{value: binary.LittleEndian.Uint64(from), flags: binary.LittleEndian.Uint64(from[8:])}
	return n, binary.LittleEndian.Uint64(from[16:]) == n.seal(v.seed(sequence))
}

func postNoteReceives(queue rdma.Queue, qps []verifiedQP) error {
	return postReceives(queue, len(qps), verifyWindow, func(qp uint32, sequence uint64) rdma.Request {
		return qps[qp].noteRequest(rdma.Receive, sequence)
	})
}

// startVerifying takes over the receivers' keys.
func (s *sender) startVerifying() error {
	for i := range s.qps {
		if s.qps[i].sink.Slots == 0 {
			return &FlowError{Flow: s.qps[i].flow, Err: fmt.Errorf("the receiver of QP %d does not verify", i)}
		}
		s.verified[i].key = s.qps[i].sink.Key
	}
	return postNoteReceives(s.queue, s.verified)
}

// canSendVerified reports whether a QP has a free slot at both ends, and room in its send queue.
func (s *sender) canSendVerified(number uint32) bool {
	qp := &s.qps[number]
	v := &s.verified[number]
	window := min(s.exchange.slots, qp.sink.Slots, uint64(s.depth))
	return v.started-v.answered < window && s.hasRoomToClose(qp) // a message and its notice take as much
}

// addVerified adds a QP's next message and its notice. With no bytes left, the notice goes alone.
func (s *sender) addVerified(number uint32) error {
	x := s.exchange
	qp := &s.qps[number]
	v := &s.verified[number]
	first := len(s.requests)
	sequence := v.started
	length := min(qp.left, s.MessageBytes)
	if length > 0 {
		if err := s.patterns.fill(v.slot(sequence), uint32(length), v.seed(sequence)); err != nil {
			return err
		}
		write := rdma.Request{
			Op:         rdma.Write,
			QP:         number,
			Addr:       v.slot(sequence),
			Length:     uint32(length),
			LocalKey:   x.data.region.LocalKey(),
			RemoteAddr: qp.sink.Data.Addr + sequence%qp.sink.Slots*x.slotBytes(),
			RemoteKey:  qp.sink.Data.Key,
		}
		if length <= s.inline {
			write.Flags = rdma.Inline
		}
		s.requests = append(s.requests, write)
		state := s.flows[qp.flow].transfer(qp.notices)
		state.bytes += length
		state.messages++
		qp.left -= length
		s.pace(length)
	}

	notice := note{value: length}
	if qp.left == 0 {
		tag := s.flows[qp.flow].transfer(qp.notices).tag
		notice.flags = noteLast | uint64(tag)<<noteTagShift
		s.endPart(qp)
	}
	v.writeNote(sequence, notice)
	v.unanswered[sequence%verifyWindow] = notice
	v.started++

	added := len(s.requests) + 1 - first
	send := v.noteRequest(rdma.Send, sequence)
	send.ID = uint64(added) << idSlotsShift
	send.Flags = rdma.Signalled
	s.requests = append(s.requests, send)
	qp.inFlight += added
	return nil
}

// takeReceipt counts a message as delivered, or returns what the receiver found wrong with it.
func (s *sender) takeReceipt(number uint32) error {
	qp := &s.qps[number]
	v := &s.verified[number]
	sequence := v.answered
	receipt, intact := v.readNote(sequence)
	if !intact || receipt.flags != 0 {
		failure := &VerifyError{QP: int(number) - s.flows[qp.flow].first, Sequence: sequence}
		switch {
		case !intact:
			failure.Problem = "its receipt came back damaged"
		case receipt.flags&noteDamagedNotice != 0:
			failure.Problem = "its notice arrived damaged"
		default:
			failure.Offset = receipt.value
			found := byte(receipt.flags >> noteFoundShift)
			sent := byte(receipt.flags >> noteSentShift)
			failure.Problem = fmt.Sprintf(wrongByteText, found, sent)
		}
		return &FlowError{Flow: qp.flow, Err: failure}
	}
	v.answered++
	s.requests = append(s.requests, v.noteRequest(rdma.Receive, sequence))
	notice := v.unanswered[sequence%verifyWindow]
	s.flows[qp.flow].delivered.Add(notice.value)
	if notice.flags&noteLast != 0 {
		s.prove(qp)
	}
	return nil
}

// takeVerified checks the message of a notice, and sends the receipts that the send queue has room for.
func (r *receiver) takeVerified(c rdma.Completion) error {
	qp := &r.qps[c.QP]
	v := &r.verified[c.QP]
	if c.Received {
		receipt, err := r.check(qp, v)
		if err != nil {
			return err
		}
		v.writeNote(v.started, receipt)
		r.requests = append(r.requests, v.noteRequest(rdma.Receive, v.started))
		v.started++
	} else {
		qp.creditsInFlight--
	}
	for v.answered < v.started && qp.creditsInFlight < verifyWindow {
		send := v.noteRequest(rdma.Send, v.answered)
		send.Flags = rdma.Signalled
		r.requests = append(r.requests, send)
		v.answered++
		qp.creditsInFlight++
	}
	return nil
}

// check gives the receipt for a QP's next message. Only an intact message can complete a transfer.
func (r *receiver) check(qp *incomingQP, v *verifiedQP) (note, error) {
	notice, intact := v.readNote(v.started)
	if !intact || notice.value > r.exchange.config.MessageBytes {
		return note{flags: noteDamagedNotice}, nil
	}
	wrong, err := r.patterns.firstWrong(v.slot(v.started), uint32(notice.value), v.seed(v.started))
	if err != nil {
		return note{}, err
	}
	if wrong != nil {
		flags := noteWrongByte | uint64(wrong.found)<<noteFoundShift | uint64(wrong.sent)<<noteSentShift
		return note{value: wrong.offset, flags: flags}, nil
	}
	if notice.flags&noteLast != 0 {
		r.mailbox.put(uint32(notice.flags >> noteTagShift))
		r.countTransfer(qp)
	}
	return note{}, nil
}
