package locate

import (
	"context"
	"maps"
	"slices"

	"stride/internal/flow"
	"stride/internal/topology"
)

const (
	// maxPeersTried bounds the further flows for one direction of a port.
	maxPeersTried = 4
	// Keys are made for a link until so many known flows would cross it, and for a leaf up to so many for each
	// of its paths. By then a link that is in use would have been met.
	enoughKeysPerLink = 8
	maxKeysPerPath    = 16
	// maxGrowths bounds how often keys are made for paths.
	maxGrowths = 40
	// drawsPerKey is how many pairs of ports are drawn to find a good one.
	drawsPerKey = 24
	// maxKeysPerPort bounds one batch of quick probes, each of which takes a QP at both ends.
	maxKeysPerPort = 12
)

func (s *Search) newKey(from, to int) flow.Key {
	pair := Pair{from, to}
	s.variants[pair]++
	return flow.Key{From: from, To: to, Variant: s.variants[pair] - 1}
}

// keyThrough makes a key that crosses a port's hop.
func (s *Search) keyThrough(outbound bool, port, peer int) flow.Key {
	if outbound {
		return s.newKey(port, peer)
	}
	return s.newKey(peer, port)
}

func (s *Search) hasMet(outbound bool, port, peer int) bool {
	if outbound {
		return s.variants[Pair{port, peer}] > 0
	}
	return s.variants[Pair{peer, port}] > 0
}

// addFlows learns the paths of new keys from a quick probe of each, and returns the flows that got through.
func (s *Search) addFlows(ctx context.Context, keys []flow.Key) (reached []*Flow, _ error) {
	var added []*Flow
	for len(keys) > 0 {
		var batch []flow.Key
		batch, keys = nextBatch(keys)
		samples, err := s.probeNew(ctx, flow.Quick, batch)
		if err != nil {
			return nil, err
		}
		for _, sample := range samples {
			// A user's list of source ports may be shorter than the variants.
			if s.headers[sample.Header] {
				continue
			}
			f := &Flow{Key: sample.Key, Header: sample.Header}
			s.noteKey(f)
			added = append(added, f)
			if sample.Err != nil {
				f.Trials = []Trial{trialOf(sample, Contended)}
			} else {
				reached = append(reached, f)
			}
		}
	}
	s.evidence.Flows = append(s.evidence.Flows, added...)
	return reached, s.trace(ctx, added)
}

func nextBatch(keys []flow.Key) (batch, rest []flow.Key) {
	atPort := map[int]int{}
	for _, key := range keys {
		if max(atPort[key.From], atPort[key.To]) == maxKeysPerPort {
			rest = append(rest, key)
			continue
		}
		atPort[key.From]++
		atPort[key.To]++
		batch = append(batch, key)
	}
	return batch, rest
}

// keysForPorts makes a key for each direction of a port that is neither passed nor singled out.
func (s *Search) keysForPorts(p *plan) (keys []flow.Key) {
	ports := p.surveyPorts()
	served := map[hop]bool{}
	for h := range p.firstLink {
		port := p.port(h)
		if served[h] || s.peersTried[h] == maxPeersTried || !p.alive(port) || !ports.isOpen(h) {
			continue
		}
		peer, found := s.peerFor(p, h)
		if !found {
			continue
		}
		s.peersTried[h]++
		key := s.keyThrough(h.outbound(), port, peer)
		served[sending(key.From)] = true
		served[receiving(key.To)] = true
		keys = append(keys, key)
	}
	return keys
}

// portSurvey is what is known of the ports from flows within their leaves.
type portSurvey struct {
	*plan
	// local counts each hop's flows within its leaf, and nearest holds each rail's class of such flows.
	local   map[hop]int
	nearest map[int]*class
	// singledOut marks the hops that were bad against a sound neighbour, with no uplink in the way.
	singledOut map[hop]bool
}

func (p *plan) surveyPorts() portSurvey {
	survey := portSurvey{plan: p, local: map[hop]int{}, nearest: map[int]*class{}, singledOut: map[hop]bool{}}
	for _, f := range p.flows {
		rail := p.railOf[f.From]
		if p.crossesLeaves(f.From, f.To) || p.blind(f.From, f.To) || rail != p.railOf[f.To] {
			continue
		}
		survey.nearest[rail] = f.class
		from := sending(f.From)
		to := receiving(f.To)
		survey.local[from]++
		survey.local[to]++
		// An end that has passed only over slower uplinks may still be the slow one.
		isCleared := func(h hop) bool { return p.proofs[h].sound > 0 && (f.symptom != Slow || p.clears(h, f)) }
		survey.singledOut[from] = survey.singledOut[from] || f.bad() && isCleared(to)
		survey.singledOut[to] = survey.singledOut[to] || f.bad() && isCleared(from)
	}
	return survey
}

