//go:build cgo

package verbs

import (
	"errors"
	"fmt"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// cause is the errno of a call that failed. Not every provider sets one.
func cause(errno error) error {
	if errno == nil {
		return syscall.EINVAL
	}
	return errno
}

// status is the error of a call that returns an errno, which some providers negate.
func status[T ~int32](code T) error {
	if code == 0 {
		return nil
	}
	return syscall.Errno(max(code, -code))
}

func isAny(err error, errnos ...syscall.Errno) bool {
	var errno syscall.Errno
	return errors.As(err, &errno) && slices.Contains(errnos, errno)
}

// memlockAdvice explains a refusal that the locked-memory limit may have caused, or returns "".
// needed is a lower bound, since the queues are locked too.
func memlockAdvice(err error, needed uint64) string {
	if !isAny(err, syscall.ENOMEM, syscall.EPERM, syscall.EAGAIN) {
		return ""
	}
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil || limit.Cur == unix.RLIM_INFINITY {
		return ""
	}
	return fmt.Sprintf("the locked-memory limit is %d bytes, and buffers and queues need at least %d; raise it with "+
		"`ulimit -l unlimited` (memlock in /etc/security/limits.conf, LimitMEMLOCK=infinity in a systemd unit, "+
		"IPC_LOCK in a container)", limit.Cur, needed)
}

const askKernel = "see the kernel log (dmesg) for the driver's reason"
