package compare

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"stride/internal/result"
	"stride/internal/spec"
)

// ScanChange sets a side's newest scan against the baseline's.
type ScanChange struct {
	Side   int           `json:"side"`
	Faults []FaultChange `json:"faults"`
	Ports  []PortChange  `json:"ports"`
	// ChangePercent is that of the median port. NoisePercent is the loss that chance may give any one port.
	ChangePercent *float64 `json:"change_percent,omitempty"`
	NoisePercent  *float64 `json:"noise_percent,omitempty"`
	// Note says why the ports' rates were not compared, or why the scan does not pass although its ports do.
	Note   string `json:"note,omitempty"`
	Passes bool   `json:"passes"`
}

// PortChange is one port in two scans.
type PortChange struct {
	Port      string           `json:"port"`
	Baseline  *result.ScanPort `json:"baseline,omitempty"`
	Candidate *result.ScanPort `json:"candidate,omitempty"`
	// Direction is the one that ChangePercent is for: that which lost most, or else gained most.
	Direction     string   `json:"direction,omitempty"`
	ChangePercent *float64 `json:"change_percent,omitempty"`
	Verdict       Verdict  `json:"verdict"`
	Passes        bool     `json:"passes"`
	Note          string   `json:"note,omitempty"`
}

// compareScans is nil unless the newest run of each side is a scan that came to its end.
func compareScans(baseSide, otherSide Side, options Options) *ScanChange {
	baseRun := baseSide.newest()
	otherRun := otherSide.newest()
	base := baseRun.Scan
	other := otherRun.Scan
	ratesNote := ""
	if base == nil || other == nil {
		base = baseRun.ScanByHost()
		other = otherRun.ScanByHost()
		if len(baseRun.Faults)+len(otherRun.Faults) > 0 {
			ratesNote = "rates are not compared: a scan has only its hosts' mean flows, which any fault lowers"
		}
	}
	if base == nil || other == nil {
		return nil
	}
	change := &ScanChange{
		Faults: faultChanges(baseRun, otherRun, other, options),
		Ports:  pairPorts(base, other),
		Note:   ratesNote,
	}
	was := askedOf(baseRun, options)
	is := askedOf(otherRun, options)
	sameOptions := was == is
	if !sameOptions {
		change.Note = fmt.Sprintf("rates are not compared: one scan ran with %s, and the other with %s", was, is)
	}
	rules := portRules{Options: options}
	if change.Note == "" {
		rules.measureNoise(change)
	}
	change.Passes = sameOptions && len(change.Ports) > 0
	for i := range change.Ports {
		rules.decide(&change.Ports[i])
		change.Passes = change.Passes && change.Ports[i].Passes
	}
	for _, fault := range change.Faults {
		change.Passes = change.Passes && fault.Passes
	}
	if cause := change.overallFailure(otherRun, options); change.Passes && cause != "" {
		change.Passes = false
		change.Note = cause
	}
	return change
}

// overallFailure says why a scan fails although each of its ports passes. It is empty if the scan does not.
func (c *ScanChange) overallFailure(candidate *result.Run, options Options) string {
	switch {
	case c.ChangePercent != nil && exceeds(-*c.ChangePercent, options.ThresholdPercent):
		return fmt.Sprintf("the median port changed by %+.1f%%", *c.ChangePercent)
	case candidate.Verdict == result.Inconclusive:
		return "the newer scan is inconclusive"
	}
	return ""
}

// askedOf spells the options of a scan that bear on its rates.
func askedOf(run *result.Run, options Options) string {
	var words []string
	if point := run.ScanPoint(); point != nil {
		words = append(words, "--size", spec.FormatBytes(point.SizeBytes))
	}
	if test := run.Test(result.ScanTest); test != nil {
		words = append(words, defining(test, options.Ignore).Args()...)
		if buffers := memoryOf(test, options.Ignore); buffers.onGPU {
			words = append(words, "in GPU memory", buffers.dataDirect)
		}
	}
	return strings.TrimSpace(strings.Join(words, " "))
}

// pairPorts lines ports up by name. A host that was not reached has one entry, which stands for each of its ports.
func pairPorts(base, other *result.Scan) []PortChange {
	index := func(scan *result.Scan) map[string]*result.ScanPort {
		ports := map[string]*result.ScanPort{}
		for i := range scan.Ports {
			ports[scan.Ports[i].Name()] = &scan.Ports[i]
		}
		return ports
	}
	find := func(ports map[string]*result.ScanPort, like *result.ScanPort) *result.ScanPort {
		for _, name := range like.Aliases() {
			if ports[name] != nil {
				return ports[name]
			}
		}
		return nil
	}
	inBase := index(base)
	inOther := index(other)
	var changes []PortChange
	paired := map[*result.ScanPort]bool{}
	add := func(name string, was, is *result.ScanPort) {
		changes = append(changes, PortChange{Port: name, Baseline: was, Candidate: is})
		paired[was] = true
		paired[is] = true
	}
	for i := range other.Ports {
		if was := find(inBase, &other.Ports[i]); was != nil {
			add(other.Ports[i].Name(), was, &other.Ports[i])
		}
	}
	for i := range base.Ports {
		if was := &base.Ports[i]; !paired[was] {
			add(was.Name(), was, find(inOther, was))
		}
	}
	for i := range other.Ports {
		if is := &other.Ports[i]; !paired[is] {
			add(is.Name(), nil, is)
		}
	}
	return changes
}

