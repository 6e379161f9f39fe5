package report

import (
	"cmp"

	"stride/internal/result"
)

// measure is what a chart shows of its points.
type measure struct {
	title string
	// unit converts the values of of and best.
	unit Unit
	// best is the most that a point could have reached, or for a time the least, and bestName its name.
	of, best func(*result.Point) (float64, bool)
	bestName string
	// isTime is set where less is better.
	isTime bool
}

// smallMessageBytes is the size from which a NIC is bound by bytes, and no longer by messages.
const smallMessageBytes = 1 << 10

var (
	megamessages = Unit{Name: "Mmsg/s", base: 1e6}
	seconds      = Unit{Name: "s", base: 1}

	messageRate = measure{
		title:    "Message rate",
		unit:     megamessages,
		of:       rateOf,
		best:     rateCeilingOf,
		bestName: "ceiling",
	}
)

// measureOf is the figure that a point's test is run for, whatever the size.
func measureOf(point *result.Point, units Units) measure {
	switch {
	case isLatency(point):
		return measure{title: "Latency", unit: units.Latency(), of: headlineOf, best: noValue, isTime: true}
	case point.Fabric.TakesTime():
		const longestInMilliseconds = 10 // seconds
		unit := IterationTime
		if point.Fabric.CompletionSeconds > longestInMilliseconds {
			unit = seconds
		}
		return measure{
			title: "Time of an iteration", unit: unit, of: completionOf, best: idealTimeOf, bestName: "ideal",
			isTime: true,
		}
	case point.Fabric.IsCollective():
		return measure{title: "Bus bandwidth", unit: BusRate, of: busOf, best: busCeilingOf, bestName: "ceiling"}
	}
	return measure{title: "Bandwidth", unit: units.Bandwidth(), of: headlineOf, best: ceilingOf, bestName: "ceiling"}
}

// isStream reports whether a point's result is the rate of its messages or their bytes.
func isStream(point *result.Point) bool {
	return !isLatency(point) && !point.Fabric.TakesTime() && !point.Fabric.IsCollective()
}

func noValue(*result.Point) (float64, bool) { return 0, false }

func rateCeilingOf(point *result.Point) (float64, bool) {
	if point.SizeBytes == 0 {
		return 0, false
	}
	return present(point.CeilingGbps * bytesPerGigabit / meanBytes(point))
}

// meanBytes is the size of a point's average message. A mix's SizeBytes is rounded.
func meanBytes(point *result.Point) float64 {
	if point.Bytes > 0 && point.Messages > 0 {
		return float64(point.Bytes) / float64(point.Messages)
	}
	return float64(point.SizeBytes)
}

func completionOf(point *result.Point) (float64, bool) {
	return present(orZero(point.Fabric).CompletionSeconds)
}

func idealTimeOf(point *result.Point) (float64, bool) {
	taken, _ := completionOf(point)
	return present(taken * orZero(point.Fabric).IdealPercent / 100)
}

func busOf(point *result.Point) (float64, bool) {
	return present(orZero(point.Fabric).BusBandwidth)
}

func busCeilingOf(point *result.Point) (float64, bool) {
	reached, _ := busOf(point)
	ideal := orZero(point.Fabric).IdealPercent
	if ideal == 0 {
		return 0, false
	}
	return present(reached * 100 / ideal)
}

// againstBest is such as "97.0% of the ceiling of 392.15 Gb/s".
func (m measure) againstBest(value, best float64) string {
	if m.isTime {
		return "the " + m.bestName + " is " + m.unit.Show(best)
	}
	return showShare(100*value/best) + " of the " + m.bestName + " of " + m.unit.Show(best)
}

// headlineValue is the one figure that stands for a point: its bandwidth, or its typical latency.
func headlineValue(point *result.Point) float64 {
	if isLatency(point) {
		return cmp.Or(point.Latency.P50, point.Latency.Mean)
	}
	return point.BandwidthGbps
}

func headlineUnit(point *result.Point, units Units) Unit {
	if isLatency(point) {
		return units.Latency()
	}
	return units.Bandwidth()
}

func isLatency(point *result.Point) bool { return point.Latency != nil && point.BandwidthGbps == 0 }

func headlineOf(point *result.Point) (float64, bool) {
	return headlineValue(point), headlineValue(point) > 0 || !isLatency(point)
}

func rateOf(point *result.Point) (float64, bool) { return present(point.MessagesPerSecond) }

func ceilingOf(point *result.Point) (float64, bool) { return present(point.CeilingGbps) }
