package locate

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"stride/internal/flow"
	"stride/internal/topology"
)

const (
	// The retests may take so many rounds, one more for each port, and some for each round of the sweep.
	// What is still open then counts as unsettled.
	baseRounds          = 256
	roundsPerSweepRound = 8
	// maxFlows bounds the memory of a full scan. Past it, flows that plainly pass are forgotten, and
	// past twice as many the others count as unsettled.
	maxFlows = 1 << 17
	// keptPace is the share of its pace that a flow must reach. One that falls short has met its path's limit.
	keptPace = 0.85
)

// Config says how to scan.
type Config struct {
	Limits
	// Rounds bounds the sweep within a rail, and between any two rails.
	Rounds    int
	CrossRail bool
}

// Fabric is what a Search probes.
type Fabric interface {
	flow.Prober
	// Paced streams each key at its rate, or with 0 at full speed.
	Paced(ctx context.Context, keys []flow.Key, gbps []float64) ([]flow.Sample, error)
	// Trace learns the paths of the samples, and gives all that is known so far.
	// The map is nil where nothing is known of the switches.
	Trace(ctx context.Context, samples []flow.Sample) (*topology.Map, error)
}

// Search is one scan under way: Sweep, then Retest. It is not safe for concurrent use.
type Search struct {
	fabric   Fabric
	config   Config
	evidence Evidence
	// random picks peers. Its seed is fixed, so that two scans of a fabric try the same flows.
	random *rand.Rand

	// variants counts the keys made for each pair of ports, and headers holds those that the keys had.
	variants map[Pair]int
	headers  map[flow.Header]bool
	// peersTried counts the keys made to try each port's hop.
	peersTried map[hop]int
	// leafPairsTried holds the pairs of leaves, and followedUp the classes, that slow uplinks have had keys made for.
	leafPairsTried map[[2]topology.NodeID]bool
	followedUp     map[classID]bool
	growths        int
	roundsLeft     int
	// forgotten counts the suspects that there was no room for.
	forgotten int
}

// errOutOfRounds ends the retests.
var errOutOfRounds = errors.New("out of rounds")

// NewSearch plans a scan of the ports in rails.
func NewSearch(fabric Fabric, rails [][]int, config Config) *Search {
	return &Search{
		fabric:         fabric,
		config:         config,
		evidence:       Evidence{Rails: rails, Alive: fabric.Alive},
		random:         rand.New(rand.NewPCG(1, 1)),
		variants:       map[Pair]int{},
		headers:        map[flow.Header]bool{},
		peersTried:     map[hop]int{},
		leafPairsTried: map[[2]topology.NodeID]bool{},
		followedUp:     map[classID]bool{},
		roundsLeft:     baseRounds + len(slices.Concat(rails...)),
	}
}

// Sweep runs the scheduled pairs, less those of lost hosts: all of a round one way, and then all back.
func (s *Search) Sweep(ctx context.Context) error {
	var rounds [][]*Flow
	var standard *judgement
	for pairs := range Schedule(s.evidence.Rails, s.config) {
		for _, back := range []bool{false, true} {
			flows, err := s.sweepRound(ctx, pairs, back)
			if err != nil {
				return err
			}
			s.roundsLeft += roundsPerSweepRound
			if standard != nil {
				s.keepSuspects(flows, standard)
				continue
			}
			rounds = append(rounds, flows)
			s.evidence.Flows = append(s.evidence.Flows, flows...)
		}
		if standard == nil && len(s.evidence.Flows) >= maxFlows {
			if err := s.traceSweep(ctx, rounds); err != nil {
				return err
			}
			standard = judge(&s.evidence, s.config.Limits)
		}
	}
	if standard != nil {
		return nil
	}
	return s.traceSweep(ctx, rounds)
}

func (s *Search) sweepRound(ctx context.Context, pairs []Pair, back bool) ([]*Flow, error) {
	var keys []flow.Key
	for _, pair := range pairs {
		key := flow.Key{From: pair.A, To: pair.B}
		if back {
			key = flow.Key{From: pair.B, To: pair.A}
		}
		if s.fabric.Alive(key.From) && s.fabric.Alive(key.To) {
			keys = append(keys, key)
		}
	}
	samples, err := s.probeNew(ctx, flow.Stream, keys)
	var flows []*Flow
	for _, sample := range samples {
		trial := trialOf(sample, Together)
		flows = append(flows, &Flow{Key: sample.Key, Header: sample.Header, Trials: []Trial{trial}, incidental: true})
	}
	return flows, err
}

