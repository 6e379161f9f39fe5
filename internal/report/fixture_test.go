package report

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

// The runs here are made up, to have the shape of real ones.

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newRecorder(label string, day int, watchers ...result.Watcher) *result.Recorder {
	run := result.New(label)
	run.Started = time.Date(2026, 3, day, 9, 30, 0, 0, time.UTC)
	run.ID = "9f3c5e7a" + run.Started.Format("20060102")
	rec := &result.Recorder{Run: run, Watchers: watchers}
	for _, name := range []string{"gpu01", "gpu02"} {
		rec.AddHost(result.Host{
			Name:     name,
			Platform: result.Platform{Kernel: "6.8.0-51", CPU: "AMD EPYC 9554 64-Core Processor"},
			Devices: []result.Device{
				{
					Name:     "mlx5_0",
					Kind:     "hardware",
					Vendor:   "NVIDIA",
					Model:    "ConnectX-7",
					Firmware: "28.39.1002",
					NUMANode: new(0),
					Ports:    []result.Port{{Number: 1, Protocol: "RoCE", RateGbps: 400, MTU: 4096}},
				},
			},
		})
	}
	return rec
}

func testOf(t testing.TB, words string) result.Test {
	s := spectest.Of(t, words)
	end := func(host, gid string) result.RailEnd {
		return result.RailEnd{Host: host, Device: "mlx5_0", Port: 1, GID: gid, GIDIndex: new(3), GIDType: "RoCE v2"}
	}
	rail := result.Rail{
		Protocol: "RoCE",
		Client:   end("gpu01", "::ffff:10.0.0.1"),
		Server:   end("gpu02", "::ffff:10.0.0.2"),
		QPCount:  spec.QPs.Of(s),
	}
	for i := range uint32(min(rail.QPCount, result.MaxListedQPs)) {
		rail.QPs = append(rail.QPs, result.QP{
			ClientQPN: 0x120 + i, ClientPSN: 0xabc000 + i, ServerQPN: 0x220 + i, ServerPSN: 0xdef000 + i,
		})
	}
	return result.Test{Name: s.Name(), Spec: s, Rails: []result.Rail{rail}, Settings: []result.Setting{
		{Name: "tx_depth", Value: "128", Source: result.FromProfile, Why: "enough to cover the round trip"},
		{Name: "qps", Value: spec.QPs.Text(s), Source: result.FromFlag},
		{Name: "connection", Value: "RC", Source: result.FromDefault},
		{Name: "mtu", Value: "4096", Source: result.FromDefault, Why: "the smaller of the two ports'"},
		{Name: "retries", Value: "7", Source: result.FromDefault},
	}}
}

func bandwidthPoint(test string, size uint64, share float64) result.Point {
	ceiling := 400 * float64(min(size, 4096)) / float64(min(size, 4096)+82)
	rate := share * min(ceiling*1e9/8/float64(size), 60e6)
	point := result.Point{
		Test:         test,
		Repeat:       1,
		SizeBytes:    size,
		Traffic:      result.Delivered(uint64(rate), size, 1),
		CeilingGbps:  ceiling,
		CeilingBound: "the wire",
	}
	for i := range 10 {
		wobble := 1 + 0.004*math.Sin(float64(i))
		if i == 6 {
			wobble = share
		}
		point.Intervals = append(point.Intervals, result.Interval{
			Start:         float64(i) / 10,
			Seconds:       0.1,
			Messages:      uint64(rate * wobble / 10),
			BandwidthGbps: point.BandwidthGbps * wobble,
		})
	}
	point.BestInterval = &point.Intervals[2]
	point.WorstInterval = &point.Intervals[6]
	point.CPU = []result.CPUUse{
		{Host: "gpu01", Role: "client", Threads: 1, Percent: 99.8},
		{Host: "gpu02", Role: "server", Threads: 1, Percent: 0.4},
	}
	return point
}

func latencyPoint(test string, size uint64, stretch float64) result.Point {
	p50 := 1500*stretch + float64(size)/40
	latency := &result.Latency{
		Kind:  spec.HalfRoundTrip,
		Min:   p50 * 0.9,
		Mean:  p50 * 1.02,
		Stdev: new(p50 / 20),
		P50:   p50,
		P99:   p50 * 1.5 * stretch,
		P999:  p50 * 2.5 * stretch,
		Max:   p50 * 15,
	}
	for i, count := range []uint64{200000, 90000, 8000, 1500, 600, 200, 90, 40, 12, 6, 3, 2, 0, 0, 0, 0, 1} {
		if from := latency.Min * math.Exp2(float64(i)/4); count > 0 {
			latency.Histogram = append(latency.Histogram, result.Bucket{
				From: from, To: latency.Min * math.Exp2(float64(i+1)/4), Count: count,
			})
			latency.Samples += count
		}
	}
	return result.Point{
		Test:      test,
		Repeat:    1,
		SizeBytes: size,
		Traffic:   result.Traffic{Messages: latency.Samples, Seconds: 1, Latency: latency},
	}
}

