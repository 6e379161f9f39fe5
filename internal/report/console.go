package report

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"stride/internal/result"
	"stride/internal/spec"
)

// Console is the watcher that shows a run to a person: results on one writer, and progress,
// findings and failures on another.
type Console struct {
	results, messages Screen
	// rows is false where the results go out in another format.
	rows     bool
	style    Style
	progress progressLine
	// recorded holds the points of each table, by its key, where the run is already over.
	recorded map[string]testPoints

	// test is the one being shown, key is that of its table, and sizes is how many it sweeps.
	test  result.Test
	key   string
	sizes int
	// again is set where a suite has come back to a test, which then needs only its rows.
	again  bool
	table  *liveTable
	points []*result.Point
	// inIntervals is set while the last line was an interval's.
	inIntervals bool
	// held findings wait for the end of the table, which they would otherwise cut in two.
	held []result.Finding
	// swept holds the values of the tests that have started, which their findings then name.
	swept map[string]spec.Swept
	// Nothing is said twice. These hold the tests whose heading or failure was shown, and the findings' texts.
	introduced, failureShown, findingShown map[string]bool
	// noticeShown is set once builtinNotice was shown, and printed once any result was.
	noticeShown, printed bool
	// deferred holds the tests that wait until all pairs of hosts are done. They measure at once, and
	// their rows would be mixed, so only the first pair is shown as it goes.
	// A scan's tests wait too, until scanAnswered: its verdict and faults come first.
	deferred     map[string]bool
	scanAnswered bool
	// listsPorts is set for a scan that has figures for each port. The table of hosts is then left out, since a
	// host's mean flow includes those that another host's fault slowed.
	listsPorts bool
	err        error
}

// NewConsole shows results on the first writer, which may be nil, and all else on the second.
// style must have passed CheckStyle.
func NewConsole(results, messages io.Writer, style Style) *Console {
	return &Console{
		results:      ScreenOf(cmp.Or(results, io.Discard)),
		messages:     ScreenOf(messages),
		rows:         results != nil,
		style:        style,
		progress:     progressLine{screen: ScreenOf(messages)},
		swept:        map[string]spec.Swept{},
		introduced:   map[string]bool{},
		failureShown: map[string]bool{},
		findingShown: map[string]bool{},
		deferred:     map[string]bool{},
	}
}

// showRun prints a finished run as it looked while it ran.
func showRun(w io.Writer, run *result.Run, style Style) error {
	console := NewConsole(w, w, style)
	console.knowAll(run)
	title := fmt.Sprintf("%s, %s, %s", runTitle(run), showTime(run.Started), run.Status)
	console.print(paragraph("", title, console.results.Width))
	if run.Command != nil {
		console.print(paragraph("Command: ", commandLine(run), console.results.Width))
	}
	for _, table := range tablesOf(run, style) {
		replayTest(run, table, console)
	}
	for _, finding := range run.Findings {
		console.Found(finding)
	}
	return console.Finish(run, nil)
}

// knowAll tells the console that the run is over, so that it can size its tables to all of their rows.
func (c *Console) knowAll(run *result.Run) {
	c.results.Height = math.MaxInt // nothing is drawn twice, since the scale is known
	c.recorded = map[string]testPoints{}
	for _, table := range tablesOf(run, c.style) {
		c.recorded[tableKey(table.Test, c.style)] = table
	}
}

// showDeferred prints the tests of the pairs after the first.
func (c *Console) showDeferred(run *result.Run) {
	deferred := c.deferred
	if len(deferred) == 0 {
		return
	}
	c.deferred = map[string]bool{}
	c.endTable()
	height := c.results.Height
	c.knowAll(run)
	for _, table := range tablesOf(run, c.style) {
		table.points = slices.DeleteFunc(table.points, func(point *result.Point) bool { return !deferred[point.Test] })
		if deferred[table.Name] || len(table.points) > 0 {
			replayTest(run, table, c)
		}
	}
	c.endTable()
	// A suite's tests of other kinds may follow, and are shown as they go.
	c.recorded = nil
	c.results.Height = height
}

// print writes results.
func (c *Console) print(text string) {
	c.progress.erase()
	_, err := io.WriteString(c.results, text)
	if c.err == nil {
		c.err = err
	}
	c.printed = c.printed || text != ""
}

// tell writes a message.
func (c *Console) tell(text string) {
	c.progress.erase()
	_, _ = io.WriteString(c.messages, text)
}

