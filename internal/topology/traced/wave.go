package traced

import (
	"context"
	"maps"
	"slices"
	"time"

	"stride/internal/cluster"
	"stride/internal/topology"
	"stride/internal/ttl"
)

const (
	// A hop is asked again at once after its first silence, since a lossy cable may have had the answer.
	// After that, a refill lies between its probes, in case a switch is more sparing than Linux.
	promptSilences    = 2
	silencesToBelieve = 3
	// A flow that works is asked a little longer, whenever it is traced again.
	silencesToGiveUp = 5
	// maxAsked ends the questions that never count as silence, such as those that cannot be sent.
	maxAsked     = 16
	gatewayTries = 2
	// A cable that has answered this often is taken for granted where there is no other.
	crossingsToTrust = 2
)

// wave is the probes that go out at once.
type wave struct {
	now time.Time
	// questions holds each port's, in the order of sending.
	questions map[int][]question
	// resume is when the first question that was put off may be asked, or zero if there is none.
	resume time.Time
	// asked counts the questions by port and hop, and busy holds the traces that have one.
	asked map[[2]int]int
	busy  map[*trace]bool
}

// question is a probe and what takes its answer. counts is false if the rate limit may explain a silence.
type question struct {
	probe ttl.Probe
	take  func(answer ttl.Answer, counts bool)
}

func newWave() *wave {
	return &wave{now: time.Now(), questions: map[int][]question{}, asked: map[[2]int]int{}, busy: map[*trace]bool{}}
}

func (t *Tracer) plan(wanted []*trace) *wave {
	w := newWave()
	f := t.workOut()
	t.planScouts(w, f, wanted)
	if t.Silent() || t.repeats.varies() {
		return w
	}
	t.planRepeats(w, wanted)
	lastSteps := map[topology.Gap]int{}
	for _, one := range wanted {
		t.planGateway(w, f, one)
		if !w.busy[one] && f.hops(one) > 1 {
			t.planHop(w, f, one, lastSteps)
		}
	}
	return w
}

// planScouts measures each pair once, and insists for one pair between any two leaves.
func (t *Tracer) planScouts(w *wave, f *fabric, wanted []*trace) {
	if t.Silent() && !t.peersAnswer {
		return
	}
	planned := map[*pair]bool{}
	insisted := map[[2]element]bool{}
	for _, one := range wanted {
		p := one.pair
		leaves := f.leavesOf(one)
		_, known := f.lengths[leaves]
		needless := known || leaves[0] == leaves[1] || insisted[leaves] || t.Silent()
		if planned[p] || p.isSpent() || p.tries > 0 && needless {
			continue
		}
		port, probes := p.scouts()
		if t.ports[port].lost || len(w.questions[port])+len(probes) > ttl.MaxProbes/2 {
			continue
		}
		planned[p] = true
		insisted[leaves] = true
		p.tries++
		for _, probe := range probes {
			w.add(port, probe, func(answer ttl.Answer, _ bool) { p.take(probe, answer) })
		}
	}
}

func (t *Tracer) planGateway(w *wave, f *fabric, one *trace) {
	gateway := &t.ports[one.from].gateway
	isFirst := w.asked[[2]int{one.from, 1}] == 0
	isOpen := !gateway.answered() && gateway.asked < gatewayTries
	isRouted := f.hops(one) > 0 || f.leaves[one.from] != f.leaves[one.to]
	if isFirst && isOpen && isRouted && t.hasRoom(w, one.from, 1) {
		w.add(one.from, scout(one, scoutPort, 1), gateway.take)
	}
}

// planRepeats asks little of each port in one call of Trace, and waits for no rate limit.
func (t *Tracer) planRepeats(w *wave, wanted []*trace) {
	missing := t.repeats.missing()
	for _, one := range wanted {
		sender := t.ports[one.from]
		first := one.hop(2).address
		canSend := !sender.lost && sender.repeats < repeatsPerPort && !sender.limits[2].resume.After(w.now)
		if missing <= 0 || !first.IsValid() || !canSend {
			continue
		}
		missing--
		sender.repeats++
		t.repeats.asked++
		w.addHop(one, 2, func(answer ttl.Answer, _ bool) { t.repeats.take(first, answer.Expired) })
	}
}

