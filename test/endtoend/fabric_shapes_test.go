//go:build cgo && !race

package endtoend

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"al.essio.dev/pkg/shellescape"

	"stride/internal/host/hosttest"
	"stride/test/calnic"
)

// shapedHost is a server's sysfs tree, and further settings of its calibration devices.
type shapedHost struct {
	*hosttest.Server
	settings string
}

// threeHosts builds h0, h1 and h2 of one shape. change, unless nil, alters those whose numbers are given.
func threeHosts(build func() *hosttest.Server, change func(*shapedHost), changed ...int) []shapedHost {
	hosts := make([]shapedHost, 3)
	for i := range hosts {
		hosts[i].Server = build()
		if slices.Contains(changed, i) {
			change(&hosts[i])
		}
	}
	return hosts
}

// onShapes runs a fabric command with an agent on each host.
func onShapes(t *testing.T, command string, hosts []shapedHost) outcome {
	t.Helper()
	return withAgentsOn(t, "fabric "+command+" -e --no-save --format json", hosts)
}

// withAgentsOn runs any command with an agent on each host.
func withAgentsOn(t *testing.T, command string, hosts []shapedHost) outcome {
	t.Helper()
	here := thisHost(t)
	wires := calnic.New(t)
	const token = "env STRIDE_TOKEN=0123456789abcdef0123456789abcdef "
	const manual = "stride %s --launch manual --ranks %d --listen 127.0.0.1"
	coordinator := start(t, here, token+manual, command, len(hosts))
	address := coordinator.await(`--coordinator (\S+) --rank`)[1]
	for rank, host := range hosts {
		env := shellescape.QuoteCommand(wires.Host(host.Calnic(strings.Fields(host.settings)...)...).Env())
		const agent = "%s stride fabric agent --sysfs %s --coordinator %s --rank %d --name h%[4]d"
		start(t, here, token+agent, env, shellescape.Quote(host.Sys.Path), address, rank)
	}
	return coordinator.wait()
}

// scanShapes also gives the failed hosts.
func scanShapes(t *testing.T, flags string, hosts []shapedHost) (outcome, string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "failed")
	ended := onShapes(t, "scan -D 5ms --tolerance 99.9% --min-bw 1b/s --failed-hosts "+path+" "+flags, hosts)
	failed, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err, ended)
	}
	return ended, strings.TrimSpace(string(failed))
}

func TestAScanLeavesSidePortsOut(t *testing.T) {
	for leftOut, build := range map[string]func(testing.TB) *hosttest.Server{
		"NVSwitches": hosttest.HGXB200, "mlx5_an0": hosttest.AzureNDv5,
	} {
		t.Run(leftOut, func(t *testing.T) {
			ended, failed := scanShapes(t, "", threeHosts(func() *hosttest.Server { return build(t) }, nil))
			run := ended.expect(0, "ports 24, rails 8", "left out: on h.0-2., [^;]*"+leftOut).document()
			if ports := run.Tests[0].Ports; failed != "" || len(ports) != 24 {
				t.Errorf("got the failed hosts %q and the ports %+v", failed, ports)
			}
		})
	}
}

func TestADeadRailFailsAndBlamesOnlyAHostThatDiffers(t *testing.T) {
	const hidden = "DEVICES=2 1_NAME=mlx5_2" // verbs lists no mlx5_1
	for name, c := range map[string]struct {
		change   func(*shapedHost)
		one, all string
	}{
		"drops": {func(h *shapedHost) { h.settings = "1_DROP=both" }, "broken h0 both", "broken 1"},
		"is down": {func(h *shapedHost) {
			h.NICs["mlx5_1"].Died()
			h.settings = "1_STATE=down"
		}, "no-port h0", "no-port dead"},
		"has no device": {func(h *shapedHost) {
			h.DropDevice("mlx5_1")
			h.settings = hidden
		}, "no-port h0", "no-port dead"},
	} {
		t.Run(name, func(t *testing.T) {
			build := func() *hosttest.Server { return hosttest.Rails(t, 3) }
			change := func(h *shapedHost) {
				c.change(h)
				// The rails are apart, so a port that is put on the wrong one fails.
				if h.settings == hidden {
					h.settings += " 1_SUBNET=c"
				}
			}
			apart := func(changed ...int) []shapedHost {
				hosts := threeHosts(build, change, changed...)
				for i := range hosts {
					hosts[i].settings = "0_SUBNET=a 1_SUBNET=b 2_SUBNET=c " + hosts[i].settings
				}
				return hosts
			}
			for fault, changed := range map[string][]int{c.one: {0}, c.all: {0, 1, 2}} {
				blamed := ""
				if len(changed) == 1 {
					blamed = "h0"
				}
				ended, failed := scanShapes(t, "", apart(changed...))
				faults := faultsOf(ended.expect(3).document())
				if !slices.Equal(faults, []string{fault}) || failed != blamed {
					t.Errorf("on %v: got %q and the failed hosts %q: %v", changed, faults, failed, ended)
				}
				for _, check := range onShapes(t, "check -D 20ms", apart(changed...)).expect(3).document().Prechecks {
					if check.Status == "fail" && check.Hosts != blamed {
						t.Errorf("on %v: got %+v", changed, check)
					}
				}
			}
		})
	}
}

