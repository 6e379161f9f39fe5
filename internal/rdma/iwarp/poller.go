package iwarp

import (
	"encoding/binary"
	"errors"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// poll and epoll give these the same values.
const (
	readable = unix.EPOLLIN
	writable = unix.EPOLLOUT
)

const (
	eventsPerPoll = 64
	// The places in poller.watched.
	sockets = 0
	alarm   = 1
)

// poller finds the QPs that can move data. A lone QP does without epoll: trying to read its
// socket answers the same question in one call instead of two.
type poller struct {
	lone bool
	// watched holds the lone socket or the epoll instance, and the eventfd behind wake.
	watched [2]unix.PollFd
	alarm   int
	events  []unix.EpollEvent // Fd is the QP's index
}

func newPoller(qps int) (*poller, error) {
	p := &poller{lone: qps == 1, events: make([]unix.EpollEvent, min(qps, eventsPerPoll))}
	var err error
	p.alarm, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, os.NewSyscallError("eventfd", err)
	}
	epoll := -1
	if !p.lone {
		epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
		if err != nil {
			_ = unix.Close(p.alarm)
			return nil, os.NewSyscallError("epoll_create1", err)
		}
	}
	p.watched[sockets] = unix.PollFd{Fd: int32(epoll), Events: readable}
	p.watched[alarm] = unix.PollFd{Fd: int32(p.alarm), Events: readable}
	return p, nil
}

func (p *poller) add(socket int, index uint32) error {
	return p.control(unix.EPOLL_CTL_ADD, socket, index, readable)
}

// watch says whether the socket's room to send matters.
func (p *poller) watch(socket int, index uint32, sending bool) error {
	if sending {
		return p.control(unix.EPOLL_CTL_MOD, socket, index, readable|writable)
	}
	return p.control(unix.EPOLL_CTL_MOD, socket, index, readable)
}

// remove comes before closing, which is not enough while a forked child shares the socket.
func (p *poller) remove(socket int) {
	if p.lone {
		socket = -1
	}
	_ = p.control(unix.EPOLL_CTL_DEL, socket, 0, readable)
}

func (p *poller) control(op, socket int, index, events uint32) error {
	if p.lone {
		p.watched[sockets] = unix.PollFd{Fd: int32(socket), Events: int16(events)}
		return nil
	}
	event := unix.EpollEvent{Events: events, Fd: int32(index)}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(int(p.watched[sockets].Fd), op, socket, &event))
}

// ready lists, without blocking, the QPs that are worth a try.
func (p *poller) ready() ([]unix.EpollEvent, error) {
	watched := &p.watched[sockets]
	var n int
	var errno unix.Errno
	switch {
	case !p.lone:
		n, errno = counted(unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(watched.Fd),
			uintptr(unsafe.Pointer(&p.events[0])), uintptr(len(p.events)), 0, 0, 0))
	case watched.Events&writable != 0:
		var now unix.Timespec
		n, errno = counted(unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(watched)), 1,
			uintptr(unsafe.Pointer(&now)), 0, 0, 0))
		p.events[0].Events = uint32(watched.Revents)
	default:
		n = 1
		p.events[0].Events = readable
	}
	if errno != 0 && errno != unix.EAGAIN {
		return nil, os.NewSyscallError("poll", errno)
	}
	return p.events[:n], nil
}

func (p *poller) wait(timeout time.Duration) error {
	limit := unix.NsecToTimespec(max(timeout, 0).Nanoseconds())
	if _, err := unix.Ppoll(p.watched[:], &limit, nil); err != nil && !errors.Is(err, unix.EINTR) {
		return os.NewSyscallError("ppoll", err)
	}
	if p.watched[alarm].Revents != 0 {
		var count [8]byte
		_, _ = unix.Read(p.alarm, count[:])
	}
	return nil
}

func (p *poller) wake() {
	var one [8]byte
	binary.NativeEndian.PutUint64(one[:], 1)
	_, _ = unix.Write(p.alarm, one[:])
}

// close may be called again, and then does nothing.
func (p *poller) close() error {
	if p.watched[alarm].Fd < 0 {
		return nil
	}
	err := unix.Close(p.alarm)
	if !p.lone {
		err = errors.Join(err, unix.Close(int(p.watched[sockets].Fd)))
	}
	p.watched[sockets].Fd = -1
	p.watched[alarm].Fd = -1
	return err
}
