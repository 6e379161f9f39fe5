package diagnose

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"stride/internal/host"
	"stride/internal/result"
	"stride/internal/spec"
)

// slowCase is a test that reached so many percent of a ceiling of 100 Gb/s.
func slowCase(t *testing.T, test string, percent float64) Case {
	o := observed(t, test, percent)
	o.Point.CeilingGbps = 100
	return Case{Observation: o}
}

// labOf reaches what percents gives for a trial's change, or for its description, and otherwise the
// percent under "". Each list is used in turn, and its last entry from then on.
func labOf(percents map[string][]float64) Lab {
	return func(trial Trial) Seen {
		key := ""
		for _, name := range []string{trial.Change, trial.Description} {
			if percents[name] != nil {
				key = name
			}
		}
		list := percents[key]
		if len(list) > 1 {
			percents[key] = list[1:]
		}
		return Seen{Gbps: list[0], CeilingGbps: 100}
	}
}

type reached = map[string][]float64

func verdictOf(f result.Finding) string { return strings.TrimSpace(f.ID + " " + f.End) }

func TestWhatTheExperimentsConclude(t *testing.T) {
	const write = "write bw"
	const clientAlone, serverAlone = "the client alone", "the server alone"
	for name, c := range map[string]struct {
		test      string
		slow      float64
		lab       reached
		want, fix string
	}{
		"QPs":              {write, 30, reached{changeQPs: {97}}, "qp-bound", "add --qps 4"},
		"8 QPs under 25%":  {write, 24, reached{changeQPs: {97}}, "qp-bound", "add --qps 8"},
		"at most 64 QPs":   {write, 1, reached{changeQPs: {64}}, "qp-bound", "add --qps 64"},
		"QPs at one end":   {write, 30, reached{changeQPs: {97}, serverAlone: {97}}, "qp-bound client", ""},
		"a clear gain":     {write, 30, reached{changeQPs: {45.1}}, "qp-bound", ""},
		"too little gain":  {write, 30, reached{changeQPs: {44.9}}, "slow-host", ""},
		"nearly full":      {write, 70, reached{changeQPs: {85.1}}, "qp-bound", ""},
		"not nearly full":  {write, 70, reached{changeQPs: {84.9}}, "slow-host", ""},
		"the least gain":   {write, 78, reached{changeQPs: {89.8}}, "qp-bound", ""},
		"under the least":  {write, 78, reached{changeQPs: {89.6}}, "slow-host", ""},
		"helped only once": {write, 30, reached{changeQPs: {97, 30}}, "unsteady", ""},
		"the control rose": {write, 30, reached{changeQPs: {97}, changeNewQPs: {30, 97}}, "unsteady", ""},
		"passed":           {write, 70, reached{changeNothing: {80}}, "unsteady", "measure for longer"},
		"not passed":       {write, 70, reached{changeNothing: {79}}, "slow-host", ""},
		"depth before QPs": {
			"write bw tx-depth=2", 30, reached{changeQPs: {97}, changeInFlight: {97}}, inFlightID, "add --tx-depth 16",
		},
		"receives in flight": {"send bw rx-depth=2", 30, reached{changeInFlight: {97}}, inFlightID, "add --rx-depth 16"},
		"receiver":           {"send bw", 30, reached{changeWrites: {97}, changeQPs: {97}}, "slow-receiver server", ""},
		"thread":             {"write bw reverse=on", 30, reached{changeThreads: {60}}, "cpu-bound server", "add --threads 2"},
		"a thread's QP":      {write, 30, reached{changeThreads: {60}, "2 QPs": {60}}, "unsteady", ""},
		"size":               {write, 30, reached{changeSize: {97}}, "message-bound", "use --size 512K"},
		"source port":        {write, 30, reached{"source port 50095": {97}}, "slow-source-port", ""},
		"each path":          {write, 30, reached{changePaths: {97}}, "path-bound", "add --qps 4"},
		"QPs slow by chance": {write, 30, reached{changeQPs: {19, 97}, changePaths: {97}}, "unsteady", ""},
		"the QPs' own path":  {write, 30, reached{changeNewQPs: {97}, changeSourcePort: {97, 30}}, "slow-source-port", ""},
		"path or moment":     {write, 30, reached{changeNewQPs: {97}, changeSourcePort: {97}}, "unsteady", "run with --paths"},
		"host":               {write, 30, reached{clientAlone: {97}, serverAlone: {37.4}}, "slow-host server", ""},
		"host not as slow":   {write, 30, reached{clientAlone: {97}, serverAlone: {37.6}}, belowCeilingID, ""},
		"host slow once":     {write, 30, reached{clientAlone: {97}, serverAlone: {30, 97}}, belowCeilingID, ""},
		"fabric":             {write, 30, reached{changeAlone: {97}}, "slow-fabric", ""},
		"controls alike":     {write, 30, reached{changeAlone: {97}, changeNewQPs: {20.1}}, "slow-fabric", ""},
		"controls apart":     {write, 30, reached{changeAlone: {97}, changeNewQPs: {19.9}}, "unsteady", ""},
		"direction":          {write, 30, reached{changeAlone: {97}, changeDirection: {97}}, "slow-direction", ""},
	} {
		c.lab[""] = []float64{c.slow}
		got := Explain(slowCase(t, c.test, c.slow), labOf(c.lab)).Finding
		if verdictOf(got) != c.want || !strings.HasPrefix(got.Fix, c.fix) {
			t.Errorf("%s: got %s: %s; %s\nwant %s; %s", name, verdictOf(got), got.Message, got.Fix, c.want, c.fix)
		}
	}
}

