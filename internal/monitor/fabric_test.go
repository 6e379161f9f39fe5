package monitor

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/flow"
	"stride/internal/host"
	"stride/internal/pinger"
	"stride/internal/rdma"
	"stride/internal/route"
	"stride/internal/ttl"
)

// shape is a routed fabric. With one pod it has two tiers.
type shape struct {
	pods, leaves, hosts, spines, cores int
	// overTCP hosts have no UD, so a flow holds its ports and needs its way back.
	overTCP bool
	// silent switches answer no trace, and spraying ones pick a path for each packet.
	silent, spraying bool
}

// cable joins a host or a switch to a higher switch. Its ends have the two addresses of a /31.
type cable struct {
	name    string
	address netip.Addr
	loss    float64
	queue   time.Duration
	// withdrawn cables are in no route of their lower switch.
	withdrawn bool
}

// step is a cable in one direction.
type step struct {
	*cable
	up bool
}

// arrival is the address of the end that a packet enters.
func (s step) arrival() netip.Addr {
	if s.up {
		return s.address.Next()
	}
	return s.address
}

// simulated is a fabric with an agent on each host, which answers the coordinator's real calls.
type simulated struct {
	shape
	mu     sync.Mutex
	random *rand.Rand
	// hashSeed changes every route.
	hashSeed int
	cables   map[string]*cable
	// own holds the hosts' cables, uplinks those of each leaf, and coreLinks those of each spine.
	own                []*cable
	uplinks, coreLinks [][]*cable
	agents             []*simulatedAgent
	runs               map[uint64]*run
	// rations holds when a switch's ration for a host will be whole again.
	rations map[[2]netip.Addr]time.Time
}

type simulatedAgent struct {
	conn *control.Conn
	// down hosts start no agent, and frozen ones answer nothing until then.
	down    bool
	frozen  time.Time
	stall   time.Duration
	out, in map[uint64]*run
	// gidIndex is where its port has its one GID. A probe from another index never leaves.
	gidIndex int
}

// run is a flow that an agent was told of.
type run struct {
	from, to       int
	gidIndex       int
	source, target netip.AddrPort
	rate, owed     float64
	last           time.Time
	sent, received uint64
	highest        uint64
}

func newSimulated(s shape, seed uint64) *simulated {
	f := &simulated{
		shape: s, random: rand.New(rand.NewPCG(seed, 0)), hashSeed: int(seed),
		cables: map[string]*cable{}, runs: map[uint64]*run{}, rations: map[[2]netip.Addr]time.Time{},
	}
	wire := func(name string) *cable {
		n := 2 * len(f.cables)
		f.cables[name] = &cable{name: name, address: netip.AddrFrom4([4]byte{10, 20, byte(n >> 8), byte(n)})}
		return f.cables[name]
	}
	f.uplinks = make([][]*cable, s.pods*s.leaves)
	for leaf := range f.uplinks {
		for spine := range s.spines {
			f.uplinks[leaf] = append(
				f.uplinks[leaf],
				wire(fmt.Sprintf("leaf%d-spine%d", leaf, leaf/s.leaves*s.spines+spine)),
			)
		}
	}
	f.coreLinks = make([][]*cable, s.pods*s.spines)
	for spine := range f.coreLinks {
		for core := range s.cores {
			f.coreLinks[spine] = append(
				f.coreLinks[spine],
				wire(fmt.Sprintf("spine%d-core%d", spine, spine%s.spines*s.cores+core)),
			)
		}
	}
	for number := range s.pods * s.leaves * s.hosts {
		own := wire(hostName(number))
		own.address = netip.AddrFrom4([4]byte{10, 1, byte(number / s.hosts), 253})
		f.own = append(f.own, own)
		f.agents = append(f.agents, new(simulatedAgent))
	}
	return f
}

func hostName(number int) string { return fmt.Sprint("node", number) }

func (f *simulated) addressOf(number int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, 1, byte(number / f.hosts), byte(number%f.hosts + 1)})
}

func (f *simulated) hostAt(address netip.Addr) int {
	octets := address.Unmap().As4()
	return int(octets[2])*f.hosts + int(octets[3]) - 1
}

