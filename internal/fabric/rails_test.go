package fabric

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"stride/internal/cluster"
	"stride/internal/cluster/clustertest"
	"stride/internal/engine"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/route"
)

// twoPorts gives a simulated host a second NIC.
func twoPorts(offer *route.Offer) {
	device := offer.Facts.Devices[0]
	device.Name = "mlx5_1"
	offer.Facts.Devices = append(offer.Facts.Devices, device)
	candidate := offer.Candidates[0]
	candidate.Device = device.Name
	offer.Candidates = append(offer.Candidates, candidate)
	offer.Rails = 2
}

// collective is ten finished iterations on the hosts' rails. Flows run at 320 Gb/s while they are under
// way, but for those in slow, such as "h1/mlx5_0>h2". A rail ends with its longest flow.
func collective(t *testing.T, c *cluster.Cluster, options string, slow map[string]float64) *attempt {
	t.Helper()
	const iterations = 10
	j := plannedJob(t, c, options)
	return finishedAttempt(j, iterations, func(from, to *member) (totals engine.FlowTotals) {
		for _, step := range j.Points[0].Shape.Steps(from.number) {
			for _, send := range step.Sends {
				if send.To == to.number {
					totals.Transfers += iterations
					totals.Bytes += iterations * send.Bytes
				}
			}
		}
		gbps := cmp.Or(slow[from.String()+">"+to.Node.Name], 320/float64(len(from.to)))
		totals.Active = time.Duration(8 * float64(totals.Bytes) / gbps)
		totals.Fastest = totals.Active / time.Duration(totals.Transfers)
		return totals
	})
}

func hostsOfTwoPorts(t *testing.T, hosts int) *cluster.Cluster {
	t.Helper()
	return clustertest.New(t, hosts, nil, twoPorts)
}

func figuresOf(a *attempt) string {
	point, _ := a.summarise(nil, nil)
	f := point.Fabric
	text := fmt.Sprintf("%.4g ms %.4g %.4g host %.4g",
		f.CompletionSeconds*1e3, f.AlgBandwidth, f.BusBandwidth, f.HostBusBandwidth)
	for _, rail := range f.Rails {
		text += fmt.Sprintf("; %s %.4g ms %.4g %.4g %.1f%%",
			rail.Device, rail.CompletionSeconds*1e3, rail.AlgBandwidth, rail.BusBandwidth, rail.IdealPercent)
	}
	return text
}

// 320 Gb/s is 40 GB/s, and 80.5% of a port's ceiling. The figures are JCT, algbw and busbw.
func TestFiguresOfRailsAndOfTheHost(t *testing.T) {
	const size = " pattern-size=960000000"
	c := hostsOfTwoPorts(t, 4)
	for name, want := range map[string]string{
		// A rail has 480 MB, and each port sends 3/2 of that.
		"all-reduce": "18 ms 53.33 80 host 80; mlx5_0 18 ms 26.67 40 80.5%; mlx5_1 18 ms 26.67 40 80.5%",
		"all-gather": "9 ms 106.7 80 host 80; mlx5_0 9 ms 53.33 40 80.5%; mlx5_1 9 ms 53.33 40 80.5%",
		"broadcast":  "12 ms 80 80 host 80; mlx5_0 12 ms 40 40 80.5%; mlx5_1 12 ms 40 40 80.5%",
		// Here each port has all 960 MB.
		"sendrecv":   "24 ms 40 40 host 80; mlx5_0 24 ms 40 40 80.5%; mlx5_1 24 ms 40 40 80.5%",
		"all-to-all": "18 ms 53.33 40 host 80; mlx5_0 18 ms 53.33 40 80.5%; mlx5_1 18 ms 53.33 40 80.5%",
	} {
		if got := figuresOf(collective(t, c, "pattern="+name+size, nil)); got != want {
			t.Errorf("%s: got %s", name, got)
		}
	}
	// The host waits for its slowest rail, and the other rail keeps its own figure.
	got := figuresOf(collective(t, c, "pattern=all-reduce"+size, map[string]float64{"h2/mlx5_1>h3": 160}))
	if got != "36 ms 26.67 40 host 40; mlx5_0 18 ms 26.67 40 80.5%; mlx5_1 36 ms 13.33 20 40.3%" {
		t.Errorf("a slow rail: got %s", got)
	}
	// h4 is on one rail only, and the other's three ports each send 4/3 of 480 MB.
	got = figuresOf(collective(t, c, "pattern=all-reduce on-ranks=0-6"+size, nil))
	if got != "18 ms 26.67 40 host 40; mlx5_0 18 ms 26.67 40 80.5%; mlx5_1 16 ms 30 40 80.5%" {
		t.Errorf("a short rail: got %s", got)
	}
}

