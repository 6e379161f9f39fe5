package perftest

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/netip"
	"os"
	"strconv"
	"syscall"
	"time"
)

const (
	// greetingTime allows for the second that ib_write_bw sleeps first.
	greetingTime = 5 * time.Second
	// stepTime allows for the peer to make its queues and buffers.
	stepTime = 30 * time.Second
	// connectTime is how long a client keeps trying. perftest's does not try twice.
	connectTime = 3 * time.Second
	// redialInterval is short, so that a test begins as soon as its server has started.
	redialInterval = 50 * time.Millisecond
)

// exchange is perftest's control connection. In every step the client writes, and the server
// answers with as much. It keeps the first error, after which steps do nothing.
type exchange struct {
	conn   net.Conn
	reader *bufio.Reader
	client bool
	// timeout bounds each step. 0 leaves a dead peer to TCP's keep-alive.
	timeout time.Duration
	err     error
}

func newExchange(conn net.Conn, client bool) *exchange {
	return &exchange{conn: conn, reader: bufio.NewReader(conn), client: client, timeout: greetingTime}
}

func (o *options) controlAddress(host string) string {
	return net.JoinHostPort(host, strconv.Itoa(o.port))
}

func (o *options) listenAddress() string {
	if o.source.IsValid() {
		return o.controlAddress(o.source.String())
	}
	return o.controlAddress("")
}

func dial(ctx context.Context, o *options) (net.Conn, error) {
	dialer := net.Dialer{Timeout: stepTime}
	if o.source.IsValid() {
		dialer.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(o.source, 0))
	}
	deadline := time.Now().Add(connectTime)
	for {
		conn, err := dialer.DialContext(ctx, o.network, o.controlAddress(o.server))
		if err == nil {
			return conn, nil
		}
		if !errors.Is(err, syscall.ECONNREFUSED) || time.Now().After(deadline) {
			return nil, fmt.Errorf("cannot reach a server: %w; start it first, with the same flags", err)
		}
		time.Sleep(redialInterval)
	}
}

// accept waits for a peer that says something, so that a port scan does not end the wait.
func accept(ctx context.Context, o *options, waiting func()) (*exchange, error) {
	listener, err := net.Listen(o.network, o.listenAddress())
	if err != nil {
		return nil, fmt.Errorf("cannot wait for a client: %w; choose another port with -p", err)
	}
	defer func() { _ = listener.Close() }() // only frees the port
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	waiting()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return nil, err
		}
		x := newExchange(conn, false)
		if err := conn.SetReadDeadline(time.Now().Add(greetingTime)); err == nil {
			if _, err := x.reader.Peek(1); err == nil {
				return x, nil
			}
		}
		_ = conn.Close() // it was nobody
	}
}

// fail keeps a step's error, with the peer's address, unless an earlier step has failed.
func (x *exchange) fail(step string, err error) {
	switch {
	case x.err != nil || err == nil:
		return
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = fmt.Errorf("it said nothing for %v; give both ends the same command and flags", x.timeout)
	case hungUp(err):
		err = errors.New("it hung up; see its output, and give both ends the same command and flags")
	}
	x.err = fmt.Errorf("exchanging %s with %s: %w", step, x.conn.RemoteAddr(), err)
}

func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// explain names the peer in a failure of the traffic. The exchange has no heartbeats, so only now
// does it show whether the peer has ended.
func (x *exchange) explain(failure error) error {
	const hangUpWait = 100 * time.Millisecond // a peer that is failing too closes within this
	if failure == nil || x.err != nil {
		return failure
	}
	_ = x.conn.SetReadDeadline(time.Now().Add(hangUpWait)) // a closed connection fails the read too
	if _, err := x.reader.Peek(x.reader.Size()); hungUp(err) {
		return fmt.Errorf("the peer at %s has ended, so see its output first; here: %w", x.conn.RemoteAddr(), failure)
	}
	return fmt.Errorf("with %s: %w", x.conn.RemoteAddr(), failure)
}

