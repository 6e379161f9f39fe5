package perftest

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
)

const (
	shortKeys = "0d06:0001:00092f:3ff1bc:00080329:00007fc97ff50000:00000000\x00"
	longKeys  = "0000:0010:000170:7c29bf:00080228:00007f19adcbf000:00:00:00:00:00:00:00:00:00:00:ff:ff:c0:00:02:01:00000000:\x00"
	greeting  = "6.29\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00" + "\x00\x01\x00\x00" + "\x00\x00\x00\x80" + "3\x00"
)

func TestKeysHavePerftestsTwoForms(t *testing.T) {
	for text, want := range map[string]keys{
		shortKeys: {lid: 0xd06, reads: 1, qpn: 0x92f, psn: 0x3ff1bc, key: 0x80329, addr: 0x7fc97ff50000},
		longKeys:  {reads: 16, qpn: 0x170, psn: 0x7c29bf, key: 0x80228, addr: 0x7f19adcbf000, gid: netip.MustParseAddr("::ffff:192.0.2.1")},
	} {
		if got, err := parseKeys([]byte(text)); err != nil || got != want || string(want.encode()) != text {
			t.Errorf("%q reads as %+v (%v), and is written as %q", text, got, err, want.encode())
		}
	}
}

// converse plays a server against a client that sends the script, and then hangs up or falls silent.
func converse(script []byte, hangUp bool) (page uint64, mtu int, err error) {
	ours, theirs := net.Pipe()
	defer func() { _ = ours.Close() }()
	go func() { _, _ = io.Copy(io.Discard, theirs) }()
	go func() {
		_, _ = io.Copy(theirs, bytes.NewReader(script))
		if hangUp {
			_ = theirs.Close()
		}
	}()
	x := newExchange(ours, false)
	page, mtu = x.greet(4096)
	x.swapKeys(keys{})
	x.swapReport(report{})
	return page, mtu, x.err
}

var wholeExchange = []byte(greeting + shortKeys + strings.Repeat("\x00", 40))

func TestEveryTruncatedExchangeEndsInAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if page, mtu, err := converse(wholeExchange, false); page != 65536 || mtu != 1024 || err != nil {
			t.Errorf("the whole exchange gave page %d, MTU %d, %v", page, mtu, err)
		}
		for length := range wholeExchange {
			for hangUp, want := range map[bool]string{true: "exchanging ", false: "said nothing"} {
				_, _, err := converse(wholeExchange[:length], hangUp)
				if err == nil || !strings.Contains(err.Error(), want) {
					t.Fatalf("after %d bytes: got %v, want %q", length, err, want)
				}
			}
		}
	})
}

func TestAFailureOfTheTrafficSaysWhetherThePeerHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stall := errors.New("no traffic")
		for ended, want := range map[bool]string{true: "the peer at pipe has ended", false: "with pipe: no traffic"} {
			ours, theirs := net.Pipe()
			go func() {
				// Its part of the next barrier may come first.
				_, _ = io.WriteString(theirs, shortKeys)
				if ended {
					_ = theirs.Close()
				}
			}()
			err := newExchange(ours, false).explain(stall)
			if !errors.Is(err, stall) || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	})
}

func TestStrangersAreNamed(t *testing.T) {
	for opening, want := range map[string]string{
		"STRIDE\x00\x01": "stride's own protocol", "MPA ID Req Frame": "with -R", "GET / HTTP/1.1\r\n": "not perftest",
		"5.60": "too old", "6.28": "26.01.5",
	} {
		script := append([]byte(opening), make([]byte, 16)...)
		if _, _, err := converse(script, false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", opening, err, want)
		}
	}
}

func FuzzExchange(f *testing.F) {
	f.Add(wholeExchange)
	f.Add([]byte(greeting + longKeys))
	f.Fuzz(func(t *testing.T, script []byte) {
		synctest.Test(t, func(t *testing.T) {
			page, mtu, err := converse(script, false)
			if err == nil && (page > 1<<20 || mtu < 256 || mtu > 4096 || len(script) < len(wholeExchange)) {
				t.Errorf("accepted page %d and MTU %d from %q", page, mtu, script)
			}
		})
		if k, err := parseKeys(script[min(len(script), len(greeting)):]); err == nil {
			if again, err := parseKeys(k.encode()); err != nil || again != k {
				t.Errorf("%+v reads back as %+v (%v)", k, again, err)
			}
		}
	})
}
