package gpu

import (
	"fmt"
	"strconv"

	"stride/internal/engine"
	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
)

// memory is a buffer for a NIC.
type memory struct {
	*Buffer
	system host.System
	nic    string
	// onBus is the GPU in the PCI tree, or the zero value where the tree lacks it.
	onBus host.GPU
	// guessed is set where the nearest of several GPUs was asked for and cannot be told.
	guessed bool
	// via is the value of --gpu-via.
	via string

	// RegisterWith sets the rest. way is the one that worked, and refusals has those that did not.
	way        way
	refusals   map[way]error
	attachment host.Attachment
	// exported is set while a dma-buf is being registered.
	exported *export
}

// Allocator makes an end's buffers for a NIC: on the GPU that its choices name, or else in host
// memory as the resolved test asks.
func Allocator(system host.System, choices, test spec.Spec, nic string) engine.Allocator {
	if !Wanted(choices) {
		node, _ := system.Locality(nic)
		return engine.HostAllocator(test, node)
	}
	return func(bytes uint64) (rdma.Memory, error) {
		all := system.GPUs()
		allowed, err := candidates(all, choices)
		if err != nil {
			return nil, err
		}
		device, guessed := nearest(system, all, allowed, nic)
		buffer, err := device.Allocate(bytes)
		if err != nil {
			return nil, err
		}
		m := &memory{Buffer: buffer, system: system, nic: nic, guessed: guessed, via: spec.GPUVia.Of(choices)}
		m.onBus, _ = host.GPUAt(all, device.Address)
		return m, nil
	}
}

func (m *memory) String() string { return fmt.Sprintf("%s through %s", m.device, m.way) }

// Why says where a registered GPU buffer is and what chose its way. It is empty for host memory.
func Why(buffer rdma.Memory) string {
	m, onGPU := buffer.(*memory)
	if !onGPU {
		return ""
	}
	why := "the first way that worked"
	switch {
	case m.way == staged:
		why = m.nic + " cannot reach it"
	case m.via != "":
		why = "--gpu-via " + m.via
	case m.way == dataDirect:
		why = fmt.Sprintf("%s has its Data Direct function %s beside it", m.nic, m.attachment.DataDirect.Address)
	}
	return fmt.Sprintf("the GPU is at %s; %s", m.device.Address, why)
}

// Recorded reads back what Settings wrote. bytes is empty for an end in host memory.
func Recorded(settings []result.Setting, side string) (kind, bytes string) {
	for _, setting := range settings {
		switch setting.Name {
		case side + result.EndMemory:
			kind = setting.Value
		case side + result.GPUBytes:
			bytes = setting.Value
		}
	}
	return kind, bytes
}

// Settings records the GPU buffers of a client or a server.
func Settings(host, side, kind, why string, bytes uint64) []result.Setting {
	return []result.Setting{
		{Host: host, Name: side + result.EndMemory, Value: kind, Source: result.FromFlag, Why: why},
		{
			Host: host, Name: side + result.GPUBytes, Value: strconv.FormatUint(bytes, 10),
			Source: result.FromDefault, Why: "what the sizes and QPs need",
		},
	}
}
