package iwarp_test

import (
	"net"
	"net/netip"
	"testing"

	"stride/internal/rdma/conformance"
	"stride/internal/rdma/iwarp"
	"stride/internal/rdma/rdmatest"
)

func soft0(crc bool) conformance.Subject {
	return conformance.Subject{
		Provider: iwarp.Provider{},
		Name:     iwarp.Name,
		Addr:     netip.MustParseAddr("127.0.0.1"),
		CRC:      crc,
	}
}

func TestConformance(t *testing.T) { rdmatest.Run(t, soft0(false)) }

func TestConformanceWithCRC(t *testing.T) { rdmatest.RunBetween(t, soft0(false), soft0(true)) }

func TestConformanceOverIPv6(t *testing.T) {
	probe, err := new(net.ListenConfig).Listen(t.Context(), "tcp6", "[::1]:0")
	if err != nil {
		t.Skipf("this machine has no IPv6 loopback: %v", err)
	}
	_ = probe.Close()
	subject := soft0(false)
	subject.Addr = netip.IPv6Loopback()
	rdmatest.Run(t, subject)
}
