package locate

// A round of flows that may share any cable has one for so many ports, so that they do not slow each other.
const portsPerBlindFlow = 16

// round is flows that run at once, and share no port and no cable that is known.
type round struct {
	flows []*Flow
	// pacesGbps holds each flow's, or 0 for full speed.
	pacesGbps []float64
	load      load
	blind     int
}

// load counts the flows on each hop.
type load struct {
	on map[hop]int
	// beside counts, for a switch's hidden paths, the flows on cables that they may include.
	beside map[hop]int
}

func newLoad() load { return load{on: map[hop]int{}, beside: map[hop]int{}} }

func (l *layout) addLoad(to load, p *path) {
	for _, h := range p.there {
		to.on[h]++
		if l.isLink(h) {
			to.beside[l.hiddenOver(l.link(h))]++
		}
	}
}

// collides reports whether a path may share a port or a cable with a load. own is 1 if the load holds the path itself.
// Hidden paths above the leaves are too many to keep flows apart on.
func (l *layout) collides(with load, p *path, own int) bool {
	for _, h := range p.there {
		switch {
		case l.isPort(h):
			if with.on[h]+with.on[h.reverse()] > own {
				return true
			}
		case l.isLink(h):
			if with.on[h] > own || with.on[l.hiddenOver(l.link(h))] > 0 {
				return true
			}
		case l.portsOn[l.hiddenAt(h)] != nil:
			if with.on[h]+with.beside[h] > own {
				return true
			}
		}
	}
	return false
}

// markContended marks the first trials of those flows of a round that may have collided.
func (l *layout) markContended(flows []*Flow) {
	all := newLoad()
	for _, f := range flows {
		l.addLoad(all, l.pathOf(f))
	}
	for _, f := range flows {
		if l.collides(all, l.pathOf(f), 1) {
			f.Trials[0].Isolation = Contended
		}
	}
}

// few is how many flows a round takes where they could meet unseen.
func (l *layout) few() int { return 1 + len(l.railOf)/portsPerBlindFlow }

// packer puts each flow into the first round that it fits.
type packer struct {
	*layout
	rounds []*round
	// maxRounds and maxFlows, the flows of one round, bound it unless they are 0.
	maxRounds, maxFlows int
}

// add reports whether there was room.
func (p *packer) add(f *Flow, paceGbps float64) bool {
	for _, r := range p.rounds {
		if p.fits(r, f) {
			p.put(r, f, paceGbps)
			return true
		}
	}
	if p.maxRounds > 0 && len(p.rounds) == p.maxRounds {
		return false
	}
	p.rounds = append(p.rounds, p.roundOf(f, paceGbps))
	return true
}

func (p *packer) fits(r *round, f *Flow) bool {
	full := p.maxFlows > 0 && len(r.flows) == p.maxFlows
	tooManyBlind := r.blind == p.few() && p.blind(f.From, f.To)
	return !full && !tooManyBlind && !p.collides(r.load, p.pathOf(f), 0)
}

// roundOf starts a round with one flow.
func (l *layout) roundOf(f *Flow, paceGbps float64) *round {
	r := &round{load: newLoad()}
	l.put(r, f, paceGbps)
	return r
}

func (l *layout) put(r *round, f *Flow, paceGbps float64) {
	r.flows = append(r.flows, f)
	r.pacesGbps = append(r.pacesGbps, paceGbps)
	l.addLoad(r.load, l.pathOf(f))
	if l.blind(f.From, f.To) {
		r.blind++
	}
}
