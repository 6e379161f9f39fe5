package result

import "stride/internal/spec"

// Point is one size of one test, measured once.
type Point struct {
	Test   string `json:"test"`
	Repeat int    `json:"repeat"` // from 1
	// SizeBytes of a mix is its mean, rounded.
	SizeBytes uint64 `json:"size_bytes"`
	// Sweep names the sweep or matrix that the point's test is part of, and Swept holds that test's values.
	Sweep string     `json:"sweep,omitempty"`
	Swept spec.Swept `json:"swept,omitempty"`
	Traffic
	// CeilingGbps is the most that the path could carry, over all parts that ran at once.
	CeilingGbps float64 `json:"ceiling_gbps,omitempty"`
	// CeilingBound says what sets the ceiling.
	CeilingBound string `json:"ceiling_bound,omitempty"`
	Parts        []Part `json:"parts,omitempty"`
	// Load is the stream that ran beside a latency test.
	Load *Traffic `json:"load,omitempty"`
	// Idle is, for a latency probe beside fabric jobs, what it had measured just before without them.
	Idle *Latency `json:"idle_latency_ns,omitempty"`
	// Fabric is present where many ranks took part. Traffic and CeilingGbps are then sums over all flows.
	Fabric *Fabric `json:"fabric,omitempty"`
	// Storage is present where several hosts measured storage together.
	Storage *Storage `json:"storage,omitempty"`

	Intervals     []Interval `json:"intervals,omitempty"`
	BestInterval  *Interval  `json:"best_interval,omitempty"`
	WorstInterval *Interval  `json:"worst_interval,omitempty"`
	// Outages lists the longest stretches in which a flow stood still, in the order of time.
	Outages []Outage `json:"outages,omitempty"`
	CPU     []CPUUse `json:"cpu,omitempty"`
	// WarmUp is present where a stream had one.
	WarmUp *WarmUp `json:"warm_up,omitempty"`
	// Counters lists the error and congestion counters that rose during the point.
	Counters []Counter `json:"counters,omitempty"`

	// Samples is present where the recorder wants them. They are too many for the document, and whoever
	// writes them out empties the list for all copies of the point.
	Samples *[]Sample `json:"-"`

	// Verified points had every byte checked, and are not compared with plain ones.
	Verified bool `json:"verified,omitempty"`
	// Partial points were stopped before their count or duration was reached.
	Partial bool `json:"partial,omitempty"`
}

// Traffic is what was delivered over a window. A latency test has no rates.
type Traffic struct {
	Messages          uint64   `json:"messages"`
	Seconds           float64  `json:"seconds"`
	BandwidthGbps     float64  `json:"bandwidth_gbps,omitempty"`
	MessagesPerSecond float64  `json:"messages_per_second,omitempty"`
	Latency           *Latency `json:"latency_ns,omitempty"`
	// Bytes is present for a stream of mixed sizes. Other streams' is Messages x the size.
	Bytes uint64 `json:"bytes,omitempty"`
	// Lost counts messages or probes that never arrived. It is present only on UC and UD.
	Lost *uint64 `json:"lost,omitempty"`
	// Pace is present where a rate was asked for.
	Pace *Pace `json:"pace,omitempty"`
}

// Pace sets the rate that was asked for against the one achieved. A latency test has no Gb/s.
type Pace struct {
	AskedMessagesPerSecond float64 `json:"asked_messages_per_second"`
	AskedGbps              float64 `json:"asked_gbps,omitempty"`
	AchievedPercent        float64 `json:"achieved_percent"`
}

// Outage is a stretch in which a flow delivered nothing. Start counts from the start of the window.
type Outage struct {
	// Part names the flow. It is empty where the point has only one.
	Part  string  `json:"part,omitempty"`
	Start float64 `json:"start_seconds"`
	// Seconds is a lower bound, since counters are read only now and then.
	Seconds float64 `json:"seconds"`
	// Paused is set where stride itself was not running, so that the path may have been sound.
	Paused bool `json:"paused,omitempty"`
}

// Delivered derives the rates of so many messages of one size, so that they always agree.
func Delivered(messages, size uint64, seconds float64) Traffic {
	traffic := Traffic{Messages: messages, Seconds: seconds}
	if seconds > 0 {
		traffic.MessagesPerSecond = float64(messages) / seconds
		traffic.BandwidthGbps = traffic.MessagesPerSecond * float64(size) * 8 / 1e9
	}
	return traffic
}

