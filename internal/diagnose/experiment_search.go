package diagnose

import (
	"cmp"
	"math"
	"slices"
	"time"

	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
)

const (
	// A change helps if it multiplies the share by clearGain, or by leastGain where that brings it to nearlyFull.
	clearGain  = 1.5
	leastGain  = 1.15
	nearlyFull = 0.85
	// alike is how far apart two shares may be and still have one cause.
	alike = 1.25
	// sameRate is how far, as a share of it, a trial may be from the controls' rate and count as that rate.
	sameRate = 0.07
	// wholeCore is the share of a core that leaves room only for interrupts.
	wholeCore = 0.9
	// longestPause is how long a busy host keeps a thread waiting. Queues that last as long ride it out.
	longestPause = 20 * time.Millisecond
)

// inquiry is the search for one case's cause. Noise must not name one, so a cause needs the same answer
// twice, with the unchanged test still slow in between.
type inquiry struct {
	Case
	notebook
	base spec.Spec
	// tested is the share of its ceiling that the test reached.
	tested float64
	// slowest and fastest are the least and the most that the unchanged test has reached.
	slowest, fastest float64
	// withWholeCore is the lowest of the controls' undisturbed shares, or 0 before the first.
	withWholeCore float64
	// refuted lists the changes that did not help.
	refuted []string
	// unrepeated is set once a trial has given two answers. The search then ends, since what comes
	// later relies on the earlier causes having been ruled out.
	unrepeated bool
}

// Explain runs experiments on a slow test until one names the cause, none is left, or the lab has no more time.
func Explain(c Case, lab Lab) Conclusion {
	q := &inquiry{Case: c, base: c.baseSpec()}
	q.lab = lab
	_, q.tested = SlowestPart(c.Point)
	q.fastest = q.tested
	q.slowest = q.tested
	conclusion := q.search()
	finding := &conclusion.Finding
	finding.Test = c.Point.Test
	finding.Severity = result.Warning
	finding.Message = q.opening() + finding.Message
	finding.Experiments = q.experiments
	return conclusion
}

func (q *inquiry) search() Conclusion {
	for _, step := range []func() *result.Finding{q.repeat, q.findRemedy, q.findPlace} {
		if finding := step(); finding != nil {
			return Conclusion{Finding: *finding, settled: []string{belowCeilingID, inFlightID, cpuBoundID}}
		}
		if q.slow() >= LowShare || q.unrepeated || q.stopped {
			break
		}
	}
	settled := []string{belowCeilingID}
	if slices.Contains(q.refuted, changeInFlight) || slices.Contains(q.refuted, changeQPs) {
		settled = append(settled, inFlightID)
	}
	if slices.Contains(q.refuted, changeThreads) && slices.Contains(q.refuted, changeSize) {
		settled = append(settled, cpuBoundID)
	}
	return Conclusion{Finding: q.noCause(), settled: settled}
}

func (s Seen) share() float64 {
	if s.Err != nil || s.CeilingGbps == 0 {
		return 0
	}
	return s.Gbps / s.CeilingGbps
}

// undisturbed is the share that a trial might have reached if no other work had taken its cores.
func (q *inquiry) undisturbed(seen Seen) float64 {
	_, depth := inFlightLimit(q.base)
	ridesOutPauses := q.lasts(depth) >= longestPause
	if seen.Core == 0 || seen.Core >= wholeCore || ridesOutPauses {
		return seen.share()
	}
	return seen.share() / seen.Core
}

// slow is the share that a change has to beat.
func (q *inquiry) slow() float64 { return max(q.fastest, q.withWholeCore) }

// established reports whether a control has been slow with no want of a core to explain it.
func (q *inquiry) established() bool { return q.withWholeCore > 0 && q.withWholeCore <= q.fastest }

// run repeats a trial whose figure may come only from want of a core.
func (q *inquiry) run(trial Trial) Seen {
	const tries = 3
	seen := q.notebook.run(trial)
	for range tries - 1 {
		disturbed := q.undisturbed(seen) > seen.share()
		telling := q.helps(seen) || q.asSlow(seen)
		if !disturbed || telling {
			break
		}
		seen = q.notebook.run(trial)
	}
	return seen
}

// spoilt reports whether a trial that did not help might have with a whole core.
func (q *inquiry) spoilt(seen Seen) bool {
	return !q.helps(seen) && !q.asSlow(seen) && q.lifts(q.undisturbed(seen))
}

func (q *inquiry) helps(seen Seen) bool { return q.lifts(seen.share()) }

