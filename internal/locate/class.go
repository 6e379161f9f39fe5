package locate

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"stride/internal/flow"
	"stride/internal/topology"
)

const (
	// A class's fast rate is that which one flow in so many beats. A slow spine of two, and a slow leaf
	// beside it, leave only a quarter of the flows between leaves sound, so a median would be a bad flow's.
	flowsPerFastOne = 16
	// A class's rate is trusted once leastBaseFlows have run uncontended, and one in flowsPerBaseOne. One that is
	// slower than its ports takes manyBaseFlows, since the first few may all have met the same slow switch.
	leastBaseFlows  = 8
	manyBaseFlows   = 16
	flowsPerBaseOne = 8
	// clearlyFaster is how far one rate must beat another to show that something else held the other back.
	clearlyFaster = 1.25
	// leastShareOfNearest is the floor of a flow between leaves, as a share of one within a leaf. Fabrics
	// are built with uplinks down to a quarter of a host's speed.
	leastShareOfNearest = 0.2
	// usualTripsToPass is how many times the usual idle round trip still passes.
	usualTripsToPass = 3
)

type classID struct {
	// rails holds the same rail twice, or else two in ascending order.
	rails    [2]int
	distance int
}

// class is the flows that should be alike: those between the same rails, whose leaves are equally far apart.
type class struct {
	classID
	flows []*assessed

	typicalGbps, floorGbps float64
	// wantedGbps is the least rate at which a flow passes.
	wantedGbps float64
	// fastGbps is the typical rate before it is held to what most ports have reached.
	fastGbps float64
	// bestGbps is that of any trial.
	bestGbps float64
	// rated counts the flows that have a rate, and uncontended those among them that have a base rate.
	rated, uncontended int
	// trusted is false while so many flows were contended that their rates may all be too low.
	trusted bool
	// overflows is set where most lone flows resend at full speed, as they do into an uplink slower than their port.
	overflows bool
	// unpaced holds the pairs of leaves between which a flow has run uncontended at full speed.
	unpaced  map[[2]topology.NodeID]bool
	usualRTT time.Duration
}

func (c *class) belowFloor() bool { return c.typicalGbps > 0 && c.typicalGbps < c.floorGbps }

// slowAllOver is true of a class below its floor in which no flow has shown that it can do better.
func (c *class) slowAllOver() bool {
	return c.belowFloor() && c.bestGbps < max(c.floorGbps, clearlyFaster*c.typicalGbps)
}

func (l *layout) classIDOf(key flow.Key) classID {
	a := l.railOf[key.From]
	b := l.railOf[key.To]
	return classID{rails: [2]int{min(a, b), max(a, b)}, distance: l.distance(key.From, key.To)}
}

// leavesOf gives the leaves at a flow's ends, the lower first.
func (l *layout) leavesOf(key flow.Key) [2]topology.NodeID {
	a := l.leafOf[key.From]
	b := l.leafOf[key.To]
	return [2]topology.NodeID{min(a, b), max(a, b)}
}

// classOf is nil where no flow of the key's class has run.
func (j *judgement) classOf(key flow.Key) *class { return j.classByID[j.classIDOf(key)] }

// classify puts each flow in its class, and works out what the class should reach.
func (j *judgement) classify() {
	j.classByID = map[classID]*class{}
	for _, f := range j.flows {
		id := j.classIDOf(f.Key)
		if j.classByID[id] == nil {
			j.classByID[id] = &class{classID: id, unpaced: map[[2]topology.NodeID]bool{}}
		}
		f.class = j.classByID[id]
		f.class.flows = append(f.class.flows, f)
	}
	j.classes = slices.SortedFunc(maps.Values(j.classByID), func(a, b *class) int {
		return cmp.Or(slices.Compare(a.rails[:], b.rails[:]), a.distance-b.distance)
	})
	for _, group := range j.groups() {
		j.calibrate(group)
	}
}

// groups splits the classes by their rails.
func (j *judgement) groups() (groups [][]*class) {
	for i, c := range j.classes {
		if i == 0 || c.rails != j.classes[i-1].rails {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], c)
	}
	return groups
}

// calibrate sets the standards of one rail's classes, which come nearest first.
func (j *judgement) calibrate(group []*class) {
	portGbps := j.usualPortGbps(group)
	for _, c := range group {
		j.measure(c, portGbps)
	}
	// A short path is at least as good as a long one. That holds up a class of a few flows, all of them bad.
	for i := len(group) - 2; i >= 0; i-- {
		near := group[i]
		far := group[i+1]
		near.typicalGbps = max(near.typicalGbps, far.typicalGbps)
		near.bestGbps = max(near.bestGbps, far.bestGbps)
		if far.usualRTT > 0 {
			near.usualRTT = min(near.usualRTT, far.usualRTT)
		}
	}
	floor := j.floorOf(group[0].rails)
	for _, c := range group {
		c.floorGbps = max(floor, leastShareOfNearest*group[0].typicalGbps)
		c.wantedGbps = c.typicalGbps * (1 - j.Tolerance)
		enough := manyBaseFlows
		if group[0].distance == 0 && c.typicalGbps >= group[0].typicalGbps*(1-j.Tolerance) {
			enough = leastBaseFlows
		}
		c.trusted = c.uncontended >= min(c.rated, max(enough, c.rated/flowsPerBaseOne))
		// Where all are below the floor, the rail is at fault for that, and flows are held against each other.
		if !c.slowAllOver() {
			c.wantedGbps = max(c.wantedGbps, c.floorGbps)
		}
	}
}