// way forwards by ECMP.
func (f *simulated) way(source, target netip.AddrPort) []step {
	from, to := f.hostAt(source.Addr()), f.hostAt(target.Addr())
	near, far := from/f.hosts, to/f.hosts
	steps := []step{{f.own[from], true}}
	if near != far {
		hash := fnv.New64a()
		fmt.Fprint(hash, source, target)
		choice := rand.New(rand.NewPCG(hash.Sum64(), uint64(f.hashSeed)))
		if f.spraying {
			choice = f.random
		}
		spine := choice.IntN(f.spines)
		for f.uplinks[near][spine].withdrawn {
			spine = choice.IntN(f.spines)
		}
		steps = append(steps, step{f.uplinks[near][spine], true})
		if near/f.leaves != far/f.leaves {
			core := choice.IntN(f.cores)
			steps = append(steps, step{f.coreLinks[near/f.leaves*f.spines+spine][core], true},
				step{f.coreLinks[far/f.leaves*f.spines+spine][core], false})
		}
		steps = append(steps, step{f.uplinks[far][spine], false})
	}
	return append(steps, step{f.own[to], false})
}

func (f *simulated) loses(steps []step) bool {
	return slices.ContainsFunc(steps, func(s step) bool { return s.loss > 0 && f.random.Float64() < s.loss })
}

// advance sends the probes that are due.
func (f *simulated) advance(r *run) {
	r.owed += r.rate * time.Since(r.last).Seconds()
	r.last = time.Now()
	if r.owed < 1 {
		return
	}
	there := f.way(r.source, r.target)
	noWayBack := f.overTCP && slices.ContainsFunc(f.way(r.target, r.source), func(s step) bool { return s.loss == 1 })
	receiver := f.agents[r.to]
	unheard := noWayBack || receiver.down || time.Now().Before(receiver.frozen)
	unsent := r.gidIndex != f.agents[r.from].gidIndex
	for ; r.owed >= 1; r.owed-- {
		if f.spraying {
			there = f.way(r.source, r.target)
		}
		r.sent++
		if !unheard && !unsent && !f.loses(there) {
			r.received++
			r.highest = r.sent
		}
	}
}

// change alters the fabric, once the probes so far have met it as it was.
func (f *simulated) change(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, r := range f.runs {
		f.advance(r)
	}
	do()
}

func (f *simulated) trace(number int, probe ttl.Probe) ttl.Answer {
	for _, r := range f.agents[number].out {
		if f.overTCP && r.source == probe.Source && r.target == probe.Destination {
			return ttl.Answer{Unsent: "address already in use"}
		}
	}
	steps := f.way(probe.Source, probe.Destination)
	routers := len(steps) - 1
	if probe.TTL > routers || routers == 1 {
		if f.loses(steps) || f.loses(f.way(probe.Destination, probe.Source)) {
			return ttl.Answer{}
		}
		return ttl.Answer{Refused: true, TTL: 64 - routers/2*2 - min(1, routers-1)}
	}
	steps = steps[:probe.TTL]
	answer := steps[len(steps)-1].arrival()
	if f.silent || f.loses(steps) || !f.hasRation(answer, probe.Source.Addr()) {
		return ttl.Answer{}
	}
	return ttl.Answer{Expired: answer}
}

func (f *simulated) hasRation(answerer, source netip.Addr) bool {
	key := [2]netip.Addr{answerer, source}
	used := max(time.Until(f.rations[key]), 0) + time.Second
	if used > 6*time.Second {
		return false
	}
	f.rations[key] = time.Now().Add(used)
	return true
}

func (f *simulated) offer(number int) route.Offer {
	address := f.addressOf(number)
	gids := []rdma.GID{{Addr: netip.AddrFrom16(address.As16()), Type: rdma.GIDRoCEv2}}
	gids[0].Index = f.agents[number].gidIndex
	port := rdma.Port{Number: 1, State: rdma.PortActive, Protocol: rdma.RoCE, MTU: 4096, GIDs: gids}
	device := host.Device{Name: "mlx5_0", Kind: rdma.Hardware, Ports: []host.Port{{Port: port}}}
	device.Family = host.MLX5
	device.Ops = map[rdma.Connection][]rdma.Op{rdma.RC: {rdma.Send}}
	if !f.overTCP {
		device.Ops[rdma.UD] = []rdma.Op{rdma.Send}
	}
	addresses := []netip.Prefix{netip.PrefixFrom(address, 24)}
	return route.Offer{
		Facts:      host.Facts{BootID: hostName(number), Devices: []host.Device{device}},
		Candidates: []route.Candidate{{Device: device.Name, Port: 1, GIDs: gids, Addresses: addresses}},
		Rails:      1,
	}
}

