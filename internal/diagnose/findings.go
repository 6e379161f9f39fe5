package diagnose

import (
	"fmt"
	"slices"
	"time"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
)

// Observation is a measured point and all that was known around it.
type Observation struct {
	// Spec is the test with every setting filled in.
	Spec  spec.Spec
	Point *result.Point
	Rails []Rail
	// ClientChanges and ServerChanges are how far each host's counters rose during the point.
	ClientChanges, ServerChanges host.Counters
	// RoundTrip is the path's when idle, or 0 where it was not measured.
	RoundTrip time.Duration
	Loopback  bool
}

// The findings that guess why a point was slow. Experiments raise them too.
const (
	belowCeilingID = "below-ceiling"
	inFlightID     = "too-little-in-flight"
	cpuBoundID     = "cpu-bound"
)

// fullShare is the share of its ceiling from which a result needs no excuse.
const fullShare = 0.9

// Slow reports whether the point is a stream that was free to go faster and may have had room to.
func (o Observation) Slow() bool {
	keptPace := spec.Pace.In(o.Spec) && PaceChecks(o.Point) == nil
	if spec.Measure.Of(o.Spec) != spec.Bandwidth || keptPace || spec.Window.In(o.Spec) {
		return false
	}
	ceiling := CeilingOf(o.Spec, o.Point.SizeBytes, o.Rails...)
	return ceiling.Gbps == 0 || o.Point.BandwidthGbps < fullShare*ceiling.Gbps
}

// Findings says what a reader of the point should know.
func Findings(o Observation) []result.Finding {
	if len(o.Rails) == 0 {
		return nil
	}
	ceiling := CeilingOf(o.Spec, o.Point.SizeBytes, o.Rails...)
	streams := spec.Measure.Of(o.Spec) == spec.Bandwidth
	slow := o.Slow()

	client := o.Rails[0].Client
	server := o.Rails[0].Server
	findings := CounterFindings(client.Facts, o.ClientChanges, slow)
	findings = append(findings, CounterFindings(server.Facts, o.ServerChanges, slow)...)
	if !o.Loopback {
		findings = append(findings, tcpLoss(client, o.ClientChanges[host.TCPSource])...)
		findings = append(findings, tcpLoss(server, o.ServerChanges[host.TCPSource])...)
	}
	if slices.ContainsFunc(findings, func(f result.Finding) bool { return f.ID == "packet-loss" }) {
		findings = append(findings, o.lossyPriority()...)
	}
	if streams && ceiling.Gbps > 0 {
		findings = append(findings, o.againstCeiling(ceiling)...)
	}
	findings = slices.Concat(findings, DeliveryFindings(o.Point), slowPartFindings(o.Point), warmUpFindings(o.Point))
	if slow || !streams {
		findings = append(findings, o.cpuShared()...)
	}
	if slow {
		explained := slices.ContainsFunc(findings, func(f result.Finding) bool { return f.Severity != result.Info })
		findings = append(findings, o.whySlow(ceiling, explained)...)
	}
	for i := range findings {
		findings[i].Test = o.Point.Test
	}
	return findings
}

// lossyPriority names the commonest cause of loss: PFC is set up, and the test's traffic misses it.
func (o Observation) lossyPriority() []result.Finding {
	traffic := spec.ServiceLevel.Set(o.Spec, spec.ServiceLevel.Of(o.Spec))
	// rdma_cm has a default class of its own.
	if !spec.DSCP.In(traffic) && !spec.RDMACM.Of(traffic) {
		traffic = spec.TrafficClass.Set(traffic, spec.TrafficClass.Of(traffic))
	}
	var checks checklist
	for _, rail := range o.Rails {
		for _, end := range rail.ends() {
			if check := checkPFC(end, traffic); check.Tripped() {
				check.Outcome = Warn
				check.Evidence = "this may explain the loss: " + check.Evidence
				checks.add("lossy-priority", end, check)
			}
		}
	}
	findings := make([]result.Finding, len(checks))
	for i, check := range checks {
		findings[i] = check.Finding()
	}
	return findings
}

