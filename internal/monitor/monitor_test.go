package monitor

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"stride/internal/cluster"
	"stride/internal/control"
	"stride/internal/flow"
	"stride/internal/locate"
)

var seeds = flag.Int("seeds", 1, "how many fabrics each simulation tries")

var (
	overUD     = shape{pods: 1, leaves: 4, hosts: 2, spines: 2}
	overTCP    = shape{pods: 1, leaves: 4, hosts: 2, spines: 4, overTCP: true}
	threeTiers = shape{pods: 3, leaves: 2, hosts: 2, spines: 2, cores: 2}
)

// clearSeconds is ample for a repair to show. That takes about 30 s, more or less by the order in which the
// simulated agents happen to run.
const clearSeconds = 50

// onEach runs a test on a fabric of each kind of probe.
func onEach(t *testing.T, prepare, test func(*rig), shapes ...shape) {
	t.Parallel()
	if shapes == nil {
		shapes = []shape{overUD, overTCP}
	}
	if testing.Short() {
		shapes = shapes[:1]
	}
	for _, s := range shapes {
		for seed := range uint64(*seeds) {
			t.Run(fmt.Sprint(s, seed), func(t *testing.T) { simulate(t, s, seed, prepare, test) })
		}
	}
}

func TestACableIsNamedAndCleared(t *testing.T) {
	onEach(t, nil, func(r *rig) {
		r.quiet(25)
		r.setLoss("leaf1-spine1", 1)
		r.expect(15, "begin leaf1-spine1 broken")
		r.quiet(30)
		r.setLoss("leaf1-spine1", 0)
		r.quiet(19)
		r.expect(clearSeconds, "end leaf1-spine1 broken")
		r.setLoss("leaf1-spine0", 0.02)
		r.expect(60, "begin leaf1-spine0 lossy")
		r.quiet(70)
		r.setLoss("leaf1-spine0", 0)
		r.expect(clearSeconds, "end leaf1-spine0 lossy")
		r.quiet(30)
	}, overUD, overTCP, threeTiers)
}

func TestAPortAndASwitchAreNamed(t *testing.T) {
	onEach(t, nil, func(r *rig) {
		r.quiet(20)
		r.setLoss("node3", 1)
		r.expect(15, "begin node3/mlx5_0 broken")
		r.setLoss("node3", 0)
		r.expect(clearSeconds, "end node3/mlx5_0 broken")
		r.setLoss("node4", 0.02)
		r.expect(60, "begin node4/mlx5_0 lossy")
		r.setLoss("node4", 0)
		r.expect(clearSeconds, "end node4/mlx5_0 lossy")
		r.setLoss("*-spine0", 1)
		r.expect(15, "begin spine 10.20.0.1 broken")
	})
}

func TestAFaultThatMovesIsTwoFaults(t *testing.T) {
	onEach(t, nil, func(r *rig) {
		r.quiet(20)
		r.setLoss("leaf2-spine0", 0.02)
		r.expect(60, "begin leaf2-spine0 lossy")
		r.setLoss("leaf2-spine0", 0)
		r.setLoss("leaf2-spine1", 0.02)
		r.expect(60, "begin leaf2-spine1 lossy, end leaf2-spine0 lossy")
		r.setLoss("leaf2-spine1", 1)
		r.expect(15, "begin leaf2-spine1 broken, end leaf2-spine1 lossy")
		r.setLoss("node0", 1)
		r.expect(15, "begin node0/mlx5_0 broken")
		r.quiet(30)
	})
}

func TestACableThatIsDeadAtTheStartIsNamedByItsSwitches(t *testing.T) {
	onEach(t, func(r *rig) { r.setLoss("leaf1-spine1", 1) }, func(r *rig) {
		r.expect(25, "begin leaf 10.1.1.0/24 - spine 10.20.0.3 broken")
		r.quiet(30)
		r.setLoss("leaf1-spine1", 0)
		r.expect(clearSeconds, "end leaf 10.1.1.0/24 - spine 10.20.0.3 broken")
		r.setLoss("leaf1-spine1", 1)
		r.expect(15, "begin leaf1-spine1 broken")
	})
}

