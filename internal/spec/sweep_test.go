package spec_test

import (
	"strings"
	"testing"

	"stride/internal/spec"
)

func TestSweepValues(t *testing.T) {
	for _, c := range []struct{ option, text, want string }{
		{"qps", "1,2,4", "1,2,4"},
		{"qps", " 4 , 1 ", "4,1"},
		{"qps", "3:48", "3,6,12,24,48"},
		{"qps", "1:7", "1,2,4"},
		{"qps", "1-3,8:16", "1,2,3,8,16"},
		{"qps", "2:3", "2"},
		{"inline", "0:4", "0,1,2,4"},
		{"mtu", "256:4K", "256,512,1024,2048,4096"},
		{"rate", "10%,50%,90%", "10%,50%,90%"},
		{"rate", "500Mb/s:2Gb/s", "0.5Gb/s,1Gb/s,2Gb/s"},
		{"duration", "250ms:1", "250ms,500ms,1s"},
		{"message-size", "512K:2M", "512K,1M,2M"},
		{"pkey", "0x8001,0x8002", "0x8001,0x8002"},
	} {
		s, err := spec.Spec{}.ParseSweep(c.option, c.text)
		option, _ := spec.Lookup(c.option)
		if err != nil || option.Text(s) != c.want {
			t.Errorf("--%s %s gives %s, %v; want %s", c.option, c.text, option.Text(s), err, c.want)
		}
		if swept := len(s.Sweeps()) == 1; swept != strings.Contains(c.want, ",") {
			t.Errorf("--%s %s: swept is %t", c.option, c.text, swept)
		}
	}
}

func TestSweepMistakes(t *testing.T) {
	for _, c := range []struct{ option, text, want string }{
		{"qps", "4:1", "rising range"},
		{"qps", "1,,2", "whole number"},
		{"qps", "0:4", "from 1 to"},
		{"qps", "1,024", "thousands separator"},
		{"qps", "1:4,4", "listed twice"},
		{"iterations", "1-70000000000", "limit of 2048"},
		{"mtu", "1024,3000", "one of 256"},
		{"rate", "10%:1Gb/s", "one unit"},
		{"duration", "1:forever", "a time from"},
		{"warm-up", "0:1s", "start above 0"},
		{"repeat", "1,2", "whole number"},
		{"min-bw", "10%,20%", "a rate"},
	} {
		if _, err := (spec.Spec{}).ParseSweep(c.option, c.text); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("--%s %s: %v; want %q", c.option, c.text, err, c.want)
		}
	}
}

// A peer's message and a stored result go through Parse, and must never hold a sweep.
func TestParseTakesOneValue(t *testing.T) {
	if _, err := (spec.Spec{}).Parse("qps", "1,2"); err == nil {
		t.Error("a list passed for one value")
	}
}

func TestChoicesAndNames(t *testing.T) {
	s, _ := spec.Spec{}.ParseSweep("qps", "1,16")
	s, _ = s.ParseSweep("rate", "10%,50%")
	choices, err := s.Choices(4)
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, choice := range choices {
		name, swept := spec.Swept{}.Choose("a qps=1 test", choice)
		names = append(names, name)
		if got := swept.SweepName(name + ", n1 to n2"); got != "a qps=1 test, n1 to n2" {
			t.Errorf("%q is of the sweep %q", name, got)
		}
	}
	const want = "rate=10% qps=1;rate=10% qps=16;rate=50% qps=1;rate=50% qps=16"
	if got := strings.ReplaceAll(strings.Join(names, ";"), "a qps=1 test ", ""); got != want {
		t.Errorf("got %s", got)
	}
	if _, err := s.Choices(3); err == nil {
		t.Error("four combinations passed a limit of three")
	}
}

func TestSweptNumbers(t *testing.T) {
	swept := spec.Swept{
		"qps":          4.0,
		"rate":         "50%",
		"compute":      "216µs",
		"message_size": "64K",
		"later":        7.0,
		"device":       "a",
	}
	for key, want := range map[string]struct {
		number float64
		unit   string
	}{"qps": {4, ""}, "rate": {50, "%"}, "compute": {216e3, "ns"}, "message_size": {65536, "B"}, "later": {7, ""}} {
		if number, unit, ok := swept.Number(key); !ok || number != want.number || unit != want.unit {
			t.Errorf("%s is %v %s, %t", key, number, unit, ok)
		}
	}
	if _, _, ok := swept.Number("device"); ok {
		t.Error("a name is a number")
	}
}