func (o Observation) at() string { return at(o.Point) }

func (o Observation) againstCeiling(ceiling Ceiling) []result.Finding {
	var findings []result.Finding
	if o.Point.BandwidthGbps > ceiling.PossibleGbps {
		findings = append(findings, o.aboveCeiling(ceiling))
	}
	return slices.Concat(findings, o.pcieBound(ceiling), o.bonded(), o.unequalEnds())
}

func (o Observation) aboveCeiling(ceiling Ceiling) result.Finding {
	cause := "the link's reported rate is wrong, or the data did not cross it"
	if o.Loopback {
		cause = "on one host the NIC can loop traffic back without using its link"
	}
	return result.Finding{
		ID: "above-ceiling", Severity: result.Warning,
		Message: fmt.Sprintf("%.4g Gb/s %s is above the ceiling of %.4g Gb/s (%s): %s",
			o.Point.BandwidthGbps, o.at(), ceiling.Gbps, ceiling.Bound, cause),
		Fix: "do not quote this as the link's speed; run between two hosts, and try stride write bw --verify",
	}
}

const (
	// largeMessage is the size below which a NIC's message rate binds before any link does.
	largeMessage = 16 << 10
	// LowShare is the share of its ceiling below which a result warns even without a known cause.
	LowShare = 0.8
)

// whySlow looks for a cause, and failing that warns of a result that is far below its ceiling.
func (o Observation) whySlow(ceiling Ceiling, explained bool) []result.Finding {
	findings := slices.Concat(o.tooLittleInFlight(ceiling), o.cpuBound(ceiling))
	share := o.Point.BandwidthGbps / ceiling.Gbps
	heldBack := o.Point.SizeBytes < largeMessage || o.Loopback || o.Point.Verified || spec.Pace.In(o.Spec)
	if explained || len(findings) > 0 || ceiling.Gbps == 0 || share >= LowShare || heldBack {
		return findings
	}
	return []result.Finding{{
		ID: belowCeilingID, Severity: result.Warning,
		Message: fmt.Sprintf("%s the result is %.0f%% of the ceiling, and no counter says why; "+
			"a slower link on the path or a limit on each QP would look like this", o.at(), 100*share),
		Fix: "try --qps 4, then stride doctor HOST and stride tune",
	}}
}

// tooLittleInFlight holds the result against Little's law: no more than a window per round trip.
func (o Observation) tooLittleInFlight(ceiling Ceiling) []result.Finding {
	const near = 0.7 // a result this close to the bound, on either side, is taken to be held by it
	if o.RoundTrip <= 0 {
		return nil
	}
	option, depth := inFlightLimit(o.Spec)
	window := depth * spec.QPs.Of(o.Spec) * len(o.Rails)
	if spec.Bidirectional.Of(o.Spec) {
		window *= 2
	}
	allowed := float64(window) * float64(o.Point.SizeBytes) * 8 / o.RoundTrip.Seconds() / 1e9
	// A message also occupies the link, which matters where few are in flight.
	expected := allowed
	if ceiling.Gbps > 0 {
		expected = 1 / (1/allowed + 1/(ceiling.Gbps*float64(window)))
	}
	if measured := o.Point.BandwidthGbps; measured < near*expected || measured > allowed/near {
		return nil
	}
	fix := fmt.Sprintf("raise --%s (now %d), --qps or --size", option.Name, depth)
	if most := o.mostReads(); option == spec.Reads && depth == most {
		fix = fmt.Sprintf("raise --qps or --size; the devices allow only %d outstanding reads on a QP", most)
	}
	return []result.Finding{{
		ID: inFlightID, Severity: result.Warning,
		Message: fmt.Sprintf("%s, %d in flight over a round trip of %.1f µs allow only about %.4g Gb/s, "+
			"so the queue depth is probably the limit",
			o.at(), window, o.RoundTrip.Seconds()*1e6, expected),
		Fix: fix,
	}}
}

