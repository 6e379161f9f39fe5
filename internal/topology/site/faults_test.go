package site

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stride/internal/result"
	"stride/internal/topology/cabling"
)

// saved is a site whose file has h1 to h3 on a leaf each, and two spines. Spine 1 carries all data but h3's.
// The scan has the first hosts. narrow names the 1X cables by their ports on the leaves.
func saved(t *testing.T, hosts int, narrow ...string) *Site {
	t.Helper()
	s := &Site{}
	text := ""
	lanes := func(leaf, port int) int {
		if slices.Contains(narrow, fmt.Sprintf("leaf%d:%d", leaf, port)) {
			return 1
		}
		return 4
	}
	for n := 1; n <= 3; n++ {
		text += fmt.Sprintf("CA %d 1 0x%[1]d %[2]dx HDR - SW 0 1 0x1%[1]d ( 'h%[1]d' - 'leaf%[1]d' )\n", n, lanes(n, 1))
		for spine := 1; spine <= 2; spine++ {
			text += fmt.Sprintf("SW 0 %d 0x1%d %dx HDR - SW 0 %[2]d 0x2%[4]d ( 'leaf%[2]d' - 'spine%[4]d' )\n",
				spine+1, n, lanes(n, spine+1), spine)
		}
		text += fmt.Sprintf("Unicast lids guid 0x1%d\n0x1 2\n0x2 2\n0x3 3\n0x%[1]d 1\n", n)
		s.ports = append(s.ports, cabling.Port{
			Hosts: []string{fmt.Sprint("h", n)}, Name: "ib", Device: "ib", InfiniBand: true,
			GUID: uint64(n), LID: uint16(n), Lanes: lanes(n, 1), Speed: "HDR",
		})
	}
	text = strings.ReplaceAll(text, "lids guid", "lids [0-3] guid")
	text += "Unicast lids [0-3] guid 0x21\n0x1 1\n0x2 2\n0x3 3\nUnicast lids [0-3] guid 0x22\n0x1 1\n0x2 2\n0x3 3\n"
	path := filepath.Join(t.TempDir(), "fabric")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	files, err := cabling.Read(path)
	if err != nil {
		t.Fatal(err)
	}
	s.ports = s.ports[:hosts]
	if s.Layout, err = files.Lay(s.ports); err != nil {
		t.Fatal(err)
	}
	return s
}

// conclude gives each fault's name, its count of evidence and its replay, and then the findings' IDs.
func conclude(t *testing.T, s *Site, traffic ...result.Fault) string {
	faults, findings := s.Conclude(
		t.Context(),
		traffic,
		func(from, to int) string { return fmt.Sprint(from+1, ">", to+1) },
	)
	var lines []string
	for _, fault := range faults {
		lines = append(
			lines,
			strings.TrimSpace(fmt.Sprint(fault.Completed().Blames.Name, " ", len(fault.Evidence), " ", fault.Replay)),
		)
	}
	for _, finding := range findings {
		lines = append(lines, finding.ID)
	}
	return strings.Join(lines, "; ")
}

func TestOneCauseIsOneFault(t *testing.T) {
	const cable = "leaf1:3 - spine2:1"
	slow := func(scope result.Scope, name string, candidates ...string) result.Fault {
		fault := result.Fault{Scope: scope, Kind: result.Slow, Blames: &result.Component{Name: name}, Replay: "own"}
		for _, candidate := range candidates {
			fault.Candidates = append(fault.Candidates, result.Component{Name: candidate})
		}
		return fault
	}
	pair := func(peer string) result.Fault {
		return result.Fault{Kind: result.Slow, Host: "h1", Device: "ib", Peer: peer, PeerDevice: "ib"}
	}
	doctor := func(check string) result.Fault {
		return result.Fault{
			Kind:    result.Misconfigured,
			Host:    "h2",
			Device:  "ib",
			Message: "fails doctor's " + check + " check",
		}
	}
	for _, c := range []struct {
		narrow  string
		traffic result.Fault
		want    string
	}{
		{"", slow(result.LinkScope, cable), cable + " 0 own"},
		{"leaf1:3", slow(result.LinkScope, cable), cable + " 1 own"},
		{"leaf1:3", slow(result.LinkScope, "the paths out of leaf1", "leaf1:2 - spine1:1", cable), cable + " 1 own"},
		{"leaf1:3", slow(result.LinkScope, "another"), "another 0 own; " + cable + " 0 1>3"},
		{"leaf1:3", pair("h3"), cable + " 1 1>3"},
		{"leaf1:3", pair("h2"), "h1/ib - h2/ib 0; " + cable + " 0 1>3"},
		{"leaf1:3", slow(result.SwitchScope, "leaf1"), "leaf1 0 own; " + cable + " 0 1>3"},
		{"leaf1:2 leaf1:3", slow(result.SwitchScope, "leaf1"), "leaf1 2 own"},
		{"leaf2:1", result.Fault{Kind: result.Slow, Host: "h2", Device: "ib"}, "h2/ib 1 2>1"},
		{"leaf2:1", doctor("link-speed"), "h2/ib 1 2>1"},
		{"leaf2:1", doctor("pcie"), "h2/ib 0; h2/ib 0 2>1"},
	} {
		if got := conclude(t, saved(t, 3, strings.Fields(c.narrow)...), c.traffic); got != c.want {
			t.Errorf("with %s at 1X and %+v: got %s, want %s", c.narrow, c.traffic, got, c.want)
		}
	}
}

func TestOldCountsPickNoCandidate(t *testing.T) {
	s := saved(t, 3)
	cable := badCable{id: 3, port: noPort, kind: result.Lossy, signs: []string{"had errors"}, isOld: true}
	vague := result.Fault{
		Scope: result.LinkScope, Kind: result.Slow, Blames: &result.Component{Name: "the paths out of leaf1"},
		Candidates: []result.Component{{Name: s.CableName(cable.id)}},
	}
	joined := s.join([]result.Fault{vague}, []badCable{cable}, func(int, int) string { return "" })
	if len(joined) != 2 {
		t.Errorf("got %+v", joined)
	}
}

func TestAScanAnswersOnlyForItsOwnCables(t *testing.T) {
	if got := conclude(t, saved(t, 2, "leaf3:1", "leaf3:2")); got != "cable-outside-scan" {
		t.Errorf("got %s", got)
	}
}

func TestAnOldFileBlamesNoHost(t *testing.T) {
	s := saved(t, 3, "leaf2:1")
	s.ports[1].Lanes = 4
	if got := conclude(t, s); got != "topology-differs" {
		t.Errorf("got %s", got)
	}
}
