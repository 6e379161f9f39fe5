// Package chart draws figures, for the HTML report or as a slide. They are markup with no script.
// A page's style sheet sets their colours for light, dark and print.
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
	// picture has no Body where there is nothing to draw.
	picture() (picture, error)
}

// picture is a figure in SVG, and the words around it.
type picture struct {
	Title, Caption string
	Body           template.HTML
	Width, Height  float64
	// Wide pictures take a page's whole width.
	Wide   bool
	Legend []Key
}

// Key is one entry of a legend: a line in a series' colour, or a numbered badge.
type Key struct {
	Name   string
	Colour int
	Dashed bool
	Badge  string
	Tone   Tone
}

// Tone says how a part of a figure came out. It is also the class that colours it.
type Tone string

// The tones.
const (
	Neutral  Tone = "neutral"
	Good     Tone = "good"
	Doubtful Tone = "doubtful"
	Bad      Tone = "bad"
)

// The light theme of page.css, for a picture that stands alone.
var (
	inks   = [Colours]string{"#2563c9", "#d9640b", "#0c8f6f", "#b23f9b", "#7353d6", "#9b7d00", "#1596b8", "#66717f"}
	tones  = map[Tone]string{Neutral: "#5b6676", Good: "#13794a", Doubtful: "#9a6200", Bad: "#c22f35"}
	washes = map[Tone]string{Neutral: "#eef0f3", Good: "#dcebe4", Doubtful: "#f6e7c8", Bad: "#f6cdcf"}
)

func framed(figure Figure) (template.HTML, error) {
	drawn, err := figure.picture()
	if err != nil || drawn.Body == "" {
		return "", err
	}
	return execute("figure", drawn)
}

// IsEmpty reports whether a figure has nothing to draw.
func IsEmpty(figure Figure) bool {
	drawn, err := figure.picture()
	return err == nil && drawn.Body == ""
}

//go:embed chart.html
var source string

var templates = sync.OnceValue(func() *template.Template {
	functions := template.FuncMap{
		"colour": func(i int) int { return i % Colours },
		"ink":    func(i int) string { return inks[i%Colours] },
		"tone":   func(tone Tone) string { return tones[tone] },
		"wash":   func(tone Tone) string { return washes[tone] },
	}
	return template.Must(template.New("").Funcs(functions).Parse(source))
})

func execute(name string, data any) (template.HTML, error) {
	var out strings.Builder
	err := templates().ExecuteTemplate(&out, name, data)
	return template.HTML(out.String()), err //nolint:gosec // html/template has escaped it
}

// The size of a picture of lines, and the edges of the plot within it.
const (
	linesWidth  = 480
	linesHeight = 312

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
func (l Lines) HTML() (template.HTML, error) { return framed(l) }

func (l Lines) picture() (picture, error) {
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
		return picture{}, nil
	}
	x := l.X.fit(xs, left, right)
	y := l.Y.fit(ys, bottom, top)
	var legend []Key
	for i, series := range drawn {
		drawn[i].place(x, y)
		if series.Name != "" {
			legend = append(legend, Key{Name: series.Name, Colour: series.Colour, Dashed: series.Dashed})
		}
	}
	body, err := execute("lines", map[string]any{
		"X": x, "Y": y, "Series": drawn, "Left": left, "Right": right, "Bottom": bottom,
	})
	return picture{
		Title: l.Title, Caption: l.Caption, Body: body, Width: linesWidth, Height: linesHeight, Legend: legend,
	}, err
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

// scaledTo puts the bars on one scale, from zero. It is empty where none has a value.
func (b Bars) scaledTo(length float64) []Bar {
	longest := 0.0
	for _, bar := range b.Bars {
		longest = max(longest, bar.Value, bar.Ceiling)
	}
	if longest == 0 {
		return nil
	}
	bars := slices.Clone(b.Bars)
	for i := range bars {
		bars[i].Value = max(0, bars[i].Value*length/longest)
		bars[i].Ceiling = max(0, bars[i].Ceiling*length/longest)
	}
	return bars
}

// HTML draws the bars as text and boxes, which wrap on a narrow screen.
func (b Bars) HTML() (template.HTML, error) {
	b.Bars = b.scaledTo(100)
	if b.Bars == nil {
		return "", nil
	}
	return execute("bars", b)
}

func (b Bars) picture() (picture, error) {
	const (
		width   = 720
		step    = 64
		most    = 10 // that a slide has room for
		letters = 76
	)
	type placed struct {
		Bar
		Y int
	}
	var bars []placed
	for i, bar := range b.scaledTo(width) {
		if i == most {
			b.Caption = strings.TrimSpace(fmt.Sprintf("%s The first %d of %d.", b.Caption, most, len(b.Bars)))
			break
		}
		bar.Name = shorten(bar.Name, letters)
		bars = append(bars, placed{bar, i * step})
	}
	if bars == nil {
		return picture{}, nil
	}
	body, err := execute("slide bars", map[string]any{"Bars": bars, "Width": width})
	return picture{
		Title: b.Title, Caption: b.Caption, Body: body, Width: width, Height: float64(len(bars) * step), Wide: true,
	}, err
}

// shorten takes the middle out of a long text, since names differ at either end.
func shorten(text string, letters int) string {
	runes := []rune(text)
	if len(runes) <= letters {
		return text
	}
	head := (letters - 1) / 2
	tail := letters - 1 - head
	return string(runes[:head]) + "…" + string(runes[len(runes)-tail:])
}
