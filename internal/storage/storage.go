// Package storage coordinates a storage benchmark on one host or many. Package gds is each host's side.
//
// A client is one host. Its parts are its folders, each with a GPU or none. Every client has its files
// ready before any starts, and all start each point at one instant.
package storage

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/control"
	"stride/internal/fabric/hostlist"
	"stride/internal/gds"
	"stride/internal/host"
	"stride/internal/result"
	"stride/internal/spec"
)

// closeTimeout is long enough to free large files, whose space the next test may need.
const closeTimeout = 30 * time.Second

// Clients are the hosts that measure together.
type Clients struct {
	nodes []*cluster.Node
	// launched is set unless the one client is this process.
	launched bool
}

// Here makes this process the only client. Call leave when it has finished.
func Here(system host.System) (clients Clients, leave func()) {
	node := cluster.InProcess(system, netip.Addr{})
	return Clients{nodes: []*cluster.Node{node}}, node.Close
}

// On makes each of the launched hosts a client. A drained or cordoned one stops the test, but has not failed.
func On(hosts *cluster.Cluster) (Clients, error) {
	if slices.ContainsFunc(hosts.Nodes, (*cluster.Node).IsWithheld) {
		return Clients{}, hosts.Absent()
	}
	return Clients{nodes: hosts.Nodes, launched: true}, hosts.NoneAnswer()
}

type client struct {
	*cluster.Node
	number int
	layout protocol.StorageLayout
	filled protocol.StorageFilled
}

// run is a job under way.
type run struct {
	gds.Job
	rec      *result.Recorder
	clients  []*client
	launched bool
}

// Measure runs a valid job, and records it with any failure. A client that fails ends the job, since
// the figures of the others would be those of a lighter load.
func (c Clients) Measure(ctx context.Context, job gds.Job, rec *result.Recorder) error {
	r := &run{Job: job, rec: rec, launched: c.launched}
	for i, node := range c.nodes {
		r.clients = append(r.clients, &client{Node: node, number: i})
	}
	current, err := r.measure(ctx)
	if ctx.Err() == nil {
		// After an interrupt, each agent frees its files as its coordinator leaves.
		if closeErr := r.close(ctx); err == nil {
			err = closeErr
		}
	}
	switch {
	case err == nil:
	case ctx.Err() != nil:
		rec.EndTest(current, result.Interrupted, err)
	default:
		rec.EndTest(current, result.Failed, err)
	}
	return err
}

// measure also gives the test that it had come to.
func (r *run) measure(ctx context.Context) (result.Test, error) {
	if err := r.prepare(ctx); err != nil {
		return r.unstarted(), err
	}
	var current result.Test
	for _, test := range r.tests() {
		current = test.Test
		r.rec.StartTest(current)
		r.addFindings(current.Name, func(c *client) []result.Finding { return c.findings(test.sizes) })
		for repeat := 1; repeat <= spec.Repeat.Of(r.Spec); repeat++ {
			for _, size := range test.sizes {
				point := result.Point{Test: current.Name, Repeat: repeat, SizeBytes: size}
				if err := r.measurePoint(ctx, point); err != nil {
					return current, err
				}
			}
		}
	}
	return current, nil
}

// prepare has every client look before any writes, so that all that are unfit are named at once.
func (r *run) prepare(ctx context.Context) error {
	err := r.onAll(ctx, func(c *client) (err error) {
		request := protocol.StorageRequest{Spec: r.Asked, Client: c.number, Clients: len(r.clients)}
		c.layout, err = protocol.StorageOpen.Call(ctx, c.Client, 0, request)
		if err == nil && len(c.layout.Parts) == 0 {
			return control.ErrProtocol
		}
		return err
	})
	for _, c := range r.clients {
		if len(c.layout.Parts) > 0 {
			c.layout.Host.Name = c.Name
			r.rec.AddHost(c.layout.Host)
		}
	}
	if err != nil {
		return err
	}
	if err := errors.Join(r.checkAlike(), r.checkSpace()); err != nil {
		return err
	}
	return r.untilOneFails(ctx, func(ctx context.Context, c *client) (err error) {
		c.filled, err = protocol.StorageFill.Call(ctx, c.Client, 0, protocol.Nothing{})
		lacksPaths := func(size uint64) bool { return len(c.filled.Paths[size]) != len(c.layout.Parts) }
		if err == nil && slices.ContainsFunc(r.Spec.Sizes(), lacksPaths) {
			return control.ErrProtocol
		}
		return err
	})
}

