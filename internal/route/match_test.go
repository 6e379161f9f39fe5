package route_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"stride/internal/host"
	"stride/internal/inventory"
	"stride/internal/rdma"
	"stride/internal/route"
	"stride/internal/spec"
)

// hostOf takes ports in the order of their slots, as "NAME[@SLOT][=SUBNET]". One without a subnet is
// InfiniBand, and one that begins with "!" is down.
func hostOf(t *testing.T, number int, ports string) *route.Offer {
	t.Helper()
	var devices []rdma.Info
	var roles inventory.Inventory
	slots := map[string]string{}
	for word := range strings.FieldsSeq(ports) {
		word, down := strings.CutPrefix(word, "!")
		word, subnet, isRoCE := strings.Cut(word, "=")
		name, slot, _ := strings.Cut(word, "@")
		slots[name] = slot
		port := inventory.Port{Device: name, Number: 1, Role: inventory.Fabric}
		switch {
		case down:
			port.Role = inventory.Missing
		case isRoCE:
			devices = append(devices, roce(name, 32, fmt.Sprintf("3=v2/198.18.%s.%d", subnet, 10*number+len(roles))))
		default:
			devices = append(devices, infiniBand(name, uint16(10*number+len(roles)), fmt.Sprint("fe80::", number)))
		}
		roles = append(roles, port)
	}
	offer, err := route.NewOffer(host.System{Sysfs: t.TempDir()}, devices, spec.Spec{}, netip.IPv6Loopback())
	if err != nil {
		t.Fatal(err)
	}
	for _, candidate := range offer.Candidates {
		for i, prefix := range candidate.Addresses {
			candidate.Addresses[i] = netip.PrefixFrom(prefix.Addr(), 24)
		}
	}
	offer.Inventory = roles
	offer.Slots = slots
	return &offer
}

func TestMatchPairsRailToRail(t *testing.T) {
	for _, c := range []struct{ name, client, server, want string }{
		{"by subnet, whatever the order", "a=1 b=2 c=3", "a=3 b=1 c=2", "a-b b-c c-a [[] []]"},
		{"by order, whatever the names", "a b c", "c a b", "a-c b-a c-b [[] []]"},
		{"by order within one subnet", "a=1 b=1 c=2", "x=2 y=1 z=1", "a-y b-z c-x [[] []]"},
		{"routed rails", "a=1 b=2", "x=3 y=4", "a-x b-y [[] []]"},
		{"a port that is down keeps its place", "a b c", "x !y z", "a-x c-z [[] []]"},
		{"each host has another down", "!a b c", "x !y z", "c-z [[] []]"},
		{"a subnet that one host lacks", "a=1 b=2 c=3", "x=1 y=3", "a-x c-y [[b:1] []]"},
		{"a NIC that is gone, and names that shifted", "a@1 b@2 c@3", "a@1 b@3", "a-a c-b [[b:1] []]"},
		{"a NIC that is gone, and no slots", "a c", "a b c", "a-a c-c [[] [b:1]]"},
		{"a slot in common by chance", "a@1 b@2 c@3", "x@3 y@4 z@5", "a-x b-y c-z [[] []]"},
		{"two protocols", "a b=1", "x=1 y", "a-y b-x [[] []]"},
		{"no protocol in common", "a", "x=1", "[[a:1] [x:1]]"},
	} {
		matching, err := route.Match(spec.Spec{}, hostOf(t, 1, c.client), hostOf(t, 2, c.server))
		got := ""
		for _, rail := range matching.Rails {
			got += rail.Client.Device + "-" + rail.Server.Device + " "
		}
		got += fmt.Sprint(matching.Unmatched)
		if err != nil || got != c.want {
			t.Errorf("%s: got %s, %v; want %s", c.name, got, err, c.want)
		}
	}
}

func TestChooseNamesThePreferencesThatDecided(t *testing.T) {
	for _, c := range []struct{ client, server, want string }{
		{"a", "x", "a:1 x:1: the only choice"},
		{"a=1", "x=2 y=1", "a:1 y:1: same subnet"},
		{"a b", "b a", "a:1 b:1: same rail, then first in the list"},
	} {
		choice, err := route.Choose(spec.Spec{}, hostOf(t, 1, c.client), hostOf(t, 2, c.server))
		if err != nil {
			t.Fatal(err)
		}
		rail := choice.Rails[0]
		if got := fmt.Sprintf("%s %s: %s", rail.Client, rail.Server, rail.Why.Ports); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
