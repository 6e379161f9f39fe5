package pair

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/diagnose"
	"stride/internal/inventory"
	"stride/internal/rdma"
	"stride/internal/route"
	"stride/internal/spec"
	"stride/internal/tuning"
)

const (
	// fullSize is many packets at any MTU.
	fullSize = 64 << 10
	// passTime is how long one message may take before it counts as dropped.
	passTime = 900 * time.Millisecond
)

// PathCheck is what passes over one rail.
type PathCheck struct {
	Rail diagnose.Rail
	// Passages goes from the client to the server, then back.
	Passages [2]diagnose.Passage
}

// CheckPaths finds out, for every rail or the ones that test names, whether RDMA passes each way
// and up to which size. faults are those of the other fabric ports. Of test it takes only the
// options that choose devices and shape packets. roles, where not nil, stand for each end's own.
func (c *Client) CheckPaths(ctx context.Context, test spec.Spec, roles [2]inventory.Inventory) (
	checks []PathCheck, faults []diagnose.Check, err error,
) {
	test = surveyed(test, spec.Timeout.Option)
	if !spec.Device.In(test) {
		test = spec.Device.Set(test, []spec.DeviceName{{Name: spec.AllDevices}})
	}
	s := &session{Client: c, test: Test{Name: "path check", Spec: test}, roles: roles}
	err = s.during(ctx, func() error {
		for _, rail := range s.choice.Rails {
			check, err := s.over(rail).checkRail(ctx, 0, test)
			if err != nil {
				return err
			}
			checks = append(checks, check)
		}
		return nil
	})
	return checks, slices.Concat(s.gaps, s.warnings), err
}

// checkRail replaces the session's queues with its own.
func (s *session) checkRail(ctx context.Context, rail int, test spec.Spec) (check PathCheck, err error) {
	// A reliable connection keeps chance loss from passing for a dead path.
	probe := streamOver(test, spec.Send).Without(spec.Connection.Option)
	probe = spec.QPs.Set(spec.Events.Set(spec.Size.Set(probe, []uint64{1}), true), 1)
	tuned, err := s.resolve(probe)
	if err != nil {
		return check, err
	}
	largest, _ := tuning.LargestMessage(tuned.Spec, s.tuningEnds())
	largest = min(largest, fullSize)
	resolved := spec.Size.Set(tuned.Spec, []uint64{largest})
	check.Rail = s.diagnoseRails(resolved)[rail]

	coarse := []uint64{1}
	for size := uint64(256); size <= largest; size *= 2 {
		coarse = append(coarse, size)
	}
	for _, from := range []protocol.Side{client, server} {
		passage := &check.Passages[from]
		passage.From = s.portName(from, rail)
		passage.To = s.portName(from.Other(), rail)
		p := newPlan(spec.Reverse.Set(resolved, from == server), spec.Spec{}, []route.Rail{s.choice.Rails[rail]})
		if err := s.trySizes(ctx, p, coarse, passage); err != nil {
			return check, err
		}
		if passage.Largest == 0 || passage.Problem == "" {
			continue
		}
		// Small messages pass and large ones do not: narrow down where, which gives away the path's MTU.
		var fine []uint64
		step := max(4, passage.FailedAt/256)
		for size := passage.Largest - passage.Largest%step + step; size < passage.FailedAt; size += step {
			fine = append(fine, size)
		}
		if err := s.trySizes(ctx, p, fine, passage); err != nil {
			return check, err
		}
	}
	return check, nil
}

// arrives reports whether a receiver sees its one message. The sender's QP may have given up before
// the receiver's thread ever ran.
func (s *session) arrives(ctx context.Context, receiver *remote) (bool, error) {
	const look = 50 * time.Millisecond
	for range passTime / 2 / look {
		state, err := stepAwait.call(ctx, receiver, s.stepTime(), protocol.AwaitRequest{Wait: look})
		if err != nil || len(state.Jobs) == 1 && state.Jobs[0].Arrived > 0 {
			return err == nil, err
		}
	}
	return false, nil
}

func (s *session) portName(at protocol.Side, rail int) string {
	return fmt.Sprintf("%s (%s)", s.ends[at], at.Of(s.choice.Rails[rail]))
}

