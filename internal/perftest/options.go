package perftest

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"stride/internal/gpu"
	"stride/internal/latency"
	"stride/internal/spec"
)

// mebibytesPerGigabit converts Gb/s to what perftest labels MB/sec.
const mebibytesPerGigabit = 1e9 / 8 / (1 << 20)

// perftest's own defaults and limits.
const (
	defaultPort       = 18515
	defaultIterations = 1000
	writeIterations   = 5000 // ib_write_bw's default
	minIterations     = 5
	defaultPeriod     = 5 * time.Second // between the rows of --run_infinitely
	defaultModeration = 100
	// moderatedUpTo is the largest message for which perftest moderates completions by default.
	moderatedUpTo  = 8192
	defaultRxDepth = 512
)

// largestRate is beyond any link, in every unit.
const largestRate = 1e12

// The values of --output.
const (
	onlyBandwidth = "bandwidth"
	onlyRate      = "message_rate"
	onlyLatency   = "latency"
)

// options is a command line with perftest's defaults filled in.
type options struct {
	test spec.Spec
	// server is empty at the end that waits.
	server    string
	port      int
	network   string
	source    netip.Addr
	pkeyIndex int
	// byAddress is set where rdma_cm's address chooses the device, as it does under -R without -d.
	byAddress bool
	// invalidMTU and reads are -m, if it is no MTU, and -o as they were given.
	invalidMTU, reads int

	// A timed run lasts duration, and leaves margin out at each end. An endless one has a row per duration.
	duration, margin time.Duration
	endless          bool
	allSizes         bool
	warmUp           bool

	gigabits, noPeak, histogram, bothSides, cpuUse bool
	only, jsonFile                                 string
	minBandwidth, minMessageRate                   float64

	unsorted    bool
	counters    []string
	receiveList int
	waitDestroy time.Duration
}

func (o *options) isClient() bool { return o.server != "" }

// side names this end as a result's settings do.
func (o *options) side() string {
	if o.isClient() {
		return "client"
	}
	return "server"
}

func (o *options) latency() bool { return spec.Measure.Of(o.test) == spec.Latency }

func (o *options) timed() bool { return o.duration > 0 && !o.endless }

// shown converts Gb/s to the table's unit.
func (o *options) shown(gbps float64) float64 {
	if o.gigabits {
		return gbps
	}
	return gbps * mebibytesPerGigabit
}

// translator reads a command line, and keeps the first mistake.
type translator struct {
	*commandLine
	options
	err error
}

func (t *translator) refuse(format string, args ...any) {
	t.err = cmp.Or(t.err, fmt.Errorf(format, args...))
}

func (t *translator) number(name string, fallback, low, high float64) float64 {
	if !t.has(name) {
		return fallback
	}
	value, err := strconv.ParseFloat(t.values[name], 64)
	if err != nil || math.IsNaN(value) || value < low || value > high {
		t.refuse("--%s: %q is not a number from %g to %g", name, t.values[name], low, high)
		return fallback
	}
	return value
}

func (t *translator) whole(name string, fallback, low, high float64) int {
	value := t.number(name, fallback, low, high)
	if value != math.Trunc(value) {
		t.refuse("--%s: %q is not a whole number", name, t.values[name])
	}
	return int(value)
}

func (t *translator) seconds(name string, fallback, low float64) time.Duration {
	const year = 365 * 24 * 3600
	return time.Duration(t.number(name, fallback, low, year) * float64(time.Second))
}

func (t *translator) choice(name string, choices ...string) string {
	if !t.has(name) {
		return choices[0]
	}
	if !slices.Contains(choices, t.values[name]) {
		listed := strings.TrimPrefix(strings.Join(choices, ", "), ", ") // the default may be ""
		t.refuse("--%s: %q is not one of %s", name, t.values[name], listed)
	}
	return t.values[name]
}

// needs refuses flags that do not suit the test. Those that perftest lets pass without effect,
// such as --cpu_util without -D, pass here too, since scripts hold them.
func (t *translator) needs(condition bool, what string, names ...string) {
	for _, name := range names {
		if t.has(name) && !condition {
			t.refuse("--%s applies only %s", name, what)
		}
	}
}

func fallBack[T any](t *translator, option spec.Typed[T], value T) {
	if !option.In(t.test) {
		t.test = option.Set(t.test, value)
	}
}

func translate(verb, measure string, line *commandLine) (*options, error) {
	t := &translator{commandLine: line}
	t.test = spec.Measure.Set(spec.Verb.Set(t.test, verb), measure)
	for _, f := range flags {
		if f.option == nil || !t.has(f.name) || slices.Contains(clamped, f.option) {
			continue
		}
		var err error
		t.test, err = t.test.Parse(f.option.Name, t.values[f.name])
		if err != nil {
			return nil, line.withUsersFlag(err)
		}
	}
	t.readClamped()
	t.readPeer()
	t.readLength()
	t.readOutput()
	t.readModes()
	t.readQueues()
	t.readResources()
	return &t.options, cmp.Or(t.err, t.test.Validate())
}

