//go:build cgo

package calnic_test

import (
	"net/netip"
	"testing"

	"stride/internal/rdma/conformance"
	"stride/internal/rdma/rdmatest"
	"stride/internal/rdma/verbs"
	"stride/test/calnic"
)

// ipv4Index is where a RoCE port's default table has its RoCE v2 IPv4 GID.
const ipv4Index = 3

func subject(gidIndex int, address string) conformance.Subject {
	addr, _ := netip.ParseAddr(address) // "" means none
	return conformance.Subject{Provider: verbs.Provider{}, Name: "calnic0", GIDIndex: gidIndex, Addr: addr}
}

// The kernel's rxe and siw pass the same suite, so it holds calnic and the verbs device to each other.
func TestConformance(t *testing.T) {
	for pose, subject := range map[string]conformance.Subject{
		"connectx6": subject(ipv4Index, "198.18.0.1"),
		"connectx3": subject(0, ""),
		"chelsio":   subject(0, "127.0.0.1"),
		"efa":       subject(0, ""),
	} {
		t.Run(pose, func(t *testing.T) {
			if calnic.Inside(t, "POSE="+pose) {
				rdmatest.Run(t, subject)
			}
		})
	}
}
