package verbs

// #include "optional.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"

	"stride/internal/rdma"
)

// lockedBytes is what this process has registered, since the locked-memory limit spans its devices.
var lockedBytes atomic.Uint64

type region struct {
	mr                  *C.struct_ibv_mr
	localKey, remoteKey uint32
	locked              uint64
}

func (d *device) Register(memory rdma.Memory, access rdma.Access) (rdma.Region, error) {
	flags := d.accessFlags(access)
	if access&rdma.OnDemand != 0 {
		if len(d.info.Paging) == 0 {
			return nil, fmt.Errorf("on-demand paging is %w (%s)", rdma.ErrUnsupported, d.info.Name)
		}
		flags |= C.IBV_ACCESS_ON_DEMAND
	}
	dataDirect := access&rdma.DataDirect != 0
	if access&rdma.RelaxedOrdering != 0 {
		if r, err := d.register(memory, flags|C.STRIDE_ACCESS_RELAXED_ORDERING, dataDirect); err == nil {
			return r, nil
		}
	}
	return d.register(memory, flags, dataDirect)
}

// accessFlags leaves out the rights that no request could use, because EFA refuses them.
func (d *device) accessFlags(access rdma.Access) C.uint {
	offers := func(op rdma.Op) bool { return d.info.Supports(rdma.RC, op) || d.info.Supports(rdma.SRD, op) }
	var flags C.uint
	if access&(rdma.LocalWrite|rdma.RemoteWrite|rdma.RemoteAtomic) != 0 {
		flags |= C.IBV_ACCESS_LOCAL_WRITE
	}
	if access&rdma.RemoteWrite != 0 && offers(rdma.Write) {
		flags |= C.IBV_ACCESS_REMOTE_WRITE
	}
	if access&rdma.RemoteRead != 0 && offers(rdma.Read) {
		flags |= C.IBV_ACCESS_REMOTE_READ
	}
	if access&rdma.RemoteAtomic != 0 && offers(rdma.FetchAdd) {
		flags |= C.IBV_ACCESS_REMOTE_ATOMIC
	}
	return flags
}

func (d *device) register(memory rdma.Memory, flags C.uint, dataDirect bool) (rdma.Region, error) {
	addr := C.uint64_t(memory.Addr())
	length := C.uint64_t(memory.Len())
	if buffer, ok := memory.(rdma.DMABuffer); ok {
		if fd, offset, ok := buffer.DMABuf(); ok {
			if dataDirect {
				return d.registerDataDirect(memory, fd, offset, flags)
			}
			mr, err := C.stride_register_dmabuf(d.pd, C.int(fd), C.uint64_t(offset), addr, length, flags)
			if mr == nil {
				return nil, d.dmaBufError(memory, cause(err))
			}
			return newRegion(mr, 0), nil
		}
	}
	mr, err := C.stride_register(d.pd, addr, length, flags)
	if mr == nil {
		return nil, d.registerError(memory, cause(err))
	}
	if flags&C.IBV_ACCESS_ON_DEMAND != 0 {
		return newRegion(mr, 0), nil
	}
	return newRegion(mr, memory.Len()), nil
}

func (d *device) dmaBufError(memory rdma.Memory, err error) error {
	advice := askKernel
	switch {
	case errors.Is(err, syscall.ENOSYS):
		err = rdma.ErrUnsupported
		advice = "dma-buf needs rdma-core 34 or later"
	case isAny(err, syscall.EOPNOTSUPP, syscall.EPROTONOSUPPORT):
		err = rdma.ErrUnsupported
		advice = "dma-buf needs Linux 5.12 or later and a driver that has it"
	}
	return fmt.Errorf("%s cannot register a dma-buf of %d bytes: %w; %s", d.info.Name, memory.Len(), err, advice)
}

func (d *device) registerError(memory rdma.Memory, err error) error {
	advice := cmp.Or(memlockAdvice(err, lockedBytes.Load()+memory.Len()), askKernel)
	switch limit := d.info.Limits.RegionBytes; {
	case limit != 0 && memory.Len() > limit:
		advice = fmt.Sprintf("its largest region is %d bytes; try a smaller --size, fewer --qps or more regions", limit)
	case memory.Bytes() == nil && isAny(err, syscall.EFAULT, syscall.EINVAL):
		return fmt.Errorf("%s cannot register %d bytes (%w): %w", d.info.Name, memory.Len(), err, rdma.ErrNoPeerMemory)
	}
	return fmt.Errorf("%s cannot register %d bytes: %w; %s", d.info.Name, memory.Len(), err, advice)
}

func newRegion(mr *C.struct_ibv_mr, locked uint64) *region {
	lockedBytes.Add(locked)
	return &region{mr: mr, localKey: uint32(mr.lkey), remoteKey: uint32(mr.rkey), locked: locked}
}

func (r *region) LocalKey() uint32  { return r.localKey }
func (r *region) RemoteKey() uint32 { return r.remoteKey }

func (r *region) Close() error {
	if r.mr == nil {
		return nil
	}
	if err := status(C.ibv_dereg_mr(r.mr)); err != nil {
		return fmt.Errorf("cannot deregister memory: %w", err)
	}
	r.mr = nil
	lockedBytes.Add(-r.locked)
	return nil
}
