package chart

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"stride/internal/spec"
)

// Scale is how an axis spaces and names its values.
type Scale int

// The scales.
const (
	// Linear starts at zero, so that a small difference looks small.
	Linear Scale = iota
	Log
	// Sizes are bytes, a doubling to each step.
	Sizes
	// Dates are Unix seconds.
	Dates
	// Names are indices into Axis.Names.
	Names
	// Marked has the values of Axis.Marks, spaced by their ratios if they span a wide range.
	Marked
)

// Axis is one side of a chart.
type Axis struct {
	Label string
	Scale Scale
	Names []string
	// Marks is in rising order.
	Marks []Mark
}

// Mark is a value that was swept, and how it was written.
type Mark struct {
	Value float64
	Text  string
}

// byRatios reports whether each doubling takes the same room.
func (a Axis) byRatios() bool {
	if a.Scale != Marked {
		return a.Scale == Log || a.Scale == Sizes
	}
	const fewest = 3 // two values have no spacing to go by
	if len(a.Marks) < fewest || a.Marks[0].Value <= 0 {
		return false
	}
	// Whichever leaves the closest two further apart: 1, 2, 4, 8 by ratios, and 10, 50, 90 evenly.
	first := a.Marks[0].Value
	last := a.Marks[len(a.Marks)-1].Value
	evenly := 1.0
	asRatios := 1.0
	for i, mark := range a.Marks[1:] {
		before := a.Marks[i].Value
		evenly = min(evenly, (mark.Value-before)/(last-first))
		asRatios = min(asRatios, math.Log(mark.Value/before)/math.Log(last/first))
	}
	const clearly = 1.4 // so that 10, 25, 50, 75, 90 stays even
	return asRatios > clearly*evenly
}

// ruler is an axis fitted to values, and laid between two positions in the picture.
type ruler struct {
	Axis
	low, high, from, to float64
	Ticks               []tick
}

type tick struct {
	At   float64
	Text string
}

// warp maps a value to the scale in which the axis is evenly spaced.
func (a Axis) warp(value float64) float64 {
	if a.byRatios() {
		return math.Log2(value)
	}
	return value
}

// holds reports whether a value has a place on the axis.
func (a Axis) holds(value float64) bool {
	const (
		largest          = 1e18 // fits the integers that ticks are named by
		smallestExponent = -60  // keeps zero off a logarithmic axis
	)
	return value >= 0 && value < largest && a.warp(value) > smallestExponent
}

// at is a value's position in the picture, to a tenth of a unit.
func (r *ruler) at(value float64) float64 {
	share := (r.warp(value) - r.low) / (r.high - r.low)
	position := r.from + share*(r.to-r.from)
	return math.Round(10*position) / 10
}

func (r *ruler) span(low, high float64) {
	r.low = r.warp(low)
	r.high = r.warp(high)
}

func (r *ruler) mark(value float64, text string) { r.Ticks = append(r.Ticks, tick{r.at(value), text}) }

// fit needs at least one value.
func (a Axis) fit(values []float64, from, to float64) *ruler {
	r := &ruler{Axis: a, from: from, to: to}
	low := slices.Min(values)
	high := slices.Max(values)
	switch a.Scale {
	case Linear:
		r.fitLinear(high)
	case Log:
		r.fitLog(low, high)
	case Sizes:
		r.fitSizes(low, high)
	case Dates:
		r.fitDates(low, high)
	case Marked:
		r.fitMarks()
	case Names:
		const margin = 0.4 // of a step, beyond the first and the last name
		r.span(-margin, float64(len(a.Names))-(1-margin))
		for i, name := range a.Names {
			r.mark(float64(i), name)
		}
	}
	return r
}

// round lists 1, 2 and 5 times each power of ten, from below low to above high.
func round(low, high float64) []float64 {
	var values []float64
	for power := int(math.Floor(math.Log10(low))) - 1; len(values) == 0 || values[len(values)-1] <= high; power++ {
		values = append(values, math.Pow10(power), 2*math.Pow10(power), 5*math.Pow10(power))
	}
	return values
}

