package traced

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"stride/internal/flow"
	"stride/internal/topology"
	"stride/internal/ttl"
	"stride/test/leafspine"
)

// kernelFabric is the leafspine fabric that the test runs in.
type kernelFabric struct {
	t     *testing.T
	ports []Port
	sent  atomic.Int64
}

func findHosts(t *testing.T) *kernelFabric {
	k := &kernelFabric{t: t}
	for n := 1; ; n++ {
		host := fmt.Sprint("node", n)
		if _, err := os.Stat("/run/netns/" + host); err != nil {
			return k
		}
		brief := strings.Fields(k.run("ip", "-n", host, "-brief", "address", "show", "scope", "global"))
		address := netip.MustParsePrefix(brief[len(brief)-1])
		k.ports = append(k.ports, Port{Host: host, Device: "soft0", Addresses: []netip.Prefix{address}})
	}
}

func (k *kernelFabric) run(command ...string) string {
	output, err := exec.Command(command[0], command[1:]...).CombinedOutput()
	if err != nil {
		k.t.Fatalf("%v: %v: %s", command, err, output)
	}
	return string(output)
}

// send probes from a thread that has entered the host and given up root. The thread ends with the call.
func (k *kernelFabric) send(_ context.Context, port int, probes []ttl.Probe) (answers []ttl.Answer, err error) {
	k.sent.Add(int64(len(probes)))
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		const nobody = 65534
		space, _ := unix.Open("/run/netns/"+k.ports[port].Host, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		defer func() { _ = unix.Close(space) }()
		err = unix.Setns(space, unix.CLONE_NEWNET)
		_, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, nobody, nobody, nobody)
		if err != nil || errno != 0 {
			k.t.Errorf("entering %s: %v, %v", k.ports[port].Host, err, errno)
			return
		}
		answers, err = ttl.Send(probes)
	}()
	<-done
	return answers, err
}

// octets gives the last four bytes, which IPv4 and IPv6 fabrics share.
func octets(address netip.Addr) []byte { return address.AsSlice()[address.BitLen()/8-4:] }

// uplinks names the cables up to and down from the spine that the kernel picks.
func (k *kernelFabric) uplinks(from int, h flow.Header) []string {
	up, down := octets(h.Source.Addr())[2], octets(h.Destination.Addr())[2]
	if up == down {
		return nil
	}
	spine := k.spineOf(from, h)
	return []string{fmt.Sprintf("leaf%d-%s", up, spine), fmt.Sprintf("leaf%d-%s", down, spine)}
}

// watchSpines has each spine note the IPv6 flows that it sees. For IPv6, `ip route get` hashes
// otherwise than forwarding does.
func (k *kernelFabric) watchSpines() {
	const tuple = "ip6 saddr . ip6 daddr . udp sport . udp dport"
	for _, spine := range []string{"spine1", "spine2"} {
		k.run("ip", "netns", "exec", spine, "nft", "table ip6 watch { set seen { typeof "+tuple+"; flags dynamic; }; "+
			"chain in { type filter hook prerouting priority 0; meta l4proto { tcp, udp } add @seen { "+
			strings.ReplaceAll(tuple, "udp", "th")+" }; }; }")
	}
}

func (k *kernelFabric) spineOf(from int, h flow.Header) string {
	if h.Source.Addr().Is6() {
		tuple := fmt.Sprintf(
			"%s . %s . %d . %d",
			h.Source.Addr(),
			h.Destination.Addr(),
			h.Source.Port(),
			h.Destination.Port(),
		)
		for _, spine := range []string{"spine1", "spine2"} {
			if strings.Contains(k.run("ip", "netns", "exec", spine, "nft", "list set ip6 watch seen"), tuple) {
				return spine
			}
		}
		return "no spine"
	}
	leaf := fmt.Sprint("leaf", octets(h.Source.Addr())[2])
	in := "br0"
	if os.Getenv("ROUTED") != "" {
		in = k.ports[from].Host
	}
	words := strings.Fields(k.run("ip", "-n", leaf, "route", "get", h.Destination.Addr().String(),
		"from", h.Source.Addr().String(), "iif", in, "ipproto", string(h.Transport),
		"sport", fmt.Sprint(h.Source.Port()), "dport", fmt.Sprint(h.Destination.Port())))
	return words[slices.Index(words, "dev")+1]
}

