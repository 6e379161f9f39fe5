package storage

import (
	"fmt"
	"slices"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/diagnose"
	"stride/internal/engine"
	"stride/internal/latency"
	"stride/internal/result"
	"stride/internal/spec"
)

const (
	// slack is the share of a window in which clients may start and end without its being trimmed.
	slack = 0.05
	// fewestTrimmed is how many I/Os a part must complete, for each thread, within a trimmed window. Each
	// end of the window cuts through one of every thread's I/Os, so fewer would give too coarse a rate.
	fewestTrimmed = 10
)

// snapshot is the count of each part of each client at one time.
type snapshot struct {
	at       time.Duration
	messages [][]uint64
}

func snapshotOf(at time.Duration, readings []protocol.StorageReading) *snapshot {
	s := &snapshot{at: at}
	for _, reading := range readings {
		s.messages = append(s.messages, reading.Messages)
	}
	return s
}

func sum(counts ...[]uint64) (total uint64) {
	for _, count := range slices.Concat(counts...) {
		total += count
	}
	return total
}

// tally makes a point of the clients' readings.
type tally struct {
	*run
	point  result.Point
	window protocol.StorageWindow
	ticks  int
	// allBegun is the first tick by which every client had done some I/O, and allBusy the last
	// at which none had finished.
	allBegun, allBusy *snapshot

	intervals engine.Intervals
	// held is the newest interval, which the end of the window may join, and open the one under way.
	held, open stretch
	// latest is nil until there are figures.
	latest *figures
}

// stretch is an interval in the making. before counts the I/Os of the point before it.
type stretch struct {
	from, to      time.Duration
	before, after uint64
	samples       *latency.Histogram
}

// figures is a point, with what else is known of it.
type figures struct {
	point result.Point
	// parts has an entry even where the point has only one.
	parts    []result.Part
	totals   []*protocol.StorageTotals
	findings []result.Finding
}

func newTally(r *run, point result.Point, window protocol.StorageWindow) *tally {
	return &tally{run: r, point: point, window: window}
}

// add takes each client's reading of the next tick.
func (t *tally) add(readings []protocol.StorageReading) {
	for _, reading := range readings {
		t.open.samples = merged(t.open.samples, reading.Interval)
	}
	if !slices.ContainsFunc(readings, isUnderWay) {
		t.latest = t.figures(readings)
		return
	}
	t.ticks++
	now := snapshotOf(time.Duration(t.ticks)*t.window.Tick, readings)
	if !slices.ContainsFunc(readings, func(r protocol.StorageReading) bool { return !r.Busy }) {
		t.allBusy = now
	}
	if t.allBegun == nil && !slices.ContainsFunc(now.messages, func(parts []uint64) bool { return sum(parts) == 0 }) {
		t.allBegun = now
	}
	progress := t.progress(now)
	if t.ticks%progressTicks == 0 {
		t.rec.Progress(progress)
	}
	if _, perInterval := ticksOf(spec.Interval.Of(t.Spec)); t.ticks%perInterval == 0 {
		t.endInterval(now, progress)
	}
	haveTotals := !slices.ContainsFunc(readings, func(r protocol.StorageReading) bool { return r.Totals == nil })
	if haveTotals && progress.Messages > 0 {
		t.latest = t.figures(readings)
		t.rec.Checkpoint(t.latest.point)
	}
}

func (t *tally) progress(now *snapshot) result.Progress {
	progress := result.Progress{
		Test: t.point.Test, Repeat: t.point.Repeat, SizeBytes: t.point.SizeBytes,
		Messages: sum(now.messages...), Seconds: now.at.Seconds(),
	}
	switch {
	case t.window.Count > 0:
		threads := t.Threads() * len(now.messages) * len(now.messages[0])
		progress.Share = float64(progress.Messages) / float64(t.window.Count) / float64(threads)
	case t.window.Duration != spec.Forever:
		progress.Share = min(now.at.Seconds()/t.window.Duration.Seconds(), 1)
	}
	return progress
}

// merged adds more, which may be nil, to some, which may be too.
func merged(some, more *latency.Histogram) *latency.Histogram {
	if more == nil {
		return some
	}
	if some == nil {
		some = latency.New()
	}
	some.Merge(more)
	return some
}