// separate leaves an empty line under what came before.
func (c *Console) separate() {
	if c.printed {
		c.print("\n")
	}
}

// TestStarted prints where and how a test runs, in full only the first time.
func (c *Console) TestStarted(run *result.Run, test *result.Test) {
	c.swept[test.Name] = test.Swept
	isLaterPair := c.recorded == nil && test.Pair != nil && test.Pair.Number > 1
	alternates := c.recorded == nil && runsBeside(test, &c.test)
	if isLaterPair || alternates || test.IsScan() && !c.scanAnswered {
		c.deferred[test.Name] = true
		return
	}
	key := tableKey(test, c.style)
	if key == c.key {
		c.test = result.Test{Name: test.Name, Spec: test.Spec, Swept: test.Swept}
		return
	}
	if test.Pair == nil {
		c.showDeferred(run)
	}
	again := c.introduced[key]
	c.endTable()
	if c.recorded == nil {
		c.tellFailures(run, nil)
	}
	c.test = result.Test{Name: test.Name, Spec: test.Spec, Swept: test.Swept}
	c.key = key
	c.introduced[key] = true
	c.sizes = c.countSizes(test)
	c.again = again
	heading := headingOf(test, c.style)
	title := strings.TrimSuffix(paragraph("", testTitle(heading), c.results.Width), "\n")
	c.separate()
	c.print(c.results.Paint(Bold, title) + "\n")
	if !again {
		c.introduce(run, heading)
	}
}

// introduce prints a test's ends and settings.
func (c *Console) introduce(run *result.Run, test *result.Test) {
	facts := testFacts(run, test)
	if len(c.introduced) == 1 || c.style.Explain {
		facts = append(facts, qpFacts(test)...)
	}
	const factIndent = 12
	for _, fact := range facts {
		label := padRight("  "+fact.name, factIndent)
		text := breakAtCommas(fact.text, c.results.Width-factIndent)
		c.print(c.results.labelled(Faint, label, text))
	}
	if !c.noticeShown && usesBuiltin(run) {
		c.noticeShown = true
		c.print(c.results.labelled(Yellow, padRight("  Note", factIndent), builtinNotice))
		if !c.rows {
			c.tell(c.messages.labelled(Yellow, "note: ", builtinNotice))
		}
	}
	if c.style.Explain && len(test.Settings) > 0 {
		c.print("\n" + explanation(test).text(c.results.Width))
		if !c.rows {
			c.tell(explanation(test).text(c.messages.Width))
		}
	}
}

// Progress shows how far a point has come, unless its intervals already do.
func (c *Console) Progress(progress result.Progress) {
	if c.progress.screen.Terminal || !c.rows || !c.inIntervals {
		c.progress.show(progress)
	}
}

// IntervalEnded prints a line for an interval.
func (c *Console) IntervalEnded(progress result.Progress, interval result.Interval) {
	if c.deferred[progress.Test] {
		return
	}
	lines := bandwidthIntervalLines
	if c.test.IsStorage() {
		lines = storageIntervalLines(spec.Percentiles.Of(c.test.Spec))
	} else if interval.Latency != nil {
		lines = latencyIntervalLines
	}
	heading, line := lines(progress.SizeBytes, interval, c.style.Units)
	if !c.inIntervals {
		c.inIntervals = true
		c.table = nil
		c.print("\n" + c.results.Paint(Bold, heading) + "\n")
	}
	c.print(line + "\n")
}

// Checkpoint shows nothing: a running point has the progress line.
func (*Console) Checkpoint(*result.Run, []result.Point) {}

// PointEnded prints a point's rows.
func (c *Console) PointEnded(run *result.Run, point *result.Point) {
	if c.deferred[point.Test] {
		return
	}
	c.progress.logged = 0
	c.inIntervals = false
	if point.Test != c.test.Name {
		c.TestStarted(run, cmp.Or(run.Test(point.Test), &result.Test{Name: point.Test}))
	}
	startsRepeat := len(c.points) > 0 && c.points[len(c.points)-1].Repeat != point.Repeat
	if startsRepeat && c.sizes > 1 {
		c.table = nil // each repeat of a sweep has its own heading and bars
	}
	if poolsRepeats(fieldsFor(nil, c.style, false)) {
		return // the rows wait for the last repeat
	}
	if c.table == nil {
		c.startTable(run, point)
	}
	kept := *point
	kept.Intervals = nil
	c.listsPorts = run.Scan != nil
	c.points = append(c.points, &kept)
	c.print(c.table.add(run, point))
}

