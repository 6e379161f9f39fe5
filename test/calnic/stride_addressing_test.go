//go:build cgo

package calnic_test

import (
	"fmt"
	"strings"
	"testing"

	"stride/internal/result"
)

type addressCase struct {
	title, args, settings string
	// client and server are the ends' addresses, as summary gives them.
	client, server string
}

func (c addressCase) name() string { return c.title }

func summary(end result.RailEnd) string {
	text := fmt.Sprintf("%s:%d", end.Device, end.Port)
	if end.LID != 0 {
		text += fmt.Sprint(" LID ", end.LID)
	}
	if end.GIDIndex != nil {
		text += fmt.Sprintf(" %d=%s %s", *end.GIDIndex, strings.TrimPrefix(end.GID, "::ffff:"), end.GIDType)
	}
	return text
}

// calnic loses whatever is wrongly addressed, so a test that passes has a working address.
func TestAddressesAreChosenUnaided(t *testing.T) {
	each(t, []addressCase{
		{"InfiniBand", "", "LINK=ib", "calnic0:1 LID 129", "calnic0:1 LID 65"},
		{"InfiniBand that needs a GRH", "", "LINK=ib server:GRH_REQUIRED=1",
			"calnic0:1 LID 129 0=fe80::ca:1c:0:2 IB", "calnic0:1 LID 65 0=fe80::ca:1c:0:1 IB"},
		{"RoCE", "", "", "calnic0:1 3=198.18.0.2 RoCE v2", "calnic0:1 3=198.18.0.1 RoCE v2"},
		{
			"holes, as in a pod",
			"",
			"client:GIDS=-,-,fe80::,-,v1/198.18.0.2,198.18.0.2 server:GIDS=fe80::,-,-,-,-,-,-,198.18.0.1",
			"calnic0:1 5=198.18.0.2 RoCE v2",
			"calnic0:1 7=198.18.0.1 RoCE v2",
		},
		{
			"the peer has only v1",
			"",
			"server:GIDS=v1/198.18.0.1",
			"calnic0:1 2=198.18.0.2 RoCE v1",
			"calnic0:1 0=198.18.0.1 RoCE v1",
		},
		{
			"the peer has only IPv6, across a router",
			"",
			"client:GIDS=fe80::2,198.18.0.2,2001:db8:2::2 server:GIDS=fe80::1,2001:db8:1::1",
			"calnic0:1 2=2001:db8:2::2 RoCE v2",
			"calnic0:1 1=2001:db8:1::1 RoCE v2",
		},
		{
			"ports that are down are passed over",
			"",
			"LINK=ib DEVICES=2 PORTS=2 0_STATE=down 1_1_STATE=down",
			"calnic1:2 LID 134",
			"calnic1:2 LID 70",
		},
		{
			"a partition at different indexes",
			"--pkey 0x8001",
			"LINK=ib client:PKEYS=0xffff,0x8001 server:PKEYS=0xffff,0x8002,0x0001",
			"calnic0:1 LID 129",
			"calnic0:1 LID 65",
		},
		{
			"rdma_cm chooses the GID itself",
			"-R -x 2",
			"",
			"calnic0:1 3=198.18.0.2 RoCE v2",
			"calnic0:1 3=198.18.0.1 RoCE v2",
		},
		{"different MTUs", "", "LINK=ib server:MTU=1024", "calnic0:1 LID 129", "calnic0:1 LID 65"},
	}, func(t *testing.T, c addressCase) {
		rail := newHosts(t, c.settings).succeed("write bw -n 10 --verify " + c.args).Tests[0].Rails[0]
		if client, server := summary(rail.Client), summary(rail.Server); client != c.client || server != c.server {
			t.Errorf("chose %q and %q, want %q and %q", client, server, c.client, c.server)
		}
	})
}
