package gpu

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"stride/internal/host"
	"stride/internal/host/hosttest"
	"stride/internal/rdma"
	"stride/internal/spec"
)

func TestNICsShareOutTheirNearestGPUs(t *testing.T) {
	tree := hosttest.New(t)
	tree.InfiniBand("mlx5_0", "15b3:101b")
	tree.InfiniBand("mlx5_1", "15b3:101b")
	third := tree.InfiniBand("mlx5_2", "15b3:101b")
	tree.GPU(tree.Bridges("pci0000:80", "0000:80:01.0"), "0000:81:00.0", 1)
	tree.GPU(tree.Bridges("pci0000:00", "0000:00:10.0"), "0000:10:00.0", 0)
	tree.GPU(tree.Bridges("pci0000:00", "0000:00:11.0"), "0000:11:00.0", 0)
	tree.GPU(third.Bridge, "0000:03:01.0", 0)
	gpus := []Device{
		{Number: 0, Address: "0000:81:00.0"},
		{Number: 1, Address: "0000:10:00.0"},
		{Number: 2, Address: "0000:11:00.0"},
		{Number: 3, Address: "0000:03:01.0"},
	}
	for _, want := range []struct {
		nic     string
		number  int
		guessed bool
	}{{"mlx5_0", 1, false}, {"mlx5_1", 2, false}, {"mlx5_2", 3, false}, {"soft0", 0, true}} {
		got, guessed := nearest(tree.System(), tree.System().GPUs(), gpus, want.nic)
		if got.Number != want.number || guessed != want.guessed {
			t.Errorf("got GPU %d, guessed: %v, want %+v", got.Number, guessed, want)
		}
	}
}

func TestAPartitionIsAsNearAsItsGPU(t *testing.T) {
	system := hosttest.MI300X(t).System()
	partitions := []Device{{Number: 0, Address: "0000:03:00.0"}, {Number: 1, Address: "0000:13:00.5"}}
	if got, guessed := nearest(system, system.GPUs(), partitions, "bnxt_re1"); got.Number != 1 || guessed {
		t.Errorf("got GPU %d, guessed: %v", got.Number, guessed)
	}
}

func TestThePCITreeChoosesTheLibrary(t *testing.T) {
	on := func(id, address string) host.GPU {
		return host.GPU{Attachment: host.Attachment{PCI: &host.PCI{ID: id, Address: address}}}
	}
	nvidia := on("10de:2330", "0000:01:00.0")
	amd := on("1002:74a1", "0000:02:00.0")
	realLoad := cuda.load
	t.Cleanup(func() { cuda.load = realLoad })
	for _, c := range []struct {
		onBus   []host.GPU
		choice  string
		hasCUDA bool
		want    []*library
	}{
		{nil, "0", true, []*library{cuda, rocm}},
		{[]host.GPU{nvidia}, "0", false, []*library{cuda}},
		{[]host.GPU{amd}, "nearest", true, []*library{rocm}},
		{[]host.GPU{amd}, "cuda:0", true, []*library{cuda}},
		{[]host.GPU{nvidia, amd}, "0", true, []*library{cuda}},
		{[]host.GPU{nvidia, amd}, "0", false, []*library{cuda, rocm}},
		{[]host.GPU{nvidia, amd}, "rocm:0", true, []*library{rocm}},
		{[]host.GPU{nvidia, amd}, "02:00.3", true, []*library{rocm}},
	} {
		cuda.load = func() error { return map[bool]error{false: os.ErrNotExist}[c.hasCUDA] }
		choice, err := spec.ParseGPU(c.choice)
		if got := librariesFor(c.onBus, choice); err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%+v: got %d, starting with %s (%v)", c, len(got), got[0].name, err)
		}
	}
}

// exporter is a GPU that only exports, and notes how.
type exporter struct {
	context
	overPCIe bool
}

func (e *exporter) exportDMABuf(_, _ uint64, overPCIe bool) (int, uint64, error) {
	e.overPCIe = overPCIe
	fd, err := unix.MemfdCreate("gpu", 0)
	return fd, 0, err
}

// fussyNIC registers memory in some ways only.
type fussyNIC struct {
	rdma.Device
	rdma.Region
	info  rdma.Info
	takes []way
	// registered, if set, is called for each region.
	registered func()
	open       int
}

func (n *fussyNIC) Info() rdma.Info { return n.info }

func (n *fussyNIC) Close() error {
	n.open--
	return nil
}

func (n *fussyNIC) Register(buffer rdma.Memory, access rdma.Access) (rdma.Region, error) {
	m := buffer.(*memory)
	_, _, exported := m.DMABuf()
	asked := peerMemory
	switch direct := access&rdma.DataDirect != 0; {
	case exported && direct != m.context.(*exporter).overPCIe:
		return nil, errors.New("the mapping does not suit the way")
	case direct:
		asked = dataDirect
	case exported:
		asked = dmaBuf
	}
	switch {
	case !slices.Contains(n.takes, asked) && asked == peerMemory:
		return nil, rdma.ErrNoPeerMemory
	case !slices.Contains(n.takes, asked):
		return nil, fmt.Errorf("no %s", asked)
	case n.registered != nil:
		n.registered()
	}
	n.open++
	return n, nil
}

