//go:build lab && cgo

package verbs_test

import (
	"net/netip"
	"testing"

	"stride/internal/rdma"
	"stride/internal/rdma/rdmatest"
	"stride/internal/rdma/verbs"
	"stride/test/lab"
)

func subjectOn(t *testing.T, network lab.Network, address string) rdmatest.Subject {
	t.Helper()
	subject := rdmatest.Subject{Provider: verbs.Provider{}, Name: network.Device, Addr: netip.MustParseAddr(address)}
	for _, gid := range infoOf(t, network.Device).Ports[0].GIDs {
		if gid.Addr.Unmap() == subject.Addr {
			subject.GIDIndex = gid.Index
		}
	}
	return subject
}

func infoOf(t *testing.T, name string) rdma.Info {
	t.Helper()
	device, err := verbs.Provider{}.Open(name)
	if err != nil {
		t.Fatal(err)
	}
	defer device.Close()
	return device.Info()
}

func rxe(t *testing.T) rdmatest.Subject { return subjectOn(t, lab.RoCE, lab.RoCE.IPv4(0)) }
func siw(t *testing.T) rdmatest.Subject { return subjectOn(t, lab.IWARP, lab.IWARP.IPv4(0)) }

func TestRXEConforms(t *testing.T) { rdmatest.Run(t, rxe(t)) }
func TestSIWConforms(t *testing.T) { rdmatest.Run(t, siw(t)) }
