//go:build lab

package endtoend

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"

	"stride/internal/cli"
	"stride/internal/result"
	"stride/test/lab"
)

const (
	onRXE  = 1 << iota // the mode runs on rxe0
	onSIW              // and on siw0
	onBoth = onRXE | onSIW
)

// perQP messages through shallowQueues reuse every slot and need credits, in little emulated time.
const (
	perQP         = 50
	shallowQueues = "-t 8 -r 16 --warm-up 0s"
)

// loopback runs both ends of a test in this process, since an emulator takes seconds to start another.
func loopback(t *testing.T, format string, args ...any) outcome {
	command := "stride " + fmt.Sprintf(format, args...) + " --loopback --no-save --format json"
	ctx, cancel := context.WithTimeout(t.Context(), lab.WaitTimeout)
	defer cancel()
	var stdout, stderr strings.Builder
	exit := cli.Main(ctx, strings.Fields(command), &stdout, &stderr)
	return outcome{lab.Outcome{Stdout: stdout.String(), Stderr: stderr.String(), Done: true, Exit: exit}, t, command}
}

func TestModesVerifyOnKernelDevices(t *testing.T) {
	for _, mode := range []struct {
		args    string
		devices int
		qps     uint64 // in all
		parts   int
	}{
		{"send bw -s 4099", onBoth, 1, 0},
		{"write bw -s 4099 -q 2", onBoth, 2, 0},
		{"read bw -s 4099", onBoth, 1, 0},
		{"send lat", onBoth, 1, 0},
		{"write lat", onBoth, 1, 0},
		{"read lat", onBoth, 1, 0},
		{"write lat -s 4099", onBoth, 1, 0},
		{"write lat --lat-kind completion", onBoth, 1, 0},
		{"atomic bw", onRXE, 1, 0},
		{"atomic bw --atomic-op compare-swap", onRXE, 1, 0},
		{"atomic lat", onRXE, 1, 0},

		{"write bw -s 100 -R", onRXE, 1, 0},
		{"send bw -s 100 -R --ipv6 -q 2", onBoth, 2, 0},
		{"read bw -s 100 --ipv6", onRXE, 1, 0},
		{"send bw -s 100 -c UC", onRXE, 1, 0},
		{"write bw -s 100 -c UC", onRXE, 1, 0},
		{"write lat -c UC", onRXE, 1, 0},
		{"send bw -s 100 -c UD -q 2", onRXE, 2, 0},
		{"send lat -c UD", onRXE, 1, 0},
		{"send bw -s 100 --pkey 0xffff", onRXE, 1, 0},
		{"send bw -s 100 --srq -q 3", onBoth, 3, 0},
		{"send bw -s 100 --immediate", onRXE, 1, 0},
		{"write bw -s 100 --immediate", onRXE, 1, 0},
		{"write bw -s 2049 -m 256 -l 2 -Q 4 -S 1 --tclass 32 -u 18 --retries 6", onRXE, 1, 0},
		{"write bw -s 32 -I 32 --post-api ibv_wr", onRXE, 1, 0},
		{"write bw -s 100 --huge-pages --relaxed-ordering", onRXE, 1, 0},

		{"send bw -s 100 -b", onBoth, 2, 2},
		{"read bw -s 100 -b", onBoth, 2, 2},
		{"write bw -s 100 --reverse", onBoth, 1, 0},
		{"send lat --reverse", onBoth, 1, 0},
		{"write bw -s 100 --threads 2 -q 4", onBoth, 4, 0},
		{"send bw -s 100 -e", onBoth, 1, 0},
		{"send lat -e", onBoth, 1, 0},
		{"write bw -s 100 --rate 5000msg/s", onRXE, 1, 0},
	} {
		for device, bit := range map[string]int{lab.RoCE.Device: onRXE, lab.IWARP.Device: onSIW} {
			if mode.devices&bit == 0 {
				continue
			}
			t.Run(device+" "+mode.args, func(t *testing.T) {
				ran := loopback(t, "%s -d %s -n %d %s --verify", mode.args, device, perQP, shallowQueues)
				point := ran.point()
				checkDelivered(t, point, mode.qps*perQP, strings.Contains(mode.args, "-c U"))
				if mode.parts > 0 && len(point.Parts) != mode.parts {
					t.Errorf("want %d parts: %v", mode.parts, ran)
				}
				if used := ran.document().Tests[0].Rails[0].Client.Device; used != device || !point.Verified {
					t.Errorf("want a verified run on %s: %v", device, ran)
				}
			})
		}
	}
}

func checkDelivered(t *testing.T, point result.Point, sent uint64, lossy bool) {
	t.Helper()
	accounted := point.Messages
	if point.Lost != nil {
		accounted += *point.Lost
	}
	if accounted != sent || point.Messages == 0 || lossy != (point.Lost != nil) {
		t.Errorf("%d messages were sent, and the point accounts for %d: %+v", sent, accounted, point.Traffic)
	}
	if latency := point.Latency; latency != nil {
		if latency.Samples != point.Messages || latency.Min <= 0 || latency.Min > latency.P50 ||
			latency.P50 > latency.Max {
			t.Errorf("the samples of %d messages do not add up: %+v", point.Messages, *latency)
		}
		return
	}
	gbps := float64(point.Messages*point.SizeBytes) * 8 / point.Seconds / 1e9
	if !(math.Abs(gbps/point.BandwidthGbps-1) < 0.001) {
		t.Errorf("messages and seconds give %g Gb/s, and the point says %g", gbps, point.BandwidthGbps)
	}
}

