package route

import (
	"fmt"
	"net/netip"
	"testing"

	"stride/internal/host"
	"stride/internal/rdma"
)

func TestIPoIBChildrenAndBondsGiveThePortTheirAddresses(t *testing.T) {
	ipoib := func(name string, partition, guid byte, prefix string) netInterface {
		// Flags and QP number, subnet prefix, then the port's GUID.
		hardware := []byte{0, 0, 1, partition, 0xfe, 0x80, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, guid}
		return netInterface{
			name,
			hardware,
			func() []netip.Prefix { return []netip.Prefix{netip.MustParsePrefix(prefix)} },
		}
	}
	interfaces := []netInterface{
		ipoib("ib0", 0, 1, "192.0.2.1/24"), ipoib("ib1", 0, 2, "192.0.2.2/24"),
		ipoib("ib0.8001", 1, 1, "198.51.100.1/24"), ipoib("bond0", 0, 2, "203.0.113.1/24"),
	}
	for netdev, c := range map[string]struct{ gid, want string }{
		"ib0": {"fe80::200:0:0:1", "[192.0.2.1/24 198.51.100.1/24]"},
		"ib1": {"fe80::200:0:0:2", "[192.0.2.2/24 203.0.113.1/24]"},
	} {
		port := rdma.Port{
			Protocol: rdma.InfiniBand,
			GIDs:     []rdma.GID{{Addr: netip.MustParseAddr(c.gid), Netdev: netdev}},
		}
		if got := fmt.Sprint(addressesOf(host.System{Sysfs: t.TempDir()}, interfaces, port)); got != c.want {
			t.Errorf("the port of %s has %s, want %s", netdev, got, c.want)
		}
	}
}