// plain writes a value to six digits, without an exponent.
func plain(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 6, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func firstFrom(values []float64, least float64) int {
	return slices.IndexFunc(values, func(value float64) bool { return value >= least })
}

func (r *ruler) fitLinear(high float64) {
	const (
		mostSteps = 6     // more would leave the labels no room
		smallest  = 1e-12 // anything less is drawn as zero
	)
	if high < smallest {
		high = 1
	}
	steps := round(high/mostSteps, high)
	step := steps[firstFrom(steps, high/mostSteps)]
	// A run that overshoots a round time by a hair does not earn another step.
	const overshoot = 0.02
	count := math.Ceil(high/step - overshoot)
	r.span(0, max(count*step, high))
	for i := range int(count) + 1 {
		r.mark(float64(i)*step, plain(float64(i)*step))
	}
}

func (r *ruler) fitLog(low, high float64) {
	const (
		mostTicks = 8 // with more, only the powers of ten are marked
		epsilon   = 1e-9
	)
	values := round(low, high)
	first := firstFrom(values, low*(1+epsilon)) - 1
	values = values[first:]
	last := max(1, firstFrom(values, high))
	values = values[:last+1]
	r.span(values[0], values[last])
	for _, value := range values {
		decade := math.Log10(value)
		isPowerOfTen := math.Abs(decade-math.Round(decade)) < epsilon
		if len(values) <= mostTicks || isPowerOfTen {
			r.mark(value, plain(value))
		}
	}
}

func (r *ruler) fitSizes(low, high float64) {
	first := math.Floor(math.Log2(low))
	last := math.Ceil(math.Log2(high))
	if first == last {
		first = max(0, first-1)
		last++
	}
	r.span(math.Exp2(first), math.Exp2(last))
	const mostTicks = 9
	step := math.Ceil((last - first + 1) / mostTicks)
	for power := first; power <= last; power += step {
		r.mark(math.Exp2(power), spec.FormatBytes(uint64(math.Exp2(power))))
	}
}

// fitMarks names as many of the marks as there is room for.
func (r *ruler) fitMarks() {
	const (
		margin     = 0.04 // of the range, at each end
		digitWidth = 7.5
		gap        = 8
	)
	r.span(r.Marks[0].Value, r.Marks[len(r.Marks)-1].Value)
	room := cmp.Or(margin*(r.high-r.low), 1)
	r.low -= room
	r.high += room
	free := math.Inf(-1)
	for _, mark := range r.Marks {
		half := digitWidth * float64(len(mark.Text)) / 2
		if at := r.at(mark.Value); at-half >= free {
			r.mark(mark.Value, mark.Text)
			free = at + half + gap
		}
	}
}

func (r *ruler) fitDates(low, high float64) {
	const (
		minute    = 60
		hour      = 60 * minute
		day       = 24 * hour
		mostSteps = 4 // dates make wide labels
	)
	margin := max(1, (high-low)/25)
	low -= margin
	high += margin
	r.span(low, high)
	steps := []float64{
		1, 5, 15,
		minute, 5 * minute, 15 * minute,
		hour, 3 * hour, 6 * hour,
		day, 2 * day, 7 * day, 14 * day, 30 * day,
	}
	step := math.Ceil((high-low)/mostSteps/day) * day
	if i := firstFrom(steps, (high-low)/mostSteps); i >= 0 {
		step = steps[i]
	}
	layout := time.DateOnly
	if step < minute {
		layout = time.TimeOnly
	} else if step < day {
		layout = "Jan 2 15:04"
	}
	for i := range mostSteps + 1 {
		moment := (math.Ceil(low/step) + float64(i)) * step
		if moment <= high {
			r.mark(moment, time.Unix(int64(moment), 0).UTC().Format(layout))
		}
	}
}
