package spec_test

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

const refused = "refused"

// Each line is an option, what was typed, and how it reads. Bounds are tried on both sides.
func TestValuesWorkedByHand(t *testing.T) {
	for _, c := range [][3]string{
		{"size", "1", "1"}, {"size", "1025", "1025"}, {"size", "2147483649", refused},
		{"size", "5:40", "5,10,20,40"}, {"size", "5:39", "5,10,20"}, {"size", "7:7", "7"},
		{"size", strings.Repeat("1,", 1023) + "1", strings.Repeat("1,", 1023) + "1"},
		{"size", strings.Repeat("1,", 1024) + "1", refused},
		{"pattern-size", "17592186044416", "16T"}, {"pattern-size", "17592186044417", refused},
		{"message-size", "134217728", "128M"}, {"message-size", "134217729", refused},

		// 11,000 x 8 x 10^6 and 11,000 x 8 x 2^20 bits
		{"min-bw", "11000 MB/s", "88Gb/s"}, {"min-bw", "11000 MiB/s", "92.274688Gb/s"},
		{"min-bw", "11000 MB/sec", "92.274688Gb/s"}, {"min-bw", "11000MB/Sec", "92.274688Gb/s"},
		{"min-bw", "11000 MiB/sec", "92.274688Gb/s"}, {"min-bw", "11000 Mb/sec", "11Gb/s"},
		{"min-bw", "92 Gb/sec", "92Gb/s"}, {"min-bw", "48GB/s", "384Gb/s"}, {"min-bw", "1GiB/s", "8.589934592Gb/s"},
		{"min-bw", "1KiB/s", "0.000008192Gb/s"}, {"min-bw", "1kB/s", "0.000008Gb/s"}, {"min-bw", "1.6Tb/s", "1600Gb/s"},
		{"min-bw", "1b/s", "0.000000001Gb/s"}, {"min-bw", "0.9b/s", refused}, {"min-bw", "1Gbit", "1Gb/s"},
		{"min-bw", "100%", "100%"}, {"min-bw", "100.1%", refused}, {"min-bw", "0%", refused},
		{"min-rate", "1Gpps", "1000000000msg/s"}, {"min-rate", "1Gb/s", refused},

		{"duration", "1ms", "1ms"}, {"duration", "999us", refused}, {"duration", "2 hours", "2h0m0s"},
		{"duration", "365d", "8760h0m0s"}, {"duration", "366d", refused},
		{"warm-up", "0", "0s"}, {"warm-up", "60m", "1h0m0s"}, {"warm-up", "3601", refused},
		{"max-p99", "1.500us", "1.5µs"}, {"max-p99", "900ns", "900ns"},

		{"flow-label", "0-65535", "0-65535"}, {"flow-label", "0-65536", refused}, {"flow-label", "1-65535,7,7", refused},
		{"flow-label", "1048575", "1048575"}, {"flow-label", "1048576", refused},
		{"udp-port", "49152", "49152"}, {"udp-port", "49151", refused},
		{"cpus", "9,0-99,100-255,3", "9,0-255,3"}, {"cpus", "001,002", "1,2"},

		// Thousands separators
		{"iterations", "10.000", refused}, {"iterations", "10,000", refused}, {"iterations", "1.000.000", refused},
		{"iterations", "10.0", "10"}, {"iterations", "1000.000", "1000"}, {"iterations", "1.000e3", "1000"},
		{"size", "64.000", refused}, {"size", "1.500K", refused}, {"size", "1.125K", "1152"},
		{"size", "1,024K", refused}, {"size", "1,024:8K", refused}, {"size", "1,0x10", "1,16"},
		{"flow-label", "10,000", refused}, {"senders", "1-1,024", refused}, {"cells", "1,024", refused},
		{"min-bw", "11.000 MB/s", refused}, {"min-bw", "92.270Gb/s", "92.27Gb/s"}, {"min-bw", "90.000%", "90%"},
		{"min-rate", "50.000msg/s", refused}, {"min-rate", "1.500Mpps", "1500000msg/s"},
		{"max-p99", "2.500ns", refused},
	} {
		name := c[0]
		typed := c[1]
		want := c[2]
		option, _ := spec.Lookup(name)
		got := refused
		if s, err := (spec.Spec{}).Parse(name, typed); err == nil {
			got = option.Text(s)
		}
		if got != want {
			t.Errorf("%s %.40q reads as %.40q, want %.40q", name, typed, got, want)
		}
	}
}

