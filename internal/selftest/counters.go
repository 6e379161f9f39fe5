package selftest

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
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

	// mostHeaderBytes is above any transport's headers and framing for one packet.
	mostHeaderBytes = 130
	// extraShare allows for acknowledgements, credits and a few resends.
	extraShare = 0.10
	// unseenShare is how little of the traffic a counter shows if it does not cover that traffic at all.
	unseenShare = 0.05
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
	{"sent_pkts", "rcvd_pkts", 0}, // rxe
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

// judgeCounts holds the rise in the sender's and the receiver's counters to a stream.
func judgeCounts(s stream, sender, receiver map[string]uint64) (diagnose.Outcome, string) {
	for _, counter := range trafficCounters {
		least, most := counter.bounds(s)
		sent := float64(sender[counter.sent])
		received := float64(receiver[counter.received])
		if max(sent, received) <= unseenShare*least {
			continue
		}
		unit := fmt.Sprintf("%d bytes", s.messages*s.size)
		if counter.bytes == 0 {
			unit = fmt.Sprintf("%.0f packets", least)
		}
		evidence := fmt.Sprintf("stride counted %s; %s shows %.1f%% of that and %s %.1f%%",
			unit, counter.sent, 100*sent/least, counter.received, 100*received/least)
		switch {
		case min(sent, received) < least:
			return diagnose.Fail, evidence + ", so stride counts more than the port carried"
		case max(sent, received) > most:
			return diagnose.Fail, fmt.Sprintf("%s, where headers explain up to %.0f%%; "+
				"unless other traffic used the port, stride counts too little", evidence, 100*most/least)
		}
		return diagnose.Pass, evidence
	}
	return diagnose.Unknown, "the port has no counter that shows this traffic"
}

// checkCounters runs a plain stream, whose loop is the one behind stride's usual figures.
func (p *path) checkCounters(ctx context.Context, way string) {
	sharesMachine := !p.isLoopback() && p.client.facts.BootID == p.server.facts.BootID
	if sharesMachine {
		return // other pairs may be using these ports, whose counters were checked alone
	}
	var outcome diagnose.Outcome
	var evidence string
	for range countTries {
		var err error
		outcome, evidence, err = p.countStream(ctx, way)
		if err != nil {
			p.record(ctx, "counters", diagnose.Fail, "%sa plain stream failed: %v", through(way), err)
			return
		}
		if outcome != diagnose.Fail {
			break
		}
	}
	if outcome != diagnose.Unknown {
		evidence = through(way) + evidence
	}
	p.record(ctx, "counters", outcome, "%s", evidence)
}

// streamVerb is Write where the devices have it.
func (p *path) streamVerb() string {
	if p.has(p.reliable(), rdma.Write) {
		return spec.Write
	}
	return spec.Send
}

func (p *path) countStream(ctx context.Context, way string) (diagnose.Outcome, string, error) {
	verb := p.streamVerb()
	test := spec.Measure.Set(spec.Verb.Set(p.Choices, verb), spec.Bandwidth)
	test = spec.Duration.Set(spec.Size.Set(test, []uint64{p.fit(verb, countedSize)}), countedTime)

	before, err := p.readCounters(ctx)
	if err != nil {
		return "", "", err
	}
	run, err := p.measure(ctx, way, test)
	if err = cmp.Or(err, p.flawOf(run)); err != nil {
		p.keep(run)
		return "", "", err
	}
	after, err := p.readCounters(ctx)
	if err != nil {
		return "", "", err
	}

	point := run.Points[0]
	p.gbps = point.BandwidthGbps
	mtu, _ := strconv.Atoi(settingOf(run, spec.MTU.Key())) // iWARP has no such setting
	mtu = cmp.Or(mtu, p.client.device().Port(p.client.port.Port).MTU)
	rise := after.Since(before)
	sent := stream{messages: point.Messages, size: point.SizeBytes, mtu: uint64(mtu)}
	outcome, evidence := judgeCounts(sent, rise["client"], rise["server"])
	return outcome, evidence, nil
}

func (p *path) readCounters(ctx context.Context) (host.Counters, error) {
	counters := host.Counters{}
	for side, e := range map[string]end{"client": p.client, "server": p.server} {
		port := protocol.LocalPort{Device: e.port.Name, Number: e.port.Port}
		counts, err := cluster.Ask(ctx, e.node, protocol.PortCounts, port)
		if err != nil {
			return nil, fmt.Errorf("reading the counters of %s: %w", e, err)
		}
		counters[side] = counts
	}
	return counters, nil
}
