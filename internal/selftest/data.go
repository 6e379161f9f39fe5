package selftest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/diagnose"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
)

const (
	// streamTime is for each size. On a NIC it takes every ring round many times.
	streamTime = 30 * time.Millisecond
	// streamDepth is shallow, so that the time to fill a queue with patterns cannot pass for an outage.
	streamDepth = 16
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
	if p.client.device().Kind == rdma.Hardware && p.has(p.reliable(), rdma.Read) {
		reads := spec.QPs.Set(verified(p.Choices, spec.Read, spec.Bandwidth, 64), 1)
		tests = append(tests, spec.Count.Set(reads, wrappingCount))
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
			sizes = append(sizes, p.fit(stream.verb, size))
		}
		test := verified(p.Choices, stream.verb, spec.Bandwidth, sizes...)
		add(spec.TxDepth.Set(spec.QPs.Set(test, 2), streamDepth), streamTime)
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

// errNoSuchWay is for a provider that posts through ibv_post_send when it is asked for ibv_wr.
var errNoSuchWay = errors.New("the provider lacks it")

// checkData returns the ways of posting in which data arrived whole, and whether those are all that the path has.
func (p *path) checkData(ctx context.Context) (sound []string, intact bool) {
	intact = true
	for _, way := range p.ways() {
		messages, names, err := p.sendVerified(ctx, way)
		switch {
		case errors.Is(err, errNoSuchWay):
		case err != nil:
			p.record(ctx, "data", diagnose.Fail, "%s%v", through(way), err)
			intact = false
		default:
			p.record(ctx, "data", diagnose.Pass, "%severy byte of %d messages was right, in %s",
				through(way), messages, strings.Join(names, ", "))
			sound = append(sound, way)
		}
	}
	return sound, intact
}

// sendVerified ends at the first test that fails.
func (p *path) sendVerified(ctx context.Context, way string) (messages uint64, names []string, err error) {
	for i, test := range p.dataTests(way) {
		name := test.Name()
		if spec.Connection.In(test) {
			name += " over " + spec.Connection.Of(test)
		}
		run, err := p.measure(ctx, way, test)
		if err = cmp.Or(err, p.flawOf(run)); err != nil {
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

// flawOf is what went wrong in a test that ran to its end, or nil.
func (p *path) flawOf(run *result.Run) error {
	flaws := []string{"direct-path-off", "message-loss"}
	// A software device stands still whenever the kernel's threads get no CPU.
	if p.client.device().Kind == rdma.Hardware {
		flaws = append(flaws, "outage")
	}
	for _, finding := range run.Findings {
		if slices.Contains(flaws, finding.ID) {
			return errors.New(finding.Message)
		}
	}
	return nil
}

func (p *path) checkConformance(ctx context.Context, way string) {
	request := protocol.ConformRequest{Port: p.localPort(), PostAPI: way}
	reply, err := protocol.Conform.Call(ctx, p.client.node.Client, protocol.ConformTimeout, request)
	switch {
	case err != nil:
		p.record(ctx, "conformance", diagnose.Fail, "%sthe cases could not be run: %v", through(way), err)
	case len(reply.Failures) > 0:
		p.record(ctx, "conformance", diagnose.Fail, "%s%s", through(way), strings.Join(reply.Failures, "; "))
	default:
		p.record(ctx, "conformance", diagnose.Pass, "%s%d cases passed on %s",
			through(way), reply.Cases, strings.Join(reply.Settings, ", "))
	}
}
