package fabric

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/flow"
	"stride/internal/host"
	"stride/internal/pinger"
	"stride/internal/rdma"
	"stride/internal/spec"
)

var _ flow.Watcher = (*Watcher)(nil)

// step is one collection: the ends' totals, and what must be reported.
type step struct {
	posted, resent, highest, received uint64
	void                              bool
	sent, lost, unjudged              uint64
	dead                              bool
}

func TestSettling(t *testing.T) {
	for name, c := range map[string]struct {
		overUD bool
		steps  []step
	}{
		"a probe in flight is not lost": {true, []step{
			{posted: 10, highest: 8, received: 8},
			{posted: 20, highest: 18, received: 18, sent: 8},
			{posted: 30, highest: 30, received: 30, sent: 10},
		}},
		"a gap is lost once": {true, []step{
			{posted: 10, highest: 10, received: 8},
			{posted: 20, highest: 20, received: 18, sent: 10, lost: 2},
			{posted: 30, highest: 30, received: 28, sent: 10},
		}},
		"an overtaken probe is not lost": {true, []step{
			{posted: 10, highest: 10, received: 9},
			{posted: 20, highest: 20, received: 20, sent: 10},
		}},
		"a path is dead from its fifth loss in a row until a probe arrives": {true, []step{
			{posted: 4},
			{posted: 5},
			{posted: 5, sent: 4, lost: 4},
			{posted: 7, sent: 1, lost: 1, dead: true},
			{posted: 9, highest: 9, received: 1},
			{posted: 11, highest: 11, received: 3, sent: 4, lost: 3},
		}},
		"what a stalled host missed is not lost, then or later": {true, []step{
			{posted: 10, highest: 10, received: 2, void: true},
			{posted: 20, highest: 20, received: 12, void: true, unjudged: 10},
			{posted: 30, highest: 30, received: 22, sent: 10},
		}},
		"a needless resend is no loss, and hides none": {false, []step{
			{posted: 10, resent: 2},
			{posted: 20, resent: 1, sent: 10, lost: 1},
			{posted: 30, resent: 0, sent: 10},
			{posted: 40, resent: 1, sent: 10},
			{posted: 50, resent: 1, sent: 10, lost: 1},
		}},
	} {
		var totals flowTotals
		for i, s := range c.steps {
			var in *pinger.Inbound
			if c.overUD {
				in = &pinger.Inbound{Highest: s.highest, Received: s.received}
			}
			var got flow.Reading
			totals.settle(&got, &pinger.Outbound{Sent: s.posted, Resent: s.resent}, in, s.void)
			if got.Sent != s.sent || got.Lost != s.lost || got.Unjudged != s.unjudged || got.Dead != s.dead {
				t.Errorf("%s: collection %d gave %+v, want %+v", name, i+1, got, s)
			}
		}
	}
}

func TestAHostsTroubleVoidsThreeCollections(t *testing.T) {
	for _, c := range []struct {
		health flow.Health
		want   hostTrouble
	}{
		{flow.Health{Answered: true, Stall: 5*time.Millisecond - 1}, hostTrouble{}},
		{flow.Health{Answered: true, Stall: 5 * time.Millisecond}, hostTrouble{busy: 7}},
		{flow.Health{Answered: true, Stall: 500*time.Millisecond - 1}, hostTrouble{busy: 7}},
		{flow.Health{Answered: true, Stall: 500 * time.Millisecond}, hostTrouble{troubled: 7, busy: 7}},
		{flow.Health{}, hostTrouble{troubled: 7}},
	} {
		var got hostTrouble
		got.note(7, c.health)
		if got != c.want {
			t.Errorf("%+v gave %+v, want %+v", c.health, got, c.want)
		}
	}
	if !isRecent(7, 7) || !isRecent(7, 9) || isRecent(7, 10) || isRecent(0, 1) {
		t.Error("trouble in round 7 must void rounds 7 to 9, and no trouble none")
	}
}

func TestABusyHostsLongTripsCountOnlyWithTimestamps(t *testing.T) {
	const long = 5 * time.Millisecond
	measured := []pinger.Trip{{Network: long - 1, Prober: 1, Responder: 2}, {Network: long}}
	for _, c := range []struct {
		timing flow.Timing
		busy   bool
		want   []flow.Trip
	}{
		{flow.ByNIC, true, []flow.Trip{{Network: long - 1, Prober: 1, Responder: 2}, {Network: long}}},
		{flow.ByCPU, false, []flow.Trip{{Network: long - 1}, {Network: long}}},
		{flow.ByCPU, true, []flow.Trip{{Network: long - 1}}},
		{flow.ByKernel, true, []flow.Trip{{Network: long - 1}, {Network: long}}},
	} {
		if got := tripsOf(measured, c.timing, c.busy); !slices.Equal(got, c.want) {
			t.Errorf("got %+v, want %+v", got, c)
		}
	}
}