func memoryOn(s *hosttest.Server, l *library, gpu int, nic, via string) *memory {
	device := Device{Address: filepath.Base(s.GPUs[gpu].Path), library: l}
	m := &memory{
		Buffer: &Buffer{device: device, context: new(exporter), length: 1000},
		system: s.System(),
		nic:    nic,
		via:    via,
	}
	m.onBus, _ = host.GPUAt(s.System().GPUs(), device.Address)
	return m
}

func TestTheFirstWayThatWorksIsTaken(t *testing.T) {
	gb300 := hosttest.GB300(t)
	mi300x := hosttest.MI300X(t)
	all := []way{dataDirect, dmaBuf, peerMemory}
	for _, c := range []struct {
		library *library
		gpu     int
		via     string
		takes   []way
		// want is the way and the findings, or a part of the error.
		want string
	}{
		{cuda, 0, "", all, "Data Direct []"},
		{cuda, 0, "", all[1:], "dma-buf [gpu-no-data-direct]"},
		{cuda, 0, "", all[2:], "nvidia-peermem [gpu-no-data-direct gpu-peermem]"},
		{cuda, 1, "", all, "dma-buf [gpu-no-data-direct]"},
		{cuda, 1, spec.DataDirect, all, "Data Direct [gpu-no-data-direct]"},
		{cuda, 0, spec.DataDirect, all[1:], "is out of reach. Through Data Direct: no Data Direct"},
		{cuda, 0, spec.NoDataDirect, all, "dma-buf []"},
		{cuda, 0, spec.DMABuf, all, "dma-buf []"},
		{cuda, 0, spec.PeerMemory, all, "nvidia-peermem []"},
		{cuda, 0, spec.NVIDIAPeerMem, all, "nvidia-peermem []"},
		{cuda, 0, spec.NoDataDirect, nil, "Through dma-buf: no dma-buf. Through nvidia-peermem: its driver has no peer memory for this GPU; load nvidia-peermem"},
		{rocm, 0, "", all, "peer memory []"},
		{rocm, 0, "", all[:2], "dma-buf [gpu-dma-buf]"},
		{rocm, 0, spec.DMABuf, all, "dma-buf []"},
		{rocm, 2, "", all, "peer memory [gpu-far]"},
		{rocm, 0, spec.PeerMemory, all[:2], "no peer memory for this GPU; install AMD's"},
	} {
		m := memoryOn(mi300x, rocm, c.gpu, "bnxt_re0", c.via)
		if c.library == cuda {
			m = memoryOn(gb300, cuda, c.gpu, "mlx5_0", c.via)
		}
		_, err := m.RegisterWith(&fussyNIC{info: rdma.Info{Name: m.nic}, takes: c.takes}, rdma.LocalWrite)
		var ids []string
		for _, finding := range Findings(m, spec.Spec{}) {
			ids = append(ids, finding.ID)
		}
		got := fmt.Sprint(m.way, " ", ids)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s GPU %d via %q, with %v: got %q, want %q", c.library.name, c.gpu, c.via, c.takes, got, c.want)
		}
	}
}

func TestSomeNICsCannotServe(t *testing.T) {
	s := hosttest.GH200(t)
	for kind, want := range map[rdma.Kind]string{
		rdma.KernelSoftware: "mlx5_0 is a software device",
		rdma.Builtin:        "can only stage",
		rdma.Hardware:       "mlx5_0 shows no Data Direct function",
	} {
		nic := &fussyNIC{info: rdma.Info{Name: "mlx5_0", Kind: kind}, takes: []way{dataDirect, dmaBuf, peerMemory}}
		_, err := memoryOn(s, cuda, 0, "mlx5_0", spec.DataDirect).RegisterWith(nic, rdma.LocalWrite)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v lacks %q", kind, err, want)
		}
	}
}

func TestABufferThatAmdgpuMovesIsRefused(t *testing.T) {
	const before = 5 << 30
	s := hosttest.MI300X(t)
	for rise, moved := range map[int]bool{999: false, 1000: true} {
		use := func(bytes int) { s.GPUs[0].Write("mem_info_gtt_used", strconv.Itoa(bytes)) }
		use(before)
		nic := &fussyNIC{
			info:       rdma.Info{Name: "bnxt_re0"},
			takes:      []way{dmaBuf},
			registered: func() { use(before + rise) },
		}
		_, err := memoryOn(s, rocm, 0, "bnxt_re0", "").RegisterWith(nic, rdma.LocalWrite)
		if errors.Is(err, errMoved) != moved || (nic.open == 0) != moved {
			t.Errorf("a rise of %d bytes leaves %d regions: %v", rise, nic.open, err)
		}
	}
}
