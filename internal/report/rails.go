package report

import (
	"fmt"
	"slices"
	"strings"

	"stride/internal/result"
)

// railRows has a row for each rail of a collective that has several.
func railRows(run *result.Run, point *result.Point) (rows []row) {
	rails := severalRails(point)
	for i, rail := range rails {
		traffic := result.Traffic{Messages: rail.Messages, Seconds: rail.Seconds}
		if rail.Seconds > 0 {
			traffic.BandwidthGbps = result.Flow{Bytes: rail.Bytes, Seconds: rail.Seconds}.Gbps()
			traffic.MessagesPerSecond = float64(rail.Messages) / rail.Seconds
		}
		part := &result.Part{Name: rail.Name(), Traffic: traffic}
		rows = append(rows, row{run: run, point: point, part: part, rail: &rails[i]})
	}
	return rows
}

// severalRails is empty for a collective on one rail, whose figures are the point's.
func severalRails(point *result.Point) []result.RailSum {
	if point.Fabric == nil || len(point.Fabric.Rails) < 2 {
		return nil
	}
	return point.Fabric.Rails
}

// railFields follow the other columns of a CSV file, so that those keep their places.
func railFields() []field {
	hostBus := func(r row) (float64, bool) { return present(r.fabric().HostBusBandwidth) }
	return []field{
		numberField("host_busbw", "host_busbw_gbytes_per_second", "Host GB/s", 7, Figure, hostBus),
		textField("layout", "Layout", func(r row) string { return orZero(r.point.Fabric).Layout }),
	}
}

// isPerPort reports whether a collective's busbw is that of one port, and so less than the host's.
func isPerPort(f *result.Fabric) bool { return f.HostBusBandwidth > f.BusBandwidth }

// railColumns are the columns of a collective on several rails.
func railColumns(f *result.Fabric) []string {
	if isPerPort(f) {
		return []string{"size", "part", "jct", "algbw", "busbw", "host_busbw", "ideal", "fct_p50", "fct_max"}
	}
	return []string{"size", "part", "jct", "algbw", "busbw", "ideal", "fct_p50", "fct_p95", "fct_max", "fairness"}
}

// wholeOfRails names the row under those of the rails.
func wholeOfRails(f *result.Fabric) string {
	if isPerPort(f) {
		return "all"
	}
	return "host"
}

// railNotes says which ports the rails are, and what the row under them stands for.
func railNotes(point *result.Point) []string {
	rails := severalRails(point)
	if rails == nil {
		return nil
	}
	unequal := slices.ContainsFunc(rails, func(rail result.RailSum) bool { return rail.Hosts != rails[0].Hosts })
	var names []string
	for _, rail := range rails {
		name := fmt.Sprintf("%d is %s", rail.Rail, rail.Device)
		if unequal {
			name += " on " + Plural(rail.Hosts, "host")
		}
		names = append(names, name)
	}
	whole := "Each rail takes an equal part of the size. The host's row adds them up, over the time of the slowest."
	if isPerPort(point.Fabric) {
		whole = "Each port has a whole buffer, so busbw is one port's. " +
			"Host adds the rails up over the time of the slowest."
	}
	return []string{"Rails: " + strings.Join(names, ", ") + ".", whole}
}

// mixedRailsFact tells a reader why a collective of release 0.1.0 stands apart from those by rail.
const mixedRailsFact = "not by rail: all ranks were one group, also inside a host, so this run is not set " +
	"against those by rail, nor should it be against nccl-tests"
