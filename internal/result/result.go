// Package result holds what was measured. It is plain, versioned data: every output renders it,
// and every later release must read it. What was not measured is absent, never 0.
//
// A Run holds tests. A Test is one spec on its rails, and a Point is one of its sizes, measured once.
// A Check is a limit held against a point, and a Finding is something that a reader should know.
// Whatever measures builds the run through a Recorder, whose Watchers show and save it as it grows.
package result

import (
	"crypto/rand"
	"encoding/hex"
	"slices"
	"time"

	"stride/internal/spec"
)

// Schema names the version of the document.
const Schema = "stride.result/1"

// Status says how a run or a test ended, or that a run has not.
type Status string

// The statuses.
const (
	OK          Status = "ok"
	Failed      Status = "failed"
	Interrupted Status = "interrupted"
	// Running is never stored: the history gives it to an unfinished run whose process lives.
	Running Status = "running"
)

// Verdict says whether the limits were met.
type Verdict string

// The verdicts.
const (
	Pass         Verdict = "pass"
	Fail         Verdict = "fail"
	Inconclusive Verdict = "inconclusive"
)

// Run is the document of one run.
type Run struct {
	Schema  string    `json:"schema"`
	ID      string    `json:"id"`
	Started time.Time `json:"started"`
	Label   string    `json:"label,omitempty"`
	// Command is the command line, less what may be secret.
	Command []string `json:"command,omitempty"`
	Status  Status   `json:"status"`
	// Verdict is present where limits were given, a paced rate was missed or a path was slow.
	Verdict  Verdict   `json:"verdict,omitempty"`
	Hosts    []Host    `json:"hosts"`
	Tests    []Test    `json:"tests"`
	Points   []Point   `json:"points"`
	Checks   []Check   `json:"checks,omitempty"`
	Findings []Finding `json:"findings"`
	// Ends is present where the run failed before any test connected, or was for several pairs of hosts.
	Ends *Ends `json:"ends,omitempty"`
	// Prechecks, Flows and Faults come from fabric runs.
	Prechecks []Precheck `json:"prechecks,omitempty"`
	Flows     []Flow     `json:"flows,omitempty"`
	Faults    []Fault    `json:"faults,omitempty"`
	// Scan is present where a scan came to its end.
	Scan *Scan `json:"scan,omitempty"`
	// PerftestEnd is present where the run was read from a log of perftest's that shows its addresses.
	PerftestEnd *PerftestEnd `json:"perftest_end,omitempty"`
}

// Ends is a path as the command line names it.
type Ends struct {
	Client       string `json:"client,omitempty"`
	ClientDevice string `json:"client_device,omitempty"`
	Server       string `json:"server,omitempty"`
	// Hosts lists, in place of Client and Server, the hosts of a run on several pairs.
	Hosts string `json:"hosts,omitempty"`
}

// Connected reports whether any test came as far as choosing its ports.
func (r *Run) Connected() bool {
	return slices.ContainsFunc(r.Tests, func(test Test) bool { return len(test.Rails) > 0 })
}

// New starts a document.
func New(label string) *Run {
	var id [8]byte
	_, _ = rand.Read(id[:]) // never fails
	return &Run{
		Schema: Schema, ID: hex.EncodeToString(id[:]), Started: time.Now().UTC().Truncate(time.Millisecond),
		Label: label, Status: OK, Hosts: []Host{}, Tests: []Test{}, Points: []Point{}, Findings: []Finding{},
	}
}

// Unfinished returns a copy to save while the run is under way. It is marked as interrupted, since that is
// what the run was if no later copy replaces it.
func (r *Run) Unfinished() *Run {
	soFar := *r
	soFar.Status = Interrupted
	if soFar.Verdict == Pass {
		soFar.Verdict = Inconclusive
	}
	return &soFar
}

// Test returns the test with the given name, or nil. The pointer lasts until a test is added.
func (r *Run) Test(name string) *Test {
	for i := range r.Tests {
		if r.Tests[i].Name == name {
			return &r.Tests[i]
		}
	}
	return nil
}

