package locate

import (
	"math"
	"slices"

	"stride/internal/flow"
	"stride/internal/topology"
)

const (
	// missedCable is the chance accepted that traces have not shown one of a switch's uplinks.
	missedCable = 0.001
	// missedPath is the chance accepted that no flow takes a given hidden path in a given direction.
	missedPath = 0.01
	// A leaf is taken to hide as many paths as it has ports or known uplinks, and leastHiddenPaths at least.
	leastHiddenPaths = 4
)

// Coverage says how much of the fabric the flows tried.
type Coverage struct {
	// Flows counts those with a trial.
	Flows int
	// Collisions counts the flows that may have shared a cable in their first trial.
	Collisions int
	// FlowsOver counts the flows over each cable of the Map.
	FlowsOver []int
	// Cables counts those between switches that a known path crosses, and Measured those among them that
	// carried a flow's data both ways.
	Cables, Measured int
	// HiddenLeaves counts the leaves whose paths are hidden. Each carried at least HiddenFlows flows each way,
	// where HiddenWanted would take each of HiddenPaths with a chance of 99%.
	HiddenLeaves, HiddenFlows, HiddenWanted, HiddenPaths int
	// Untested lists the live ports that no flow ran on.
	Untested []int
	// Missed lists the cables and hidden paths that too few flows tried, and the switches that may have more cables.
	Missed []Part
}

// drawsToMeet is how many random draws among so many things leave a given one out with no more than the chance.
func drawsToMeet(things int, chance float64) int {
	return int(math.Ceil(math.Log(chance) / math.Log(1-1/float64(things))))
}

// FlowsToMeetPaths is how many flows must leave a leaf, and enter it, to try the paths that it may have.
func FlowsToMeetPaths(ports, uplinks int) int {
	return drawsToMeet(max(leastHiddenPaths, ports, uplinks), missedPath)
}

// census counts how the known paths fall on the hops, whether their flows have run or not.
type census struct {
	*judgement
	// known counts the flows whose data would cross a hop, and seen adds those whose acknowledgements would.
	known, seen []int
	// tried counts, for hidden paths, the flows that passed or whose fault lies with those paths.
	tried []int
	// across counts the known flows between leaves, at the hop out of one leaf and at that into the other.
	across []int
	// counted holds the known flows between two leaves that are their rail's only ones, each with its lower port
	// first. mirrored counts, at each leaf, those that are known both ways, which a symmetric hash gives one path.
	counted  map[flow.Key]bool
	mirrored map[topology.NodeID]int
	// reach lists, for each rail, the rails that its ports can be tried against.
	reach [][]int
	// mostUplinks holds, by tier, the most that a switch is known to have.
	mostUplinks map[int]int
}

func (j *judgement) takeCensus() *census {
	c := &census{
		judgement:   j,
		known:       make([]int, j.hops),
		seen:        make([]int, j.hops),
		tried:       make([]int, j.hops),
		across:      make([]int, j.hops),
		reach:       make([][]int, len(j.rails)),
		counted:     map[flow.Key]bool{},
		mirrored:    map[topology.NodeID]int{},
		mostUplinks: map[int]int{},
	}
	for id, node := range j.graph.Nodes {
		c.mostUplinks[node.Tier] = max(c.mostUplinks[node.Tier], len(j.linksOf(topology.NodeID(id), true)))
	}
	for _, f := range j.spare {
		c.count(f)
	}
	for _, f := range j.flows {
		if !f.incidental {
			c.count(f.Flow)
		}
		for _, h := range f.path.there {
			if f.sound() && !f.incidental || f.cause != nil && (f.cause.hops[h] || f.cause.Kind == Core) {
				c.tried[h]++
			}
		}
	}
	for _, group := range j.groups() {
		a := group[0].rails[0]
		b := group[0].rails[1]
		failed := slices.ContainsFunc(j.causes, func(c *cause) bool { return c.Part == Part{Rail, a, b} })
		if failed {
			continue
		}
		c.reach[a] = append(c.reach[a], b)
		if a != b {
			c.reach[b] = append(c.reach[b], a)
		}
	}
	return c
}

func (c *census) count(f *Flow) {
	for _, h := range f.path.there {
		c.known[h]++
		c.seen[h]++
	}
	for _, h := range f.path.back {
		c.seen[h]++
	}
	if c.crossesLeaves(f.From, f.To) {
		c.across[c.outOf(c.leafOf[f.From])]++
		c.across[c.into(c.leafOf[f.To])]++
		c.countMirror(f.Key)
	}
}

// countMirror passes over rails of more leaves, where a leaf that shows fewer uplinks than others stands out.
func (c *census) countMirror(key flow.Key) {
	if c.onePath || c.leavesOnRail[c.railOf[key.From]] > 2 {
		return
	}
	either := flow.Key{From: min(key.From, key.To), To: max(key.From, key.To), Variant: key.Variant}
	if c.counted[either] {
		c.mirrored[c.leafOf[key.From]]++
		c.mirrored[c.leafOf[key.To]]++
	}
	c.counted[either] = true
}

// inUse reports whether flows can be sent over a link. Hashing uses both directions of a cable, and
// forwarding tables may use only one.
func (c *census) inUse(h hop) bool { return c.seen[h] > 0 || !c.onePath && c.seen[h.reverse()] > 0 }