// swap sends a message in one write, as perftest needs it, and returns what read finds in answer.
func (x *exchange) swap(step string, ours []byte, read func() ([]byte, error)) []byte {
	if x.err != nil {
		return nil
	}
	var deadline time.Time
	if x.timeout > 0 {
		deadline = time.Now().Add(x.timeout)
	}
	err := x.conn.SetDeadline(deadline)
	var theirs []byte
	if err == nil && !x.client {
		theirs, err = read()
	}
	if err == nil {
		_, err = x.conn.Write(ours)
	}
	if err == nil && x.client {
		theirs, err = read()
	}
	x.fail(step, err)
	return theirs
}

// swapFixed gets as many bytes as it sends. After an error they are zero.
func (x *exchange) swapFixed(step string, ours []byte) []byte {
	theirs := make([]byte, len(ours))
	x.swap(step, ours, func() ([]byte, error) {
		_, err := io.ReadFull(x.reader, theirs)
		return theirs, err
	})
	return theirs
}

// greet returns the larger page size of the two ends, and the smaller MTU.
func (x *exchange) greet(ownMTU int) (page uint64, mtu int) {
	const (
		cacheLine   = 64
		largestPage = 1 << 20 // it sizes a buffer, so a peer may not claim just any
	)
	x.fail("versions", checkVersion(x.swapFixed("versions", encodeVersion())))
	page = uint64(os.Getpagesize())
	theirs := binary.BigEndian.Uint32(x.swapFixed("page sizes", binary.BigEndian.AppendUint32(nil, uint32(page))))
	if theirs > largestPage {
		x.fail("page sizes", fmt.Errorf("it claims pages of %d bytes", theirs))
	}
	x.swapFixed("cache line sizes", binary.BigEndian.AppendUint32(nil, cacheLine))
	mtu, err := parseMTU(x.swapFixed("MTUs", encodeMTU(ownMTU)))
	x.fail("MTUs", err)
	x.timeout = stepTime
	return max(page, uint64(theirs)), min(mtu, ownMTU)
}

func (x *exchange) swapKeys(ours keys) keys {
	const step = "QP numbers"
	message := x.swap(step, ours.encode(), x.readKeys)
	theirs, err := parseKeys(message)
	if err == nil && theirs.gid.IsValid() != ours.gid.IsValid() {
		err = errors.New("only one end uses a GID; give -x to both or to neither, on ports of one link type")
	}
	x.fail(step, err)
	return theirs
}

// readKeys reads up to and including the zero that ends the keys, whose length depends on their form.
func (x *exchange) readKeys() (message []byte, err error) {
	for len(message) < longestKeys {
		next, err := x.reader.ReadByte()
		message = append(message, next)
		if err != nil || next == 0 {
			return message, err
		}
	}
	return message, nil
}

// report is a bandwidth row, with the bandwidths in the unit of its sender's table.
type report struct {
	size, iterations           uint64
	peak, average, messageRate float64
}

func (x *exchange) swapReport(ours report) report {
	const step = "results"
	whole := func(value uint64) uint64 {
		return binary.BigEndian.Uint64(x.swapFixed(step, binary.BigEndian.AppendUint64(nil, value)))
	}
	fraction := func(value float64) float64 { return math.Float64frombits(whole(math.Float64bits(value))) }
	var theirs report
	theirs.size = whole(ours.size)
	theirs.iterations = whole(ours.iterations)
	theirs.peak = fraction(ours.peak)
	theirs.average = fraction(ours.average)
	theirs.messageRate = fraction(ours.messageRate)
	return theirs
}

// gbps is the report's bandwidth, from the message rate, since the peer's unit is not announced.
func (r report) gbps() float64 { return r.messageRate * float64(r.size) * 8 / 1e3 }

// plausible reports whether the numbers could be a measurement.
func (r report) plausible() bool {
	const absurd = 1e12
	measured := func(value float64) bool { return value > 0 && value < absurd }
	peakFits := r.peak == 0 || measured(r.peak) // perftest often gives none
	return measured(float64(r.size)) && peakFits && measured(r.average) && measured(r.messageRate)
}
