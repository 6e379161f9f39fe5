package monitor

import (
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"stride/internal/cluster"
	"stride/internal/flow"
	"stride/internal/report"
	"stride/internal/result"
	"stride/internal/topology"
)

// roundTripBuckets are close together where an idle RDMA path lies, and reach up to full queues.
var roundTripBuckets = []float64{
	2e-6, 3e-6, 4e-6, 6e-6, 8e-6, 12e-6, 16e-6, 25e-6, 50e-6, 100e-6, 250e-6, 1e-3, 5e-3, 25e-3, 100e-3,
}

var hostDelayBuckets = []float64{10e-6, 100e-6, 1e-3, 10e-3, 100e-3}

const (
	faultSeries = "stride_fault"
	// notableStall is longer than a scheduler keeps a waking thread waiting on a host that is merely busy.
	notableStall = 100 * time.Millisecond
	// maxScrapes and scrapeTimeout bound what slow scrapers can hold.
	maxScrapes    = 8
	scrapeTimeout = time.Minute
)

// Metrics is what Prometheus scrapes. A scrape reads only counters and the last round's snapshot, so it
// never holds a round up.
type Metrics struct {
	registry                    *prometheus.Registry
	probes, lost, unjudged      *prometheus.CounterVec
	roundTrips, hostDelays      *prometheus.HistogramVec
	stalls                      *prometheus.CounterVec
	rounds, roundSeconds, moved prometheus.Counter
	snapshot                    atomic.Pointer[snapshot]
}

// snapshot holds the gauges as of one round.
type snapshot struct {
	faults, congested []result.Fault
	hosts             []hostGauges
	ports             []portGauges
	flows             int
	cables            int
	coverage          float64
}

type hostGauges struct {
	name string
	up   bool
}

type portGauges struct {
	*portMetrics
	rail    int
	leaf    string
	watched bool
}

// portMetrics holds a port's series. Its histograms are made when they are first needed.
type portMetrics struct {
	host, device                    string
	sent, received, lostOut, lostIn prometheus.Counter
	unjudged                        prometheus.Counter
	timing                          flow.Timing
	roundTrips, hostDelay           prometheus.Observer
}

// NewMetrics takes the count of the lines that the output has dropped.
func NewMetrics(droppedLines func() uint64) *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	factory := promauto.With(m.registry)
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histograms := func(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
		return factory.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	}
	m.probes = counters("stride_probes_total", "Probes from or to the port whose fate is known.",
		"host", "device", "direction")
	m.lost = counters("stride_probes_lost_total", "Probes from or to the port that the network lost.",
		"host", "device", "direction")
	m.unjudged = counters("stride_probes_unjudged_total",
		"Probes from the port that say nothing of the network, since a host stalled.", "host", "device")
	m.roundTrips = histograms("stride_probe_round_trip_seconds",
		"Round trips from the port. They include the hosts' delays only where timing is cpu.",
		roundTripBuckets, "host", "device", "timing")
	m.hostDelays = histograms("stride_probe_host_delay_seconds",
		"What the port's own host added to a round trip, where NIC timestamps show it.",
		hostDelayBuckets, "host", "device")
	m.stalls = counters("stride_host_stalls_total",
		"Rounds in which the host's agent did not answer, or was kept from running for 100 ms.", "host")
	m.rounds = counters("stride_monitor_rounds_total", "Rounds of judging, about one a second.").WithLabelValues()
	m.roundSeconds = counters("stride_monitor_round_seconds_total", "Time that the rounds took.").WithLabelValues()
	m.moved = counters("stride_monitor_path_changes_total", "Flows that were seen to change paths.").WithLabelValues()
	factory.NewCounterFunc(prometheus.CounterOpts{
		Name: "stride_monitor_dropped_lines_total", Help: "Lines that standard output did not take.",
	}, func() float64 { return float64(droppedLines()) })
	m.registry.MustRegister(gauges{m}, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Serve answers scrapes of /metrics until stop is called.
func (m *Metrics) Serve(listener net.Listener) (stop func()) {
	routes := http.NewServeMux()
	options := promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}
	routes.Handle("GET /metrics", promhttp.HandlerFor(m.registry, options))
	routes.Handle("GET /{$}", http.RedirectHandler("/metrics", http.StatusFound))
	server := &http.Server{Handler: routes, ReadTimeout: scrapeTimeout, WriteTimeout: scrapeTimeout}
	go func() { _ = server.Serve(listener) }() // it retries where accepting fails for lack of descriptors
	return func() { _ = server.Close() }
}

func (m *Metrics) addPort(rank *cluster.Rank) *portMetrics {
	host := report.Clean(rank.Node.Name)
	device := report.Clean(rank.Name().String())
	return &portMetrics{
		host: host, device: device,
		sent:     m.probes.WithLabelValues(host, device, result.Outbound),
		received: m.probes.WithLabelValues(host, device, result.Inbound),
		lostOut:  m.lost.WithLabelValues(host, device, result.Outbound),
		lostIn:   m.lost.WithLabelValues(host, device, result.Inbound),
		unjudged: m.unjudged.WithLabelValues(host, device),
	}
}

