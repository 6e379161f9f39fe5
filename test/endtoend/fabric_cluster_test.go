//go:build !race

package endtoend

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"al.essio.dev/pkg/shellescape"

	"stride/internal/result"
	"stride/test/lab"
	"stride/test/need"
)

// cluster is hosts in network namespaces, which nothing outside can reach or be reached from.
type cluster struct {
	here   *lab.Guest
	holder *process
}

func newCluster(t *testing.T, hosts int, services ...string) cluster {
	t.Helper()
	if testing.Short() {
		t.Skip("it starts many processes")
	}
	need.Root(t)
	for _, program := range []string{"unshare", "nsenter", "ip", "tc", "pgrep", "ss"} {
		need.Program(t, program)
	}
	here := thisHost(t)
	const isolate = "unshare --net --uts --mount-proc --pid --fork --kill-child"
	if run(t, here, isolate+" true").Exit != 0 {
		need.Missing(t, "the right to make namespaces")
	}
	script, err := filepath.Abs("testdata/cluster.sh")
	if err != nil {
		t.Fatal(err)
	}
	holder := start(t, here, isolate+" bash %s %d %s", shellescape.Quote(script), hosts, strings.Join(services, " "))
	holder.await("ready")
	return cluster{here, holder}
}

// start runs a script on the login node.
func (c cluster) start(t *testing.T, format string, args ...any) *process {
	t.Helper()
	return start(
		t,
		c.here,
		"nsenter --target %d --net --uts --mount --pid=/proc/%[1]d/ns/pid_for_children --wd=. env SLURM_CONF=/run/cluster/slurm.conf bash -c %s",
		c.holder.ID,
		shellescape.Quote(fmt.Sprintf(format, args...)),
	)
}

func (c cluster) run(t *testing.T, format string, args ...any) outcome {
	t.Helper()
	return c.start(t, format, args...).wait()
}

// awaitNoAgent fails unless every agent is soon gone.
func (c cluster) awaitNoAgent(t *testing.T) {
	t.Helper()
	c.run(t, `for i in {1..300}; do pgrep -f 'fabric [a]gent' >/dev/null || exit 0; sleep 0.1; done; pgrep -af 'fabric [a]gent'; exit 1`).
		expect(0)
}

// manual starts a fabric command, and an agent in each host that leaves its process ID in /run/nI.pid.
func (c cluster) manual(t *testing.T, hosts int, command string) *process {
	t.Helper()
	return c.start(t, `export STRIDE_TOKEN=0123456789abcdef0123456789abcdef
		for i in $(seq %d); do
			nsenter --net=/run/netns/n$i stride fabric agent --coordinator 10.77.0.254:7000 --rank $((i-1)) --name n$i &>/dev/null &
			echo $! >/run/n$i.pid
		done
		stride fabric %s --launch manual --ranks %[1]d --listen 10.77.0.254:7000 -d soft0 --no-save --format json`, hosts, command)
}

func faultsOf(run *result.Run) []string {
	var faults []string
	for _, fault := range run.Faults {
		faults = append(
			faults,
			strings.Join(
				strings.Fields(
					fmt.Sprint(fault.Kind, " ", fault.Host, " ", fault.Direction, " ", fault.Peer, " ", fault.Rail),
				),
				" ",
			),
		)
	}
	slices.Sort(faults)
	return faults
}

func hostsOf(run *result.Run) (names string) {
	for _, host := range run.Hosts {
		names += host.Name + " "
	}
	return strings.TrimSpace(names)
}

func TestScanNamesTheBadOnes(t *testing.T) {
	c := newCluster(t, 32)
	// Every link is shaped, so that the wire and not this machine's load sets the rates. The slow ones
	// still stand out if load takes half of the others' rate.
	const shape = "qdisc replace dev %s root tbf burst 8k limit 200k rate %s"
	const scan = "scan -s 8K -t 2 -D 40ms --tolerance 60% --timeout 1500ms"
	// Small socket buffers keep a slow link's rounds short.
	c.run(t, `for i in {1..32}; do nsenter --net=/run/netns/n$i sh -c 'echo 4096 32768 32768 >/proc/sys/net/ipv4/tcp_wmem && tc `+shape+`' || exit; done`,
		"eth0", "20mbit").
		expect(0)
	if healthy := c.manual(t, 32, scan).
		wait().
		expect(0).
		document(); healthy.Faults != nil ||
		healthy.Points[0].Fabric.Flows != 3*32 {
		t.Fatalf("a healthy set gave %v in %d flows", faultsOf(healthy), healthy.Points[0].Fabric.Flows)
	}

	c.run(t, "tc -n n5 "+shape+" && tc "+shape, "eth0", "3mbit", "port11", "3mbit").expect(0)
	c.run(t, `ip -n n17 neigh replace 10.77.0.23 lladdr 02:ff:ff:ff:ff:ff dev eth0 && ip -n n23 neigh replace 10.77.0.17 lladdr 02:ff:ff:ff:ff:ff dev eth0`).
		expect(0)
	scanning := c.manual(t, 32, scan+" --full --failed-hosts /run/failed")
	scanning.waitTimeout *= 3 // load makes suspects, and each is retested
	scanning.await("progress")
	c.run(t, "kill -9 $(cat /run/n29.pid)").expect(0)
	found := scanning.wait().expect(3).document()
	want := []string{
		"broken n17 both n23",
		"slow n11 inbound",
		"slow n5 outbound",
		"unreachable n29",
	}
	if !slices.Equal(faultsOf(found), want) {
		t.Errorf("got %q, want %q", faultsOf(found), want)
	}
	// The dead host cost only its own pairs. Under load a few others may time out too.
	if sweep := found.Points[0].Fabric; sweep.Flows < 31*30 || sweep.FailedFlows > 20 {
		t.Errorf("only %d of %d flows gave a rate", sweep.Flows-sweep.FailedFlows, sweep.Flows)
	}
	c.run(t, "cat /run/failed").expect(0, `^n\[5,11,29\] $`)
	c.awaitNoAgent(t)
}