// shift is the logarithm of the ratio of one direction's rates.
type shift struct {
	direction string
	log       float64
}

// shifts is empty unless both scans have rates that are the port's own.
func (p *PortChange) shifts() (shifts []shift) {
	was := p.Baseline
	is := p.Candidate
	if was == nil || is == nil || was.OwnFlows == 0 || is.OwnFlows == 0 {
		return nil
	}
	add := func(direction string, from, to float64) {
		if from > 0 && to > 0 {
			shifts = append(shifts, shift{direction, math.Log(to) - math.Log(from)})
		}
	}
	add(result.Outbound, was.SendGbps, is.SendGbps)
	add(result.Inbound, was.ReceiveGbps, is.ReceiveGbps)
	return shifts
}

// portRules hold for all ports of two scans.
type portRules struct {
	Options
	ratesComparable bool
	// noise is the largest shift that chance explains. It is infinite where the ports are too few to tell.
	noise float64
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// measureNoise estimates the noise without repeats. Most ports do not change, so the scatter of their changes is noise.
func (rules *portRules) measureNoise(change *ScanChange) {
	const (
		// deviationsPerMAD turns a median absolute deviation into a standard deviation.
		deviationsPerMAD = 1.4826
		fewestPorts      = 3
	)
	rules.ratesComparable = true
	rules.noise = math.Inf(1)
	var logs []float64
	ports := 0
	for i := range change.Ports {
		shifts := change.Ports[i].shifts()
		ports += min(1, len(shifts))
		for _, s := range shifts {
			logs = append(logs, s.log)
		}
	}
	if ports == 0 {
		return
	}
	typical := median(logs)
	change.ChangePercent = new(percent(typical))
	if ports < fewestPorts {
		return
	}
	deviations := make([]float64, len(logs))
	for i, log := range logs {
		deviations[i] = math.Abs(log - typical)
	}
	// Each flow counts at both of its ends, and a median makes use of about half of its values.
	freedom := float64(ports) / 2
	rules.noise = critical(alpha/float64(len(logs)), freedom) * deviationsPerMAD * median(deviations)
	change.NoisePercent = new(math.Abs(percent(-rules.noise)))
}

// decide gives a port its verdict. A scan's own verdict on the port counts for more than its rate.
func (rules *portRules) decide(p *PortChange) {
	was := p.Baseline
	is := p.Candidate
	byRate := rules.compareRates(p)
	switch {
	case is == nil:
		p.settle(Missing, false, "only in the older scan")
	case is.Verdict == result.PortAtFault && (was == nil || was.Verdict != result.PortAtFault):
		p.settle(Worse, false, "it is newly at fault")
	case was == nil:
		p.settle(Missing, false, "only in the newer scan")
	case is.Verdict == result.PortNotMeasured:
		p.settle(Missing, false, "the newer scan did not measure it")
	case was.Verdict == result.PortAtFault && is.Verdict == result.PortPassed:
		p.settle(Better, true, "it is no longer at fault")
	case was.Verdict == result.PortNotMeasured:
		p.settle(Unclear, true, "the older scan did not measure it")
	case is.Verdict == result.PortAtFault && byRate != Worse:
		p.settle(Same, true, "it is at fault in both")
	case byRate == Unclear:
		// Among thousands of ports, noise alone takes some past the limit.
		p.settle(Unclear, !exceeds(-*p.ChangePercent, intervalFactor*rules.ThresholdPercent), "that could be noise")
	default:
		p.settle(byRate, byRate != Worse, "")
	}
	if rules.Gate && p.Verdict == Unclear && !p.Passes {
		p.Verdict = Inconclusive
	}
}

func (p *PortChange) settle(verdict Verdict, passes bool, note string) {
	p.Verdict = verdict
	p.Passes = passes
	p.Note = note
}

// compareRates records the direction that changed most, a loss before a gain, and judges by that alone.
func (rules *portRules) compareRates(p *PortChange) Verdict {
	shifts := p.shifts()
	if shifts == nil || !rules.ratesComparable {
		return Same
	}
	slices.SortStableFunc(shifts, func(a, b shift) int { return cmp.Compare(a.log, b.log) })
	lowest := shifts[0]
	highest := shifts[len(shifts)-1]
	shown := highest
	if exceeds(-percent(lowest.log), rules.ThresholdPercent) || -lowest.log > highest.log {
		shown = lowest
	}
	p.Direction = shown.direction
	p.ChangePercent = new(percent(shown.log))
	switch {
	case !exceeds(math.Abs(*p.ChangePercent), rules.ThresholdPercent):
		return Same
	case math.Abs(shown.log) <= rules.noise:
		return Unclear
	case shown.log < 0:
		return Worse
	}
	return Better
}

// keepsScanPoint reports whether a point is still judged when two scans are compared port by port. Retests never
// are, since only some scans have them. The mean flow is, if each side has enough scans to count as repeats.
func (p pair) keepsScanPoint() bool {
	test := p.either().test
	repeated := min(len(p.base.repeats()), len(p.other.repeats())) >= MinRepeats
	return !test.IsScan() || test.Name == result.ScanTest && repeated
}
