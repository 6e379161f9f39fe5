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
	// Brand says what sort of page it is.
	Brand, Title, Subtitle string
	Outcome                Outcome
	Gravest, Builtin       string
	// Main is the chart that answers the run's question, and MainOf the title of its section.
	Main   chart.Figure
	MainOf string
	Tiles  []tile
	Scans  []pageScan
	// Tables follow the main chart.
	Tables   []Table
	Findings []pageFinding
	Limits   Table
	Sections []pageSection
	Trends   []chart.Figure
	Hosts    []Table
	Runs     Table
}

type tile struct{ Kind, Name, Value, Unit, Detail string }

type pageSection struct {
	Title string
	// Shared is the options and path that all its series have.
	Shared  string
	Figures []chart.Figure
	Heats   []heat
	// FoldedHeats are shown with the details.
	FoldedHeats []heat
	Details     []pageDetail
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

// write gives the whole page, or in SVG its main chart.
func (p *page) write(w io.Writer, format Format) error {
	if format == HTML {
		return pageTemplate().Execute(w, p)
	}
	slide := chart.Slide{
		Title:    Clean(p.MainOf),
		Lines:    []string{Clean(joined(" · ", p.Title, p.Subtitle))},
		Footnote: p.Builtin,
		Figure:   p.Main,
	}
	if p.Main == nil && len(p.Scans) > 0 {
		slide.Figure = p.Scans[0].Figure
	}
	// A chart of a run that did not pass must not travel without that.
	if p.Outcome.Tone != chart.Neutral {
		slide.Lines = append(slide.Lines, Clean(joined(". ", p.Outcome.Headline, cellAt(p.Outcome.Lines, 0))))
	}
	if slide.Figure == nil || chart.IsEmpty(slide.Figure) {
		slide.Title = "Nothing to draw"
	}
	return slide.Write(w)
}

// Summary is the page of a document that is no result: a verdict, one chart, and the document's tables.
type Summary struct {
	Brand, Title, Subtitle string
	Outcome                Outcome
	Figure                 chart.Figure
}

func (s *Summary) page(tables []Table) *page {
	p := &page{Brand: s.Brand, Title: s.Title, Subtitle: s.Subtitle, Outcome: s.Outcome}
	if !chart.IsEmpty(s.Figure) {
		p.Main = s.Figure
	}
	for _, table := range tables {
		p.Tables = append(p.Tables, shortened(table, mostRows))
	}
	return p
}

func pageOf(report Runs, style Style) *page {
	runs := report.all()
	p := &page{
		Brand:    "stride report",
		Title:    titleOf(report.Groups),
		Subtitle: subtitleOf(runs),
		Outcome:  outcomeOf(runs),
		Scans:    scansOf(runs, style.Units),
		Findings: findingsOf(report.Groups),
		Limits:   limitsOf(report.Groups),
		Hosts:    hostTables(report.Groups),
		Runs:     shortened(report.Summary(), mostRows),
	}
	p.Gravest = gravestFinding(p.Findings)
	if slices.ContainsFunc(runs, usesBuiltin) {
		p.Builtin = builtinNotice
	}
	for _, run := range runs[max(0, len(runs)-mostTiles):] {
		if run.Command != nil {
			p.Runs.Notes = append(p.Runs.Notes, runTitle(run)+": "+commandLine(run))
		}
		if table := prechecksTable(run); table.Rows != nil {
			if len(runs) > 1 {
				table.Title += " · " + runTitle(run)
			}
			p.Tables = append(p.Tables, table)
		}
	}
	p.addSections(report, style)
	return p
}

func titleOf(groups []Group) string {
	var names []string
	for _, group := range groups {
		names = append(names, group.Name)
	}
	title := strings.Join(names[:min(len(names), mostNames)], " · ")
	if more := len(names) - mostNames; more > 0 {
		title += fmt.Sprintf(" and %d more", more)
	}
	return title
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

// sweepDetails gives the one table of each of the section's sweeps, in its newest run.
func sweepDetails(section []*series, style Style) (details []pageDetail) {
	last := section[len(section)-1]
	run := last.latest(last.sizes()[0]).run
	for _, sweep := range tablesOf(run, style) {
		isHere := slices.ContainsFunc(section, func(s *series) bool { return s.test == sweep.Name })
		if sweep.others != nil && isHere {
			details = append(details, pageDetail{
				Title:  testTitle(headingOf(sweep.Test, style)) + " · " + runTitle(run),
				Tables: []Table{shortened(sweep.table(run, style), mostRows)},
			})
		}
	}
	return details
}

func detailsOf(section []*series, style Style) []pageDetail {
	details := sweepDetails(section, style)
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
