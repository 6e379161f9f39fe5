package tuning

import (
	"stride/internal/host"
	"stride/internal/rdma"
)

// Profile is how to drive a family of devices. What a device reports bounds it.
type Profile struct {
	Name string
	// LatencyInline and StreamInline are the largest messages to send inline.
	LatencyInline, StreamInline int
	// Batch is the most requests per doorbell, and BatchBytes the most bytes.
	Batch, BatchBytes int
	// SignalEvery is the most requests per completion, and SignalBytes the most bytes.
	SignalEvery, SignalBytes int
	// TxDepth is the most requests in flight on a QP, and InFlightBytes the most bytes on all.
	TxDepth, InFlightBytes int
	RxDepth                int
	QPs                    int
	RelaxedOrdering        bool
	LockFree               bool
	ExtendedPost           bool
}

// plain is what --no-tune gives.
var plain = Profile{
	Batch: 1, BatchBytes: 1, SignalEvery: 1, SignalBytes: 1, TxDepth: 128, InFlightBytes: 1 << 40, RxDepth: 512, QPs: 1,
}

func profileOf(device *host.Device) Profile {
	profile := Profile{
		Name: "any NIC", LatencyInline: 220, Batch: 64, BatchBytes: 64 << 10, SignalEvery: 64, SignalBytes: 256 << 10,
		TxDepth: 512, InFlightBytes: 32 << 20, RxDepth: 1024, QPs: 1, RelaxedOrdering: true,
	}
	switch device.Kind {
	case rdma.KernelSoftware:
		profile.Name, profile.TxDepth, profile.InFlightBytes, profile.RxDepth = "a kernel software device", 128, 4<<20, 512
	case rdma.Builtin:
		profile.Name, profile.LatencyInline, profile.RelaxedOrdering = "the built-in device", 0, false
		profile.BatchBytes, profile.InFlightBytes = 256<<10, 4<<20
	case rdma.Hardware:
	}
	return profile
}
