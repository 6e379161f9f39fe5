package diagnose

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"stride/internal/result"
)

// watched reads a flow every 100 ms. In a #, it delivers 100 messages. In a dot it delivers none,
// and in a z none while its thread does not run.
func watched(w OutageWatch, ticks string) *OutageWatch {
	w.Tick = 100 * time.Millisecond
	var delivered uint64
	for i, tick := range ticks {
		var absent time.Duration
		switch tick {
		case '#':
			delivered += 100
		case 'z':
			absent = w.Tick
		}
		w.Read(time.Duration(i+1)*w.Tick, delivered, absent)
	}
	return &w
}

func outagesOf(w *OutageWatch) string {
	var words []string
	for _, outage := range w.Outages() {
		words = append(words, fmt.Sprintf("%.2f+%.2f paused=%t", outage.Start, outage.Seconds, outage.Paused))
	}
	return strings.Join(words, ", ")
}

func TestOutagesAreLongStandstillsOfAFlowThatWasWatched(t *testing.T) {
	for _, c := range []struct {
		watch       OutageWatch
		ticks, want string
	}{
		{OutageWatch{}, "##.##", ""},
		{OutageWatch{}, "##..##", "0.20+0.20 paused=false"},
		{OutageWatch{}, "..#...", "0.30+0.30 paused=false, 0.00+0.20 paused=false"},
		{OutageWatch{}, "......", ""}, // which is a stall, and fails the test
		{OutageWatch{}, "#.zzz#", ""},
		{OutageWatch{}, "#.zzzz#", "0.10+0.50 paused=true"},
		{OutageWatch{}, "#..zzz#", "0.10+0.50 paused=false"},
		{OutageWatch{Grace: 500 * time.Millisecond}, "#....#", ""},
		{OutageWatch{Grace: 500 * time.Millisecond}, "#.....#", "0.10+0.50 paused=false"},
		// While it moves a message takes 1 ms, so three bursts of 100 take 300 ms.
		{OutageWatch{Burst: 100}, "#####...#####", "0.50+0.30 paused=false"},
		{OutageWatch{Burst: 101}, "######...#####", ""},
		// Nine bursts are too few to tell its pace without the standstill.
		{OutageWatch{Burst: 100}, "#####...####", ""},
		{OutageWatch{Burst: 100}, strings.Repeat("#.........", 12), ""},
	} {
		if got := outagesOf(watched(c.watch, c.ticks)); got != c.want {
			t.Errorf("%s with %+v: got %q, want %q", c.ticks, c.watch, got, c.want)
		}
	}
}

func TestALateReadingShowsWhatItHides(t *testing.T) {
	// The flow has delivered a message each millisecond for 200 ms.
	for _, c := range []struct {
		span, absent int // in ms
		messages     uint64
		want         string
	}{
		{900, 0, 900, ""},
		{900, 0, 601, ""},
		{900, 0, 600, "0.20+0.30 paused=false"},
		{900, 700, 200, "0.20+0.70 paused=true"},
		{900, 500, 200, "0.20+0.70 paused=false"},
		{200, 0, 1, ""},
		{210, 0, 1, "0.20+0.21 paused=false"},
	} {
		w := watched(OutageWatch{}, "##")
		w.Read(time.Duration(200+c.span)*time.Millisecond, 200+c.messages, time.Duration(c.absent)*time.Millisecond)
		if got := outagesOf(w); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestOnlyTheLongestOutagesAreKept(t *testing.T) {
	outages := watched(OutageWatch{}, strings.Repeat("#..", 150)+"#....#").Outages()
	if len(outages) != 100 || outages[0].Seconds != 0.4 {
		t.Fatalf("got %d, from %+v", len(outages), outages[0])
	}
	kept := LongestOutages(append(outages, result.Outage{Seconds: 9, Paused: true}))
	if len(kept) != 100 || kept[0].Paused || kept[99].Seconds != 0.4 {
		t.Errorf("got %d, from %+v to %+v", len(kept), kept[0], kept[len(kept)-1])
	}
}

func TestOutageAndLossFailOnlyARunThatHasALimit(t *testing.T) {
	lossy := func(lost uint64) result.Traffic {
		traffic := streamAt(95)
		traffic.Lost = &lost
		return traffic
	}
	outages := []result.Outage{{Part: "a", Start: 1, Seconds: 0.3}, {Part: "a", Start: 4, Seconds: 0.7}}
	pause := []result.Outage{{Start: 2, Seconds: 0.6, Paused: true}}
	parts := []result.Part{{Name: "a", Traffic: lossy(0)}, {Name: "b", Traffic: lossy(1)}}
	for _, c := range []struct {
		point          result.Point
		finding, check string
	}{
		{result.Point{Traffic: lossy(0)}, "", ""},
		{result.Point{Traffic: lossy(5000)}, "message-loss", "loss fail: the path or the receiver lost 5000 of 100000 messages (5%)"},
		{result.Point{Traffic: lossy(1), Parts: parts}, "message-loss", "loss fail: b lost 1 of 95001 messages (0.00105%)"},
		{result.Point{Traffic: lossy(0), Load: new(lossy(7))}, "load-loss", ""},
		{result.Point{Traffic: lossy(0), Outages: outages}, "outage",
			"outage fail: a: nothing was delivered for at least 0.70 s from 4.00 s (and 1 more like it)"},
		{result.Point{Traffic: lossy(0), Outages: pause}, "host-paused",
			"outage inconclusive: nothing was delivered for at least 0.60 s from 2.00 s, " +
				"while stride itself was stopped or got no CPU, so the path may not be at fault; run again"},
	} {
		var ids []string
		for _, finding := range DeliveryFindings(&c.point) {
			ids = append(ids, finding.ID)
		}
		_, check, _ := strings.Cut(ruled(t, "min-bw=1Gb/s", &c.point), "\n")
		if strings.Join(ids, " ") != c.finding || check != c.check || ruled(t, "", &c.point) != "" {
			t.Errorf("got %v and %q, want %s and %q", ids, check, c.finding, c.check)
		}
	}
}
