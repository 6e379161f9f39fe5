package diagnose

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"stride/internal/result"
	"stride/internal/spec"
)

// FabricObservation is a point that many ranks measured together, and all that was known around it.
type FabricObservation struct {
	// Spec is the traffic as a stream of Writes, with every setting filled in.
	Spec  spec.Spec
	Point *result.Point
	Hosts []FabricHost
	// Ports holds each port and direction, with what the pattern leaves it as its ceiling.
	Ports []result.Part
	// Counted holds the findings of the hosts' counters.
	Counted []result.Finding
	// Loopback is set where no cable need have been crossed.
	Loopback bool
	// HeldBack is set where the traffic was not free to fill its ports: it was paced, say, or had company.
	HeldBack bool
}

// FabricHost is the ports of one host, each as a rail to itself, and the host's own options.
type FabricHost struct {
	Rails   []Rail
	Choices spec.Spec
}

// FabricFindings is Findings for a fabric point. It adds to those that are already counted.
func FabricFindings(f FabricObservation) []result.Finding {
	findings := append(DeliveryFindings(f.Point), slowFlowFindings(f.Point)...)
	// headroom is how far above the ceiling a result may be, since every host's is an estimate.
	headroom := 1.0
	lossy := map[string]bool{}
	for _, finding := range f.Counted {
		lossy[finding.Host] = lossy[finding.Host] || finding.ID == "packet-loss"
	}
	for _, host := range f.Hosts {
		o := Observation{Spec: f.Spec.Merge(host.Choices), Point: f.Point, Rails: host.Rails}
		name := host.Rails[0].Client.Facts.Name
		if lossy[name] {
			findings = append(findings, o.lossyPriority()...)
		}
		ceiling := CeilingOf(o.Spec, f.Point.Fabric.MessageBytes, host.Rails...)
		if ceiling.Gbps == 0 {
			continue
		}
		headroom = max(headroom, ceiling.PossibleGbps/ceiling.Gbps)
		for _, finding := range slices.Concat(o.pcieBound(ceiling), o.bonded()) {
			finding.Host = name
			findings = append(findings, finding)
		}
	}
	// A rail to itself has each end twice.
	findings = slices.CompactFunc(findings, func(a, b result.Finding) bool { return reflect.DeepEqual(a, b) })
	if f.Point.CeilingGbps == 0 {
		return findings
	}
	if f.Point.BandwidthGbps > headroom*f.Point.CeilingGbps {
		whole := Ceiling{Gbps: f.Point.CeilingGbps, Bound: f.Point.CeilingBound}
		return append(findings, Observation{Point: f.Point, Loopback: f.Loopback}.aboveCeiling(whole))
	}
	// A slot that is too narrow lowers the ceiling itself, so it explains nothing below that.
	explains := func(finding result.Finding) bool {
		return finding.Severity != result.Info && finding.ID != "pcie-bound"
	}
	if !slices.ContainsFunc(slices.Concat(f.Counted, findings), explains) {
		findings = append(findings, f.belowCeiling()...)
	}
	return findings
}

// belowCeiling says whether a few ports lag or all do. It blames none, since one run cannot tell a
// port from the paths that its flows took.
func (f FabricObservation) belowCeiling() []result.Finding {
	const mostNamed = 4
	share := f.Point.BandwidthGbps / f.Point.CeilingGbps
	heldBack := f.HeldBack || f.Loopback || f.Point.Verified || f.Point.Fabric.MessageBytes < largeMessage
	if share >= LowShare || heldBack {
		return nil
	}
	var lagging []string
	for _, port := range f.Ports {
		if own := port.ActiveGbps / port.CeilingGbps; own < LowShare {
			lagging = append(lagging, fmt.Sprintf("%s (%.0f%%)", port.Name, 100*own))
		}
	}
	finding := result.Finding{
		ID: "below-ceiling", Severity: result.Warning,
		Message: fmt.Sprintf("%s the result is %.0f%% of the ceiling, and no counter says why; ",
			at(f.Point), 100*share),
	}
	switch {
	case len(lagging) == 0:
		finding.Message += "every port keeps up while it has data under way, " +
			"so the time goes into waiting for other ranks"
		finding.Fix = "raise --size, so that each step carries more"
	case 2*len(lagging) <= len(f.Ports):
		if more := len(lagging) - mostNamed; more > 0 {
			lagging = append(lagging[:mostNamed], fmt.Sprintf("%d more", more))
		}
		finding.Message += "most ports keep up, and these do not: " + strings.Join(lagging, ", ")
		finding.Fix = "run stride fabric scan, which tests these ports against good peers"
	default:
		finding.Message += "most ports are slow, as happens when flows share too few links or each QP has a limit"
		finding.Fix = "try --qps 4, which spreads a flow over more paths, and then stride fabric scan"
	}
	return []result.Finding{finding}
}

// DamageFindings tells a run that failed because data was wrong from one that failed in another way.
func DamageFindings(test string, damage error) []result.Finding {
	return []result.Finding{{
		ID: "data-damaged", Severity: result.Error, Test: test,
		Message: test + " delivered wrong data: " + damage.Error(),
		Fix:     "look for memory and PCIe errors in the hosts' dmesg, and test their NICs with stride selftest",
	}}
}
