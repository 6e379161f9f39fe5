package locate

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"stride/internal/flow"
)

var seeds = flag.Uint64("seeds", 3, "how many simulated fabrics each case is tried on")

var usual = Config{Rounds: FewRounds, Limits: Limits{Tolerance: 0.2, DelaySlack: time.Millisecond}}

func search(t testing.TB, fabric Fabric, rails [][]int, config Config) Verdict {
	t.Helper()
	s := NewSearch(fabric, rails, config)
	if err := s.Sweep(t.Context()); err != nil {
		t.Fatal(err)
	}
	verdict, err := s.Retest(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return verdict
}

// expect scans a fabric once for each seed. It allows one wrong answer in twenty, but never an innocent host.
func expect(t *testing.T, s shape, config Config, faults, want string) {
	t.Helper()
	wrong := map[string][]uint64{}
	misses, streams, most := uint64(0), 0, 0
	for seed := range *seeds {
		m := newSimulator(s, seed, faults)
		verdict := search(t, m, m.rails, config)
		streams += m.streams
		most = max(most, m.streams)
		got := brief(verdict, m.name)
		if got != want {
			wrong[got] = append(wrong[got], seed)
			misses++
		}
		for _, fault := range verdict.Faults {
			if fault.BlamesPort() && !slices.ContainsFunc(strings.Fields(want), func(word string) bool {
				return strings.HasSuffix(word, ":"+m.name(fault.Part))
			}) {
				t.Errorf("%q, seed %d: %s is innocent", faults, seed, m.name(fault.Part))
			}
		}
	}
	report := fmt.Sprintf("%q: %d rounds, at most %d; wrong by seed: %v", faults, streams/int(*seeds), most, wrong)
	if misses > *seeds/20 || want == "" && misses > 0 {
		t.Errorf("want %q for %s", want, report)
	} else if testing.Verbose() {
		t.Log(report)
	}
}

var shapes = map[string]shape{
	"4 leaves":             {leaves: 4, perLeaf: 2, spines: 2},
	"dealt":                {leaves: 4, perLeaf: 2, spines: 2, deal: true},
	"1:1":                  {leaves: 4, perLeaf: 2, spines: 2, uplink: 200},
	"slower uplinks":       {leaves: 4, perLeaf: 2, spines: 2, uplink: 100},
	"4:1":                  {leaves: 4, perLeaf: 8, spines: 2, uplink: 200},
	"3 leaves, 3 spines":   {leaves: 3, perLeaf: 3, spines: 3, uplink: 200},
	"4 spines":             {leaves: 4, perLeaf: 2, spines: 4, deal: true},
	"an odd host":          {leaves: 4, perLeaf: 2, spines: 2, hosts: 7},
	"hiccups":              {leaves: 4, perLeaf: 2, spines: 2, hiccups: 0.05},
	"gaps in traces":       {leaves: 4, perLeaf: 2, spines: 2, gaps: 0.2},
	"the NIC picks a port": {leaves: 4, perLeaf: 2, spines: 2, steering: flow.ByQP},
	"two rails":            {rails: 2, leaves: 4, perLeaf: 2, spines: 2},
	"three tiers":          {pods: 3, leaves: 3, perLeaf: 2, spines: 2, cores: 2, uplink: 200},
}

func eachShape(t *testing.T, test func(*testing.T, shape)) {
	t.Helper()
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		t.Run(name, func(t *testing.T) { test(t, shapes[name]) })
	}
}

