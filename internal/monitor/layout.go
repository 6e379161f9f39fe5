package monitor

import (
	"context"
	"slices"

	"stride/internal/cluster"
	"stride/internal/flow"
	"stride/internal/locate"
	"stride/internal/topology/cabling"
	"stride/internal/topology/site"
	"stride/internal/topology/traced"
)

// InfiniBand's tables are read again every rereadRounds, and for a suspected fault after leastRereadRounds.
const (
	rereadRounds      = 900
	leastRereadRounds = 60
)

// layout is the place of the first so many ranks.
type layout struct {
	site  *site.Site
	rails [][]int
	ports int
	err   error
}

// layOut takes a layout, and gives its new ports their flows.
func (m *monitor) layOut(ctx context.Context, l layout) {
	first := len(m.ports)
	for _, rank := range m.cluster.Ranks[first:l.ports] {
		m.tracer.SetPort(len(m.ports), traced.PortOf(rank))
		m.ports = append(m.ports, &port{host: m.hosts[rank.Node.Index()], metrics: m.Metrics.addPort(rank)})
	}
	for number, rail := range l.rails {
		for _, member := range rail {
			m.ports[member].rail = number
		}
	}
	m.site = l.site
	m.rails = l.rails
	m.evidence = &locate.Evidence{Rails: l.rails, Alive: m.alive}
	m.seed(ctx, first)
	m.evidence.OnePath = len(m.flows) > 0 && m.Watcher.Steering(m.flows[0].From, m.flows[0].To) == flow.ByLID
	m.remap()
}

// followSite reads the site again when ports have come late, or when InfiniBand's tables may be old.
func (m *monitor) followSite(ctx context.Context) {
	select {
	case l := <-m.paths.learnt:
		m.paths.learning = false
		m.takeLayout(ctx, l)
	default:
	}
	sinceRead := m.round - m.paths.read
	isInDoubt := sinceRead >= leastRereadRounds && m.faults.awaitsPaths()
	isOld := readsSwitches(m.site) && (sinceRead >= rereadRounds || isInDoubt)
	if m.paths.learning || !isOld && len(m.ports) == len(m.cluster.Ranks) {
		return
	}
	m.paths.learning = true
	m.paths.read = m.round
	asOfNow := &cluster.Cluster{Nodes: slices.Clone(m.cluster.Nodes), Ranks: slices.Clone(m.cluster.Ranks)}
	files := m.Topology
	m.background.Go(func() {
		known, err := site.Learn(ctx, asOfNow, files)
		m.paths.learnt <- layout{site: known, rails: asOfNow.Rails(), ports: len(asOfNow.Ranks), err: err}
	})
}

// takeLayout keeps the old tables where the switches could not be read this time.
func (m *monitor) takeLayout(ctx context.Context, l layout) {
	switch {
	case l.err != nil:
		m.Notice("the topology files are left aside from here on: " + l.err.Error())
		m.Topology = nil
		return
	case l.ports == len(m.ports) && !readsSwitches(l.site):
		return
	}
	before := map[*watched][]string{}
	for _, f := range m.flows {
		if !f.sound() {
			before[f] = m.cablesOf(f)
		}
	}
	m.layOut(ctx, l)
	for f, cables := range before {
		if !slices.Equal(cables, m.cablesOf(f)) {
			m.noteMove(f)
		}
	}
}

// cablesOf names them, since their numbers mean nothing in another map.
func (m *monitor) cablesOf(f *watched) (names []string) {
	for _, link := range f.links {
		names = append(names, m.topo.CableName(link.Cable()))
	}
	return names
}

func readsSwitches(known *site.Site) bool {
	return slices.ContainsFunc(known.Fabrics, func(fabric *cabling.Fabric) bool { return fabric.Live })
}
