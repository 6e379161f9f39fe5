package perftest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"stride/internal/gpu"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/textfile"
)

// printer shows a run as perftest does. Scripts parse that, so it adds nothing: no column, no
// finding, and no number before the rows.
type printer struct {
	result.Ignore
	*options
	out         io.Writer
	needsStride string
	test        result.Test
	cpu         cpuTicks
	watched     counters
	err         error
}

var otherDirection = map[string]string{
	result.ClientToServer: result.ServerToClient,
	result.ServerToClient: result.ClientToServer,
}

// onlyKeys gives the cell that each value of --output shows.
var onlyKeys = map[string]string{onlyBandwidth: "BW_average", onlyRate: "MsgRate", onlyLatency: "t_avg"}

// direction is that of the requests which this end posts.
func (o *options) direction() string {
	if o.isClient() {
		return result.ClientToServer
	}
	return result.ServerToClient
}

// peak is in Gb/s, and 0 wherever perftest shows none.
func (o *options) peak(point *result.Point) float64 {
	receives := o.isClient() == spec.Reverse.Of(o.test) && !spec.Bidirectional.Of(o.test)
	switch {
	case o.noPeak || receives && spec.Verb.Of(o.test) == spec.Send:
		return 0
	case point.BestInterval != nil:
		return max(point.BestInterval.BandwidthGbps, point.BandwidthGbps)
	}
	return point.BandwidthGbps
}

// print shows what --output leaves out.
func (p *printer) print(text string) {
	if p.only == "" {
		p.write(text)
	}
}

func (p *printer) write(text string) {
	_, err := io.WriteString(p.out, text)
	p.err = cmp.Or(p.err, err)
}

func (p *printer) waiting() {
	stars := strings.Repeat("*", 36) + "\n"
	p.print("\n" + stars + "* Waiting for client to connect... *\n" + stars)
	if p.needsStride != "" {
		p.print(" With " + p.needsStride + ", the client must be stride too, not stock perftest.\n")
	}
}

func (p *printer) TestStarted(_ *result.Run, test *result.Test) {
	p.test = *test
	p.cpu = readCPUTicks()
	near, _ := p.ends(test.Rails[0])
	p.err = cmp.Or(p.err, p.watched.open(near.Device, near.Port))
	p.print(p.gpuLine(test) + p.banner(test) + p.header())
}

// gpuLine has the words by which health checks know that a run used GPU memory.
func (p *printer) gpuLine(test *result.Test) string {
	if kind, bytes := gpu.Recorded(test.Settings, p.side()); bytes != "" {
		return fmt.Sprintf("allocated %s bytes of GPU buffer on %s\n", bytes, kind)
	}
	return ""
}

func (p *printer) header() string {
	text := " #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]" +
		"    t_avg[usec]    t_stdev[usec]   99% percentile[usec]   99.9% percentile[usec] "
	switch {
	case p.latency() && p.timed():
		text = " #bytes        #iterations       t_avg[usec]    tps average"
	case p.gigabits && !p.latency():
		text = " #bytes     #iterations    BW peak[Gb/sec]    BW average[Gb/sec]   MsgRate[Mpps]"
	case !p.latency():
		text = " #bytes     #iterations    BW peak[MB/sec]    BW average[MB/sec]   MsgRate[Mpps]"
	}
	if p.cpuUse {
		text += "    CPU_Util[%]"
	}
	return text + "\n"
}

// cell is a value of a row, with its JSON key and its place in the table.
type cell struct {
	key, layout string
	value       any
}

func (p *printer) bandwidthCells(point *result.Point) []cell {
	iterations := point.Messages
	for _, part := range point.Parts {
		if part.Direction == p.direction() {
			iterations = part.Messages // directions add their rates, but not their counts
		}
	}
	peak := "       %-7.2f"
	average := "            %-7.2f"
	if p.gigabits && point.BandwidthGbps < 0.1 {
		peak = "       %-7.6f"
		average = "            %-7.6f"
	}
	return []cell{
		{"MsgSize", " %-7d", point.SizeBytes},
		{"n_iterations", "    %-10d", iterations},
		{"BW_peak", peak, p.shown(p.peak(point))},
		{"BW_average", average, p.shown(point.BandwidthGbps)},
		{"MsgRate", "\t\t   %-7.6f", point.MessagesPerSecond / 1e6},
	}
}

func (p *printer) latencyCells(point *result.Point) []cell {
	l := point.Latency
	if p.timed() {
		return []cell{
			{"MsgSize", " %-7d", point.SizeBytes},
			{"n_iterations", "       %d", point.Messages},
			{"t_avg", "            %-7.2f", l.Mean / 1e3},
			{"tps_average", "        %-7.2f", float64(point.Messages) / point.Seconds},
		}
	}
	// With too few samples for a percentile, no sample lies beyond it but the largest.
	return []cell{
		{"MsgSize", " %-7d", point.SizeBytes},
		{"n_iterations", " %d", point.Messages},
		{"t_min", "          %-7.2f", l.Min / 1e3},
		{"t_max", "        %-7.2f", l.Max / 1e3},
		{"t_typical", "      %-7.2f", cmp.Or(l.P50, l.Max) / 1e3},
		{"t_avg", "  \t       %-7.2f", l.Mean / 1e3},
		{"t_stdev", "     \t%-7.2f", *cmp.Or(l.Stdev, new(0.0)) / 1e3},
		{"percentile_99", "\t\t%-7.2f", cmp.Or(l.P99, l.Max) / 1e3},
		{"percentile_99.9", " \t\t%-7.2f", cmp.Or(l.P999, l.Max) / 1e3},
	}
}

