//go:build cgo

package endtoend

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"stride/internal/flow"
	"stride/internal/result"
	"stride/internal/topology/cabling"
	"stride/test/lab"
	"stride/test/need"
)

// ibsim is a simulated InfiniBand subnet that opensm has routed, in a network namespace of its own. It has
// the hosts h0 and on, half on leaf1 and half on leaf2, and two spines on the leaves' ports 7 and 8.
// The hosts have the GUIDs and LIDs that calnic gives them, and calnic carries their traffic.
type ibsim struct {
	t       *testing.T
	dir     string
	hosts   int
	console *os.File
}

func simulatedGUID(host int) uint64 { return 0x02ca1c0000000001 | uint64(host+1)<<16 }
func simulatedLID(host int) int     { return (host+1)*64 + 1 }

// startIbsim puts tools that reach the subnet first on the PATH. narrow names the 1X cables, as in leaf1:8.
func startIbsim(t *testing.T, hosts int, narrow ...string) *ibsim {
	need.Root(t)
	if exec.Command(need.Program(t, "unshare"), "--net", "true").Run() != nil {
		need.Missing(t, "network namespaces")
	}
	s := &ibsim{t: t, dir: t.TempDir(), hosts: hosts}
	s.write("net", s.netFile(narrow))
	var lids string
	for host := range hosts {
		lids += fmt.Sprintf("0x%016x 0x%04x 0x%04[2]x\n\n", simulatedGUID(host), simulatedLID(host))
	}
	s.write("guid2lid", lids)
	s.write("next", "")

	input, console, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	s.console = console
	simulator := exec.Command(need.Program(t, "ibsim"), "-s", filepath.Join(s.dir, "net"))
	simulator.Stdin = input
	simulator.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if err := simulator.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = simulator.Process.Kill()
		_ = simulator.Wait()
		_ = input.Close()
		_ = console.Close()
	})
	pid := simulator.Process.Pid
	for _, tool := range []string{"opensm", "ibnetdiscover", "dump_fts", "ibqueryerrors", "ibtracert"} {
		// What the file "next" holds is told to the simulator once the counters have first been read.
		s.write(tool, fmt.Sprintf(`#!/bin/sh
cd %[1]s && unset LD_PRELOAD && echo %[2]s "$@" >>calls
OSM_CACHE_DIR=. OSM_TMP_DIR=. %[3]s -t %[4]d -n %[5]s %[6]s "$@"
code=$?
if [ %[2]s = ibqueryerrors ]; then cat next >/proc/%[4]d/fd/0; : >next; fi
exit $code
`, s.dir, tool, need.Program(t, "nsenter"), pid, need.Program(t, "ibsim-run"), need.Program(t, tool)))
	}
	t.Setenv("PATH", s.dir+":"+os.Getenv("PATH"))
	for deadline := time.Now().Add(lab.WaitTimeout); ; time.Sleep(10 * time.Millisecond) {
		sockets, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/unix", pid))
		if strings.Contains(string(sockets), "sim:ctl") {
			break
		}
		if time.Now().After(deadline) {
			t.Fatal("ibsim did not start")
		}
	}
	s.run("opensm", "--once", "-R", "ftree", "-f", "opensm.log")
	return s
}

