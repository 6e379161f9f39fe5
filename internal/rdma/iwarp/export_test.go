package iwarp

import (
	"stride/internal/rdma"
	"stride/internal/rdma/iwarp/wire"
)

// Socket is the descriptor of a queue's first QP.
func Socket(q rdma.Queue) int { return q.(*queue).qps[0].socket }

// Frame is a whole FPDU, with its CRC.
func Frame(header wire.Header, payload []byte) []byte {
	header.Payload = len(payload)
	b := append(header.Append(nil), payload...)
	b = append(b, make([]byte, header.TrailerBytes())...)
	field := len(b) - wire.CRCBytes
	wire.PutCRC(b[field:], wire.Checksum(0, b[:field]))
	return b
}
