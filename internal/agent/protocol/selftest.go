package protocol

import (
	"net/netip"
	"time"

	"stride/internal/control"
)

// The calls of stride selftest.
const (
	// Conform runs the device conformance cases on one port, between QPs of its own.
	Conform control.Method[ConformRequest, ConformReply] = "conform"
	// PortCounts reads all of a port's counters, by the driver's names.
	PortCounts control.Method[LocalPort, map[string]uint64] = "port-counts"
	// Perftest runs both ends of one of perftest's programs on the host. Only an agent's owner may ask.
	Perftest control.Method[PerftestRequest, PerftestReply] = "perftest"
)

// How long the calls may take.
const (
	ConformTimeout  = 10 * time.Minute
	PerftestTimeout = 30 * time.Second
)

// LocalPort is one of the agent's ports, and an address on it.
type LocalPort struct {
	Device string `json:"device"`
	Number int    `json:"port"`
	// GIDIndex is nil where packets carry no GID.
	GIDIndex  *int `json:"gid_index,omitempty"`
	PKeyIndex int  `json:"pkey_index,omitempty"`
	// MTU is 0 for the port's own.
	MTU int `json:"mtu,omitempty"`
	// Address is valid where the port is reached through a connection manager.
	Address netip.Addr `json:"address,omitzero"`
}

// ConformRequest names a port and a way of posting. An empty PostAPI is for a device with only one.
type ConformRequest struct {
	Port    LocalPort `json:"port"`
	PostAPI string    `json:"post_api,omitempty"`
	// Stress runs the long case of each QP type in place of the short ones.
	Stress bool `json:"stress,omitempty"`
	// UnknownFamily is set where stride has no table of the device's verbs.
	UnknownFamily bool `json:"unknown_family,omitempty"`
}

// ConformReply counts the cases that passed. It ends after a few failures.
type ConformReply struct {
	Cases int `json:"cases"`
	// Settings names the QP types that they ran on.
	Settings []string `json:"settings"`
	Failures []string `json:"failures,omitempty"`
	// Undecided says why a case could not be judged.
	Undecided []string `json:"undecided,omitempty"`
	// Unsupported says, once for each QP type, why the device could not run a case.
	Unsupported []string `json:"unsupported,omitempty"`
}

// PerftestRequest is one run of a program over a port's loopback.
type PerftestRequest struct {
	// Program is a name such as ib_write_bw.
	Program string `json:"program"`
	// StandIn runs stride under that name, and not the stock program.
	StandIn    bool      `json:"stand_in,omitempty"`
	Port       LocalPort `json:"port"`
	Connection string    `json:"connection"`
	SizeBytes  uint64    `json:"size_bytes"`
	Iterations uint64    `json:"iterations"`
}

// PerftestReply is what the client printed.
type PerftestReply struct {
	Output string `json:"output"`
}
