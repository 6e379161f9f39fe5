// Package protocol is what a coordinator may ask of an agent: the calls and their messages. Package
// control carries them, and package agent answers them.
//
// pair.go has the steps of a test between two ends, and fabric.go the calls of a run on many hosts.
// Each further job, such as a scan's probes, a monitor or a storage benchmark, has a file of its own.
package protocol

import "stride/internal/control"

// Nothing is an empty request or reply.
type Nothing struct{}

// The calls that serve every kind of test.
const (
	Identify control.Method[Nothing, Identity] = "identify"
	// Clock gives the agent's rdma.Now.
	Clock control.Method[Nothing, int64] = "clock"
	// Reserve waits for a server's turn, and holds it until the connection ends. A fabric call does so
	// too. Reserve several servers in the order of their IDs, or two coordinators may wait for each other.
	Reserve control.Method[Nothing, Nothing] = "reserve"
)

// Identity tells agents apart.
type Identity struct {
	// ID is random, and the same on every connection to one process.
	ID string `json:"id"`
	// Hostname is what the host calls itself, which its messages may use.
	Hostname string `json:"hostname,omitempty"`
}
