package engine

import (
	"golang.org/x/sys/unix"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/spec"
)

// Allocator makes a zeroed buffer.
type Allocator func(bytes uint64) (rdma.Memory, error)

// HostAllocator allocates host memory on a NUMA node, or on any if it is negative. Unless the spec
// says otherwise, buffers large enough to fill a huge page get them.
func HostAllocator(s spec.Spec, node int) Allocator {
	return func(bytes uint64) (rdma.Memory, error) {
		if spec.WorkingSet.In(s) {
			if err := checkAvailable(bytes); err != nil {
				return nil, err
			}
		}
		pages := rdma.SmallPages
		hugeByDefault := !spec.HugePages.In(s) && bytes >= rdma.HugePageBytes
		if hugeByDefault || spec.HugePages.Of(s) {
			pages = rdma.ReservedHugePages
		}
		memory, err := rdma.Allocate(bytes, node, pages)
		if err != nil {
			return nil, err
		}
		return memory, nil
	}
}

// PhysicalMemory is the host's, in bytes.
func PhysicalMemory() float64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // cannot fail with a valid pointer
	return float64(info.Totalram) * float64(info.Unit)
}

// checkAvailable refuses memory that the kernel would map, and then kill a process to provide.
func checkAvailable(bytes uint64) error {
	available, known := host.System{}.AvailableMemory()
	if known && bytes > available {
		return spec.WorkingSet.Errorf("%d bytes of buffers are still to be allocated, and this host has %d available; "+
			"ask for less", bytes, available)
	}
	return nil
}

// checkPhysical refuses a link's buffer that the host could never hold.
func checkPhysical(s spec.Spec, bytes float64) error {
	// Every thread takes as much of a working set.
	if all := bytes * float64(spec.Threads.Of(s)); spec.WorkingSet.In(s) && all > PhysicalMemory() {
		return spec.WorkingSet.Errorf("the test needs %.0f bytes of buffers, and this host has %.0f; ask for less",
			all, PhysicalMemory())
	}
	if bytes > PhysicalMemory() && s.Scatters() {
		return spec.Regions.Errorf("each needs a block, so the test needs %.0f bytes of buffers, "+
			"more than this host has; ask for fewer, or a smaller size", bytes)
	}
	if bytes > PhysicalMemory() {
		return spec.Size.Errorf("the test needs %.0f bytes of buffers, more than this host has; "+
			"ask for a smaller size, fewer QPs or less depth", bytes)
	}
	return nil
}

// buffer is registered memory.
type buffer struct {
	rdma.Memory
	region rdma.Region
}

func (b *buffer) open(device rdma.Device, allocate Allocator, bytes uint64, access rdma.Access) (err error) {
	b.Memory, err = allocate(bytes)
	if err != nil {
		return err
	}
	if access&rdma.OnDemand != 0 && b.Bytes() == nil {
		return spec.ODP.Errorf("only host memory can be paged on demand; leave out either this or the GPU")
	}
	if memory, chooses := b.Memory.(rdma.SelfRegistering); chooses {
		b.region, err = memory.RegisterWith(device, access)
	} else {
		b.region, err = device.Register(b.Memory, access)
	}
	return err
}

func (b *buffer) close() error {
	if b.region != nil {
		if err := b.region.Close(); err != nil {
			return err // the device may still reach the memory
		}
	}
	if b.Memory == nil {
		return nil
	}
	return b.Close()
}
