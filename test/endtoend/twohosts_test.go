//go:build labhost

package endtoend

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stride/test/lab"
	"stride/test/need"
)

// twoHosts is a client, guest0, and a server, guest1, which meet on the management network.
type twoHosts struct {
	*lab.Lab
	client, server *lab.Guest
}

const (
	labToken  = "STRIDE_TOKEN=token-of-the-lab"
	servePort = 9000
)

// Booting is slow, so every case shares the two guests and leaves them as it found them.
func TestLabTwoHosts(t *testing.T) {
	l := lab.ForTest(t, 2)
	hosts := twoHosts{l, l.Guests[0], l.Guests[1]}
	// This one removes siw0, which it cannot once the lasting server has used rdma_cm.
	t.Run("fabric rails", hosts.scanKeepsToItsRails)
	start(t, hosts.server, "env %s stride serve -p %d", labToken, servePort).await("Serving")
	t.Run("verbs", hosts.eachTestIssuesItsOwnVerb)
	t.Run("marking", hosts.eachQPCarriesItsOwnMarks)
	t.Run("paths", hosts.pathsExposeABadOne)
	t.Run("transports", hosts.transportsCrossTheWire)
	t.Run("loss", hosts.lossIsCounted)
	t.Run("verdict", hosts.verdictNamesLossAndOnlyLoss)
	t.Run("verdict on a quota", hosts.quotaIsNoticed)
	t.Run("verdict of doctor", hosts.doctorChecksBothEnds)
	t.Run("mismatches", hosts.mismatchesAreExplained)
	t.Run("one way", hosts.oneWayDropNamesItsDirection)
	t.Run("large messages", hosts.stallNamesTheLargestSize)
	t.Run("fabric plan", hosts.planMarksItsQPs)
	t.Run("fabric ring", hosts.ringCrossesSiw)
	t.Run("selftest", hosts.selftestPasses)
	t.Run("routed paths", hosts.scanNamesTheSlowRoutedPath)
	t.Run("port down", hosts.portDownIsExplained)
}

// begin starts a test at both ends: a one-shot server, and its client.
func (h twoHosts) begin(t *testing.T, serverArgs, clientArgs string) (server, client *process) {
	t.Helper()
	test := strings.Join(strings.Fields(clientArgs)[:2], " ")
	server = start(t, h.server, "stride %s %s", test, serverArgs)
	return server, start(t, h.client, "stride %s --no-save %s", clientArgs, lab.Management.IPv4(1))
}

// measure runs a test that must succeed, against the lasting server.
func (h twoHosts) measure(t *testing.T, device, args string) outcome {
	t.Helper()
	return run(t, h.client, "env %s stride %s -d %[3]s --remote-device %[3]s --no-save --format json -p %d %s",
		labToken, args, device, servePort, lab.Management.IPv4(1)).measured()
}

// capture returns, for the client's RoCE packets during do, how many had each value of tshark's fields.
func (h twoHosts) capture(t *testing.T, fields []string, do func()) map[string]int {
	t.Helper()
	before, err := os.Stat(h.Capture())
	if err != nil {
		t.Fatal(err)
	}
	do()
	all, err := os.ReadFile(h.Capture())
	if err != nil {
		t.Fatal(err)
	}
	const fileHeader = 24
	part := filepath.Join(t.TempDir(), "part.pcap")
	if err := os.WriteFile(part, slices.Concat(all[:fileHeader], all[before.Size():]), 0o600); err != nil {
		t.Fatal(err)
	}
	args := []string{
		"-n",
		"-r",
		part,
		"-Y",
		"udp.dstport==4791 && ip.src==" + lab.RoCE.IPv4(0),
		"-T",
		"fields",
		"-E",
		"separator=/s",
	}
	for _, field := range fields {
		args = append(args, "-e", field)
	}
	out, err := exec.CommandContext(t.Context(), need.Program(t, "tshark"), args...).Output()
	if err != nil {
		t.Fatal(err)
	}
	counts := map[string]int{}
	for line := range strings.Lines(string(out)) {
		counts[strings.TrimSpace(line)]++
	}
	return counts
}

// drop discards the RoCE packets that reach a guest and match an nftables expression, until the test ends.
func drop(t *testing.T, guest *lab.Guest, match string) {
	t.Helper()
	guest.Must(t, fmt.Sprintf(`nft 'add table inet lab; add chain inet lab in { type filter hook input priority 0; };
		add rule inet lab in udp dport 4791 %s drop'`, match))
	t.Cleanup(func() { guest.Must(t, "nft flush ruleset") })
}

