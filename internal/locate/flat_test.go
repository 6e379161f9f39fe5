package locate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"stride/internal/flow"
	"stride/internal/topology"
)

// flat is a fabric that shows no switches, and whose rates a function gives. A rate of 0 fails.
type flat struct {
	rate     func(f *flat, key flow.Key) float64
	steering flow.Steering
	diesAt   map[int]int
	// taken holds the keys whose source ports are in use.
	taken map[flow.Key]bool
	// retest counts the rounds since the sweep, from 1, and tries the earlier samples of each key.
	rounds, retest, atOnce int
	tries                  map[flow.Key]int
}

func (f *flat) Steering(int, int) flow.Steering { return f.steering }

func (f *flat) Alive(port int) bool { return f.diesAt[port] == 0 || f.rounds < f.diesAt[port] }

func (f *flat) Trace(context.Context, []flow.Sample) (*topology.Map, error) { return nil, nil }

func (f *flat) Paced(ctx context.Context, keys []flow.Key, _ []float64) ([]flow.Sample, error) {
	f.retest++
	return f.Probe(ctx, flow.Stream, keys)
}

func (f *flat) Probe(ctx context.Context, kind flow.Kind, keys []flow.Key) (samples []flow.Sample, _ error) {
	f.rounds++
	f.atOnce = len(keys)
	if f.tries == nil {
		f.tries = map[flow.Key]int{}
	}
	for _, key := range keys {
		gbps := f.rate(f, key)
		sample := flow.Sample{Key: key, Bytes: uint64(math.Round(gbps * 1e9)), Elapsed: 8 * time.Second}
		if f.steering == flow.ByQP {
			sample.NewQP = true
			sample.Header.SourceQP = uint32(f.rounds)
		}
		switch {
		case f.taken[key]:
			sample.Err = &flow.Error{Cause: flow.PortTaken, Err: errors.New("in use")}
		case gbps == 0 || !f.Alive(key.From) || !f.Alive(key.To):
			sample.Err = &flow.Error{Cause: flow.Unreachable, Err: errors.New("timed out")}
		}
		if kind == flow.Stream {
			f.tries[key]++
		}
		samples = append(samples, sample)
	}
	return samples, ctx.Err()
}

func numbered(part Part) string {
	switch part.Kind {
	case Port:
		return fmt.Sprint(part.ID)
	case PortPair:
		return fmt.Sprint(part.ID, "+", part.Other)
	default:
		return fmt.Sprint("rail", part.ID, "-", part.Other)
	}
}

const anyPort = -1

// faulty has the given rates, where anyPort matches any port, and otherwise 100.
func faulty(rates map[Pair]float64) func(*flat, flow.Key) float64 {
	return func(_ *flat, key flow.Key) float64 {
		for _, pair := range []Pair{{key.From, key.To}, {key.From, anyPort}, {anyPort, key.To}} {
			if rate, set := rates[pair]; set {
				return rate
			}
		}
		return 100
	}
}

func (c Config) withFloor(gbps float64) Config {
	c.Floor = func(int) float64 { return gbps }
	return c
}