// inFlightLimit gives the option that bounds a QP's messages in flight, and its value.
func inFlightLimit(s spec.Spec) (spec.Typed[int], int) {
	option := spec.TxDepth
	verb := spec.Verb.Of(s)
	// Such a QP has a limit of its own on outstanding Reads and atomics.
	limitedByReads := (verb == spec.Read || verb == spec.Atomic) && s.Transport().Acknowledged
	switch {
	case limitedByReads && spec.Reads.Of(s) < spec.TxDepth.Of(s):
		option = spec.Reads
	case verb == spec.Send && spec.RxDepth.Of(s) < spec.TxDepth.Of(s):
		option = spec.RxDepth
	}
	return option, option.Of(s)
}

func (o Observation) mostReads() int {
	ours := o.Rails[0].Client.device().Limits
	theirs := o.Rails[0].Server.device().Limits
	return min(ours.ReadsIssued, ours.ReadsAccepted, theirs.ReadsIssued, theirs.ReadsAccepted)
}

func (o Observation) onHardware() bool { return o.Rails[0].Client.device().Kind == rdma.Hardware }

// cpuBound is silent on software devices, where the CPU is the NIC.
func (o Observation) cpuBound(ceiling Ceiling) []result.Finding {
	const (
		// busyPercent is the share of polls that find work in a thread that can hardly keep up.
		busyPercent = 90
		// warnFromBytes is the size from which one CPU should fill the link.
		warnFromBytes = 4 << 10
	)
	var findings []result.Finding
	for _, use := range o.Point.CPU {
		if use.BusyPercent == nil || *use.BusyPercent < busyPercent || !o.onHardware() {
			continue
		}
		finding := result.Finding{
			ID: cpuBoundID, Severity: result.Info, Host: use.Host,
			Message: fmt.Sprintf("%s the %s found work in %.0f%% of its polls, so its CPU was probably the limit, "+
				"not the NIC", o.at(), use.Role, *use.BusyPercent),
			Fix: "raise --threads, --post-list or --size",
		}
		if ceiling.Gbps > 0 && o.Point.SizeBytes >= warnFromBytes && !o.Point.Verified {
			finding.Severity = result.Warning
		}
		findings = append(findings, finding)
	}
	return findings
}

// cpuShared looks at the ends that poll without a break, and so should have had whole cores.
func (o Observation) cpuShared() []result.Finding {
	const (
		// leastCorePercent leaves room for interrupts and the kernel's own work.
		leastCorePercent = 75
		// shortestSeconds is a few of the ticks in which the kernel accounts for CPU time.
		shortestSeconds = 0.05
	)
	sleeps := spec.Events.Of(o.Spec) || spec.Pace.In(o.Spec)
	if sleeps || o.Point.Seconds < shortestSeconds || !o.onHardware() {
		return nil
	}
	poster := "client"
	if spec.Reverse.Of(o.Spec) {
		poster = "server"
	}
	var findings []result.Finding
	for _, use := range o.Point.CPU {
		pollers := use.Threads
		// The threads that take the other direction's plain Writes and Reads sleep.
		if spec.Bidirectional.Of(o.Spec) && spec.Verb.Of(o.Spec) != spec.Send && !spec.Immediate.Of(o.Spec) {
			pollers /= 2
		}
		polls := use.Role == poster || use.BusyPercent != nil
		share := use.Percent / float64(max(pollers, 1))
		if polls && share < leastCorePercent {
			findings = append(findings, result.Finding{
				ID: "cpu-shared", Severity: result.Warning, Host: use.Host,
				Message: fmt.Sprintf("%s a polling thread of the %s got only %.0f%% of a core; "+
					"other work probably took the rest, which lowers rates and lengthens the latency tail",
					o.at(), use.Role, share),
				Fix: "pick idle cores with --cpus, or run when the host is quiet",
			})
		}
	}
	return findings
}