func TestEachRailIsJudgedByItself(t *testing.T) {
	c := hostsOfTwoPorts(t, 4)
	lagging := map[string]float64{"h2/mlx5_1>h3": 290}
	const named = "held back by the flow h2/mlx5_1 to h3/mlx5_1 at 290 Gb/s"
	for _, want := range []struct {
		limit         string
		slow          map[string]float64
		verdict       result.Verdict
		named, spared string
	}{
		{"319Gb/s", nil, result.Pass, "all 2 rails pass", "below"},
		{"321Gb/s", nil, result.Fail, "rail 1 (mlx5_1): 320 Gb/s of busbw, below", "h1"},
		{"80.5%", nil, result.Pass, "80.5%", "below"},
		{"80.6%", nil, result.Fail, "rail 0 (mlx5_0): 80.5%", "h1"},
		{"300Gb/s", lagging, result.Fail, named, "mlx5_0"},
		{"75%", lagging, result.Fail, named, "mlx5_0"},
		{"300Gb/s", map[string]float64{"h2/mlx5_1>h3": 296}, result.Fail, "rail 1 (mlx5_1): 296", "held back"},
	} {
		verdict, messages := verdictOf(
			collective(t, c, "pattern=all-gather pattern-size=1G min-bw="+want.limit, want.slow),
		)
		if verdict != want.verdict || !strings.Contains(messages, want.named) ||
			strings.Contains(messages, want.spared) {
			t.Errorf("%s: got %s: %s", want.limit, verdict, messages)
		}
	}
}

func heldBackBy(a *attempt) string {
	point, _ := a.summarise(nil, nil)
	var names []string
	for _, rail := range point.Fabric.Rails {
		for _, flow := range rail.HeldBackBy {
			names = append(names, flow.From+"/"+flow.FromDevice+">"+flow.To)
		}
	}
	return strings.Join(names, " ")
}

