package scan

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"stride/internal/locate"
	"stride/internal/result"
	"stride/internal/topology"
)

func leafAndSpine() *topology.Map {
	topo := &topology.Map{Graph: new(topology.Graph)}
	leaf := topo.AddNode(topology.Node{Name: "leaf2", Tier: 1, Subnet: netip.MustParsePrefix("10.1.2.0/24")})
	spine := topo.AddNode(
		topology.Node{Name: "spine1", Tier: 2, Addresses: []netip.Addr{netip.MustParseAddr("10.2.1.3")}},
	)
	topo.Join(leaf, spine)
	return topo
}

func TestSlowUplinksPassOnlyIfNoSwitchExplainsThem(t *testing.T) {
	s := &scanRun{rec: &result.Recorder{Run: result.New("")}}
	verdict := locate.Verdict{Map: leafAndSpine(), Oversubscribed: []locate.Oversubscription{{BetweenLeaves: true}}}
	s.judgeUplinks(verdict)
	if checks := s.rec.Run.Checks; len(checks) > 0 {
		t.Errorf("with no suspect: %+v", checks)
	}
	verdict.Oversubscribed[0].Suspects = []locate.Part{{Kind: locate.Switch, ID: 1}}
	s.judgeUplinks(verdict)
	checks := s.rec.Run.Checks
	if len(checks) != 1 || checks[0].Verdict != result.Inconclusive || !strings.Contains(checks[0].Message, "spine1") {
		t.Errorf("with one: %+v", checks)
	}
}

func TestADeadCableIsPlacedByItsSwitches(t *testing.T) {
	want := []string{
		"one end is on the switch whose other ports have 10.1.2.0/24",
		"one end is on the switch whose other ports have 10.2.1.3",
	}
	if got := endsOfSilentCable(leafAndSpine(), 0); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