func (q *inquiry) lifts(share float64) bool {
	return share >= clearGain*q.slow() || share >= nearlyFull && share >= leastGain*q.slow()
}

// noteControl takes in a trial that changed nothing.
func (q *inquiry) noteControl(seen Seen) {
	if seen.Err != nil {
		return
	}
	q.fastest = max(q.fastest, seen.share())
	q.slowest = min(q.slowest, seen.share())
	q.withWholeCore = min(cmp.Or(q.withWholeCore, math.Inf(1)), q.undisturbed(seen))
}

// stillSlow runs the unchanged test again.
func (q *inquiry) stillSlow(control Trial) bool {
	seen := q.run(control)
	q.noteControl(seen)
	return seen.Err == nil && q.slow() < LowShare
}

// confirm runs the control, and then a trial that has helped once. It gives the lower of its two shares.
func (q *inquiry) confirm(trial Trial, first Seen, control Trial) (share float64, confirmed bool) {
	if q.stillSlow(control) && q.helps(first) {
		if second := q.run(trial); q.helps(second) {
			return min(first.share(), second.share()), true
		}
	}
	q.unrepeated = q.unrepeated || !q.stopped
	return 0, false
}

// repeat finds out whether the test is still slow: over its own QPs, its slowest part by itself, and over new QPs.
func (q *inquiry) repeat() *result.Finding {
	if !q.QPsGone {
		if finding := q.repeatOnOwnQPs(); finding != nil {
			return finding
		}
	}
	if finding := q.tryHotBuffer(); finding != nil || q.unrepeated {
		return finding
	}
	seen := q.run(q.control())
	pathMayDiffer := !q.choosesPorts() || !q.portsGiven()
	switch {
	case seen.Err != nil: // without a control, no other trial would prove anything
		q.stopped = true
		return nil
	case !q.helps(seen):
		q.noteControl(seen)
		return nil
	case !pathMayDiffer || q.OnePort:
		return q.passed(seen.share())
	}
	return q.findSlowPath(seen)
}

// tryHotBuffer keeps a test that scatters its messages to a small buffer, over its own QPs if they are left. If
// that is as slow, the later trials do without the working set, which takes long to register.
func (q *inquiry) tryHotBuffer() *result.Finding {
	if !q.base.Scatters() || q.unrepeated {
		return nil
	}
	control := q.control()
	if !q.QPsGone {
		control = Trial{Change: changeNothing, Description: "no change", Spec: q.base, OwnQPs: true}
	}
	hot := Trial{Change: changeHotBuffer, Description: "messages in a small buffer", Spec: q.base.Unscattered()}
	hot.OwnQPs = control.OwnQPs
	seen := q.run(hot)
	if q.asSlow(seen) {
		q.refuted = append(q.refuted, hot.Change)
		q.base = hot.Spec
		return nil
	}
	if q.helps(seen) {
		if share, confirmed := q.confirm(hot, seen, control); confirmed {
			return q.remedied(hot, share)
		}
	}
	// With the memory neither blamed nor cleared, a later trial would blame a host for it.
	q.unrepeated = !q.stopped
	return nil
}

func (q *inquiry) repeatOnOwnQPs() *result.Finding {
	whole := Trial{Change: changeNothing, Description: "no change", Spec: q.base, OwnQPs: true}
	whole.Whole = q.Part != nil && q.Part.UDPPort == 0
	seen := q.run(whole)
	if seen.share() >= LowShare {
		return q.passed(seen.share())
	}
	q.noteControl(seen)
	if q.slow() >= LowShare {
		return q.coreShared(seen)
	}
	if !whole.Whole {
		return nil
	}
	part := Trial{Change: changePart, Description: q.Part.Name + " by itself", Spec: whole.Spec, OwnQPs: true}
	seen = q.run(part)
	if q.helps(seen) {
		if share, confirmed := q.confirm(part, seen, whole); confirmed {
			return q.slowTogether(share)
		}
		return nil
	}
	if seen.Err == nil {
		// By itself the part may have a higher ceiling, and so a lower share.
		q.withWholeCore = q.undisturbed(seen)
		q.fastest = seen.share()
		q.slowest = seen.share()
	}
	return nil
}

