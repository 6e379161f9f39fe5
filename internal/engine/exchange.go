package engine

import (
	"errors"
	"fmt"

	"stride/internal/rdma"
	"stride/internal/spec"
)

// An Exchange is one rank's flows to and from many peers. A transfer on a flow is Writes, and then
// a small Send on each of the flow's QPs that tells the peer that the data has arrived. Those
// notices run on credits. On iWARP a Read follows, since only its answer proves arrival.
// With --verify, messages travel as exchange_verify.go describes.
//
// Outgoing and incoming flows have a queue and a thread each, so that a rank can dial and accept
// at once. The receiving thread lives from Start to Close, and shares only what has arrived.
type Exchange struct {
	config        ExchangeConfig
	data, control buffer
	// slots is how many messages the data buffer holds: in all, or when verifying, for each QP.
	slots uint64
	out   *sender
	in    *receiver
}

// ExchangeConfig describes a rank's flows.
type ExchangeConfig struct {
	// Spec is resolved. Its tx depth holds for each QP.
	Spec      spec.Spec
	Port      rdma.Port
	PKeyIndex int
	// Out and In hold the number of QPs of each outgoing and incoming flow.
	Out, In      []int
	MessageBytes uint64
	Allocate     Allocator
	// Tagged is set where the exchange is to run a Schedule. Its peers must agree.
	Tagged bool
}

// FlowError says on which flow, by its index in Out or In, something failed.
type FlowError struct {
	Flow     int
	Incoming bool
	Err      error
}

func (e *FlowError) Error() string { return e.Err.Error() }

func (e *FlowError) Unwrap() error { return e.Err }

// Sink is where an outgoing QP's Writes and closing Read go.
type Sink struct {
	Data    Window `json:"data"`
	Control Window `json:"control"`
	// Slots and Key are set where the receiver verifies: how many messages Data holds, and what seeds their bytes.
	Slots uint64 `json:"slots,omitempty"`
	Key   uint64 `json:"key,omitempty"`
}

const (
	// A sender may be noticeWindow notices ahead, and gets them back noticeCredit at a time.
	noticeWindow = 32
	noticeCredit = 16
	creditsOwed  = noticeWindow / noticeCredit
	// closingRequests is the notice and the Read.
	closingRequests = 2
	// exchangeBytes bounds the buffer, unless one message is larger. Past it, QPs share slots.
	// It leaves room for the queues within the usual memlock limit of 8 MiB.
	exchangeBytes = 4 << 20
)

// NewExchange makes the queues and the buffer. The queues are not yet connected.
func NewExchange(device rdma.Device, config ExchangeConfig) (*Exchange, error) {
	x := &Exchange{config: config}
	if err := x.open(device); err != nil {
		return nil, errors.Join(err, x.Close())
	}
	return x, nil
}

func (x *Exchange) iwarp() bool { return x.config.Port.Protocol == rdma.IWARP }

// slotBytes is one message, or room for small ones to step through cache lines.
func (x *Exchange) slotBytes() uint64 { return roundUp(x.config.MessageBytes, cycleBytes) }

// flowOfQP numbers the QPs flow after flow.
func flowOfQP(flows []int) []int {
	var owners []int
	for flow, qps := range flows {
		for range qps {
			owners = append(owners, flow)
		}
	}
	return owners
}

func (x *Exchange) open(device rdma.Device) error {
	if transport := x.config.Spec.Transport(); x.verifies() && !transport.Ordered {
		// A notice could overtake its message, which would then be checked too soon.
		return spec.Verify.Errorf("a fabric test verifies only over RC, and %s has only %s; "+
			"leave it out, and verify each pair with stride write bw", device.Info().Name, transport.Type)
	}
	out := flowOfQP(x.config.Out)
	in := flowOfQP(x.config.In)
	if err := x.openBuffers(device, len(out), len(in)); err != nil {
		return err
	}
	if err := x.openReceiver(device, in); err != nil {
		return err
	}
	if err := x.openSender(device, out); err != nil {
		return err
	}
	if x.verifies() {
		x.prepareToVerify(len(out), len(in))
	}
	return nil
}

