package isolate

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// model is a fabric of 100 Gb/s paths, with 2% of noise and now and then a hiccup.
type model struct {
	t              *testing.T
	random         *rand.Rand
	rate           func(from, to int) float64 // 0 fails
	diesAt         map[int]int
	rounds, atOnce int
	hiccups        float64
}

func (m *model) Alive(port int) bool { return m.diesAt[port] == 0 || m.rounds < m.diesAt[port] }

func (m *model) Round(_ context.Context, pairs []Pair) ([]Outcome, error) {
	m.rounds++
	m.atOnce = len(pairs)
	var outcomes []Outcome
	busy := map[int]bool{}
	for _, pair := range pairs {
		if busy[pair.A] || busy[pair.B] || pair.A == pair.B {
			m.t.Fatalf("round %d uses a port twice, in %v", m.rounds, pair)
		}
		busy[pair.A] = true
		busy[pair.B] = true
		for _, flow := range []Outcome{{From: pair.A, To: pair.B}, {From: pair.B, To: pair.A}} {
			flow.Gbps = m.rate(flow.From, flow.To) * (0.98 + 0.04*m.random.Float64())
			if m.random.Float64() < m.hiccups {
				flow.Gbps /= 2
			}
			if flow.Gbps == 0 || !m.Alive(flow.From) || !m.Alive(flow.To) {
				flow.Gbps = 0
				flow.Err = "timed out"
			}
			outcomes = append(outcomes, flow)
		}
	}
	return outcomes, nil
}

func railsOf(count, hosts int) [][]int {
	rails := make([][]int, count)
	for port := range count * hosts {
		rails[port%count] = append(rails[port%count], port)
	}
	return rails
}

func (m *model) verdict(rails [][]int, config Config) string {
	config.Tolerance = 0.2
	scan := New(m, rails, config)
	if err := scan.Sweep(m.t.Context()); err != nil {
		m.t.Fatal(err)
	}
	verdict, _ := scan.Retest(m.t.Context())
	var words []string
	for _, fault := range verdict.Faults {
		word := brief(fault.Location)
		if fault.Err != "" {
			word += "!"
		}
		words = append(words, word)
	}
	slices.Sort(words)
	if verdict.Unsettled > 0 || verdict.Untested != nil {
		words = append(words, fmt.Sprint("unsettled ", verdict.Unsettled, " untested ", verdict.Untested))
	}
	return strings.Join(words, " ")
}

// brief writes a location as sender>receiver, with * for any port.
func brief(l Location) string {
	return map[Kind]string{
		Tx:   fmt.Sprintf("%d>*", l.Port),
		Rx:   fmt.Sprintf("*>%d", l.Port),
		Path: fmt.Sprintf("%d>%d", l.Port, l.Peer),
		Rail: fmt.Sprint(l.Rails),
	}[l.Kind]
}

const anyPort = -1

// faulty has the given rates, where anyPort matches any port.
func faulty(rates map[Pair]float64) func(from, to int) float64 {
	return func(from, to int) float64 {
		for _, key := range []Pair{{from, to}, {from, anyPort}, {anyPort, to}} {
			if rate, set := rates[key]; set {
				return rate
			}
		}
		return 100
	}
}

func floorOf(gbps float64) func(int) float64 { return func(int) float64 { return gbps } }

