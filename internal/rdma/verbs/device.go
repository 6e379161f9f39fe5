package verbs

// #include "optional.h"
import "C"

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"

	"stride/internal/rdma"
)

type device struct {
	context *C.struct_ibv_context
	pd      *C.struct_ibv_pd
	info    rdma.Info
	efa     C.struct_stride_efa
	faults  *faultWatcher

	// proofs holds why the direct path failed on a port, or nil where it has passed.
	proofs  map[proofKey]error
	proving sync.Mutex

	queuesMade atomic.Uint32
	// lingering counts the queues that are closing in the background: see queue.Close.
	lingering   sync.WaitGroup
	hasLingered atomic.Bool
}

// openContext opens a device far enough to describe it.
func openContext(handle *C.struct_ibv_device, links linkFinder) (*device, error) {
	context, err := C.ibv_open_device(handle)
	if context == nil {
		advice := memlockAdvice(err, 0)
		if advice == "" || !errors.Is(err, syscall.ENOMEM) {
			advice = fmt.Sprintf("check that /dev/infiniband/%s exists and that this user may read and write it "+
				"(a container must be given it)", C.GoString(&handle.dev_name[0]))
		}
		return nil, fmt.Errorf("cannot open the device: %w; %s", cause(err), advice)
	}
	d := &device{context: context}
	if err := d.describe(links); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func openDevice(handle *C.struct_ibv_device) (*device, error) {
	d, err := openContext(handle, hostLinks())
	if err != nil {
		return nil, err
	}
	d.pd, err = C.ibv_alloc_pd(d.context)
	if d.pd == nil {
		err = fmt.Errorf("cannot allocate a protection domain: %w; %s", cause(err), askKernel)
		return nil, errors.Join(err, d.Close())
	}
	d.faults, err = watchFaults(d.context, d.info.Name)
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *device) Info() rdma.Info { return d.info }

func (d *device) Faults() <-chan *rdma.AsyncError { return d.faults.found }

func (d *device) iWARP() bool { return d.context.device.transport_type == C.IBV_TRANSPORT_IWARP }

func (d *device) Close() error {
	if d.hasLingered.Load() {
		go func() {
			d.lingering.Wait()
			_ = d.release() // nobody is left to tell
		}()
		return nil
	}
	return d.release()
}

func (d *device) release() error {
	if d.context == nil {
		return nil
	}
	if d.faults != nil {
		d.faults.stop()
	}
	var err error
	if d.pd != nil {
		err = status(C.ibv_dealloc_pd(d.pd))
		if err != nil {
			err = fmt.Errorf("%s was closed before its queues and regions: %w", d.info.Name, err)
		}
	}
	C.ibv_close_device(d.context)
	d.context = nil
	d.pd = nil
	return err
}
