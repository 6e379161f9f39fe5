package iwarp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"stride/internal/inet"
	"stride/internal/rdma"
)

// A path with a source port is pinned: its connection can be made again at once with the same
// addresses and ports, so that switches hash it onto the same cables.

// redials are how long a pinned path's first SYNs wait for an answer. TCP would wait a second before it
// sent another, and in that time a probe has taken a path that lost one packet for dead.
var redials = []time.Duration{100 * time.Millisecond, 150 * time.Millisecond, 250 * time.Millisecond}

func dialTCP(ctx context.Context, from netip.Addr, to netip.AddrPort, path *rdma.Path) (net.Conn, error) {
	dialer := net.Dialer{KeepAlive: -1, Control: func(_, _ string, raw syscall.RawConn) error {
		return withSocket(raw, func(socket int) error { return applyPath(socket, path) })
	}}
	dialer.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(from, uint16(path.SourcePort)))
	if path.SourcePort == 0 {
		return dialer.DialContext(ctx, "tcp", to.String())
	}
	for try := 0; ; try++ {
		dialer.Timeout = 0
		if try < len(redials) {
			dialer.Timeout = redials[try]
		}
		conn, err := dialer.DialContext(ctx, "tcp", to.String())
		if isPortTaken(err) {
			return nil, fmt.Errorf("port %d: %w; choose another --udp-port", path.SourcePort, rdma.ErrPortTaken)
		}
		failure, _ := errors.AsType[net.Error](err)
		unanswered := failure != nil && failure.Timeout()
		if !unanswered || dialer.Timeout == 0 {
			return conn, err
		}
	}
}

// isPortTaken covers a port that another socket has to itself, and a connection with the same four numbers.
func isPortTaken(err error) bool {
	call, _ := errors.AsType[*os.SyscallError](err)
	duplicate := call != nil && call.Syscall == "connect" && errors.Is(err, unix.EADDRNOTAVAIL)
	return duplicate || errors.Is(err, unix.EADDRINUSE)
}

// applyPath sets a socket's class, and pins it if the path asks for that.
func applyPath(socket int, path *rdma.Path) error {
	if err := inet.SetTrafficClass(socket, path.TrafficClass); err != nil || path.SourcePort == 0 {
		return err
	}
	return inet.Pin(socket)
}

// prepareListener lets a trace of the way back follow the connections that a listener accepts.
func prepareListener(tcp *net.TCPListener) error {
	raw, err := tcp.SyscallConn()
	if err != nil {
		return err
	}
	return withSocket(raw, func(socket int) error {
		return errors.Join(inet.SharePort(socket), inet.DropFlowLabel(socket))
	})
}

// Report is empty for a QP whose connection has ended.
func (q *queue) Report(qp int) rdma.QPReport {
	socket := q.qps[qp].socket
	counts, err := unix.GetsockoptTCPInfo(socket, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return rdma.QPReport{}
	}
	return rdma.QPReport{
		SourcePort: inet.LocalPort(socket),
		Packets:    uint64(counts.Data_segs_out),
		Resends:    inet.Resends(counts),
	}
}