func TestVerdictsWithoutSwitches(t *testing.T) {
	full, crossed := usual, usual
	full.Rounds = math.MaxInt32
	crossed.CrossRail = true
	fullAndCrossed := full
	fullAndCrossed.CrossRail = true
	isolated := func(_ *flat, key flow.Key) float64 { return float64(100 * (1 - (key.From+key.To)%2)) }
	fewAreFaster := func(_ *flat, key flow.Key) float64 { return 100 + 100*float64(countTrue(max(key.From, key.To) < 7)) }
	for name, c := range map[string]struct {
		rails  [][]int
		config Config
		fabric flat
		want   string
	}{
		"healthy": {railsOf(1, 32), full, flat{rate: faulty(nil)}, ""},
		"three faults and a lost host": {railsOf(1, 32), full, flat{
			rate:   faulty(map[Pair]float64{{3, anyPort}: 40, {anyPort, 9}: 60, {12, 20}: 0, {20, 12}: 0}),
			diesAt: map[int]int{27: 5},
		}, "broken:12+20 slow:3 slow:9"},
		"an odd count": {
			railsOf(1, 101), usual, flat{rate: faulty(map[Pair]float64{{0, anyPort}: 70, {anyPort, 100}: 0, {0, 100}: 0})},
			"broken:100 slow:0",
		},
		"three hosts":          {railsOf(1, 3), usual, flat{rate: faulty(map[Pair]float64{{1, anyPort}: 50})}, "slow:1"},
		"slow all over":        {railsOf(1, 16), usual.withFloor(180), flat{rate: faulty(nil)}, "slow:rail0-0"},
		"just under the floor": {railsOf(1, 16), usual.withFloor(95), flat{rate: faulty(map[Pair]float64{{4, anyPort}: 90})}, "slow:4"},
		"isolated rails":       {railsOf(2, 8), full, flat{rate: isolated}, ""},
		"isolated, crossed":    {railsOf(2, 8), crossed, flat{rate: isolated}, "broken:rail0-1"},
		"a pair across rails":  {railsOf(3, 6), fullAndCrossed, flat{rate: faulty(map[Pair]float64{{0, 7}: 10})}, "slow:0+7"},
		"a port alone":         {[][]int{{0, 1}, {2}}, usual, flat{rate: faulty(nil)}, "open 0 [] [2]"},
		"a few faster hosts":   {railsOf(1, 16), full, flat{rate: fewAreFaster}, ""},
		"a source port in use": {railsOf(1, 2), usual, flat{rate: faulty(nil), taken: map[flow.Key]bool{{To: 1}: true}}, ""},
	} {
		if got := brief(search(t, &c.fabric, c.rails, c.config), numbered); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestHostsBehindAnUnseenLeafAreNotBlamed(t *testing.T) {
	for _, onLeaf := range [][]int{{0, 1, 2, 3}, {2, 10}, {1, 5, 9, 13}} {
		f := &flat{rate: func(_ *flat, key flow.Key) float64 {
			return 100 - 70*float64(countTrue(slices.Contains(onLeaf, key.From) != slices.Contains(onLeaf, key.To)))
		}}
		verdict := search(t, f, railsOf(1, 16), usual)
		if verdict.Faults == nil || slices.ContainsFunc(verdict.Faults, Fault.BlamesPort) {
			t.Errorf("%v: got %q", onLeaf, brief(verdict, numbered))
		}
	}
}

// Where flows contend, as for cores or uplinks, a round's rates scatter, and recover when few run.
func TestContentionNamesNobody(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 1))
		f := &flat{rate: func(f *flat, _ flow.Key) float64 { return (50 + 100*random.Float64()) / float64(f.atOnce) }}
		if got := brief(search(t, f, railsOf(1, 24), usual), numbered); got != "" {
			t.Fatalf("seed %d: got %q", seed, got)
		}
	}
}

func TestOnePairAgainstToleranceAndRetests(t *testing.T) {
	// The pair's flow has these rates: in the sweep, and then in each retest. The last one stays.
	for _, c := range []struct {
		rates []float64
		want  string
		best  float64
	}{
		{[]float64{80}, "", 0},
		{[]float64{79.9}, "slow:0+7", 79.9},
		{[]float64{50, 50, 50, 50, 50, 100}, "", 0},
		{[]float64{50, 50, 60, 55, 50, 50, 100}, "slow:0+7", 60},
		{[]float64{0, 0, 100}, "", 0},
		{[]float64{0, 0, 0, 100}, "broken:0+7", 0},
	} {
		f := &flat{rate: func(f *flat, key flow.Key) float64 {
			if key != (flow.Key{From: 0, To: 7}) {
				return 100
			}
			return c.rates[min(f.tries[key], len(c.rates)-1)]
		}}
		verdict := search(t, f, railsOf(1, 8), usual)
		if got := brief(verdict, numbered); got != c.want || got != "" && verdict.Faults[0].Gbps != c.best {
			t.Errorf("%v: got %q, %+v", c.rates, got, verdict.Faults)
		}
		if recovered := c.rates[0] == 0 && c.want == ""; recovered != (len(verdict.Recovered) == 1) {
			t.Errorf("%v: recovered %v", c.rates, verdict.Recovered)
		}
	}
}