func TestHostMemoryNamesTheGPUsEnd(t *testing.T) {
	for helps, want := range map[string]string{
		"host memory at the client": "slow-gpu-path client",
		"host memory at the server": "slow-gpu-path server",
		"host memory at both ends":  "slow-gpu-path",
	} {
		c := slowCase(t, "write bw", 20)
		c.OnGPU = []Role{ClientRole, ServerRole}
		got := Explain(c, labOf(reached{"": {20}, helps: {97}})).Finding
		if verdictOf(got) != want || strings.Contains(got.Fix, "--qps") {
			t.Errorf("%s: got %+v", helps, got)
		}
	}
}

func TestAGPUErrorIsBlamedOnlyIfItFollowsTheMemory(t *testing.T) {
	// Each letter is a trial that fails, passes or runs out of time.
	for outcomes, want := range map[string]string{
		"fpf": "gpu-unreachable client", "ffpf": "gpu-unreachable server", "fffpf": "gpu-unreachable",
		"p": "gpu-not-isolated", "fpp": "gpu-not-isolated", "ffff": "gpu-not-isolated", "fpt": "gpu-not-isolated",
	} {
		c := slowCase(t, "write bw", 0)
		c.OnGPU = []Role{ClientRole, ServerRole}
		left := outcomes
		got := ExplainGPUError(c, func(Trial) Seen {
			err := map[byte]error{'f': errors.New("LOC_PROT_ERR"), 't': context.DeadlineExceeded}[left[0]]
			left = left[1:]
			return Seen{Err: err}
		})
		if verdictOf(got) != want || left != "" {
			t.Errorf("%s: got %+v with %q left", outcomes, got, left)
		}
	}
}

func TestPartsThatAreFastByThemselvesHoldEachOtherBack(t *testing.T) {
	c := slowCase(t, "write bw bidirectional=on", 0)
	c.Point.Parts = []result.Part{
		{Name: "there", Direction: result.ClientToServer, ActiveGbps: 60, CeilingGbps: 100},
		{Name: "back", Direction: result.ServerToClient, ActiveGbps: 40, CeilingGbps: 100},
	}
	c.Part, _ = SlowestPart(c.Point)
	got := Explain(c, labOf(reached{"": {40}, changePart: {97}})).Finding
	if got.ID != "slow-together" || !strings.Contains(got.Message, "back reached 40%") {
		t.Errorf("got %+v", got)
	}
	if got := Explain(c, labOf(reached{"": {40}, changeThreads: {80}})).Finding; verdictOf(got) != "cpu-bound server" {
		t.Errorf("got %+v", got)
	}
}

