package fabric

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"stride/internal/cluster/clustertest"
	"stride/internal/fabric/pattern"
	"stride/internal/fabric/plan"
	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec/spectest"
)

func TestAPlansSourcePortsHoldOnlyWhereTheNICObeys(t *testing.T) {
	for family, port := range map[host.Family]int{host.MLX5: 50000, host.Broadcom: 0} {
		c := clustertest.New(t, 2, func(int, int) float64 { return 100 }, func(offer *route.Offer) {
			device := &offer.Facts.Devices[0]
			address := netip.AddrFrom4([4]byte{192, 0, 2, byte(device.Ports[0].LID)})
			device.Family = family
			device.Ports[0].Protocol = rdma.RoCE
			offer.Candidates[0].GIDs = []rdma.GID{{Addr: netip.AddrFrom16(address.As16()), Type: rdma.GIDRoCEv2}}
			offer.Candidates[0].Addresses = []netip.Prefix{netip.PrefixFrom(address, 24)}
		})
		p, _ := plan.FromSpecs(spectest.Of(t, "pattern=bisection iterations=1"))
		cases, _ := p.Lay(c.PlanRanks(), nil)
		listed := []plan.QP{{AskedPort: 50000, UDPPort: 50000}}
		cases[0][0].QPs = map[pattern.Flow][]plan.QP{{From: 0, To: 1}: listed, {From: 1, To: 0}: listed}
		rec := &result.Recorder{Run: result.New("")}
		if err := Run(t.Context(), c, rec, cases); err != nil {
			t.Fatal(err)
		}
		warned := slices.ContainsFunc(rec.Run.Findings, func(f result.Finding) bool {
			return strings.Contains(f.Message, "picks its own UDP source ports")
		})
		if got := rec.Run.Points[0].Fabric.Labels[0].UDPPort; got != port || warned != (port == 0) {
			t.Errorf("%s: the port is %d, with the findings %+v", family, got, rec.Run.Findings)
		}
	}
}
