package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"stride/internal/result"
	"stride/internal/spec"
)

func percentOf(share float64) string {
	const small = 0.01
	if share < small {
		return fmt.Sprintf("%.2g%%", 100*share)
	}
	return fmt.Sprintf("%.0f%%", 100*share)
}

func found(id, fix, format string, args ...any) *result.Finding {
	return &result.Finding{ID: id, Message: fmt.Sprintf(format, args...), Fix: fix}
}

// opening starts every finding of an inquiry.
func (q *inquiry) opening() string {
	subject := "the test"
	if q.Part != nil {
		subject = partName(*q.Part)
	}
	return fmt.Sprintf("%s %s reached %s of its ceiling; ", q.at(), subject, percentOf(q.tested))
}

// poster is the end that posts the requests.
func (q *inquiry) poster() Role {
	if spec.Reverse.Of(q.base) {
		return ServerRole
	}
	return ClientRole
}

// way is the direction of the data.
func (q *inquiry) way() string {
	from := q.poster()
	if spec.Verb.Of(q.base) == spec.Read {
		from = from.other()
	}
	return fmt.Sprintf("from %s to %s", q.name(from), q.name(from.other()))
}

// advise says what to give an option. A user who sweeps it has only stopped short.
func (q *inquiry) advise(option *spec.Option, trial Trial) string {
	switch {
	case slices.Contains(q.Swept, option):
		return "extend the sweep to " + option.Text(trial.Spec)
	case option == spec.Size.Option:
		return "use --size " + option.Text(trial.Spec)
	}
	return fmt.Sprintf("add --%s %s", option.Name, option.Text(trial.Spec))
}

// remedied tells of a change that helped twice.
func (q *inquiry) remedied(trial Trial, share float64) *result.Finding {
	reach := fmt.Sprintf("%s reach %s", trial.Description, percentOf(share))
	switch trial.Change {
	case changeMemory:
		return q.slowGPU(trial, share)
	case changeHotBuffer:
		return found("working-set-bound",
			"sweep --working-set and --regions to find where the rate falls; huge pages and fewer regions need "+
				"fewer translations",
			"%s, so the limit is how the messages are spread over memory, and not the path", reach)
	case changeSourcePort:
		return q.slowSourcePort(q.control(), trial, share)
	case changeInFlight:
		option, depth := inFlightLimit(q.base)
		return found(inFlightID, q.advise(option.Option, trial),
			"%s, so a depth of %d is too little for the round trip", reach, depth)
	case changePaths:
		return found("path-bound", q.advise(spec.QPs.Option, trial),
			"%s, so the limit is what one path carries %s", reach, q.way())
	case changeWrites:
		receiver := q.poster().other()
		finding := found("slow-receiver",
			"spread the receives with --qps and --threads, and look for other work on its CPUs",
			"%s, so the limit is how fast %s takes messages from its receive queue", reach, q.name(receiver))
		return new(q.blame(receiver, *finding))
	case changeThreads:
		finding := found(cpuBoundID, q.advise(spec.Threads.Option, trial),
			"%s, so the limit is the CPU that posts, on %s", reach, q.name(q.poster()))
		return new(q.blame(q.poster(), *finding))
	case changeSize:
		return q.located(found("message-bound", q.advise(spec.Size.Option, trial),
			"%s, so the cost of each message is the limit", reach))
	}
	fix := q.advise(spec.QPs.Option, trial)
	option, depth := inFlightLimit(q.base)
	if option == spec.Reads && depth == q.mostReads() && q.tooLittleInFlight(q.ceiling()) != nil {
		return found(inFlightID, fix,
			"%s, so the %d outstanding reads that the devices allow on a QP are too few for the round trip",
			reach, depth)
	}
	limit := "one QP is the limit"
	if spec.QPs.Of(q.base) > 1 {
		limit = "what each QP carries is the limit"
	}
	return q.located(found("qp-bound", fix, "%s, so %s", reach, limit))
}

func (q *inquiry) ceiling() Ceiling { return CeilingOf(q.Spec, q.Point.SizeBytes, q.Rails...) }

// located adds which end has a limit, where each end alone shows that.
func (q *inquiry) located(finding *result.Finding) *result.Finding {
	ends := q.tryEndsAlone()
	switch {
	case len(ends.slow) == 2:
		finding.Message += "; each end has that limit by itself, in loopback"
	case len(ends.slow) == 1 && len(ends.fast) == 1:
		role := ends.slow[0]
		finding.Message += fmt.Sprintf("; that limit is in %s, which reaches only %s in loopback",
			q.name(role), percentOf(ends.share[role]))
		return new(q.blame(role, *finding))
	case len(ends.fast) == 2:
		finding.Message += "; neither end has that limit by itself, so it comes from the path between them"
	}
	return finding
}

func (q *inquiry) slowGPU(trial Trial, share float64) *result.Finding {
	finding := found("slow-gpu-path", "", "with %s it reaches %s, so the limit is the path between the NIC and the GPU",
		trial.Description, percentOf(share))
	return new(q.aboutGPUs(trial.HostMemory, *finding))
}

// aboutGPUs ends a finding with the hosts whose GPUs are at fault, and with ACS where it is known to redirect there.
func (c Case) aboutGPUs(roles []Role, finding result.Finding) result.Finding {
	finding.Fix = "run sudo stride doctor there, which checks ACS, the IOMMU and the GPU's PCIe link and distance"
	if len(roles) > 1 {
		finding.Message += " on both hosts"
		return finding
	}
	finding.Message += " on " + c.name(roles[0])
	end := c.rail().end(roles[0])
	if acs := checkACSAbove(end.device()); acs.Tripped() {
		finding.Message += ", where " + acs.Evidence
		finding.Fix = acs.Fix
	}
	return c.blame(roles[0], finding)
}