// cableName works a cable's real name out from the addresses of its two switches.
func cableName(g *topology.Graph, id topology.CableID) string {
	var names []string
	for _, end := range g.Cables[id].Ends {
		node := g.Nodes[end.Node]
		if len(node.Addresses) == 0 {
			return node.Name
		}
		last := octets(node.Addresses[len(node.Addresses)-1])
		switch {
		case last[1] == 4:
			names = append(names, fmt.Sprint([]string{1: "leaf", 2: "spine"}[last[2]], last[3]))
		case node.Tier == 1:
			names = append(names, fmt.Sprint("leaf", last[2]))
		default:
			names = append(names, fmt.Sprint("spine", last[3]/2))
		}
	}
	slices.Sort(names)
	return strings.Join(names, "-")
}

// receivedByRoCE counts what reaches RoCE's port on any host, until the test ends.
func (k *kernelFabric) receivedByRoCE() *atomic.Int64 {
	var count atomic.Int64
	for _, port := range k.ports {
		opened := make(chan net.PacketConn)
		go func() {
			runtime.LockOSThread()
			space, _ := unix.Open("/run/netns/"+port.Host, unix.O_RDONLY|unix.O_CLOEXEC, 0)
			_ = unix.Setns(space, unix.CLONE_NEWNET)
			socket, _ := net.ListenUDP(
				"udp",
				net.UDPAddrFromAddrPort(netip.AddrPortFrom(port.Addresses[0].Addr(), flow.RoCEPort)),
			)
			opened <- socket
			if _, _, err := socket.ReadFrom(make([]byte, 8)); err == nil {
				count.Add(1)
			}
		}()
		socket := <-opened
		k.t.Cleanup(func() { _ = socket.Close() })
	}
	return &count
}

func TestTracesMatchTheKernelsRoutes(t *testing.T) {
	for _, test := range []struct {
		name, shape, faults string
		transport           flow.Transport
		variants            int
		// dead drops everything. With silent or varies, no path between leaves can be exact.
		dead           string
		silent, varies bool
	}{
		{name: "TCP", shape: "SEEDED=1", transport: flow.TCP, variants: 1},
		{name: "four spines, dealt, lossy", shape: "SPINES=4 LEAVES=3 DEAL=1", faults: "loss:leaf2-spine3:5", transport: flow.UDP, variants: 3},
		{name: "two leaves of one host", shape: "LEAVES=2 PER_LEAF=1", transport: flow.UDP, variants: 7},
		// With one flow a pair, too few may cross a spine to show that its addresses belong together.
		{name: "dead uplink", faults: "loss:leaf2-spine1:100", transport: flow.TCP, variants: 2, dead: "leaf2-spine1"},
		{name: "loopbacks, routed hosts, dead uplink", shape: "LOOPBACK=1 ROUTED=1 SEEDED=1", faults: "loss:leaf3-spine2:100", transport: flow.UDP, variants: 2, dead: "leaf3-spine2"},
		{name: "IPv6 UDP", shape: "IPV6=1 LEAVES=2", transport: flow.UDP, variants: 3},
		{name: "IPv6 TCP", shape: "IPV6=1 LEAVES=2", transport: flow.TCP, variants: 3},
		{name: "silent", shape: "SILENT=1 ROUTED=1", transport: flow.TCP, variants: 1, silent: true},
		{name: "sprayed", shape: "SPRAY=1 SPINES=4", transport: flow.UDP, variants: 1, varies: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			if testing.Short() && test.dead == "" {
				t.Skip("the dead uplinks stand for the rest")
			}
			t.Parallel()
			if !(leafspine.Fabric{Shape: test.shape, Faults: test.faults}).Inside(t) {
				return
			}
			k := findHosts(t)
			reached := k.receivedByRoCE()
			samples := allPairs(k.ports, test.transport, test.variants)
			truth := func(s flow.Sample) [][]string {
				return [][]string{k.uplinks(s.From, s.Header), k.uplinks(s.To, s.Header.Back())}
			}
			if os.Getenv("IPV6") != "" {
				k.watchSpines()
			}
			for i, s := range samples {
				if test.dead != "" && slices.Contains(slices.Concat(truth(s)...), test.dead) {
					samples[i].Err = &flow.Error{Cause: flow.Unreachable}
				}
			}
			tracer := NewWith(k.ports, k.send)
			start := time.Now()
			if err := tracer.Trace(t.Context(), samples, time.Minute); err != nil {
				t.Fatal(err)
			}
			t.Logf("%d flows, %d probes, %v", len(samples), k.sent.Load(), time.Since(start))

			m := tracer.Map()
			crossed := checkPaths(t, m, samples, truth, !test.silent && !test.varies)
			if got := len(m.Cables) - len(k.ports); got != len(crossed) {
				t.Errorf("got %d cables between switches, want %v", got, crossed)
			}
			if got := unansweredCables(m); got != test.dead {
				t.Errorf("%q never answered, want %q", got, test.dead)
			}
			if m.Varies != test.varies || tracer.Silent() != test.silent {
				t.Errorf("paths vary: %t; the switches are silent: %t", m.Varies, tracer.Silent())
			}
			if reached.Load() > 0 {
				t.Error("a probe reached a host's RoCE port")
			}
		})
	}
}

