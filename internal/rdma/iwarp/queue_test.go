package iwarp_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"stride/internal/rdma"
	"stride/internal/rdma/conformance"
	"stride/internal/rdma/iwarp"
)

// narrow leaves TCP so little room that it takes most frames in pieces.
func narrow(t *testing.T, p conformance.Pair) {
	t.Helper()
	for _, e := range []*conformance.End{p.A, p.B} {
		check(t, unix.SetsockoptInt(iwarp.Socket(e.Queue), unix.SOL_SOCKET, unix.SO_SNDBUF, 8<<10))
	}
}

// hidden is memory that the CPU cannot address, like a GPU's.
type hidden struct {
	rdma.Memory
	broken error
}

func (*hidden) Bytes() []byte { return nil }

func (h *hidden) WriteAt(p []byte, offset int64) (int, error) {
	if h.broken != nil {
		return 0, h.broken
	}
	return h.Memory.WriteAt(p, offset)
}

func hide(t *testing.T, e *conformance.End, broken error) {
	t.Helper()
	var err error
	e.Region, err = e.Device.Register(&hidden{e.Memory, broken}, allAccess)
	check(t, err)
}

// mixedTraffic has both ends send, write and read pieces of every size at once. The buffers have
// four parts: what an end offers, then the targets of the peer's Writes and Sends and its own Reads.
func mixedTraffic(t *testing.T, p conformance.Pair, seed uint64) {
	t.Helper()
	random := rand.New(rand.NewPCG(seed, 0))
	const part = conformance.BufferBytes / 4
	ends := []*conformance.End{p.A, p.B}
	var batches [2][]rdma.Request
	var receives [2]int
	for i, e := range ends {
		peer := ends[1-i]
		e.Fill(byte(random.Int()))
		e.Sent = nil
		e.Received = nil
		for offset := 0; offset < part; {
			size := min(1+random.IntN(1<<random.IntN(18)), part-offset)
			write := e.Request(rdma.Write, peer.Buffer, offset, size)
			read := e.Request(rdma.Read, peer.Buffer, offset, size)
			write.RemoteAddr += part
			read.Addr += 3 * part
			batches[i] = append(batches[i], write, e.Request(rdma.Send, peer.Buffer, offset, size), read)
			peer.Post(peer.Request(rdma.Receive, peer.Buffer, 2*part+offset, size))
			receives[1-i]++
			offset += size
		}
	}
	p.A.Post(batches[0]...)
	p.B.Post(batches[1]...)
	p.Await(len(batches[0]), receives[1])
	conformance.Pair{A: p.B, B: p.A}.Await(len(batches[1]), receives[0])
	for i, e := range ends {
		if !bytes.Equal(e.Bytes()[part:], bytes.Repeat(ends[1-i].Bytes()[:part], 3)) {
			t.Fatalf("end %d holds the wrong bytes", i)
		}
	}
}

func TestMixedTraffic(t *testing.T) {
	for name, c := range map[string]struct{ crc, narrow, hidden bool }{
		"plain": {}, "narrow": {narrow: true}, "narrow with CRC": {narrow: true, crc: true}, "staged": {narrow: true, hidden: true},
	} {
		t.Run(name, func(t *testing.T) {
			p := connected(t, soft0(c.crc), rdma.QueueConfig{SendDepth: 1000, ReceiveDepth: 300})
			if c.narrow {
				narrow(t, p)
			}
			if c.hidden {
				hide(t, p.A, nil)
			}
			for seed := range uint64(4) {
				mixedTraffic(t, p, seed)
			}
		})
	}
}

func TestEmptyMessagesNeedNoKey(t *testing.T) {
	p := connected(t, soft0(true), rdma.QueueConfig{})
	p.B.Post(rdma.Request{Op: rdma.Receive})
	p.A.Post(rdma.Request{Op: rdma.Write}, rdma.Request{Op: rdma.Send},
		rdma.Request{Op: rdma.Read, Flags: rdma.Signalled})
	p.Await(1, 1)
}

func TestWaitDoesNotSleepOnUnsentRequests(t *testing.T) {
	p := connected(t, soft0(false), rdma.QueueConfig{})
	write := p.A.Request(rdma.Write, p.B.Buffer, 0, 8)
	quiet := write
	quiet.Flags = 0
	p.A.Post(quiet)
	p.A.Post(write)
	start := time.Now()
	check(t, p.A.Queue.Wait(waitTimeout))
	if time.Since(start) >= waitTimeout {
		t.Error("Wait slept while a request was waiting for Poll")
	}
	p.Await(1, 0)
}

func TestCRCHoldsWhileTheSourceChanges(t *testing.T) {
	p := connected(t, soft0(true), rdma.QueueConfig{})
	narrow(t, p)
	p.A.Post(p.A.Request(rdma.Read, p.B.Buffer, 0, 200_000))
	p.Succeed("the Read", func() bool {
		for i := 0; i < 200_000; i += 1000 {
			p.B.Bytes()[i]++
		}
		return len(p.A.Sent) == 1
	})
}

