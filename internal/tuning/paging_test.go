package tuning

import (
	"strings"
	"testing"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/spec/spectest"
)

// pagingOnly is two ends that page everything on RC, of which the second has only these uses.
func pagingOnly(uses ...rdma.Paging) Request {
	ends := []End{endOf(host.MLX5, 200), endOf(host.MLX5, 200)}
	ends[0].Device.Paging = map[rdma.Connection][]rdma.Paging{rdma.RC: {
		rdma.PagesSend, rdma.PagesReceive, rdma.PagesSharedReceive, rdma.PagesWrite, rdma.PagesRead, rdma.PagesAtomic,
	}}
	ends[1].Device.Paging = map[rdma.Connection][]rdma.Paging{rdma.RC: uses}
	for _, end := range ends {
		end.Device.Limits.SRQDepth = 1024
	}
	return Request{Ends: ends}
}

func TestOnDemandPagingNeedsEachUseAtBothEnds(t *testing.T) {
	for options, needs := range map[string][]rdma.Paging{
		"verb=write":       {rdma.PagesWrite},
		"verb=read":        {rdma.PagesRead},
		"verb=send":        {rdma.PagesSend, rdma.PagesReceive},
		"verb=send srq=on": {rdma.PagesSend, rdma.PagesSharedReceive},
	} {
		wantValues(t, pagingOnly(needs...), options+" odp=on", "odp=on")
		wantValues(t, pagingOnly(needs[1:]...), options+" odp=on", "refused")
		wantValues(t, pagingOnly(needs[:len(needs)-1]...), options+" odp=on", "refused")
		wantValues(t, pagingOnly(), options, "odp=off")
	}
}

func TestAFindingSaysWhichFaultsCount(t *testing.T) {
	for options, want := range map[string]string{
		"":            "leave out the faults of the warm-up",
		"warm-up=1ms": "leave out the faults of the warm-up",
		"warm-up=0":   "each fault counts",
	} {
		request := pagingOnly(rdma.PagesWrite)
		request.Asked = spectest.Of(t, "write bw odp=on "+options)
		plan, err := Resolve(request)
		if err != nil {
			t.Fatal(err)
		}
		if len(plan.Findings) != 1 || !strings.Contains(plan.Findings[0].Message, want) {
			t.Errorf("%q: the findings are %v, want one with %q", options, plan.Findings, want)
		}
	}
}