func TestAFlappingCableIsOneFault(t *testing.T) {
	onEach(t, nil, func(r *rig) {
		r.quiet(20)
		for range 8 {
			r.setLoss("leaf3-spine0", 1)
			r.step()
			r.setLoss("leaf3-spine0", 0)
			for range 12 {
				r.step()
			}
		}
		if events := r.newEvents(); events != "begin leaf3-spine0 lossy" {
			r.Fatalf("reported %q", events)
		}
		r.expect(clearSeconds, "end leaf3-spine0 lossy")
		// One that comes back must stay sound for longer.
		r.setLoss("leaf3-spine0", 1)
		r.expect(15, "begin leaf3-spine0 broken")
		r.setLoss("leaf3-spine0", 0)
		r.quiet(59)
		r.expect(clearSeconds, "end leaf3-spine0 broken")
	})
}

func TestRoutesThatChangeBlameNoOtherCable(t *testing.T) {
	onEach(t, nil, func(r *rig) {
		r.quiet(20)
		r.fabric.change(func() { r.fabric.hashSeed += 1000 })
		r.setLoss("leaf0-spine1", 0.03)
		r.expect(60, "begin leaf0-spine1 lossy")
		r.setLoss("leaf0-spine1", 0)
		r.expect(clearSeconds, "end leaf0-spine1 lossy")
		// Its own leaf routes round it, and the others do not.
		r.fabric.change(func() { r.fabric.cables["leaf2-spine0"].withdrawn = true })
		r.setLoss("leaf2-spine0", 1)
		r.expect(40, "begin leaf*2*-*spine* broken")
		r.quiet(30)
	})
}

func TestHiddenPathsAreBlamedByTheirLeaf(t *testing.T) {
	silent, spraying := overTCP, overUD
	silent.silent = true
	spraying.spraying = true
	onEach(t, nil, func(r *rig) {
		r.quiet(15)
		r.setLoss("leaf1-spine1", 1)
		r.expect(20, "begin the paths * 10.1.1.0/24 *")
		r.quiet(30)
	}, silent, spraying)
}

func TestLossBelowTheLimitIsNoFault(t *testing.T) {
	onEach(t, func(r *rig) { r.setLoss("*", 0.0001) }, func(r *rig) { r.quiet(120) }, overUD)
}

func TestAFrozenHostIsNoBadNetwork(t *testing.T) {
	onEach(t, nil, func(r *rig) {
		r.quiet(15)
		for _, seconds := range []int{1, 4, 2, 12} {
			r.freeze(2, seconds)
			r.quiet(seconds + 5)
		}
		r.freeze(2, 45)
		r.expect(60, "begin node2 unreachable")
		r.expect(clearSeconds, "end node2 unreachable")
		r.quiet(30)
	})
}

func TestAHostThatDiesIsTakenBack(t *testing.T) {
	onEach(t, func(r *rig) { r.fabric.agents[6].down = true }, func(r *rig) {
		r.expect(2, "begin node6 unreachable")
		r.quiet(15)
		r.kill(1)
		r.expect(2, "begin node1 unreachable")
		r.quiet(40)
		r.revive(1)
		r.revive(6)
		r.expect(20, "end node1 unreachable, end node6 unreachable")
		r.quiet(15)
		r.setLoss("node[16]", 1)
		r.expect(20, "begin node1/mlx5_0 broken, begin node6/mlx5_0 broken")
	})
}

func TestADrainedHostIsNoFaultAndNoPass(t *testing.T) {
	onEach(t, nil, func(r *rig) {
		recall := r.Recall
		r.Recall = func(context.Context, int, *cluster.Node) (*cluster.Node, error) {
			return nil, &control.Error{Cause: control.Withheld, Message: "drained"}
		}
		r.kill(1)
		r.expect(10, "begin node1 unreachable, end node1 unreachable")
		r.quiet(5)
		if doubt := r.summary().Doubt; !strings.Contains(doubt, "node1 is drained") {
			r.Errorf("the doubt is %q", doubt)
		}
		r.background.Wait()
		r.Recall = recall
		r.expect(2*longestPause, "begin node1 unreachable") // back in service, and still without an agent
	}, overUD)
}

func TestAPortWhoseGIDMovesIsFollowed(t *testing.T) {
	onEach(t, nil, func(r *rig) {
		r.quiet(35)
		r.fabric.change(func() { r.fabric.agents[2].gidIndex = 3 })
		r.quiet(35)
		// This time it moves while the cable is out.
		r.setLoss("node2", 1)
		r.expect(15, "begin node2/mlx5_0 broken")
		r.fabric.change(func() { r.fabric.agents[2].gidIndex = 5 })
		r.setLoss("node2", 0)
		r.expect(60, "end node2/mlx5_0 broken")
	}, overUD)
}

