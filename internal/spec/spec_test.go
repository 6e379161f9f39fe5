package spec_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

func TestSpellingsReadAsOneValue(t *testing.T) {
	for _, c := range []struct {
		option, want string
		spellings    []string
	}{
		{"size", "64K", []string{"65536", "64k", "64 KiB", "64KB", "0x10000", "65_536", "65536.0", " 64K "}},
		{"size", "1000000", []string{"1e6", "1E6"}},
		{"size", "1536K", []string{"1.5M"}},
		{"size", "3,6,12,1K", []string{"3:20,1024", "3, 6, 12, 1k"}},
		{"size", "2G", []string{"2147483648"}},
		{"Tx_Depth", "10", []string{"010", "+10", "1e1"}},
		{"duration", "1m30s", []string{"90", "1.5 min", "90S", "90 seconds"}},
		{"duration", "48h0m0s", []string{"2d"}},
		{"duration", "forever", []string{"Forever"}},
		{"rate", "8Gb/s", []string{"1GB/s", "8 Gbps", "8000Mb/s", "8gbit/s", "1000 MB/s"}},
		{"rate", "0.008388608Gb/s", []string{"1MiB/s"}},
		{"rate", "2500000msg/s", []string{"2.5Mmsg/s", "2.5Mpps", "2500kIOPS", "2.5e6 msg/s"}},
		{"min-bw", "90%", []string{"90 %"}},
		{"max-p99", "5µs", []string{"5us", "5 µs", "5000ns", "0.005ms"}},
		{"connection", "UD", []string{"ud"}},
		{"atomic-op", "compare-swap", []string{"COMPARE_SWAP"}},
		{"verify", "true", []string{"on", "Yes"}},
		{"mtu", "4096", []string{"4K"}},
		{"pkey", "0x8001", []string{"32769"}},
		{"cpus", "2,4,5,6", []string{"2,4-6"}},
		{"device", "mlx5_0,mlx5_1:2", []string{"mlx5_0, mlx5_1:2"}},
	} {
		option, err := spec.Lookup(c.option)
		if err != nil {
			t.Fatal(err)
		}
		for _, text := range append(c.spellings, c.want) {
			if s, err := (spec.Spec{}).Parse(c.option, text); err != nil || option.Text(s) != c.want {
				t.Errorf("%s %q reads as %q (%v), want %q", c.option, text, option.Text(s), err, c.want)
			}
		}
	}
}

func TestWrongValuesNameTheOptionAndWhatIsAllowed(t *testing.T) {
	for option, c := range map[string]struct {
		allowed string
		wrong   []string
	}{
		"size":       {"size", []string{"", "0", "-1", "3G", "8M:2", "1.5", "64X", "NaN", "1e400", "1,000,000", "2:"}},
		"qps":        {"from 1 to 65536", []string{"0", "65537", "2.5", "two", "1e30", "4K"}},
		"mtu":        {"256, 512, 1024, 2048, 4096", []string{"1500", "9000"}},
		"duration":   {"500ms", []string{"0", "-5", "soon", "1e30"}},
		"min-bw":     {"380Gb/s", []string{"380", "101%", "0Gb/s", "5Mmsg/s", "5G"}},
		"max-p99":    {"5us", []string{"5", "0us"}},
		"connection": {"RC, UC, UD, SRD, XRC, DC", []string{"RawEth", "tcp"}},
		"udp-port":   {"49152", []string{"4791", "50001-50000"}},
	} {
		for _, text := range c.wrong {
			_, err := spec.Spec{}.Parse(option, text)
			if err == nil || !strings.HasPrefix(err.Error(), "--"+option+": ") ||
				!strings.Contains(err.Error(), c.allowed) {
				t.Errorf("%s %q: got %v, want a message with %q", option, text, err, c.allowed)
			}
		}
	}
}

