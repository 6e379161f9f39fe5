package report

import (
	"io"
	"slices"
	"strconv"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"stride/internal/result"
)

// Sample is one value of a Prometheus gauge.
type Sample struct {
	// Name comes without the stride_ prefix.
	Name, Help string
	// Labels holds names and values in turn. Empty values are left out.
	Labels []string
	Value  float64
}

func (s Sample) metric() *dto.Metric {
	metric := &dto.Metric{Gauge: &dto.Gauge{Value: &s.Value}}
	for pair := range slices.Chunk(s.Labels, 2) {
		if pair[1] != "" {
			metric.Label = append(metric.Label, &dto.LabelPair{Name: &pair[0], Value: new(Clean(pair[1]))})
		}
	}
	return metric
}

// writePrometheus writes what node_exporter's textfile collector accepts: no timestamps, each
// metric in one block, and each series once, with its last value.
func writePrometheus(w io.Writer, samples []Sample) error {
	var names []string
	families := map[string]*dto.MetricFamily{}
	known := map[string]*dto.Metric{}
	for _, sample := range samples {
		name := "stride_" + sample.Name
		if families[name] == nil {
			names = append(names, name)
			families[name] = &dto.MetricFamily{Name: &name, Help: &sample.Help, Type: dto.MetricType_GAUGE.Enum()}
		}
		metric := sample.metric()
		series := name
		for _, label := range metric.GetLabel() {
			series += "\n" + label.GetName() + "=" + label.GetValue() // clean text has no line end
		}
		if earlier := known[series]; earlier != nil {
			earlier.Gauge = metric.GetGauge()
			continue
		}
		known[series] = metric
		families[name].Metric = append(families[name].Metric, metric)
	}
	for _, name := range names {
		if _, err := expfmt.MetricFamilyToText(w, families[name]); err != nil {
			return err
		}
	}
	return nil
}

type sampleList []Sample

func (l *sampleList) add(name, help string, value float64, labels []string, more ...string) {
	*l = append(*l, Sample{name, help, slices.Concat(labels, more), value})
}

