package perftest

import (
	"fmt"
	"slices"

	"stride/internal/engine"
	"stride/internal/gpu"
	"stride/internal/rdma"
	"stride/internal/route"
	"stride/internal/spec"
)

// halvesOf is how many QPs perftest makes for each that was asked for. On XRC and DC, an end that may both
// post and answer has all its initiators and then all its targets. Any other end has only the half it needs.
func halvesOf(test spec.Spec) int {
	bothWays := spec.Bidirectional.Of(test) || spec.Measure.Of(test) == spec.Latency
	if test.Transport().Split && bothWays {
		return 2
	}
	return 1
}

// halves says which kinds of QP an end lists in its keys. Only XRC and DC have targets.
func (r *stockRun) halves(initiates bool) (initiators, targets bool) {
	if halvesOf(r.test) == 2 {
		return true, true
	}
	onlyTargets := r.test.Transport().Split && !initiates
	return !onlyTargets, onlyTargets
}

// ownKeys lists this end's QPs as perftest would.
func (r *stockRun) ownKeys() []keys {
	var initiators, targets []keys
	offer := r.link.Offer()
	for i, endpoint := range offer.Endpoints {
		k := keys{
			lid: r.own.LID, reads: spec.Reads.Of(r.plan.Spec), qpn: endpoint.QPN, psn: endpoint.PSN,
			key: offer.Windows[i].Key, addr: offer.Windows[i].Addr, gid: r.own.GID.Addr, srq: endpoint.SRQ,
		}
		initiators = append(initiators, k)
		k.qpn = endpoint.Target
		targets = append(targets, k)
	}
	switch hasInitiators, hasTargets := r.halves(r.role() != engine.Target); {
	case !hasTargets:
		return initiators
	case !hasInitiators:
		return targets
	}
	return append(initiators, targets...)
}

// peerOffer reads the peer's keys.
func (r *stockRun) peerOffer() (offer engine.Offer) {
	hasInitiators, hasTargets := r.halves(r.role() == engine.Target)
	qps := spec.QPs.Of(r.plan.Spec)
	responders := r.theirs[len(r.theirs)-qps:]
	for i, responder := range responders {
		var endpoint rdma.Endpoint
		if hasInitiators {
			endpoint.QPN = r.theirs[i].qpn
			endpoint.PSN = r.theirs[i].psn
		}
		if hasTargets {
			endpoint.Target = responder.qpn
			endpoint.SRQ = responder.srq
		}
		offer.Endpoints = append(offer.Endpoints, endpoint)
		offer.Windows = append(offer.Windows, engine.Window{Addr: responder.addr, Key: responder.key})
	}
	return offer
}

func (r *stockRun) pathsTo(peer route.End) []rdma.Path {
	paths := route.Paths(r.plan.Spec, r.own, peer, r.peerOffer().Endpoints, 0)
	for i := range paths {
		paths[i].ReadsIssued = min(paths[i].ReadsIssued, max(1, r.theirs[i].reads))
	}
	return paths
}

// connect follows each program's own order of exchanges, which nothing announces. All exchange the keys
// twice, and connect in between. Only the second time has the numbers of DC's targets.
func (r *stockRun) connect() error {
	peer, err := r.exchangeFirstKeys()
	if err != nil {
		return err
	}
	if err := rdma.Prepare(r.link.Queue(), r.pathsTo(peer)); err != nil {
		return err
	}
	r.ours = r.ownKeys()
	if r.is(spec.Send) {
		_ = r.barrier() // the next step gives its error
	}
	first := slices.Clone(r.theirs)
	r.swapAllKeys()
	if r.x.err != nil {
		return r.x.err
	}
	if spec.Connection.Of(r.test) != string(rdma.DC) {
		r.theirs = first // by which the peer has connected
	}
	if err := r.link.Queue().Connect(r.pathsTo(peer)); err != nil {
		return err
	}
	if err := r.link.Start(r.peerOffer()); err != nil {
		return err
	}
	test := r.record(peer)
	if memory := r.link.Memory(); !r.link.OnHost() {
		onGPU := gpu.Settings("", r.side(), memory.String(), gpu.Why(memory), memory.Len())
		test.Settings = append(test.Settings, onGPU...)
	}
	r.rec.StartTest(test)
	// No traffic comes before one more barrier. These tests have theirs at the start of a size.
	if r.is(spec.Send) || r.latency() && r.is(spec.Write) {
		return nil
	}
	return r.barrier()
}

// exchangeFirstKeys returns the peer's address.
func (r *stockRun) exchangeFirstKeys() (peer route.End, err error) {
	r.ours = r.ownKeys()
	r.theirs = make([]keys, len(r.ours))
	if r.latency() && !r.is(spec.Send) {
		_ = r.barrier() // the next step gives its error
	}
	r.swapAllKeys()
	if r.x.err != nil {
		return peer, r.x.err
	}
	peer = route.End{LID: r.theirs[0].lid, GID: rdma.GID{Addr: r.theirs[0].gid}}
	if r.own.GID.Addr.Is4In6() != peer.GID.Addr.Is4In6() {
		return peer, fmt.Errorf("this end's GID %s and the peer's %s are of different families; choose them with -x",
			r.own.GID.Addr, peer.GID.Addr)
	}
	return peer, nil
}
