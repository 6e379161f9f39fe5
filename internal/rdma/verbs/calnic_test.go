//go:build cgo

package verbs_test

import (
	"errors"
	"net/netip"
	"reflect"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"stride/internal/rdma"
	"stride/internal/rdma/conformance"
	"stride/internal/rdma/rdmatest"
	"stride/internal/rdma/verbs"
	"stride/test/calnic"
)

// test/calnic runs the suite through ibv_post_send.
func TestConformsThroughTheExtendedAPI(t *testing.T) {
	if calnic.Inside(t, "POSE=connectx7") {
		subject := calnicSubject(t)
		subject.PostAPI = rdma.PostExtended
		rdmatest.Run(t, subject)
	}
}

func TestQueuesWorkWhereHintsAreRefused(t *testing.T) {
	if !calnic.Inside(t, "POSE=e810") {
		return
	}
	for _, setting := range conformance.Settings(t, calnicSubject(t), calnicSubject(t)) {
		setting.Spread(t, rdma.QueueConfig{QPs: 2, ExtendedPost: true, LockFree: true, NoScatter: true})
	}
}

func TestEveryKnownFamilyHasWhatItClaims(t *testing.T) {
	for _, pose := range slices.DeleteFunc(calnic.Poses(), func(pose string) bool { return pose == "unknown" }) {
		t.Run(pose, func(t *testing.T) {
			if !calnic.Inside(t, "POSE="+pose) {
				return
			}
			device := open(t, "calnic0")
			for connection, ops := range device.Info().Ops {
				queue, err := device.NewQueue(
					rdma.QueueConfig{Connection: connection, Port: 1, QPs: 1, Ops: ops, ExtendedPost: true},
				)
				must(t, err)
				must(t, queue.Close())
			}
		})
	}
}

func TestUnknownFamilySaysWhatItLacks(t *testing.T) {
	if !calnic.Inside(t, "POSE=unknown") {
		return
	}
	device := open(t, "calnic0")
	for _, config := range []rdma.QueueConfig{{Connection: rdma.UC}, {Connection: rdma.SRD}, {Connection: rdma.RC, SharedReceive: true}} {
		config.Port = 1
		config.QPs = 1
		if _, err := device.NewQueue(config); !errors.Is(err, rdma.ErrUnsupported) {
			t.Errorf("%+v gives %v, want it unsupported", config, err)
		}
	}
	_, err := device.NewQueue(rdma.QueueConfig{Connection: rdma.RC, Port: 1, QPs: 8, SendDepth: 32})
	mustSay(t, err, "264 completions", "only 255", "--qps")
}

func TestInlineIsTheMostThatTheDeviceGrants(t *testing.T) {
	if !calnic.Inside(t, "MAX_INLINE=101") {
		return
	}
	for wanted, granted := range map[int]int{0: 0, 64: 64, 101: 101, 102: 101, 4096: 101} {
		end := conformance.Open(t, calnicSubject(t), rdma.QueueConfig{Inline: wanted, QPs: 2})
		if got := end.Queue.Inline(); got != granted {
			t.Errorf("asking for %d gives %d, want %d", wanted, got, granted)
		}
	}
}

func TestTablesKeepTheirIndexes(t *testing.T) {
	if !calnic.Inside(t, "GIDS=-,fe80::,v1/198.18.0.9,-,2001:db8::9", "PKEYS=0xffff,0,0x8001,0x8000") {
		return
	}
	port := open(t, "calnic0").Info().Ports[0]
	for i := range port.GIDs {
		port.GIDs[i].Netdev = ""
	}
	if want := []rdma.GID{
		{Index: 2, Addr: netip.MustParseAddr("::ffff:198.18.0.9"), Type: rdma.GIDRoCEv1},
		{Index: 4, Addr: netip.MustParseAddr("2001:db8::9"), Type: rdma.GIDRoCEv2},
	}; !reflect.DeepEqual(port.GIDs, want) {
		t.Errorf("the GIDs are %v, want %v", port.GIDs, want)
	}
	if want := []uint16{0xffff, 0, 0x8001}; !slices.Equal(port.PKeys, want) {
		t.Errorf("the P_Keys are %#x, want %#x", port.PKeys, want)
	}

	e := conformance.Open(t, calnicSubject(t), rdma.QueueConfig{})
	paths := pathsTo(e, e)
	paths[0].GIDIndex = 3
	mustSay(t, e.Queue.Connect(paths), "RTR", "GID index 3", "empty", "--gid-index")
}

