package perftest

import (
	"context"
	"math/bits"
	"slices"

	"stride/internal/devices"
	"stride/internal/engine"
	"stride/internal/gpu"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
	"stride/internal/tuning"
)

// stockRun is a test over perftest's own exchange, so that the peer may be a stock perftest.
type stockRun struct {
	*options
	*site
	rec *result.Recorder
	x   *exchange

	plan         *tuning.Plan
	link         *engine.Link
	place        engine.Place
	ours, theirs []keys
}

func runStock(ctx context.Context, o *options, s *site, rec *result.Recorder, waiting func()) (err error) {
	r := &stockRun{options: o, site: s, rec: rec}
	// What the device cannot do is said before any wait.
	r.plan, err = r.resolve(o.test)
	if err != nil {
		return err
	}
	r.x, err = meetPeer(ctx, o, waiting)
	if err != nil {
		return err
	}
	defer func() { _ = r.x.conn.Close() }() // every exchange has been answered by then
	defer context.AfterFunc(ctx, func() { _ = r.x.conn.Close() })()

	page, mtu := r.x.greet(spec.MTU.Of(r.plan.Spec))
	if r.x.err != nil {
		return r.x.err
	}
	r.plan, err = r.resolve(spec.MTU.Set(o.test, mtu))
	if err != nil {
		return err
	}
	device, err := devices.Open(r.own.Device)
	if err != nil {
		return err
	}
	r.held.keep(device.Close)
	_, near := r.system.Locality(r.own.Device)
	sized := withWholePages(r.plan.Spec, page)
	r.link, err = engine.NewLink(device, engine.LinkConfig{
		Spec:      sized,
		Role:      r.role(),
		QPs:       spec.QPs.Of(sized),
		Port:      r.end.Port.Port,
		PKeyIndex: o.pkeyIndex,
		NoCredits: true,
		Allocate:  gpu.Allocator(r.system, o.test, sized, r.own.Device),
	})
	if err != nil {
		return err
	}
	r.held.keep(r.link.Close)

	var claims engine.CPUClaims
	defer claims.Release()
	if named := spec.CPUs.Of(o.test); named != nil {
		r.place.CPU = named[0]
	} else if r.link.Polls() {
		cpu, claimed := claims.Take(engine.PreferredCPUs(near), r.system.Siblings)
		r.place = engine.Place{CPU: cpu, Shared: !claimed}
	}
	if err := r.connect(); err != nil {
		return err
	}
	if r.latency() {
		return r.x.explain(r.measureLatency(ctx))
	}
	return r.x.explain(r.measureBandwidth(ctx))
}

// withWholePages gives each QP a page or more, since a stock peer steps small messages through a whole one.
func withWholePages(resolved spec.Spec, page uint64) spec.Spec {
	if !engine.Placed(resolved) {
		return spec.Size.Set(resolved, append(slices.Clone(resolved.Sizes()), page))
	}
	const cacheLine = 64
	block := (slices.Max(resolved.Sizes()) + cacheLine - 1) &^ (cacheLine - 1)
	if block < page {
		block = 1 << bits.Len64(block-1) // so that blocks fill the page
	}
	workingSet := uint64(spec.QPs.Of(resolved)) * max(block, page)
	return spec.WorkingSet.Set(spec.Size.Set(resolved, []uint64{block}), workingSet)
}

// meetPeer opens the control connection: a client dials, and a server waits.
func meetPeer(ctx context.Context, o *options, waiting func()) (*exchange, error) {
	if !o.isClient() {
		return accept(ctx, o, waiting)
	}
	conn, err := dial(ctx, o)
	if err != nil {
		return nil, err
	}
	return newExchange(conn, true), nil
}

func (r *stockRun) resolve(test spec.Spec) (*tuning.Plan, error) {
	return tuning.Resolve(tuning.Request{Asked: test, AtMost: clamped, Ends: []tuning.End{r.end}})
}

func (r *stockRun) is(verb string) bool { return spec.Verb.Of(r.test) == verb }

func (r *stockRun) duplex() bool { return spec.Bidirectional.Of(r.test) }

func (r *stockRun) role() engine.Role {
	leads := r.isClient() != spec.Reverse.Of(r.test)
	if r.latency() && r.is(spec.Write) {
		leads = !leads // ib_write_lat's server sends first
	}
	switch {
	case r.duplex():
		return engine.Both
	case leads:
		return engine.Initiator
	}
	return engine.Target
}

func (r *stockRun) swapAllKeys() {
	for i, ours := range r.ours {
		r.theirs[i] = r.x.swapKeys(ours)
	}
}

// barrier returns once the peer has come as far.
func (r *stockRun) barrier() error {
	r.x.swapKeys(r.ours[0])
	return r.x.err
}

func (r *stockRun) record(peer route.End) result.Test {
	near := r.own.Record("")
	far := peer.Record("")
	rail := result.Rail{Protocol: string(r.end.Port.Protocol), Client: near, Server: far, QPCount: len(r.ours)}
	clients := r.ours
	servers := r.theirs
	if !r.isClient() {
		rail.Client = far
		rail.Server = near
		clients = r.theirs
		servers = r.ours
	}
	for i := range min(len(clients), result.MaxListedQPs) {
		rail.QPs = append(rail.QPs, result.QP{
			ClientQPN: clients[i].qpn, ClientPSN: clients[i].psn,
			ServerQPN: servers[i].qpn, ServerPSN: servers[i].psn,
		})
	}
	return result.Test{Name: r.test.Name(), Spec: r.test, Settings: r.plan.Settings, Rails: []result.Rail{rail}}
}
