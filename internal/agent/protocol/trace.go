package protocol

import (
	"stride/internal/control"
	"stride/internal/ttl"
)

// Trace sends probes from the host's own addresses, and gives an answer for each.
const Trace control.Method[[]ttl.Probe, []ttl.Answer] = "fabric-trace"