func (f *simulated) apply(number int, change pinger.Change) {
	a := f.agents[number]
	for _, id := range change.Drop {
		delete(a.out, id)
		delete(a.in, id)
		delete(f.runs, id)
	}
	for _, end := range change.Put {
		if f.runs[end.ID] == nil {
			f.runs[end.ID] = new(run)
		}
		r := f.runs[end.ID]
		if end.Rate == 0 {
			a.in[end.ID] = r
			continue
		}
		f.advance(r)
		a.out[end.ID] = r
		r.rate = end.Rate
		r.from = number
		r.gidIndex = end.Path.GIDIndex
		r.source = netip.AddrPortFrom(f.addressOf(number), uint16(end.Path.SourcePort))
		r.target = end.Peer
		if !f.overTCP {
			r.source = netip.AddrPortFrom(f.addressOf(number), rdma.UDPPortOf(end.Path.FlowLabel))
			r.target = netip.AddrPortFrom(f.addressOf(int(end.Inbox.Counted)), flow.RoCEPort)
		}
		r.to = f.hostAt(r.target.Addr())
	}
}

func (f *simulated) read(number int) (reading pinger.Reading) {
	a := f.agents[number]
	// A real agent tells of it until a reading has arrived.
	if time.Since(a.frozen) <= roundTime {
		reading.Stall = a.stall
	}
	for id, r := range a.out {
		f.advance(r)
		trips := []pinger.Trip{{Network: 5 * time.Microsecond, Prober: time.Millisecond, Responder: time.Millisecond}}
		for _, s := range slices.Concat(f.way(r.source, r.target), f.way(r.target, r.source)) {
			trips[0].Network += s.queue
		}
		reading.Out = append(
			reading.Out,
			pinger.Outbound{ID: id, Sent: r.sent, Resent: r.sent - r.received, Trips: trips},
		)
	}
	for id, r := range a.in {
		if !f.overTCP {
			reading.In = append(reading.In, pinger.Inbound{ID: id, Received: r.received, Highest: r.highest})
		}
	}
	return reading
}

// startAgent gives the connection to a new one.
func (f *simulated) startAgent(ctx context.Context, number int) (*control.Conn, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	a := f.agents[number]
	if a.down {
		return nil, control.WithCause(control.HostLost, fmt.Errorf("%s is down", hostName(number)))
	}
	ours, theirs := control.Pipe()
	*a = simulatedAgent{conn: theirs, out: map[uint64]*run{}, in: map[uint64]*run{}}
	go func() {
		_ = f.handlers(number).Serve(ctx, theirs, 1024)
		_ = theirs.Close()
	}()
	return ours, nil
}

func (f *simulated) handlers(number int) control.Handlers {
	// awake waits out a freeze, and then works under the lock.
	awake := func(do func()) {
		f.mu.Lock()
		frozen := f.agents[number].frozen
		f.mu.Unlock()
		time.Sleep(time.Until(frozen))
		f.mu.Lock()
		defer f.mu.Unlock()
		do()
	}
	h := control.Handlers{}
	protocol.Survey.Handle(h, func(context.Context, protocol.SurveyRequest) (reply protocol.SurveyReply, _ error) {
		awake(func() { reply.Offer = f.offer(number) })
		return reply, nil
	})
	protocol.Trace.Handle(h, func(_ context.Context, probes []ttl.Probe) (answers []ttl.Answer, _ error) {
		awake(func() {
			for _, probe := range probes {
				answers = append(answers, f.trace(number, probe))
			}
		})
		if slices.Contains(answers, ttl.Answer{}) {
			time.Sleep(ttl.Wait)
		}
		return answers, nil
	})
	protocol.WatchPorts.Handle(
		h,
		func(_ context.Context, _ control.Session, ports []protocol.WatchPort) (opened []protocol.WatchedPort, _ error) {
			for _, port := range ports {
				opened = append(opened, protocol.WatchedPort{Opened: pinger.Opened{
					Listener: 61000, Inbox: pinger.Inbox{Counted: uint32(number), Timed: 1},
					Senders: make([]uint32, port.Senders), Stamped: true,
				}})
			}
			return opened, nil
		},
	)
	protocol.WatchFlows.Handle(h,
		func(_ context.Context, _ control.Session, change pinger.Change) (refused map[uint64]string, _ error) {
			awake(func() { f.apply(number, change) })
			return nil, nil
		})
	protocol.WatchRead.Handle(h, func(context.Context, control.Session, uint64) (reading pinger.Reading, _ error) {
		awake(func() { reading = f.read(number) })
		return reading, nil
	})
	return h
}