// ifMeasured returns a function that adds a sample unless its value is 0, which stands for not measured.
func (l *sampleList) ifMeasured(labels []string) func(name, help string, value float64) {
	return func(name, help string, value float64) {
		if value > 0 {
			l.add(name, help, value, labels)
		}
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

const bytesPerGigabit = 1e9 / 8

// samplesOf labels every series with the run's ends, so that the files of several paths can share a folder.
func samplesOf(run *result.Run) []Sample {
	var list sampleList
	tests := testsOf(run)
	ofRun := slices.Concat([]string{"label", run.Label}, runEndLabels(run))
	whole := ofRun
	// A scan has retests only now and then, and its series must not change their labels with that.
	if len(tests) == 1 || len(tests) > 1 && tests[0].IsScan() {
		whole = slices.Concat(ofRun, []string{"test", tests[0].OwnName()})
	}
	list.add("run_start_timestamp_seconds", "When the run started.", float64(run.Started.Unix()), whole)
	list.add("run_success", "1 unless the run failed or was interrupted.", oneIf(run.Status == result.OK), whole)
	// An alert on run_passed must fire also where the run never came to its limits.
	if run.Verdict != "" || run.Status != result.OK {
		passed := run.Verdict == result.Pass && run.Status == result.OK
		list.add("run_passed", "1 if every limit was met.", oneIf(passed), whole)
	}
	counts := map[result.Severity]float64{}
	for _, finding := range run.Findings {
		counts[finding.Severity]++
	}
	for _, severity := range []result.Severity{result.Info, result.Warning, result.Error} {
		list.add("findings", "Findings of the run.", counts[severity], whole, "severity", string(severity))
	}
	ofTest := map[string][]string{}
	for _, test := range tests {
		labels := slices.Concat(
			[]string{"label", run.Label},
			testEndLabels(run, test.Test),
			[]string{"test", test.OwnName()},
		)
		ofTest[test.Name] = labels
		succeeded := oneIf(test.Status == result.OK)
		list.add("test_success", "1 unless the test failed or was interrupted.", succeeded, labels)
		for _, point := range test.points {
			list.addPoint(point, slices.Concat(labels, pointLabels(point.SizeBytes, point.Repeat)))
		}
	}
	list.addLimits(run.Checks, ofRun, ofTest)
	list.addScan(run, ofRun)
	return list
}

// addLimits gives 0 to a limit that any of its checks at a point missed.
func (l *sampleList) addLimits(checks []result.Check, ofRun []string, ofTest map[string][]string) {
	missed := map[string]bool{}
	for _, check := range checks {
		labels := ofTest[check.Test]
		if labels == nil { // prechecks belong to no test
			labels = slices.Concat(ofRun, []string{"test", check.Test})
		}
		labels = slices.Concat(labels, pointLabels(check.SizeBytes, check.Repeat), []string{"limit", check.Limit})
		series := strings.Join(labels, "\n")
		missed[series] = missed[series] || check.Verdict != result.Pass
		l.add("limit_passed", "1 if the point met the limit.", oneIf(!missed[series]), labels)
	}
}

// runEndLabels names the ends of the first test that connected, or else those that were asked for.
// A run on several pairs has no two ends, and is known by its list of hosts.
func runEndLabels(run *result.Run) []string {
	ends := orZero(run.Ends)
	if ends.Hosts != "" {
		return []string{"hosts", ends.Hosts}
	}
	for i := range run.Tests {
		if len(run.Tests[i].Rails) > 0 {
			return endLabels(&run.Tests[i])
		}
	}
	return []string{"client", ends.Client, "client_device", ends.ClientDevice, "server", ends.Server}
}

// testEndLabels names a test's ends as exactly as they are known.
func testEndLabels(run *result.Run, test *result.Test) []string {
	switch {
	case len(test.Rails) > 0:
		return endLabels(test)
	case test.Pair != nil:
		device := orZero(run.Ends).ClientDevice
		return []string{"client", test.Pair.Client, "client_device", device, "server", test.Pair.Server}
	}
	return runEndLabels(run)
}

func endLabels(test *result.Test) []string {
	var near, far []string
	for _, rail := range test.Rails {
		near = append(near, portName(rail.Client))
		far = append(far, portName(rail.Server))
	}
	return []string{
		"client", test.Rails[0].Client.Host, "client_device", strings.Join(near, ","),
		"server", test.Rails[0].Server.Host, "server_device", strings.Join(far, ","),
	}
}

func pointLabels(size uint64, repeat int) []string {
	return []string{"size_bytes", strconv.FormatUint(size, 10), "repeat", strconv.Itoa(repeat)}
}

func (l *sampleList) addPoint(point *result.Point, labels []string) {
	for _, r := range rowsOf(nil, point, true) {
		switch {
		case r.part == nil:
			l.addTraffic("", r, labels)
		case !r.ofClient:
			// Parts have metrics of their own, so that a sum over series counts nothing twice.
			place := []string{"part", r.part.Name, "host", r.part.Host, "folder", r.part.Folder, "gpu", r.part.GPU}
			l.addTraffic("part_", r, slices.Concat(labels, place))
		}
	}
	if percent, known := share(point); known {
		ceiling := point.CeilingGbps * bytesPerGigabit
		l.add("ceiling_bytes_per_second", "The most payload that the path could carry.", ceiling, labels)
		l.add("ceiling_ratio", "Bandwidth as a share of the ceiling.", percent/100, labels)
	}
	if point.Fabric != nil {
		l.addFabric(point.Fabric, labels)
	}
	if worst := point.WorstInterval; worst != nil {
		bandwidth := worst.BandwidthGbps * bytesPerGigabit
		l.add("worst_interval_bytes_per_second", "Bandwidth in the worst interval.", bandwidth, labels)
	}
	for _, role := range []string{"client", "server"} {
		if percent, known := (row{point: point}).cpu(role); known {
			l.add("cpu_cores", "Processor time per second at one end.", percent/100, labels, "role", role)
		}
	}
}

const partCeilingHelp = "Bandwidth on the part's own time as a share of its ceiling."

func (l *sampleList) addTraffic(prefix string, r row, labels []string) {
	traffic, rated := r.rates()
	l.add(prefix+"messages", "Messages delivered.", float64(traffic.Messages), labels)
	if rated {
		l.add(prefix+"bandwidth_bytes_per_second", "Payload delivered.", traffic.BandwidthGbps*bytesPerGigabit, labels)
		l.add(prefix+"messages_per_second", "Message rate.", traffic.MessagesPerSecond, labels)
	}
	if pace := r.pace(); pace != nil {
		ratio := pace.AchievedPercent / 100
		l.add(prefix+"pace_ratio", "The rate achieved as a share of the rate asked for.", ratio, labels)
	}
	if percent, known := r.share(); known && r.part != nil {
		l.add("part_ceiling_ratio", partCeilingHelp, percent/100, labels)
	}
	if traffic.Lost != nil {
		l.add(prefix+"lost_messages", "Messages that never arrived.", float64(*traffic.Lost), labels)
	}
	if r.rail != nil {
		l.addRail(r.rail, labels)
	}
	latency := orZero(traffic.Latency)
	for _, stat := range latencyStats(latency) {
		l.add(prefix+"latency_seconds", "Latency, by kind and statistic.", stat.ns/1e9,
			labels, "kind", latency.Kind, "stat", stat.name)
	}
}

type latencyStat struct {
	name string
	ns   float64
}

// latencyStats lists the statistics that were measured.
func latencyStats(l result.Latency) []latencyStat {
	stats := []latencyStat{
		{"min", l.Min}, {"mean", l.Mean}, {"p50", l.P50}, {"p99", l.P99}, {"p999", l.P999}, {"max", l.Max},
	}
	for _, asked := range l.Percentiles {
		if _, isUsual := usualPercentiles[asked.Percent]; !isUsual {
			stats = append(stats, latencyStat{percentileName(asked.Percent), asked.Nanoseconds})
		}
	}
	return slices.DeleteFunc(stats, func(stat latencyStat) bool { return stat.ns == 0 })
}

func (l *sampleList) addFabric(f *result.Fabric, labels []string) {
	add := l.ifMeasured(labels)
	add("job_completion_seconds", "Time of one iteration of a fabric pattern.", f.CompletionSeconds)
	add("bus_bandwidth_bytes_per_second", "A collective's busbw, or else the busiest port's rate.", f.BusBandwidth*1e9)
	add("host_bus_bandwidth_bytes_per_second", "The busbw of a host's rails together.", f.HostBusBandwidth*1e9)
	add("fairness_ratio", "Jain's index of the flows' rates.", f.Fairness)
}

func (l *sampleList) addRail(rail *result.RailSum, labels []string) {
	l.add("part_bus_bandwidth_bytes_per_second", "One rail's busbw, over its own time.", rail.BusBandwidth*1e9, labels)
	l.add("part_job_completion_seconds", "Time of one iteration on one rail.", rail.CompletionSeconds, labels)
	if rail.IdealPercent > 0 {
		l.add("part_ceiling_ratio", partCeilingHelp, rail.IdealPercent/100, labels)
	}
}
