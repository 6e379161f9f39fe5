package locate

import (
	"cmp"
	"slices"
	"time"

	"stride/internal/diagnose"
	"stride/internal/flow"
)

const (
	// retestsToConfirm is how many retests a flow must fail, one of them alone. Rates are noisy, so one pass clears it.
	retestsToConfirm = 3
	// loneRetests is how many a flow must fail where no other shows the same fault.
	loneRetests = 5
	// FailuresToConfirm counts the first failure too. An outright failure is no noise, and takes a whole timeout.
	FailuresToConfirm = 3
	// Loss is a cause once gentle trials have resent resendsToRepeat packets, and confirmed from resendsToConfirm.
	resendsToRepeat  = 3
	resendsToConfirm = 6
	// A hop is cleared of a flow's loss by clean packets among which that loss would have taken lossesToClear,
	// or by flowsToClear sound flows that would have shown heaviestLoss. The loss counts as that at most, since
	// one burst may overstate it.
	lossesToClear = 8
	flowsToClear  = 4
	heaviestLoss  = 0.01
	// A lossy hop lets a short flow through clean now and then, but fewer than one for so many lossy ones.
	lossyPerLucky = 3
	// maxTrials ends the retests of a flow that neither passes nor fails for good.
	maxTrials = 16
)

// Symptom is what is wrong with a flow. A graver one is larger.
type Symptom int

// The symptoms.
const (
	Sound Symptom = iota
	Delayed
	Slow
	Lossy
	Broken
)

// certainty is how sure a symptom is.
type certainty int

const (
	absent certainty = iota
	// suspected symptoms may be noise, or our own flows' doing. A flow without one is suspected too, if it
	// was contended and nobody knows yet what its class can do.
	suspected
	// repeated symptoms call for a cause.
	repeated
	// confirmed symptoms let their cause be named.
	confirmed
)

// assessed is a flow with its figures, and the judgement on them.
type assessed struct {
	*Flow
	class *class
	// gbps and rtt are the best of its trials, and baseGbps is what it adds to its class's typical rate.
	gbps, baseGbps float64
	rtt            time.Duration
	// loss is that of its gentle trials, or else of its last one.
	loss flow.Loss
	// lossCertainty is kept apart, since it decides whether the next trial is gentle.
	lossCertainty certainty
	// err is its last failure, and failures counts those since it last had a sample.
	err      *flow.Error
	failures int
	// retests counts its trials at full speed that ran apart or alone.
	retests  int
	ranAlone bool

	symptom   Symptom
	certainty certainty
	// suspects holds the hops that could be to blame for a bad flow, and cause the one that is.
	suspects []hop
	cause    *cause
}

func (f *assessed) sound() bool { return f.certainty == absent }
func (f *assessed) bad() bool   { return f.certainty >= repeated }

// repeatable is false once another trial could not settle the flow.
func (f *assessed) repeatable() bool { return !f.Unrepeatable && len(f.Trials) < maxTrials }

// unproven is true of a flow whose rate passes only against that of other contended flows.
func (f *assessed) unproven() bool {
	return f.gbps > 0 && !f.class.trusted && !slices.ContainsFunc(f.Trials, isUncontended)
}

// summarise takes the figures from a flow's trials.
func summarise(from *Flow) *assessed {
	f := &assessed{Flow: from}
	for _, trial := range f.Trials {
		if trial.Isolation >= Apart && !trial.Gentle {
			f.retests++
			f.ranAlone = f.ranAlone || trial.Isolation == Alone
		}
		if trial.Err != nil {
			f.err = trial.Err
			f.failures++
			continue
		}
		f.failures = 0
		f.gbps = max(f.gbps, trial.Gbps)
		if trial.IdleRTT > 0 {
			f.rtt = min(cmp.Or(f.rtt, trial.IdleRTT), trial.IdleRTT)
		}
	}
	f.loss, f.lossCertainty = judgeLoss(f.Trials)
	return f
}

func isUncontended(trial Trial) bool { return trial.Isolation > Contended && !trial.Gentle }