// Test is one spec and how it was run. Its name is unique within the run.
type Test struct {
	Name     string    `json:"name"`
	Spec     spec.Spec `json:"spec"` // as asked
	Status   Status    `json:"status"`
	Error    string    `json:"error,omitempty"`
	Settings []Setting `json:"settings,omitempty"`
	Rails    []Rail    `json:"rails,omitempty"`
	// Swept holds the values that set the test apart from the others of its sweep or matrix.
	Swept spec.Swept `json:"swept,omitempty"`
	// Pair is present where both ends ran on hosts that the command launched.
	Pair *HostPair `json:"pair,omitempty"`
	// Ports holds the ports of a fabric test, with the addresses that carried it. See MaxPorts.
	Ports []RailEnd `json:"ports,omitempty"`
	// FlowList is present where a fabric test sent one.
	FlowList *FlowList `json:"flow_list,omitempty"`
	// Beside describes the jobs that ran at once with a latency probe, or the flow lists that did with another job.
	Beside []string `json:"beside,omitempty"`
	// Loopback is set where both ends ran on one host, so that no cable need have been crossed.
	Loopback bool `json:"loopback,omitempty"`
	// UnknownOptions is what the test asked for and this release cannot read: a later release's
	// options, or perftest's. It keeps the test from passing for a plain one.
	UnknownOptions string `json:"unknown_options,omitempty"`
}

// SweepName is the name that the test shares with the others of its sweep, or else its own.
func (t *Test) SweepName() string { return t.Swept.SweepName(t.Name) }

// Source says where a setting's value came from.
type Source string

// The sources, strongest first.
const (
	FromFlag    Source = "flag"
	FromTuned   Source = "tuned"
	FromProfile Source = "profile"
	FromDefault Source = "default"
)

// Setting is a value that the test really used. Its name is an option's key where one sets it.
type Setting struct {
	// Host is empty where the value holds for both ends.
	Host   string `json:"host,omitempty"`
	Name   string `json:"name"`
	Value  string `json:"value"`
	Source Source `json:"source"`
	Why    string `json:"why,omitempty"`
	// Sizes lists the message sizes that the value holds for, where it does not hold for all.
	Sizes []uint64 `json:"sizes,omitempty"`
}

// Rail is a pair of ports and the QPs between them.
type Rail struct {
	Protocol string  `json:"protocol"`
	Client   RailEnd `json:"client"`
	Server   RailEnd `json:"server"`
	// QPs holds the first MaxListedQPs of QPCount.
	QPCount int  `json:"qp_count"`
	QPs     []QP `json:"qps,omitempty"`
	// WhyPorts and WhyAddresses name the preferences that chose them.
	WhyPorts     string `json:"why_ports,omitempty"`
	WhyAddresses string `json:"why_addresses,omitempty"`
}

// MaxListedQPs bounds Rail.QPs.
const MaxListedQPs = 64

// RailEnd is one end's port and address.
type RailEnd struct {
	Host     string `json:"host"`
	Device   string `json:"device"`
	Port     int    `json:"port"`
	LID      uint16 `json:"lid,omitempty"`
	GID      string `json:"gid,omitempty"`
	GIDIndex *int   `json:"gid_index,omitempty"`
	GIDType  string `json:"gid_type,omitempty"`
	// Address is the IP address where a connection manager is used.
	Address string `json:"address,omitempty"`
	// Netdev is the network interface that has the GID or the address.
	Netdev string `json:"netdev,omitempty"`
}

// QP is one connection's numbers at both ends.
type QP struct {
	ClientQPN uint32 `json:"client_qpn"`
	ClientPSN uint32 `json:"client_psn"`
	ServerQPN uint32 `json:"server_qpn"`
	ServerPSN uint32 `json:"server_psn"`
}

// Check is one limit held against one point.
type Check struct {
	Test      string  `json:"test"`
	Repeat    int     `json:"repeat"`
	SizeBytes uint64  `json:"size_bytes"`
	Limit     string  `json:"limit"` // an option's key, or a name such as outage or coverage
	Verdict   Verdict `json:"verdict"`
	Message   string  `json:"message"`
}

// Severity ranks a finding.
type Severity string

// The severities.
const (
	Info    Severity = "info"
	Warning Severity = "warning"
	Error   Severity = "error"
)

// Finding is something that a reader of the numbers should know.
type Finding struct {
	ID       string   `json:"id"`
	Severity Severity `json:"severity"`
	Test     string   `json:"test,omitempty"`
	Host     string   `json:"host,omitempty"`
	Device   string   `json:"device,omitempty"`
	Message  string   `json:"message"`
	Fix      string   `json:"fix,omitempty"`
	// Events is, for packet-loss, how many gaps, resends or discards the port counted: the most of the three.
	Events uint64 `json:"events,omitempty"`
	// End is the client or the server, where experiments have singled one out.
	End string `json:"end,omitempty"`
	// Experiments are those that the finding rests on, in the order in which they ran.
	Experiments []Experiment `json:"experiments,omitempty"`
}
