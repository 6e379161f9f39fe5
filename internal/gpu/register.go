package gpu

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
)

// way is how a NIC reaches a GPU's memory, in the words that a result records.
type way string

const (
	dataDirect    way = result.DataDirect
	dmaBuf        way = "dma-buf"
	nvidiaPeerMem way = "nvidia-peermem"
	peerMemory    way = "peer memory"
	staged        way = "host memory, without GPUDirect"
)

// export is a buffer's place in a dma-buf.
type export struct {
	fd     int
	offset uint64
}

func (m *memory) DMABuf() (fd int, offset uint64, ok bool) {
	if m.exported == nil {
		return 0, 0, false
	}
	return m.exported.fd, m.exported.offset, true
}

// RegisterWith takes the first way that works.
func (m *memory) RegisterWith(nic rdma.Device, access rdma.Access) (rdma.Region, error) {
	info := nic.Info()
	switch {
	case info.Kind == rdma.KernelSoftware:
		return nil, fmt.Errorf("%s is a software device, which cannot reach GPU memory; "+
			"use a NIC, or -d soft0 to stage through host memory", m.nic)
	case info.Kind == rdma.Builtin && m.forced():
		return nil, spec.GPUVia.Errorf("%s can only stage through host memory", m.nic)
	case info.Kind == rdma.Builtin:
		m.way = staged
		return nic.Register(m, access)
	}
	m.attachment = m.system.AttachmentOf(info)
	if m.via == spec.DataDirect && info.DataDirect == "" && m.attachment.DataDirect == nil {
		return nil, fmt.Errorf("%s shows no Data Direct function; that needs a ConnectX-8 or later that is wired "+
			"for it, rdma-core 54 and Linux 6.12, and stride probe --detail shows which NICs have one", m.nic)
	}
	m.refusals = map[way]error{}
	failure := fmt.Errorf("%s is out of reach", m.device)
	for _, next := range m.ways() {
		m.way = next
		region, err := m.register(nic, access)
		if err == nil {
			return region, nil
		}
		m.refusals[m.way] = err
		failure = fmt.Errorf("%w. Through %s: %w", failure, m.way, err)
	}
	return nil, failure
}

// forced reports whether the user allows only one way.
func (m *memory) forced() bool { return m.via != "" && m.via != spec.NoDataDirect }

// ways lists those to try, in order.
func (m *memory) ways() []way {
	usual := m.device.library.ways
	switch m.via {
	case spec.DataDirect:
		return []way{dataDirect}
	case spec.DMABuf:
		return []way{dmaBuf}
	case spec.PeerMemory, spec.NVIDIAPeerMem:
		return slices.DeleteFunc(slices.Clone(usual), func(w way) bool { return w == dmaBuf })
	case spec.NoDataDirect:
		return usual
	}
	if m.attachment.DataDirectReaches(m.onBus) {
		return slices.Concat([]way{dataDirect}, usual)
	}
	return usual
}

func (m *memory) register(nic rdma.Device, access rdma.Access) (rdma.Region, error) {
	switch m.way {
	case dataDirect:
		return m.registerDMABuf(nic, access|rdma.DataDirect)
	case dmaBuf:
		return m.registerDMABuf(nic, access)
	default:
	}
	region, err := nic.Register(m, access)
	if errors.Is(err, rdma.ErrNoPeerMemory) {
		err = fmt.Errorf("%w; %s", err, m.device.library.peerAdvice)
	}
	return region, err
}

func (m *memory) registerDMABuf(nic rdma.Device, access rdma.Access) (rdma.Region, error) {
	fd, offset, err := m.context.exportDMABuf(m.Addr(), roundUp(m.length), m.way == dataDirect)
	if err != nil {
		return nil, err
	}
	m.exported = &export{fd, offset}
	// A region holds its own reference to the dma-buf.
	defer func() {
		_ = unix.Close(fd)
		m.exported = nil
	}()
	before := m.system.GPUHostBytes(m.onBus)
	region, err := nic.Register(m, access)
	if err != nil {
		return nil, err
	}
	if m.system.GPUHostBytes(m.onBus) >= before+m.length {
		return nil, errors.Join(errMoved, region.Close())
	}
	return region, nil
}

// errMoved is for what amdgpu does, without a word, where it cannot give a NIC its memory.
var errMoved = errors.New("amdgpu moved the buffer to host memory, so a test would not measure the GPU; " +
	"the kernel needs CONFIG_PCI_P2PDMA and CONFIG_DMABUF_MOVE_NOTIFY, and a NIC without on-demand paging " +
	"needs a recent amdgpu")

// distance is that of the way in use.
func (m *memory) distance() host.Distance {
	from := m.attachment
	if m.way != dataDirect {
		from.DataDirect = nil
	}
	return from.To(m.onBus.Attachment)
}
