package engine

import (
	"errors"
	"fmt"

	"stride/internal/rdma"
)

// span is a stretch of a buffer.
type span struct{ offset, bytes uint64 }

// splitDevice registers memory as several regions. It stands between the device and the memory, so that
// memory which chooses its own way to be registered need know nothing of regions.
type splitDevice struct {
	rdma.Device
	spans []span
}

func (d splitDevice) Register(memory rdma.Memory, access rdma.Access) (rdma.Region, error) {
	var regions splitRegion
	for i, part := range d.spans {
		region, err := d.Device.Register(slice{memory, part}, access)
		if err != nil {
			if len(d.spans) > 1 {
				err = fmt.Errorf("region %d of %d, which hold %d bytes in all: %w",
					i+1, len(d.spans), memory.Len(), err)
			}
			return nil, errors.Join(err, regions.Close())
		}
		regions = append(regions, region)
	}
	return regions, nil
}

// splitRegion has a region for each span, and gives the keys of the first.
type splitRegion []rdma.Region

func (r splitRegion) LocalKey() uint32  { return r[0].LocalKey() }
func (r splitRegion) RemoteKey() uint32 { return r[0].RemoteKey() }

func (r splitRegion) Close() error {
	for _, region := range r {
		if err := region.Close(); err != nil {
			return err
		}
	}
	return nil
}

// slice is a span of memory, as memory of its own.
type slice struct {
	rdma.Memory
	span
}

func (s slice) Addr() uint64 { return s.Memory.Addr() + s.offset }
func (s slice) Len() uint64  { return s.bytes }

func (s slice) Bytes() []byte {
	if whole := s.Memory.Bytes(); whole != nil {
		return whole[s.offset:][:s.bytes]
	}
	return nil
}

func (s slice) ReadAt(p []byte, offset int64) (int, error) {
	return s.Memory.ReadAt(p, int64(s.offset)+offset)
}

func (s slice) WriteAt(p []byte, offset int64) (int, error) {
	return s.Memory.WriteAt(p, int64(s.offset)+offset)
}

func (s slice) DMABuf() (fd int, offset uint64, ok bool) {
	if whole, exports := s.Memory.(rdma.DMABuffer); exports {
		fd, offset, ok = whole.DMABuf()
	}
	return fd, offset + s.offset, ok
}
