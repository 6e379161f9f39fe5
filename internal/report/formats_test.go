package report

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"math"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/util"
	"go.yaml.in/yaml/v4"
	"pgregory.net/rapid"

	"stride/internal/result"
	"stride/internal/spec"
)

func TestNoFormatSteersTheTerminal(t *testing.T) {
	style := Style{Explain: true, Template: must(ParseTemplate("{{.label}} {{json .hosts}}"))}
	for _, format := range append(CommonFormats(), Prometheus, JUnit, HTML, Templated) {
		text := render(t, Result{hostileRun(t)}, format, style)
		if !utf8.ValidString(text) || strings.ContainsAny(text, "\x1b\u009b\u202e") ||
			!strings.Contains(text, "onerror") {
			t.Errorf("%s: %q", format, text)
		}
	}
}

func yamlReadsAsJSON(t *testing.T, data any) {
	t.Helper()
	var fromJSON, fromYAML any
	if err := yaml.Unmarshal([]byte(render(t, Document{Data: data}, YAML, Style{})), &fromYAML); err != nil {
		t.Fatal(err)
	}
	asJSON := must(json.Marshal(fromYAML))
	fromYAML = nil
	err := errors.Join(
		json.Unmarshal([]byte(render(t, Document{Data: data}, JSON, Style{})), &fromJSON),
		json.Unmarshal(asJSON, &fromYAML),
	)
	if err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(fromJSON, fromYAML) {
		t.Errorf("got %.2000s", asJSON)
	}
}

func TestYAMLReadsBackAsTheJSONDoes(t *testing.T) {
	for _, label := range []string{"", "off", "1:20", "1e5", "null", "true", "a: b", "- c", "two\nlines", "trailing ", "0x10", "é😀", hostile} {
		run := suiteRun(t, label, 1, 0.8)
		run.Points = run.Points[:2]
		yamlReadsAsJSON(t, run)
	}
	contains(
		t,
		render(t, Document{Data: []string{"off", "1:20", "plain words"}}, YAML, Style{}),
		`- "off" - "1:20" - plain words`,
	)
}

func TestYAMLInPiecesReadsBackWhole(t *testing.T) {
	run := suiteRun(t, hostile, 1, 0.8)
	run.Findings = []result.Finding{
		{Message: strings.Repeat("long: ", largestPiece/4), Fix: strings.Repeat("plain ", 40) + "words"},
	}
	if !needsPieces(must(json.Marshal(run.Points))) {
		t.Fatal("the points fit one piece")
	}
	yamlReadsAsJSON(t, []any{run, [][]result.Point{run.Points}, "end"})
}

