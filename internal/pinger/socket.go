package pinger

import (
	"encoding/binary"
	"errors"
	"io"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"

	"stride/internal/inet"
	"stride/internal/rdma"
)

const noSocket = -1

func newSocket(address netip.AddrPort) (int, error) {
	domain := unix.AF_INET
	if !address.Addr().Is4() {
		domain = unix.AF_INET6
	}
	socket, err := unix.Socket(domain, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return noSocket, err
	}
	err = inet.Pin(socket)
	if err == nil {
		err = unix.Bind(socket, inet.Sockaddr(address))
	}
	if err != nil {
		resetSocket(socket)
		return noSocket, err
	}
	return socket, nil
}

func listen(address netip.AddrPort) (socket int, port uint16, err error) {
	socket, err = newSocket(address)
	if err != nil {
		return noSocket, 0, err
	}
	err = errors.Join(unix.Listen(socket, unix.SOMAXCONN), inet.SharePort(socket))
	if err != nil {
		resetSocket(socket)
		return noSocket, 0, err
	}
	return socket, inet.LocalPort(socket), nil
}

// dial sends a SYN, and does not wait.
func dial(from, to netip.AddrPort, trafficClass int) (int, error) {
	socket, err := newSocket(from)
	if errors.Is(err, unix.EADDRINUSE) {
		err = rdma.ErrPortTaken
	}
	if err != nil {
		return noSocket, err
	}
	err = errors.Join(
		prepare(socket, trafficClass),
		unix.SetsockoptInt(socket, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(resendTimeout.Milliseconds())),
	)
	if err == nil {
		err = unix.Connect(socket, inet.Sockaddr(to))
	}
	if err == nil || errors.Is(err, unix.EINPROGRESS) {
		return socket, nil
	}
	resetSocket(socket)
	if errors.Is(err, unix.EADDRNOTAVAIL) { // another connection has the same four numbers
		err = rdma.ErrPortTaken
	}
	return noSocket, err
}

// prepare sets up either end of a connection.
func prepare(socket, trafficClass int) error {
	const stamps = unix.SOF_TIMESTAMPING_SOFTWARE | unix.SOF_TIMESTAMPING_RX_SOFTWARE | unix.SOF_TIMESTAMPING_OPT_TSONLY
	return errors.Join(
		unix.SetsockoptInt(socket, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_TIMESTAMPING, stamps),
		inet.SetTrafficClass(socket, trafficClass),
	)
}

// resetSocket closes a socket, which sends a reset because all are pinned. Nothing can be done about a failure.
func resetSocket(socket int) { _ = unix.Close(socket) }

// socketIO holds the buffers that a port's sockets take turns with. Its calls never block, so they are raw:
// telling Go's scheduler of one would wake its monitor thread.
type socketIO struct {
	data    [128 * messageBytes]byte
	control [32]uint64
	vector  unix.Iovec
	header  unix.Msghdr
	peer    unix.RawSockaddrInet6
	info    unix.TCPInfo
}

func (s *socketIO) controlBytes() []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(&s.control)), unsafe.Sizeof(s.control))
}

// transfer is sendmsg or recvmsg on the first bytes of the buffers.
func (s *socketIO) transfer(call uintptr, socket, dataBytes, controlBytes, flags int) (int, unix.Errno) {
	s.vector.Base = &s.data[0]
	s.vector.SetLen(dataBytes)
	s.header = unix.Msghdr{Iov: &s.vector, Iovlen: 1, Control: &s.controlBytes()[0]}
	s.header.SetControllen(controlBytes)
	n, _, errno := unix.RawSyscall(call, uintptr(socket), uintptr(unsafe.Pointer(&s.header)), uintptr(flags))
	return int(n), errno
}

// stamp is the kernel's time of what was just received, or 0.
func (s *socketIO) stamp() uint64 {
	rest := s.controlBytes()[:s.header.Controllen]
	for len(rest) >= unix.SizeofCmsghdr {
		header, data, next, err := unix.ParseOneSocketControlMessage(rest)
		if err != nil {
			break
		}
		isStamp := header.Level == unix.SOL_SOCKET && header.Type == unix.SCM_TIMESTAMPING
		if isStamp && len(data) >= int(unsafe.Sizeof(unix.Timespec{})) {
			return uint64((*unix.Timespec)(unsafe.Pointer(&data[0])).Nano())
		}
		rest = next
	}
	return 0
}

// askForStamp fills in the control message that has the kernel time one send, and gives its length.
func (s *socketIO) askForStamp() int {
	const flagBytes = 4
	header := (*unix.Cmsghdr)(unsafe.Pointer(&s.control))
	header.Level = unix.SOL_SOCKET
	header.Type = unix.SO_TIMESTAMPING
	header.SetLen(unix.CmsgLen(flagBytes))
	binary.NativeEndian.PutUint32(s.controlBytes()[unix.CmsgLen(0):], unix.SOF_TIMESTAMPING_TX_SOFTWARE)
	return unix.CmsgSpace(flagBytes)
}

