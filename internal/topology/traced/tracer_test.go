package traced

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"stride/internal/flow"
	"stride/internal/topology"
	"stride/internal/ttl"
)

var (
	twoTiers   = shape{pods: 1, leaves: 4, hosts: 2, spines: 2}
	threeTiers = shape{pods: 3, leaves: 2, hosts: 2, spines: 2, cores: 2}
)

func (s shape) with(change func(*shape)) shape {
	change(&s)
	return s
}

func (s shape) withDead(cables string) shape { return s.with(func(s *shape) { s.dead = cables }) }

func traceAll(t *testing.T, m *model, samples []flow.Sample, budget time.Duration) *Tracer {
	t.Helper()
	tracer := NewWith(m.ports, m.send)
	if err := tracer.Trace(t.Context(), samples, budget); err != nil {
		t.Fatal(err)
	}
	return tracer
}

func switchCount(g *topology.Graph) (count int) {
	for _, node := range g.Nodes {
		if node.IsSwitch() {
			count++
		}
	}
	return count
}

func inferredCables(m *model, g *topology.Graph) string {
	var names []string
	for _, cable := range g.Cables {
		if !cable.Inferred {
			continue
		}
		ends := cable.Ends[:]
		slices.SortFunc(ends, func(a, b topology.End) int { return g.Nodes[a.Node].Tier - g.Nodes[b.Node].Tier })
		upper := "?"
		if real := m.realNode(g, ends[1].Node); real != topology.NoNode {
			upper = m.graph.Nodes[real].Name
		}
		names = append(names, m.graph.Nodes[m.realNode(g, ends[0].Node)].Name+"-"+upper)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func TestTheGraphIsTheFabric(t *testing.T) {
	for _, test := range []struct {
		name  string
		shape shape
		// switches is the number found, and exact the least percentage of routes that are.
		switches, exact int
		inferred        string
	}{
		{"two tiers", twoTiers, 6, 100, ""},
		{"two leaves on /30s", twoTiers.with(func(s *shape) { s.leaves = 2; s.hosts = 3; s.slash30 = true }), 4, 100, ""},
		{"one spine", twoTiers.with(func(s *shape) { s.spines = 1 }), 5, 100, ""},
		{"loopbacks", twoTiers.with(func(s *shape) { s.loopbacks = true }), 6, 100, ""},
		{"anycast gateway", twoTiers.with(func(s *shape) { s.anycast = true }), 6, 100, ""},
		{"firewalled hosts", twoTiers.with(func(s *shape) { s.firewalled = true }), 6, 100, ""},
		{"a rate limit of one", twoTiers.with(func(s *shape) { s.burst = 1 }), 6, 95, ""},
		{"parallel cables", twoTiers.with(func(s *shape) { s.doubled = true }), 6, 100, ""},
		{"silent spines", twoTiers.with(func(s *shape) { s.silentSpines = true }), 4, 14, ""},
		{"three tiers", threeTiers, 16, 100, ""},
		{"three tiers of loopbacks", threeTiers.with(func(s *shape) { s.loopbacks = true }), 16, 100, ""},
		{"dead uplink", twoTiers.withDead("leaf0.1-spine0.0"), 6, 100, "leaf0.1-spine0.0"},
		{"dead uplink of four", twoTiers.with(func(s *shape) { s.spines = 4 }).withDead("leaf0.3-spine0.2"), 8, 100, "leaf0.3-spine0.2"},
		{"dead uplink, two leaves", twoTiers.with(func(s *shape) { s.leaves = 2; s.hosts = 3 }).withDead("leaf0.1-spine0.0"), 4, 100, "leaf0.1-spine0.0"},
		{"two dead uplinks", twoTiers.withDead("leaf0.1-spine0.0 leaf0.2-spine0.1"), 6, 80, "leaf0.1-spine0.0 leaf0.2-spine0.1"},
		{"dead twin", twoTiers.with(func(s *shape) { s.doubled = true }).withDead("leaf0.1-spine0.0'"), 6, 75, "leaf0.1-spine0.0"},
		{"dead spine", twoTiers.withDead("leaf0.0-spine0.1 leaf0.1-spine0.1 leaf0.2-spine0.1 leaf0.3-spine0.1"), 6, 100, "leaf0.0-? leaf0.1-? leaf0.2-? leaf0.3-?"},
		{"dead uplink, firewalled hosts", twoTiers.with(func(s *shape) { s.firewalled = true }).withDead("leaf0.1-spine0.0"), 6, 100, "leaf0.1-spine0.0"},
		{"dead uplink, a rate limit of one", twoTiers.with(func(s *shape) { s.burst = 1 }).withDead("leaf0.1-spine0.0"), 6, 95, "leaf0.1-spine0.0"},
		{"dead host", twoTiers.withDead("node3-leaf0.1"), 6, 85, ""},
		{"three tiers, dead below", threeTiers.withDead("leaf1.0-spine1.1"), 16, 85, "leaf1.0-spine1.1"},
		{"three tiers, dead above", threeTiers.withDead("spine1.1-core1.0"), 16, 90, "spine1.1-core1.0"},
	} {
		for seed := range uint64(seeds) {
			t.Run(fmt.Sprint(test.name, "/", seed), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					m := newModel(test.shape, seed)
					samples := m.probed(allPairs(m.ports, flow.UDP, 3))
					found := traceAll(t, m, samples, time.Minute).Map()
					exact, wrong := m.score(found, samples)
					if percent := 100 * exact / (2 * len(samples)); percent < test.exact || len(wrong) > 0 {
						t.Errorf(
							"%d%% of routes are exact, and %d links are wrong: %v",
							percent,
							len(wrong),
							wrong[:min(3, len(wrong))],
						)
					}
					if got := inferredCables(
						m,
						found.Graph,
					); got != test.inferred ||
						switchCount(found.Graph) != test.switches {
						t.Errorf(
							"got %d switches, and the cables %q that never answered",
							switchCount(found.Graph),
							got,
						)
					}
					if m.reached > 0 || found.Varies {
						t.Errorf("%d probes reached RoCE's port; paths vary: %t", m.reached, found.Varies)
					}
				})
			})
		}
	}
}