func (t *tally) endInterval(now *snapshot, progress result.Progress) {
	if t.held.to > 0 {
		t.intervals.Add(t.interval(t.held))
	}
	t.held = t.open
	t.held.to = now.at
	t.held.after = progress.Messages
	t.open = stretch{from: now.at, before: progress.Messages}
	if spec.Interval.In(t.Spec) {
		t.rec.EndInterval(progress, t.interval(t.held))
	}
}

func (t *tally) interval(s stretch) result.Interval {
	traffic := result.Delivered(s.after-s.before, t.point.SizeBytes, (s.to - s.from).Seconds())
	interval := result.Interval{
		Start:         s.from.Seconds(),
		Seconds:       traffic.Seconds,
		Messages:      traffic.Messages,
		BandwidthGbps: traffic.BandwidthGbps,
	}
	if s.samples != nil {
		interval.Latency = t.summary(s.samples)
	}
	if interval.Latency != nil {
		interval.Latency.Histogram = nil
		interval.Latency.Fine = nil
	}
	return interval
}

func (t *tally) summary(samples *latency.Histogram) *result.Latency {
	return samples.Summary(result.StorageIO, 1, spec.Percentiles.Of(t.Spec)...)
}

// intervalsUntil closes a copy of the intervals. A rest of less than half of one joins the one before it.
func (t *tally) intervalsUntil(end time.Duration, messages uint64) engine.Intervals {
	intervals := t.intervals.Clone()
	rest := t.open
	rest.to = end
	rest.after = messages
	switch {
	case t.held.to == 0:
	case rest.to-rest.from < (t.held.to-t.held.from)/2:
		rest.from = t.held.from
		rest.before = t.held.before
		rest.samples = merged(merged(nil, t.held.samples), rest.samples)
	default:
		intervals.Add(t.interval(t.held))
	}
	if rest.to > rest.from {
		intervals.Add(t.interval(rest))
	}
	return intervals
}

// timeline is when the clients were at work, from the common start. A clock's error counts against the overlap.
type timeline struct {
	// Every client had begun by allBegan, and none had finished before firstEnded.
	allBegan, firstEnded time.Duration
	latest, earliest     string
	// ended is the last completion, and flushed the end of the last flush, or else the same.
	ended, flushed time.Duration
	longestFlush   time.Duration
}

func (t *tally) timeline(totals []*protocol.StorageTotals) timeline {
	line := timeline{firstEnded: spec.Forever}
	for i, c := range t.clients {
		began := spec.Forever
		var ended time.Duration
		for _, part := range totals[i].Parts {
			began = min(began, part.Began)
			ended = max(ended, part.Ended)
			line.flushed = max(line.flushed, part.Ended+part.Flush)
			line.longestFlush = max(line.longestFlush, part.Flush)
		}
		line.ended = max(line.ended, ended)
		clockError := time.Duration(c.Clock.Error)
		if began+clockError >= line.allBegan {
			line.allBegan = began + clockError
			line.latest = c.Name
		}
		if ended-clockError < line.firstEnded {
			line.firstEnded = ended - clockError
			line.earliest = c.Name
		}
	}
	return line
}

// overlap gives the share of the time in which all clients were at work. Where that is clearly less
// than all of it, it also gives the ticks that bound what counts, if enough I/O lies between them.
func (t *tally) overlap(line timeline) (share float64, from, to *snapshot) {
	share = max(0, (line.firstEnded-line.allBegan).Seconds()) / max(line.ended, 1).Seconds()
	if len(t.clients) == 1 || share >= 1-slack {
		return share, nil, nil
	}
	from = t.allBegun
	if line.allBegan.Seconds() <= slack*line.firstEnded.Seconds() {
		from = new(snapshot)
	}
	if from == nil || t.allBusy == nil || t.allBusy.at <= from.at || !t.enoughBetween(from, t.allBusy) {
		return share, nil, nil
	}
	return share, from, t.allBusy
}

func (t *tally) enoughBetween(from, to *snapshot) bool {
	for client, parts := range to.messages {
		for part, messages := range parts {
			if messages-from.count(client, part) < uint64(fewestTrimmed*t.Threads()) {
				return false
			}
		}
	}
	return true
}

