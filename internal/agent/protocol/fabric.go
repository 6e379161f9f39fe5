package protocol

import (
	"encoding/json"
	"errors"
	"net/netip"
	"slices"
	"time"

	"stride/internal/control"
	"stride/internal/diagnose"
	"stride/internal/engine"
	"stride/internal/fabric/pattern"
	"stride/internal/fabric/plan"
	"stride/internal/inventory"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
)

// The calls of a fabric run that concern a host.
const (
	Survey control.Method[SurveyRequest, SurveyReply] = "fabric-survey"
	// Counters gives how far they rose since the last such call.
	Counters control.Method[CountersRequest, CountersReply] = "fabric-counters"
	Gateway  control.Method[GatewayRequest, GatewayReply]   = "fabric-gateway"
)

// The calls that concern a session, which is one rank's part in one job. They come in this order,
// and every rank answers one before any gets the next. Load and Run repeat.
const (
	Open control.Method[OpenRequest, OpenReply] = "fabric-open"
	// Connect gives what a connection manager chose, or the zero value.
	Connect control.Method[ConnectRequest, rdma.Route] = "fabric-connect"
	Load    control.Method[LoadRequest, Nothing]       = "fabric-load"
	Run     control.Method[RunRequest, RunReply]       = "fabric-run"
	// Progress says how far a run has come.
	Progress control.Method[control.Session, ProgressReply] = "fabric-progress"
	Close    control.Method[control.Session, Nothing]       = "fabric-close"
)

// SurveyRequest asks what a host has.
type SurveyRequest struct {
	// Choices holds local options, which the agent's own override.
	Choices spec.Spec `json:"choices"`
	// Traffic, if Doctor is set, tells the checks which class will be used.
	Traffic spec.Spec `json:"traffic"`
	Doctor  bool      `json:"doctor,omitempty"`
	// Baseline, if given, is what the host should have, and says what its ports are for.
	Baseline *inventory.Baseline `json:"baseline,omitempty"`
}

// SurveyReply is a host's usable ports, or why it has none.
type SurveyReply struct {
	Offer   route.Offer   `json:"offer"`
	Problem string        `json:"problem,omitempty"`
	Cause   control.Cause `json:"cause,omitempty"`
	// Checks holds doctor's warnings and failures, or without Doctor those of the baseline alone.
	Checks []diagnose.Check `json:"checks,omitempty"`
}

// CountersRequest says whether the traffic was slow, which decides what is worth a finding.
type CountersRequest struct {
	Slow bool `json:"slow,omitempty"`
}

// CountersReply holds, by host.PortSource, the counters that a port has.
type CountersReply struct {
	Ports    map[string]map[diagnose.Meaning]uint64 `json:"ports"`
	Findings []result.Finding                       `json:"findings,omitempty"`
}

// GatewayRequest asks whether the gateway of the interface with this address answers.
type GatewayRequest struct {
	Address netip.Addr `json:"address"`
	// Gateway, if set, takes the place of the one in the routing table.
	Gateway netip.Addr `json:"gateway,omitzero"`
}

// GatewayReply has no gateway where the interface has none.
type GatewayReply struct {
	Gateway netip.Addr `json:"gateway,omitzero"`
	Answers bool       `json:"answers,omitempty"`
}

// OpenRequest has a rank make its queues.
type OpenRequest struct {
	Session control.Session `json:"session"`
	End     route.End       `json:"end"`
	// Spec is resolved.
	Spec spec.Spec `json:"spec"`
	// Out and In hold the number of QPs of each flow.
	Out          []int  `json:"out"`
	In           []int  `json:"in"`
	MessageBytes uint64 `json:"message_bytes"`
	// Tagged is set where the rank will get a Schedule.
	Tagged bool `json:"tagged,omitempty"`
	// Sleep is set where the machine has too few cores to poll on.
	Sleep bool `json:"sleep,omitempty"`
	// Probe is set for an end of a probe. It may be kept for long, so it holds a CPU only while it sends.
	Probe bool `json:"probe,omitempty"`
	// Nonce is that of the Connect to come. By it, a probe on soft0 shares the port that Listen gives.
	Nonce rdma.Nonce `json:"nonce,omitzero"`
}

// QPs counts those of all flows.
func (r *OpenRequest) QPs() (total int) {
	for _, qps := range slices.Concat(r.Out, r.In) {
		total += qps
	}
	return total
}

// Check refuses a request that does not hold together. It comes from another process.
func (r *OpenRequest) Check() error {
	isOutOfRange := func(qps int) bool { return qps < 1 || qps > spec.MaxQPs }
	if r.MessageBytes == 0 || r.QPs() == 0 || slices.ContainsFunc(slices.Concat(r.Out, r.In), isOutOfRange) {
		return errors.New("the coordinator's request is malformed")
	}
	return nil
}

// OpenReply describes the QPs, flow after flow.
type OpenReply struct {
	Out   []rdma.Endpoint `json:"out"`
	In    []rdma.Endpoint `json:"in"`
	Sinks []engine.Sink   `json:"sinks"`
	// Listener is set where a connection manager is used.
	Listener netip.AddrPort `json:"listener,omitzero"`
	// Sleeps is set where the threads will not poll: as asked, or since the agent found no two free cores.
	Sleeps  bool         `json:"sleeps,omitempty"`
	Posting rdma.Posting `json:"posting,omitzero"`
	// GPU describes the buffer where it is on one, and Findings says what to know of it.
	GPU      string           `json:"gpu,omitempty"`
	Findings []result.Finding `json:"findings,omitempty"`
}

