//go:build labhost

package endtoend

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"stride/test/lab"
)

// fabric runs a fabric command on the first guest, with an agent on each.
func (h twoHosts) fabric(t *testing.T, command string) outcome {
	t.Helper()
	const program = "env STRIDE_TOKEN=0123456789abcdef0123456789abcdef stride fabric "
	address := lab.Management.IPv4(0) + ":7000"
	for rank, guest := range h.Guests {
		start(t, guest, program+"agent --coordinator %s --rank %d", address, rank)
	}
	return run(
		t,
		h.client,
		program+"%s --launch manual --ranks 2 --listen %s --no-save --format json",
		command,
		address,
	)
}

func (h twoHosts) planMarksItsQPs(t *testing.T) {
	const plan = `
prechecks: {check_link_state: true, arp_gateways: true, apply_rocev2_traffic: true}
hosts:
  - {name: A, address: 192.0.2.2, prefix: 24, gateway: 192.0.2.1, rocev2: [{remoteEndpoint: B}]}
  - {name: B, address: 192.0.2.1, prefix: 24, rocev2: [{remoteEndpoint: A, queuePairValues: [1, 2], udpSourcePort: [1001, 60000], dscp: [10, 26]}]}
test_profiles: [{name: small, start: 65536, end: 65536, ethernet_mtu: 1500}]
tests: [{profile_name: small}]`
	if err := os.WriteFile(filepath.Join(h.Dir, "plan.yml"), []byte(plan), 0o600); err != nil {
		t.Fatal(err)
	}
	seen := h.capture(t, []string{"infiniband.bth.opcode", "ip.dsfield.dscp", "udp.srcport", "udp.length"}, func() {
		h.fabric(t, "run plan.yml -d rxe0 --use-plan-addresses").
			expect(0, "A=guest1/rxe0, B=guest0/rxe0", "reaches its gateway 192.0.2.1")
	})
	// Opcode 7 is the middle of a Write, which fills the MTU of 1024.
	maps.DeleteFunc(seen, func(fields string, _ int) bool { return fields[:2] != "7 " })
	got := slices.Sorted(maps.Keys(seen))
	want := []string{
		"7 10 50153 1048",
		"7 26 60000 1048",
	}
	if !slices.Equal(got, want) {
		t.Errorf("the wire had %q, want %q", got, want)
	}
}

func (h twoHosts) ringCrossesSiw(t *testing.T) {
	if fabric := h.fabric(t, "run --pattern all-reduce -s 20000 -n 20 -d siw0").
		point().
		Fabric; fabric.Bytes != 2*20*20000 {
		t.Errorf("%d bytes moved", fabric.Bytes)
	}
}

func (h twoHosts) scanKeepsToItsRails(t *testing.T) {
	// The second wire becomes a RoCE rail too, under names that sort first on one guest and last on the other.
	for i, name := range []string{"a_rail", "z_rail"} {
		h.Guests[i].Must(t, "rdma link delete siw0 && rdma link add "+name+" type rxe netdev iwarp0")
		t.Cleanup(
			func() { h.Guests[i].Must(t, "rdma link delete "+name+" && rdma link add siw0 type siw netdev iwarp0") },
		)
	}
	var pairs []string
	for _, flow := range h.fabric(t, "scan -s 4K -t 4 -D 50ms --tolerance 95%").expect(0).document().Flows {
		pairs = append(pairs, flow.FromDevice+" "+flow.ToDevice)
	}
	want := []string{
		"a_rail z_rail",
		"rxe0 rxe0",
		"z_rail a_rail",
	}
	if !slices.Equal(slices.Compact(slices.Sorted(slices.Values(pairs))), want) {
		t.Errorf("got %q, want %q", pairs, want)
	}
}

func (h twoHosts) selftestPasses(t *testing.T) {
	// This PATH has stride and not perftest, which is slow to start in an emulator.
	const program = "env PATH=/run/bin STRIDE_TOKEN=0123456789abcdef0123456789abcdef stride "
	address := lab.Management.IPv4(0) + ":7001"
	for rank, guest := range h.Guests {
		start(t, guest, program+"fabric agent --coordinator %s --rank %d", address, rank)
	}
	const selftest = "selftest -d rxe0 --launch manual --ranks 2 --listen %s --format csv --out r.json"
	run(t, h.client, program+selftest, address).
		expect(0, "pass,conformance,guest1,rxe0", "pass,counters,guest0 to guest1,rxe0")
	report, err := os.ReadFile(filepath.Join(h.Dir, "r.json"))
	leak := regexp.MustCompile(`guest\d|192\.0\.2\.|198\.51\.100\.|2001:db8`).Find(report)
	if err != nil || leak != nil {
		t.Errorf("the report has %s, %v", leak, err)
	}
}
