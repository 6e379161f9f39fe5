package fabric

import (
	"context"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"testing"
	"time"

	"stride/internal/cluster/clustertest"
	"stride/internal/fabric/plan"
	"stride/internal/host"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

// nccl-tests gives these for 1 GiB among 8 ranks in 20 ms. The run is ten million of them, which makes
// the error of the hosts' clocks nothing.
func TestFiguresAreThoseOfNCCLTests(t *testing.T) {
	c := clustertest.New(t, 8, func(int, int) float64 { return 8 * (1 << 27) / 20e6 })
	rec := &result.Recorder{Run: result.New("")}
	asked := spec.Count.Set(
		spec.PatternSize.Set(spec.Pattern.Set(spec.Spec{}, spec.AllToAll), []uint64{1 << 30}),
		10_000_000,
	)
	p, _ := plan.FromSpecs(asked)
	cases, _ := p.Lay(c.PlanRanks(), nil)
	if err := Run(t.Context(), c, rec, cases); err != nil {
		t.Fatal(err)
	}
	// InfiniBand carries 99.4% of 400 Gb/s as payload at this MTU, or 49.68 GB/s.
	f := rec.Run.Points[0].Fabric
	got := fmt.Sprintf("%.1f ms, algbw %.2f, busbw %.2f, %.1f%%, fairness %.2f, %d flows",
		f.CompletionSeconds*1e3, f.AlgBandwidth, f.BusBandwidth, f.IdealPercent, f.Fairness, len(rec.Run.Flows))
	if want := "20.0 ms, algbw 53.69, busbw 46.98, 94.6%, fairness 1.00, 56 flows"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestPortsOfOneCardShareTheirCeiling(t *testing.T) {
	c := clustertest.New(t, 2, nil, func(offer *route.Offer) {
		devices := slices.Repeat(offer.Facts.Devices, 2)
		for i := range devices {
			address := fmt.Sprint("0000:3b:00.", i)
			devices[i].Name = fmt.Sprint("mlx5_", i)
			devices[i].PCI = &host.PCI{
				Address: address,
				Chain:   []host.Hop{{Address: address, Link: host.PCIeLink{Generation: 3, GTs: 8, Lanes: 16}}},
			}
		}
		offer.Facts.Devices, offer.Candidates = devices, slices.Repeat(offer.Candidates, 2)
		offer.Candidates[1].Device = devices[1].Name
	})
	// PCIe 3.0 x16 carries 113 Gb/s.
	rail := c.Rails()[1]
	outline, err := NewProber(t.Context(), c, spec.Spec{}, 1<<16, 0).Outline(rail[0], rail[1])
	if got := outline.CeilingGbps; err != nil || got < 56 || got > 57 {
		t.Errorf("a port's ceiling is %v Gb/s (%v), want half of 113", got, err)
	}
}

func TestTheCeilingIsAtTheMTUThatRDMACMChose(t *testing.T) {
	ceilings := map[string]float64{}
	for _, options := range []string{"", "mtu=1024", "rdma-cm=on", "rdma-cm=on mtu=2048"} {
		c, rec := clustertest.New(t, 2, func(int, int) float64 { return 100 }, func(offer *route.Offer) {
			address := netip.AddrFrom4([4]byte{192, 0, 2, byte(offer.Facts.Devices[0].Ports[0].LID)})
			offer.Candidates[0].Addresses = []netip.Prefix{netip.PrefixFrom(address, 24)}
		}), &result.Recorder{Run: result.New("")}
		p, _ := plan.FromSpecs(spectest.Of(t, "pattern=bisection iterations=1 "+options))
		cases, _ := p.Lay(c.PlanRanks(), nil)
		if err := Run(t.Context(), c, rec, cases); err != nil {
			t.Fatal(err)
		}
		ceilings[options] = math.Round(rec.Run.Points[0].CeilingGbps)
		recorded := slices.ContainsFunc(
			rec.Run.Tests[0].Settings,
			func(s result.Setting) bool { return s.Name == "mtu" && s.Value == "1024" },
		)
		if recorded != (options != "") {
			t.Errorf("%q: got %+v", options, rec.Run.Tests[0].Settings)
		}
		warned := slices.ContainsFunc(
			rec.Run.Findings,
			func(f result.Finding) bool { return f.ID == "rdma-cm-overruled" },
		)
		if warned != (options == "rdma-cm=on mtu=2048") {
			t.Errorf("%q: got %+v", options, rec.Run.Findings)
		}
	}
	if ceilings["rdma-cm=on"] != ceilings["mtu=1024"] || ceilings["rdma-cm=on"] >= ceilings[""] {
		t.Errorf("got %v", ceilings)
	}
}

func TestAJobThatNeverStartedKeepsNoEarlierFigures(t *testing.T) {
	var attempts []*attempt
	for range 2 {
		a := finished(t, 2, "pattern=bisection", each(1, 1))
		a.polled = delivery{bytes: 1e9, elapsed: time.Second}
		attempts = append(attempts, a)
	}
	stopped, stop := context.WithCancel(t.Context())
	stop()
	failure := together(stopped, attempts, func(context.Context) {})
	for i, a := range attempts {
		if point, _ := a.summarise(nil, failure); !point.Partial || point.BandwidthGbps > 0 || point.Fabric.Bytes > 0 {
			t.Errorf("job %d: got %v Gb/s and %+v", i, point.BandwidthGbps, point.Fabric)
		}
	}
}
