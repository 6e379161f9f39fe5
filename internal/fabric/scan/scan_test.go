package scan

import (
	"context"
	"encoding/json"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"stride/internal/cluster/clustertest"
	"stride/internal/flow"
	"stride/internal/locate"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
	"stride/internal/topology"
)

func twoBadPorts(from, to int) float64 {
	if from == 7 || to == 30 {
		return 200
	}
	return 390
}

// scanOf scans a simulated cluster, and gives the coordinator's bytes for each host and round.
func scanOf(t testing.TB, hosts int) (*result.Run, float64) {
	c := clustertest.New(t, hosts, twoBadPorts)
	rec := &result.Recorder{Run: result.New("")}
	c.Record(rec)
	failed, err := Run(t.Context(), c, rec, Defaults())
	if err != nil || !slices.Equal(failed, []string{"h7", "h30"}) {
		t.Fatal(failed, err, rec.Run.Faults)
	}
	var bytes uint64
	for _, n := range c.Nodes {
		bytes += n.Client.Bytes()
	}
	return rec.Run, float64(bytes) / float64(hosts*locate.FewRounds)
}

func TestScanNamesPortsAndDifferences(t *testing.T) {
	run, _ := scanOf(t, 32)
	want := "h7/mlx5_0 is slow outbound against known-good peers: 200 Gb/s where 312 would pass"
	if run.Verdict != result.Fail || run.Faults[0].Message != want || run.Faults[1].Direction != result.Inbound {
		t.Errorf("got %+v", run.Faults)
	}
	if len(run.Findings) != 2 || run.Findings[1].ID != "switches-not-read" ||
		run.Findings[0].Message != "the firmware of h2/mlx5_0 is 28.0, but most ports on its rail have 28.1" {
		t.Errorf("got %+v", run.Findings)
	}
}

func TestFloorCatchesAFabricThatIsSlowAllOver(t *testing.T) {
	options := Defaults()
	options.Spec = spec.MinBandwidth.Set(spec.Spec{}, spec.Rate{Value: 90, Unit: spec.PercentOfCeiling})
	for gbps, faults := range map[float64]int{390: 0, 340: 1} {
		c, rec := clustertest.New(t, 8, func(int, int) float64 { return gbps }), &result.Recorder{Run: result.New("")}
		failed, err := Run(t.Context(), c, rec, options)
		if err != nil || len(rec.Run.Faults) != faults || len(failed) != 0 ||
			faults > 0 && !strings.Contains(rec.Run.Faults[0].Message, "slow all over") {
			t.Errorf("at %v Gb/s: %v, %+v", gbps, err, rec.Run.Faults)
		}
	}
}

// 385 Gb/s is over 98% of what an MTU of 1024 allows, and under 98% of what 4096 does.
func TestAScanIsJudgedAtTheMTUThatRDMACMChose(t *testing.T) {
	for asked, want := range map[string]result.Verdict{"": result.Fail, "mtu=1024": result.Pass, "rdma-cm=on": result.Pass} {
		c, rec := clustertest.New(t, 5, func(int, int) float64 { return 385 }, func(offer *route.Offer) {
			address := netip.AddrFrom4([4]byte{192, 0, 2, byte(offer.Facts.Devices[0].Ports[0].LID)})
			offer.Candidates[0].Addresses = []netip.Prefix{netip.PrefixFrom(address, 24)}
		}), &result.Recorder{Run: result.New("")}
		options := Defaults()
		options.Spec = spectest.Of(t, "min-bw=98%", asked)
		if _, err := Run(t.Context(), c, rec, options); err != nil || rec.Run.Verdict != want {
			t.Errorf("%q: got %v, a ceiling of %v and %+v", asked, err, rec.Run.Points[0].CeilingGbps, rec.Run.Faults)
		}
		recorded := slices.ContainsFunc(
			rec.Run.Tests[0].Settings,
			func(s result.Setting) bool { return s.Name == "mtu" && s.Value == "1024" },
		)
		if recorded != (asked != "") {
			t.Errorf("%q: got %+v", asked, rec.Run.Tests[0].Settings)
		}
	}
}

func TestAScanRecordsGPUMemory(t *testing.T) {
	for _, asked := range []string{"", "gpu=0"} {
		c := clustertest.New(t, 4, twoBadPorts)
		rec := &result.Recorder{Run: result.New("")}
		options := Defaults()
		options.Spec = spectest.Of(t, asked)
		if _, err := Run(t.Context(), c, rec, options); err != nil || rec.Run.Tests[0].OnGPU() != (asked != "") {
			t.Errorf("%q: got %v and %+v", asked, err, rec.Run.Tests[0].Settings)
		}
	}
}

// inMemory stands in for the agents altogether, for scans of millions of flows.
type inMemory struct{ *scanRun }

func (inMemory) Alive(int) bool { return true }

func (inMemory) Trace(context.Context, []flow.Sample) (*topology.Map, error) { return nil, nil }

func (m inMemory) Probe(ctx context.Context, _ flow.Kind, keys []flow.Key) ([]flow.Sample, error) {
	return m.Paced(ctx, keys, nil)
}

func (m inMemory) Paced(_ context.Context, keys []flow.Key, _ []float64) (samples []flow.Sample, _ error) {
	for _, key := range keys {
		sample := flow.Sample{
			Key:     key,
			Bytes:   uint64(twoBadPorts(key.From+1, key.To+1) * 1e9 / 8),
			Elapsed: time.Second,
		}
		m.Stats.Add(m.Ranks[key.From], m.Ranks[key.To], sample, 1)
		samples = append(samples, sample)
	}
	return samples, nil
}

func fullScanOf(t testing.TB, hosts int) {
	c := clustertest.New(t, hosts, twoBadPorts)
	c.Close()
	s := newScanRun(t.Context(), c, &result.Recorder{Run: result.New("")}, spec.Spec{})
	config := Defaults().Config
	config.Rounds = hosts
	scanner := locate.NewSearch(inMemory{s}, s.rails, config)
	if err := scanner.Sweep(t.Context()); err != nil {
		t.Fatal(err)
	}
	s.addPoint(scanTest, nil, nil)
	verdict, _ := scanner.Retest(t.Context())
	document, _ := json.Marshal(s.rec.Run)
	run := s.rec.Run
	sweep := s.rec.Run.Points[0].Fabric
	if len(verdict.Faults) != 2 || sweep.Flows != hosts*(hosts-1) || len(sweep.Hosts) != hosts ||
		len(sweep.Heat.Hosts) > result.MaxHeatSide ||
		len(run.Flows) != flow.WorstKept ||
		run.Flows[0].Gbps() != 200 ||
		len(document) > 2<<20 {
		t.Errorf("%v; %d flows kept of %d, in %d bytes", verdict.Faults, len(run.Flows), sweep.Flows, len(document))
	}
}

func TestManyFlowsLeaveSumsAndTheWorst(t *testing.T) { fullScanOf(t, 400) }

func BenchmarkFullScanOf4096Hosts(b *testing.B) {
	for b.Loop() {
		fullScanOf(b, 4096)
	}
}