func TestEachFaultIsNamedOnEachShape(t *testing.T) {
	eachShape(t, func(t *testing.T, s shape) {
		for _, c := range [][2]string{
			{"", ""},
			{"slow:node3:50", "slow:node3"},
			{"slow:node3:70:down", "slow:node3"},
			{"loss:node3:1", "lossy:node3"},
			{"loss:node3:100", "broken:node3"},
			{"delay:node3:2", "delayed:node3"},
			{"slow:leaf2-spine1:50", "slow:leaf2-spine1"},
			{"slow:leaf2-spine1:50:up", "slow:leaf2-spine1"},
			{"loss:leaf2-spine1:1", "lossy:leaf2-spine1"},
			{"loss:leaf2-spine1:100", "broken:leaf2-spine1"},
			{"delay:leaf2-spine1:2", "delayed:leaf2-spine1"},
			{"slow:leaf2-*:50", "slow:leaf2"},
			{"slow:leaf*-spine1:50", "slow:spine1"},
			{"slow:node1:50 slow:leaf2-spine1:50", "slow:leaf2-spine1 slow:node1"},
			{"slow:node2:30 loss:leaf2-spine1:2", "lossy:leaf2-spine1 slow:node2"},
			{"loss:node3:2 slow:leaf2-spine2:50", "lossy:node3 slow:leaf2-spine2"},
		} {
			expect(t, s, usual, c[0], c[1])
		}
	})
}

func TestSilentSwitchesLeaveTheLeafsPaths(t *testing.T) {
	eachShape(t, func(t *testing.T, s shape) {
		s.silent = true
		for _, c := range [][2]string{
			{"", ""},
			{"slow:node3:50", "slow:node3"},
			{"loss:node3:1", "lossy:node3"},
			{"slow:leaf2-spine1:50", "slow:paths(leaf2)"},
			{"loss:leaf2-spine1:1", "lossy:paths(leaf2)"},
			{"loss:leaf2-spine1:100", "broken:paths(leaf2)"},
			{"slow:leaf2-*:50", "slow:paths(leaf2)"},
			{"slow:node1:50 slow:leaf2-spine1:50", "slow:node1 slow:paths(leaf2)"},
		} {
			expect(t, s, usual, c[0], c[1])
		}
	})
}

