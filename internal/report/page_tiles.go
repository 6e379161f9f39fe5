package report

import (
	"cmp"
	"slices"
	"strings"
)

type tile struct{ Kind, Name, Value, Unit, Detail string }

// tiles gives each series' figure. Of a sweep it gives the best of each line.
func (f figures) tiles() []tile {
	shown := f.section
	if axes := sweptAxes(f.section); axes != nil && axes[0].seriesCount() == len(f.section) {
		shown = nil
		for _, line := range axes[0].lines {
			shown = append(shown, slices.MaxFunc(line.along, f.fromWorst))
		}
	}
	var tiles []tile
	for _, s := range shown {
		size := s.sizeShown(f.section)
		isBest := len(shown) < len(f.section)
		if isBest {
			size = s.headlineSize()
		}
		value := spreadOf(s.bySize[size], f.of)
		if value.count == 0 {
			continue
		}
		name := Clean(s.options)
		if len(f.section) > 1 {
			name = strings.TrimSpace(strings.TrimPrefix(s.name, Clean(strings.Split(s.kind, ",")[0])))
		}
		if isBest {
			name = "best, " + name
		}
		figure := f.unit.figure(f.unit.Of(value.mean))
		tiles = append(tiles, tile{s.heading, name, figure, f.unit.Name, f.tileDetail(s, size, value.mean)})
	}
	return tiles
}

// fromWorst orders series from the worst.
func (f figures) fromWorst(a, b *series) int {
	if f.isTime {
		a, b = b, a
	}
	valueOf := func(s *series) float64 { return spreadOf(s.bySize[s.headlineSize()], f.of).mean }
	return cmp.Compare(valueOf(a), valueOf(b))
}

func (f figures) tileDetail(s *series, size uint64, value float64) string {
	samples := s.bySize[size]
	detail := "at " + showSize(size)
	if tail := spreadOf(samples, p99Of); tail.count > 0 && s.timed() {
		return "p50 " + detail + ", p99 " + f.unit.Show(tail.mean)
	}
	if rate := spreadOf(samples, rateOf); rate.count > 0 && isStream(s.example()) && f.unit != megamessages {
		shown := showMillions(rate.mean) + " Mmsg/s"
		if isStorage(s.example()) {
			shown = Figure(rate.mean) + " IOPS"
		}
		detail = shown + " " + detail
	}
	if s.example().Fabric.TakesTime() {
		detail = "for an iteration"
	}
	best := spreadOf(samples, f.best)
	switch {
	case best.count == 0:
		return detail
	case f.isTime:
		return detail + "; " + f.againstBest(value, best.mean)
	}
	return detail + ", " + showShare(100*value/best.mean) + " of the ceiling"
}
