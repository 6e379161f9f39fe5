package report

import (
	"cmp"
	"embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"
	"sync"

	"stride/internal/report/chart"
	"stride/internal/result"
)

//go:embed page.html page.css
var pageFiles embed.FS

var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page.html").Funcs(template.FuncMap{
		"clean": Clean,
		"cell":  cellAt,
		"draw":  chart.Figure.HTML,
		// differs reports whether the cells after a row's name are not all the same.
		"differs": func(row []string) bool { return len(slices.Compact(slices.Clone(row[1:]))) > 1 },
	}).ParseFS(pageFiles, "page.html", "page.css"))
})

// page is what page.html shows, from top to bottom.
type page struct {
	Title, Subtitle string
	Outcome         pageOutcome
	Builtin         string
	Tiles           []tile
	Findings        []pageFinding
	Limits          Table
	Verdicts        []Table
	Sections        []pageSection
	Trends          []template.HTML
	Hosts           []Table
	Runs            Table
}

type tile struct{ Kind, Name, Value, Unit, Detail string }

type pageSection struct {
	Title string
	// Shared is the options and path that all its series have.
	Shared  string
	Figures []chart.Figure
	Heats   []heat
	Details []pageDetail
}

// pageDetail is the numbers and settings of one test in one run.
type pageDetail struct {
	Title  string
	Tables []Table
}

// Bounds that keep a page of many runs small enough to open.
const (
	mostRows    = 500
	mostTiles   = 12
	mostDetails = 40
)

// mostNames is how many groups or hosts the page's heading has room for.
const mostNames = 4

// shortened keeps a table's first rows, and notes how many it drops.
func shortened(table Table, most int) Table {
	if more := len(table.Rows) - most; more > 0 {
		table.Rows = table.Rows[:most]
		table.Notes = append(table.Notes, fmt.Sprintf("%d more are in the JSON result.", more))
	}
	return table
}

func writePage(w io.Writer, report Runs, style Style) error {
	runs := report.all()
	p := page{
		Subtitle: subtitleOf(runs),
		Outcome:  outcomeOf(runs),
		Findings: findingsOf(report.Groups),
		Limits:   limitsOf(report.Groups),
		Hosts:    hostTables(report.Groups),
		Runs:     shortened(report.Summary(), mostRows),
	}
	newest := runs[max(0, len(runs)-mostTiles):]
	for _, run := range newest {
		if run.Command != nil {
			p.Runs.Notes = append(p.Runs.Notes, runTitle(run)+": "+commandLine(run))
		}
	}
	var names []string
	for _, group := range report.Groups {
		names = append(names, group.Name)
	}
	p.Title = strings.Join(names[:min(len(names), mostNames)], " · ")
	if more := len(names) - mostNames; more > 0 {
		p.Title += fmt.Sprintf(" and %d more", more)
	}
	if slices.ContainsFunc(runs, usesBuiltin) {
		p.Builtin = builtinNotice
	}
	for _, run := range newest {
		for _, table := range []Table{prechecksTable(run), faultsTable(run)} {
			if table.Rows == nil {
				continue
			}
			if len(runs) > 1 {
				table.Title += " · " + runTitle(run)
			}
			p.Verdicts = append(p.Verdicts, table)
		}
	}
	history, reported := historyOf(report)
	for _, section := range sectionsOf(report.Groups) {
		first := section[0]
		drawn := figures{section, headlineUnit(first.latest(first.sizes()[0]).Point, style.Units)}
		p.Tiles = append(p.Tiles, drawn.tiles()...)
		p.Sections = append(p.Sections, pageSection{
			Title:   first.kind,
			Shared:  sharedBy(section),
			Figures: drawn.all(),
			Heats:   heatsOf(section, style.Units.Bandwidth()),
			Details: detailsOf(section, style),
		})
		trend, err := drawn.trend(history, reported).HTML()
		if err != nil {
			return err
		}
		if trend != "" {
			p.Trends = append(p.Trends, trend)
		}
	}
	if len(p.Tiles) > mostTiles {
		p.Tiles = nil // the charts say it better
	}
	return pageTemplate().Execute(w, p)
}

func subtitleOf(runs []*result.Run) string {
	var hosts []string
	seen := map[string]bool{}
	for _, run := range runs {
		for _, host := range run.Hosts {
			if !seen[host.Name] {
				hosts = append(hosts, host.Name)
				seen[host.Name] = true
			}
		}
	}
	where := strings.Join(hosts, ", ")
	if len(hosts) > mostNames {
		where = Plural(len(hosts), "host")
	}
	byStart := func(a, b *result.Run) int { return a.Started.Compare(b.Started) }
	when := showTime(slices.MinFunc(runs, byStart).Started)
	if last := showTime(slices.MaxFunc(runs, byStart).Started); last != when {
		when += " to " + last
	}
	return joined(" · ", where, Plural(len(runs), "run"), when)
}