// suiteRun has two sweeps and a test with parts, and misses a limit where share is under 0.9.
func suiteRun(t testing.TB, label string, day int, share float64, watchers ...result.Watcher) *result.Run {
	rec := newRecorder(label, day, watchers...)
	sweep := testOf(t, "write bw size=2:8M qps=16")
	rec.StartTest(sweep)
	for _, size := range sweep.Spec.Sizes() {
		rec.AddPoint(bandwidthPoint(sweep.Name, size, share))
	}
	check := result.Check{
		Test:      sweep.Name,
		Repeat:    1,
		SizeBytes: 8 << 20,
		Limit:     "min_bw",
		Verdict:   result.Pass,
		Message:   "at least 90% of the ceiling",
	}
	if share < 0.9 {
		check.Verdict = result.Fail
		check.Message = "below 90% of the ceiling"
		rec.Run.Hosts[1].Devices[0].Firmware = "28.41.1000"
		rec.AddFindings(result.Finding{
			ID:       "loss",
			Severity: result.Warning,
			Test:     sweep.Name,
			Host:     "gpu02",
			Device:   "mlx5_0",
			Message:  "1,204 packets arrived out of sequence, which points to loss on the way.",
			Fix:      "check that PFC is on for priority 3 at every hop",
		})
	}
	rec.AddChecks(check)
	pingPong := testOf(t, "send lat size=2:64K")
	rec.StartTest(pingPong)
	for _, size := range pingPong.Spec.Sizes() {
		rec.AddPoint(latencyPoint(pingPong.Name, size, 1/share))
	}
	both := testOf(t, "read bw bidirectional=true")
	rec.StartTest(both)
	point := bandwidthPoint(both.Name, 64<<10, share)
	point.Parts = []result.Part{
		{Name: result.ClientToServer, Traffic: result.Delivered(point.Messages/4, point.SizeBytes, 1)},
		{Name: result.ServerToClient, Traffic: result.Delivered(point.Messages-point.Messages/4, point.SizeBytes, 1)},
	}
	rec.AddPoint(point)
	return rec.Run
}

// hostile would do harm in a terminal, a spreadsheet, Markdown, a page or a label.
const hostile = "=1+1 \x1b[2J\u009b\u202e <img src=x onerror=alert(1)></title></style><script>x</script> [a](b) |*c*| \"q\" \\ \n# \xff"

// hostileRun has that text wherever text can come from outside.
func hostileRun(t testing.TB) *result.Run {
	rec := newRecorder(hostile, 1)
	rec.AddHost(result.Host{
		Name:     hostile,
		Platform: result.Platform{Kernel: hostile, Versions: map[string]string{hostile: hostile}},
		Devices:  []result.Device{{Name: hostile, Model: hostile}},
	})
	test := testOf(t, "write bw")
	test.Name = hostile
	test.Rails[0].Protocol = hostile
	test.Rails[0].Server = result.RailEnd{Host: hostile, Device: hostile, GID: hostile}
	test.Settings = append(test.Settings, result.Setting{
		Host: hostile, Name: hostile, Value: hostile, Source: hostile, Why: hostile,
	})
	rec.StartTest(test)
	point := bandwidthPoint(hostile, 4096, 0.9)
	point.CeilingBound = hostile
	point.Parts = []result.Part{{Name: hostile, Traffic: point.Traffic}}
	rec.AddPoint(point)
	rec.AddPoint(point)
	timed := latencyPoint("bare"+hostile, 2, 1)
	timed.Latency.Kind = hostile
	rec.AddPoint(timed)
	rec.AddChecks(result.Check{Test: hostile, Limit: hostile, Verdict: result.Fail, Message: hostile})
	rec.AddFindings(result.Finding{
		ID: hostile, Severity: hostile, Test: hostile, Host: hostile, Message: hostile, Fix: hostile,
	})
	rec.EndTest(test, result.Failed, errors.New(hostile))
	return rec.Run
}

func render(t *testing.T, document Renderer, format Format, style Style) string {
	t.Helper()
	var out strings.Builder
	if err := document.Render(&out, format, style); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// contains ignores how much space stands between words.
func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}
