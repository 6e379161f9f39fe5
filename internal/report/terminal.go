package report

import (
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"stride/internal/result"
)

// Screen is a writer with what is known of the terminal behind it.
type Screen struct {
	io.Writer
	// Terminal is false for a file or a pipe, which gets no bars, colour or cursor movement.
	Terminal bool
	Colour   bool
	// Width is never more than the package's Width.
	Width, Height int
}

// ScreenOf looks at w. NO_COLOR turns colour off, and TERM=dumb everything.
func ScreenOf(w io.Writer) Screen {
	if screen, known := w.(Screen); known {
		return screen
	}
	screen := Screen{Writer: w, Width: Width}
	file, isFile := w.(interface{ Fd() uintptr })
	if !isFile || os.Getenv("TERM") == "dumb" {
		return screen
	}
	width, height, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return screen
	}
	const narrowest = 40 // some terminals report no size
	if width >= narrowest {
		screen.Width = min(width, Width)
	}
	screen.Terminal = true
	screen.Colour = os.Getenv("NO_COLOR") == ""
	screen.Height = height
	return screen
}

// Ink is a colour or weight of text.
type Ink string

// The inks.
const (
	Bold   Ink = "1"
	Faint  Ink = "2"
	Red    Ink = "1;31"
	Green  Ink = "1;32"
	Yellow Ink = "1;33"
	Cyan   Ink = "36"
)

// Paint colours clean text, where the screen has colour.
func (s Screen) Paint(ink Ink, text string) string {
	if !s.Colour || text == "" {
		return text
	}
	return "\x1b[" + string(ink) + "m" + text + "\x1b[0m"
}

// labelled is a paragraph after a painted label.
func (s Screen) labelled(ink Ink, label, text string) string {
	if columnsOf(label) > s.Width/2 {
		return paragraph("", label+text, s.Width)
	}
	return s.Paint(ink, label) + strings.TrimPrefix(paragraph(label, text, s.Width), label)
}

// bar fills a share of width cells, in eighths. Anything above nothing shows.
func bar(share float64, width int) string {
	if share <= 0 || math.IsNaN(share) {
		return ""
	}
	eighths := max(1, int(math.Round(min(share, 1)*float64(width)*8)))
	return strings.Repeat("█", eighths/8) + []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
}

// histogram draws latency samples in a few lines. Neighbours join where they are too many, and a
// gap between buckets stays visible in their bounds.
func histogram(screen Screen, latency *result.Latency, unit Unit) string {
	const mostLines = 10
	buckets := slices.Clone(latency.Histogram)
	if len(buckets) < 2 {
		return ""
	}
	for len(buckets) > mostLines {
		// Joining the emptiest pair keeps the detail where the samples are.
		at := 0
		cost := func(i int) float64 {
			return float64(buckets[i].Count+buckets[i+1].Count) * math.Log2(buckets[i+1].To/max(buckets[i].From, 1))
		}
		for i := range len(buckets) - 1 {
			if cost(i) < cost(at) {
				at = i
			}
		}
		buckets[at].To = buckets[at+1].To
		buckets[at].Count += buckets[at+1].Count
		buckets = slices.Delete(buckets, at+1, at+2)
	}
	var tallest uint64
	for _, bucket := range buckets {
		tallest = max(tallest, bucket.Count)
	}
	const (
		labelsWidth = 36 // the bounds, the unit and the count
		longestBar  = 40
	)
	width := min(longestBar, screen.Width-labelsWidth)
	var out strings.Builder
	for _, bucket := range buckets {
		drawn := padRight(bar(float64(bucket.Count)/float64(tallest), width), width)
		from := brief(unit.Of(bucket.From))
		to := brief(unit.Of(bucket.To))
		fmt.Fprintf(&out, "%8s - %-7s %s  %s %d\n", from, to, unit.Name, screen.Paint(Cyan, drawn), bucket.Count)
	}
	return out.String()
}
