//go:build cgo

package calnic_test

import (
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"stride/internal/host"
	"stride/internal/host/hosttest"
	"stride/internal/result"
	"stride/test/duet"
	"stride/test/need"
)

// shaped gives two hosts of one shape.
func shaped(t *testing.T, shape *hosttest.Server, more ...string) hosts {
	h := newHosts(t, strings.Join(shape.Calnic(more...), " "))
	h.sysfs = shape.Sys.Path
	return h
}

// refuse runs a test that must end with exit code 2, and a message that holds the words.
func (h hosts) refuse(args, words string) {
	h.t.Helper()
	end := h.alone(args + " --loopback")
	said := strings.Join(strings.Fields(end.Stderr), " ")
	if end.State.ExitCode() != 2 || !strings.Contains(said, words) {
		h.t.Errorf("%s exited with %d, want 2 and %q: %s", args, end.State.ExitCode(), words, said)
	}
}

// command is alone for the commands that take no --warm-up or --sysfs.
func (h hosts) command(args string) duet.End {
	h.t.Helper()
	_, env := h.asStride(args)
	cmd := h.client.Command(h.t.Context(), os.Args[0], strings.Fields(args+" --no-save --format json")...)
	cmd.Env = append(cmd.Env, env...)
	return duet.One(cmd)
}

// settingOf lists the values and sources of a run's settings of one name.
func settingOf(run result.Run, name string) string {
	var values []string
	for _, setting := range run.Tests[0].Settings {
		if setting.Name == name {
			values = append(values, setting.Value+" "+string(setting.Source))
		}
	}
	return strings.Join(values, ", ")
}

func findingOf(run result.Run, id string) result.Finding {
	if i := slices.IndexFunc(run.Findings, func(f result.Finding) bool { return f.ID == id }); i >= 0 {
		return run.Findings[i]
	}
	return result.Finding{}
}

func TestCeilingsOfBondsAndSocketDirect(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		shape func(testing.TB) *hosttest.Server
		args  string
		gbps  float64
		bound string
		// advice is the ID of the one finding that may speak of slots or QPs.
		advice string
	}{
		{hosttest.BondWithoutLAG, "-s 8M", 98.0, "wire: 100 Gb/s", ""},
		{hosttest.LAG, "-s 8M -q 2", 196.1, "wire: 200 Gb/s", ""},
		{hosttest.LAG, "-s 8M -q 1", 98.0, "wire: 200 Gb/s at MTU 4096, of which", "bond-underused"},
		{hosttest.SocketDirect, "-s 8M -d mlx5_0,mlx5_1", 198.7, "wire: 200 Gb/s", ""},
		{hosttest.SocketDirect, "-s 8M -d mlx5_1", 112.8, "PCIe 3.0 x16", "socket-direct"},
		{hosttest.SocketDirect, "-s 8 -d mlx5_0,mlx5_1", 13.76, "adapter: 215 M messages/s", ""},
	} {
		run := shaped(t, c.shape(t)).succeed("write bw -n 20 " + c.args)
		if point := run.Points[0]; math.Abs(point.CeilingGbps-c.gbps) > 0.06 ||
			!strings.HasPrefix(point.CeilingBound, c.bound) {
			t.Errorf("%s: the ceiling is %g Gb/s (%s), want %g (%s)",
				c.args, point.CeilingGbps, point.CeilingBound, c.gbps, c.bound)
		}
		for _, id := range []string{"pcie-bound", "socket-direct", "bond-underused"} {
			if finding := findingOf(run, id); (finding.ID != "") != (id == c.advice) {
				t.Errorf("%s: for %s there is %+v", c.args, id, finding)
			}
		}
	}
}

func TestRDMACMKeepsThePortsClassUnlessAsked(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		args, recorded string
		sum            uint64 // of the classes of an end's QPs
	}{
		{"bw -R", "106 default", 106},
		{"bw -R --tclass 0", "0 flag", 0},
		{"bw -R --tclass 41", "41 flag", 41},
		{"bw -R --dscp 0", "2 flag", 2},
		{"bw -R -q 2 --dscp 1,2", "", 6 + 10},
		{"lat -R --under-load --load-tclass 8", "106 default", 106 + 8},
		{"bw", "", 0},
	} {
		h := newHosts(t, "DEFAULT_TOS=106 SPEED=100")
		run := h.succeed("write " + c.args + " -n 10")
		client := h.stats(h.client).TrafficClasses
		server := h.stats(h.server).TrafficClasses
		if got := settingOf(run, "tclass"); got != c.recorded || client != c.sum || server != c.sum {
			t.Errorf("%s recorded %q and sent %d and %d, want %q and %d",
				c.args, got, client, server, c.recorded, c.sum)
		}
	}
	run := newHosts(t, "DEVICES=2 0_DEFAULT_TOS=106").succeed("write bw -R -n 10 -d calnic0,calnic1")
	if got := settingOf(run, "tclass"); got != "106 default, 0 default" {
		t.Errorf("ports with different defaults are recorded as %q", got)
	}
}

