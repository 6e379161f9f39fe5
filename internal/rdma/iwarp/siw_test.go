//go:build lab

package iwarp_test

import (
	"fmt"
	"net/netip"
	"testing"

	"stride/internal/rdma"
	"stride/internal/rdma/rdmatest"
	"stride/internal/rdma/verbs"
	"stride/test/lab"
)

// withSIW runs a test for each side dialling, with and without CRC. siw follows soft0's wish.
func withSIW(t *testing.T, test func(t *testing.T, dials, accepts rdmatest.Subject)) {
	for _, crc := range []bool{false, true} {
		ours := soft0(crc)
		ours.Addr = netip.MustParseAddr(lab.IWARP.IPv4(0))
		siw := rdmatest.Subject{Provider: verbs.Provider{}, Name: lab.IWARP.Device, Addr: ours.Addr}
		t.Run(fmt.Sprint("soft0-dials/crc=", crc), func(t *testing.T) { test(t, ours, siw) })
		t.Run(fmt.Sprint("siw-dials/crc=", crc), func(t *testing.T) { test(t, siw, ours) })
	}
}

func TestConformanceAgainstSIW(t *testing.T) { withSIW(t, rdmatest.RunBetween) }

func TestMixedTrafficAgainstSIW(t *testing.T) {
	withSIW(t, func(t *testing.T, dials, accepts rdmatest.Subject) {
		config := rdma.QueueConfig{SendDepth: 1000, ReceiveDepth: 300}
		p := rdmatest.Pair{A: rdmatest.Open(t, dials, config), B: rdmatest.Open(t, accepts, config)}
		p.Dial(p.B.Listen())
		mixedTraffic(t, p, 1)
	})
}

func TestTerminateFromSIWIsUnderstood(t *testing.T) {
	siw := rdmatest.Subject{Provider: verbs.Provider{}, Name: lab.IWARP.Device, Addr: netip.MustParseAddr(lab.IWARP.IPv4(0))}
	for op, want := range map[rdma.Op]string{rdma.Write: "data reaches outside its region", rdma.Send: "a Send found no receive posted"} {
		p := rdmatest.Pair{A: rdmatest.Open(t, soft0(false), rdma.QueueConfig{}), B: rdmatest.Open(t, siw, rdma.QueueConfig{})}
		p.Dial(p.B.Listen())
		bad := p.A.Request(op, p.B.Buffer, 0, 8)
		bad.RemoteAddr--
		p.A.Post(bad)
		p.Until("the failure", func() bool { return p.A.Err != nil })
		failsWith(t, p.A, map[rdma.Op]rdma.Status{rdma.Write: rdma.RemoteAccessError, rdma.Send: rdma.RNRRetryExceeded}[op], want)
	}
}