func TestInlineDataWaitsInTheQueue(t *testing.T) {
	p := connected(t, soft0(false), rdma.QueueConfig{Inline: 1 << 20})
	narrow(t, p)
	p.A.Post(p.A.Request(rdma.Write, p.B.Buffer, 4096, 500_000))
	size := p.A.Queue.Inline()
	var want []byte
	for i := range 3 {
		p.A.Fill(byte(i))
		want = append(want, p.A.Bytes()[i*size:][:size]...)
		write := p.A.Request(rdma.Write, p.B.Buffer, i*size, size)
		write.Flags = rdma.Inline
		p.A.Post(write)
	}
	p.A.Post(p.A.Request(rdma.Read, p.B.Buffer, 4096, 1))
	p.Await(2, 0)
	if size == 0 || !bytes.HasPrefix(p.B.Bytes(), want) {
		t.Errorf("inline Writes of %d bytes did not carry the data as it was posted", size)
	}
}

func TestStagingFailureIsReported(t *testing.T) {
	p := connected(t, soft0(false), rdma.QueueConfig{})
	hide(t, p.B, errors.New("the GPU fell off the bus"))
	p.A.Post(p.A.Request(rdma.Write, p.B.Buffer, 0, 8))
	p.Until("both ends to fail", func() bool { return p.A.Err != nil && p.B.Err != nil })
	failsWith(t, p.B, rdma.LocalProtectionError, "the GPU fell off the bus")
	failsWith(t, p.A, rdma.RemoteOperationError, "the peer sent a Terminate")
}

// A queue that touched the memory afterwards would fault, since it is unmapped.
func TestRegionClosedInMidMessage(t *testing.T) {
	for _, op := range []rdma.Op{rdma.Write, rdma.Read} {
		p := connected(t, soft0(false), rdma.QueueConfig{})
		narrow(t, p)
		memory, err := rdma.Allocate(conformance.BufferBytes, -1, rdma.SmallPages)
		check(t, err)
		region, err := p.B.Device.Register(memory, allAccess)
		check(t, err)
		remote := conformance.Buffer{Memory: memory, Region: region}
		p.A.Bytes()[0], memory.Bytes()[0] = 1, 2
		p.A.Post(p.A.Request(op, remote, 0, conformance.BufferBytes))
		p.Succeed("the first byte", func() bool { return p.A.Bytes()[0] == memory.Bytes()[0] })
		check(t, errors.Join(region.Close(), memory.Close()))
		p.Until("both ends to fail", func() bool { return p.A.Err != nil && p.B.Err != nil })
		failsWith(t, p.B, rdma.LocalProtectionError, "no open region")
	}
}

func TestRegionsComeAndGoWhileQueuesRun(t *testing.T) {
	p := connected(t, soft0(false), rdma.QueueConfig{})
	var churn errgroup.Group
	churn.Go(func() error {
		for range 500 {
			region, err := p.B.Device.Register(p.B.Memory, allAccess)
			if err != nil {
				return err
			}
			runtime.Gosched()
			if err := region.Close(); err != nil {
				return err
			}
		}
		return nil
	})
	for i := range 500 {
		p.A.Post(p.A.Request(rdma.Read, p.B.Buffer, 0, 8))
		p.Await(i+1, 0)
	}
	check(t, churn.Wait())
}

func TestAThousandQPsStaySmall(t *testing.T) {
	const qps = 1000
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	p := connected(t, soft0(false), rdma.QueueConfig{QPs: qps, SendDepth: 16, ReceiveDepth: 16})
	runtime.GC()
	runtime.ReadMemStats(&after)
	if each := (int(after.HeapAlloc) - int(before.HeapAlloc)) / (2 * qps); each > 4096 {
		t.Errorf("each QP takes %d bytes", each)
	}
	runtime.KeepAlive(p)
}

func TestPostRefusesWhatANICWould(t *testing.T) {
	for want, spoil := range map[string]func(*rdma.Request){
		"send queue of 3 is full":    func(*rdma.Request) {},
		"no such QP":                 func(r *rdma.Request) { r.QP = 1 },
		"fetch-add is not supported": func(r *rdma.Request) { r.Op = rdma.FetchAdd },
	} {
		p := connected(t, soft0(false), rdma.QueueConfig{SendDepth: 3})
		batch := slices.Repeat([]rdma.Request{p.A.Request(rdma.Write, p.B.Buffer, 0, 8)}, 4)
		spoil(&batch[3])
		if accepted, err := p.A.Queue.Post(batch); accepted != 3 || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Post took %d and returned %v, want 3 and %q", accepted, err, want)
		}
		p.Await(3, 0)
	}
}

func TestWhatSoft0Lacks(t *testing.T) {
	e := conformance.Open(t, soft0(false), rdma.QueueConfig{})
	_, ud := e.Device.NewQueue(rdma.QueueConfig{Connection: rdma.UD, QPs: 1})
	_, immediate := e.Device.NewQueue(
		rdma.QueueConfig{Connection: rdma.RC, QPs: 1, Ops: []rdma.Op{rdma.WriteImmediate}},
	)
	for i, err := range []error{ud, immediate, e.Queue.Connect(e.Paths())} {
		if !errors.Is(err, rdma.ErrUnsupported) {
			t.Errorf("case %d returned %v", i, err)
		}
	}
}
