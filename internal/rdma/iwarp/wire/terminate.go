package wire

import (
	"encoding/binary"
	"fmt"
	"io"
)

// Cause is why a Terminate ends a connection: 4 bits of layer, 4 of error type and 8 of code
// (RFC 5040 section 4.8).
type Cause uint16

// The causes.
const (
	LocalFailure     Cause = 0x0000
	SourceSTag       Cause = 0x0100
	SourceBounds     Cause = 0x0101
	AccessRights     Cause = 0x0102
	CannotInvalidate Cause = 0x0109
	RDMAPVersion     Cause = 0x0205
	UnexpectedOpcode Cause = 0x0206
	BrokenStream     Cause = 0x0207
	TargetSTag       Cause = 0x1100
	TargetBounds     Cause = 0x1101
	TaggedVersion    Cause = 0x1104
	InvalidQueue     Cause = 0x1201
	NoBuffer         Cause = 0x1202
	InvalidMSN       Cause = 0x1203
	InvalidOffset    Cause = 0x1204
	TooLong          Cause = 0x1205
	UntaggedVersion  Cause = 0x1206
	BadCRC           Cause = 0x2002
	BadHandshake     Cause = 0x2004
	TooManyReads     Cause = 0x2006
	NoCommonReady    Cause = 0x2007
)

var meanings = map[Cause]string{
	LocalFailure:     "a local failure",
	SourceSTag:       "a Read names an unknown key",
	SourceBounds:     "a Read reaches outside its region",
	AccessRights:     "the region does not allow that access",
	CannotInvalidate: "the key cannot be invalidated",
	RDMAPVersion:     "unknown RDMAP version",
	UnexpectedOpcode: "unexpected opcode",
	BrokenStream:     "a malformed frame",
	TargetSTag:       "data for an unknown key",
	TargetBounds:     "data reaches outside its region",
	TaggedVersion:    "unknown DDP version",
	InvalidQueue:     "wrong DDP queue number",
	NoBuffer:         "a Send found no receive posted",
	InvalidMSN:       "a message out of sequence",
	InvalidOffset:    "a segment out of sequence",
	TooLong:          "a message is longer than its receive",
	UntaggedVersion:  "unknown DDP version",
	BadCRC:           "a frame failed its CRC",
	BadHandshake:     "a bad MPA handshake",
	TooManyReads:     "more Reads at once than were agreed",
	NoCommonReady:    "no ready-to-receive message in common",
}

func (c Cause) Error() string {
	meaning, known := meanings[c]
	if !known {
		meaning = "an unknown cause"
	}
	return fmt.Sprintf("%s (layer %d, type %d, code %d)", meaning, uint16(c>>12), uint16(c>>8&0xf), uint8(c))
}

// CauseBytes is the size of a Terminate's payload when it quotes no header.
const CauseBytes = 4

// Append adds a Terminate's payload to b.
func (c Cause) Append(b []byte) []byte { return binary.BigEndian.AppendUint32(b, uint32(c)<<16) }

// ParseCause reads a Terminate's payload. Linux's siw swaps the layer and the type on
// little-endian hosts, so a cause that is known only with those swapped is read that way.
func ParseCause(b []byte) (Cause, error) {
	if len(b) < CauseBytes {
		return 0, io.ErrUnexpectedEOF
	}
	cause := Cause(binary.BigEndian.Uint16(b))
	swapped := cause&0xf000>>4 | cause&0x0f00<<4 | cause&0xff
	if meanings[cause] == "" && meanings[swapped] != "" {
		return swapped, nil
	}
	return cause, nil
}