// trySizes sends one message of each size over new queues, until one is not answered.
func (s *session) trySizes(ctx context.Context, p protocol.PairPlan, sizes []uint64, passage *diagnose.Passage) error {
	err := s.connect(ctx, p)
	if control.CauseOf(err) == control.NoPath {
		passage.FailedAt = sizes[0]
		passage.Problem = err.Error()
		passage.Unanswered = true
		return nil
	}
	if err != nil {
		return err
	}
	for _, size := range sizes {
		_, err := s.runPhase(ctx, oneMessage(size))
		if err == nil {
			passage.Largest = size
			continue
		}
		if control.CauseOf(err) != control.NoPath {
			return err
		}
		// rxe resends for ever, and has no NIC that could stall.
		_, stoodStill := errors.AsType[*stall](err)
		from := p.Workers[0].Initiator
		inKernel := s.offers[from].Facts.Device(from.Of(p.Rails[0]).Device).Kind == rdma.KernelSoftware
		passage.Unanswered = !stoodStill || inKernel
		// If the message is there, only its acknowledgement was lost, and the other way is at fault.
		arrived, err := s.arrives(ctx, s.ends[from.Other()])
		if arrived {
			passage.Largest = size
		} else {
			passage.FailedAt = size
			passage.Problem = "the message never arrived"
		}
		return err
	}
	return nil
}

// explainSilence adds, to an error of traffic that got no answer, what a look at the path shows.
func (s *session) explainSilence(ctx context.Context, failed error) error {
	if control.CauseOf(failed) != control.NoPath || ctx.Err() != nil {
		return failed
	}
	stood, stoodStill := errors.AsType[*stall](failed)
	if slices.ContainsFunc(s.choice.Rails, func(rail route.Rail) bool { return rail.Protocol == rdma.IWARP }) {
		if s.connected {
			return fmt.Errorf("%w; its TCP connections were made, so the ports are open: "+
				"check the link, the MTU along the path, and both hosts' kernel logs (dmesg)", failed)
		}
		return fmt.Errorf("%w; iWARP is TCP, so check the routes between the devices' addresses, and the MTU", failed)
	}
	var faults []string
	for rail := range s.choice.Rails {
		test := s.test.Spec.Without(spec.RDMACM.Option)
		if s.managedMTUs != nil {
			test = spec.MTU.Set(test, s.managedMTUs[rail])
		}
		check, err := s.checkRail(ctx, rail, test)
		if err != nil {
			return failed
		}
		faults = append(faults, s.pathFaults(rail, check, stood)...)
	}
	switch {
	case faults != nil:
	case stoodStill:
		faults = []string{"single messages pass both ways over new QPs, so the path is open; " + stood.advice()}
	default:
		faults = []string{
			"single messages pass both ways, so suspect loss under load (PFC, ECN) or a link that flaps, " +
				"and see stride doctor",
		}
	}
	return fmt.Errorf("%w. A look at the path: %s", failed, strings.Join(faults, "; "))
}

// pathFaults blames the network only where packets are known to have left a NIC. stood is nil
// unless the test's traffic stood still without an error.
func (s *session) pathFaults(rail int, check PathCheck, stood *stall) []string {
	there := check.Passages[client]
	back := check.Passages[server]
	dropped := "dropped"
	advice := "check firewalls and ACLs (RoCE v2 is UDP port 4791), the routes between the ports' own addresses, " +
		"and the GIDs (-x)"
	if stood != nil && !there.Unanswered && !back.Unanswered {
		dropped = "dropped or never sent"
		advice = stood.advice()
	}
	if there.Largest == 0 && back.Largest == 0 {
		return []string{fmt.Sprintf("no RDMA passes either way between %s and %s; %s", there.From, there.To, advice)}
	}
	var faults []string
	for _, passage := range check.Passages {
		switch {
		case passage.Largest == 0:
			return []string{fmt.Sprintf("RDMA from %s to %s is %s, while it passes the other way; %s",
				passage.From, passage.To, dropped, advice)}
		case passage.Problem != "":
			faults = append(faults, fmt.Sprintf("from %s to %s the largest size that passes is %d bytes",
				passage.From, passage.To, passage.Largest))
		}
	}
	if faults == nil {
		return nil
	}
	mtu := func(at protocol.Side) string {
		own := at.Of(s.choice.Rails[rail])
		port := s.offers[at].Facts.Device(own.Device).Port(own.Port)
		if netdev := port.Netdev(); netdev.MTU > 0 {
			return fmt.Sprintf("%d (%s: %d) on the %s", port.MTU, netdev.Name, netdev.MTU, at)
		}
		return fmt.Sprintf("%d on the %s", port.MTU, at)
	}
	mtus := fmt.Sprintf("the MTU is %s and %s", mtu(client), mtu(server))
	return append(faults, mtus+", so something between them has a smaller one; raise that, or lower --mtu")
}