func TestADatagramsSourcePort(t *testing.T) {
	path := rdma.Path{FlowLabel: 61101 - 0xC000}
	// 17 x 0x61C88647 is 0x7E50EAB7 in 32 bits, whose top 14 are 0x1F94.
	for family, want := range map[host.Family]uint16{host.MLX5: 61101, host.SoftRoCE: 0xDF94, host.Broadcom: 0} {
		if got := udpPort(family, path, 17); got != want {
			t.Errorf("%s sends from %d, want %d", family, got, want)
		}
	}
}

// inProcess is a cluster of agents in this process.
func inProcess(t *testing.T, config cluster.Config, hosts int) *cluster.Cluster {
	t.Helper()
	c := &cluster.Cluster{}
	for range hosts {
		c.Nodes = append(c.Nodes, cluster.InProcess(host.System{}, netip.MustParseAddr("127.0.0.1")))
	}
	t.Cleanup(c.Close)
	if err := c.Survey(t.Context(), config); err != nil {
		t.Fatal(err)
	}
	return c
}

// watchUntil adds up the readings of each key until they are enough.
func watchUntil(t *testing.T, w *Watcher, enough func(map[flow.Key]flow.Reading) bool) map[flow.Key]flow.Reading {
	t.Helper()
	sums := map[flow.Key]flow.Reading{}
	for deadline := time.Now().Add(time.Minute); !enough(sums); {
		if time.Now().After(deadline) {
			t.Fatalf("the readings stayed at %+v", sums)
		}
		for _, reading := range w.Collect(t.Context()).Flows {
			sum := sums[reading.Key]
			reading.Sent += sum.Sent
			reading.Lost += sum.Lost
			reading.Trips = append(sum.Trips, reading.Trips...)
			sums[reading.Key] = reading
		}
	}
	return sums
}

func TestWatchingOverSoft0(t *testing.T) {
	t.Parallel()
	soft0 := spec.Device.Set(spec.Spec{}, []spec.DeviceName{{Name: "soft0"}})
	// On this address no other test takes the ports.
	config := cluster.Config{
		Spec: spec.DataAddress.Set(soft0, spec.Network{Address: netip.MustParseAddr("127.77.0.1")}),
	}
	c := inProcess(t, config, 2)
	w := NewWatcher(c, soft0)
	key := flow.Key{From: 0, To: 1, Variant: 2}
	w.Set(t.Context(), map[flow.Key]float64{key: 0})
	header := w.Header(key)
	if header.Source.String() != "127.77.0.1:61103" || header.Destination.Port() < 61050 {
		t.Fatalf("the header is %+v", header)
	}
	if flows := w.Collect(t.Context()).Flows; len(flows) != 0 {
		t.Errorf("a flow at rate 0 gave %+v", flows)
	}

	w.Set(t.Context(), map[flow.Key]float64{key: 50})
	sum := watchUntil(t, w, func(sums map[flow.Key]flow.Reading) bool { return len(sums[key].Trips) > 0 })[key]
	if sum.Sent == 0 || sum.Lost != 0 || sum.Timing != flow.ByKernel || sum.Err != nil {
		t.Errorf("a sound flow gave %+v", sum)
	}

	c.Nodes[1].Close()
	sum = watchUntil(t, w, func(sums map[flow.Key]flow.Reading) bool { return sums[key].Err != nil })[key]
	if sum.Lost != 0 || sum.Err.Cause != flow.HostLost {
		t.Errorf("a flow to a lost host gave %+v", sum)
	}

	returned := inProcess(t, config, 1)
	c.Nodes[1] = returned.Nodes[0]
	c.Ranks[1] = returned.Ranks[0]
	sum = watchUntil(t, w, func(sums map[flow.Key]flow.Reading) bool { return sums[key].Sent > 20 })[key]
	if sum.Lost != 0 || sum.Err != nil {
		t.Errorf("a flow to a host that returned gave %+v", sum)
	}

	// The same agent with a new node closes what the old one had opened, or the flow would find its ports taken.
	surveyed, err := c.Recall(t.Context(), config, 0, c.Nodes[0])
	if err != nil {
		t.Fatal(err)
	}
	c.Nodes[0] = surveyed
	c.Ranks[0] = surveyed.Ranks[0]
	watchUntil(t, w, func(sums map[flow.Key]flow.Reading) bool { return sums[key].Sent > 20 })
	h := w.hosts[surveyed]
	reading, err := protocol.WatchRead.Call(t.Context(), h.client, protocol.WatchSession, 0, h.seen)
	if err != nil || len(reading.Out) != 1 {
		t.Errorf("an agent that was surveyed again sends %+v, %v", reading.Out, err)
	}

	// Another watcher finds the ports free.
	w.Close(t.Context())
	w = NewWatcher(c, soft0)
	w.Set(t.Context(), map[flow.Key]float64{key: 50})
	watchUntil(t, w, func(sums map[flow.Key]flow.Reading) bool { return sums[key].Sent > 0 })
	if h := w.Header(key); h.Source != header.Source || h.Destination.Port() > 61051 {
		t.Errorf("the second watcher's header is %+v", h)
	}
}