// Over gives the rates of the same messages, of a size unless their Bytes are known, over another time.
func (t Traffic) Over(size uint64, seconds float64) Traffic {
	traffic := Delivered(t.Messages, size, seconds)
	traffic.Bytes = t.Bytes
	if t.Bytes > 0 && seconds > 0 {
		traffic.BandwidthGbps = float64(t.Bytes) * 8 / 1e9 / seconds
	}
	return traffic
}

// The values of Part.Direction, which is the way that the requests go.
const (
	ClientToServer = "client-to-server"
	ServerToClient = "server-to-client"
)

// Part is one direction, rail or path of a point. Parts that ran at once share the point's window.
type Part struct {
	Name      string `json:"name"`
	Direction string `json:"direction,omitempty"`
	Rail      string `json:"rail,omitempty"`
	// UDPPort is the source port of a path.
	UDPPort int `json:"udp_port,omitempty"`
	StoragePart
	Traffic
	// ActiveSeconds is how much of the window the part needed.
	ActiveSeconds float64 `json:"active_seconds,omitempty"`
	// ActiveGbps is the bandwidth over that time, which a slower neighbour does not lower.
	ActiveGbps float64 `json:"active_gbps,omitempty"`
	// CeilingGbps is the part's share of the point's ceiling.
	CeilingGbps float64 `json:"ceiling_gbps,omitempty"`
	// Recovered is set on a path that was slow, and kept up when it was measured again.
	Recovered bool `json:"recovered,omitempty"`
}

// StorageIO is the Latency.Kind of a storage benchmark: one read or write call, from start to end.
const StorageIO = "storage-io"

// Latency summarises samples, in nanoseconds. A percentile with too few samples behind it is 0
// here, and absent from the document.
type Latency struct {
	Kind    string  `json:"kind"`
	Samples uint64  `json:"samples"`
	Min     float64 `json:"min,omitempty"`
	Mean    float64 `json:"mean,omitempty"`
	// Stdev needs two samples.
	Stdev *float64 `json:"stdev,omitempty"`
	P50   float64  `json:"p50,omitempty"`
	P99   float64  `json:"p99,omitempty"`
	P999  float64  `json:"p999,omitempty"`
	Max   float64  `json:"max,omitempty"`
	// Percentiles holds those that the test asked for.
	Percentiles []Percentile `json:"percentiles,omitempty"`
	Histogram   []Bucket     `json:"histogram,omitempty"`
	// Fine holds the samples to three digits. It is too large to keep, so only the process that
	// measured them has it.
	Fine []Bucket `json:"-"`
}

// Percentile is the time that so many percent of the samples did not exceed. It is absent with too few samples.
type Percentile struct {
	Percent     float64 `json:"percent"`
	Nanoseconds float64 `json:"ns,omitempty"`
}

// At is a percentile that was measured, or else 0.
func (l Latency) At(percent float64) float64 {
	for _, known := range append([]Percentile{{50, l.P50}, {99, l.P99}, {99.9, l.P999}}, l.Percentiles...) {
		if known.Percent == percent {
			return known.Nanoseconds
		}
	}
	return 0
}

// Sample is one latency sample. Start counts seconds from the start of its point's window.
type Sample struct {
	Part               string
	Start, Nanoseconds float64
}

// Bucket counts the samples from From up to To. There are four to a doubling, and more where the samples crowd.
// Empty ones are left out.
type Bucket struct {
	From  float64 `json:"from"`
	To    float64 `json:"to"`
	Count uint64  `json:"count"`
}

// MaxIntervals bounds Point.Intervals: past it, neighbours merge.
const MaxIntervals = 2000

// Interval is a stretch of a point's window. Start counts from the start of the window.
type Interval struct {
	Start         float64 `json:"start_seconds"`
	Seconds       float64 `json:"seconds"`
	Messages      uint64  `json:"messages"`
	BandwidthGbps float64 `json:"bandwidth_gbps"`
	// Latency is present in a latency test, whose bandwidth is 0. It has no histogram. Where neighbours
	// have merged, each percentile is the higher of theirs.
	Latency *Latency `json:"latency_ns,omitempty"`
}

// CPUUse is the processor time that one end's threads used during a point.
type CPUUse struct {
	Host    string `json:"host"`
	Role    string `json:"role"` // client or server
	Threads int    `json:"threads"`
	// Percent is of one core, summed over the threads.
	Percent float64 `json:"percent"`
	// BusyPercent is the share of the busiest sender's polls that found work: near 100, the CPU
	// was the limit. It is absent where the end posted no stream.
	BusyPercent *float64 `json:"busy_percent,omitempty"`
}
