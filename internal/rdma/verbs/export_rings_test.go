//go:build cgo

package verbs

import (
	"unsafe"

	"stride/internal/rdma"
)

// Rings is the memory that a ConnectX shares with a QP, as libmlx5 describes it.
type Rings struct {
	Send, Receive, Records []byte
	// Register holds both BlueFlame buffers, or the doorbell alone.
	Register                                    []byte
	Completions, CompletionRecords, ArmRegister []byte
	CQNumber                                    uint32
	CompletionBytes                             int
}

// ProofGID is the GID that the direct path's burst uses.
var ProofGID = proofGID

// Attach moves a new queue that was made for verbs to the direct path.
func Attach(q rdma.Queue) error { return q.(*queue).attach() }

// RingsOf works on a queue that posts through verbs too.
func RingsOf(of rdma.Queue, qp int) (Rings, error) {
	const recordBytes, doorbellBytes, armRegister = 8, 8, 0x20
	q := of.(*queue)
	view, err := q.viewQP(qp)
	if err != nil {
		return Rings{}, err
	}
	cq, err := q.viewCQ()
	if err != nil {
		return Rings{}, err
	}
	at := func(start unsafe.Pointer, bytes int) []byte { return unsafe.Slice((*byte)(start), bytes) }
	return Rings{
		Send:              at(view.send.start, int(view.send.count*view.send.stride)),
		Receive:           at(view.receive.start, int(view.receive.count*view.receive.stride)),
		Records:           at(unsafe.Pointer(view.records), recordBytes),
		Register:          at(view.doorbell, max(2*int(view.blueflame_bytes), doorbellBytes)),
		Completions:       at(cq.start, int(cq.count*cq.stride)),
		CompletionRecords: at(unsafe.Pointer(cq.records), recordBytes),
		ArmRegister:       at(unsafe.Add(cq.page, armRegister), doorbellBytes),
		CQNumber:          uint32(cq.number),
		CompletionBytes:   int(cq.stride),
	}, nil
}