func TestWantOfACoreIsNotTakenForAnotherCause(t *testing.T) {
	for _, c := range []struct {
		test          string
		percent, core float64
		want          string
	}{
		{"write bw", 40.1, 0.5, "cpu-shared client"},
		{"write bw", 35, 0.5, "qp-bound"},
		{"write bw", 75, 0.89, "cpu-shared client"},
		{"write bw", 75, 0.9, "qp-bound"},
		// At 40.1 Gb/s, 20 ms take 1,530 messages of 64K.
		{"write bw tx-depth=1529", 40.1, 0.5, "cpu-shared client"},
		{"write bw tx-depth=1530", 40.1, 0.5, "qp-bound"},
	} {
		lab := labOf(reached{"": {c.percent}, changeQPs: {97}})
		got := Explain(slowCase(t, c.test, c.percent), func(trial Trial) Seen {
			seen := lab(trial)
			seen.Core = c.core
			return seen
		}).Finding
		if verdictOf(got) != c.want {
			t.Errorf("%+v: got %s", c, got.Message)
		}
	}
}

// A disturbance that begins before the test and ends at any moment must not pass for a cause.
func TestADisturbanceThatEndsNamesNoCause(t *testing.T) {
	for lasts := range 40 {
		trials := 0
		got := Explain(slowCase(t, "send bw", 30), func(Trial) Seen {
			trials++
			if trials > lasts {
				return Seen{Gbps: 97, CeilingGbps: 100}
			}
			return Seen{Gbps: 30, CeilingGbps: 100}
		}).Finding
		if trials > lasts && got.ID != unsteadyID {
			t.Errorf("over after %d trials: got %s", lasts, got.Message)
		}
	}
}

func TestScatterNamesNoRemedy(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		percent := func() float64 { return 50 * (0.8 + 0.4*random.Float64()) }
		got := Explain(slowCase(t, "write bw", percent()), func(Trial) Seen {
			return Seen{Gbps: percent(), CeilingGbps: 100}
		}).Finding
		if !slices.Contains([]string{"slow-host", belowCeilingID, unsteadyID}, got.ID) || got.End != "" {
			t.Fatalf("got %s", got.Message)
		}
	}
}

func TestGuessesStandUnlessTheyWereTried(t *testing.T) {
	guess := result.Finding{ID: cpuBoundID}
	c := slowCase(t, "write bw", 30)
	c.OnePort = true
	if got := Explain(c, labOf(reached{"": {30}})); got.Finding.ID != belowCeilingID || !got.Replaces(guess) {
		t.Errorf("nothing helped, and got %+v", got)
	}
	got := Explain(c, func(Trial) Seen { return Seen{Err: context.DeadlineExceeded} })
	if got.Replaces(guess) || len(got.Finding.Experiments) != 1 || !strings.Contains(got.Finding.Message, "cut short") {
		t.Errorf("the time ran out, and got %+v", got)
	}
}

func TestARefusedTrialIsTriedSmallerAndASweepIsToldToGoOn(t *testing.T) {
	c := slowCase(t, "write bw", 10)
	c.Swept = []*spec.Option{spec.QPs.Option}
	got := Explain(c, func(trial Trial) Seen {
		qps := spec.QPs.Of(trial.Spec)
		if qps > 4 {
			return Seen{Err: spec.QPs.Errorf("too many")}
		}
		return Seen{Gbps: 10 * float64(qps), CeilingGbps: 100}
	}).Finding
	refused := slices.ContainsFunc(got.Experiments, func(e result.Experiment) bool { return e.Error != "" })
	if got.Fix != "extend the sweep to 4" || refused {
		t.Errorf("got %+v", got)
	}
}

func TestQueuesAreCutToDrainInTime(t *testing.T) {
	// At 1 Gb/s a message of 64K takes 0.52 ms, so 40 ms hold 76 and four round trips of 50 ms hold 381.
	for roundTrip, want := range map[time.Duration]int{0: 64, 50 * time.Millisecond: 256} {
		c := slowCase(t, "write bw tx-depth=512", 1)
		c.RoundTrip = roundTrip
		if got := spec.TxDepth.Of(c.baseSpec()); got != want {
			t.Errorf("over %v: got %d, want %d", roundTrip, got, want)
		}
	}
}