func TestVerdicts(t *testing.T) {
	const full = math.MaxInt32
	isolated := func(from, to int) float64 { return float64(100 * (1 - (from+to)%2)) }
	for name, c := range map[string]struct {
		rails  [][]int
		config Config
		rate   func(from, to int) float64
		diesAt map[int]int
		want   string
	}{
		"healthy": {railsOf(1, 32), Config{Rounds: full}, faulty(nil), nil, ""},
		"four faults": {railsOf(1, 32), Config{Rounds: full}, faulty(map[Pair]float64{{3, anyPort}: 40, {anyPort, 9}: 60, {12, 20}: 0, {20, 12}: 0}),
			map[int]int{27: 5}, "*>9 12>20! 20>12! 3>*"},
		"few rounds, odd count": {railsOf(1, 101), Config{Rounds: FewRounds}, faulty(map[Pair]float64{{0, anyPort}: 70, {anyPort, 100}: 0}), nil, "*>100! 0>*"},
		"three hosts":           {railsOf(1, 3), Config{Rounds: FewRounds}, faulty(map[Pair]float64{{1, anyPort}: 50, {anyPort, 1}: 50}), nil, "*>1 1>*"},
		"two hosts":             {railsOf(1, 2), Config{Rounds: FewRounds}, faulty(map[Pair]float64{{1, anyPort}: 50}), nil, "1>0"},
		"two hosts, no path":    {railsOf(1, 2), Config{Rounds: FewRounds}, func(int, int) float64 { return 0 }, nil, "0>1! 1>0!"},
		"slow all over":         {railsOf(1, 16), Config{Rounds: FewRounds, Floor: floorOf(180)}, faulty(nil), nil, "[0 0]"},
		"just under the floor":  {railsOf(1, 16), Config{Rounds: FewRounds, Floor: floorOf(95)}, faulty(map[Pair]float64{{4, anyPort}: 90}), nil, "4>*"},
		"isolated rails":        {railsOf(2, 8), Config{Rounds: full}, isolated, nil, ""},
		"isolated, crossed":     {railsOf(2, 8), Config{Rounds: FewRounds, CrossRail: true}, isolated, nil, "[0 1]!"},
		"a pair across rails":   {railsOf(3, 6), Config{Rounds: full, CrossRail: true}, faulty(map[Pair]float64{{0, 7}: 10}), nil, "0>7"},
		"a port alone":          {[][]int{{0, 1}, {2}}, Config{Rounds: FewRounds}, faulty(nil), nil, "unsettled 0 untested [2]"},
	} {
		for seed := range uint64(20) {
			m := &model{t: t, random: rand.New(rand.NewPCG(seed, 1)), rate: c.rate, diesAt: c.diesAt}
			if len(c.rails[0]) >= 32 {
				m.hiccups = 0.01
			}
			if got := m.verdict(c.rails, c.config); got != c.want {
				t.Fatalf("%s, seed %d: got %q, want %q", name, seed, got, c.want)
			}
		}
	}
}

// Where flows contend, as for cores or uplinks, a round's rates scatter, and recover when few run.
func TestContentionNamesNobody(t *testing.T) {
	for seed := range uint64(50) {
		m := &model{t: t, random: rand.New(rand.NewPCG(seed, 1))}
		m.rate = func(int, int) float64 { return (50 + 100*m.random.Float64()) / float64(m.atOnce) }
		if got := m.verdict(railsOf(1, 24), Config{Rounds: FewRounds}); got != "" {
			t.Fatalf("seed %d: got %q", seed, got)
		}
	}
}

func TestFullScheduleHasEveryPairOnce(t *testing.T) {
	for _, rails := range [][][]int{railsOf(1, 8), railsOf(1, 7), railsOf(3, 4), {{0, 1, 2}, {3, 4}, {5}}} {
		ports := len(slices.Concat(rails...))
		rounds := 0
		met := map[Pair]int{}
		for pairs := range Schedule(rails, Config{Rounds: ports, CrossRail: true}) {
			rounds++
			for _, pair := range pairs {
				ordered := Pair{min(pair.A, pair.B), max(pair.A, pair.B)}
				met[ordered]++
				if met[ordered] > 1 {
					t.Errorf("%v: %v meet twice", rails, pair)
				}
			}
		}
		if len(met) != ports*(ports-1)/2 || len(rails) == 1 && rounds != 7 {
			t.Errorf("%v: %d pairs in %d rounds", rails, len(met), rounds)
		}
	}
}