func (s portSurvey) isOpen(h hop) bool {
	port := s.port(h)
	rail := s.railOf[port]
	proof := s.proofs[h]
	switch {
	case !slices.Contains(s.reach[rail], rail) || s.pending[h] > 0:
		return false
	case s.implicated[h]:
		return !s.singledOut[h]
	case proof.sound == 0:
		return true
	case s.leavesOnRail[rail] <= 1 || len(s.neighbours(port)) == 0:
		return false
	}
	// Where uplinks are slower than ports, only a flow within the leaf shows all that a port can do.
	nearest := s.nearest[rail]
	lags := nearest != nil && proof.gbps < nearest.fastGbps*(1-s.Tolerance)
	if s.local[h] > 0 {
		// Its first neighbour may have been the slow one.
		return lags && s.local[h] == 1 && len(s.neighbours(port)) > 1
	}
	return lags || nearest == nil || len(nearest.flows) < leastBaseFlows
}

// neighbours lists the other live ports of a port's rail on its leaf, from the next one on.
func (p *plan) neighbours(port int) []int {
	ports := p.portsOn[p.leafOf[port]]
	if ports == nil {
		return nil
	}
	at := slices.Index(ports, port)
	others := slices.Concat(ports[at+1:], ports[:at])
	isUnusable := func(other int) bool { return p.railOf[other] != p.railOf[port] || !p.alive(other) }
	return slices.DeleteFunc(others, isUnusable)
}

// peerFor picks the peer that says most about a port's hop.
func (s *Search) peerFor(p *plan, h hop) (peer int, found bool) {
	port := p.port(h)
	facing := func(peer int) hop { return sending(peer).turned(!h.outbound()) }
	isNew := func(peer int) bool { return peer != port && p.alive(peer) && !s.hasMet(h.outbound(), port, peer) }
	isNewAndSound := func(peer int) bool { return isNew(peer) && p.proofs[facing(peer)].sound > 0 }
	isNewSuspect := func(peer int) bool { return isNew(peer) && p.implicated[facing(peer)] }
	// Another key to the same peer may take another path.
	isElsewhere := func(peer int) bool {
		return !p.onePath && p.alive(peer) && p.crossesLeaves(port, peer) && p.proofs[facing(peer)].sound > 0
	}

	rail := p.rails[p.railOf[port]]
	at := slices.Index(rail, port)
	following := slices.Concat(rail[at+1:], rail[:at])
	type choice struct {
		among []int
		fits  func(peer int) bool
	}
	var choices []choice
	if p.leavesOnRail[p.railOf[port]] > 1 {
		neighbours := p.neighbours(port)
		s.random.Shuffle(len(following), func(a, b int) { following[a], following[b] = following[b], following[a] })
		choices = []choice{{neighbours, isNewAndSound}, {neighbours, isNew}}
	} else {
		// With no leaves known, the hosts on either side, and the other suspects, are the likeliest to share one.
		// A port that is fast with any of them is not at fault for its uplinks.
		if n := len(following); n > 0 {
			choices = []choice{{[]int{following[0], following[n-1]}, isNew}}
		}
		if s.peersTried[h] < maxPeersTried-1 {
			choices = append(choices, choice{following, isNewSuspect})
		}
	}
	for _, c := range append(choices, choice{following, isNewAndSound}, choice{following, isElsewhere}) {
		if i := slices.IndexFunc(c.among, c.fits); i >= 0 {
			return c.among[i], true
		}
	}
	return 0, false
}

// keysForPaths makes keys across the leaves whose paths the known flows do not cover.
func (s *Search) keysForPaths(p *plan) (keys []flow.Key) {
	if s.growths == maxGrowths {
		return nil
	}
	s.growths++
	wanted := p.keysWanted()
	for {
		batch := s.keysForOneRound(p, wanted)
		if batch == nil {
			return keys
		}
		keys = append(keys, batch...)
	}
}

// keysForOneRound makes a key for each direction of a leaf that wants one. Where it can, they fit in one round
// even if their paths turn out to be hidden.
func (s *Search) keysForOneRound(p *plan, wanted wantedKeys) (keys []flow.Key) {
	busy := map[hop]bool{}
	for _, outbound := range []bool{true, false} {
		for _, leaf := range p.leaves {
			h := p.outOf(leaf).turned(outbound)
			if wanted.count[h] <= 0 || busy[h] {
				continue
			}
			port, peer, found := s.drawPair(p, h, wanted, busy)
			if !found {
				wanted.count[h] = 0
				continue
			}
			key := s.keyThrough(outbound, port, peer)
			keys = append(keys, key)
			busy[sending(port)] = true
			busy[sending(peer)] = true
			for _, end := range []hop{p.outOf(p.leafOf[key.From]), p.into(p.leafOf[key.To])} {
				wanted.count[end]--
				busy[end] = true
			}
		}
	}
	return keys
}

// wantedKeys counts the new keys out of each leaf and into it, by its hidden hop.
type wantedKeys struct {
	count map[hop]int
	// far marks those that are wanted for cables above the leaf's own, which only distant peers lead over.
	far map[hop]bool
}