// findSlowPath follows up new QPs that were fast, and so on another path or in a quieter moment. The
// test's QPs are gone, so it looks for another path that is as slow.
func (q *inquiry) findSlowPath(fast Seen) *result.Finding {
	const tries = 5
	for set := 1; set <= tries && q.choosesPorts(); set++ {
		suspect := q.otherPorts(set)
		if !q.asSlow(q.run(suspect)) {
			continue
		}
		again := q.run(q.control())
		if q.helps(again) && q.asSlow(q.run(suspect)) {
			return q.slowSourcePort(suspect, q.control(), min(fast.share(), again.share()))
		}
		q.unrepeated = true
		return nil
	}
	return q.pathOrMoment(fast.share())
}

// asSlow reports whether a trial shows the test's slowness, and not for want of a core. That
// would hardly leave it at the very rate of the controls.
func (q *inquiry) asSlow(seen Seen) bool {
	if q.established() && math.Abs(seen.share()-q.fastest) <= sameRate*q.fastest {
		return true
	}
	share := q.undisturbed(seen)
	return share > 0 && share < LowShare && share <= alike*q.slow()
}

// findRemedy changes one thing at a time. A change that brings others with it comes after those:
// more QPs put more in flight where the depth is low, and more threads need more QPs.
func (q *inquiry) findRemedy() *result.Finding {
	var changes [][]Trial
	for _, trial := range q.inHostMemory(q.base) {
		changes = append(changes, []Trial{trial})
	}
	changes = append(changes, q.moreInFlight(), q.plainWrites())
	if q.choosesPorts() {
		// With two ways to go, one other port takes the same way half the time.
		changes = append(changes, []Trial{q.otherPorts(1)}, []Trial{q.otherPorts(2)})
	}
	changes = append(changes, q.moreQPs(), q.morePaths(), q.moreThreads(), q.largerMessages())
	for _, choices := range changes {
		if len(choices) == 0 {
			continue
		}
		trial, seen := q.runFirstAllowed(choices)
		// More threads than cores lack a whole one by their own doing.
		if q.spoilt(seen) && trial.Change != changeThreads {
			q.unrepeated = true
			return nil
		}
		if !q.helps(seen) {
			if q.asSlow(seen) {
				q.refuted = append(q.refuted, trial.Change)
			}
			continue
		}
		if share, confirmed := q.confirm(trial, seen, q.controlFor(trial)); confirmed {
			return q.remedied(trial, share)
		}
		return nil
	}
	return nil
}

// runFirstAllowed keeps only the last refusal on record, and none if a smaller trial ran.
func (q *inquiry) runFirstAllowed(choices []Trial) (Trial, Seen) {
	for {
		seen := q.run(choices[0])
		if !isRefusal(seen.Err) || len(choices) == 1 {
			return choices[0], seen
		}
		q.experiments = q.experiments[:len(q.experiments)-1]
		choices = choices[1:]
	}
}

// endsAlone is what each end reached by itself in loopback. An end that showed neither is in no list.
type endsAlone struct {
	slow, fast []Role
	share      map[Role]float64
}

// tryEndsAlone calls an end slow only if it was so twice. iWARP has no loopback without a connection manager.
func (q *inquiry) tryEndsAlone() endsAlone {
	ends := endsAlone{share: map[Role]float64{}}
	if q.OnePort || q.rail().Client.port().Protocol == rdma.IWARP {
		return ends
	}
	var suspects []Role
	for _, role := range []Role{ClientRole, ServerRole} {
		seen := q.run(q.alone(role))
		ends.share[role] = seen.share()
		if q.helps(seen) {
			ends.fast = append(ends.fast, role)
		} else if q.asSlow(seen) {
			suspects = append(suspects, role)
		}
	}
	for _, role := range suspects {
		if q.asSlow(q.run(q.alone(role))) {
			ends.slow = append(ends.slow, role)
		}
	}
	return ends
}

// findPlace asks where the limit is, once no change has lifted it.
func (q *inquiry) findPlace() *result.Finding {
	if q.OnePort {
		return nil
	}
	ends := q.tryEndsAlone()
	var back Seen
	if len(ends.slow) == 0 {
		back = q.run(q.reversed())
	}
	if q.helps(back) {
		if share, confirmed := q.confirm(q.reversed(), back, q.control()); confirmed {
			return q.slowDirection(share, ends)
		}
		return nil
	}
	// What follows rests on trials that were slow, which a disturbance makes them too.
	steady := q.stillSlow(q.control()) && q.slow() <= clearGain*q.slowest
	switch {
	case !steady:
		return nil
	case len(ends.slow) > 0:
		return q.withUntried(q.slowHost(ends))
	case len(ends.fast) == 2:
		return q.withUntried(q.slowFabric(ends, q.asSlow(back)))
	}
	return nil
}