func TestASuspectIsNotClearedOnAnotherQP(t *testing.T) {
	f := &flat{steering: flow.ByQP, rate: func(f *flat, key flow.Key) float64 {
		return 100 - 50*float64(countTrue(f.retest == 0 && key == flow.Key{From: 0, To: 7}))
	}}
	if got := brief(search(t, f, railsOf(1, 8), usual), numbered); got != "open 1 [] []" {
		t.Errorf("got %q", got)
	}
}

func TestBusyHostsGetNobodyBlamed(t *testing.T) {
	// One flow is slow in the sweep, and then every flow is, for so many rounds.
	for rounds, want := range map[int]string{12: "", 1000: "open 1 [] []"} {
		f := &flat{rate: func(f *flat, key flow.Key) float64 {
			busy := f.retest > 0 && f.retest <= rounds
			return 100 - 50*float64(countTrue(busy || f.retest == 0 && key == flow.Key{From: 0, To: 7}))
		}}
		if got := brief(search(t, f, railsOf(1, 8), usual), numbered); got != want {
			t.Errorf("busy for %d rounds: got %q", rounds, got)
		}
	}
}

func TestARailAgainstItsFloor(t *testing.T) {
	contended := func(together, alone float64) func(*flat, flow.Key) float64 {
		return func(f *flat, _ flow.Key) float64 {
			if f.atOnce == 1 {
				return alone
			}
			return together
		}
	}
	mostAreSlow := faulty(
		map[Pair]float64{{0, anyPort}: 5, {1, anyPort}: 5, {2, anyPort}: 5, {3, anyPort}: 5, {4, anyPort}: 5},
	)
	const fivePorts = "slow:0 slow:1 slow:2 slow:3 slow:4"
	for name, c := range map[string]struct {
		rate     func(*flat, flow.Key) float64
		together bool
		want     string
		warnings int
	}{
		"at the floor":                  {contended(50, 50), false, "", 0},
		"below it":                      {contended(49.9, 49.9), false, "slow:rail0-0", 0},
		"oversubscribed":                {contended(25, 100), false, "", 1},
		"oversubscribed, with a limit":  {contended(25, 100), true, "slow:rail0-0", 0},
		"clearly faster alone":          {contended(48, 60), false, "", 1},
		"hardly faster alone":           {contended(48, 59.9), false, "slow:rail0-0", 0},
		"faster alone, but too slow":    {contended(10, 49), false, "slow:rail0-0", 0},
		"most ports slow":               {mostAreSlow, false, fivePorts, 0},
		"most ports slow, with a limit": {mostAreSlow, true, fivePorts, 0},
	} {
		config := usual.withFloor(50)
		config.FloorsHoldTogether = c.together
		verdict := search(t, &flat{rate: c.rate}, railsOf(1, 8), config)
		if got := brief(verdict, numbered); got != c.want || len(verdict.Oversubscribed) != c.warnings {
			t.Errorf("%s: got %q, %+v", name, got, verdict.Oversubscribed)
		}
	}
}

func TestAFaultKnowsItsDirections(t *testing.T) {
	rates := faulty(map[Pair]float64{{1, anyPort}: 50, {anyPort, 5}: 50, {9, anyPort}: 50, {anyPort, 9}: 50})
	var got []string
	verdict := search(t, &flat{rate: rates}, railsOf(1, 16), usual)
	for _, fault := range verdict.Faults {
		got = append(got, fmt.Sprint(fault.ID, fault.Outbound, fault.Inbound, fault.WantedGbps))
	}
	if want := []string{"1 true false 80", "5 false true 80", "9 true true 80"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	// A sound port's figures leave out its flows with the slow ones.
	for port, figures := range verdict.Ports {
		if slow := port == 1 || port == 9; slow != (figures.SendGbps == 50) {
			t.Errorf("port %d: %+v", port, figures)
		}
	}
}
