package plan

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// layText gives the number of a plan's cases on eight ranks, or its mistake.
func layText(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "plan.yml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	plan, err := readFile(path)
	if err == nil {
		err = plan.Select(nil)
	}
	if err != nil {
		return err.Error()
	}
	cases, err := plan.Lay(twoRails(), []int{0, 2})
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(len(cases), " cases")
}

func TestAPlanIsCountedBeforeItIsExpanded(t *testing.T) {
	tests := func(count int, test string) string { return "tests:\n" + strings.Repeat("- {"+test+"}\n", count) }
	const sixteenSizes = "pattern: incast, size: '1:32K', streams: 1-"
	for text, want := range map[string]string{
		tests(1, "pattern: incast, name: "+strings.Repeat("x", 512)):                        "1 cases",
		tests(1, "pattern: incast, name: "+strings.Repeat("x", 513)):                        "limit of 512 bytes",
		tests(1, "pattern: incast, matrix: {qps: [1, 2]}, name: "+strings.Repeat("x", 510)): "limit of 512 bytes",
		tests(1, "jobs: ["+strings.Repeat("incast,", 8193)+"]"):                             "more jobs than the limit of 8192",
		tests(64, "pattern: incast, on_ranks: 0-16383"):                                     "there is no rank 16383",
		tests(65, "pattern: incast, on_ranks: 0-16383"):                                     "limit of 1048576",
		tests(1, sixteenSizes+"1024"):                                                       "1024 cases",
		tests(5, sixteenSizes+"205"):                                                        "more points than the limit of 16384",
	} {
		if got := layText(t, text); !strings.Contains(got, want) {
			t.Errorf("%.70q: got %s, want %s", text, got, want)
		}
	}
}

func TestWhenAKeysightPlanSendsTraffic(t *testing.T) {
	const (
		tests  = "test_profiles: [{name: p}]\ntests: [p]\n"
		flows  = "hosts: [{name: a, rocev2: [{remoteEndpoint: b}]}, {name: b}]\n"
		silent = "hosts: [{name: a}, {name: b}]\n"
	)
	for text, want := range map[string]string{
		tests + flows: "1 cases",
		tests + flows + "prechecks: {ping_mesh: true}":                         "0 cases",
		tests + flows + "prechecks: {apply_rocev2_traffic: true}":              "1 cases",
		tests + silent + "prechecks: {apply_rocev2_traffic: true}":             "0 cases",
		"test_profiles: [{name: p, skip_flows: [a, b]}]\ntests: [p]\n" + flows: "p has no flows",
	} {
		if got := layText(t, text); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

// 4096 bytes need an Ethernet MTU above 4096 + 78, or over IPv6 4096 + 98.
func TestTheRDMAMTUOfAnEthernetMTU(t *testing.T) {
	for _, c := range []struct {
		address        string
		ethernet, want int
	}{{"192.0.2.1", 4175, 4096}, {"192.0.2.1", 4174, 2048}, {"2001:db8::1", 4195, 4096}, {"2001:db8::1", 4194, 2048}} {
		_, cases, err := layOut(
			t,
			"keysight.yml",
			nil,
			"address: 192.0.2.1\n",
			"address: '"+c.address+"'\n",
			"ethernet_mtu: 1500",
			fmt.Sprint("ethernet_mtu: ", c.ethernet),
		)
		if err != nil || cases[0][0].MTU != c.want {
			t.Errorf("%+v: got %v, %v", c, cases, err)
		}
	}
}
