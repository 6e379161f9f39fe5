package iwarp

import (
	"errors"
	"fmt"
	"net"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"stride/internal/rdma"
)

// The data path's calls never block, so they are raw: the scheduler need not know of them.

func vector(b []byte) unix.Iovec {
	v := unix.Iovec{Base: unsafe.SliceData(b)}
	v.SetLen(len(b))
	return v
}

func sendVectors(socket int, vectors []unix.Iovec) (int, unix.Errno) {
	if len(vectors) == 1 {
		return counted(unix.RawSyscall6(unix.SYS_SENDTO, uintptr(socket),
			uintptr(unsafe.Pointer(vectors[0].Base)), uintptr(vectors[0].Len), unix.MSG_NOSIGNAL, 0, 0))
	}
	message := unix.Msghdr{Iov: &vectors[0]}
	message.SetIovlen(len(vectors))
	return counted(unix.RawSyscall(unix.SYS_SENDMSG, uintptr(socket),
		uintptr(unsafe.Pointer(&message)), unix.MSG_NOSIGNAL))
}

// receiveInto fills first, which may be empty, and then second.
func receiveInto(socket int, first, second []byte) (int, unix.Errno) {
	if len(first) == 0 {
		return counted(unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(socket),
			uintptr(unsafe.Pointer(&second[0])), uintptr(len(second)), 0, 0, 0))
	}
	vectors := [2]unix.Iovec{vector(first), vector(second)}
	message := unix.Msghdr{Iov: &vectors[0], Iovlen: 2}
	return counted(unix.RawSyscall(unix.SYS_RECVMSG, uintptr(socket), uintptr(unsafe.Pointer(&message)), 0))
}

func counted(n, _ uintptr, errno unix.Errno) (int, unix.Errno) {
	switch errno {
	case 0:
		return int(n), 0
	case unix.EINTR:
		return 0, unix.EAGAIN
	default:
		return 0, errno
	}
}

// withSocket calls use with a connection's descriptor.
func withSocket(raw syscall.RawConn, use func(socket int) error) error {
	var failure error
	err := raw.Control(func(socket uintptr) { failure = use(int(socket)) })
	return errors.Join(err, failure)
}

// detach gives a descriptor that outlives conn and that the Go runtime does not watch. It stays
// non-blocking, with TCP_NODELAY set.
func detach(conn *net.TCPConn, path *rdma.Path) (int, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return -1, err
	}
	detached := -1
	err = withSocket(raw, func(socket int) (err error) {
		if err := applyPath(socket, path); err != nil {
			return err
		}
		detached, err = unix.FcntlInt(uintptr(socket), unix.F_DUPFD_CLOEXEC, 0)
		return err
	})
	return detached, err
}

// explainLimit adds the remedy to an error that comes from the limit on open files.
func explainLimit(err error) error {
	if errors.Is(err, unix.EMFILE) {
		return fmt.Errorf("%w; each QP needs a descriptor, so raise ulimit -n or use fewer --qps", err)
	}
	return err
}