func (l Limits) floorOf(rails [2]int) float64 {
	if l.Floor == nil {
		return 0
	}
	return min(l.Floor(rails[0]), l.Floor(rails[1]))
}

// baseGbps is a flow's first rate that no known collision lowered, or 0. Later ones are left out, since
// the best of several tries would raise the bar for flows that had one. So are a blind flow's retests:
// where the hosts' CPUs set the rate, a lone flow is faster than any port is in a sweep.
func (j *judgement) baseGbps(f *assessed) float64 {
	blind := j.blind(f.From, f.To)
	for _, trial := range f.Trials {
		counts := trial.Isolation == Together || trial.Isolation > Together && !blind
		if counts && !trial.Gentle && trial.Err == nil {
			return trial.Gbps
		}
	}
	return 0
}

// usualPortGbps is the median of the ports' best rates, each way. No more is asked of a flow, so that a
// few fast hosts do not make the others slow.
func (j *judgement) usualPortGbps(group []*class) float64 {
	best := map[hop]float64{}
	for _, c := range group {
		for _, f := range c.flows {
			f.baseGbps = j.baseGbps(f)
			if f.baseGbps > 0 {
				best[sending(f.From)] = max(best[sending(f.From)], f.baseGbps)
				best[receiving(f.To)] = max(best[receiving(f.To)], f.baseGbps)
			}
		}
	}
	// The uncontended flows may mostly be the retests of one slow port. A contended flow that beat them counts too.
	uncontended := median(slices.Sorted(maps.Values(best)))
	for _, c := range group {
		for _, f := range c.flows {
			first := f.Trials[0]
			if uncontended > 0 && first.Isolation == Contended && first.Err == nil && first.Gbps > uncontended {
				best[sending(f.From)] = max(best[sending(f.From)], first.Gbps)
				best[receiving(f.To)] = max(best[receiving(f.To)], first.Gbps)
			}
		}
	}
	return median(slices.Sorted(maps.Values(best)))
}

// measure takes a class's typical rate and round trip from its flows.
func (j *judgement) measure(c *class, portGbps float64) {
	var uncontended, contended []float64
	var trips []time.Duration
	for _, f := range c.flows {
		c.bestGbps = max(c.bestGbps, f.gbps)
		if f.baseGbps > 0 {
			uncontended = append(uncontended, f.baseGbps)
			c.unpaced[j.leavesOf(f.Key)] = true
		} else if f.gbps > 0 && !j.blind(f.From, f.To) {
			contended = append(contended, f.gbps)
		}
		if f.rtt > 0 {
			trips = append(trips, f.rtt)
		}
	}
	c.uncontended = len(uncontended)
	c.rated = len(uncontended) + len(contended)
	// Paced flows cannot show that a class can do better, so many must have run at full speed first.
	c.overflows = c.uncontended >= manyBaseFlows && overflows(c.flows)

	// A contended flow that was fast all the same shows what the class can do.
	slices.Sort(uncontended)
	middle := median(uncontended)
	contended = slices.DeleteFunc(contended, func(gbps float64) bool { return gbps < middle })
	rates := slices.Concat(uncontended, contended)
	c.typicalGbps = typical(rates, portGbps, j.Tolerance)
	c.fastGbps = typical(rates, 0, j.Tolerance)

	if trips != nil {
		slices.Sort(trips)
		c.usualRTT = trips[len(trips)/flowsPerFastOne]
	}
}

func overflows(flows []*assessed) bool {
	lead := 0
	for _, f := range flows {
		for _, trial := range f.Trials {
			switch {
			case trial.Isolation == Contended || trial.Gentle || trial.Err != nil:
			case isLossy(trial.Loss):
				lead++
			default:
				lead--
			}
		}
	}
	return lead > 0
}

// typical is the median of the rates that are within the tolerance of the fast ones, and at most limit.
func typical(rates []float64, limit, tolerance float64) float64 {
	if len(rates) == 0 {
		return 0
	}
	slices.Sort(rates)
	fast := rates[len(rates)-1-len(rates)/flowsPerFastOne]
	if limit > 0 {
		fast = min(fast, limit)
	}
	first, _ := slices.BinarySearch(rates, fast*(1-tolerance))
	return min(fast, median(rates[first:]))
}

// median takes sorted values. Of an even number it gives the upper one, and of none zero.
func median[T any](sorted []T) (middle T) {
	if len(sorted) == 0 {
		return middle
	}
	return sorted[len(sorted)/2]
}

// longestRTT is the longest idle round trip that passes.
func (j *judgement) longestRTT(c *class) time.Duration {
	return usualTripsToPass*c.usualRTT + j.DelaySlack
}