func TestOneBadDeviceHidesNoOther(t *testing.T) {
	if !calnic.Inside(t, "DEVICES=2", "0_OPEN_ERRNO=13") {
		return
	}
	infos, err := verbs.Provider{}.List()
	must(t, err)
	if len(infos) != 2 || infos[0].Name != "calnic0" || infos[1].Problem != "" {
		t.Fatalf("List gives %+v", infos)
	}
	mustSay(t, errors.New(infos[0].Problem), "permission denied", "/dev/infiniband/")
}

func TestMemlockIsExplained(t *testing.T) {
	if !calnic.Inside(t, "MEMLOCK=65536") {
		return
	}
	memory, err := rdma.Allocate(1<<20, -1, rdma.SmallPages)
	must(t, err)
	_, err = open(t, "calnic0").Register(memory, rdma.LocalWrite|rdma.RelaxedOrdering)
	mustSay(t, err, "limit is 65536 bytes", "at least 1048576", "ulimit -l")
}

type dmaBuffer struct {
	rdma.Memory
	fd int
}

func (b dmaBuffer) DMABuf() (int, uint64, bool) { return b.fd, 0, true }

func TestDMABufIsRegisteredOrRefusedByName(t *testing.T) {
	if !calnic.Inside(t, "DEVICES=2", "1_DMABUF=0") {
		return
	}
	memory, err := rdma.Allocate(4096, -1, rdma.SmallPages)
	must(t, err)
	fd, err := unix.MemfdCreate("dma-buf", 0)
	must(t, err)
	must(t, unix.Ftruncate(fd, 4096))
	region, err := open(t, "calnic0").Register(dmaBuffer{memory, fd}, rdma.RemoteWrite)
	must(t, err)
	must(t, region.Close())
	_, err = open(t, "calnic1").Register(dmaBuffer{memory, fd}, rdma.RemoteWrite)
	if !errors.Is(err, rdma.ErrUnsupported) {
		t.Errorf("a device without dma-buf gives %v", err)
	}
}

func TestFirstErrorIsKept(t *testing.T) {
	if !calnic.Inside(t, "ERROR_AT=2", "ERROR=12") {
		return
	}
	p := conformance.Pair{
		A: conformance.Open(t, calnicSubject(t), rdma.QueueConfig{}),
		B: conformance.Open(t, calnicSubject(t), rdma.QueueConfig{}),
	}
	p.Connect()
	p.A.Post(slices.Repeat([]rdma.Request{p.A.Request(rdma.Receive, p.A.Buffer, 0, 8)}, 20)...)
	p.A.Post(slices.Repeat([]rdma.Request{p.A.Request(rdma.Write, p.B.Buffer, 0, 8)}, 20)...)
	p.Until("the failure", func() bool { return p.A.Err != nil })
	_, again := p.A.Queue.Poll(make([]rdma.Completion, 1))
	mustSay(t, again, "RETRY_EXC_ERR")
	if p.A.Failure().Status != rdma.RetryExceeded || len(p.A.Sent) != 1 {
		t.Errorf("%d requests completed before %v", len(p.A.Sent), p.A.Err)
	}
}

func TestPortGoingDownIsAFault(t *testing.T) {
	if !calnic.Inside(t, "DOWN_AT=1") {
		return
	}
	e := conformance.Open(t, calnicSubject(t), rdma.QueueConfig{})
	must(t, e.Queue.Connect(pathsTo(e, e)))
	e.Post(e.Request(rdma.Write, e.Buffer, 0, 8))
	e.Poll()
	select {
	case fault := <-e.Device.Faults():
		mustSay(t, fault, "calnic0 port 1", "PORT_ERR")
	case <-time.After(time.Minute):
		t.Fatal("no fault came")
	}
}

func TestDatagramAddressing(t *testing.T) {
	if calnic.Inside(t) {
		checkDestinations(t, calnicSubject(t))
		checkMulticast(t, calnicSubject(t), "239.1.1.1")
	}
}
