package compare

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"stride/internal/result"
	"stride/internal/spec"
)

// runOf makes a run of one test, from "verb measure option=value ...", with a repeat for each value.
func runOf(t *testing.T, words string, values ...float64) *result.Run {
	t.Helper()
	var asked spec.Spec
	for i, word := range strings.Fields(words) {
		name, value, isOption := strings.Cut(word, "=")
		if !isOption {
			name = []string{"verb", "measure"}[i]
			value = word
		}
		var err error
		if asked, err = asked.Parse(name, value); err != nil {
			t.Fatal(err)
		}
	}
	run := result.New("")
	run.Tests = []result.Test{{Name: words, Spec: asked, Status: result.OK}}
	for i, value := range values {
		point := result.Point{Test: words, Repeat: i + 1, SizeBytes: asked.Sizes()[0]}
		if kind := identityOf(&run.Tests[0], &point).latencyKind; kind != "" {
			point.Latency = &result.Latency{Kind: kind, Samples: 1000, Mean: value, P50: value}
		} else {
			point.BandwidthGbps = value
		}
		run.Points = append(run.Points, point)
	}
	return run
}

func two(a, b *result.Run, ignore ...*spec.Option) *Comparison {
	return Sides([]Side{{"a", []*result.Run{a}}, {"b", []*result.Run{b}}}, Options{ThresholdPercent: 5, Ignore: ignore})
}

func verdicts(c *Comparison) (all []Verdict) {
	for _, point := range c.Points {
		all = append(all, point.Verdict)
	}
	return all
}

func TestVerdicts(t *testing.T) {
	steady := []float64{100, 101, 99}
	lower := []float64{90, 91, 89}
	wild := []float64{60, 100, 140}
	for _, c := range []struct {
		a, b   string
		values []float64
		want   []Verdict
		passes bool
	}{
		{"write bw", "write bw", steady, []Verdict{Same}, true},
		{"write bw", "write bw", lower, []Verdict{Worse}, false},
		{"write lat", "write lat", lower, []Verdict{Better}, true},
		{"write bw", "write bw", wild, []Verdict{Unclear}, false},
		{"write bw", "write bw", lower[:2], []Verdict{Unclear}, false},
		{"write bw", "write bw", nil, []Verdict{Failed}, false},
		{"write bw", "write bw", []float64{100, 100, 0, 100}, []Verdict{Failed}, false},
		{"write bw", "write bw size=64K duration=5 device=mlx5_1 min-bw=90%", steady, []Verdict{Same}, true},
		{"write bw", "write bw connection=RC qps=1", steady, []Verdict{Same}, true},
		{"write bw", "write bw qps=4", steady, []Verdict{Missing, Missing}, false},
		{"write bw", "write bw size=4K", steady, []Verdict{Missing, Missing}, false},
		{"write bw", "write bw pattern=incast", steady, []Verdict{Missing, Missing}, false},
		{"write bw", "write bw gpu=0", steady, []Verdict{Refused}, false},
		{"write bw remote-gpu=1", "write bw", steady, []Verdict{Refused}, false},
		{"write bw gpu=nearest", "write bw gpu=0", steady, []Verdict{Same}, true},
		{"write bw", "write bw gpu=0", nil, []Verdict{Failed}, false},
		{"write bw", "write bw verify=on", steady, []Verdict{Refused}, false},
		{"write lat", "write lat lat-kind=completion", steady, []Verdict{Refused}, false},
		{"write lat", "write lat lat-kind=half-round-trip", steady, []Verdict{Same}, true},
	} {
		got := two(runOf(t, c.a, steady...), runOf(t, c.b, c.values...))
		if !slices.Equal(verdicts(got), c.want) || got.Points[0].Passes != c.passes {
			t.Errorf("%s against %s %v: got %+v", c.a, c.b, c.values, got.Points)
		}
	}
}

func TestIgnoringTheVerbStillRefusesLatencyKinds(t *testing.T) {
	got := two(runOf(t, "write lat", 1, 1, 1), runOf(t, "read lat", 2, 2, 2), spec.Verb.Option)
	if !slices.Equal(verdicts(got), []Verdict{Refused}) || got.Points[0].Compared() {
		t.Errorf("got %+v", got.Points)
	}
}