func (s *ibsim) netFile(narrow []string) string {
	var order []string
	records := map[string]string{}
	add := func(name, heading string) {
		order = append(order, name)
		records[name] = fmt.Sprintf("%s %q\n", heading, name)
	}
	join := func(leaf string, port int, peer string, peerPort int) {
		rate := "e=7 s=7" // HDR
		if slices.Contains(narrow, fmt.Sprint(leaf, ":", port)) {
			rate += " w=1"
		}
		records[leaf] += fmt.Sprintf("[%d] %q[%d] %s\n", port, peer, peerPort, rate)
		records[peer] += fmt.Sprintf("[%d] %q[%d] %s\n", peerPort, leaf, port, rate)
	}
	for host := range s.hosts {
		add(fmt.Sprintf("h%d ibsim0", host), fmt.Sprintf("caguid=0x%x\nHca 1", simulatedGUID(host)-1))
	}
	for _, name := range []string{"leaf1", "leaf2", "spine1", "spine2"} {
		add(name, "Switch 8")
	}
	perLeaf := s.hosts / 2
	for host := range s.hosts {
		join(fmt.Sprint("leaf", host/perLeaf+1), host%perLeaf+1, order[host], 1)
	}
	for leaf := 1; leaf <= 2; leaf++ {
		join(fmt.Sprint("leaf", leaf), 7, "spine1", leaf)
		join(fmt.Sprint("leaf", leaf), 8, "spine2", leaf)
	}
	text := ""
	for _, name := range order {
		text += records[name] + "\n"
	}
	return text
}

func (s *ibsim) write(name, text string) string {
	path := filepath.Join(s.dir, name)
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		s.t.Fatal(err)
	}
	return path
}

func (s *ibsim) run(tool string, args ...string) string {
	s.t.Helper()
	output, err := exec.CommandContext(s.t.Context(), filepath.Join(s.dir, tool), args...).Output()
	if err != nil {
		s.t.Fatalf("%s: %v: %s", tool, err, output)
	}
	return string(output)
}

func symbolErrors(node string, port, count int) string {
	return fmt.Sprintf("PerformanceSet %q[%d] PortCounters.SymbolErrorCounter=%d\n", node, port, count)
}

// scan gives the first hosts their own calnic settings. Only a host that is set far slower can seem slow.
func (s *ibsim) scan(flags string, own ...string) outcome {
	settings := make([]string, s.hosts)
	copy(settings, own)
	for host := range settings {
		settings[host] = fmt.Sprintf(
			"NAME=ibsim0 LINK=ib SPEED=200 RATE=1 GIDS=fe80::2ca:1c00:%x:1 %s",
			host+1,
			settings[host],
		)
	}
	ended, _ := onCalnic(s.t, "scan -D 20ms -s 4K -t 8 --tolerance 90% --min-bw 0.1Mb/s "+flags, settings...)
	return ended
}

func blamed(run *result.Run) string {
	var faults []string
	for _, fault := range run.Faults {
		faults = append(faults, fmt.Sprint(fault.Scope, " ", fault.Kind, " ", fault.Blames.Name))
	}
	slices.Sort(faults)
	return strings.Join(faults, "; ")
}

func TestIbsimPathsAreThoseOfIbtracert(t *testing.T) {
	s := startIbsim(t, 8)
	files, err := cabling.Read(s.write("saved", s.run("ibnetdiscover")+s.run("dump_fts")))
	if err != nil {
		t.Fatal(err)
	}
	var ports []cabling.Port
	for host := range s.hosts {
		ports = append(ports, cabling.Port{
			Hosts: []string{"any"}, InfiniBand: true, GUID: simulatedGUID(host), LID: uint16(simulatedLID(host)),
		})
	}
	layout, err := files.Lay(ports)
	if err != nil {
		t.Fatal(err)
	}
	hop := regexp.MustCompile(`\[\d+\] -> switch port \S+\[(\d+)\] lid \S+ "(\w+)"`)
	for from := range ports {
		for _, to := range []int{(from + 1) % 8, (from + 4) % 8} {
			var want, got []string
			traced := s.run("ibtracert", fmt.Sprint(simulatedLID(from)), fmt.Sprint(simulatedLID(to)))
			for _, match := range hop.FindAllStringSubmatch(traced, -1) {
				want = append(want, match[2]+":"+match[1])
			}
			links := layout.Path(flow.Key{From: to, To: from}, flow.Header{}).Back.Links
			for _, link := range links[:len(links)-1] {
				got = append(got, layout.EndName(layout.To(link)))
			}
			if want == nil || !slices.Equal(got, want) {
				t.Errorf("got %v, and ibtracert:\n%s", got, traced)
			}
		}
	}
}

