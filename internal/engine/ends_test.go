package engine_test

import (
	"context"
	"net/netip"
	"time"

	"golang.org/x/sync/errgroup"

	"stride/internal/engine"
	"stride/internal/rdma"
	"stride/internal/rdma/iwarp"
	"stride/internal/route"
	"stride/internal/spec"
)

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

var shared = engine.Place{CPU: -1, Shared: true}

// ends is a connected pair of links on soft0, which enforces queue depths and ends the connection
// when a Send finds no receive.
type ends struct{ initiator, target *engine.Link }

// meddler may wrap the queue of an end, to watch or damage what passes.
type meddler func(role engine.Role, queue rdma.Queue) rdma.Queue

type meddledDevice struct {
	rdma.Device
	role   engine.Role
	meddle meddler
}

func (d meddledDevice) NewQueue(config rdma.QueueConfig) (rdma.Queue, error) {
	queue, err := d.Device.NewQueue(config)
	if err != nil || d.meddle == nil {
		return queue, err
	}
	return d.meddle(d.role, queue), nil
}

func connect(t tester, s spec.Spec, meddle meddler) ends {
	t.Helper()
	device, err := iwarp.Provider{}.Open(iwarp.Name)
	must(t, err)
	t.Cleanup(func() { must(t, device.Close()) })
	open := func(role engine.Role) *engine.Link {
		link, err := engine.NewLink(meddledDevice{device, role, meddle}, engine.LinkConfig{
			Spec:     s,
			Role:     role,
			QPs:      spec.QPs.Of(s),
			Port:     device.Info().Ports[0],
			Allocate: engine.HostAllocator(s, -1),
		})
		must(t, err)
		t.Cleanup(func() { must(t, link.Close()) })
		return link
	}
	e := ends{open(engine.Initiator), open(engine.Target)}
	listener, err := device.Listen(netip.MustParseAddrPort("127.0.0.1:0"))
	must(t, err)
	defer func() { must(t, listener.Close()) }()
	paths := route.Paths(s, route.End{}, route.End{}, e.target.Offer().Endpoints, 0)
	group, ctx := errgroup.WithContext(context.Background())
	group.Go(func() error { return e.target.Queue().Accept(ctx, listener, rdma.Nonce{1}, paths) })
	group.Go(func() error {
		targets := rdma.Targets(listener.Addr(), len(paths))
		return e.initiator.Queue().Dial(ctx, netip.Addr{}, targets, rdma.Nonce{1}, paths)
	})
	must(t, group.Wait())
	must(t, e.initiator.Start(e.target.Offer()))
	must(t, e.target.Start(e.initiator.Offer()))
	_, _, err = runJobs(e.initiator.Greet(), e.target.Idle(), 0, false)
	must(t, err)
	return e
}

// run runs a task, which is told to finish after stopAfter unless that is 0.
func (e ends) run(t tester, task engine.Task, stopAfter time.Duration) (sent, received engine.Outcome, err error) {
	t.Helper()
	sender, err := e.initiator.NewJob(task)
	must(t, err)
	task.Count = 0
	receiver, err := e.target.NewJob(task)
	must(t, err)
	return runJobs(sender, receiver, stopAfter, e.target.CountsArrivals())
}

func runJobs(
	sender, receiver *engine.Job,
	stopAfter time.Duration,
	counts bool,
) (sent, received engine.Outcome, err error) {
	receiver.Start(shared, 0)
	sender.Start(shared, 0)
	if stopAfter > 0 {
		time.Sleep(stopAfter)
		sender.Finish()
	}
	select {
	case <-sender.Done():
	case <-receiver.Done():
		sender.Abort()
	case <-time.After(time.Minute):
		sender.Abort()
	}
	sent, sendErr := sender.Wait()
	// A completion does not mean that the receiver has polled the message.
	completed, _ := sender.Progress()
	for ; counts && sendErr == nil && !ended(receiver); time.Sleep(time.Millisecond) {
		if _, arrived := receiver.Progress(); arrived >= completed {
			break
		}
	}
	receiver.Finish()
	if received, err = receiver.Wait(); err == nil {
		err = sendErr
	}
	return sent, received, err
}

func ended(job *engine.Job) bool {
	select {
	case <-job.Done():
		return true
	default:
		return false
	}
}
