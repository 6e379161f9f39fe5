//go:build cgo

package calnic_test

import (
	"os"
	"strings"
	"testing"

	"stride/test/duet"
	"stride/test/need"
)

// alone runs stride on the client host, with no server.
func (h hosts) alone(args string) duet.End {
	h.t.Helper()
	words, env := h.asStride(args)
	cmd := h.client.Command(h.t.Context(), os.Args[0], words...)
	cmd.Env = append(cmd.Env, env...)
	return duet.One(cmd)
}

func TestOnlyPortsOfOneSubnetReachEachOther(t *testing.T) {
	t.Parallel()
	const test = "write bw -n 10 -d calnic0 --qp-timeout 8"
	newHosts(t, "LINK=ib SUBNET=storage").succeed(test)
	newHosts(t, "LINK=ib server:SUBNET=storage").fail(test)

	private := newHosts(t, "LINK=ib SUBNET=host")
	private.fail(test)
	if err := private.alone(test + " --loopback").Err(); err != nil {
		t.Errorf("loopback on a private subnet: %v", err)
	}
}

func TestPortsReportTheirSubnetManager(t *testing.T) {
	t.Parallel()
	need.Program(t, "ibv_devinfo")
	client := newHosts(t, "LINK=ib PORTS=2 SM_LID=7 0_2_STATE=down").client
	end := duet.One(client.Command(t.Context(), "ibv_devinfo"))
	said := strings.Join(strings.Fields(end.Stdout), " ")
	for _, want := range []string{"sm_lid: 7 port_lid: 129", "sm_lid: 0 port_lid: 65535"} {
		if !strings.Contains(said, want) {
			t.Errorf("ibv_devinfo lacks %q: %s%s", want, end.Stdout, end.Stderr)
		}
	}
}