func (p *plan) keysWanted() wantedKeys {
	wanted := wantedKeys{count: map[hop]int{}, far: map[hop]bool{}}
	want := func(h hop, keys int) { wanted.count[h] = max(wanted.count[h], keys) }
	for h := range p.switchesLackingKeys() {
		node := p.hiddenAt(h)
		for _, leaf := range p.leavesUnder(node) {
			own := p.outOf(leaf).turned(h.outbound())
			// A quarter more each time meets a rare link in few steps.
			want(own, max(2, len(p.linksOf(leaf, true)), p.across[own]/4))
			wanted.far[own] = wanted.far[own] || leaf != node
		}
	}
	for _, leaf := range p.leaves {
		for _, h := range []hop{p.outOf(leaf), p.into(leaf)} {
			want(h, (p.crossingsLacking(leaf)+1)/2)
			if p.across[h] < (doubtFactor+1)*drawsToMeet(p.hiddenPaths(leaf), missedPath) {
				want(h, p.lacking[h])
			}
		}
	}
	return wanted
}

// switchesLackingKeys holds, by their hidden hops, the switches with an open uplink that few known flows
// cross, and those above the leaves that may have further uplinks.
func (p *plan) switchesLackingKeys() map[hop]bool {
	links := 0
	for h := p.firstLink; h < p.firstHidden; h++ {
		links += min(1, p.seen[h])
	}
	hasRoom := func(h hop) bool {
		if node := p.hiddenAt(h); p.portsOn[node] != nil {
			return p.hasSoundPort(h) && p.across[h] < maxKeysPerPath*(1+len(p.linksOf(node, true)))
		}
		return len(p.flows)+len(p.spare) < maxKeysPerPath*links
	}
	useful := p.usefulKeys()
	lacking := map[hop]bool{}
	for h := p.firstLink; h < p.firstHidden; h++ {
		if p.lacking[h] > 0 && useful[h] < enoughKeysPerLink {
			lacking[p.hiddenOver(p.link(h))] = true
		}
	}
	for id := range p.graph.Nodes {
		node := topology.NodeID(id)
		if p.isSwitch(node) && p.portsOn[node] == nil && p.crossingsLacking(node) > 0 {
			lacking[p.outOf(node)] = true
		}
	}
	maps.DeleteFunc(lacking, func(h hop, _ bool) bool { return !hasRoom(h) })
	return lacking
}

// usefulKeys counts the known flows over each hop, less those that an implicated port spoils.
func (p *plan) usefulKeys() []int {
	useful := make([]int, p.hops)
	count := func(f *Flow) {
		for _, h := range f.path.there {
			if p.hasSoundEnds(f) {
				useful[h]++
			}
		}
	}
	for _, f := range p.flows {
		count(f.Flow)
	}
	for _, f := range p.spare {
		count(f)
	}
	return useful
}

// leavesUnder lists the leaves from which a switch is reached by climbing. A leaf is under itself.
func (l *layout) leavesUnder(node topology.NodeID) (leaves []topology.NodeID) {
	nodes := []topology.NodeID{node}
	for i := 0; i < len(nodes); i++ {
		if l.portsOn[nodes[i]] != nil {
			leaves = append(leaves, nodes[i])
			continue
		}
		for _, link := range l.linksOf(nodes[i], false) {
			if _, lower := l.ends(link); !slices.Contains(nodes, lower) {
				nodes = append(nodes, lower)
			}
		}
	}
	return leaves
}

// drawPair picks a port on the leaf of a hidden hop, and a peer on another leaf.
func (s *Search) drawPair(p *plan, h hop, wanted wantedKeys, busy map[hop]bool) (port, peer int, found bool) {
	ports := p.portsOn[p.hiddenAt(h)]
	var best []int
	for range drawsPerKey {
		own := ports[s.random.IntN(len(ports))]
		other, ok := s.drawPeer(p, own, h.outbound())
		if !ok {
			continue
		}
		facing := p.outOf(p.leafOf[other]).turned(!h.outbound())
		ownEnd := sending(own).turned(h.outbound())
		otherEnd := sending(other).turned(!h.outbound())
		// The first preference that differs decides.
		preferences := []int{
			-countTrue(p.implicated[ownEnd], p.implicated[otherEnd], p.implicated[facing], p.troubled[facing]),
			countTrue(wanted.far[h]) * p.distance(own, other),
			-countTrue(busy[sending(own)], busy[sending(other)], busy[facing]),
			countTrue(wanted.count[facing] > 0),
		}
		if best == nil || slices.Compare(preferences, best) > 0 {
			port = own
			peer = other
			best = preferences
		}
	}
	return port, peer, best != nil
}

func countTrue(conditions ...bool) (count int) {
	for _, holds := range conditions {
		if holds {
			count++
		}
	}
	return count
}

// drawPeer finds a live port on another leaf, with which a port can make a new flow.
func (s *Search) drawPeer(p *plan, port int, outbound bool) (peer int, found bool) {
	if !p.alive(port) {
		return 0, false
	}
	reach := p.reach[p.railOf[port]]
	for _, i := range s.random.Perm(len(reach)) {
		rail := p.rails[reach[i]]
		start := s.random.IntN(len(rail))
		for k := range rail {
			peer = rail[(start+k)%len(rail)]
			repeats := p.onePath && s.hasMet(outbound, port, peer)
			if p.crossesLeaves(port, peer) && p.alive(peer) && !repeats {
				return peer, true
			}
		}
	}
	return 0, false
}
