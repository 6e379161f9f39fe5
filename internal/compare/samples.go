package compare

import (
	"cmp"
	"slices"
	"strings"

	"stride/internal/result"
)

// The metrics of points that have no latency, named as in a result.
const (
	Bandwidth = "bandwidth_gbps"
	// BusBandwidth is a collective's, and Completion an application pattern's.
	BusBandwidth = "busbw_gbytes_per_second"
	Completion   = "completion_seconds"
)

const latencyPrefix = "latency_ns."

// LatencyStatistics lists what latency can be compared by.
var LatencyStatistics = []string{"p50", "mean", "p99", "p999", "min", "max"}

// read is 0 where the traffic lacks the metric.
func read(traffic *result.Traffic, metric string) float64 {
	statistic, isLatency := strings.CutPrefix(metric, latencyPrefix)
	if !isLatency {
		return traffic.BandwidthGbps
	}
	if l := traffic.Latency; l != nil {
		values := []float64{l.P50, l.Mean, l.P99, l.P999, l.Min, l.Max} // in the order of LatencyStatistics
		return values[slices.Index(LatencyStatistics, statistic)]
	}
	return 0
}

// readPoint is 0 where the point lacks the metric.
func readPoint(point *result.Point, metric string) float64 {
	switch {
	case metric != BusBandwidth && metric != Completion:
		return read(&point.Traffic, metric)
	case point.Fabric == nil:
		return 0
	case metric == BusBandwidth:
		return point.Fabric.BusBandwidth
	}
	return point.Fabric.CompletionSeconds
}

// rateMetric is what a point without latency is compared by. A repeat that was stopped has only its bandwidth.
func rateMetric(sides ...*series) string {
	metric := Bandwidth
	for _, s := range sides {
		for _, r := range s.repeats() {
			switch {
			case r.Fabric.TakesTime() && r.Fabric.CompletionSeconds > 0:
				metric = Completion
			case r.Fabric.IsCollective() && r.Fabric.BusBandwidth > 0:
				metric = BusBandwidth
			default:
				return Bandwidth
			}
		}
	}
	return metric
}

// chooseMetric picks what a point is compared by. An empty statistic is p50, if every repeat has one.
func chooseMetric(statistic string, sides ...*series) string {
	metric := latencyPrefix + cmp.Or(statistic, "p50")
	for _, s := range sides {
		switch {
		case s == nil:
		case s.latencyKind == "":
			return rateMetric(sides...)
		case statistic == "" && len(s.samples(metric).values) < len(s.repeats()):
			metric = latencyPrefix + "mean"
		}
	}
	return metric
}

// samples holds one number for each repeat, oldest first.
type samples struct {
	values []float64
	// starts holds where in values each run begins.
	starts []int
	newest *result.Run
}

func (s *samples) add(value float64, run *result.Run) {
	if value <= 0 {
		return
	}
	if run != s.newest {
		s.starts = append(s.starts, len(s.values))
		s.newest = run
	}
	s.values = append(s.values, value)
}

func (s *samples) runs() int { return len(s.starts) }

// ofRun returns the values of one run, counted from the oldest.
func (s *samples) ofRun(i int) []float64 {
	if i == s.runs()-1 {
		return s.values[s.starts[i]:]
	}
	return s.values[s.starts[i]:s.starts[i+1]]
}

func (s *samples) ofNewest() []float64 { return s.ofRun(s.runs() - 1) }

// logMean is that of all the samples, allowing for drift between their runs.
func (s *samples) logMean() logMean {
	all := logMeanOf(s.values)
	return all.withDrift(s.runMeans(), 1/float64(s.runs()))
}

func (s *samples) runMeans() []float64 {
	means := make([]float64, s.runs())
	for i := range means {
		means[i] = result.GeometricMean(s.ofRun(i))
	}
	return means
}

func (s *samples) estimate() *Estimate {
	if len(s.values) == 0 {
		return nil
	}
	return &Estimate{result.GeometricMean(s.values), len(s.values)}
}

func (s *series) samples(metric string) *samples {
	all := new(samples)
	for _, repeat := range s.repeats() {
		all.add(readPoint(repeat.Point, metric), repeat.run)
	}
	return all
}

// namedSamples holds the samples of each part of a point.
type namedSamples map[string]*samples

func (n namedSamples) add(name string, value float64, run *result.Run) {
	if n[name] == nil {
		n[name] = new(samples)
	}
	n[name].add(value, run)
}

// partSamples gives the samples of each port, direction, path or rail.
func (s *series) partSamples(metric string) namedSamples {
	parts := namedSamples{}
	for _, repeat := range s.repeats() {
		for i := range repeat.Parts {
			part := &repeat.Parts[i]
			parts.add(part.Name, read(&part.Traffic, metric), repeat.run)
		}
		if metric == BusBandwidth && len(repeat.Fabric.Rails) > 1 {
			for _, rail := range repeat.Fabric.Rails {
				parts.add(rail.Name(), rail.BusBandwidth, repeat.run)
			}
		}
	}
	return parts
}

// hostSamples gives the rate of a fabric's mean flow from each host and to it. The slowest of each
// kind is there once more, for sides that ran on other hosts or recorded only their slowest.
func (s *series) hostSamples() namedSamples {
	hosts := namedSamples{}
	for _, repeat := range s.repeats() {
		if repeat.Fabric == nil {
			continue
		}
		var sent, received []float64
		for _, host := range repeat.Fabric.Hosts {
			hosts.add("the mean flow from "+host.Host, host.SendGbps, repeat.run)
			hosts.add("the mean flow to "+host.Host, host.ReceiveGbps, repeat.run)
			sent = append(sent, host.SendGbps)
			received = append(received, host.ReceiveGbps)
		}
		hosts.add("the slowest sender", slowest(sent), repeat.run)
		hosts.add("the slowest receiver", slowest(received), repeat.run)
	}
	return hosts
}

// slowest passes over hosts that had no flow, and is 0 if none had one.
func slowest(rates []float64) (least float64) {
	for _, rate := range rates {
		if rate > 0 && (least == 0 || rate < least) {
			least = rate
		}
	}
	return least
}