const seeds = 2

func TestNamesDoNotDependOnTheOrderOfFlows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newModel(twoTiers.with(func(s *shape) { s.leaves = 2; s.hosts = 1 }), 1)
		samples := allPairs(m.ports, flow.UDP, 8)
		want := []string{
			"leaf 10.1.0.0/24 (10.20.0.4) - spine 10.20.0.5 (10.20.0.5)",
			"leaf 10.1.0.0/24 (10.20.0.8) - spine 10.20.0.9 (10.20.0.9)",
			"leaf 10.1.1.0/24 (10.20.0.10) - spine 10.20.0.9 (10.20.0.11)",
			"leaf 10.1.1.0/24 (10.20.0.6) - spine 10.20.0.5 (10.20.0.7)",
			"node0/mlx5_0 - leaf 10.1.0.0/24",
			"node1/mlx5_0 - leaf 10.1.1.0/24",
		}
		for range 2 {
			found := traceAll(t, m, samples, time.Minute).Map()
			var got []string
			for id := range found.Cables {
				got = append(got, found.CableName(topology.CableID(id)))
			}
			slices.Sort(got)
			if !slices.Equal(got, want) {
				t.Errorf("got %q", got)
			}
			slices.Reverse(samples)
		}
	})
}

func TestABridgedFabricIsOneGroupAndNoPathIsExact(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newModel(twoTiers.with(func(s *shape) { s.bridged = true }), 1)
		samples := allPairs(m.ports, flow.UDP, 2)
		tracer := traceAll(t, m, samples, time.Minute)
		found := tracer.Map()
		network := found.Nodes[found.Leaf(0)]
		if switchCount(found.Graph) != 1 || !network.Group || network.Name != "network 10.1.0.0/16" || tracer.Silent() {
			t.Errorf("got %d switches, such as %+v", switchCount(found.Graph), network)
		}
		if found.Path(samples[0].Key, samples[0].Header).Exact() || m.sent != 28 {
			t.Errorf("a path is exact, or %d probes are not one for each pair", m.sent)
		}
	})
}

func TestAnswersFromTheOutboundInterfaceGiveNoWayDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newModel(twoTiers.with(func(s *shape) { s.outbound = true }), 1)
		samples := allPairs(m.ports, flow.UDP, 3)
		found := traceAll(t, m, samples, time.Minute).Map()
		for _, s := range samples {
			route := found.Path(s.Key, s.Header).There
			if found.Leaf(found.Ports[s.From]) != found.Leaf(found.Ports[s.To]) && route.Exact() {
				t.Fatalf("%v is exact: %v", s.Key, route)
			}
		}
	})
}

func TestWhatIsKnownIsNotAskedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newModel(twoTiers, 1)
		samples := allPairs(m.ports, flow.UDP, 1)
		tracer := traceAll(t, m, samples, time.Minute)
		before, sent := tracer.Map(), m.sent
		if err := tracer.Trace(
			t.Context(),
			samples,
			time.Minute,
		); err != nil || m.sent != sent ||
			tracer.Map() != before {
			t.Errorf("tracing again sent %d probes (%v), or gave another map", m.sent-sent, err)
		}
		// Another source port costs each of the 24 pairs on different leaves one probe each way.
		time.Sleep(burst * refill)
		if err := tracer.Trace(t.Context(), allPairs(m.ports, flow.UDP, 2), 0); err != nil || m.sent-sent != 48 {
			t.Errorf("new flows took %d probes (%v)", m.sent-sent, err)
		}
	})
}

func TestSilenceCostsLittleAndOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newModel(twoTiers, 1)
		tracer := NewWith(m.ports, func(_ context.Context, _ int, probes []ttl.Probe) ([]ttl.Answer, error) {
			time.Sleep(ttl.Wait)
			return make([]ttl.Answer, len(probes)), nil
		})
		start := time.Now()
		for variants := 1; variants < 5; variants++ {
			if err := tracer.Trace(t.Context(), allPairs(m.ports, flow.UDP, variants), time.Minute); err != nil {
				t.Fatal(err)
			}
		}
		if waves := time.Since(
			start,
		) / ttl.Wait; waves != oddDepthTries || !tracer.Silent() ||
			switchCount(tracer.Map().Graph) != 4 {
			t.Errorf("%d waves gave %d switches; silent: %t", waves, switchCount(tracer.Map().Graph), tracer.Silent())
		}
	})
}

func TestALostAgentLeavesTheOthersTraces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newModel(twoTiers, 1)
		tracer := NewWith(m.ports, func(ctx context.Context, port int, probes []ttl.Probe) ([]ttl.Answer, error) {
			if port == 7 {
				return nil, errors.New("lost")
			}
			return m.send(ctx, port, probes)
		})
		samples := allPairs(m.ports, flow.UDP, 1)
		if err := tracer.Trace(t.Context(), samples, time.Minute); err != nil {
			t.Fatal(err)
		}
		// Port 7 has 6 peers on other leaves.
		if exact, wrong := m.score(tracer.Map(), samples); exact != 2*28-6 || wrong != nil {
			t.Errorf("%d routes are exact, and these wrong: %v", exact, wrong)
		}
	})
}

func TestFourThousandHosts(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a few seconds")
	}
	synctest.Test(t, func(t *testing.T) {
		m := newModel(shape{pods: 16, leaves: 8, hosts: 32, spines: 8, cores: 8}, 1)
		var samples []flow.Sample
		for variant := range 3 {
			order := rand.New(rand.NewPCG(1, uint64(variant))).Perm(len(m.ports))
			for i, from := range order {
				key := flow.Key{From: from, To: order[(i+1)%len(order)], Variant: variant}
				samples = append(samples, sampleOf(m.ports, key, flow.UDP))
			}
		}
		found := traceAll(t, m, samples, time.Minute).Map()
		exact, wrong := m.score(found, samples)
		if exact != 2*len(samples) || len(wrong) > 0 || len(found.Cables) != len(m.graph.Cables) {
			t.Errorf(
				"%d of %d routes are exact and %d wrong, over %d cables",
				exact,
				2*len(samples),
				len(wrong),
				len(found.Cables),
			)
		}
	})
}

func TestHopsCrossed(t *testing.T) {
	for left, want := range map[int]int{64: 0, 61: 3, 55: 9, 54: -1, 125: 3, 250: 5, 97: -1} {
		if hops, plausible := hopsCrossed(left); plausible != (want >= 0) || plausible && hops != want {
			t.Errorf("a TTL of %d gives %d hops (%t), want %d", left, hops, plausible, want)
		}
	}
}

func TestTheRateLimitIsSixAndThenOneASecond(t *testing.T) {
	var r rateLimit
	now := time.Now()
	for spent := range 9 {
		if r.hasRoom(now, burst) != (spent < 6) {
			t.Errorf("after %d answers, room: %t", spent, r.hasRoom(now, burst))
		}
		r.spend(now, burst)
	}
	r.rest(burst)
	if r.hasRoom(now.Add(999*time.Millisecond), burst) || !r.hasRoom(now.Add(time.Second), burst) ||
		r.resume != now.Add(time.Second) {
		t.Errorf("it resumes after %v", r.resume.Sub(now))
	}
}

func TestOneChangedAnswerIsNoSpraying(t *testing.T) {
	var r repeats
	a, b := netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("10.0.0.3")
	for i, again := range []netip.Addr{a, {}, b, a, b} {
		r.take(a, again)
		if r.varies() != (i == 4) {
			t.Errorf("after %d repeats, paths vary: %t", i+1, r.varies())
		}
	}
}
