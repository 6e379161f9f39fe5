package result

import (
	"cmp"
	"slices"
	"strings"
)

// Scan is what a scan learnt besides its faults.
type Scan struct {
	// Ports holds every port, also those that no flow reached.
	Ports    []ScanPort `json:"ports"`
	Coverage Coverage   `json:"coverage"`
	// Topology is absent where nothing is known of the switches.
	Topology *Topology `json:"topology,omitempty"`
}

// PortVerdict says what a scan found of one port.
type PortVerdict string

// The verdicts on a port.
const (
	PortPassed  PortVerdict = "pass"
	PortAtFault PortVerdict = "fault"
	// PortNotMeasured is for a port that had no flows, or only flows that a fault elsewhere spoiled.
	PortNotMeasured PortVerdict = "not-measured"
)

// ScanPort is one port's own figures.
type ScanPort struct {
	Host string `json:"host"`
	// Device is empty for a host that was not reached or has no port.
	Device string `json:"device,omitempty"`
	// Rail is the rail's number, as in a Fault. It is empty for a port that is on none.
	Rail    string `json:"rail,omitempty"`
	Address string `json:"address,omitempty"`
	// Switch is the Name of the one that the port hangs on.
	Switch  string      `json:"switch,omitempty"`
	Verdict PortVerdict `json:"verdict"`
	// Flows counts those from and to the port. OwnFlows leaves out those that a fault elsewhere explains.
	Flows    int `json:"flows,omitempty"`
	OwnFlows int `json:"own_flows,omitempty"`
	// SendGbps and ReceiveGbps are the port's typical rates. They and the figures below come from its
	// own flows, or from all of its flows where it has none of its own.
	SendGbps    float64 `json:"send_gbps,omitempty"`
	ReceiveGbps float64 `json:"receive_gbps,omitempty"`
	// LossPercent is the share of packets that were lost or resent, where they are counted.
	LossPercent *float64 `json:"loss_percent,omitempty"`
	// RoundTripNs is the typical round trip of an idle path.
	RoundTripNs float64 `json:"round_trip_ns,omitempty"`
}

// Name is the port's name as a Component.
func (p *ScanPort) Name() string { return PortName(p.Host, p.Device) }

// Coverage says how much of the fabric a scan's flows crossed.
type Coverage struct {
	Ports         int `json:"ports"`
	MeasuredPorts int `json:"measured_ports"`
	// Cables counts the known cables between switches, and CrossedCables those that a flow is known to have crossed.
	Cables        int `json:"cables,omitempty"`
	CrossedCables int `json:"crossed_cables,omitempty"`
	// Paths counts the flows that differ in an address or a port, and so may differ in their path.
	Paths  int `json:"paths,omitempty"`
	Rounds int `json:"rounds,omitempty"`
	// Message says what the numbers do not, such as how sure the scan is to have met every equal-cost path.
	Message string `json:"message,omitempty"`
}

// MaxCables bounds Topology.Cables. Past it, those that a fault names are kept first.
const MaxCables = 32_768

// Topology is the switches and the cables between them. A host's cable is its ScanPort's Switch.
type Topology struct {
	// Sources says where it came from, such as "traces" or a file's name.
	Sources  []string `json:"sources,omitempty"`
	Switches []Switch `json:"switches"`
	Cables   []Cable  `json:"cables,omitempty"`
	// OmittedCables counts those past MaxCables.
	OmittedCables int `json:"omitted_cables,omitempty"`
}

// Switch is one switch. Its Name is unique, and is an address or a subnet where no source names it.
type Switch struct {
	Name string `json:"name"`
	// Tier is 1 for a leaf, 2 for a spine and so on. It is absent where it is not known.
	Tier      int      `json:"tier,omitempty"`
	Addresses []string `json:"addresses,omitempty"`
	// Unknown is set where it stands for one or more switches that did not show themselves.
	Unknown bool `json:"unknown,omitempty"`
}

// Cable joins two switches. Its Name is unique.
type Cable struct {
	Name string   `json:"name"`
	A    CableEnd `json:"a"`
	B    CableEnd `json:"b"`
	// Flows counts those that are known to have crossed it, either way.
	Flows int `json:"flows,omitempty"`
}

// CableEnd is a switch's port.
type CableEnd struct {
	Switch  string `json:"switch"`
	Port    string `json:"port,omitempty"`
	Address string `json:"address,omitempty"`
}

// EndScan records a scan, once its faults are recorded. It gives each port its Verdict, adds the ports and hosts
// that only a fault names, counts the ports for Coverage, and keeps the Topology within its bounds.
func (r *Recorder) EndScan(scan Scan) {
	scan.judgePorts(r.Run.Faults)
	if scan.Topology != nil {
		scan.Topology.bound(r.Run.Faults)
	}
	r.Run.Scan = &scan
}

func (s *Scan) judgePorts(faults []Fault) {
	blamed := map[string]bool{}
	for _, fault := range faults {
		if fault.BlamesHost() {
			blamed[PortName(fault.Host, fault.Device)] = true
		}
	}
	listed := map[string]bool{}
	for i := range s.Ports {
		port := &s.Ports[i]
		names := port.Aliases()
		for _, name := range names {
			listed[name] = true
		}
		switch {
		case slices.ContainsFunc(names, func(name string) bool { return blamed[name] }):
			port.Verdict = PortAtFault
		case port.OwnFlows > 0:
			port.Verdict = PortPassed
		default:
			port.Verdict = PortNotMeasured
		}
	}
	for _, fault := range faults {
		name := PortName(fault.Host, fault.Device)
		if fault.BlamesHost() && !listed[name] {
			listed[name] = true
			s.Ports = append(s.Ports, ScanPort{Host: fault.Host, Device: fault.Device, Verdict: PortAtFault})
		}
	}
	s.Coverage.Ports = len(s.Ports)
	s.Coverage.MeasuredPorts = 0
	for i := range s.Ports {
		if s.Ports[i].OwnFlows > 0 {
			s.Coverage.MeasuredPorts++
		}
	}
}

// Aliases lists the names by which a fault may blame the port: its own, its device's and its host's.
func (p *ScanPort) Aliases() []string {
	device, _, _ := strings.Cut(p.Device, ":")
	return []string{p.Name(), PortName(p.Host, device), p.Host}
}

// bound keeps the cables that faults name, then those of switches that faults name, then the rest.
func (t *Topology) bound(faults []Fault) {
	if len(t.Cables) <= MaxCables {
		return
	}
	named := map[string]bool{}
	for _, fault := range faults {
		named[fault.Completed().Blames.Name] = true
		for _, candidate := range fault.Candidates {
			named[candidate.Name] = true
		}
	}
	rank := func(cable Cable) int {
		switch {
		case named[cable.Name]:
			return 0
		case named[cable.A.Switch] || named[cable.B.Switch]:
			return 1
		}
		return 2
	}
	slices.SortStableFunc(t.Cables, func(a, b Cable) int { return cmp.Compare(rank(a), rank(b)) })
	t.OmittedCables += len(t.Cables) - MaxCables
	t.Cables = slices.Clone(t.Cables[:MaxCables])
}