func TestWhatCannotBeToldApartIsCandidates(t *testing.T) {
	lone := shape{leaves: 5, perLeaf: 1, spines: 2}
	silentLone := shape{leaves: 5, perLeaf: 1, spines: 2, silent: true}
	twoLeaves := shape{leaves: 2, perLeaf: 4, spines: 2}
	oneSpine := shape{leaves: 4, perLeaf: 2, spines: 1}
	flat := shape{leaves: 4, perLeaf: 2, spines: 2, flat: true, uplink: 200}
	infiniBand := shape{leaves: 4, perLeaf: 4, spines: 2, steering: flow.ByLID}
	adaptive := shape{leaves: 4, perLeaf: 2, spines: 2, adaptive: true}
	for name, c := range map[string]struct {
		shape        shape
		faults, want string
	}{
		"a lone host":                  {lone, "slow:node2:50", "slow:node2"},
		"a lone host's uplinks":        {lone, "slow:leaf2-*:50", "slow:leaf2"},
		"a lone host's uplink":         {lone, "slow:leaf2-spine1:50", "slow:leaf2-spine1"},
		"a lone host's loss":           {lone, "loss:leaf2-*:1", "lossy:node2|leaf2"},
		"a lone host, silent":          {silentLone, "slow:node2:50", "slow:node2|paths(leaf2)"},
		"leaves that are only guessed": {shape{leaves: 5, perLeaf: 1, spines: 2, silent: true, pointToPoint: true}, "slow:node2:50", "slow:node2"},
		"its uplinks, silent":          {silentLone, "slow:leaf2-*:50", "slow:paths(leaf2)"},
		"a lone host and one spine":    {shape{leaves: 4, perLeaf: 1, spines: 1}, "slow:node2:50", "slow:node2|leaf2-spine1"},
		"two leaves":                   {twoLeaves, "", ""},
		"two leaves, a host":           {twoLeaves, "slow:node2:50", "slow:node2"},
		"two leaves, an uplink":        {twoLeaves, "slow:leaf2-spine1:50", "slow:leaf1-spine1|leaf2-spine1|spine1"},
		"two leaves, all uplinks":      {twoLeaves, "slow:leaf2-*:30", "slow:leaf1|leaf2"},
		"one spine, an uplink":         {oneSpine, "slow:leaf2-spine1:50", "slow:leaf2-spine1"},
		"one spine, far too slow":      {oneSpine, "slow:leaf*:38", "slow:spine1"},
		"one spine, only slower":       {oneSpine, "slow:leaf*:42", "design or spine1"},
		"a spine, silent":              {shape{leaves: 4, perLeaf: 2, spines: 2, silent: true}, "slow:*-spine1:50", "slow:core"},
		"a spine and a leaf":           {shapes["4 leaves"], "slow:*-spine1:50 slow:leaf2-*:50", "slow:leaf2-spine2|leaf2 slow:spine1"},
		"a dead spine":                 {shapes["4 leaves"], "loss:*-spine1:100", "broken:spine1"},
		"a lossy spine":                {shapes["4 leaves"], "loss:*-spine1:2", "lossy:spine1"},
		"a leaf with all its hosts":    {shapes["4 leaves"], "slow:node[34]:50", "slow:leaf2"},
		"a core's cable":               {shapes["three tiers"], "slow:spine3-core1:50", "slow:spine3-core1"},
		"a core":                       {shapes["three tiers"], "slow:*-core2:50", "slow:core2"},
		"two hosts":                    {shape{leaves: 1, perLeaf: 2}, "slow:node1:50:up", "slow:node1+node2"},
		"two hosts, no path":           {shape{leaves: 1, perLeaf: 2}, "loss:node1:100", "broken:node1+node2"},
		"two hosts on two leaves":      {shape{leaves: 2, perLeaf: 1, spines: 2}, "slow:leaf1-spine1:50", "slow:leaf1-spine1|leaf2-spine1|spine1"},
		"three hosts":                  {shape{leaves: 1, perLeaf: 3}, "loss:node2:1", "lossy:node2"},
		"three of eight hosts":         {shape{leaves: 1, perLeaf: 8}, "slow:node[258]:50", "slow:node2 slow:node5 slow:node8"},
		"loss everywhere":              {shape{leaves: 1, perLeaf: 8}, "loss:node*:1", "lossy:rail0 0"},
		"nothing known":                {flat, "", ""},
		"nothing known, a host":        {flat, "slow:node3:50", "slow:node3"},
		"InfiniBand":                   {infiniBand, "", ""},
		"InfiniBand, a host":           {infiniBand, "slow:node3:50", "slow:node3"},
		"adaptive routing":             {adaptive, "", ""},
		"adaptive routing, a host":     {adaptive, "slow:node3:50", "slow:node3"},
		"adaptive routing, a cable":    {adaptive, "slow:leaf2-spine1:50", "slow:paths(leaf2)"},
		"adaptive routing, its loss":   {adaptive, "loss:leaf2-spine1:2", "lossy:paths(leaf2)"},
	} {
		t.Run(name, func(t *testing.T) { expect(t, c.shape, usual, c.faults, c.want) })
	}
}

// It logs the time and the memory that docs/scan.md gives.
func TestFiveFaultsAmong4096Hosts(t *testing.T) {
	if testing.Short() {
		t.Skip("it simulates thousands of hosts")
	}
	large := shape{pods: 8, leaves: 16, perLeaf: 32, spines: 32, cores: 16, uplink: 200, hiccups: 0.001}
	const faults = "slow:node77:100 loss:node3000:1 loss:leaf9-spine5:100 loss:spine70-core85:1 slow:*-spine200:100"
	const want = "broken:leaf9-spine5 lossy:node3000 lossy:spine70-core85 slow:node77 slow:spine200"
	began := time.Now()
	m := newSimulator(large, 1, faults)
	verdict := search(t, m, m.rails, usual)
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		t.Fatal(err)
	}
	coverage := verdict.Coverage
	t.Logf("%v, %d MB, %d rounds, %d flows, %d of %d cables",
		time.Since(began), usage.Maxrss/1000, m.rounds, coverage.Flows, coverage.Measured, coverage.Cables)
	if got := brief(verdict, m.name); got != want || verdict.Unsettled > 0 || coverage.Cables != 2*4096 {
		t.Errorf("got %q, %d unsettled, %d cables", got, verdict.Unsettled, coverage.Cables)
	}
}