// creditDepth is how many credits, or receipts when verifying, may be on their way back on a QP.
func (x *Exchange) creditDepth() int {
	if x.verifies() {
		return verifyWindow
	}
	return creditsOwed
}

// sendSlots is the size of an outgoing QP's send queue. Providers round that up to a power of two, so only
// a shallow one gets extra room for the closing requests. In a deep one they wait for a chain to complete.
func sendSlots(s spec.Spec) int {
	const shallow = 16
	depth := spec.TxDepth.Of(s)
	return max(depth, min(depth+closingRequests, shallow))
}

// queueConfig is what the incoming and the outgoing queue have in common.
func (x *Exchange) queueConfig(qps int) rdma.QueueConfig {
	s := x.config.Spec
	return rdma.QueueConfig{
		Connection:   rdma.Connection(spec.Connection.Of(s)),
		Port:         x.config.Port.Number,
		PKeyIndex:    x.config.PKeyIndex,
		QPs:          qps,
		ExtendedPost: spec.PostAPI.Of(s) == spec.PostExtended,
		Direct:       spec.PostAPI.Of(s) == spec.PostDirect,
		LockFree:     spec.LockFree.Of(s),
		ServiceLevel: spec.ServiceLevel.Of(s),
	}
}

// openReceiver takes the flow of each incoming QP.
func (x *Exchange) openReceiver(device rdma.Device, flows []int) error {
	if len(flows) == 0 {
		return nil
	}
	config := x.queueConfig(len(flows))
	config.SendDepth = x.creditDepth()
	config.ReceiveDepth = noticeWindow
	config.Ops = []rdma.Op{rdma.Send}
	queue, err := device.NewQueue(config)
	if err != nil {
		return err
	}
	x.in = newReceiver(x, queue, flows)
	return nil
}

// openSender takes the flow of each outgoing QP.
func (x *Exchange) openSender(device rdma.Device, flows []int) error {
	if len(flows) == 0 {
		return nil
	}
	config := x.queueConfig(len(flows))
	config.SendDepth = sendSlots(x.config.Spec)
	config.ReceiveDepth = x.creditDepth()
	config.Ops = []rdma.Op{rdma.Write, rdma.Send}
	if x.iwarp() {
		config.Ops = append(config.Ops, rdma.Read)
	}
	inline := 0 // the CPU cannot copy from device memory
	if x.data.Bytes() != nil {
		inline = spec.Inline.Of(x.config.Spec)
	}
	config.Inline = max(inline, rdma.CreditBytes) // a step waits for its notice
	queue, err := device.NewQueue(config)
	if err != nil {
		return err
	}
	x.out = newSender(x, queue, flows, min(inline, queue.Inline()))
	return nil
}

// openBuffers takes the numbers of outgoing and incoming QPs.
func (x *Exchange) openBuffers(device rdma.Device, out, in int) (err error) {
	access := rdma.LocalWrite | rdma.RemoteWrite
	if spec.RelaxedOrdering.Of(x.config.Spec) {
		access |= rdma.RelaxedOrdering
	}
	controlAccess := rdma.LocalWrite
	if x.iwarp() {
		controlAccess |= rdma.RemoteRead | rdma.RemoteWrite
	}
	// Unless verified, every byte is zero and stays so, which lets a source double as a sink even under a CRC.
	x.slots = max(1, min(uint64(in+1), exchangeBytes/x.slotBytes()))
	dataSize := x.slots * x.slotBytes()
	controlSize := uint64(controlBytes)
	if x.verifies() {
		x.slots, err = x.verifiedSlots(out + in)
		if err != nil {
			return err
		}
		dataSize = uint64(max(1, out+in)) * x.slots * x.slotBytes()
		controlSize += notesBytes(out + in)
	}
	if x.hasTagRings() {
		controlSize += uint64(out+in) * tagRingBytes
	}
	if err := x.data.open(device, x.config.Allocate, dataSize, access); err != nil {
		return err
	}
	return x.control.open(device, HostAllocator(spec.Spec{}, -1), controlSize, controlAccess)
}

// Memory is the exchange's buffer.
func (x *Exchange) Memory() rdma.Memory { return x.data.Memory }

// Queues are for connecting the exchange. One without QPs is nil.
func (x *Exchange) Queues() (out, in rdma.Queue) {
	if x.out != nil {
		out = x.out.queue
	}
	if x.in != nil {
		in = x.in.queue
	}
	return out, in
}

