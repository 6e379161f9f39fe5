package rdma

import (
	"net/netip"
	"slices"

	"stride/internal/rdma/transport"
)

// Kind says what stands behind a device.
type Kind string

// The kinds of device.
const (
	Hardware       Kind = "hardware"
	KernelSoftware Kind = "kernel-software"
	Builtin        Kind = "builtin"
)

// Protocol is what a port speaks. Two ports connect only if theirs are equal.
type Protocol string

// The protocols.
const (
	InfiniBand Protocol = "InfiniBand"
	RoCE       Protocol = "RoCE"
	IWARP      Protocol = "iWARP"
	EFA        Protocol = "EFA"
)

// Connection is a QP type. Its Traits say what it can do.
type Connection = transport.Type

// The QP types.
const (
	RC  = transport.RC
	UC  = transport.UC
	UD  = transport.UD
	SRD = transport.SRD
	XRC = transport.XRC
	DC  = transport.DC
)

// Info is what a device reports about itself. It is plain data and crosses the control connection.
type Info struct {
	Name string `json:"name"`
	Kind Kind   `json:"kind"`
	// VendorID is an OUI or a PCI vendor, as the driver chooses. PartID is the PCI device ID.
	VendorID uint32 `json:"vendor_id"`
	PartID   uint32 `json:"part_id"`
	Firmware string `json:"firmware,omitempty"`
	GUID     string `json:"guid,omitempty"`
	// DataDirect is the PCI address of the adapter's second function, beside a GPU, if it has one.
	DataDirect string `json:"data_direct,omitempty"`
	// DirectPath is set where stride can write the device's rings itself: see QueueConfig.
	DirectPath bool   `json:"direct_path,omitempty"`
	Limits     Limits `json:"limits"`
	// Ops lists what each supported QP type can post.
	Ops map[Connection][]Op `json:"ops"`
	// Paging lists what each QP type can do with on-demand memory.
	Paging map[Connection][]Paging `json:"paging,omitempty"`
	Ports  []Port                  `json:"ports"`
	// Problem says why a device that the host lists cannot be used. Only Name is then certain.
	Problem string `json:"problem,omitempty"`
}

// Supports reports whether QPs of type c can post op.
func (i *Info) Supports(c Connection, op Op) bool { return slices.Contains(i.Ops[c], op) }

// Port returns the port with the given number.
func (i *Info) Port(number int) (Port, bool) {
	for _, port := range i.Ports {
		if port.Number == number {
			return port, true
		}
	}
	return Port{}, false
}

// Limits are a device's maxima. Zero means that it lacks the feature.
type Limits struct {
	QPs            int    `json:"qps"`
	QueueDepth     int    `json:"queue_depth"`
	CQDepth        int    `json:"cq_depth"`
	SRQDepth       int    `json:"srq_depth"`
	MulticastGroup int    `json:"multicast_groups"`
	RegionBytes    uint64 `json:"region_bytes"`
	// ReceiveDepth is set where a receive queue may be deeper than QueueDepth.
	ReceiveDepth int `json:"receive_depth,omitempty"`
	// ReadsIssued and ReadsAccepted bound the reads and atomics in flight on one QP.
	ReadsIssued   int `json:"reads_issued"`
	ReadsAccepted int `json:"reads_accepted"`
	// SignalAll is set where the device refuses unsignalled requests.
	SignalAll bool `json:"signal_all,omitempty"`
}

// Receives is the most that one QP can have posted.
func (l Limits) Receives() int { return max(l.QueueDepth, l.ReceiveDepth) }

// PortActive is the state of a port that carries traffic.
const PortActive = "ACTIVE"

// Port is one port of a device.
type Port struct {
	Number   int      `json:"number"`
	State    string   `json:"state"` // DOWN, INIT, ARMED or ACTIVE
	Protocol Protocol `json:"protocol"`
	// MTU and MaxMTU are payload bytes per packet.
	MTU    int `json:"mtu"`
	MaxMTU int `json:"max_mtu"`
	// MaxMessage bounds one-sided messages. MaxSend bounds Sends, and is lower only on EFA.
	MaxMessage uint64 `json:"max_message"`
	MaxSend    uint64 `json:"max_send"`
	// SpeedCode and WidthCode are ibv_port_attr's active_speed and active_width.
	SpeedCode   int      `json:"speed_code"`
	WidthCode   int      `json:"width_code"`
	LID         uint16   `json:"lid,omitempty"`
	GRHRequired bool     `json:"grh_required,omitempty"`
	PKeys       []uint16 `json:"pkeys,omitempty"` // by index, without trailing empty slots
	GIDs        []GID    `json:"gids,omitempty"`  // empty slots left out
}

// GIDType is the wire format that a GID selects.
type GIDType string

// The GID types.
const (
	GIDInfiniBand GIDType = "IB"
	GIDRoCEv1     GIDType = "RoCE v1"
	GIDRoCEv2     GIDType = "RoCE v2"
)

// GID is one filled slot of a port's address table.
type GID struct {
	Index int `json:"index"`
	// Addr always has 16 bytes: an IPv4 GID is IPv4-mapped.
	Addr   netip.Addr `json:"addr"`
	Type   GIDType    `json:"type"`
	Netdev string     `json:"netdev,omitempty"`
}
