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

// pointBuilder makes a point of the clients' readings.
type pointBuilder struct {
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

func newPointBuilder(r *run, point result.Point, window protocol.StorageWindow) *pointBuilder {
	return &pointBuilder{run: r, point: point, window: window}
}

// add takes each client's reading of the next tick.
func (b *pointBuilder) add(readings []protocol.StorageReading) {
	for _, reading := range readings {
		b.open.samples = merged(b.open.samples, reading.Interval)
	}
	if !slices.ContainsFunc(readings, isUnderWay) {
		b.latest = b.figures(readings)
		return
	}
	b.ticks++
	now := snapshotOf(time.Duration(b.ticks)*b.window.Tick, readings)
	if !slices.ContainsFunc(readings, func(r protocol.StorageReading) bool { return !r.Busy }) {
		b.allBusy = now
	}
	if b.allBegun == nil && !slices.ContainsFunc(now.messages, func(parts []uint64) bool { return sum(parts) == 0 }) {
		b.allBegun = now
	}
	progress := b.progress(now)
	if b.ticks%progressTicks == 0 {
		b.rec.Progress(progress)
	}
	if _, perInterval := ticksOf(spec.Interval.Of(b.Spec)); b.ticks%perInterval == 0 {
		b.endInterval(now, progress)
	}
	haveTotals := !slices.ContainsFunc(readings, func(r protocol.StorageReading) bool { return r.Totals == nil })
	if haveTotals && progress.Messages > 0 {
		b.latest = b.figures(readings)
		b.rec.Checkpoint(b.latest.point)
	}
}

func (b *pointBuilder) progress(now *snapshot) result.Progress {
	progress := result.Progress{
		Test: b.point.Test, Repeat: b.point.Repeat, SizeBytes: b.point.SizeBytes,
		Messages: sum(now.messages...), Seconds: now.at.Seconds(),
	}
	switch {
	case b.window.Count > 0:
		threads := b.Threads() * len(now.messages) * len(now.messages[0])
		progress.Share = float64(progress.Messages) / float64(b.window.Count) / float64(threads)
	case b.window.Duration != spec.Forever:
		progress.Share = min(now.at.Seconds()/b.window.Duration.Seconds(), 1)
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

func (b *pointBuilder) endInterval(now *snapshot, progress result.Progress) {
	if b.held.to > 0 {
		b.intervals.Add(b.interval(b.held))
	}
	b.held = b.open
	b.held.to = now.at
	b.held.after = progress.Messages
	b.open = stretch{from: now.at, before: progress.Messages}
	if spec.Interval.In(b.Spec) {
		b.rec.EndInterval(progress, b.interval(b.held))
	}
}

func (b *pointBuilder) interval(s stretch) result.Interval {
	traffic := result.Delivered(s.after-s.before, b.point.SizeBytes, (s.to - s.from).Seconds())
	interval := result.Interval{
		Start:         s.from.Seconds(),
		Seconds:       traffic.Seconds,
		Messages:      traffic.Messages,
		BandwidthGbps: traffic.BandwidthGbps,
	}
	if s.samples != nil {
		interval.Latency = b.briefSummary(s.samples)
	}
	return interval
}

func (b *pointBuilder) summary(samples *latency.Histogram) *result.Latency {
	return samples.Summary(result.StorageIO, 1, spec.Percentiles.Of(b.Spec)...)
}

// briefSummary leaves out the buckets, which only the whole point keeps.
func (b *pointBuilder) briefSummary(samples *latency.Histogram) *result.Latency {
	summary := b.summary(samples)
	if summary != nil {
		summary.Histogram = nil
		summary.Fine = nil
	}
	return summary
}

// intervalsUntil closes a copy of the intervals. A rest of less than half of one joins the one before it.
func (b *pointBuilder) intervalsUntil(end time.Duration, messages uint64) engine.Intervals {
	intervals := b.intervals.Clone()
	rest := b.open
	rest.to = end
	rest.after = messages
	switch {
	case b.held.to == 0:
	case rest.to-rest.from < (b.held.to-b.held.from)/2:
		rest.from = b.held.from
		rest.before = b.held.before
		rest.samples = merged(merged(nil, b.held.samples), rest.samples)
	default:
		intervals.Add(b.interval(b.held))
	}
	if rest.to > rest.from {
		intervals.Add(b.interval(rest))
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

func (b *pointBuilder) timeline(totals []*protocol.StorageTotals) timeline {
	line := timeline{firstEnded: spec.Forever}
	for i, c := range b.clients {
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
func (b *pointBuilder) overlap(line timeline) (share float64, from, to *snapshot) {
	share = max(0, (line.firstEnded-line.allBegan).Seconds()) / max(line.ended, 1).Seconds()
	if len(b.clients) == 1 || share >= 1-slack {
		return share, nil, nil
	}
	from = b.allBegun
	if line.allBegan.Seconds() <= slack*line.firstEnded.Seconds() {
		from = new(snapshot)
	}
	if from == nil || b.allBusy == nil || b.allBusy.at <= from.at || !b.enoughBetween(from, b.allBusy) {
		return share, nil, nil
	}
	return share, from, b.allBusy
}

func (b *pointBuilder) enoughBetween(from, to *snapshot) bool {
	for client, parts := range to.messages {
		for part, messages := range parts {
			if messages-from.count(client, part) < uint64(fewestTrimmed*b.Threads()) {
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
func (b *pointBuilder) figures(readings []protocol.StorageReading) *figures {
	f := &figures{point: b.point}
	samples := latency.New()
	for _, reading := range readings {
		f.totals = append(f.totals, reading.Totals)
		samples.Merge(reading.Totals.Latency)
	}
	line := b.timeline(f.totals)
	share, from, to := b.overlap(line)
	window := line.flushed
	if to != nil {
		window = to.at - from.at + line.longestFlush
	}
	delivered := func(messages uint64, time time.Duration) result.Traffic {
		return result.Delivered(messages, b.point.SizeBytes, time.Seconds())
	}
	var clients []result.Part
	var total uint64
	for i, c := range b.clients {
		var ofClient uint64
		for j, own := range f.totals[i].Parts {
			messages := readings[i].Messages[j]
			active := own.Ended + own.Flush - own.Began
			if to != nil {
				messages = to.count(i, j) - from.count(i, j)
				// Beside a part of the same client that goes on, one may have finished within the window.
				active = max(0, min(to.at, own.Ended)-from.at) + own.Flush
			}
			part := b.part(c, j, own)
			part.Traffic = delivered(messages, window)
			part.Latency = own.Latency
			part.ActiveSeconds = active.Seconds()
			part.ActiveGbps = delivered(messages, active).BandwidthGbps
			f.parts = append(f.parts, part)
			ofClient += messages
		}
		whole := result.Part{Name: c.Name, StoragePart: result.StoragePart{Host: c.Name}}
		whole.Traffic = delivered(ofClient, window)
		whole.Latency = b.briefSummary(f.totals[i].Latency)
		clients = append(clients, whole)
		total += ofClient
	}
	f.point.Traffic = delivered(total, window)
	f.point.Latency = b.summary(samples)
	if b.launched || len(f.parts) > 1 {
		f.point.Parts = f.parts
	}
	if len(b.clients) > 1 {
		f.point.Storage = &result.Storage{Clients: clients, OverlapPercent: 100 * share, Trimmed: to != nil}
		f.findings = b.overlapFindings(f.point.Storage, line, from, to)
	}
	intervals := b.intervalsUntil(line.flushed, samples.Count())
	intervals.Into(&f.point)
	return f
}

func (b *pointBuilder) part(c *client, index int, own protocol.StoragePartTotals) result.Part {
	place := c.layout.Parts[index]
	return result.Part{Name: b.partName(c, place), StoragePart: result.StoragePart{
		Host: c.Name, Folder: place.Folder, GPU: place.GPU,
		Path: c.filled.Paths[b.point.SizeBytes][index].Name, Cached: own.Cached,
	}}
}

func (b *pointBuilder) overlapFindings(point *result.Storage, line timeline, from, to *snapshot) []result.Finding {
	finding := result.Finding{ID: "gds-overlap", Severity: result.Info, Test: b.point.Test}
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
		spec.FormatBytes(b.point.SizeBytes), point.OverlapPercent, line.ended.Seconds(),
		line.latest, line.allBegan.Seconds(), line.earliest, max(0, line.firstEnded).Seconds(), counted)
	return []result.Finding{finding}
}