func TestNoOneHostIsBlamedWhenAllAreLost(t *testing.T) {
	onEach(t, nil, func(r *rig) {
		r.quiet(5)
		for number := range r.fabric.agents {
			r.kill(number)
		}
		r.expect(2, "begin every host unreachable")
	}, overUD)
}

func TestFlowsCoverEveryCableAndDoNotPileUp(t *testing.T) {
	onEach(t, nil, func(r *rig) {
		r.quiet(60)
		settled := len(r.flows)
		for number := range 4 {
			r.kill(number)
			r.expect(2, "begin * unreachable")
			r.quiet(8)
			r.revive(number)
			r.expect(clearSeconds, "end * unreachable")
		}
		r.quiet(40)
		if len(r.flows) > settled*5/4 {
			r.Errorf("%d flows have become %d", settled, len(r.flows))
		}
		crossings := map[step]int{}
		for _, f := range r.flows {
			for _, s := range r.fabric.way(f.Header.Source, f.Header.Destination) {
				crossings[s]++
			}
		}
		for name, c := range r.fabric.cables {
			if least := min(crossings[step{c, true}], crossings[step{c, false}]); least < flowsOfLink {
				r.Errorf("%s has %d flows one way", name, least)
			}
		}
		rates := make([]float64, len(r.ports))
		for _, f := range r.flows {
			rates[f.From] += f.rate
		}
		if slices.Min(rates) < 19.9 || slices.Max(rates) > 40 {
			r.Errorf("the ports send %v", rates)
		}
	}, overTCP, threeTiers)
}

func TestOnlyARunThatMeasuredEnoughPasses(t *testing.T) {
	onEach(t, nil, func(r *rig) {
		doubt := func(want string) {
			r.Helper()
			r.judge()
			if got := r.summary().Doubt; !strings.Contains(got, want) || want == "" && got != "" {
				r.Errorf("got %q, want %q", got, want)
			}
		}
		r.quiet(4)
		doubt("a pass takes 150")
		r.quiet(10)
		doubt("")
		r.setLoss("leaf0-spine0", 0.3)
		r.quiet(5)
		doubt("is not settled")
	}, overUD)
}

func TestAFullQueueIsNoFault(t *testing.T) {
	onEach(t, nil, func(r *rig) {
		setQueues := func(pattern string, delay time.Duration) { r.each(pattern, func(c *cable) { c.queue = delay }) }
		r.quiet(10)
		setQueues("node1", 6*time.Millisecond)
		r.setLoss("node1", 0.04)
		r.quiet(45)
		if !strings.Contains(r.scrape(), `stride_congested{part="node1/mlx5_0",scope="port"} 1`) {
			r.Error("no series tells of it")
		}
		setQueues("node1", 0)
		r.setLoss("node1", 0)
		r.quiet(80)
		// Queues that every flow meets explain no one cable's loss.
		setQueues("node*", 3*time.Millisecond)
		r.setLoss("leaf2-spine1", 0.02)
		r.expect(60, "begin leaf2-spine1 lossy")
	})
}

func TestCongestionTakesTwiceTheRoundTripAndAQueueMore(t *testing.T) {
	const us = time.Microsecond
	for _, test := range []struct {
		timing        flow.Timing
		lossy, others time.Duration
		want          bool
	}{
		{flow.ByNIC, 70 * us, 10 * us, true},
		{flow.ByNIC, 69 * us, 10 * us, false},
		{flow.ByKernel, 2200 * us, 100 * us, true},
		{flow.ByCPU, 2199 * us, 100 * us, false},
	} {
		m := &monitor{byKey: map[flow.Key]*watched{}}
		bad, other := m.newFlow(0, 1, 0), m.newFlow(0, 2, 0)
		for range 3 {
			for f, reading := range map[*watched]flow.Reading{
				bad:   {Sent: 9, Lost: 1, Timing: test.timing, Trips: []flow.Trip{{Network: test.lossy}}},
				other: {Sent: 34, Timing: test.timing, Trips: []flow.Trip{{Network: test.others}}},
			} {
				f.delays.take(reading)
				f.count(reading)
			}
		}
		if got := m.isCongested(&candidate{found: locate.Fault{Bad: []*locate.Flow{bad.Flow}}}); got != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}