func TestTestsThatDifferOnlyInDeviceAreNotPooled(t *testing.T) {
	both := func(fast float64) *result.Run {
		run := runOf(t, "write bw device=soft0", 10, 10, 10)
		other := runOf(t, "write bw device=mlx5_0", fast, fast, fast)
		run.Tests = append(run.Tests, other.Tests...)
		run.Points = append(run.Points, other.Points...)
		return run
	}
	if got := verdicts(two(both(400), both(300))); !slices.Equal(got, []Verdict{Same, Worse}) {
		t.Errorf("got %v", got)
	}
}

func TestAnUnknownOptionLinesUpOnlyWithItself(t *testing.T) {
	plain := runOf(t, "write bw", 9, 9, 9)
	other := runOf(t, "write bw", 9, 9, 9)
	other.Tests[0].UnknownOptions = "connection=XRC"
	got := slices.Concat(verdicts(two(plain, other)), verdicts(two(other, other)))
	if !slices.Equal(got, []Verdict{Missing, Missing, Same}) {
		t.Errorf("got %v", got)
	}
}

func TestALabelPoolsSingleRuns(t *testing.T) {
	var a, b Side
	for _, value := range []float64{100, 101, 99} {
		a.Runs, b.Runs = append(a.Runs, runOf(t, "write bw", value)), append(b.Runs, runOf(t, "write bw", value*1.2))
	}
	point := Sides([]Side{a, b}, Options{ThresholdPercent: 5}).Points[0]
	if point.Verdict != Better || point.Candidate.Repeats != 3 || math.Abs(*point.ChangePercent-20) > 1e-9 {
		t.Errorf("got %+v", point)
	}
}

func TestDifferences(t *testing.T) {
	build := func(firmware, mtu string) *result.Run {
		run := runOf(t, "write bw", 1)
		run.Hosts = []result.Host{
			{
				Name:     "n1",
				Platform: result.Platform{Kernel: "6.8"},
				Devices:  []result.Device{{Name: "mlx5_0", Firmware: firmware}},
			},
			{
				Name:     "n2",
				Platform: result.Platform{Kernel: "6.8"},
				Devices:  []result.Device{{Name: "mlx5_0", Firmware: "28.1"}},
			},
		}
		run.Tests[0].Settings = []result.Setting{
			{Name: "mtu", Value: mtu},
			{Name: "inline", Value: mtu, Sizes: []uint64{2}},
		}
		return run
	}
	want := []Difference{
		{1, "firmware", []string{"n1"}, "28.1", "28.2"},
		{1, "mtu", []string{"write bw"}, "4096", "1024"},
	}
	if got := two(build("28.1", "4096"), build("28.2", "1024")).Differences; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

// R's t.test(extra ~ group, data = sleep) gives p = 0.07939 and the interval -3.3654832 to 0.2054832.
func TestWelchAgreesWithR(t *testing.T) {
	first := []float64{0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0}
	second := []float64{1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4}
	for i := range first {
		first[i], second[i] = math.Exp(first[i]), math.Exp(second[i])
	}
	test := welch{logMeanOf(second), logMeanOf(first)}
	interval := test.interval()
	probability := test.probability()
	low := math.Log1p(interval.Low / 100)
	high := math.Log1p(interval.High / 100)
	if math.Abs(probability-0.07939) > 1e-5 || math.Abs(low+3.3654832) > 1e-6 || math.Abs(high-0.2054832) > 1e-6 {
		t.Errorf("got p = %v, interval %v to %v", probability, low, high)
	}
}

func TestAServersOwnGPUCountsUnlessIgnored(t *testing.T) {
	plain := runOf(t, "write bw", 9, 9, 9)
	onGPU := runOf(t, "write bw", 5, 5, 5)
	plain.Tests[0].Settings = []result.Setting{{Name: "server_memory", Value: "huge pages"}}
	onGPU.Tests[0].Settings = []result.Setting{
		{Name: "server_memory", Value: "GPU 0"},
		{Name: "server_gpu_bytes", Value: "65536"},
	}
	pooled := Sides(
		[]Side{{"a", []*result.Run{plain}}, {"b", []*result.Run{onGPU, runOf(t, "write bw", 9, 9, 9)}}},
		Options{ThresholdPercent: 5},
	)
	ignoring := two(plain, onGPU, spec.GPU.Option)
	got := slices.Concat(verdicts(two(plain, onGPU)), verdicts(ignoring), verdicts(pooled))
	if !slices.Equal(got, []Verdict{Refused, Worse, Same, Missing}) {
		t.Errorf("got %v", got)
	}
	if len(ignoring.Differences) != 1 || ignoring.Differences[0].Candidate != "GPU 0" {
		t.Errorf("got %+v", ignoring.Differences)
	}
}