func TestValidateRefusesContradictions(t *testing.T) {
	for options, want := range map[string]string{
		"verb=write measure=bw":                           "",
		"verb=write measure=lat bidirectional=off":        "",
		"verb=send measure=bw connection=UD multicast=on": "",
		"measure=bw": "needs a verb",
		"verb=write measure=bw iterations=5 duration=5":          "--iterations: cannot be combined with --duration",
		"verb=write measure=lat bidirectional=on":                "--bidirectional: applies only to bw tests",
		"verb=read measure=bw connection=UC":                     "UC carries only send, write",
		"verb=send measure=bw multicast=on":                      "applies only to --connection UD",
		"verb=atomic measure=bw size=64":                         "always 8 bytes",
		"verb=read measure=lat lat-kind=half-round-trip":         "whole round trip",
		"verb=write measure=bw tx-depth=8 post-list=16":          "use 1 to 8",
		"verb=write measure=bw threads=4 qps=2":                  "at least as many QPs",
		"verb=write measure=bw duration=forever size=2:8":        "one size",
		"verb=send measure=bw window=64 iterations=100":          "divide --iterations",
		"verb=write measure=lat load-tclass=4":                   "applies only to --under-load",
		"verb=write measure=bw paths=4 udp-port=50000":           "cannot be combined",
		"verb=write measure=bw window=64 tx-depth=64 cq-mod=64 ": "",
	} {
		if err := spectest.Of(t, options).
			Validate(); (err == nil) != (want == "") ||
			err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", options, err, want)
		}
	}
}

func TestJSONKeepsASpecAndRefusesWhatItDoesNotKnow(t *testing.T) {
	s := spectest.Of(
		t,
		"verb=write measure=bw size=2:8 iterations=70368744177664 verify=on rate=0.1Gb/s pkey=0x8001 device=a:2 data-addr=::1",
	)
	const want = `{"data_addr":"::1","device":"a:2","iterations":70368744177664,"measure":"bw","pkey":32769,"rate":"0.1Gb/s","size":"2,4,8","verb":"write","verify":true}`
	encoded, err := json.Marshal(s)
	if err != nil || string(encoded) != want {
		t.Fatalf("got %s (%v)", encoded, err)
	}
	var decoded spec.Spec
	if err := json.Unmarshal(encoded, &decoded); err != nil || !reflect.DeepEqual(decoded, s) {
		t.Errorf("read back %v (%v)", decoded.Args(), err)
	}
	if err := json.Unmarshal(
		[]byte(`{"tx_dpeth":4}`),
		&decoded,
	); err == nil ||
		!strings.Contains(err.Error(), `"tx_dpeth"; the nearest is "tx-depth"`) {
		t.Errorf("got %v", err)
	}
}

func TestMergeDisplacesRivals(t *testing.T) {
	merged := spectest.Of(t, "verb=write measure=bw iterations=5 qps=2 size=1K").
		Merge(spectest.Of(t, "duration=2 qps=4 huge-pages=off"))
	got := strings.Join(merged.Args(), " ")
	want := "write bw --size 1K --duration 2s --qps 4 --huge-pages=false"
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDisagreementsConcernOnlyWhatTheServerSet(t *testing.T) {
	client := spectest.Of(t, "verb=write measure=bw qps=2 iterations=9 device=a")
	found := spec.Disagreements(client, spectest.Of(t, "verb=write measure=bw size=64K qps=2 device=b"))
	if found != nil {
		t.Errorf("got %q", found)
	}
	got := spec.Disagreements(client, spectest.Of(t, "verb=read measure=bw qps=4 tx-depth=128 verify=on"))
	want := []string{
		"the verb is write on the client and read on the server",
		"--verify is not given on the client and true on the server",
		"--qps is 2 on the client and 4 on the server",
		"--tx-depth is not given on the client and 128 on the server",
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestASpecWithMoreNamesThanOptionsIsRefused(t *testing.T) {
	fields := map[string]string{}
	for padding := range 1000 {
		fields[strings.Repeat(" ", padding)+"flow_label"] = "0-65535"
	}
	data, _ := json.Marshal(fields)
	if err := json.Unmarshal(data, new(spec.Spec)); err == nil || !strings.Contains(err.Error(), "1000 options") {
		t.Errorf("got %v", err)
	}
}
