package selftest

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/diagnose"
	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/spec"
)

const (
	countedSize = 64 << 10
	countedTime = 200 * time.Millisecond
	// countTries lets a burst of other traffic pass.
	countTries = 3
	// slowestUpdate is longer than the second between two updates of a Broadcom NIC's counters.
	slowestUpdate = 1200 * time.Millisecond

	// mostHeaderBytes is above any transport's headers and framing for one packet.
	mostHeaderBytes = 130
	// extraShare allows for acknowledgements, credits and a few resends.
	extraShare = 0.10
	// unseenShare is how little of the traffic a counter shows if it does not cover that traffic at all.
	unseenShare = 0.05
	// busyShare is how much of a stream's worth an idle port may count before other traffic must be using it.
	busyShare = 0.02
)

// trafficCounter is a driver's pair of counters of what a port sends and receives.
type trafficCounter struct {
	sent, received string
	// bytes is the size of its unit, or 0 where it counts packets.
	bytes uint64
}

var trafficCounters = []trafficCounter{
	{"port_xmit_data", "port_rcv_data", 4},
	{"tx_bytes", "rx_bytes", 1},        // efa, bnxt_re, and the interface under siw
	{"ip4OutOctets", "ip4InOctets", 1}, // irdma
	{"ip6OutOctets", "ip6InOctets", 1},
	{"tx_rdma_ucast_bytes", "rx_rdma_ucast_bytes", 1}, // ionic
	{"sent_pkts", "rcvd_pkts", 0},                     // rxe
}

// stream is what stride says that it sent.
type stream struct {
	messages, size, mtu uint64
}

// bounds gives the least and the most that the counter can rise by.
func (c trafficCounter) bounds(s stream) (least, most float64) {
	packets := float64(s.messages * ((s.size + s.mtu - 1) / s.mtu))
	// Each message may also bring an acknowledgement.
	allPackets := packets + float64(s.messages)
	if c.bytes == 0 {
		return packets, allPackets * (1 + extraShare)
	}
	payload := float64(s.messages * s.size)
	wire := payload + allPackets*mostHeaderBytes
	return payload / float64(c.bytes), wire * (1 + extraShare) / float64(c.bytes)
}

// counts holds the counters of a path's two ports, or how far they rose.
type counts struct{ sender, receiver map[string]uint64 }

// reading is what one counter shows of a stream.
type reading struct {
	name string
	// share is its rise, and most the highest that headers explain. Both are multiples of the least.
	share, most float64
}

// readings gives the counter that shows the most of a stream at the sender, and then at the receiver. The
// two may have different drivers. One has no name if its port has no counter of traffic.
func (c counts) readings(s stream) [2]reading {
	var best [2]reading
	for _, counter := range trafficCounters {
		least, most := counter.bounds(s)
		for side, name := range []string{counter.sent, counter.received} {
			rise, exists := [2]map[string]uint64{c.sender, c.receiver}[side][name]
			if exists && best[side].share <= unseenShare && float64(rise)/least >= best[side].share {
				best[side] = reading{name: name, share: float64(rise) / least, most: most / least}
			}
		}
	}
	return best
}

// judgeCounts holds the rise in the ports' counters to a stream. In loopback, a port may count it only once.
func judgeCounts(s stream, rise counts, loopback bool) (diagnose.Outcome, string) {
	var shown []string
	problem := ""
	for _, r := range rise.readings(s) {
		if r.share <= unseenShare {
			continue
		}
		shown = append(shown, fmt.Sprintf("%s shows %.1f%% of that", r.name, 100*r.share))
		if r.share < 1 {
			problem = "stride counts more than the port carried"
		} else if r.share > r.most {
			problem = fmt.Sprintf("headers explain only %.0f%%, so stride counts too little, packets were sent again, "+
				"or other traffic came in bursts", 100*r.most)
		}
	}
	evidence := fmt.Sprintf("stride counted %d bytes; %s", s.messages*s.size, strings.Join(shown, ", and "))
	switch {
	case shown == nil:
		return diagnose.Unknown, "the port has no counter that shows this traffic"
	case problem != "":
		return diagnose.Fail, evidence + "; " + problem
	case len(shown) == 1 && !loopback:
		return diagnose.Unknown, evidence + "; the other port has no counter that shows it"
	}
	return diagnose.Pass, evidence
}

// counterCheck holds plain streams, whose loop is the one behind stride's usual figures, to the counters.
type counterCheck struct {
	// stream sends one.
	stream func(way string) (stream, error)
	// read reads the counters after a pause.
	read     func(pause time.Duration) (host.Counters, error)
	loopback bool
	// lag is how long the counters get to catch up. It is 0 until a try has not passed.
	lag time.Duration
	// blind is set once the counters have not shown a stream in spite of that, so that waiting is no use.
	blind bool
}