func (c *Console) countSizes(test *result.Test) int {
	sizes := map[uint64]bool{}
	for _, point := range c.recorded[c.key].points {
		sizes[point.SizeBytes] = true
	}
	return cmp.Or(len(sizes), len(test.Spec.Sizes()))
}

func (c *Console) startTable(run *result.Run, point *result.Point) {
	known := rowsOf(run, point, true)
	repeats := point.Repeat > 1 || spec.Repeat.Of(c.test.Spec) > 1
	bars := 0
	if c.results.Terminal && c.sizes > 1 && !spec.Interval.In(c.test.Spec) && point.Sweep == "" {
		bars = c.sizes * len(known)
	}
	if test, over := c.recorded[c.key]; over {
		known = nil
		repeats = test.repeated()
		for _, other := range test.points {
			if other.Repeat == point.Repeat {
				known = append(known, rowsOf(run, other, true)...)
			}
		}
	}
	c.table = newLiveTable(c.results, fieldsFor(known, c.style, repeats), known, len(c.style.Columns) == 0, bars)
	if !c.again || len(c.points) > 0 {
		c.print("\n")
	}
	c.print(c.table.heading())
}

// endTable prints what goes under a test's rows.
func (c *Console) endTable() {
	if len(c.points) > 0 && !c.again {
		c.print(c.drawing())
		if notes := pointNotes(c.points, c.style.Units); len(notes) > 0 && len(c.style.Columns) == 0 {
			c.print("\n" + Table{Notes: notes}.text(c.results.Width))
		}
		if last := c.points[len(c.points)-1]; last.Fabric != nil && len(c.style.Columns) == 0 && !c.listsPorts {
			c.print(fabricDrawing(c.results, last, c.style))
		}
	}
	c.table = nil
	c.points = nil
	c.inIntervals = false
	c.releaseFindings()
}

// drawing is the bars of a sweep that has none yet, or the histogram of a lone latency point.
func (c *Console) drawing() (text string) {
	last := c.points[len(c.points)-1]
	switch {
	case !c.results.Terminal:
	case c.sizes == 1 && len(c.points) == 1 && last.Latency != nil:
		text = histogram(c.results, last.Latency, c.style.Units.Latency())
	case (c.sizes > 1 || last.Sweep != "") && len(c.points) > 1 && (c.table == nil || c.table.barWidth == 0):
		isEarlier := func(p *result.Point) bool { return p.Repeat != last.Repeat }
		latest := slices.DeleteFunc(slices.Clone(c.points), isEarlier)
		text = barChart(c.results, latest, c.style.Units)
	}
	if text != "" {
		text = "\n" + text
	}
	return text
}

// tellFailures names each failed test once, unless the command's own error is about to.
func (c *Console) tellFailures(run *result.Run, cause error) {
	for i := range run.Tests {
		test := &run.Tests[i]
		if test.Status != result.Failed || c.failureShown[test.Name] {
			continue
		}
		if cause == nil || !strings.Contains(cause.Error(), test.Error) {
			c.failureShown[test.Name] = true
			c.tell(c.messages.labelled(Red, "error: ", failureLine(test)))
		}
	}
}

// Finish prints what is left and the verdict. cause is the error that the command ends with, if
// any. It returns the first error in writing results.
func (c *Console) Finish(run *result.Run, cause error) error {
	isScan := c.deferred[result.ScanTest] || run.Faults != nil || run.Scan != nil
	if isScan {
		c.leadWithScan(run)
	}
	c.scanAnswered = true
	c.showDeferred(run)
	c.endTable()
	c.progress.erase()
	if rows := allRows(run); poolsRepeats(fieldsFor(nil, c.style, false)) && rows != nil {
		c.print("\n" + tableOf(rows, fieldsFor(rows, c.style, false), false).text(math.MaxInt))
	}
	if summary := summaryTable(run, c.style.Units); summary.Rows != nil && len(c.style.Columns) == 0 {
		c.print("\n" + summary.text(c.results.Width))
	}
	if table := prechecksTable(run); table.Rows != nil {
		c.separate()
		c.print(table.text(c.results.Width))
	}
	c.tellFailures(run, cause)
	if run.Verdict == "" || isScan {
		return c.err
	}
	if c.rows {
		c.separate()
		c.print(verdictText(c.results, run))
	} else if run.Verdict != result.Pass {
		c.tell(verdictText(c.messages, run))
	}
	return c.err
}
