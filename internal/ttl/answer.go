package ttl

import (
	"encoding/binary"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

// readAnswer takes the first error from a socket's queue. late is set if that answers an earlier probe
// from the same ports, so that this one's answer may still come.
func readAnswer(socket int, p Probe) (answer Answer, late bool) {
	quoted := make([]byte, 1)
	control := make([]byte, 256)
	quotedBytes, controlBytes, _, _, err := unix.Recvmsg(socket, quoted, control, unix.MSG_ERRQUEUE)
	if err != nil {
		return Answer{}, false
	}
	// Some switches quote no more than the UDP header. For TCP the kernel checks the sequence number.
	if !p.TCP && quotedBytes > 0 && quoted[0] != byte(p.TTL) {
		return Answer{}, true
	}
	messages, _ := unix.ParseSocketControlMessage(control[:controlBytes]) // the kernel's are well formed
	return parseAnswer(messages, p), false
}

// parseAnswer reads the control messages in which the kernel describes an ICMP error.
func parseAnswer(messages []unix.SocketControlMessage, p Probe) Answer {
	const reportBytes = int(unsafe.Sizeof(unix.SockExtendedErr{}))
	f := p.family()
	var from netip.Addr
	var icmpType uint8
	var ttl uint32
	for _, message := range messages {
		kind := int(message.Header.Type)
		switch data := message.Data; {
		case kind == f.answerTTL && len(data) >= 4:
			ttl = binary.NativeEndian.Uint32(data)
		case kind == f.errorQueue && len(data) >= reportBytes+f.addressAt+f.addressBytes:
			report := (*unix.SockExtendedErr)(unsafe.Pointer(&data[0]))
			if report.Origin == f.origin {
				from, _ = netip.AddrFromSlice(data[reportBytes+f.addressAt:][:f.addressBytes])
				icmpType = report.Type
			}
		}
	}
	switch {
	case icmpType == f.timeExceeded:
		return Answer{Expired: from}
	case from == p.Destination.Addr():
		return Answer{Refused: true, TTL: int(ttl)}
	}
	return Answer{}
}