func TestByteUnitsAreBinary(t *testing.T) {
	for prefix, want := range map[string]uint64{"k": 3072, "m": 3_145_728, "g": 3_221_225_472, "t": 3_298_534_883_328} {
		for _, suffix := range []string{"", "B", "i", "iB"} {
			if got, err := spec.ParseBytes("3" + prefix + suffix); got != want || err != nil {
				t.Errorf("3%s%s is %d (%v), want %d", prefix, suffix, got, err, want)
			}
		}
	}
}

func TestRatesInMessages(t *testing.T) {
	for _, c := range []struct {
		rate          spec.Rate
		ceiling, want float64
	}{
		{spec.Rate{Value: 10, Unit: spec.Gbps}, 400, 1_250_000},            // 10^10 / 8,000 bits
		{spec.Rate{Value: 25, Unit: spec.PercentOfCeiling}, 80, 2_500_000}, // 20 Gb/s
		{spec.Rate{Value: 25, Unit: spec.PercentOfCeiling}, 0, 0},
		{spec.Rate{Value: 77, Unit: spec.MessagesPerSecond}, 400, 77},
	} {
		if got := c.rate.Messages(1000, c.ceiling); math.Abs(got-c.want) > 1e-6 {
			t.Errorf("%v of %v: got %v, want %v", c.rate, c.ceiling, got, c.want)
		}
	}
}

func TestDefaults(t *testing.T) {
	for test, want := range map[string]uint64{"verb=write measure=bw": 65536, "verb=write measure=lat": 2, "verb=atomic measure=lat": 8} {
		if got := spectest.Of(t, test).Sizes(); !slices.Equal(got, []uint64{want}) {
			t.Errorf("%s: got %v, want %d", test, got, want)
		}
	}
	if none := (spec.Spec{}); spec.Duration.Of(none) != time.Second || spec.WarmUp.Of(none) != 100*time.Millisecond {
		t.Errorf("a point lasts %v after %v", spec.Duration.Of(none), spec.WarmUp.Of(none))
	}
}

func TestSeparatorsAreNamed(t *testing.T) {
	for _, c := range [][2]string{{"iterations", "10.000"}, {"iterations", "10 000"}, {"min-bw", "11,000MB/s"}, {"size", "4,096"}} {
		_, err := (spec.Spec{}).Parse(c[0], c[1])
		if err == nil || !strings.Contains(err.Error(), "thousands separator") {
			t.Errorf("%s %s: got %v", c[0], c[1], err)
		}
	}
}

func TestListsThatMayBeOneNumber(t *testing.T) {
	for want, texts := range map[string][]string{
		"likely":   {"65,536", "65,535", "65,537", "8,192 bytes", "2:65,536", "4K,32,768", "4,194,304", "8,192K"},
		"possible": {"1,500", "100,200", "65,534", "2:9,216"},
		"clear":    {"65536", "65, 536", "64,128", "8,512K", "64,128,256,512", "1,10,100,1000", "64,4096", "1,5M"},
	} {
		for _, text := range texts {
			got := "clear"
			if ambiguity := spec.Size.Ambiguity(text); ambiguity != nil {
				got = map[bool]string{true: "likely", false: "possible"}[ambiguity.Likely]
			}
			if got != want {
				t.Errorf("%s is %s, want %s", text, got, want)
			}
		}
	}
	if spec.FlowLabel.Ambiguity("65,535") == nil || spec.FlowLabel.Ambiguity("100,200") != nil ||
		spec.CPUs.Ambiguity("8,192") != nil {
		t.Error("of the other lists, only flow labels can be such a number")
	}
}

func TestWhatStrideWroteReadsBackAsAList(t *testing.T) {
	var s spec.Spec
	if err := json.Unmarshal(
		[]byte(`{"size": "32,768"}`),
		&s,
	); err != nil ||
		!slices.Equal(s.Sizes(), []uint64{32, 768}) {
		t.Errorf("got %v, %v", s.Sizes(), err)
	}
}

func TestLongRunsAreWrittenAsRanges(t *testing.T) {
	labels := spec.FlowLabel.Of(spectest.Of(t, "flow-label=9,1000-1255"))
	if len(labels) != 257 || labels[0] != 9 || labels[1] != 1000 || labels[256] != 1255 {
		t.Fatalf("got %v", labels)
	}
	if got := spec.FlowLabel.Format(labels); got != "9,1000-1255" {
		t.Errorf("a run of 256 is %.40q", got)
	}
	if got := spec.FlowLabel.Format(labels[:256]); strings.Count(got, ",") != 255 {
		t.Errorf("a run of 255 is %.40q", got)
	}
}