func TestCSVHasEveryDigitAndNoFormula(t *testing.T) {
	rec := newRecorder("=cmd|' /C calc'!A0", 1)
	rec.AddPoint(result.Point{
		Test: "write bw", Repeat: 1, SizeBytes: 1 << 20, Traffic: result.Delivered(1<<53+1, 1<<20, 1<<53),
	})
	style := Style{
		Columns: []string{"label", "Size", "iterations", "bandwidth", "bandwidth_gbps", "p99"},
		Units:   must(ParseUnits([]string{"MiB/s", "us"})),
	}
	got := must(csv.NewReader(strings.NewReader(render(t, Result{rec.Run}, CSV, style))).ReadAll())
	want := [][]string{
		{"label", "size_bytes", "messages", "bandwidth_mib_per_second", "bandwidth_gbps", "p99_us"},
		{"'=cmd|' /C calc'!A0", "1048576", "9007199254740993", "1", "0.008388608", ""},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %q", got)
	}
	for text, want := range map[string]string{"-3.5%": "-3.5%", "+1e3": "+1e3", "-": "-", "-2+3": "'-2+3", "\u00a0@SUM(A1)": "'\u00a0@SUM(A1)", "\t=1": `\t=1`} {
		if got := csvText(text); got != want {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestPartsAreRowsOnlyBesideTheirNames(t *testing.T) {
	run := Result{suiteRun(t, "", 1, 1)}
	with := render(t, run, CSV, Style{})
	without := render(t, run, CSV, Style{Columns: []string{"size", "bandwidth"}})
	if got := strings.Count(with, "\n") - strings.Count(without, "\n"); got != 2 {
		t.Errorf("%d rows of parts", got)
	}
}

func TestMarkdownCellsStayText(t *testing.T) {
	markdown := goldmark.New(goldmark.WithExtensions(extension.Table, extension.Strikethrough))
	rapid.Check(t, func(t *rapid.T) {
		text := strings.TrimSpace(
			rapid.StringOfN(rapid.RuneFrom([]rune("ab1 _*`[]()<>|\\&#;!~\n")), 0, 12, -1).Draw(t, "text"),
		)
		var page bytes.Buffer
		err := markdown.Convert([]byte(Table{Columns: Columns("A"), Rows: [][]string{{text}}}.markdown()), &page)
		if err != nil {
			t.Fatal(err)
		}
		want := "<td>" + string(util.EscapeHTML([]byte(Clean(text)))) + "</td>"
		if !strings.Contains(page.String(), want) {
			t.Fatalf("no %s in %s", want, &page)
		}
	})
}

func TestPrometheusReadsOurText(t *testing.T) {
	for _, run := range []*result.Run{suiteRun(t, "after", 1, 0.8), hostileRun(t)} {
		parser := expfmt.NewTextParser(model.LegacyValidation)
		families, err := parser.TextToMetricFamilies(strings.NewReader(render(t, Result{run}, Prometheus, Style{})))
		if err != nil {
			t.Fatal(err)
		}
		seen := map[string]bool{}
		for name, family := range families {
			for _, metric := range family.GetMetric() {
				series := name + string(must(json.Marshal(metric.GetLabel())))
				if seen[series] || metric.TimestampMs != nil {
					t.Errorf("node_exporter would refuse %s", series)
				}
				seen[series] = true
			}
		}
		first := families["stride_bandwidth_bytes_per_second"].GetMetric()[0]
		want := run.Points[0].MessagesPerSecond * float64(run.Points[0].SizeBytes)
		if math.Abs(first.GetGauge().GetValue()/want-1) > 1e-12 {
			t.Errorf("got %v, want %v", first, want)
		}
		if got := first.GetLabel()[0].GetValue(); got != Clean(run.Label) {
			t.Errorf("label %q", got)
		}
		if got := families["stride_run_passed"].GetMetric()[0].GetGauge().GetValue(); got != 0 {
			t.Error("a missed limit reads as passed")
		}
	}
}

func TestALimitsSeriesHasItsRunsLabelsAndItsWorstVerdict(t *testing.T) {
	rec := newRecorder("rack7", 1)
	for _, verdict := range []result.Verdict{result.Fail, result.Pass} {
		rec.AddChecks(result.Check{Test: "prechecks", Repeat: 1, Limit: "link", Verdict: verdict})
	}
	contains(t, render(t, Result{rec.Run}, Prometheus, Style{}),
		`stride_limit_passed{label="rack7",test="prechecks",size_bytes="0",repeat="1",limit="link"} 0`)
}

func TestJUnitIsGreenOnlyWhenAllIsWell(t *testing.T) {
	neverStarted := result.New("")
	unjudged := suiteRun(t, "", 1, 1)
	neverStarted.Status = result.Failed
	unjudged.Checks[0].Verdict = result.Inconclusive
	failedBesideItsLimits := suiteRun(t, "", 1, 1)
	failedBesideItsLimits.Verdict = result.Fail
	for run, want := range map[*result.Run]junitCounts{
		failedBesideItsLimits: {5, 1, 0},
		suiteRun(t, "", 1, 1): {4, 0, 0}, suiteRun(t, "", 1, 0.5): {4, 1, 0}, unjudged: {4, 0, 1}, neverStarted: {1, 0, 1}, hostileRun(t): {3, 1, 1},
	} {
		text := render(t, Result{run}, JUnit, Style{})
		var got junitCounts
		if err := xml.Unmarshal([]byte(text), &got); err != nil || got != want ||
			strings.Count(text, "<failure") != want.Failures || strings.Count(text, "<error") != want.Errors {
			t.Errorf("got %v, %v, want %v:\n%s", got, err, want, text)
		}
	}
}

func TestJSONLinesComeAsEventsDo(t *testing.T) {
	var out bytes.Buffer
	rec := newRecorder("", 1)
	stream := NewStream(&out, rec.Run)
	rec.Watchers = append(rec.Watchers, stream)
	next := func(event, key string) {
		t.Helper()
		var line map[string]any
		err := json.Unmarshal(must(out.ReadBytes('\n')), &line)
		if err != nil || line["event"] != event || line["run"] != rec.Run.ID || line[key] == nil {
			t.Errorf("got %v, %v, want %s with %s", line, err, event, key)
		}
	}
	rec.StartTest(testOf(t, "write bw"))
	next("test", "settings")
	rec.EndInterval(result.Progress{Test: "write bw"}, result.Interval{Seconds: 1})
	next("interval", "bandwidth_gbps")
	rec.AddPoint(bandwidthPoint("write bw", 64, 1))
	next("point", "messages")
	if err := stream.Finish(); err != nil || strings.Contains(out.String(), `"points"`) {
		t.Errorf("%v, %s", err, &out)
	}
	next("end", "status")
}

func TestTemplates(t *testing.T) {
	for text, want := range map[string]string{
		`{{range .points}}{{if eq .size_bytes 8388608}}{{.size_bytes}} {{size .size_bytes}} {{printf "%d %.1f" .seconds .seconds}}{{end}}{{end}}`: "8388608 8M 1 1.0\n",
		`{{range .points}}{{with .latency_ns}}{{if gt .p50 3000}}{{div .p50 1000 | printf "%.2f"}}{{end}}{{end}}{{end}}`:                          "3.14\n",
		`{{(index .tests 0).spec.qps}} {{.status}}`: "16 ok\n",
	} {
		got := render(t, Result{suiteRun(t, "", 1, 1)}, Templated, Style{Template: must(ParseTemplate(text))})
		if got != want {
			t.Errorf("%s gave %q", text, got)
		}
	}
}

func TestATemplateMayNameAnyOption(t *testing.T) {
	named := must(ParseTemplate("{{range .tests}}{{.spec.qps}} {{.spec.senders}} {{.spec.file_size}}{{end}}"))
	if err := CheckStyle(Style{Template: named}); err != nil {
		t.Error(err)
	}
}

func TestMistakesInAStyleSayWhatWouldBeRight(t *testing.T) {
	_, unitErr := ParseUnits([]string{"MB/s"})
	_, syntaxErr := ParseTemplate("\n{{.id")
	_, formatErr := ParseFormat("junit", CommonFormats())
	_, fileErr := FormatOfFile("a.xls", CommonFormats())
	for want, err := range map[string]error{
		"MiB/s": unitErr, "line 2": syntaxErr, "json, yaml": formatErr, ".csv": fileErr,
		"p999":                        CheckStyle(Style{Columns: []string{"p999x"}}),
		"nearest is .bandwidth_gbps":  CheckStyle(Style{Template: must(ParseTemplate("{{range .points}}{{.BandwidthGbps}}{{end}}"))}),
		"use any of name, link_speed": Document{Tables: []Table{{Columns: Columns("Name", "Link speed")}}}.Render(io.Discard, CSV, Style{Columns: []string{"x"}}),
	} {
		if _, usage := errors.AsType[*spec.Error](err); !usage || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCSVJoinsSeveralTables(t *testing.T) {
	document := Document{Tables: []Table{
		{Title: "a", Columns: Columns("Name", ">MTU"), Rows: [][]string{{"x", "1"}}},
		{Notes: []string{"left out"}},
		{Title: "b", Columns: Columns("Link speed", "Name"), Rows: [][]string{{"HDR", "y"}}},
	}}
	if got := render(t, document, CSV, Style{}); got != "table,name,mtu,link_speed\na,x,1,\nb,y,,HDR\n" {
		t.Errorf("got %q", got)
	}
}

func TestTablesFitAndLoseNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cells := rapid.SliceOfN(rapid.StringOfN(rapid.RuneFrom([]rune("xxxx 漢")), 0, 300, -1), 4, 4).Draw(t, "cells")
		text := Table{Columns: Columns("A", "B", "C", "D"), Rows: [][]string{cells}}.String()
		for line := range strings.Lines(text) {
			if width := utf8.RuneCountInString(line) + strings.Count(line, "漢") - 1; width > Width {
				t.Fatalf("%d columns: %s", width, line)
			}
		}
		for _, letter := range []string{"x", "漢"} {
			if strings.Count(text, letter) != strings.Count(strings.Join(cells, ""), letter) {
				t.Fatalf("lost some %s:\n%s", letter, text)
			}
		}
	})
}

func TestFigure(t *testing.T) {
	for value, want := range map[float64]string{0: "0.00", 392.156: "392.16", 1: "1.000", 0.012345: "0.01235", 0.00004: "0.000040", 1.6e-8: "1.60e-08"} {
		if got := Figure(value); got != want {
			t.Errorf("%v gave %s", value, got)
		}
	}
}
