package result

import "strings"

// FaultKind says what is wrong.
type FaultKind string

// The kinds of fault.
const (
	// Unreachable hosts never joined, or died during the run.
	Unreachable FaultKind = "unreachable"
	// NoPort hosts have no port that can be used, or fewer than the others.
	NoPort FaultKind = "no-port"
	// Misconfigured hosts failed one of doctor's checks.
	Misconfigured FaultKind = "misconfigured"
	Slow          FaultKind = "slow"
	// Lossy parts drop or damage packets, whether or not the rate holds.
	Lossy FaultKind = "lossy"
	// Delayed parts add to the round trip of an idle path.
	Delayed FaultKind = "delayed"
	// Degraded links run below their width or speed.
	Degraded FaultKind = "degraded"
	Broken   FaultKind = "broken"
)

// Scope says what sort of thing a fault lies with.
type Scope string

// The scopes.
const (
	// PortScope is a host's port with its cable.
	PortScope Scope = "port"
	// HostScope is a whole host, or its set-up.
	HostScope Scope = "host"
	// PairScope is the way between two ports, where nothing smaller explains it.
	PairScope Scope = "pair"
	// LinkScope is a cable between two switches, or one of several that cannot be told apart.
	LinkScope   Scope = "link"
	SwitchScope Scope = "switch"
	// RailScope is a whole rail, or something that all hosts share.
	RailScope Scope = "rail"
)

// The values of Fault.Direction.
const (
	Outbound = "outbound"
	Inbound  = "inbound"
	BothWays = "both"
)

// The Rail of a fault that concerns no numbered rail.
const (
	// EveryRail is for what all hosts have in common.
	EveryRail = "all"
	// DeadRail is for a rail that has no working port, and so no ranks.
	DeadRail = "dead"
)

// MaxCandidates bounds Fault.Candidates and Fault.SourcePorts.
const MaxCandidates = 64

// Fault is one cause that a scan found.
type Fault struct {
	Scope Scope     `json:"scope,omitempty"`
	Kind  FaultKind `json:"kind"`
	// Blames is what is at fault. Where the evidence fits several things, it is the least that is
	// certain, such as "the paths out of 10.1.2.0/24", and Candidates lists them.
	Blames     *Component  `json:"blames,omitempty"`
	Candidates []Component `json:"candidates,omitempty"`

	// Host and Device are the port or host at fault, or with Peer the ends of a pair. A link or a
	// switch has none, since no host is to blame for it.
	Host       string `json:"host,omitempty"`
	Device     string `json:"device,omitempty"`
	Direction  string `json:"direction,omitempty"`
	Peer       string `json:"peer,omitempty"`
	PeerDevice string `json:"peer_device,omitempty"`
	Rail       string `json:"rail,omitempty"`

	// Gbps is the best that a slow path did, and WantedGbps the least that would have passed.
	Gbps       float64 `json:"gbps,omitempty"`
	WantedGbps float64 `json:"wanted_gbps,omitempty"`
	// LossPercent is the share of the bad flows' packets that were lost or resent.
	LossPercent float64 `json:"loss_percent,omitempty"`
	// Flows counts those that crossed what is blamed, and BadFlows those among them that showed the fault.
	Flows    int `json:"flows,omitempty"`
	BadFlows int `json:"bad_flows,omitempty"`
	// SourcePorts holds those of some bad flows.
	SourcePorts []int `json:"source_ports,omitempty"`

	// Message names the fault and its main evidence in a sentence, and Evidence adds a sentence for
	// each further thing that was seen.
	Message  string   `json:"message"`
	Evidence []string `json:"evidence,omitempty"`
	// Replay is a command that runs one bad flow again.
	Replay string `json:"replay,omitempty"`
}

// Component is a piece of a fabric. A switch or a cable has the Name that it has in the Topology.
type Component struct {
	Name string `json:"name"`
	// Addresses holds those of a switch, of a cable's ends or of a port, or a subnet.
	Addresses []string `json:"addresses,omitempty"`
}

// PortName is how a host's port is named as a Component: node1/mlx5_0.
func PortName(host, device string) string { return strings.TrimSuffix(host+"/"+device, "/") }

// Completed returns the fault with a Scope and Blames. Those of hosts, ports, pairs and rails follow from
// the other fields, so whoever finds such a fault may leave them out.
func (f Fault) Completed() Fault {
	scope, name := f.place()
	if f.Scope == "" {
		f.Scope = scope
	}
	if f.Blames == nil {
		f.Blames = &Component{Name: name}
	}
	return f
}

func (f Fault) place() (Scope, string) {
	own := PortName(f.Host, f.Device)
	switch {
	case f.Peer != "":
		return PairScope, own + " - " + PortName(f.Peer, f.PeerDevice)
	case f.Host != "" && f.Device != "":
		return PortScope, own
	case f.Host != "":
		return HostScope, own
	case f.Rail == EveryRail:
		return RailScope, "every host"
	case f.Rail == DeadRail:
		return RailScope, strings.TrimSpace("dead rail " + f.Device)
	}
	return RailScope, strings.TrimSpace("rail " + f.Rail)
}

// BlamesHost reports whether the fault lies with Host's own port or set-up.
func (f Fault) BlamesHost() bool {
	scope := f.Completed().Scope
	return f.Host != "" && (scope == PortScope || scope == HostScope)
}

// AddFaults records faults, each with its Scope and Blames.
func (r *Recorder) AddFaults(faults ...Fault) {
	for _, fault := range faults {
		fault.Candidates = fault.Candidates[:min(len(fault.Candidates), MaxCandidates)]
		fault.SourcePorts = fault.SourcePorts[:min(len(fault.SourcePorts), MaxCandidates)]
		r.Run.Faults = append(r.Run.Faults, fault.Completed())
	}
}
