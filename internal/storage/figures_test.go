package storage

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/gds"
	"stride/internal/latency"
	"stride/internal/result"
	"stride/internal/spec/spectest"
)

const (
	ms = time.Millisecond
	// gigabit is the size of an I/O, so that IOPS are Gb/s.
	gigabit = 125_000_000
)

// steady is a client that completes one I/O after another, and then flushes. Its times are in ms.
type steady struct{ began, each, ended, flush time.Duration }

// inMs scales one of a steady client's times.
func inMs(count time.Duration) time.Duration { return time.Duration(int64(count)) * ms }

func (s steady) samples(from, to time.Duration) *latency.Histogram {
	samples := latency.New()
	for at := s.began + s.each; at <= min(to, s.ended); at += s.each {
		if at > from {
			samples.Record(int64(inMs(s.each)))
		}
	}
	return samples
}

func (s steady) reading(at time.Duration, withTotals bool) protocol.StorageReading {
	samples := s.samples(0, at)
	reading := protocol.StorageReading{
		Messages: []uint64{samples.Count()},
		Busy:     at < s.ended,
		Last:     at >= s.ended+s.flush,
		Interval: s.samples(at-100, at),
	}
	part := protocol.StoragePartTotals{Began: inMs(s.began), Ended: inMs(min(at, s.ended))}
	if reading.Last {
		part.Flush = inMs(s.flush)
	}
	if reading.Last || withTotals {
		reading.Totals = &protocol.StorageTotals{Latency: samples, Parts: []protocol.StoragePartTotals{part}}
	}
	return reading
}

type watcher struct {
	result.Ignore
	intervals   []result.Interval
	checkpoints []result.Point
	share       float64
}

func (w *watcher) IntervalEnded(_ result.Progress, interval result.Interval) {
	w.intervals = append(w.intervals, interval)
}

func (w *watcher) Checkpoint(_ *result.Run, soFar []result.Point) {
	w.checkpoints = append(w.checkpoints, soFar...)
}

func (w *watcher) Progress(progress result.Progress) { w.share = progress.Share }

func runOf(t *testing.T, options string, clients int) (*run, *watcher) {
	w := new(watcher)
	rec := &result.Recorder{Run: result.New(""), Watchers: []result.Watcher{w}}
	r := &run{Job: gds.NewJob("", spectest.Of(t, options)), rec: rec, launched: true}
	for i := range clients {
		c := &client{Node: &cluster.Node{Name: fmt.Sprint("n", i)}, number: i}
		c.layout.Parts = []protocol.StoragePart{{Folder: "/d"}}
		c.filled.Paths = map[uint64][]protocol.StoragePath{gigabit: {{Name: "host"}}}
		r.clients = append(r.clients, c)
	}
	return r, w
}

func play(r *run, clients ...steady) *figures {
	builder := newPointBuilder(r, result.Point{SizeBytes: gigabit}, r.window(gigabit))
	for tick, over := 1, false; !over; tick++ {
		over = true
		var readings []protocol.StorageReading
		for _, c := range clients {
			reading := c.reading(time.Duration(tick*100), tick%builder.window.TotalsTicks == 0)
			readings = append(readings, reading)
			over = over && reading.Last
		}
		builder.add(readings)
	}
	return builder.latest
}