func (c *client) readsExisting() bool { return c.layout.Files > 0 }

func (r *run) checkAlike() error {
	first := r.clients[0]
	for _, c := range r.clients {
		if c.readsExisting() != first.readsExisting() || len(c.layout.Parts) != len(first.layout.Parts) {
			return fmt.Errorf("what is a file on one of %s and %s is a folder on the other; check their mounts",
				first.Name, c.Name)
		}
	}
	return nil
}

// checkSpace adds up the scratch files of all the parts that share a file system. It leaves a little
// for the file system's own needs and for others.
func (r *run) checkSpace() error {
	const spare = 64 << 20
	if r.clients[0].readsExisting() {
		return nil
	}
	need := map[string]float64{}
	for _, c := range r.clients {
		for _, part := range c.layout.Parts {
			need[part.Volume] += float64(r.FileBytes) * float64(r.Threads())
		}
	}
	failures := make([]error, len(r.clients))
	for i, c := range r.clients {
		for _, part := range c.layout.Parts {
			if need[part.Volume]+spare > part.FreeBytes {
				failures[i] = fmt.Errorf("%s has %.0f MiB free, and the test needs %.0f MiB there and %d to spare; "+
					"use a smaller --file-size or fewer --threads",
					part.Folder, part.FreeBytes/(1<<20), need[part.Volume]/(1<<20), spare>>20)
			}
		}
	}
	return r.joinFailures(failures)
}

func (r *run) close(ctx context.Context) error {
	return r.onAll(ctx, func(c *client) error {
		_, err := protocol.StorageClose.CallOrAbandon(ctx, c.Client, closeTimeout, protocol.Nothing{})
		if _, slow := errors.AsType[*control.TimeoutError](err); slow {
			return nil // the figures stand, and the agent goes on freeing the files
		}
		return err
	})
}

// onAll calls do for every client at once, and names those that fail.
func (r *run) onAll(ctx context.Context, do func(*client) error) error {
	failures := make([]error, len(r.clients))
	cluster.All(r.clients, func(i int, c *client) {
		failures[i] = c.Lost()
		if failures[i] == nil {
			failures[i] = do(c)
		}
	})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return r.joinFailures(failures)
}

// untilOneFails is onAll for long steps. The clients that it stops are not at fault.
func (r *run) untilOneFails(ctx context.Context, do func(context.Context, *client) error) error {
	step, stop := context.WithCancel(ctx)
	defer stop()
	return r.onAll(ctx, func(c *client) error {
		err := do(step, c)
		if step.Err() != nil && c.Lost() == nil {
			return nil
		}
		if err != nil {
			stop()
		}
		return err
	})
}

// joinFailures makes one error of each client's, or nil. It is the user's mistake if every client refused.
func (r *run) joinFailures(failures []error) error {
	var failed []string
	var texts grouping
	refused := 0
	for i, err := range failures {
		if err == nil {
			continue
		}
		if errors.Is(err, control.ErrStopped) {
			return err // this process was frozen, which is no client's fault
		}
		if control.CauseOf(err).IsRefusal() {
			refused++
		}
		failed = append(failed, r.clients[i].Name)
		texts.add(err.Error(), r.clients[i].Name)
	}
	if failed == nil {
		return nil
	}
	message := texts.order[0]
	if r.launched {
		message = texts.String()
	}
	switch {
	case refused == len(failures):
		return &spec.Error{Reason: message}
	case len(r.clients) > 1:
		return fmt.Errorf("%d of %d clients failed (%s); %s",
			len(failed), len(r.clients), hostlist.Compress(failed), message)
	}
	return errors.New(message)
}

// grouping gathers the hosts that say the same.
type grouping struct {
	order []string
	hosts map[string][]string
}

func (g *grouping) add(text, host string) {
	if g.hosts == nil {
		g.hosts = map[string][]string{}
	}
	if g.hosts[text] == nil {
		g.order = append(g.order, text)
	}
	g.hosts[text] = append(g.hosts[text], host)
}

// String gives the first few texts, each after its hosts.
func (g *grouping) String() string {
	const most = 4
	var lines []string
	for _, text := range g.order[:min(len(g.order), most)] {
		lines = append(lines, hostlist.Brief(g.hosts[text])+": "+text)
	}
	return strings.Join(lines, "; ")
}
