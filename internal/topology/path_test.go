package topology

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// cabled builds a graph from cables such as "a-leaf1". A name of one letter is a host.
func cabled(cables string) (*Graph, map[string]NodeID) {
	g := &Graph{}
	ids := map[string]NodeID{}
	for cable := range strings.FieldsSeq(cables) {
		names := strings.Split(cable, "-")
		for _, name := range names {
			if _, known := ids[name]; known {
				continue
			}
			node := Node{Name: name}
			if len(name) == 1 {
				node.Host = name
			}
			ids[name] = g.AddNode(node)
		}
		g.Join(ids[names[0]], ids[names[1]])
	}
	g.SetTiers()
	return g, ids
}

func linkNames(g *Graph, links []Link) (names []string) {
	for _, link := range links {
		names = append(names, g.Nodes[g.From(link).Node].Name+">"+g.Nodes[g.To(link).Node].Name)
	}
	return names
}

func TestTheCablingGivesWhatEveryShortestWayHas(t *testing.T) {
	const twoSpines = "a-l1 b-l1 c-l2 l1-s1 l1-s2 l2-s1 l2-s2"
	for _, test := range []struct{ cables, from, to, want string }{
		{twoSpines, "a", "b", "[a>l1 l1>b]"},
		{twoSpines, "a", "c", "[a>l1 l2>c] [l1>s1 l1>s2] [s1>l2 s2>l2]"},
		{"a-l1 c-l2 l1-s1 l2-s1 l1-s2", "a", "c", "[a>l1 l1>s1 s1>l2 l2>c]"},
		{"a-l1 c-l2 l1-s1 l1-s1 s1-s2 l2-s2", "a", "c", "[a>l1 s1>s2 s2>l2 l2>c] [l1>s1 l1>s1]"},
		{"a-l1 c-l2 b-l1 b-l2", "a", "c", "[a>l1 l2>c]"}, // a host forwards nothing
		{"a-b", "a", "b", "[a>b]"},
	} {
		g, ids := cabled(test.cables)
		route := g.Route(ids[test.from], ids[test.to])
		got := fmt.Sprint(linkNames(g, route.Links))
		for _, gap := range route.Gaps {
			for _, step := range g.Candidates(gap) {
				got += fmt.Sprint(" ", linkNames(g, step))
			}
		}
		if got != test.want {
			t.Errorf("%s to %s over %s: got %s, want %s", test.from, test.to, test.cables, got, test.want)
		}
	}
}

func TestATierIsTheDistanceFromTheNearestHost(t *testing.T) {
	g, ids := cabled("a-l1 s1-l1 s1-top top-s2 s2-l2 l2-b")
	var tiers []int
	for _, node := range g.Nodes {
		tiers = append(tiers, node.Tier)
	}
	if want := []int{0, 1, 2, 3, 2, 1, 0}; !slices.Equal(tiers, want) {
		t.Errorf("got %v, want %v", tiers, want)
	}
	if name := g.CableName(g.Leaving(ids["s1"])[0].Cable()); name != "l1 - s1" {
		t.Errorf("the cable is called %q", name)
	}
}