func TestFailuresEndACollective(t *testing.T) {
	c := newCluster(t, 4)
	// The first size ends at once, and the second is paced to last for minutes.
	const collective = "run --pattern all-reduce -s 4K,4G -n 1 --rate 100Mb/s"
	partial := func(t *testing.T, ended outcome, status result.Status) {
		t.Helper()
		run := ended.document()
		if run.Status != status || len(run.Points) != 2 || run.Points[0].Fabric.BusBandwidth == 0 ||
			!run.Points[1].Partial ||
			run.Points[1].Fabric.BusBandwidth != 0 {
			t.Errorf("want a whole point and a partial one without a rate: %v", ended)
		}
		for _, flow := range run.Flows {
			if flow.Status != result.OK && flow.Bytes+uint64(flow.Seconds*1e9) != 0 {
				t.Errorf("an error was stored as a number: %+v", flow)
			}
		}
	}
	t.Run("host cut off", func(t *testing.T) {
		running := c.manual(t, 4, collective)
		running.await("progress.* 4 GiB")
		c.run(t, "ip link set port3 down").expect(0)
		partial(t, running.wait().expect(1, "lost n3"), result.Failed)
		c.awaitNoAgent(t)
		c.run(t, "ip link set port3 up; ip neigh flush all; for i in {1..4}; do ip -n n$i neigh flush all; done").
			expect(0)
	})
	t.Run("Ctrl-C", func(t *testing.T) {
		running := c.start(
			t,
			"trap : INT; stride fabric %s --launch local --no-save --format json; echo exit $? >&2",
			collective,
		)
		running.await("progress.* 4 GiB")
		running.signal(syscall.SIGINT)
		running.await("exit 130")
		partial(t, running.wait(), result.Interrupted)
		c.run(t, "pgrep -f 'fabric [a]gent'").expect(1)
	})
	t.Run("coordinator killed", func(t *testing.T) {
		running := c.manual(t, 4, collective)
		running.await("progress")
		c.run(t, "kill -9 $(pgrep -f '^stride fabric run')").expect(0)
		c.awaitNoAgent(t)
	})
	t.Run("gateway", func(t *testing.T) {
		c.run(t, "ip -n n1 route add default via 10.77.0.254 && ip -n n2 route add default via 10.77.0.200").expect(0)
		checks := c.manual(t, 4, "check -D 50ms").wait().expect(3).document().Prechecks
		var got []string
		for _, check := range checks {
			got = append(got, check.Name+" "+check.Status+" "+check.Hosts)
		}
		want := "reachable pass n[1-4]; link up pass n[1-4]; address pass n[1-4]; gateway fail n2; ping mesh pass n[1-4]; PFC incast unknown n[2-4]"
		if strings.Join(got, "; ") != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestLaunchers(t *testing.T) {
	for _, program := range []string{"sshd", "ssh", "mpirun", "slurmctld", "slurmd", "srun", "munged"} {
		need.Program(t, program)
	}
	c := newCluster(t, 3, "sshd", "slurm")
	const common = " -d soft0 --no-save --format json"
	const mpi = "--launch mpi --launch-arg=--allow-run-as-root"
	for _, launch := range []struct{ before, flags, hosts string }{
		{"", "--launch ssh --hosts n3,root@n1,n2", "n3 n1 n2"},
		{"", mpi + " --hosts n3,n1,n2", "n3 n1 n2"},
		{"", "--launch slurm --hosts n3,n1,n2", "n3 n1 n2"},
		{"salloc --quiet --nodelist=n2,n3", "", "n2 n3"},
	} {
		t.Run(launch.before+launch.flags, func(t *testing.T) {
			ran := c.run(t, "%s stride fabric run --pattern one-to-many -s 4K -n 10 %s"+common, launch.before, launch.flags).
				expect(0).
				document()
			if hostsOf(ran) != launch.hosts || ran.Flows[0].From != ran.Hosts[0].Name || ran.Flows[0].Bytes != 40960 {
				t.Errorf("hosts %q, flows %+v", hostsOf(ran), ran.Flows)
			}
			c.awaitNoAgent(t)
		})
	}
	for _, flags := range []string{mpi, "--launch slurm"} {
		t.Run("a killed agent spares the rest under "+flags, func(t *testing.T) {
			// The agent is frozen as soon as it has a flow, so that the scan cannot end while its token is looked for.
			killer := c.start(
				t,
				`until pid=$(ip netns exec n2 ss -Htnp state established dst 10.77.0.0/30 | grep -Pom1 '"stride",pid=\K\d+'); do sleep 0.05; done
				kill -STOP $pid; trap 'kill -9 $pid' EXIT
				token=$(tr '\0' '\n' </proc/$pid/environ | sed -n 's/^STRIDE_TOKEN=//p')
				[ -n "$token" ] && [[ $(ps -eww -o args) != *"$token"* ]]`,
			)
			scanning := c.start(
				t,
				"stride fabric scan -D 600ms -s 4K -t 1 --tolerance 99%% --hosts 'n[1-3]' %s"+common,
				flags,
			)
			killer.wait().expect(0)
			faults := faultsOf(scanning.wait().expect(3).document())
			if !slices.Equal(faults, []string{"unreachable n2"}) {
				t.Errorf("got %q", faults)
			}
			c.awaitNoAgent(t)
		})
	}
	for _, flags := range []string{"--launch ssh", mpi, "--launch slurm"} {
		t.Run("a monitor starts a killed agent again under "+flags, func(t *testing.T) {
			c.run(t, `stride fabric monitor --hosts 'n[1-3]' -d soft0 %s & monitor=$!
				probing() { ip netns exec n2 ss -Htnp state established dst 10.77.0.0/30 | grep -Pom1 '"stride",pid=\K\d+'; }
				until first=$(probing); do sleep 0.1; done
				kill -9 $first
				until second=$(probing) && [ $second != $first ]; do sleep 0.1; done
				kill $monitor; wait $monitor`, flags).expect(0)
			c.awaitNoAgent(t)
		})
	}
	t.Run("hosts that cannot come", func(t *testing.T) {
		c.run(t, "scontrol update nodename=n1 state=down reason=test").expect(0)
		c.run(t, "stride fabric scan -D 10ms --tolerance 99%% --launch slurm --hosts 'n[1-3]'"+common).
			expect(3, "n1 could not be reached: its state in Slurm is down")
		c.run(t, "stride fabric run --pattern bisection --hosts n1,10.77.0.254"+common).
			expect(1, "10.77.0.254: ssh ended .*Connection refused")
		c.run(t, "stride fabric run --pattern bisection --hosts n1,n2 --no-save").
			expect(2, "shows no RDMA device.*-d soft0")
		c.awaitNoAgent(t)
	})
}

func TestManyAgentsAndLargeSizes(t *testing.T) {
	c := newCluster(t, 0)
	t.Run("64 agents", func(t *testing.T) {
		fabric := c.run(t, "stride fabric run --launch local --ranks 64 --pattern all-to-all -s 1M -n 2 --no-save --format json").
			point().
			Fabric
		if fabric.Flows != 64*63 || fabric.Bytes != 2*64*63*16384 || fabric.FlowTimes.Samples != 2*64*63 {
			t.Errorf("%d flows moved %d bytes", fabric.Flows, fabric.Bytes)
		}
	})
	t.Run("128 GiB streams", func(t *testing.T) {
		// Its buffers are all in place once traffic runs, so there is no need to see the end.
		running := c.start(
			t,
			`echo '{hosts: [{name: a, rocev2: [{remoteEndpoint: b, queuePairValues: [1, 2]}]}, {name: b, rocev2: [{remoteEndpoint: a}]}],
			test_profiles: [{name: big, start: 137438953472, end: 137438953472}], tests: [big]}' >/run/plan.yml
			stride fabric run /run/plan.yml --launch local --no-save`,
		)
		running.await("progress")
		peaks := strings.Fields(
			c.run(t, `for pid in $(pgrep -f 'fabric [a]gent'); do awk '/^VmHWM|^HugetlbPages/ {kb += $2} END {print kb}' /proc/$pid/status; done`).
				expect(0).
				Stdout,
		)
		for _, peak := range peaks {
			var kilobytes int
			if _, err := fmt.Sscan(peak, &kilobytes); err != nil || kilobytes*1024 > 256e6 {
				t.Errorf("a rank took %s kB", peak)
			}
		}
		t.Logf("peaks of %v kB", peaks)
		if len(peaks) != 2 {
			t.Error("want two agents")
		}
	})
}
