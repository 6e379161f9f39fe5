// Package wire holds iWARP's codecs: MPA (RFC 5044, RFC 6581), DDP (RFC 5041) and RDMAP
// (RFC 5040). It does no I/O. A parser given too few bytes returns io.ErrUnexpectedEOF.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// The sizes of an MPA request or reply.
const (
	HelloHeaderBytes = 20
	MaxPrivateBytes  = 512
	enhancedBytes    = 4
)

const (
	requestKey = "MPA ID Req Frame"
	replyKey   = "MPA ID Rep Frame"

	markersFlag  = 0x80
	crcFlag      = 0x40
	rejectFlag   = 0x20
	enhancedFlag = 0x10

	peerToPeerFlag   = 0x8000 // in the IRD word
	readyBySendFlag  = 0x4000
	readyByWriteFlag = 0x8000 // in the ORD word
	readyByReadFlag  = 0x4000
	readsMask        = 0x3fff
)

// errNotMPA is returned for bytes that open with neither of MPA's keys.
var errNotMPA = errors.New("not an MPA frame")

// Hello is an MPA request or reply (RFC 5044 section 7.1).
type Hello struct {
	Reply    bool
	Markers  bool
	CRC      bool
	Reject   bool
	Revision uint8
	// Enhanced is set where revision 2's Terms open the private data.
	Enhanced bool
	Terms    Terms
	Private  []byte
}

// Terms are what an enhanced hello negotiates (RFC 6581).
type Terms struct {
	ReadsAccepted int // IRD
	ReadsIssued   int // ORD
	// PeerToPeer has the initiator send an empty message first, of a kind that the reply picks.
	PeerToPeer   bool
	ReadyBySend  bool
	ReadyByWrite bool
	ReadyByRead  bool
}

func flag(set bool, bit uint16) uint16 {
	if set {
		return bit
	}
	return 0
}

// Append adds the hello's bytes to b.
func (h *Hello) Append(b []byte) []byte {
	key := requestKey
	if h.Reply {
		key = replyKey
	}
	flags := flag(h.Markers, markersFlag) | flag(h.CRC, crcFlag) |
		flag(h.Reject, rejectFlag) | flag(h.Enhanced, enhancedFlag)
	b = append(append(b, key...), byte(flags), h.Revision)
	b = binary.BigEndian.AppendUint16(b, uint16(len(h.Private))+flag(h.Enhanced, enhancedBytes))
	if t := h.Terms; h.Enhanced {
		b = binary.BigEndian.AppendUint16(b,
			uint16(t.ReadsAccepted)&readsMask|flag(t.PeerToPeer, peerToPeerFlag)|flag(t.ReadyBySend, readyBySendFlag))
		b = binary.BigEndian.AppendUint16(b,
			uint16(t.ReadsIssued)&readsMask|flag(t.ReadyByWrite, readyByWriteFlag)|flag(t.ReadyByRead, readyByReadFlag))
	}
	return append(b, h.Private...)
}

// HelloBytes gives the whole size of the hello whose header opens b.
func HelloBytes(b []byte) (int, error) {
	if len(b) < HelloHeaderBytes {
		return 0, io.ErrUnexpectedEOF
	}
	if key := string(b[:len(requestKey)]); key != requestKey && key != replyKey {
		return 0, errNotMPA
	}
	private := int(binary.BigEndian.Uint16(b[18:]))
	if private > MaxPrivateBytes {
		return 0, fmt.Errorf("MPA private data of %d bytes is over the limit of %d", private, MaxPrivateBytes)
	}
	return HelloHeaderBytes + private, nil
}

// ParseHello reads the hello that opens b. Private points into b.
func ParseHello(b []byte) (Hello, error) {
	size, err := HelloBytes(b)
	if err != nil {
		return Hello{}, err
	}
	if len(b) < size {
		return Hello{}, io.ErrUnexpectedEOF
	}
	flags := b[16]
	revision := b[17]
	if revision != 1 && revision != 2 {
		return Hello{}, fmt.Errorf("MPA revision %d is neither 1 nor 2", revision)
	}
	h := Hello{
		Reply:    string(b[:len(replyKey)]) == replyKey,
		Markers:  flags&markersFlag != 0,
		CRC:      flags&crcFlag != 0,
		Reject:   flags&rejectFlag != 0,
		Revision: revision,
		Enhanced: flags&enhancedFlag != 0 && revision == 2,
		Private:  b[HelloHeaderBytes:size],
	}
	if !h.Enhanced {
		return h, nil
	}
	if len(h.Private) < enhancedBytes {
		return Hello{}, errors.New("an enhanced MPA frame lacks its IRD and ORD")
	}
	ird := binary.BigEndian.Uint16(h.Private)
	ord := binary.BigEndian.Uint16(h.Private[2:])
	h.Private = h.Private[enhancedBytes:]
	h.Terms = Terms{
		ReadsAccepted: int(ird & readsMask),
		ReadsIssued:   int(ord & readsMask),
		PeerToPeer:    ird&peerToPeerFlag != 0,
		ReadyBySend:   ird&readyBySendFlag != 0,
		ReadyByWrite:  ord&readyByWriteFlag != 0,
		ReadyByRead:   ord&readyByReadFlag != 0,
	}
	return h, nil
}
