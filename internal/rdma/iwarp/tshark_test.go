package iwarp_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"os/exec"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"stride/internal/rdma"
	"stride/internal/rdma/conformance"
	"stride/test/need"
)

// capture is a pcap file of TCP streams. A relay fills it, so that the test needs no privilege.
type capture struct {
	mu   sync.Mutex
	file []byte
}

func newCapture() *capture {
	const rawIP = 101
	file, _ := binary.Append(nil, binary.BigEndian, []uint32{0xa1b2c3d4, 2<<16 | 4, 0, 0, 1 << 16, rawIP})
	return &capture{file: file}
}

// direction records what one end of a stream sends.
type direction struct {
	*capture
	port, sequence uint32
	opposite       *direction
}

func (d *direction) Write(payload []byte) (int, error) {
	const loopback, pushAndAck = 0x7f000001, 0x50180000
	d.mu.Lock()
	defer d.mu.Unlock()
	size := uint32(40 + len(payload))
	d.file, _ = binary.Append(d.file, binary.BigEndian, []uint32{
		0, 0, size, size,
		0x45000000 | size, 0x4000, 0x40060000, loopback, loopback,
		d.port<<16 | d.opposite.port, d.sequence, d.opposite.sequence, pushAndAck | 0xffff, 0,
	})
	d.file = append(d.file, payload...)
	d.sequence += uint32(len(payload))
	return len(payload), nil
}

// relay returns an address whose next connection goes on to the listener, and is recorded as
// a stream from the given port.
func (c *capture) relay(t *testing.T, to rdma.Listener, port uint32) netip.AddrPort {
	t.Helper()
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.MustParseAddrPort("127.0.0.1:0")))
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	out := &direction{capture: c, port: port}
	back := &direction{capture: c, port: 50000}
	out.opposite, back.opposite = back, out
	server := dialRaw(t, to.Addr())
	go func() { // a relay that fails shows as a conversation that does
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go func() { _, _ = io.Copy(io.MultiWriter(out, server), client) }()
		_, _ = io.Copy(io.MultiWriter(back, client), server)
		_ = client.Close()
	}()
	return listener.Addr().(*net.TCPAddr).AddrPort()
}

// converse sends, writes and reads messages of one frame, with each padding, and of two frames.
// It ends with a Send that finds no receive.
func (c *capture) converse(t *testing.T, crc bool, port uint32) {
	t.Helper()
	p := conformance.Pair{
		A: conformance.Open(t, soft0(crc), rdma.QueueConfig{}),
		B: conformance.Open(t, soft0(crc), rdma.QueueConfig{}),
	}
	listener := p.B.Listen()
	relay := c.relay(t, listener, port)
	var accepting errgroup.Group
	accepting.Go(func() error { return p.B.Queue.Accept(t.Context(), listener, conformance.Nonce, p.B.Paths()) })
	check(t, p.A.Queue.Dial(t.Context(), netip.Addr{}, p.A.Targets(relay), conformance.Nonce, p.A.Paths()))
	check(t, accepting.Wait())
	p.A.Fill(1)
	for i, size := range []int{64, 65, 66, 67, 65536} {
		p.B.Post(p.B.Request(rdma.Receive, p.B.Buffer, 0, size))
		p.A.Post(p.A.Request(rdma.Send, p.B.Buffer, 0, size), p.A.Request(rdma.Write, p.B.Buffer, 0, size),
			p.A.Request(rdma.Read, p.B.Buffer, 0, size))
		p.Await(3*(i+1), i+1)
	}
	p.A.Post(p.A.Request(rdma.Send, p.B.Buffer, 0, 64))
	p.Until("the Terminate", func() bool { return p.A.Err != nil })
}

func TestTsharkReadsACapture(t *testing.T) {
	tshark := need.Program(t, "tshark")
	c := newCapture()
	c.converse(t, false, 50001)
	c.converse(t, true, 50002)
	c.mu.Lock()
	defer c.mu.Unlock()
	cmd := exec.CommandContext(t.Context(), tshark, "-n", "-r", "-", "-V", "-o", "tcp.analyze_sequence_numbers:false")
	cmd.Stdin = bytes.NewReader(c.file)
	out, err := cmd.Output()
	check(t, err)
	for text, want := range map[string]int{
		"Request frame header": 2, "Reply frame header": 2,
		"OpCode: Send (": 2 * 7, "OpCode: Write (": 2 * 6, "OpCode: Read Request (": 2 * 5, "OpCode: Read Response (": 2 * 6,
		"OpCode: Terminate (": 2, "no buffer available": 2, "RDMA Read Message Size: 65536": 2,
		"Good CRC32": 25, "Bad CRC32": 0, "Malformed": 0, "Expert Info": 0,
	} {
		if got := bytes.Count(out, []byte(text)); got != want {
			t.Errorf("tshark says %q %d times, want %d", text, got, want)
		}
	}
}
