package locate

import "testing"

// Each of these hides its fault from the first flows, on some seeds at least.
func TestFaultsThatTheSweepMakesLookUsual(t *testing.T) {
	dealt := shape{leaves: 3, perLeaf: 3, spines: 3, deal: true}
	dealtSlower := shape{leaves: 3, perLeaf: 4, spines: 3, deal: true, uplink: 100, hiccups: 0.02}
	wideSlower := shape{leaves: 6, perLeaf: 4, spines: 3, deal: true, uplink: 100}
	oneSpine := shape{leaves: 6, perLeaf: 4, spines: 1, hiccups: 0.02}
	oneSlowerSpine := shape{leaves: 3, perLeaf: 4, spines: 1, uplink: 100}
	lone := shape{leaves: 6, perLeaf: 1, spines: 4, hiccups: 0.02}
	loneSlower := shape{leaves: 6, perLeaf: 1, spines: 3, uplink: 100}
	crawling := shape{leaves: 4, perLeaf: 2, spines: 4, uplink: 50}
	twoLeaves := shape{leaves: 2, perLeaf: 4, spines: 2}
	twoHosts := shape{leaves: 2, perLeaf: 1, spines: 2, symmetric: true}
	for name, c := range map[string]struct {
		shape        shape
		seeds        uint64
		faults, want string
	}{
		"a leaf that the whole sweep crosses":       {dealt, 5, "slow:leaf2-*:100", "slow:leaf2"},
		"the same with sound uplinks":               {dealtSlower, 10, "", ""},
		"a host faster than the uplinks":            {wideSlower, 3, "slow:node2:140", "slow:node2"},
		"a host with most of the uncontended flows": {oneSpine, 5, "slow:node2:140", "slow:node2"},
		"a host with one neighbour so far":          {oneSlowerSpine, 3, "slow:node2:140", "slow:node2"},
		"a lone host with a noisy sample":           {lone, 10, "slow:node2:140", "slow:node2"},
		"a dead cable among full queues":            {loneSlower, 3, "loss:leaf2-spine1:100", "broken:leaf2-spine1"},
		"loss that short flows may miss":            {crawling, 40, "loss:leaf2-spine1:1", "lossy:leaf2-spine1"},
		"one of two leaves":                         {twoLeaves, 3, "slow:leaf2-*:100", "design or leaf1|leaf2"},
		"the only spine":                            {oneSpine, 3, "slow:*-spine1:100", "design or spine1"},
		"a spine that mirrored flows miss":          {twoHosts, 100, "slow:*-spine1:50", "slow:leaf1-spine1|leaf2-spine1|spine1"},
	} {
		for seed := range c.seeds {
			m := newSimulator(c.shape, seed, c.faults)
			if got := brief(search(t, m, m.rails, usual), m.name); got != c.want {
				t.Errorf("%s, seed %d: got %q, want %q", name, seed, got, c.want)
			}
		}
	}
}
