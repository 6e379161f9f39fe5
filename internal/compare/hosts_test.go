package compare

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"stride/internal/result"
)

// fabricRun has three repeats with a total of 100. Its hosts are numbered from first, and their
// flows have the rates that gbps gives.
func fabricRun(t *testing.T, first, hosts int, gbps func(host, repeat int) (sent, received float64)) *result.Run {
	t.Helper()
	run := runOf(t, "write bw", around(100, 0.001)...)
	for repeat := range run.Points {
		fabric := &result.Fabric{Ranks: hosts}
		for host := range hosts {
			sum := result.HostSum{Host: fmt.Sprint("n", first+host)}
			sum.SendGbps, sum.ReceiveGbps = gbps(host, repeat)
			fabric.Hosts = append(fabric.Hosts, sum)
		}
		run.Points[repeat].Fabric = fabric
	}
	return run
}

func TestAFabricsTotalHidesNoHost(t *testing.T) {
	for name, c := range map[string]struct {
		// first numbers the candidate's hosts. The rates are those of its fourth.
		first                  int
		sent, received, spread float64
		verdict                Verdict
		culprit                string
	}{
		"unchanged":           {0, 100, 100, 0.0001, Same, ""},
		"at the limit":        {0, 95, 95, 0.0001, Same, ""},
		"sends past it":       {0, 94.9, 100, 0.0001, Worse, "the mean flow from n3 changed by -5.1%"},
		"receives past it":    {0, 100, 50, 0.0001, Worse, "the mean flow to n3 changed by -50.0%"},
		"noisy, at 3 limits":  {0, 85, 100, 0.1, Same, ""},
		"noisy, past them":    {0, 84.9, 100, 0.1, Inconclusive, "the mean flow from n3"},
		"another host sends":  {100, 50, 100, 0.0001, Worse, "the slowest sender changed by -50.0%"},
		"another receives":    {100, 100, 50, 0.0001, Worse, "the slowest receiver changed by -50.0%"},
		"one that never sent": {100, 0, 100, 0.0001, Same, ""},
	} {
		t.Run(name, func(t *testing.T) {
			with := func(sent, received float64) func(int, int) (float64, float64) {
				return func(host, repeat int) (float64, float64) {
					noise := around(1, c.spread)[repeat]
					if host == 3 {
						return sent * noise, received * noise
					}
					return 100 * noise, 100 * noise
				}
			}
			got := gate(
				runs(fabricRun(t, 0, 32, with(100, 100))),
				runs(fabricRun(t, c.first, 32, with(c.sent, c.received))),
			)
			reason := Part
			if c.verdict == Same {
				reason = ""
			}
			point := wantPoint(t, got, c.verdict, reason, c.verdict == Same)
			if !strings.Contains(point.Note, c.culprit) {
				t.Errorf("got %q", point.Note)
			}
		})
	}
}

func TestAnUnchangedFabricPassesHoweverManyHostsItHas(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	noisy := func(int, int) (float64, float64) {
		return 100 * math.Exp(0.02*random.NormFloat64()), 100 * math.Exp(0.02*random.NormFloat64())
	}
	passed := 0
	for range 40 {
		if gate(runs(fabricRun(t, 0, 512, noisy)), runs(fabricRun(t, 0, 512, noisy))).Passes {
			passed++
		}
	}
	if passed < 38 {
		t.Errorf("%d of 40 passed", passed)
	}
}

func TestAnotherTestDoesNotMakeUpForAFailingVerdict(t *testing.T) {
	run := func(test string, verdict result.Verdict) *result.Run {
		run := runOf(t, test, around(100, 0.001)...)
		run.Verdict = verdict
		return run
	}
	both := func(write, read result.Verdict) []*result.Run {
		return runs(run("write bw", write), run("read bw", read))
	}
	const pass, fail = result.Pass, result.Fail
	for name, c := range map[string]struct {
		base, other []*result.Run
		passes      bool
	}{
		"the first failed":     {both(pass, pass), both(fail, pass), false},
		"it failed before too": {both(fail, pass), both(fail, pass), true},
		"another did before":   {both(pass, fail), both(fail, pass), false},
		"it passed since":      {both(pass, pass), append(both(fail, pass), run("write bw", pass)), true},
	} {
		if got := gate(c.base, c.other); got.Passes != c.passes {
			t.Errorf("%s: got %+v", name, got.Problems)
		}
	}
}
