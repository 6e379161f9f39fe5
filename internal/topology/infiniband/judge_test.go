package infiniband

import (
	"fmt"
	"strings"
	"testing"

	"stride/internal/topology"
)

func TestDegraded(t *testing.T) {
	// Each word is a cable: its kind, its rate, and after a slash the model of its far end.
	for cables, want := range map[string]string{
		"a4xHDR a4xHDR a4xHDR":          "map[]",
		"a4xHDR a1xHDR":                 "map[1:4X HDR]",
		"a1xHDR a1xHDR a1xHDR a4xHDR":   "map[0:4X HDR 1:4X HDR 2:4X HDR]",
		"a1xXDR a1xXDR":                 "map[]",
		"a1xHDR b4xEDR":                 "map[0:4X EDR]",
		"a4xHDR a4xEDR":                 "map[1:4X HDR]",
		"a4xHDR a2xHDR a4xHDR":          "map[1:4X HDR]",
		"a4xHDR a2xHDR a2xHDR":          "map[]",
		"a4xEDR a2xHDR a4xEDR":          "map[]",
		"a4xHDR a4xHDR b4xEDR":          "map[]",
		"a4xHDR a4xHDR a4xEDR/cb20":     "map[]",
		"a4xFDR a4xFDR10 a4xFDR a4xQDR": "map[1:4X FDR 3:4X FDR]",
		"a4xHDR a4xHDR a4x???":          "map[]",
	} {
		kinds := map[topology.CableID]string{}
		text := "Switch 64 \"S-0000000000000100\"\n"
		others := ""
		for i, word := range strings.Fields(cables) {
			kinds[topology.CableID(i)] = word[:1]
			rate, model, _ := strings.Cut(word[1:], "/")
			text += fmt.Sprintf("[%d] \"S-%016x\"[1] # \"s\" lid 1 %s\n", i+1, i+1, rate)
			others += fmt.Sprintf("devid=0x0%s\nSwitch 1 \"S-%016x\"\n", model, i+1)
		}
		if got := fmt.Sprint(mustLoad(t, text+others).Degraded(kinds)); got != want {
			t.Errorf("%s: got %s, want %s", cables, got, want)
		}
	}
}

func TestErrors(t *testing.T) {
	f := mustLoad(t, sample(t, "ibnetdiscover.txt"))
	// Port 5 of leaf1 leads to a spine, and port 1 to a host.
	uplink, hosts := f.cableNamed("leaf1:5 - spine1:1"), f.cableNamed("leaf1:1 - node1 mlx5_0:1")
	reading := func(name string, value int) *Counters {
		text := ""
		if value > 0 {
			text = fmt.Sprintf(
				" GUID 0x200000 port 5: [%s == %d]\n GUID 0x200000 port 1: [%[1]s == %d (1.0K)]\n",
				name,
				value,
			)
		}
		counters, err := ReadCounters([]byte(text+"## Summary: 12 nodes checked"), nil)
		if err != nil {
			t.Fatal(err)
		}
		return counters
	}
	verdict := func(cable topology.CableID, before, after *Counters) string {
		found, _ := f.Errors(cable, before, after)
		switch {
		case found == nil:
			return "none"
		case found[0].Fault:
			return "fault"
		}
		return "note"
	}
	for _, c := range []struct {
		name          string
		before, after int
		want          string
	}{
		{"SymbolErrorCounter", 0, 9, "note note"},
		{"SymbolErrorCounter", 0, 10, "fault fault"},
		{"SymbolErrorCounter", 99, 99, "none none"},
		{"SymbolErrorCounter", 100, 100, "fault note"},
		{"SymbolErrorCounter", 500, 10, "fault fault"},
		{"SymbolErrorCounter", 500, 0, "none none"},
		{"PortRcvErrors", 50, 59, "note note"},
		{"PortRcvErrors", 50, 60, "fault fault"},
		{"PortRcvErrors", 99, 99, "none none"},
		{"PortRcvErrors", 100, 100, "note note"},
		{"LinkDownedCounter", 9, 9, "none none"},
		{"LinkDownedCounter", 10, 10, "note note"},
		{"LinkDownedCounter", 2, 3, "fault fault"},
		{"LinkErrorRecoveryCounter", 0, 1, "fault fault"},
		{"LocalLinkIntegrityErrors", 0, 1, "fault fault"},
		{"ExcessiveBufferOverrunErrors", 0, 1, "fault fault"},
		{"PortXmitWait", 0, 1 << 30, "none none"},
		{"PortXmitDiscards", 0, 1000, "none none"},
		{"PortRcvRemotePhysicalErrors", 0, 1000, "none none"},
	} {
		before, after := reading(c.name, c.before), reading(c.name, c.after)
		if got := verdict(uplink, before, after) + " " + verdict(hosts, before, after); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
	full := reading("LinkDownedCounter", 255)
	if found, _ := f.Errors(hosts, full, full); len(found) != 1 || !found[0].Full {
		t.Errorf("a saturated counter gave %+v", found)
	}

	// A port that did not answer at first has no known rise.
	const failed = "## Summary: 12 nodes checked\n##  1 PMA query failures\n"
	for warnings, wantKnown := range map[string]bool{
		"ibwarn: [7] print_errors: IB_GSI_PORT_COUNTERS query failed on leaf1, Lid 2 port 255":  false,
		"ibwarn: [7] print_errors: IB_GSI_PORT_COUNTERS query failed on leaf2, Lid 10 port 255": true,
		"": false,
	} {
		before, _ := ReadCounters([]byte(failed), []byte(warnings))
		found, known := f.Errors(hosts, before, reading("PortRcvErrors", 50))
		if known != wantKnown || (found != nil) != wantKnown {
			t.Errorf("%q: got %+v, %v", warnings, found, known)
		}
	}
}

func TestCountersOfTheRealTool(t *testing.T) {
	f := mustLoad(t, sample(t, "ibnetdiscover.txt"))
	counters, err := ReadCounters([]byte(sample(t, "ibqueryerrors.txt")), nil)
	if err != nil {
		t.Fatal(err)
	}
	none := &Counters{}
	for name, want := range map[string]string{
		"leaf1:5 - spine1:1": "SymbolErrorCounter 500", "leaf1:2 - node2 mlx5_0:1": "LinkDownedCounter 3",
	} {
		found, _ := f.Errors(f.cableNamed(name), none, counters)
		if len(found) != 1 || fmt.Sprint(found[0].Name, " ", found[0].Rise) != want {
			t.Errorf("%s: got %+v", name, found)
		}
	}
	if _, err := ReadCounters([]byte("Errors for \"x\"\n"), nil); err == nil {
		t.Error("output without its summary passed for a clean fabric")
	}
}