func isLossy(loss flow.Loss) bool { return loss.Share() > diagnose.ToleratedLossShare }

// judgeLoss believes only gentle trials: a flow at full speed overflows the queue of a slower cable, or of
// one that it shares. The lossy ones must come to outnumber the clean ones, which a stray resend does not.
func judgeLoss(trials []Trial) (flow.Loss, certainty) {
	if isCount(trials) {
		return trials[0].Loss, judgeCount(trials[0].Loss)
	}
	var gentle, last flow.Loss
	lead := 0
	lossyAlone := false
	for _, trial := range trials {
		if trial.Err != nil || trial.Loss.Packets == 0 {
			continue
		}
		last = trial.Loss
		lossy := isLossy(trial.Loss)
		if !trial.Gentle || lossy && trial.Loss.Shared {
			continue
		}
		gentle.Packets += trial.Loss.Packets
		gentle.Resends += trial.Loss.Resends
		switch {
		case lossy:
			lead++
			lossyAlone = lossyAlone || trial.Isolation == Alone
		case trial.Isolation == Alone:
			lead -= 2 // it outweighs a lossy trial that may have met another flow unseen
		default:
			lead--
		}
	}
	switch {
	case gentle.Packets == 0 && isLossy(last):
		return last, suspected
	case gentle.Packets == 0:
		return last, absent
	case lead < 0 || !isLossy(gentle):
		return gentle, absent
	case lead >= retestsToConfirm && lossyAlone && gentle.Resends >= resendsToConfirm:
		return gentle, confirmed
	case lead > 0 && gentle.Resends >= resendsToRepeat:
		return gentle, repeated
	}
	return gentle, suspected
}

func (j *judgement) assessFlows() {
	for _, f := range j.flows {
		f.symptom, f.certainty = j.assess(f)
	}
	// A lost host is reported as such, and says nothing of its peers.
	j.flows = slices.DeleteFunc(j.flows, func(f *assessed) bool { return !f.sound() && !j.bothAlive(f.Key) })
}

// assess gives a flow's gravest symptom that has repeated, or else its gravest.
func (j *judgement) assess(f *assessed) (Symptom, certainty) {
	switch {
	case f.failures >= FailuresToConfirm:
		return Broken, confirmed
	case f.failures == len(f.Trials):
		return Broken, repeated
	case f.lossCertainty >= repeated:
		return Lossy, f.lossCertainty
	}
	symptom := Sound
	if f.gbps > 0 && f.gbps < f.class.wantedGbps {
		symptom = Slow
	} else if f.rtt > j.longestRTT(f.class) {
		symptom = Delayed
	}
	switch {
	case symptom != Sound && f.retests >= retestsToConfirm && f.ranAlone && f.lossCertainty == absent:
		return symptom, confirmed
	case symptom != Sound && f.retests > 0:
		return symptom, repeated
	case symptom != Sound:
		return symptom, suspected
	case f.failures > 0:
		return Broken, suspected
	case f.lossCertainty == suspected:
		return Lossy, suspected
	case f.unproven():
		return Sound, suspected
	}
	return Sound, absent
}

// proof is what the flows over a hop have shown of it.
type proof struct {
	// flows counts those whose data crossed it, and the others those among them that passed, or lost packets.
	flows, sound, lossy int
	// gbps is the most that it has carried for one flow, and burstGbps for several.
	gbps, burstGbps float64
	// disjointBursts counts the bursts whose flows shared only this port.
	disjointBursts int
	// doubtfulPackets are those of flows that lost some, but in too few trials to be lossy.
	cleanPackets, doubtfulPackets uint64
	// These say what got through it: a stream, a stream's acknowledgements, and a quick probe.
	carriedData, carriedAcks, answered bool
	// prompt says that it delays nothing.
	prompt bool
}

