package fabric

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/control"
	"stride/internal/flow"
	"stride/internal/pinger"
	"stride/internal/route"
)

// portKey is a rank at one of its addresses. senders is as in protocol.WatchPort.
type portKey struct {
	rank    *cluster.Rank
	end     route.End
	senders int
}

type watchedPort struct {
	portKey
	host   *watchedHost
	number int
	isOpen bool
	opened pinger.Opened
	// failure holds until retryAt. Another port then takes this one's place, and gone is set.
	failure error
	retryAt time.Time
	gone    bool
	// overflows is the agent's count, which last rose in the round overflowed.
	overflows  uint64
	overflowed int
}

func (p *watchedPort) fail(reason string) {
	if p.failure == nil {
		p.failure = p.rank.Wrap(errors.New(reason))
		p.retryAt = time.Now().Add(retryAfter)
		p.isOpen = false
	}
}

func (p *watchedPort) note(round int, trouble pinger.PortTrouble) {
	if trouble.Overflows != p.overflows {
		p.overflows = trouble.Overflows
		p.overflowed = round
	}
	if trouble.Failure != "" {
		p.fail(trouble.Failure)
	}
}

// sync tells the agents what they lack. It calls only those that lack something, and none that is slow.
func (w *Watcher) sync(ctx context.Context) {
	w.followHosts()
	w.planFlows()
	w.openPorts(ctx)

	receivers := map[*watchedHost][]*watchedFlow{}
	now := time.Now()
	for _, f := range w.flows {
		switch {
		case f.rate == 0 || !f.ready():
			f.stop()
		case f.run == nil && now.After(f.retryAt):
			w.lastID++
			f.run = &flowRun{id: w.lastID}
		}
		if f.run != nil && !f.run.expected {
			receivers[f.to.host] = append(receivers[f.to.host], f)
		}
	}
	w.tell(ctx, receivers, (*watchedFlow).atReceiver, flow.ReceiverRefused, func(f *watchedFlow) {
		f.run.expected = true
	})

	senders := map[*watchedHost][]*watchedFlow{}
	for _, f := range w.flows {
		if f.run != nil && f.run.expected && f.run.toldRate != f.rate {
			f.run.toldRate = 0 // a call that is given up may still be carried out
			senders[f.from.host] = append(senders[f.from.host], f)
		}
	}
	w.tell(ctx, senders, (*watchedFlow).atSender, flow.SenderRefused, func(f *watchedFlow) {
		f.run.toldRate = f.rate
		f.refusal = nil
	})
}

// followHosts forgets what lost connections held, and ports that have failed long enough.
func (w *Watcher) followHosts() {
	present := make(map[*cluster.Node]bool, len(w.cluster.Nodes))
	for _, n := range w.cluster.Live() {
		present[n] = true
	}
	former := map[*control.Client]*watchedHost{}
	for n, h := range w.hosts {
		isCurrent := present[n] && n.Client == h.client
		maps.DeleteFunc(h.ports, func(_ portKey, port *watchedPort) bool {
			port.gone = !isCurrent || port.failure != nil && time.Now().After(port.retryAt)
			if port.gone {
				h.owed.Close = append(h.owed.Close, port.number)
			}
			return port.gone
		})
		if !isCurrent {
			former[h.client] = h
			delete(w.hosts, n)
		}
	}
	for n := range present {
		switch same := former[n.Client]; {
		case w.hosts[n] != nil:
		case same != nil:
			// An agent that was surveyed again still has its ports, under their numbers, and their flows.
			same.node = n
			w.hosts[n] = same
		default:
			w.hosts[n] = &watchedHost{node: n, client: n.Client, ports: map[portKey]*watchedPort{}}
		}
	}
}

// planFlows gives a plan to each flow that has none, or whose ports are gone.
func (w *Watcher) planFlows() {
	ranks := w.cluster.Ranks
	bySender := map[int][]*watchedFlow{}
	now := time.Now()
	for key, f := range w.flows {
		holds := func(port *watchedPort, index int) bool { return !port.gone && port.rank == ranks[index] }
		if f.flowPlan != nil && holds(f.from, key.From) && holds(f.to, key.To) {
			continue
		}
		f.stop()
		f.flowPlan = nil
		if w.hosts[ranks[key.From].Node] != nil && w.hosts[ranks[key.To].Node] != nil && now.After(f.retryAt) {
			bySender[key.From] = append(bySender[key.From], f)
		}
	}
	var groups [][]*watchedFlow
	for _, sender := range slices.Sorted(maps.Keys(bySender)) {
		groups = append(groups, bySender[sender])
	}
	chosen := make([][]flowEnds, len(groups))
	cluster.All(groups, func(i int, flows []*watchedFlow) {
		for _, f := range flows {
			ends, err := w.chooseEnds(f.key)
			f.refusal = nil
			if err != nil {
				f.refuse(flow.Unplanned, err)
			}
			chosen[i] = append(chosen[i], ends)
		}
	})
	for i, flows := range groups {
		for j, f := range flows {
			if ends := chosen[i][j]; f.refusal == nil {
				f.flowPlan = &flowPlan{w.port(ends.ports[0]), w.port(ends.ports[1]), ends.there, ends.back}
			}
		}
	}
}

