package locate

import (
	"math"
	"slices"
	"testing"
	"time"

	"stride/internal/flow"
)

func TestTheTypicalRateIsTheMedianOfTheFastOnes(t *testing.T) {
	slow := func(count int, fast ...float64) []float64 {
		return append(slices.Repeat([]float64{50}, count), fast...)
	}
	for _, c := range []struct {
		rates       []float64
		limit, want float64
	}{
		{slow(10, 90, 95, 100), 0, 95},
		{[]float64{80, 80, 100}, 0, 80},
		{[]float64{79, 79, 100}, 0, 100},
		{slow(14, 100), 0, 100},
		{slow(15, 100), 0, 50}, // of 16, the fastest is taken for a fluke
		{slow(10, 90, 95, 100), 60, 50},
		{nil, 0, 0},
	} {
		if got := typical(c.rates, c.limit, 0.2); got != c.want {
			t.Errorf("%v up to %v: got %v, want %v", c.rates, c.limit, got, c.want)
		}
	}
}

func TestLossCountsOnlyAtAGentlePace(t *testing.T) {
	resent := func(resends uint64) flow.Loss { return flow.Loss{Packets: 1000, Resends: resends} }
	full := func(resends uint64) Trial { return Trial{Isolation: Alone, Loss: resent(resends)} }
	apart := func(resends uint64) Trial { return Trial{Isolation: Apart, Gentle: true, Loss: resent(resends)} }
	alone := func(resends uint64) Trial { return Trial{Isolation: Alone, Gentle: true, Loss: resent(resends)} }
	shared := Trial{Isolation: Apart, Gentle: true, Loss: flow.Loss{Packets: 1000, Resends: 50, Shared: true}}
	sparse := Trial{Isolation: Alone, Gentle: true, Loss: flow.Loss{Packets: 100, Resends: 1}}
	for name, c := range map[string]struct {
		trials []Trial
		want   certainty
	}{
		"0.1%":                    {[]Trial{full(1)}, absent},
		"0.2%":                    {[]Trial{full(2)}, suspected},
		"only at full speed":      {[]Trial{full(90), full(90), full(90)}, suspected},
		"clean when paced":        {[]Trial{full(90), apart(0), full(90)}, absent},
		"two resends":             {[]Trial{apart(2)}, suspected},
		"three resends":           {[]Trial{apart(3)}, repeated},
		"then clean":              {[]Trial{apart(9), apart(0)}, suspected},
		"then clean alone":        {[]Trial{apart(9), alone(0)}, absent},
		"twice":                   {[]Trial{apart(9), alone(9)}, repeated},
		"three times":             {[]Trial{apart(2), apart(2), alone(2)}, confirmed},
		"never alone":             {[]Trial{apart(9), apart(9), apart(9)}, repeated},
		"five resends":            {slices.Repeat([]Trial{sparse}, 5), repeated},
		"a port's count, of many": {[]Trial{shared, shared, shared}, suspected},
	} {
		if _, got := judgeLoss(c.trials); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestAFlowAgainstItsClass(t *testing.T) {
	j := &judgement{Limits: usual.Limits}
	like := &class{wantedGbps: 80, usualRTT: time.Millisecond, trusted: true}
	slow := func(isolation Isolation) Trial { return Trial{Isolation: isolation, Gbps: 79} }
	late := func(rtt time.Duration) Trial { return Trial{Isolation: Apart, Gbps: 80, IdleRTT: rtt} }
	for name, c := range map[string]struct {
		trials    []Trial
		symptom   Symptom
		certainty certainty
	}{
		"slow in the sweep":     {[]Trial{slow(Together)}, Slow, suspected},
		"slow among busy hosts": {[]Trial{slow(Together), slow(Contended)}, Slow, suspected},
		"two retests":           {[]Trial{slow(Together), slow(Apart), slow(Alone)}, Slow, repeated},
		"three, none alone":     {[]Trial{slow(Apart), slow(Apart), slow(Apart)}, Slow, repeated},
		"three, one alone":      {[]Trial{slow(Apart), slow(Apart), slow(Alone)}, Slow, confirmed},
		"three times and 1 ms":  {[]Trial{late(4 * time.Millisecond)}, Sound, absent},
		"longer":                {[]Trial{late(4*time.Millisecond + 1)}, Delayed, repeated},
		"longer only once":      {[]Trial{late(time.Second), late(time.Millisecond)}, Sound, absent},
	} {
		f := summarise(&Flow{Trials: c.trials})
		f.class = like
		if symptom, certainty := j.assess(f); symptom != c.symptom || certainty != c.certainty {
			t.Errorf("%s: got symptom %d, certainty %d", name, symptom, certainty)
		}
	}
}

func TestWhatClearsAHop(t *testing.T) {
	like := &class{typicalGbps: 100, wantedGbps: 80}
	slow := func(gbps float64) *assessed { return &assessed{class: like, symptom: Slow, gbps: gbps} }
	lossy := func(resends uint64) *assessed {
		return &assessed{symptom: Lossy, loss: flow.Loss{Packets: 1000, Resends: resends}}
	}
	for name, c := range map[string]struct {
		flow              *assessed
		enough, tooLittle proof
	}{
		"a quarter faster":       {slow(40), proof{gbps: 50}, proof{gbps: 49.9}},
		"as fast in a burst":     {slow(40), proof{burstGbps: 50}, proof{burstGbps: 49.9}},
		"half way to typical":    {slow(78), proof{gbps: 89}, proof{gbps: 88.9}},
		"eight losses at 0.5%":   {lossy(5), proof{cleanPackets: 1600}, proof{cleanPackets: 1599}},
		"heavy loss is like 1%":  {lossy(200), proof{cleanPackets: 800}, proof{cleanPackets: 799}},
		"four sound flows":       {lossy(5), proof{sound: 4}, proof{sound: 3}},
		"four long enough":       {lossy(5), proof{sound: 4, cleanPackets: 800}, proof{sound: 4, cleanPackets: 799}},
		"one sound to three bad": {lossy(5), proof{sound: 4, lossy: 12}, proof{sound: 4, lossy: 13}},
	} {
		j := &judgement{layout: newLayout([][]int{{0}}, nil), proofs: []proof{c.enough, c.tooLittle}}
		if !j.clears(0, c.flow) || j.clears(1, c.flow) {
			t.Errorf("%s: got %v and %v", name, j.clears(0, c.flow), j.clears(1, c.flow))
		}
	}
}

func TestPaces(t *testing.T) {
	for gbps, gentle := range map[uint64]bool{85: true, 84: false} {
		sample := flow.Sample{PacedGbps: 100, Bytes: gbps * 1e9, Elapsed: 8 * time.Second}
		if trialOf(sample, Apart).Gentle != gentle {
			t.Errorf("%d of 100 Gb/s: gentle is %v", gbps, !gentle)
		}
	}
	f := summarise(&Flow{Trials: []Trial{{Isolation: Together, Gbps: 100, Loss: flow.Loss{Packets: 10, Resends: 1}}}})
	if pace := f.nextPaceGbps(); pace != 75 {
		t.Errorf("a lossy flow of 100 Gb/s is repeated at %v", pace)
	}
}

func TestChances(t *testing.T) {
	// 0.75^16 is 0.01002, 0.5^10 is 0.00098, and (2/3)^17 is 0.00101.
	got := []int{
		drawsToMeet(4, missedPath),
		drawsToMeet(32, missedPath),
		drawsToMeet(2, missedCable),
		drawsToMeet(3, missedCable),
	}
	if want := []int{17, 146, 10, 18}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	// Fisher's lady tasting tea gets three cups of four, or more, in 17 of 70 ways.
	if chance := chanceOfShare(firstTrials{4, 3}, firstTrials{8, 4}); math.Abs(chance-17.0/70) > 1e-9 {
		t.Errorf("got %v", chance)
	}
	for ports, want := range map[int]int{15: 1, 16: 2, 32: 3} {
		if got := newLayout(railsOf(1, ports), nil).few(); got != want {
			t.Errorf("%d ports retest %d blind flows at once", ports, got)
		}
	}
}

func TestCoverageIsCountedAndAGapIsNoPass(t *testing.T) {
	s := shapes["4 spines"]
	m := newSimulator(s, 1, "")
	if c := search(t, m, m.rails, usual).Coverage; c.Cables != 16 || c.Measured != 16 || c.HiddenLeaves != 0 {
		t.Errorf("traced: %+v", c)
	}
	s.silent = true
	m = newSimulator(s, 1, "")
	if c := search(t, m, m.rails, usual).Coverage; c.HiddenLeaves != 4 || c.HiddenFlows < 17 || c.HiddenPaths != 4 {
		t.Errorf("silent: %+v", c)
	}
	for _, s.silent = range []bool{false, true} {
		m = newSimulator(s, 1, "")
		sweepOnly := NewSearch(m, m.rails, usual)
		if err := sweepOnly.Sweep(t.Context()); err != nil {
			t.Fatal(err)
		}
		if c := Judge(&sweepOnly.evidence, usual.Limits).Coverage; c.Missed == nil {
			t.Errorf("a sweep alone covers it: %+v", c)
		}
	}
}

func TestKnownCollisionsDoNotMissALimit(t *testing.T) {
	config := usual.withFloor(0.18)
	config.FloorsHoldTogether = true
	expect(t, shapes["4:1"], config, "", "")
	expect(t, shapes["4:1"], config, "slow:leaf2-spine1:175", "slow:leaf2-spine1")
}

func TestAFullScanAndALostHost(t *testing.T) {
	full := usual
	full.Rounds = math.MaxInt32
	expect(t, shapes["4:1"], full, "", "")
	expect(t, shapes["1:1"], full, "slow:leaf2-spine1:50", "slow:leaf2-spine1")
	m := newSimulator(shapes["4 leaves"], 1, "slow:leaf2-spine1:50")
	m.diesAt[7] = 3
	if got := brief(search(t, m, m.rails, usual), m.name); got != "slow:leaf2-spine1" {
		t.Errorf("with a lost host: %q", got)
	}
}

// A monitor has only small probes: no rates, and no retests but the next ones.
func TestLossAloneLocatesACable(t *testing.T) {
	m := newSimulator(shapes["4 leaves"], 1, "loss:leaf2-spine1:2")
	var keys []flow.Key
	for i := range 8 * 8 * 2 {
		if key := (flow.Key{From: i % 8, To: i / 8 % 8, Variant: i / 64}); key.From != key.To {
			keys = append(keys, key)
		}
	}
	samples, routes := m.connect(keys)
	evidence := Evidence{Rails: m.rails}
	evidence.Map, _ = m.Trace(t.Context(), samples)
	for i, sample := range samples {
		trial := Trial{Isolation: Alone, Gentle: true, Loss: flow.Loss{Packets: 500}}
		for _, w := range routes[i] {
			trial.Loss.Resends += uint64(500 * m.wires[w].loss)
		}
		evidence.Flows = append(
			evidence.Flows,
			&Flow{Key: sample.Key, Header: sample.Header, Trials: []Trial{trial, trial, trial}},
		)
	}
	if got := brief(Judge(&evidence, usual.Limits), m.name); got != "lossy:leaf2-spine1" {
		t.Errorf("got %q", got)
	}
}