func TestTheTotalCountsOnlyTheCommonWindow(t *testing.T) {
	for _, c := range []struct {
		name string
		a, b steady
		want string
	}{
		{"together", steady{0, 10, 1000, 0}, steady{0, 20, 1000, 0}, "150 in 1.00 s, own 100 and 50, 100% []"},
		{"a flush", steady{0, 10, 1000, 250}, steady{0, 20, 1000, 1000}, "150 in 2.00 s, own 80 and 25, 100% []"},
		{"just within", steady{0, 10, 960, 0}, steady{0, 20, 1000, 0}, "146 in 1.00 s, own 100 and 50, 96% []"},
		{"just outside", steady{0, 10, 940, 0}, steady{0, 20, 1000, 0}, "135 in 0.90 s, own 100 and 50, 94% [info]"},
		{"one ends early", steady{0, 10, 450, 0}, steady{0, 20, 1000, 0}, "60 in 0.40 s, own 100 and 50, 45% [warning]"},
		{"one is late", steady{0, 10, 1010, 0}, steady{260, 20, 1020, 0}, "105 in 0.70 s, own 100 and 50, 74% [info]"},
		{"trimmed writes", steady{0, 10, 650, 200}, steady{0, 20, 1000, 400}, "90 in 1.00 s, own 75 and 30, 65% [info]"},
		{"no I/O in the common ticks", steady{0, 500, 500, 0}, steady{0, 1000, 1000, 0}, "2 in 1.00 s, own 2 and 1, 50% []"},
		{"none of one client's", steady{0, 10, 450, 0}, steady{0, 500, 1000, 0}, "47 in 1.00 s, own 100 and 2, 45% [warning]"},
		{"too few to count by", steady{0, 10, 450, 0}, steady{0, 50, 1000, 0}, "65 in 1.00 s, own 100 and 20, 45% [warning]"},
		{"just enough", steady{0, 10, 450, 0}, steady{0, 40, 1000, 0}, "50 in 0.40 s, own 100 and 25, 45% [warning]"},
		{"no common tick", steady{0, 10, 20, 0}, steady{40, 20, 80, 0}, "4 in 0.08 s, own 100 and 50, 0% [warning]"},
	} {
		r, _ := runOf(t, "duration=1s", 2)
		f := play(r, c.a, c.b)
		var severities []result.Severity
		for _, finding := range f.findings {
			severities = append(severities, finding.Severity)
		}
		p := f.point
		got := fmt.Sprintf("%d in %.2f s, own %.0f and %.0f, %.0f%% %v", p.Messages, p.Seconds,
			p.Parts[0].ActiveGbps, p.Parts[1].ActiveGbps, p.Storage.OverlapPercent, severities)
		clients := p.Storage.Clients
		if got != c.want || math.Abs(clients[0].BandwidthGbps+clients[1].BandwidthGbps-p.BandwidthGbps) > 1e-9 {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestAClocksErrorCountsAgainstTheOverlap(t *testing.T) {
	r, _ := runOf(t, "duration=1s", 2)
	r.clients[1].Clock.Error = int64(10 * ms)
	got := play(r, steady{0, 10, 1000, 0}, steady{0, 10, 1000, 0}).point.Storage.OverlapPercent
	if math.Round(got) != 98 {
		t.Errorf("got %v%%", got)
	}
}

func TestLatenciesMergeBeforePercentilesAreTaken(t *testing.T) {
	r, _ := runOf(t, "duration=1s percentiles=80,95", 2)
	// 100 of 10 ms, and 10 of 100 ms
	l := play(r, steady{0, 10, 1000, 0}, steady{0, 100, 1000, 0}).point.Latency
	if l.Samples != 110 || math.Round(l.At(80)/1e6) != 10 || math.Round(l.At(95)/1e6) != 100 {
		t.Errorf("got %+v", l)
	}
}

func TestIntervalsCoverTheWindow(t *testing.T) {
	for ended, want := range map[time.Duration]string{
		490: "0.00+0.20:20 0.20+0.29:29", 510: "0.00+0.20:20 0.20+0.20:20 0.40+0.11:11", 50: "0.00+0.05:5",
	} {
		r, w := runOf(t, "interval=200ms", 1)
		var got []string
		for _, i := range play(r, steady{0, 10, ended, 0}).point.Intervals {
			got = append(got, fmt.Sprintf("%.2f+%.2f:%d", i.Start, i.Seconds, i.Messages))
			if i.Latency.Samples != i.Messages || math.Round(i.BandwidthGbps) != 100 {
				t.Errorf("got %+v, %+v", i, i.Latency)
			}
		}
		if strings.Join(got, " ") != want || len(w.intervals) != int(ended/200) {
			t.Errorf("%d ms: got %s, and %d were shown", ended, got, len(w.intervals))
		}
	}
	for interval, want := range map[time.Duration]time.Duration{10 * ms: 10 * ms, 100 * ms: 100 * ms, 150 * ms: 75 * ms} {
		if tick, _ := ticksOf(interval); tick != want {
			t.Errorf("%v has ticks of %v", interval, tick)
		}
	}
}

func TestALongPointIsOfferedForSaving(t *testing.T) {
	for options, share := range map[string]float64{"duration=20s": 0.51, "duration=forever": 0, "iterations=408": 0.25} {
		r, w := runOf(t, options, 1)
		play(r, steady{0, 100, 10300, 0})
		if len(w.checkpoints) != 2 || w.checkpoints[1].Messages != 100 || !w.checkpoints[1].Partial ||
			math.Abs(w.share-share) > 1e-9 {
			t.Errorf("%s: %d checkpoints, and a share of %v", options, len(w.checkpoints), w.share)
		}
	}
}

func TestSpaceIsAddedUpWhereItIsShared(t *testing.T) {
	// Each client needs 3 x 1,024 MiB, and 64 are to spare.
	for _, c := range []struct {
		second    string
		mebibytes float64
		fits      bool
	}{{"own", 3136, true}, {"own", 3135, false}, {"shared", 6208, true}, {"shared", 6207, false}} {
		r, _ := runOf(t, "threads=3", 2)
		for i, volume := range []string{"shared", c.second} {
			r.clients[i].layout.Parts[0] = protocol.StoragePart{Volume: volume, FreeBytes: c.mebibytes * (1 << 20)}
		}
		if err := r.checkSpace(); (err == nil) != c.fits {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestATestIsDirectOnlyIfEveryClientIs(t *testing.T) {
	r, _ := runOf(t, "size=125000000", 3)
	for i, path := range []string{result.CuFileDirect, result.CuFileCompat, result.CuFileUnconfirmed} {
		r.clients[i].filled.Paths[gigabit][0].Name = path
	}
	r.addFindings("t", func(c *client) []result.Finding { return c.findings([]uint64{gigabit}) })
	found := r.rec.Run.Findings
	if name := r.tests()[0].Name; name != "gds sequential read, cufile-compat, 3 clients" ||
		len(found) != 2 || found[0].ID != "gds-compat" || found[0].Host != "n1" {
		t.Errorf("got %q, %+v", name, found)
	}
}

func TestWaitingForDataIsAFinding(t *testing.T) {
	for share, want := range map[float64]int{0.05: 0, 0.051: 1} {
		if got := new(client).pointFindings(&protocol.StorageTotals{WaitedShare: share}, 4096); len(got) != want {
			t.Errorf("%v: got %+v", share, got)
		}
	}
}
