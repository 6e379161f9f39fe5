package report

import (
	"fmt"
	"slices"
	"strings"

	"stride/internal/report/chart"
	"stride/internal/result"
)

// togetherSuffix ends the name of a job's run beside others.
const togetherSuffix = " together"

func slowdownOf(point *result.Point) (float64, bool) { return present(orZero(point.Fabric).Slowdown) }

func overlapOf(point *result.Point) (float64, bool) {
	return present(orZero(orZero(point.Fabric).OverlapPercent))
}

// interference sets each job that ran beside another against itself alone: in bars, or along what was swept.
func interference(sections [][]*series, units Units) chart.Figure {
	together := slices.DeleteFunc(slices.Concat(sections...), func(s *series) bool {
		return spreadOf(s.bySize[s.headlineSize()], slowdownOf).count == 0
	})
	if axes := sweptAxes(together); axes != nil && axes[0].seriesCount() == len(together) {
		slowdown := measure{
			title: "Interference", unit: Unit{Name: "times as long as alone", base: 1}, of: slowdownOf, best: noValue,
		}
		if charts := (figures{together, slowdown}).against(axes[0]); len(charts) == 1 {
			return charts[0]
		}
	}
	return aloneAndTogether(sections, units)
}

// aloneAndTogether has two bars for each job, as multiples of its time alone, since jobs' figures differ in kind.
func aloneAndTogether(sections [][]*series, units Units) chart.Figure {
	bars := chart.Bars{
		Title:   "Interference",
		Caption: "A bar is the time that a job's work takes, against its time alone. Shorter is better.",
	}
	for _, section := range sections {
		for _, together := range section {
			size := together.headlineSize()
			slowdown := spreadOf(together.bySize[size], slowdownOf)
			alone := soloRun(section, together)
			if slowdown.count == 0 || alone == nil {
				continue
			}
			m := measureOf(together.latest(size).Point, units)
			detail := fmt.Sprintf("%.2f times as long", slowdown.mean)
			if overlap := spreadOf(together.bySize[size], overlapOf); overlap.count > 0 {
				detail += fmt.Sprintf(", overlapping the other job for %.0f%% of its time", overlap.mean)
			}
			name := Clean(alone.label())
			if slices.ContainsFunc(section, func(s *series) bool { return s.group != alone.group }) {
				name = Clean(alone.group) + " · " + name
			}
			figure := func(s *series) string { return m.unit.Show(spreadOf(s.bySize[size], m.of).mean) }
			bars.Bars = append(
				bars.Bars,
				chart.Bar{Name: name + ", alone", Text: figure(alone), Value: 1},
				chart.Bar{
					Name:   name + ", together",
					Text:   figure(together),
					Detail: detail,
					Colour: 1,
					Value:  slowdown.mean,
				},
			)
		}
	}
	return bars
}

// soloRun finds the series in which a job ran alone, or nil.
func soloRun(section []*series, together *series) *series {
	key := together.seriesKey
	var ranTogether bool
	key.test, ranTogether = strings.CutSuffix(key.test, togetherSuffix)
	if !ranTogether {
		return nil
	}
	i := slices.IndexFunc(section, func(s *series) bool { return s.seriesKey == key && s.group == together.group })
	if i < 0 {
		return nil
	}
	return section[i]
}