func (s *socketIO) accept(listener int) (int, netip.AddrPort, error) {
	length := uint32(unsafe.Sizeof(s.peer))
	socket, _, errno := unix.RawSyscall6(unix.SYS_ACCEPT4, uintptr(listener), uintptr(unsafe.Pointer(&s.peer)),
		uintptr(unsafe.Pointer(&length)), unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0, 0)
	if errno != 0 {
		return noSocket, netip.AddrPort{}, errno
	}
	address := netip.AddrFrom16(s.peer.Addr)
	if s.peer.Family == unix.AF_INET {
		address = netip.AddrFrom4((*unix.RawSockaddrInet4)(unsafe.Pointer(&s.peer)).Addr)
	}
	port := binary.BigEndian.Uint16((*[2]byte)(unsafe.Pointer(&s.peer.Port))[:])
	return int(socket), netip.AddrPortFrom(address, port), nil
}

// pollNow does not wait, and skips noSocket. What a signal makes it miss is there at the next tick.
func pollNow(sockets []unix.PollFd) {
	var now unix.Timespec
	_, _, _ = unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&sockets[0])), uintptr(len(sockets)),
		uintptr(unsafe.Pointer(&now)), 0, 0, 0)
}

// connection is a flow's socket at either end.
type connection struct {
	socket int
	io     *socketIO
	// partial is how much of a message has been read.
	partial int
}

func (c *connection) reset() {
	if c.socket != noSocket {
		resetSocket(c.socket)
	}
	c.socket = noSocket
	c.partial = 0
}

// send gives a message a segment of its own. It has the kernel time all but counted probes.
func (c *connection) send(m message) error {
	m.put(c.io.data[:])
	controlBytes := 0
	if m.kind != counted {
		controlBytes = c.io.askForStamp()
	}
	n, errno := c.io.transfer(unix.SYS_SENDMSG, c.socket, messageBytes, controlBytes, unix.MSG_NOSIGNAL|unix.MSG_EOR)
	switch {
	case errno == unix.EAGAIN: // what is queued will show the path's state
		return nil
	case errno != 0:
		return errno
	case n < messageBytes:
		return io.ErrShortWrite
	}
	return nil
}

// receiveLast reads all that has come, and gives the last message and its time. The message is zero if there is none.
func (c *connection) receiveLast() (last message, arrived uint64, err error) {
	const mostReads = 64 // so that a flood cannot hold up the tick
	for range mostReads {
		n, errno := c.io.transfer(unix.SYS_RECVMSG, c.socket, len(c.io.data), len(c.io.controlBytes()), 0)
		switch {
		case errno == unix.EAGAIN:
			return last, arrived, nil
		case errno != 0:
			return message{}, 0, errno
		case n == 0:
			return message{}, 0, io.EOF
		}
		last = message{}
		c.partial = (c.partial + n) % messageBytes
		if c.partial == 0 && n >= messageBytes {
			last = parseMessage(c.io.data[n-messageBytes:])
			arrived = c.io.stamp()
		}
		if n < len(c.io.data) {
			break
		}
	}
	return last, arrived, nil
}

// sentAt is when the last timed message left. It is 0 if that was resent, since either copy may have arrived.
func (c *connection) sentAt() (left uint64) {
	for copies := 0; ; copies++ {
		_, errno := c.io.transfer(unix.SYS_RECVMSG, c.socket, 0, len(c.io.controlBytes()), unix.MSG_ERRQUEUE)
		if errno != 0 {
			return left
		}
		left = 0
		if copies == 0 {
			left = c.io.stamp()
		}
	}
}

// readTCPInfo reads the kernel's account of the connection into io.info.
func (c *connection) readTCPInfo() {
	c.io.info = unix.TCPInfo{}
	length := uint32(unsafe.Sizeof(c.io.info))
	// It fails only for what is no TCP socket.
	_, _, _ = unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(c.socket), unix.IPPROTO_TCP, unix.TCP_INFO,
		uintptr(unsafe.Pointer(&c.io.info)), uintptr(unsafe.Pointer(&length)), 0)
}

// segments counts those with data, and those among them that replaced a lost one.
type segments struct{ sent, resent uint64 }

func (c *connection) count() segments {
	c.readTCPInfo()
	return segments{sent: uint64(c.io.info.Data_segs_out), resent: inet.Resends(&c.io.info)}
}

// dialOutcome is nil once connected, and EINPROGRESS until the SYN is answered.
func (c *connection) dialOutcome() error {
	c.readTCPInfo()
	switch c.io.info.State {
	case unix.BPF_TCP_ESTABLISHED:
		return nil
	case unix.BPF_TCP_SYN_SENT:
		return unix.EINPROGRESS
	}
	if errno, _ := unix.GetsockoptInt(c.socket, unix.SOL_SOCKET, unix.SO_ERROR); errno != 0 {
		return unix.Errno(errno)
	}
	return unix.ECONNRESET
}