func (t *translator) readPeer() {
	if len(t.words) > 1 {
		t.refuse("give one host, not %s", strings.Join(t.words, " "))
	} else if len(t.words) == 1 {
		t.server = t.words[0]
	}
	t.port = t.whole("port", defaultPort, 1, math.MaxUint16)
	t.pkeyIndex = t.whole("pkey_index", 0, 0, math.MaxUint16)
	t.network = "tcp"
	if t.has("ipv6-addr") {
		t.network = "tcp6"
	}
	if source := cmp.Or(t.values["bind_source_ip"], t.values["source_ip"]); source != "" {
		var err error
		t.source, err = netip.ParseAddr(source)
		if err != nil {
			t.refuse("--bind_source_ip: %q is not an IP address", source)
		}
	}
	t.byAddress = t.has("rdma_cm") && !spec.Device.In(t.test)
	if !t.byAddress {
		fallBack(t, spec.Port, 1)
	}
	if len(spec.Device.Of(t.test)) > 1 {
		t.refuse("--ib-dev takes one device; stride's own commands take several")
	}
}

func (t *translator) readLength() {
	t.allSizes = t.has("all")
	t.endless = t.has("run_infinitely")
	t.warmUp = t.has("perform_warm_up") && !t.latency()
	t.duration = t.seconds("duration", 0, 1)
	t.margin = t.seconds("margin", math.Floor(t.duration.Seconds()/4), 0)
	t.needs(!t.latency(), "to bandwidth tests",
		"run_infinitely", "post_list", "limit_bw", "limit_msgrate", "rate_limit")
	t.needs(t.duration == 0 && !t.endless, "to a count of iterations", "all", "report-histogram")
	t.needs(spec.Verb.Of(t.test) != spec.Atomic, "where the size can vary; atomics are always 8 bytes", "all")
	switch {
	case len(t.test.Sizes()) > 1:
		t.refuse("--size takes one size; -a runs them all")
	case t.allSizes:
		t.test, _ = t.test.Parse(spec.Size.Name, spec.AllSizes) // a constant
	}
	iterations := defaultIterations
	if spec.Verb.Of(t.test) == spec.Write && !t.latency() {
		iterations = writeIterations
	}
	switch {
	case t.endless:
		t.duration = cmp.Or(t.duration, defaultPeriod)
		t.test = spec.Duration.Set(t.test.Without(spec.Count.Option), spec.Forever)
		t.test = spec.Interval.Set(t.test, t.duration)
	case t.timed() && 2*t.margin >= t.duration:
		t.refuse("--margin leaves nothing of --duration; use less than half of it")
	case t.timed():
		t.test = spec.Duration.Set(t.test.Without(spec.Count.Option), t.duration-2*t.margin)
	case spec.Count.In(t.test) && spec.Count.Of(t.test) < minIterations:
		t.refuse("--iters: use at least %d", minIterations)
	default:
		fallBack(t, spec.Count, iterations)
	}
	if t.timed() {
		t.test = spec.WarmUp.Set(t.test, min(t.margin, time.Hour))
	} else if !t.warmUp {
		t.test = spec.WarmUp.Set(t.test, 0)
	}
}

func (t *translator) readOutput() {
	t.gigabits = t.has("report_gbits")
	t.histogram = t.has("report-histogram")
	t.bothSides = t.has("report-both")
	t.cpuUse = t.has("cpu_util") && t.timed()
	// perftest's search for the peak is quadratic, so it gives none past this many messages.
	const mostForPeak = 20000
	t.noPeak = t.has("noPeak") || t.duration > 0 || spec.Count.Of(t.test) > mostForPeak
	t.needs(t.latency(), "to latency tests", "report-histogram", "report-unsorted")
	t.unsorted = t.has("report-unsorted") && !t.timed()
	if t.unsorted && spec.Count.Of(t.test) > latency.MaxTraced {
		t.refuse("--report-unsorted lists at most %d samples; lower --iters", latency.MaxTraced)
	}
	if list := t.values["report-counters"]; list != "" {
		t.counters = strings.Split(list, ",")
	}
	if t.latency() {
		t.only = t.choice("output", "", onlyLatency)
	} else {
		t.only = t.choice("output", "", onlyBandwidth, onlyRate)
	}
	if t.has("out_json") {
		t.jsonFile = cmp.Or(t.values["out_json_file"], "perftest_out.json")
	}
	t.minBandwidth = t.number("limit_bw", 0, 0, largestRate)
	t.minMessageRate = t.number("limit_msgrate", 0, 0, largestRate)
}

