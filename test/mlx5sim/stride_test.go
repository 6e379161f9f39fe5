//go:build cgo

package mlx5sim_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"stride/internal/cli"
	"stride/internal/result"
	"stride/test/duet"
	"stride/test/mlx5sim"
)

// asStride makes the test binary act as stride.
const asStride = "STRIDE_TEST_AS_STRIDE"

func TestMain(m *testing.M) {
	if os.Getenv(asStride) != "" {
		os.Exit(cli.Main(context.Background(), append([]string{"stride"}, os.Args[1:]...), os.Stdout, os.Stderr))
	}
	m.Run()
}

// host runs stride on a fabric of its own, with the emulator's settings.
type host struct {
	t        *testing.T
	fabric   *mlx5sim.Fabric
	settings []string
}

func newHost(t *testing.T, settings ...string) host { return host{t, mlx5sim.New(t), settings} }

func (h host) command(line string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(h.t.Context(), 2*time.Minute)
	h.t.Cleanup(cancel)
	home := h.t.TempDir()
	cmd := h.fabric.Command(ctx, os.Args[0], strings.Fields(line)...)
	cmd.Env = append(cmd.Env, h.fabric.Env(h.settings...)...)
	cmd.Env = append(cmd.Env, asStride+"=1", "XDG_DATA_HOME="+home, "XDG_CONFIG_HOME="+home, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// briefly keeps a test to its count, with no experiments after it.
const briefly = " --warm-up 0 --no-save --no-experiments --format json"

func (h host) loopback(line string) duet.End {
	return duet.One(h.command(line + briefly + " --loopback"))
}

// between runs the ends as two processes.
func (h host) between(device, line string) duet.End {
	h.t.Helper()
	port, err := duet.FreePort()
	if err != nil {
		h.t.Fatal(err)
	}
	place := fmt.Sprintf(" -d %s -p %d", device, port)
	test := strings.Join(strings.Fields(line)[:2], " ")
	outcome := duet.Run(h.command(test+place+" --no-save"), h.command(line+briefly+place+" 127.0.0.1"), port)
	if err := outcome.Err(); err != nil {
		h.t.Fatal(err)
	}
	return outcome.Client
}

func document(t *testing.T, end duet.End) *result.Run {
	t.Helper()
	if err := end.Err(); err != nil {
		t.Fatal(err)
	}
	var run result.Run
	if err := json.Unmarshal([]byte(end.Stdout), &run); err != nil {
		t.Fatalf("%v:\n%s", err, end.Stdout)
	}
	return &run
}

// perQP messages through shallow queues reuse every slot, wrap every ring and need credits.
const (
	perQP   = 40
	shallow = "-t 8 -r 16"
)

// mode is a test, and the QPs that it sends on in all.
type mode struct {
	line string
	qps  uint64
}

// reliableModes run alike on RC, XRC and DC.
var reliableModes = []mode{
	{"send bw -s 4099 -q 3", 3},
	{"send bw -s 20 -b --immediate -e", 2},
	{"write bw -s 4099 -q 2 -b", 4},
	{"write bw -s 100 -I 100 --immediate --reverse", 1},
	{"read bw -s 4099 -q 4 --threads 2", 4},
	{"atomic bw --atomic-op compare-swap -q 2", 2},
	{"send lat -q 2", 2},
	{"write lat", 1},
	{"read lat", 1},
	{"atomic lat", 1},
}

func on(connection string, modes []mode) (with []mode) {
	for _, m := range modes {
		with = append(with, mode{m.line + " -c " + connection, m.qps})
	}
	return with
}

// Each mode runs twice: verified, in the Go loops and between processes, and then in the C loops.
func TestModesDeliverEveryMessage(t *testing.T) {
	for _, c := range []struct {
		device string
		modes  []mode
	}{
		{mlx5sim.InfiniBand, on("RC", reliableModes)},
		{mlx5sim.RoCE, on("XRC", reliableModes)},
		{mlx5sim.InfiniBand, on("DC", reliableModes)},
		{mlx5sim.RoCE, []mode{
			{"send bw -s 100 -c DC -q 2 --odp", 2},
			{"send bw -s 100 --srq -q 3 --odp", 3},
			{"write bw -s 100 -c XRC --post-api ibv_wr --odp", 1},
			{"read lat --odp", 1},
			{"write bw -s 100 -c UC", 1},
			{"send bw -s 100 -c UD -q 2 --odp", 2},
		}},
		{mlx5sim.EFA, []mode{{"send bw -s 4099 -q 2", 2}, {"read bw -s 4099", 1}, {"send lat", 1}, {"send lat -c UD", 1}}},
	} {
		for i, m := range c.modes {
			if testing.Short() && i > 0 {
				break
			}
			t.Run(c.device+" "+m.line, func(t *testing.T) {
				t.Parallel()
				h := newHost(t)
				line := fmt.Sprintf("%s -n %d %s", m.line, perQP, shallow)
				verified := document(t, h.between(c.device, line+" --verify")).Points[0]
				plain := document(t, h.loopback(line+" -d "+c.device)).Points[0]
				for _, point := range []result.Point{verified, plain} {
					checkDelivered(t, point, m.qps*perQP)
				}
				if !verified.Verified {
					t.Error("the data was not verified")
				}
			})
		}
	}
}

func checkDelivered(t *testing.T, point result.Point, sent uint64) {
	t.Helper()
	accounted := point.Messages
	if point.Lost != nil {
		accounted += *point.Lost
	}
	if accounted != sent || point.Messages == 0 {
		t.Errorf("%d messages were sent, and the point accounts for %d: %+v", sent, accounted, point.Traffic)
	}
}

func TestAFabricRunsOnEachDevice(t *testing.T) {
	for _, device := range []string{mlx5sim.InfiniBand, mlx5sim.RoCE} {
		t.Run(device, func(t *testing.T) {
			t.Parallel()
			line := "fabric run --launch local --ranks 3 --pattern all-to-all -s 96K -n 3 --verify --no-save --format json -d "
			if point := document(t, duet.One(newHost(t).command(line+device))).Points[0]; !point.Verified {
				t.Errorf("the point is %+v", point)
			}
		})
	}
}

// numbersIn finds what the emulator's statistics say.
func numbersIn(end duet.End, pattern string) (numbers []int) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(end.Stderr, -1) {
		number, _ := strconv.Atoi(match[1]) // the pattern has only digits there
		numbers = append(numbers, number)
	}
	return numbers
}

func TestASendRingIsNoLargerThanTheDepthNeeds(t *testing.T) {
	for line, want := range map[string]int{
		"write bw -d mlx5_0 -t 128 --post-api ibv_post_send":   128,
		"write bw -d mlx5_0 -t 32768 --post-api ibv_post_send": 32768,
		"write bw -d mlx5_0 -t 8192 -s 8":                      8192,
		"read bw -d mlx5_0 -t 8192 --post-api ibv_wr":          8192,
		"send bw -d mlx5_0 -t 512 -c XRC -r 32767 -s 1K":       512,
		"write bw -d mlx5_0 -t 16384 -c DC":                    32768, // two blocks each
		"send bw -d efa_2 -t 4096 -r 32768 -s 1K":              4096,
	} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			end := newHost(t, "STATS=1").loopback(line + " -n 10")
			document(t, end)
			if rings := numbersIn(end, `ring of (\d+) blocks; 10 WQEs`); len(rings) != 1 || rings[0] != want {
				t.Errorf("want a ring of %d blocks:\n%s", want, end.Stderr)
			}
		})
	}
}