func (s *snapshot) count(client, part int) uint64 {
	if s.messages == nil {
		return 0 // the start
	}
	return s.messages[client][part]
}

// figures works out the point so far. Every reading must have totals.
func (t *tally) figures(readings []protocol.StorageReading) *figures {
	f := &figures{point: t.point}
	samples := latency.New()
	for _, reading := range readings {
		f.totals = append(f.totals, reading.Totals)
		samples.Merge(reading.Totals.Latency)
	}
	line := t.timeline(f.totals)
	share, from, to := t.overlap(line)
	window := line.flushed
	if to != nil {
		window = to.at - from.at + line.longestFlush
	}
	delivered := func(messages uint64, time time.Duration) result.Traffic {
		return result.Delivered(messages, t.point.SizeBytes, time.Seconds())
	}
	var clients []result.Part
	var total uint64
	for i, c := range t.clients {
		var ofClient uint64
		for j, own := range f.totals[i].Parts {
			messages := readings[i].Messages[j]
			active := own.Ended + own.Flush - own.Began
			if to != nil {
				messages = to.count(i, j) - from.count(i, j)
				// Beside a part of the same client that goes on, one may have finished within the window.
				active = max(0, min(to.at, own.Ended)-from.at) + own.Flush
			}
			part := t.part(c, j, own)
			part.Traffic = delivered(messages, window)
			part.Latency = own.Latency
			part.ActiveSeconds = active.Seconds()
			part.ActiveGbps = delivered(messages, active).BandwidthGbps
			f.parts = append(f.parts, part)
			ofClient += messages
		}
		whole := result.Part{Name: c.Name, StoragePart: result.StoragePart{Host: c.Name}}
		whole.Traffic = delivered(ofClient, window)
		if whole.Latency = t.summary(f.totals[i].Latency); whole.Latency != nil {
			whole.Latency.Histogram = nil
			whole.Latency.Fine = nil
		}
		clients = append(clients, whole)
		total += ofClient
	}
	f.point.Traffic = delivered(total, window)
	f.point.Latency = t.summary(samples)
	if t.launched || len(f.parts) > 1 {
		f.point.Parts = f.parts
	}
	if len(t.clients) > 1 {
		f.point.Storage = &result.Storage{Clients: clients, OverlapPercent: 100 * share, Trimmed: to != nil}
		f.findings = t.overlapFindings(f.point.Storage, line, from, to)
	}
	intervals := t.intervalsUntil(line.flushed, samples.Count())
	intervals.Into(&f.point)
	return f
}

func (t *tally) part(c *client, index int, own protocol.StoragePartTotals) result.Part {
	place := c.layout.Parts[index]
	return result.Part{Name: t.partName(c, place), StoragePart: result.StoragePart{
		Host: c.Name, Folder: place.Folder, GPU: place.GPU,
		Path: c.filled.Paths[t.point.SizeBytes][index].Name, Cached: own.Cached,
	}}
}

func (t *tally) overlapFindings(point *result.Storage, line timeline, from, to *snapshot) []result.Finding {
	finding := result.Finding{ID: "gds-overlap", Severity: result.Info, Test: t.point.Test}
	counted := "that was too short to count by itself, so the total is over all of the time"
	if point.Trimmed {
		counted = fmt.Sprintf("only %.2f s to %.2f s counts", from.at.Seconds(), to.at.Seconds())
	}
	if point.OverlapPercent < diagnose.LeastOverlapPercent {
		finding.Severity = result.Warning
		finding.Fix = "measure for a time with -D, and for longer"
	} else if !point.Trimmed {
		return nil
	}
	finding.Message = fmt.Sprintf("at size %s all clients were at work for %.0f%% of %.2f s: "+
		"%s began last, at %.2f s, and %s finished first, at %.2f s; %s",
		spec.FormatBytes(t.point.SizeBytes), point.OverlapPercent, line.ended.Seconds(),
		line.latest, line.allBegan.Seconds(), line.earliest, max(0, line.firstEnded).Seconds(), counted)
	return []result.Finding{finding}
}