func row(cells []cell) string {
	var text strings.Builder
	for _, c := range cells {
		fmt.Fprintf(&text, c.layout, c.value)
	}
	return text.String() + "\n"
}

func (p *printer) IntervalEnded(progress result.Progress, interval result.Interval) {
	traffic := result.Delivered(interval.Messages, progress.SizeBytes, interval.Seconds)
	if p.needsStride == "" && spec.Bidirectional.Of(p.options.test) && spec.Verb.Of(p.options.test) != spec.Send {
		// An endless run exchanges no results, so perftest takes the other direction to equal its own.
		traffic.BandwidthGbps *= 2
		traffic.MessagesPerSecond *= 2
	}
	p.show(&result.Point{SizeBytes: progress.SizeBytes, Traffic: traffic})
}

func (p *printer) PointEnded(_ *result.Run, point *result.Point) {
	if !point.Partial {
		p.show(point)
	}
}

func (p *printer) show(point *result.Point) {
	if p.latency() != (point.Latency != nil) {
		return // only a peer with other flags sends such a point
	}
	var extra []cell
	if p.cpuUse {
		extra = append(extra, cell{"CPU_util", "\t    %-3.2f", readCPUTicks().since(p.cpu)})
	}
	cells := p.bandwidthCells(point)
	if p.latency() {
		cells = p.latencyCells(point)
	}
	cells = append(cells, extra...)
	p.listSamples(point)
	p.print(row(cells))
	for _, c := range cells {
		if c.key == onlyKeys[p.only] {
			p.write(fmt.Sprintf("%f\n", c.value))
		}
	}
	changes, err := p.watched.changes()
	p.err = cmp.Or(p.err, err)
	p.write(changes)
	if p.bothSides {
		p.showSides(point, extra)
	}
	if p.jsonFile != "" {
		p.err = cmp.Or(p.err, textfile.Replace(p.jsonFile, p.document(cells)))
	}
}

// listSamples shows the lists of -U and -H, and the header again below them.
func (p *printer) listSamples(point *result.Point) {
	unsorted := p.unsorted && point.Samples != nil
	sorted := p.histogram && point.Latency.Fine != nil
	if unsorted {
		var text strings.Builder
		for i, sample := range *point.Samples {
			fmt.Fprintf(&text, "%d, %.6g\n", i+1, sample.Nanoseconds/1e3)
		}
		p.write("#, usec\n" + text.String())
		*point.Samples = nil
	}
	if sorted {
		p.listSorted(point.Latency.Fine)
	}
	if unsorted || sorted {
		p.print(rule + p.header())
	}
}

func (p *printer) listSorted(bins []result.Bucket) {
	p.print("#, usec\n")
	number := 0
	for _, bin := range bins {
		for range bin.Count {
			number++
			p.print(fmt.Sprintf("%d, %g\n", number, math.Round(bin.From)/1e3))
		}
	}
}

func (p *printer) showSides(point *result.Point, extra []cell) {
	sides := []struct{ name, direction string }{
		{"Local", p.direction()},
		{"Remote", otherDirection[p.direction()]},
	}
	for _, side := range sides {
		for _, part := range point.Parts {
			if part.Direction == side.direction {
				cells := p.bandwidthCells(&result.Point{SizeBytes: point.SizeBytes, Traffic: part.Traffic})
				p.print(rule + "\n " + side.name + " results: \n" + rule + p.header() + row(append(cells, extra...)))
			}
		}
	}
}

func (p *printer) finish() error {
	p.print(rule)
	return p.err
}

// document is perftest's JSON file: the settings and the last row, one key a line.
func (p *printer) document(cells []cell) []byte {
	quoted := func(value any) string {
		text, _ := json.Marshal(value) // strings and whole numbers
		return string(text)
	}
	info := []string{`"test": ` + quoted(strings.ReplaceAll(title(p.test.Spec), " ", "_"))}
	for _, f := range p.facts(&p.test) {
		info = append(info, quoted(f.key)+": "+quoted(f.value))
	}
	var results []string
	for _, c := range cells {
		results = append(results, quoted(c.key)+": "+strings.TrimSpace(fmt.Sprintf(c.layout, c.value)))
	}
	return fmt.Appendf(nil, "{\n\"test_info\": {\n%s\n},\n\"results\": {\n%s\n}\n}\n",
		strings.Join(info, ",\n"), strings.Join(results, ",\n"))
}

// cpuTicks is the whole machine's time in user mode and idle.
type cpuTicks struct{ user, idle float64 }

func readCPUTicks() (ticks cpuTicks) {
	var nice, system float64
	stat, _ := os.ReadFile("/proc/stat") // without it, the use reads as none
	_, _ = fmt.Sscanf(string(stat), "cpu %g %g %g %g", &ticks.user, &nice, &system, &ticks.idle)
	return ticks
}

// since is perftest's measure of CPU use, in percent.
func (t cpuTicks) since(before cpuTicks) float64 {
	user := t.user - before.user
	return 100 * user / max(1, user+t.idle-before.idle)
}