func (h twoHosts) eachTestIssuesItsOwnVerb(t *testing.T) {
	// The opcodes of InfiniBand's base transport header. A DSCP tells the tests apart.
	cases := []struct{ args, opcode string }{
		{"send bw", "4"}, {"write bw", "10"}, {"write bw --immediate", "11"}, {"read bw", "12"},
		{"atomic bw --atomic-op compare-swap", "19"}, {"atomic bw", "20"}, {"send bw -c UC --immediate", "37"},
	}
	const count = 30
	seen := h.capture(t, []string{"ip.dsfield.dscp", "infiniband.bth.opcode"}, func() {
		for i, c := range cases {
			h.measure(t, "rxe0", fmt.Sprintf("%s -s 8 -n %d --warm-up 0s --dscp %d", c.args, count, i))
		}
	})
	for i, c := range cases {
		if seen[fmt.Sprint(i, " ", c.opcode)] < count {
			t.Errorf("%s: want %d packets with DSCP %d and opcode %s, and the wire had %v",
				c.args, count, i, c.opcode, seen)
		}
	}
}

func (h twoHosts) eachQPCarriesItsOwnMarks(t *testing.T) {
	seen := h.capture(t, []string{"ip.dsfield.dscp", "udp.srcport"}, func() {
		h.measure(t, "rxe0", "write bw -s 100 -n 50 -q 3 --dscp 10,26,46 --udp-port 50001,55555,65000 --verify")
	})
	got := slices.Sorted(maps.Keys(seen))
	want := []string{
		"10 50001",
		"26 55555",
		"46 65000",
	}
	if !slices.Equal(got, want) {
		t.Errorf("the wire had the DSCPs and source ports %q, want %q", got, want)
	}
}

func (h twoHosts) pathsExposeABadOne(t *testing.T) {
	var ports []string
	seen := h.capture(t, []string{"udp.srcport"}, func() {
		for _, part := range h.measure(t, "rxe0", "write bw -s 100 -n 50 --paths 3").point().Parts {
			ports = append(ports, fmt.Sprint(part.UDPPort))
		}
	})
	slices.Sort(ports)
	if got := slices.Sorted(maps.Keys(seen)); len(got) != 3 || !slices.Equal(got, ports) {
		t.Fatalf("the wire had the source ports %v, and stride reported %v", got, ports)
	}
	drop(t, h.server, "udp sport "+ports[1])
	_, client := h.begin(t, "-d rxe0", "write bw -d rxe0 -s 100 -n 50 --paths 3")
	client.wait().expect(1, "1 of 3 paths", "--udp-port "+ports[1])
}

func (h twoHosts) transportsCrossTheWire(t *testing.T) {
	for _, c := range []struct{ device, args, address string }{
		{"rxe0", "write bw -R", "192.0.2.2"},
		{"rxe0", "send bw -R --ipv6 -b", "2001:db8:1::2"},
		{"siw0", "write bw -b", "198.51.100.2"},
		{"siw0", "read lat --ipv6", "2001:db8:2::2"},
		{"rxe0", "send bw -c UD --multicast", ""},
	} {
		t.Run(c.device+" "+c.args, func(t *testing.T) {
			ran := h.measure(t, c.device, c.args+" -s 1000 -n 100 --verify")
			if point := ran.point(); point.Messages < 90 || !point.Verified {
				t.Errorf("too little arrived: %v", ran)
			}
			if rail := ran.document().Tests[0].Rails[0]; !strings.Contains(rail.Server.Address, c.address) {
				t.Errorf("want the server's device at %s: %+v", c.address, rail)
			}
		})
	}
}

func (h twoHosts) lossIsCounted(t *testing.T) {
	// Any 200 packets in a row lose exactly 20.
	drop(t, h.server, "udp length gt 500 numgen inc mod 10 == 5")
	for _, args := range []string{"send bw -c UD", "write bw -c UC"} {
		ran := h.measure(t, "rxe0", args+" -s 512 -n 200 --rate 1000msg/s --verify")
		if point := ran.point(); point.Messages != 180 || point.Lost == nil || *point.Lost != 20 {
			t.Errorf("want 180 delivered and 20 lost: %v", ran)
		}
	}
}