func TestIbsimHealthyFabricPasses(t *testing.T) {
	s := startIbsim(t, 4)
	// Old counts on a host's cable prove nothing of it today.
	fmt.Fprint(s.console, symbolErrors("leaf1", 1, 500))
	run := s.scan("").expect(0, `link-errors.*SymbolErrorCounter at leaf1:1 stands at 500`).document()
	if fabric := run.Scan.Topology; fabric == nil || len(fabric.Switches) != 4 || len(fabric.Cables) != 4 {
		t.Errorf("got %+v", fabric)
	}
	const port = " -C ibsim0 -P 1"
	const counters = "ibqueryerrors" + port + " --skip-sl --threshold-file /dev/null\n"
	want := "ibnetdiscover" + port + "\ndump_fts" + port + " -n\n" + counters + counters + "ibnetdiscover" + port + "\n"
	if calls, _ := os.ReadFile(filepath.Join(s.dir, "calls")); !strings.HasSuffix(string(calls), "opensm.log\n"+want) {
		t.Errorf("the tools were run as:\n%s", calls)
	}
}

func TestIbsimNarrowCableAndSymbolErrors(t *testing.T) {
	s := startIbsim(t, 8, "leaf1:8")
	fmt.Fprint(s.console, symbolErrors("leaf2", 8, 500))
	s.write("next", symbolErrors("spine1", 2, 40))
	failed := s.write("failed", "old")
	run := s.scan("--failed-hosts "+failed).
		expect(3, "runs at 1X HDR, where similar cables run at 4X HDR", "at spine1:2 rose by 40", "at leaf2:8 stands at 500").
		document()
	want := "link degraded leaf1:8 - spine2:1; link lossy leaf2:7 - spine1:2; link lossy leaf2:8 - spine2:2"
	if hosts, _ := os.ReadFile(failed); blamed(run) != want || len(hosts) > 0 {
		t.Errorf("got %s, and the hosts %q", blamed(run), hosts)
	}
	if slices.ContainsFunc(run.Faults, func(f result.Fault) bool { return f.Replay == "" }) {
		t.Errorf("a fault has no replay: %+v", run.Faults)
	}
}

func TestIbsimHostsCableIsOneFaultWithItsTraffic(t *testing.T) {
	s := startIbsim(t, 4, "leaf1:2")
	s.write("next", `Unlink "leaf2"[8]`+"\n")
	failed := s.write("failed", "")
	run := s.scan("--failed-hosts "+failed, "", "DROP=both").
		expect(3, "went down during the scan", "leaf1:2 runs at 1X HDR").document()
	want := "link broken leaf2:8 - spine2:2; port broken h1/ibsim0"
	if hosts, _ := os.ReadFile(failed); blamed(run) != want || string(hosts) != "h1\n" {
		t.Errorf("got %s, and the hosts %q", blamed(run), hosts)
	}
}

func TestIbsimSavedFilesServeWithoutTheRights(t *testing.T) {
	s := startIbsim(t, 4, "leaf1:8")
	flags := fmt.Sprintf("--topology %s --topology %s",
		s.write("tables.txt", s.run("dump_fts")), s.write("ports.txt", s.run("ibnetdiscover", "-p")))
	other := s.write("other.txt", strings.NewReplacer("2ca1c", "2ca1d", `"h`, `"gpu`).Replace(s.run("ibnetdiscover")))
	s.write("ibnetdiscover", "#!/bin/sh\necho \"can't open UMAD port\" >&2; exit 255\n")

	ended := s.scan(flags).expect(3, `by \S+/ports.txt:\d+`, "h0/ibsim0: ibnetdiscover failed .*can't open UMAD port")
	if got := blamed(ended.document()); got != "link degraded leaf1:8 - spine2:1" {
		t.Errorf("got %s", got)
	}
	if count := strings.Count(ended.Stdout, "switches-not-read"); count != 1 {
		t.Errorf("it said so %d times", count)
	}
	s.scan("--topology "+other).expect(2, `other.txt:\d+: the topology lacks h\[0-3\]`)
}
