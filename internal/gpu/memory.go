package gpu

import (
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"

	"stride/internal/engine"
	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
)

const staged = "host memory, without GPUDirect"

// memory is a buffer for a NIC.
type memory struct {
	*Buffer
	nic      string
	distance host.Distance
	// guessed is set where the nearest of several GPUs was asked for and cannot be told.
	guessed bool
	// only is the one way to try, or empty. way is the one that worked.
	only, way string
	// noDMABuf says why the first way failed.
	noDMABuf error
	// dmaBuf is a descriptor, or -1.
	dmaBuf int
}

// Allocator makes an end's buffers for a NIC: on the GPU that its choices name, or else in host
// memory as the resolved test asks.
func Allocator(system host.System, choices, test spec.Spec, nic string) engine.Allocator {
	if !Wanted(choices) {
		node, _ := system.Locality(nic)
		return engine.HostAllocator(test, node)
	}
	return func(bytes uint64) (rdma.Memory, error) {
		candidates, err := Candidates(choices)
		if err != nil {
			return nil, err
		}
		device, pair := nearest(system, candidates, nic)
		buffer, err := device.Allocate(bytes)
		if err != nil {
			return nil, err
		}
		return &memory{
			Buffer: buffer, nic: nic, distance: pair.Distance, guessed: len(candidates) > 1 && pair.Guessed,
			only: spec.GPUVia.Of(choices), dmaBuf: -1,
		}, nil
	}
}

func (m *memory) String() string { return fmt.Sprintf("%s through %s", m.device, m.way) }

func (m *memory) DMABuf() (fd int, offset uint64, ok bool) { return m.dmaBuf, 0, m.dmaBuf >= 0 }

// RegisterWith tries dma-buf, and then the plain address, which nvidia-peermem makes work.
func (m *memory) RegisterWith(nic rdma.Device, access rdma.Access) (region rdma.Region, err error) {
	switch kind := nic.Info().Kind; {
	case kind == rdma.KernelSoftware:
		return nil, fmt.Errorf("%s is a software device, which cannot reach GPU memory; "+
			"use a NIC, or -d soft0 to stage through host memory", m.nic)
	case kind == rdma.Builtin && m.only != "":
		return nil, spec.GPUVia.Errorf("%s can only stage through host memory", m.nic)
	case kind == rdma.Builtin:
		m.way = staged
		return nic.Register(m, access)
	}
	if m.only != spec.PeerMem {
		m.way = spec.DMABuf
		region, m.noDMABuf = m.registerDMABuf(nic, access)
		if m.noDMABuf == nil || m.only == spec.DMABuf {
			return region, m.noDMABuf
		}
	}
	m.way = spec.PeerMem
	region, err = nic.Register(m, access)
	if err != nil && m.noDMABuf != nil {
		err = fmt.Errorf("%s is out of reach. Through dma-buf: %w. Through nvidia-peermem: %w",
			m.device, m.noDMABuf, err)
	}
	return region, err
}

func (m *memory) registerDMABuf(nic rdma.Device, access rdma.Access) (rdma.Region, error) {
	if !m.device.dmaBuf {
		return nil, errors.New("the GPU's driver offers no dma-buf, which needs CUDA 11.7, " +
			"the open kernel modules and a data-centre GPU")
	}
	fd, err := m.context.exportDMABuf(m.Addr(), roundUp(m.length))
	if err != nil {
		return nil, err
	}
	m.dmaBuf = fd
	// A region holds its own reference to the dma-buf.
	defer func() {
		_ = unix.Close(fd)
		m.dmaBuf = -1
	}()
	return nic.Register(m, access)
}

const kindSetting = "_memory"

// Recorded reads back what Settings wrote. bytes is empty for an end in host memory.
func Recorded(settings []result.Setting, side string) (kind, bytes string) {
	for _, setting := range settings {
		switch setting.Name {
		case side + kindSetting:
			kind = setting.Value
		case side + result.GPUBytes:
			bytes = setting.Value
		}
	}
	return kind, bytes
}

// Settings records the GPU buffers of a client or a server.
func Settings(host, side, kind string, bytes uint64) []result.Setting {
	return []result.Setting{
		{Host: host, Name: side + kindSetting, Value: kind, Source: result.FromFlag},
		{
			Host: host, Name: side + result.GPUBytes, Value: strconv.FormatUint(bytes, 10),
			Source: result.FromDefault, Why: "what the sizes and QPs need",
		},
	}
}

// Findings says what a reader should know of the buffer that an end with these choices registered.
func Findings(buffer rdma.Memory, choices spec.Spec) []result.Finding {
	m, onGPU := buffer.(*memory)
	switch {
	case !onGPU && spec.GPUVia.In(choices):
		// It is no error, since a server's next client may ask for a GPU.
		return []result.Finding{{
			ID: "option-ignored", Severity: result.Warning, Fix: "give --gpu at this end, or leave out --gpu-via",
			Message: "--gpu-via has no effect on an end whose buffers are in host memory",
		}}
	case !onGPU:
		return nil
	}
	var findings []result.Finding
	add := func(id string, severity result.Severity, fix, format string, args ...any) {
		findings = append(findings, result.Finding{
			ID: id, Severity: severity, Device: m.nic, Message: fmt.Sprintf(format, args...), Fix: fix,
		})
	}
	switch {
	case m.way == staged:
		add("gpu-staged", result.Warning, "",
			"the buffers on %s are copied through host memory; this is not GPUDirect", m.device)
	case m.distance.Far():
		add("gpu-far", result.Warning, "use --gpu nearest, or another NIC; stride probe shows every pair",
			"traffic to %s crosses %s (%s)", m.device, m.distance.Meaning(), m.distance)
	case m.guessed:
		add("gpu-guessed", result.Info, "name one with --gpu N",
			"the PCI tree does not show which GPU is nearest, so %s is used", m.device)
	}
	if m.noDMABuf != nil {
		add("gpu-peermem", result.Info, "", "%s is registered through nvidia-peermem, because %v", m.device, m.noDMABuf)
	}
	return findings
}
