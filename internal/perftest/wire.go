package perftest

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// version is the release that stride announces. Its exchange has no step that newer ones lack,
// and every release from 4.5 on accepts it, except 26.01.5.
const (
	version      = "6.06"
	versionBytes = 16
)

// The versions that peers announce, which are not their releases' names.
const (
	oldestPeer = 5.70 // release 4.5
	lonePeer   = 6.28 // release 26.01.5, which refuses every other
)

func encodeVersion() []byte {
	return append([]byte(version), make([]byte, versionBytes-len(version))...)
}

var versionText = regexp.MustCompile(`^(\d{1,3}\.\d{1,3})\x00`)

// checkVersion says what the peer is, if it is no perftest that stride can pair with.
func checkVersion(message []byte) error {
	match := versionText.FindSubmatch(message)
	switch {
	case bytes.HasPrefix(message, []byte("STRIDE")):
		return errors.New("it speaks stride's own protocol, and this end perftest's; " +
			"give both ends the same command and flags")
	case bytes.HasPrefix(message, []byte("MPA ID")):
		return errors.New("it is a stock perftest with -R, which stride cannot pair with; run stride at both ends")
	case match == nil:
		return fmt.Errorf("it is not perftest (it sent %+q); check the host and port", message)
	}
	announced, _ := strconv.ParseFloat(string(match[1]), 64) // the pattern has checked it
	switch {
	case announced < oldestPeer:
		return fmt.Errorf("its perftest %s is too old; use release 4.5 or later", match[1])
	case announced == lonePeer:
		return errors.New("its perftest 6.28 (release 26.01.5) pairs only with itself; " +
			"use another release, or stride at both ends")
	}
	return nil
}

// keys is what perftest's ends tell each other of a QP. It also serves as their barrier.
type keys struct {
	lid      uint16
	reads    int
	qpn, psn uint32
	key      uint32
	addr     uint64
	srq      uint32
	// gid is the zero value in the short form.
	gid netip.Addr
}

// longestKeys is the form with a GID and the field that data validation adds.
const longestKeys = 125

func (k keys) encode() []byte {
	text := fmt.Appendf(nil, "%04x:%04x:%06x:%06x:%08x:%016x:", k.lid, k.reads, k.qpn, k.psn, k.key, k.addr)
	if !k.gid.IsValid() {
		return fmt.Appendf(text, "%08x\x00", k.srq)
	}
	for _, part := range k.gid.As16() {
		text = fmt.Appendf(text, "%02x:", part)
	}
	return fmt.Appendf(text, "%08x:\x00", k.srq)
}

var keysText = regexp.MustCompile(`^[0-9a-f]{4}:[0-9a-f]{4}:[0-9a-f]{6}:[0-9a-f]{6}:[0-9a-f]{8}:[0-9a-f]{16}:` +
	`([0-9a-f]{8}|([0-9a-f]{2}:){16}[0-9a-f]{8}:)\x00$`)

func parseKeys(message []byte) (keys, error) {
	if !keysText.Match(message) {
		return keys{}, fmt.Errorf("it sent %+.60q where the numbers of a QP belong; "+
			"give both ends the same command and flags", message)
	}
	var fields []uint64
	for field := range strings.SplitSeq(strings.TrimRight(string(message), ":\x00"), ":") {
		value, _ := strconv.ParseUint(field, 16, 64) // the pattern has checked it
		fields = append(fields, value)
	}
	k := keys{
		lid:   uint16(fields[0]),
		reads: int(fields[1]),
		qpn:   uint32(fields[2]),
		psn:   uint32(fields[3]),
		key:   uint32(fields[4]),
		addr:  fields[5],
		srq:   uint32(fields[len(fields)-1]),
	}
	if parts := fields[6 : len(fields)-1]; len(parts) > 0 {
		var gid [16]byte
		for i, part := range parts {
			gid[i] = byte(part)
		}
		k.gid = netip.AddrFrom16(gid)
	}
	return k, nil
}

// encodeMTU gives the digit of ibv_mtu: 1 for 256 up to 5 for 4096.
func encodeMTU(mtu int) []byte {
	digit := byte('1')
	for size := 256; size < mtu; size *= 2 {
		digit++
	}
	return []byte{digit, 0}
}

func parseMTU(message []byte) (int, error) {
	if len(message) != 2 || message[0] < '1' || message[0] > '5' || message[1] != 0 {
		return 0, fmt.Errorf("it sent %+q where its MTU belongs", message)
	}
	return 256 << (message[0] - '1'), nil
}
