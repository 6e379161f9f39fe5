package result

import (
	"slices"
	"strings"

	"stride/internal/spec"
)

// ScanTest names the test that holds a scan's first rounds. The names of its other tests start with it.
const ScanTest = "scan"

// IsScan reports whether the test is one of a scan's. A test that a user gave such a name has a pattern or a measure.
func (t *Test) IsScan() bool {
	hasName := t.Name == ScanTest || strings.HasPrefix(t.Name, ScanTest+" ")
	return hasName && !spec.Pattern.In(t.Spec) && !spec.Measure.In(t.Spec)
}

// ScanPoint is the point of a scan's first rounds, or nil.
func (r *Run) ScanPoint() *Point {
	i := slices.IndexFunc(r.Points, func(p Point) bool { return p.Fabric != nil && p.Fabric.Pattern == ScanPattern })
	if i < 0 {
		return nil
	}
	return &r.Points[i]
}

// Scanned is the run's Scan, or for a scan that was stored without one, its ScanByHost.
func (r *Run) Scanned() *Scan {
	if r.Scan != nil {
		return r.Scan
	}
	return r.ScanByHost()
}

// ScanByHost has one port for each host, with the mean of all its flows. Every release stores that
// much. It is nil unless the run is a scan that came to its end.
func (r *Run) ScanByHost() *Scan {
	point := r.ScanPoint()
	if point == nil || r.Status != OK {
		return nil
	}
	faults := slices.Clone(r.Faults)
	ofRail := false
	for i := range faults {
		faults[i] = faults[i].Completed()
		faults[i].Device = ""
		ofRail = ofRail || faults[i].Scope == RailScope
	}
	scan := &Scan{}
	for _, host := range point.Fabric.Hosts {
		port := ScanPort{Host: host.Host, SendGbps: host.SendGbps, ReceiveGbps: host.ReceiveGbps}
		if host.SentBytes > 0 && host.ReceivedBytes > 0 && !ofRail {
			port.OwnFlows = 1 // at least
		}
		scan.Ports = append(scan.Ports, port)
	}
	scan.judgePorts(faults)
	return scan
}