func (t *translator) readModes() {
	t.needs(t.has("rdma_cm"), "with -R; use --tclass", "tos")
	t.needs(spec.Verb.Of(t.test) == spec.Atomic, "to atomic tests", "atomic_type")
	t.needs(spec.QPs.Of(t.test) == 1 || !t.latency(), "to bandwidth tests", "qp")
	if t.choice("atomic_type", "FETCH_AND_ADD", "CMP_AND_SWAP") == "CMP_AND_SWAP" {
		t.test = spec.AtomicOp.Set(t.test, spec.CompareSwap)
	}
	t.choice("rate_limit_type", "SW")
	if t.has("rate_limit") {
		rate := spec.Rate{Value: t.number("rate_limit", 1, 1e-6, largestRate), Unit: spec.Gbps}
		switch t.choice("rate_units", "g", "M", "p") {
		case "M":
			rate.Value /= mebibytesPerGigabit
		case "p":
			rate.Unit = spec.MessagesPerSecond
		}
		t.test = spec.Pace.Set(t.test, rate)
	}
	if burst := t.whole("burst_size", 0, 0, spec.MaxDepth); burst > 0 {
		t.needs(t.has("rate_limit"), "with --rate_limit", "burst_size")
		t.test = spec.Burst.Set(t.test, burst)
	}
	if t.has("disable_pcie_relaxed") {
		t.test = spec.RelaxedOrdering.Set(t.test, false)
	}
	t.readGPU()
	if t.has("use_old_post_send") {
		t.test = spec.PostAPI.Set(t.test, spec.PostSend)
	}
	if t.has("bidirectional") {
		t.test = t.test.Without(spec.Reverse.Option) // there is nothing to reverse
	}
	if isWriteLatency(t.test) && t.test.Transport().Acknowledged && !gpu.Wanted(t.test) {
		fallBack(t, spec.Immediate, false)
	}
}

// readResources reads how regions, receives and locks are made, and when they go.
func (t *translator) readResources() {
	t.test = spec.LockFree.Set(t.test, t.has("no_lock"))
	t.waitDestroy = time.Duration(t.whole("wait_destroy", 0, 0, math.MaxUint32)) * time.Second
	t.needs(!spec.Verify.Of(t.test), "without --data_validation", "mr_per_qp")
	if qps := spec.QPs.Of(t.test); t.has("mr_per_qp") && qps > 1 {
		t.test = spec.Regions.Set(t.test, qps)
	}
	t.receiveList = t.whole("recv_post_list", 1, 1, spec.MaxPostList)
	if t.receiveList == 1 {
		return
	}
	t.needs(!t.latency(), "to bandwidth tests", "recv_post_list")
	if spec.Count.Of(t.test)%t.receiveList != 0 {
		t.refuse("--iters: %d is not a multiple of --recv_post_list", spec.Count.Of(t.test))
	}
	if spec.Verb.Of(t.test) == spec.Send || spec.Immediate.Of(t.test) {
		t.test = spec.RecvPostList.Set(t.test, t.receiveList)
	}
}

// readQueues sets what stride would otherwise tune, as perftest sets it.
func (t *translator) readQueues() {
	fallBack(t, spec.Connection, "RC")
	if spec.Connection.Of(t.test) == "RC" {
		fallBack(t, spec.PostAPI, spec.PostSend) // perftest's figures are those of verbs
	}
	fallBack(t, spec.QPs, 1)
	fallBack(t, spec.PostList, 1)
	fallBack(t, spec.HugePages, false)
	if t.latency() {
		fallBack(t, spec.TxDepth, 1)
		fallBack(t, spec.CQMod, 1)
		return
	}
	fallBack(t, spec.Inline, 0)
	if spec.Verify.Of(t.test) {
		return // its depths follow the size
	}
	traits := t.test.Transport()
	list := spec.PostList.Of(t.test)
	depth := spec.TxDepth.Of(t.test)
	if spec.Count.In(t.test) {
		depth = min(depth, spec.Count.Of(t.test))
	}
	depth = max(depth, list)
	moderation := defaultModeration
	switch {
	case spec.CQMod.In(t.test):
		moderation = spec.CQMod.Of(t.test)
	case !traits.Ordered:
		moderation = 1
	case list > 1:
		moderation = list
	case t.test.Sizes()[0] > moderatedUpTo && !traits.OnePacket && !spec.Events.Of(t.test):
		moderation = 1
	}
	t.test = spec.CQMod.Set(spec.TxDepth.Set(t.test, depth), min(moderation, depth))
	if traits.Acknowledged {
		fallBack(t, spec.RxDepth, defaultRxDepth)
	}
}