func (q *inquiry) slowSourcePort(slow, fast Trial, share float64) *result.Finding {
	ports := func(trial Trial) string {
		if !spec.UDPPort.In(trial.Spec) {
			return "flow label " + spec.FlowLabel.Text(trial.Spec)
		}
		list := spec.UDPPort.Of(trial.Spec)
		if len(list) > 1 {
			return fmt.Sprintf("the %d source ports from %d", len(list), list[0])
		}
		return fmt.Sprintf("source port %d", list[0])
	}
	return found("slow-source-port",
		"run with --paths 16 to list the slow ports, and stride fabric scan to find their link",
		"it reaches %s on %s and stays slow on %s, so one of the paths %s is slow",
		percentOf(share), ports(fast), ports(slow), q.way())
}

func (q *inquiry) pathOrMoment(share float64) *result.Finding {
	fix := "run the test again, and with --qps 8, which spreads it over more paths"
	if q.choosesPorts() {
		fix = "run with --paths 16, which measures each source port"
	}
	return found(unsteadyID, fix,
		"new QPs reach %s, so either the test's QPs took a slow path or a disturbance has passed", percentOf(share))
}

// unsteadyID is the finding of a test whose slowness did not hold still for the experiments.
const unsteadyID = "unsteady"

const measureLonger = "measure for longer with --interval 100ms, and look for other traffic or work on the hosts"

func (q *inquiry) passed(share float64) *result.Finding {
	return found(unsteadyID, measureLonger,
		"with nothing changed it then reached %s, so whatever held it back has passed", percentOf(share))
}

// coreShared names no end where both poll, since only the worse share of a core is known.
func (q *inquiry) coreShared(seen Seen) *result.Finding {
	finding := found("cpu-shared", "pick idle cores with --cpus, or run when the host is quiet",
		"when it was repeated, a polling thread got only %s of a core; that may be the cause, "+
			"and no other experiment was run", percentOf(seen.Core))
	if spec.Verb.Of(q.base) == spec.Send || spec.Immediate.Of(q.base) || spec.Bidirectional.Of(q.Spec) {
		return finding
	}
	finding.Message += "; the thread is on " + q.name(q.poster())
	return new(q.blame(q.poster(), *finding))
}

func (q *inquiry) slowTogether(share float64) *result.Finding {
	return found("slow-together", "look for what they share: cores, memory bandwidth, a PCIe link or an uplink",
		"by itself it reaches %s, so the test's ports and directions hold each other back", percentOf(share))
}

func (q *inquiry) slowHost(ends endsAlone) *result.Finding {
	const look = "which checks the NIC's PCIe link, NUMA node and rate limits"
	role := ends.slow[0]
	// An end that was not clearly faster may have the same limit.
	otherMayBeSlow := ends.share[role.other()] > 0 && len(ends.fast) == 0
	if otherMayBeSlow {
		return found("slow-host", "run stride doctor on both hosts, "+look,
			"in loopback %s reaches only %s and %s reaches %s, so the fabric is not the cause",
			q.name(role), percentOf(ends.share[role]), q.name(role.other()), percentOf(ends.share[role.other()]))
	}
	finding := found("slow-host", fmt.Sprintf("run stride doctor on %s, %s", q.rail().end(role).Facts.Name, look),
		"%s reaches only %s in loopback, so the fabric is not the cause", q.name(role), percentOf(ends.share[role]))
	return new(q.blame(role, *finding))
}

const scanFix = "check the cables and switch ports on the way; stride fabric scan with more hosts finds the link"

func (ends endsAlone) least() string {
	return percentOf(min(ends.share[ClientRole], ends.share[ServerRole]))
}

func (q *inquiry) slowDirection(share float64, ends endsAlone) *result.Finding {
	if len(ends.fast) == 2 {
		return found("slow-direction", scanFix,
			"the other direction reaches %s and each end reaches at least %s in loopback, "+
				"so the fabric is slow only %s",
			percentOf(share), ends.least(), q.way())
	}
	return found("slow-direction", "run stride doctor on both hosts, and "+scanFix,
		"the other direction reaches %s, so traffic is slow only %s; "+
			"the cause may be the sender, the receiver or the fabric",
		percentOf(share), q.way())
}

func (q *inquiry) slowFabric(ends endsAlone, bothWays bool) *result.Finding {
	finding := found("slow-fabric", scanFix,
		"each end reaches at least %s in loopback, so the limit is in the fabric between %s and %s",
		ends.least(), q.name(ClientRole), q.name(ServerRole))
	if bothWays {
		finding.Message += ", in both directions"
	}
	return finding
}

// noCause says why the experiments name none.
func (q *inquiry) noCause() result.Finding {
	const doctor = "run stride doctor, and then stride tune"
	switch {
	case q.unrepeated || q.slow() >= LowShare || q.slow() > clearGain*q.slowest:
		return *found(unsteadyID, measureLonger,
			"the experiments gave different figures when repeated, or had to share a core, so they name no cause")
	case q.stopped:
		return *found(belowCeilingID, doctor, "the experiments were cut short before one showed why")
	}
	finding := *found(belowCeilingID, doctor, "no experiment showed why")
	if q.OnePort {
		finding.Message += "; the traffic used no fabric, so look at the NIC, its PCIe link and the host's memory"
	}
	return *q.withUntried(&finding)
}

// withUntried qualifies a finding that rests on nothing having helped.
func (q *inquiry) withUntried(finding *result.Finding) *result.Finding {
	var failed []string
	for _, experiment := range q.experiments {
		if experiment.Error != "" {
			failed = append(failed, experiment.Description)
		}
	}
	if failed != nil {
		finding.Message += "; these could not be tried: " + strings.Join(failed, ", ")
	}
	return finding
}
