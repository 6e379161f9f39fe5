package chart

import (
	"html/template"
	"io"
	"math"
	"strings"
)

// Slide is one figure as an SVG file of 16 by 9, with all that is needed to read it.
type Slide struct {
	// Title goes before the figure's own.
	Title string
	// Lines go under it, and are cut to the slide's width.
	Lines    []string
	Footnote string
	// Figure may be nil, or have nothing to draw.
	Figure Figure
}

const (
	slideWidth  = 960
	slideHeight = 540
	slideMargin = 36
	// letterShare is a letter's mean width, as a share of the font's size.
	letterShare = 0.55
)

type slideText struct {
	X, Y, Size   float64
	Text         string
	Strong, Bold bool
}

type placedKey struct {
	Key
	X, Y float64
}

// slideLayout is what the template draws.
type slideLayout struct {
	Title         string
	Width, Height int
	Body          template.HTML
	X, Y, Scale   float64
	Texts         []slideText
	Keys          []placedKey
}

// Write draws the slide.
func (s Slide) Write(w io.Writer) (err error) {
	var drawn picture
	if s.Figure != nil {
		drawn, err = s.Figure.picture()
	}
	if err != nil {
		return err
	}
	l := slideLayout{Title: s.Title, Width: slideWidth, Height: slideHeight, Body: drawn.Body, Scale: 1}
	if drawn.Title != "" {
		l.Title = strings.TrimPrefix(s.Title+": "+drawn.Title, ": ")
	}
	const (
		width     = slideWidth - 2*slideMargin
		titleSize = 22
		textSize  = 13
		noteSize  = 12
	)
	title := slideText{X: slideMargin, Y: 48, Size: titleSize, Strong: true, Bold: true}
	top := l.write(title, wrap(l.Title, width, titleSize, 1)) - 4
	for _, line := range s.Lines {
		top = l.write(slideText{X: slideMargin, Y: top, Size: textSize}, wrap(line, width, textSize, 1))
	}
	notes := wrap(drawn.Caption+" "+s.Footnote, width, noteSize, 3)
	bottom := slideHeight - lineHeight(noteSize)*float64(len(notes)+1)
	l.write(slideText{X: slideMargin, Y: bottom + lineHeight(noteSize), Size: noteSize}, notes)
	if drawn.Body != "" {
		l.place(drawn, top, bottom-noteSize)
	}
	text, err := execute("slide", l)
	if err != nil {
		return err
	}
	// HTML takes these two, and XML does not.
	_, err = strings.NewReplacer("\ufffe", "\ufffd", "\uffff", "\ufffd").WriteString(w, string(text))
	return err
}

func lineHeight(size float64) float64 { return math.Round(1.35 * size) }

// write adds lines of text, and returns the height of the line after them.
func (l *slideLayout) write(text slideText, lines []string) float64 {
	for _, line := range lines {
		text.Text = line
		l.Texts = append(l.Texts, text)
		text.Y += lineHeight(text.Size)
	}
	return text.Y
}

// place fits the picture between two heights, with its legend beside it, or under a wide one.
func (l *slideLayout) place(drawn picture, top, bottom float64) {
	const (
		keySize     = 13
		keyIndent   = 32
		legendWidth = 270
		mostBelow   = 6
		largest     = 1.4 // a few bars are not blown up to fill the slide
	)
	width := float64(slideWidth - 2*slideMargin)
	legend := slideText{X: slideMargin + keyIndent, Size: keySize, Strong: true}
	step := lineHeight(keySize) + 3
	legendEnd := bottom
	room := width - keyIndent
	lines := 1
	if drawn.Wide {
		bottom -= step * float64(min(len(drawn.Legend), mostBelow))
		legend.Y = bottom + step
	} else {
		width -= legendWidth
		legend.X += width + 10
		legend.Y = top + 40
		room = legendWidth - keyIndent
		lines = 3
	}
	l.Scale = math.Floor(100*min(width/drawn.Width, (bottom-top)/drawn.Height, largest)) / 100
	l.X = slideMargin
	l.Y = math.Round(top + (bottom-top-l.Scale*drawn.Height)/2)
	for i, key := range drawn.Legend {
		if legend.Y+step > legendEnd && i < len(drawn.Legend)-1 {
			l.write(legend, []string{"and more"})
			break
		}
		l.Keys = append(l.Keys, placedKey{key, legend.X - keyIndent + 11, legend.Y - 4})
		legend.Y = l.write(legend, wrap(key.Name, room, keySize, lines)) + 3
	}
}

// wrap breaks text into lines of about a width, and cuts the last short if there would be more than most.
func wrap(text string, width, size float64, most int) (lines []string) {
	letters := int(width / size / letterShare)
	for word := range strings.FieldsSeq(text) {
		last := len(lines) - 1
		if last >= 0 && (len(lines) == most || len([]rune(lines[last]+" "+word)) <= letters) {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	for i, line := range lines {
		if runes := []rune(line); len(runes) > letters {
			lines[i] = string(runes[:letters-1]) + "…"
		}
	}
	return lines
}