// Report sums up an outgoing flow's QPs. It has ports only where they all have the same. No Run may be under way.
func (x *Exchange) Report(flow int) rdma.QPReport {
	reporter, reports := x.out.queue.(rdma.Reporter)
	if !reports {
		return rdma.QPReport{}
	}
	first := x.out.flows[flow].first
	sum := reporter.Report(first)
	for qp := first + 1; qp < first+x.out.flows[flow].qps; qp++ {
		one := reporter.Report(qp)
		sum.Packets += one.Packets
		sum.Resends += one.Resends
		if one.SourcePort != sum.SourcePort {
			sum.SourcePort = 0
		}
	}
	return sum
}

// Sink is what the sender to an incoming QP must know.
func (x *Exchange) Sink(qp int) Sink {
	if x.verifies() {
		v := &x.in.verified[qp]
		return Sink{Data: Window{v.slot(0), x.data.region.RemoteKey()}, Slots: x.slots, Key: v.key}
	}
	// Slot 0 is the source of this rank's own Writes. Incoming QPs share the others, if there are any.
	slot := uint64(0)
	if x.slots > 1 {
		slot = 1 + uint64(qp)%(x.slots-1)
	}
	return Sink{
		Data:    Window{x.data.Addr() + slot*x.slotBytes(), x.data.region.RemoteKey()},
		Control: Window{x.control.Addr(), x.control.region.RemoteKey()},
	}
}

// Start takes the sink of each outgoing QP, and serves the incoming ones from a thread in the given
// place. No rank may Run before its peers have started.
func (x *Exchange) Start(sinks []Sink, place Place) error {
	if x.out != nil {
		if len(sinks) != len(x.out.qps) {
			return fmt.Errorf("the peers made %d QPs where this rank made %d", len(sinks), len(x.out.qps))
		}
		for qp, sink := range sinks {
			x.out.qps[qp].sink = sink
		}
		if err := x.out.start(); err != nil {
			return err
		}
	}
	if x.in == nil {
		return nil
	}
	if err := x.in.start(); err != nil {
		return err
	}
	x.in.thread = Go(place, x.in.serve)
	return nil
}

func postReceives(queue rdma.Queue, qps, each int, receive func(qp uint32, slot uint64) rdma.Request) error {
	batch := make([]rdma.Request, each)
	for qp := range uint32(qps) {
		for i := range batch {
			batch[i] = receive(qp, uint64(i))
		}
		if _, err := queue.Post(batch); err != nil {
			return fmt.Errorf("posting receives: %w", err)
		}
	}
	return nil
}

func (x *Exchange) smallReceive(qp uint32) rdma.Request {
	return rdma.Request{
		Op:       rdma.Receive,
		QP:       qp,
		Addr:     x.control.Addr() + creditSink,
		Length:   cacheLine,
		LocalKey: x.control.region.LocalKey(),
	}
}

func (x *Exchange) smallSend(qp uint32) rdma.Request {
	return rdma.Request{
		Op:       rdma.Send,
		QP:       qp,
		Addr:     x.control.Addr() + creditSource,
		Length:   rdma.CreditBytes,
		LocalKey: x.control.region.LocalKey(),
	}
}

// wrapWithFlow makes a failed completion a FlowError. Other errors pass unchanged, and so does one that has
// its flow already: the sender passes on the receiver's failure, whose QP is not one of its own.
func wrapWithFlow(err error, flowOf func(qp int) int, incoming bool) error {
	if _, hasFlow := errors.AsType[*FlowError](err); hasFlow {
		return err
	}
	if failed, ok := errors.AsType[*rdma.CompletionError](err); ok {
		return &FlowError{Flow: flowOf(failed.QP), Incoming: incoming, Err: err}
	}
	return err
}

// Close releases everything. No Run may be under way.
func (x *Exchange) Close() error {
	var errs []error
	if x.in != nil {
		x.in.stop()
		errs = append(errs, x.in.queue.Close())
	}
	if x.out != nil {
		errs = append(errs, x.out.queue.Close())
	}
	return errors.Join(append(errs, x.data.close(), x.control.close())...)
}