func (w *Watcher) port(key portKey) *watchedPort {
	h := w.hosts[key.rank.Node]
	if h.ports[key] == nil {
		h.lastPort++
		h.ports[key] = &watchedPort{portKey: key, host: h, number: h.lastPort}
	}
	return h.ports[key]
}

func (h *watchedHost) unopened() (ports []*watchedPort) {
	for _, port := range h.ports {
		if !port.isOpen && port.failure == nil {
			ports = append(ports, port)
		}
	}
	slices.SortFunc(ports, func(a, b *watchedPort) int { return a.number - b.number })
	return ports
}

// openPorts opens the hosts' new ports.
func (w *Watcher) openPorts(ctx context.Context) {
	var hosts []*watchedHost
	for _, h := range w.hosts {
		if !h.slow && len(h.unopened()) > 0 {
			hosts = append(hosts, h)
		}
	}
	cluster.All(hosts, func(_ int, h *watchedHost) {
		ports := h.unopened()
		request := make([]protocol.WatchPort, len(ports))
		for i, port := range ports {
			request[i] = protocol.WatchPort{Number: port.number, End: port.end, Senders: port.senders}
		}
		replies, err := protocol.WatchPorts.Call(ctx, h.client, protocol.WatchSession, w.wait(openWait), request)
		_, isLate := errors.AsType[*control.TimeoutError](err)
		h.slow = isLate || ctx.Err() != nil
		for i, port := range ports {
			switch {
			case h.slow:
			case err != nil:
				port.fail(err.Error())
			case i < len(replies) && replies[i].Problem != "":
				port.fail(replies[i].Problem)
			case i >= len(replies) || len(replies[i].Senders) != port.senders:
				port.fail("its agent opened other ports than were asked for; run the same release everywhere")
			default:
				port.opened = replies[i].Opened
				port.isOpen = true
			}
		}
	})
}

// tell gives hosts one end of each of their flows, along with what they are owed.
func (w *Watcher) tell(
	ctx context.Context, flows map[*watchedHost][]*watchedFlow,
	endOf func(*watchedFlow) pinger.Flow, refusal flow.Cause, taken func(*watchedFlow),
) {
	var hosts []*watchedHost
	for _, h := range w.hosts {
		if !h.slow && len(flows[h])+len(h.owed.Close)+len(h.owed.Drop) > 0 {
			hosts = append(hosts, h)
		}
	}
	refused := make([]map[uint64]string, len(hosts))
	cluster.All(hosts, func(i int, h *watchedHost) {
		change := h.owed
		for _, f := range flows[h] {
			change.Put = append(change.Put, endOf(f))
		}
		var err error
		refused[i], err = protocol.WatchFlows.Call(ctx, h.client, protocol.WatchSession, w.wait(answerWait), change)
		h.slow = err != nil
		if err == nil {
			h.owed = pinger.Change{}
		}
	})
	for i, h := range hosts {
		for _, f := range flows[h] {
			switch reason := refused[i][f.run.id]; {
			case h.slow:
			case reason != "":
				f.refuse(refusal, fmt.Errorf("%s: %s", h.node.Name, reason))
			default:
				taken(f)
			}
		}
	}
}

func (f *watchedFlow) refuse(cause flow.Cause, err error) {
	f.stop()
	f.refusal = &flow.Error{Cause: cause, Err: err}
	f.retryAt = time.Now().Add(retryAfter)
}

// stop ends a flow's run. What was in flight is never counted, since the next run has another ID.
func (f *watchedFlow) stop() {
	if f.run == nil {
		return
	}
	for _, h := range []*watchedHost{f.from.host, f.to.host} {
		h.owed.Drop = append(h.owed.Drop, f.run.id)
	}
	f.run = nil
}