// probeNew probes keys for the first time. One whose source port is in use gives way to the next variant.
func (s *Search) probeNew(ctx context.Context, kind flow.Kind, keys []flow.Key) (usable []flow.Sample, _ error) {
	const tries = 4
	for try := 1; len(keys) > 0; try++ {
		samples, err := s.fabric.Probe(ctx, kind, keys)
		if err != nil {
			return nil, err
		}
		keys = nil
		for _, sample := range samples {
			if !failedWith(sample, flow.PortTaken) || try == tries {
				usable = append(usable, sample)
				continue
			}
			pair := Pair{sample.From, sample.To}
			s.variants[pair] = max(s.variants[pair], sample.Variant+1)
			keys = append(keys, s.newKey(sample.From, sample.To))
		}
	}
	return usable, nil
}

func failedWith(sample flow.Sample, cause flow.Cause) bool {
	return sample.Err != nil && sample.Err.Cause == cause
}

func trialOf(sample flow.Sample, isolation Isolation) Trial {
	return Trial{
		Isolation: isolation,
		Gentle:    sample.PacedGbps > 0 && sample.Gbps() >= keptPace*sample.PacedGbps,
		Gbps:      sample.Gbps(),
		Loss:      sample.Loss,
		IdleRTT:   sample.IdleRTT,
		Err:       sample.Err,
	}
}

// traceSweep learns the paths of the first rounds, and then which flows of all rounds may have collided.
// Switches answer few probes, so the other flows are traced only if they turn out to be suspect.
func (s *Search) traceSweep(ctx context.Context, rounds [][]*Flow) error {
	for _, f := range s.evidence.Flows {
		s.noteKey(f)
	}
	if len(s.evidence.Flows) > 0 {
		first := s.evidence.Flows[0]
		s.evidence.OnePath = s.fabric.Steering(first.From, first.To) == flow.ByLID
	}
	if err := s.trace(ctx, slices.Concat(rounds[:min(len(rounds), 2*FewRounds)]...)); err != nil {
		return err
	}
	for _, flows := range rounds {
		s.evidence.currentLayout().markContended(flows)
	}
	return nil
}

// noteKey keeps a flow's key and header from being used again.
func (s *Search) noteKey(f *Flow) {
	pair := Pair{f.From, f.To}
	s.variants[pair] = max(s.variants[pair], f.Variant+1)
	if f.Header.Source.Port() != 0 {
		s.headers[f.Header] = true
	}
}

// keepSuspects adds those flows of a late round that do not plainly pass the standard of the early ones.
func (s *Search) keepSuspects(flows []*Flow, standard *judgement) {
	standard.markContended(flows)
	for _, f := range flows {
		switch {
		case standard.plainlyPasses(f):
		case len(s.evidence.Flows) < 2*maxFlows:
			s.evidence.Flows = append(s.evidence.Flows, f)
			s.noteKey(f)
		default:
			s.forgotten++
		}
	}
}

// plainlyPasses holds a flow that the judgement has not seen against its class.
func (j *judgement) plainlyPasses(unseen *Flow) bool {
	f := summarise(unseen)
	f.class = j.classOf(f.Key)
	if f.class == nil {
		return false
	}
	_, certainty := j.assess(f)
	return certainty == absent
}

// trace brings the map up to date with the paths of some flows.
func (s *Search) trace(ctx context.Context, flows []*Flow) error {
	samples := make([]flow.Sample, len(flows))
	for i, f := range flows {
		f.traces++
		f.incidental = false
		f.path = nil
		samples[i] = flow.Sample{Key: f.Key, Header: f.Header}
		if len(f.Trials) > 0 {
			samples[i].Err = f.Trials[len(f.Trials)-1].Err
		}
	}
	topo, err := s.fabric.Trace(ctx, samples)
	if err == nil {
		s.evidence.Map = topo
	}
	return err
}