// checkPaths checks each flow's path, and names the cables between switches that the traces should show.
// The kernel's hash may leave a cable with no flow.
func checkPaths(
	t *testing.T, m *topology.Map, samples []flow.Sample, truth func(flow.Sample) [][]string, switchesAnswer bool,
) (crossed []string) {
	for _, s := range samples {
		ways := truth(s)
		checkPath(t, m, s, ways, switchesAnswer)
		if switchesAnswer {
			crossed = slices.Concat(crossed, ways[0], ways[1])
		}
	}
	slices.Sort(crossed)
	return slices.Compact(crossed)
}

// unansweredCables names the cables that never answered.
func unansweredCables(m *topology.Map) string {
	var names []string
	for id, cable := range m.Cables {
		if cable.Inferred {
			names = append(names, cableName(m.Graph, topology.CableID(id)))
		}
	}
	return strings.Join(names, " ")
}

// checkPath holds a flow's cables between switches, there and back, to the kernel's.
func checkPath(t *testing.T, m *topology.Map, s flow.Sample, ways [][]string, switchesAnswer bool) {
	path := m.Path(s.Key, s.Header)
	for way, route := range []topology.Route{path.There, path.Back} {
		var got []string
		for _, link := range route.Links[1 : len(route.Links)-1] {
			got = append(got, cableName(m.Graph, link.Cable()))
		}
		want := ways[way]
		wantExact := want == nil || switchesAnswer
		if route.Exact() != wantExact || wantExact && !slices.Equal(got, want) {
			t.Errorf("%v, way %d: got %v with gaps %v, want %v", s.Key, way, got, route.Gaps, want)
		}
	}
}

// allPairs gives flows one way between every two ports, with the scan's ports.
func allPairs(ports []Port, transport flow.Transport, variants int) (samples []flow.Sample) {
	for variant := range variants {
		for from := range ports {
			for to := range from {
				samples = append(samples, sampleOf(ports, flow.Key{From: from, To: to, Variant: variant}, transport))
			}
		}
	}
	return samples
}

func sampleOf(ports []Port, key flow.Key, transport flow.Transport) flow.Sample {
	listener := uint16(flow.RoCEPort)
	if transport == flow.TCP {
		listener = 61000
	}
	return flow.Sample{Key: key, Header: flow.Header{
		Transport:   transport,
		Source:      netip.AddrPortFrom(ports[key.From].Addresses[0].Addr(), uint16(61101+key.Variant)),
		Destination: netip.AddrPortFrom(ports[key.To].Addresses[0].Addr(), listener),
	}}
}
