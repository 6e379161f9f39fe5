package verbs

/*
#cgo CFLAGS: -O2 -g -std=gnu11 -Wall
#cgo LDFLAGS: -libverbs -ldl
#include <infiniband/verbs.h>
*/
import "C"

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sync/errgroup"

	"stride/internal/rdma"
)

// Opening a NIC waits on its firmware, and a host may have hundreds of virtual functions.
const devicesOpenedAtOnce = 16

// List returns every device that libibverbs has a provider for.
func (Provider) List() ([]rdma.Info, error) {
	handles, free, err := deviceList()
	if err != nil {
		return nil, err
	}
	defer free()
	infos := make([]rdma.Info, len(handles))
	links := hostLinks()
	var group errgroup.Group
	group.SetLimit(devicesOpenedAtOnce)
	for i, handle := range handles {
		group.Go(func() error {
			d, err := openContext(handle, links)
			if err != nil {
				infos[i] = rdma.Info{Name: deviceName(handle), Kind: rdma.Hardware, Problem: err.Error()}
				return nil //nolint:nilerr // one bad device must not hide the others
			}
			infos[i] = d.info
			return d.Close()
		})
	}
	return infos, group.Wait()
}

// Open opens the named device.
func (Provider) Open(name string) (rdma.Device, error) {
	handles, free, err := deviceList()
	if err != nil {
		return nil, err
	}
	defer free()
	var names []string
	for _, handle := range handles {
		if deviceName(handle) == name {
			d, err := openDevice(handle)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			return d, nil
		}
		names = append(names, deviceName(handle))
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("libibverbs finds no device, so none named %q; run stride doctor", name)
	}
	return nil, fmt.Errorf("libibverbs has no device named %q; it has %s", name, strings.Join(names, ", "))
}

func deviceList() (handles []*C.struct_ibv_device, free func(), err error) {
	var count C.int
	list, err := C.ibv_get_device_list(&count)
	switch {
	case list != nil:
		return unsafe.Slice(list, count), func() { C.ibv_free_device_list(list) }, nil
	case errors.Is(err, syscall.ENOSYS), errors.Is(err, syscall.ENOENT):
		return nil, func() {}, nil // the kernel has no RDMA support
	default:
		return nil, nil, fmt.Errorf("libibverbs cannot list the RDMA devices: %w; check that ib_uverbs is loaded",
			cause(err))
	}
}

func deviceName(handle *C.struct_ibv_device) string {
	return C.GoString(C.ibv_get_device_name(handle))
}
