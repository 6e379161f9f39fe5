// Package iwarp is soft0, the built-in device: iWARP over TCP in user space. It implements package
// rdma on any host, and speaks the wire format of a NIC or siw, whose codecs are in package wire.
//
// No goroutine runs on the data path. Sockets never block, and data moves only inside a queue's
// Post and Poll, which hold the device's lock for reading. Registering or closing a region takes
// it for writing, so no queue touches a region's memory once its Close has returned.
package iwarp

import (
	"fmt"
	"sync"
	"sync/atomic"

	"stride/internal/rdma"
)

// Name is the name of the built-in device.
const Name = "soft0"

// The limits that soft0 reports. They also bound the memory that a queue can take.
const (
	maxQPs         = 1 << 16
	maxDepth       = 1 << 15
	maxCompletions = 1 << 24
	maxReads       = 128
	maxInline      = 128
	maxMessage     = 1 << 31
	maxRegion      = 1 << 47 // a process's whole address space
	// nominalMTU fills a field that TCP has no use for: it finds its own segment size.
	nominalMTU = 4096
)

// Provider offers soft0.
type Provider struct{}

// List returns soft0, which every host has.
func (Provider) List() ([]rdma.Info, error) { return []rdma.Info{info()}, nil }

// Open opens soft0. Each call gives a protection domain of its own.
func (Provider) Open(name string) (rdma.Device, error) {
	if name != Name {
		return nil, fmt.Errorf("no built-in device is named %q; there is only %s", name, Name)
	}
	return &device{regions: map[uint32]*region{}}, nil
}

func info() rdma.Info {
	return rdma.Info{
		Name: Name,
		Kind: rdma.Builtin,
		Limits: rdma.Limits{
			QPs: maxQPs, QueueDepth: maxDepth, CQDepth: maxCompletions, SRQDepth: maxCompletions / 2,
			RegionBytes: maxRegion, ReadsIssued: maxReads, ReadsAccepted: maxReads,
		},
		Ops: map[rdma.Connection][]rdma.Op{rdma.RC: {rdma.Send, rdma.Write, rdma.Read}},
		Ports: []rdma.Port{{
			Number: 1, State: rdma.PortActive, Protocol: rdma.IWARP,
			MTU: nominalMTU, MaxMTU: nominalMTU, MaxMessage: maxMessage, MaxSend: maxMessage,
		}},
	}
}

type device struct {
	mu      sync.RWMutex
	regions map[uint32]*region
	lastQPN atomic.Uint32
}

func (*device) Info() rdma.Info                 { return info() }
func (*device) Faults() <-chan *rdma.AsyncError { return nil }
func (*device) Close() error                    { return nil }
