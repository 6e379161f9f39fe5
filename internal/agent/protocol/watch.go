package protocol

import (
	"stride/internal/control"
	"stride/internal/pinger"
	"stride/internal/route"
)

// Share has a connection work beside a server's other clients, in place of Reserve. The calls that only look at
// the host then need no turn, and neither do those of a watch.
const Share control.Method[Nothing, Nothing] = "share"

// The calls by which a monitor keeps small probes going. They are steps of WatchSession, so that one that was
// given up cannot overtake the next, and each may be repeated.
const (
	WatchPorts control.Step[[]WatchPort, []WatchedPort] = "watch-ports"
	// WatchFlows gives, by ID, why flows were refused.
	WatchFlows control.Step[pinger.Change, map[uint64]string] = "watch-flows"
	// WatchRead takes the number of the last reading that arrived.
	WatchRead control.Step[uint64, pinger.Reading] = "watch-read"
	WatchEnd  control.Step[Nothing, Nothing]       = "watch-end"
)

// WatchSession is far above the numbers of other sessions.
const WatchSession control.Session = 1 << 48

// WatchPort opens a port for probes.
type WatchPort struct {
	// Number names it in later calls.
	Number int       `json:"number"`
	End    route.End `json:"end"`
	// Senders is the number of UD QPs to send from. With 0 it probes over TCP.
	Senders int `json:"senders,omitempty"`
}

// WatchedPort is an open port, or why it is not.
type WatchedPort struct {
	pinger.Opened
	Problem string `json:"problem,omitempty"`
}
