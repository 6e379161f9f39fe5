package selftest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"stride/internal/control"
	"stride/internal/diagnose"
	"stride/internal/rdma"
	"stride/internal/spec"
)

const (
	// streamTime is for each size. On a NIC it takes every ring round many times.
	streamTime = 30 * time.Millisecond
	// streamDepth is shallow, so that the time to fill a queue with patterns cannot pass for an outage.
	streamDepth = 16
	streamQPs   = 2
	// hugeSize is the largest that perftest's -a sends.
	hugeSize = 8 << 20
	// wrappingCount takes one QP past the 16 bits in which NICs count its requests.
	wrappingCount = 100_000
	// unreliableTime is longer, since a rare loss needs many messages to show.
	unreliableTime = 150 * time.Millisecond
)

// streamSizes cross a packet's end, fit inline, fill a cache line, and take many packets.
var streamSizes = []uint64{4097, 1, 64, 128 << 10}

// verified is a test that checks every byte.
func verified(choices spec.Spec, verb, measure string, sizes ...uint64) spec.Spec {
	test := spec.Verify.Set(spec.Measure.Set(spec.Verb.Set(choices, verb), measure), true)
	if len(sizes) > 0 {
		test = spec.Size.Set(test, sizes)
	}
	return test
}

// ways lists the ways of posting that the path may have. soft0 has one, with no name.
func (p *path) ways() []string {
	switch {
	case p.client.device().Kind == rdma.Builtin:
		return []string{""}
	case !p.has(rdma.RC, rdma.Send): // SRD
		return []string{rdma.PostExtended}
	case p.client.device().DirectPath && p.server.device().DirectPath:
		return []string{rdma.PostSend, rdma.PostExtended, rdma.PostDirect}
	}
	return []string{rdma.PostSend, rdma.PostExtended}
}

func (p *path) has(connection rdma.Connection, op rdma.Op) bool {
	return slices.Contains(p.client.device().Ops[connection], op) &&
		slices.Contains(p.server.device().Ops[connection], op)
}

// reliable is the QP type that tests use unasked.
func (p *path) reliable() rdma.Connection {
	if p.has(rdma.RC, rdma.Send) {
		return rdma.RC
	}
	return rdma.SRD
}

// dataTests lists a verified test of each verb and of each QP type that may lose messages.
func (p *path) dataTests(way string) []spec.Spec {
	var tests []spec.Spec
	if p.client.device().Kind == rdma.Hardware {
		tests = p.countedTests()
	}
	add := func(test spec.Spec, length time.Duration) { tests = append(tests, spec.Duration.Set(test, length)) }
	for _, stream := range []struct {
		verb  string
		op    rdma.Op
		sizes []uint64
	}{
		{spec.Send, rdma.Send, streamSizes},
		{spec.Write, rdma.Write, streamSizes},
		{spec.Read, rdma.Read, streamSizes},
		{spec.Atomic, rdma.FetchAdd, nil},
	} {
		if !p.has(p.reliable(), stream.op) {
			continue
		}
		var sizes []uint64
		for _, size := range stream.sizes {
			sizes = append(sizes, p.fit(stream.verb, size, streamQPs*streamDepth))
		}
		test := verified(p.Choices, stream.verb, spec.Bandwidth, sizes...)
		add(withDepth(spec.QPs.Set(test, streamQPs), streamDepth), streamTime)
	}
	// A round trip has one message in flight, so a loss is never that of a slow receiver.
	roundTrips := verified(p.Choices, spec.Send, spec.Latency, 200)
	add(roundTrips, streamTime)
	for _, connection := range []rdma.Connection{rdma.UC, rdma.UD} {
		if p.has(connection, rdma.Send) && way != rdma.PostDirect && !spec.RDMACM.Of(p.Choices) {
			add(spec.Connection.Set(roundTrips, string(connection)), unreliableTime)
		}
	}
	return tests
}

// countedTests lists the tests that would take a software device too long.
func (p *path) countedTests() []spec.Spec {
	var tests []spec.Spec
	if p.has(p.reliable(), rdma.Read) {
		reads := spec.QPs.Set(verified(p.Choices, spec.Read, spec.Bandwidth, 64), 1)
		tests = append(tests, spec.Count.Set(reads, wrappingCount))
	}
	const hugeCount = 2
	verb := p.streamVerb()
	huge := spec.QPs.Set(verified(p.Choices, verb, spec.Bandwidth, p.fit(verb, hugeSize, hugeCount)), 1)
	return append(tests, spec.Count.Set(withDepth(huge, hugeCount), hugeCount))
}

// withDepth keeps a test's buffers small, since each verified message in flight has its own.
func withDepth(test spec.Spec, depth int) spec.Spec {
	if verb := spec.Verb.Of(test); verb == spec.Send || verb == spec.Write {
		test = spec.RxDepth.Set(test, depth)
	}
	return spec.TxDepth.Set(test, depth)
}

// errNoSuchWay is for a provider that posts through ibv_post_send when it is asked for ibv_wr.
var errNoSuchWay = errors.New("the provider lacks it")

// checkData returns the ways of posting in which data arrived whole, and whether those are all that the path has.
func (p *path) checkData(ctx context.Context) (working []string, intact bool) {
	intact = true
	for _, way := range p.ways() {
		messages, names, err := p.sendVerified(ctx, way)
		switch {
		case errors.Is(err, errNoSuchWay):
		case err != nil:
			p.record(ctx, dataCheck, diagnose.Fail, "%s%v", through(way), err)
			intact = false
		default:
			p.record(ctx, dataCheck, diagnose.Pass, "%severy byte of %d messages was right, in %s",
				through(way), messages, strings.Join(names, ", "))
			working = append(working, way)
		}
	}
	return working, intact
}

// isLoss reports whether a test lost some of its messages, or all of them.
func isLoss(err error) bool {
	found, _ := errors.AsType[flaw](err)
	return found.ID == lossFinding || control.CauseOf(err) == control.NoPath
}

// sendVerified ends at the first test that fails.
func (p *path) sendVerified(ctx context.Context, way string) (messages uint64, names []string, err error) {
	for i, test := range p.dataTests(way) {
		name := test.Name()
		if spec.Connection.In(test) {
			name += " over " + spec.Connection.Of(test)
		}
		run, err := p.measure(ctx, way, test)
		// An echo that gets no CPU for a while counts as lost too, so only loss that comes again fails.
		if spec.Connection.In(test) && isLoss(err) {
			run, err = p.measure(ctx, way, test)
			if err == nil && p.client.device().Kind == rdma.Hardware {
				p.record(ctx, dataCheck, undecided, "%s%s lost a message, but none in a second try; "+
					"run this again when the hosts are idle", through(way), name)
			}
		}
		if spec.Connection.In(test) && control.CauseOf(err) == control.Unsupported {
			p.record(ctx, dataCheck, diagnose.Unknown, "%s%s was left out: %v", through(way), name, err)
			continue
		}
		if err != nil {
			p.keep(run)
			return 0, nil, fmt.Errorf("%s failed: %w", name, err)
		}
		if i == 0 && way == rdma.PostExtended && settingOf(run, "client_post_api") == rdma.PostSend {
			return 0, nil, errNoSuchWay
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
		for _, point := range run.Points {
			messages += point.Messages
		}
	}
	return messages, names, nil
}