func TestRDMACMNegotiatesECE(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		settings, recorded string
		agreed             uint64
	}{
		{"client:ECE=0x16 server:ECE=0x13", "0x12 default", 0x12},
		{"client:ECE=0x16", "", 0},
		{"server:ECE=0x13", "", 0},
		{"ECE=0x16 server:POSE=pensando", "", 0},
	} {
		h := newHosts(t, c.settings)
		run := h.succeed("write bw -R -n 10")
		client := h.stats(h.client).ECEOptions
		server := h.stats(h.server).ECEOptions
		if got := settingOf(run, "ece"); got != c.recorded || client != c.agreed || server != c.agreed {
			t.Errorf("%s recorded %q, and the QPs have %#x and %#x; want %q and %#x",
				c.settings, got, client, server, c.recorded, c.agreed)
		}
	}
}

func TestEFATakesALevelAndInlineWritesWhereItCan(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		library        string
		level, inlined uint64
	}{
		{"EFA_LEVELS=1", 8, 10},
		{"MAX_INLINE_WRITE=0", 8, 0},
		{"MAX_INLINE_WRITE=32", 8, 0}, // a new library on a device without wide requests
		{"MAX_INLINE_WRITE=0 EFA_LEVELS=0", 0, 0},
	} {
		h := shaped(t, hosttest.AWSP5(t), c.library, "DEVICES=1")
		run := h.succeed("write bw -n 10 -s 16 -I 32 --sl 8")
		if stats := h.stats(h.client); stats.ServiceLevels != c.level || stats.Inlined != c.inlined {
			t.Errorf("%s: level %d and %d inline, want %d and %d",
				c.library, stats.ServiceLevels, stats.Inlined, c.level, c.inlined)
		}
		ignored := findingOf(run, "option-ignored").ID != ""
		limited := findingOf(run, "inline-limited").ID != ""
		if ignored != (c.level == 0) || limited != (c.inlined == 0) {
			t.Errorf("%s: the findings are %+v", c.library, run.Findings)
		}
	}
	run := newHosts(t, "POSE=efa").succeed("send bw -c UD -n 10 --sl 8")
	if findingOf(run, "option-ignored").ID == "" {
		t.Errorf("UD has no service level, and the findings are %+v", run.Findings)
	}
}

func TestMANAHoldsSixteenMiB(t *testing.T) {
	t.Parallel()
	h := shaped(t, hosttest.MANA(t))
	h.succeed("write bw -n 5")
	h.succeed("write bw -n 5 -s 16M")
	h.refuse("write bw -s 16777217", "use at most 16M")
}

func TestBroadcomPicksItsOwnPorts(t *testing.T) {
	t.Parallel()
	const words = "picks its own UDP source ports"
	h := shaped(t, hosttest.Broadcom(t))
	h.refuse("write bw --paths 2", words)
	h.refuse("write bw --udp-port 50000", words)
	run := h.succeed("write bw -n 10 --flow-label 7")
	if !strings.Contains(findingOf(run, "option-ignored").Message, words) {
		t.Errorf("a flow label gives the findings %+v", run.Findings)
	}
}

func TestBroadcomGetsNoBatchThroughIbvWr(t *testing.T) {
	t.Parallel()
	h := shaped(t, hosttest.Broadcom(t))
	h.refuse("write bw -s 8 --post-api ibv_wr -l 16", "more than ibv_wr on bnxt_re0")
	run := h.succeed("write bw -s 8 -n 200 --post-api ibv_wr")
	if stats := h.stats(h.client); stats.Extended != 200 || !strings.HasPrefix(settingOf(run, "post_list"), "1 ") {
		t.Errorf("the post list is %q, and the device saw %+v", settingOf(run, "post_list"), stats)
	}
	// A verified Write is two requests, which the loop posts together.
	h.succeed("write bw -s 8 -n 200 --post-api ibv_wr --verify")

	tuning := shaped(t, hosttest.Broadcom(t))
	if err := tuning.command("tune write lat --loopback --budget 1s").Err(); err != nil {
		t.Fatal(err)
	}
	if stats := tuning.stats(tuning.client); stats.Extended != 0 {
		t.Errorf("tune posted %d requests through ibv_wr", stats.Extended)
	}
}

// inNetwork runs the calling test again in a network namespace of its own, where it returns true once
// ip has run the commands.
func inNetwork(t *testing.T, commands ...string) bool {
	t.Helper()
	const marker = "STRIDE_TEST_IN_NETWORK"
	ip := need.Program(t, "ip")
	if os.Getenv(marker) == t.Name() {
		batch := exec.CommandContext(t.Context(), ip, "-batch", "-")
		batch.Stdin = strings.NewReader("link set lo up\n" + strings.Join(commands, "\n") + "\n")
		if err := duet.One(batch).Err(); err != nil {
			t.Fatal(err)
		}
		return true
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), marker+"="+t.Name())
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	output, err := cmd.CombinedOutput()
	if cmd.Process == nil {
		need.Missing(t, "a network namespace")
	}
	if err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Fatalf("in a network namespace: %v\n%s", err, output)
	}
	return false
}

