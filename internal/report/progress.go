package report

import (
	"fmt"
	"io"
	"math"
	"strings"

	"stride/internal/result"
)

// progressLine shows how far a point has come: redrawn in place on a terminal, and elsewhere as
// a line now and then, ever more rarely, so that a soak does not fill a log.
type progressLine struct {
	screen Screen
	drawn  bool
	// logged is how far into the point the last line was written to a log.
	logged float64
}

func (p *progressLine) show(progress result.Progress) {
	if p.screen.Terminal {
		const width = 20
		text := describeProgress(progress)
		if progress.Share > 0 {
			text = "[" + padRight(bar(progress.Share, width), width) + "] " + text
		}
		// The cursor goes back to the margin, so that anything else printed starts there.
		firstLine := wrap(text, p.screen.Width-1)[0]
		_, _ = io.WriteString(p.screen, "\r"+p.screen.Paint(Faint, firstLine)+"\x1b[K\r")
		p.drawn = true
		return
	}
	const soonest, rarest = 2.0, 600.0 // seconds between two lines
	gap := min(max(soonest, p.logged/2), rarest)
	if progress.Seconds-p.logged >= gap {
		p.logged = progress.Seconds
		_, _ = io.WriteString(p.screen, paragraph("progress: ", describeProgress(progress), p.screen.Width))
	}
}

func describeProgress(progress result.Progress) string {
	var words []string
	// Past its estimate, as when a scan retests, nobody knows how much is left.
	endIsKnown := progress.Share > 0 && progress.Share < 1
	if endIsKnown {
		words = append(words, fmt.Sprintf("%.0f%%", math.Floor(100*progress.Share)))
	}
	words = append(words, elapsed(math.Floor(progress.Seconds)))
	if endIsKnown {
		words = append(words, elapsed(math.Ceil(progress.Seconds/progress.Share-progress.Seconds))+" left")
	}
	if progress.Messages > 0 {
		words = append(words, fmt.Sprintf("%d messages", progress.Messages))
	}
	name := Clean(progress.Test)
	if progress.SizeBytes > 0 {
		name += " at " + showSize(progress.SizeBytes)
	}
	return strings.Join(append(words, name), ", ")
}

func (p *progressLine) erase() {
	if p.drawn {
		_, _ = io.WriteString(p.screen, "\r\x1b[K")
		p.drawn = false
	}
}
