package report

import (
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
	TopFinding, Builtin    string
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

// Bounds that keep a page of many runs small enough to open.
const (
	mostRows    = 500
	mostTiles   = 12
	mostDetails = 40
)

// mostNames is how many groups or hosts the page's heading has room for.
const mostNames = 4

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
	p.TopFinding = topFinding(p.Findings)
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