// ConnectRequest gives the other end of each flow.
type ConnectRequest struct {
	Session control.Session `json:"session"`
	Nonce   rdma.Nonce      `json:"nonce"`
	Timeout time.Duration   `json:"timeout_ns"`
	Out     []Peer          `json:"out"`
	In      []Peer          `json:"in"`
}

// Peer is the other end of a flow.
type Peer struct {
	// Rank is the pattern's.
	Rank      int             `json:"rank"`
	End       route.End       `json:"end"`
	Endpoints []rdma.Endpoint `json:"endpoints"`
	// Number is that of the flow's first QP among its sender's, by which lists of DSCPs and ports are dealt out.
	Number int       `json:"number"`
	QPs    []plan.QP `json:"qps,omitempty"`
	// Own holds the class and the source ports that a flow list gives this flow.
	Own spec.Spec `json:"own,omitzero"`
	// These describe a receiver. FirstQP is the flow's place in its queue.
	Sinks    []engine.Sink  `json:"sinks,omitempty"`
	Listener netip.AddrPort `json:"listener,omitzero"`
	FirstQP  int            `json:"first_qp,omitempty"`
}

// Paths gives, for a resolved spec, the paths from an end to the peer's QPs.
func (p *Peer) Paths(s spec.Spec, own route.End) []rdma.Path {
	paths := route.Paths(s, own, p.End, p.Endpoints, p.Number)
	if p.Own.Options() != nil {
		// A flow's own lists are dealt out from its first QP.
		for i, path := range route.Paths(s.Merge(p.Own), own, p.End, p.Endpoints, 0) {
			paths[i].ServiceLevel = path.ServiceLevel
			if spec.DSCP.In(p.Own) || spec.TrafficClass.In(p.Own) {
				paths[i].TrafficClass = path.TrafficClass
				paths[i].ClassAsked = path.ClassAsked
			}
			if spec.UDPPort.In(p.Own) {
				paths[i].SourcePort = path.SourcePort
				paths[i].FlowLabel = path.FlowLabel
			}
		}
	}
	for i, qp := range p.QPs[:min(len(p.QPs), len(paths))] {
		paths[i].TrafficClass = qp.TrafficClass
		paths[i].ClassAsked = true
		if qp.UDPPort != 0 {
			paths[i].FlowLabel = route.FlowLabel(qp.UDPPort)
		}
	}
	return paths
}

// LoadRequest has a rank work out its steps.
type LoadRequest struct {
	Session      control.Session `json:"session"`
	Shape        pattern.Shape   `json:"shape"`
	Rank         int             `json:"rank"`
	MessageBytes uint64          `json:"message_bytes"`
}

// RunRequest carries out the loaded steps. See engine.Program.
type RunRequest struct {
	Session control.Session `json:"session"`
	// WarmUp, in place of the steps, passes one short message on every flow.
	WarmUp bool `json:"warm_up,omitempty"`
	// Start is by the agent's clock.
	Start          int64         `json:"start,omitempty"`
	Iterations     uint64        `json:"iterations"`
	Duration       time.Duration `json:"duration_ns,omitempty"`
	BytesPerSecond float64       `json:"bytes_per_second,omitempty"`
	Gap            time.Duration `json:"gap_ns,omitempty"`
	Stall          time.Duration `json:"stall_ns"`
	// Depth, unless 0, lowers the rank's tx depth.
	Depth int `json:"depth,omitempty"`
	// BurstBytes, unless 0, has the flows watched for outages. It is engine.ExchangeBurst.
	BurstBytes float64 `json:"burst_bytes,omitempty"`
}

// ProgressReply is what a rank has delivered so far. Share is of a counted run's whole.
type ProgressReply struct {
	Bytes uint64  `json:"bytes"`
	Share float64 `json:"share"`
}

// RunReply is what a rank delivered. Started is 0 where it sends nothing.
type RunReply struct {
	Started int64      `json:"started,omitempty"`
	Ended   int64      `json:"ended,omitempty"`
	Flows   []FlowDone `json:"flows,omitempty"`
	// Delivered includes the bytes of transfers that did not finish, up to the time Stopped.
	Delivered uint64 `json:"delivered,omitempty"`
	Stopped   int64  `json:"stopped,omitempty"`
	// Times is a latency.Histogram. It stays packed, since thousands of open ones would fill the coordinator.
	Times   json.RawMessage `json:"times,omitempty"`
	Failure *Failure        `json:"failure,omitempty"`
}

// FlowDone is an outgoing flow's totals, and whether that is all that it was to send.
type FlowDone struct {
	engine.FlowTotals
	Complete bool            `json:"complete"`
	Outages  []result.Outage `json:"outages,omitempty"`
	// Report counts the packets of this run alone.
	Report rdma.QPReport `json:"report,omitzero"`
}

// Failure is why a run ended early.
type Failure struct {
	Message string        `json:"message"`
	Cause   control.Cause `json:"cause"`
	// Cancelled is set where the coordinator ended it.
	Cancelled bool `json:"cancelled,omitempty"`
	// Flow is set where one is to blame.
	Flow *pattern.Flow `json:"flow,omitempty"`
}

// Err is the failure as an error.
func (f *Failure) Err() error { return &control.Error{Cause: f.Cause, Message: f.Message} }