func TestIWARPUsesItsVLANsAddress(t *testing.T) {
	t.Parallel()
	// veths stand in for the NIC and its VLANs. The client's GID is 2ca:1c:2::.
	if !inNetwork(t, "link add eno1 address 02:ca:00:1c:00:02 type veth peer name eno1.100",
		"address add 198.18.0.2/24 dev eno1.100") {
		return
	}
	shape := hosttest.IWARPOnVLAN(t)
	shape.Sys.Write("class/net/eno1.100/mtu", "1500")
	wantVLAN := func(h hosts) result.Run {
		t.Helper()
		end := h.alone("write bw -n 10 --loopback")
		if err := end.Err(); err != nil {
			t.Fatal(err)
		}
		run := h.document(end)
		if got := run.Tests[0].Rails[0].Client.Address; got != "198.18.0.2" {
			t.Errorf("the test used %q", got)
		}
		return run
	}
	// Only sysfs tells of a VLAN with a MAC address of its own.
	run := wantVLAN(shaped(t, shape, "NETDEV=eno1", "VLANS=eno1.100"))
	// 64 KiB are 46 frames with 20 bytes of headers each, in tagged packets at the VLAN's MTU.
	if got, want := run.Points[0].CeilingGbps, 25*65536.0/(65536+46*20)*1460/1542; math.Abs(got-want) > 1e-6 {
		t.Errorf("the ceiling is %g Gb/s, want %g", got, want)
	}

	shape.Sys.Remove("class/net/eno1/upper_eno1.100")
	h := shaped(t, shape, "NETDEV=eno1")
	h.failed("client", h.alone("write bw --loopback"),
		[]string{"has no IP address, which rdma_cm needs; give one to eno1"})

	readdress := exec.Command("ip", "link", "set", "eno1.100", "address", "02:ca:00:1c:00:02")
	if err := duet.One(readdress).Err(); err != nil {
		t.Fatal(err)
	}
	wantVLAN(h)
}

// probed describes the first device of the client host.
func (h hosts) probed() host.Device {
	h.t.Helper()
	cmd := h.client.Command(h.t.Context(), os.Args[0], "probe", "--format", "json", "--sysfs", h.t.TempDir())
	cmd.Env = append(cmd.Env, strideMarker+"=1")
	end := duet.One(cmd)
	var facts host.Facts
	if err := json.Unmarshal([]byte(end.Stdout), &facts); err != nil || len(facts.Devices) == 0 {
		h.t.Fatalf("%v in %s%s", err, end.Stdout, end.Stderr)
	}
	return facts.Devices[0]
}

func TestAPodTrustsOnlyItsOwnInterfaces(t *testing.T) {
	t.Parallel()
	if !inNetwork(t, "link add net1 address 02:00:00:00:00:07 type veth peer name other",
		"address add 198.18.7.2/24 dev net1") {
		return
	}
	// Every GID has net1's index, which the host's and another pod's have in their namespaces.
	h := newHosts(t,
		"NETDEV=net1 client:GIDS=fe80::ff:fe00:1,198.18.1.2,fe80::ff:fe00:7,198.18.7.2 server:GIDS=198.18.9.1")
	var netdevs []string
	for _, gid := range h.probed().Ports[0].GIDs {
		netdevs = append(netdevs, gid.Netdev)
	}
	if !slices.Equal(netdevs, []string{"", "", "net1", "net1"}) {
		t.Errorf("the GIDs are on %q", netdevs)
	}
	chosen := h.succeed("write bw -n 10").Tests[0].Rails[0].Client.GID
	named := h.document(h.alone("write bw -n 10 -x 1 --loopback")).Tests[0].Rails[0].Client.GID
	if chosen != "::ffff:198.18.7.2" || named != "::ffff:198.18.1.2" {
		t.Errorf("the pod used %s, and with -x 1 %s", chosen, named)
	}
}

func TestAFabricRunRecordsThePortsClass(t *testing.T) {
	t.Parallel()
	h := newHosts(t, "DEFAULT_TOS=106")
	end := h.command("fabric run --launch local --ranks 2 --pattern bisection -R -s 64K -n 2")
	if err := end.Err(); err != nil {
		t.Fatal(err)
	}
	stats := h.stats(h.client)
	if got := settingOf(h.document(end), "tclass"); got != "106 default" || stats.TrafficClasses != 106*stats.RC {
		t.Errorf("recorded %q, and the device saw %+v", got, stats)
	}
}