func (p *path) checkCounters(ctx context.Context, ways []string) {
	if !p.isLoopback() && p.client.facts.BootID == p.server.facts.BootID {
		p.record(ctx, countersCheck, diagnose.Unknown, "both ends are on one machine, and share its counters")
		return
	}
	check := counterCheck{
		stream:   func(way string) (stream, error) { return p.plainStream(ctx, way) },
		read:     func(pause time.Duration) (host.Counters, error) { return p.readCounters(ctx, pause) },
		loopback: p.isLoopback(),
	}
	for _, way := range ways {
		outcome, evidence, err := check.judge(way)
		if err != nil {
			outcome = diagnose.Fail
			evidence = err.Error()
		}
		p.record(ctx, countersCheck, outcome, "%s%s", through(way), evidence)
	}
}

func (c *counterCheck) judge(way string) (diagnose.Outcome, string, error) {
	for try := 1; ; try++ {
		var sent stream
		rise, err := c.riseDuring(func() (err error) {
			sent, err = c.stream(way)
			return err
		})
		if err != nil {
			return "", "", err
		}
		outcome, evidence := judgeCounts(sent, rise, c.loopback)
		hasCounters := rise.readings(sent) != [2]reading{}
		switch {
		case outcome == diagnose.Pass:
			return outcome, evidence, nil
		case outcome == diagnose.Unknown && (c.lag > 0 || c.blind || !hasCounters):
			c.blind = true
			c.lag = 0
			return outcome, evidence, nil
		case try == countTries:
			return c.failUnlessBusy(sent, evidence)
		}
		c.lag = slowestUpdate
	}
}

// failUnlessBusy does not blame stride for counters that also rise while it sends nothing.
func (c *counterCheck) failUnlessBusy(sent stream, evidence string) (diagnose.Outcome, string, error) {
	idle, err := c.riseDuring(func() error { return nil })
	readings := idle.readings(sent)
	if max(readings[0].share, readings[1].share) > busyShare {
		return undecided, "other traffic is using the port, so run this again when it is idle", err
	}
	return diagnose.Fail, evidence, err
}

func (c *counterCheck) riseDuring(do func() error) (counts, error) {
	before, err := c.read(c.lag)
	if err != nil {
		return counts{}, err
	}
	if err := do(); err != nil {
		return counts{}, err
	}
	after, err := c.read(c.lag)
	rise := after.Since(before)
	return counts{sender: rise[senderSource], receiver: rise[receiverSource]}, err
}

// streamVerb is Write where the devices have it.
func (p *path) streamVerb() string {
	if p.has(p.reliable(), rdma.Write) {
		return spec.Write
	}
	return spec.Send
}

func (p *path) plainStream(ctx context.Context, way string) (stream, error) {
	verb := p.streamVerb()
	test := spec.Measure.Set(spec.Verb.Set(p.Choices, verb), spec.Bandwidth)
	test = spec.Duration.Set(spec.Size.Set(test, []uint64{p.fit(verb, countedSize, 1)}), countedTime)
	// A bond spreads several QPs over its members, and its port may count only one member's share.
	test = spec.QPs.Set(test, 1)
	run, err := p.measure(ctx, way, test)
	if err != nil {
		p.keep(run)
		return stream{}, fmt.Errorf("a plain stream failed: %w", err)
	}
	point := run.Points[0]
	p.gbps = point.BandwidthGbps
	mtu, _ := strconv.Atoi(settingOf(run, spec.MTU.Key())) // iWARP has no such setting
	mtu = cmp.Or(mtu, p.client.device().Port(p.client.port.Port).MTU)
	return stream{messages: point.Messages, size: point.SizeBytes, mtu: uint64(mtu)}, nil
}

// The sources in what readCounters gives.
const (
	senderSource   = "sender"
	receiverSource = "receiver"
)

func (p *path) readCounters(ctx context.Context, pause time.Duration) (host.Counters, error) {
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
	counters := host.Counters{}
	for source, e := range map[string]end{senderSource: p.client, receiverSource: p.server} {
		port := protocol.LocalPort{Device: e.port.Name, Number: e.port.Port}
		counts, err := cluster.Ask(ctx, e.node, protocol.PortCounts, port)
		if err != nil {
			return nil, fmt.Errorf("reading the counters of %s: %w", e, err)
		}
		counters[source] = counts
	}
	return counters, nil
}
