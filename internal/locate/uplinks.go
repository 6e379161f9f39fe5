package locate

import (
	"slices"

	"stride/internal/flow"
	"stride/internal/topology"
)

// Where flows between leaves are slower than those within one, the uplinks may be slower by design, or the
// flows so far may all have met the same slow leaf. Flows between other leaves tell.
const (
	// leavesToMeet is how many other leaves each one then has a flow with at full speed.
	leavesToMeet = 3
	// keysToFollowUp is how many more flows run between two leaves that did better than the rest.
	keysToFollowUp = 6
)

// slowBetweenLeaves reports whether a rail's farthest class falls short of its nearest.
func (j *judgement) slowBetweenLeaves(group []*class) bool {
	nearest := group[0]
	farthest := group[len(group)-1]
	return farthest.typicalGbps > 0 && farthest.typicalGbps < nearest.typicalGbps*(1-j.Tolerance)
}

// keysForSlowUplinks makes the keys that could show a rail's uplinks to be faster than they seem.
func (s *Search) keysForSlowUplinks(j *judgement) (keys []flow.Key) {
	for _, group := range j.groups() {
		farthest := group[len(group)-1]
		if j.slowBetweenLeaves(group) {
			keys = append(keys, s.keysForUntriedLeafPairs(j, farthest)...)
		}
		// With one host on each leaf, there is no flow within a leaf to fall short of.
		if j.slowBetweenLeaves(group) || group[0].distance > 0 {
			keys = append(keys, s.keysLikeTheFastest(j, farthest)...)
		}
	}
	return keys
}

// keysForUntriedLeafPairs pairs the leaves that have met too few others at full speed.
func (s *Search) keysForUntriedLeafPairs(j *judgement, c *class) (keys []flow.Key) {
	met := map[topology.NodeID]int{}
	for pair := range c.unpaced {
		met[pair[0]]++
		met[pair[1]]++
	}
	for pair := range s.leafPairsTried {
		if !c.unpaced[pair] {
			met[pair[0]]++
			met[pair[1]]++
		}
	}
	senders := j.soundPortOfEachLeaf(c.rails[0])
	receivers := j.soundPortOfEachLeaf(c.rails[1])
	for i, from := range senders {
		for k := range receivers {
			key := flow.Key{From: from, To: receivers[(i+k)%len(receivers)]}
			pair := j.leavesOf(key)
			if met[j.leafOf[from]] >= leavesToMeet {
				break
			}
			if c.unpaced[pair] || s.leafPairsTried[pair] || j.classIDOf(key) != c.classID {
				continue
			}
			s.leafPairsTried[pair] = true
			met[pair[0]]++
			met[pair[1]]++
			keys = append(keys, s.newKey(key.From, key.To))
		}
	}
	return keys
}

// soundPortOfEachLeaf picks a rail's ports, one to a leaf, among those that have passed both ways.
func (j *judgement) soundPortOfEachLeaf(rail int) (ports []int) {
	fits := func(port int) bool {
		passed := j.proofs[sending(port)].sound > 0 && j.proofs[receiving(port)].sound > 0
		return passed && j.railOf[port] == rail && j.alive(port)
	}
	for _, leaf := range j.leaves {
		if i := slices.IndexFunc(j.portsOn[leaf], fits); i >= 0 {
			ports = append(ports, j.portsOn[leaf][i])
		}
	}
	return ports
}

// keysLikeTheFastest follows up, once, on a flow that beat its class. A few such flows alone count as a fluke.
func (s *Search) keysLikeTheFastest(j *judgement, c *class) (keys []flow.Key) {
	i := slices.IndexFunc(c.flows, func(f *assessed) bool {
		return c.typicalGbps > 0 && f.gbps >= clearlyFaster*c.typicalGbps && j.bothAlive(f.Key)
	})
	if i < 0 || s.followedUp[c.classID] {
		return nil
	}
	s.followedUp[c.classID] = true
	fastest := c.flows[i]
	for range keysToFollowUp / 2 {
		keys = append(keys, s.newKey(fastest.From, fastest.To), s.newKey(fastest.To, fastest.From))
	}
	return keys
}
