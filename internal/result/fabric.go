package result

import (
	"cmp"
	"slices"

	"stride/internal/spec"
)

// Bounds on a fabric run's document.
const (
	// MaxFlows bounds Run.Flows. Past it, each point keeps its worst flows.
	MaxFlows = 100_000
	// MaxHostSums bounds Fabric.Hosts over all points. Past it, a point keeps its SlowestHosts.
	MaxHostSums  = 65_536
	SlowestHosts = 16
	// MaxHeatSide bounds the rows of a heat map. Past it, a row stands for several hosts.
	MaxHeatSide = 64
	// MaxPorts is shared out among the Ports of a plan's tests, or of a scan's rails. Each lists FewPorts at least.
	MaxPorts = 16_384
	FewPorts = 8
)

// ScanPattern is the pattern of a scan's points. Their flows ran in turn, so their rate is that of a mean flow.
const ScanPattern = "scan"

// Fabric is what many ranks measured together. GB/s are decimal, as in nccl-tests.
type Fabric struct {
	Pattern string `json:"pattern"`
	// Layout is present in a collective and in a Keysight plan, unless release 0.1.0 ran it.
	Layout string `json:"layout,omitempty"`
	Ranks  int    `json:"ranks"`
	// Flows counts the directed pairs that ran, and FailedFlows those among them that gave no number.
	Flows       int `json:"flows"`
	FailedFlows int `json:"failed_flows,omitempty"`
	QPs         int `json:"qps"`
	// ListedFlows counts the rows of a flow list. Those of one pair and class count as one of Flows.
	ListedFlows int `json:"listed_flows,omitempty"`
	// Bytes is all that was delivered, in messages of up to MessageBytes.
	Bytes        uint64 `json:"bytes"`
	MessageBytes uint64 `json:"message_bytes"`
	// Iterations is absent where the flows ran for a time.
	Iterations uint64 `json:"iterations,omitempty"`
	// CompletionSeconds is the job completion time of one iteration.
	CompletionSeconds float64 `json:"completion_seconds,omitempty"`
	// ClockErrorSeconds bounds what the hosts' clock offsets add to or take from the point's window.
	ClockErrorSeconds float64 `json:"clock_error_seconds,omitempty"`
	AlgBandwidth      float64 `json:"algbw_gbytes_per_second,omitempty"`
	BusBandwidth      float64 `json:"busbw_gbytes_per_second,omitempty"`
	// HostBusBandwidth adds up a collective's rails on the host that carries least, over the time of the slowest.
	HostBusBandwidth float64   `json:"host_busbw_gbytes_per_second,omitempty"`
	Rails            []RailSum `json:"rails,omitempty"`
	// IdealPercent is the time that the busiest port needs at its ceiling, over the time taken.
	IdealPercent float64    `json:"ideal_percent,omitempty"`
	FlowTimes    *FlowTimes `json:"flow_seconds,omitempty"`
	// Fairness is Jain's index of the flows' rates: 1 where all are equal.
	Fairness float64 `json:"fairness,omitempty"`
	// Slowdown is the solo run's bandwidth over this one's, for a job that ran beside another
	// during OverlapPercent of its window.
	Slowdown       float64   `json:"slowdown,omitempty"`
	OverlapPercent *float64  `json:"overlap_percent,omitempty"`
	Hosts          []HostSum `json:"hosts,omitempty"`
	Heat           *HeatMap  `json:"heat_map,omitempty"`
	// Labels holds the first MaxLabels QPs for which a plan asked a number or a port.
	Labels []QPLabel `json:"qp_labels,omitempty"`
}

// FlowTimes summarises the completion times of transfers, in seconds.
type FlowTimes struct {
	Samples uint64  `json:"samples"`
	Min     float64 `json:"min"`
	Mean    float64 `json:"mean"`
	P50     float64 `json:"p50"`
	P95     float64 `json:"p95"`
	Max     float64 `json:"max"`
}

// HostSum is one host's part in a point. A counter that no port of the host has is absent.
type HostSum struct {
	Host          string `json:"host"`
	SentBytes     uint64 `json:"sent_bytes"`
	ReceivedBytes uint64 `json:"received_bytes"`
	// SendGbps and ReceiveGbps are the mean rate of a flow from and to the host.
	SendGbps       float64 `json:"send_flow_gbps,omitempty"`
	ReceiveGbps    float64 `json:"receive_flow_gbps,omitempty"`
	PausesReceived *uint64 `json:"pauses_received,omitempty"`
	PausesSent     *uint64 `json:"pauses_sent,omitempty"`
	ECNMarks       *uint64 `json:"ecn_marks,omitempty"`
	CNPs           *uint64 `json:"cnps_handled,omitempty"`
	Retries        *uint64 `json:"retries,omitempty"`
}

