package protocol

import (
	"time"

	"stride/internal/control"
)

// Tool runs one of InfiniBand's diagnostic programs, which only reads. Only an agent's owner may ask.
const Tool control.Method[ToolRequest, ToolReply] = "infiniband-tool"

// ToolName is a program of infiniband-diags. The agent chooses its arguments.
type ToolName string

// The tools.
const (
	Discover    ToolName = "ibnetdiscover"
	DumpTables  ToolName = "dump_fts"
	QueryErrors ToolName = "ibqueryerrors"
)

const (
	// ToolTimeout is how long a tool may run.
	ToolTimeout = time.Minute
	// MaxToolBytes bounds a tool's output before it is compressed.
	MaxToolBytes = 128 << 20
)

// ToolRequest names the port to ask through. Without a Device, the tool picks one.
type ToolRequest struct {
	Tool   ToolName `json:"tool"`
	Device string   `json:"device,omitempty"`
	Port   int      `json:"port,omitempty"`
}

// ToolReply is what the tool printed.
type ToolReply struct {
	// Output is compressed with gzip, since a large fabric's tables would not fit a message.
	Output []byte `json:"output"`
	// Warnings is the start of its standard error.
	Warnings string `json:"warnings,omitempty"`
}