// pairsAcross counts the pairs of a live port on a leaf and a port elsewhere that it can be tried against.
func (c *census) pairsAcross(leaf topology.NodeID) (pairs int) {
	here := map[int]int{}
	for _, port := range c.portsOn[leaf] {
		here[c.railOf[port]]++
	}
	for _, port := range c.portsOn[leaf] {
		if !c.alive(port) {
			continue
		}
		for _, rail := range c.reach[c.railOf[port]] {
			pairs += c.hungOnRail[rail] - here[rail]
		}
	}
	return pairs
}

// crossingsLacking is how many more known flows must cross a switch's uplinks to show that it has no further one.
// Acknowledgements do not count, since many hashes send them back the way that some flow's data takes.
func (c *census) crossingsLacking(node topology.NodeID) int {
	uplinks := c.linksOf(node, true)
	crossings := 0
	if c.portsOn[node] != nil {
		crossings = c.across[c.outOf(node)] + c.across[c.into(node)] - c.mirrored[node]
		if crossings >= 2*c.pairsAcross(node) && (c.onePath || c.pairsAcross(node) == 0) {
			return 0
		}
	} else {
		for _, link := range uplinks {
			crossings += c.known[c.over(link)] + c.known[c.over(link.Reverse())]
		}
		if crossings == 0 {
			return 0
		}
	}
	wanted := drawsToMeet(max(1, len(uplinks))+1, missedCable)
	if len(uplinks) < c.mostUplinks[c.tier(node)] {
		wanted *= 2 // others of its tier have more
	}
	return max(0, wanted-crossings)
}

// hiddenPaths is how many a leaf is taken to have.
func (c *census) hiddenPaths(leaf topology.NodeID) int {
	return max(leastHiddenPaths, len(c.portsOn[leaf]), len(c.linksOf(leaf, true)))
}

// flowsToCover is how many flows must try one direction of a leaf's hidden paths. Where most traces are
// whole, only that share of its paths is hidden.
func (c *census) flowsToCover(h hop) int {
	leaf := c.hiddenAt(h)
	wanted := drawsToMeet(c.hiddenPaths(leaf), missedPath)
	if c.onePath || c.pairsAcross(leaf) == 0 {
		wanted = min(wanted, c.pairsAcross(leaf))
	}
	return wanted * min(c.known[h], c.across[h]) / max(1, c.across[h])
}

func (j *judgement) coverage() Coverage {
	c := j.takeCensus()
	coverage := Coverage{Flows: len(j.flows), FlowsOver: make([]int, len(j.graph.Cables))}
	for _, f := range j.flows {
		if first := f.Trials[0]; first.Isolation == Contended && first.Err == nil {
			coverage.Collisions++
		}
	}
	for _, port := range slices.Concat(j.rails...) {
		if j.alive(port) && j.proofs[sending(port)].flows+j.proofs[receiving(port)].flows == 0 {
			coverage.Untested = append(coverage.Untested, port)
		}
	}
	for id := range j.graph.Cables {
		c.coverCable(&coverage, topology.CableID(id))
	}
	for _, leaf := range j.leaves {
		c.coverLeaf(&coverage, leaf)
	}
	for id := range j.graph.Nodes {
		// Forwarding tables may leave cables unused between the ports of a scan.
		if node := topology.NodeID(id); j.isSwitch(node) && !j.onePath && c.crossingsLacking(node) > 0 {
			coverage.Missed = append(coverage.Missed, Part{Kind: Switch, ID: id})
		}
	}
	return coverage
}

func (c *census) coverCable(coverage *Coverage, cable topology.CableID) {
	one := c.over(cable.From(0))
	coverage.FlowsOver[cable] = c.proofs[one].flows + c.proofs[one.reverse()].flows
	if c.seen[one]+c.seen[one.reverse()] == 0 {
		return
	}
	coverage.Cables++
	missed := func(h hop) bool { return c.inUse(h) && c.proofs[h].flows == 0 }
	if missed(one) || missed(one.reverse()) {
		coverage.Missed = append(coverage.Missed, c.partOf(one))
	} else {
		coverage.Measured++
	}
}

func (c *census) coverLeaf(coverage *Coverage, leaf topology.NodeID) {
	out := c.outOf(leaf)
	in := c.into(leaf)
	wanted := max(c.flowsToCover(out), c.flowsToCover(in))
	// More flows through a port that is bad itself would say nothing of its leaf.
	carriesNothingSound := c.proofs[out].sound+c.proofs[in].sound == 0 && c.causes != nil
	if wanted == 0 || carriesNothingSound {
		return
	}
	tried := min(c.tried[out], c.tried[in])
	if coverage.HiddenLeaves == 0 || tried < coverage.HiddenFlows {
		coverage.HiddenFlows = tried
		coverage.HiddenWanted = wanted
		coverage.HiddenPaths = c.hiddenPaths(leaf)
	}
	coverage.HiddenLeaves++
	if c.tried[out] < c.flowsToCover(out) || c.tried[in] < c.flowsToCover(in) {
		coverage.Missed = append(coverage.Missed, c.partOf(out))
	}
}