func TestWhichPointsGetExperiments(t *testing.T) {
	for test, want := range map[string]bool{
		"write bw": true, "write lat": false, "write bw rate=50%": false, "write bw window=64": false,
		"write bw verify=on": false, "write bw warm-up=0": false, "write bw warm-up=1s": true,
	} {
		if c := slowCase(t, test, 30); Explicable(c.Spec, c.Point) != want {
			t.Errorf("%s: want %v", test, want)
		}
	}
	for i, change := range []func(p *result.Point){
		func(p *result.Point) { p.SizeBytes-- },
		func(p *result.Point) { p.Seconds = 0.0019 },
		func(p *result.Point) { p.CeilingGbps = 0 },
		func(p *result.Point) { p.Partial = true },
		func(p *result.Point) { p.WarmUp = &result.WarmUp{Settled: new(false)} },
	} {
		c := slowCase(t, "write bw", 30)
		c.Point.SizeBytes = 4096
		c.Point.Seconds = 0.002
		before := Explicable(c.Spec, c.Point)
		change(c.Point)
		if !before || Explicable(c.Spec, c.Point) {
			t.Errorf("change %d makes no difference", i)
		}
	}
}

func TestASlowGPUPathNamesABridgeThatRedirects(t *testing.T) {
	c := slowCase(t, "write bw", 20)
	c.OnGPU = []Role{ServerRole}
	server := c.Rails[0].Server
	server.device().PCI = &host.PCI{Chain: []host.Hop{{}, {Address: "0000:17:00.0", ACSRedirect: new(true)}}}
	got := Explain(c, labOf(reached{"": {20}, changeMemory: {97}})).Finding
	if !strings.Contains(got.Message, "where ACS on bridge 0000:17:00.0") {
		t.Errorf("got %+v", got)
	}
}

func TestMoreQPsBringNoMoreInFlightThanDrainsInTime(t *testing.T) {
	// At 10 Gb/s, 16 messages of 64K take 0.84 ms. At 1 Gb/s they take 8.4 ms, and ten times that is over 80.
	for _, c := range []struct {
		gbps                float64
		depth, factor, want int
	}{{10, 512, 4, 128}, {10, 512, 64, 16}, {10, 8, 4, 8}, {1, 32, 9, 16}, {1, 32, 10, 3}, {1, 32, 64, 2}} {
		q := &inquiry{Case: slowCase(t, "write bw", c.gbps)}
		q.base = spec.TxDepth.Set(q.Spec, c.depth)
		if got := spec.TxDepth.Of(q.sharingDepth(c.factor)); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestAnEndThatLackedACoreIsBlamedOnlyAtTheControlsOwnRate(t *testing.T) {
	for percent, want := range map[float64]string{37.3: "slow-host server", 37.1: belowCeilingID} {
		lab := labOf(reached{"": {40}, "the client alone": {97}, "the server alone": {percent}})
		got := Explain(slowCase(t, "write bw", 40), func(trial Trial) Seen {
			seen := lab(trial)
			if trial.Alone == ServerRole {
				seen.Core = 0.4
			}
			return seen
		}).Finding
		if verdictOf(got) != want {
			t.Errorf("at %v%%: got %s", percent, got.Message)
		}
	}
}

func TestAControlThatLackedACoreGetsTwoMoreTries(t *testing.T) {
	for disturbed, want := range map[int]string{2: "qp-bound", 3: "cpu-shared client"} {
		lab := labOf(reached{"": {50}, changeQPs: {97}})
		trials := 0
		got := Explain(slowCase(t, "write bw", 50), func(trial Trial) Seen {
			seen := lab(trial)
			if trials++; trials <= disturbed {
				seen.Core = 0.5
			}
			return seen
		}).Finding
		if verdictOf(got) != want {
			t.Errorf("after %d: got %s", disturbed, got.Message)
		}
	}
}