// Retest probes until nothing is left open. After an error the verdict holds what was confirmed by then.
func (s *Search) Retest(ctx context.Context) (Verdict, error) {
	var err error
	for probed := true; probed && err == nil; {
		probed, err = s.step(ctx)
	}
	if errors.Is(err, errOutOfRounds) {
		err = nil
	}
	verdict := Judge(&s.evidence, s.config.Limits)
	verdict.Unsettled += s.forgotten
	return verdict, err
}

// step judges the evidence, and probes the most pressing of what is open. probed is false if nothing is.
func (s *Search) step(ctx context.Context) (probed bool, err error) {
	j := judge(&s.evidence, s.config.Limits)
	if untraced := j.untracedSuspects(); untraced != nil {
		return true, s.trace(ctx, untraced)
	}
	if fastest := j.fastestBelowFloor(); fastest != nil {
		return true, s.run(ctx, j.roundOf(fastest, 0))
	}
	confirming, err := s.confirm(ctx, j)
	if err != nil {
		return false, err
	}
	p := newPlan(j)
	p.addSuspects(true)
	p.addSpareFlows()
	if fresh := s.keysForPorts(p); fresh != nil {
		flows, err := s.addFlows(ctx, fresh)
		if err != nil {
			return false, err
		}
		return true, s.runAll(ctx, p.packer.rounds, flows)
	}
	if confirming || p.packer.rounds != nil {
		return true, s.runAll(ctx, p.packer.rounds, nil)
	}
	if fresh := s.keysForPaths(p); fresh != nil {
		_, err := s.addFlows(ctx, fresh)
		return true, err
	}
	// These come last, since the flows above usually settle them.
	p.addSuspects(false)
	if p.packer.rounds != nil {
		return true, s.runAll(ctx, p.packer.rounds, nil)
	}
	if fresh := s.keysForSlowUplinks(j); fresh != nil {
		flows, err := s.addFlows(ctx, fresh)
		if err != nil {
			return false, err
		}
		return true, s.runAll(ctx, nil, flows)
	}
	if outliers := j.untestedOutliers(); outliers != nil {
		return true, s.runAll(ctx, nil, outliers)
	}
	return s.burst(ctx, j)
}

// runAll runs the planned rounds, and then the further flows in as few as they fit.
func (s *Search) runAll(ctx context.Context, rounds []*round, further []*Flow) error {
	packed := packer{layout: s.evidence.currentLayout()}
	for _, f := range further {
		packed.add(f, 0)
	}
	for _, r := range slices.Concat(rounds, packed.rounds) {
		if err := s.run(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// run gives each flow of a round one more trial.
func (s *Search) run(ctx context.Context, r *round) error {
	samples, err := s.stream(ctx, r.flows, r.pacesGbps)
	if err != nil {
		return err
	}
	isolation := Apart
	if len(r.flows) == 1 {
		isolation = Alone
	}
	for i, sample := range samples {
		s.record(r.flows[i], sample, isolation)
	}
	return nil
}

func (s *Search) stream(ctx context.Context, flows []*Flow, pacesGbps []float64) ([]flow.Sample, error) {
	if s.roundsLeft == 0 {
		return nil, errOutOfRounds
	}
	s.roundsLeft--
	keys := make([]flow.Key, len(flows))
	for i, f := range flows {
		keys[i] = f.Key
	}
	return s.fabric.Paced(ctx, keys, pacesGbps)
}

// record adds a sample to its flow, unless it took another path than the flow's earlier ones.
func (s *Search) record(f *Flow, sample flow.Sample, isolation Isolation) {
	trial := trialOf(sample, isolation)
	// Heavy loss keeps a flow from any pace. One well below what the same path has carried still fills no queue.
	varies := s.evidence.Map != nil && s.evidence.Map.Varies
	if sample.PacedGbps > 0 && sample.PacedGbps <= gentleShare*summarise(f).gbps && !varies {
		trial.Gentle = true
	}
	otherPath := sample.NewQP && sample.Err == nil && sample.Header != f.Header &&
		s.fabric.Steering(f.From, f.To) == flow.ByQP
	switch {
	case failedWith(sample, flow.PortTaken):
		f.Unrepeatable = true
	case otherPath:
		f.Unrepeatable = true
		successor := &Flow{Key: f.Key, Header: sample.Header, Trials: []Trial{trial}, incidental: true}
		s.evidence.Flows = append(s.evidence.Flows, successor)
	default:
		f.Trials = append(f.Trials, trial)
	}
}