// planHop asks the open hop that has been asked least. Of the flows whose only open step is the same
// last one, it asks a few, since their answers may settle the rest.
func (t *Tracer) planHop(w *wave, f *fabric, one *trace, lastSteps map[topology.Gap]int) {
	open := f.openHops(one)
	slices.SortStableFunc(open, func(a, b int) int { return one.hop(a).asked - one.hop(b).asked })
	for _, number := range open {
		if !t.isDue(w, one, number) || !t.hasRoom(w, one.from, number) {
			continue
		}
		last := f.hops(one)
		step := topology.Gap{From: f.nodeAt(one, last-1), To: f.nodeAt(one, last)}
		if number == last && !one.dead && step.From != topology.NoNode && !f.parallel {
			if lastSteps[step] == 2*crossingsToTrust {
				continue
			}
			lastSteps[step]++
		}
		for len(one.hops) < last-1 {
			one.hops = append(one.hops, hop{})
		}
		asked := &one.hops[number-2]
		w.addHop(one, number, func(answer ttl.Answer, counts bool) {
			if answer.Expired.IsValid() && asked.silences >= promptSilences {
				t.noteLateAnswer()
			}
			asked.take(answer, counts)
		})
		return
	}
}

// isDue says whether a hop that has not answered should be asked now.
func (t *Tracer) isDue(w *wave, one *trace, number int) bool {
	h := one.hop(number)
	if h.silences >= silencesToGiveUp || h.asked >= maxAsked || one.dead && h.silent() {
		return false
	}
	due := h.lastAsked.Add(refill)
	if h.silences < promptSilences || !due.After(w.now) {
		return true
	}
	if !h.silent() && t.heard[number] {
		w.putOff(due)
	}
	return false
}

func (t *Tracer) hasRoom(w *wave, port, number int) bool {
	resume := t.ports[port].limits[number].resume
	if t.ports[port].lost {
		return false
	}
	if resume.After(w.now) {
		w.putOff(resume)
		return false
	}
	return w.asked[[2]int{port, number}] < burst
}

func (w *wave) putOff(until time.Time) {
	if w.resume.IsZero() || until.Before(w.resume) {
		w.resume = until
	}
}

func (w *wave) add(port int, probe ttl.Probe, take func(ttl.Answer, bool)) {
	w.questions[port] = append(w.questions[port], question{probe: probe, take: take})
	w.asked[[2]int{port, probe.TTL}]++
}

func (w *wave) addHop(one *trace, number int, take func(ttl.Answer, bool)) {
	probe := one.probe
	probe.TTL = number
	w.busy[one] = true
	w.add(one.from, probe, take)
}

func (h *hop) take(answer ttl.Answer, counts bool) {
	h.address = answer.Expired
	h.asked++
	h.lastAsked = time.Now()
	if counts && answer == (ttl.Answer{}) {
		h.silences++
	}
}

// ask sends a wave from all its ports at once. A port whose agent fails is asked no more.
func (t *Tracer) ask(ctx context.Context, w *wave) {
	ports := slices.Sorted(maps.Keys(w.questions))
	answers := make([][]ttl.Answer, len(ports))
	cluster.All(ports, func(i, port int) {
		var probes []ttl.Probe
		for _, q := range w.questions[port] {
			probes = append(probes, q.probe)
		}
		reply, err := t.send(ctx, port, probes)
		if err == nil && len(reply) == len(probes) {
			answers[i] = reply
		}
	})
	if ctx.Err() != nil {
		return
	}
	wentPastLeaves := false
	for i, number := range ports {
		p := t.ports[number]
		p.lost = answers[i] == nil
		t.take(w, p, w.questions[number], answers[i])
		wentPastLeaves = wentPastLeaves || w.asked[[2]int{number, 2}] > 0
	}
	if wentPastLeaves {
		t.unheardWaves++
	}
	t.fabric = nil
}

// take notes one port's answers, and pauses each hop whose rate limit is used up.
func (t *Tracer) take(w *wave, p *port, questions []question, answers []ttl.Answer) {
	var heard, limited [maxHops + 1]int
	for i, answer := range answers {
		number := questions[i].probe.TTL
		p.answered = p.answered || answer.Refused || answer.Expired.IsValid()
		t.peersAnswer = t.peersAnswer || answer.Refused
		if number > maxHops {
			questions[i].take(answer, true)
			continue
		}
		hasRoom := p.limits[number].hasRoom(w.now, t.burstSize())
		questions[i].take(answer, hasRoom)
		switch {
		case answer.Expired.IsValid():
			p.limits[number].spend(time.Now(), t.burstSize())
			t.heard[number] = true
			heard[number]++
		case !hasRoom:
			limited[number]++
		}
	}
	for number := range limited {
		if limited[number] > 0 && limited[number] >= heard[number] {
			p.limits[number].rest(t.burstSize())
		}
	}
}