func TestRefusalsNameTheLimit(t *testing.T) {
	for line, want := range map[string]string{
		"write bw -d mlx5_0 -c DC -t 16385":               "--tx-depth: 16385 is more than mlx5_0 allows for write over DC; use at most 16384",
		"write bw -d mlx5_0 -c DC -t 16384 -s 8 --verify": "--tx-depth: 16384 .* use at most 8192",
		"write bw -d mlx5_0 -t 32769":                     "--tx-depth: .* use at most 32768",
		"send bw -d mlx5_0 -c XRC -q 2 -r 16384":          "--rx-depth: .* use at most 16383",
		"send bw -d efa_2 -t 4097 -s 1K":                  "--tx-depth: .* use at most 4096",
		"write bw -d mlx5_0 -c DC -q 8193":                "--qps: .* use at most 8192",
		"send bw -d efa_2 -c XRC":                         "cannot do send over XRC; it has SRD",
		"send bw -d efa_2 -c DC":                          "cannot do send over DC; it has SRD",
		"send bw -d efa_2 --odp":                          "efa_2 on .* reports no on-demand paging; leave it out",
		"atomic bw -d mlx5_0 -c DC --odp":                 "no on-demand paging for atomic over DC",
		"send bw -d mlx5_0 -c UD --srq --odp":             "no on-demand paging for shared-receive over UD",
	} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			checkRefused(t, newHost(t).loopback(line), want)
		})
	}
	// Like rxe, the device then reports no paging and still accepts the flag.
	checkRefused(t, newHost(t, "NO_ODP=1").loopback("write bw -d mlx5_0 --odp"), "reports no on-demand paging")
}

func checkRefused(t *testing.T, end duet.End, want string) {
	t.Helper()
	said := strings.Join(strings.Fields(end.Stderr), " ")
	if end.State.ExitCode() != 2 || !regexp.MustCompile(want).MatchString(said) || strings.Contains(said, "dmesg") {
		t.Errorf("want exit 2 and %q: %v", want, end.Err())
	}
}

func TestOnDemandBuffersFaultOnceAtEachEnd(t *testing.T) {
	const pages = 16 // of a 64 KiB message
	end := newHost(t, "STATS=1").loopback("write bw -d mlx5_0 -s 64K -n 20 --odp")
	findings := document(t, end).Findings
	if faults := numbersIn(end, `(\d+) page faults`); len(faults) != 2 || faults[0] != pages || faults[1] != pages {
		t.Errorf("want two regions with %d faults each:\n%s", pages, end.Stderr)
	}
	if !strings.Contains(fmt.Sprint(findings), "with no warm-up, each fault counts") {
		t.Errorf("the findings do not say what the figure includes: %v", findings)
	}
}
