//go:build lab && cgo

package verbs_test

import (
	"context"
	"errors"
	"net/netip"
	"os/exec"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"stride/internal/rdma"
	"stride/internal/rdma/conformance"
	"stride/internal/rdma/rdmatest"
	"stride/internal/rdma/verbs"
	"stride/test/lab"
)

func subjectOn(t *testing.T, network lab.Network, address string) conformance.Subject {
	t.Helper()
	subject := conformance.Subject{
		Provider: verbs.Provider{},
		Name:     network.Device,
		Addr:     netip.MustParseAddr(address),
	}
	for _, gid := range open(t, network.Device).Info().Ports[0].GIDs {
		if gid.Addr.Unmap() == subject.Addr {
			subject.GIDIndex = gid.Index
		}
	}
	return subject
}

func rxe(t *testing.T) conformance.Subject { return subjectOn(t, lab.RoCE, lab.RoCE.IPv4(0)) }
func siw(t *testing.T) conformance.Subject { return subjectOn(t, lab.IWARP, lab.IWARP.IPv4(0)) }

func TestRXEConforms(t *testing.T) { rdmatest.Run(t, rxe(t)) }
func TestSIWConforms(t *testing.T) { rdmatest.Run(t, siw(t)) }

func TestKernelDevicesAreDescribed(t *testing.T) {
	for network, protocol := range map[lab.Network]rdma.Protocol{lab.RoCE: rdma.RoCE, lab.IWARP: rdma.IWARP} {
		device := open(t, network.Device)
		info := device.Info()
		port := info.Ports[0]
		if info.Kind != rdma.KernelSoftware || port.Protocol != protocol || port.GIDs[0].Netdev != network.Link ||
			info.Supports(rdma.RC, rdma.WriteImmediate) != (protocol == rdma.RoCE) {
			t.Errorf("%s is described as %+v", network.Device, info)
		}
		if old := verbs.GIDsOneByOne(device, 16); protocol == rdma.RoCE && !reflect.DeepEqual(old, port.GIDs) {
			t.Errorf("with an old rdma-core the GIDs are %v, and otherwise %v", old, port.GIDs)
		}
	}
}

func TestNativeLoopsOnRXE(t *testing.T) {
	for _, test := range []string{
		"write bw qps=2", "write bw post-api=ibv_wr", "send bw post-api=ibv_wr", "send bw srq qps=2", "read bw post-api=ibv_wr",
		"atomic bw post-api=ibv_wr", "write lat", "write lat immediate post-api=ibv_wr", "read lat",
		"send lat immediate connection=UD post-api=ibv_wr",
	} {
		t.Run(test, func(t *testing.T) { connectLinks(t, rxe(t), test, [2]bool{}).run(t, 70) })
	}
}

func TestDatagramAddressingOnRXE(t *testing.T) { checkDestinations(t, rxe(t)) }

func TestMulticastOnRXE(t *testing.T) {
	t.Run("v4", func(t *testing.T) { checkMulticast(t, rxe(t), "239.1.1.1") })
	t.Run("v6", func(t *testing.T) { checkMulticast(t, subjectOn(t, lab.RoCE, lab.RoCE.IPv6(0)), "ff0e::1:1") })
}

func TestConnectionManagerOverIPv6(t *testing.T) {
	for _, network := range []lab.Network{lab.RoCE, lab.IWARP} {
		subject := subjectOn(t, network, network.IPv6(0))
		p := conformance.Pair{
			A: conformance.Open(t, subject, rdma.QueueConfig{}),
			B: conformance.Open(t, subject, rdma.QueueConfig{}),
		}
		p.Dial(p.B.Listen())
		p.A.Post(p.A.Request(rdma.Read, p.B.Buffer, 0, 8))
		p.Await(1, 0)
	}
}

func TestConnectionManagerExplainsItself(t *testing.T) {
	for _, c := range []struct{ own, other conformance.Subject }{{rxe(t), siw(t)}, {siw(t), rxe(t)}} {
		e := conformance.Open(t, c.own, rdma.QueueConfig{})
		_, err := e.Device.Listen(netip.AddrPortFrom(netip.MustParseAddr(lab.Management.IPv4(0)), 0))
		mustSay(t, err, "is not an address of "+c.own.Name, c.own.Addr.String())
		_, err = e.Device.Listen(netip.AddrPortFrom(c.other.Addr, 0))
		mustSay(t, err, "is an address of "+c.other.Name)

		listener := e.Listen()
		_, err = e.Device.Listen(listener.Addr())
		mustSay(t, err, "already in use", "--data-port")
		must(t, listener.Close())

		err = e.Queue.Dial(t.Context(), netip.Addr{}, e.Targets(netip.AddrPortFrom(c.other.Addr, 1)), conformance.Nonce,
			e.Paths())
		mustSay(t, err, "is reached through "+c.other.Name)
		err = e.Queue.Dial(t.Context(), c.own.Addr, e.Targets(listener.Addr()), conformance.Nonce, e.Paths())
		if !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("dialling a closed port on %s gives %v", c.own.Name, err)
		}
	}
}

func ip(t *testing.T, arguments string) {
	t.Helper()
	if output, err := exec.Command("ip", strings.Fields(arguments)...).CombinedOutput(); err != nil {
		t.Fatalf("ip %s: %v\n%s", arguments, err, output)
	}
}

// The guest's links lead nowhere, so a neighbour that is entered by hand never answers.
func TestDialHonoursItsContext(t *testing.T) {
	for _, network := range []lab.Network{lab.RoCE, lab.IWARP} {
		silent := network.IPv4(7)
		ip(t, "neighbour replace "+silent+" lladdr 02:00:00:00:00:07 dev "+network.Link)
		e := conformance.Open(t, subjectOn(t, network, network.IPv4(0)), rdma.QueueConfig{})
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		err := e.Queue.Dial(ctx, netip.Addr{}, e.Targets(netip.AddrPortFrom(netip.MustParseAddr(silent), 9)),
			conformance.Nonce, e.Paths())
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("dialling a silent peer on %s gives %v", network.Device, err)
		}
		e.CloseQueue()
	}
}

func TestUnreachableGIDIsExplained(t *testing.T) {
	e := conformance.Open(t, rxe(t), rdma.QueueConfig{})
	paths := pathsTo(e, e)
	paths[0].RemoteGID = netip.MustParseAddr(lab.RoCE.IPv6(0))
	mustSay(t, e.Queue.Connect(paths), "RTR from GID index", "one GID is IPv4 and the other IPv6")
}
