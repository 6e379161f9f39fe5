package chart

import (
	"fmt"
	"html/template"
	"math"
)

// Changes is a chart of changes in percent, a row for each, around a band that is too small to matter.
type Changes struct {
	Title, Caption string
	BandPercent    float64
	Rows           []Change
}

// Change is one row. Low and High are the ends of its interval, or both Percent where it has none.
type Change struct {
	Name, Text string
	Tone       Tone
	// Measured is false for a row that has only its Text.
	Measured           bool
	Percent, Low, High float64
}

// HTML draws the chart.
func (c Changes) HTML() (template.HTML, error) { return framed(c) }

func (c Changes) picture() (picture, error) {
	const (
		width   = 940
		left    = 290
		right   = 790
		step    = 24
		letters = 44
	)
	if len(c.Rows) == 0 {
		return picture{}, nil
	}
	x := c.ruler(left, right)
	at := func(percent float64) float64 { return x.at(min(max(percent, x.low), x.high)) }
	type placed struct {
		Change
		Tip string
		Y   int
	}
	rows := make([]placed, len(c.Rows))
	for i, row := range c.Rows {
		rows[i] = placed{row, row.Name + ": " + row.Text, 4 + step/2 + i*step}
		rows[i].Name = shorten(row.Name, letters)
		rows[i].Percent = at(row.Percent)
		rows[i].Low = at(row.Low)
		rows[i].High = at(row.High)
	}
	bottom := len(rows) * step
	body, err := execute("changes", map[string]any{
		"Rows": rows, "Ticks": x.Ticks, "Left": left, "Right": right, "Bottom": bottom,
		"BandFrom": at(-c.BandPercent), "BandWidth": math.Round(at(c.BandPercent) - at(-c.BandPercent)),
	})
	return picture{
		Title: c.Title, Caption: c.Caption, Body: body, Width: width, Height: float64(bottom + 30), Wide: true,
	}, err
}

// ruler has zero in its middle. One noisy row's interval may run off its ends, and flattens no other row.
func (c Changes) ruler(from, to float64) *ruler {
	const (
		stepsEachWay  = 4
		intervalReach = 3    // times the largest change
		farthest      = 1000 // percent
	)
	largest := max(2*c.BandPercent, 1)
	widest := 0.0
	for _, row := range c.Rows {
		largest = max(largest, math.Abs(row.Percent))
		widest = max(widest, -row.Low, row.High)
	}
	reach := min(max(largest, min(widest, intervalReach*largest)), farthest)
	steps := round(reach/stepsEachWay, reach)
	step := steps[firstFrom(steps, reach/stepsEachWay)]
	count := int(math.Ceil(reach / step))
	r := &ruler{from: from, to: to}
	r.span(-float64(count)*step, float64(count)*step)
	for i := -count; i <= count; i++ {
		text := fmt.Sprintf("%+g%%", float64(i)*step)
		if i == 0 {
			text = "0%"
		}
		r.mark(float64(i)*step, text)
	}
	return r
}