func (j *judgement) gatherProofs(bursts []Burst) {
	j.proofs = make([]proof, j.hops)
	for _, f := range j.flows {
		arrived := f.failures < len(f.Trials) && f.symptom != Lossy
		prompt := f.rtt > 0 && f.rtt <= j.longestRTT(f.class)
		for _, h := range f.path.there {
			p := &j.proofs[h]
			p.flows++
			p.gbps = max(p.gbps, f.gbps)
			p.carriedData = p.carriedData || arrived
			p.prompt = p.prompt || prompt
			if f.sound() {
				p.sound++
			}
			switch {
			case f.lossCertainty == absent && isLossy(f.loss):
				p.doubtfulPackets += f.loss.Packets
			case f.lossCertainty == absent:
				p.cleanPackets += f.loss.Packets
			case f.symptom == Lossy:
				p.lossy++
			}
		}
		for _, h := range f.path.back {
			p := &j.proofs[h]
			p.carriedAcks = p.carriedAcks || arrived
			p.prompt = p.prompt || prompt
		}
	}
	for _, f := range j.spare {
		for _, h := range f.path.there {
			j.proofs[h].answered = true
		}
		for _, h := range f.path.back {
			j.proofs[h].carriedAcks = true
		}
	}
	for _, burst := range bursts {
		p := &j.proofs[burst.hop()]
		p.burstGbps = max(p.burstGbps, burst.Gbps)
		if burst.Disjoint {
			p.disjointBursts++
		}
	}
}

func (b Burst) hop() hop { return sending(b.Port).turned(b.Outbound) }

// clears reports whether other flows show that a hop on a bad flow's way there is not the cause.
// Nothing clears hidden paths, since the other flows may have taken another of them.
func (j *judgement) clears(h hop, f *assessed) bool {
	if j.isHidden(h) {
		return false
	}
	p := &j.proofs[h]
	switch f.symptom {
	case Broken:
		return p.carriedData || p.answered && f.err.Cause == flow.Unreachable
	case Lossy:
		expected := float64(p.cleanPackets) * min(f.loss.Share(), heaviestLoss)
		// Sound flows count only if they were long enough to show a loss, or if their packets are not known.
		tooShort := p.cleanPackets+p.doubtfulPackets > 0 && float64(p.cleanPackets)*heaviestLoss < lossesToClear
		enough := expected >= lossesToClear || p.sound >= flowsToClear && !tooShort
		return enough && p.sound*lossyPerLucky >= p.lossy
	case Slow:
		// A hop just at the limit lets a flow pass now and then, so it must do clearly better than this one.
		enough := max(f.class.wantedGbps, (f.gbps+f.class.typicalGbps)/2)
		return max(p.gbps, p.burstGbps) >= min(enough, clearlyFaster*f.gbps)
	default:
		return p.prompt
	}
}

// suspectsOf lists the hops that could be the cause of a bad flow. A dead or delaying hop also hurts the
// flows that only come back over it.
func (j *judgement) suspectsOf(f *assessed) (suspects []hop) {
	there := f.path.there
	back := f.path.back
	if f.symptom == Broken {
		switch f.err.Cause {
		case flow.SenderRefused:
			return []hop{sending(f.From)}
		case flow.ReceiverRefused:
			return []hop{receiving(f.To)}
		case flow.Unplanned:
			there = there[:2]
			back = nil
		default:
		}
	}
	for _, h := range there {
		if !j.clears(h, f) {
			suspects = append(suspects, h)
		}
	}
	for _, h := range back {
		p := &j.proofs[h]
		dead := f.symptom == Broken && (j.isHidden(h) || !p.carriedData && !p.carriedAcks && !p.answered)
		delaying := f.symptom == Delayed && !j.clears(h, f)
		// A small probe over TCP is sent again while its way back is out, as it is when a cable flaps.
		flapping := f.symptom == Lossy && isCount(f.Trials) && f.Header.Transport == flow.TCP && !j.clears(h, f)
		if dead || delaying || flapping {
			suspects = append(suspects, h)
		}
	}
	// Where traces stop too, the flow died there.
	answersTraces := func(h hop) bool { return !j.isLink(h) || !j.graph.Cables[j.link(h).Cable()].Inferred }
	if stops := slices.DeleteFunc(slices.Clone(suspects), answersTraces); f.symptom == Broken && len(stops) > 0 {
		return stops
	}
	return suspects
}
