package prober_test

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"stride/internal/cluster"
	"stride/internal/fabric"
	"stride/internal/fabric/plan"
	"stride/internal/flow"
	"stride/internal/launch"
	"stride/internal/spec/spectest"
	"stride/internal/topology/traced"
	"stride/test/need"
)

// watch is a watcher, with the readings of each key added up.
type watch struct {
	*fabric.Watcher
	t    *testing.T
	sums map[flow.Key]flow.Reading
	// stalls holds each host's longest.
	stalls map[int]time.Duration
}

func startWatch(t *testing.T, c *cluster.Cluster, options string, rate float64, keys ...flow.Key) *watch {
	t.Helper()
	w := &watch{Watcher: fabric.NewWatcher(c, spectest.Of(t, options).Without(plan.Ports...)), t: t}
	w.reset()
	w.setRate(rate, keys...)
	return w
}

func (w *watch) reset() {
	w.sums = map[flow.Key]flow.Reading{}
	w.stalls = map[int]time.Duration{}
}

func (w *watch) setRate(rate float64, keys ...flow.Key) {
	rates := map[flow.Key]float64{}
	for _, key := range keys {
		rates[key] = rate
	}
	w.Set(w.t.Context(), rates)
}

func (w *watch) collect() flow.Report {
	report := w.Collect(w.t.Context())
	for _, reading := range report.Flows {
		sum := w.sums[reading.Key]
		reading.Sent += sum.Sent
		reading.Lost += sum.Lost
		reading.Unjudged += sum.Unjudged
		reading.Trips = append(sum.Trips, reading.Trips...)
		if reading.Timing == "" {
			reading.Timing = sum.Timing
		}
		w.sums[reading.Key] = reading
	}
	for i, health := range report.Hosts {
		w.stalls[i] = max(w.stalls[i], health.Stall)
	}
	return report
}

// until collects until a key's sum is enough, and gives that.
func (w *watch) until(key flow.Key, enough func(flow.Reading) bool) flow.Reading {
	w.t.Helper()
	for deadline := time.Now().Add(time.Minute); !enough(w.sums[key]); w.collect() {
		if time.Now().After(deadline) {
			w.t.Fatalf("the readings stayed at %+v (%v)", w.sums, w.sums[key].Err)
		}
	}
	return w.sums[key]
}

func hasSent(probes uint64) func(flow.Reading) bool {
	return func(sum flow.Reading) bool { return sum.Sent >= probes }
}

func hasTrip(sum flow.Reading) bool { return len(sum.Trips) > 0 }

func isDead(sum flow.Reading) bool { return sum.Dead }

// localAgents lists the processes that this one has started as agents.
func localAgents(t *testing.T) (pids []int) {
	t.Helper()
	need.Program(t, "ps")
	for line := range strings.Lines(run(t, "ps", "-o", "pid=,args=", "--ppid", fmt.Sprint(os.Getpid()))) {
		if pid, err := strconv.Atoi(strings.Fields(line)[0]); err == nil && strings.Contains(line, "fabric agent") {
			pids = append(pids, pid)
		}
	}
	return pids
}

// stopAnAgent holds one of two local agents still for so long, and checks that only its own stall shows.
func (w *watch) stopAnAgent(stop time.Duration, keys ...flow.Key) {
	t := w.t
	t.Helper()
	pid := localAgents(t)[0]
	if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	time.AfterFunc(stop, func() { _ = syscall.Kill(pid, syscall.SIGCONT) })
	w.reset()
	for began := time.Now(); time.Since(began) < stop; {
		w.collect()
	}
	for _, key := range keys {
		sum := w.until(key, func(sum flow.Reading) bool { return sum.Unjudged > 0 })
		sum = w.until(key, hasSent(sum.Sent+50))
		if sum.Lost != 0 || slices.ContainsFunc(sum.Trips, func(trip flow.Trip) bool { return trip.Network > stop/2 }) {
			t.Errorf("with an agent stopped, %+v gave %+v", key, sum)
		}
	}
	if max(w.stalls[0], w.stalls[1]) < stop/2 {
		t.Errorf("a stop of %v shows as the stalls %v", stop, w.stalls)
	}
}

var there, back = flow.Key{From: 0, To: 1}, flow.Key{From: 1, To: 0}

func TestAStoppedAgentLosesNothingOverTCP(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for a stopped agent")
	}
	w := startWatch(t, startLocal(t, 2, "device=soft0").Cluster, "", 100, there, back)
	w.until(there, hasSent(1))
	w.stopAnAgent(time.Second, there, back)
}

func TestWatchedFlowsLeaveTheScansPortsFreeAndShowTheirFaults(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds a fabric")
	}
	t.Parallel()
	if !twoLeaves.Inside(t) {
		return
	}
	c := gather(t, launch.SSH, []string{"node1", "node2"}, "device=soft0")
	w := startWatch(t, c, "", 0, variants(0, 1, 200)...)
	over := keyOver(t, w, "spine1")
	beside := keyOver(t, w, "spine2")
	w.setRate(100, over, beside)
	watched := w.Header(over)

	p := startOnFabric(t, "")
	scanned := p.Header(over)
	p.Cluster.Close()
	if scanned.Source != watched.Source || scanned.Destination.Port() != 61000 || watched.Destination.Port() != 61050 {
		t.Fatalf("the scan has the header %+v, and the watch %+v", scanned, watched)
	}
	w.until(over, hasSent(1))
	w.setRate(0, over)
	tracer := traced.New(c)
	if err := tracer.Trace(t.Context(), []flow.Sample{{Key: over, Header: watched}}, 5*time.Second); err != nil {
		t.Fatal(err)
	}
	known := tracer.Map()
	if route := known.Router.Route(1, 0, watched.Back()); len(route.Links) != 4 {
		t.Errorf("the way back of a paused flow was traced as %+v", route)
	}
	w.setRate(100, over)
	w.reset()
	w.until(over, hasSent(1))

	run(t, "leafspine", "set", "loss:leaf1-spine1:10")
	w.reset()
	lossy := w.until(over, hasSent(300))
	if share := float64(lossy.Lost) / float64(lossy.Sent); share < 0.02 || share > 0.25 {
		t.Errorf("a loss of 10%% shows as %+v", lossy)
	}

	run(t, "leafspine", "set", "loss:leaf1-spine1:100")
	w.until(over, isDead)
	w.reset()
	if dead := w.until(over, hasSent(3)); dead.Lost != dead.Sent || dead.Err != nil {
		t.Errorf("a dead path gave %+v", dead)
	}
	if clean := w.until(beside, hasSent(1)); clean.Lost != 0 {
		t.Errorf("the path beside it gave %+v", clean)
	}

	run(t, "leafspine", "set")
	w.until(over, func(sum flow.Reading) bool { return sum.Sent > sum.Lost+20 })
}