// sectionsOf gathers the series that may share charts.
func sectionsOf(groups []Group) [][]*series {
	var sections [][]*series
	for _, group := range groups {
		for _, s := range seriesOf(group) {
			i := slices.IndexFunc(sections, func(section []*series) bool { return section[0].kind == s.kind })
			if i < 0 {
				i = len(sections)
				sections = append(sections, nil)
			}
			sections[i] = append(sections[i], s)
		}
	}
	for _, section := range sections {
		nameSeries(section)
		// Where only the group tells series apart, it keeps one colour down the page.
		sameGroup := func(a, b *series) bool { return a.group == b.group }
		onePerGroup := len(slices.CompactFunc(slices.Clone(section), sameGroup)) == len(section)
		if !onePerGroup || len(groups) > chart.Colours {
			continue
		}
		for i := range section {
			section[i].colour = slices.IndexFunc(groups, func(g Group) bool { return g.Name == section[i].group })
		}
	}
	return sections
}

// historyOf sorts the report's runs and the earlier ones into series, and says which are the report's.
func historyOf(report Runs) (map[seriesKey]*series, map[string]bool) {
	reported := map[string]bool{}
	for _, run := range report.all() {
		reported[run.ID] = true
	}
	runs := Runs{Groups: append(slices.Clone(report.Groups), Group{Runs: report.History})}.all()
	slices.SortStableFunc(runs, func(a, b *result.Run) int { return a.Started.Compare(b.Started) })
	history := map[seriesKey]*series{}
	for _, s := range seriesOf(Group{Runs: runs}) {
		history[s.seriesKey] = s
	}
	return history, reported
}

func (f figures) tiles() []tile {
	var tiles []tile
	for _, s := range f.section {
		size := s.sizeShown(f.section)
		samples := s.bySize[size]
		value := spreadOf(samples, headlineOf)
		detail := "at " + showSize(size)
		if value.count == 0 {
			continue
		}
		if rate := spreadOf(samples, rateOf); rate.count > 0 && !s.timed() {
			detail = showMillions(rate.mean) + " Mmsg/s " + detail
		}
		if ceiling := spreadOf(samples, ceilingOf); ceiling.count > 0 && !s.timed() {
			detail += ", " + showShare(100*value.mean/ceiling.mean) + " of the ceiling"
		}
		if tail := spreadOf(samples, p99Of); tail.count > 0 && s.timed() {
			detail = "p50 " + detail + ", p99 " + f.unit.Show(tail.mean)
		}
		name := Clean(s.options)
		if len(f.section) > 1 {
			name = s.name
		}
		tiles = append(tiles, tile{s.kind, name, f.unit.figure(f.unit.Of(value.mean)), f.unit.Name, detail})
	}
	return tiles
}

func detailsOf(section []*series, style Style) []pageDetail {
	var details []pageDetail
	for _, s := range section {
		var runs []*result.Run
		for _, samples := range s.bySize {
			for _, sample := range samples {
				if !slices.Contains(runs, sample.run) {
					runs = append(runs, sample.run)
				}
			}
		}
		slices.SortFunc(runs, func(a, b *result.Run) int {
			return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.ID, b.ID))
		})
		perSeries := max(1, mostDetails/len(section))
		for _, run := range runs[max(0, len(runs)-perSeries):] {
			tests := testsOf(run)
			test := tests[slices.IndexFunc(tests, func(t testPoints) bool { return t.Name == s.test })]
			where := Table{Columns: Columns("", "")}
			for _, fact := range append(testFacts(run, test.Test), qpFacts(test.Test)...) {
				where.Add(fact.name, fact.text)
			}
			tables := []Table{shortened(test.table(run, style), mostRows), where, explanation(test.Test)}
			if experiments := experimentsTable(run, test.Name, style.Units); experiments.Rows != nil {
				tables = append(tables, experiments)
			}
			if fabric := test.points[len(test.points)-1].Fabric; fabric != nil {
				hosts := hostSumTable(fabric, style.Units.Bandwidth(), mostRows)
				tables = append(tables, hosts, labelTable(fabric, mostRows))
			}
			details = append(details, pageDetail{Title: testTitle(test.Test) + " · " + runTitle(run), Tables: tables})
		}
	}
	return details
}