func TestARunWithALimitDoesNotPassADeadRail(t *testing.T) {
	hosts := threeHosts(func() *hosttest.Server { return hosttest.Rails(t, 2) }, func(h *shapedHost) {
		h.NICs["mlx5_1"].Died()
		h.settings = "1_STATE=down"
	}, 0, 1, 2)
	const incast = "run --pattern incast -n 2 --min-bw 1b/s "
	onShapes(t, incast+"-d all", hosts).expect(3, "a rail has died on all of h.0-2.")
	onShapes(t, incast+"-d mlx5_0", hosts).expect(0)
}

func TestABaselineCatchesWhatEveryHostLacks(t *testing.T) {
	build := func() *hosttest.Server { return hosttest.Rails(t, 3) }
	good := build()
	path := filepath.Join(t.TempDir(), "good.yaml")
	env := shellescape.QuoteCommand(calnic.New(t).Host(good.Calnic()...).Env())
	run(t, thisHost(t), "env %s stride doctor --sysfs %s --save-baseline %s", env, good.Sys.Path, path).expect(0)
	flag := "--baseline " + path
	unplug := func(h *shapedHost) {
		h.Unplug("mlx5_2")
		h.settings = "DEVICES=2"
	}
	const difference = "mlx5_2.*the baseline has this fabric port"

	ended, _ := scanShapes(t, flag, threeHosts(build, nil))
	ended.expect(0)
	ended, failed := scanShapes(t, flag, threeHosts(build, unplug, 0, 1, 2))
	ended.expect(3, difference)
	if failed != "" {
		t.Errorf("got the failed hosts %q", failed)
	}
	ended, failed = scanShapes(t, flag, threeHosts(build, unplug, 1))
	ended.expect(3, difference, "none on the rail of h0/mlx5_2")
	if failed != "h1" {
		t.Errorf("got the failed hosts %q", failed)
	}
	onShapes(t, "check -D 20ms "+flag, threeHosts(build, unplug, 0, 1, 2)).expect(3, difference)
}

func TestSoft0RunsOnTheChosenNetwork(t *testing.T) {
	const command = "stride fabric run --launch local --ranks 2 -d soft0 --pattern bisection -n 1 --no-save "
	for _, where := range []string{"lo", "127.0.0.0/8"} {
		ended := run(t, thisHost(t), command+"--data-addr %s", where)
		ended.expect(0, `soft0:1 on lo \(rank0 127.0.0.1, rank1 127.0.0.1\)`)
	}
	run(t, thisHost(t), command+"--data-addr nosuch0").expect(2, "no address on nosuch0; it has 127.0.0.1/8 on lo")
	run(t, thisHost(t), command+"--data-addr 127.0.0.300").expect(2, "a subnet such as")
}

func TestABaselineMarksASidePort(t *testing.T) {
	path := filepath.Join(t.TempDir(), "good.yaml")
	const baseline = "ports:\n  - {role: management, devices: [mlx5_0]}\n  - {role: fabric, devices: [mlx5_1]}\n"
	if err := os.WriteFile(path, []byte(baseline), 0o600); err != nil {
		t.Fatal(err)
	}
	private := func(h *shapedHost) { h.settings = "0_SUBNET=host" }
	hosts := threeHosts(func() *hosttest.Server { return hosttest.Rails(t, 2) }, private, 0, 1, 2)
	ended, _ := scanShapes(t, "--baseline "+path, hosts)
	ended.expect(0, "ports 3, rails 1", "mlx5_0:1 .management: the baseline has it")
}
