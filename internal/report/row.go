package report

import (
	"cmp"

	"stride/internal/result"
)

// row is one line of a table of results: a point, or a part of one.
type row struct {
	run   *result.Run
	point *result.Point
	part  *result.Part
	// rail is set where the part is a rail of a collective.
	rail *result.RailSum
	// repeats holds the rows that this one stands for, where a point's repeats are pooled.
	repeats []row
	// ofClient is set where the part is the sum of one host's parts of a storage point.
	ofClient bool
}

// rowsOf lists a point's parts, if asked, and then the point.
func rowsOf(run *result.Run, point *result.Point, withParts bool) []row {
	var rows []row
	for i := 0; withParts && i < len(point.Parts); i++ {
		rows = append(rows, row{run: run, point: point, part: &point.Parts[i]})
	}
	if withParts {
		rows = append(rows, railRows(run, point)...)
	}
	if sums := orZero(point.Storage).Clients; withParts && len(sums) < len(point.Parts) {
		for i := range sums {
			rows = append(rows, row{run: run, point: point, part: &sums[i], ofClient: true})
		}
	}
	return append(rows, row{run: run, point: point})
}

// test is that of the row's point, or an empty one where it was not recorded.
func (r row) test() *result.Test { return cmp.Or(r.run.Test(r.point.Test), &result.Test{}) }

func (r row) traffic() *result.Traffic {
	if r.part != nil {
		return &r.part.Traffic
	}
	return &r.point.Traffic
}

// whole is the point on its own row, and empty on a part's.
func (r row) whole() *result.Point {
	if r.part != nil {
		return &result.Point{}
	}
	return r.point
}

// rates is the traffic of a bandwidth test, where even 0 was measured.
func (r row) rates() (*result.Traffic, bool) {
	traffic := r.traffic()
	ranWithoutLatency := r.point.Latency == nil && traffic.Seconds > 0
	return traffic, ranWithoutLatency || traffic.BandwidthGbps > 0
}

func (r row) ceiling() float64 {
	if r.part != nil {
		return r.part.CeilingGbps
	}
	return r.point.CeilingGbps
}

// share is the percentage of its ceiling that the row reached, a part on its own time under way.
func (r row) share() (float64, bool) {
	if r.part == nil {
		return share(r.point)
	}
	return 100 * r.part.ActiveGbps / r.part.CeilingGbps, r.part.CeilingGbps > 0
}

// pace is that of the row, or of the load beside it. It is nil where no rate was asked for.
func (r row) pace() *result.Pace { return cmp.Or(r.traffic().Pace, orZero(r.whole().Load).Pace) }

func (r row) cpu(role string) (percent float64, known bool) {
	for _, use := range r.whole().CPU {
		if use.Role == role {
			percent += use.Percent
			known = true
		}
	}
	return percent, known
}

// fabric holds the figures of the row's point, or those of its rail.
func (r row) fabric() result.Fabric {
	if r.rail == nil {
		return orZero(r.whole().Fabric)
	}
	return result.Fabric{
		CompletionSeconds: r.rail.CompletionSeconds,
		AlgBandwidth:      r.rail.AlgBandwidth,
		BusBandwidth:      r.rail.BusBandwidth,
		IdealPercent:      r.rail.IdealPercent,
	}
}
