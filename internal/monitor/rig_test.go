package monitor

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"stride/internal/cluster"
	"stride/internal/control"
	"stride/internal/fabric"
	"stride/internal/spec"
)

// rig is a monitor on a simulated fabric, whose rounds the test runs.
type rig struct {
	*testing.T
	*monitor
	fabric *simulated
	ctx    context.Context
	events []Event
	// told is how many of the events the test has been given.
	told int
}

// simulate runs a test on fake time. prepare may spoil the fabric before the monitor starts.
func simulate(t *testing.T, s shape, seed uint64, prepare, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		r := &rig{T: t, fabric: newSimulated(s, seed), ctx: ctx}
		if prepare != nil {
			prepare(r)
		}
		c := r.gather()
		config := cluster.Config{Hosts: make([]string, len(c.Nodes))}
		var err error
		r.monitor, err = start(ctx, c, Options{
			Watcher: fabric.NewWatcher(c, spec.Spec{}),
			Metrics: NewMetrics(func() uint64 { return 0 }),
			Event:   func(event Event) { r.events = append(r.events, event) },
			Notice:  func(line string) { t.Log(line) },
			Recall: func(ctx context.Context, index int, old *cluster.Node) (*cluster.Node, error) {
				if old.Lost() == nil {
					return c.Recall(ctx, config, index, old)
				}
				conn, err := r.fabric.startAgent(r.ctx, index)
				if err != nil {
					return nil, err
				}
				return old.Successor(ctx, config, index, conn)
			},
		})
		if err != nil {
			t.Fatal(err)
		}
		defer func() {
			cancel()
			r.background.Wait()
			r.closeUnclaimed()
			c.Close()
			time.Sleep(time.Minute) // for frozen agents
		}()
		test(r)
	})
}

func (r *rig) gather() *cluster.Cluster {
	c := new(cluster.Cluster)
	for number := range r.fabric.agents {
		conn, err := r.fabric.startAgent(r.ctx, number)
		if err != nil {
			var theirs *control.Conn
			conn, theirs = control.Pipe()
			_ = theirs.Close()
		}
		c.Nodes = append(c.Nodes, new(cluster.Node))
		c.Nodes[number].Join(conn, hostName(number))
	}
	synctest.Wait()
	if err := c.Survey(r.ctx, cluster.Config{}); err != nil {
		r.Fatal(err)
	}
	return c
}

func (r *rig) setLoss(pattern string, share float64) {
	r.each(pattern, func(c *cable) { c.loss = share })
}

// each changes the cables that match a pattern.
func (r *rig) each(pattern string, change func(*cable)) {
	r.fabric.change(func() {
		for name, c := range r.fabric.cables {
			if matches, _ := path.Match(pattern, name); matches {
				change(c)
			}
		}
	})
}

func (r *rig) kill(number int) {
	a := r.fabric.agents[number]
	r.fabric.change(func() {
		a.down = true
		for _, run := range a.out {
			run.rate = 0
		}
	})
	_ = a.conn.Close()
}

func (r *rig) freeze(number, seconds int) {
	r.fabric.change(func() {
		a := r.fabric.agents[number]
		a.stall = time.Duration(seconds) * time.Second
		a.frozen = time.Now().Add(a.stall)
	})
}

func (r *rig) revive(number int) { r.fabric.change(func() { r.fabric.agents[number].down = false }) }

func (r *rig) step() {
	next := time.Now().Add(roundTime)
	r.runRound(r.ctx)
	time.Sleep(time.Until(next))
}

// newEvents gives the events since the last call, in the simulation's own names.
func (r *rig) newEvents() string {
	var lines []string
	for _, event := range r.events[r.told:] {
		r.Logf("%v", event)
		lines = append(lines, fmt.Sprint(event.Change, " ", r.blamed(event), " ", event.Fault.Kind))
	}
	r.told = len(r.events)
	slices.Sort(lines)
	return strings.Join(lines, ", ")
}

func (r *rig) blamed(event Event) string {
	blames := event.Fault.Blames
	for name, c := range r.fabric.cables {
		ends := []string{c.address.String(), c.address.Next().String()}
		if slices.Equal(slices.Sorted(slices.Values(blames.Addresses)), slices.Sorted(slices.Values(ends))) {
			return name
		}
	}
	return blames.Name
}

// quiet fails if anything is reported within so many seconds.
func (r *rig) quiet(seconds int) {
	r.Helper()
	for end := time.Now().Add(time.Duration(seconds) * time.Second); time.Now().Before(end); {
		r.step()
	}
	if events := r.newEvents(); events != "" {
		r.Fatalf("reported %s", events)
	}
}

// expect fails unless the next events are these, and come within so many seconds. A * stands for any name.
func (r *rig) expect(seconds int, want string) {
	r.Helper()
	began := time.Now()
	for len(r.events)-r.told <= strings.Count(want, ", ") && time.Since(began) < time.Duration(seconds)*time.Second {
		r.step()
	}
	events := r.newEvents()
	matches, _ := path.Match(strings.ReplaceAll(want, "/", "|"), strings.ReplaceAll(events, "/", "|"))
	if !matches {
		r.Fatalf("after %v: got %q, want %q", time.Since(began), events, want)
	}
	r.Logf("after %v of %d s", time.Since(began), seconds)
}
