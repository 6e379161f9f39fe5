package tuning

import (
	"cmp"
	"math"
	"slices"

	"stride/internal/host"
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
	// Reads is the most reads or atomics in flight on a QP.
	Reads int
	// QPGbps is the most that one QP is expected to carry, or 0 where it fills any link.
	QPGbps          float64
	RelaxedOrdering bool
	// LockFree and ExtendedPost are set where the provider has thread domains and needs ibv_wr_*.
	LockFree, ExtendedPost bool
	// RDMACM is set where the family connects through rdma_cm. An iWARP port does so in any family.
	RDMACM bool
}

// mostReads is the most that a QP's attributes can express.
const mostReads = 255

// plain is what --no-tune gives.
var plain = Profile{
	Batch: 1, BatchBytes: 1, SignalEvery: 1, SignalBytes: 1, TxDepth: 128, InFlightBytes: 1 << 40, RxDepth: 512,
	Reads: mostReads,
}

// usual fills in the queue sizes that a profile leaves at 0.
var usual = Profile{
	Batch: 64, BatchBytes: 64 << 10, SignalEvery: 64, SignalBytes: 256 << 10, TxDepth: 512, InFlightBytes: 32 << 20,
	RxDepth: 1024, Reads: mostReads,
}

// profiles is the one table of them. docs/tuning.md says where the values come from.
var profiles = map[host.Family]Profile{
	"":        {Name: "an unknown NIC", LatencyInline: 64, RelaxedOrdering: true},
	host.MLX4: {Name: "NVIDIA ConnectX-3", LatencyInline: 220, Batch: 16, Reads: 16, RelaxedOrdering: true},
	host.MLX5: {
		Name: "NVIDIA ConnectX-4 and later", LatencyInline: 220, StreamInline: 28, QPGbps: 400,
		RelaxedOrdering: true, LockFree: true,
	},
	host.IntelE800: {Name: "Intel E800", LatencyInline: 101, RelaxedOrdering: true},
	host.IntelX722: {Name: "Intel X722", LatencyInline: 48, TxDepth: 256, RelaxedOrdering: true, RDMACM: true},
	host.NetEffect: {Name: "Intel NetEffect", LatencyInline: 64, TxDepth: 256, RDMACM: true},
	host.Broadcom:  {Name: "Broadcom", LatencyInline: 96, QPGbps: 200, RelaxedOrdering: true},
	host.Chelsio:   {Name: "Chelsio", LatencyInline: 128, RelaxedOrdering: true, RDMACM: true},
	host.Marvell:   {Name: "Marvell", LatencyInline: 128, RelaxedOrdering: true},
	host.EFA: {
		Name: "AWS EFA", LatencyInline: 32, SignalEvery: 1, QPGbps: 100,
		LockFree: true, ExtendedPost: true,
	},
	host.Huawei:     {Name: "Huawei", LatencyInline: 32, RelaxedOrdering: true, LockFree: true},
	host.Alibaba:    {Name: "Alibaba eRDMA", LatencyInline: 96, RelaxedOrdering: true},
	host.Microsoft:  {Name: "Microsoft MANA", RelaxedOrdering: true},
	host.Pensando:   {Name: "AMD Pensando", LatencyInline: 64, QPGbps: 200, RelaxedOrdering: true, LockFree: true},
	host.Cornelis:   {Name: "Cornelis", QPGbps: 50},
	host.SoftRoCE:   {Name: "rxe", LatencyInline: 512, TxDepth: 128, InFlightBytes: 4 << 20, RxDepth: 512},
	host.SoftIWARP:  {Name: "siw", LatencyInline: 80, TxDepth: 128, InFlightBytes: 4 << 20, RxDepth: 512, RDMACM: true},
	host.BuiltinTCP: {Name: "the built-in device", BatchBytes: 256 << 10, InFlightBytes: 4 << 20},
}

func profileOf(family host.Family) Profile {
	p, known := profiles[family]
	if !known { // from a peer of a later release
		p = profiles[""]
	}
	p.Batch = cmp.Or(p.Batch, usual.Batch)
	p.BatchBytes = cmp.Or(p.BatchBytes, usual.BatchBytes)
	p.SignalEvery = cmp.Or(p.SignalEvery, usual.SignalEvery)
	p.SignalBytes = cmp.Or(p.SignalBytes, usual.SignalBytes)
	p.TxDepth = cmp.Or(p.TxDepth, usual.TxDepth)
	p.InFlightBytes = cmp.Or(p.InFlightBytes, usual.InFlightBytes)
	p.RxDepth = cmp.Or(p.RxDepth, usual.RxDepth)
	p.Reads = cmp.Or(p.Reads, usual.Reads)
	return p
}

// profileFor is the first end's profile, with no more in flight than any other end's allows.
// Where the others post too, it also keeps to their ways of posting.
func profileFor(ends []End, allPost bool) Profile {
	p := profileOf(ends[0].Device.Family)
	names := []string{p.Name}
	for _, end := range ends[1:] {
		other := profileOf(end.Device.Family)
		if slices.Contains(names, other.Name) {
			continue
		}
		names = append(names, other.Name)
		p.Name = p.Name + " with " + other.Name
		p.InFlightBytes = min(p.InFlightBytes, other.InFlightBytes)
		p.RxDepth = min(p.RxDepth, other.RxDepth)
		p.Reads = min(p.Reads, other.Reads)
		if allPost {
			p.LatencyInline = min(p.LatencyInline, other.LatencyInline)
			p.StreamInline = min(p.StreamInline, other.StreamInline)
			p.Batch = min(p.Batch, other.Batch)
			p.TxDepth = min(p.TxDepth, other.TxDepth)
		}
	}
	return p
}

// qpsToFill is how many QPs the slowest link needs.
func qpsToFill(ends []End) int {
	const most = 16
	gbps := math.Inf(1)
	qps := 1
	for _, end := range ends {
		gbps = min(gbps, end.Port.RateGbps)
	}
	for _, end := range ends {
		if each := profileOf(end.Device.Family).QPGbps; each > 0 {
			qps = max(qps, int(min(math.Ceil(gbps/each), most)))
		}
		// Each QP keeps to one member of a hardware LAG.
		qps = max(qps, len(end.Port.Senders()))
	}
	return min(qps, most)
}
