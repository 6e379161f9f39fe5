//go:build labhost

package endtoend

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"stride/internal/result"
	"stride/test/lab"
)

// Each guest gets a port rxe1 on a leaf of its own, and the two spines live in the first guest. The
// second leaf's uplinks are VLANs of the RoCE wire. Addresses are those of test/leafspine. A fixed
// seed gives each source port the same path in every boot.
const (
	routedHelpers = `set -e
switch() {
	ip netns add $1
	ip netns exec $1 sysctl -qw net.ipv4.ip_forward=1 net.ipv4.icmp_errors_use_inbound_ifaddr=1 \
		net.ipv4.fib_multipath_hash_fields=0x37 net.ipv4.fib_multipath_hash_policy=3 net.ipv4.fib_multipath_hash_seed=1
}
leaf() {
	switch leaf
	ip -batch - <<END
link add fabric0 up mtu 9000 type veth peer name host mtu 9000 netns leaf
address add 10.1.$1.1/24 dev fabric0
route add 10.1.0.0/16 via 10.1.$1.254
END
	rdma link add rxe1 type rxe netdev fabric0
}
route_leaf() {
	ip -n leaf -batch - <<END
link set lo up
link set host up
link set spine1 up
link set spine2 up
address add 10.1.$1.254/24 dev host
address add 10.2.$1.2/31 dev spine1
address add 10.2.$1.4/31 dev spine2
route add 10.1.0.0/16 nexthop via 10.2.$1.3 nexthop via 10.2.$1.5
END
}
`
	routedFirstGuest = routedHelpers + `leaf 1
for s in 1 2; do
	switch spine$s
	ip link add leaf2 link roce0 netns spine$s type vlan id $s
	ip -n spine$s -batch - <<END
link set lo up
link add leaf1 up mtu 9000 type veth peer name spine$s mtu 9000 netns leaf
link set leaf2 up
address add 10.2.1.$((2 * s + 1))/31 dev leaf1
address add 10.2.2.$((2 * s + 1))/31 dev leaf2
route add 10.1.1.0/24 via 10.2.1.$((2 * s))
route add 10.1.2.0/24 via 10.2.2.$((2 * s))
END
done
route_leaf 1
`
	routedSecondGuest = routedHelpers + `leaf 2
ip link add spine1 link roce0 netns leaf type vlan id 1
ip link add spine2 link roce0 netns leaf type vlan id 2
route_leaf 2
`
	// The healthy path is capped too, or it would run as fast as the emulator happens to.
	shapePaths = `set -e
tc -n spine1 qdisc add dev leaf1 root netem rate 12mbit
tc -n spine1 qdisc add dev leaf2 root netem rate 12mbit
tc -n spine2 qdisc add dev leaf1 root netem rate 1mbit
tc -n spine2 qdisc add dev leaf2 root netem rate 1mbit
`
)

func (h twoHosts) scanNamesTheSlowRoutedPath(t *testing.T) {
	const program = "env " + labToken + " setpriv --reuid 65534 --regid 65534 --clear-groups "
	var hosts []string
	for i, script := range []string{routedFirstGuest + shapePaths, routedSecondGuest} {
		guest := h.Guests[i]
		t.Cleanup(func() { guest.Must(t, "rdma link delete rxe1; ip link delete fabric0; ip -all netns delete") })
		guest.Must(t, script)
		start(t, guest, program+"stride serve -p %d", servePort+1).await("Serving")
		hosts = append(hosts, lab.Management.IPv4(i))
	}
	scan := run(
		t,
		h.client,
		program+"stride fabric scan --launch serve --hosts %s -p %d -d rxe1 -s 4K -t 4 --no-save --format json",
		strings.Join(hosts, ","),
		servePort+1,
	).expect(3)
	document := scan.document()
	if len(document.Faults) != 1 {
		t.Fatalf("want one fault: %v", scan)
	}
	fault := document.Faults[0]
	t.Log(fault.Message, fault.Evidence, fault.Replay)

	// With one host on each leaf, nothing tells the spine from its two cables.
	named := fmt.Sprint(fault.Blames, fault.Candidates)
	isInFabric := fault.Scope == result.LinkScope || fault.Scope == result.SwitchScope
	if !isInFabric || fault.Host != "" || !strings.Contains(named, "10.2.1.5") || strings.Contains(named, "10.2.1.3") {
		t.Errorf("want the second spine or its cables, and got %+v", fault)
	}
	overSlowSpine := func(port int) bool {
		const ask = "ip -n leaf route get 10.1.%d.1 from 10.1.%d.1 iif host ipproto udp sport %d dport 4791"
		ways := h.client.Must(t, fmt.Sprintf(ask, 2, 1, port)) + h.server.Must(t, fmt.Sprintf(ask, 1, 2, port))
		return strings.Contains(ways, "dev spine2")
	}
	if len(fault.SourcePorts) == 0 ||
		slices.ContainsFunc(fault.SourcePorts, func(port int) bool { return !overSlowSpine(port) }) {
		t.Errorf("not all of the source ports %v cross the slow spine", fault.SourcePorts)
	}

	const messages, size = 20, 4096
	before := h.bytesThroughSlowSpine(t)
	run(t, h.client, "%s%s -n %d --warm-up 0s --no-save", program, fault.Replay, messages).measured()
	if crossed := h.bytesThroughSlowSpine(t) - before; crossed < messages*size {
		t.Errorf("%d bytes of the replay crossed the slow spine", crossed)
	}
}

func (h twoHosts) bytesThroughSlowSpine(t *testing.T) (total int) {
	t.Helper()
	counts := h.client.Must(t, "ip netns exec spine2 sh -c 'cat /sys/class/net/leaf?/statistics/rx_bytes'")
	for count := range strings.FieldsSeq(counts) {
		bytes, _ := strconv.Atoi(count)
		total += bytes
	}
	return total
}
