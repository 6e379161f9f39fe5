package wire

import (
	"encoding/binary"
	"hash/crc32"
	"io"
)

// Opcode is an RDMAP message type (RFC 5040 section 4.1).
type Opcode uint8

// The opcodes.
const (
	Write Opcode = iota
	ReadRequest
	ReadResponse
	Send
	SendInvalidate
	SendSolicited
	SendSolicitedInvalidate
	Terminate
)

// Tagged reports whether the message names its target by STag and offset.
func (o Opcode) Tagged() bool { return o == Write || o == ReadResponse }

// Queue is the DDP queue of an untagged message.
func (o Opcode) Queue() uint32 {
	switch o {
	case ReadRequest:
		return 1
	case Terminate:
		return 2
	default:
		return 0
	}
}

// HeaderBytes is the size of everything before the payload, MPA's length field included.
func (o Opcode) HeaderBytes() int {
	if o.Tagged() {
		return taggedBytes
	}
	return MaxHeaderBytes
}

// The sizes in an FPDU.
const (
	MaxHeaderBytes = 20
	CRCBytes       = 4
	// MaxPayload is the largest payload that needs no padding and fits either kind of header.
	MaxPayload = 65516
	// Queues is the number of untagged queues.
	Queues = 3

	taggedBytes = 16
	lengthBytes = 2
	prefixBytes = 4
)

const (
	taggedFlag       = 0x8000
	lastFlag         = 0x4000
	ddpVersionMask   = 0x0300
	ddpVersion       = 0x0100
	rdmapVersionMask = 0x00c0
	rdmapVersion     = 0x0040
	opcodeMask       = 0x000f
)

// Header opens an FPDU: MPA's length, then a DDP segment's header (RFC 5041 section 4).
type Header struct {
	// Offset is the target's address if tagged, and else the offset in the message.
	Offset uint64
	// STag is the target's key if tagged, and else the key to invalidate.
	STag    uint32
	MSN     uint32 // untagged only
	Payload int
	Opcode  Opcode
	Last    bool
}

// TrailerBytes is the size of the padding and CRC that follow the payload.
func (h *Header) TrailerBytes() int { return -h.Payload&3 + CRCBytes }

// FrameBytes is the size of the whole FPDU.
func (h *Header) FrameBytes() int { return h.Opcode.HeaderBytes() + h.Payload + h.TrailerBytes() }

// Append adds the header's bytes to b.
func (h *Header) Append(b []byte) []byte {
	tagged := h.Opcode.Tagged()
	b = binary.BigEndian.AppendUint16(b, uint16(h.Opcode.HeaderBytes()-lengthBytes+h.Payload))
	b = binary.BigEndian.AppendUint16(b,
		flag(tagged, taggedFlag)|flag(h.Last, lastFlag)|ddpVersion|rdmapVersion|uint16(h.Opcode))
	b = binary.BigEndian.AppendUint32(b, h.STag)
	if tagged {
		return binary.BigEndian.AppendUint64(b, h.Offset)
	}
	b = binary.BigEndian.AppendUint32(b, h.Opcode.Queue())
	b = binary.BigEndian.AppendUint32(b, h.MSN)
	return binary.BigEndian.AppendUint32(b, uint32(h.Offset))
}

// Parse reads the header that opens b. A header that breaks the protocol yields its Cause.
func (h *Header) Parse(b []byte) error {
	if len(b) < prefixBytes {
		return io.ErrUnexpectedEOF
	}
	control := binary.BigEndian.Uint16(b[lengthBytes:])
	opcode := Opcode(control & opcodeMask)
	tagged := control&taggedFlag != 0
	payload := int(binary.BigEndian.Uint16(b)) + lengthBytes - opcode.HeaderBytes()
	switch {
	case control&ddpVersionMask != ddpVersion && tagged:
		return TaggedVersion
	case control&ddpVersionMask != ddpVersion:
		return UntaggedVersion
	case control&rdmapVersionMask != rdmapVersion:
		return RDMAPVersion
	case opcode > Terminate || opcode.Tagged() != tagged:
		return UnexpectedOpcode
	case payload < 0:
		return BrokenStream
	case len(b) < opcode.HeaderBytes():
		return io.ErrUnexpectedEOF
	}
	*h = Header{Opcode: opcode, Last: control&lastFlag != 0, Payload: payload, STag: binary.BigEndian.Uint32(b[4:])}
	if tagged {
		h.Offset = binary.BigEndian.Uint64(b[8:])
		return nil
	}
	if binary.BigEndian.Uint32(b[8:]) != opcode.Queue() {
		return InvalidQueue
	}
	h.MSN = binary.BigEndian.Uint32(b[12:])
	h.Offset = uint64(binary.BigEndian.Uint32(b[16:]))
	return nil
}

// Checksum extends an FPDU's CRC32c, which starts at 0 and covers the length field to the padding.
func Checksum(sum uint32, b []byte) uint32 {
	return crc32.Update(sum, crc32.MakeTable(crc32.Castagnoli), b)
}

// PutCRC fills the CRC field, the one little-endian integer in the protocol.
func PutCRC(field []byte, sum uint32) { binary.LittleEndian.PutUint32(field, sum) }

// CRC reads the CRC field.
func CRC(field []byte) uint32 { return binary.LittleEndian.Uint32(field) }

// ReadBytes is the size of a Read Request's payload.
const ReadBytes = 28

// Read is the payload of a Read Request (RFC 5040 section 4.4).
type Read struct {
	SinkOffset   uint64
	SourceOffset uint64
	SinkSTag     uint32
	SourceSTag   uint32
	Size         uint32
}

// Append adds the request's bytes to b.
func (r *Read) Append(b []byte) []byte {
	b = binary.BigEndian.AppendUint32(b, r.SinkSTag)
	b = binary.BigEndian.AppendUint64(b, r.SinkOffset)
	b = binary.BigEndian.AppendUint32(b, r.Size)
	b = binary.BigEndian.AppendUint32(b, r.SourceSTag)
	return binary.BigEndian.AppendUint64(b, r.SourceOffset)
}

// ParseRead reads the request that opens b.
func ParseRead(b []byte) (Read, error) {
	if len(b) < ReadBytes {
		return Read{}, io.ErrUnexpectedEOF
	}
	return Read{
		SinkSTag:     binary.BigEndian.Uint32(b),
		SinkOffset:   binary.BigEndian.Uint64(b[4:]),
		Size:         binary.BigEndian.Uint32(b[12:]),
		SourceSTag:   binary.BigEndian.Uint32(b[16:]),
		SourceOffset: binary.BigEndian.Uint64(b[20:]),
	}, nil
}
