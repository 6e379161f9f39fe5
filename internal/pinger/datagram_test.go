package pinger

import (
	"bytes"
	"context"
	"testing"

	"stride/internal/rdma"
)

// strictNIC has UD queues that receive as a NIC's do: a datagram that is longer than its receive breaks the QP.
// rxe only drops it.
type strictNIC struct{ rdma.Device }

func (strictNIC) Info() rdma.Info { return rdma.Info{Limits: rdma.Limits{QueueDepth: 4096}} }

func (strictNIC) NewQueue(rdma.QueueConfig) (rdma.Queue, error) { return new(strictQueue), nil }

func (strictNIC) Register(rdma.Memory, rdma.Access) (rdma.Region, error) { return handle{}, nil }

// handle is a region or an address.
type handle struct{}

func (handle) LocalKey() uint32  { return 0 }
func (handle) RemoteKey() uint32 { return 0 }
func (handle) Close() error      { return nil }

type strictQueue struct {
	rdma.DatagramQueue
	receives    []rdma.Request
	completions []rdma.Completion
	failure     error
}

func (*strictQueue) Endpoints() []rdma.Endpoint                 { return []rdma.Endpoint{{QPN: 1}} }
func (*strictQueue) Connect([]rdma.Path) error                  { return nil }
func (*strictQueue) Clock() (rdma.TickClock, bool)              { return rdma.TickClock{}, false }
func (*strictQueue) NewAddress(rdma.Path) (rdma.Address, error) { return handle{}, nil }
func (*strictQueue) Serve(context.Context, func() error) error  { return rdma.ErrUnsupported }
func (*strictQueue) Close() error                               { return nil }

func (q *strictQueue) Post(batch []rdma.Request) (int, error) {
	q.receives = append(q.receives, batch...)
	return len(batch), nil
}

func (q *strictQueue) PollStamped(into []rdma.Completion, _ []uint64) (int, error) {
	filled := copy(into, q.completions)
	q.completions = q.completions[filled:]
	return filled, q.failure
}

// receiverOverUD is a port that expects one flow.
type receiverOverUD struct{ *datagramPort }

const expectedFlow = 7

func newReceiverOverUD(t *testing.T) receiverOverUD {
	p, err := newDatagramPort(strictNIC{}, DatagramConfig{Senders: 1})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.close() })
	if err := p.put(Flow{ID: expectedFlow}); err != nil {
		t.Fatal(err)
	}
	return receiverOverUD{p}
}

// arrive puts datagrams in the receives for counted probes.
func (p receiverOverUD) arrive(datagrams ...[]byte) {
	q := p.counted.queue.(*strictQueue)
	for _, datagram := range datagrams {
		receive := q.receives[0]
		q.receives = q.receives[1:]
		length := uint32(40 + len(datagram))
		if length > receive.Length {
			q.failure = &rdma.CompletionError{Status: rdma.LocalLengthError}
			return
		}
		buffer := p.counted.memory.Bytes()[receive.Addr-p.counted.memory.Addr():][:receive.Length]
		copy(buffer[40:], datagram)
		q.completions = append(q.completions, rdma.Completion{ID: receive.ID, Length: length, Received: true})
	}
}

func (p receiverOverUD) totals() (Inbound, PortTrouble) {
	var reading Reading
	trouble := p.read(&reading)
	return reading.In[0], trouble
}

func encoded(m message) []byte {
	data := make([]byte, messageBytes)
	m.put(data)
	return data
}

func countedProbe(number uint64) []byte {
	return encoded(message{kind: counted, flow: expectedFlow, number: number})
}

var longestDatagram = bytes.Repeat([]byte{0xff}, 4096)

func TestALongDatagramHarmsNoProbe(t *testing.T) {
	p := newReceiverOverUD(t)
	// With three datagrams a round, a long one lands in every slot.
	for round := range uint64(countedDepth) {
		p.arrive(countedProbe(2*round+1), longestDatagram, countedProbe(2*round+2))
		in, trouble := p.totals()
		if in.Received != 2*round+2 || in.Highest != in.Received || trouble != (PortTrouble{}) {
			t.Fatalf("round %d gave %+v and %+v", round, in, trouble)
		}
	}
}

func TestALongDatagramInANearlyFullQueueIsAnOverflow(t *testing.T) {
	// Its 4,136 bytes cover 58 of the 1,000 slots.
	for probes, want := range map[uint64]uint64{941: 0, 942: 1} {
		p := newReceiverOverUD(t)
		for number := range probes {
			p.arrive(countedProbe(number + 1))
		}
		p.arrive(longestDatagram)
		if in, trouble := p.totals(); in.Received != probes || trouble.Overflows != want {
			t.Errorf("after %d probes, got %+v and %+v", probes, in, trouble)
		}
	}
}
