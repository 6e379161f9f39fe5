package cluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"stride/internal/host"
	"stride/internal/inventory"
	"stride/internal/rdma"
	"stride/internal/route"
)

// clusterOf has a host for each word, and a port for each letter: f is fabric, m management, and x missing.
func clusterOf(words string) *Cluster {
	roles := map[rune]inventory.Role{'f': inventory.Fabric, 'm': inventory.Management, 'x': inventory.Missing}
	c := new(Cluster)
	for number, word := range strings.Fields(words) {
		n := &Node{Name: fmt.Sprint("h", number)}
		for i, letter := range word {
			name := fmt.Sprint("mlx5_", i)
			n.Offer.Inventory = append(n.Offer.Inventory, inventory.Port{Device: name, Number: 1, Role: roles[letter]})
			if letter != 'x' {
				device := host.Device{Name: name, Ports: []host.Port{{Port: rdma.Port{Number: 1}}}}
				n.Offer.Facts.Devices = append(n.Offer.Facts.Devices, device)
				n.Offer.Candidates = append(n.Offer.Candidates, route.Candidate{Device: name, Port: 1})
			}
		}
		n.findRanks()
		c.Nodes = append(c.Nodes, n)
		c.Ranks = append(c.Ranks, n.Ranks...)
	}
	return c
}

func TestWhoHasAGap(t *testing.T) {
	for _, c := range []struct {
		hosts, rails string
		// blamed has the host of each gap.
		blamed []string
	}{
		{"mff mff", "[[0 2] [1 3]]", nil},
		{"xf ff ff", "[[1 3] [0 2 4]]", []string{"h0"}},
		{"xf xf ff", "[[2] [0 1 3]]", []string{"h0", "h1"}},
		{"xf xf", "[[0 1]]", []string{""}},
		{"fx", "[[0]]", []string{"h0"}},
		{"fx fx f", "[[0 1 2]]", []string{""}},
		{"fx fx f f", "[[0 1 2 3]]", []string{"h0", "h1"}},
		{"ffx ffx f", "[[0 2 4] [1 3]]", []string{"", "h2"}},
	} {
		hosts := clusterOf(c.hosts)
		var blamed []string
		for _, gap := range append(hosts.Gaps(), hosts.Shortfalls()...) {
			blamed = append(blamed, gap.Host)
		}
		if rails := fmt.Sprint(hosts.Rails()); rails != c.rails || !slices.Equal(blamed, c.blamed) {
			t.Errorf("%s: got the rails %s and gaps on %q", c.hosts, rails, blamed)
		}
	}
}
