package report

import (
	"slices"
	"strings"

	"stride/internal/report/chart"
)

// addSections draws each kind of test, and moves the chart that matters most to the top.
func (p *page) addSections(report Runs, style Style) {
	history, reported := historyOf(report)
	var all []*series
	for _, group := range report.Groups {
		all = append(all, seriesOf(group)...)
	}
	jobs := jobsOf(all)
	sections := sectionsOf(all, jobs)
	sideBySide := pageSection{Title: "Jobs side by side"}
	for _, section := range sections {
		colourByGroup(section, report.Groups)
		shown := pageSection{Title: section[0].heading, Shared: sharedBy(section), Details: detailsOf(section, style)}
		shown.addHeats(heatsOf(section, style.Units.Bandwidth()), len(all))
		// Among other tests, jobs that ran at once have only their chart of interference.
		isAside := jobs[section[0]] && len(jobs) < len(all)
		for _, drawn := range figuresOf(section, style.Units) {
			// A scan's mean flow hides what the scan is for.
			if !isScan(section[0].example()) && !isAside {
				shown.Figures = append(shown.Figures, drawn.all()...)
				p.Tiles = append(p.Tiles, drawn.tiles()...)
			}
			if trend := drawn.trend(history, reported); !chart.IsEmpty(trend) {
				p.Trends = append(p.Trends, trend)
			}
		}
		if isAside {
			sideBySide.Heats = append(sideBySide.Heats, shown.Heats...)
			sideBySide.FoldedHeats = append(sideBySide.FoldedHeats, shown.FoldedHeats...)
			sideBySide.Details = append(sideBySide.Details, shown.Details...)
		} else {
			p.Sections = append(p.Sections, shown)
		}
	}
	if len(p.Tiles) > mostTiles {
		p.Tiles = nil // the charts say it better
	}
	figure := interference(sections, style.Units)
	switch {
	case chart.IsEmpty(figure):
		// No jobs ran at once.
	case jobs[all[0]]:
		p.Main = figure
	default:
		sideBySide.Figures = []chart.Figure{figure}
	}
	if sideBySide.Figures != nil || sideBySide.Details != nil {
		p.Sections = append(p.Sections, sideBySide)
	}
	if p.Main == nil && len(p.Scans) == 0 {
		p.leadWithFirstChart()
	}
}

// addHeats keeps the heat maps of one test, or of two that are compared, in sight, and any in which a flow failed.
func (s *pageSection) addHeats(heats []heat, testsOnPage int) {
	const few = 2
	for _, drawn := range heats {
		isFailed := func(cell heatCell) bool { return cell.Mark == failedFlow }
		if testsOnPage <= few || slices.ContainsFunc(slices.Concat(drawn.Rows...), isFailed) {
			s.Heats = append(s.Heats, drawn)
		} else {
			s.FoldedHeats = append(s.FoldedHeats, drawn)
		}
	}
}

func (p *page) leadWithFirstChart() {
	i := slices.IndexFunc(p.Sections, func(section pageSection) bool { return len(section.Figures) > 0 })
	if i < 0 {
		return
	}
	section := &p.Sections[i]
	p.Main = section.Figures[0]
	p.MainOf = section.Title
	section.Figures = section.Figures[1:]
}

// jobsOf is the series of the jobs that ran beside another, alone and together.
func jobsOf(all []*series) map[*series]bool {
	jobs := map[*series]bool{}
	for _, together := range all {
		if alone := soloRun(all, together); alone != nil {
			jobs[alone] = true
			jobs[together] = true
		}
	}
	return jobs
}

// sectionsOf gathers and names the series that share charts: those of one kind, but each sweep by itself.
func sectionsOf(all []*series, jobs map[*series]bool) [][]*series {
	type sectionKey struct {
		kind, sweep string
		isJob       bool
	}
	keyOf := func(s *series) sectionKey {
		return sectionKey{s.kind, strings.TrimSuffix(s.sweep, togetherSuffix), jobs[s]}
	}
	firstValues := map[sectionKey]string{}
	varies := map[sectionKey]bool{}
	for _, s := range all {
		key := keyOf(s)
		if _, known := firstValues[key]; !known {
			firstValues[key] = s.values()
		}
		varies[key] = varies[key] || s.values() != firstValues[key]
	}
	var keys []sectionKey
	members := map[sectionKey][]*series{}
	for _, s := range all {
		key := keyOf(s)
		if !varies[key] {
			key.sweep = ""
		}
		if members[key] == nil {
			keys = append(keys, key)
		}
		members[key] = append(members[key], s)
	}
	sections := make([][]*series, len(keys))
	for i, key := range keys {
		sections[i] = members[key]
		nameSeries(sections[i])
		sharesKind := func(other sectionKey) bool { return other != key && other.kind == key.kind }
		if slices.ContainsFunc(keys, sharesKind) {
			for _, s := range sections[i] {
				s.heading = sweepHeading(key.kind, key.sweep)
			}
		}
	}
	return sections
}

// sweepHeading tells a sweep's section from the others of its kind.
func sweepHeading(kind, sweep string) string {
	switch {
	case strings.HasPrefix(sweep, kind):
		return sweep
	case strings.HasPrefix(kind, sweep):
		return kind
	}
	return kind + " · " + sweep
}

// colourByGroup gives a group one colour down the page, where only the group tells a section's series apart.
func colourByGroup(section []*series, groups []Group) {
	sameGroup := func(a, b *series) bool { return a.group == b.group }
	onePerGroup := len(slices.CompactFunc(slices.Clone(section), sameGroup)) == len(section)
	if !onePerGroup || len(groups) > chart.Colours {
		return
	}
	for _, s := range section {
		s.colour = slices.IndexFunc(groups, func(g Group) bool { return g.Name == s.group })
	}
}