// Without --verify the timed loops run in C.
func TestNativeLoopsOnKernelDevices(t *testing.T) {
	for _, device := range []string{lab.RoCE.Device, lab.IWARP.Device} {
		for _, test := range []string{"send bw", "write bw", "read bw", "send lat", "write lat", "read lat"} {
			t.Run(device+" "+test, func(t *testing.T) {
				ran := loopback(t, "%s -d %s -s 2,4099 -n %d", test, device, perQP)
				points := ran.expect(0).document().Points
				if len(points) != 2 {
					t.Fatalf("want a point for each size: %v", ran)
				}
				for _, point := range points {
					checkDelivered(t, point, perQP, false)
				}
			})
		}
	}
}

func TestSeveralDevicesAtOnce(t *testing.T) {
	guest := lab.Here(t)
	guest.Must(t, "rdma link add rxe1 type rxe netdev "+lab.Management.Link)
	defer guest.Must(t, "rdma link delete rxe1")
	ran := loopback(t, "write bw -d rxe0,rxe1 -s 100 -n %d --verify", perQP)
	point := ran.point()
	checkDelivered(t, point, 2*perQP, false)
	if len(point.Parts) != 2 || point.Parts[0].Messages != perQP || point.Parts[0].Rail == point.Parts[1].Rail {
		t.Errorf("want a part for each rail: %v", ran)
	}
}

func TestLatencyUnderLoad(t *testing.T) {
	ran := loopback(t, "read lat -d rxe0 -D 500ms --under-load --load-tclass 32 --verify")
	if point := ran.point(); point.Load == nil || point.Load.Messages == 0 || point.Latency.Samples == 0 {
		t.Errorf("want samples beside a stream: %v", ran)
	}
}

func TestUnaidedChoiceIsAKernelDevice(t *testing.T) {
	guest := lab.Here(t)
	run(t, guest, "stride probe").expect(0, "rxe0", "siw0", "soft0", "(?i)active")
	ran := loopback(t, "write bw -n 20").expect(0)
	if device := ran.document().Hosts[0].Devices[0]; device.Kind != "kernel-software" {
		t.Errorf("it ran on %+v", device)
	}
}

func TestDeviceRefusesWhatItLacks(t *testing.T) {
	for args, want := range map[string][]string{
		"send bw -d siw0 -c UD":          {"siw0", "UD", "RC"},
		"atomic bw -d siw0":              {"siw0", "atomic|fetch-add", "(?i)read"},
		"send bw -d rxe0 -c SRD":         {"rxe0", "SRD", "UC"},
		"write bw -d rxe0 -c XRC":        {"rxe0", "XRC", "RC"},
		"write bw -d siw0 -c DC":         {"siw0", "DC", "RC"},
		"write bw -d rxe0 --odp":         {"rxe0", "no on-demand paging"},
		"send bw -d rxe0 -c UD -s 8K":    {"one packet", "4K"},
		"write bw -d rxe0 --pkey 0x8001": {"0x8001", "0xffff"},
		"write bw -d rxe0 -x 9":          {"rxe0", `192\.0\.2\.1`},
		"write bw -d rxe0 -i 2":          {"rxe0", "port"},
		"write bw -d mlx5_0":             {"mlx5_0", "rxe0", "siw0"},
	} {
		t.Run(args, func(t *testing.T) { loopback(t, "%s", args).expect(2, want...) })
	}
}

func TestLockedMemoryLimitIsExplained(t *testing.T) {
	// Root without CAP_IPC_LOCK is held to the limit like any user.
	const limited = "prlimit --memlock=1048576 setpriv --bounding-set=-ipc_lock"
	for _, device := range []string{lab.RoCE.Device, lab.IWARP.Device} {
		run(t, lab.Here(t), "%s stride write bw -d %s -s 8M -n 1 --loopback --no-save", limited, device).
			expect(1, "guest0", `\d+ bytes|\d+ MiB`, "1048576|1 MiB|1M", "ulimit -l")
	}
}

func TestStockPerftestPeerIsNamed(t *testing.T) {
	guest := lab.Here(t)
	stock := start(t, guest, "ib_write_bw -d rxe0 -x 1 -p 9000")
	run(t, guest, "stride write bw -d rxe0 --no-save -p 9000 127.0.0.1").expect(1, `stock perftest \d`)
	stock.wait()

	server, port := startServer(t, guest, "stride write bw -d rxe0")
	run(t, guest, "ib_write_bw -d rxe0 -x 1 -p %s 127.0.0.1", port)
	server.await(`stock perftest \d`)
}

func TestServeIsLevelOnKernelDevices(t *testing.T) {
	guest := lab.Here(t)
	// librdmacm keeps one context a device for the life of a process.
	const show = "rdma resource show | sed 's/ctx [0-9]*//'"
	resources := guest.Must(t, show)
	for _, device := range []string{lab.RoCE.Device, lab.IWARP.Device} {
		t.Run(device, func(t *testing.T) {
			checkLevel(t, guest, device, 25)
			if now := guest.Must(t, show); now != resources {
				t.Errorf("the kernel held\n%sand with an idle server it holds\n%s", resources, now)
			}
		})
	}
}