func (m *Metrics) count(from, to *portMetrics, reading flow.Reading) {
	from.sent.Add(float64(reading.Sent))
	to.received.Add(float64(reading.Sent))
	from.lostOut.Add(float64(reading.Lost))
	to.lostIn.Add(float64(reading.Lost))
	from.unjudged.Add(float64(reading.Unjudged))
	for _, trip := range reading.Trips {
		if from.roundTrips == nil || from.timing != reading.Timing {
			from.timing = reading.Timing
			from.roundTrips = m.roundTrips.WithLabelValues(from.host, from.device, string(reading.Timing))
		}
		from.roundTrips.Observe(trip.Network.Seconds())
		if reading.Timing == flow.ByNIC {
			m.observeHostDelay(from, trip.Prober)
			m.observeHostDelay(to, trip.Responder)
		}
	}
}

func (m *Metrics) observeHostDelay(p *portMetrics, delay time.Duration) {
	if p.hostDelay == nil {
		p.hostDelay = m.hostDelays.WithLabelValues(p.host, p.device)
	}
	p.hostDelay.Observe(delay.Seconds())
}

func (m *Metrics) countHost(node *cluster.Node, health flow.Health) {
	isLate := !health.Answered && node.Lost() == nil && len(node.Ranks) > 0
	m.stalls.WithLabelValues(report.Clean(node.Name)).Add(oneIf(isLate || health.Stall >= notableStall))
}

func (m *Metrics) endRound(took time.Duration) {
	m.rounds.Inc()
	m.roundSeconds.Add(took.Seconds())
}

// publish hands the scrapes this round's gauges.
func (m *monitor) publish() {
	s := &snapshot{flows: len(m.flows), cables: m.coverage.Cables}
	s.coverage = float64(m.coverage.Measured) / float64(max(1, s.cables))
	for _, ongoing := range m.faults.ongoing {
		s.faults = append(s.faults, ongoing.fault)
	}
	for _, c := range m.faults.candidates {
		if c.congestedRounds >= lossyHold {
			s.congested = append(s.congested, c.fault)
		}
	}
	for _, h := range m.hosts {
		s.hosts = append(s.hosts, hostGauges{h.node.Name, h.absence == "" && !h.wasLost})
	}
	for number, p := range m.ports {
		port := portGauges{portMetrics: p.metrics, rail: p.rail, watched: m.isWatched(p)}
		if leaf := m.leafOf(number); leaf != topology.NoNode {
			port.leaf = m.topo.Nodes[leaf].Name
		}
		s.ports = append(s.ports, port)
	}
	m.Metrics.snapshot.Store(s)
}

// gauges is the collector of a snapshot. It describes nothing, since the labels of faults differ.
type gauges struct{ *Metrics }

func (gauges) Describe(chan<- *prometheus.Desc) {}

func (g gauges) Collect(metrics chan<- prometheus.Metric) {
	s := g.snapshot.Load()
	if s == nil {
		return
	}
	// Agents that the user starts may share a name, and a series that comes twice would fail the scrape.
	seen := map[[4]string]bool{}
	send := func(name, help string, value float64, labels ...string) {
		known := prometheus.Labels{}
		for pair := range slices.Chunk(labels, 2) {
			if pair[1] != "" {
				known[pair[0]] = report.Clean(pair[1])
			}
		}
		id := [4]string{name, known["host"], known["device"], known["part"]}
		if name == faultSeries || !seen[id] {
			seen[id] = true
			description := prometheus.NewDesc(name, help, nil, known)
			metrics <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value)
		}
	}
	for _, sample := range report.FaultSamples(s.faults, nil) {
		send(faultSeries, sample.Help, sample.Value, sample.Labels...)
	}
	for _, part := range s.congested {
		send("stride_congested", "1 for each part whose full queues drop probes, which is no fault.", 1,
			"scope", string(part.Scope), "part", part.Blames.Name)
	}
	send("stride_faults", "Faults that have begun and not ended.", float64(len(s.faults)))
	send("stride_monitor_flows", "Flows that are probed.", float64(s.flows))
	if s.cables > 0 {
		const help = "The share of the known cables between switches that probes cross."
		send("stride_cable_coverage_ratio", help, s.coverage)
	}
	for _, h := range s.hosts {
		send("stride_host_up", "1 while the host's agent answers.", oneIf(h.up), "host", h.name)
	}
	for _, p := range s.ports {
		send("stride_port_watched", "1 if a probe of the port was judged in the last 30 s.", oneIf(p.watched),
			"host", p.host, "device", p.device)
		send("stride_port_info", "The port's rail, and its leaf switch where that is known.", 1,
			"host", p.host, "device", p.device, "rail", strconv.Itoa(p.rail), "switch", p.leaf)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
