package verbs

// #include "optional.h"
import "C"

import (
	"errors"
	"fmt"
	"path/filepath"
	"syscall"

	"stride/internal/rdma"
)

// dataDirect is the PCI address of the NIC's Data Direct function, or empty.
func (d *device) dataDirect() string {
	var path [512]C.char
	if C.stride_query_data_direct(d.context, &path[0], C.size_t(len(path)-1)) != 0 {
		return ""
	}
	return filepath.Base(C.GoString(&path[0]))
}

func (d *device) registerDataDirect(memory rdma.Memory, fd int, offset uint64, flags C.uint) (rdma.Region, error) {
	mr, err := C.stride_register_data_direct(d.pd, C.int(fd), C.uint64_t(offset),
		C.uint64_t(memory.Addr()), C.uint64_t(memory.Len()), flags)
	if mr != nil {
		return newRegion(mr, 0), nil
	}
	err = cause(err)
	advice := "check its IOMMU group and ACS with rdma_topo check; " + askKernel
	switch {
	case errors.Is(err, syscall.ENOSYS):
		err = rdma.ErrUnsupported
		advice = "Data Direct needs rdma-core 54 or later"
	case isAny(err, syscall.EOPNOTSUPP, syscall.EPROTONOSUPPORT):
		err = rdma.ErrUnsupported
		advice = "Data Direct needs Linux 6.12 or later, and must be on in the NIC's firmware"
	}
	return nil, fmt.Errorf("%s cannot register %d bytes for Data Direct: %w; %s",
		d.info.Name, memory.Len(), err, advice)
}
