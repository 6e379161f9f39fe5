// Package chart draws the figures of the HTML report. They are markup with no script, font or
// colour of their own: the page's style sheet sets those, for light, dark and print.
package chart

import (
	_ "embed"
	"fmt"
	"html/template"
	"slices"
	"strings"
	"sync"
)

// Colours is how many series a page can tell apart.
const Colours = 8

// Lines is a chart of series over two axes.
type Lines struct {
	Title, Caption string
	X, Y           Axis
	Series         []Series
}

// Series is one line.
type Series struct {
	Name   string
	Colour int
	// Dashed lines are references, such as a ceiling.
	Dashed bool
	Points []Point
}

// Point is a value, and the range of the values behind it where there were several.
type Point struct {
	X, Y      float64
	Low, High float64
	// Tip shows under the pointer. A point without one has no marker.
	Tip string
	// Ringed points stand out from the others.
	Ringed bool
}

// Bars is a chart of a few values side by side.
type Bars struct {
	Title, Caption string
	Bars           []Bar
}

// Bar is a value, with the most that it could have been where that is known.
type Bar struct {
	Name, Text, Detail string
	Colour             int
	Value, Ceiling     float64
}

// Figure is anything that a page can show beside its other charts.
type Figure interface {
	// HTML is empty where there is nothing to draw.
	HTML() (template.HTML, error)
}

//go:embed chart.html
var source string

var templates = sync.OnceValue(func() *template.Template {
	functions := template.FuncMap{"colour": func(i int) int { return i % Colours }}
	return template.Must(template.New("").Funcs(functions).Parse(source))
})

func execute(name string, data any) (template.HTML, error) {
	var out strings.Builder
	err := templates().ExecuteTemplate(&out, name, data)
	return template.HTML(out.String()), err //nolint:gosec // html/template has escaped it
}

// The edges of the plot within the picture, whose size chart.html gives.
const (
	left   = 54
	right  = 464
	top    = 30
	bottom = 266
)

type drawnSeries struct {
	Series
	Line, Band string
	Markers    []Point
}

// HTML draws the chart. Points that have no place on its axes are left out.
func (l Lines) HTML() (template.HTML, error) {
	var drawn []drawnSeries
	var xs, ys []float64
	offAxes := func(p Point) bool { return !l.X.holds(p.X) || !l.Y.holds(p.Y) }
	for _, series := range l.Series {
		series.Points = slices.DeleteFunc(slices.Clone(series.Points), offAxes)
		for i := range series.Points {
			p := &series.Points[i]
			if p.High == 0 || !l.Y.holds(p.Low) || !l.Y.holds(p.High) {
				p.Low = p.Y
				p.High = p.Y
			}
			xs = append(xs, p.X)
			ys = append(ys, p.Y, p.Low, p.High)
		}
		if len(series.Points) > 0 {
			drawn = append(drawn, drawnSeries{Series: series})
		}
	}
	if drawn == nil {
		return "", nil
	}
	x := l.X.fit(xs, left, right)
	y := l.Y.fit(ys, bottom, top)
	for i := range drawn {
		drawn[i].place(x, y)
	}
	return execute("lines", map[string]any{
		"Title": l.Title, "Caption": l.Caption, "X": x, "Y": y, "Series": drawn,
		"Left": left, "Right": right, "Bottom": bottom,
	})
}

// place works out the series' line, band and markers in the picture's coordinates.
func (s *drawnSeries) place(x, y *ruler) {
	var line, upper, lower []string
	pair := func(a, b float64) string { return fmt.Sprintf("%g %g", x.at(a), y.at(b)) }
	for _, p := range s.Points {
		line = append(line, pair(p.X, p.Y))
		upper = append(upper, pair(p.X, p.High))
		lower = append(lower, pair(p.X, p.Low))
		if p.Tip != "" {
			s.Markers = append(s.Markers, Point{X: x.at(p.X), Y: y.at(p.Y), Tip: p.Tip, Ringed: p.Ringed})
		}
	}
	s.Line = strings.Join(line, " ")
	if len(line) == 1 {
		const reach = 6 // a lone point is a short stroke
		p := s.Points[0]
		s.Line = fmt.Sprintf("%.1f %g %.1f %[2]g", x.at(p.X)-reach, y.at(p.Y), x.at(p.X)+reach)
	}
	if !slices.Equal(upper, lower) {
		slices.Reverse(lower)
		s.Band = strings.Join(append(upper, lower...), " ")
	}
}

// HTML draws the bars on one scale, from zero.
func (b Bars) HTML() (template.HTML, error) {
	longest := 0.0
	for _, bar := range b.Bars {
		longest = max(longest, bar.Value, bar.Ceiling)
	}
	if longest == 0 {
		return "", nil
	}
	b.Bars = slices.Clone(b.Bars)
	for i := range b.Bars {
		b.Bars[i].Value *= 100 / longest
		b.Bars[i].Ceiling *= 100 / longest
	}
	return execute("bars", b)
}