// HeatMap holds the slowest flow from each host, or group of hosts, to each other.
type HeatMap struct {
	Hosts []string `json:"hosts"`
	// Cells leaves out pairs between which nothing ran.
	Cells []HeatCell `json:"cells"`
}

// HeatCell is one pair of HeatMap.Hosts, by index. A failed one has no rate.
type HeatCell struct {
	From   int     `json:"from"`
	To     int     `json:"to"`
	Gbps   float64 `json:"gbps,omitempty"`
	Failed bool    `json:"failed,omitempty"`
}

// MaxLabels bounds Fabric.Labels.
const MaxLabels = 1024

// QPLabel sets what a plan asked of a QP against what verbs allowed.
type QPLabel struct {
	From         string `json:"from"`
	To           string `json:"to"`
	AskedQPN     int    `json:"asked_qpn,omitempty"`
	QPN          uint32 `json:"qpn"`
	AskedUDPPort int    `json:"asked_udp_port,omitempty"`
	// UDPPort is absent where the transport has none or stride did not choose it.
	UDPPort int `json:"udp_port,omitempty"`
	// DSCP is absent where packets have no IP header.
	DSCP *int `json:"dscp,omitempty"`
}

// AddFabricPoint records a point with its flows, and keeps the document within its bounds.
func (r *Recorder) AddFabricPoint(point Point, flows []Flow) {
	for _, flow := range flows {
		flow.Point = len(r.Run.Points)
		r.Run.Flows = append(r.Run.Flows, flow)
	}
	if len(r.Run.Flows) > MaxFlows {
		r.Run.Flows = thinFlows(r.Run.Flows, max(1, MaxFlows/2/(len(r.Run.Points)+1)))
	}
	sums := 0
	cells := 0
	for _, earlier := range r.Run.Points {
		if earlier.Fabric != nil {
			sums += len(earlier.Fabric.Hosts) + len(earlier.Fabric.Labels)
			if earlier.Fabric.Heat != nil {
				cells += len(earlier.Fabric.Heat.Cells)
			}
		}
	}
	if fabric := point.Fabric; sums+len(fabric.Hosts) > MaxHostSums {
		slices.SortStableFunc(fabric.Hosts, func(a, b HostSum) int { return cmp.Compare(a.SendGbps, b.SendGbps) })
		fabric.Hosts = slices.Clone(fabric.Hosts[:min(len(fabric.Hosts), SlowestHosts)])
		fabric.Labels = nil
	}
	if cells > MaxFlows {
		point.Fabric.Heat = nil
	}
	r.AddPoint(point)
}

// thinFlows keeps each point's worst flows. A point's flows lie together.
func thinFlows(flows []Flow, perPoint int) []Flow {
	var kept []Flow
	for len(flows) > 0 {
		end := slices.IndexFunc(flows, func(flow Flow) bool { return flow.Point != flows[0].Point })
		if end < 0 {
			end = len(flows)
		}
		kept = append(kept, WorstFlows(flows[:end], perPoint)...)
		flows = flows[end:]
	}
	return kept
}

// Precheck is one question about the hosts of a fabric, and its worst answer.
type Precheck struct {
	Name   string `json:"name"`
	Status string `json:"status"` // pass, warn, fail or unknown
	// Hosts is a host list of those that gave that answer.
	Hosts    string `json:"hosts"`
	Evidence string `json:"evidence"`
	// Ports holds those that the ping mesh ran on, as in a Test.
	Ports []RailEnd `json:"ports,omitempty"`
}

// TakesTime reports whether the pattern is an application's, whose result is the time of an iteration.
func (f *Fabric) TakesTime() bool {
	return f != nil && slices.Contains([]string{spec.Halo3D, spec.FFT3D, spec.HPL, spec.FlowList}, f.Pattern)
}

// IsCollective reports whether the pattern's result is its bus bandwidth.
func (f *Fabric) IsCollective() bool {
	return f != nil && spec.IsCollective(f.Pattern)
}

// FlowList says which list of flows a test sent.
type FlowList struct {
	// Digest is the same for lists of the same flows in the same order.
	Digest string `json:"digest"`
	Flows  int    `json:"flows"`
	// File is the list's, with the home folder as ~. A list that stood in a suite is in CSV instead.
	File string `json:"file,omitempty"`
	CSV  string `json:"csv,omitempty"`
}