func TestTheFlowThatHeldARailBack(t *testing.T) {
	const ring, flow = "pattern=sendrecv pattern-size=1G", "h2/mlx5_1>h3"
	type rates = map[string]float64
	sleeps := func(a *attempt) {
		for _, m := range a.members {
			m.opened.Sleeps = true
		}
	}
	// One transfer of the flow was as quick as any other's.
	stalled := func(a *attempt) { a.replies[5].Flows[0].Fastest = a.replies[0].Flows[0].Fastest }
	inSoftware := func(a *attempt) { a.members[5].Device.Kind = rdma.Builtin }
	waits := func(times float64) func(*attempt) {
		return func(a *attempt) { a.replies[4].Ended = second + int64(times*float64(a.replies[5].Flows[0].Active)) }
	}
	type changes = []func(*attempt)
	for name, c := range map[string]struct {
		options string
		slow    rates
		changes changes
		want    string
	}{
		"all alike":          {ring, nil, nil, ""},
		"below 80%":          {ring, rates{flow: 255}, nil, flow},
		"above 80%":          {ring, rates{flow: 257}, nil, ""},
		"on each rail":       {ring, rates{flow: 100, "h4/mlx5_0>h1": 200}, nil, "h4/mlx5_0>h1 " + flow},
		"nearly as slow":     {ring, rates{flow: 100, "h4/mlx5_1>h1": 199}, nil, flow + " h4/mlx5_1>h1"},
		"hidden by a slower": {ring, rates{flow: 100, "h4/mlx5_1>h1": 201}, nil, flow},
		// At half the rate, 400,000 bytes take 10 µs longer.
		"a slow path":          {"pattern=sendrecv pattern-size=404000", rates{flow: 160}, nil, flow},
		"a longer path":        {"pattern=sendrecv pattern-size=396000", rates{flow: 160}, nil, ""},
		"half the rail's time": {ring, rates{flow: 160}, changes{waits(1.99)}, flow},
		"less":                 {ring, rates{flow: 160}, changes{waits(2.01)}, ""},
		"stalls":               {ring, rates{flow: 160}, changes{stalled}, flow},
		"waits for a core":     {ring, rates{flow: 160}, changes{stalled, sleeps}, ""},
		// The quickest of ten transfers may lose 0.5 ms, as 20 MB do at half the rate.
		"slow on shared cores":  {"pattern=sendrecv pattern-size=20200000", rates{flow: 160}, changes{sleeps}, flow},
		"too short to tell":     {"pattern=sendrecv pattern-size=19800000", rates{flow: 160}, changes{sleeps}, ""},
		"below 55% in software": {ring, rates{flow: 175}, changes{inSoftware}, flow},
		"above 55% in software": {ring, rates{flow: 177}, changes{inSoftware}, ""},
		"paced":                 {ring + " rate=50%", rates{flow: 100}, nil, ""},
		"in all-to-all":         {"pattern=all-to-all pattern-size=1G", rates{flow: 80}, nil, flow},
		// 80% of the ceiling is 318 Gb/s, however quick the others are.
		"a full port":    {ring, rates{flow: 319, "h1/mlx5_0>h2": 999, "h2/mlx5_0>h3": 999}, nil, ""},
		"not quite full": {ring + " on-ranks=1,3", rates{"h2/mlx5_1>h1": 317, "h1/mlx5_1>h2": 999}, nil, "h2/mlx5_1>h1"},
		"served in turn": {"pattern=all-to-all pattern-size=1G on-ranks=0,2,4", rates{
			"h1/mlx5_0>h2": 200, "h2/mlx5_0>h3": 100, "h3/mlx5_0>h1": 200,
			"h1/mlx5_0>h3": 100, "h2/mlx5_0>h1": 100, "h3/mlx5_0>h2": 100,
		}, nil, ""},
	} {
		a := collective(t, hostsOfTwoPorts(t, 4), c.options, c.slow)
		for _, change := range c.changes {
			change(a)
		}
		if got := heldBackBy(a); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestARailThatLacksAHostDoesNotPass(t *testing.T) {
	for _, c := range []struct {
		hosts, ranks int
		options      string
		findings     string
		verdict      result.Verdict
	}{
		{3, 6, "", "", ""},
		{3, 5, "", "rail-incomplete h3; nic-count-differs h3; ", result.Inconclusive},
		{2, 3, "", "rank-idle h1; nic-count-differs h2; ", result.Inconclusive},
		{3, 6, "on-ranks=0-4", "", ""},
		{3, 6, "on-ranks=0-2", "rank-idle h1; ", result.Inconclusive},
	} {
		hosts := hostsOfTwoPorts(t, c.hosts)
		hosts.Ranks = hosts.Ranks[:c.ranks]
		rec := &result.Recorder{Run: result.New("")}
		collective(t, hosts, "pattern=all-reduce min-bw=1% "+c.options, nil).recordGaps(hosts, rec)
		found := ""
		for _, finding := range rec.Run.Findings {
			found += finding.ID + " " + finding.Host + "; "
		}
		if found != c.findings || rec.Run.Verdict != c.verdict {
			t.Errorf("%+v: got %q, %q", c, found, rec.Run.Verdict)
		}
	}
}
