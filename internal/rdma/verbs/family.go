//go:build cgo

package verbs

import (
	"slices"

	"stride/internal/rdma"
)

// Vendor IDs as ibv_query_device gives them.
const (
	vendorAlibaba   = 0x1ded
	vendorAmazon    = 0x1d0f
	vendorBroadcom  = 0x14e4
	vendorHuawei    = 0x19e5
	vendorIntel     = 0x8086
	vendorMarvell   = 0x1077
	vendorMicrosoft = 0x1414
	vendorNVIDIA    = 0x02c9
	vendorPensando  = 0x1dd8
	vendorRXE       = 0xffffff
	vendorSIW       = 0x626d74
)

// Verbs has no query for RC, UC and UD. A family that is not here is taken to have them all, and says
// otherwise when a queue is made.
var missingConnections = map[uint32][]rdma.Connection{
	vendorBroadcom:  {rdma.UC},
	vendorHuawei:    {rdma.UC},
	vendorIntel:     {rdma.UC},
	vendorPensando:  {rdma.UC},
	vendorMarvell:   {rdma.UC, rdma.UD},
	vendorMicrosoft: {rdma.UC, rdma.UD},
}

var (
	sendOps   = []rdma.Op{rdma.Send, rdma.SendImmediate}
	writeOps  = []rdma.Op{rdma.Write, rdma.WriteImmediate}
	readOps   = []rdma.Op{rdma.Read}
	atomicOps = []rdma.Op{rdma.FetchAdd, rdma.CompareSwap}
)

func opsIf(offered bool, ops []rdma.Op) []rdma.Op {
	if offered {
		return ops
	}
	return nil
}

// opsOf is what a QP type can post on a device that has all of its verbs, but perhaps for atomics.
func opsOf(connection rdma.Connection, atomics bool) []rdma.Op {
	traits := connection.Traits()
	return slices.Concat(sendOps, opsIf(traits.Writes, writeOps), opsIf(traits.Reads, readOps),
		opsIf(traits.Atomics && atomics, atomicOps))
}

// infiniBandOps is for InfiniBand and RoCE. extras are the QP types that only some devices have.
func infiniBandOps(vendor uint32, atomics bool, extras ...rdma.Connection) map[rdma.Connection][]rdma.Op {
	ops := map[rdma.Connection][]rdma.Op{}
	for _, connection := range append(extras, rdma.RC, rdma.UC, rdma.UD) {
		ops[connection] = opsOf(connection, atomics)
	}
	for _, connection := range missingConnections[vendor] {
		delete(ops, connection)
	}
	return ops
}

// iWARPOps leaves out immediate data and atomics, which are extensions that depend on both ends'
// firmware. Only erdma always has them.
func iWARPOps(vendor uint32, atomics bool) map[rdma.Connection][]rdma.Op {
	if vendor == vendorAlibaba {
		return map[rdma.Connection][]rdma.Op{rdma.RC: opsOf(rdma.RC, atomics)}
	}
	return map[rdma.Connection][]rdma.Op{rdma.RC: {rdma.Send, rdma.Write, rdma.Read}}
}

func efaOps(srd, writes, reads bool) map[rdma.Connection][]rdma.Op {
	ops := map[rdma.Connection][]rdma.Op{rdma.UD: slices.Clone(sendOps)}
	if srd {
		ops[rdma.SRD] = slices.Concat(sendOps, opsIf(writes, writeOps), opsIf(reads, readOps))
	}
	return ops
}

// largestMessage reads a reported 0 as unknown. MANA reports that under older kernels, and takes 16 MiB.
func largestMessage(vendor uint32, reported uint64) uint64 {
	switch {
	case reported != 0:
		return reported
	case vendor == vendorMicrosoft:
		return 16 << 20
	}
	return 1 << 31 // the most that the transport allows
}
